"""Find a list item again after a rerun has added, removed or reordered the items around it."""

import hashlib
import json
from functools import cached_property
from typing import Any, TypedDict

from ..schema import format_pointer
from .pointers import MISSING, resolve_pointer, split_pointer


class Anchor(TypedDict):
    """Identifies one item of a list: it is number `occurrence` of the `count` items that have `values`.

    `starts` has only the spans that no other item shares, so not a heading's. If several items have the
    `values`, only those with the digest `sha256` are counted, since their nested lists may differ.
    """

    values: dict[str, Any]
    starts: dict[str, int]
    sha256: str | None
    occurrence: int
    count: int


def compute_data_digest(value: Any) -> str:
    return hashlib.sha256(_to_key(value).encode()).hexdigest()[:16]


def list_scalars(value: Any, pointer: str = "") -> dict[str, Any]:
    """Return the non-null scalars of `value` that are in no list, by pointer."""
    if not isinstance(value, dict):
        return {} if value is None or isinstance(value, list) else {pointer: value}
    scalars: dict[str, Any] = {}
    for key, child in value.items():
        scalars |= list_scalars(child, pointer + format_pointer((key,)))
    return scalars


def _to_key(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


class ItemLocator:
    """Creates and resolves the anchors of pointers into one row of a job's output."""

    def __init__(self, data: Any, evidence: dict[str, Any]) -> None:
        self._data, self._evidence = data, evidence
        self._scalars_by_list: dict[str, list[dict[str, Any]]] = {}

    @cached_property
    def data_digest(self) -> str:
        return compute_data_digest(self._data)

    def create_anchors(self, pointer: str) -> list[Anchor | None]:
        """Return an anchor for each step of `pointer` that is a list index, and None for each key."""
        anchors: list[Anchor | None] = []
        parent = ""
        for step in split_pointer(pointer):
            is_index = step.isdecimal() and int(step) < len(self._list_items(parent))
            anchors.append(self._create_anchor(parent, int(step)) if is_index else None)
            parent += format_pointer((step,))
        return anchors

    def resolve_anchors(self, pointer: str, anchors: list[Anchor | None]) -> tuple[str | None, bool]:
        """Return the present pointer, or None if no item is similar, and whether the match is certain."""
        resolved, is_certain = "", True
        for step, anchor in zip(split_pointer(pointer), anchors, strict=True):
            if anchor is None:
                parent = resolve_pointer(self._data, resolved)
                if not (parent is None or parent is MISSING or isinstance(parent, dict)):
                    return None, False
                is_certain = is_certain and isinstance(parent, dict)
                resolved += format_pointer((step,))
                continue
            index, is_item_certain = self._find_item(resolved, anchor)
            if index is None:
                return None, False
            resolved, is_certain = f"{resolved}/{index}", is_certain and is_item_certain
        return resolved, is_certain

    def count_similar_items(self, list_pointer: str, item: Any) -> int:
        """Return how many items of the list have at least half of the values of `item`."""
        values = list_scalars(item)
        shared_counts = (len(_list_shared_keys(values, other)) for other in self._list_items(list_pointer))
        return sum(2 * count >= max(len(values), 1) for count in shared_counts)

    def _create_anchor(self, list_pointer: str, index: int) -> Anchor:
        items = self._list_items(list_pointer)
        values, digest = items[index], None
        indexes = [other for other, item in enumerate(items) if item == values]
        if len(indexes) > 1:
            digest = self._compute_item_digest(list_pointer, index)
            indexes = [other for other in indexes if self._compute_item_digest(list_pointer, other) == digest]
        spans = set(self._get_starts(f"{list_pointer}/{index}", values).items())
        for other in set(range(len(items))) - {index}:
            spans.difference_update(self._get_starts(f"{list_pointer}/{other}", values).items())
        starts = dict(sorted(spans))
        return Anchor(
            values=values, starts=starts, sha256=digest, occurrence=indexes.index(index), count=len(indexes)
        )

    def _find_item(self, list_pointer: str, anchor: Anchor) -> tuple[int | None, bool]:
        indexes = [
            index for index, item in enumerate(self._list_items(list_pointer)) if item == anchor["values"]
        ]
        if not indexes:
            return self._find_changed_item(list_pointer, anchor)
        if not (digest := anchor["sha256"]):
            return indexes[0], len(indexes) == 1
        duplicates = [index for index in indexes if self._compute_item_digest(list_pointer, index) == digest]
        if not duplicates:
            return indexes[0], False
        index = duplicates[min(anchor["occurrence"], len(duplicates) - 1)]
        has_same_spans = self._get_starts(f"{list_pointer}/{index}", anchor["starts"]) == anchor["starts"]
        return index, len(duplicates) == anchor["count"] and (len(duplicates) == 1 or has_same_spans)

    def _find_changed_item(self, list_pointer: str, anchor: Anchor) -> tuple[int | None, bool]:
        """Return the most similar item, which is certain if it has most of the spans and none has moved."""
        values, old_starts, scores = anchor["values"], anchor["starts"], []
        for index, item in enumerate(self._list_items(list_pointer)):
            keys = _list_shared_keys(values, item)
            starts = self._get_starts(f"{list_pointer}/{index}", old_starts.keys() & keys)
            span_count = len(starts.items() & old_starts.items())
            scores.append((span_count, len(keys), span_count == len(starts)))
        span_count, value_count, is_unmoved = best_score = max(scores, default=(0, 0, False))
        if not value_count or 2 * value_count < len(values):
            return None, False
        is_certain = is_unmoved and 2 * span_count > len(old_starts) and 2 * value_count > len(values)
        return scores.index(best_score), is_certain and scores.count(best_score) == 1

    def _compute_item_digest(self, list_pointer: str, index: int) -> str:
        return compute_data_digest(resolve_pointer(self._data, f"{list_pointer}/{index}"))

    def _list_items(self, pointer: str) -> list[dict[str, Any]]:
        """Return the scalars of each item of the list at `pointer`. Any other value has no items."""
        if pointer not in self._scalars_by_list:
            value = resolve_pointer(self._data, pointer)
            self._scalars_by_list[pointer] = list(map(list_scalars, value)) if isinstance(value, list) else []
        return self._scalars_by_list[pointer]

    def _get_starts(self, item_pointer: str, keys: Any) -> dict[str, int]:
        evidence = {key: self._evidence.get(item_pointer + key) for key in keys}
        return {key: item["start"] for key, item in evidence.items() if item}


def _list_shared_keys(values: dict[str, Any], other: dict[str, Any]) -> list[str]:
    return [key for key, value in values.items() if other.get(key) == value]
