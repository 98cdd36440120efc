"""Splits a text into passages, which are its delimited rows and its sentences, and those into cells."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeVar

from ..documents import Document
from ..documents.structure import TextRange, strip_range
from ..records.tree import Leaf
from ..text.columns import Row
from ..text.placeholders import is_placeholder
from ..text.sentences import find_segment_breaks

BLANK, NUMBER, TEXT = "", "<number>", "<text>"

# `\w` lacks the combining marks, such as the vowel signs of Indic scripts.
_MARKS = "".join(char for char in map(chr, range(0x300, 0xE00)) if unicodedata.category(char)[0] == "M")
# Thai, Lao, Chinese and Japanese don't mark word ends, so each of their characters is a token.
_WORD_CHARACTER = r"[^\W\u0e00-\u0eff\u3040-\u9fff]"
_WORD = rf"{_WORD_CHARACTER}++(?:[{_MARKS}]++{_WORD_CHARACTER}*+)*+"
# A number, or else in the group a word or any other character.
_TOKEN = re.compile(
    rf"\(?[-+−]?[$€£¥]?\d(?:[.,:/'-]?{_WORD_CHARACTER})*+%?\)?|({_WORD}(?:[.'’&-]{_WORD})*+|\S)"
)
_BLANK_CELL = re.compile(r"[\W_]*+(?:ditto\W*+)?", re.IGNORECASE)
_NUMERIC_CELL = re.compile(r"(?:[A-Z]{3} ?)?\W{0,4}\d[^a-zA-Z]*+[a-zA-Z]{0,4}\W*+")
_TOTAL_WORD = (
    r"(?:(?:grand |sub-? ?|sous-)?tota(?:ls?|le|al)|(?:zwischen)?summe|razem|celkem|toplam|yhteensä"
    r"|итого|всего|المجموع|합계|소계|(?:carried|brought) forward|übertrag)\b|[合总總小][计計]"
)
_TOTAL_LABEL = re.compile(rf"\W*+(?:{_TOTAL_WORD})[\W\d]*+", re.IGNORECASE)
# Also the labels that a record may have, such as "Total Energies" or a payment of "Tax".
_SUMMARY_LABEL = re.compile(
    rf"\W*+(?:{_TOTAL_WORD}"
    r"|(?:sum(?:m?a)?|gesamt\w*|tax|vat|mwst|average|balance(?: due)?|amount due)[\W\d]*+$)",
    re.IGNORECASE,
)

Template = tuple[str, ...]
K = TypeVar("K")


class Table(NamedTuple):
    """Successive rows with the same delimiters. `columns` excludes what is outside a row's outer pipes."""

    passage_indexes: range
    columns: range
    rows: list[Row]


