"""Coercions that the schema makes unambiguous. Any other value is left for validation to report.

The input is never mutated, and subtrees that need no coercion are shared with it.
"""

import ast
import json
from contextlib import suppress
from operator import is_not
from typing import Any

from ..text.conventions import Conventions
from .compiled import CompiledSchema, fold_name, get_json_type
from .dump import dump_value, has_json_form
from .lookup import select_variant
from .malformed import MalformedValue, build_unique_dict
from .scalars import FloatLiteral, coerce_number, coerce_scalar, parse_json_number

_NULL_STRINGS = frozenset({"", "null", "none", "n/a"})
_WRAPPER_KEYS = frozenset({"arguments", "parameters", "properties"})
_LIST_DELIMITERS = frozenset(",;\n[{，、；")


def coerce_value(schema: CompiledSchema, value: Any, conventions: Conventions | None) -> Any:
    """Return `value` with every unambiguous coercion applied."""
    if type(value) in schema.passthrough_types or type(value) is MalformedValue:
        return value
    json_type = schema.json_type
    if json_type == "object" and type(value) is dict:
        return _coerce_fields(schema, value, conventions)
    if schema.is_json_only and has_json_form(value):  # An earlier call's result.
        return coerce_value(schema, dump_value(schema, value), conventions)
    if schema.nullable and isinstance(value, str) and _is_null_string(schema, value):
        return None
    if json_type == "union":
        return _coerce_union(schema, value, conventions)
    if json_type == "array":
        return _coerce_array(schema, _decode_container(value), conventions)
    if json_type == "object":
        return _coerce_object(schema, _decode_container(value), conventions)
    return _strip_literals(schema, coerce_scalar(schema, value, conventions))


def _is_null_string(schema: CompiledSchema, text: str) -> bool:
    if str in schema.passthrough_types or text.strip().lower() not in _NULL_STRINGS:
        return False
    return not any(fold_name(text) in variant.folded_choices for variant in schema.variants)


def _decode_container(value: Any) -> Any:
    """Return the list or dict that a JSON or Python string encodes, or `value` if it is no such string."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(
            value, object_pairs_hook=build_unique_dict, parse_float=parse_json_number, strict=False
        )
    if "\\" in value:  # Python would parse a Windows path's backslashes as escapes.
        return value
    try:
        return json.loads(json.dumps(ast.literal_eval(value.strip())))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def _strip_literals(schema: CompiledSchema, value: Any) -> Any:
    """Return `value` with each `FloatLiteral` replaced by a float, unless `schema` keeps its digits."""
    if type(value) is FloatLiteral:
        return value if schema.keeps_digits and value.is_rounded else float(value)
    if type(value) is list:
        items = [_strip_literals(schema, item) for item in value]
        return items if any(map(is_not, items, value)) else value
    if type(value) is dict:
        fields = {key: _strip_literals(schema, item) for key, item in value.items()}
        return fields if any(map(is_not, fields.values(), value.values())) else value
    return value


def _coerce_union(schema: CompiledSchema, value: Any, conventions: Conventions | None) -> Any:
    if len(schema.branches) == 1:
        return coerce_value(schema.non_null, value, conventions)
    if isinstance(value, str):
        if any(value in (branch.choices or ()) for branch in schema.branches):
            return value
        if (container := _decode_container(value)) is not value:
            return coerce_value(schema, container, conventions)
    else:
        variant = select_variant(schema, value)
        if variant.json_type in (get_json_type(value), "any"):
            return coerce_value(variant, value, conventions)
    return _coerce_by_consensus(schema, value, conventions)


def _coerce_by_consensus(schema: CompiledSchema, value: Any, conventions: Conventions | None) -> Any:
    """Coerce `value` only if every variant that can coerce it gives the same result."""
    candidates = []
    for variant in schema.branches:
        candidate = coerce_value(variant, value, conventions)
        if candidate is not value and (variant.choices is None or candidate in variant.choices):
            candidates.append(candidate)
    # A list has the lowest precedence: "6" for `int | list[int]` is 6.
    candidates = [candidate for candidate in candidates if not isinstance(candidate, list)] or candidates
    return candidates[0] if len(set(map(repr, candidates))) == 1 else _strip_literals(schema, value)


def _coerce_array(schema: CompiledSchema, value: Any, conventions: Conventions | None) -> Any:
    if value is None:
        return None if schema.node.get("minItems") else []
    if not isinstance(value, list | tuple):
        if schema.prefix_items or schema.is_preprocessed or not _is_single_item(schema.items, value):
            return _strip_literals(schema, value)
        value = [value]
    if schema.prefix_items:
        return [coerce_value(schema.get_item(index), item, conventions) for index, item in enumerate(value)]
    item_schema = schema.items
    passthrough_types = item_schema.passthrough_types
    return [
        item if type(item) in passthrough_types else coerce_value(item_schema, item, conventions)
        for item in value
    ]


def _is_single_item(item_schema: CompiledSchema, value: Any) -> bool:
    """Return whether `value`, given instead of a list, is unambiguously one item of it."""
    item_types = {variant.json_type for variant in item_schema.variants}
    if "number" in item_types:
        item_types.add("integer")
    if isinstance(value, dict):
        return bool(value) and "object" in item_types
    if not isinstance(value, str):
        return get_json_type(value) in item_types
    # A string that contains a delimiter could be one item or several.
    if value.strip().lower() in _NULL_STRINGS or not _LIST_DELIMITERS.isdisjoint(value):
        return False
    return "string" in item_types or ("integer" in item_types and coerce_number(value) is not None)


def _coerce_object(schema: CompiledSchema, value: Any, conventions: Conventions | None) -> Any:
    """Coerce a dict, a list that holds one such dict, or the bare value of the object's only list field."""
    if isinstance(value, dict):
        return _coerce_fields(schema, value, conventions)
    if not isinstance(value, list):
        return _strip_literals(schema, value)
    list_key = schema.sole_list_key
    if len(value) == 1 and isinstance(value[0], dict) and value[0].keys() & schema.fields.keys():
        item_fields = schema.fields[list_key].non_null.items.non_null.fields if list_key else {}
        if not value[0].keys() <= item_fields.keys():
            return _coerce_fields(schema, value[0], conventions)
    if list_key:
        return _coerce_fields(schema, {list_key: value}, conventions)
    return _strip_literals(schema, value)


