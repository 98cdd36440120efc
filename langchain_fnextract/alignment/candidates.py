"""The mentions of one value, indexed for span assignment."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from .evidence import Span
from .segments import SegmentIndex

Claims = set[tuple[int, int]]  # the start and end of each mention that is already assigned


class Candidates:
    """The mentions of a value that `record_count` distinct records, or `copy_count` duplicates, contain.

    A mask is a set of segments as an integer with one bit for each position, so that intersection is fast.
    """

    def __init__(
        self,
        spans: list[Span],
        segments: SegmentIndex,
        claims: Claims,
        record_count: int,
        copy_count: int = 1,
    ) -> None:
        self.spans = spans
        self.starts = [span.start for span in spans]
        self.record_count = record_count
        required_count = max(record_count, copy_count)
        # Records must share a mention if there are too few, as for a value in a heading.
        self.is_shared = len(spans) < required_count
        # The value with the lowest rank is the most selective, and becomes its record's anchor.
        self.rank = (self.is_shared, required_count / len(spans) if self.is_shared else len(spans))
        self.has_exact = any(span.exact for span in spans)
        self._segments = segments
        self._claims = claims
        self._nearby_masks: dict[tuple[int, int], int] = {}
        self._section_mask: int | None = None
        self._exhausted_mask = 0  # segments known to have no unclaimed mention

    def find_unclaimed_span(self, offset: int, *, exact: bool = False) -> Span | None:
        """Return the first unclaimed mention from `offset`, wrapping around at the end of the text."""
        spans = self._unclaimed_exact_spans if exact else self._unclaimed_spans
        index = bisect_left(spans, (offset,))
        while spans:
            if index == len(spans):
                index = 0
            if spans[index][:2] not in self._claims:
                return spans[index]
            del spans[index]
        return None

    @cached_property
    def segment_mask(self) -> int:
        """The segments that have a mention."""
        return _build_mask([self._segments.get_position(start) for start in self.starts])

    def get_nearby_mask(self, radius: int, direction: int) -> int:
        """Return the positions up to `radius`, a power of two or 0, after (1) or before (-1) a mention."""
        if radius == 0:
            return self.segment_mask
        if (radius, direction) not in self._nearby_masks:
            mask, shift = self.get_nearby_mask(radius // 2, direction), (radius + 1) // 2
            self._nearby_masks[radius, direction] = mask | (mask << shift if direction > 0 else mask >> shift)
        return self._nearby_masks[radius, direction]

    def get_section_mask(self, heading_starts: list[int]) -> int:
        """Return the positions from each mention to the next offset in `heading_starts`."""
        if self._section_mask is None:
            get_position = self._segments.get_position
            positions: list[int] = []
            for span in self.spans if heading_starts else ():
                index = bisect_left(heading_starts, span.end)
                is_last = index == len(heading_starts)
                end = self._segments.end_position if is_last else get_position(heading_starts[index])
                positions += range(get_position(span.start), end)
            self._section_mask = _build_mask(positions)
        return self._section_mask

    def find_first_in_mask(self, mask: int, offset: int) -> Span:
        """Return the first mention, claimed or not, in the first segment of `mask` from `offset`."""
        position = _find_next_bit(mask, self._segments.get_position(offset))
        start, _ = self._segments.get_bounds_at_position(position)
        return self.spans[bisect_left(self.starts, start)]

    def iter_unclaimed_spans(self, mask: int, offset: int) -> Iterator[Span]:
        """Yield the unclaimed mentions in the segments of `mask`, from `offset` and wrapping around."""
        position = self._segments.get_position(offset)
        mask ^= mask & self._exhausted_mask
        while mask:
            position = _find_next_bit(mask, position)
            mask ^= 1 << position
            start, end = self._segments.get_bounds_at_position(position)
            span = self.find_unclaimed_span(start)
            if span is None or not start <= span.start < end:
                self._exhausted_mask |= 1 << position
            while span and start <= span.start < end:
                yield span
                start = span.end
                span = self.find_unclaimed_span(start)

    @cached_property
    def _unclaimed_spans(self) -> list[Span]:
        return self.spans.copy()

    @cached_property
    def _unclaimed_exact_spans(self) -> list[Span]:
        return [span for span in self.spans if span.exact]


def _build_mask(positions: list[int]) -> int:
    bits = bytearray(max(positions, default=0) // 8 + 1)
    for position in positions:
        bits[position >> 3] |= 1 << (position & 7)
    return int.from_bytes(bits, "little")


def _find_next_bit(mask: int, position: int) -> int:
    """Return the index of the first set bit from `position`, wrapping around to bit 0."""
    shifted = mask >> position
    if not shifted:
        shifted, position = mask, 0
    return position + (shifted ^ (shifted - 1)).bit_length() - 1
