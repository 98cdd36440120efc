"""An output JSON Schema, reduced to what decides a table's columns and their types."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from ..schema.compiled import CompiledSchema
from ..schema.markers import DECIMAL, DECIMAL_PLACES, HAS_TIMEZONE, MAX_DIGITS

KeyPath = tuple[str, ...]

# Shared definitions can expand exponentially. Past this many fields, an object is one JSON column.
_MAX_FIELD_COUNT = 50_000
_KINDS_BY_FORMAT = {"date": "date", "date-time": "datetime", "time": "time"}


@dataclass(frozen=True)
class FieldType:
    """`value_type` is a JSON type, "decimal", "date", "datetime", "time", "mapping", "mixed" or "any".

    `fields` are an object's declared keys. A union of an object and another type has both its
    `fields` and that type's `value_type`. `item` is the type of an array's items or of undeclared keys.
    `schemas` identifies an object's type. The "mixed" type that ends a recursion has the same `schemas`.
    """

    value_type: str
    fields: "dict[str, FieldType] | None" = None
    item: "FieldType | None" = None
    decimal_places: int | None = None
    max_digits: int | None = None
    has_timezone: bool = False
    schemas: frozenset[CompiledSchema] = field(default=frozenset(), compare=False, repr=False)

    def get_child(self, key: str | None = None) -> "FieldType":
        """Return the type of the value under `key`, or of an item."""
        if self.fields and key in self.fields:
            return self.fields[key]
        return self.item or ANY

    @property
    def is_record_list(self) -> bool:
        item = self.get_child()
        return self.value_type == "array" and (item.fields is not None or item.value_type == "mapping")

    @property
    def holds_record_list(self) -> bool:
        """Whether this is a list of records, or has one below it outside any other list."""
        if self.value_type == "mapping":
            return self.get_child().holds_record_list
        return self.is_record_list or any(child.holds_record_list for child in (self.fields or {}).values())

    def iter_declared(self, path: KeyPath = ()) -> "Iterator[tuple[KeyPath, FieldType]]":
        """Yield the path and type of each value that is not an object, through nested objects."""
        if self.value_type != "object":
            yield path, self
        for key, child in (self.fields or {}).items():
            yield from child.iter_declared((*path, key))


ANY = FieldType("any")
MIXED = FieldType("mixed")


def compile_field_type(json_schema: dict[str, Any] | None) -> FieldType:
    if json_schema is None:
        return ANY
    return _TypeCompiler().compile_union([CompiledSchema(json_schema, json_schema)], ())


def merge_scalar_types(first: FieldType, second: FieldType) -> FieldType:
    """Return the type of a column that holds values of both types."""
    value_types = {first.value_type, second.value_type}
    if len(value_types) == 1:
        return first if first == second else FieldType(first.value_type)
    if value_types in ({"integer", "number"}, {"integer", "decimal"}):
        return FieldType((value_types - {"integer"}).pop())
    return ANY if "any" in value_types else MIXED


class _TypeCompiler:
    def __init__(self) -> None:
        self._field_count = 0

    def compile_union(self, schemas: list[CompiledSchema], parents: tuple[CompiledSchema, ...]) -> FieldType:
        """Return the type of a value that has any of `schemas`. A recursive type ends as "mixed"."""
        self._field_count += 1
        alternatives = _list_alternatives(schemas)
        if not alternatives or any(schema.json_type == "any" for schema in alternatives):
            return ANY
        if self._field_count > _MAX_FIELD_COUNT or any(schema in parents for schema in alternatives):
            return replace(MIXED, schemas=frozenset(alternatives))
        parents = (*parents, *alternatives)
        objects = [schema for schema in alternatives if schema.json_type == "object" and schema.fields]
        others = [schema for schema in alternatives if schema not in objects]
        if not objects:
            return self._compile_unstructured(others, parents)
        return replace(self._compile_objects(objects, others, parents), schemas=frozenset(alternatives))

    def _compile_objects(
        self, objects: list[CompiledSchema], others: list[CompiledSchema], parents: tuple[CompiledSchema, ...]
    ) -> FieldType:
        """Return a type with the fields of all `objects`, and the type of the union's `others`, if any."""
        schemas_by_key: dict[str, list[CompiledSchema]] = {}
        for schema in objects:
            for key, child in schema.fields.items():
                schemas_by_key.setdefault(key, []).append(child)
        fields = {key: self.compile_union(children, parents) for key, children in schemas_by_key.items()}
        if others:
            return replace(self._compile_unstructured(others, parents), fields=fields)
        extras = [schema.extra_field for schema in objects if schema.extra_field]
        return FieldType("object", fields, self.compile_union(extras, parents))

    def _compile_unstructured(
        self, schemas: list[CompiledSchema], parents: tuple[CompiledSchema, ...]
    ) -> FieldType:
        value_types = {schema.json_type for schema in schemas}
        if value_types == {"object"}:
            value_schemas = [schema.extra_field for schema in schemas if schema.extra_field]
            return FieldType("mapping", item=self.compile_union(value_schemas, parents))
        if value_types == {"array"} and not any(schema.prefix_items for schema in schemas):
            return FieldType("array", item=self.compile_union([schema.items for schema in schemas], parents))
        if value_types & {"object", "array"}:
            return MIXED
        return reduce(merge_scalar_types, map(_compile_scalar, schemas))


def _list_alternatives(schemas: list[CompiledSchema]) -> list[CompiledSchema]:
    """Return the non-null variants of `schemas`, with each union expanded."""
    return [
        variant
        for schema in schemas
        for variant in schema.branches or [schema]
        if variant.json_type != "null"
    ]


def _compile_scalar(schema: CompiledSchema) -> FieldType:
    node = schema.node
    if node.get(DECIMAL):
        return FieldType("decimal", decimal_places=node.get(DECIMAL_PLACES), max_digits=node.get(MAX_DIGITS))
    if schema.json_type == "string" and schema.time_format:
        # JSON Schema's own date-time always has an offset.
        return FieldType(_KINDS_BY_FORMAT[schema.time_format], has_timezone=node.get(HAS_TIMEZONE, True))
    return FieldType(schema.json_type)
