import asyncio

import pytest

from langchain_fnextract import Extractor, ModelError
from tests.extraction.shapes import People, people, rows_of
from tests.server import error, fills

TEXT = "Ana, 31, lives in Oban. Ivo is 44 or 45. Meet Eva! Then came Joost."
FIRST_ROWS = [("Ana", 31, "Oban"), ("Ivo", 44, None), ("Eva", None, None)]


@pytest.fixture
def extractor(server, llm):
    server.script(fills(people(*FIRST_ROWS)))
    return Extractor(People, llm, verifier=server.llm("second"))


def test_agreement_in_any_order_and_case_causes_no_warning(server, extractor):
    server.script(fills(people(("Eva",), ("Ivo", 44), ("Ana", 31, "OBAN"))))
    result = extractor.invoke(TEXT)
    assert (result.warnings, result.usage.requests) == ({}, 2)
    first, second = server.requests
    assert second["model"] == "second" and second["messages"] == first["messages"]


@pytest.mark.parametrize("is_async", [False, True])
def test_disagreements_are_conflicts_and_omissions(server, extractor, is_async):
    server.script(fills(people(("Joost",), ("Ana", 31), ("Ivo", 45))))
    result = asyncio.run(extractor.ainvoke(TEXT)) if is_async else extractor.invoke(TEXT)
    assert rows_of(result) == FIRST_ROWS and result.complete
    assert [(problem.kind, problem.pointer, problem.value) for problem in result.problems] == [
        ("conflict", "/people/0/town", None),
        ("conflict", "/people/1/age", 45),
        ("conflict", "/people/2", None),
        ("omission", "/people", {"name": "Joost", "age": None, "town": None}),
    ]
    assert result.warnings == {problem.pointer: problem.message for problem in result.problems}
    assert TEXT[result.problems[-1].start : result.problems[-1].end] == "Joost"


def test_a_failed_verification_is_one_warning(server, extractor):
    server.script(error(400))
    result = extractor.invoke(TEXT)
    assert rows_of(result) == FIRST_ROWS and list(result.warnings) == [""]
    assert "not verified" in result.warnings[""]


def test_a_fatal_error_of_the_verifier_keeps_the_first_result(server, extractor):
    server.script(error(401))
    with pytest.raises(ModelError) as raised:
        extractor.invoke(TEXT)
    assert rows_of(raised.value.partial) == FIRST_ROWS


def test_iter_records_warns_about_an_omission(server, extractor):
    server.script(fills(people(*FIRST_ROWS, ("Joost",))))
    with pytest.warns(UserWarning, match="may be missing"):
        assert len(list(extractor.iter_records(TEXT))) == 3