def _coerce_fields(
    schema: CompiledSchema, value: dict[Any, Any], conventions: Conventions | None
) -> dict[Any, Any]:
    """Coerce the keys and values of a dict, and drop null from optional fields that are not nullable."""
    fields = schema.fields
    for key, item in value.items():
        if key not in fields or type(item) not in fields[key].passthrough_types:
            break
    else:
        return value
    record = {}
    for key, item in _coerce_keys(schema, value).items():
        field = fields.get(key) or schema.extra_field
        if field is None:
            record[key] = _strip_literals(schema, item)
        elif type(item) in field.passthrough_types:
            record[key] = item
        elif item is not None or key in schema.required or key not in fields:
            record[key] = coerce_value(field, item, conventions)
    return record


def _coerce_keys(schema: CompiledSchema, value: dict[Any, Any]) -> dict[Any, Any]:
    """Correct the spelling of keys. If none is declared even then, add or remove one level of nesting."""
    if schema.aliases:
        value = schema.rename_aliases(value)
    if schema.extra_field or value.keys() <= schema.fields.keys():
        return value
    record = _rename_keys(schema, value)
    if not record or record.keys() & schema.fields.keys():
        return record
    if _is_wrapper(schema, record):
        return dict(record.popitem()[1])
    if schema.sole_list_key:
        item_schema = select_variant(schema.fields[schema.sole_list_key].non_null.items, record)
        if all(fold_name(str(key)) in item_schema.folded_keys for key in record):
            return {schema.sole_list_key: [value]}
    return record


def _is_wrapper(schema: CompiledSchema, record: dict[Any, Any]) -> bool:
    """Return whether `record` only holds the fields of `schema` under a key such as "arguments"."""
    if len(record) != 1:
        return False
    [(key, item)] = record.items()
    is_wrapper_key = key in _WRAPPER_KEYS or fold_name(str(key)) == fold_name(str(schema.node.get("title")))
    return is_wrapper_key and isinstance(item, dict) and item.keys() <= schema.fields.keys()


def _rename_keys(schema: CompiledSchema, value: dict[Any, Any]) -> dict[Any, Any]:
    """Correct the case and separators of keys, and drop undeclared keys whose value is null."""
    record: dict[Any, Any] = {}
    for key, item in value.items():
        if key in schema.fields:
            record[key] = item
        elif item is not None:
            declared_key = schema.folded_keys.get(fold_name(str(key)))
            if declared_key is not None and declared_key not in value and declared_key not in record:
                key = declared_key
            record[key] = item
    return record
