"""Finds the rows that resemble those of the records, and gave no record."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import groupby
from operator import add

from ..records.fields import FieldIndex
from ..records.paths import truncate_before_index
from ..records.tree import Leaf, ObjectNode, iter_outer_lists, list_leaves
from ..schema import Path
from .aligned_records import FieldKey
from .bullets import find_omitted_items
from .layout import Layout, RecordGroup, find_identity_columns, is_subsequence
from .passages import BLANK, NUMBER, TEXT, Passages, classify_cell, is_summary_label, is_total_label

_NEGATIVE_SIGN = re.compile(r"[-−(]")
_MAX_AMOUNT_LENGTH = 40
_MAX_TRAILER_LENGTH = 5  # lines such as "Cash 20.00" below a receipt's items


def find_omitted_rows(layout: Layout, tree: ObjectNode, fields: FieldIndex) -> dict[int, Path]:
    """Return the passage index of each omitted row in order, with the path of the list that lacks it."""
    return dict(sorted((find_omitted_items(layout, tree) | _find_unused_rows(layout, tree, fields)).items()))


def _find_unused_rows(layout: Layout, tree: ObjectNode, fields: FieldIndex) -> dict[int, Path]:
    if not layout.groups:
        return {}
    unused_indexes = layout.rows.keys() - layout.record_indexes
    ragged_rows = dict(_iter_ragged_rows(layout))
    if not ragged_rows and all(_is_total(layout.find_cell_texts(index)) for index in unused_indexes):
        return {}
    uncovered: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index in sorted((unused_indexes | ragged_rows.keys()) - _find_covered_passages(layout, tree)):
        uncovered[ragged_rows.get(index) or layout.rows[index].table_key].append(index)
    omitted: dict[int, Path] = {}
    for group in sorted(_list_sole_groups(layout), key=lambda group: -len(group.records)):
        if group.table_key in uncovered and _has_record_rows(layout, group, tree):
            indexes = set(uncovered.pop(group.table_key))
            similar_indexes = _RowPattern(layout, group, fields).select_rows(
                sorted(indexes - ragged_rows.keys())
            )
            omitted |= dict.fromkeys([*similar_indexes, *(indexes & ragged_rows.keys())], group.list_path)
    return omitted


def _iter_ragged_rows(layout: Layout) -> Iterator[tuple[int, Hashable]]:
    """Yield each unused line that is like an adjacent row but for its cell count, with that row's key."""
    passages, rows = layout.passages, layout.rows
    table_keys = {group.table_key for group in layout.groups}
    for index in set(range(len(passages.starts))) - layout.record_indexes - layout.header_indexes:
        if index in rows and rows[index].table_key in table_keys:
            continue
        neighbors = [other for other in (index - 1, index + 1) if _are_adjacent_lines(passages, index, other)]
        row_indexes = [other for other in neighbors if other in rows and rows[other].table_key in table_keys]
        is_enclosed = sum(other in row_indexes or other in passages.tables for other in neighbors) == 2
        if row_indexes and _has_similar_types(passages, index, row_indexes[0], is_enclosed=is_enclosed):
            yield index, rows[row_indexes[0]].table_key


def _are_adjacent_lines(passages: Passages, index: int, other: int) -> bool:
    first, second = sorted((index, other))
    is_in_range = first >= 0 and second < len(passages.starts)
    return is_in_range and passages.text.count("\n", passages.ends[first], passages.starts[second]) == 1


def _has_similar_types(passages: Passages, index: int, row_index: int, *, is_enclosed: bool) -> bool:
    """Return whether the line at `index` has the row's cell types and more, or between rows, most of them."""
    delimiter = passages.tables[row_index].rows[0].delimiter if row_index in passages.tables else "  "
    cells, row_cells = (
        [cell.strip() for cell in passages.get_text(item).split(delimiter)] for item in (index, row_index)
    )
    types, row_types = (list(filter(None, map(classify_cell, items))) for items in (cells, row_cells))
    if min(len(types), len(row_types)) < 2 or is_summary_label(next(filter(None, cells))):
        return False
    if is_subsequence(row_types, types):
        return is_enclosed or (
            NUMBER in types and row_index in passages.tables and len(cells) > len(row_cells)
        )
    has_most_types = 2 * len(types) > len(row_types) and set(types) == set(row_types)
    return is_enclosed and has_most_types and is_subsequence(types, row_types)


