"""Checks nested records: that an inner record is in its parent's text, and that no object is missing."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile

from ..alignment import find_mentions
from ..records.spans import find_anchors
from ..records.tree import get_subtree, to_hashable
from ..schema import Path
from .aligned_records import AlignedRecord, FieldKey, find_value_passages
from .layout import Layout, find_majority
from .passages import select_filled_cells

_MAX_LABEL_LENGTH = 60
_LABEL = re.compile(r"(?<!\w)[^\W\d_]{2}.*", re.DOTALL)
_FIRST_CELL = re.compile(r"[^\n|\t]{0,200}")


def find_misplaced_records(layout: Layout, path: Path) -> Iterator[tuple[AlignedRecord, FieldKey, str]]:
    """Yield each record of the inner list at `path` whose row is in the section of another parent."""
    depth = max((depth for depth, step in enumerate(path) if step == 0), default=0)
    parents = layout.records.get(path[:depth], [])
    if 0 not in path or len(parents) < 2:
        return
    rows = {id(record.node): record for record in layout.records[path] if layout.get_block(record)}
    children = {
        parent: [rows[id(node)] for node in nodes if id(node) in rows]
        for parent in parents
        if isinstance(nodes := get_subtree(parent.node, path[depth + 1 :]) or [], list)
    }
    for record in _Sections(layout, children).iter_misplaced_records():
        yield record, (), "The record may belong to another parent, since it is in that one's text."


class _Sections:
    """The text from each parent's anchor to the next. An anchor is a value such as an invoice's number."""

    def __init__(self, layout: Layout, children: dict[AlignedRecord, list[AlignedRecord]]) -> None:
        self._passages, self._children = layout.passages, children
        row_indexes = {record.passage_index for records in children.values() for record in records}
        candidates: defaultdict[FieldKey, dict[AlignedRecord, int]] = defaultdict(dict)
        for parent in children:
            for key, index in find_value_passages(parent, layout.passages).items():
                if index not in row_indexes:
                    candidates[key][parent] = index
        self._key: FieldKey = max(
            candidates,
            key=lambda key: len({parent.leaves[key].value for parent in candidates[key]}),
            default=(),
        )
        self._anchors = candidates[self._key]
        self._indexes = sorted(set(self._anchors.values()))

    def iter_misplaced_records(self) -> Iterator[AlignedRecord]:
        """Yield the records outside their parent's section, if nearly all others are inside theirs."""
        distances = {
            (parent, record): self._find_section(record.passage_index) - self._find_section(index)
            for parent, index in self._anchors.items()
            for record in self._children[parent]
        }
        # It is 0 if the anchors are above their rows, and -1 if they are below.
        usual_distance = find_majority(Counter(distances.values())) if distances else None
        for (parent, record), distance in distances.items() if usual_distance in (0, -1) else ():
            if distance != usual_distance:
                section = self._find_section(record.passage_index)
                if not self._may_belong(parent, record, section, section - distance + (usual_distance or 0)):
                    yield record

    def _may_belong(
        self, parent: AlignedRecord, record: AlignedRecord, section: int, own_section: int
    ) -> bool:
        """Return whether `section` names `parent` again, or `own_section` has an unused equal row."""
        if find_mentions(self._get_text(section), parent.leaves[self._key].value):
            return True
        text, value = self._get_text(own_section), to_hashable(record.node)
        count = sum(to_hashable(sibling.node) == value for sibling in self._children[parent])
        return all(len(find_mentions(text, leaf.value)) >= count for leaf in find_anchors(record.node))

    def _find_section(self, index: int | None) -> int:
        return bisect_right(self._indexes, index or 0)

    def _get_text(self, section: int) -> str:
        """Return the text between two anchors, without their passages."""
        start = self._passages.ends[self._indexes[section - 1]] if section else 0
        end = self._passages.starts[self._indexes[section]] if section < len(self._indexes) else None
        return self._passages.text[start:end]


