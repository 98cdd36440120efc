"""Detect tables that have no rulings, from the alignment of their cells."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise

from ..tables import Rows, are_labels, count_filled_cells, has_group_headings, has_number, is_number
from .boxes import (
    Interval,
    Line,
    Phrase,
    TableBox,
    has_wide_gap,
    join_wrapped_lines,
    join_wrapped_rows,
    measure_overlap,
)

_MAX_LINES_BETWEEN_ROWS = 3  # section labels and wrapped cells between two full rows


def detect_aligned_tables(lines: list[Line]) -> Iterator[Line | TableBox]:
    """Yield `lines`, replacing each run that forms a table with that table."""
    start = 0
    while start < len(lines):
        if grouped_table := _detect_grouped_table(lines, start):
            table, start = grouped_table
            yield table
            continue
        end = _find_table_end(lines, start)
        if _is_table(lines[start:end]):
            yield _build_table(lines[start:end])
            start = end
        else:
            yield lines[start]
            start += 1


def _detect_grouped_table(lines: list[Line], start: int) -> tuple[TableBox, int] | None:
    """Return the table whose group headings are the line at `start`, and the index after its last line."""
    if start + 2 >= len(lines) or not 2 <= len(lines[start]) < len(lines[start + 1]) - 1:
        return None
    headings, header = lines[start : start + 2]
    is_close = header[0].top - headings[0].bottom < 1.5 * header[0].height
    if not is_close or not are_labels(phrase.text for phrase in headings + header):
        return None
    end = _find_table_end(lines, start + 1)
    if not _is_table(lines[start + 1 : end]):
        return None
    table = _build_table(lines[start + 1 : end])
    row = _assign_group_headings(headings, table.columns)
    if not has_group_headings([row, *table.rows[:2]]):
        return None
    _prepend_headings(table, row, headings)
    return table, end


def _prepend_headings(table: TableBox, row: list[str], headings: Line) -> None:
    """Insert `row` at the top of `table`, and add each of `headings` to the first column that it covers."""
    table.rows.insert(0, row)
    table.top = headings[0].top
    remaining_headings = deque(headings)
    for cell, phrases in zip(row, table.column_phrases, strict=True):
        if remaining_headings and cell == remaining_headings[0].text:
            phrases.insert(0, remaining_headings.popleft())


def _assign_group_headings(headings: Line, columns: list[Interval]) -> list[str]:
    """Return the heading above each column. The first column holds the row labels, and is in no group."""
    row = [""] * len(columns)
    if headings[0].left < columns[0][1]:
        row[0], headings = headings[0].text, headings[1:]
    group_size, remainder = divmod(len(columns) - 1, len(headings))
    groups = [range(1 + index * group_size, 1 + (index + 1) * group_size) for index in range(len(headings))]
    are_groups_equal = not remainder and all(
        measure_overlap(heading.x_interval, (columns[group[0] - 1][1], columns[group[-1]][1]))
        > heading.width / 2
        for heading, group in zip(headings, groups, strict=True)
    )
    for heading, group in zip(headings, groups, strict=True):
        for index in group if are_groups_equal else _find_columns_under(heading, columns):
            row[index] = join_wrapped_lines([row[index], heading.text])
    return row


def _find_columns_under(heading: Phrase, columns: list[Interval]) -> list[int]:
    """Return the columns that `heading` overlaps, or else the two on either side of it."""
    first_right = next(
        (index for index, (left, _) in enumerate(columns) if left >= heading.right), len(columns) - 1
    )
    return find_overlapping_columns(columns, heading.x_interval) or [max(first_right - 1, 0), first_right]


def find_overlapping_columns(columns: list[Interval], cell: Interval, min_overlap: float = 0) -> list[int]:
    """Return the indexes of the `columns` that share more than `min_overlap` points with `cell`."""
    return [index for index, column in enumerate(columns) if measure_overlap(column, cell) > min_overlap]


def _find_table_end(lines: list[Line], start: int) -> int:
    """Return the index after the last line that could be in a table that begins at `start`."""
    if len(lines[start]) < 2:
        return start
    end, widest_line, row_gap = start + 1, lines[start], 0.2
    for index in range(start + 1, len(lines)):
        line, phrase_above = lines[index], lines[index - 1][0]
        gap = (line[0].top - phrase_above.bottom) / phrase_above.height
        if gap > 2.5 or index - end > _MAX_LINES_BETWEEN_ROWS or _is_misaligned(line, widest_line):
            break
        if len(line) > 1:
            is_separated = index > end or gap > row_gap + 0.7
            if is_separated and _is_new_header(line, widest_line, lines[start:end]):
                break
            end, widest_line, row_gap = index + 1, max(line, widest_line, key=len), gap
        elif index == end and gap < 0.5 and _is_wrapped_cell(line[0], widest_line):
            end = index + 1
    return end


def _is_wrapped_cell(phrase: Phrase, row_line: Line) -> bool:
    """Return whether `phrase`, alone on its line, is right of the first column or starts in lower case."""
    return phrase.left > row_line[0].right or phrase.text[0].islower()


def _is_misaligned(line: Line, other_line: Line) -> bool:
    spanning_count = max(_count_spanning_phrases(line, other_line), _count_spanning_phrases(other_line, line))
    return 2 * spanning_count >= min(len(line), len(other_line))


def _count_spanning_phrases(line: Line, other_line: Line) -> int:
    """Count the phrases of `line` that horizontally overlap more than one phrase of `other_line`."""
    columns = [phrase.x_interval for phrase in other_line]
    return sum(len(find_overlapping_columns(columns, phrase.x_interval)) > 1 for phrase in line)


def _is_new_header(line: Line, widest_line: Line, table_lines: list[Line]) -> bool:
    """Return whether `line` has only labels, and either adds columns or follows rows of numbers."""
    if has_number(phrase.text for phrase in line):
        return False
    table_cells = (phrase.text for table_line in table_lines for phrase in table_line)
    return len(line) > len(widest_line) or (len(line) > 2 and has_number(table_cells))


def _is_table(lines: list[Line]) -> bool:
    """Return whether most rows have wide gaps or shared edges. Justified prose has narrow, unaligned gaps."""
    rows = [line for line in lines if len(line) > 1]
    if len(rows) < 2:
        return False
    if 2 * sum(map(has_wide_gap, rows)) > len(rows):
        return True
    aligned_count = sum(_have_shared_edge(upper, lower) for upper, lower in pairwise(rows))
    return 2 * aligned_count >= len(rows) and 2 * len(rows) > len(lines)


def _have_shared_edge(upper: Line, lower: Line) -> bool:
    if any(
        abs(phrase_above.left - phrase_below.left) < 1
        for phrase_above in upper[1:]
        for phrase_below in lower[1:]
    ):
        return True
    return any(
        abs(phrase_above.right - phrase_below.right) < 1
        for phrase_above in upper[:-1]
        for phrase_below in lower[:-1]
    )


def _find_columns(lines: list[Line]) -> list[Interval]:
    """Return the columns' extents, from the fullest rows first so that a spanning cell doesn't merge two."""
    columns: list[Interval] = []
    for line in sorted(lines, key=len, reverse=True):
        for phrase in line:
            indexes = find_overlapping_columns(columns, phrase.x_interval)
            if not indexes:
                columns.append(phrase.x_interval)
            elif len(indexes) == 1:
                left, right = columns[indexes[0]]
                columns[indexes[0]] = min(left, phrase.left), max(right, phrase.right)
    return sorted(columns)


def _build_table(lines: list[Line]) -> TableBox:
    columns = _find_columns(lines)
    rows: Rows = []
    column_phrases: list[list[Phrase]] = [[] for _ in columns]
    for index, line in enumerate(lines):
        row = [""] * len(columns)
        for phrase in line:
            column = min(find_overlapping_columns(columns, phrase.x_interval), default=0)
            row[column] = f"{row[column]} {phrase.text}".lstrip()
            column_phrases[column].append(phrase)
        if index and _continues_row(line, lines[index - 1][0], row, rows[-1]):
            rows[-1] = join_wrapped_rows(rows[-1], row)
        else:
            rows.append(row)
    _merge_offset_columns(columns, rows, column_phrases)
    return TableBox(
        columns[0][0], lines[0][0].top, columns[-1][1], lines[-1][0].bottom, columns, rows, column_phrases
    )


def _continues_row(line: Line, phrase_above: Phrase, row: list[str], row_above: list[str]) -> bool:
    """Return whether `line`, whose cells are `row`, holds only text that wrapped from `row_above`."""
    is_distant = line[0].top - phrase_above.bottom > 0.5 * phrase_above.height
    if is_distant or has_number(row) or len(line) >= count_filled_cells(row_above):
        return False
    if any(cell and (not upper or is_number(upper)) for cell, upper in zip(row, row_above, strict=True)):
        return False
    return (len(line) == 1 and not row[0]) or all(phrase.text[0].islower() for phrase in line)


def _merge_offset_columns(columns: list[Interval], rows: Rows, column_phrases: list[list[Phrase]]) -> None:
    """Merge a column that has only a header with an adjacent one that has only a body.

    A left-aligned header over right-aligned numbers is detected as two such columns.
    """
    index = 0
    while index + 1 < len(columns):
        is_header_first = _is_header_of(rows, index, index + 1)
        if is_header_first or (index > 0 and _is_header_of(rows, index + 1, index)):
            columns[index : index + 2] = [(columns[index][0], columns[index + 1][1])]
            left, right = column_phrases[index : index + 2]
            column_phrases[index : index + 2] = [left + right if is_header_first else right + left]
            for row in rows:
                row[index : index + 2] = [row[index] or row[index + 1]]
        index += 1


def _is_header_of(rows: Rows, header_column: int, body_column: int) -> bool:
    """Return whether `header_column` has only a header, and `body_column` only a body."""
    if not rows[0][header_column] or rows[0][body_column]:
        return False
    return any(row[body_column] for row in rows[1:]) and not any(row[header_column] for row in rows[1:])
