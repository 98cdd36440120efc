import asyncio
import enum
import functools
import inspect
import pickle
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, NotRequired, TypedDict, Unpack

import pytest
from langchain_core.callbacks import BaseCallbackHandler, Callbacks
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, StructuredTool, Tool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, Field, field_validator

from langchain_fnextract import InvalidArgumentsError, SchemaError, ToolError, as_tool, to_openai_tool
from langchain_fnextract.schema import as_schema


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Point:
    x: float
    y: float


def get_tide(port: str, days: int = 3):
    """Tide table."""
    return f"{port} for {days}"


async def uppercase_async(port: str):
    await asyncio.sleep(0)
    return port.upper()


def make_tool_call(name, args):
    return {"type": "tool_call", "id": "c1", "name": name, "args": args}


def make_definition(properties, required=(), name="get_tide"):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": "By hand.", "parameters": parameters}


def test_function_receives_typed_arguments():
    @as_tool
    def draw_shape(
        center: Point, colour: Colour, size: tuple[int, int], on: date, fee: Decimal, tags: set[str]
    ):
        return center, colour, size, on, fee, tags

    args = {"center": {"x": 1, "y": "2"}, "colour": "Red", "size": [3, 4], "on": "2026-03-09", "fee": "1.10"}
    received = draw_shape.invoke({**args, "tags": ["a"]})
    assert received == (Point(1, 2), Colour.RED, (3, 4), date(2026, 3, 9), Decimal("1.10"), {"a"})
    assert isinstance(draw_shape, BaseTool)


@pytest.mark.parametrize(
    "name",
    [
        "args",
        "kwargs",
        "config",
        "callbacks",
        "run_manager",
        "_id",
        "model_config",
        "schema",
        "type",
        "runtime",
    ],
)
async def test_reserved_parameter_names_are_passed_to_the_function(name):
    def echo_keywords(**received):
        return received

    echo_keywords.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=str)]
    )
    function_tool = as_tool(echo_keywords)
    assert list(convert_to_openai_tool(function_tool)["function"]["parameters"]["properties"]) == [name]
    assert (
        function_tool.invoke({name: "night"})
        == await function_tool.ainvoke({name: "night"})
        == {name: "night"}
    )
    assert (
        function_tool.invoke(make_tool_call("echo_keywords", {name: "night"})).content
        == f'{{"{name}": "night"}}'
    )


def test_misspelled_argument_raises_with_a_suggestion():
    with pytest.raises(InvalidArgumentsError, match="did you mean 'days'"):
        as_tool(get_tide).invoke({"port": "Oban", "dayz": 1})


async def test_tool_call_returns_error_message_for_invalid_arguments_and_tool_errors():
    @as_tool
    def raise_tool_error():
        raise ToolError("The port is closed.")

    message = as_tool(get_tide).invoke(make_tool_call("get_tide", {}))
    assert (message.status, message.tool_call_id) == ("error", "c1")
    assert "port: This field is required" in message.content
    assert (
        await raise_tool_error.ainvoke(make_tool_call("raise_tool_error", {}))
    ).content == "The port is closed."
    with pytest.raises(ToolError):
        raise_tool_error.invoke({})
    assert as_tool(get_tide, handle_validation_error="Try again.").invoke({}) == "Try again."


def test_null_or_omitted_argument_uses_the_function_default():
    unset = object()

    @as_tool
    def ring_bell(loud: bool = False, times: int | None = 2, note=unset, pitch: int = Field(440, gt=0)):
        return loud, times, note, pitch

    assert ring_bell.call({"loud": None, "pitch": None}) == (False, 2, unset, 440)
    assert ring_bell.call({"times": None})[1] is None
    assert as_tool(lambda a, b=[]: (a, b)).call({"a": 1}) == (1, [])


def test_nullable_parameter_without_default_may_be_omitted():
    def find_name(name: str | None):
        return [name]

    assert as_tool(find_name).call({}) == [None]


def test_all_parameter_kinds_are_bound():
    def echo_arguments(a: int, b: int = 2, /, c: int = 3, *rest: float, d: str, **extra: int):
        return a, b, c, rest, d, extra

    function_tool = as_tool(echo_arguments)
    assert function_tool.call({"a": 1, "d": "x"}) == (1, 2, 3, (), "x", {})
    assert function_tool.call({"a": 1, "rest": ["4.5"], "d": "x", "e": "5"}) == (
        1,
        2,
        3,
        (4.5,),
        "x",
        {"e": 5},
    )
    with pytest.raises(InvalidArgumentsError, match="e: "):
        function_tool.call({"a": 1, "d": "x", "e": "many"})


