"""Render a page's phrases as text."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ..document import Document
from ..positions import Point, WordPositions
from ..tables import Rows, has_number, is_header_row, render_row, render_table
from .aligned_tables import detect_aligned_tables, find_overlapping_columns
from .boxes import (
    Box,
    Interval,
    Line,
    Phrase,
    Ruling,
    TableBox,
    group_into_lines,
    has_wide_gap,
    measure_overlap,
)
from .columns import continues_sentence, select_phrases, split_into_regions
from .ruled_tables import extract_ruled_tables
from .word_offsets import add_table_words, add_words

_MAX_MARGIN_LINE_COUNT = 3  # the lines of a page header or footer

_Block = tuple[str, str, Line | TableBox]  # the separator before a text, the text and its source


class PageRenderer:
    """Renders consecutive pages. A table that ends one page may continue on the next without a header."""

    def __init__(self) -> None:
        self._last_table: TableBox | None = None

    def render_page(
        self,
        phrases: list[Phrase],
        axes: tuple[Point, ...],
        horizontal: Sequence[Ruling] = (),
        vertical: Sequence[Ruling] = (),
    ) -> Document:
        """Return the text of `phrases` in reading order, with their positions on a page that has `axes`.

        `horizontal` and `vertical` are rulings.
        """
        tables, phrases = extract_ruled_tables(phrases, horizontal, vertical)
        open_table, self._last_table = self._last_table, None
        blocks: list[_Block] = []
        lines_since_table = 0
        for region in split_into_regions([*tables, *phrases]):
            line_above: Line | None = None
            for item in _iter_lines_and_tables(region):
                may_continue = lines_since_table <= _MAX_MARGIN_LINE_COUNT
                if open_table and may_continue and (rows := _match_continuation_rows(item, open_table)):
                    blocks.append(("\n\n", "\n".join(map(render_row, rows)), item))
                    self._last_table, open_table = open_table, None
                    line_above, lines_since_table = None, 0
                elif isinstance(item, TableBox):
                    blocks.append(("\n\n", render_table(item.rows), item))
                    self._last_table = item
                    line_above, lines_since_table = None, 0
                    if len(item.rows) != 1:
                        open_table = None
                else:
                    blocks.append((_select_line_separator(line_above, item), _render_line(item), item))
                    line_above, lines_since_table = item, lines_since_table + 1
        if lines_since_table > _MAX_MARGIN_LINE_COUNT:
            self._last_table = None
        return _join_blocks(blocks, axes)


def _join_blocks(blocks: list[_Block], axes: tuple[Point, ...]) -> Document:
    page_text, values = "", array("f")
    for separator, text, source in blocks:
        page_text += separator if page_text else ""
        if isinstance(source, TableBox):
            add_table_words(values, source, text, len(page_text))
        else:
            add_words(values, source, text, len(page_text))
        page_text += text
    return Document(page_text, positions=[WordPositions(0, values, axes)])


def _iter_lines_and_tables(region: Sequence[Box]) -> Iterator[Line | TableBox]:
    phrases = select_phrases(region)
    for table in sorted((box for box in region if isinstance(box, TableBox)), key=lambda table: table.top):
        phrases_above = [phrase for phrase in phrases if phrase.center_y < table.center_y]
        yield from detect_aligned_tables(group_into_lines(phrases_above))
        yield table
        phrases = [phrase for phrase in phrases if phrase.center_y >= table.center_y]
    yield from detect_aligned_tables(group_into_lines(phrases))


def _select_line_separator(line_above: Line | None, line: Line) -> str:
    """Return one line break if `line` is in the same paragraph as `line_above`, and otherwise two."""
    if line_above is None:
        return "\n\n"
    gap = (line[0].top - line_above[0].bottom) / line[0].height
    is_mid_sentence = line_above[-1].text[-1] not in ".。!?:：" and continues_sentence(
        line_above[-1].text, line[0].text
    )
    max_gap = 2 if is_mid_sentence else 0.7
    return "\n" if gap < max_gap else "\n\n"


def _render_line(line: Line) -> str:
    text = line[0].text
    for previous_phrase, phrase in pairwise(line):
        text += ("   " if has_wide_gap([previous_phrase, phrase]) else " ") + phrase.text
    return text


def _match_continuation_rows(item: Line | TableBox, table: TableBox) -> Rows | None:
    """Return the rows of `item` in the columns of `table`, or None if it doesn't continue that table."""
    if isinstance(item, TableBox):
        columns, rows = item.columns, item.rows
    elif len(item) == len(table.columns):
        columns, rows = [phrase.x_interval for phrase in item], [[phrase.text for phrase in item]]
    else:
        return None
    if rows[0] in table.rows[:1] or (all(map(has_number, table.rows[-2:])) and is_header_row(rows[0])):
        return None
    if isinstance(item, TableBox) and _have_equal_spacing(columns, table.columns):
        return rows
    return _map_rows_to_columns(rows, columns, table.columns)


def _have_equal_spacing(columns: list[Interval], other_columns: list[Interval]) -> bool:
    """Return whether the columns align relative to their first. Facing pages have different margins."""
    shift = other_columns[0][0] - columns[0][0]
    return len(columns) == len(other_columns) and all(
        measure_overlap((left + shift, right + shift), other_column) > 0
        for (left, right), other_column in zip(columns, other_columns, strict=True)
    )


def _map_rows_to_columns(rows: Rows, columns: list[Interval], target_columns: list[Interval]) -> Rows | None:
    """Move each cell to the target column that it overlaps. Return None unless that is one to one."""
    mapped_rows = [[""] * len(target_columns) for _ in rows]
    used_indexes = set()
    for source_index, column in enumerate(columns):
        indexes = find_overlapping_columns(target_columns, column, min_overlap=3)
        if len(indexes) != 1 or indexes[0] in used_indexes:
            return None
        used_indexes.add(indexes[0])
        for row, mapped_row in zip(rows, mapped_rows, strict=True):
            mapped_row[indexes[0]] = row[source_index]
    return mapped_rows
