"""Requests the omitted rows of one chunk again. It yields requests to a driver, and does no I/O."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from typing import Any

from ..documents import Chunk
from ..errors import ModelError, ReplyError, TruncatedError, raise_if_fatal
from ..local.yes_no import get_yes_log_odds
from ..models import Steps, Usage
from ..prompts import ExtractionPrompter, ExtractionReply, ExtractionTask, RepairFeedback
from ..prompts.embedded.exclusions import build_exclusion_request
from ..prompts.examples import ExampleSelection
from ..prompts.omissions import (
    EXCLUSION_FEEDBACK,
    OMISSION_FEEDBACK,
    create_exclusion_prompter,
    find_stated_rules,
    may_filter_rows,
    number_lines,
)
from ..records.editing import remove_subtrees
from ..records.grounding import find_unquoted_values, is_quotable
from ..records.tree import ObjectNode, get_subtree, to_hashable, to_json_value
from ..schema import Path
from .aligned_records import iter_lists, list_inner_records
from .checks import ChunkChecker
from .chunk_extraction import ChunkExtractor, build_reply_tree
from .layout import Layout
from .patch import add_call

# The text around an omitted row that is sent with it, without the rows of other records.
_MAX_CHARACTERS_BEFORE = 1000
_MAX_CHARACTERS_AFTER = 300
_MIN_BATCH_SIZE = 20
# A model that gives fewer rows of the smallest batch would cost a request for almost every row.
_MIN_RECOVERED_COUNT = 5


@dataclass
class RecoveryResult:
    trees: list[ObjectNode] = field(default_factory=list)
    """The replies. Only their records from the requested rows are new."""
    recovered_indexes: set[int] = field(default_factory=set)
    omitted_indexes: list[int] = field(default_factory=list)
    """The passages that still have no record, and are not excluded."""


class RowRecovery:
    """Recovers the passages of `chunk` at `indexes`. `record_indexes` has those that gave a record."""

    def __init__(
        self,
        extractor: ChunkExtractor,
        layout: Layout,
        chunk: Chunk,
        indexes: list[int],
        record_indexes: set[int],
    ) -> None:
        self._extractor, self._layout, self._chunk, self._indexes = extractor, layout, chunk, indexes
        self._passages = layout.passages
        self._task = extractor.create_task(chunk, is_partial=True)
        self._context_indexes = [
            index
            for index in layout.passages.find_indexes(chunk.start, chunk.end)
            if index not in record_indexes and (index not in layout.rows or index in layout.parent_indexes)
        ]
        self._record_indexes = record_indexes
        self._result = RecoveryResult()

    def recover_rows(self) -> Steps[RecoveryResult]:
        """Request the rows again. One that gives no record is omitted, unless the model says it is excluded.

        If there may be a filter, the model is asked about it first: rows requested alone would pass a
        rule such as "the three largest". A small model is asked last, since its wrong answer loses a row.
        """
        is_small_model = self._extractor.requester.profile.supports_grammar
        excluded, feedback = None, None
        if not is_small_model and may_filter_rows(self._extractor.prompter):
            excluded = yield from self._request_exclusions(self._indexes)
            feedback = EXCLUSION_FEEDBACK
        declined = yield from self._request_batches(sorted(set(self._indexes).difference(excluded or ())))
        if declined and is_small_model:
            excluded = yield from self._request_each_exclusion(declined)
        elif declined and excluded is None:
            excluded = yield from self._request_exclusions(declined, feedback)
        self._result.omitted_indexes += set(declined).difference(excluded or ())
        return self._result

    def _request_batches(self, pending: list[int]) -> Steps[list[int]]:
        """Request rows while each reply gives some of them. Return those whose reply gave none."""
        declined = []
        batch_size = len(pending)
        while pending:
            batch, pending = pending[:batch_size], pending[batch_size:]
            try:
                remaining = yield from self._request_rows(batch)
            except (ModelError, ReplyError) as error:
                raise_if_fatal(error)
                if isinstance(error, TruncatedError) and len(batch) > 1:
                    pending, batch_size = batch + pending, len(batch) // 2
                else:
                    self._result.omitted_indexes += batch
                continue
            recovered_count = len(batch) - len(remaining)
            if not recovered_count:
                declined += batch
            elif len(batch) == _MIN_BATCH_SIZE and recovered_count < _MIN_RECOVERED_COUNT:
                self._result.omitted_indexes += remaining + pending
                break
            elif remaining:
                pending, batch_size = remaining + pending, max(recovered_count, _MIN_BATCH_SIZE)
        return sorted(declined)

    def _request_rows(self, indexes: list[int]) -> Steps[list[int]]:
        """Request the rows at `indexes`, and return those that gave no valid record."""
        prompter, excerpt_indexes = self._extractor.prompter, self._add_context(indexes)
        task = replace(self._task, text=self._chunk.header + "".join(map(self._get_text, excerpt_indexes)))
        reply = yield from self._send_request(prompter, task, OMISSION_FEEDBACK)
        if not reply.values:
            raise reply.error or ReplyError("The reply has no call.")
        tree = build_reply_tree(reply, prompter.fields)
        for value in reply.values[1:]:
            add_call(tree, build_reply_tree(ExtractionReply([value]), prompter.fields))
        masked_text = self._mask_other_passages(excerpt_indexes)
        ChunkChecker(prompter.schema, prompter.fields, masked_text, self._chunk, task).align_tree(tree)
        self._remove_repeated_records(tree)
        invalid_indexes = self._remove_invalid_records(tree)
        recovered_indexes = self._find_record_indexes(tree).intersection(indexes)
        self._result.trees.append(tree)
        self._result.recovered_indexes |= recovered_indexes
        self._result.omitted_indexes += invalid_indexes.intersection(indexes) - recovered_indexes
        return sorted(set(indexes) - recovered_indexes - invalid_indexes)

    def _find_record_indexes(self, tree: ObjectNode) -> set[int]:
        return {
            record.passage_index
            for _, items in iter_lists(tree)
            for record in self._layout.align_records(items)
            if record.passage_index is not None
        }

    def _remove_repeated_records(self, tree: ObjectNode) -> None:
        """Remove each record that the document already has, unless one requested row has all its values."""
        layout = self._layout
        for _, items in iter_lists(tree):
            items[:] = [
                record.node
                for record in layout.align_records(items)
                if to_hashable(record.node) not in layout.record_values
                or all(
                    leaf.span and layout.passages.find_index(leaf.span.start) == record.passage_index
                    for leaf in record.leaves.values()
                    if is_quotable(leaf.value)
                )
            ]

    def _remove_invalid_records(self, tree: ObjectNode) -> set[int]:
        """Remove the invalid innermost records, and return their passages. A parent is incomplete here."""
        prompter, value = self._extractor.prompter, to_json_value(tree)
        issues = prompter.schema.check(value)[1] + find_unquoted_values(tree, value, prompter.fields)
        paths = {path for issue in issues if (path := _find_innermost_record(tree, issue.path))}
        indexes = self._find_record_indexes(tree)
        remove_subtrees(tree, paths)
        return indexes - self._find_record_indexes(tree)

    def _request_exclusions(
        self, indexes: list[int], feedback: RepairFeedback | None = None
    ) -> Steps[set[int] | None]:
        """Return the rows that the model says are excluded, or None if it gives no usable answer."""
        numbered_indexes = set(indexes)
        lines = [(self._get_text(index), index in numbered_indexes) for index in self._add_context(indexes)]
        task = ExtractionTask(self._chunk.header + number_lines(lines), ExampleSelection())
        prompter = create_exclusion_prompter(self._extractor.prompter, len(self._record_indexes))
        try:
            reply = yield from self._send_request(prompter, task, feedback)
        except (ModelError, ReplyError) as error:
            raise_if_fatal(error)
            return None
        if not reply.values or prompter.schema.check(reply.values[0])[1]:
            return None
        numbers = set(reply.values[0]["line_numbers"])
        return {index for number, index in enumerate(indexes, 1) if number in numbers}

    def _request_each_exclusion(self, indexes: list[int]) -> Steps[set[int]]:
        """Return the rows that a stated rule excludes, by a yes-or-no question for each."""
        rule = " ".join(find_stated_rules(self._extractor.prompter))
        excluded = set()
        for index in indexes if rule else ():
            try:
                message = yield build_exclusion_request(rule, self._get_header(index) + self._get_text(index))
            except ModelError as error:
                raise_if_fatal(error)
                break
            self._extractor.usages.append(Usage.from_reply(message))
            if get_yes_log_odds(message) > 0:
                excluded.add(index)
        return excluded

    def _get_header(self, index: int) -> str:
        """Return the line with the column names for the row at `index`, or else an empty string."""
        block = self._layout.rows.get(index)
        return "" if block is None or block.header_index is None else self._get_text(block.header_index)

    def _send_request(
        self, prompter: ExtractionPrompter, task: ExtractionTask, feedback: RepairFeedback | None = None
    ) -> Steps[ExtractionReply]:
        request = prompter.build_request(task, feedback)
        return self._extractor.send_request(prompter, request, task, is_repair=True)

    def _add_context(self, indexes: list[int]) -> list[int]:
        """Return `indexes` with the nearby passages that are no rows, such as headers and unit notes."""
        excerpt_indexes = set(indexes)
        for start, end in self._chunk.footnotes:
            if self._chunk.start <= start < self._chunk.end:
                excerpt_indexes.update(self._passages.find_indexes(start, end))
        for position in {bisect_left(self._context_indexes, index) for index in indexes}:
            excerpt_indexes.update(self._take_context(range(position - 1, -1, -1), _MAX_CHARACTERS_BEFORE))
            following = range(position, len(self._context_indexes))
            excerpt_indexes.update(self._take_context(following, _MAX_CHARACTERS_AFTER))
        return sorted(excerpt_indexes)

    def _take_context(self, positions: range, remaining_length: int) -> list[int]:
        indexes = []
        for position in positions:
            if remaining_length <= 0:
                break
            indexes.append(self._context_indexes[position])
            remaining_length -= len(self._get_text(indexes[-1]))
        return indexes

    def _get_range(self, index: int) -> tuple[int, int]:
        """Return the offsets of a passage with the white space after it."""
        starts = self._passages.starts
        return starts[index], starts[index + 1] if index + 1 < len(starts) else len(self._layout.text)

    def _get_text(self, index: int) -> str:
        return self._layout.text[slice(*self._get_range(index))]

    def _mask_other_passages(self, indexes: list[int]) -> str:
        """Return the text with line breaks for the chunk's other passages, so that offsets stay valid."""
        text = self._layout.text
        offset = min(self._chunk.start, self._get_range(indexes[0])[0])
        parts = [text[:offset]]
        for start, end in map(self._get_range, indexes):
            parts += ["\n" * (start - offset), text[start:end]]
            offset = end
        return "".join(parts).ljust(self._chunk.end, "\n") + text[max(offset, self._chunk.end) :]


def _find_innermost_record(tree: Any, path: Path) -> Path:
    """Return the path of the last list item in `path` that has no list of records in it, or else `()`."""
    for length in range(len(path), 0, -1):
        if type(path[length - 1]) is int:
            node = get_subtree(tree, path[:length])
            if isinstance(node, dict) or int not in map(type, path[: length - 1]):
                return () if list_inner_records(node) else path[:length]
    return ()
