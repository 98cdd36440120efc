"""A dict's keys and an identity's spelling are checked against the text."""

import re
from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, create_model

from langchain_fnextract import Identity, extract
from tests.server import fills

TEXT = "Apples: 12. Due date: March 1, 2026. Room 1,204 is booked."
FILLER = "Nothing is said here. " * 20


class Size(Enum):
    LARGE = "large"


class Stock(BaseModel):
    count: int


class OpenStock(Stock):
    model_config = ConfigDict(extra="allow")


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (dict[str, int], {"Pears": 12, "Apples": 12}, ["/Pears"]),
        (dict[str, int] | None, {"a/b": 12}, ["/a~1b"]),
        (dict[str, bool], {"Pears": True}, ["/Pears"]),
        (dict[str, list[int]], {"Pears": [], "Plums": [12]}, ["/Pears", "/Plums/0"]),
        (dict[str, Stock], {"Pears": {"count": 12}, "Apples": {"count": 12}}, ["/Pears/count"]),
        (list[dict[str, int]], [{"Apples": 12}, {"Pears": 12}], ["/1/Pears"]),
        (dict[int, int], {"1204": 12, "7": 12}, ["/7"]),
        (dict[date, int], {"2026-03-01": 12, "2026-03-02": 12}, ["/2026-03-02"]),
        (Any, {"Apples": {"Pears": 12}}, ["/Apples/Pears"]),
        (OpenStock, {"count": 12, "Pears": 12}, ["/Pears"]),
        (dict[str, int], {"APPLES": 12, "due_date": 2026, "dueDate": 2026}, []),
        (dict[Literal["fruit", "nuts"], int], {"fruit": 12}, []),
        (dict[Size, int], {"large": 12}, []),
    ],
)
def test_a_free_key_that_the_text_lacks_is_unsupported(server, llm, annotation, value, expected):
    server.respond = fills({"field": value})
    result = extract(TEXT, create_model("Record", field=(annotation, ...)), model=llm)
    assert result.unsupported == [f"/field{pointer}" for pointer in expected]
    assert result.evidence.keys().isdisjoint(result.unsupported)


@pytest.mark.parametrize(
    "schema", [dict[str, int], {"type": "object", "additionalProperties": {"type": "integer"}}]
)
def test_a_free_key_at_the_root_is_checked(server, llm, schema):
    server.respond = fills({"Pears": 12})
    result = extract("Apples: 12", schema, model=llm)
    assert result.data == {"Pears": 12} and result.unsupported == ["/Pears"]
    assert result.warnings == {"/Pears": "The key 'Pears' was not found in the text."}


class Link(BaseModel):
    code: Annotated[str, Identity]


def list_links(request):
    return fills({"items": [{"code": code} for code in re.findall(r"Link (\w+)", request.text)]})(request)


@pytest.mark.parametrize("chunk_size", [200, 8000])
@pytest.mark.parametrize("codes", [("aB3x", "Ab3X"), ("abcd", "ABCD"), ("Maße", "Masse"), ("Ab3x", "AB3X")])
def test_identities_that_differ_in_case_in_the_text_are_a_conflict(server, llm, chunk_size, codes):
    server.respond = list_links
    text = FILLER.join(f"Link {code}. " for code in codes * 2)
    result = extract(text, list[Link], model=llm, chunk_size=chunk_size)
    [conflict] = result.problems
    assert result.data == [Link(code=codes[0])] and list(result.warnings) == ["/0/code"]
    assert (conflict.kind, conflict.value, text[conflict.start : conflict.end]) == (
        "conflict",
        *[codes[1]] * 2,
    )


@pytest.mark.parametrize("codes", [("aB3x", "AB3X"), ("AB3X", "aB3x")])
def test_a_spelling_that_only_the_model_gave_is_no_conflict(server, llm, codes):
    server.script(fills({"items": [{"code": code} for code in codes]}))
    result = extract("Link aB3x. Link aB3x.", list[Link], model=llm)
    assert result.data == [Link(code="aB3x")] and not result.problems


@pytest.mark.parametrize(("codes", "expected"), [(("aB3x", "Ab3X"), ["Ab3X"]), (("ACME", "Acme"), [])])
def test_a_single_value_conflicts_unless_it_is_only_recapitalized(server, llm, codes, expected):
    def save(code: str | None): ...

    def respond(request):
        return fills({"code": next(iter(re.findall(r"Link (\w+)", request.text)), None)})(request)

    server.respond = respond
    result = extract(FILLER.join(f"Link {code}. " for code in codes), save, model=llm, chunk_size=200)
    assert [problem.value for problem in result.problems] == expected
