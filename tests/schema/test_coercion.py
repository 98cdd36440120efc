import copy
import json
from datetime import date
from decimal import Decimal
from typing import Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from langchain_fnextract.schema import as_schema, parse_json_number


class Line(BaseModel):
    sku: str
    unit_count: int = 1


class Order(BaseModel):
    lines: list[Line]
    note: str | None


def coerce_argument(hint, value):
    def accept_value(x: hint): ...

    return as_schema(accept_value).mend({"x": value})["x"]


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (int, "6", 6),
        (int, " -6 ", -6),
        (int, 6.0, 6),
        (int, "1,234", 1234),
        (int, "１２", 12),
        (int, "90417700312255880046193", 90417700312255880046193),
        (float, "1.234,5", 1234.5),
        (float, "$1,250.00", 1250.0),
        (float, "1 234,50 €", 1234.5),
        (float, "12,5", 12.5),
        (float, "0,125", 0.125),
        (float, "1,23,456.5", 123456.5),
        (float, "1.234", 1.234),
        (float, "−3e2", -300.0),
        (float, parse_json_number("1.50"), 1.5),
        (Decimal, parse_json_number("1.50"), "1.50"),
        (Decimal, "1.5", 1.5),
        (Decimal, "12,345,678,901,234,567.89", "12345678901234567.89"),
        (str, 90210, "90210"),
        (str, parse_json_number("9.00"), "9.00"),
        (bool, "False", False),
        (bool, 1, True),
        (int | None, "null", None),
        (date | None, "", None),
        (Literal["None", "some"] | None, "none", "None"),
        (Literal["in_stock", "gone"], "In Stock", "in_stock"),
        (Literal[1, 2], "2", 2),
        (date, "9th March 2026", "2026-03-09"),
        (date, "Sept. 9, 2026", "2026-09-09"),
        (date, "2026年3月9日", "2026-03-09"),
        (date, "25/12/2024", "2024-12-25"),
        (date, "2026-03-09T00:00:00", "2026-03-09"),
        (list[int], '["1", 2]', [1, 2]),
        (list[str], "['a', 'b']", ["a", "b"]),
        (list[str], "Oban", ["Oban"]),
        (list[str], None, []),
        (list[Line], {"sku": "a"}, [{"sku": "a"}]),
        (Line, '{"sku": "a", "unit_count": "2"}', {"sku": "a", "unit_count": 2}),
        (Line, [{"sku": "a"}], {"sku": "a"}),
        (Line, {"SKU": "a", "unitCount": 2, "other": None}, {"sku": "a", "unit_count": 2}),
        (Line, {"sku": "a", "unit_count": None}, {"sku": "a"}),
        (Line, {"Line": {"sku": "a"}}, {"sku": "a"}),
        (Order, [{"sku": "a"}], {"lines": [{"sku": "a"}]}),
        (Order, {"sku": "a"}, {"lines": [{"sku": "a"}]}),
        (tuple[int, str], ["1", 2], [1, "2"]),
        (dict[str, int], {"a": "1"}, {"a": 1}),
        (int | list[int], "6", 6),
        (int | float, "6.5", 6.5),
        (int | Literal["all"], "ALL", "all"),
        (Line | Order, {"lines": [{"sku": 1}]}, {"lines": [{"sku": "1"}]}),
        (Any, {"a": [parse_json_number("1.50")]}, {"a": [1.5]}),
    ],
)
def test_unambiguous_value_is_coerced(hint, value, expected):
    result = coerce_argument(hint, value)
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (str, "007"),
        (str | int, "007"),
        (str | None, "None"),
        (str, '{"a": 1}'),
        (str, 9.0),
        (str, True),
        (int, "6.5"),
        (int, "1.234"),
        (int, "10²"),
        (int, "6 days"),
        (int, 1e22),
        (float, "1,234"),
        (float, "1,2,3"),
        (float, "1,234,5"),
        (float, "50%"),
        (float, "0.12345678901234567890123"),
        (bool, 2),
        (date, "01/02/2024"),
        (date, "9 March 26"),
        (date, "31 February 2026"),
        (date, "2026-03-09T10:00:00"),
        (Literal["a_b", "A-B"], "a b"),
        (Literal["1.5", "A+"], "15"),
        (Literal["1.5", "A+"], "A"),
        (Literal["A-", "B"], "A"),
        (list[str], "12 Mill Road, Oban"),
        (list[str], '["a", "b'),
        (Line, {"skus": "a"}),
        (Line, {"sku": "a", "SKU": "b"}),
        (Line, [{"sku": "a"}, {"sku": "b"}]),
        (Order, {"lines": []}),
        (int | bool, "1"),
    ],
)
def test_ambiguous_value_is_unchanged(hint, value):
    result = coerce_argument(hint, value)
    assert (result, type(result)) == (value, type(value))


def test_bare_list_or_single_record_is_wrapped():
    schema = as_schema(list[Line])
    for value in ([{"sku": "a"}], {"sku": "a"}, '[{"sku": "a"}]', {"items": {"sku": "a"}}):
        assert schema.mend(value) == {"items": [{"sku": "a"}]}
    assert schema.mend([]) == {"items": []}


class Mixed(BaseModel):
    lines: list[Line | Order] = []
    note: Decimal | date | bool | None
    sku: dict[str, tuple[int, Literal["a"]]] | None


KEYS = st.sampled_from(["lines", "note", "sku", "SKU", "unit_count", "x", "properties"])
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text("0123.,-e[]{}\"' aA", max_size=6)
)
JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=8
)
SCHEMAS = [as_schema(Mixed), as_schema(as_schema(Mixed).json_schema), as_schema(list[Order])]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(JSON)
def test_arbitrary_json_never_raises_and_is_not_mutated(value):
    original = copy.deepcopy(value)
    for schema in SCHEMAS:
        result = schema.mend(value)
        typed, issues = schema.check(result)
        assert (typed is None) == bool(issues)
        assert isinstance(json.loads(json.dumps(schema.dump_value(schema.validate_partial(result)))), dict)
        assert value == original
