import asyncio
import datetime as dt
import json
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda
from langchain_openai import OpenAI
from pydantic import BaseModel, Field, field_validator
from typing_extensions import TypedDict

from langchain_fnextract import DocumentError, Evidence, Extractor, SchemaError, Usage, extract
from tests.extraction.shapes import People, Person, people, rows_of
from tests.server import calls, fills, says

TEXT = "Petra is 31 and lives in Oban. Ivo lives in Vigo."
REPLY = people(("Petra", 31, "Oban"), ("Ivo", None, "Vigo"))
ROWS = [("Petra", 31, "Oban"), ("Ivo", None, "Vigo")]


def test_a_result_has_records_evidence_and_usage(server, llm):
    server.script(fills(people(("Petra", 31, "oban"), ("Ivo", 44, "Vigo"))))
    result = extract(TEXT, People, model=llm)
    assert rows_of(result) == [("Petra", 31, "oban"), ("Ivo", 44, "Vigo")]
    assert result.evidence["/people/0/name"] == Evidence(start=0, end=5, text="Petra", page=None, exact=True)
    assert result.evidence["/people/0/town"] == Evidence(start=25, end=29, text="Oban", exact=False)
    assert result.unsupported == ["/people/1/age"]
    assert result.complete and result.usage.requests == 1 and result.usage.output_tokens > 0


def test_the_request_has_the_instructions_text_and_schema(server, llm):
    server.script(fills(REPLY))
    extract(TEXT, People, model=llm, instructions="Use {braces}.")
    (request,) = server.requests
    assert [message["role"] for message in request["messages"]] == ["system", "user"]
    assert request["messages"][0]["content"].endswith("Use {braces}.")
    assert request.text == TEXT and request["tool_choice"] == "required" and "temperature" not in request
    function = request["tools"][0]["function"]
    assert (function["name"], function["description"]) == ("People", "The people in the text.")
    assert function["parameters"]["properties"]["people"]["items"]["required"] == ["name"]
    assert "x-verbatim" not in json.dumps(function) and "exact quote" in json.dumps(function)


def test_a_text_without_records_gives_a_complete_empty_result(server, llm):
    server.script(fills({"people": []}))
    result = extract("Simmer the lentils.", People, model=llm)
    assert result.data == People(people=[]) and result.complete and result.records() == []


@dataclass
class Port:
    town: str


class PortDict(TypedDict):
    town: str


def record_ports(towns: list[str], depths: list[float]):
    """Save the ports."""


@pytest.mark.parametrize(
    ("schema", "reply", "data", "pointer"),
    [
        (Port, {"town": "Oban"}, Port("Oban"), "/town"),
        (PortDict, {"town": "Oban"}, {"town": "Oban"}, "/town"),
        (list[Port], {"items": [{"town": "Oban"}]}, [Port("Oban")], "/0/town"),
        (
            record_ports,
            {"towns": ["Oban"], "depths": [31]},
            {"towns": ["Oban"], "depths": [31.0]},
            "/towns/0",
        ),
        ({"properties": {"a/b": {"type": "string"}}}, {"a/b": "Oban"}, {"a/b": "Oban"}, "/a~1b"),
    ],
)
def test_each_schema_type_is_supported(server, llm, schema, reply, data, pointer):
    server.script(fills(reply))
    result = extract(TEXT, schema, model=llm)
    assert result.data == data and result.evidence[pointer].text == "Oban"


def test_aliases_enums_dates_decimals_and_three_levels(server, llm):
    class Status(Enum):
        PAID = "paid"
        OPEN = "open"

    class Price(BaseModel):
        amount: Decimal

    class Line(BaseModel):
        price: Price
        tags: list[str]

    class Bill(BaseModel):
        due: dt.date = Field(alias="dueDate")
        status: Status
        lines: list[Line]

    line = {"price": {"amount": "1250.00"}, "tags": ["brass"]}
    server.script(fills({"dueDate": "2026-03-09", "status": "open", "lines": [line]}))
    result = extract("Brass, $1,250.00, due 9 March 2026.", Bill, model=llm)
    assert result.data.due == dt.date(2026, 3, 9) and result.data.lines[0].price.amount == Decimal("1250.00")
    assert {pointer: evidence.text for pointer, evidence in result.evidence.items()} == {
        "/dueDate": "9 March 2026",
        "/lines/0/price/amount": "1,250.00",
        "/lines/0/tags/0": "Brass",
    }
    assert result.unsupported == []  # a label need not be spelt out
    assert json.loads(json.dumps(result.to_json()))["data"]["status"] == "open"


def test_unions_and_recursion(server, llm):
    class Cash(BaseModel):
        kind: Literal["cash"]
        amount: int

    class Part(BaseModel):
        name: str
        paid: Cash | str | None = None
        parts: list["Part"] = []

    server.script(
        fills({"name": "hull", "parts": [{"name": "keel", "paid": {"kind": "cash", "amount": "9"}}]})
    )
    result = extract("The hull has a keel, bought for 9.", Part, model=llm)
    assert result.data.parts[0].paid == Cash(kind="cash", amount=9)
    assert result.evidence["/parts/0/paid/amount"].text == "9"


def test_evidence_follows_values_that_a_validator_reorders(server, llm):
    class Sorted(BaseModel):
        people: list[Person]
        currency: str = "EUR"

        @field_validator("people")
        @classmethod
        def sort_by_name(cls, persons):
            return sorted(persons, key=lambda person: person.name)

    text = "Petra lives in Oban. Ivo lives in Oban."
    server.script(fills(people(("Petra", None, "Oban"), ("Ivo", None, "Oban"))))
    result = extract(text, Sorted, model=llm)
    assert result.evidence["/people/0/name"].text == "Ivo"
    assert result.evidence["/people/0/town"].start == text.rindex("Oban")
    assert result.unsupported == ["/currency"]


