"""The CSV output."""

import csv
import io
import re
from typing import IO, Any

from ...results.serialized import format_json
from ...results.table import Table
from . import ResultReader

_FORMULA = re.compile(r"[\t\r]|\s*[=+@＝＋＠－-]")
_PLAIN_NUMBER = re.compile(r"[+-]?[\d.,]*|-[\d.]+E[+-]\d+")


def write_csv(read_results: ResultReader, json_schema: dict[str, Any], file: IO[bytes]) -> None:
    table = Table(json_schema, read_results())
    names = [column.name for column in table.columns]
    # Excel reads UTF-8 only after a byte-order mark.
    text = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="")
    writer = csv.writer(text)
    writer.writerow(map(_format_value, names))
    for result in read_results():
        writer.writerows([_format_value(row.get(name)) for name in names] for row in table.iter_rows(result))
    text.detach()


def _format_value(value: Any) -> Any:
    """Return `value` for a cell, with an apostrophe before a text that a spreadsheet would evaluate."""
    if isinstance(value, float):
        return format_json(value)
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value
