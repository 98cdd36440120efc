"""Typed values -> the JSON that outputs show, by Pydantic's own serialization.

Unlike `dump_value`, it has computed fields, omits excluded ones and masks secrets. Its keys are those that
the model sees, so that one JSON pointer addresses a value in both forms.
"""

import dataclasses
from collections import deque
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any

from pydantic import BaseModel, RootModel, TypeAdapter
from pydantic.dataclasses import is_pydantic_dataclass
from pydantic_core import PydanticSerializationUnexpectedValue, SchemaSerializer, core_schema

from ..errors import describe_exception
from .compiled import ANY_SCHEMA, CompiledSchema
from .core_schemas import (
    FIELDS_NODE_TYPES,
    CoreNode,
    compile_core_schema,
    find_fields_node,
    get_fields,
    map_nodes,
)
from .dialects import to_public_schema
from .dump import dump_value
from .generator import JsonSchemaGenerator
from .issues import Path, format_pointer
from .lookup import select_variant
from .markers import DECIMAL, DECIMAL_PLACES, HAS_TIMEZONE, MAX_DIGITS
from .nodes import Node
from .normalize import normalize_schema
from .scalars import decimal_to_json, parse_json_float


class Serializer:
    """Serializes the values of one Pydantic core schema."""

    def __init__(self, schema: CoreNode, name: str) -> None:
        self.excluded_keys: set[str] = set()
        """The keys, at any depth, of fields with `exclude` or `exclude_if`."""
        self.masked_keys: set[str] = set()
        """The keys, at any depth, of secrets and of fields whose own serializer may mask them."""
        self._core_schema: CoreNode = map_nodes(schema, self._adapt_node)
        generator = _OutputGenerator()
        raw_schema = generator.generate(self._core_schema, "serialization")
        self.json_schema = to_public_schema(normalize_schema(raw_schema, name))
        self._compiled_schema = CompiledSchema(self.json_schema, self.json_schema)
        self._has_decimals = generator.has_decimals
        self._serializer = compile_core_schema(self._core_schema).serializer

    def serialize(self, typed_value: Any) -> tuple[Any, dict[str, str]]:
        """Return the JSON value, and a reason by pointer for each value that the user's code failed on.

        Such a value is omitted or null. It is common in a partial result, whose fields may be None.
        """
        errors: dict[str, str] = {}
        try:
            value = _to_json_value(self._serializer, typed_value)
        except Exception as error:
            checker = _ComputedFieldChecker(self._core_schema)
            value = _to_json_value(self._guarded_serializer, typed_value, checker.find_failures(typed_value))
            errors = checker.errors
            if not errors:
                cause = describe_exception(error.__cause__ or error)
                errors[""] = f"A serializer failed, so its value is null in outputs. {cause}"
        if self._has_decimals:
            value = _restore_decimals(self._compiled_schema, value)
        return value, errors

    @cached_property
    def _guarded_serializer(self) -> SchemaSerializer:
        return compile_core_schema(map_nodes(self._core_schema, _guard_node)).serializer

    def _adapt_node(self, node: CoreNode) -> CoreNode:
        """Sort sets, serialize fields under their validation aliases, and record excluded and masked keys."""
        if node.get("type") in ("set", "frozenset") and "serialization" not in node:
            items = core_schema.list_schema(node.get("items_schema"))
            node["serialization"] = core_schema.plain_serializer_function_ser_schema(
                _sort_set, return_schema=items
            )
        if node.get("type") not in FIELDS_NODE_TYPES:
            return node
        for name, field in get_fields(node).items():
            key = field["serialization_alias"] = field.get("validation_alias", name)
            if field.get("serialization_exclude") or field.get("serialization_exclude_if"):
                self.excluded_keys.add(key)
            elif _may_mask_value(field["schema"]):
                self.masked_keys.add(key)
        return node


class _OutputGenerator(JsonSchemaGenerator):
    has_decimals = False

    def field_is_present(self, field: Any) -> bool:
        return not field.get("serialization_exclude")

    def decimal_schema(self, schema: Any) -> Node:
        self.has_decimals = True
        digits = {DECIMAL_PLACES: schema.get("decimal_places"), MAX_DIGITS: schema.get("max_digits")}
        limits = {key: count for key, count in digits.items() if count is not None}
        return super().decimal_schema(schema) | limits

    def datetime_schema(self, schema: Any) -> Node:
        has_timezone = schema.get("tz_constraint", "naive") != "naive"
        return {**super().datetime_schema(schema), HAS_TIMEZONE: has_timezone}

    def is_instance_schema(self, schema: Any) -> Node:
        return {}

    def callable_schema(self, schema: Any) -> Node:
        return {}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Node:
        return {}


def _to_json_value(serializer: SchemaSerializer, typed_value: Any, exclude: Any = None) -> Any:
    return serializer.to_python(
        typed_value, mode="json", by_alias=True, exclude=exclude or None, warnings=False, fallback=str
    )


def _sort_set(items: Any) -> list[Any]:
    """Sort as `dump_value` does, so that both forms give an item the same index."""
    if not isinstance(items, set | frozenset):
        raise PydanticSerializationUnexpectedValue("Expected a set")
    return sorted(items, key=lambda item: repr(dump_value(ANY_SCHEMA, item)))


