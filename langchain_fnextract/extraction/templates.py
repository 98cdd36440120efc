"""Finds the sentences that serve as rows, because several records are from sentences with their template."""

import re
from bisect import bisect_right
from collections import Counter

from ..documents import TextRange
from .aligned_records import AlignedRecord, FieldKey
from .passages import Passages, Template, list_words

MIN_TEMPLATE_COUNT = 3
_SEPARATE_WORD = re.compile(r"(?<!\S)[^\W\d_]+\b")


class SentenceRows:
    """Infers the `templates` of the rows by passage index, and sets the `columns` of their records.

    `record_lists` has the records of each list field that are from sentences.
    """

    def __init__(self, passages: Passages, record_lists: list[list[AlignedRecord]]) -> None:
        self._passages = passages
        self._constants: set[str] = set()
        self.templates: dict[int, Template] = {}
        long_lists = [objects for records in record_lists if (objects := _select_objects(records))]
        if long_lists and not (len(record_lists) == 1 and self._add_identical_sentences(long_lists[0])):
            self._add_similar_sentences(long_lists, record_lists)

    def find_cells(self, index: int) -> list[TextRange]:
        return self._passages.parse_template(index, self._constants)[1]

    def _add_identical_sentences(self, records: list[AlignedRecord]) -> bool:
        """Add the sentences of `records` if only their values differ, and no other sentence resembles them.

        Return whether they were added. No check has anything to find then, so no sentence is parsed.
        """
        passages, leaves = self._passages, records[0].leaves
        starts = {key: leaf.span.start for key, leaf in leaves.items() if leaf.span}
        keys = sorted(starts, key=starts.__getitem__)
        gaps = self._find_gaps(records[0], keys)
        if gaps is None:
            return False
        for record in records:
            if len(record.leaves) != len(leaves) or self._find_gaps(record, keys) != gaps:
                return False
        indexes = sorted(_collect_indexes(records))
        keyword = max(_SEPARATE_WORD.findall("0".join(gaps)), key=len, default="")
        for index in set(range(len(passages.starts))).difference(indexes, passages.tables):
            if keyword in passages.get_text(index):
                return False
        self.templates = dict.fromkeys(indexes, tuple(gaps))
        columns: dict[FieldKey, int | None] = {key: column for column, key in enumerate(keys)}
        for record in records:
            record.columns = columns
        return True

    def _find_gaps(self, record: AlignedRecord, keys: list[FieldKey]) -> list[str] | None:
        """Return the text around the values at `keys`, or None unless all are in the record's sentence."""
        passages, index = self._passages, record.passage_index
        if index is None or not record.is_contiguous:
            return None
        gaps, offset = [], passages.starts[index]
        for key in keys:
            leaf = record.leaves.get(key)
            if leaf is None or leaf.span is None:
                return None
            gaps.append(passages.text[offset : leaf.span[0]])
            offset = leaf.span[1]
        gaps.append(passages.text[offset : passages.ends[index]])
        return gaps

    def _add_similar_sentences(
        self, long_lists: list[list[AlignedRecord]], record_lists: list[list[AlignedRecord]]
    ) -> None:
        passages = self._passages
        self._constants = set().union(*map(self._find_constants, long_lists))
        indexes = set().union(*map(_collect_indexes, long_lists))
        parsed = {index: passages.parse_template(index, self._constants) for index in indexes}
        counts = Counter(template for template, _ in parsed.values())
        if max(counts.values()) < MIN_TEMPLATE_COUNT:
            return
        cell_ends = {}
        for index in range(len(passages.starts)):
            if index not in passages.tables:
                template, cells = parsed.get(index) or passages.parse_template(index, self._constants)
                if counts[template] >= MIN_TEMPLATE_COUNT:
                    self.templates[index] = template
                    cell_ends[index] = tuple([cell.end for cell in cells])
        for records in record_lists:
            for record in records:
                if record.passage_index in cell_ends:
                    _assign_columns(
                        record, passages.starts[record.passage_index], cell_ends[record.passage_index]
                    )

    def _find_constants(self, records: list[AlignedRecord]) -> set[str]:
        """Return the words and punctuation marks that recur around the values, and seldom in them."""
        passages, indexes = self._passages, _collect_indexes(records)
        spans = {
            leaf.span
            for record in records
            for leaf in record.leaves.values()
            if leaf.span
            and (record.is_contiguous or passages.find_index(leaf.span.start) == record.passage_index)
        }
        counts = Counter(list_words("\n".join(map(passages.get_text, indexes))))
        value_counts = Counter(list_words("\n".join([passages.text[start:end] for start, end, _ in spans])))
        min_score = max(MIN_TEMPLATE_COUNT, len(indexes) // 10)
        return {word for word, count in counts.items() if count - 2 * value_counts.get(word, 0) >= min_score}


def _select_objects(records: list[AlignedRecord]) -> list[AlignedRecord]:
    """Return the records that are objects, if they are from enough sentences to show a template."""
    objects = [record for record in records if isinstance(record.node, dict)]
    return objects if len(_collect_indexes(objects)) >= MIN_TEMPLATE_COUNT else []


def _collect_indexes(records: list[AlignedRecord]) -> set[int]:
    return {record.passage_index for record in records if record.passage_index is not None}


def _assign_columns(record: AlignedRecord, start: int, cell_ends: tuple[int, ...]) -> None:
    for key, leaf in record.leaves.items():
        if leaf.span:
            column = bisect_right(cell_ends, leaf.span.start)
            record.columns[key] = column if start <= leaf.span.start and column < len(cell_ends) else None
