"""Extracts one chunk: request, check, repair and split. It yields requests to a driver, and does no I/O."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage

from ..documents import Chunk, Document, halve_chunk
from ..documents.context import ContextIndex, format_excerpts
from ..errors import (
    ContextOverflowError,
    FnExtractError,
    ModelError,
    RefusalError,
    ReplyError,
    TruncatedError,
    raise_if_fatal,
    truncate_repr,
)
from ..models import Request, Requester, Steps, Usage, count_usage
from ..prompts import ExtractionPrompter, ExtractionReply, ExtractionTask, RepairFeedback
from ..prompts.examples import ExamplePool
from ..records.citations import attach_quotes
from ..records.editing import add_warning, inherit_warnings
from ..records.fields import FieldIndex
from ..records.grounding import get_chunk_text
from ..records.paths import ends_with_index
from ..records.tree import NodeWarning, ObjectNode, from_json_value, get_subtree, to_json_value
from ..results import Problem
from .checks import CheckResult, ChunkChecker, Rejection, create_problem, reject_invalid_nodes
from .patch import add_call, add_reply
from .repair import Repair
from .repair_audit import RepairAudit


@dataclass
class ChunkResult:
    """A chunk's record tree, and what is missing from it."""

    chunk: Chunk
    tree: ObjectNode = field(default_factory=ObjectNode)
    problems: list[Problem] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    node_problems: dict[NodeWarning, list[Problem]] = field(default_factory=dict)
    """The problems for a warning in `tree`, which gives them their pointer."""
    discarded_trees: list[ObjectNode] = field(default_factory=list)
    """The further values that the model gave for a schema of one record."""
    typed_value: Any = None
    """The schema's instance if `tree` was validated as it is, so that a single chunk is validated once."""
    is_mapped: bool = False
    """Whether a table mapping gave the tree, and not the model."""


@dataclass
class ChunkExtractor:
    """Extracts the chunks of one document, and collects the usage of their requests."""

    document: Document
    prompter: ExtractionPrompter
    examples: ExamplePool
    requester: Requester
    max_repairs: int
    usages: list[Usage] = field(default_factory=list)
    history: tuple[BaseMessage, ...] = ()

    @cached_property
    def _context_index(self) -> ContextIndex:
        return ContextIndex(self.document)

    def add_context(self, chunk: Chunk) -> Chunk:
        if chunk.end - chunk.start == len(self.document.text):
            return chunk
        return self._context_index.add_context(chunk, self.prompter.max_context_length)

    def create_task(self, chunk: Chunk, *, is_partial: bool) -> ExtractionTask:
        text = get_chunk_text(self.document.text, chunk)
        task = self.prompter.create_task(text, self.examples, is_partial=is_partial)
        context = format_excerpts(self.document.text, chunk.context)
        return replace(
            task,
            conventions=self.document.conventions,
            context=context,
            history=self.history,
            page_images=chunk.page_images,
        )

    def extract_chunk(self, chunk: Chunk, *, is_partial: bool) -> Steps[list[ChunkResult]]:
        """Return the result for `chunk`, or the results for its halves if it is too long for the model."""
        chunk = self.add_context(chunk)
        task = self.create_task(chunk, is_partial=is_partial)
        checker = ChunkChecker(self.prompter.schema, self.prompter.fields, self.document.text, chunk, task)
        state = _ChunkState(checker)
        halves = yield from self._request_until_valid(state)
        if not halves:
            result = state.build_result()
            if result.rejections or state.reply_error:
                for request in state.discardable_requests:
                    self.requester.discard_reply(request)
            return [result]
        results = []
        for half in halves:
            results += yield from self.extract_chunk(
                replace(half, open_record=chunk.open_record), is_partial=True
            )
        return results

    def send_request(
        self, prompter: ExtractionPrompter, request: Request, task: ExtractionTask, *, is_repair: bool
    ) -> Steps[ExtractionReply]:
        """Return the parsed reply to `request`, and count its usage."""
        message = yield request
        self.usages.append(Usage.from_reply(message))
        return (yield from count_usage(prompter.read_reply(message, task, is_repair=is_repair), self.usages))

    def _request_until_valid(self, state: "_ChunkState") -> Steps[list[Chunk]]:
        """Send the first request and the repairs. Return the chunk's halves if it must be split."""
        task, previous_request = state.checker.task, None
        for attempt in range(self.max_repairs + 1):
            feedback = state.build_feedback(attempt)
            if attempt and feedback is None:
                break
            request = self.prompter.build_request(task, feedback)
            if request == previous_request:  # the embedded model would repeat its reply
                break
            previous_request = request
            try:
                is_repair = state.checked is not None
                reply = yield from self.send_request(self.prompter, request, task, is_repair=is_repair)
            except (ModelError, ReplyError) as error:
                state.add_error(request, error)
                if halves := self._split_if_too_long(state, error):
                    return halves
                if isinstance(error, ModelError | RefusalError):
                    break
            else:
                state.add_reply(request, reply)
                if reply.is_final:
                    break
        return []

    def _split_if_too_long(self, state: "_ChunkState", error: FnExtractError) -> list[Chunk]:
        if state.checked is None and isinstance(error, TruncatedError | ContextOverflowError):
            return halve_chunk(self.document, state.checker.chunk)
        return []


