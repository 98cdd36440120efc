"""Render the rows of a spreadsheet or CSV file as titles and tables."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..inline import format_heading, link_footnotes
from ..limits import ExpansionBudget
from ..omissions import Omission
from ..tables import (
    ColumnSpan,
    Rows,
    count_filled_cells,
    drop_empty_rows_and_columns,
    has_group_headings,
    has_number,
    is_number,
    render_table,
    to_dense_rows,
)

_MAX_PADDING_CELLS = 10_000


class CellRange(NamedTuple):
    """Half-open ranges of rows and columns."""

    top: int
    bottom: int
    left: int
    right: int


@dataclass
class Sheet:
    """`rows` holds the non-empty cells by row and column. `notes` is the text outside the grid."""

    title: str
    rows: dict[int, dict[int, str]] = field(default_factory=dict)
    merged_ranges: list[CellRange] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def render_worksheet(sheet: Sheet, budget: ExpansionBudget, omissions: set[Omission]) -> str:
    """Return the visible cells under the sheet's title, or "". Hidden cells are added to `omissions`."""
    sparse_rows, spans = _collect_visible_cells(sheet, budget, omissions)
    blocks = [render_rows(to_dense_rows(sparse_rows, budget, spans), budget), *sheet.notes]
    text = "\n\n".join(filter(None, blocks))
    return f"{format_heading(sheet.title, 1)}\n\n{link_footnotes(text)}" if text else ""


def _collect_visible_cells(
    sheet: Sheet, budget: ExpansionBudget, omissions: set[Omission]
) -> tuple[list[dict[int, str]], list[ColumnSpan]]:
    """Return the cells of each visible row by column, and the column spans of the merged ones."""
    span_ends = _repeat_merged_cells(sheet, budget)
    sparse_rows: list[dict[int, str]] = []
    spans: list[ColumnSpan] = []
    for row_number, cells in sorted(sheet.rows.items()):
        if row_number in sheet.hidden_rows or not sheet.hidden_columns.isdisjoint(cells):
            omissions.add(Omission.HIDDEN_CELLS)
            cells = {column: text for column, text in cells.items() if column not in sheet.hidden_columns}
        if row_number - 1 not in sheet.rows and row_number - 1 not in sheet.hidden_rows:
            sparse_rows.append({})  # a blank row may separate two tables
        if row_number not in sheet.hidden_rows:
            spans += [
                ColumnSpan(len(sparse_rows), start, end) for start, end in span_ends.get(row_number, ())
            ]
            sparse_rows.append(cells)
    return sparse_rows, spans


def _repeat_merged_cells(sheet: Sheet, budget: ExpansionBudget) -> dict[int, list[tuple[int, int]]]:
    """Repeat each merged cell in the non-empty rows that it covers, and return the column spans by row."""
    row_numbers = sorted(sheet.rows)
    spans: dict[int, list[tuple[int, int]]] = {}
    for top, bottom, left, right in sheet.merged_ranges:
        if text := sheet.rows.get(top, {}).get(left):
            covered_numbers = row_numbers[bisect_left(row_numbers, top) : bisect_left(row_numbers, bottom)]
            budget.add_cells(len(covered_numbers), text)
            columns = range(left, min(right, left + len(sheet.hidden_columns) + 1))
            left = next((column for column in columns if column not in sheet.hidden_columns), left)
            for number in covered_numbers:
                sheet.rows[number][left] = text
            if right > left + 1:
                spans.setdefault(top, []).append((left, right))
    return spans


def render_rows(rows: Rows, budget: ExpansionBudget) -> str:
    """Return `rows` as titles and tables. If padding would outweigh the cells, each row keeps its length."""
    if _needs_excessive_padding(rows):
        filled_rows = [row for row in rows if any(row)]
        return render_table(filled_rows) if filled_rows else ""
    tables = (drop_empty_rows_and_columns(table, budget) for table in _split_into_tables(rows))
    return "\n\n".join(block for table in tables if table for block in _render_blocks(table, budget))


def _needs_excessive_padding(rows: Rows) -> bool:
    lengths = [len(row) for row in rows if row]
    return max(lengths, default=0) * len(lengths) > _MAX_PADDING_CELLS + 4 * sum(lengths)


def _split_into_tables(rows: Rows) -> Iterator[Rows]:
    """Start a new table where, after a blank row, a column of numbers has text and no cell is a number."""
    start, blank_index = 0, None
    previous_row: list[str] = []
    for index, row in enumerate(rows):
        filled_count = count_filled_cells(row)
        if not filled_count and blank_index is None:
            blank_index = index
        elif filled_count > 1:
            if blank_index is not None and not has_number(row) and _has_label_for_number(row, previous_row):
                yield rows[start:blank_index]
                start = blank_index
            blank_index, previous_row = None, row
    yield rows[start:]


def _has_label_for_number(row: list[str], other_row: list[str]) -> bool:
    """Return whether `row` has non-numeric text in a column where `other_row` has a number."""
    pairs = zip(row, other_row, strict=False)
    return any(cell and not is_number(cell) and is_number(other_cell) for cell, other_cell in pairs)


def _render_blocks(rows: Rows, budget: ExpansionBudget) -> Iterator[str]:
    """Yield each title row as a line, then the table, and then each footnote as a line."""
    filled_counts = [count_filled_cells(row) for row in rows[:50]]
    title_count = next(index for index, count in enumerate(filled_counts) if 2 * count > max(filled_counts))
    end = len(rows)
    while end > title_count + 1 and _is_footnote_row(rows[end - 1]):
        end -= 1
    yield from (" ".join(filter(None, row)) for row in rows[:title_count])
    yield _render_sheet_table(drop_empty_rows_and_columns(rows[title_count:end], budget))
    yield from ("".join(row) for row in rows[end:])


def _is_footnote_row(row: list[str]) -> bool:
    return count_filled_cells(row) == 1 and "".join(row)[0] in "¹²³⁴⁵⁶⁷⁸⁹"


def _render_sheet_table(rows: Rows) -> str:
    # Merged cells leave gaps in a row of group names, and the columns' own names are in the next row.
    has_gaps = not all(rows[0]) and list(map(has_number, rows[:3])) == [False, False, True]
    if has_gaps or has_group_headings(rows[:3]):
        return render_table(rows, header_row_count=2)
    if not has_number(rows[0]) or (len(rows) > 1 and _has_label_for_number(rows[0], rows[1])):
        return render_table(rows, header_row_count=1)
    return render_table(rows)
