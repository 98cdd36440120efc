"""Render rows of cells as a Markdown table, and decide which rows are its header."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from .limits import ExpansionBudget

_NUMBER = re.compile(r"\W{0,3}\d[\d\s.,:/%()+-]*\W{0,2}|[A-Z#-]{1,8}\d{5}[\w-]*")
_YEAR = re.compile(r"(19|20)\d\d")
# A line break between two numbers, unless the second is the time that goes with a date.
_BREAK_BETWEEN_NUMBERS = re.compile(r"(?<=[\d%€])[^\S\n]*+\n\s*+(?=[-−+($€£¥]{0,2}\d(?!\d?:\d\d))")
_NUMBER_PREFIXES = frozenset(["$", "€", "£", "¥", "₹", "US$", "(", "$(", "$ ("])
_NUMBER_SUFFIXES = frozenset([")", "%", ")%", "%)"])
_AFFIXES = _NUMBER_PREFIXES | _NUMBER_SUFFIXES
_MAX_HEADER_CELL_LENGTH = 100

Rows = list[list[str]]


class ColumnSpan(NamedTuple):
    """A cell that covers the columns from `start` up to `end`."""

    row_index: int
    start: int
    end: int


def render_row(cells: Sequence[str]) -> str:
    """Render one row. The lines of a cell are joined by a space or, between numbers, by a semicolon."""
    if "\n" in "".join(cells):
        cells = [_BREAK_BETWEEN_NUMBERS.sub("; ", cell) for cell in cells]
    return "| " + " | ".join([" ".join(cell.split()).replace("|", "\\|") for cell in cells]) + " |"


def render_table(rows: Rows, header_row_count: int | None = None) -> str:
    """Render `rows` of equal length, inferring `header_row_count` if it is None.

    A table without a header gets no delimiter row, so that chunks don't repeat a record as its header.
    """
    if header_row_count is None:
        first_index = next((index for index, row in enumerate(rows[:3]) if len(set(row) - {""}) > 1), 0)
        header_row_count = first_index + 1 if is_header_row(rows[first_index]) else 0
        if has_group_headings(rows[first_index : first_index + 3]):
            header_row_count = first_index + 2
    lines = [render_row(row) for row in rows]
    if header_row_count:
        lines.insert(header_row_count, "|" + "---|" * len(rows[0]))
    return "\n".join(lines)


def drop_empty_rows_and_columns(rows: Rows, budget: ExpansionBudget) -> Rows:
    """Return the rows and columns that contain text, padded to equal length."""
    rows = [row for row in rows if any(row)]
    columns = sorted({column for row in rows for column, cell in enumerate(row) if cell})
    budget.add_cells(sum(max(len(columns) - len(row), 0) for row in rows))
    return [[row[column] if column < len(row) else "" for column in columns] for row in rows]


def to_dense_rows(
    sparse_rows: Sequence[dict[int, str]],
    budget: ExpansionBudget,
    spans: Iterable[ColumnSpan] = (),
    header_row_count: int = 0,
) -> Rows:
    """Convert rows of non-empty cells by column index to lists, without the columns that no row uses.

    A number that is split over cells is joined, and a heading in `spans` is repeated above each of its
    columns. Both modify `sparse_rows`.
    """
    _join_split_numbers(sparse_rows)
    columns = sorted({column for row in sparse_rows for column in row})
    budget.add_cells(sum(len(columns) - len(row) for row in sparse_rows if row))
    _repeat_group_headings(sparse_rows, columns, spans, header_row_count, budget)
    return [[row.get(column, "") for column in columns] if row else [] for row in sparse_rows]


def _repeat_group_headings(
    sparse_rows: Sequence[dict[int, str]],
    columns: list[int],
    spans: Iterable[ColumnSpan],
    header_row_count: int,
    budget: ExpansionBudget,
) -> None:
    """Copy each span that is in a header row, or above several labels, to the `columns` that it covers."""
    label_rows: dict[int, bool] = {}
    for row_index, start, end in spans:
        row = sparse_rows[row_index]
        covered_columns = columns[bisect_left(columns, start) : bisect_left(columns, end)]
        if start not in row or len(covered_columns) < 2:
            continue
        if row_index not in label_rows:
            is_title = len(row) == 1 and start == columns[0]
            label_rows[row_index] = not is_title and _are_label_rows(sparse_rows, row_index)
        is_group_heading = (
            label_rows[row_index] and len(sparse_rows[row_index + 1].keys() & covered_columns) > 1
        )
        if row_index < header_row_count or is_group_heading:
            budget.add_cells(len(covered_columns), row[start])
            row |= dict.fromkeys(covered_columns, row[start]) | row


def _are_label_rows(sparse_rows: Sequence[dict[int, str]], index: int) -> bool:
    """Return whether the row at `index` and the next one have no numbers other than years."""
    pair = sparse_rows[index : index + 2]
    return len(pair) == 2 and all(are_labels(row.values()) for row in pair)


def _join_split_numbers(rows: Sequence[dict[int, str]]) -> None:
    """Merge the columns in which a financial table aligns currency signs and closing parentheses."""
    pairs = _find_split_columns(rows)
    if not pairs:
        return
    rows_by_column: dict[int, list[dict[int, str]]] = {}
    for row in rows:
        for column in row:
            rows_by_column.setdefault(column, []).append(row)
    for left, right in sorted(pairs, key=lambda pair: (-pair[1], -pair[0])):
        source_rows = [row for row in rows_by_column[right] if right in row]
        # Columns that each have a heading or value in one row are separate columns.
        if all(_is_split_number(row[left], row[right]) for row in source_rows if left in row):
            rows_by_column[left] += _merge_columns(source_rows, left, right)


def _find_split_columns(rows: Sequence[dict[int, str]]) -> set[tuple[int, int]]:
    """Return each pair of columns that hold the two parts of a number in some row."""
    return {
        (left, right)
        for row in rows
        if not _AFFIXES.isdisjoint(row.values())
        for left, right in pairwise(sorted(row))
        if _is_split_number(row[left], row[right])
    }


def _merge_columns(rows: list[dict[int, str]], left: int, right: int) -> list[dict[int, str]]:
    """Append each cell in column `right` to that in `left`, and return the rows that gained a `left` cell."""
    extended_rows = []
    for row in rows:
        if left in row:
            row[left] += row.pop(right)
        elif row[right] not in _NUMBER_SUFFIXES and right - left == 1:
            row[left] = row.pop(right)
            extended_rows.append(row)
    return extended_rows


def _is_split_number(left: str, right: str) -> bool:
    if left in _NUMBER_PREFIXES:
        return is_number(right) or right in ("-", "–", "—")
    return right in _NUMBER_SUFFIXES and is_number(left)


def has_group_headings(rows: Rows) -> bool:
    """Return whether the first row repeats a heading above different labels, which are also headings.

    They are if one repeats a cell beside or above it, or if numbers follow.
    """
    if len(rows) < 3 or not (are_labels(rows[0]) and is_header_row(rows[1])):
        return False
    columns = list(zip(rows[0], rows[1], strict=False))
    if not _has_spanning_heading(columns):
        return False
    labels = list(filter(None, rows[1]))
    has_repeats = len(set(labels)) < len(labels) or any(upper == lower for upper, lower in columns)
    return has_repeats or has_number(rows[2])


def _has_spanning_heading(columns: list[tuple[str, str]]) -> bool:
    """Return whether two adjacent `columns`, each a heading and a label, differ only in their labels."""
    return any(
        heading and heading == next_heading and label != next_label
        for (heading, label), (next_heading, next_label) in pairwise(columns)
    )


def are_labels(cells: Iterable[str]) -> bool:
    return all(_YEAR.fullmatch(cell) or not is_number(cell) for cell in cells)


def is_layout_table(rows: Rows) -> bool:
    """Return whether the table only positions content: it has one column, or a few rows of long passages."""
    has_article = len(rows) <= 3 and any(len(cell) > 1000 and "\n" in cell for row in rows for cell in row)
    return not rows or len(rows[0]) < 2 or has_article


def is_number(text: str) -> bool:
    """Return whether `text` is an amount, date, time or reference number, as a body cell often is."""
    return _NUMBER.fullmatch(text) is not None


def has_number(cells: Iterable[str]) -> bool:
    return any(map(is_number, cells))


def count_filled_cells(cells: Iterable[str]) -> int:
    return sum(map(bool, cells))


def is_header_row(row: Sequence[str]) -> bool:
    """Return whether most cells are filled, and only with short labels or a series of years."""
    numbers = [cell for cell in row if is_number(cell)]
    are_years = len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers))
    are_short = all(len(cell) <= _MAX_HEADER_CELL_LENGTH for cell in row)
    return 2 * count_filled_cells(row) > len(row) and are_short and (not numbers or are_years)
