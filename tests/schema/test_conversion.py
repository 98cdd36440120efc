"""Conversion to provider schemas, including the bugs that users of other converters report."""

import enum
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import jsonschema_rs
import pydantic.v1
import pytest
from langchain_core.utils.function_calling import convert_to_openai_function, convert_to_openai_tool
from pydantic import BaseModel, ConfigDict, Field

from langchain_fnextract import (
    Identity,
    SchemaError,
    SQLToolkit,
    Verbatim,
    WebSearch,
    parse_calls,
    to_openai_function,
    to_openai_tool,
)
from langchain_fnextract.schema import as_schema, get_node


class Stop(BaseModel):
    town: str
    note: str | None = None


class Trip(BaseModel):
    """A journey."""

    stops: list[Stop] = Field(description="in order")
    mode: Literal["bus", "rail"] = "bus"


class Part(BaseModel):
    name: str
    parts: list["Part"]


def build_parameters(source, **options):
    return to_openai_function(source, **options)["parameters"]


def get_descriptions(source):
    return {key: node.get("description") for key, node in build_parameters(source)["properties"].items()}


def test_output_matches_langchain_for_simple_schemas():
    def get_tides(port: str, days: int = 3, sites: list[str] | None = None):
        """Tide table.

        Args:
            port: The harbour.
            days: How far ahead.
        """

    assert to_openai_tool(get_tides) == convert_to_openai_tool(get_tides)
    assert to_openai_function(Trip) == convert_to_openai_function(Trip)
    definition = convert_to_openai_tool(get_tides)
    assert to_openai_tool(definition) == to_openai_tool(definition["function"]) == definition


def test_field_named_like_a_schema_keyword_is_kept():
    class Film(BaseModel):
        title: str
        default: dict[str, str] = {"title": "kept"}
        properties: int = Field(alias="x-count")

    parameters = build_parameters(Film)
    assert "title" not in parameters
    assert list(parameters["properties"]) == ["title", "default", "x-count"]
    assert parameters["properties"]["default"]["default"] == {"title": "kept"}


def test_reference_with_sibling_description_is_inlined():
    class Crate(BaseModel):
        first: Stop = Field(description="outer size")
        last: Stop

    parameters = build_parameters(Crate)
    assert "$ref" not in json.dumps(parameters)
    assert get_descriptions(Crate) == {"first": "outer size", "last": None}
    assert parameters["properties"]["first"]["required"] == ["town"]


@pytest.mark.parametrize("strict", [False, True])
def test_recursion_is_kept_under_an_object_root(strict):
    parameters = build_parameters(Part, strict=strict)
    assert parameters["type"] == "object"
    assert parameters["properties"]["parts"]["items"] == {"$ref": "#/$defs/Part"}
    assert jsonschema_rs.is_valid(parameters, {"name": "a", "parts": [{"name": "b", "parts": []}]})
    assert not jsonschema_rs.is_valid(parameters, {"name": "a", "parts": [{"name": "b", "parts": [{}]}]})


def test_pydantic_v2_keeps_descriptions_and_v1_is_rejected():
    class New(BaseModel):
        depth: int = Field(description="in metres")

    class Old(pydantic.v1.BaseModel):
        depth: int

    def dive(to: Old): ...

    assert get_descriptions(New) == {"depth": "in metres"}
    for source in (Old, list[Old], dive):
        with pytest.raises(SchemaError, match=r"'Old' is a pydantic\.v1 model"):
            as_schema(source)


@pytest.mark.parametrize(
    "docstring",
    [
        "Dive.\n\nArgs:\n    depth (int): In\n        metres.\n\nReturns:\n    A time.",
        "Dive.\n    Args:\n        depth: In metres.\n    ",
        "Dive.\n\nParameters\n----------\ndepth : int\n    In metres.\n\nReturns\n-------\nint",
        "Dive.\n\n:param depth: In metres.\n:type depth: int\n:returns: A time.",
        "Dive.\n    :param int depth: In metres.",
        "Dive.\n\nArgs:\n    depth: In metres.\n    gone: No longer a parameter.",
        "Dive.\n\nArgs:\n    depth: In metres.\n\nReturns:\n    x\n\nRaises:\n    when it is too deep",
        "Dive.\n\nArgs:\ndepth: In\nmetres.\nReturns:\nint: A time.",
        "Dive.\n\nParameters:\n- depth (int): In metres.",
    ],
)
def test_parameter_descriptions_come_from_any_docstring_style(docstring):
    def dive(depth: int): ...

    dive.__doc__ = docstring
    assert get_descriptions(dive) == {"depth": "In metres."}
    assert to_openai_function(dive)["description"] == "Dive."


