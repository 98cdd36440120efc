"""The table cell that contains an offset, in Markdown, CSV, TSV or space-aligned text."""

import io
import re
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

# Each delimiter, in order of precedence, with the pattern that shows a line to be a row, and the pattern that
# splits the row. A match in the latter's group is quoted or indentation, and separates nothing.
_ROW_MARKERS = {
    "|": re.compile(r"\|"),
    "\t": re.compile(r"\t(?<=\S\t)"),
    ";": re.compile(r";\S"),
    ",": re.compile(r",(?:(?<=[^\s\d],)\S|(?<=\d,)[^\s\d])"),
    "  ": re.compile(r"  (?<=[^\s.]  ) *\S"),
}
_SEPARATORS = {
    "|": re.compile(r"\|(?<!\\\|)"),
    "\t": re.compile(r"\t"),
    ";": re.compile(r'("[^"]*")|;'),
    ",": re.compile(r'("[^"]*")|,'),
    "  ": re.compile(r"(^ +)|  +(?=\S)"),
}


class Cell(NamedTuple):
    """A cell's position. A table is a run of lines with equal delimiter counts, and is named by its start."""

    table_start: int
    row_start: int
    row_end: int
    column: int
    column_count: int


class Row(NamedTuple):
    """A line without its line break. `delimiter_ends` are offsets from `start`."""

    start: int
    end: int
    table_start: int
    delimiter: str
    delimiter_ends: tuple[int, ...]


class ColumnIndex:
    """Maps offsets to cells. Unlike `documents.structure`, it needs no header and no Markdown."""

    def __init__(self, text: str) -> None:
        self._text = text

    def find_cell(self, offset: int) -> Cell | None:
        """Return the cell that contains `offset`, or None if its line has no delimiter."""
        index = bisect_right(self._row_starts, offset)
        if not index or offset >= (row := self.rows[index - 1]).end:
            return None
        column = bisect_right(row.delimiter_ends, offset - row.start)
        return Cell(row.table_start, row.start, row.end, column, len(row.delimiter_ends) + 1)

    @cached_property
    def _row_starts(self) -> list[int]:
        return [row.start for row in self.rows]

    @cached_property
    def rows(self) -> list[Row]:
        """The lines that have a delimiter, in order."""
        rows: list[Row] = []
        previous, end = None, 0
        for line in io.StringIO(self._text, newline=""):  # unlike `splitlines`, only at CR and LF
            start, end = end, end + len(line)
            if previous := _parse_row(line.rstrip("\r\n"), start, previous):
                rows.append(previous)
        return rows


def _parse_row(line: str, start: int, previous: Row | None) -> Row | None:
    """Return the row for the `line` at `start`, in the table of the `previous` line if it fits that."""
    if previous:
        ends = _find_delimiter_ends(previous.delimiter, line)
        if len(ends) == len(previous.delimiter_ends):
            return Row(start, start + len(line), previous.table_start, previous.delimiter, ends)
    for delimiter in _ROW_MARKERS:
        if delimiter in line and _ROW_MARKERS[delimiter].search(line):
            ends = _find_delimiter_ends(delimiter, line)
            return Row(start, start + len(line), start, delimiter, ends) if ends else None
    return None


def _find_delimiter_ends(delimiter: str, line: str) -> tuple[int, ...]:
    return tuple([match.end() for match in _SEPARATORS[delimiter].finditer(line) if not match.lastindex])
