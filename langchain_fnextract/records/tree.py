"""The record tree: a JSON value whose nodes have spans and warnings.

A node is an `ObjectNode`, a `ListNode`, a `Leaf` or None. Functions that read neither spans nor warnings
also accept plain JSON.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import NoneType
from typing import Any

from ..alignment import Span
from ..schema import Path

CONTAINER_TYPES = (dict, list)


@dataclass(frozen=True, eq=False)
class NodeWarning:
    """A reason to review a node, which becomes an entry of `result.warnings`."""

    reason: str
    is_absence: bool = False
    """Whether it concerns a missing value, and so expires if another chunk or a repair gives one."""


WarningPaths = dict[NodeWarning, Path]
"""Warnings with their paths from a node. On the node itself, only an absent descendant's is not empty."""


@dataclass(slots=True, eq=False)
class Leaf:
    value: Any
    span: Span | None = None
    has_weak_span: bool = False
    """Whether the span is a poor guide to the record's position: it is in the context, or is a label."""
    warnings: WarningPaths | None = None
    quote: str | None = None
    """The model's quote for a `Cited` value, which is aligned in place of the value."""


class ObjectNode(dict[str, Any]):
    warnings: WarningPaths | None = None


class ListNode(list[Any]):
    warnings: WarningPaths | None = None


_SCALAR_TYPES = frozenset({Leaf, str, int, float, bool})
_FLAT_TYPES = frozenset({Leaf, NoneType})


def is_flat(node: Any) -> bool:
    """Return whether `node` is a leaf, None, or an object that has only those."""
    if type(node) is ObjectNode:
        return _FLAT_TYPES.issuperset(map(type, node.values()))
    return type(node) in _FLAT_TYPES


def from_json_value(value: Any) -> Any:
    """Return the tree for a JSON value, without spans or warnings."""
    if isinstance(value, dict):
        node = ObjectNode()
        for key, item in value.items():
            node[key] = Leaf(item) if type(item) in _SCALAR_TYPES else from_json_value(item)
        return node
    if isinstance(value, list):
        return ListNode(map(from_json_value, value))
    return None if value is None else Leaf(value)


def to_json_value(tree: Any) -> Any:
    if type(tree) is Leaf:
        return tree.value
    if isinstance(tree, dict):
        return {
            key: child.value if type(child) is Leaf else to_json_value(child) for key, child in tree.items()
        }
    return list(map(to_json_value, tree)) if isinstance(tree, list) else tree


def to_hashable(tree: Any) -> Any:
    """Return a key that is equal for trees with equal JSON values."""
    if isinstance(tree, dict):
        return frozenset((key, to_hashable(child)) for key, child in tree.items())
    return tuple(map(to_hashable, tree)) if isinstance(tree, list) else to_json_value(tree)


def to_normalized_text(tree: Any) -> str:
    """Return a key that ignores case, spacing, and the difference between 2 and 2.0."""
    value = to_json_value(tree)
    if type(value) is float and value.is_integer():
        value = int(value)
    return " ".join(json.dumps(value, ensure_ascii=False, sort_keys=True).casefold().split())


def are_equivalent(first: Any, second: Any) -> bool:
    if type(first) is type(second) is Leaf and repr(first.value) == repr(second.value):
        return True
    return to_normalized_text(first) == to_normalized_text(second)


def copy_tree(tree: Any) -> Any:
    """Return a deep copy whose nodes have the same `NodeWarning` instances."""
    if isinstance(tree, dict):
        return copy_warnings(tree, ObjectNode({key: copy_tree(child) for key, child in tree.items()}))
    if isinstance(tree, list):
        return copy_warnings(tree, ListNode(map(copy_tree, tree)))
    return None if tree is None else copy_warnings(tree, replace(tree))


def copy_warnings(source: Any, target: Any) -> Any:
    """Give the new node `target` the warnings stored on `source`, and return it."""
    if source.warnings:
        target.warnings = dict(source.warnings)
    return target


def iter_leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the path and node of everything that is not an object, a list or None."""
    if isinstance(tree, CONTAINER_TYPES):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            if isinstance(child, CONTAINER_TYPES):
                yield from iter_leaves(child, (*path, key))
            elif child is not None:
                yield (*path, key), child
    elif tree is not None:
        yield path, tree


def index_leaves(tree: Any) -> dict[Path, Any]:
    """Return `dict(iter_leaves(tree))`, faster than the generator does."""
    leaves: dict[Path, Any] = {}
    _add_leaves(tree, (), leaves)
    return leaves


def _add_leaves(node: Any, path: Path, leaves: dict[Path, Any]) -> None:
    if isinstance(node, CONTAINER_TYPES):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if type(child) in _SCALAR_TYPES:
                leaves[(*path, key)] = child
            else:
                _add_leaves(child, (*path, key), leaves)
    elif node is not None:
        leaves[path] = node


def list_leaves(tree: Any) -> list[Leaf]:
    """Return the leaves of a record tree in order, faster than with their paths."""
    if not isinstance(tree, CONTAINER_TYPES):
        return [] if tree is None else [tree]
    leaves = []
    for child in tree.values() if isinstance(tree, dict) else tree:
        if type(child) is Leaf:
            leaves.append(child)
        else:
            leaves += list_leaves(child)
    return leaves


def iter_single_leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the leaves that are in no list, without traversing the lists."""
    if isinstance(tree, dict):
        for key, child in tree.items():
            yield from iter_single_leaves(child, (*path, key))
    elif tree is not None and not isinstance(tree, list):
        yield path, tree


def iter_outer_lists(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the lists that are in no other list. Their items are the records."""
    if isinstance(tree, list):
        yield path, tree
    elif isinstance(tree, dict):
        for key, child in tree.items():
            yield from iter_outer_lists(child, (*path, key))


def get_subtree(tree: Any, path: Path) -> Any:
    """Return the node at `path`, or None."""
    for step in path:
        if isinstance(tree, dict):
            tree = tree.get(step)
        elif isinstance(tree, list) and isinstance(step, int) and step < len(tree):
            tree = tree[step]
        else:
            return None
    return tree
