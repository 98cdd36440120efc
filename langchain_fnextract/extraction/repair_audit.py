"""Finds the values that a repair changed or dropped, so that each is reported with its first value."""

from dataclasses import replace
from typing import Any, NamedTuple

from ..alignment import Span, find_mentions
from ..documents import Chunk
from ..errors import truncate_repr
from ..prompts.texts import format_issues
from ..records.editing import add_warning, collect_warnings, remove_warnings
from ..records.grounding import UngroundedIssue
from ..records.paths import ends_with_index
from ..records.spans import spans_overlap
from ..records.tree import (
    Leaf,
    NodeWarning,
    ObjectNode,
    are_equivalent,
    copy_tree,
    get_subtree,
    iter_leaves,
    list_leaves,
    to_json_value,
)
from ..results import Problem
from ..schema import Path, ValidationIssue
from .checks import CheckResult, create_problem
from .passages import BLANK, classify_cell


class _Original(NamedTuple):
    path: Path
    leaf: Leaf
    issues: list[ValidationIssue]


class RepairAudit:
    """Marks the leaves of the invalid nodes with warnings, which follow them through the repair."""

    def __init__(self, checked: CheckResult, chunk: Chunk) -> None:
        self._chunk, self._old_tree = chunk, copy_tree(checked.tree)
        self._originals: dict[NodeWarning, _Original] = {}
        for group_path, issues in checked.issues.items():
            invalid_paths = {issue.path for issue in issues if not isinstance(issue, UngroundedIssue)}
            for path, leaf in iter_leaves(get_subtree(checked.tree, group_path), group_path):
                if (leaf.span or path in invalid_paths) and classify_cell(str(leaf.value)) != BLANK:
                    marker = NodeWarning("")
                    self._originals[marker] = _Original(path, replace(leaf), issues)
                    add_warning(leaf, (), marker)

    def report_changes(self, tree: ObjectNode) -> dict[NodeWarning, list[Problem]]:
        """Replace the markers in the repaired and aligned `tree` with a warning for each change."""
        marker_paths = collect_warnings(tree)
        remove_warnings(tree, self._originals)
        spans = _SpanChanges(self._old_tree, tree)
        changes: dict[Path, tuple[Path, _Original]] = {}
        for marker, original in self._originals.items():
            path = marker_paths.get(marker, ())
            node = get_subtree(tree, path)
            if _is_respelled(original.leaf, node) or (
                type(node) is not Leaf and spans.is_used(original.leaf)
            ):
                continue
            # A marker that lost its field stands for its record, whose keys identify any secret in it.
            is_field = path[-1:] == original.path[-1:] or ends_with_index(original.path)
            changes.setdefault(original.path if is_field else original.path[:-1], (path, original))
        problems = {}
        for old_path, (path, original) in changes.items():
            old_node = get_subtree(self._old_tree, old_path)
            value_text = truncate_repr(to_json_value(old_node), 200)
            message = f"A repair changed or dropped {value_text}. {format_issues(original.issues[:3])}."
            warning = NodeWarning(message)
            add_warning(tree, path, warning)
            problems[warning] = [create_problem("conflict", message, old_node, self._chunk)]
        return problems


class _SpanChanges:
    """The text that a repaired tree still uses, or uses with another span."""

    def __init__(self, old_tree: ObjectNode, new_tree: ObjectNode) -> None:
        old_spans, self._spans = _collect_spans(old_tree), _collect_spans(new_tree)
        new_spans = self._spans - old_spans
        self._new_offsets = {offset for span in new_spans for offset in range(span.start, span.end)}

    def is_used(self, leaf: Leaf) -> bool:
        if leaf.span is None:
            return False
        return leaf.span in self._spans or not self._new_offsets.isdisjoint(range(*leaf.span[:2]))


def _collect_spans(tree: ObjectNode) -> set[Span]:
    return {leaf.span for leaf in list_leaves(tree) if leaf.span}


def _is_respelled(old: Leaf, new: Any) -> bool:
    """Return whether `new` says what `old` did, or has evidence where `old` had none."""
    if type(new) is not Leaf:
        return False
    if are_equivalent(old, new) or spans_overlap(old.span, new.span):
        return True
    if old.span is None and new.span and not new.has_weak_span:
        return True
    return bool(find_mentions(str(old.value), new.value))
