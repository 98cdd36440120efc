"""Finds the evidence for a result's final values, which is that of the values that the model sent."""

from functools import cached_property, lru_cache
from typing import Any

from pydantic import TypeAdapter

from ..alignment import Span, find_mentions
from ..documents import Document
from ..errors import truncate_repr
from ..records.fields import FieldIndex
from ..records.grounding import build_tree, find_unsupported_entries, is_quotable
from ..records.tree import Leaf, ObjectNode, get_subtree
from ..results import Evidence
from ..results.decisions import UNSUPPORTED_REASON
from ..schema import Path, Schema, format_pointer, get_node
from ..text.placeholders import is_placeholder
from .leaf_matching import match_leaves

_EVIDENCE_ADAPTER = TypeAdapter(dict[str, Evidence])


def format_result_pointer(path: Path, wrapper: str | None) -> str:
    """Return the pointer into a result's data, which doesn't have the schema's `wrapper` key."""
    return format_pointer(path[1:] if wrapper else path)


def find_evidence(
    tree: ObjectNode, dumped: dict[str, Any], schema: Schema, fields: FieldIndex, document: Document
) -> tuple[dict[str, Evidence], dict[str, str]]:
    """Return the evidence, and why each other value is unsupported, by pointer.

    `dumped` is the JSON value of `tree` after validation.
    """
    key_paths = schema.find_free_keys(dumped) if fields.has_free_keys else []
    collector = _EvidenceCollector(dumped, fields, document)
    path = (schema.wrapper,) if schema.wrapper else ()
    collector.add_value(get_subtree(dumped, path), get_subtree(match_leaves(tree, dumped), path), path, "")
    for key_path, key in find_unsupported_entries(dumped, key_paths, document.text).items():
        pointer = format_result_pointer(key_path, schema.wrapper)
        collector.evidence.pop(pointer, None)
        collector.unsupported.pop(pointer, None)
        collector.unsupported[pointer] = f"The key {truncate_repr(key)} was not found in the text."
    return _EVIDENCE_ADAPTER.validate_python(collector.evidence), collector.unsupported


@lru_cache(maxsize=1024)  # the same keys occur in every record
def _format_step(key: str | int) -> str:
    return format_pointer((key,))


class _EvidenceCollector:
    """Collects the fields of each `Evidence`, and the reason for each unsupported value, by pointer."""

    def __init__(self, dumped: Any, fields: FieldIndex, document: Document) -> None:
        self._dumped, self._fields, self._document = dumped, fields, document
        self.evidence: dict[str, dict[str, Any]] = {}
        self.unsupported: dict[str, str] = {}

    def add_value(self, value: Any, node: Any, path: Path, pointer: str) -> None:
        """Add the scalars in `value`. `node` has the leaves that the model sent for them."""
        if isinstance(value, dict):
            self._add_fields(value, node if isinstance(node, dict) else {}, path, pointer)
        elif isinstance(value, list):
            items = node if isinstance(node, list) else []
            for index, item in enumerate(value):
                self.add_value(
                    item, items[index] if index < len(items) else None, (*path, index), f"{pointer}/{index}"
                )
        else:
            self._add_scalar(value, node if type(node) is Leaf else None, path, pointer)

    def _add_fields(self, value: dict[str, Any], node: dict[str, Any], path: Path, pointer: str) -> None:
        for key, item in value.items():
            child = node.get(key)
            if type(child) is Leaf and child.span and child.value == item and type(item) is not bool:
                self._add_evidence(pointer + _format_step(key), child.span)
            elif item is not None:
                self.add_value(item, child, (*path, key), pointer + _format_step(key))

    def _add_scalar(self, value: Any, leaf: Leaf | None, path: Path, pointer: str) -> None:
        if not (is_quotable(value) or self._is_cited_boolean(leaf, path)):
            return
        if span := self._find_span(value, leaf, path):
            self._add_evidence(pointer, span)
            return
        traits = self._fields.get_traits(path, self._dumped)
        if (traits.is_cited or not traits.is_label) and not is_placeholder(value):
            self.unsupported[pointer] = UNSUPPORTED_REASON

    def _add_evidence(self, pointer: str, span: Span) -> None:
        document, (start, end, exact) = self._document, span
        evidence: dict[str, Any] = {
            "start": start,
            "end": end,
            "text": document.text[start:end],
            "page": None,
            "exact": exact,
        }
        if document.pages:
            evidence["page"] = document.page_at(start)
        if document.positions:
            evidence["bounding_boxes"] = document.find_bounding_boxes(start, end)
        if document.sources:
            evidence["source"] = document.find_source(start)
        self.evidence[pointer] = evidence

    def _find_span(self, value: Any, leaf: Leaf | None, path: Path) -> Span | None:
        """Return the span of the validated `value`. Only what a validator added is aligned again."""
        if leaf is None:
            # A default is not from the text, even if the text contains it.
            is_default = value == get_node(self._fields.root, path).get("default")
            return None if is_default else get_subtree(self._realigned_tree, path).span
        if leaf.span is None or leaf.value == value:
            return leaf.span
        return _narrow_span(leaf.span, value, self._document.text)

    @cached_property
    def _realigned_tree(self) -> Any:
        return build_tree(self._dumped, self._fields, self._document.text)

    def _is_cited_boolean(self, leaf: Leaf | None, path: Path) -> bool:
        """Return whether a boolean needs a quote. False needs none, since a text may omit the matter."""
        if leaf is None or type(leaf.value) is not bool or not self._fields.has_cited:
            return False
        return bool(leaf.quote) or (leaf.value and self._fields.get_traits(path).is_cited)


def _narrow_span(span: Span, value: Any, text: str) -> Span:
    """Return the part of `span` that states the validated `value`, or else all of it as an inexact span."""
    for start, end, exact in find_mentions(text[span.start : span.end], value):
        return Span(span.start + start, span.start + end, exact)
    return Span(span.start, span.end, False)
