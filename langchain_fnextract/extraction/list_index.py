"""Finds the items of a merged list that a new chunk's items duplicate."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from typing import Any

from ..alignment import Span
from ..documents import Chunk, TextRange
from ..records.fields import FieldIndex
from ..records.paths import has_index
from ..records.spans import find_anchors, find_first_span, get_extent, list_anchor_leaves, spans_overlap
from ..records.tree import (
    ListNode,
    are_equivalent,
    iter_single_leaves,
    to_json_value,
    to_normalized_text,
)
from ..schema import Path

_BLOCK_CHARACTERS = 64


class ListIndex:
    """The items of the merged list at `path`, indexed by identity, by span and, lacking spans, by value."""

    def __init__(self, items: ListNode, path: Path, fields: FieldIndex) -> None:
        self.items, self.path, self._fields = items, path, fields
        self.is_outer = not has_index(path)
        self._has_unique_items = fields.get_traits(path).has_unique_items
        self.has_identities = self._has_unique_items or fields.has_identity
        self.by_identity = {
            key: index for index, item in enumerate(items) if (key := self.compute_identity(item))
        }
        self._by_boundary: defaultdict[tuple[Path, int], list[int]] = defaultdict(list)
        self._unaligned_by_value: defaultdict[str, set[int]] = defaultdict(set)
        self._inner_spans: defaultdict[tuple[int, Path, int], set[Span]] = defaultdict(set)
        self._indexes_with_strong_span: set[int] = set()
        # Spans are indexed lazily: a single chunk needs no lookup, and a later one only those in its overlap.
        self._unmeasured = list(enumerate(items))
        self._unindexed: list[
            tuple[int, int, Any]
        ] = []  # `_max_end` as of each occurrence, its index and item
        self._max_end = -1
        self._last_chunk = Chunk(0, 0)
        self._last_chunk_indexes: list[int] = []

    def compute_identity(self, item: Any) -> str | None:
        """Return the key of an item of a set or with `Identity` fields, or else None."""
        if self._has_unique_items:
            return json.dumps(to_json_value(item), sort_keys=True)
        return self._fields.compute_identity_key(self.path, item)

    def append_item(self, item: Any, identity: str | None) -> int:
        """Append `item` to the merged list, and return its index."""
        if identity is not None:
            self.by_identity[identity] = len(self.items)
        self.items.append(item)
        return len(self.items) - 1

    def append_items(self, items: list[Any], chunk: Chunk) -> None:
        """Append all the items of `chunk`, which have no identity."""
        indexes = range(len(self.items), len(self.items) + len(items))
        self._last_chunk, self._last_chunk_indexes = chunk, list(indexes)
        self._unmeasured += zip(indexes, items, strict=True)
        self.items += items

    def add_occurrence(self, index: int, item: Any, chunk: Chunk) -> None:
        """Record that `chunk` gave `item` for the merged item at `index`."""
        if chunk is not self._last_chunk:
            self._last_chunk, self._last_chunk_indexes = chunk, []
        self._last_chunk_indexes.append(index)
        self._unmeasured.append((index, item))

    def match_items(self, new_items: list[Any], overlap: TextRange | None) -> list[int | None]:
        """Return the index of the merged item that each new item duplicates. The best pairs match first.

        Items that are left over then match if they are two readings of one row in `overlap`.
        """
        matches: list[int | None] = [None] * len(new_items)
        if not self.items:
            return matches
        self._measure_occurrences()
        pairs, overlapping_items = [], {}
        for new_index, item in enumerate(new_items):
            extent = get_extent(item)
            if extent and extent[0] <= self._max_end:
                overlapping_items[new_index] = item
                for index, score in self.score_candidates(item).items():
                    pairs.append((-score, -_count_equal_values(item, self.items[index]), new_index, index))
            elif not extent and not self.is_outer:  # within one record, equal values suffice
                equal_indexes = self._unaligned_by_value.get(to_normalized_text(item), ())
                pairs += [(0, 0, new_index, index) for index in equal_indexes]
        _assign_pairs(pairs, matches)
        if overlap:
            _assign_pairs(list(self._iter_rereadings(overlapping_items, matches, overlap)), matches)
        return matches

    def _iter_rereadings(
        self, new_items: dict[int, Any], matches: list[int | None], overlap: TextRange
    ) -> Iterator[tuple[int, ...]]:
        """Yield a ranked pair for each two unmatched items that share a span and half of their values."""
        matched_indexes = set(matches)
        for new_index, item in new_items.items():
            if matches[new_index] is None:
                for index in self._find_candidates(list_anchor_leaves(item)) - matched_indexes:
                    if _is_same_row(item, self.items[index], overlap):
                        yield -_count_equal_values(item, self.items[index]), new_index, index

    def match_unaligned_items(self, new_items: list[Any], chunk: Chunk) -> dict[int, int]:
        """Map the leading new items without spans to equal ones that ended the previous chunk.

        Their number is limited in proportion to the overlap of the two chunks.
        """
        last_chunk = self._last_chunk
        if not self.is_outer or chunk.start >= last_chunk.end:
            return {}
        new_indexes = _select_unaligned(new_items, range(len(new_items)))
        if not new_indexes:
            return {}
        indexes = _select_unaligned(self.items, self._last_chunk_indexes)
        max_count = ceil(len(indexes) * (last_chunk.end - chunk.start) / (last_chunk.end - last_chunk.start))
        for count in range(min(max_count, len(new_indexes)), 0, -1):
            pairs = dict(zip(new_indexes[:count], indexes[-count:], strict=True))
            if all(
                are_equivalent(new_items[new_index], self.items[index]) for new_index, index in pairs.items()
            ):
                return pairs
        return {}

    def score_candidates(self, item: Any, *, must_cover: bool = False) -> dict[int, int]:
        """Return a score, by index, for each merged item that shares spans with `item` and agrees with it.

        With `must_cover`, a merged item must overlap every span of `item`.
        """
        leaves = list_anchor_leaves(item)
        candidates = self._find_candidates(leaves)
        scores = {index: self._score_agreement(leaves, index, must_cover) for index in sorted(candidates)}
        return {index: score for index, score in scores.items() if score}

    def _find_candidates(self, leaves: list[tuple[Path, Any]]) -> set[int]:
        self._measure_occurrences()
        self._index_spans(min((leaf.span.start for _, leaf in leaves), default=self._max_end))
        return {
            index
            for field_path, leaf in leaves
            for offset in leaf.span[:2]
            for index in self._by_boundary.get((field_path, offset), ())
        }

    def _measure_occurrences(self) -> None:
        for index, item in self._unmeasured:
            if not (anchors := find_anchors(item)):
                self._unaligned_by_value[to_normalized_text(item)].add(index)
                continue
            if not anchors[0].has_weak_span:
                self._indexes_with_strong_span.add(index)
            self._max_end = max(self._max_end, *[leaf.span[1] for leaf in anchors])
            self._unindexed.append((self._max_end, index, item))
        self._unmeasured.clear()

    def _index_spans(self, min_offset: int) -> None:
        """Index the occurrences that may have a span that ends at or after `min_offset`."""
        while self._unindexed and self._unindexed[-1][0] >= min_offset:
            _, index, item = self._unindexed.pop()
            for field_path, leaf in list_anchor_leaves(item):
                for offset in leaf.span[:2]:
                    self._by_boundary[field_path, offset].append(index)
                if 0 in field_path:
                    for block in _list_blocks(leaf.span):
                        self._inner_spans[index, field_path, block].add(leaf.span)

    def _score_agreement(self, leaves: list[tuple[Path, Any]], index: int, must_cover: bool) -> int:
        """Score `leaves` against a merged item without traversing its inner lists, which keep growing."""
        ignores_weak_spans = index in self._indexes_with_strong_span
        single_leaves = {
            field_path: leaf
            for field_path, leaf in iter_single_leaves(self.items[index])
            if leaf.span and not (leaf.has_weak_span and ignores_weak_spans)
        }
        total_score = 0
        for field_path, leaf in leaves:
            merged_leaf = single_leaves.get(field_path)
            spans = (
                [merged_leaf.span] if merged_leaf else self._find_inner_spans(index, field_path, leaf.span)
            )
            score = _score_overlap(leaf.span, spans)
            if not score and (must_cover or (merged_leaf and not are_equivalent(leaf, merged_leaf))):
                return 0
            total_score += score
        return total_score

    def _find_inner_spans(self, index: int, field_path: Path, span: Span) -> list[Span]:
        keys = [(index, field_path, block) for block in _list_blocks(span)]
        return [inner_span for key in keys for inner_span in self._inner_spans.get(key, ())]


def _assign_pairs(pairs: Sequence[tuple[int, ...]], matches: list[int | None]) -> None:
    """Fill in `matches` one-to-one from tuples of a rank, a new item's index and a merged item's index."""
    matched_indexes = set(matches)
    for *_, new_index, index in sorted(pairs):
        if matches[new_index] is None and index not in matched_indexes:
            matches[new_index] = index
            matched_indexes.add(index)


def _pair_leaves(first: Any, second: Any) -> list[tuple[Any, Any]]:
    second_leaves = dict(iter_single_leaves(second))
    return [(leaf, second_leaves[path]) for path, leaf in iter_single_leaves(first) if path in second_leaves]


def _count_equal_values(first: Any, second: Any) -> int:
    return sum(leaf.value == other.value for leaf, other in _pair_leaves(first, second))


def _is_same_row(first: Any, second: Any, overlap: TextRange) -> bool:
    """Return whether two records agree on half of their values, and differ only about `overlap`."""
    pairs = _pair_leaves(first, second)
    differing_pairs = [pair for pair in pairs if not are_equivalent(*pair)]
    for pair in differing_pairs:
        starts = [leaf.span.start for leaf in pair if leaf.span and not leaf.has_weak_span]
        if starts and not any(overlap.start <= start < overlap.end for start in starts):
            return False
    return bool(pairs) and 2 * len(differing_pairs) <= len(pairs)


def _select_unaligned(items: list[Any], indexes: Iterable[int]) -> list[int]:
    return [index for index in indexes if not find_first_span(items[index])]


def _score_overlap(span: Span, candidates: list[Span]) -> int:
    """Return 2 if a candidate has the offsets of `span`, 1 if one overlaps it, and otherwise 0."""
    if any(span[:2] == candidate[:2] for candidate in candidates):
        return 2
    return int(any(spans_overlap(span, candidate) for candidate in candidates))


def _list_blocks(span: Span) -> range:
    """Return the numbers of the blocks of text that `span` touches. Spans that overlap share one."""
    return range(span.start // _BLOCK_CHARACTERS, span.end // _BLOCK_CHARACTERS + 1)
