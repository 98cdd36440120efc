"""Inserts the records of recovered rows into a document's merged tree."""

from bisect import bisect_right, insort
from collections import defaultdict
from itertools import groupby
from typing import Any

from ..alignment import Span
from ..records.spans import get_extent
from ..records.tree import Leaf, ListNode, ObjectNode, are_equivalent, list_leaves
from .aligned_records import AlignedRecord, FieldKey, find_value_passages, list_inner_records
from .layout import Layout

_Owners = defaultdict[tuple[FieldKey, Span | None], list[AlignedRecord]]
"""The items of a list that have each field at each span."""


class RecordInserter:
    """Moves the records of recovered rows into a tree, each under the parent that precedes it."""

    def __init__(self, layout: Layout, tree: ObjectNode) -> None:
        self._layout = layout
        spans = (leaf.span for leaf in list_leaves(tree) if not leaf.has_weak_span)
        self._used_indexes = {layout.passages.find_index(span.start) for span in spans if span}
        self._positions: dict[int, list[int]] = {}  # the passage of each item, by the id of its list
        self._extended_lists: dict[int, ListNode] = {}
        self._owners: dict[int, _Owners] = {}
        self._parent_positions: defaultdict[int, list[tuple[int, Any]]] = defaultdict(list)
        self.added_indexes: set[int] = set()

    def add_records(self, target: Any, source: Any, indexes: set[int]) -> None:
        """Add the records in the lists of the object `source` that are from the passages at `indexes`."""
        for key, child in source.items():
            if isinstance(child, dict) and isinstance(target.get(key), dict):
                self.add_records(target[key], child, indexes)
            elif isinstance(child, ListNode) and isinstance(target.get(key) or ListNode(), ListNode):
                for record in self._layout.align_records(child):
                    self._add_record(target, key, record, indexes)

    def _add_record(self, target: Any, key: str, record: AlignedRecord, indexes: set[int]) -> None:
        descendants = self._layout.align_records(list_inner_records(record.node))
        row_indexes = indexes.intersection(item.passage_index for item in [record, *descendants])
        if not row_indexes:
            return
        if original := self._find_original(target.get(key), record):
            self._extend_original(original, record, row_indexes)
        elif record.passage_index in indexes or self._has_unused_passage(record):
            self._append_record(target, key, record, row_indexes)
        elif target.get(key):
            self._add_to_parents(target[key], record, row_indexes)

    def _has_unused_passage(self, record: AlignedRecord) -> bool:
        """Return whether the record's passage gave no value so far, or most of its passages gave none."""
        if record.passage_index is not None and record.passage_index not in self._used_indexes:
            return True
        indexes = set(find_value_passages(record, self._layout.passages).values())
        return 2 * len(indexes - self._used_indexes) > len(indexes)

    def _find_original(self, items: ListNode | None, record: AlignedRecord) -> AlignedRecord | None:
        """Return the item that `record` repeats: it has its values, and a span of it that no other has."""
        if not items:
            return None
        owners = self._get_owners(items)
        for key, leaf in record.leaves.items():
            candidates = owners.get((key, leaf.span), [])
            if len(candidates) == 1 and _is_repetition(record, candidates[0]):
                return candidates[0]
        return None

    def _get_owners(self, items: ListNode) -> _Owners:
        if id(items) not in self._owners:
            self._owners[id(items)] = defaultdict(list)
            for record in self._layout.align_records(items):
                self._add_owner(items, record)
        return self._owners[id(items)]

    def _add_owner(self, items: ListNode, record: AlignedRecord) -> None:
        for key, leaf in record.leaves.items():
            if leaf.span and not leaf.has_weak_span:
                self._owners[id(items)][key, leaf.span].append(record)

    def _extend_original(self, original: AlignedRecord, record: AlignedRecord, indexes: set[int]) -> None:
        """Add the rows of `record` to `original`. Its own line is resolved if it has no other value."""
        if isinstance(record.node, dict):
            self.add_records(original.node, record.node, indexes)
        if record.passage_index is not None and not _list_different_keys(record, original):
            self.added_indexes.add(record.passage_index)

    def _append_record(self, target: Any, key: str, record: AlignedRecord, indexes: set[int]) -> None:
        if target.get(key) is None:
            target[key] = ListNode()
        items = self._extended_lists[id(target[key])] = target[key]
        self._get_positions(items)
        self._get_owners(items)
        items.append(record.node)
        self._add_owner(items, record)
        self.added_indexes |= indexes
        if list_inner_records(record.node):
            insort(self._parent_positions[id(items)], (min(indexes), record.node), key=lambda entry: entry[0])
            self.added_indexes.update(find_value_passages(record, self._layout.passages).values())

    def _add_to_parents(self, items: ListNode, record: AlignedRecord, indexes: set[int]) -> None:
        """Add each row of `record` to the item that precedes it."""
        for _, group in groupby(sorted(indexes), key=lambda index: id(self._find_parent(items, index))):
            child_indexes = list(group)
            parent = self._find_parent(items, child_indexes[0])
            if type(parent) is not Leaf and parent is not None:
                self.add_records(parent, record.node, set(child_indexes))

    def _find_parent(self, items: ListNode, index: int) -> Any:
        """Return the last item before the passage at `index`, which may itself have been recovered."""
        positions = self._get_positions(items)
        position = max(bisect_right(positions, index) - 1, 0)
        added_parents = self._parent_positions[id(items)]
        count = bisect_right(added_parents, index, key=lambda entry: entry[0])
        if count and not (positions and added_parents[count - 1][0] < positions[position] <= index):
            return added_parents[count - 1][1]
        return items[position]

    def _get_positions(self, items: ListNode) -> list[int]:
        """Return the passages of the items that the list had before any was added."""
        if id(items) not in self._positions:
            self._positions[id(items)] = self._compute_positions(items)
        return self._positions[id(items)]

    def _compute_positions(self, items: ListNode) -> list[int]:
        """Return the passage at which each item starts. A parent may have its values below its rows."""
        passages, positions, previous_end = self._layout.passages, [0], 0
        for record in self._layout.align_records(items):
            indexes = [] if record.passage_index is None else [record.passage_index]
            if extent := get_extent(list_inner_records(record.node)):
                # A value from before the previous item's last row is a shared one.
                value_indexes = find_value_passages(record, passages).values()
                indexes += [index for index in value_indexes if index >= previous_end]
                indexes.append(passages.find_index(extent[0]))
                previous_end = passages.find_index(extent[1] - 1) + 1
            elif not indexes and (extent := get_extent(record.node)):
                indexes.append(passages.find_index(extent[0]))
            positions.append(min(indexes, default=positions[-1]))
        return positions[1:]

    def remove_added_records(self) -> None:
        for key, items in self._extended_lists.items():
            del items[len(self._positions[key]) :]

    def restore_order(self, excluded_lists: list[ListNode]) -> None:
        """Sort each extended list by position, unless the model chose another order."""
        for items in excluded_lists:
            if all(isinstance(item, dict) for item in items):
                self._extended_lists.pop(id(items), None)
        for key, items in self._extended_lists.items():
            old_positions = self._positions[key]
            descent_count = sum(map(int.__gt__, old_positions, old_positions[1:]))
            if 10 * descent_count <= len(old_positions):
                order = sorted(range(len(items)), key=self._compute_positions(items).__getitem__)
                items[:] = [items[index] for index in order]


def _is_repetition(record: AlignedRecord, original: AlignedRecord) -> bool:
    """Return whether `record` is `original` again. Two parents may differ in only one value."""
    different_keys = _list_different_keys(record, original)
    if not list_inner_records(original.node):
        return record.passage_index == original.passage_index and not different_keys
    if list_inner_records(record.node):
        return original.leaves.keys().isdisjoint(different_keys)
    return 2 * len(different_keys) < len(record.leaves)


def _list_different_keys(record: AlignedRecord, original: AlignedRecord) -> list[FieldKey]:
    return [key for key, leaf in record.leaves.items() if not are_equivalent(leaf, original.leaves.get(key))]