def find_omitted_objects(
    layout: Layout, records: list[AlignedRecord]
) -> Iterator[tuple[AlignedRecord, FieldKey, str]]:
    """Yield each record that lacks a nested object, although its text has the label that others have."""
    keys: defaultdict[Path, dict[AlignedRecord, list[FieldKey]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        for key in record.leaves:
            for length in range(1, 0 if isinstance(key, str) else len(key)):
                keys[tuple(key[:length])][record].append(key)
    for path, objects in keys.items():
        if 1 < len(objects) < len(records):
            for record, start, end in _ObjectLabels(layout, records, objects).iter_unused_labels():
                yield record, path, f"The object is missing. Its label is at characters {start} to {end}."


class _ObjectLabels:
    """The text that precedes one nested object in each record. `objects` has the keys of its leaves."""

    def __init__(
        self, layout: Layout, records: list[AlignedRecord], objects: dict[AlignedRecord, list[FieldKey]]
    ) -> None:
        self._passages, self._text, self._objects = layout.passages, layout.text, objects
        self._owners: dict[int, AlignedRecord] = {}
        for record in records:
            excluded = {record.leaves[key] for key in objects.get(record, ())}
            self._owners |= {
                leaf.span.start: record for leaf in find_anchors(record.node) if leaf not in excluded
            }
        self._starts = sorted(self._owners)
        self._offsets = self._find_offsets()

    def _find_offsets(self) -> dict[AlignedRecord, int]:
        """Return the start of each object's usual first value. A span that another field has is ignored."""
        starts: defaultdict[AlignedRecord, dict[FieldKey, int]] = defaultdict(dict)
        for record, keys in self._objects.items():
            for key in keys:
                leaf = record.leaves[key]
                if leaf.span and not leaf.has_weak_span and leaf.span.start not in self._owners:
                    starts[record][key] = leaf.span.start
        first_keys = Counter(min(offsets, key=offsets.__getitem__) for offsets in starts.values())
        key = max(first_keys, key=first_keys.__getitem__, default=())
        return {record: offsets[key] for record, offsets in starts.items() if key in offsets}

    def iter_unused_labels(self) -> Iterator[tuple[AlignedRecord, int, int]]:
        """Yield each label that gave no object, with the record that is as near as the others are."""
        labels = self._find_labels()
        contents = {end: _FIRST_CELL.findall(self._text, end, end + 200)[0].strip() for end in labels}
        used_starts = set(self._offsets.values())
        unused = {end: contents[end] for end in labels.keys() - used_starts - self._owners.keys()}
        for step in (-1, 0):
            neighbors = {
                record: self._find_neighbor(offset, step) for record, offset in self._offsets.items()
            }
            distances = [distance for record, (owner, distance) in neighbors.items() if owner is record]
            if 2 * len(distances) > len(neighbors):
                for end in select_filled_cells(
                    unused, {contents[end] for end in used_starts & labels.keys()}
                ):
                    record, distance = self._find_neighbor(end, step)
                    if record and record not in self._objects and distance <= max(distances):
                        yield record, labels[end], end
                return

    def _find_labels(self) -> dict[int, int]:
        """Return the start of each occurrence of the words that precede all the objects, by its end."""
        starts = set(self._offsets.values())
        prefixes = list(map(self._get_prefix, starts))
        label = _LABEL.search(_find_common_suffix(prefixes)) if len(starts) > 1 else None
        matches = re.finditer(re.escape(label[0]), self._text) if label else ()
        return {match.end(): match.start() for match in matches}

    def _get_prefix(self, offset: int) -> str:
        """Return the text before `offset`, back to the passage of the previous value if that is another."""
        start = max(offset - _MAX_LABEL_LENGTH, 0)
        if position := bisect_left(self._starts, offset):
            end = self._passages.ends[self._passages.find_index(self._starts[position - 1])]
            start = max(start, end) if end <= offset else start
        return self._text[start:offset]

    def _find_neighbor(self, offset: int, step: int) -> tuple[AlignedRecord | None, int]:
        """Return the record of the previous (`step` -1) or next (0) value, and its distance in passages."""
        position = bisect_left(self._starts, offset) + step
        if not 0 <= position < len(self._starts):
            return None, 0
        start = self._starts[position]
        return self._owners[start], abs(self._passages.find_index(start) - self._passages.find_index(offset))


def _find_common_suffix(texts: list[str]) -> str:
    characters = zip(*map(reversed, texts), strict=False)
    return "".join(group[0] for group in takewhile(lambda group: len(set(group)) == 1, characters))[::-1]
