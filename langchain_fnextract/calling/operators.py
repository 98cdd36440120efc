"""The operators of a plan's expressions, on plain data and within a budget of time and memory."""

import ast
import json
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Integral, Number, Rational
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from ..errors import InvalidArgumentsError
from ..results.json_values import is_dataframe, to_json_value
from .references import get_result_value

MAX_COST = 1_000_000
_CHARACTERS_PER_COST = 10
_MAX_INTEGER_BITS = 512
_MAX_EXPONENT = 1000
_FORMAT_SPEC = re.compile(r"(?:\D|\d{1,3}(?!\d)){0,40}")
_SCALAR_TYPES = (str, Number, date, time, timedelta)

ARITHMETIC: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_ORDERINGS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Budget:
    """The cost that one evaluation may still incur: a unit for each step and each visited value."""

    def __init__(self) -> None:
        self._remaining_cost = MAX_COST

    def charge_cost(self, cost: int) -> None:
        self._remaining_cost -= cost
        if self._remaining_cost < 0:
            raise InvalidArgumentsError(
                f"The expression takes over {MAX_COST:,} steps or values. Apply it to a slice of the data."
            )

    def charge_size(self, value: Any, visited_ids: set[int] | None = None) -> None:
        """Charge for all that `value` holds. A shared item counts each time, as it would in JSON.

        Inside a dataclass or model, which may be cyclic, `visited_ids` makes each nested one count once.
        """
        stack = [value]
        while stack:
            item = stack.pop()
            if isinstance(item, int | float):
                continue
            if isinstance(item, str | bytes):
                self.charge_cost(len(item) // _CHARACTERS_PER_COST)
            elif isinstance(item, Sequence | Mapping | Set):
                self.charge_cost(len(item))
                stack.extend([*item, *item.values()] if isinstance(item, Mapping) else item)
            elif visited_ids is None:
                self.charge_size(_list_field_values(item), {id(item)})
            elif id(item) not in visited_ids:
                visited_ids.add(id(item))
                stack.append(_list_field_values(item))


def _list_field_values(value: Any) -> list[Any]:
    """Return the values of the fields of a dataclass or Pydantic model, or none for another object."""
    if is_dataclass(value):
        return [getattr(value, field.name, None) for field in fields(value)]
    return list(vars(value).values()) if isinstance(value, BaseModel) else []


def calculate_value(operation: ast.AST, left: Any, right: Any) -> Any:
    """Return `left` and `right` combined. Text and lists can only be added, so no result is much larger."""
    left, right = _to_plain_value(left), _to_plain_value(right)
    if isinstance(operation, ast.Add) and isinstance(left, str | list):
        return _require_collection(left) + _require_collection(right)
    if not all(isinstance(operand, Number | date | timedelta) for operand in (left, right)):
        raise TypeError(f"it needs numbers, and got {type(left).__name__} and {type(right).__name__}")
    if isinstance(operation, ast.Pow) and (abs(right) > _MAX_EXPONENT or _is_out_of_range(left)):
        raise OverflowError("the result is out of range")
    left, right = _match_number_types(left, right)
    value = ARITHMETIC[type(operation)](left, right)
    if _is_out_of_range(value):
        raise OverflowError("the result is out of range")
    return value


def compare_values(operation: ast.AST, left: Any, right: Any) -> bool:
    """Return the comparison's result. A value equals the JSON form in which the model reads it."""
    if type(operation) in _ORDERINGS:
        return bool(_ORDERINGS[type(operation)](*_match_types(left, right)))
    if isinstance(operation, ast.In | ast.NotIn):
        is_match = _contains_item(_require_collection(_to_plain_value(right)), _to_plain_value(left))
    elif isinstance(operation, ast.Is | ast.IsNot) and isinstance(left, Number) and isinstance(right, bool):
        is_match = left is right  # 0 is not False
    else:
        is_match = _are_equal(left, right)
    return is_match == isinstance(operation, ast.Eq | ast.Is | ast.In)


def _contains_item(container: Any, item: Any) -> bool:
    if isinstance(container, str):
        return item in container
    if isinstance(container, Mapping) and type(item) is int and str(item) in container:
        return True  # as in a subscript, since JSON has only string keys
    return any(_are_equal(item, element) for element in container)


def _are_equal(left: Any, right: Any) -> bool:
    """Return whether two values are equal. A plan's tuple and set literals are parsed as lists."""
    if isinstance(left, Set) and isinstance(right, list):
        return left == set(right)
    if isinstance(left, list) and isinstance(right, Set):
        return set(left) == right
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(_are_equal, left, right))
    if left is None or right is None:
        return left is right
    return bool(operator.eq(*_match_types(left, right)))


