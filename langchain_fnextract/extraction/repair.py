"""Requests only the invalid records and fields of a tree again, and applies the corrections."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container
from dataclasses import replace
from typing import Any, NamedTuple

from ..prompts import RepairFeedback
from ..prompts.texts import format_issues
from ..records.editing import add_warning, inherit_warnings, remove_subtrees, set_subtree
from ..records.grounding import UngroundedIssue
from ..records.parallel_lists import find_parallel_paths, remove_with_rows
from ..records.paths import ends_with_index, has_index, truncate_before_index, wrap_in_path
from ..records.spans import compute_fingerprint, get_extent
from ..records.tree import (
    CONTAINER_TYPES,
    NodeWarning,
    ObjectNode,
    copy_tree,
    get_subtree,
    iter_leaves,
    to_json_value,
)
from ..schema import Path, ValidationIssue, get_node
from .checks import CheckResult, ChunkChecker
from .patch import add_call, add_reply, patch_node
from .record_matching import FactIndex, Facts, collect_facts, match_records

_NEAR_DUPLICATE_REASON = "A repair added this record, which may be a changed copy of an earlier one."


class RepairResult(NamedTuple):
    tree: ObjectNode
    conflicting_values: ObjectNode
    """The reply's values that were needed but contradict valid ones, and so were not added."""


