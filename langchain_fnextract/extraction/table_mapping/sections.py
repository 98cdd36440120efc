"""Finds the regular rows of long tables, and divides them into sections that have one context each."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import compress
from statistics import median_low

from ...documents import Document, MarkdownTable, TextRange
from ...documents.context import merge_ranges
from .conversions import is_blank

MIN_TABLE_ROW_COUNT = 40
_MIN_SECTION_ROW_COUNT = 6
_MAX_PRECEDING_LENGTH = 1000

_DIGIT = re.compile(r"\d")
_TOTAL_LABEL = re.compile(
    r"\b(?:(?:sub|sous)?total[es]?|(?:zwischen)?summe|gesamt\w*|итого|(?:carried|brought) forward)\b"
    r"|^(?:sum|average|mean)\b|[合总總小][计計]",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Section:
    """Rows with no heading, note or group row between them."""

    header: str
    notes: tuple[TextRange, ...]
    """The text before the table, and the group rows and notes that may be in force."""


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    start: int
    end: int
    cells: list[str]
    section: Section
    rows_above: tuple["Row", ...] = field(repr=False)
    """The last row that fills each of this row's blank cells. The model may carry their values down."""


def find_long_tables(document: Document) -> list[list[Row]]:
    """Return the regular rows of each long table. Tables with equal headers count as one."""
    groups: dict[str, list[MarkdownTable]] = {}
    for table in document.tables:
        groups.setdefault(table.header_text, []).append(table)
    long_groups = [
        tables
        for tables in groups.values()
        if sum(len(table.rows) for table in tables) >= MIN_TABLE_ROW_COUNT
    ]
    row_lists = [_list_regular_rows(document, tables) for tables in long_groups]
    return [rows for rows in row_lists if len(rows) >= MIN_TABLE_ROW_COUNT]


def _list_regular_rows(document: Document, tables: list[MarkdownTable]) -> list[Row]:
    """Return the rows that can be read without their neighbours.

    That excludes totals, notes and the row before each, which a wrapped cell may continue. It also excludes
    a section's first row, so that the model reads the preceding text together with a record.
    """
    text, first_table = document.text, tables[0]
    entries = list(_iter_rows_with_gaps(tables))
    cell_rows = [[text[start:end] for start, end in document.find_cells(entry[0])] for entry in entries]
    note_indexes = _find_note_rows(cell_rows, first_table.column_count)
    excluded_indexes = note_indexes | _find_total_rows(cell_rows)
    builder = _RowBuilder(document, first_table.header_text)
    rows = []
    for index, (row_range, gap) in enumerate(entries):
        has_gap = builder.add_gap(gap)
        if index in note_indexes:
            builder.add_note(row_range, cell_rows[index])
            continue
        row = builder.build_row(row_range, cell_rows[index])
        if not has_gap and index - 1 not in note_indexes and excluded_indexes.isdisjoint((index, index + 1)):
            rows.append(row)
    return _drop_short_sections(rows)


def _drop_short_sections(rows: list[Row]) -> list[Row]:
    row_counts = Counter(row.section for row in rows)
    return [row for row in rows if row_counts[row.section] >= _MIN_SECTION_ROW_COUNT]


class _RowBuilder:
    """Tracks the notes and filled cells that are in force, from a table's first row to its last."""

    def __init__(self, document: Document, header: str) -> None:
        self._document, self._header = document, header
        self._notes: dict[Hashable, TextRange] = {}
        self._last_filled: dict[int, Row] = {}
        self._section: Section | None = None

    def add_gap(self, gap: TextRange) -> bool:
        """Start a section if the text before a row is not blank or the row is the first, and say if so."""
        gap_text = self._document.text[gap.start : gap.end]
        if self._section and not gap_text.strip():
            return False
        is_page_break = bool(self._section) and "\f" in gap_text and "\n#" not in gap_text
        if not is_page_break:
            self._notes.clear()
        self._notes[is_page_break] = _limit_to_last_lines(self._document, gap)
        self._start_section()
        return True

    def add_note(self, row_range: TextRange, cells: list[str]) -> None:
        """Start a section with a note, which replaces the last one that fills the same columns."""
        self._notes[tuple(map(bool, cells))] = row_range
        self._start_section()

    def build_row(self, row_range: TextRange, cells: list[str]) -> Row:
        assert self._section
        filled_columns = {column for column, cell in enumerate(cells) if not is_blank(cell)}
        rows_above = tuple(row for column, row in self._last_filled.items() if column not in filled_columns)
        row = Row(*row_range, cells, self._section, rows_above)
        self._last_filled |= dict.fromkeys(filled_columns, row)
        return row

    def _start_section(self) -> None:
        notes = merge_ranges(self._document.text, self._notes.values())
        self._section = Section(self._header, notes)


def _iter_rows_with_gaps(tables: list[MarkdownTable]) -> Iterator[tuple[TextRange, TextRange]]:
    """Yield each row, and the text since the previous row without a header."""
    previous_end = 0
    for table in tables:
        for index, row in enumerate(table.rows):
            yield row, TextRange(previous_end, row.start if index else table.start)
            previous_end = row.end


def _find_total_rows(cell_rows: list[list[str]]) -> set[int]:
    """Return the indexes of the rows with a label such as "Total"."""
    return {index for index, cells in enumerate(cell_rows) if any(map(_TOTAL_LABEL.search, cells))}


def _find_note_rows(cell_rows: list[list[str]], column_count: int) -> set[int]:
    """Return the indexes of the group rows, notes, wrapped lines and new headers."""
    filled_counts = [sum(map(bool, cells)) for cells in cell_rows]
    has_digit = [any(map(_DIGIT.search, cells)) for cells in cell_rows]
    usual_count, expects_digit = median_low(filled_counts), 2 * sum(has_digit) > len(cell_rows)
    data_cells = {item for cells in compress(cell_rows, has_digit) for item in enumerate(cells)}
    note_indexes = set()
    for index, cells in enumerate(cell_rows):
        is_sparse = 2 * filled_counts[index] <= usual_count
        is_spanning = column_count > 1 and len(set(cells)) == 1
        # A row whose numbers are blank has the categories of other rows, unlike a header.
        is_header = expects_digit and not has_digit[index] and not _shares_cell(cells, data_cells)
        if len(cells) != column_count or is_sparse or is_spanning or is_header:
            note_indexes.add(index)
    return note_indexes


def _shares_cell(cells: list[str], data_cells: set[tuple[int, str]]) -> bool:
    return any(not is_blank(cell) and (column, cell) in data_cells for column, cell in enumerate(cells))


def _limit_to_last_lines(document: Document, gap: TextRange) -> TextRange:
    """Return the end of `gap`, without a part of a line or of another table."""
    min_start = gap.end - _MAX_PRECEDING_LENGTH
    if gap.start >= min_start:
        return gap
    table = document.find_table(min_start)
    if table and table.end <= gap.end:
        return TextRange(table.end, gap.end)
    return TextRange(document.text.find("\n", min_start, gap.end) + 1 or gap.end, gap.end)
