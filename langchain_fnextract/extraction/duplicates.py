"""Tells the equal items that a text really has from those that a model or chunking repeated."""

from collections import defaultdict
from itertools import islice
from typing import Any

from ..alignment import find_mentions
from ..documents import Chunk
from ..documents.context import expand_to_line
from ..errors import truncate_repr
from ..records.editing import add_warning, inherit_warnings
from ..records.spans import compute_fingerprint, get_extent, spans_overlap
from ..records.tree import Leaf, ListNode, NodeWarning, ObjectNode, iter_leaves

_MAX_COUNT_DISTANCE = 40  # characters between a record and its count
_MAX_SEARCH_COUNT = 50  # each one scans a chunk


def find_duplicate_records(records: ListNode, text: str) -> dict[int, Any]:
    """Map the `id` of each record to an earlier one with its values and spans, unless `text` counts them."""
    span_sets = [
        frozenset([child.span for child in record.values() if type(child) is Leaf])
        for record in records
        if type(record) is ObjectNode
    ]
    if len(set(span_sets)) == len(span_sets):  # which is cheaper to find than the fingerprints
        return {}
    groups = defaultdict(list)
    for record in records:
        if isinstance(record, dict) and (fingerprint := compute_fingerprint(record)):
            groups[fingerprint].append(record)
    return {
        id(duplicate): original
        for original, *duplicates in groups.values()
        if duplicates and not _has_count(original, len(duplicates) + 1, text)
        for duplicate in duplicates
    }


def _has_count(record: Any, count: int, text: str) -> bool:
    """Return whether `count` is next to `record` and is none of its values, as in "two tickets"."""
    start, end = get_extent(record) or (0, 0)
    line_start, line_end = expand_to_line(text, start, end)
    for mention in find_mentions(text[line_start:line_end], count):
        span = mention._replace(start=line_start + mention.start, end=line_start + mention.end)
        is_near = start - _MAX_COUNT_DISTANCE <= span.start <= end + _MAX_COUNT_DISTANCE
        if is_near and not any(spans_overlap(span, leaf.span) for _, leaf in iter_leaves(record)):
            return True
    return False


def resolve_repeated_values(items: ListNode, replies: list[tuple[Chunk, Any]], text: str) -> None:
    """Remove or flag the repeats in the merged `items`, if no chunk's own list in `replies` has any.

    Repeats are removed if the model lists distinct values: a reply names once what its chunk has twice.
    """
    replies = [(chunk, reply) for chunk, reply in replies if isinstance(reply, list)]
    repeats = _find_repeats(items)
    if repeats and not any(_find_repeats(reply) for _, reply in replies):
        _remove_or_flag_repeats(items, repeats, is_distinct=_has_unlisted_mention(replies, text))


def _has_unlisted_mention(replies: list[tuple[Chunk, Any]], text: str) -> bool:
    searches = ((chunk, leaf) for chunk, reply in replies for leaf in reply if type(leaf) is Leaf)
    return any(
        len(find_mentions(text[chunk.start : chunk.end], leaf.value)) > 1
        for chunk, leaf in islice(searches, _MAX_SEARCH_COUNT)
    )


def _remove_or_flag_repeats(items: ListNode, repeats: dict[int, Leaf], *, is_distinct: bool) -> None:
    removed_indexes = set()
    for index, original in repeats.items():
        is_text = type(original.value) is str  # a number has too many unrelated mentions
        if is_distinct and is_text:
            inherit_warnings(original, items[index])
            removed_indexes.add(index)
        elif is_distinct or is_text:
            reason = f"{truncate_repr(original.value)} is in the list again, from another chunk of the text."
            add_warning(items[index], (), NodeWarning(reason))
    items[:] = [item for index, item in enumerate(items) if index not in removed_indexes]


def _find_repeats(items: list[Any]) -> dict[int, Leaf]:
    """Map the index of each leaf that repeats a value to the first leaf with that value."""
    originals: dict[Any, Leaf] = {}
    return {
        index: originals[item.value]
        for index, item in enumerate(items)
        if type(item) is Leaf and originals.setdefault(item.value, item) is not item
    }
