"""Merges the record trees of a document's chunks. Records with the same spans become one record."""

import re
from typing import Any

from ..alignment import Span
from ..documents import Chunk, TextRange
from ..errors import truncate_repr
from ..records.editing import add_warning, inherit_container_warnings, inherit_warnings
from ..records.fields import FieldIndex
from ..records.parallel_lists import find_parallel_keys, match_rows
from ..records.paths import ends_with_index, has_index
from ..records.spans import find_first_span, get_extent, spans_overlap
from ..records.tree import (
    Leaf,
    ListNode,
    NodeWarning,
    ObjectNode,
    are_equivalent,
    get_subtree,
    iter_leaves,
    iter_outer_lists,
    to_json_value,
)
from ..results import Problem
from ..schema import Path, format_pointer, get_node
from ..text.placeholders import is_placeholder
from .checks import create_problem
from .duplicates import find_duplicate_records, resolve_repeated_values
from .list_index import ListIndex
from .open_records import is_continuation

_CODE_CHARACTER = re.compile(r"[\d/\\_=#@]")


class TreeMerger:
    """Merges trees, given in document order, into `tree`. It reuses and modifies their nodes."""

    def __init__(self, fields: FieldIndex, text: str) -> None:
        self.tree = ObjectNode()
        self.conflicts: dict[NodeWarning, Problem] = {}
        """The problem for each warning that the merge added, which gives it its pointer."""
        self.disagreements: dict[Path, dict[NodeWarning, Any]] = {}
        """The nodes that were set aside at each path of `tree`, by their conflict's warning."""
        self._fields, self._text = fields, text
        self._list_indexes: dict[Path, ListIndex] = {}
        self._chunk = Chunk(0, 0)
        self._overlap: TextRange | None = None
        """The text shared with the previous chunk, which may be empty. None unless the chunk follows it."""
        self._reported_spellings: set[tuple[Path, str]] = set()

    def add_tree(self, tree: ObjectNode, chunk: Chunk) -> ObjectNode:
        """Merge the tree of `chunk`, and return the merged tree."""
        self._overlap = TextRange(chunk.start, self._chunk.end) if 0 < self._chunk.end < chunk.end else None
        self._chunk = chunk
        return self._merge_objects(self.tree, tree, ())

    def settle_disagreement(self, path: Path, node: Any) -> None:
        """Put `node` at `path`, and remove the conflicts about that path."""
        parent = get_subtree(self.tree, path[:-1])
        inherit_warnings(node, parent[path[-1]])
        parent[path[-1]] = node
        for warning in self.disagreements.pop(path):
            del self.conflicts[warning]
            node.warnings.pop(warning, None)

    def merge_distinct_values(self, chunk_trees: list[tuple[Chunk, ObjectNode]]) -> None:
        """Remove or flag the values that a list repeats only because several chunks named them."""
        for path, items in iter_outer_lists(self.tree):
            has_scalars = Leaf in map(type, items)
            if has_scalars and path[-1] not in find_parallel_keys(get_subtree(self.tree, path[:-1])):
                replies = [(chunk, get_subtree(tree, path)) for chunk, tree in chunk_trees]
                resolve_repeated_values(items, replies, self._text)
                self._list_indexes[path] = ListIndex(items, path, self._fields)

    def find_covering_record(self, list_path: Path, record: Any) -> Any:
        """Return a merged record that overlaps every span of `record`, or None."""
        list_index = self._list_indexes.get(list_path)
        if list_index and (scores := list_index.score_candidates(record, must_cover=True)):
            return list_index.items[min(scores)]
        return None

    def _merge_nodes(self, old: Any, new: Any, path: Path) -> Any:
        if new is None:
            return old
        if old is None:
            is_outer_object = isinstance(new, dict) and not has_index(path)
            return self._merge_objects(ObjectNode(), new, path) if is_outer_object else new
        are_objects = type(old) is type(new) is ObjectNode
        if are_objects and (ends_with_index(path) or not self._are_different_entities(old, new, path)):
            return self._merge_objects(old, new, path)
        chosen_node = self._choose_node(old, new, path)
        inherit_warnings(chosen_node, new if chosen_node is old else old)
        return chosen_node

    def _merge_objects(self, old: ObjectNode, new: ObjectNode, path: Path) -> ObjectNode:
        list_indexes = {
            key: self._get_list_index(old, key, (*path, key))
            for key, child in new.items()
            if self._are_mergeable_lists(old.get(key), child, (*path, key))
        }
        matches = {
            key: list_index.match_items(new[key], self._overlap) for key, list_index in list_indexes.items()
        }
        row_matches = match_rows(old, new, matches)
        for key, child in new.items():
            if key in row_matches:
                self._merge_lists(list_indexes[key], child, row_matches[key])
            elif key in list_indexes:
                self._match_unaligned_items(list_indexes[key], child, matches[key])
                self._merge_lists(list_indexes[key], child, matches[key])
            else:
                old[key] = self._merge_nodes(old.get(key), child, (*path, key))
        inherit_container_warnings(old, new)
        return old

    def _are_mergeable_lists(self, old: Any, new: Any, path: Path) -> bool:
        are_lists = isinstance(new, list) and (old is None or isinstance(old, list))
        return are_lists and not self._fields.get_traits(path).is_tuple

    def _get_list_index(self, parent: ObjectNode, key: str, path: Path) -> ListIndex:
        if parent.get(key) is None:
            parent[key] = ListNode()
        if path not in self._list_indexes or self._list_indexes[path].items is not parent[key]:
            self._list_indexes[path] = ListIndex(parent[key], path, self._fields)
        return self._list_indexes[path]

    def _match_unaligned_items(
        self, list_index: ListIndex, new_items: ListNode, matches: list[int | None]
    ) -> None:
        """Add to `matches` the probable duplicates that have no span, each with a conflict."""
        for new_index, index in list_index.match_unaligned_items(new_items, self._chunk).items():
            matches[new_index] = index
            reason = "has no span in the text, and is treated as a duplicate from the overlap"
            add_warning(list_index.items, (index,), self._create_conflict(new_items[new_index], reason))

    def _merge_lists(self, list_index: ListIndex, new_items: ListNode, matches: list[int | None]) -> None:
        items = list_index.items
        self._match_continuation(items, new_items, matches)
        originals = find_duplicate_records(new_items, self._text)
        inherit_container_warnings(items, new_items)
        if not (items or originals or list_index.has_identities):
            list_index.append_items(new_items, self._chunk)
            return
        indexes_by_id: dict[int, int] = {}
        for item, index in zip(new_items, matches, strict=True):
            identity = list_index.compute_identity(item)
            if identity is not None:
                index = list_index.by_identity.get(identity)
            if index is not None:
                items[index] = self._merge_nodes(items[index], item, (*list_index.path, index))
            elif (original := originals.get(id(item))) is not None:
                reason = "was given twice for the same text, and is kept once"
                add_warning(items, (indexes_by_id[id(original)],), self._create_conflict(item, reason))
                inherit_warnings(items[indexes_by_id[id(original)]], item)
                continue
            else:
                index = list_index.append_item(item, identity)
            indexes_by_id[id(item)] = index
            list_index.add_occurrence(index, item, self._chunk)

    def _match_continuation(self, items: ListNode, new_items: ListNode, matches: list[int | None]) -> None:
        """Match the first unmatched item with the last merged one, if it is the rest of that record."""
        if self._overlap and items and None in matches and len(items) - 1 not in matches:
            index = matches.index(None)
            if is_continuation(new_items[index], items[-1], self._chunk, self._text):
                matches[index] = len(items) - 1

    def _choose_node(self, old: Any, new: Any, path: Path) -> Any:
        """Return the node with the better evidence, and report a conflict if the other one differs."""
        old_span, new_span = find_first_span(old), find_first_span(new)
        is_equivalent = are_equivalent(old, new)
        if is_equivalent and not self._is_new_spelling(old, new, path):
            return new if _rank_span(new_span) > _rank_span(old_span) else old
        if not self._has_vote(new, path):
            return old
        if not self._has_vote(old, path):
            return new
        are_overlapping_leaves = type(old) is type(new) is Leaf and spans_overlap(old_span, new_span)
        if are_overlapping_leaves and _get_length(new_span) != _get_length(old_span):  # a boundary cut one
            return max(old, new, key=lambda leaf: _get_length(leaf.span))
        chosen_node, other = (new, old) if _rank_finding(new) > _rank_finding(old) else (old, new)
        warning = self._create_conflict(other, _describe_disagreement(chosen_node, path))
        add_warning(chosen_node, (), warning)
        if not is_equivalent:
            self.disagreements.setdefault(path, {})[warning] = other
        return chosen_node

    def _has_vote(self, node: Any, path: Path) -> bool:
        """Return False for a placeholder, and for the field's default if the text doesn't state it."""
        if type(node) is not Leaf:
            return True
        if node.value == "" or is_placeholder(node.value):
            return False
        return node.span is not None or node.value != get_node(self._fields.root, path).get("default")

    def _are_different_entities(self, old: ObjectNode, new: ObjectNode, path: Path) -> bool:
        """Return whether two objects, such as two addresses, disagree so that they must not be mixed."""
        if any(iter_outer_lists(old)) or any(iter_outer_lists(new)):
            return False
        return any(
            type(old_leaf := get_subtree(old, leaf_path)) is Leaf
            and bool(leaf.span) == bool(old_leaf.span)
            and not spans_overlap(leaf.span, old_leaf.span)
            and not are_equivalent(leaf, old_leaf)
            and all(self._has_vote(node, (*path, *leaf_path)) for node in (leaf, old_leaf))
            for leaf_path, leaf in iter_leaves(new)
        )

    def _is_new_spelling(self, old: Any, new: Any, path: Path) -> bool:
        """Return whether equivalent quotes differ in significant case. It is True once for each spelling."""
        if not (_is_exact_quote(old) and _is_exact_quote(new)) or _is_recapitalized(old.value, new.value):
            return False
        is_new = (path, new.value) not in self._reported_spellings
        self._reported_spellings.add((path, new.value))
        return is_new

    def _create_conflict(self, node: Any, reason: str) -> NodeWarning:
        """Record a conflict about `node`, and return the warning to put on the node that is kept."""
        start, end = get_extent(node) or (self._chunk.start, self._chunk.end)
        message = f"{truncate_repr(to_json_value(node))}, at characters {start} to {end}, {reason}."
        warning = NodeWarning(message)
        self.conflicts[warning] = create_problem("conflict", message, node, self._chunk)
        return warning