@pytest.mark.parametrize(
    "answer",
    [
        calls(("People", people(ROWS[0])), ("People", people(ROWS[1]))),
        calls(("Person", REPLY["people"][0]), ("Person", REPLY["people"][1])),
        calls(("People", json.dumps(json.dumps(REPLY)))),
        calls(("People", {"people": json.dumps(REPLY["people"])})),
        says(f"```json\n{json.dumps(REPLY)}\n```"),
        says(json.dumps(REPLY["people"])),
        says(f'<tool_call>{{"name": "People", "arguments": {json.dumps(REPLY)}}}</tool_call>'),
    ],
)
def test_unambiguous_malformed_replies_are_coerced_without_a_request(server, llm, answer):
    server.script(answer)
    assert rows_of(extract(TEXT, People, model=llm)) == ROWS
    assert len(server.requests) == 1


def test_a_second_value_for_a_single_record_is_reported(server, llm):
    server.script(calls(("Person", REPLY["people"][0]), ("Person", REPLY["people"][1])))
    result = extract(TEXT, Person, model=llm)
    assert result.data.name == "Petra"
    assert [(p.kind, p.value, p.start) for p in result.problems] == [("conflict", REPLY["people"][1], 31)]


@pytest.mark.parametrize("model", ["scripted", "gpt-6"])
@pytest.mark.parametrize(
    ("method", "format_type"), [("json_schema", "json_schema"), ("json_mode", "json_object")]
)
def test_json_methods_on_both_apis(server, model, method, format_type):
    server.script(says(json.dumps(REPLY)))
    llm = server.llm(model, use_responses_api=model == "gpt-6")
    assert rows_of(extract(TEXT, People, model=llm, method=method)) == ROWS
    (request,) = server.requests
    assert (request.get("response_format") or request["text"]["format"])["type"] == format_type


@pytest.mark.parametrize("method", [None, "python", "raven"])
def test_completion_models_write_python(server, method):
    server.script(
        says('People(people=[Person(name="Petra", age=31, town="Oban"), {"name": "Ivo", "town": "Vigo"}])')
    )
    model = OpenAI(model="scripted", base_url=server.url, api_key="none")
    examples = [("Ana is 5.", people(("Ana", 5)))]
    result = extract(TEXT, People, model=model, method=method, examples=examples)
    assert rows_of(result) == ROWS and result.usage.input_tokens > 0
    prompt = server.requests[0].text
    assert 'People(people=[{"name": "Ana", "age": 5}])' in prompt and "class Person" in prompt
    assert prompt.endswith(f"User Query: {TEXT}<human_end>" if method == "raven" else f"{TEXT}\nAI:")


def test_each_input_type_is_supported(server, llm, tmp_path):
    path = tmp_path / "note.txt"
    path.write_text(TEXT)
    server.respond = fills({"people": []})
    sources = [path, Document(TEXT, metadata={"source": "memo"}), {"text": TEXT}, str(path)]
    results = [Extractor(People, llm).invoke(source) for source in sources]
    assert [request.text for request in server.requests] == [TEXT, TEXT, TEXT, str(path)]
    assert [result.source for result in results] == [str(path), "memo", None, None]


@pytest.mark.parametrize(
    ("source", "error_pattern"),
    [
        ({"text": "a", "exmaples": []}, "unknown key 'exmaples'"),
        ({}, "'text' must be a string, got None"),
        (7, "Pass a str"),
        (" \n", "empty"),
    ],
)
def test_invalid_input_raises_before_any_request(server, llm, source, error_pattern):
    with pytest.raises(DocumentError, match=error_pattern):
        Extractor(People, llm).invoke(source)
    assert not server.requests


@pytest.mark.parametrize(
    "option", [{"method": "xml"}, {"on_error": "skip"}, {"chunk_size": 0}, {"max_concurrency": 0}]
)
def test_invalid_options_raise(llm, option):
    with pytest.raises(SchemaError, match=next(iter(option))):
        Extractor(People, llm, **option)


async def test_sync_and_async_agree_inside_a_running_loop(server, llm):
    server.respond = fills(REPLY)
    extractor = Extractor(People, llm)
    expected = extractor.invoke(TEXT)
    assert await extractor.ainvoke(TEXT) == expected
    assert (
        [snapshot async for snapshot in extractor.astream(TEXT)] == list(extractor.stream(TEXT)) == [expected]
    )
    assert await extractor.abatch([TEXT]) == extractor.batch([TEXT]) == [expected]
    assert [record async for record in extractor.aiter_records(TEXT)] == expected.data.people


async def test_cancelling_a_batch_raises_despite_return_exceptions(server, llm):
    server.respond = fills(REPLY, delay=0.5)
    task = asyncio.create_task(Extractor(People, llm).abatch([TEXT] * 3, return_exceptions=True))
    while not server.requests:
        await asyncio.sleep(0.005)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_an_extractor_composes_with_other_runnables(server, llm):
    server.respond = fills(REPLY)
    chain = RunnableLambda(str.strip) | Extractor(People, llm) | (lambda result: result.usage)
    assert isinstance(chain.invoke(f" {TEXT} "), Usage)
    assert [usage.requests for usage in chain.stream(TEXT)] == [1]
