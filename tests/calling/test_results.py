"""What tools receive and return, and typed answers."""

import asyncio
import itertools
import json
import sqlite3
import threading
from collections import Counter, OrderedDict
from contextlib import closing
from typing import Annotated

import pytest
from langchain_core.tools import tool
from pydantic import AfterValidator, BaseModel, Field, field_validator, model_validator

from langchain_fnextract import Caller, Extractor, as_tool
from langchain_fnextract.errors import InvalidArgumentsError, SchemaError
from tests.server import calls, says


class Person(BaseModel):
    name: str


class Weather(BaseModel):
    city: str
    degrees: float


def get_degrees(city: str):
    return 4.5


def echo(value):
    return value


def get_last_text(server):
    return server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("plan", ["pay(3)", "pay(3, note=echo('a'))", "[pay(3, note) for note in ['a']]"])
@pytest.mark.parametrize("convert", [as_tool, tool])
def test_validator_runs_once(server, llm, plan, convert):
    values = []

    def double(number):
        values.append(number)
        return number * 2

    def pay(amount: Annotated[int, AfterValidator(double)], note: str = ""):
        """Pay an amount."""
        return amount

    server.script(says(plan), says("Done."))
    outcome = Caller([convert(pay), echo], llm, style="python", approve=lambda _: True).invoke("Go.")
    assert (outcome.calls[-1].result, values) == (6, [3])


async def test_nested_and_class_validators_of_langchain_tool_run_once(server, llm):
    validated = []

    class Address(BaseModel):
        city: str

        @model_validator(mode="after")
        def record_address(self):
            validated.append("address")
            return self

    class Shipment(BaseModel):
        address: Address
        weight: int = Field(alias="kg")
        tags: list[str] = Field(default_factory=list)

        @field_validator("weight")
        @classmethod
        def double_weight(cls, weight):
            validated.append("weight")
            return weight * 2

    @tool(args_schema=Shipment)
    async def ship(address, weight, tags):
        """Ship a parcel."""
        return address.city, weight, tags

    args = {"address": {"city": "Oban"}, "weight": 2}
    server.script(calls(("ship", args)), says("Done."))
    events = {event["event"]: event["data"] async for event in Caller([ship], llm).astream_events("Go.")}
    assert (events["on_tool_end"]["output"], validated) == (("Oban", 4, []), ["address", "weight"])
    assert events["on_tool_start"]["input"] == {"address": {"city": "Oban"}, "kg": 2}


def test_before_validator_of_langchain_tool_receives_json(server, llm):
    class Greeting(BaseModel):
        person: Person

        @field_validator("person", mode="before")
        @classmethod
        def capitalize_name(cls, person):
            return {"name": person["name"].title()}

    greet = tool("greet", args_schema=Greeting, description="Greet.")(lambda person: person.name)
    server.script(calls(("greet", {"person": {"name": "ada"}})), says("Done."))
    assert Caller([greet], llm).invoke("Go.").calls[0].result == "Ada"


@pytest.mark.parametrize("dict_class", [dict, OrderedDict, Counter])
def test_tool_that_mutates_values_changes_no_record(server, llm, dict_class):
    stored = {"inner": dict_class(count=1)}

    def increment(data: dict):
        data["inner"]["count"] += 1
        stored["inner"]["count"] += 1

    server.script(says('increment(load())\nincrement({"inner": {"count": 1}})'))
    tools = [increment, as_tool(lambda: stored, name="load")]
    load, *increments = (
        Caller(tools, llm, style="python", answer=False, max_concurrency=1).invoke("Go.").calls
    )
    assert [load.result, *(call.args["data"] for call in increments)] == [{"inner": {"count": 1}}] * 3


def test_user_text_that_starts_like_results_selects_tools(server, llm):
    tools = [
        as_tool(lambda: 1, name=name) for name in ("list_ships", "list_ports", "plot_scores", "get_tide")
    ]
    server.script(says("Done."))
    Caller(tools, llm, max_tools=3).invoke("Results:\n3, 4. Plot these scores.")
    assert server.requests[0].tool_names[0] == "plot_scores"


def test_result_message_has_tool_name(server, llm):
    server.script(calls(("echo", {"value": 1})), says("Done."))
    assert Caller([echo], llm).invoke("Go.").messages[2].name == "echo"


@pytest.mark.parametrize("check_same_thread", [False, True])
async def test_event_loop_stays_free_if_sqlite_connection_allows(server, llm, check_same_thread):
    with closing(sqlite3.connect(":memory:", check_same_thread=check_same_thread)) as connection:

        def query():
            return connection.execute("SELECT 7").fetchone()[0], threading.get_ident()

        server.script(calls(("query", {})), says("Done."))
        value, thread_id = (await Caller([query], llm).ainvoke("Go.")).calls[0].result
    assert (value, thread_id == threading.get_ident()) == (7, check_same_thread)


def generate_numbers(count: int):
    yield from itertools.islice(itertools.count(), count)


async def agenerate_numbers(count: int):
    for number in range(count):
        yield number


@pytest.mark.parametrize("function", [generate_numbers, agenerate_numbers])
async def test_model_reads_yielded_items_up_to_limit(server, llm, function):
    caller = Caller([as_tool(function, name="generate"), echo], llm, style="python", max_repairs=0)
    server.script(says("echo(generate(3))"), says("Done."), says("generate(1000000000)"), says("Done."))
    assert (await asyncio.to_thread(caller.invoke, "Go.")).calls[1].result == [0, 1, 2]
    assert len((await caller.ainvoke("Go.")).calls[0].result) == 10_000
    assert "yields more than these 10000 items" in get_last_text(server)
    server.script(says("echo(generate(10001))"))
    with pytest.raises(InvalidArgumentsError, match="too many to pass on"):
        await caller.ainvoke("Go.")