def split_into_runs(indexes: list[int]) -> Iterator[list[int]]:
    """Yield each run of consecutive numbers in the sorted `indexes`."""
    for _, entries in groupby(enumerate(indexes), key=lambda entry: entry[1] - entry[0]):
        yield [index for _, index in entries]


def _list_sole_groups(layout: Layout) -> list[RecordGroup]:
    """Return the groups that may take every row of their table.

    Lists that share a table, or take one row each, select rows by label, as from a financial statement.
    """
    outer_paths: defaultdict[Hashable, set[Path]] = defaultdict(set)
    for group in layout.groups:
        outer_paths[group.table_key].add(truncate_before_index(group.list_path))
    has_one_list = len(set().union(*outer_paths.values())) == 1
    return [
        group
        for group in layout.groups
        if len(outer_paths[group.table_key]) == 1 and (has_one_list or _lists_rows(layout, group))
    ]


def _lists_rows(layout: Layout, group: RecordGroup) -> bool:
    """Return whether most fields have a fixed column, and a record has its own row, in any table."""
    records = [record for record in layout.records[group.list_path] if layout.get_block(record)]
    field_count = sum(counts.keys() != {None} for counts in group.column_counts.values())
    is_row_oriented = group.is_row_oriented and RecordGroup(group.list_path, None, records).is_row_oriented
    return 2 * len(group.columns) > field_count and is_row_oriented


def _has_record_rows(layout: Layout, group: RecordGroup, tree: ObjectNode) -> bool:
    """Return whether a row holds complete records, and not one value of a record that is a column."""
    first = group.records[0]
    if not isinstance(first.node, dict):  # Parallel lists would get out of step.
        return len(list(iter_outer_lists(tree))) == 1 and bool(group.columns)
    if first.passage_index not in layout.passages.tables:
        return True
    outside_count = sum(
        layout.passages.find_index(leaf.span.start) in layout.rows
        for _, leaf in _iter_outside_leaves(group)
        if leaf.span and not leaf.has_weak_span
    )
    inside_count = sum(counts.total() - counts[None] for counts in group.column_counts.values())
    return inside_count > max(2 * outside_count, 1)


def _iter_outside_leaves(group: RecordGroup) -> Iterator[tuple[FieldKey, Leaf]]:
    """Yield the key and leaf of each value whose span is outside its record's row."""
    for record in group.records:
        for key, column in record.columns.items():
            if column is None:
                yield key, record.leaves[key]


def _find_covered_passages(layout: Layout, tree: ObjectNode) -> set[int]:
    """Return the passages that gave a record or value. A value from the wrong row doesn't count."""
    misplaced = {
        leaf for group in layout.groups for key, leaf in _iter_outside_leaves(group) if key in group.columns
    }
    covered = {
        layout.passages.find_index(leaf.span.start)
        for leaf in list_leaves(tree)
        if leaf.span and not leaf.has_weak_span and leaf not in misplaced
    }
    first_index = min(layout.rows)
    for records in layout.records.values():
        index = first_index - 1
        for record in records:
            # A record without evidence, such as a translated one, is presumably from the next row.
            index = index + 1 if record.passage_index is None else record.passage_index
            covered.add(index)
    return covered


