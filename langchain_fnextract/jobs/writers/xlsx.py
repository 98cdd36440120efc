"""The XLSX output: a sheet of records, and a sheet for each nested list."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time
from decimal import Decimal
from itertools import count
from typing import IO, Any

from ...errors import DocumentError, import_extra
from ...results.child_tables import ChildTables
from ...results.columns import Column, build_metadata_column, parse_value
from ...results.serialized import format_text
from ...results.table import Row, Table
from ..json_lines import VERSION
from . import ResultReader

_MAX_ROW_COUNT = 1_048_575  # below the header
_MAX_COLUMN_COUNT = 16_384
_MAX_CELL_LENGTH = 32_767
_MAX_TITLE_LENGTH = 31
_MAX_SIGNIFICANT_DIGITS = 15
_MAX_DECIMAL_PLACES = 30
_MIN_DATE = date(1900, 3, 1)  # spreadsheets disagree about the serial numbers of earlier days
_MIN_WIDTHS = {"decimal": 16, "number": 12, "integer": 10, "date": 10, "datetime": 19}
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_NOT_IN_TITLE = re.compile(r"[\x00-\x1f\\/*?:\[\]']")


def write_xlsx(read_results: ResultReader, json_schema: dict[str, Any], file: IO[bytes]) -> None:
    table = Table(json_schema, read_results())
    child_tables = ChildTables(table.root_type, read_results())
    columns = table.columns
    if child_tables.tables:
        id_column = build_metadata_column("_id")
        id_column.max_text_length = columns[0].max_text_length + 8
        columns.append(id_column)

    workbook = import_extra("openpyxl", "tables").Workbook(write_only=True)
    workbook.properties.version = str(VERSION)
    records = _SheetWriter(workbook, "Records", columns)
    children = {child: _SheetWriter(workbook, child.name, child.column_set) for child in child_tables.tables}
    for result in read_results():
        for row in table.iter_rows(result):
            records.append_row(row)
        for child, row in child_tables.iter_rows(result):
            children[child].append_row(row)
    workbook.save(file)


class _SheetWriter:
    """Writes one table. Excess rows continue in another sheet, and long text in the next columns."""

    def __init__(self, workbook: Any, title: str, columns: Iterable[Column]) -> None:
        self._workbook, self._title = workbook, title
        self._cell_class = import_extra("openpyxl.cell", "tables").WriteOnlyCell
        # Each has a table column, its type, and the offset in its text at which this sheet column starts.
        self._sheet_columns = [
            (column, column.value_type, offset)
            for column in columns
            for offset in range(0, max(column.max_text_length, 1), _MAX_CELL_LENGTH)
        ]
        if len(self._sheet_columns) > _MAX_COLUMN_COUNT:
            raise DocumentError(
                f"The sheet {title!r} needs {len(self._sheet_columns):,} columns, and XLSX holds "
                f"{_MAX_COLUMN_COUNT:,}. Write .jsonl, .csv or .parquet under the same name, "
                "which repeats no request."
            )
        self._start_sheet()

    def append_row(self, row: Row) -> None:
        if self._row_count == _MAX_ROW_COUNT:
            self._start_sheet()
        self._row_count += 1
        cells = [
            self._build_cell(row.get(column.name), value_type, offset)
            for column, value_type, offset in self._sheet_columns
        ]
        self._sheet.append(cells)

    def _start_sheet(self) -> None:
        self._sheet = self._workbook.create_sheet(self._choose_title())
        self._sheet.freeze_panes = "A2"
        self._row_count = 0
        get_letter = import_extra("openpyxl.utils", "tables").get_column_letter
        header = []
        for number, (column, value_type, offset) in enumerate(self._sheet_columns, 1):
            width = max(column.max_text_length, len(column.name), _MIN_WIDTHS.get(value_type, 0))
            self._sheet.column_dimensions[get_letter(number)].width = min(width + 2, 50)
            name = f"{column.name} ({offset // _MAX_CELL_LENGTH + 1})" if offset else column.name
            header.append(self._build_text_cell(name[:_MAX_CELL_LENGTH]))
        self._sheet.append(header)

    def _choose_title(self) -> str:
        # Excel reserves the title "History".
        used_titles = {"history", *map(str.casefold, self._workbook.sheetnames)}
        base = _NOT_IN_TITLE.sub("_", self._title) or "value"
        suffixes = (f" {number}" if number > 1 else "" for number in count(1))
        titles = (base[-(_MAX_TITLE_LENGTH - len(suffix)) :] + suffix for suffix in suffixes)
        return next(title for title in titles if title.casefold() not in used_titles)

    def _build_cell(self, value: Any, value_type: str, offset: int) -> Any:
        """Return a typed cell if one holds `value` exactly, or else a text cell that starts at `offset`."""
        if value is None:
            return None
        typed_cell = None if offset else self._build_typed_cell(parse_value(value, value_type))
        if typed_cell is not None:
            return typed_cell
        text = format_text(value)[offset : offset + _MAX_CELL_LENGTH]
        return self._build_text_cell(text) if text or not offset else None

    def _build_typed_cell(self, value: Any) -> Any:
        """Return a boolean, date or number cell, or None if that type would round or shift `value`."""
        if isinstance(value, bool) or (isinstance(value, date | time) and _fits_date_cell(value)):
            return value
        if isinstance(value, int | Decimal) and _fits_number_cell(Decimal(value)):
            return self._build_decimal_cell(value) if isinstance(value, Decimal) else value
        if isinstance(value, float):
            return self._build_number_cell(repr(value))
        return None

    def _build_number_cell(self, digits: str) -> Any:
        cell = self._cell_class(self._sheet, digits)  # as text, because openpyxl writes 16 digits at most
        cell.data_type = "n"
        return cell

    def _build_decimal_cell(self, number: Decimal) -> Any:
        cell = self._build_number_cell(format(number, "f"))
        decimal_places = -int(number.as_tuple().exponent)
        cell.number_format = f"0.{'0' * decimal_places}" if decimal_places > 0 else "0"
        return cell

    def _build_text_cell(self, text: str) -> Any:
        cell = self._cell_class(self._sheet)
        # Set directly: openpyxl would take "=1" for a formula, and truncate the escaped text.
        cell._value = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
        cell.data_type = "s"
        return cell


def _fits_number_cell(number: Decimal) -> bool:
    _, digits, exponent = number.as_tuple()
    digit_count = len(digits) + max(int(exponent), 0)
    return digit_count <= _MAX_SIGNIFICANT_DIGITS and -int(exponent) <= _MAX_DECIMAL_PLACES


def _fits_date_cell(value: date | time) -> bool:
    """Return whether a date cell, which has no time zone or fractional seconds, holds `value` exactly."""
    if isinstance(value, datetime | time) and (value.tzinfo or value.microsecond):
        return False
    if isinstance(value, time):
        return True
    return (value.date() if isinstance(value, datetime) else value) >= _MIN_DATE
