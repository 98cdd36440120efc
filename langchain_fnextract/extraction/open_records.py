"""The open record, which is a list's last one so far: what continues it, and what a chunk must see of it."""

from collections.abc import Iterator
from typing import Any

from ..alignment import Span
from ..documents import Chunk, Document, TextRange
from ..documents.context import expand_to_line, merge_ranges
from ..records.fields import FieldIndex
from ..records.grounding import UngroundedIssue
from ..records.spans import find_first_span, spans_overlap
from ..records.tree import (
    ObjectNode,
    are_equivalent,
    get_subtree,
    iter_leaves,
    iter_outer_lists,
    iter_single_leaves,
)
from ..schema import Path, ValidationIssue, get_node
from ..schema.nodes import is_nullable
from ..text.placeholders import is_placeholder

# A record whose last value is further than this before a chunk has ended, unless it lacks a required field.
_MAX_GAP_CHARACTERS = 400


def is_continuation(record: Any, open_record: Any, chunk: Chunk, text: str) -> bool:
    """Return whether `record`, the first new one in a list from `chunk`, is the rest of `open_record`."""
    if not isinstance(record, dict) or not isinstance(open_record, dict):
        return False
    old_leaves, new_leaves = _index_stated_leaves(open_record), _index_stated_leaves(record)
    starts = {path: leaf.span.start for path, leaf in old_leaves.items() if leaf.span}
    if not starts:
        return False
    first_path = min(starts, key=starts.__getitem__)
    if first_path in new_leaves and not are_equivalent(new_leaves[first_path], old_leaves[first_path]):
        return False
    item_span = next(filter(None, map(find_first_span, _list_inner_records(record, 0))), None)
    if item_span and not _list_inner_records(open_record, 0):  # the boundary precedes its first item
        return _complements_record(record, new_leaves, old_leaves)
    if starts[first_path] >= chunk.start:  # the model saw both, and kept them apart
        return False
    if item_span:
        return not any(
            _precedes_item(leaf, old_leaves.get(path), item_span, text) for path, leaf in new_leaves.items()
        )
    if first_path in new_leaves and any(
        _has_strong_span(new_leaves[path]) for path in new_leaves.keys() & starts
    ):
        return False
    return _complements_record(record, new_leaves, old_leaves)


def _complements_record(record: Any, new_leaves: dict[Path, Any], old_leaves: dict[Path, Any]) -> bool:
    """Return whether `record` adds something to `old_leaves`, and contradicts none of their quotes."""
    if any(
        leaf.span and old_leaves[path].span and not are_equivalent(leaf, old_leaves[path])
        for path, leaf in new_leaves.items()
        if path in old_leaves
    ):
        return False
    has_items = any(leaf.span for _, items in iter_outer_lists(record) for _, leaf in iter_leaves(items))
    return has_items or bool(new_leaves.keys() - old_leaves.keys())


def _index_stated_leaves(record: Any) -> dict[Path, Any]:
    return {path: leaf for path, leaf in iter_single_leaves(record) if not is_placeholder(leaf.value)}


def _precedes_item(leaf: Any, old_leaf: Any, item_span: Span, text: str) -> bool:
    """Return whether `leaf` introduces the item at `item_span`, which makes its record a new one."""
    if not _has_strong_span(leaf):
        return False
    if old_leaf is not None and spans_overlap(leaf.span, old_leaf.span):
        return False
    start, end = sorted((leaf.span.start, item_span.start))
    if text.find("\n", start, end) < 0:  # a table may repeat the parent's values in each row
        return old_leaf is not None and not are_equivalent(leaf, old_leaf)
    return bool(leaf.span.start < item_span.start)


def is_boundary_issue(
    issue: ValidationIssue, tree: ObjectNode, chunk: Chunk, text: str, fields: FieldIndex
) -> bool:
    """Return whether `issue` may arise only because the start or end of `chunk` cuts a record."""
    node = get_subtree(tree, issue.path)
    concerns_items = any(iter_outer_lists(node)) and fields.allows_type(
        issue.path, "array" if isinstance(node, list) else "object"
    )
    if isinstance(issue, UngroundedIssue) or not (issue.missing or concerns_items):
        return False
    steps = [(depth, step) for depth, step in enumerate(issue.path) if type(step) is int]
    is_first = all(index == 0 for _, index in steps)
    is_last = all(get_subtree(tree, (*issue.path[:depth], index + 1)) is None for depth, index in steps)
    return (is_first and chunk.start > 0) or (is_last and chunk.end < len(text))


