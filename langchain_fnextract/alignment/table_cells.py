"""Corrections of assigned spans by the rows and columns that the other records have."""

from bisect import bisect_left
from collections import Counter, defaultdict

from ..text.columns import Cell, ColumnIndex
from ..text.placeholders import is_placeholder
from .evidence import Span
from .mentions import Mentions
from .records import Path, Record, strip_indexes
from .segments import SegmentIndex

_MIN_COLUMN_SHARE = 0.75  # Below this, a field has no single column, as in a table of one record a cell.
_MAX_ROW_MENTION_COUNT = 50

_Votes = dict[tuple[Path, int, int | None], Counter[int]]  # by field, column count, and table or None


def move_to_field_columns(
    text: str, records: list[Record], mentions: Mentions, spans: dict[Path, Span | None]
) -> None:
    """Where several cells of its row have a value of `records`, give it the column of its field."""
    columns = ColumnIndex(text)
    candidates: dict[Path, tuple[Cell, dict[int, Span]]] = {}
    for record in records:
        for path, value in zip(record.paths, record.values, strict=True):
            span = spans[path]
            if span and len(mentions[value]) > 1 and (cell := columns.find_cell(span.start)):
                spans_by_column = _index_row_mentions(columns, cell, mentions[value])
                if len(spans_by_column) > 1:
                    candidates[path] = cell, spans_by_column
    if candidates:
        votes = _count_columns(
            columns, {path: span for path, span in spans.items() if path not in candidates}
        )
        _move_spans(candidates, votes, spans)


def _index_row_mentions(columns: ColumnIndex, row: Cell, spans: list[Span]) -> dict[int, Span]:
    first, last = bisect_left(spans, (row.row_start,)), bisect_left(spans, (row.row_end,))
    if not 1 < last - first <= _MAX_ROW_MENTION_COUNT:
        return {}
    return {cell.column: span for span in spans[first:last] if (cell := columns.find_cell(span.start))}


def _count_columns(columns: ColumnIndex, spans: dict[Path, Span | None]) -> _Votes:
    votes: _Votes = defaultdict(Counter)
    for path, span in spans.items():
        if span and (cell := columns.find_cell(span.start)):
            field = strip_indexes(path)
            for table in (cell.table_start, None):
                votes[field, cell.column_count, table][cell.column] += 1
    return votes


def _find_field_column(votes: _Votes, field: Path, cell: Cell) -> int | None:
    """Return the usual column of `field` in the table of `cell`, or else in tables of the same width."""
    counts = votes[field, cell.column_count, cell.table_start] or votes[field, cell.column_count, None]
    return next(
        (column for column, count in counts.items() if count >= _MIN_COLUMN_SHARE * counts.total()), None
    )


def _move_spans(
    candidates: dict[Path, tuple[Cell, dict[int, Span]]], votes: _Votes, spans: dict[Path, Span | None]
) -> None:
    paths_by_span = {spans[path]: path for path in candidates}
    for path, (cell, spans_by_column) in candidates.items():
        field, current_span = strip_indexes(path), spans[path]
        column = _find_field_column(votes, field, cell)
        if column not in spans_by_column or (target_span := spans_by_column[column]) == current_span:
            continue
        owner_path = paths_by_span.get(target_span)
        if owner_path and strip_indexes(owner_path) == field:
            continue
        spans[path], paths_by_span[target_span] = target_span, path
        if owner_path and current_span in candidates[owner_path][1].values():
            spans[owner_path], paths_by_span[current_span] = current_span, owner_path


def drop_foreign_placeholders(
    segments: SegmentIndex, records: list[Record], spans: dict[Path, Span | None]
) -> None:
    """Remove the span of each placeholder such as "N/A" that is in a row or sentence of other records."""
    owners: dict[tuple[int, int], set[int]] = defaultdict(set)  # the indexes of each segment's records
    placeholders = []
    for index, record in enumerate(records):
        for path, value in zip(record.paths, record.values, strict=True):
            if span := spans[path]:
                if is_placeholder(value):
                    placeholders.append((index, path, segments.get_bounds(span.start)))
                else:
                    owners[segments.get_bounds(span.start)].add(index)
    for index, path, bounds in placeholders:
        if len(records[index].values) > 1 and owners[bounds] and index not in owners[bounds]:
            spans[path] = None
