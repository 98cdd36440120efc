"""Find a text's listings and captions from the shapes of its lines, whether or not it has markup.

A listing is a table or a run of lines with one shape. A caption is a group of lines that introduces a listing
or prose, such as a plain heading or the first lines of an invoice.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from .document import Document
from .structure import TextRange

_MIN_LISTING_LINE_COUNT = 3
_MAX_SHORT_LINE_LENGTH = 80
_MAX_INTRODUCTION_LENGTH = 300

_LINE = re.compile(r"\S[^\n]*")
_LABEL = re.compile(r"[^\W\d][\w ]{0,30}:|[-*•] ")
_NUMBER = re.compile(r"[-+($€£]{0,2}\d(?:[\d.,]*\d)?\)?")
_WORDS = re.compile(r"[^\W\d](?:[^\W\d]|[ '’.&-])*")
_SECTION_ROW = re.compile(r"[ \t]*\|?[^|\n]*[^\W\d][^|\n]*+\|(?:[ \t]*\|)+\s*")


class _Block(NamedTuple):
    start: int
    end: int
    is_listing: bool


def find_captions(document: Document) -> list[TextRange]:
    """Return each group of consecutive lines that are neither a listing nor prose."""
    captions: list[TextRange] = []
    follows_caption = False
    for block, next_block in pairwise([*_iter_blocks(document), _Block(0, 0, False)]):
        max_length = _MAX_INTRODUCTION_LENGTH if next_block.is_listing else _MAX_SHORT_LINE_LENGTH
        is_wrapped_prose = document.text[block.start].islower() and not next_block.is_listing
        is_caption = not (block.is_listing or is_wrapped_prose) and block.end - block.start <= max_length
        if is_caption:
            captions.append(TextRange(captions.pop().start if follows_caption else block.start, block.end))
        follows_caption = is_caption
    return captions


def measure_longest_listing(document: Document) -> int:
    """Return the most characters in one listing. Tables with equal headers, as on each page, count as one."""
    lengths: Counter[str | int] = Counter()
    for start, end, is_listing in _iter_blocks(document):
        if is_listing:
            table = document.find_table(start)
            lengths[table.header_text if table else start] += end - start
    return max(lengths.values(), default=0)


def is_section_row(text: str, row: TextRange) -> bool:
    """Return whether only the first cell of a table's `row` is filled, as in `| Assets | | |`."""
    return row.end - row.start <= _MAX_INTRODUCTION_LENGTH and bool(_SECTION_ROW.fullmatch(text, *row))


def _iter_blocks(document: Document) -> Iterator[_Block]:
    """Yield each listing, and each other line that is not blank."""
    offset = 0
    for table in document.tables:
        yield from _iter_line_blocks(document.text, offset, table.start)
        yield _Block(table.start, table.end, True)
        offset = table.end
    yield from _iter_line_blocks(document.text, offset, len(document.text))


def _iter_line_blocks(text: str, start: int, end: int) -> Iterator[_Block]:
    for shape, group in groupby(_LINE.finditer(text, start, end), key=lambda line: _compute_shape(line[0])):
        lines = list(group)
        if shape and len(lines) >= _MIN_LISTING_LINE_COUNT:
            yield _Block(lines[0].start(), lines[-1].end(), True)
        else:
            yield from (_Block(*line.span(), False) for line in lines)


def _compute_shape(line: str) -> str:
    """Return the label or bullet of `line`, or else its punctuation with 0 for a number and "a" for words."""
    if len(line) > _MAX_INTRODUCTION_LENGTH:
        return ""
    masked_line = _NUMBER.sub("0", line.rstrip())
    label = _LABEL.match(masked_line)
    return label[0] if label else _WORDS.sub("a", masked_line)
