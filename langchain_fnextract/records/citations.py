"""`Cited` fields. The model gives each a quote in an extra property, which becomes the value's evidence."""

from bisect import bisect_left, bisect_right
from typing import Any

from ..schema import Path, get_node
from ..schema.markers import CITED, VERBATIM
from ..schema.nodes import Node, get_branches, map_children
from ..text.sentences import find_segment_breaks
from .editing import inherit_warnings
from .fields import FieldIndex
from .paths import has_index
from .spans import get_extent
from .tree import Leaf, list_leaves, to_json_value

_QUOTE_SUFFIX = "_quote"
_MAX_DERIVED_QUOTE_LENGTH = 300


def add_quote_properties(node: Node) -> Node:
    """Return a copy of a schema with an optional `NAME_quote` before each `Cited` property."""
    extended = map_children(node, lambda child, _: add_quote_properties(child))
    if properties := extended.get("properties"):
        extended["properties"] = {}
        for key, field in properties.items():
            if _is_cited(field) and key + _QUOTE_SUFFIX not in properties:
                description = f"The shortest passage that shows {key}"
                quote = {"type": "string", "description": description, VERBATIM: True}
                extended["properties"][key + _QUOTE_SUFFIX] = quote
            extended["properties"][key] = field
    return extended


def _is_cited(field: Any) -> bool:
    if not isinstance(field, dict):
        return False
    return bool(field.get(CITED)) or any(map(_is_cited, [field.get("items"), *get_branches(field)]))


def attach_quotes(tree: Any, fields: FieldIndex) -> Any:
    """Move each quote property of `tree` to the leaves that it supports, and return `tree`."""
    if fields.has_cited:
        _attach_quotes(tree, (), fields.root, to_json_value(tree))
    return tree


def _attach_quotes(node: Any, path: Path, root: Node, root_value: Any) -> None:
    if isinstance(node, list):
        for index, item in enumerate(node):
            _attach_quotes(item, (*path, index), root, root_value)
    elif isinstance(node, dict):
        for quote_key in [key for key in node if key.endswith(_QUOTE_SUFFIX)]:
            key = quote_key.removesuffix(_QUOTE_SUFFIX)
            properties = get_node(root, path, root_value).get("properties", {})
            if quote_key not in properties and _is_cited(properties.get(key)):
                _set_quote(node.get(key), node.pop(quote_key))
        for key, child in node.items():
            _attach_quotes(child, (*path, key), root, root_value)


def _set_quote(node: Any, quote: Any) -> None:
    if type(quote) is Leaf and str(quote.value).strip():
        inherit_warnings(node, quote)
        for leaf in list_leaves(node):
            leaf.quote = str(quote.value)


def add_example_quotes(tree: Any, fields: FieldIndex, text: str) -> Any:
    """Return the JSON value of an example's aligned `tree` with its quote properties.

    A value without a quote gets its own span, or else its record's sentences or all of `text` if those are
    short. Its leaves get that `quote` too.
    """
    root_value = to_json_value(tree)

    def add_quotes(node: Any, path: Path) -> Any:
        if isinstance(node, list):
            return [add_quotes(item, (*path, index)) for index, item in enumerate(node)]
        if not isinstance(node, dict):
            return to_json_value(node)
        properties = get_node(fields.root, path, root_value).get("properties", {})
        value = {}
        for key, child in node.items():
            if _is_cited(properties.get(key)) and key + _QUOTE_SUFFIX not in properties:
                record_extent = get_extent(node) if has_index(path) else None
                if quote := _derive_quote(child, record_extent, text):
                    _set_quote(child, Leaf(quote))
                    value[key + _QUOTE_SUFFIX] = quote
            value[key] = add_quotes(child, (*path, key))
        return value

    return add_quotes(tree, ()) if fields.has_cited else root_value


def _derive_quote(node: Any, record_extent: tuple[int, int] | None, text: str) -> str | None:
    """Return the quote that an example has for `node`, or else a short passage. False needs none."""
    leaves = list_leaves(node)
    if leaves and leaves[0].quote:
        return leaves[0].quote
    if all(leaf.value is False for leaf in leaves):
        return None
    start, end = 0, len(text)
    if all(leaf.span for leaf in leaves):
        start, end = get_extent(node) or (start, end)
    elif record_extent:
        start, end = _expand_to_sentences(text, *record_extent)
    return text[start:end].strip() if end - start <= _MAX_DERIVED_QUOTE_LENGTH else None


def _expand_to_sentences(text: str, start: int, end: int) -> tuple[int, int]:
    offsets = [0, *(offset for _, offset in find_segment_breaks(text)), len(text)]
    return offsets[bisect_right(offsets, start) - 1], offsets[bisect_left(offsets, end)]
