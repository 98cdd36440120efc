"""Combines the trees of one chunk: further calls, a second reply, and corrections."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from ..records.editing import inherit_warnings, set_subtree
from ..records.grounding import are_ungrounded_items
from ..records.parallel_lists import accept_withdrawn_rows, find_parallel_keys
from ..records.tree import (
    Leaf,
    ListNode,
    ObjectNode,
    copy_tree,
    get_subtree,
    iter_outer_lists,
    iter_single_leaves,
    to_hashable,
    to_json_value,
)
from ..schema import Path, ValidationIssue


def add_call(tree: ObjectNode, call: Any) -> ObjectNode:
    """Add the values of another call to `tree`, and return those that conflict with it.

    If one single value contradicts `tree`, the call describes a different entity, and none of it is added.
    """
    leaves = dict(iter_single_leaves(call))
    has_conflict = any(
        to_json_value(get_subtree(tree, path)) not in (None, leaf.value) for path, leaf in leaves.items()
    )
    conflicting_values = ObjectNode()
    target = conflicting_values if has_conflict else tree
    for path, leaf in leaves.items():
        set_subtree(target, path, leaf)
    for path, items in iter_outer_lists(call):
        _ensure_list(target, path).extend(items)
    return conflicting_values


def _ensure_list(tree: ObjectNode, path: Path) -> list[Any]:
    """Return the list at `path`. A node of another type becomes the first item of a new one."""
    node = get_subtree(tree, path)
    if isinstance(node, list):
        return node
    items = ListNode([] if node is None else [node])
    set_subtree(tree, path, items)
    return items


def add_reply(tree: ObjectNode, reply_tree: ObjectNode) -> ObjectNode:
    """Add a second reply to `tree` as `add_call` does, without the records that it repeats."""
    reply_tree = copy_tree(reply_tree)
    for path, items in iter_outer_lists(reply_tree):
        if isinstance(existing_items := get_subtree(tree, path), list):
            items[:] = _exclude_duplicates(items, existing_items)
    return add_call(tree, reply_tree)


def _exclude_duplicates(items: list[Any], existing_items: list[Any]) -> list[Any]:
    existing_keys = set(map(to_hashable, existing_items))
    return [item for item in items if to_hashable(item) not in existing_keys]


def patch_node(
    original: Any, correction: Any, issues: list[ValidationIssue], *, is_suspect: bool = False
) -> Any:
    """Return `original` with `correction` applied. Valid values that the correction omits are kept.

    The paths of `issues` start at `original`. `is_suspect` says that a validator rejected an ancestor
    without naming a field, so that any value may be the wrong one.
    """
    is_suspect = is_suspect or _has_root_issue(issues)
    patched = correction
    if isinstance(original, dict) and isinstance(correction, dict):
        patched = _patch_object(original, correction, issues, is_suspect)
    elif isinstance(original, list) and isinstance(correction, list) and not (is_suspect and correction):
        patched = _patch_list(original, correction, issues, can_shrink=True)
    elif type(original) is type(correction) is Leaf and original.value == correction.value:
        correction.quote = correction.quote or original.quote
    inherit_warnings(patched, original)
    inherit_warnings(patched, correction)
    return patched


def _patch_object(
    original: Any, correction: Any, issues: list[ValidationIssue], is_suspect: bool
) -> ObjectNode:
    parallel_keys = [] if is_suspect else find_parallel_keys(original)
    issues_by_key = _group_by_first_step(issues)
    patched = ObjectNode()
    for key in {**original, **correction}:
        key_issues, child = issues_by_key[key], correction.get(key)
        if child is None:
            is_withdrawn = _has_root_issue(key_issues) or (is_suspect and key in correction)
            if key in original and not is_withdrawn:
                patched[key] = original[key]
        elif key in parallel_keys and isinstance(child, list):
            patched[key] = _patch_list(original[key], child, key_issues, can_shrink=False)
        else:
            patched[key] = patch_node(original.get(key), child, key_issues, is_suspect=is_suspect)
    patched.update(accept_withdrawn_rows(original, correction, issues_by_key))
    return patched


def _patch_list(original: Any, correction: Any, issues: list[ValidationIssue], *, can_shrink: bool) -> Any:
    """Apply a list that is complete, or that has one correction for each invalid item."""
    if len(correction) >= len(original):
        return correction
    issues_by_index = _group_by_first_step(issues)
    valid_items = ListNode(item for index, item in enumerate(original) if index not in issues_by_index)
    new_items = _exclude_duplicates(correction, valid_items)
    if not new_items and can_shrink and are_ungrounded_items(issues):
        return valid_items
    if len(new_items) != len(issues_by_index):
        return original
    patched = ListNode(original)
    for index, item in zip(sorted(issues_by_index), new_items, strict=True):
        patched[int(index)] = patch_node(original[index], item, issues_by_index[index])
    return patched


def _has_root_issue(issues: list[ValidationIssue]) -> bool:
    return any(not issue.path for issue in issues)


def _group_by_first_step(issues: list[ValidationIssue]) -> defaultdict[str | int, list[ValidationIssue]]:
    """Return the issues under each key or index, with paths relative to it."""
    groups: defaultdict[str | int, list[ValidationIssue]] = defaultdict(list)
    for issue in issues:
        if issue.path:
            groups[issue.path[0]].append(replace(issue, path=issue.path[1:]))
    return groups
