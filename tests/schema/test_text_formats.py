"""Names, field lists, Python source and ranking."""

import ast
import keyword
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from langchain_fnextract import SchemaError
from langchain_fnextract.schema import (
    as_schema,
    format_pointer,
    parse_field_list,
    render_python_source,
    to_python_names,
    to_tool_names,
)
from langchain_fnextract.text.ranking import Ranker, split_terms


def test_valid_names_take_priority_in_collisions():
    assert to_tool_names(["a.b", "a_b", "a_b", "café"]) == ["a_b_2", "a_b", "a_b_3", "cafe"]
    assert to_python_names(["from", "X-Id", "2d", "天气", "from_"]) == [
        "from__2",
        "X_Id",
        "n2d",
        "天气",
        "from_",
    ]
    assert to_tool_names(["天气", "股价"]) == to_tool_names(["股价", "天气"])[::-1]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.text(max_size=4) | st.sampled_from(["a", "a_2", "a" * 64, "a" * 70, "if"])))
def test_names_are_distinct_and_valid(names):
    tool_names, python_names = to_tool_names(names), to_python_names(names)
    assert len(set(tool_names)) == len(set(python_names)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in tool_names)
    assert all(
        ast.parse(name, mode="eval").body.id == name and not keyword.iskeyword(name) for name in python_names
    )


def test_format_pointer_escapes_segments():
    assert (format_pointer(()), format_pointer(("a/b", 0, "~"))) == ("", "/a~1b/0/~0")


def test_field_list_parses_types_and_descriptions():
    schema = parse_field_list(
        "full name, age: int (in years, rounded), addresses: list, size: S|M, days: list[date],"
    )
    assert schema["properties"] == {
        "full name": {"type": ["string", "null"]},
        "age": {"type": ["integer", "null"], "description": "in years, rounded"},
        "addresses": {"type": "array", "items": {"type": "string"}},
        "size": {"type": ["string", "null"], "enum": ["S", "M", None]},
        "days": {"type": "array", "items": {"type": "string", "format": "date"}},
    }
    assert list(parse_field_list("姓名，年龄：int")["properties"]) == ["姓名", "年龄"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" , ", "empty"),
        ("a, a", "twice"),
        ("a: nmber", "unknown type 'nmber'"),
        ("a: list[int", "unknown type"),
        (": int", "Invalid field declaration"),
    ],
)
def test_invalid_field_list_raises_schema_error(text, message):
    with pytest.raises(SchemaError, match=message):
        parse_field_list(text)


@dataclass
class Point:
    x: float
    y: float = 0


class Port(BaseModel):
    """A harbour."""

    depth: float = Field(description="in metres", gt=0)
    near: list["Port"] = []


def find_port(at: Point, on: date, unit: Literal["m", "ft"] = "m") -> list[Port]:
    """Find the nearest ports.

    Args:
        at: Where to look.
    """


def test_python_source_renders_signatures_and_dataclasses():
    def plot(points: list[Point]): ...

    source = render_python_source({"find_port": as_schema(find_port), "plot": as_schema(plot)})
    assert source.functions["find_port"] == (
        "def find_port(at: Point, on: str, unit: Literal['m', 'ft'] = 'm') -> list[Port]:\n"
        '    """Find the nearest ports.\n\n'
        "    Args:\n"
        "        at: Where to look.\n"
        "        on: YYYY-MM-DD\n"
        '    """'
    )
    assert source.classes == [
        "@dataclass\nclass Point:\n    x: float\n    y: float = 0",
        '@dataclass\nclass Port:\n    """A harbour."""\n'
        "    depth: float  # in metres (> 0)\n    near: list[Port] = []",
    ]
    assert list(source.records["Point"]["properties"]) == ["x", "y"]


def test_python_source_escapes_names_and_descriptions():
    inner = {
        "title": "f",
        "type": "object",
        "properties": {"class": {"type": "string", "description": "a\nb"}},
    }
    properties = {"from": {"type": "string"}, "X-Id": inner, "kwargs": {"type": "integer"}}
    parameters = {"properties": properties, "required": ["X-Id"], "additionalProperties": True}
    schema = as_schema({"name": "f", "description": 'Says """hi" \\N"', "parameters": parameters})
    source = render_python_source({"F": schema})
    record, function = ast.parse("\n".join([*source.classes, source.functions["F"]])).body
    assert record.name != function.name
    names = [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    assert len(set(names)) == 4


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("show tides", 0),
        ("share price", 1),
        ("明天天气怎么样", 2),
        ("노트북을 검색해줘", 3),
        ("list repositories", 4),
    ],
)
def test_ranker_puts_best_match_first(query, best):
    texts = ["get_tide_table", "getSharePrices", "查询城市天气", "상품 검색", "repository/list", ""]
    assert Ranker(texts).find_top_indexes(query, 2)[0] == best


def test_ranker_handles_empty_and_small_inputs():
    assert Ranker([]).find_top_indexes("a", 3) == []
    assert Ranker(["red", "blue"]).find_top_indexes("blue", 5) == [1, 0]
    assert Ranker(["red", "blue"]).find_top_indexes("", 1) == [0]


@pytest.mark.parametrize(
    ("query", "text"),
    [("shipped", "ship"), ("ship", "shipping"), ("cancellation", "cancel"), ("cities", "city")],
)
def test_ranker_matches_inflected_words(query, text):
    scores = Ranker(["weather", text]).compute_scores(query)
    assert scores[0] == 0 < scores[1]


def test_split_terms_keeps_ids_and_cjk_bigrams():
    assert split_terms("shippedOrders x86s 天气") == ["ship", "order", "x86s", "天", "气", "天气"]


def test_split_terms_is_thread_safe():
    stems = ["".join(letters) + "ank" for letters in product("bcdfghjklmnp", repeat=3)]
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            terms = list(pool.map(split_terms, [f"{stem}ing" for stem in stems]))
    finally:
        sys.setswitchinterval(switch_interval)
    assert terms == [[stem] for stem in stems]


def test_python_source_terminates_for_recursive_object_or_array():
    reference = {"$ref": "#/$defs/Tree"}
    tree = {"type": ["object", "array"], "properties": {"name": {"type": "string"}}, "items": reference}
    schema = as_schema({"properties": {"tree": reference}, "required": ["tree"], "$defs": {"Tree": tree}})
    assert (
        render_python_source({"plot": schema})
        .functions["plot"]
        .startswith("def plot(tree: Tree | list[Any])")
    )
