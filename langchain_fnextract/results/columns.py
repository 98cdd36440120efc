"""A table's columns: their names, and the type that holds every value without loss."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from .field_types import ANY, FieldType, KeyPath, merge_scalar_types
from .serialized import format_text

LEADING_NAMES = ("_source", "_page", "_list")
TRAILING_NAMES = ("_unsupported", "_warnings", "_problems")
_METADATA_NAMES = {*LEADING_NAMES, *TRAILING_NAMES, "_id", "_parent_id", "_key"}

_PYTHON_TYPES: dict[str, set[type]] = {
    "string": {str},
    "integer": {int},
    "number": {int, float},
    "boolean": {bool},
}
_PARSED_TYPES = ("decimal", "date", "datetime", "time")
_SUBMICROSECOND_DIGITS = re.compile(r"[.,]\d{6}0*[1-9]")


class Column:
    """A column and its statistics. Pass each non-null value to `observe_value`, then read `value_type`."""

    def __init__(self, name: str, field_type: FieldType) -> None:
        self.name = name
        self.field_type = field_type
        self.value_types: set[type] = set()
        self.max_text_length = 0
        self.max_integer_digits = 0
        self.max_fraction_digits = 0
        self._max_integer = 0
        self._timezone_flags: set[bool] = set()
        self._has_unparsed_value = False

    def observe_value(self, value: Any) -> None:
        self.value_types.add(float if isinstance(value, float) else type(value))
        if isinstance(value, str):
            self.max_text_length = max(self.max_text_length, len(value))
        elif isinstance(value, int):
            self._max_integer = max(self._max_integer, abs(value))
        if self.field_type.value_type in _PARSED_TYPES:
            self._observe_parsed(value)

    @property
    def value_type(self) -> str:
        """The declared type. If there is none, or a value doesn't fit it, it is inferred from the values.

        A list or mapping is JSON text, so its type is "string". "mixed" stands for several types.
        """
        declared = self.field_type.value_type
        if declared in _PARSED_TYPES and not self._has_unparsed_value and len(self._timezone_flags) < 2:
            return declared
        if declared == "mixed":
            return declared
        for value_type in sorted(_PYTHON_TYPES, key=lambda name: name != declared):  # the declared type first
            max_integer = 2**53 if value_type == "number" else 2**63 - 1
            if self.value_types <= _PYTHON_TYPES[value_type] and self._max_integer <= max_integer:
                return value_type
        return "mixed"

    @property
    def has_timezone(self) -> bool:
        return any(self._timezone_flags) if self._timezone_flags else self.field_type.has_timezone

    def _observe_parsed(self, value: Any) -> None:
        try:
            parsed = parse_value(value, self.field_type.value_type)
        except (ValueError, TypeError, ArithmeticError):
            self._has_unparsed_value = True
            return
        if isinstance(parsed, Decimal):
            self.max_integer_digits = max(self.max_integer_digits, parsed.adjusted() + 1)
            self.max_fraction_digits = max(self.max_fraction_digits, -int(parsed.as_tuple().exponent))
        elif isinstance(parsed, datetime):
            self._timezone_flags.add(parsed.tzinfo is not None)


def parse_value(value: Any, value_type: str) -> Any:
    """Return the Python object for a JSON value in a `value_type` column. Raise if that would lose data."""
    if value is None or value_type not in _PARSED_TYPES:
        return value
    if value_type == "decimal":
        number = Decimal(format_text(value))
        if not number.is_finite():
            raise ValueError(f"{value!r} is not finite.")
        return number
    if value_type == "date":
        return date.fromisoformat(value)
    if _SUBMICROSECOND_DIGITS.search(value):
        raise ValueError(f"{value!r} is more precise than a microsecond.")
    if value_type == "datetime":
        return datetime.fromisoformat(value)
    parsed = time.fromisoformat(value)
    if parsed.tzinfo:
        raise ValueError(f"{value!r} has an offset, which no table's time type holds.")
    return parsed


class ColumnSet:
    """A table's columns: those of the user's fields, between metadata columns. Each has a distinct name."""

    def __init__(self, leading_names: Iterable[str], trailing_names: Iterable[str]) -> None:
        self._leading = list(map(build_metadata_column, leading_names))
        self._trailing = list(map(build_metadata_column, trailing_names))
        self._columns: dict[tuple[bool, KeyPath], Column] = {}
        self._columns_by_name = {column.name: column for column in self._leading + self._trailing}

    def observe_row(self, row: dict[str, Any]) -> None:
        """Update the statistics of each column that `row` has a value for."""
        for name, value in row.items():
            if value is not None and name in self._columns_by_name:
                self._columns_by_name[name].observe_value(value)

    def declare_column(self, path: KeyPath, field_type: FieldType, list_name: str | None = None) -> None:
        """Add a column. Records of different lists share the column of a path."""
        column = self.get_or_add_column(path, field_type, list_name)
        column.field_type = merge_scalar_types(column.field_type, field_type)

    def get_or_add_column(self, path: KeyPath, field_type: FieldType, list_name: str | None = None) -> Column:
        """Return the column of a record's field, or without `list_name` that of a field outside the lists."""
        key = (list_name is not None, path)
        if key not in self._columns:
            name = ".".join(path) or "value"
            while name in self._columns_by_name or name in _METADATA_NAMES:
                name = f"{list_name or ''}.{name}"
            self._columns[key] = self._columns_by_name[name] = Column(name, field_type)
        return self._columns[key]

    def __iter__(self) -> Iterator[Column]:
        """Yield the columns, except an untyped, all-null one such as `address` beside `address.city`."""
        object_keys = {(in_list, path[:end]) for in_list, path in self._columns for end in range(len(path))}
        yield from self._leading
        for key, column in self._columns.items():
            if column.value_types or column.field_type is not ANY or key not in object_keys:
                yield column
        yield from self._trailing


def build_metadata_column(name: str) -> Column:
    return Column(name, FieldType("integer" if name == "_page" else "string"))
