"""Aligns a record tree with the text, and finds the values that must occur in the text but don't."""

import re
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from itertools import accumulate
from typing import Any

from ..alignment import ContextSpan, Span, align_values, find_absent, find_mentions
from ..documents import Chunk
from ..documents.context import expand_to_line
from ..errors import truncate_repr
from ..schema import Path, ValidationIssue
from ..text.conventions import Conventions
from .fields import FieldIndex
from .paths import get_record_path
from .spans import get_extent
from .tree import (
    from_json_value,
    get_subtree,
    index_leaves,
    iter_leaves,
    iter_outer_lists,
    iter_single_leaves,
    list_leaves,
    to_json_value,
)

_MAX_PARENT_DISTANCE = 1000
_DECIMAL = re.compile(r"-?\d+(?:\.\d+)?")
_WORD_BOUNDARY = re.compile(r"[_-]+|(?<=[a-z])(?=[A-Z])")


class UngroundedIssue(ValidationIssue):
    """An issue with a value that is not from the text, which the model may therefore withdraw."""


def are_ungrounded_items(issues: list[ValidationIssue]) -> bool:
    """Return whether a list has issues, and each is an item of it that is not from the text."""
    return bool(issues) and all(
        isinstance(issue, UngroundedIssue) and len(issue.path) == 1 for issue in issues
    )


def get_chunk_text(text: str, chunk: Chunk) -> str:
    return chunk.header + text[chunk.start : chunk.end]


def is_quotable(value: Any) -> bool:
    return type(value) in (int, float) or (type(value) is str and bool(value.strip()))


def build_tree(value: Any, fields: FieldIndex, text: str) -> Any:
    """Return the record tree for a JSON value, aligned with all of `text`."""
    return align_tree(from_json_value(value), value, fields, text, Chunk(0, len(text)))


def align_tree(
    tree: Any, value: Any, fields: FieldIndex, text: str, chunk: Chunk, conventions: Conventions | None = None
) -> Any:
    """Align `tree`, whose JSON value is `value`, with `chunk` and return it. Spans are offsets in `text`."""
    search_value = _parse_decimals(value, (), value, fields) if fields.has_decimal else value
    if fields.has_cited:
        search_value = _substitute_quotes(tree, search_value)
    spans = _find_spans(search_value, text, chunk, conventions or Conventions(text))
    for path, leaf in index_leaves(tree).items():
        leaf.span = span = spans.get(path)
        leaf.has_weak_span = span is not None and (
            type(span) is ContextSpan
            or span[0] < chunk.start
            or (bool(chunk.footnotes) and any(start <= span[0] < end for start, end in chunk.footnotes))
            or (fields.has_label and fields.get_traits(path, value).is_label)
        )
        if leaf.quote and span:
            leaf.span = span._replace(exact=False)
    _realign_parents(tree, text, chunk)
    return tree


def _realign_parents(tree: Any, text: str, chunk: Chunk) -> None:
    """Move each value of a record that is aligned among the previous record's items to its next mention.

    Parents are aligned before their items, so the number of "Invoice 3" may take a count from invoice 2.
    """
    for _, records in iter_outer_lists(tree):
        if not records or not any(iter_outer_lists(records[0])):
            continue
        extents = [get_extent([items for _, items in iter_outer_lists(record)]) for record in records]
        for index, record in enumerate(records):
            _realign_parents(record, text, chunk)
            _realign_parent(records, extents, index, text, chunk)


def _realign_parent(
    records: list[Any], extents: list[tuple[int, int] | None], index: int, text: str, chunk: Chunk
) -> None:
    """Realign the record at `index`. `extents` has the offsets of each record's items, if it has any."""
    record, extent, previous = records[index], extents[index], extents[index - 1] if index else None
    if previous:
        for leaf in _select_leaves(record, *previous):
            _move_leaf(leaf, text, previous[1], extent[0] if extent else chunk.end)
    if extent is None:
        return
    following = extents[index + 1] if index + 1 < len(records) else None
    end = following[0] if following else chunk.end
    footer = _select_leaves(records[index - 1], previous[1], extent[0]) if previous else []
    for leaf in _find_shared_leaves(record, extent, footer):
        _move_leaf(leaf, text, extent[1], end)
    if footer or previous is None:
        previous_record = records[index - 1] if index else None
        _move_footer(
            _select_foreign_footer(record, previous_record, footer, extent[0], chunk), text, extent[1], end
        )
    if following is None:  # The chunk may end with the next record's heading, whose values are equal.
        spans = {leaf.span for leaf in list_leaves(records[index + 1 : index + 2])}
        start = max(previous[1] if previous else chunk.start, extent[0] - _MAX_PARENT_DISTANCE)
        for leaf in _select_leaves(record, extent[1], end):
            if leaf.span in spans:
                _move_leaf(leaf, text, start, extent[0])


