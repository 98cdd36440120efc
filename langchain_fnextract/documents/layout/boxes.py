"""The boxes and lines on a page. Coordinates are in points, and `y` increases downwards."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ..tables import Rows, is_number

Interval = tuple[float, float]
WordBox = tuple[str, float, float, float, float]  # the text, left, top, right and bottom

_CJK = re.compile(r"[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef]")
_BULLET_OR_CURRENCY = re.compile(r"[•◦▪●■·$€£¥\ue000-\uf8ff]")


@dataclass(slots=True)
class Box:
    left: float
    top: float
    right: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def center_y(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def x_interval(self) -> Interval:
        return self.left, self.right


@dataclass(slots=True)
class Phrase(Box):
    """Consecutive words on one line. `stream_index` is their position in the order that the file stores.

    `words` holds the parts of `text` whose positions are known.
    """

    text: str
    stream_index: int = 0
    words: tuple[WordBox, ...] = ()


@dataclass(slots=True)
class TableBox(Box):
    """A table on a page.

    `columns` holds each column's horizontal extent, and `column_phrases` its phrases from top to bottom.
    """

    columns: list[Interval]
    rows: Rows
    column_phrases: list[list[Phrase]]


class Ruling(NamedTuple):
    """A drawn line at `position` on one axis, from `start` to `end` on the other."""

    position: float
    start: float
    end: float


Line = list[Phrase]


def measure_overlap(first: Interval, second: Interval) -> float:
    """Return the length that two intervals share, which is negative if there is a gap between them."""
    return min(first[1], second[1]) - max(first[0], second[0])


def has_cjk(text: str) -> bool:
    return _CJK.search(text) is not None


def has_wide_gap(line: Line) -> bool:
    return any(second.left - first.right > 2 * first.height for first, second in pairwise(line))


def join_wrapped_lines(lines: Iterable[str]) -> str:
    """Join the lines of one cell with spaces, except after a word's hyphen and next to CJK text.

    Lines that are each a number keep their line break, so that they aren't read as one.
    """
    text = previous_line = ""
    for line in lines:
        if is_number(previous_line) and is_number(line) and previous_line[-1] != "-":
            text += "\n" + line
            continue
        previous_line = line
        is_unspaced = not text or has_cjk(text[-1]) or has_cjk(line[:1])
        is_hyphenated = text.endswith("-") and text[-2:-1].isalnum()
        text += line if is_unspaced or is_hyphenated else " " + line
    return text


def join_wrapped_rows(upper: list[str], lower: list[str]) -> list[str]:
    return [join_wrapped_lines(filter(None, cells)) for cells in zip(upper, lower, strict=True)]


def group_into_lines(phrases: Sequence[Phrase]) -> list[Line]:
    """Return lines from top to bottom, each from left to right, with adjacent phrases merged."""
    lines: list[Line] = []
    for phrase in sorted(phrases, key=lambda phrase: phrase.center_y):
        anchor = lines[-1][0] if lines else None
        if anchor and phrase.center_y - anchor.center_y < 0.55 * min(phrase.height, anchor.height):
            lines[-1].append(phrase)
        else:
            lines.append([phrase])
    return [_merge_adjacent_phrases(sorted(line, key=lambda phrase: phrase.left)) for line in lines]


def _merge_adjacent_phrases(line: Line) -> Line:
    merged_phrases = [line[0]]
    for phrase in line[1:]:
        last_phrase = merged_phrases[-1]
        gap = (phrase.left - last_phrase.right) / phrase.height
        if abs(gap) < 0.3 or (gap < 8 and _BULLET_OR_CURRENCY.fullmatch(last_phrase.text)):
            text = last_phrase.text + ("" if abs(gap) < 0.1 else " ") + phrase.text
            merged_phrases[-1] = Phrase(
                last_phrase.left,
                phrase.top,
                phrase.right,
                phrase.bottom,
                text,
                last_phrase.stream_index,
                last_phrase.words + phrase.words,
            )
        else:
            merged_phrases.append(phrase)
    return merged_phrases
