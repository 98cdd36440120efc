"""The tables and columns that a schema gives, and a result's rows in them."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...results import Extraction
from ...results.child_tables import ChildTable, iter_items
from ...results.field_types import FieldType, KeyPath, compile_field_type
from ...results.pointers import MISSING, resolve_pointer
from ...results.serialized import format_json
from ...results.table import Row, RowBuilder, RowField, build_review_values, build_row_id
from ...schema import format_pointer
from .names import assign_names

_TEXT, _INTEGER = FieldType("string"), FieldType("integer")
_KEY_TYPES = {"_index": _INTEGER, "_key": _TEXT}
_TRAILING_TYPES = {"_extra": _TEXT, "_unsupported": _TEXT, "_warnings": _TEXT}
_POSTGRES_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_RESERVED_NAMES = {
    *("_id", "_parent_id", "_source", "_page"),
    *_KEY_TYPES,
    *_TRAILING_TYPES,
    *_POSTGRES_SYSTEM_COLUMNS,
}
_DOCUMENT_TYPES = {
    "_id": _TEXT,
    "_source": _TEXT,
    "path": _TEXT,
    "text_id": _TEXT,
    "sha256": _TEXT,
    "is_reviewed": FieldType("boolean"),
    "status": _TEXT,
    "kept_status": _TEXT,
    "row_count": _INTEGER,
    "problems": _TEXT,
    "warnings": _TEXT,
}


@dataclass(eq=False)
class RecordTable:
    """The table of one record type. `containers` are the lists and mappings whose items are its rows.

    `parents` has the table that holds each of those. A recursive type has more than one.
    """

    record_type: FieldType
    label: str
    name: str = ""
    containers: list[ChildTable] = field(default_factory=list)
    parents: list["RecordTable"] = field(default_factory=list)

    def __post_init__(self) -> None:
        field_types = dict(self.record_type.iter_declared())
        paths = sorted(field_types)  # so that `a.b` and the nested `a`, `b` get the same names in any order
        names = assign_names((".".join(path) for path in paths), _RESERVED_NAMES)
        names_by_path = dict(zip(paths, names, strict=True))
        self.fields: dict[str, tuple[KeyPath, str, FieldType]] = {
            names_by_path[path]: (path, format_pointer(path), field_type)
            for path, field_type in field_types.items()
        }
        """The path, relative pointer and type of each field's value, by column name."""

    def get_column_types(self) -> dict[str, FieldType]:
        types = {"_id": _TEXT}
        if self.parents:
            types["_parent_id"] = _TEXT
        for key_name in sorted(set(map(_get_key_name, self.containers))):
            types[key_name] = _KEY_TYPES[key_name]
        types |= {"_source": _TEXT, "_page": _INTEGER}
        types |= {name: field_type for name, (_, _, field_type) in self.fields.items()}
        return types | _TRAILING_TYPES


