"""Map the offsets of a document's text to rectangles on its pages."""

import base64
import unicodedata
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Point = tuple[float, float]
Rectangle = tuple[float, float, float, float]  # left, top, right and bottom

_VALUES_PER_WORD = 6
_NARROW_CHARACTERS = frozenset(" .,:;'!|()[]/-ijlftrI")


class BoundingBox(NamedTuple):
    """A rectangle on a 1-based page, as fractions of the displayed page, from its top left."""

    page: int
    left: float
    top: float
    right: float
    bottom: float


class WordPositions(NamedTuple):
    """The words of a page that run in one direction, in the order of the text.

    `values` has six numbers for each word: its start and end, relative to `offset`, and its rectangle.
    `axes` holds the displayed positions of the rectangles' points (0, 0), (1, 0) and (0, 1).
    """

    offset: int
    values: "array[float]"
    axes: tuple[Point, ...]

    def to_json(self) -> list[Any]:
        return [self.offset, base64.b64encode(self.values).decode(), self.axes]

    @classmethod
    def from_json(cls, fields: list[Any]) -> "WordPositions":
        offset, values, axes = fields
        return cls(offset, array("f", base64.b64decode(values)), tuple(map(tuple, axes)))

    def move_offsets(self, move_offset: Callable[[int], int]) -> "WordPositions":
        """Return the positions after an edit of the text, which `move_offset` applies to an offset."""
        values, offset = array("f", self.values), move_offset(self.offset)
        for first_index in (0, 1):
            for index in range(first_index, len(values), _VALUES_PER_WORD):
                values[index] = move_offset(self.offset + int(values[index])) - offset
        return WordPositions(offset, values, self.axes)

    def find_lines(self, text: str, start: int, end: int) -> list[Rectangle]:
        """Return the displayed rectangle of each line of `text[start:end]`."""
        lines: list[Rectangle] = []
        for left, top, right, bottom in self._iter_words(text, start, end):
            if lines and lines[-1][1] < (top + bottom) / 2 < lines[-1][3]:
                last_line = lines.pop()
                left, top = min(left, last_line[0]), min(top, last_line[1])
                right, bottom = max(right, last_line[2]), max(bottom, last_line[3])
            lines.append((left, top, right, bottom))
        return list(map(self._to_displayed, lines))

    def _iter_words(self, text: str, start: int, end: int) -> Iterator[Rectangle]:
        """Yield the rectangle of each word in the range. That of a part of a word is estimated."""
        indexes = range(0, len(self.values), _VALUES_PER_WORD)
        start_index = bisect_right(
            indexes, start - self.offset, key=lambda index: int(self.values[index + 1])
        )
        for index in indexes[start_index:]:
            word_start, word_end = (self.offset + int(value) for value in self.values[index : index + 2])
            if word_start >= end:
                return
            left, top, right, bottom = self.values[index + 2 : index + _VALUES_PER_WORD]
            if word_start < start or word_end > end:
                word = text[word_start:word_end]
                left, right = _interpolate_extent(
                    word, max(start - word_start, 0), end - word_start, left, right
                )
            yield left, top, right, bottom

    def _to_displayed(self, rectangle: Rectangle) -> Rectangle:
        corners = [(x, y) for x in rectangle[::2] for y in rectangle[1::2]]
        xs, ys = (
            [min(max(origin + x * (x_unit - origin) + y * (y_unit - origin), 0.0), 1.0) for x, y in corners]
            for origin, x_unit, y_unit in zip(*self.axes, strict=True)
        )
        return round(min(xs), 4), round(min(ys), 4), round(max(xs), 4), round(max(ys), 4)


def _interpolate_extent(word: str, start: int, end: int, left: float, right: float) -> tuple[float, float]:
    """Return the horizontal extent of `word[start:end]`, from typical character widths."""
    widths = list(map(_estimate_width, word))
    if any(unicodedata.bidirectional(character) in ("R", "AL") for character in word):
        left, right = right, left
    scale = (right - left) / sum(widths)
    edges = left + scale * sum(widths[:start]), left + scale * sum(widths[:end])
    return min(edges), max(edges)


def _estimate_width(character: str) -> float:
    if character in _NARROW_CHARACTERS:
        return 0.3
    if unicodedata.east_asian_width(character) in "WF":
        return 1
    return 0.75 if character.isupper() or character in "mw" else 0.55


def compute_axes(to_fractions: Callable[[float, float], Point], clockwise_angle: int) -> tuple[Point, ...]:
    """Return the axes of a page that is displayed turned by `clockwise_angle`, a multiple of 90.

    `to_fractions` converts a word's coordinates to fractions of the page before it is turned.
    """
    points = [to_fractions(x, y) for x, y in ((0, 0), (1, 0), (0, 1))]
    for _ in range(clockwise_angle // 90):
        points = [(1 - y, x) for x, y in points]
    return tuple(points)
