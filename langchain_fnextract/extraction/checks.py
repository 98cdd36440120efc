"""Checks a record tree against the schema and the text, and removes the records that stay invalid."""

from dataclasses import dataclass
from typing import Any

from ..documents import Chunk
from ..errors import truncate_repr
from ..prompts import ExtractionTask
from ..prompts.texts import format_issues
from ..records.fields import FieldIndex
from ..records.grounding import align_tree, find_copied_records, find_unquoted_values
from ..records.parallel_lists import get_row_or_subtree, remove_with_rows
from ..records.paths import ends_with_index, get_record_path
from ..records.spans import get_extent
from ..records.tree import CONTAINER_TYPES, ObjectNode, get_subtree, to_json_value
from ..results import Problem
from ..results.base import ProblemKind
from ..schema import Path, Schema, ValidationIssue
from .open_records import is_boundary_issue

IssueGroups = dict[Path, list[ValidationIssue]]
"""Issues by the path of their record, or by their own path if they are in no list."""


@dataclass(frozen=True)
class CheckResult:
    """An aligned tree with its issues. `typed_value` is None if the tree doesn't fit the schema."""

    tree: ObjectNode
    issues: IssueGroups
    typed_value: Any = None


@dataclass(frozen=True)
class Rejection:
    """A removed record or value. `problem` is not reported if another chunk has the complete record."""

    path: Path
    node: Any
    problem: Problem


@dataclass(frozen=True)
class ChunkChecker:
    """Aligns and checks the trees of one chunk. `text` is the complete document."""

    schema: Schema
    fields: FieldIndex
    text: str
    chunk: Chunk
    task: ExtractionTask

    def align_tree(self, tree: ObjectNode) -> Any:
        return align_tree(
            tree, to_json_value(tree), self.fields, self.text, self.chunk, self.task.conventions
        )

    def check_tree(self, tree: ObjectNode) -> CheckResult:
        """Align and validate `tree`. Issues that another chunk may resolve are left out."""
        value = to_json_value(tree)
        align_tree(tree, value, self.fields, self.text, self.chunk, self.task.conventions)
        typed_value, issues = self.schema.check(value)
        issues += find_unquoted_values(tree, value, self.fields)
        issues += find_copied_records(tree, self.fields, self.task.examples.quotes)
        groups = group_issues(issues)
        if self.task.is_partial:
            groups = {path: group for path, group in groups.items() if not self._can_defer(tree, path, group)}
        return CheckResult(tree, groups, typed_value)

    def _can_defer(self, tree: ObjectNode, path: Path, issues: list[ValidationIssue]) -> bool:
        """Return whether another chunk may supply what the node at `path` lacks."""
        if not ends_with_index(path):
            return not _is_removable(tree, path, self.fields)
        record = get_subtree(tree, path)
        if not isinstance(record, dict):
            return False
        if all(issue.missing for issue in issues) and self.fields.get_identity(path[:-1], record):
            return True
        return all(is_boundary_issue(issue, tree, self.chunk, self.text, self.fields) for issue in issues)


def group_issues(issues: list[ValidationIssue]) -> IssueGroups:
    groups: IssueGroups = {}
    for issue in issues:
        groups.setdefault(get_record_path(issue.path), []).append(issue)
    return groups


def reject_invalid_nodes(
    tree: ObjectNode, issues: IssueGroups, fields: FieldIndex, chunk: Chunk
) -> list[Rejection]:
    """Remove the invalid records and single values from `tree`, and return them.

    Missing fields and the issues of a complete list or object remain for the validation of the merged tree.
    """
    rejections = []
    for path, group in issues.items():
        if _is_removable(tree, path, fields):
            row = get_row_or_subtree(tree, path)
            message = f"{truncate_repr(to_json_value(row), 200)} was rejected. {format_issues(group)}."
            problem = create_problem("rejected_record", message, row, chunk)
            rejections.append(Rejection(path, get_subtree(tree, path), problem))
    remove_with_rows(tree, [rejection.path for rejection in rejections])
    return rejections


def create_problem(kind: ProblemKind, message: str, discarded: Any, chunk: Chunk) -> Problem:
    """Return a problem with the value and extent of `discarded`, or `chunk`'s extent if it has no span."""
    start, end = get_extent(discarded) or (chunk.start, chunk.end)
    return Problem(kind=kind, message=message, start=start, end=end, value=to_json_value(discarded))


def _is_removable(tree: ObjectNode, path: Path, fields: FieldIndex) -> bool:
    """Return whether `path` has a record or a value, as opposed to nothing or a declared container."""
    if ends_with_index(path):
        return True
    node = get_subtree(tree, path)
    if not path or node is None:
        return False
    if not isinstance(node, CONTAINER_TYPES):
        return True
    return not fields.allows_type(path, "array" if isinstance(node, list) else "object")
