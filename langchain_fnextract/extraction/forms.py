"""Checks the records of forms, which have a labelled line for each field, such as "Town: Oban"."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import starmap
from typing import NamedTuple

from ..alignment import find_mentions
from ..records.spans import find_anchors
from ..records.tree import Leaf
from .aligned_records import AlignedRecord, FieldKey, find_value_passages
from .layout import Layout, find_majority
from .passages import NUMBER, classify_cell, fills_cell, select_filled_cells
from .templates import MIN_TEMPLATE_COUNT

_LABELLED_LINE = re.compile(r"\W*+([^:：|\t\n]{1,60}+)[:：|\t][\s|*]*+(.*[^\s|;；])")


class _Line(NamedTuple):
    label: str
    value: str


def has_form_tables(layout: Layout) -> bool:
    """Return whether most records in tables of two columns take values from several rows of one table."""
    tables = layout.passages.tables
    row_counts = []
    for group in layout.groups:
        for record in group.records:
            table = tables.get(record.passage_index or 0)
            if table is None or len(table.columns) > 2:
                break
            indexes = () if record.is_contiguous else find_value_passages(record, layout.passages).values()
            row_counts.append(len({index for index in indexes if index in table.passage_indexes}))
    form_count = sum(row_count > 1 for row_count in row_counts)
    return form_count >= MIN_TEMPLATE_COUNT and 2 * form_count > len(row_counts)


def find_unused_form_values(
    layout: Layout, records: list[AlignedRecord]
) -> Iterator[tuple[AlignedRecord, FieldKey, str]]:
    """Yield the record, key and reason for each field that didn't take the value after its label."""
    forms = _Forms(layout, records)
    for key in forms.labels:
        for record, index in forms.iter_unused_lines(key):
            summary = "The value may be from another line" if key in record.leaves else "The value is missing"
            start, end = layout.passages.starts[index], layout.passages.ends[index]
            yield record, key, f"{summary}. This field's label is at characters {start} to {end}."


class _Forms:
    """The labelled lines of a document by passage index, and the records that take values from them."""

    def __init__(self, layout: Layout, records: list[AlignedRecord]) -> None:
        passages = layout.passages
        self._lines: dict[int, _Line] = {}
        for index in range(len(passages.starts)):
            if index not in passages.tables and (match := _LABELLED_LINE.match(passages.get_text(index))):
                self._lines[index] = _Line(match[1].strip(), match[2])
        self._indexes = {
            record: find_value_passages(record, layout.passages) for record in records if self._lines
        }
        self._records_by_index: defaultdict[int, list[AlignedRecord]] = defaultdict(list)
        self._leaves_by_key: defaultdict[FieldKey, dict[int, Leaf]] = defaultdict(dict)
        for record, indexes in self._indexes.items():
            # The leaves of inner lists count too, since a total follows its record's last item.
            for index in {passages.find_index(leaf.span.start) for leaf in find_anchors(record.node)}:
                self._records_by_index[index].append(record)
            for key, index in indexes.items():
                self._leaves_by_key[key][index] = record.leaves[key]
        self.labels = {
            key: find_majority(Counter(starmap(self._get_label, leaves.items())))
            for key, leaves in self._leaves_by_key.items()
        }

    def iter_unused_lines(self, key: FieldKey) -> Iterator[tuple[AlignedRecord, int]]:
        """Yield each line with the label of `key` that gave no value, with the line's record."""
        lines, unused_lines = self._select_lines(self.labels[key])
        used_values = [value for index, value in lines.items() if index in self._leaves_by_key[key]]
        if len(used_values) < MIN_TEMPLATE_COUNT or not unused_lines:
            return
        step = 1 if self._is_first_field(key) else -1
        for index in select_filled_cells(unused_lines, set(used_values)):
            for record in self._records_by_index.get(index + step, ()):
                leaf = record.leaves.get(key)
                if not (
                    self._has_own_line(record, key, lines)
                    or (leaf and find_mentions(lines[index], leaf.value))
                ):
                    yield record, index

    def _select_lines(self, label: str | None) -> tuple[dict[int, str], dict[int, str]]:
        """Return the values of the lines with `label`, and those that no field with that label took."""
        lines = {index: line.value for index, line in self._lines.items() if line.label == label}
        used_indexes = set().union(
            *(self._leaves_by_key[key] for key in self.labels if self.labels[key] == label)
        )
        return lines, {index: value for index, value in lines.items() if index not in used_indexes}

    def _get_label(self, index: int, leaf: Leaf) -> str | None:
        """Return the label of the line at `index`, if `leaf` is its value and not a small part of that."""
        line = self._lines.get(index)
        if line is None or not fills_cell(leaf, line.value):
            return None
        is_unit = classify_cell(line.value) == NUMBER and not any(map(str.isdigit, str(leaf.value)))
        return None if is_unit else line.label

    def _is_first_field(self, key: FieldKey) -> bool:
        """Return whether the field's line usually precedes the other lines of its record."""
        votes = [
            indexes[key] == min(indexes.values()) for indexes in self._indexes.values() if key in indexes
        ]
        return 2 * sum(votes) > len(votes)

    def _has_own_line(self, record: AlignedRecord, key: FieldKey, lines: dict[int, str]) -> bool:
        """Return whether only `record` takes `key` from one of `lines`, or its value has no strong span."""
        index = self._indexes[record].get(key)
        if index is None:
            return key in record.leaves
        return index in lines and len(self._records_by_index[index]) == 1