class Passages:
    """The rows and sentences of a document in order, by index. `tables` has the table of each row.

    A row with fewer than `min_column_count` cells counts as a sentence.
    """

    def __init__(self, document: Document, min_column_count: int = 2) -> None:
        self.text = text = document.text
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.tables: dict[int, Table] = {}
        offset = 0
        for rows in _group_rows(text, document.conventions.columns.rows):
            columns = _find_columns(text, rows[0])
            # A single line with commas or a tab is prose.
            if len(columns) >= min_column_count and (len(rows) > 1 or rows[0].delimiter == "|"):
                self._add_sentences(offset, rows[0].start)
                self._add_table(rows, columns)
                offset = rows[-1].end
        self._add_sentences(offset, len(text))

    def find_index(self, offset: int) -> int:
        """Return the index of the passage that contains `offset`."""
        return bisect_right(self.starts, offset, 1) - 1

    def find_indexes(self, start: int, end: int) -> range:
        """Return the indexes of the passages from the offset `start` to `end`."""
        return range(self.find_index(start), self.find_index(end - 1) + 1)

    def get_text(self, index: int) -> str:
        return self.text[self.starts[index] : self.ends[index]]

    def find_table_cells(self, index: int) -> list[TextRange]:
        """Return the range of each cell of the table row at `index`, without its padding."""
        passage_indexes, columns, rows = self.tables[index]
        row = rows[index - passage_indexes.start]
        bounds = [row.start, *(row.start + end for end in row.delimiter_ends), row.end + 1]
        return [strip_range(self.text, bounds[column], bounds[column + 1] - 1) for column in columns]

    def parse_template(self, index: int, constants: Container[str]) -> tuple[Template, list[TextRange]]:
        """Return a sentence's template, such as `<text> is <number> .`, and the range of each variable.

        Two spaces end a variable, since they separate the columns of a space-aligned table.
        """
        template: list[str] = []
        cells: list[TextRange] = []
        for token in _TOKEN.finditer(self.text, self.starts[index], self.ends[index]):
            word = token[1]
            if word in constants:
                template.append(word)
            elif word and template[-1:] == [TEXT] and "  " not in self.text[cells[-1].end : token.start()]:
                cells[-1] = TextRange(cells[-1].start, token.end())
            else:
                template.append(TEXT if word else NUMBER)
                cells.append(TextRange(*token.span()))
        return tuple(template), cells

    def _add_table(self, rows: list[Row], columns: range) -> None:
        indexes = range(len(self.starts), len(self.starts) + len(rows))
        self.tables |= dict.fromkeys(indexes, Table(indexes, columns, rows))
        self.starts += [row.start for row in rows]
        self.ends += [row.end for row in rows]

    def _add_sentences(self, start: int, end: int) -> None:
        start, end = strip_range(self.text, start, end)
        prose = self.text[start:end]
        offsets = [0, *(break_end for _, break_end in find_segment_breaks(prose)), len(prose)]
        for offset, next_offset in pairwise(offsets):
            if length := len(prose[offset:next_offset].rstrip()):
                self.starts.append(start + offset)
                self.ends.append(start + offset + length)


def _group_rows(text: str, rows: list[Row]) -> list[list[Row]]:
    """Return the runs of rows with the same delimiters. Rows that spaces align count as sentences."""
    groups: list[list[Row]] = []
    for row in rows:
        if row.delimiter == "  ":
            continue
        if groups and _continues_rows(text, groups[-1][-1], row):
            groups[-1].append(row)
        else:
            groups.append([row])
    return groups


def _continues_rows(text: str, previous: Row, row: Row) -> bool:
    if previous.table_start == row.table_start:
        return True
    is_alike = previous.delimiter == row.delimiter and len(previous.delimiter_ends) == len(row.delimiter_ends)
    return is_alike and text[previous.end : row.start].isspace()


def _find_columns(text: str, row: Row) -> range:
    line = text[row.start : row.end].strip() if row.delimiter == "|" else ""
    return range(line.startswith("|"), len(row.delimiter_ends) + (not line.endswith("|")))


def list_words(text: str) -> list[str]:
    """Return the words and punctuation marks of `text`, without the numbers."""
    return list(filter(None, _TOKEN.findall(text)))


def classify_cell(content: str) -> str:
    """Return `BLANK` for an empty cell or a placeholder, `NUMBER` for an amount or date, or else `TEXT`."""
    if _NUMERIC_CELL.fullmatch(content):
        return NUMBER
    return BLANK if _BLANK_CELL.fullmatch(content) or is_placeholder(content) else TEXT


def is_total_label(content: str) -> bool:
    return _TOTAL_LABEL.fullmatch(content) is not None


def is_summary_label(content: str) -> bool:
    return _SUMMARY_LABEL.match(content) is not None


def fills_cell(leaf: Leaf, content: str) -> bool:
    """Return whether `leaf` is the value of the cell with `content`, and not a small part of it."""
    length = leaf.span.end - leaf.span.start if leaf.span else 0
    return 5 * length >= 2 * len(content) or classify_cell(content) == NUMBER


def select_filled_cells(unused_cells: dict[K, str], used_contents: set[str]) -> Iterator[K]:
    """Yield the key of each of `unused_cells` that resembles the cells that gave values."""
    cell_types = set(map(classify_cell, used_contents))
    counts = Counter(unused_cells.values())
    for key, content in unused_cells.items():
        cell_type = classify_cell(content)
        # A word that recurs and never gives a value, such as "pending", is a placeholder.
        is_blank = cell_type == BLANK or (cell_type != NUMBER and counts[content] > 1)
        if content in used_contents or (cell_type in cell_types and not is_blank):
            yield key
