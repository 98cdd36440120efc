"""The Parquet output."""

from itertools import islice
from typing import IO, Any

from ...errors import import_extra
from ...results.columns import Column, parse_value
from ...results.serialized import format_text
from ...results.table import Row, Table
from ..json_lines import VERSION
from . import ResultReader

_BATCH_ROW_COUNT = 5000
_DEFAULT_SCALE = 18
_DECIMAL128_PRECISION = 38
_DECIMAL256_PRECISION = 76


def write_parquet(read_results: ResultReader, json_schema: dict[str, Any], file: IO[bytes]) -> None:
    arrow, parquet = import_extra("pyarrow", "tables"), import_extra("pyarrow.parquet", "tables")
    table = Table(json_schema, read_results())
    columns = table.columns
    fields = [(column.name, _choose_arrow_type(arrow, column)) for column in columns]
    schema = arrow.schema(fields, {"fnextract.version": str(VERSION)})
    rows = (row for result in read_results() for row in table.iter_rows(result))
    with parquet.ParquetWriter(file, schema) as writer:
        while batch := list(islice(rows, _BATCH_ROW_COUNT)):
            arrays = [
                _build_array(arrow, batch, column, arrow_type)
                for column, arrow_type in zip(columns, schema.types, strict=True)
            ]
            writer.write_table(arrow.Table.from_arrays(arrays, schema=schema))


def _choose_arrow_type(arrow: Any, column: Column) -> Any:
    value_type = column.value_type
    if value_type == "decimal":
        return _choose_decimal_type(arrow, column)
    if value_type == "datetime":
        return arrow.timestamp("us", "UTC" if column.has_timezone else None)
    arrow_types = {
        "integer": arrow.int64(),
        "number": arrow.float64(),
        "boolean": arrow.bool_(),
        "date": arrow.date32(),
        "time": arrow.time64("us"),
    }
    return arrow_types.get(value_type, arrow.string())


def _choose_decimal_type(arrow: Any, column: Column) -> Any:
    """Return the declared or default decimal type, widened only if a value would lose a digit."""
    declared_type = column.field_type
    scale = _DEFAULT_SCALE if declared_type.decimal_places is None else declared_type.decimal_places
    precision = _DECIMAL128_PRECISION
    if declared_type.decimal_places is not None and declared_type.max_digits is not None:
        precision = declared_type.max_digits
    scale = max(scale, column.max_fraction_digits)
    required_precision = column.max_integer_digits + scale
    if required_precision > precision:
        is_wide = required_precision > _DECIMAL128_PRECISION
        precision = max(required_precision, _DECIMAL256_PRECISION if is_wide else _DECIMAL128_PRECISION)
    if precision <= _DECIMAL128_PRECISION:
        return arrow.decimal128(precision, scale)
    return arrow.decimal256(precision, scale) if precision <= _DECIMAL256_PRECISION else arrow.string()


def _build_array(arrow: Any, rows: list[Row], column: Column, arrow_type: Any) -> Any:
    values = [row.get(column.name) for row in rows]
    if arrow_type == arrow.string():
        values = [None if value is None else format_text(value) for value in values]
    else:
        value_type = column.value_type
        values = [parse_value(value, value_type) for value in values]
    return arrow.array(values, arrow_type)
