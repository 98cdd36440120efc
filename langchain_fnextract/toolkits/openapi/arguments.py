"""Validation of an operation's arguments, where an HTTP API needs other rules than JSON Schema's."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from ...schema import ValidationIssue
from ...schema.compiled import ANY_SCHEMA, CompiledSchema
from ...schema.from_json import JsonSchema
from ...schema.lookup import select_variant
from ...schema.markers import EXACT, JSON_ONLY, KEEPS_DIGITS
from ...schema.scalars import FloatLiteral
from .spec import Node

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_DATE_TIME_PREFIX = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d")
_LEAP_SECOND = re.compile(r"(?<=[T ]\d\d:\d\d:)60")


class ArgumentsSchema(JsonSchema):
    """Rounds no number, and accepts a `date-time` without an offset."""

    @cached_property
    def _compiled_schema(self) -> CompiledSchema:
        return CompiledSchema(self._root_node, {**self._root_node, JSON_ONLY: True, KEEPS_DIGITS: True})

    def _get_format_checkers(self) -> dict[str, Callable[[str], bool]]:
        return {"date-time": _is_date_time}

    def _validate_value(
        self, value: Any, filled_value: Any, *, sparse: bool
    ) -> tuple[Any, list[ValidationIssue]]:
        return super()._validate_value(
            _parse_numerals(self._compiled_schema, value), filled_value, sparse=sparse
        )


def mark_exact_numbers(schema: Node) -> Node:
    """Return `schema` with its numbers marked, so that coercion keeps as a string what a float would alter.

    This is for values that are sent as text, where 1712345678.000200 may be an id.
    """
    marked_schema = dict(schema)
    if "number" in schema.get("type", ()) and "enum" not in schema:
        marked_schema[EXACT] = True
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            marked_schema[keyword] = mark_exact_numbers(schema[keyword])
    if "anyOf" in schema:
        marked_schema["anyOf"] = list(map(mark_exact_numbers, schema["anyOf"]))
    if "properties" in schema:
        marked_schema["properties"] = {
            name: mark_exact_numbers(item) for name, item in schema["properties"].items()
        }
    return marked_schema


def _parse_numerals(schema: CompiledSchema | None, value: Any) -> Any:
    """Return `value` with a float for each numeral string at a marked number, and each `FloatLiteral`."""
    if isinstance(value, FloatLiteral):
        return float(value)
    schema = schema or ANY_SCHEMA
    if isinstance(value, str):
        return float(value) if _is_exact_number(schema) and _JSON_NUMBER.fullmatch(value) else value
    if schema.branches:
        schema = select_variant(schema, value)
    if isinstance(value, dict):
        return {key: _parse_numerals(schema.get_child(key), item) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_numerals(schema.get_child(index), item) for index, item in enumerate(value)]
    return value


def _is_exact_number(schema: CompiledSchema) -> bool:
    """Return whether `schema` has a variant that `mark_exact_numbers` marked, and no string variant."""
    if any(variant.json_type == "string" for variant in schema.variants):
        return False
    return any(variant.is_decimal for variant in schema.variants)


def _is_date_time(text: str) -> bool:
    """Return whether `text` is an ISO 8601 date and time. Many APIs take the time zone separately."""
    normalized_text, leap_second_count = _LEAP_SECOND.subn("59", text.upper())
    try:
        timestamp = datetime.fromisoformat(normalized_text)
    except ValueError:
        return False
    return bool(_DATE_TIME_PREFIX.match(text)) and (not leap_second_count or _allows_leap_second(timestamp))


def _allows_leap_second(timestamp: datetime) -> bool:
    """Return whether `timestamp` is in the minute 23:59 UTC or, without an offset, could be."""
    offset = timestamp.utcoffset()
    if offset is None:
        return timestamp.minute % 15 == 14
    utc_time = timedelta(hours=timestamp.hour, minutes=timestamp.minute) - offset
    return utc_time % timedelta(days=1) == timedelta(hours=23, minutes=59)
