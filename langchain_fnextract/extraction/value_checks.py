"""Warns about values that are unlike the rest of their column. It sends no request.

Reasons give offsets and never quote the text, which may hold a secret that no field has.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from ..alignment import find_mentions
from ..documents import TextRange
from ..records.editing import add_warning
from ..records.fields import FieldIndex
from ..records.spans import compute_fingerprint
from ..records.tree import Leaf, NodeWarning, to_normalized_text
from ..schema import Path
from ..text.numbers import parse_numeral
from .aligned_records import AlignedRecord, FieldKey
from .forms import find_unused_form_values
from .layout import Layout, RecordGroup, find_identity_columns, find_majority
from .nesting import find_misplaced_records, find_omitted_objects
from .passages import BLANK, classify_cell, fills_cell, select_filled_cells

_NUMERIC_DATE = re.compile(r"(\d\d?)([./-])(\d\d?)\2\d{2,4}\b")
_ISO_DATE = re.compile(r"\d{4}-(\d\d)-(\d\d)")
_AMOUNT = re.compile(r"[-−($€£¥ ]*+(\d[\d.,]*+)[ )]*+")
_DECIMAL_STRING = re.compile(r"-?\d{1,30}(?:\.\d{1,30})?")
_UNSCALED = Decimal(1)
_HAS_CENTS = re.compile(r"[.,]\d\d\W*$")
_OPENING_PARENTHESIS = re.compile(r"\([$€£¥ ]*$")


class _Finding(NamedTuple):
    record: AlignedRecord
    key: FieldKey
    reason: str


def add_value_warnings(layout: Layout, fields: FieldIndex) -> None:
    """Store a warning on each node of the layout's tree that a check doubts."""
    findings: list[_Finding] = []
    for group in layout.groups:
        findings += _find_duplicates(layout, group)
        for key, column in group.columns.items() if group.is_row_oriented else ():
            if group.column_counts[key][column] < len(group.records):
                findings += _ColumnCheck(layout, group, key, fields).iter_findings()
    for path, records in layout.records.items():
        findings += map(_Finding._make, find_misplaced_records(layout, path))
        findings += _find_inconsistent_parsing(layout, records)
        if not all(record.is_contiguous for record in records):
            findings += map(_Finding._make, find_omitted_objects(layout, records))
            findings += map(_Finding._make, find_unused_form_values(layout, records))
            findings += _find_borrowed_numbers(layout, records)
    reported: set[tuple[AlignedRecord, Path]] = set()
    for record, key, reason in findings:
        path = (key,) if isinstance(key, str) else key
        if (record, path) not in reported and (record, path[:-1] or path) not in reported:
            reported.add((record, path))
            add_warning(record.node, path, NodeWarning(reason))


