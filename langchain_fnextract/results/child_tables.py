"""A table for each list or mapping inside a record, whose rows are keyed to their parent's."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..schema import format_pointer
from .base import BaseExtraction
from .columns import ColumnSet
from .field_types import FieldType, KeyPath
from .pointers import resolve_pointer
from .table import Row, RowBuilder, build_review_values, build_row_id, declare_record_columns, flatten_record


class ChildTable:
    """The items of one declared list or mapping. `path` leads to it from its parent's record."""

    def __init__(self, names: KeyPath, path: KeyPath, container_type: FieldType) -> None:
        self.name = ".".join(names)
        self.relative_pointer = format_pointer(path)
        self.item_type = container_type.get_child()
        self.children = _build_children(names, self.item_type, is_item=True)
        self.is_mapping = container_type.value_type == "mapping"
        key_names = ["_key"] if self.is_mapping else []
        leading_names = ["_source", "_parent_id", "_id", *key_names, "_page"]
        self.column_set = ColumnSet(leading_names, ["_unsupported", "_warnings"])
        declare_record_columns(self.column_set, self.item_type, self.name)


class ChildTables:
    """The child tables of `root_type`, with the columns that the redacted `results` need."""

    def __init__(self, root_type: FieldType, results: Iterable[BaseExtraction]) -> None:
        declared = list(root_type.iter_declared())
        self._roots = _build_children((), root_type, is_item=False)
        # A list that is all of the data has the same rows as the main table.
        is_only_list = len(declared) == 1 and (declared[0][1].is_record_list or not declared[0][0])
        self._main_table = self._roots[0] if self._roots and is_only_list else None
        self.tables = [table for table in _iter_descendants(self._roots) if table is not self._main_table]
        if self.tables:
            for result in results:
                for table, row in self.iter_rows(result):
                    table.column_set.observe_row(row)

    def iter_rows(self, result: BaseExtraction) -> Iterator[tuple[ChildTable, Row]]:
        if not self.tables:
            return
        builder = RowBuilder(result)
        for table, parent_pointer, item_pointer, key, item in iter_items(self._roots, result.json_data, ""):
            if table is self._main_table:
                continue
            fields = flatten_record(item, table.item_type, item_pointer)
            values, unsupported, location = builder.build_values(fields, table.column_set, table.name)
            row = {
                **location,
                "_parent_id": build_row_id(result, parent_pointer),
                "_id": build_row_id(result, item_pointer),
                "_key": key,
                **values,
                **build_review_values(unsupported, builder.list_warnings_below(item_pointer)),
            }
            yield table, row


def _build_children(names: KeyPath, record_type: FieldType, *, is_item: bool) -> list[ChildTable]:
    """Return a table for each list or mapping in a record. A record that is a mapping has only columns."""
    tables = []
    for path, field_type in record_type.iter_declared():
        if path and field_type.value_type in ("array", "mapping"):
            tables.append(ChildTable((*names, *path), path, field_type))
        elif field_type.value_type == "array":  # the root list, or a list of lists
            tables.append(ChildTable((*names, "value") if is_item else (), path, field_type))
    return tables


def _iter_descendants(tables: list[ChildTable]) -> Iterator[ChildTable]:
    for table in tables:
        yield table
        yield from _iter_descendants(table.children)


def iter_items(
    tables: list[ChildTable], parent: Any, parent_pointer: str
) -> Iterator[tuple[ChildTable, str, str, Any, Any]]:
    """Yield the table, parent's pointer, pointer, key and value of each item below `parent`."""
    for table in tables:
        container = resolve_pointer(parent, table.relative_pointer)
        if not isinstance(container, dict if table.is_mapping else list):
            continue
        for key, item in container.items() if isinstance(container, dict) else enumerate(container):
            item_pointer = parent_pointer + table.relative_pointer + format_pointer((key,))
            yield table, parent_pointer, item_pointer, key, item
            yield from iter_items(table.children, item, item_pointer)