class _RowPattern:
    """What the rows of a group's records have in common."""

    def __init__(self, layout: Layout, group: RecordGroup, fields: FieldIndex) -> None:
        self._layout, self._record_indexes = layout, group.passage_indexes
        texts = list(map(layout.find_cell_texts, self._record_indexes))
        self._cell_types = [set(map(classify_cell, set(column))) for column in zip(*texts, strict=True)]
        columns = set().union(*group.column_counts.values())
        self._used_columns = sorted(column for column in columns if column is not None)
        self._last_indexes = {layout.rows[index].start_index: index for index in sorted(self._record_indexes)}
        identity_columns = find_identity_columns(group, group.records[0], fields)
        self._key_columns = identity_columns or self._used_columns
        self._keys = set(map(self._get_key, texts))
        # A model that lists distinct values rightly skips a row that differs only in an unused column.
        self._lists_distinct = bool(identity_columns) or (
            len(self._keys) == len(texts) and len(self._used_columns) < len(self._cell_types)
        )

    def select_rows(self, indexes: list[int]) -> Iterator[int]:
        """Yield those of the sorted `indexes` whose rows resemble the records' rows."""
        for run in split_into_runs(indexes):
            is_enclosed = {run[0] - 1, run[-1] + 1} <= self._record_indexes
            for index, cells in self._exclude_summaries(run, is_enclosed=is_enclosed).items():
                if self._lists_distinct and self._get_key(cells) in self._keys:
                    continue
                if index in self._layout.passages.tables:
                    is_similar = self._has_similar_cells(index, cells)
                else:
                    is_similar = is_enclosed or len(run) > _MAX_TRAILER_LENGTH or self._has_words(index)
                if is_similar:
                    yield index

    def _exclude_summaries(self, run: list[int], *, is_enclosed: bool) -> dict[int, list[str]]:
        """Return the cells of the rows that are no summaries. Between records, a summary needs a total."""
        rows = {index: self._layout.find_cell_texts(index) for index in run}
        needs_sum = is_enclosed and not any(map(_is_total, rows.values()))
        return {
            index: cells
            for index, cells in rows.items()
            if not is_summary_label(_get_label(cells)) or (needs_sum and not self._has_sum(index, cells))
        }

    def _has_sum(self, index: int, cells: list[str]) -> bool:
        """Return whether a cell is the sum of the cells directly above it, in rows that gave records."""
        amounts = list(map(_parse_digits, cells))
        sums = [0] * len(cells)
        block = self._layout.rows[index]
        while (index := index - 1) in self._record_indexes and self._layout.rows[index] == block:
            sums = list(map(add, sums, map(_parse_digits, self._layout.find_cell_texts(index))))
            if any(amount and amount == total for amount, total in zip(amounts, sums, strict=True)):
                return True
        return False

    def _get_key(self, cells: list[str]) -> tuple[str, ...]:
        return tuple(cells[column].casefold() for column in self._key_columns)

    def _has_similar_cells(self, index: int, cells: list[str]) -> bool:
        columns = list(zip(map(classify_cell, cells), self._cell_types, strict=True))
        if _is_title(columns):
            return False
        unusual_types = {
            column: cell_type
            for column, (cell_type, usual_types) in enumerate(columns)
            if cell_type not in usual_types
        }
        is_trailing = index > self._last_indexes.get(self._layout.rows[index].start_index, -1)
        if is_trailing and BLANK in unusual_types.values():
            return False  # such as "Shipping" below an invoice's lines
        return 2 * len(unusual_types.keys() & self._used_columns) < len(self._used_columns)

    def _has_words(self, index: int) -> bool:
        """Return whether the sentence's template is distinctive: it has a word, or several numbers."""
        template = self._layout.rows[index].table_key
        assert isinstance(template, tuple)
        return template.count(NUMBER) > 1 or any(token[0].isalpha() for token in template)


def _is_title(columns: list[tuple[str, set[str]]]) -> bool:
    """Return whether a row has words where the records have numbers, or fills columns that they don't.

    `columns` has the type of each cell, with the types of the records' cells in that column.
    """
    numeric = [cell_type for cell_type, usual_types in columns if usual_types - {BLANK} == {NUMBER}]
    extra_count = sum(cell_type != BLANK and usual_types == {BLANK} for cell_type, usual_types in columns)
    return numeric.count(TEXT) > numeric.count(NUMBER) or extra_count > 1


def _is_total(cells: list[str]) -> bool:
    return is_total_label(_get_label(cells))


def _get_label(cells: list[str]) -> str:
    """Return the only cell of a row that has text, or else an empty string."""
    labels = [cell for cell in cells if classify_cell(cell) == TEXT]
    return labels[0] if len(labels) == 1 else ""


def _parse_digits(cell: str) -> int:
    """Return a cell's amount without its separators, which a column has in the same positions, or else 0."""
    digits = (
        "".join(filter(str.isdecimal, cell[:_MAX_AMOUNT_LENGTH])) if classify_cell(cell) == NUMBER else ""
    )
    return int(digits or 0) * (-1 if _NEGATIVE_SIGN.search(cell) else 1)
