import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from langchain_fnextract import Cited, Extractor, SchemaError, create_extraction_chain, extract
from langchain_fnextract.schema import parse_field_list
from tests.server import fills

TEXT = "The flat in Oban is let for two years. The tenant has moved out. Pets are welcome."
QUOTES = {"months_quote": "for two years", "status_quote": "has moved out", "pets_quote": "Pets are welcome"}
VALUES = {"town": "Oban", "months": 24, "status": "ended", "pets": True}


class Lease(BaseModel):
    town: str
    months: Annotated[int, Cited, Field(le=120)]
    status: Annotated[Literal["active", "ended"], Cited]
    pets: Annotated[bool, Cited] | None = None


FIELD_LIST = parse_field_list("town, months: cited int, status: cited active|ended, pets: cited bool")


@pytest.mark.parametrize(
    "schema", [Lease, Lease.model_json_schema(), FIELD_LIST], ids=["class", "json", "fields"]
)
def test_the_quote_is_the_evidence(server, llm, schema):
    server.script(fills(VALUES | QUOTES))
    result = extract(TEXT, schema, model=llm)
    assert (result.json_data, result.warnings) == (VALUES, {})
    assert {f"{key}_quote": result.evidence[f"/{key}"].text for key in ("months", "status", "pets")} == QUOTES
    assert not result.evidence["/months"].exact
    parameters = server.requests[0]["tools"][0]["function"]["parameters"]
    assert parameters["properties"].keys() == VALUES.keys() | QUOTES.keys() and "x-" not in json.dumps(
        parameters
    )


@pytest.mark.parametrize("quotes", [{}, dict.fromkeys(QUOTES, "so they say"), dict.fromkeys(QUOTES)])
def test_a_value_without_a_real_quote_is_unsupported(server, llm, quotes):
    server.script(fills(VALUES | quotes))
    result = extract(TEXT, Lease, model=llm)
    assert result.json_data == VALUES and result.unsupported == ["/months", "/status", "/pets"]


def test_false_needs_no_quote(server, llm):
    server.script(fills(VALUES | QUOTES | {"pets": False, "pets_quote": None}))
    assert extract(TEXT, Lease, model=llm).warnings == {}


def test_quotes_survive_the_repair_of_a_record(server, llm):
    first = VALUES | QUOTES | {"months": 240}
    server.script(fills({"items": [first]}), fills({"items": [VALUES | {"months_quote": "two years"}]}))
    result = extract(TEXT, list[Lease], model=llm)
    assert result.json_data == [VALUES] and result.evidence["/0/months"].text == "two years"
    assert result.evidence["/0/status"].text == "has moved out"


def test_one_quote_covers_a_list(server, llm):
    server.script(fills({"topics": ["animals"], "topics_quote": "Pets"}))
    assert (
        extract(TEXT, parse_field_list("topics: list[cited str]"), model=llm).evidence["/topics/0"].text
        == "Pets"
    )


def test_a_declared_field_is_not_taken_for_a_quote(server, llm):
    server.script(fills({"town": "Oban", "town_quote": "The flat"}))
    assert extract(TEXT, parse_field_list("town: cited, town_quote"), model=llm).data == {
        "town": "Oban",
        "town_quote": "The flat",
    }


def test_the_plain_chain_drops_the_quotes(server, llm):
    server.script(fills(VALUES | QUOTES))
    assert create_extraction_chain(llm, Lease).invoke({"text": TEXT}) == Lease(**VALUES)


def test_the_embedded_model_may_give_quotes(engine):
    reply = {}
    for key, value in VALUES.items():
        reply |= {name: QUOTES[name] for name in QUOTES if name.startswith(key)} | {key: value}
    engine.replies = [json.dumps(reply)]
    result = extract(TEXT, Lease)
    assert result.json_data == VALUES and result.evidence["/months"].text == "for two years"
    assert engine.accepts(json.dumps(reply)) and not engine.accepts(
        json.dumps(reply | {"pets_quote": "Dogs"})
    )


def get_example_arguments(llm, schema, example):
    [request] = Extractor(schema, llm, examples=[example]).build_initial_requests("Nothing.")
    return request.prompt[2].tool_calls[0]["args"]


def test_an_example_shows_its_quotes(llm):
    assert get_example_arguments(llm, Lease, (TEXT, VALUES | QUOTES)) == VALUES | QUOTES
    with pytest.raises(SchemaError, match="'No dogs'"):
        Extractor(Lease, llm, examples=[(TEXT, VALUES | QUOTES | {"pets_quote": "No dogs"})])


def test_an_example_without_quotes_gets_them_from_its_text(llm):
    text = "Oban is let for 24 months, and active. Vigo ran for a year."
    leases = [
        Lease(town="Oban", months=24, status="active"),
        Lease(town="Vigo", months=12, status="ended", pets=False),
    ]
    first, second = get_example_arguments(llm, list[Lease], (text, leases))["items"]
    assert (first["months_quote"], first["status_quote"]) == ("24", "active")
    assert second["months_quote"] == second["status_quote"] == "Vigo ran for a year."
    assert "pets_quote" not in second


def test_the_embedded_model_sees_the_quotes_of_an_example(engine):
    [request] = Extractor(Lease, examples=[(TEXT, VALUES | QUOTES)]).build_initial_requests("Nothing.")
    assert json.loads(request.prompt[-2].text) == VALUES | QUOTES
