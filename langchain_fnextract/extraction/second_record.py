"""Finds the list items of a second record, where the schema has one record and the chunks gave two."""

from bisect import bisect_right
from collections import defaultdict
from typing import Any

from ..alignment import find_mentions
from ..documents.context import expand_to_line
from ..records.editing import add_warning
from ..records.fields import FieldIndex
from ..records.parallel_lists import remove_with_rows
from ..records.spans import get_extent, spans_overlap
from ..records.tree import (
    Leaf,
    NodeWarning,
    ObjectNode,
    are_equivalent,
    copy_tree,
    get_subtree,
    iter_outer_lists,
    iter_single_leaves,
    to_json_value,
)
from ..results import Problem
from ..schema import Path
from ..text.placeholders import is_placeholder

_MAX_CARRY_DISTANCE = 500  # characters between a balance that ends one page and its copy on the next


class SecondRecordCheck:
    """Compares the values outside the lists of the merged `tree` with those of each reply."""

    def __init__(
        self, tree: ObjectNode, reply_trees: list[ObjectNode], fields: FieldIndex, text: str
    ) -> None:
        self._tree, self._fields, self._text = tree, fields, text
        self._leaves = _index_quoted_leaves(tree)
        self._reply_leaves = list(map(_index_quoted_leaves, reply_trees))
        self._disputed_paths = {
            path
            for leaves in self._reply_leaves
            for path, leaf in leaves.items()
            if self._is_different(path, leaf)
        }
        # The pages of one statement differ only in their running totals.
        if all(map(self._is_amount, self._disputed_paths)) and any(
            map(self._is_carried_forward, self._disputed_paths)
        ):
            self._disputed_paths.clear()

    @property
    def is_certain(self) -> bool:
        """Whether most values differ, which an amendment or a model's error doesn't explain."""
        return len(self._disputed_paths) > max(1, len(self._leaves) / 2)

    def separate_items(self) -> tuple[ObjectNode, dict[NodeWarning, list[Problem]]]:
        """Return a tree without the second record's items if `is_certain`, or else with a warning about them.

        The problems hold the removed items, by the warning on their list.
        """
        if not self._disputed_paths:
            return self._tree, {}
        tree, problems = copy_tree(self._tree), {}
        removed_paths: list[Path] = []
        for path, items in iter_outer_lists(tree):
            if not (indexes := self._find_other_items(items)):
                continue
            other_items = [items[index] for index in indexes]
            start, end = get_extent(other_items) or (0, 0)
            subject = f"{len(indexes)} item(s) at characters {start} to {end}"
            if self.is_certain:
                message = f"{subject} belong to a second record, and are not kept."
            else:
                message = f"{subject} may belong to a second record."
            warning = NodeWarning(f"{message} To keep two records apart, ask for a list.")
            add_warning(items, (), warning)
            if self.is_certain:
                value = to_json_value(other_items)
                problem = Problem(kind="conflict", message=warning.reason, start=start, end=end, value=value)
                problems[warning] = [problem]
                removed_paths += [(*path, index) for index in indexes]
        remove_with_rows(tree, removed_paths)
        return tree, problems

    def _find_other_items(self, items: list[Any]) -> list[int]:
        """Return the indexes of the items that follow a heading with another value than the tree has."""
        extents = {index: extent for index, extent in enumerate(map(get_extent, items)) if extent}
        headings = self._list_headings(sorted(extents.values())) if extents else []
        offsets = [offset for offset, _ in headings]
        return [
            index
            for index, (start, _) in extents.items()
            if (count := bisect_right(offsets, start)) and headings[count - 1][1]
        ]

    def _list_headings(self, item_extents: list[tuple[int, int]]) -> list[tuple[int, bool]]:
        """Return the offset of each reply's heading in order, and whether it is another record's."""
        heading_paths = {path for path in self._disputed_paths if self._is_heading(path, item_extents[0][0])}
        headings = []
        for leaves in self._reply_leaves:
            # A model that sees no heading may take the value from an item.
            paths = [
                path for path in heading_paths & leaves.keys() if not _is_in_item(leaves[path], item_extents)
            ]
            if paths:
                is_other = any(self._is_different(path, leaves[path]) for path in paths)
                headings.append((min(leaves[path].span.start for path in paths), is_other))
        return sorted(headings)

    def _is_heading(self, path: Path, first_item_start: int) -> bool:
        """Return whether the field precedes the items, and is not a number or date that was amended."""
        if min(leaf.span.start for leaf in self._list_reply_leaves(path)) >= first_item_start:
            return False
        leaf = get_subtree(self._tree, path)
        if self.is_certain or leaf.warnings or any(map(str.isalpha, str(leaf.value))):
            return True
        return not self._is_amount(path) and self._has_repeated_label(path)

    def _has_repeated_label(self, path: Path) -> bool:
        """Return whether two values follow the same text on their lines. An amendment has other wording."""
        values_by_label = defaultdict(set)
        for leaf in self._list_reply_leaves(path):
            line_start, _ = expand_to_line(self._text, leaf.span.start, leaf.span.end)
            values_by_label[self._text[line_start : leaf.span.start].strip()].add(leaf.value)
        return any(len(values) > 1 for values in values_by_label.values())

    def _is_amount(self, path: Path) -> bool:
        return self._fields.allows_type(path, "number") or self._fields.get_traits(path).is_decimal

    def _is_carried_forward(self, path: Path) -> bool:
        """Return whether the field precedes the items, and the text has a later value of it twice."""
        first, *others = sorted(self._list_reply_leaves(path), key=lambda leaf: leaf.span)
        extent = get_extent([items for _, items in iter_outer_lists(self._tree)])
        if extent is None or extent[0] < first.span.start:
            return False
        for leaf in others:
            start = max(leaf.span.start - _MAX_CARRY_DISTANCE, first.span.end)
            nearby_text = self._text[start : leaf.span.end + _MAX_CARRY_DISTANCE]
            if len(find_mentions(nearby_text, self._text[leaf.span.start : leaf.span.end])) > 1:
                return True
        return False

    def _list_reply_leaves(self, path: Path) -> list[Any]:
        return [leaves[path] for leaves in self._reply_leaves if path in leaves]

    def _is_different(self, path: Path, leaf: Leaf) -> bool:
        merged_leaf = self._leaves.get(path, leaf)
        return not (are_equivalent(merged_leaf, leaf) or spans_overlap(merged_leaf.span, leaf.span))


def _is_in_item(leaf: Any, item_extents: list[tuple[int, int]]) -> bool:
    count = bisect_right(item_extents, leaf.span.start, key=lambda extent: extent[0])
    return count > 0 and leaf.span.start < item_extents[count - 1][1]


def _index_quoted_leaves(tree: ObjectNode) -> dict[Path, Any]:
    return {
        path: leaf
        for path, leaf in iter_single_leaves(tree)
        if leaf.span and not leaf.has_weak_span and not is_placeholder(leaf.value)
    }