def _match_types(left: Any, right: Any) -> tuple[Any, Any]:
    """Return two operands as comparable types. A string beside a date, time or `Decimal` is parsed."""
    left, right = _to_plain_value(left), _to_plain_value(right)
    left, right = _parse_string_operand(left, right), _parse_string_operand(right, left)
    are_datetimes = isinstance(left, datetime) and isinstance(right, datetime)
    if are_datetimes and (left.tzinfo is None) != (right.tzinfo is None):
        raise TypeError("only one of the datetimes has a time zone")
    return _match_number_types(left, right)


def _parse_string_operand(value: Any, other_operand: Any) -> Any:
    if isinstance(value, str) and isinstance(other_operand, date | time):
        return type(other_operand).fromisoformat(value)
    return Decimal(value) if isinstance(value, str) and isinstance(other_operand, Decimal) else value


def _to_plain_value(value: Any) -> Any:
    """Return an enum member's value, a UUID's or path's string, or a NumPy integer that can't overflow."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, UUID | PurePath):
        return str(value)
    return int(value) if not isinstance(value, int) and isinstance(value, Integral) else value


def format_field(value: Any, spec: str) -> str:
    """Return the text of an f-string's field."""
    if not _FORMAT_SPEC.fullmatch(spec):
        raise ValueError("the format is too wide")
    value = _to_plain_value(value)
    if value is None or isinstance(value, _SCALAR_TYPES):
        return format(value, spec)
    value = to_json_value(value, media=False)
    return format(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), spec)


def to_set_member(value: Any) -> Any:
    """Return `value` with tuples for its lists, since a plan's tuple literals are parsed as lists."""
    return tuple(map(to_set_member, value)) if isinstance(value, list) else value


def remove_duplicates(items: list[Any]) -> list[Any]:
    """Return the distinct `items` of a set literal, in order."""
    items_by_member: dict[Any, Any] = {}
    for item in items:
        items_by_member.setdefault(to_set_member(item), item)
    return list(items_by_member.values())


def slice_value(value: Any, start: Any, stop: Any, step: Any) -> Any:
    rows = value.iloc if is_dataframe(value) else _require_collection(value)
    return rows[start:stop:step]


def list_items(value: Any) -> list[Any]:
    """Return what a comprehension loops over: the items, a dict's keys, or a DataFrame's rows."""
    if is_dataframe(value):
        return list(value.to_dict("records"))
    if isinstance(value, str):
        raise TypeError("it needs a list, and got text")
    items = list(_require_collection(value))
    return [get_result_value(items, (index,), "the list") for index in range(len(items))]


def _require_collection(value: Any) -> Any:
    if not isinstance(value, Sequence | Mapping | Set):
        raise TypeError(f"it needs a list or text, and got {type(value).__name__}")
    return value


def _match_number_types(left: Any, right: Any) -> tuple[Any, Any]:
    """Convert a float beside a `Decimal` by its digits, so that 0.1 equals `Decimal("0.1")`."""
    if isinstance(left, Decimal) and isinstance(right, float):
        return left, Decimal(str(right))
    if isinstance(right, Decimal) and isinstance(left, float):
        return Decimal(str(left)), right
    return left, right


def _is_out_of_range(number: Any) -> bool:
    if isinstance(number, Rational):
        return (
            max(int(number.numerator).bit_length(), int(number.denominator).bit_length()) > _MAX_INTEGER_BITS
        )
    return isinstance(number, complex) or (isinstance(number, float | Decimal) and not math.isfinite(number))
