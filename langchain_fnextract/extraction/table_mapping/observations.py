"""Requests a sample of rows, and finds from the evidence which record the model gave for each row."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from ...alignment import ContextSpan, find_mentions
from ...documents import Chunk, Document, TextRange
from ...documents.structure import find_cells
from ...errors import ModelError, ReplyError, raise_if_fatal
from ...models import Steps
from ...records.fields import FieldIndex
from ...records.grounding import align_tree, find_unquoted_values
from ...records.paths import to_field_path
from ...records.tree import Leaf, ObjectNode, get_subtree, iter_leaves, iter_single_leaves, to_json_value
from ...schema import Path, get_node
from ..chunk_extraction import ChunkExtractor, build_reply_tree
from ..patch import add_call
from .conversions import Value, encode_value
from .sections import Row

_MAX_TRAILING_LENGTH = 300

CONTEXT, OTHER_ROW = -1, -2
"""The origins of a value that are no column of its row."""


@dataclass(frozen=True)
class Observation:
    """The record that the model gave for a row. The keys of `values` and `origins` are paths in it."""

    values: dict[Path, Value]
    origins: dict[Path, set[int]]
    """The column of each value's evidence, `CONTEXT` or `OTHER_ROW`."""
    list_path: Path
    """The path of the record's list, with 0 for each index."""
    parents: tuple[dict[str, Any], ...]
    """The single values of the record at each index of `list_path`."""


Observations = dict[Row, Observation | None]
"""None stands for a row that gave no record, several records, or other data besides its record."""


def build_chunk(extractor: ChunkExtractor, rows: list[Row]) -> Chunk:
    """Return the chunk from the first to the last of `rows`, which are in one section, with its context."""
    section = rows[0].section
    chunk = Chunk(rows[0].start, rows[-1].end, section.header, open_record=section.notes)
    return extractor.add_context(chunk)


def observe_rows(extractor: ChunkExtractor, rows: list[Row]) -> Steps[Observations]:
    """Send `rows`, which are in one section, as a chunk without the rows between them."""
    text, prompter, section = extractor.document.text, extractor.prompter, rows[0].section
    sent_rows = [*sorted(set(rows[0].rows_above), key=lambda row: row.start), *rows]
    lines = [text[row.start : row.end].rstrip("\n") + "\n" for row in sent_rows]
    table_text = section.header + "".join(lines) + _get_trailing_text(extractor.document, rows[-1])
    task = replace(extractor.create_task(build_chunk(extractor, rows), is_partial=True), text=table_text)
    request = prompter.build_request(task)
    try:
        # With `is_repair`, the embedded model is asked no further question about the text's relevance.
        reply = yield from extractor.send_request(prompter, request, task, is_repair=True)
    except (ModelError, ReplyError) as error:
        raise_if_fatal(error)
        return dict.fromkeys(rows)
    if reply.error or not reply.values:
        return dict.fromkeys(rows)
    tree = build_reply_tree(reply, prompter.fields)
    for value in reply.values[1:]:
        add_call(tree, build_reply_tree(replace(reply, values=[value]), prompter.fields))
    prefix = f"{task.context}\n\n"
    offsets = list(accumulate(map(len, lines), initial=len(prefix + section.header)))
    reader = _SampleReader(tree, prompter.fields, prefix + table_text, offsets)
    observations = {sent_rows[index]: observation for index, observation in reader.iter_observations()}
    return {row: observations.get(row) for row in rows}


def _get_trailing_text(document: Document, row: Row) -> str:
    """Return the first lines after the table of `row`, unless they may introduce another table."""
    table = document.tables[-1]
    if row.start < table.start:
        return ""
    trailing_text = document.text[table.end : table.end + _MAX_TRAILING_LENGTH]
    if table.end + _MAX_TRAILING_LENGTH < len(document.text):
        trailing_text = trailing_text.rpartition("\n")[0]
    return trailing_text.partition("\n#")[0].rstrip()


