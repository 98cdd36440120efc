"""Infers from the evidence which row each record is from, and which column each of its fields.

A row is a line of a table, or a sentence with the same template as others that gave records.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from ..documents.structure import DELIMITER_ROW, TextRange
from ..documents.tables import is_header_row
from ..records.fields import FieldIndex
from ..records.tree import to_hashable
from ..schema import Path
from .aligned_records import AlignedRecord, FieldKey, align_records, find_value_passages, list_inner_records
from .passages import BLANK, NUMBER, Passages, classify_cell
from .templates import SentenceRows

T = TypeVar("T")

_CONTINUED = re.compile(
    r"(?:\b(?:cont(?:inued|inuation|['’]?d|\.)|fortsetzung)|\(suite)"
    r"[)\]*_: ]*+(?:\||$|from\b|on (?:next )?page\b)",
    re.IGNORECASE | re.MULTILINE,
)
_PAGE_NUMBER = re.compile(
    r"\W*+(?:(?:page|seite|página) )?\d{1,3}+(?: ?(?:of|von|de|/) ?\d++)?\W*+", re.IGNORECASE
)
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_MAX_CAPTION_LENGTH = 200


class Block(NamedTuple):
    """Adjacent rows from the passage at `start_index`. Rows with equal `table_key` have the same columns."""

    table_key: Hashable
    start_index: int
    header_index: int | None


@dataclass
class RecordGroup:
    """The records of one list field whose rows have the same columns."""

    list_path: Path
    table_key: Hashable
    records: list[AlignedRecord]

    @cached_property
    def passage_indexes(self) -> set[int]:
        return {record.passage_index for record in self.records if record.passage_index is not None}

    @property
    def is_row_oriented(self) -> bool:
        """Whether a typical record has one row to itself."""
        return 4 * len(self.passage_indexes) > 3 * len(self.records) - 2

    @cached_property
    def column_counts(self) -> dict[FieldKey, Counter[int | None]]:
        """How many values of each field are in each column, and under None how many are outside their row."""
        counts: defaultdict[FieldKey, Counter[int | None]] = defaultdict(Counter)
        for columns, records in groupby(self.records, key=attrgetter("columns")):
            record_count = len(list(records))
            for key, column in columns.items():
                counts[key][column] += record_count
        return dict(counts)

    @cached_property
    def columns(self) -> dict[FieldKey, int]:
        """The column of each field that nearly all of its values are in."""
        majorities = {key: find_majority(counts) for key, counts in self.column_counts.items()}
        return {key: column for key, column in majorities.items() if column is not None}


def find_majority(counts: Counter[T]) -> T | None:
    """Return the vote that occurs at least twice, if the others are one or at most a quarter."""
    vote, total = max(counts, key=counts.__getitem__), counts.total()
    return vote if counts[vote] > 1 and total - counts[vote] <= max(1, total // 4) else None


def _is_same_label(first: str, second: str) -> bool:
    """Return whether one label abbreviates the other, as "Amt" does "Amount (EUR)"."""
    short, long = sorted(
        ("".join(filter(str.isalnum, label.casefold())) for label in (first, second)), key=len
    )
    return short[:1] == long[:1] and is_subsequence(short, long)


def is_subsequence(items: Iterable[str], sequence: Iterable[str]) -> bool:
    remaining = iter(sequence)
    return all(item in remaining for item in items)


def find_identity_columns(group: RecordGroup, record: AlignedRecord, fields: FieldIndex) -> list[int]:
    """Return the columns of the `Identity` fields that `record` has."""
    if not fields.has_identity or not isinstance(record.node, dict):
        return []
    columns = record.columns | group.columns
    keys = fields.get_identity(group.list_path, record.node)
    return [column for key in keys if (column := columns.get(key)) is not None]


class Layout:
    """The rows among `passages`, and the position of each record among them.

    `nodes` has the items of each list field. `rows` has the block of each passage that is a row.
    """

    def __init__(self, passages: Passages, nodes: dict[Path, list[Any]]) -> None:
        self.passages, self.text = passages, passages.text
        self._delimiter_indexes = {
            index for index in passages.tables if DELIMITER_ROW.fullmatch(passages.get_text(index))
        }
        self.header_indexes = self._delimiter_indexes | {
            index - 1 for index in self._delimiter_indexes if not self._is_continued_row(index - 1)
        }
        self.records = {path: self.align_records(items) for path, items in nodes.items()}
        self.record_indexes = {record.passage_index for items in self.records.values() for record in items}
        self.rows: dict[int, Block] = {}
        self._add_table_rows()
        self._assign_table_columns()
        self._sentence_rows = SentenceRows(passages, self._list_sentence_records())
        for index, template in self._sentence_rows.templates.items():
            self._add_row(index, template)
        self.groups = [group for path in self.records for group in self._group_records(path)]

    @cached_property
    def record_values(self) -> set[Hashable]:
        return {to_hashable(record.node) for records in self.records.values() for record in records}

    @cached_property
    def parent_indexes(self) -> set[int | None]:
        """The passages of the records that contain others, such as the heading and total of each invoice."""
        return {
            index
            for records in self.records.values()
            for record in records
            if list_inner_records(record.node)
            for index in (record.passage_index, *find_value_passages(record, self.passages).values())
        }

    def align_records(self, nodes: list[Any]) -> list[AlignedRecord]:
        return align_records(nodes, self.passages, self.header_indexes)

    def get_block(self, record: AlignedRecord) -> Block | None:
        return None if record.passage_index is None else self.rows.get(record.passage_index)

    def find_cells(self, index: int) -> list[TextRange]:
        """Return the range of each cell of the row at `index`."""
        if index in self.passages.tables:
            return self.passages.find_table_cells(index)
        return self._sentence_rows.find_cells(index)

    def find_cell_texts(self, index: int) -> list[str]:
        return [self.text[start:end] for start, end in self.find_cells(index)]

    def _add_row(self, index: int, table_key: Hashable, header_index: int | None = None) -> None:
        block = self.rows.get(index - 1)
        if block is None or block.table_key != table_key:
            block = Block(table_key, index, header_index)
        self.rows[index] = block

    def _add_table_rows(self) -> None:
        """Add the delimited rows. Their key is the header in force, or else the index of their first row."""
        header: Hashable = None
        header_index = previous_index = None
        for index, table in self.passages.tables.items():
            if index == table.passage_indexes.start and not self._continues_table(previous_index, index):
                if len(table.rows) == 1 and index - 1 == previous_index and index not in self.header_indexes:
                    if index in self.record_indexes:
                        self._add_row(index, (len(table.columns), index))
                    continue  # A ragged row ends no table.
                header, header_index, previous_index = index, None, None
            if index in self._delimiter_indexes:
                continue
            if index in self.record_indexes:
                self._add_row(index, (len(table.columns), header), header_index)
            else:
                cells = tuple(self.find_cell_texts(index))
                if index in self.header_indexes or cells == header or self._is_header(cells, previous_index):
                    self.header_indexes.add(index)
                    if not self._restates_header(index, header, previous_index):
                        header, header_index = cells, index
                elif sum(map(bool, cells)) > 1:  # otherwise a section's title
                    self._add_row(index, (len(cells), header), header_index)
            previous_index = index

    def _assign_table_columns(self) -> None:
        for records in self.records.values() if self.passages.tables else ():
            for record in records:
                if record.passage_index in self.passages.tables:
                    self._assign_columns(record, record.passage_index)

    def _continues_table(self, previous_index: int | None, index: int) -> bool:
        """Return whether the row at `index` has the previous row's columns, and only a break precedes it."""
        passages, table = self.passages, self.passages.tables[index]
        if previous_index is None or len(passages.tables[previous_index].columns) != len(table.columns):
            return False
        gap_text = self.text[passages.ends[previous_index] : passages.starts[index]]
        if index - 1 in passages.tables or "\f" in gap_text:
            return True
        is_ragged_row = gap_text.count("\n") == 2 and table.rows[0].delimiter in gap_text
        return len(gap_text) <= _MAX_CAPTION_LENGTH and bool(
            is_ragged_row or _CONTINUED.search(gap_text) or _PAGE_NUMBER.fullmatch(gap_text)
        )

    def _is_continued_row(self, index: int) -> bool:
        """Return whether the row above a delimiter row has data, because its table continues another."""
        tables = self.passages.tables
        previous_index = next((other for other in range(index - 1, index - 6, -1) if other in tables), None)
        if index not in tables or previous_index is None or not self._continues_table(previous_index, index):
            return False
        cells = self.find_cell_texts(index)
        has_amount = any(classify_cell(cell) == NUMBER and not _YEAR.search(cell) for cell in cells)
        return has_amount and list(map(classify_cell, cells)) == list(
            map(classify_cell, self.find_cell_texts(previous_index))
        )

    def _restates_header(self, index: int, header: Hashable, previous_index: int | None) -> bool:
        """Return whether the header at `index` is blank, respells `header`, or is marked as continued."""
        passages, cells = self.passages, self.find_cell_texts(index)
        if previous_index is None or tuple(cells) == header:
            return False
        if not self.record_indexes.isdisjoint(range(index, passages.tables[index].passage_indexes.stop)):
            return False  # Its own records show its columns, which may have another order.
        caption = self.text[passages.ends[previous_index] : passages.starts[index]]
        is_marked = len(caption) <= _MAX_CAPTION_LENGTH and _CONTINUED.search(
            caption + passages.get_text(index)
        )
        if is_marked or not any(cells):
            return True
        return isinstance(header, tuple) and all(map(_is_same_label, cells, header))

    def _is_header(self, cells: Sequence[str], previous_index: int | None) -> bool:
        """Return whether `cells` are labels or years, unlike the previous row of their table."""
        if not is_header_row(cells) or BLANK in map(classify_cell, cells[1:]):
            return False
        return previous_index is None or not is_header_row(self.find_cell_texts(previous_index))

    def _assign_columns(self, record: AlignedRecord, index: int) -> None:
        passage_indexes, columns, rows = self.passages.tables[index]
        start, end, _, _, delimiter_ends = rows[index - passage_indexes.start]
        for key, leaf in record.leaves.items():
            if leaf.span:
                offset = leaf.span[0]
                column = bisect_right(delimiter_ends, offset - start)
                is_in_row = start <= offset < end and column in columns
                record.columns[key] = column - columns.start if is_in_row else None

    def _list_sentence_records(self) -> list[list[AlignedRecord]]:
        """Return the records that are from sentences, for each list field that has any."""
        indexes = self.record_indexes.difference(self.passages.tables, [None])
        record_lists = [
            [record for record in records if record.passage_index in indexes]
            for records in self.records.values()
        ]
        return list(filter(None, record_lists))

    def _group_records(self, list_path: Path) -> list[RecordGroup]:
        groups: dict[Hashable, list[AlignedRecord]] = {}
        for block, records in groupby(self.records[list_path], key=self.get_block):
            if block:
                groups.setdefault(block.table_key, []).extend(records)
        return [RecordGroup(list_path, key, records) for key, records in groups.items()]