class Layout:
    """The main table `name`, a table for each list or mapping below it, and a table of the documents."""

    def __init__(self, json_schema: dict[str, Any], name: str) -> None:
        root_type = compile_field_type(json_schema)
        self._is_root_record = root_type.fields is not None or root_type.value_type not in (
            "array",
            "mapping",
        )
        self._root = ChildTable(
            (), (), FieldType("array", item=root_type) if self._is_root_record else root_type
        )
        self._object_types = {object_type.schemas: object_type for object_type in _iter_objects(root_type)}
        self._tables_by_container: dict[ChildTable, RecordTable] = {}
        self.record_tables: list[RecordTable] = []
        """The main table, and each other one after its parent."""
        self._add_container(self._root, [])
        if self._is_root_record:
            self.record_tables[0].containers.remove(self._root)

        self.documents_name = f"{name}_documents"
        labels = [f"{name}_{table.label}" for table in self.record_tables[1:]]
        names = [name, *assign_names(labels, [name, self.documents_name])]
        self.column_types = {self.documents_name: _DOCUMENT_TYPES}
        """The declared type of each column, by table name and column name."""
        for table, table_name in zip(self.record_tables, names, strict=True):
            table.name = table_name
            self.column_types[table_name] = table.get_column_types()

    def compute_fingerprint(self) -> str:
        """Return a hash of what each column holds. Descriptions, constraints and field order don't count."""
        columns = sorted(
            (table.name, name, pointer, field_type.value_type, field_type.has_timezone)
            for table in self.record_tables
            for name, (_, pointer, field_type) in table.fields.items()
        )
        names = sorted((name, sorted(types)) for name, types in self.column_types.items())
        return hashlib.sha256(json.dumps([columns, names]).encode()).hexdigest()[:16]

    def build_rows(self, result: Extraction[Any]) -> dict[str, list[Row]]:
        """Return the rows of the redacted `result` by table name. Their values are JSON scalars."""
        rows: dict[str, list[Row]] = {table.name: [] for table in self.record_tables}
        builder = RowBuilder(result)
        for container, parent_pointer, pointer, key, record in self._iter_records(result):
            table = self._tables_by_container[container]
            row = _build_field_values(table, container, builder, pointer, record)
            row |= {"_id": build_row_id(result, pointer), "_source": result.source}
            if container is not self._root:
                row["_parent_id"] = build_row_id(result, parent_pointer)
            row[_get_key_name(container)] = key
            rows[table.name].append(row)
        return rows

    def _iter_records(self, result: Extraction[Any]) -> Iterator[tuple[ChildTable, str, str, Any, Any]]:
        """Yield each record as `iter_items` does. A root object without any value is no record."""
        data = result.json_data
        if not self._is_root_record:
            yield from iter_items([self._root], data, "")
        elif data is not None and (not isinstance(data, dict) or result.records()):
            yield self._root, "", "", None, data
            yield from iter_items(self._root.children, data, "")

    def _add_container(self, container: ChildTable, ancestors: list[RecordTable]) -> None:
        """Assign a table to `container` and to those below it."""
        table = None
        if container.item_type.fields is None and container.item_type.schemas in self._object_types:
            table = self._expand_recursion(container, ancestors)
        is_new = table is None
        if table is None:
            table = RecordTable(container.item_type, container.name)
            self.record_tables.append(table)
        self._tables_by_container[container] = table
        table.containers.append(container)
        table.parents += ancestors[-1:]
        if is_new:
            for child in container.children:
                self._add_container(child, [*ancestors, table])

    def _expand_recursion(self, container: ChildTable, ancestors: list[RecordTable]) -> RecordTable | None:
        """Give `container` the item type that it repeats. Return that type's table, if it has one yet."""
        item_type = container.item_type = self._object_types[container.item_type.schemas]
        for table in [*reversed(ancestors), *self.record_tables]:
            if table.record_type.schemas == item_type.schemas:
                container.item_type, container.children = table.record_type, table.containers[0].children
                return table
        container.children = ChildTable((container.name,), (), FieldType("array", item=item_type)).children
        return None


def _get_key_name(container: ChildTable) -> str:
    return "_key" if container.is_mapping else "_index"


def _iter_objects(field_type: FieldType) -> Iterator[FieldType]:
    """Yield each type with declared fields, at or below `field_type`."""
    for child in [*(field_type.fields or {}).values(), field_type.item]:
        if child:
            yield from _iter_objects(child)
    if field_type.fields:
        yield field_type


def _build_field_values(
    table: RecordTable, container: ChildTable, builder: RowBuilder, record_pointer: str, record: Any
) -> Row:
    """Return the values of a record's fields, with its page and warnings."""
    fields, column_names = [], []
    for name, (path, pointer, field_type) in table.fields.items():
        value = resolve_pointer(record, pointer)
        # In a union, an object has its own columns.
        if value is not MISSING and not (field_type.fields and isinstance(value, dict)):
            fields.append(RowField(path, record_pointer + pointer, value, field_type))
            column_names.append(name)
    values, unsupported_labels, location = builder.build_values(fields, container.column_set, container.name)
    names_by_label = dict(zip(values, column_names, strict=True))
    unsupported_names = [names_by_label[label] for label in unsupported_labels]
    undeclared_values = _find_undeclared(record, table.record_type)
    return {
        **{names_by_label[label]: value for label, value in values.items()},
        **build_review_values(unsupported_names, builder.list_warnings_below(record_pointer)),
        "_page": location["_page"],
        "_extra": None if undeclared_values is None else format_json(undeclared_values),
    }


def _find_undeclared(value: Any, value_type: FieldType) -> Any:
    """Return the part of `value` that no column holds, or None."""
    if value_type.fields is None or not isinstance(value, dict):
        return value if value_type.value_type == "object" else None
    undeclared_values = {}
    for key, item in value.items():
        if key not in value_type.fields:
            undeclared_values[key] = item
        elif (nested_values := _find_undeclared(item, value_type.fields[key])) is not None:
            undeclared_values[key] = nested_values
    return undeclared_values or None
