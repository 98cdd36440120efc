"""Settles the values on which chunks disagree, by a request that shows the model all of their passages."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from ..documents import Chunk, TextRange
from ..documents.context import expand_to_line, format_excerpts, merge_ranges
from ..errors import ModelError, ReplyError, raise_if_fatal
from ..models import Steps, Usage
from ..prompts.texts import DISAGREEMENT_NOTE
from ..records.paths import get_record_path, has_index
from ..records.spans import get_extent
from ..records.tree import ObjectNode, get_subtree, iter_leaves, to_normalized_text
from ..schema import Path
from .chunk_extraction import ChunkExtractor
from .merge import TreeMerger
from .second_record import SecondRecordCheck

_PASSAGE_RADIUS = 500
_SPARE_CHARACTERS = 8000  # what one request may hold beyond two chunks


class DisagreementSettler:
    """Settles the values outside lists, and those of records that `Identity` joined.

    Two readings of one row are left as a conflict, since the model already saw all of that row twice.
    """

    def __init__(
        self, extractor: ChunkExtractor, merger: TreeMerger, chunk_trees: list[tuple[Chunk, ObjectNode]]
    ) -> None:
        self._extractor, self._merger, self._chunk_trees = extractor, merger, chunk_trees
        self._text, self._fields = extractor.document.text, extractor.prompter.fields
        self._chunks_by_identity: dict[Path, dict[str | None, list[Chunk]]] = {}

    def settle_all(self) -> Steps[None]:
        """Yield as few requests as hold the passages. What they don't settle stays a conflict."""
        max_length = 2 * max(chunk.end - chunk.start for chunk, _ in self._chunk_trees) + _SPARE_CHARACTERS
        groups: list[tuple[list[Path], tuple[TextRange, ...]]] = []
        passages = {path: self._find_passages(path) for path in self._list_settleable_paths()}
        for path, ranges in sorted(passages.items(), key=lambda item: item[1]):
            if not ranges or _measure_ranges(ranges) > max_length:
                continue
            if (
                groups
                and _measure_ranges(union := merge_ranges(self._text, groups[-1][1] + ranges)) <= max_length
            ):
                groups[-1] = ([*groups[-1][0], path], union)
            else:
                groups.append(([path], ranges))
        for paths, ranges in groups:
            value = yield from self._request_value(ranges)
            for path in paths:
                self._apply_decision(path, value)

    def _list_settleable_paths(self) -> list[Path]:
        """Return the disputed paths, without the root's if most of its quotes differ: it is two records."""
        reply_trees = [tree for _, tree in self._chunk_trees]
        check = SecondRecordCheck(self._merger.tree, reply_trees, self._fields, self._text)
        return [path for path in self._merger.disagreements if has_index(path) or not check.is_certain]

    def _find_passages(self, path: Path) -> tuple[TextRange, ...]:
        """Return the text that gave the values at `path`, with its context. It is empty for one chunk."""
        chunks = self._find_record_chunks(path) if has_index(path) else self._find_value_chunks(path)
        if len(chunks) < 2:
            return ()
        ranges = []
        for chunk in chunks:
            ranges += [TextRange(chunk.start, chunk.end), *self._extractor.add_context(chunk).context]
            if table := self._extractor.document.find_table(chunk.start):
                ranges.append(TextRange(table.start, table.body_start))
        return merge_ranges(self._text, ranges)

    def _find_value_chunks(self, path: Path) -> list[Chunk]:
        """Return the lines around each quoted value, and the first chunk that gave each other value."""
        passages, chunks_by_value = [], dict[Any, Chunk]()
        for chunk, tree in self._chunk_trees:
            node = get_subtree(tree, path)
            if extent := get_extent(node):
                start, end = max(extent[0] - _PASSAGE_RADIUS, 0), extent[1] + _PASSAGE_RADIUS
                passages.append(Chunk(*expand_to_line(self._text, start, min(end, len(self._text)))))
            elif node is not None:
                chunks_by_value.setdefault(_to_key(node), chunk)
        return [*passages, *chunks_by_value.values()]

    def _find_record_chunks(self, path: Path) -> list[Chunk]:
        record_path = get_record_path(path)
        list_path = record_path[:-1]
        identity = self._fields.compute_identity_key(list_path, get_subtree(self._merger.tree, record_path))
        if identity is None or path == record_path or has_index(path[len(record_path) :]):
            return []
        if list_path not in self._chunks_by_identity:
            chunks = self._chunks_by_identity[list_path] = defaultdict(list)
            for chunk, tree in self._chunk_trees:
                for key in {
                    self._fields.compute_identity_key(list_path, item) for item in _get_items(tree, list_path)
                }:
                    chunks[key].append(chunk)
        return self._chunks_by_identity[list_path][identity]

    def _request_value(self, ranges: tuple[TextRange, ...]) -> Steps[Any]:
        """Return the model's one value for the text in `ranges`, or None."""
        extractor, prompter = self._extractor, self._extractor.prompter
        task = prompter.create_task(format_excerpts(self._text, ranges), extractor.examples, is_partial=True)
        try:
            message = yield prompter.build_request(
                replace(task, note=DISAGREEMENT_NOTE, history=extractor.history)
            )
            extractor.usages.append(Usage.from_reply(message))
            reply = prompter.parse_values(message, extractor.document.conventions)
        except (ModelError, ReplyError) as error:
            raise_if_fatal(error)
            return None
        return reply.values[0] if len(reply.values) == 1 and not reply.error else None

    def _apply_decision(self, path: Path, value: Any) -> None:
        """Keep the candidate at `path` that the model's `value` has, if there is exactly one."""
        decisions = [get_subtree(value, path)]
        if has_index(path):
            record_path = get_record_path(path)
            list_path = record_path[:-1]
            identity = self._fields.compute_identity_key(
                list_path, get_subtree(self._merger.tree, record_path)
            )
            decisions = [
                get_subtree(record, path[len(record_path) :])
                for record in _get_items(value, list_path)
                if self._fields.compute_identity_key(list_path, record) == identity
            ]
        keys = {_to_key(decision) for decision in decisions if decision is not None}
        merged_node, conflicts = get_subtree(self._merger.tree, path), self._merger.disagreements[path]
        if merged_node is None or not conflicts.keys() <= (merged_node.warnings or {}).keys():
            return  # its parent was replaced
        for node in (merged_node, *conflicts.values()):
            if keys == {_to_key(node)}:
                self._merger.settle_disagreement(path, node)
                return


def _get_items(tree: Any, path: Path) -> list[Any]:
    items = get_subtree(tree, path)
    return items if isinstance(items, list) else []


def _to_key(tree: Any) -> frozenset[tuple[Path, str]]:
    """Return a key that is equal for trees and JSON values with equivalent leaves."""
    return frozenset((path, to_normalized_text(leaf)) for path, leaf in iter_leaves(tree))


def _measure_ranges(ranges: tuple[TextRange, ...]) -> int:
    return sum(end - start for start, end in ranges)
