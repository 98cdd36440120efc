"""A result's data as outputs show it, and how that differs from what was extracted."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from ..schema.scalars import FloatLiteral

MASK = "**********"

_encode_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


@dataclass(frozen=True)
class SerializedData:
    """`value` is JSON that `json_schema` describes. The pointers address `Extraction.dumped`."""

    value: Any
    json_schema: dict[str, Any]
    concealed_values: dict[str, Any] = field(default_factory=dict)
    """Each extracted value that `value` masks or omits."""
    moved_pointers: dict[str, str] = field(default_factory=dict)
    """The pointer into `value` of each value that a serializer moved."""
    excluded_keys: frozenset[str] = frozenset()
    masked_keys: frozenset[str] = frozenset()


def format_json(value: Any) -> str:
    """Return `value` as JSON text in which a decimal has all of its digits, as in 19.90."""
    if type(value) is str:
        return _encode_json(value)
    # `_encode_json` builds a new encoder for any other type, which takes ten times as long.
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "null"
    if type(value) in (int, float):
        return repr(value)
    if isinstance(value, dict):
        members = [f"{_encode_json(str(key))}: {format_json(item)}" for key, item in value.items()]
        return f"{{{', '.join(members)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_json, value))}]"
    return value.text if isinstance(value, FloatLiteral) else _encode_json(value)


def format_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON text."""
    return value if isinstance(value, str) else format_json(value)
