"""Edits of a record tree that lose no warning.

A warning is stored on its node, so it follows the node when records are merged or sorted. The warnings of
a node that is replaced or removed pass to the node that replaces it, or else to its parent.
"""

from collections.abc import Container, Iterable
from typing import Any

from ..schema import Path
from .paths import truncate_before_index
from .tree import Leaf, NodeWarning, ObjectNode, WarningPaths, get_subtree, to_hashable


def add_warning(tree: Any, path: Path, warning: NodeWarning) -> None:
    """Store `warning` on the node at `path`, or on its nearest ancestor if that node is absent."""
    while path and (child := get_subtree(tree, path[:1])) is not None:
        tree, path = child, path[1:]
    if tree.warnings is None:
        tree.warnings = {}
    tree.warnings[warning] = path


def collect_warnings(tree: Any) -> WarningPaths:
    """Return the warnings in `tree` with their paths. One on both a node and its ancestor has the node's."""
    paths: WarningPaths = {}
    if tree is not None:
        _add_warning_paths(tree, (), paths)
    return paths


def _add_warning_paths(node: Any, path: Path, paths: WarningPaths) -> None:
    if type(node) is not Leaf:
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if child is not None and (type(child) is not Leaf or child.warnings):
                _add_warning_paths(child, (*path, key), paths)
    if node.warnings:
        for warning, relative_path in node.warnings.items():
            paths.setdefault(warning, (*path, *relative_path))


def remove_warnings(node: Any, warnings: Container[NodeWarning]) -> None:
    """Delete `warnings` from `node` and its descendants."""
    if node is None:
        return
    if node.warnings:
        node.warnings = {warning: path for warning, path in node.warnings.items() if warning not in warnings}
    if type(node) is not Leaf:
        for child in node.values() if isinstance(node, dict) else node:
            remove_warnings(child, warnings)


def inherit_warnings(target: Any, source: Any) -> None:
    """Give `target` the warnings that it lacks from `source`, which it replaces.

    A warning in a list item goes to the equal item of the target's list, or else to that list.
    """
    if target is None or target is source or not (source_paths := collect_warnings(source)):
        return
    existing = collect_warnings(target)
    item_indexes: dict[Path, dict[Any, int]] = {}

    def translate_path(path: Path) -> Path:
        target_path: Path = ()
        for depth, step in enumerate(path):
            if type(step) is int:
                items = get_subtree(target, target_path)
                if not isinstance(items, list):
                    break
                if target_path not in item_indexes:
                    item_indexes[target_path] = {to_hashable(item): index for index, item in enumerate(items)}
                key = to_hashable(get_subtree(source, path[: depth + 1]))
                if key not in item_indexes[target_path]:
                    break
                if step >= len(items) or to_hashable(items[step]) != key:
                    step = item_indexes[target_path][key]
            target_path = (*target_path, step)
        return target_path

    for warning, path in source_paths.items():
        if warning not in existing:
            add_warning(target, translate_path(path), warning)


def inherit_container_warnings(target: Any, source: Any) -> None:
    """Give `target` the warnings stored on `source` itself, whose children are merged one by one."""
    for warning, path in (source.warnings or {}).items():
        add_warning(target, truncate_before_index(path), warning)


def set_subtree(tree: Any, path: Path, node: Any) -> None:
    """Put `node` at `path`, which has only keys, and create the objects above it."""
    child = node
    if len(path) > 1:
        child = tree.get(path[0])
        if not isinstance(child, dict):
            child = ObjectNode()
        set_subtree(child, path[1:], node)
    inherit_warnings(child, tree.get(path[0]))
    tree[path[0]] = child


def remove_subtrees(tree: Any, paths: Iterable[Path]) -> None:
    """Delete the nodes at `paths`, which are records or are in no list."""
    targets = [(get_subtree(tree, path[:-1]), path[-1]) for path in paths if path]
    # Delete from the end of each list, so that the other indexes stay valid.
    for parent, step in sorted(targets, key=lambda target: -target[1] if type(target[1]) is int else 0):
        warning_paths = collect_warnings(get_subtree(parent, (step,)))
        if isinstance(parent, dict):
            parent.pop(step, None)
        elif isinstance(parent, list) and isinstance(step, int) and step < len(parent):
            del parent[step]
        for warning, path in warning_paths.items():
            add_warning(parent, truncate_before_index((step, *path)), warning)
