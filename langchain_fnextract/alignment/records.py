"""Grouping of a tree's values into records, whose values are expected near each other in the text."""

from collections.abc import Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

from .mentions import Value

Path = tuple[str | int, ...]

# A short list of scalars, such as tags, helps to align its record. A longer list is aligned separately.
_MAX_INLINE_LIST_LENGTH = 8
_NON_STRING_TYPES = (int, float, Decimal, date, time)


class Record(NamedTuple):
    """`values[i]` is at `paths[i]`. Nested objects are flattened, and `child_lists` has nested records."""

    paths: list[Path]
    values: list[Value]
    child_lists: list[list["Record"]]

    def select_fields(self, indexes: list[int]) -> "Record":
        """Return a copy with only the fields at `indexes`, in that order."""
        return Record([self.paths[i] for i in indexes], [self.values[i] for i in indexes], self.child_lists)


def to_searchable_value(leaf: object) -> Value | None:
    """Return the value to search for, or None unless `leaf` is a non-blank string, number, date or time."""
    if isinstance(leaf, Enum):
        leaf = leaf.value
    if isinstance(leaf, str):
        return leaf if leaf.strip() else None
    if isinstance(leaf, Decimal) and leaf.is_snan():  # It can't be hashed.
        return None
    return leaf if isinstance(leaf, _NON_STRING_TYPES) and not isinstance(leaf, bool) else None


def strip_indexes(path: Path) -> Path:
    """Return the path of a field, which all the records of a list share."""
    return tuple([key for key in path if isinstance(key, str)])


def collect_records(tree: Any) -> list[Record]:
    """Return every record in `tree`, with the root first."""
    records = [Record([], [], [])]
    _add_node(records[0], tree, (), records)
    return records


def _add_node(record: Record, node: Any, path: Path, records: list[Record]) -> None:
    """Add the values under `node` to `record`, and the records under it to `records`."""
    if type(node) is dict or isinstance(node, Mapping):
        for key, child in node.items():
            child_type = type(child)
            if child_type is int or child_type is float or (child_type is str and child.strip()):  # fast path
                record.paths.append((*path, key))
                record.values.append(child)
            elif child is not None:
                _add_node(record, child, (*path, key), records)
    elif isinstance(node, list | tuple):
        _add_list(record, node, path, records)
    elif (value := to_searchable_value(node)) is not None:
        record.paths.append(path)
        record.values.append(value)


def _add_list(record: Record, items: Sequence[Any], path: Path, records: list[Record]) -> None:
    """Add `items` as fields of `record` if they are a few scalars, and otherwise as its child records."""
    is_inline = (
        record is not records[0]
        and len(items) <= _MAX_INLINE_LIST_LENGTH
        and not any(isinstance(item, Mapping | list | tuple) for item in items)
    )
    owners = [record if is_inline else Record([], [], []) for _ in items]
    if owners and not is_inline:
        record.child_lists.append(owners)
        records += owners
    for index, item in enumerate(items):
        _add_node(owners[index], item, (*path, index), records)