class _SampleReader:
    """Aligns the reply `tree` with `text`, in which row `i` is from `offsets[i]` to `offsets[i + 1]`."""

    def __init__(self, tree: ObjectNode, fields: FieldIndex, text: str, offsets: list[int]) -> None:
        self._tree, self._fields, self._text, self._offsets = tree, fields, text, offsets
        self._preceding_text, self._trailing_text = text[: offsets[0]], text[offsets[-1] :]
        value = to_json_value(tree)
        align_tree(tree, value, fields, text, Chunk(0, len(text)))
        self._unquoted_paths = [issue.path for issue in find_unquoted_values(tree, value, fields)]

    def iter_observations(self) -> Iterator[tuple[int, Observation]]:
        """Yield each row that gave exactly one innermost record, if those are all in one list."""
        record_paths = self._group_records_by_row()
        list_paths = {path[:-1] for paths in record_paths.values() for path in paths}
        if len(list_paths) != 1 or self._may_summarize_rows(list_path := list_paths.pop()):
            return
        parents = self._read_parents(list_path)
        for index, [path, *other_paths] in record_paths.items():
            has_unquoted_value = any(value_path[: len(path)] == path for value_path in self._unquoted_paths)
            if not other_paths and not has_unquoted_value:
                values, origins = self._read_record(path, index)
                yield index, Observation(values, origins, to_field_path(list_path), parents)

    def _read_parents(self, list_path: Path) -> tuple[dict[str, Any], ...]:
        """Return the single values of the record at each index of `list_path`."""
        return tuple(
            _select_single_values(get_subtree(self._tree, list_path[: depth + 1]))
            for depth, step in enumerate(list_path)
            if type(step) is int
        )

    def _group_records_by_row(self) -> dict[int, list[Path]]:
        record_paths: dict[int, list[Path]] = {}
        for path, record in _iter_records(self._tree):
            index = self._find_record_row(record)
            if index is not None and not any(_iter_records(record)):
                record_paths.setdefault(index, []).append(path)
        return record_paths

    def _find_row(self, leaf: Leaf) -> int | None:
        if leaf.span is None or type(leaf.span) is ContextSpan:
            return None
        index = bisect_right(self._offsets, leaf.span.start) - 1
        return index if 0 <= index < len(self._offsets) - 1 else None

    def _find_record_row(self, record: Any) -> int | None:
        """Return the row with most of the evidence for `record`, or None."""
        votes = Counter(self._find_row(leaf) for _, leaf in iter_single_leaves(record))
        del votes[None]
        return votes.most_common(1)[0][0] if votes else None

    def _is_from_context(self, leaf: Leaf, path: Path) -> bool:
        """Return whether the text before the rows states the value, a symbol implies it, or it is fixed."""
        node = get_node(self._fields.root, path)
        if "const" in node or len(node.get("enum", ())) == 1 or type(leaf.span) is ContextSpan:
            return True
        return bool(find_mentions(self._preceding_text, leaf.quote or leaf.value))

    def _may_summarize_rows(self, list_path: Path) -> bool:
        """Return whether a value outside the list, such as a sum, is not from the text around the table."""
        return not all(
            self._is_from_context(leaf, path) or find_mentions(self._trailing_text, leaf.quote or leaf.value)
            for path, leaf in iter_leaves(self._tree)
            if path[: len(list_path)] != list_path
        )

    def _read_record(self, record_path: Path, index: int) -> tuple[dict[Path, Value], dict[Path, set[int]]]:
        values, origins = {}, {}
        for path, node in _iter_fields(get_subtree(self._tree, record_path)):
            full_path = (*record_path, *path)
            if node is None and get_node(self._fields.root, full_path).get("default") is None:
                continue  # Null then means the same as an omitted field.
            is_decimal = self._fields.get_traits(full_path).is_decimal
            values[path] = encode_value(to_json_value(node), is_decimal=is_decimal)
            origins[path] = self._find_origins(node, full_path, index) if type(node) is Leaf else set()
        return values, origins

    def _find_origins(self, leaf: Leaf, path: Path, index: int) -> set[int]:
        origins = {CONTEXT} if self._is_from_context(leaf, path) else set()
        evidence_index = self._find_row(leaf)
        if leaf.span and evidence_index == index:
            cells = find_cells(self._text, TextRange(*self._offsets[index : index + 2]))
            origins.add(bisect_right([cell.end for cell in cells], leaf.span.start))
        elif evidence_index is not None:
            origins.add(OTHER_ROW)
        return origins


def _iter_records(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield each object that is an item of a list, at any depth."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(node, list) and isinstance(child, dict):
                yield (*path, key), child
            yield from _iter_records(child, (*path, key))


def _iter_fields(record: dict[str, Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the fields of `record` and its nested objects. A list or an object of nulls is one value."""
    for key, child in record.items():
        if isinstance(child, dict) and any(item is not None for item in child.values()):
            yield from _iter_fields(child, (*path, key))
        else:
            yield (*path, key), child


def _select_single_values(record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        return {}
    return {key: to_json_value(child) for key, child in record.items() if not any(_iter_records(child))}
