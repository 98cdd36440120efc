"""Serializes a result's data, and finds the extracted values that its outputs must not reveal."""

from collections import defaultdict, deque
from typing import Any

from ..alignment import find_mentions
from ..records.tree import iter_leaves
from ..schema import Path, Schema, format_pointer
from .serialized import SerializedData


def serialize_typed_data(
    schema: Schema, typed_value: Any, dumped: Any
) -> tuple[SerializedData, dict[str, str]]:
    """Return the output form of `typed_value`, and a warning for each value that could not be serialized.

    `dumped` is the same data in the shape that the model is asked for, without the schema's wrapper.
    """
    serializer = schema.serializer
    if serializer is None:
        return SerializedData(dumped, schema.output_json_schema), {}
    value, errors = serializer.serialize(typed_value)
    concealed_values, moved_pointers = ({}, {}) if value == dumped else _compare_forms(dumped, value)
    serialized = SerializedData(
        value,
        serializer.json_schema,
        concealed_values,
        moved_pointers,
        frozenset(serializer.excluded_keys),
        frozenset(serializer.masked_keys),
    )
    return serialized, errors


def _compare_forms(dumped: Any, serialized: Any) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the values that `serialized` conceals, and the new pointers of those that it moves."""
    unmatched = dict(iter_leaves(serialized))
    changed: dict[Path, Any] = {}
    for path, value in iter_leaves(dumped):
        if path in unmatched and _represents_value(unmatched[path], value):
            del unmatched[path]
        else:
            changed[path] = value

    paths_by_value: defaultdict[Any, deque[Path]] = defaultdict(deque)
    for path, value in unmatched.items():
        paths_by_value[value].append(path)
    concealed_values, moved_pointers = {}, {}
    for path, value in changed.items():
        if paths_by_value[value]:
            moved_pointers[format_pointer(path)] = format_pointer(paths_by_value[value].popleft())
        else:
            concealed_values[format_pointer(path)] = value
    return concealed_values, moved_pointers


def _represents_value(output: Any, value: Any) -> bool:
    """Return whether `output` is `value` or only reformats it, as "9 March 2026" does a date."""
    if output == value:
        return True
    text = str(output)
    return any(character.isalnum() for character in text) and bool(find_mentions(text, value))