def find_unseen_lines(
    merged_tree: ObjectNode, tree: ObjectNode, chunk: Chunk, document: Document, fields: FieldIndex
) -> tuple[TextRange, ...]:
    """Return the lines of the open records, if `chunk` gave `tree` without seeing one that it needed."""
    text, lines = document.text, []
    for path, items in iter_outer_lists(merged_tree):
        if not items or not isinstance(items[-1], dict):
            continue
        first_record = get_subtree(tree, (*path, 0))
        spans = list(_iter_needed_spans(items, first_record, chunk, document))
        is_incomplete = _lacks_required_field(items[-1], path, fields)
        if not spans and is_incomplete and not is_continuation(first_record, items[-1], chunk, text):
            spans = _list_single_spans(items[-1])
        if not all(_is_visible(span, chunk, text) for span in spans):
            lines += [
                expand_to_line(text, span.start, span.end) for span in spans if span.start < chunk.start
            ]
    return merge_ranges(text, lines)


def _iter_needed_spans(
    items: list[Any], first_record: Any, chunk: Chunk, document: Document
) -> Iterator[Span]:
    """Yield the spans of the open record's values that apply to the start of `chunk`."""
    records = [items[-1]]
    for record in records:
        records += _list_inner_records(record, -1)
    last_offset = max((span.end for record in records for span in _list_single_spans(record)), default=0)
    if last_offset < chunk.start - _MAX_GAP_CHARACTERS:
        return
    if not _starts_with_record(first_record, items[-1], chunk, document.text):
        for record in records:
            if _list_inner_records(record, -1):
                yield from _list_single_spans(record)
    if len(items) > 1 and isinstance(first_record, dict):
        yield from _iter_lost_heading_spans(items[-2], items[-1], first_record, chunk, document)


def _starts_with_record(record: Any, open_record: Any, chunk: Chunk, text: str) -> bool:
    """Return whether the first line of `chunk` has the field that `open_record` starts with."""
    starts = [(leaf.span.start, path) for path, leaf in iter_single_leaves(open_record) if leaf.span]
    span = find_first_span(get_subtree(record, min(starts)[1])) if starts else None
    return (
        span is not None and span.start >= chunk.start and "\n" not in text[chunk.start : span.start].lstrip()
    )


def _iter_lost_heading_spans(
    previous_record: Any, open_record: Any, first_record: Any, chunk: Chunk, document: Document
) -> Iterator[Span]:
    """Yield each span that the last two records share, if the next record has no value as recent."""
    for path, leaf in iter_single_leaves(open_record):
        span, new_leaf = leaf.span, get_subtree(first_record, path)
        if span is None or span != find_first_span(get_subtree(previous_record, path)):
            continue
        new_span = find_first_span(new_leaf)
        is_lost = new_leaf is None or (new_span is not None and new_span.start < span.start)
        if is_lost and document.text.find("\n#", span.end, chunk.start + 1) < 0:
            yield span


def _lacks_required_field(record: Any, list_path: Path, fields: FieldIndex) -> bool:
    if fields.has_identity:  # any later mention can complete it
        return False
    node = get_node(fields.root, (*list_path, 0))
    return any(
        record.get(key) is None and not is_nullable(node.get("properties", {}).get(key), fields.root)
        for key in node.get("required", ())
    )


def _list_inner_records(record: Any, index: int) -> list[Any]:
    """Return the object at `index` in each list of objects that `record` has."""
    return [items[index] for _, items in iter_outer_lists(record) if items and isinstance(items[index], dict)]


def _list_single_spans(record: Any) -> list[Span]:
    return [leaf.span for _, leaf in iter_single_leaves(record) if leaf.span]


def _has_strong_span(leaf: Any) -> bool:
    return leaf.span is not None and not leaf.has_weak_span


def _is_visible(span: Span, chunk: Chunk, text: str) -> bool:
    if span.start >= chunk.start or any(start <= span.start < end for start, end in chunk.context):
        return True
    start, end = expand_to_line(text, span.start, span.end)
    return text[start:end] in chunk.header