class _ColumnCheck:
    """Compares one field of each record with the cell in the field's column and the record's row."""

    def __init__(self, layout: Layout, group: RecordGroup, key: FieldKey, fields: FieldIndex) -> None:
        self._layout, self._group, self._key, self._fields = layout, group, key, fields
        self._column = group.columns[key]
        self._regular = [record for record in group.records if record.columns.get(key) == self._column]
        self._cells: dict[AlignedRecord, TextRange] = {}
        self._texts_by_identity: dict[tuple[int, ...], dict[Hashable, list[str]]] = {}

    def iter_findings(self) -> Iterator[_Finding]:
        others = [record for record in self._group.records if record.columns.get(self._key) != self._column]
        absent = [record for record in others if self._key not in record.leaves]
        present = [record for record in others if self._key in record.leaves]
        yield from self._find_omitted_cells([record for record in absent if self._get_text(record)])
        blank_counts = [list(map(self._classify_cell, records)).count(BLANK) for records in (absent, present)]
        for record in present:
            leaf = record.leaves[self._key]
            is_misplaced = self._is_misplaced(record, leaf, inherits_blanks=blank_counts[1] > blank_counts[0])
            if is_misplaced and not leaf.quote and not self._may_be_merged(record, leaf):
                origin = "row" if record.columns.get(self._key) is None else "column"
                yield self._create_finding(record, f"The value may be from another {origin}")

    def _is_misplaced(self, record: AlignedRecord, leaf: Leaf, *, inherits_blanks: bool) -> bool:
        """Return whether the value is another field's or row's, and not that of a merged cell above."""
        text, column = self._get_text(record), record.columns.get(self._key)
        if leaf.span is None:
            return False
        if classify_cell(text) != BLANK:
            # A label may paraphrase its cell, unless an equal cell gave another.
            may_paraphrase = leaf.has_weak_span and text not in self._regular_texts
            return not may_paraphrase and not find_mentions(text, leaf.value)
        if column is not None:
            return column in self._group.columns.values()
        return not (leaf.has_weak_span or inherits_blanks) and self._is_in_table(leaf)

    def _is_in_table(self, leaf: Leaf) -> bool:
        block = (
            self._layout.rows.get(self._layout.passages.find_index(leaf.span.start)) if leaf.span else None
        )
        return block is not None and block.table_key == self._group.table_key

    def _may_be_merged(self, record: AlignedRecord, leaf: Leaf) -> bool:
        """Return whether `Identity` may have joined the value from another of its rows, or other text."""
        columns = tuple(find_identity_columns(self._group, record, self._fields))
        if not columns:  # an identity outside the rows, as in a heading, may have joined any of them
            return self._fields.compute_identity_key(self._group.list_path, record.node) is not None
        if columns not in self._texts_by_identity:
            texts = self._texts_by_identity[columns] = defaultdict(list)
            for index, block in self._layout.rows.items():
                if block.table_key == self._group.table_key:
                    cells = self._layout.find_cell_texts(index)
                    texts[_compute_identity(cells, columns)].append(cells[self._column])
        assert record.passage_index is not None
        identity = _compute_identity(self._layout.find_cell_texts(record.passage_index), columns)
        column_text = "\n|\n".join(self._texts_by_identity[columns][identity])
        return not self._is_in_table(leaf) or bool(find_mentions(column_text, leaf.value))

    def _find_omitted_cells(self, records: list[AlignedRecord]) -> Iterator[_Finding]:
        """Yield the records without the field whose cell is like those that gave a value."""
        if not records:
            return
        used_cells = [
            text
            for record in self._regular
            if fills_cell(record.leaves[self._key], text := self._get_text(record))
        ]
        if 2 * len(used_cells) > len(self._regular):
            unused_cells = {record: self._get_text(record) for record in records}
            for record in select_filled_cells(unused_cells, set(used_cells)):
                yield self._create_finding(record, "The value is missing, although its cell is filled")

    @cached_property
    def _regular_texts(self) -> set[str]:
        return set(map(self._get_text, self._regular))

    def _get_cell(self, record: AlignedRecord) -> TextRange:
        if record not in self._cells:
            assert record.passage_index is not None
            self._cells[record] = self._layout.find_cells(record.passage_index)[self._column]
        return self._cells[record]

    def _get_text(self, record: AlignedRecord) -> str:
        start, end = self._get_cell(record)
        return self._layout.text[start:end]

    def _classify_cell(self, record: AlignedRecord) -> str:
        return classify_cell(self._get_text(record))

    def _create_finding(self, record: AlignedRecord, summary: str) -> _Finding:
        start, end = self._get_cell(record)
        reason = (
            f"{summary}. The other records take this field from the column at characters {start} to {end}."
        )
        return _Finding(record, self._key, reason)


def _compute_identity(cells: list[str], columns: tuple[int, ...]) -> tuple[str, ...]:
    return tuple(to_normalized_text(cells[column]) for column in columns)


def _find_duplicates(layout: Layout, group: RecordGroup) -> Iterator[_Finding]:
    """Yield each record that has the values and spans of an earlier one from a table's row."""
    if len(group.passage_indexes) == len(group.records):
        return
    counts = Counter(record.passage_index for record in group.records)
    fingerprints = set()
    for record in group.records:
        if counts[record.passage_index] > 1 and record.passage_index in layout.passages.tables:
            fingerprint = compute_fingerprint(record.node)
            if fingerprint in fingerprints and isinstance(record.node, dict):
                yield _Finding(record, (), "The record repeats another one from the same row.")
            fingerprints.add(fingerprint)


def _find_borrowed_numbers(layout: Layout, records: list[AlignedRecord]) -> Iterator[_Finding]:
    """Yield each number that two records share, outside the lines of the one, where the others share none."""
    indexes = sorted({record.passage_index for record in records if record.passage_index is not None})
    spans: defaultdict[FieldKey, list[tuple[AlignedRecord, int, int]]] = defaultdict(list)
    for record in records:
        if (index := record.passage_index) is None or index in layout.passages.tables:
            continue
        for key, leaf in record.leaves.items():
            if leaf.span and type(leaf.value) in (int, float):
                rank = bisect_right(indexes, layout.passages.find_index(leaf.span.start))
                spans[key].append((record, leaf.span.start, rank - bisect_right(indexes, index)))
    for key, entries in spans.items():
        usual_distance = find_majority(Counter(distance for _, _, distance in entries))
        use_counts = Counter(start for _, start, _ in entries)
        if usual_distance is None or len(use_counts) < 4:
            continue
        for record, start, distance in entries:
            if distance != usual_distance and use_counts[start] > 1:
                yield _Finding(record, key, "The value may be from the passage of another record.")