class Repair:
    """One repair request. An invalid record is requested alone, and any other field in full."""

    def __init__(self, checked: CheckResult, checker: ChunkChecker) -> None:
        self._tree, self._issues, self._checker = checked.tree, checked.issues, checker
        self._all_issues = [issue for group in checked.issues.values() for issue in group]
        field_paths: dict[Path, None] = {}
        record_indexes: dict[Path, list[int]] = {}
        for path in checked.issues:
            if not ends_with_index(path):
                field_paths[path] = None
            elif parallel_paths := find_parallel_paths(self._tree, path):
                field_paths |= dict.fromkeys(parallel_paths)
            else:
                record_indexes.setdefault(path[:-1], []).append(int(path[-1]))
        self._field_paths = [
            path for path in field_paths if not path or not _is_within(path[:-1], field_paths)
        ]
        self._undeclared_paths = {
            path for path in self._field_paths if path and not get_node(checker.fields.root, path)
        }
        self._record_indexes = {
            path: sorted(indexes)
            for path, indexes in record_indexes.items()
            if not _is_within(path, field_paths)
        }
        # The originals of the records whose correction equals a valid record, and may only repeat it.
        self._possible_duplicates: dict[Path, Any] = {}

    def build_feedback(self) -> RepairFeedback:
        invalid_tree = ObjectNode()
        for path in self._field_paths:
            if (node := get_subtree(self._tree, path)) is not None:
                add_call(invalid_tree, wrap_in_path(path, node))
        for path, indexes in self._record_indexes.items():
            records = get_subtree(self._tree, path)
            add_call(invalid_tree, wrap_in_path(path, [get_subtree(records, (index,)) for index in indexes]))
        issues_text = format_issues([self._renumber_issue(issue) for issue in self._all_issues])
        note = (
            f"This is invalid. {issues_text}. Send it again, corrected from the text. "
            "Leave out what the text doesn't state."
        )
        if () not in self._field_paths:
            note += " Everything else is saved already, so don't send it again."
        return RepairFeedback(note, to_json_value(invalid_tree), issues_text)

    def _renumber_issue(self, issue: ValidationIssue) -> ValidationIssue:
        """Return `issue` with its record's index among the invalid records, which are all the model sees."""
        list_path = truncate_before_index(issue.path)
        if list_path == issue.path or list_path not in self._record_indexes:
            return issue
        index, *inner_path = issue.path[len(list_path) :]
        position = bisect_left(self._record_indexes[list_path], int(index))
        return replace(issue, path=(*list_path, position, *inner_path))

    def apply_reply(self, reply_tree: ObjectNode) -> RepairResult:
        """Return the corrected tree. An invalid node that the reply omits stays, unless it is withdrawn."""
        if () in self._field_paths:
            return self._patch_root(reply_tree)
        tree, omitted_paths = self._patch_fields(reply_tree)
        for path in self._record_indexes:
            omitted_paths += self._patch_records(get_subtree(tree, path), path, get_subtree(reply_tree, path))
        conflicting_values = ObjectNode()
        if undeclared_paths := self._undeclared_paths.intersection(omitted_paths):
            moved_paths, conflicting_values = self._move_undeclared_values(tree, reply_tree, undeclared_paths)
            omitted_paths = [path for path in omitted_paths if path not in moved_paths]
        self._revert_duplicates(tree)
        withdrawn_paths = [path for path in omitted_paths if self._can_withdraw(path)]
        remove_with_rows(tree, withdrawn_paths)
        return RepairResult(tree, conflicting_values)

    def _patch_root(self, reply_tree: ObjectNode) -> RepairResult:
        if any(iter_leaves(reply_tree)):
            return RepairResult(patch_node(self._tree, reply_tree, self._all_issues), ObjectNode())
        if not self._can_withdraw(()):
            return RepairResult(self._tree, ObjectNode())
        inherit_warnings(reply_tree, self._tree)
        return RepairResult(reply_tree, ObjectNode())

    def _patch_fields(self, reply_tree: ObjectNode) -> tuple[ObjectNode, list[Path]]:
        """Return a copy of the tree with the requested fields corrected, and the paths of those omitted."""
        correction = ObjectNode()
        omitted_paths = []
        for path in self._field_paths:
            node = get_subtree(reply_tree, path)
            if node is None or (node == [] and path in self._undeclared_paths):
                omitted_paths.append(path)
            else:
                set_subtree(correction, path, node)
        corrected_paths = set(self._field_paths).difference(omitted_paths)
        issues = [issue for issue in self._all_issues if _is_within(issue.path, corrected_paths)]
        return patch_node(copy_tree(self._tree), correction, issues), omitted_paths

    def _patch_records(self, records: list[Any], list_path: Path, corrections: Any) -> list[Path]:
        """Correct the invalid `records` in place, and return the paths of those without a correction.

        Models often repeat the valid records too, so corrections are matched by the values that they share.
        """
        if not isinstance(corrections, list):
            corrections = []
        invalid = {
            index: self._collect_valid_facts(records[index], (*list_path, index))
            for index in self._record_indexes[list_path]
        }
        valid = {index: collect_facts(record) for index, record in enumerate(records) if index not in invalid}
        valid_facts = set(valid.values())
        new: dict[int, Facts] = {}
        repeated: dict[int, Facts] = {}
        for correction_index, facts in enumerate(map(collect_facts, corrections)):
            (repeated if facts in valid_facts else new)[correction_index] = facts

        def apply_correction(index: int, correction_index: int) -> None:
            path = (*list_path, index)
            issues = [replace(issue, path=issue.path[len(path) :]) for issue in self._issues[path]]
            records[index] = patch_node(records[index], corrections[correction_index], issues)
            del invalid[index]

        for index, correction_index in list(match_records(invalid, new, min_shared_fraction=0.5)):
            apply_correction(index, correction_index)
            del new[correction_index]
        # A duplicate of a valid record is a correction only if it has all of the original's valid values.
        uncorrected = {index: facts for index, facts in invalid.items() if facts}
        for index, correction_index in match_records(uncorrected, repeated, min_shared_fraction=1):
            self._possible_duplicates[(*list_path, index)] = copy_tree(records[index])
            apply_correction(index, correction_index)
        _append_new_records(records, FactIndex(valid), [corrections[index] for index in new])
        return [(*list_path, index) for index in invalid]

    def _collect_valid_facts(self, record: Any, path: Path) -> Facts:
        """Return the facts of an invalid record by which its correction is recognized."""
        facts = collect_facts(record)
        invalid_paths = {issue.path[len(path) :] for issue in self._issues[path]}
        if () in invalid_paths:  # no field is named, so the correction must resemble the complete record
            return facts if len(facts) > 1 else frozenset()
        valid_facts = [fact for fact in facts if not _is_within(fact[0], invalid_paths)]
        # A correction may omit the valid items of inner lists.
        return frozenset([fact for fact in valid_facts if not has_index(fact[0])] or valid_facts)

    def _move_undeclared_values(
        self, tree: ObjectNode, reply_tree: ObjectNode, paths: set[Path]
    ) -> tuple[set[Path], ObjectNode]:
        """Replace the undeclared keys at `paths` by the rest of the reply, which may use any other key.

        Return the removed paths, and the reply's values that conflict with `tree`.
        """
        if not any(iter_leaves(reply_tree)):
            paths = {path for path in paths if not isinstance(get_subtree(tree, path), CONTAINER_TYPES)}
        remove_subtrees(tree, paths)
        unused_tree = copy_tree(reply_tree)
        remove_subtrees(unused_tree, self._record_indexes)
        return paths, add_reply(tree, unused_tree)

    def _revert_duplicates(self, tree: ObjectNode) -> None:
        """Restore each record whose correction has the same spans as another record of its list."""
        if not self._possible_duplicates:
            return
        self._checker.align_tree(tree)
        list_paths = {path[:-1] for path in self._possible_duplicates}
        counts = {path: Counter(map(compute_fingerprint, get_subtree(tree, path))) for path in list_paths}
        for path, original in self._possible_duplicates.items():
            if counts[path[:-1]][compute_fingerprint(get_subtree(tree, path))] > 1:
                get_subtree(tree, path[:-1])[path[-1]] = original

    def _can_withdraw(self, path: Path) -> bool:
        """Return whether the model may omit the node at `path`: a single value, or an ungrounded record."""
        if path not in self._issues:
            return False
        node = get_subtree(self._tree, path)
        if path and not ends_with_index(path):
            return not isinstance(node, CONTAINER_TYPES) or not get_extent(node)
        if any(leaf.span and not leaf.has_weak_span for _, leaf in iter_leaves(node)):
            return False
        return not path or any(isinstance(issue, UngroundedIssue) for issue in self._issues[path])


def _append_new_records(records: list[Any], valid_records: FactIndex, candidates: list[Any]) -> None:
    """Append the candidates that are not a subset of a valid record. One that resembles it has a warning."""
    for candidate in candidates:
        facts = collect_facts(candidate)
        index, shared_count = valid_records.find_best_match(facts)
        if index is not None and shared_count == len(facts):
            inherit_warnings(records[index], candidate)
            continue
        if index is not None and 2 * shared_count >= min(len(facts), len(collect_facts(records[index]))):
            add_warning(candidate, (), NodeWarning(_NEAR_DUPLICATE_REASON))
        records.append(candidate)


def _is_within(path: Path, ancestors: Container[Path]) -> bool:
    """Return whether `path` or a prefix of it is in `ancestors`."""
    return any(path[:length] in ancestors for length in range(len(path) + 1))
