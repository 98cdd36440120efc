"""Compares two JSON values of one schema, after pairing the records of their lists."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..records.paths import to_field_path
from ..records.tree import iter_leaves
from ..schema import Path
from .record_matching import match_records


class ValuePair(NamedTuple):
    """Two scalars at one field, or a list item that only one side has. An absent value is None."""

    path: Path
    """The path in the first value. For an item that only the second has, the path of the list."""
    other_path: Path
    value: Any
    other_value: Any
    is_equal: bool
    is_unpaired_item: bool = False


def compare_values(value: Any, other: Any, path: Path = (), other_path: Path = ()) -> Iterator[ValuePair]:
    """Yield the pairs of values that either side has. Strings are compared without case or white space."""
    types = {type(item) for item in (value, other) if item is not None}
    if types == {dict}:
        value, other = value or {}, other or {}
        for key in value | other:
            yield from compare_values(value.get(key), other.get(key), (*path, key), (*other_path, key))
    elif types == {list}:
        yield from _compare_lists(value or [], other or [], path, other_path)
    elif types & {dict, list}:
        yield ValuePair(path, other_path, value, other, is_equal=False)
    elif (normalized := (_normalize_scalar(value), _normalize_scalar(other))) != (None, None):
        yield ValuePair(path, other_path, value, other, normalized[0] == normalized[1])


def _compare_lists(
    items: list[Any], other_items: list[Any], path: Path, other_path: Path
) -> Iterator[ValuePair]:
    facts, other_facts = _index_facts(items), _index_facts(other_items)
    # Each pair shares a value. The most alike are paired first.
    pairs = dict(match_records(facts, other_facts, min_shared_fraction=0.25))
    for index in facts:
        if (other_index := pairs.get(index)) is None:
            yield ValuePair((*path, index), other_path, items[index], None, False, True)
        else:
            paths = (*path, index), (*other_path, other_index)
            yield from compare_values(items[index], other_items[other_index], *paths)
    for other_index in sorted(other_facts.keys() - pairs.values()):
        yield ValuePair(path, (*other_path, other_index), None, other_items[other_index], False, True)


def _index_facts(items: list[Any]) -> dict[int, frozenset[tuple[Path, Any]]]:
    """Return each non-empty item's normalized values by field, whatever the order of its inner lists."""
    facts_by_index = {}
    for index, item in enumerate(items):
        facts = [(to_field_path(path), _normalize_scalar(value)) for path, value in iter_leaves(item)]
        if filled := frozenset(fact for fact in facts if fact[1] is not None):
            facts_by_index[index] = filled
    return facts_by_index


def _normalize_scalar(value: Any) -> Any:
    """Return a string without case or white space, or None if that leaves nothing. Other values stay."""
    return ("".join(value.casefold().split()) or None) if isinstance(value, str) else value
