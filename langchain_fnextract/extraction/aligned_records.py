"""Finds the passage that each record of a tree is from."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

from ..records.tree import Leaf, ListNode, is_flat, iter_single_leaves
from ..schema import Path
from .passages import Passages

FieldKey = str | Path
"""The key of a record's field, or the path of one in a nested object. A scalar item's is the empty path."""


@dataclass(slots=True, eq=False)
class AlignedRecord:
    """A list item with its leaves outside inner lists, and the index of the passage that has most of them."""

    node: Any
    leaves: dict[FieldKey, Leaf]
    columns: dict[FieldKey, int | None]
    """If the passage is a row, the column of each leaf that has a span, or None for one outside the row."""
    passage_index: int | None = None
    is_contiguous: bool = False
    """Whether all of the spans are in that passage."""


def iter_lists(node: Any, path: Path = ()) -> Iterator[tuple[Path, ListNode]]:
    """Yield each outermost list and each inner list of objects, with 0 for the indexes in its path."""
    if isinstance(node, dict):
        for key, child in node.items():
            if type(child) is not Leaf:
                yield from iter_lists(child, (*path, key))
    elif isinstance(node, ListNode):
        if 0 not in path or any(isinstance(item, dict) for item in node):
            yield path, node
        for item in node:
            if not is_flat(item):
                yield from iter_lists(item, (*path, 0))


def list_inner_records(node: Any) -> list[Any]:
    """Return the items of the lists of objects in the record `node`, at any depth."""
    return [] if is_flat(node) else [item for _, items in iter_lists(node, (0,)) for item in items]


def find_value_passages(record: AlignedRecord, passages: Passages) -> dict[FieldKey, int]:
    """Return the index of the passage of each value that has a strong span."""
    return {
        key: passages.find_index(leaf.span.start)
        for key, leaf in record.leaves.items()
        if leaf.span and not leaf.has_weak_span
    }


def align_records(
    nodes: list[Any], passages: Passages, header_indexes: Container[int]
) -> list[AlignedRecord]:
    """Return `nodes`, each with the passage that most of its leaves are in, which is never a header."""
    starts = passages.starts
    records, scattered_records = [], []
    for node in nodes:
        record = AlignedRecord(node, _index_fields(node), {})
        records.append(record)
        if offsets := [leaf.span[0] for leaf in record.leaves.values() if leaf.span]:
            index = bisect_right(starts, max(offsets)) - 1
            if index >= 0 and min(offsets) >= starts[index] and index not in header_indexes:
                record.passage_index, record.is_contiguous = index, True
            else:
                scattered_records.append(record)
    if scattered_records:
        use_counts = Counter(leaf.span for record in records for leaf in record.leaves.values())
        for record in scattered_records:
            record.passage_index = _choose_passage(record, use_counts, passages, header_indexes)
    return records


def _index_fields(node: Any) -> dict[FieldKey, Leaf]:
    if not isinstance(node, dict):
        return dict(iter_single_leaves(node))
    leaves: dict[FieldKey, Leaf] = {}
    for key, child in node.items():
        if type(child) is Leaf:
            leaves[key] = child
        elif isinstance(child, dict):
            leaves.update(iter_single_leaves(child, (key,)))
    return leaves


def _choose_passage(
    record: AlignedRecord, use_counts: Counter[Any], passages: Passages, header_indexes: Container[int]
) -> int | None:
    """Return the passage with the most spans. One that records share, as in a heading, weighs less."""
    weights: dict[int, float] = {}
    for leaf in record.leaves.values():
        if leaf.span and (index := passages.find_index(leaf.span.start)) not in header_indexes:
            weight = 0.01 if leaf.has_weak_span else 1 / use_counts[leaf.span]
            weights[index] = weights.get(index, 0) + weight
    return max(weights, key=weights.__getitem__, default=None)