class Options(TypedDict):
    port: str
    days: NotRequired[int]


def test_unpacked_keywords_are_parameters():
    def look_up(**options: Unpack[Options]):
        return options

    assert as_tool(look_up).call({"port": "Oban", "days": "2"}) == {"port": "Oban", "days": 2}
    assert to_openai_tool(look_up)["function"]["parameters"]["required"] == ["port"]


class Harbour:
    """A harbour."""

    def __init__(self, name):
        self.name = name

    def __call__(self, berth: int):
        """Look up a berth."""
        return self.name, berth

    def get_fee(self, tons: float):
        return self.name, tons

    @as_tool
    def get_depth(self, berth: int):
        return self.name, berth


def test_methods_and_callable_objects_become_tools():
    oban = Harbour("Oban")
    assert as_tool(oban.get_fee).call({"tons": 2}) == ("Oban", 2.0)
    assert (as_tool(oban).name, as_tool(oban).description) == ("Harbour", "Look up a berth.")
    assert as_tool(oban).call({"berth": "4"}) == ("Oban", 4)
    assert oban.get_depth.invoke({"berth": 1}) == ("Oban", 1)
    assert Harbour("Cork").get_depth.invoke({"berth": 1}) == ("Cork", 1)
    assert as_tool(functools.cache(get_tide)).call({"port": "Oban"}) == "Oban for 3"


def test_partial_arguments_are_hidden_and_cannot_be_overridden():
    def fetch_page(url: str, token: str, **headers: str):
        """Fetch a page."""
        return url, token

    function_tool = as_tool(functools.partial(fetch_page, token="s3cret"))
    assert (function_tool.name, function_tool.description, list(function_tool.args)) == (
        "fetch_page",
        "Fetch a page.",
        ["url"],
    )
    assert "s3cret" not in str(to_openai_tool(function_tool))
    assert function_tool.call({"url": "u"}) == ("u", "s3cret")
    with pytest.raises(InvalidArgumentsError, match="token"):
        function_tool.call({"url": "u", "token": "mine"})


async def test_sync_and_async_functions_work_both_ways_inside_a_running_loop():
    assert (
        as_tool(uppercase_async).invoke({"port": "a"})
        == await as_tool(uppercase_async).ainvoke({"port": "a"})
        == "A"
    )
    assert await as_tool(get_tide).acall({"port": "a"}) == "a for 3"
    assert as_tool(functools.partial(uppercase_async)).is_async
    assert not as_tool(get_tide).is_async
    dual_tool = as_tool(lambda port: "sync", coroutine=uppercase_async)
    assert (dual_tool.call({"port": "a"}), await dual_tool.acall({"port": "a"})) == ("sync", "A")


async def test_decorated_method_uses_its_coroutine_for_async_calls():
    class Port:
        async def aget_mode(self, berth: int):
            return self, "async"

        @as_tool(coroutine=aget_mode)
        def get_mode(self, berth: int):
            return self, "sync"

    port = Port()
    assert port.get_mode.call({"berth": 1}) == (port, "sync")
    assert await port.get_mode.acall({"berth": 1}) == (port, "async")


@pytest.mark.parametrize("source", [as_tool(get_tide), tool(get_tide), Point, make_definition({})], ids=type)
def test_coroutine_without_a_function_is_rejected(source):
    with pytest.raises(SchemaError, match="coroutine can only be paired with a function"):
        as_tool(source, coroutine=uppercase_async)


def test_classes_and_dicts_return_the_validated_value():
    class Order(BaseModel):
        sku: str

    assert as_tool(Order).invoke({"sku": "K4"}) == Order(sku="K4")
    assert as_tool(Point).invoke({"x": 1, "y": 2}) == Point(1, 2)
    function = make_definition({"days": {"type": "integer"}, "unit": {"type": ["string", "null"]}})
    for definition in (
        function,
        {"type": "function", "function": function},
        {"type": "function", **function},
    ):
        assert as_tool(definition).invoke({"days": "6"}) == {"days": 6}


def test_dict_schema_describes_a_function():
    def book_ferry(on: date, from_: str, seats, note: str = "none"):
        return on, from_, seats, note

    properties = {
        "on": {"type": "string"},
        "from": {"type": "string"},
        "seats": {"type": "integer", "default": 1},
        "note": {"type": ["string", "null"]},
    }
    function_tool = as_tool(book_ferry, schema=make_definition(properties, ["on", "from"], "ferry.book"))
    assert (function_tool.name, function_tool.fn_schema.name, function_tool.description) == (
        "ferry_book",
        "ferry.book",
        "By hand.",
    )
    assert function_tool.call({"on": "2026-03-09", "from": "Oban"}) == (date(2026, 3, 9), "Oban", 1, "none")
    assert function_tool.call({"on": "2026-03-09", "from": "Oban", "note": None})[3] is None
    with pytest.raises(InvalidArgumentsError, match="on: "):
        function_tool.call({"on": "soon", "from": "Oban"})