class _Quote(NamedTuple):
    """A leaf with the text that it is aligned to."""

    record: AlignedRecord
    key: FieldKey
    value: Any
    text: str


def _find_inconsistent_parsing(layout: Layout, records: list[AlignedRecord]) -> Iterator[_Finding]:
    """Yield the dates, signs and scales that were parsed unlike the others of their field and table."""
    dates: defaultdict[Hashable, list[_Quote]] = defaultdict(list)
    parenthesized: defaultdict[Hashable, list[_Quote]] = defaultdict(list)
    amounts: defaultdict[Hashable, list[_Quote]] = defaultdict(list)
    for quote in _iter_quotes(layout.text, records):
        block, key = layout.get_block(quote.record), quote.key
        table_key = block.table_key if block else None
        if _NUMERIC_DATE.match(quote.text):
            dates[key, table_key].append(quote)
        elif _AMOUNT.fullmatch(quote.text) and _DECIMAL_STRING.fullmatch(str(quote.value)):
            if "(" in quote.text:
                parenthesized[key, table_key].append(quote)
            if block:  # A unit note holds for one block, and often excepts amounts per share.
                has_cents = bool(_HAS_CENTS.search(quote.text))
                amounts[key, block.start_index, quote.record.columns.get(key), has_cents].append(quote)
    for quotes in dates.values():
        yield from _find_wrong_date_orders(quotes)
    for quotes in parenthesized.values():
        reason = "The sign differs from that of the column's other amounts in parentheses."
        yield from _find_minority(quotes, lambda quote: Decimal(str(quote.value)) < 0, reason, True)
    for quotes in amounts.values():
        reason = "The scale differs from that of the column's other amounts."
        yield from _find_minority(quotes, _compute_scale, reason)


def _iter_quotes(text: str, records: list[AlignedRecord]) -> Iterator[_Quote]:
    """Yield the non-zero leaves that have a span, extended over the parentheses around it.

    A field whose values are all exact quotes is left out, since none of them was parsed.
    """
    keys = {
        key for record in records for key, leaf in record.leaves.items() if leaf.span and not leaf.span.exact
    }
    for record in records if keys else ():
        for key, leaf in record.leaves.items():
            if key in keys and leaf.span and leaf.value and not leaf.quote:
                start, end, _ = leaf.span
                if text.startswith(")", end) and _OPENING_PARENTHESIS.search(text, max(start - 4, 0), start):
                    yield _Quote(record, key, leaf.value, f"({text[start:end]})")
                else:
                    yield _Quote(record, key, leaf.value, text[start:end])


def _find_minority(
    quotes: list[_Quote], classify: Callable[[_Quote], Any], reason: str, tie_winner: Any = None
) -> Iterator[_Finding]:
    """Yield the quotes whose class is not the most frequent one. The class None has no vote."""
    classes = list(map(classify, quotes))
    ranking = Counter(item for item in classes if item is not None).most_common(2)
    if len(ranking) == 2:
        usual_class = ranking[0][0] if ranking[0][1] > ranking[1][1] else tie_winner
        for quote, item in zip(quotes, classes, strict=True):
            if item not in (None, usual_class):
                yield _Finding(quote.record, quote.key, reason)


def _compute_scale(quote: _Quote) -> Decimal | None:
    """Return the ratio of the value to its numeral, or None if the decimal mark leaves that open."""
    numeral = quote.text.strip("-−()$€£¥ ")
    if numeral.replace(",", "") == str(quote.value).lstrip("-") and "." not in numeral:
        return _UNSCALED
    value = abs(Decimal(str(quote.value)))
    numbers = [number for number in parse_numeral(numeral) if number]
    # Of the two values of "1,200" or "1.200", that with a group separator is far more common.
    if len(numbers) == 2 and value == min(numbers):
        return None
    return value / max(numbers) if numbers else None


def _find_wrong_date_orders(quotes: list[_Quote]) -> Iterator[_Finding]:
    """Yield the ambiguous dates that contradict the order that the others prove, or else mostly have."""
    reason = "The order of day and month differs from that of the column's other dates."
    proven_orders, ambiguous = set(), []
    for quote in quotes:
        first, second = map(int, re.findall(r"\d+", quote.text)[:2])
        if max(first, second) > 12:
            proven_orders.add(first > 12)
        elif first != second and _ISO_DATE.match(str(quote.value)):
            ambiguous.append(quote)
    if not proven_orders:
        yield from _find_minority(ambiguous, _is_day_first, reason)
    elif len(proven_orders) == 1:
        for quote in ambiguous:
            if _is_day_first(quote) not in proven_orders:
                yield _Finding(quote.record, quote.key, reason)


def _is_day_first(quote: _Quote) -> bool:
    return int(quote.value[8:10]) == int(re.findall(r"\d+", quote.text)[0])