def build_reply_tree(reply: ExtractionReply, fields: FieldIndex) -> ObjectNode:
    """Return the tree for the first value of `reply`, with the reply's warnings and quotes."""
    tree: ObjectNode = from_json_value(reply.values[0])
    for path, reason in reply.warnings.items():
        # Unlike a missing field, a null item is never filled in by another chunk.
        is_absence = get_subtree(tree, path) in (None, []) and not ends_with_index(path)
        add_warning(tree, path, NodeWarning(reason, is_absence))
    attach_quotes(tree, fields)
    return tree


class _ChunkState:
    """One chunk's tree and errors, from its first reply to its last repair."""

    def __init__(self, checker: ChunkChecker) -> None:
        self.checker = checker
        self.checked: CheckResult | None = None
        self.reply_error: FnExtractError | None = None
        """Why the last reply, or one of its calls, couldn't be parsed."""
        self.discardable_requests: list[Request] = []
        """All but the request that gave the first value. A rerun of a failed chunk sends them again."""
        self._last_error: FnExtractError | None = None
        self._conflicts: list[Problem] = []
        self._discarded_trees: list[ObjectNode] = []
        self._node_problems: dict[NodeWarning, list[Problem]] = {}
        self._repair: Repair | None = None

    def add_error(self, request: Request, error: FnExtractError) -> None:
        """Record that `request` failed, or raise `error` if it is fatal."""
        raise_if_fatal(error)
        self.discardable_requests.append(request)
        self._last_error = error
        if not (self.checked and self.checked.issues):
            self.reply_error = error

    def add_reply(self, request: Request, reply: ExtractionReply) -> None:
        """Combine `reply` with the tree so far, and check the result."""
        self.reply_error = reply.error
        if self.checked or not reply.values:
            self.discardable_requests.append(request)
        if not reply.values:
            return
        audit = RepairAudit(self.checked, self.checker.chunk) if self.checked and self._repair else None
        self.checked = self.checker.check_tree(self._apply_reply_tree(self._build_reply_tree(reply)))
        if audit:
            self._node_problems |= audit.report_changes(self.checked.tree)

    def _build_reply_tree(self, reply: ExtractionReply) -> ObjectNode:
        if reply.withdrawn_value is not None:
            value_text = truncate_repr(reply.withdrawn_value, 200)
            message = f"The model gave {value_text}, then doubted that the text has such data."
            self._add_conflict(self.checker.align_tree(from_json_value(reply.withdrawn_value)), message)
        fields = self.checker.fields
        tree = build_reply_tree(reply, fields)
        for value in reply.values[1:]:
            self._report_second_value(add_call(tree, attach_quotes(from_json_value(value), fields)))
        return tree

    def _apply_reply_tree(self, reply_tree: ObjectNode) -> ObjectNode:
        checked = self.checked
        if checked is None:
            return reply_tree
        tree = checked.tree
        if self._repair:
            tree, conflicting_values = self._repair.apply_reply(reply_tree)
        else:
            conflicting_values = add_reply(tree, reply_tree)
        self._report_second_value(conflicting_values)
        inherit_warnings(tree, reply_tree)
        return tree

    def _report_second_value(self, conflicting_values: ObjectNode) -> None:
        if conflicting_values:
            message = (
                f"The reply gives a second, different {self.checker.schema.name}: "
                f"{truncate_repr(to_json_value(conflicting_values), 200)}. "
                "The first is kept. To keep both, ask for a list."
            )
            self._add_conflict(self.checker.align_tree(conflicting_values), message)
            self._discarded_trees.append(conflicting_values)

    def _add_conflict(self, discarded: Any, message: str) -> None:
        self._conflicts.append(create_problem("conflict", message, discarded, self.checker.chunk))

    def build_feedback(self, attempt: int) -> RepairFeedback | None:
        """Return what to tell the model in the request number `attempt`, or None if nothing failed."""
        self._repair = None
        if self.reply_error:
            feedback = RepairFeedback(f"The last reply couldn't be used. {self.reply_error}")
        elif self.checked and self.checked.issues:
            self._repair = Repair(self.checked, self.checker)
            feedback = self._repair.build_feedback()
        else:
            return None
        if attempt > 1:  # a cache would give an identical request the same reply
            feedback = replace(feedback, note=f"{feedback.note} (Try {attempt + 1}.)")
        return feedback

    def build_result(self) -> ChunkResult:
        chunk, error = self.checker.chunk, self.reply_error
        result = ChunkResult(
            chunk,
            problems=self._conflicts,
            node_problems=self._node_problems,
            discarded_trees=self._discarded_trees,
        )
        if error:
            message = f"Characters {chunk.start} to {chunk.end} were not fully read. {error}"
            result.problems.append(
                Problem(kind="failed_chunk", message=message, start=chunk.start, end=chunk.end, error=error)
            )
        if self.checked:
            result.tree = self.checked.tree
            result.rejections = reject_invalid_nodes(
                result.tree, self.checked.issues, self.checker.fields, chunk
            )
            for rejection in result.rejections:
                rejection.problem.error = self._last_error
            if not result.rejections and not self.checker.task.is_partial:
                result.typed_value = self.checked.typed_value
        return result
