"""A text's segments, which are its rows and sentences, and the distances between them."""

import re
from bisect import bisect_right
from functools import cached_property
from itertools import pairwise

from ..text.sentences import find_segment_breaks

# The distance between two adjacent segments, by the type of break between them.
SENTENCE_DISTANCE, LINE_DISTANCE, PARAGRAPH_DISTANCE, ROW_DISTANCE = 1, 2, 5, 8

# Unlike `documents.structure`, this also detects CSV, TSV and rows that have no header.
_CELL_DELIMITER = re.compile(r"[|\t]|[^\s\d][,;]\S|\d[,;][^\s\d]")


class SegmentIndex:
    """Maps offsets to segments. A segment's position is its distance from the first segment."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._breaks = find_segment_breaks(text)
        self._starts = [0, *[end for _, end in self._breaks], len(text) + 1]

    def get_bounds(self, offset: int) -> tuple[int, int]:
        """Return the start and end of the segment that contains `offset`."""
        next_index = bisect_right(self._starts, offset)
        return self._starts[next_index - 1], self._starts[next_index]

    def get_position(self, offset: int) -> int:
        """Return the position of the segment that contains `offset`."""
        return self._positions[bisect_right(self._starts, offset) - 1]

    def get_bounds_at_position(self, position: int) -> tuple[int, int]:
        """Return the start and end of the segment at `position`."""
        next_index = bisect_right(self._positions, position)
        return self._starts[next_index - 1], self._starts[next_index]

    @property
    def end_position(self) -> int:
        """The last segment's position plus one."""
        return self._positions[-1] + 1

    @cached_property
    def _positions(self) -> list[int]:
        text, positions = self._text, [0]
        for (_, segment_start), (start, end) in pairwise([(0, 0), *self._breaks]):
            if text[start] not in "\n\r\f":
                distance = SENTENCE_DISTANCE
            elif _CELL_DELIMITER.search(text, segment_start, start):
                distance = ROW_DISTANCE
            elif text.count("\n", start, end) > 1 and "\f" not in text[start:end]:
                distance = PARAGRAPH_DISTANCE
            else:
                distance = LINE_DISTANCE
            positions.append(positions[-1] + distance)
        return positions
