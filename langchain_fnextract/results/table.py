"""Extractions as a table: a row for each record, under columns that the schema decides."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..schema import format_pointer
from .base import BaseExtraction
from .cells import iter_leaves
from .columns import LEADING_NAMES, TRAILING_NAMES, Column, ColumnSet
from .field_types import FieldType, KeyPath, compile_field_type
from .pointers import describe_warning, iter_prefixes
from .serialized import format_json

Row = dict[str, Any]

# Values and messages outside a document's lists repeat on each of its rows, so their size is bounded.
_MAX_REPEATED_LENGTH = 1000
_MAX_REPEATED_MESSAGES = 5


class RowField(NamedTuple):
    """One value of a row. `path` is relative to the row's record, and `pointer` to the whole data."""

    path: KeyPath
    pointer: str
    value: Any
    type: FieldType


class Table:
    """The main table, with the columns and column types that the redacted `results` need.

    Values are JSON scalars, with lists and mappings as JSON text. Without `json_schema`, and where
    it declares no keys, the data decides the columns.
    """

    def __init__(self, json_schema: dict[str, Any] | None, results: Iterable[BaseExtraction] = ()) -> None:
        self.root_type = compile_field_type(json_schema)
        self.column_set = ColumnSet(LEADING_NAMES, TRAILING_NAMES)
        self._list_count = 0
        self._declare_columns()
        for result in results:
            for row in self.iter_rows(result):
                self.column_set.observe_row(row)

    @property
    def columns(self) -> list[Column]:
        return [column for column in self.column_set if column.name != "_list" or self._list_count > 1]

    def iter_rows(self, result: BaseExtraction) -> Iterator[Row]:
        """Yield a row for each record. A document without records gets one, to keep its problems visible."""
        root_fields, record_lists = self._split_root(result.json_data)
        self._list_count = max(self._list_count, len(record_lists))
        records = [
            (record_list, f"{record_list.pointer}/{index}", item)
            for record_list in record_lists
            for index, item in enumerate(record_list.value)
        ]
        builder = RowBuilder(result)
        shared, shared_unsupported, shared_location = builder.build_values(root_fields, self.column_set, None)
        shared_warnings = builder.list_warnings_outside({record_pointer for _, record_pointer, _ in records})
        problems = " | ".join(_limit_messages([problem.message for problem in result.problems])) or None
        metadata = {"_problems": problems}
        if not records:
            row = {**metadata, **shared_location, "_id": build_row_id(result, ""), **shared}
            yield row | build_review_values(shared_unsupported, shared_warnings)
        for index, (record_list, record_pointer, item) in enumerate(records):
            if index == 1:
                shared = {name: value for name, value in shared.items() if not _is_long_text(value)}
                shared_warnings = _limit_messages(shared_warnings)
            list_name = ".".join(record_list.path)
            fields = flatten_record(item, record_list.type.get_child(), record_pointer)
            values, unsupported, location = builder.build_values(fields, self.column_set, list_name)
            row = {**metadata, **location, "_list": list_name, **shared, **values}
            row["_id"] = build_row_id(result, record_pointer)
            warnings = shared_warnings + builder.list_warnings_below(record_pointer)
            yield row | build_review_values(shared_unsupported + unsupported, warnings)

    def _declare_columns(self) -> None:
        if self.root_type.value_type == "any":
            return
        record_lists = []
        for path, field_type in self.root_type.iter_declared():
            if field_type.is_record_list or (not path and field_type.value_type == "array"):
                record_lists.append((path, field_type))
            elif field_type.value_type == "mapping" and field_type.holds_record_list:
                self._list_count += 2  # one for each key
                if field_type.get_child().is_record_list:
                    record_lists.append((path, field_type.get_child()))
            elif path or field_type.value_type != "mapping":
                self.column_set.declare_column(path, field_type)
        self._list_count += len(record_lists)
        for path, list_type in record_lists:
            declare_record_columns(self.column_set, list_type.get_child(), ".".join(path))

    def _split_root(self, data: Any) -> tuple[list[RowField], list[RowField]]:
        """Return the values outside the record lists, and those lists."""
        root_fields, record_lists = [], []
        for field in _flatten_field(RowField((), "", data, self.root_type), is_root=True):
            if _is_record_list(field):
                record_lists.append(field)
            elif field.value is not None or (field.path and not field.type.holds_record_list):
                root_fields.append(field)
        return root_fields, record_lists