def _select_foreign_footer(
    record: Any, previous_record: Any, footer: list[Any], end: int, chunk: Chunk
) -> list[Any]:
    """Return the leaves before the offset `end` that may be aligned to the footer of an earlier record.

    They are the fields that `previous_record` has in its `footer`. If that is empty, because `chunk` lacks
    the record's items, they are those up to the record's end, or before `chunk`.
    """
    if not footer:
        _, start = get_extent(previous_record) or (0, chunk.start)
        return _select_leaves(record, 0, min(start, end))
    paths = {path for path, leaf in iter_single_leaves(previous_record) if leaf in footer}
    leaves = _select_leaves(record, 0, end)
    return [leaf for path, leaf in iter_single_leaves(record) if path in paths and leaf in leaves]


def _move_footer(leaves: list[Any], text: str, start: int, max_end: int) -> None:
    """Move the `leaves` of each line with an amount to an equal line after `start`, if one is near.

    The text may have an equal total whose items are outside the chunk, or gave no record.
    """
    lines = {leaf: expand_to_line(text, leaf.span.start, leaf.span.end) for leaf in leaves}
    amount_lines = {line for leaf, line in lines.items() if _DECIMAL.fullmatch(str(leaf.value))}
    for leaf, line in lines.items():
        offset = text.find(text[line.start : line.end], start, min(max_end, start + _MAX_PARENT_DISTANCE))
        if line in amount_lines and offset >= 0:
            shift = offset - line.start
            leaf.span = Span(leaf.span.start + shift, leaf.span.end + shift, leaf.span.exact)
            leaf.has_weak_span = False


def _select_leaves(record: Any, start: int, end: int) -> list[Any]:
    """Return the leaves outside the lists of `record` whose spans start between `start` and `end`."""
    return [leaf for _, leaf in iter_single_leaves(record) if leaf.span and start <= leaf.span.start < end]


def _find_shared_leaves(record: Any, extent: tuple[int, int], footer: list[Any]) -> list[Any]:
    """Return the leaves that have the span of one of the record's items, or of a leaf in `footer`.

    A total may equal the amount of the only line, or the total in the previous record's `footer`.
    """
    leaves = _select_leaves(record, 0, extent[1])
    spans = {leaf.span for leaf in footer}
    if any(leaf.span.start >= extent[0] for leaf in leaves):
        spans.update(leaf.span for _, items in iter_outer_lists(record) for leaf in list_leaves(items))
    return [leaf for leaf in leaves if leaf.span in spans]


def _move_leaf(leaf: Any, text: str, start: int, max_end: int) -> None:
    """Align `leaf` to its first mention after `start`, if one is near."""
    for span in find_mentions(text[start : min(max_end, start + _MAX_PARENT_DISTANCE)], leaf.value)[:1]:
        leaf.span = Span(start + span.start, start + span.end, span.exact)


def _find_spans(value: Any, text: str, chunk: Chunk, conventions: Conventions) -> dict[Path, Span | None]:
    if chunk.end - chunk.start == len(text):
        return align_values(text, value, conventions)
    spans = _align_with_chunk(value, text, chunk, conventions)
    if chunk.context and _has_item_outside_chunk(spans, chunk):
        # The context yields no records, so a mention inside the chunk is the likelier source.
        inner_spans = _align_with_chunk(value, text, replace(chunk, context=()), conventions)
        spans = {path: inner_spans[path] or span for path, span in spans.items()}
    return spans


def _align_with_chunk(
    value: Any, text: str, chunk: Chunk, conventions: Conventions
) -> dict[Path, Span | None]:
    """Align `value` with all that the model saw of `text`, and return the spans as offsets in `text`."""
    preceding = [item for item in chunk.context if item.start < chunk.start]
    excerpts = [(start, text[start:end] + "\n\n") for start, end in preceding]
    header_lines = chunk.header.splitlines(keepends=True)
    excerpts += [(text.rfind(line.rstrip("\n"), 0, chunk.start), line) for line in header_lines]
    chunk_index = len(excerpts)
    excerpts.append((chunk.start, text[chunk.start : chunk.end]))
    for start, end in chunk.context[len(preceding) :]:
        excerpts.append((start - 2, "\n\n" + text[start:end]))
    starts = list(accumulate((len(excerpt) for _, excerpt in excerpts), initial=0))
    shifts = [offset - start for (offset, _), start in zip(excerpts, starts, strict=False)]
    spans = align_values("".join(excerpt for _, excerpt in excerpts), value, conventions, shifts[chunk_index])
    if any(shifts):
        for path, span in spans.items():
            if span and type(span) is not ContextSpan:
                index = bisect_right(starts, span.start) - 1
                # A match that runs from one excerpt into the next is not in `text`.
                is_contiguous, shift = span.end <= starts[index + 1], shifts[index]
                spans[path] = (
                    Span(span.start + shift, span.end + shift, span.exact) if is_contiguous else None
                )
    return spans


