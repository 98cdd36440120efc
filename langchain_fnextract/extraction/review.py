"""Reviews a document's merged tree: recovers or reports its omitted rows, and checks its values."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, groupby
from typing import Any

from ..documents import Chunk
from ..models import Steps
from ..records.editing import add_warning
from ..records.paths import truncate_before_index
from ..records.tree import NodeWarning, iter_outer_lists, to_json_value
from ..results import Problem
from ..schema import Path
from .aligned_records import iter_lists, list_inner_records
from .assembly import ResultBuilder
from .chunk_extraction import ChunkExtractor
from .forms import has_form_tables
from .insertion import RecordInserter
from .layout import Layout
from .omissions import find_omitted_rows, split_into_runs
from .passages import Passages
from .recovery import RecoveryResult, RowRecovery
from .templates import MIN_TEMPLATE_COUNT
from .value_checks import add_value_warnings


class DocumentReview:
    """A driver runs the steps from `plan_recovery`, and passes what they return to `finish_review`."""

    def __init__(self, extractor: ChunkExtractor, builder: ResultBuilder) -> None:
        self._extractor, self._builder = extractor, builder
        self._tree = builder.merged_tree
        self._layout: Layout | None = None
        self._omitted: dict[int, Path] = {}

    def plan_recovery(self) -> list[Steps[RecoveryResult]]:
        """Return the steps for each chunk that has omitted rows."""
        nodes = self._collect_records()
        if not self._may_have_rows(sum(map(len, nodes.values()))):
            return []
        layout = self._layout = self._infer_layout(nodes)
        self._omitted = find_omitted_rows(layout, self._tree, self._extractor.prompter.fields)
        if not self._omitted:
            return []
        for index in self._iter_reported_passages(layout.passages):
            self._omitted.pop(index, None)
        if not self._extractor.max_repairs:
            return []
        record_indexes = {
            record.passage_index
            for records in layout.records.values()
            for record in records
            if record.passage_index is not None and not list_inner_records(record.node)
        }
        return [
            RowRecovery(self._extractor, layout, chunk, indexes, record_indexes).recover_rows()
            for chunk, indexes in self._group_by_chunk(layout.passages)
        ]

    def finish_review(self, results: list[RecoveryResult]) -> None:
        """Add the recovered records, the omissions and the warnings about values to the merged tree."""
        layout = self._layout
        if layout is None:
            return
        unresolved = set() if results else set(self._omitted)
        for result in results:
            unresolved.update(result.omitted_indexes, result.recovered_indexes)
        if any(result.recovered_indexes for result in results):
            unresolved -= self._add_recovered_records(layout, results)
            layout = Layout(layout.passages, self._collect_records())
        if unresolved:
            self._report_omissions(layout.passages, sorted(unresolved))
        add_value_warnings(layout, self._extractor.prompter.fields)

    def _infer_layout(self, nodes: dict[Path, list[Any]]) -> Layout:
        layout = Layout(Passages(self._extractor.document), nodes)
        if has_form_tables(layout):  # Their rows are like "Town: Oban" lines, and not records.
            return Layout(Passages(self._extractor.document, min_column_count=3), nodes)
        return layout

    def _collect_records(self) -> dict[Path, list[Any]]:
        """Return the items of each list field, from all of its parents."""
        nodes: dict[Path, list[Any]] = {}
        for path, items in iter_lists(self._tree):
            nodes.setdefault(path, []).extend(items)
        return nodes

    def _may_have_rows(self, record_count: int) -> bool:
        """Return False for prose with too few records to compare."""
        if record_count >= MIN_TEMPLATE_COUNT:
            return True
        return record_count > 0 and len(self._extractor.document.conventions.columns.rows) > 2

    def _iter_reported_passages(self, passages: Passages) -> Iterator[int]:
        """Yield the passages of the failed chunks and discarded records, which already have a problem."""
        for result in self._builder.chunk_results:
            rejected = [rejection.problem for rejection in result.rejections]
            for problem in chain(result.problems, rejected, *result.node_problems.values()):
                is_whole_chunk = (problem.start, problem.end) == (result.chunk.start, result.chunk.end)
                if problem.end and (problem.kind == "failed_chunk" or not is_whole_chunk):
                    yield from passages.find_indexes(problem.start or 0, problem.end)

    def _group_by_chunk(self, passages: Passages) -> list[tuple[Chunk, list[int]]]:
        chunks = [result.chunk for result in self._builder.chunk_results]
        starts = [chunk.start for chunk in chunks]
        groups = groupby(self._omitted, key=lambda index: bisect_right(starts, passages.starts[index]))
        return [(chunks[max(position - 1, 0)], list(indexes)) for position, indexes in groups]

    def _add_recovered_records(self, layout: Layout, results: list[RecoveryResult]) -> set[int]:
        """Add the records to the tree and return their passages, unless a validator then rejects more."""
        schema = self._extractor.prompter.schema
        issue_count = len(schema.check(to_json_value(self._tree))[1])
        inserter = RecordInserter(layout, self._tree)
        for result in results:
            for tree in result.trees:
                inserter.add_records(self._tree, tree, result.recovered_indexes)
        if len(schema.check(to_json_value(self._tree))[1]) > issue_count:
            inserter.remove_added_records()
            return set()
        # With several chunks, the merger holds indexes into the outer lists, which are sorted later.
        is_split = len(self._builder.chunk_results) > 1
        inserter.restore_order([items for _, items in iter_outer_lists(self._tree) if is_split])
        self._builder.chunk_results[0].typed_value = None
        return inserter.added_indexes

    def _report_omissions(self, passages: Passages, indexes: list[int]) -> None:
        """Add an `omission` for each run of adjacent rows, and one warning to each list that lacks some."""
        problems: defaultdict[Path, list[Problem]] = defaultdict(list)
        for run in split_into_runs(indexes):
            start, end = passages.starts[run[0]], passages.ends[run[-1]]
            message = f"Characters {start} to {end} resemble the records, but gave none."
            problem = Problem(kind="omission", message=message, start=start, end=end)
            problems[truncate_before_index(self._omitted[run[0]])].append(problem)
        for path, omissions in problems.items():
            suffix = f" So do {len(omissions) - 1} more passages." if len(omissions) > 1 else ""
            warning = NodeWarning(omissions[0].message + suffix)
            add_warning(self._tree, path, warning)
            self._builder.node_problems[warning] = omissions
