from typing import Annotated

from pydantic import BaseModel

from langchain_fnextract import Extraction, Identity, extract
from tests.extraction.shapes import People, people
from tests.server import calls, fills

FILLER = "Nothing of note happened then. " * 8


class Tenant(BaseModel):
    name: Annotated[str, Identity]
    rent: int | None = None


def test_a_correct_result_has_no_warnings(server, llm):
    server.script(calls(("People", people(("Ivo", 44)))))
    assert extract("Ivo is 44.", People, model=llm).warnings == {}


def test_an_unsupported_value_has_a_warning_and_stays_complete(server, llm):
    server.script(calls(("People", people(("Ivo", 44, "Oban")))))
    result = extract("Ivo is 44.", People, model=llm)
    assert result.warnings == {"/people/0/town": "The value was not found in the text."}
    assert result.complete and Extraction.from_json(result.to_json()).warnings == result.warnings


def test_a_conflict_points_to_the_kept_value_after_records_are_sorted(server, llm):
    def respond(request):
        tenants = []
        if "900" in request.text:
            tenants += [{"name": "Ivo", "rent": 900}, {"name": "Ana", "rent": 700}]
        if "950" in request.text:
            tenants += [{"name": "Ivo", "rent": 950}]
        return fills({"items": tenants})(request)

    server.respond = respond
    text = f"Ana pays 700. Ivo pays 900. {FILLER * 2}Ivo pays 950."
    result = extract(text, list[Tenant], model=llm, chunk_size=300)
    [problem] = result.problems
    assert [tenant.name for tenant in result.data] == ["Ana", "Ivo"]
    assert (problem.kind, problem.pointer, problem.value) == ("conflict", "/1/rent", 950)
    assert result.warnings == {"/1/rent": problem.message}


def test_a_second_record_for_a_single_schema_is_a_warning_on_the_root(server, llm):
    server.script(calls(("Tenant", {"name": "Ana"}), ("Tenant", {"name": "Ivo"})))
    result = extract("Ana and Ivo.", Tenant, model=llm)
    assert result.warnings == {"": result.problems[0].message} and result.problems[0].pointer == ""