def test_docstring_may_start_with_args_section():
    def dive(depth: int):
        """Args:
        depth: In metres.
        """

    assert get_descriptions(dive) == {"depth": "In metres."}


def test_docstring_notes_are_added_to_description():
    def dive(depth: int):
        """Dive.

        Args:
            depth: In metres.

        Note:
            Never below 40.
        """

    assert to_openai_function(dive)["description"] == "Dive.\n\nNote: Never below 40."


def test_descriptions_come_from_annotated():
    def dive(
        a: Annotated[int, "one"],
        b: Annotated[int, Field(description="two")],
        c: Annotated[int, "three"] | None,
    ):
        """Dive.

        Args:
            b: Overruled.
        """

    @dataclass
    class Dive:
        """A dive.

        Attributes:
            b: two
        """

        a: Annotated[int, "one"]
        b: int
        c: int = field(metadata={"description": "three"})

    class Log(TypedDict):
        a: Annotated[int, ..., "one"]
        b: NotRequired[Annotated[int, "two"]]
        c: Annotated[int, 5, "three"]

    for source in (dive, Dive, Log):
        assert get_descriptions(source) == {"a": "one", "b": "two", "c": "three"}
    assert as_schema(Dive).description == "A dive."
    assert build_parameters(Log)["required"] == ["a"]
    assert as_schema(Log).check({"a": 1}) == ({"a": 1, "c": 5}, [])


def test_name_comes_from_title_and_is_sanitized():
    class Bill(BaseModel):
        model_config = ConfigDict(title="Shop receipt")

    assert as_schema(Bill).name == "Shop receipt"
    assert to_openai_function(Bill)["name"] == "Shop_receipt"
    assert as_schema(list[Stop]).name == "StopList"


def test_forward_references_resolve_to_local_classes():
    class Local(enum.Enum):
        A = "a"

    def pick(choice: "Local"): ...

    def broken(choice: "Missing"): ...  # noqa: F821

    assert as_schema(pick).check({"choice": "a"}) == ({"choice": Local.A}, [])
    with pytest.raises(SchemaError, match=r"parameter 'choice'.*Missing"):
        as_schema(broken)


def test_markers_propagate_to_leaves_and_are_not_sent():
    class Person(BaseModel):
        a: Annotated[str, Verbatim, Identity] | None
        b: Annotated[str | None, Verbatim]
        c: list[Annotated[str, Verbatim]]
        d: Annotated[list[str] | None, Verbatim]
        pay: Decimal | None = Field(None, ge=0)

    schema = as_schema(Person).json_schema
    for path in [("a",), ("b",), ("c", 0), ("d", 3)]:
        node = get_node(schema, path)
        assert (node["type"], node["x-verbatim"]) == ("string", True)
    assert schema["properties"]["a"]["x-identity"]
    assert get_node(schema, ("pay",)) == {"type": "number", "minimum": 0, "x-decimal": True, "default": None}
    assert schema["required"] == ["c"]
    assert "x-" not in json.dumps(build_parameters(Person))


def test_get_node_follows_recursion_and_selects_union_variant():
    class Event(BaseModel):
        town: date

    class Diary(BaseModel):
        entry: Stop | Event
        part: Part

    schema = as_schema(Diary).json_schema
    assert get_node(schema, ("part", "parts", 0, "parts", 1, "name")) == {"type": "string"}
    assert get_node(schema, ("entry",), {"entry": {"town": "x", "note": "y"}})["title"] == "Stop"
    assert get_node(schema, ("nothing", 0)) == {}


