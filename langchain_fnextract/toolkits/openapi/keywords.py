"""Lenient reading of the schema keywords that contain no subschema.

The normalizer rejects an invalid schema, but published specs contain many. So a malformed value is coerced
or dropped here, as is a constraint that providers reject. The API's server still enforces it.
"""

import functools
import json
import math
from typing import Any

import jsonschema_rs

from ...schema import TYPE_NAMES
from .spec import Node, as_bool

# Specs also use the name of an OpenAPI format as a type.
_TYPE_NAMES = {
    **TYPE_NAMES,
    **dict.fromkeys(("int32", "int64"), "integer"),
    **dict.fromkeys(("decimal", "numeric"), "number"),
    **dict.fromkeys(("file", "date", "datetime", "date-time", "uuid", "byte", "binary"), "string"),
}
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "integer": (int,),
    "number": (int, float),
    "string": (str,),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}
# Other formats are used too loosely to be enforced: a "uri" is often relative, and a "time" has no zone.
_FORMATS = ("date", "date-time", "uuid", "byte", "binary", "path")
_COUNTS = {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
_EXCLUSIVE_BOUNDS = {"exclusiveMinimum", "exclusiveMaximum"}
_CONSTRAINTS = {"format", "pattern", "minimum", "maximum", *_COUNTS, *_EXCLUSIVE_BOUNDS}


def read_keywords(raw: Node) -> Node:
    """Return the valid type, constraints, `enum` and `default` of `raw`."""
    schema: Node = {}
    if types := _read_types(raw):
        schema["type"] = types[0] if len(types) == 1 else types
    for keyword in filter(_CONSTRAINTS.__contains__, raw):
        if (value := _read_constraint(keyword, raw[keyword])) is not None:
            schema[keyword] = value
    if raw.get("type") == "file" or ("contentMediaType" in raw and "contentEncoding" not in raw):
        schema["format"] = "binary"
    return schema | _read_literals(raw, types)


def is_nullable(raw: Node) -> bool:
    if as_bool(raw.get("nullable")) or as_bool(raw.get("x-nullable")):
        return True
    declared_type = raw.get("type")
    return isinstance(declared_type, list) and ("null" in declared_type or None in declared_type)


def shorten_text(text: Any, max_chars: int = 600) -> str:
    """Return `text` on one line, truncated at a word boundary, or "" if it is not a string."""
    if not isinstance(text, str):
        return ""
    line = " ".join(text[: 2 * max_chars].split())
    return line if len(line) <= max_chars else line[: max_chars - 1].rsplit(" ", 1)[0] + "…"


def _read_types(raw: Node) -> list[str]:
    """Return the JSON types of `raw`, or [] for any type. "null" is included only if it is the only one."""
    declared_type = raw.get("type")
    if declared_type is None:
        if "properties" in raw:
            return ["object"]
        return ["array"] if "items" in raw else []
    names = declared_type if isinstance(declared_type, list) else [declared_type]
    types = [_TYPE_NAMES.get(str(name).lower(), "any") for name in names]
    if "any" in types:
        return []
    return types if len(types) == 1 else [name for name in dict.fromkeys(types) if name != "null"]


def _read_constraint(keyword: str, value: Any) -> Any:
    """Return a valid value for `keyword`, or None if the constraint must be dropped."""
    if keyword == "format":
        is_valid = value in _FORMATS
    elif keyword == "pattern":
        value = str(value or "")
        is_valid = _is_valid_pattern(value)
    elif keyword in _EXCLUSIVE_BOUNDS:
        is_valid = value is True or _is_finite_number(value)  # The normalizer migrates the boolean form.
    else:
        if isinstance(value, str):
            value = _coerce_value(value, (int, float))
        is_valid = (type(value) is int and value >= 0) if keyword in _COUNTS else _is_finite_number(value)
    return value if is_valid else None


def _read_literals(raw: Node, types: list[str]) -> Node:
    """Return the `enum` and `default` of `raw`, coerced to `types`. `const` becomes an `enum` of one."""
    schema: Node = {}
    choices = [raw["const"]] if "const" in raw else raw.get("enum")
    if isinstance(choices, list) and (choices := _coerce_values(choices, types)):
        schema["enum"] = choices
    if raw.get("default") is not None and (defaults := _coerce_values([raw["default"]], types)):
        schema["default"] = defaults[0]
    return schema


def _is_finite_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _coerce_values(values: list[Any], types: list[str]) -> list[Any]:
    """Return the `values` that can be coerced to `types`, such as 1 to a string or "10" to an integer."""
    python_types = tuple(python_type for name in types for python_type in _PYTHON_TYPES.get(name, ()))
    coerced_values = []
    for value in values:
        if type(value) is not str:
            try:
                value = json.loads(json.dumps(value, default=str, allow_nan=False))
            except (ValueError, TypeError):
                continue
        if python_types and type(value) not in python_types:
            value = _coerce_value(value, python_types)
        if value is not None:
            coerced_values.append(value)
    return list(dict.fromkeys(coerced_values)) if python_types == (str,) else coerced_values


def _coerce_value(value: Any, python_types: tuple[type, ...]) -> Any:
    if str in python_types and isinstance(value, int | float):
        return json.dumps(value)
    try:
        json_value = json.loads(value, parse_constant=str)
    except (ValueError, TypeError):
        return None
    return json_value if type(json_value) in python_types else None


@functools.lru_cache(maxsize=4096)
def _is_valid_pattern(pattern: str) -> bool:
    # A JavaScript literal such as /^a$/i compiles, but would match nothing.
    if not pattern or pattern.startswith("/^"):
        return False
    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern})
    except ValueError:
        return False
    return True
