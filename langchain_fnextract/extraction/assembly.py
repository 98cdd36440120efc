"""Builds an `Extraction` from the chunks' results: merge, validate, and attach evidence and warnings."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..documents import Chunk, Document
from ..models import Usage
from ..prompts.texts import format_issues
from ..records.editing import collect_warnings, inherit_warnings
from ..records.fields import FieldIndex
from ..records.paths import ends_with_index, has_index
from ..records.spans import get_extent, sort_records
from ..records.tree import ListNode, NodeWarning, ObjectNode, copy_tree, get_subtree, to_json_value
from ..results import Extraction, Problem
from ..results.revision import Check, Reviser, join_reasons, run_checks
from ..results.typed_serialization import serialize_typed_data
from ..schema import Schema
from .checks import IssueGroups, Rejection, group_issues, reject_invalid_nodes
from .chunk_extraction import ChunkResult
from .defaults import DEFAULT_REASON, iter_defaulted_paths
from .evidence import find_evidence, format_result_pointer
from .merge import TreeMerger
from .second_record import SecondRecordCheck
from .verification import iter_disagreements


class ResultBuilder:
    """Merges one document's chunk results, and builds the result so far at any time."""

    def __init__(
        self,
        schema: Schema,
        fields: FieldIndex,
        document: Document,
        source: str | None,
        checks: Sequence[Check],
    ) -> None:
        self._checks = checks
        self._schema, self._fields, self._document, self._source = schema, fields, document, source
        self.document_problems = [
            Problem(kind="unread", message=gap.message, start=gap.start, end=gap.end)
            for gap in document.unread
        ]
        self._discarded_trees: list[ObjectNode] = []
        self.chunk_results: list[ChunkResult] = []
        self.merger = TreeMerger(fields, document.text)
        self.merged_tree = ObjectNode()
        self.verifier_result: Extraction[Any] | None = None
        self.node_problems: dict[NodeWarning, list[Problem]] = {}
        """The problems for a warning, which gives them their pointer."""

    def add_chunk_result(self, result: ChunkResult) -> None:
        self.chunk_results.append(result)
        self.node_problems |= result.node_problems
        self._discarded_trees += result.discarded_trees
        self.merged_tree = self.merger.add_tree(result.tree, result.chunk)

    @property
    def may_have_second_record(self) -> bool:
        """Whether the replies disagree on a value outside the lists, so that items may yet be removed."""
        return bool(self._discarded_trees) or not all(map(has_index, self.merger.disagreements))

    def build_result(self, usage: Usage, pending_offset: int | None = None) -> Extraction[Any]:
        """Return the result. For a snapshot, `pending_offset` is the start of the text not yet extracted."""
        schema, text = self._schema, self._document.text
        problems = self._list_chunk_problems()
        tree, node_problems = self._finish_tree()
        has_failure = any(problem.is_failure for problem in problems)
        tree, typed_value, validation_problems = self._validate_tree(
            tree, has_failure or pending_offset is not None
        )
        if pending_offset is None:
            problems += validation_problems
        else:
            message = f"The text from character {pending_offset} on is not read yet."
            problems.append(Problem(kind="pending", message=message, start=pending_offset, end=len(text)))

        dumped = schema.dump_value(typed_value)
        evidence, unsupported = find_evidence(tree, dumped, schema, self._fields, self._document)
        default_warnings = {
            format_result_pointer(path, schema.wrapper): DEFAULT_REASON
            for path in iter_defaulted_paths(tree, dumped, self._fields)
        }
        if schema.wrapper:
            dumped = dumped[schema.wrapper]
        if self.verifier_result:
            problems += iter_disagreements(dumped, self.verifier_result)
        entries = [
            *(default_warnings | unsupported).items(),
            *(("", reason) for reason in self._document.warnings),
        ]
        entries += _resolve_problem_pointers(problems)
        for pointer, warning in self._iter_tree_warnings(tree):
            entries.append((pointer, warning.reason))
            problems += [
                item.model_copy(update={"pointer": pointer}) for item in node_problems.get(warning, ())
            ]
        serialized, serializer_errors = serialize_typed_data(schema, typed_value, dumped)
        if not any(problem.is_failure for problem in problems):  # partial data is expected to fail
            entries += serializer_errors.items()
        check_warnings = run_checks(self._checks, typed_value) if pending_offset is None else []
        return Extraction.model_construct(
            source=self._source,
            data=typed_value,
            evidence=evidence,
            unsupported=list(unsupported),
            warnings=join_reasons([*entries, *check_warnings]),
            problems=problems,
            usage=usage,
            text=text,
            dumped=dumped,
            serialized=serialized,
            corrected=[],
            reviser=Reviser(
                schema, self._document.pages, self._checks, check_warnings, self._document.sources
            ),
        )

    def _list_chunk_problems(self) -> list[Problem]:
        problems = list(self.document_problems)
        for result in self.chunk_results:
            problems += result.problems
            problems += filter(None, map(self._resolve_rejection, result.rejections))
        return problems

    def _finish_tree(self) -> tuple[ObjectNode, dict[NodeWarning, list[Problem]]]:
        """Return the merged tree in document order and with one record, and the problems for its warnings."""
        conflicts = {warning: [problem] for warning, problem in self.merger.conflicts.items()}
        tree, item_problems = self.merged_tree, dict[NodeWarning, list[Problem]]()
        if len(self.chunk_results) > 1:
            reply_trees = [*(result.tree for result in self.chunk_results), *self._discarded_trees]
            check = SecondRecordCheck(sort_records(tree), reply_trees, self._fields, self._document.text)
            tree, item_problems = check.separate_items()
        return tree, self.node_problems | conflicts | item_problems

    def _resolve_rejection(self, rejection: Rejection) -> Problem | None:
        """Return the problem to report for `rejection`, given what the other chunks supplied."""
        path, problem = rejection.path, rejection.problem
        if not ends_with_index(path):
            kind = "conflict" if get_extent(get_subtree(self.merged_tree, path)) else problem.kind
            pointer = format_result_pointer(path, self._schema.wrapper)
            return problem.model_copy(update={"kind": kind, "pointer": pointer})
        if len(self.chunk_results) == 1:
            return problem
        record = self.merger.find_covering_record(path[:-1], rejection.node)
        inherit_warnings(record, rejection.node)
        return problem if record is None else None

    def _validate_tree(self, tree: ObjectNode, has_problems: bool) -> tuple[ObjectNode, Any, list[Problem]]:
        """Return `tree` without its invalid records, its typed value, and the problems found.

        With `has_problems`, missing fields are not reported, since another problem accounts for them.
        """
        is_single_chunk = len(self.chunk_results) == 1
        if is_single_chunk:
            [result] = self.chunk_results
            if result.typed_value is not None and result.tree == tree:  # the merge removed no duplicate
                return tree, result.typed_value, []
        typed_value, issues = self._schema.check(to_json_value(tree))
        if not issues:
            return tree, typed_value, []
        tree, groups = copy_tree(tree), group_issues(issues)
        rejections = reject_invalid_nodes(tree, groups, self._fields, Chunk(0, len(self._document.text)))
        problems = [rejection.problem for rejection in rejections]
        has_problems = has_problems or bool(problems)
        if has_problems or not is_single_chunk:
            self._add_missing_lists(tree, groups)
        typed_value, invalid_problems = self._validate_partial_value(to_json_value(tree), has_problems)
        return tree, typed_value, problems + invalid_problems

    def _add_missing_lists(self, tree: ObjectNode, issues: IssueGroups) -> None:
        """Make each required list that no chunk gave empty, since a chunk need not have an item for it."""
        for path, group in issues.items():
            parent = get_subtree(tree, path[:-1])
            is_missing_list = path and group[0].missing and self._fields.allows_type(path, "array")
            if is_missing_list and isinstance(parent, dict):
                parent[path[-1]] = ListNode()

    def _validate_partial_value(self, value: Any, has_problems: bool) -> tuple[Any, list[Problem]]:
        """Return the typed form of what is valid in `value`, and an `invalid` problem for any rest."""
        typed_value, issues = self._schema.check(value)
        if not issues:
            return typed_value, []
        typed_value = self._schema.validate_partial(value)
        message = f"The result is not a valid {self._schema.name}. {format_issues(issues)}."
        if all(issue.missing for issue in issues):
            if has_problems:
                return typed_value, []
            message += " If a text may lack a field, make it nullable."
        end = len(self._document.text)
        return typed_value, [Problem(kind="invalid", message=message, start=0, end=end, value=value)]

    def _iter_tree_warnings(self, tree: ObjectNode) -> Iterator[tuple[str, NodeWarning]]:
        """Yield each warning that still applies with its pointer. The merge's conflicts come last."""
        paths, conflicts = collect_warnings(tree), self.merger.conflicts
        model_warnings = [warning for warning in paths if warning not in conflicts]
        for warning in [*model_warnings, *conflicts]:
            path = paths.get(warning, ())
            if not warning.is_absence or get_subtree(tree, path) in (None, []):
                yield format_result_pointer(path, self._schema.wrapper), warning


def _resolve_problem_pointers(problems: list[Problem]) -> list[tuple[str, str]]:
    """Return the pointer and reason of each conflict and omission. One without a pointer gets the root's."""
    warnings = []
    for index, problem in enumerate(problems):
        if not problem.is_failure:
            problems[index] = problem.model_copy(update={"pointer": problem.pointer or ""})
            warnings.append((problem.pointer or "", problem.message))
    return warnings