def iter_object_nodes(node):
    if isinstance(node, dict):
        if "properties" in node:
            yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from iter_object_nodes(child)


def test_strict_mode_closes_objects_and_requires_keys_at_every_depth():
    def plan_route(trip: Trip, ends: tuple[Stop, Stop], via: Stop | Part | None, tags: set[str]): ...

    function = to_openai_function(plan_route, strict=True)
    objects = list(iter_object_nodes(function["parameters"]))
    assert function["strict"] is True
    assert len(objects) == 8
    for node in objects:
        assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)
    assert "items" in function["parameters"]["properties"]["ends"]
    assert "uniqueItems" not in json.dumps(function)


def test_strict_mode_supports_function_without_parameters():
    def ping(): ...

    assert build_parameters(ping, strict=True) == {
        "type": "object",
        "properties": {},
        "required": [],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("hint", "pointer"), [(dict[str, int], "/stock"), (list[dict], r"/stock/\*"), (Any, "/stock")]
)
def test_strict_mode_rejects_free_form_values(hint, pointer):
    def count(stock: hint): ...

    with pytest.raises(SchemaError, match=f"at {pointer} in 'count'"):
        to_openai_tool(count, strict=True)


def test_strict_mode_null_counts_as_omitted_optional_field():
    def list_top(n: int = 5, mode: Literal["a", "b"] = "a", only: Literal["c"] = "c"): ...

    schema, reply = as_schema(list_top), {"n": None, "mode": None, "only": None}
    assert jsonschema_rs.is_valid(schema.build_parameters(strict=True), reply)
    assert schema.check(schema.mend(reply)) == ({"n": 5, "mode": "a", "only": "c"}, [])


def test_strict_mode_converts_tagged_union_to_any_of():
    class Cat(BaseModel):
        kind: Literal["cat"]

    class Dog(BaseModel):
        kind: Literal["dog"]

    class Home(BaseModel):
        pet: Cat | Dog = Field(discriminator="kind")

    assert list(build_parameters(Home, strict=True)["properties"]["pet"]) == ["anyOf"]
    assert "$defs" not in json.dumps(as_schema(Home).json_schema)


def test_strict_mode_enforces_size_limits():
    node = {"type": "string"}
    for _ in range(11):
        node = {"type": "object", "properties": {"a": node}}
    with pytest.raises(SchemaError, match="11 levels, and strict mode takes 10"):
        build_parameters(node, strict=True)
    with pytest.raises(SchemaError, match="1001 enum values"):
        build_parameters({"properties": {"a": {"enum": list(range(1001))}}, "required": ["a"]}, strict=True)


def test_strict_definition_round_trips():
    definition = to_openai_tool(Trip, strict=True)
    assert to_openai_tool(definition) == definition


def test_build_parameters_returns_a_copy():
    schema = as_schema(Trip)
    schema.build_parameters()["required"].append("mode")
    assert schema.build_parameters()["required"] == ["stops"]


@pytest.mark.parametrize(
    "source", [42, "name, age", None, str, {}, {"name": {"type": "string"}}, [Stop], Stop(town="x")]
)
def test_invalid_source_raises_schema_error(source):
    with pytest.raises(SchemaError):
        as_schema(source)


def test_reply_is_parsed_by_provider_tool_name():
    class Bill(BaseModel):
        model_config = ConfigDict(title="Receipt")
        total: int

    reply = json.dumps({"name": to_openai_function(Bill)["name"], "arguments": {"total": 1}})
    assert [(call["name"], call["args"]) for call in parse_calls(reply, [Bill])] == [
        ("Receipt", {"total": 1})
    ]


def test_built_in_tools_give_optional_arguments_a_single_type(server, tmp_path):
    path = tmp_path / "boats.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE boats (name TEXT)")
    search = WebSearch(api_key="test", base_url=server.url)
    for tool in (search, *SQLToolkit.from_url(f"sqlite:///{path}").get_tools()):
        assert all(
            isinstance(node.get("type"), str) for node in build_parameters(tool)["properties"].values()
        )
    assert build_parameters(search)["required"] == ["query"]
