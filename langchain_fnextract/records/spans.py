"""The position of a record in the text, from the spans of its leaves."""

from collections import Counter
from itertools import chain
from operator import itemgetter
from typing import Any

from ..alignment import Span
from ..schema import Path
from .paths import to_field_path
from .tree import Leaf, ListNode, ObjectNode, copy_warnings, index_leaves, iter_leaves, list_leaves

_MAX_SPAN_COUNT_RATIO = 4
_get_end = itemgetter(1)


def list_anchor_leaves(tree: Any) -> list[tuple[Path, Any]]:
    """Return the leaves that locate `tree` in the text, by field path. Weak spans are only a fallback."""
    anchors = [(to_field_path(path), leaf) for path, leaf in index_leaves(tree).items() if leaf.span]
    return [(path, leaf) for path, leaf in anchors if not leaf.has_weak_span] or anchors


def find_anchors(tree: Any) -> list[Any]:
    """Return the leaves of `list_anchor_leaves`, without their paths."""
    leaves = list_leaves(tree)
    strong_leaves = [leaf for leaf in leaves if leaf.span and not leaf.has_weak_span]
    return strong_leaves or [leaf for leaf in leaves if leaf.span]


def find_first_span(tree: Any) -> Span | None:
    if type(tree) is Leaf:
        return tree.span
    return next((leaf.span for _, leaf in iter_leaves(tree) if leaf.span), None)


def get_extent(tree: Any) -> tuple[int, int] | None:
    """Return the start and end offsets of the text that `tree` is aligned to, or None."""
    spans = [leaf.span for leaf in find_anchors(tree)]
    return (min(spans).start, max(map(_get_end, spans))) if spans else None


def spans_overlap(first: Span | None, second: Span | None) -> bool:
    return first is not None and second is not None and first.start < second.end and second.start < first.end


def compute_fingerprint(tree: Any) -> frozenset[Any] | None:
    """Return a key that is equal for equal records with equal spans, or None if `tree` has no span."""
    entries = [(path, leaf.value, leaf.span) for path, leaf in index_leaves(tree).items()]
    return frozenset(entries) if any(span for _, _, span in entries) else None


def sort_records(tree: Any) -> Any:
    """Return `tree` with its outermost lists of objects in document order. The records are not copied."""
    if isinstance(tree, dict):
        return copy_warnings(tree, ObjectNode({key: sort_records(child) for key, child in tree.items()}))
    if not isinstance(tree, list) or not all(isinstance(record, dict) for record in tree):
        return tree
    if _are_in_order(tree):
        return tree
    order = sorted(range(len(tree)), key=_compute_sort_offsets(tree).__getitem__)
    return copy_warnings(tree, ListNode(tree[index] for index in order))


def _are_in_order(records: list[Any]) -> bool:
    offset = 0
    for start, end in filter(None, map(get_extent, records)):
        if start < offset:
            return False
        offset = end
    return True


def _compute_sort_offsets(records: list[Any]) -> list[int]:
    """Return an offset for each record, which follows its predecessor unless all of its spans are earlier."""
    anchors = [[(path, leaf.span.start) for path, leaf in list_anchor_leaves(record)] for record in records]
    # Ignore a field with few distinct spans, which comes from a heading or note that records share.
    span_counts = Counter(path for path, _ in set(chain.from_iterable(anchors)))
    offsets, offset = [], 0
    for record_anchors in anchors:
        min_count = max((span_counts[path] for path, _ in record_anchors), default=0) / _MAX_SPAN_COUNT_RATIO
        if starts := [start for path, start in record_anchors if span_counts[path] >= min_count]:
            offset = min(max(offset, min(starts)), max(starts))
        offsets.append(offset)
    return offsets
