"""Finds the items of a bulleted or numbered list that a list of plain values lacks."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import chain

from ..documents import TextRange
from ..records.tree import Leaf, ObjectNode, list_leaves
from ..schema import Path
from .layout import Layout
from .passages import BLANK, classify_cell, fills_cell, is_summary_label
from .templates import MIN_TEMPLATE_COUNT

_LINE = re.compile(r"^([ \t]*+)(?:([-*+•◦▪–]|\d{1,3}[.)])[ \t]++)?(\S(?:.*\S)?)", re.MULTILINE)


def find_omitted_items(layout: Layout, tree: ObjectNode) -> dict[int, Path]:
    """Return the passage index of each item that gave no value, with the path of the list that lacks it."""
    value_lists = {
        path: [record.node for record in records]
        for path, records in layout.records.items()
        if len(records) >= MIN_TEMPLATE_COUNT and all(type(record.node) is Leaf for record in records)
    }
    omitted: dict[int, Path] = {}
    owners = {leaf: path for path, leaves in value_lists.items() for leaf in leaves}
    for item_leaves in _iter_item_leaves(layout.text, tree) if owners else ():
        paths = set(map(owners.get, chain(*item_leaves.values())))
        if len(paths) == 1 and (path := paths.pop()) is not None:  # Several fields select by meaning.
            for item in _select_unused_items(layout.text, item_leaves, value_lists[path]):
                omitted[layout.passages.find_index(item.start)] = path
    return omitted


def _iter_item_leaves(text: str, tree: ObjectNode) -> Iterator[dict[TextRange, list[Leaf]]]:
    """Yield the items of each bulleted list, each with the leaves that are aligned to it."""
    starts = {leaf: leaf.span.start for leaf in list_leaves(tree) if leaf.span}
    leaves = sorted(starts, key=starts.__getitem__)
    find_position = partial(bisect_left, sorted(starts.values()))
    for items in _iter_bulleted_lists(text):
        yield {item: leaves[find_position(item.start) : find_position(item.end)] for item in items}


def _iter_bulleted_lists(text: str) -> Iterator[list[TextRange]]:
    """Yield the items of each list. A line ends the lists that are indented at least as far as it is."""
    open_lists: dict[int, list[TextRange]] = {}
    for line in _LINE.finditer(text):
        indent, is_item = len(line[1]), bool(line[2]) and not line[3].endswith(":")
        for depth in [depth for depth in open_lists if depth >= indent + is_item]:
            yield open_lists.pop(depth)
        if is_item:
            open_lists.setdefault(indent, []).append(TextRange(*line.span(3)))
    yield from open_lists.values()


def _select_unused_items(
    text: str, item_leaves: dict[TextRange, list[Leaf]], values: list[Leaf]
) -> list[TextRange]:
    """Return the items without leaves, if most others are one of `values` as a whole."""
    contents = {item: text[item.start : item.end] for item in item_leaves}
    used = {contents[item]: leaves[0] for item, leaves in item_leaves.items() if leaves}
    whole_count = sum(map(fills_cell, used.values(), used))
    if whole_count < 2 or 2 * whole_count <= len(used):
        return []
    # An item may repeat another, or have a value that is aligned to a mention outside the list.
    outside = [str(leaf.value).casefold() for leaf in set(values).difference(*item_leaves.values())]
    known, cell_types = set(map(str.casefold, used)), set(map(classify_cell, used)) - {BLANK}

    def is_omitted(content: str) -> bool:
        is_known = content.casefold() in known or any(map(content.casefold().__contains__, outside))
        return not is_known and classify_cell(content) in cell_types and not is_summary_label(content)

    unused = [item for item, content in contents.items() if is_omitted(content)]
    # A value without evidence, such as a paraphrase, is presumably from one of them.
    return unused if len(unused) > sum(leaf.span is None for leaf in values) else []