def _has_item_outside_chunk(spans: dict[Path, Span | None], chunk: Chunk) -> bool:
    """Return whether a record, or a value in no list, has spans only outside `chunk`."""
    if all(chunk.start <= span[0] < chunk.end for span in spans.values() if span):
        return False
    aligned_paths, chunk_paths = set(), set()
    for path, span in spans.items():
        if span:
            aligned_paths.add(record_path := get_record_path(path))
            if chunk.start <= span.start < chunk.end:
                chunk_paths.add(record_path)
    return aligned_paths != chunk_paths


def _substitute_quotes(node: Any, value: Any) -> Any:
    """Return `value`, which has the structure of `node`, with each cited leaf's quote in its place."""
    if isinstance(node, dict):
        return {key: _substitute_quotes(child, value[key]) for key, child in node.items()}
    if isinstance(node, list):
        return list(map(_substitute_quotes, node, value))
    return node.quote if node is not None and node.quote else value


def _parse_decimals(value: Any, path: Path, root_value: Any, fields: FieldIndex) -> Any:
    """Return `value` with the strings of decimal fields parsed, so that they are aligned as numbers."""
    if type(value) is dict:
        return {key: _parse_decimals(item, (*path, key), root_value, fields) for key, item in value.items()}
    if type(value) is list:
        return [_parse_decimals(item, (*path, index), root_value, fields) for index, item in enumerate(value)]
    if type(value) is not str or not fields.get_traits(path, root_value).is_decimal:
        return value
    try:
        number = Decimal(value)
    except InvalidOperation:
        return value
    return number if number.is_finite() else value


def find_unquoted_values(tree: Any, value: Any, fields: FieldIndex) -> list[ValidationIssue]:
    """Return an issue for each `Verbatim` leaf without a span. `value` is the JSON value of `tree`."""
    if not fields.has_verbatim:
        return []
    return [
        UngroundedIssue(path, f"{truncate_repr(leaf.value)} is not in the text. Quote the text exactly")
        for path, leaf in index_leaves(tree).items()
        if not _is_quote(leaf.span)
        and type(leaf.value) is not bool
        and fields.get_traits(path, value).is_verbatim
    ]


def _is_quote(span: Span | None) -> bool:
    """Return whether `span` states its value, unlike a "$" that only implies "USD"."""
    return span is not None and (span.exact or type(span) is not ContextSpan)


def find_unsupported_entries(value: Any, key_paths: list[Path], text: str) -> dict[Path, str]:
    """Map the path of each value under a key that the text lacks to that key.

    A key such as `due_date` or `dueDate` also counts as present where the text has "Due date".
    """
    if not key_paths:
        return {}
    spellings = {path: {str(path[-1]), _WORD_BOUNDARY.sub(" ", str(path[-1]))} for path in key_paths}
    absent = find_absent(text, set().union(*spellings.values()))
    entries: dict[Path, str] = {}
    for key_path in key_paths:
        if spellings[key_path] <= absent:
            value_paths = [path for path, _ in iter_leaves(get_subtree(value, key_path), key_path)]
            entries |= dict.fromkeys(value_paths or [key_path], str(key_path[-1]))
    return entries


def find_copied_records(
    tree: Any, fields: FieldIndex, example_quotes: Collection[Any]
) -> list[ValidationIssue]:
    """Return an issue for each record that has values from the examples' texts, and none from this text."""
    if not example_quotes:
        return []
    groups: list[dict[Path, Any]] = [
        {(*path, index): record}
        for path, records in iter_outer_lists(tree)
        for index, record in enumerate(records)
    ]
    groups.append(dict(iter_single_leaves(tree)))  # the values outside lists count as one record
    return [
        UngroundedIssue(path, f"{truncate_repr(to_json_value(node))} is from an example, not from this text")
        for nodes in groups
        if _is_copied(nodes, fields, example_quotes)
        for path, node in nodes.items()
    ]


def _is_copied(nodes: dict[Path, Any], fields: FieldIndex, example_quotes: Collection[Any]) -> bool:
    leaves = [
        leaf
        for node_path, node in nodes.items()
        for path, leaf in iter_leaves(node, node_path)
        if is_quotable(leaf.value) and not fields.get_traits(path).is_label
    ]
    if any(_is_quote(leaf.span) for leaf in leaves):
        return False
    copied_values = [leaf.value for leaf in leaves if leaf.value in example_quotes]
    # A single number may equal an example's by coincidence.
    return str in map(type, copied_values) or len(copied_values) == len(leaves) > 1