def _rank_finding(node: Any) -> tuple[bool, bool]:
    """Rank a quote first, and then True, since a model may give False for a text that says nothing."""
    return find_first_span(node) is not None, to_json_value(node) is True


def _is_exact_quote(node: Any) -> bool:
    return type(node) is Leaf and type(node.value) is str and node.span is not None and node.span.exact


def _get_length(span: Span | None) -> int:
    return span.end - span.start if span else -1


def _rank_span(span: Span | None) -> tuple[bool, bool]:
    return span is not None, span is not None and span.exact


def _describe_disagreement(chosen_node: Any, path: Path) -> str:
    span = find_first_span(chosen_node)
    position = f" at characters {span.start} to {span.end}" if span else ""
    pointer = format_pointer("*" if type(step) is int else step for step in path)
    return (
        f"disagrees with {truncate_repr(to_json_value(chosen_node))}{position}, which is kept for {pointer}"
    )


def _is_recapitalized(first: str, second: str) -> bool:
    """Return whether a heading or title explains a difference in case, as for Osprey and OSPREY.

    In a code or link, such as aB3x and Ab3X, case may distinguish two values.
    """
    if (first.islower() and second.isupper()) or (first.isupper() and second.islower()):
        return False
    for spellings in map(set, zip(first.split(), second.split(), strict=False)):
        if len(spellings) == 1:
            continue
        is_recased = any(
            spellings <= {word.lower(), word.upper(), word.title(), word.capitalize()} for word in spellings
        )
        if not is_recased or any(map(_CODE_CHARACTER.search, spellings)):
            return False
    return True