def test_arbitrary_keys_are_passed_as_keyword_arguments():
    schema = as_schema(
        make_definition({"X-Id": {"type": "string"}, "self": {"type": "integer"}, "q": {"type": "string"}})
    )
    assert as_tool(lambda **args: args, schema=schema).invoke({"X-Id": "a", "self": "1"}) == {
        "X-Id": "a",
        "self": 1,
    }


def test_pydantic_schema_describes_a_function_and_validates_once():
    validated_ports = []

    class Trip(BaseModel):
        port: str = Field(alias="Port")
        days: int = 7

        @field_validator("port")
        @classmethod
        def record_port(cls, value):
            validated_ports.append(value)
            return value + "!"

    def echo_trip(trip: Trip):
        return trip

    assert as_tool(get_tide, schema=Trip).invoke({"Port": "Oban"}) == "Oban! for 7"
    assert validated_ports == ["Oban"]
    assert as_tool(get_tide, schema=Trip).name == "get_tide"
    assert as_tool(echo_trip, schema=Trip).call({"Port": "a"}).port == "a!"


def test_schema_that_mismatches_the_signature_is_rejected():
    with pytest.raises(SchemaError, match="'town', which get_tide doesn't take"):
        as_tool(get_tide, schema=make_definition({"port": {"type": "string"}, "town": {"type": "string"}}))
    with pytest.raises(SchemaError, match="get_tide requires the parameter 'port'"):
        as_tool(get_tide, schema=make_definition({"days": {"type": "integer"}}))
    with pytest.raises(SchemaError, match="which get_tide doesn't take"):
        as_tool(get_tide, schema=Point)
    with pytest.raises(SchemaError, match="not a schema"):
        as_tool(42)
    with pytest.raises(SchemaError, match="no option 'nmae'"):
        as_tool(get_tide, nmae="x")


def test_options_are_applied_and_renaming_copies_the_tool():
    @as_tool(name="潮汐.查询", description="Tides.", return_direct=True)
    def look_up(port: str):
        return port

    assert look_up.name.isascii()
    assert (look_up.fn_schema.name, look_up.description, look_up.return_direct) == (
        "潮汐.查询",
        "Tides.",
        True,
    )
    assert as_tool(look_up) is look_up
    assert as_tool(look_up, name="other").invoke("Oban") == "Oban"
    assert look_up.fn_schema.name == "潮汐.查询"


def test_python_object_arguments_keep_their_identity():
    class Frame:
        pass

    def echo_objects(frame: Frame, center: Point, rows: Any):
        return frame, center, rows

    args = {"frame": Frame(), "center": Point(1, 2), "rows": [Decimal("0.1")]}
    assert all(
        received is argument
        for received, argument in zip(as_tool(echo_objects).call(args), args.values(), strict=True)
    )
    with pytest.raises(SchemaError, match="Frame at /frame"):
        to_openai_tool(echo_objects)


def describe_caller(
    note: str,
    user: Annotated[str, InjectedToolArg],
    call: Annotated[str, InjectedToolCallId],
    config: RunnableConfig,
):
    """Describe the caller."""
    return f"{note} {user} {call} {config['configurable']['site']}"


@pytest.mark.parametrize("source", [describe_caller, tool(describe_caller)], ids=["function", "BaseTool"])
def test_injected_arguments_are_hidden_and_supplied(source):
    function_tool, config = as_tool(source), {"configurable": {"site": "s"}}
    assert list(function_tool.args) == ["note"]
    assert (
        function_tool.invoke(make_tool_call("describe_caller", {"note": "n", "user": "u"}), config).content
        == "n u c1 s"
    )
    assert function_tool.call({"note": "n"}, config, call_id="c2", injected={"user": "u"}) == "n u c2 s"
    with pytest.raises(InvalidArgumentsError, match="user"):
        function_tool.call({"note": "n", "user": "admin"}, config)


def test_missing_injected_argument_is_named_in_the_error():
    with pytest.raises(ToolError, match="injected argument 'user'"):
        as_tool(describe_caller).call({"note": "n"})