def _may_mask_value(schema: Any) -> bool:
    """Return whether a field's schema, apart from nested records, has a secret or a user's serializer."""
    if isinstance(schema, list | tuple):
        return any(map(_may_mask_value, schema))
    if not isinstance(schema, dict):
        return False
    function = schema.get("serialization", {}).get("function")
    if function is not None:
        module = getattr(function, "__module__", None) or ""
        is_built_in = module == __name__ or module.partition(".")[0] == "pydantic"
        if not is_built_in or "secret" in getattr(function, "__name__", ""):
            return True
    return any(_may_mask_value(child) for key, child in schema.items() if key.endswith(("schema", "choices")))


def _guard_node(node: CoreNode) -> CoreNode:
    """Make a failing serializer give None, and a failing `exclude_if` exclude its field."""
    if "function" in (serialization := node.get("serialization", {})):
        function = _wrap_with_fallback(serialization["function"], None)
        node["serialization"] = {**serialization, "function": function}
    if condition := node.get("serialization_exclude_if"):
        node["serialization_exclude_if"] = _wrap_with_fallback(condition, True)
    if computed_fields := node.get("computed_fields"):
        node["computed_fields"] = [
            {**field, "return_schema": map_nodes(field["return_schema"], _guard_node)}
            for field in computed_fields
        ]
    return node


def _wrap_with_fallback(function: Callable[..., Any], fallback: Any) -> Callable[..., Any]:
    def call_with_fallback(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except PydanticSerializationUnexpectedValue:  # A union then tries its next variant.
            raise
        except Exception:
            return fallback

    return call_with_fallback


class _ComputedFieldChecker:
    """Finds the computed fields that raise, and records a reason for each in `errors`."""

    def __init__(self, schema: CoreNode) -> None:
        self.errors: dict[str, str] = {}
        self._keys_by_dataclass: dict[type, dict[str, str]] = {}
        map_nodes(schema, self._index_node)

    def find_failures(self, value: Any, path: Path = ()) -> dict[Any, Any]:
        """Return the failing computed fields in `value`, in the format of Pydantic's `exclude` argument."""
        if isinstance(value, RootModel):
            return self.find_failures(value.root, path)
        exclude: dict[Any, Any] = {}
        children = _list_children(value)
        for name, key in self._get_computed_keys(type(value)).items():
            try:
                children.append((name, key, getattr(value, name)))
            except Exception as error:
                exclude[name] = True
                reason = f"The computed field {name!r} failed, so outputs omit it."
                self.errors[format_pointer((*path, key))] = f"{reason} {describe_exception(error)}"
        for name, key, child in children:
            if failures := self.find_failures(child, (*path, key)):
                exclude[name] = failures
        return exclude

    def _get_computed_keys(self, cls: type) -> dict[str, str]:
        """Return the JSON key of each computed field by name. A dataclass has them only in a core schema."""
        if issubclass(cls, BaseModel):
            return {name: field.alias or name for name, field in cls.model_computed_fields.items()}
        if cls not in self._keys_by_dataclass and is_pydantic_dataclass(cls):  # In a field of type `Any`.
            map_nodes(TypeAdapter(cls).core_schema, self._index_node)
        return next(filter(None, map(self._keys_by_dataclass.get, cls.__mro__)), {})

    def _index_node(self, node: CoreNode) -> CoreNode:
        if node.get("type") == "dataclass":
            keys = self._keys_by_dataclass[node["cls"]] = {}
            for field in find_fields_node(node).get("computed_fields", ()):
                keys[field["property_name"]] = field.get("alias", field["property_name"])
        for field in node.get("computed_fields", ()):
            map_nodes(field["return_schema"], self._index_node)
        return node


def _list_children(value: Any) -> list[tuple[Any, Any, Any]]:
    """Return the Python name, JSON key and value of each field or item."""
    if isinstance(value, BaseModel):
        return [(name, _get_json_key(type(value), name), child) for name, child in value]
    if dataclasses.is_dataclass(value):
        return [(f.name, f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        return [(key, key, child) for key, child in value.items()]
    if isinstance(value, set | frozenset):
        value = _sort_set(value)
    if isinstance(value, list | tuple | deque):
        return [(index, index, child) for index, child in enumerate(value)]
    return []


def _get_json_key(model: type[BaseModel], name: str) -> str:
    alias = getattr(model.model_fields.get(name), "validation_alias", None)
    return alias if isinstance(alias, str) else name


def _restore_decimals(schema: CompiledSchema, value: Any) -> Any:
    """Convert the strings that Pydantic writes for decimals to JSON numbers that keep their digits."""
    if isinstance(value, str):
        return _parse_decimal(value) if _is_decimal_only(schema) else value
    if not isinstance(value, list | dict):
        return value
    schema = select_variant(schema, value)
    if isinstance(value, list):
        return [_restore_decimals(schema.get_item(index), item) for index, item in enumerate(value)]
    return {key: _restore_decimals(schema.get_child(key) or ANY_SCHEMA, item) for key, item in value.items()}


def _is_decimal_only(schema: CompiledSchema) -> bool:
    """Return whether a string serialized for `schema` can only be a decimal."""
    allows_text = any(variant.json_type in ("string", "any") for variant in schema.variants)
    return not allows_text and any(variant.node.get(DECIMAL) for variant in schema.variants)


def _parse_decimal(text: str) -> Any:
    try:
        decimal = Decimal(text)
    except InvalidOperation:  # A custom serializer's format, such as "$19.90".
        return text
    if str(decimal) != text:
        return text
    number = decimal_to_json(decimal)
    return parse_json_float(text) if isinstance(number, float) else number
