"""Extractions as a pandas DataFrame."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..errors import import_extra
from .base import BaseExtraction
from .columns import Column, parse_value
from .redaction import redact_result
from .table import Table

if TYPE_CHECKING:
    import pandas

_DTYPES = {"string": "string", "integer": "Int64", "number": "Float64", "boolean": "boolean"}


def to_pandas(extractions: Iterable[BaseExtraction]) -> "pandas.DataFrame":
    """Return the extractions' rows. Columns have nullable types, so a null doesn't turn 6 into 6.0."""
    pandas = import_extra("pandas", "tables")
    results = [redact_result(extraction) for extraction in extractions]
    table = Table(_find_common_schema(results))
    rows = [row for result in results for row in table.iter_rows(result)]
    for row in rows:
        table.column_set.observe_row(row)
    series = {}
    for column in table.columns:
        value_type = column.value_type
        values = [parse_value(row.get(column.name), value_type) for row in rows]
        series[column.name] = pandas.Series(values, dtype=_get_dtype(column))
    return pandas.DataFrame(series)


def _find_common_schema(results: list[BaseExtraction]) -> dict[str, Any] | None:
    """Return the JSON Schema that all `results` share, or None if they have none or several."""
    schemas = [result.serialized.json_schema for result in results if result.serialized]
    if schemas and all(schema is schemas[0] or schema == schemas[0] for schema in schemas):
        return schemas[0]
    return None


def _get_dtype(column: Column) -> str:
    """Return the dtype. Decimals, dates and times are Python objects, as in `pandas.read_parquet`."""
    if column.value_type == "datetime":
        return "datetime64[us, UTC]" if column.has_timezone else "datetime64[us]"
    return _DTYPES.get(column.value_type, "object")