def test_injected_fields_of_a_class_are_hidden():
    class Query(BaseModel):
        text: str
        user: Annotated[str, InjectedToolArg]

    function_tool = as_tool(lambda text, user: (text, user), schema=Query)
    assert (function_tool.name, list(function_tool.args)) == ("Query", ["text"])
    assert function_tool.invoke({"text": "t", "user": "u"}) == ("t", "u")


def test_callbacks_are_injected_by_type():
    def get_callbacks_type(text: str, callbacks: Callbacks = None):
        return type(callbacks).__name__

    assert list(as_tool(get_callbacks_type).args) == ["text"]
    assert as_tool(get_callbacks_type).invoke({"text": "t"}) == "CallbackManager"


class Counter(BaseTool):
    name: str = "counter"
    description: str = "Count."
    total: int = 0

    def _run(self, step: int = 1):
        self.total += step
        return Point(self.total, 0)


async def test_wrapped_tool_validates_arguments_and_keeps_its_state_and_result():
    counter = Counter()
    function_tool = as_tool(counter)
    assert function_tool.call({"step": "2"}) == Point(2, 0)
    assert await function_tool.acall({"step": None}) == Point(3, 0)
    assert counter.total == 3
    with pytest.raises(InvalidArgumentsError, match="did you mean 'step'"):
        function_tool.invoke({"stepp": 5})
    assert as_tool(Tool(name="shout", func=str.upper, description="Shout.")).call({"tool_input": "a"}) == "A"
    assert (
        as_tool(StructuredTool.from_function(coroutine=uppercase_async, description="x")).call({"port": "a"})
        == "A"
    )


def fetch_rows(n: int):
    """Fetch rows."""
    return f"{n} rows", list(range(n))


@pytest.mark.parametrize(
    "function_tool",
    [
        as_tool(tool(fetch_rows, response_format="content_and_artifact")),
        as_tool(fetch_rows, response_format="content_and_artifact"),
    ],
)
async def test_content_and_artifact_are_both_returned(function_tool):
    result = function_tool.call({"n": 2})
    assert result == await function_tool.acall({"n": 2}, {"tags": ["t"]})
    assert (result.content, result.artifact) == ("2 rows", [0, 1])
    message = function_tool.invoke(make_tool_call("fetch_rows", {"n": 2}))
    assert (message.content, message.artifact) == ("2 rows", [0, 1])


@pytest.mark.parametrize("source", [get_tide, tool(get_tide)], ids=["function", "BaseTool"])
def test_callbacks_receive_each_call_once(source):
    events = []

    class Recorder(BaseCallbackHandler):
        def on_tool_start(self, serialized, input_str, *, inputs, **_):
            events.append(inputs)

        def on_tool_end(self, output, **_):
            events.append(output)

    as_tool(source).call({"port": "Oban"}, {"callbacks": [Recorder()]})
    as_tool(source).invoke({"port": "Oban"}, {"callbacks": [Recorder()]})
    assert events == [{"port": "Oban"}, "Oban for 3"] * 2


def test_function_exception_propagates():
    with pytest.raises(ZeroDivisionError):
        as_tool(lambda n: 1 / n).call({"n": 0})


class Part(BaseModel):
    name: str
    parts: list["Part"] = []


def test_recursive_schema_is_not_empty_after_langchain_conversion():
    def count_parts(part: Part):
        return len(part.parts)

    function_tool = as_tool(count_parts)
    part = convert_to_openai_tool(function_tool)["function"]["parameters"]["properties"]["part"]
    assert part["properties"]["parts"]["items"] == {
        "type": "object",
        "description": "Another Part, with the fields name, parts.",
    }
    assert list(function_tool.get_input_jsonschema()["properties"]) == ["part"]
    assert function_tool.invoke({"part": {"name": "a", "parts": [{"name": "b"}]}}) == 1


def test_tool_can_be_pickled_after_a_call():
    function_tool = as_tool(get_tide)
    function_tool.call({"port": "Oban"})
    assert pickle.loads(pickle.dumps(function_tool)).call({"port": "Cork"}) == "Cork for 3"


def test_wrapped_tool_supports_aliases_and_json_schemas():
    class Trip(BaseModel):
        port: str = Field(alias="Port")
        days: int | None

    aliased = as_tool(StructuredTool.from_function(get_tide, args_schema=Trip))
    (key,) = aliased.fn_schema.json_schema["required"]
    assert aliased.call({key: "Oban"}) == "Oban for None"
    json_schema = make_definition({"port": {"type": "string"}, "days": {"type": "integer"}})["parameters"]
    assert (
        as_tool(StructuredTool.from_function(get_tide, args_schema=json_schema)).call(
            {"port": "a", "days": "1"}
        )
        == "a for 1"
    )
