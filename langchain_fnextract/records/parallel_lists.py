"""Parallel lists: an object's scalar lists of one length, such as `names` and `ages`.

The items at one index form a row. Removal, repair and merging work on complete rows, since dropping an
item from one list alone would shift every later pair.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from ..schema import Path, ValidationIssue
from .editing import remove_subtrees
from .grounding import are_ungrounded_items
from .paths import ends_with_index
from .tree import CONTAINER_TYPES, are_equivalent, get_subtree


def find_parallel_keys(node: Any) -> list[str]:
    """Return the keys of an object's parallel lists.

    Only the first and last items are examined, because this is called for each invalid item.
    """
    if not isinstance(node, dict):
        return []
    keys = [
        key
        for key, child in node.items()
        if isinstance(child, list)
        and child
        and not isinstance(child[0], CONTAINER_TYPES)
        and not isinstance(child[-1], CONTAINER_TYPES)
    ]
    return keys if len(keys) > 1 and len({len(node[key]) for key in keys}) == 1 else []


def find_parallel_paths(tree: Any, item_path: Path) -> list[Path]:
    """Return the paths of the parallel lists if `item_path` is an item of one, or else an empty list."""
    if not ends_with_index(item_path):
        return []
    keys = find_parallel_keys(get_subtree(tree, item_path[:-2]))
    return [(*item_path[:-2], key) for key in keys] if keys and item_path[-2] in keys else []


def get_row_or_subtree(tree: Any, path: Path) -> Any:
    """Return the node at `path`, or its row as an object if it is an item of parallel lists."""
    list_paths = find_parallel_paths(tree, path)
    row = {list_path[-1]: get_subtree(tree, (*list_path, path[-1])) for list_path in list_paths}
    return row or get_subtree(tree, path)


def remove_with_rows(tree: Any, paths: Iterable[Path]) -> None:
    """Delete the nodes at `paths`, and the complete row of each that is an item of parallel lists."""
    expanded_paths: list[Path] = []
    for path in paths:
        expanded_paths += [(*list_path, path[-1]) for list_path in find_parallel_paths(tree, path)] or [path]
    remove_subtrees(tree, dict.fromkeys(expanded_paths))


def accept_withdrawn_rows(
    original: Any, correction: Any, issues_by_key: Mapping[str | int, list[ValidationIssue]]
) -> dict[str, Any]:
    """Return the parallel lists of `correction` if they omit only the ungrounded rows of `original`."""
    keys = find_parallel_keys(original)
    issues = [issue for key in keys for issue in issues_by_key.get(key, ())]
    if not are_ungrounded_items(issues) or not all(isinstance(correction.get(key), list) for key in keys):
        return {}
    removed_counts = {len(original[key]) - len(correction[key]) for key in keys} - {0}
    if removed_counts != {len({issue.path for issue in issues})}:
        return {}
    return {key: correction[key] for key in keys}


def match_rows(merged: Any, new: Any, matches: dict[str, list[int | None]]) -> dict[str, list[int | None]]:
    """Return, for each parallel list of `new`, the index of the row in `merged` that each row duplicates.

    `matches` has the candidate indexes that were found for each list separately.
    """
    keys = [key for key in find_parallel_keys(new) if key in matches]
    if len({len(merged[key]) for key in keys}) != 1:
        return {}

    def find_duplicate_row(new_index: int) -> int | None:
        for index in (matches[key][new_index] for key in keys):
            if index is not None and all(
                are_equivalent(new[key][new_index], merged[key][index]) for key in keys
            ):
                return index
        return None

    row_indexes = [find_duplicate_row(index) for index in range(len(new[keys[0]]))]
    return dict.fromkeys(keys, row_indexes)