class RowBuilder:
    """Looks up the evidence and warnings of one result's values."""

    def __init__(self, result: BaseExtraction) -> None:
        self._result = result
        self._unsupported = set(result.unsupported)
        self._warnings_by_prefix: dict[str, list[str]] = {}
        for warning_pointer in result.warnings:
            for prefix in iter_prefixes(warning_pointer):
                self._warnings_by_prefix.setdefault(prefix, []).append(warning_pointer)

    def build_values(
        self, fields: Iterable[RowField], columns: ColumnSet, list_name: str | None
    ) -> tuple[Row, list[str], Row]:
        """Return the values by column name, the columns with an unsupported value, and the location."""
        values, unsupported_names = {}, []
        location_counts: dict[tuple[str | None, int | None], int] = {}
        for field in fields:
            column = columns.get_or_add_column(field.path, field.type, list_name)
            value, pointers = field.value, [field.pointer]
            if isinstance(value, list | dict):
                pointers = [leaf.pointer for leaf in iter_leaves(value, field.pointer)]
                value = format_json(value)
            values[column.name] = value
            if not self._unsupported.isdisjoint(pointers):
                unsupported_names.append(column.name)
            for evidence in map(self._result.evidence.get, pointers):
                if evidence and (evidence.source or evidence.page is not None):
                    location = evidence.source, evidence.page
                    location_counts[location] = location_counts.get(location, 0) + 1
        # The most frequent page, so that a heading on an earlier page doesn't move the record there.
        source, page = max(
            location_counts, key=lambda key: (location_counts[key], -(key[1] or 0)), default=(None, None)
        )
        return values, unsupported_names, {"_source": source or self._result.source, "_page": page}

    def list_warnings_below(self, record_pointer: str) -> list[str]:
        warnings, pointers = self._result.warnings, self._warnings_by_prefix.get(record_pointer, ())
        return [describe_warning(pointer, warnings[pointer], record_pointer) for pointer in pointers]

    def list_warnings_outside(self, record_pointers: set[str]) -> list[str]:
        return [
            describe_warning(warning_pointer, reason)
            for warning_pointer, reason in self._result.warnings.items()
            if record_pointers.isdisjoint(iter_prefixes(warning_pointer))
        ]


def build_review_values(unsupported_names: list[str], warnings: list[str]) -> Row:
    return {"_unsupported": ", ".join(unsupported_names) or None, "_warnings": " | ".join(warnings) or None}


def build_row_id(result: BaseExtraction, record_pointer: str) -> str | None:
    """Return `source#pointer`, or the source alone for the whole document."""
    return f"{result.source or ''}#{record_pointer}" if record_pointer else result.source


def declare_record_columns(columns: ColumnSet, record_type: FieldType, list_name: str) -> None:
    for path, field_type in record_type.iter_declared():
        if path or field_type.value_type not in ("mapping", "any"):
            columns.declare_column(path, field_type, list_name)


def flatten_record(record: Any, record_type: FieldType, record_pointer: str) -> Iterator[RowField]:
    return _flatten_field(RowField((), record_pointer, record, record_type), is_root=False)


def _flatten_field(field: RowField, *, is_root: bool) -> Iterator[RowField]:
    """Yield the values in nested objects. A mapping is one value, since its keys are data, not schema."""
    path, pointer, value, field_type = field
    is_expanded = not path or field_type.fields is not None or field_type.value_type == "any"
    if isinstance(value, dict) and (is_expanded or (is_root and field_type.holds_record_list)):
        for key, item in value.items():
            child_pointer = pointer + format_pointer((key,))
            child = RowField((*path, str(key)), child_pointer, item, field_type.get_child(key))
            yield from _flatten_field(child, is_root=is_root)
    elif value is not None or (path and field_type.value_type != "object"):
        yield field


def _is_record_list(field: RowField) -> bool:
    if not isinstance(field.value, list):
        return False
    if not field.path or field.type.is_record_list:
        return True
    if field.type.value_type == "any" and not field.value:
        return True
    is_item_untyped = field.type.get_child().value_type in ("any", "mixed")
    return is_item_untyped and any(isinstance(item, dict) for item in field.value)


def _is_long_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) > _MAX_REPEATED_LENGTH


def _limit_messages(messages: list[str]) -> list[str]:
    omitted_count = len(messages) - _MAX_REPEATED_MESSAGES
    if omitted_count <= 0:
        return messages
    return [*messages[:_MAX_REPEATED_MESSAGES], f"and {omitted_count} more"]
