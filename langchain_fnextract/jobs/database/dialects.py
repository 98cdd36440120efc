"""How SQLite and PostgreSQL store a JSON value without changing it.

A column's type is one of `SQL_TYPES`, or "mixed" after it was widened in SQLite.
"""

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from ...results.columns import parse_value
from ...results.field_types import FieldType
from ...results.serialized import format_text

SQL_TYPES: dict[str, sa.types.TypeEngine[Any]] = {
    "string": sa.Text(),
    "boolean": sa.Boolean(),
    "integer": sa.BigInteger(),
    "number": sa.Double(),
    "decimal": sa.Numeric(),
    "date": sa.Date(),
    "time": sa.Time(),
    "datetime": sa.DateTime(),
    "aware_datetime": sa.DateTime(timezone=True),
}
_TYPES_BY_CLASS: dict[type, str] = {
    sa.String: "string",
    sa.Boolean: "boolean",
    sa.BigInteger: "integer",
    sa.Double: "number",
    sa.NUMERIC: "decimal",
    sa.Date: "date",
    sa.Time: "time",
}
_COLUMN_TYPES_BY_VALUE_CLASS = {bool: "boolean", date: "date", time: "time"}
_MAX_NUMERIC_INTEGER_DIGITS = 131_072
_MAX_NUMERIC_FRACTION_DIGITS = 16_383


def get_column_type(field_type: FieldType) -> str:
    """Return the type that a new column gets. Lists, mappings and unions of types are text."""
    if field_type.value_type == "datetime" and field_type.has_timezone:
        return "aware_datetime"
    return field_type.value_type if field_type.value_type in SQL_TYPES else "string"


def infer_column_type(sql_type: sa.types.TypeEngine[Any]) -> str:
    """Return the type of an existing column."""
    if isinstance(sql_type, sa.DateTime):
        return "aware_datetime" if sql_type.timezone else "datetime"
    return next((name for base, name in _TYPES_BY_CLASS.items() if isinstance(sql_type, base)), "mixed")


def parse_cell(value: Any, field_type: FieldType) -> Any:
    """Return the decimal, date or time that the JSON `value` stands for, or else `value` itself."""
    with suppress(ValueError, TypeError, ArithmeticError):
        typed_value = parse_value(value, field_type.value_type)
        if isinstance(typed_value, datetime) and typed_value.tzinfo:
            return typed_value.astimezone(UTC)
        return typed_value
    return value


class Dialect(ABC):
    """Converts parsed values to parameters, and widens a column that can't hold one."""

    unstorable_characters: re.Pattern[str]

    def escape_text(self, text: str) -> str:
        """Return `text` with a JSON escape for each character that the database can't store."""
        return self.unstorable_characters.sub(lambda match: f"\\u{ord(match[0]):04x}", text)

    def is_exact(self, value: Any, column_type: str) -> bool:
        """Return whether a column of `column_type` holds `value` unchanged."""
        if value is None or column_type in ("string", "mixed"):
            return True
        if isinstance(value, datetime):
            return self._is_datetime_exact(value, column_type)
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
            return column_type == _COLUMN_TYPES_BY_VALUE_CLASS.get(type(value))
        if column_type == "integer":
            return isinstance(value, int) and _is_int64(value)
        if column_type == "number":
            return isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53)
        return column_type == "decimal" and self._is_decimal_exact(_to_decimal(value))

    @abstractmethod
    def to_parameter(self, value: Any, column_type: str) -> Any:
        """Return the driver's parameter for `value`, in a column that is not text."""

    @abstractmethod
    def widen_column(
        self, connection: sa.Connection, table: str, column: str, column_type: str, values: list[Any]
    ) -> str:
        """Give the column a type that holds its rows and `values`, and return that type."""

    @abstractmethod
    def _is_datetime_exact(self, value: datetime, column_type: str) -> bool: ...

    @abstractmethod
    def _is_decimal_exact(self, value: Decimal) -> bool: ...


class SQLiteDialect(Dialect):
    """Stores a decimal as a number, so that it compares as one, and a date or time as ISO 8601 text."""

    unstorable_characters = re.compile("[\ud800-\udfff]")

    def to_parameter(self, value: Any, column_type: str) -> Any:
        if isinstance(value, date | time):
            return str(value)
        if isinstance(value, Decimal):
            return _to_sqlite_number(value)
        if isinstance(value, int) and not _is_int64(value):
            return str(value)
        return value

    def widen_column(
        self, connection: sa.Connection, table: str, column: str, column_type: str, values: list[Any]
    ) -> str:
        # A typed column rounds a long number even if it is given as text, and SQLite can't alter a type.
        # No field's column has a space in its name.
        for statement in (
            f'ALTER TABLE "{table}" ADD COLUMN "widened column"',
            f'UPDATE "{table}" SET "widened column" = "{column}"',
            f'ALTER TABLE "{table}" DROP COLUMN "{column}"',
            f'ALTER TABLE "{table}" RENAME COLUMN "widened column" TO "{column}"',
        ):
            connection.exec_driver_sql(statement)
        return "mixed"

    def _is_datetime_exact(self, value: datetime, column_type: str) -> bool:
        return column_type in ("datetime", "aware_datetime")

    def _is_decimal_exact(self, value: Decimal) -> bool:
        return not isinstance(_to_sqlite_number(value), str)


class PostgresDialect(Dialect):
    unstorable_characters = re.compile("[\x00\ud800-\udfff]")

    def to_parameter(self, value: Any, column_type: str) -> Any:
        if column_type == "decimal":
            return _to_decimal(value)  # the server's own cast from a float keeps only 15 digits
        return float(value) if column_type == "number" else value

    def widen_column(
        self, connection: sa.Connection, table: str, column: str, column_type: str, values: list[Any]
    ) -> str:
        candidates = ["decimal", "string"] if column_type in ("integer", "number") else ["string"]
        # A schema's `datetime` allows values with and without an offset, so the first ones decide.
        if not connection.exec_driver_sql(
            f'SELECT 1 FROM "{table}" WHERE "{column}" IS NOT NULL LIMIT 1'
        ).all():
            candidates = ["datetime", "aware_datetime", *candidates]
        new_type = next(name for name in candidates if all(self.is_exact(value, name) for value in values))
        sql_type = SQL_TYPES[new_type].compile(connection.dialect)
        connection.exec_driver_sql(  # through JSON, which has ISO 8601 dates whatever the DateStyle
            f'ALTER TABLE "{table}" ALTER COLUMN "{column}" TYPE {sql_type} '
            f"USING (to_json(\"{column}\") #>> '{{}}')::{sql_type}"
        )
        return new_type

    def _is_datetime_exact(self, value: datetime, column_type: str) -> bool:
        return column_type == ("aware_datetime" if value.tzinfo else "datetime")

    def _is_decimal_exact(self, value: Decimal) -> bool:
        return (
            value.adjusted() < _MAX_NUMERIC_INTEGER_DIGITS
            and -int(value.as_tuple().exponent) <= _MAX_NUMERIC_FRACTION_DIGITS
        )


def _is_int64(number: int | Decimal) -> bool:
    return -(2**63) <= number < 2**63


def _to_decimal(number: int | float | Decimal) -> Decimal:
    return number if isinstance(number, Decimal) else Decimal(format_text(number))


def _to_sqlite_number(number: Decimal) -> int | float | str:
    """Return `number` as an integer or a float that reads back the same, or else as text."""
    if number == number.to_integral_value():
        return int(number) if _is_int64(number) else str(number)
    return float(number) if Decimal(repr(float(number))) == number else str(number)
