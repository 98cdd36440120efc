"""One document's extraction: its chunks, its progress, and its result or error."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..documents import Chunk, split_by_pages, split_into_chunks
from ..errors import DocumentError, FnExtractError, IncompleteExtractionError, ModelError
from ..models import Request, Steps, Usage
from ..results import Extraction, Problem
from ..results.redaction import redact_result
from ..results.revision import Check
from .assembly import ResultBuilder
from .chunk_extraction import ChunkExtractor, ChunkResult
from .chunk_size import PAGE_IMAGE_SIZE, choose_chunk_size
from .disagreements import DisagreementSettler
from .inputs import LoadedInput
from .open_records import find_unseen_lines
from .record_stream import RecordStream
from .review import DocumentReview
from .table_mapping import MappingPlanner

# A snapshot costs a pass over all records, so after the first chunks they become geometrically rarer.
_MAX_CONSECUTIVE_SNAPSHOTS = 32
_SNAPSHOT_GROWTH_FACTOR = 1.1

Stages = Iterator[tuple[list[Steps[Any]], list[Any]]]
"""The steps of each stage, which may run concurrently, with a list to append their outcomes to."""


class ExtractionRun:
    """A driver runs the initial stages, then `chunk_steps`, and then the final stages.

    It passes the outcomes of `chunk_steps` to `add_outcome` in document order.
    """

    def __init__(
        self,
        extractor: ChunkExtractor,
        source: LoadedInput,
        chunk_size: int | None,
        *,
        collects_errors: bool,
        checks: Sequence[Check],
        infers_table_mapping: bool,
    ) -> None:
        self._extractor, self._collects_errors = extractor, collects_errors
        document, prompter = source.document, extractor.prompter
        self._builder = ResultBuilder(prompter.schema, prompter.fields, document, source.name, checks)
        self._record_stream = RecordStream(
            prompter.schema, prompter.fields.root, recovers_rows=extractor.max_repairs > 0
        )
        chunk_size = chunk_size or choose_chunk_size(prompter, document, vision=source.vision)
        if source.vision:
            self._chunks = split_by_pages(document, chunk_size, PAGE_IMAGE_SIZE)
        else:
            self._chunks = split_into_chunks(document, chunk_size)
        self._planner = MappingPlanner(extractor, self._chunks, chunk_size) if infers_table_mapping else None
        self._row_usages: list[Usage] = []
        self._is_split = len(self._chunks) > 1
        self.chunk_steps = [
            extractor.extract_chunk(chunk, is_partial=self._is_split) for chunk in self._chunks
        ]
        self.source, self.is_large = source, source.is_large
        self._finished_count, self._next_snapshot_count = 0, 0.0
        self._fatal_error: Exception | None = None
        if not self._chunks and not document.unread:
            message = document.describe_empty_text(source.name or "The text")
            if not collects_errors:
                raise DocumentError(message)
            problem = Problem(kind="unread", message=message, start=0, end=len(document.text))
            self._builder.document_problems.append(problem)

    def iter_initial_requests(self) -> Iterator[Request]:
        chunks = map(self._extractor.add_context, self._chunks)
        tasks = (self._extractor.create_task(chunk, is_partial=self._is_split) for chunk in chunks)
        return map(self._extractor.prompter.build_request, tasks)

    def iter_initial_stages(self) -> Stages:
        """Yield the rounds that infer a table mapping, and then update `chunk_steps`."""
        if self._planner is None:
            return
        yield from self._planner.iter_rounds()
        plan = self._planner.plan_chunks()
        self._chunks = [chunk for chunk, _ in plan]
        self.chunk_steps = [
            steps or self._extractor.extract_chunk(chunk, is_partial=len(plan) > 1) for chunk, steps in plan
        ]
        self._row_usages = [self._planner.count_rows()]

    def add_outcome(self, outcome: list[ChunkResult] | Exception) -> Steps[None]:
        """Merge the next chunk's results, or record the error that stopped it. It may yield requests."""
        chunk = self._chunks[self._finished_count]
        self._finished_count += 1
        if isinstance(outcome, Exception):
            outcome = [ChunkResult(chunk, problems=[self._record_fatal_error(chunk, outcome)])]
        for result in outcome:
            for final_result in (yield from self._reread_with_open_record(result)):
                self._builder.add_chunk_result(final_result)
        if self._pending_offset is None and len(self._builder.chunk_results) > 1:
            yield from self._finish_merge()

    def _finish_merge(self) -> Steps[None]:
        merger = self._builder.merger
        chunk_trees = [(result.chunk, result.tree) for result in self._builder.chunk_results]
        if merger.disagreements and self._extractor.prompter.supports_follow_up and not self._fatal_error:
            try:
                yield from DisagreementSettler(self._extractor, merger, chunk_trees).settle_all()
            except Exception as error:
                self._fatal_error = error
        merger.merge_distinct_values(chunk_trees)

    def _reread_with_open_record(self, result: ChunkResult) -> Steps[list[ChunkResult]]:
        """Return `result`, or extract its chunk again if its context lacked the record that it continues."""
        extractor, chunk = self._extractor, result.chunk
        if (
            self._fatal_error
            or not chunk.start
            or not extractor.prompter.supports_follow_up
            or result.is_mapped
            or _list_failures([result])
        ):
            return [result]
        lines = find_unseen_lines(
            self._builder.merged_tree, result.tree, chunk, extractor.document, extractor.prompter.fields
        )
        if not lines:
            return [result]
        try:
            results = yield from extractor.extract_chunk(replace(chunk, open_record=lines), is_partial=True)
            failures = _list_failures(results)
        except Exception as error:
            failures = [self._record_fatal_error(chunk, error)]
        result.problems += failures
        return [result] if failures else results

    def _record_fatal_error(self, chunk: Chunk, error: Exception) -> Problem:
        self._fatal_error = self._fatal_error or error
        message = f"Characters {chunk.start} to {chunk.end} were not read. {error}"
        return Problem(kind="failed_chunk", message=message, start=chunk.start, end=chunk.end, error=error)

    def iter_final_stages(self) -> Stages:
        """Yield the stages that review the merged chunks."""
        if self._fatal_error:
            return
        review = DocumentReview(self._extractor, self._builder)
        outcomes: list[Any] = []
        if steps := review.plan_recovery():
            yield steps, outcomes
        self._fatal_error = next((item for item in outcomes if isinstance(item, Exception)), None)
        review.finish_review([item for item in outcomes if not isinstance(item, Exception)])

    @property
    def is_verifiable(self) -> bool:
        return bool(self._extractor.usages) and not self._fatal_error

    def add_verification(self, other: "ExtractionRun") -> None:
        """Add the verifier's finished run, with its usage and any fatal error."""
        self._fatal_error = other._fatal_error
        self._extractor.usages += other._extractor.usages
        self._builder.verifier_result = other._builder.build_result(Usage())

    def build_snapshot(self) -> Extraction[Any] | None:
        """Return the result so far, or None if no snapshot is due."""
        count = self._finished_count
        is_due = count <= _MAX_CONSECUTIVE_SNAPSHOTS or count >= self._next_snapshot_count
        if not is_due or self._fatal_error or self._pending_offset is None:
            return None
        self._next_snapshot_count = count * _SNAPSHOT_GROWTH_FACTOR
        return self._builder.build_result(self._sum_usage(), self._pending_offset)

    def iter_finished_records(self) -> Iterator[Any]:
        """Yield the new records that no later chunk can change. With `Identity` fields there are none."""
        offset = self._pending_offset
        is_final = not (self._extractor.prompter.fields.has_identity or self._builder.may_have_second_record)
        if offset is not None and is_final:
            yield from self._record_stream.iter_finished_records(self._builder.merged_tree, offset)

    def iter_remaining_records(self) -> Iterator[Any]:
        """Yield the records not yet yielded, then raise or warn if the result is incomplete."""
        result = self._builder.build_result(self._sum_usage())
        yield from self._record_stream.iter_remaining_records(result)
        if self._collects_errors and not result.complete and not self._fatal_error:
            message = redact_result(result).problems[0].message
            warnings.warn(f"The records are incomplete. {message}", stacklevel=3)
        elif omission := next((problem for problem in result.problems if problem.kind == "omission"), None):
            warnings.warn(f"Records may be missing. {omission.message}", stacklevel=3)
        self._raise_for_failure(result)

    def build_final_result(self) -> Extraction[Any]:
        result = self._builder.build_result(self._sum_usage())
        self._raise_for_failure(result)
        return result

    def _raise_for_failure(self, result: Extraction[Any]) -> None:
        if self._fatal_error:
            if isinstance(self._fatal_error, FnExtractError):
                self._fatal_error.partial = result
            raise self._fatal_error
        if result.complete or self._collects_errors:
            return
        first, *others = [problem for problem in redact_result(result).problems if problem.is_failure]
        if isinstance(first.error, ModelError) and not result.usage.requests:  # the model never answered
            first.error.partial = result
            raise first.error
        suffix = f" ({len(others)} more in .partial.problems.)" if others else ""
        raise IncompleteExtractionError(
            f"{first.message}{suffix} The rest is in .partial; on_error='collect' returns it.", partial=result
        ) from first.error

    @property
    def _pending_offset(self) -> int | None:
        return self._chunks[self._finished_count].start if self._finished_count < len(self._chunks) else None

    def _sum_usage(self) -> Usage:
        usages = self._extractor.usages + self._row_usages
        return usages[0] if len(usages) == 1 else sum(usages, Usage())


def _list_failures(results: list[ChunkResult]) -> list[Problem]:
    return [problem for result in results for problem in result.problems if problem.kind == "failed_chunk"]
