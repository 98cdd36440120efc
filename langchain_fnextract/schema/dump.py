"""Typed values -> JSON that matches the input schema.

Pydantic's serialization applies serialization aliases, adds computed fields and omits excluded ones,
so its output would not validate again.
"""

import dataclasses
from collections import deque
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from .compiled import ANY_SCHEMA, CompiledSchema, get_qualified_name
from .lookup import select_variant
from .scalars import decimal_to_json

_JSON_SCALARS = frozenset({str, int, float, bool, type(None)})
_JSON_TYPES = _JSON_SCALARS | {list, dict}
_MISSING = object()


def has_json_form(value: Any) -> bool:
    """Return whether `value` is a non-JSON object that `dump_value` converts without a fallback to `str`."""
    return type(value) not in _JSON_TYPES and (
        isinstance(value, date | time | Decimal | Enum | UUID | BaseModel | set | frozenset)
        or (dataclasses.is_dataclass(value) and not isinstance(value, type))
    )


def dump_value(schema: CompiledSchema, value: Any) -> Any:
    """Return `value` as JSON with the keys and types of `schema`."""
    cls = type(value)
    if cls in _JSON_SCALARS:
        return value
    if cls is date:
        return value.isoformat()
    if schema.branches:
        schema = select_variant(schema, value)
    if cls is schema.cached_class:
        return _dump_instance(schema, value)
    if isinstance(value, dict):
        return _dump_mapping(schema, value)
    if not isinstance(value, list | tuple | deque):
        return _dump_object(schema, value)
    if schema.prefix_items:
        return [dump_value(schema.get_item(index), item) for index, item in enumerate(value)]
    item_schema = schema.items
    return [dump_value(item_schema, item) for item in value]


def _dump_object(schema: CompiledSchema, value: Any) -> Any:
    """Dump a Python object that has no direct JSON counterpart."""
    if isinstance(value, Decimal):
        return str(value) if schema.json_type == "string" else decimal_to_json(value)
    if isinstance(value, Enum):
        return dump_value(schema, value.value)
    if isinstance(value, set | frozenset):
        return sorted((dump_value(schema.items, item) for item in value), key=repr)
    if isinstance(value, Mapping):
        return _dump_mapping(schema, value)
    if isinstance(value, RootModel):
        return dump_value(schema, value.root)
    if isinstance(value, Secret | SecretStr | SecretBytes):
        return dump_value(schema, value.get_secret_value())
    return _dump_record(schema, value)


def _dump_record(schema: CompiledSchema, value: Any) -> Any:
    """Dump a model or dataclass instance by its fields, and any other object as Pydantic does."""
    if schema.class_name and schema.class_name in map(get_qualified_name, type(value).__mro__):
        schema.cached_class = type(value)
        return _dump_instance(schema, value)
    if isinstance(value, BaseModel):
        return _dump_mapping(schema, dict(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _dump_mapping(schema, {f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
    return to_jsonable_python(value, fallback=str)


def _dump_instance(schema: CompiledSchema, value: Any) -> dict[str, Any]:
    """Dump an instance of the class that `schema` describes."""
    record: dict[str, Any] = {}
    for key, name in schema.attribute_names.items():
        item = getattr(value, name, _MISSING)
        if item is None:
            if key in schema.required or type(None) in schema.fields[key].passthrough_types:
                record[key] = None
        elif type(item) in _JSON_SCALARS:
            record[key] = item
        elif item is not _MISSING:
            record[key] = dump_value(schema.fields[key], item)
    if schema.extra_field and isinstance(value, BaseModel) and value.model_extra:
        record |= _dump_mapping(schema, value.model_extra)
    return record


def _dump_mapping(schema: CompiledSchema, value: Mapping[Any, Any]) -> dict[str, Any]:
    """Dump a mapping keyed by Python names or aliases. Undeclared keys are kept for validation to report."""
    fields = schema.fields
    record = {}
    for key, item in value.items():
        if key not in fields:
            key = _dump_key(schema, key, value)
        field = fields.get(key) or schema.extra_field or ANY_SCHEMA
        if type(item) not in _JSON_SCALARS:
            record[key] = dump_value(field, item)
        elif item is not None or type(None) in field.passthrough_types:
            record[key] = item
        elif key in schema.required or key not in fields:
            record[key] = None
    return record


def _dump_key(schema: CompiledSchema, key: Any, mapping: Mapping[Any, Any]) -> str:
    """Return the alias of the field named `key` if `mapping` lacks that alias, or else `key` as a string."""
    alias = next((alias for alias, name in schema.attribute_names.items() if name == key), None)
    return alias if alias and alias not in mapping else str(dump_value(ANY_SCHEMA, key))