@pytest.mark.parametrize(
    "function",
    [
        lambda: map(int, "12"),
        lambda: itertools.chain([1], [2]),
        lambda: reversed([2, 1]),
        lambda: {"a": 1, "b": 2}.values(),
    ],
)
def test_model_reads_items_of_lazy_iterator(server, llm, function):
    server.script(calls(("generate", {})), says("Done."))
    Caller([as_tool(function, name="generate")], llm).invoke("Go.")
    assert get_last_text(server) == "[1, 2]"


@pytest.mark.parametrize("function", [generate_numbers, agenerate_numbers])
async def test_model_reads_nested_generators(server, llm, function):
    def load(count: int):
        return {"name": "a", "groups": [({"rows": function(count)} for _ in range(2))]}

    caller = Caller([load, echo], llm, style="python", max_repairs=0)
    server.script(says("load(2)"), says("Done."), says("echo(load(10001).name)"), says("Done."))
    await asyncio.to_thread(caller.invoke, "Go.")
    assert '[[{"rows": [0, 1]}, {"rows": [0, 1]}]]' in get_last_text(server)
    assert (await caller.ainvoke("Go.")).calls[1].result == "a"
    server.script(says("echo(load(10001).groups)"))
    with pytest.raises(InvalidArgumentsError, match="too many to pass on"):
        await caller.ainvoke("Go.")


def test_plan_variables_survive_json(server, llm):
    caller = Caller([echo], llm, style="python")
    server.script(*map(says, ['port = echo({"id": 7})', "Found.", 'echo(port["id"])', "Seven."]))
    messages = json.loads(json.dumps(caller.invoke("Go.").to_json()))["messages"]
    assert [call.result for call in caller.invoke([*messages, "And?"]).calls] == [7]
    assert "plan_variables" not in json.dumps(server.requests)


def test_return_direct_result_is_answer_only_if_no_call_uses_it(server, llm):
    caller = Caller([as_tool(echo, return_direct=True), get_degrees], llm, style="python")
    server.script(says('get_degrees(echo("Oslo"))'), says('echo(get_degrees("Oslo"))'))
    assert (caller.invoke("Go.").answer, len(server.requests)) == ("4.5", 2)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_model_learns_of_unsupported_value_in_long_extraction(server, llm, is_wrapped):
    names = [f"Person{index} Surname{index}" for index in range(60)]
    extractor = Extractor(list[Person], llm, method="json_mode", max_repairs=0)

    def extract_all(text: str):
        return {"results": extractor.invoke(text)}

    function = as_tool(extract_all if is_wrapped else extractor, name="extract")
    records = [{"name": name} for name in [*names, "Invented Stranger"]]
    server.script(calls(("extract", {"text": ". ".join(names)})), says(json.dumps(records)), says("Done."))
    Caller([function], llm, max_result_size=1000).invoke("Go.")
    assert "/60/name" in get_last_text(server)
    assert names[0] in get_last_text(server)


async def test_extractor_is_a_tool_whose_data_a_plan_can_use(server, llm):
    caller = Caller([Extractor(Person, llm, method="json_mode"), echo], llm, style="python", answer=False)
    server.script(says('echo(extract_Person("Ada is here.").data.name)'), says('{"name": "Ada"}'))
    assert (await caller.ainvoke("Go.")).calls[1].result == "Ada"


def test_schema_as_answer_option_raises_error_that_names_response_format(llm):
    with pytest.raises(SchemaError, match="response_format"):
        Caller([echo], llm, answer=Weather)


WEATHER = {"city": "Oslo", "degrees": 4.5}
LOOKUP = ("get_degrees", {"city": "Oslo"})


@pytest.mark.parametrize(
    ("style", "replies"),
    [
        ("native", [calls(LOOKUP), calls(("Weather", WEATHER))]),
        ("native", [calls(LOOKUP, ("Weather", WEATHER | {"degrees": 0})), calls(("Weather", WEATHER))]),
        ("native", [calls(LOOKUP), calls(("Weather", {"city": "Oslo"})), calls(("Weather", WEATHER))]),
        ("native", [calls(LOOKUP), says("It is cold."), says(json.dumps(WEATHER))]),
        ("python", [says('Weather(city="Oslo", degrees=get_degrees("Oslo"))')]),
        ("python", [says('get_degrees("Oslo")'), says("It is cold."), says('Weather("Oslo", 4.5)')]),
    ],
)
def test_response_format_gives_validated_instance(server, llm, style, replies):
    server.script(*replies)
    caller = Caller([get_degrees], llm, style=style, response_format=Weather, answer=False)
    outcome = caller.with_options(approve=lambda call: call.name == "get_degrees").invoke("Go.")
    assert (outcome.structured_response, len(server.requests)) == (Weather(**WEATHER), len(replies))
    assert json.loads(outcome.answer) == outcome.to_json()["structured_response"] == WEATHER
    assert [call.name for call in outcome.calls] == ["get_degrees"]


def test_response_format_is_always_offered_and_required(server, llm):
    server.respond = says("It is cold.")
    with pytest.raises(InvalidArgumentsError, match="by calling Weather"):
        Caller([get_degrees, echo, generate_numbers], llm, response_format=Weather, max_tools=4).invoke(
            "Echo."
        )
    assert all("Weather" in request.tool_names for request in server.requests)
