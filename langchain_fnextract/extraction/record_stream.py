"""Selects the records that `iter_records` yields, each once, while a document is being extracted."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr

from ..records.paths import wrap_in_path
from ..records.spans import get_extent, sort_records
from ..records.tree import ListNode, ObjectNode, iter_outer_lists, to_json_value
from ..results import Extraction
from ..results.pointers import find_records
from ..schema import Path, Schema, get_node
from ..schema.nodes import Node, get_branches, resolve_reference


class RecordStream:
    def __init__(self, schema: Schema, root: Node, *, recovers_rows: bool) -> None:
        self._schema, self._root, self._recovers_rows = schema, root, recovers_rows
        self._next_indexes: dict[Path, int] = {}
        self._yielded_counts: Counter[Hashable] = Counter()

    def iter_finished_records(self, tree: ObjectNode, pending_offset: int) -> Iterator[Any]:
        """Yield the new typed records that end before `pending_offset`, which no later chunk can change."""
        for path, items in iter_outer_lists(tree):
            if items and not isinstance(items[0], dict | list):  # its repeats are removed at the end
                continue
            if self._recovers_rows and _has_inner_records(self._root, (*path, 0)):
                continue  # A recovered row may join any of these records.
            start = end = self._next_indexes.get(path, 0)
            # The next chunk may continue the last record.
            while end < len(items) - 1 and (get_extent(items[end]) or (0, 0))[1] <= pending_offset:
                end += 1
            if end == start:
                continue
            self._next_indexes[path] = end
            value = wrap_in_path(path, to_json_value(sort_records(ListNode(items[start:end]))))
            records = list(_iter_typed_records(self._schema.validate_partial(value)))
            if len(records) == end - start:  # otherwise they validate only with the rest of their object
                self._yielded_counts.update(map(_compute_key, records))
                yield from records

    def iter_remaining_records(self, result: Extraction[Any]) -> Iterator[Any]:
        """Yield the records of `result` not yet yielded. A schema without a list has one record."""
        if [pointer for pointer, _ in find_records(result.dumped)[:1]] == [""]:
            yield result.data
        for record in _iter_typed_records(result.data):
            key = _compute_key(record)
            self._yielded_counts[key] -= 1
            if self._yielded_counts[key] < 0:
                yield record


def _has_inner_records(root: Node, path: Path) -> bool:
    """Return whether the schema's object at `path` has a list of objects, in itself or a nested object."""
    paths, seen_keys = [path], set()
    while paths:
        path = paths.pop()
        if (keys := _list_keys(root, path)) not in seen_keys:  # A schema may be recursive.
            seen_keys.add(keys)
            if any(_list_keys(root, (*path, key, 0)) for key in keys):
                return True
            paths += [(*path, key) for key in keys]
    return False


def _list_keys(root: Node, path: Path) -> tuple[str, ...]:
    """Return the property names of the subschema at `path`, or of every branch of a union."""
    node = get_node(root, path)
    branches = [resolve_reference(branch, root) for branch in [node, *get_branches(node)]]
    return tuple(key for branch in branches for key in branch.get("properties", ()))


def _compute_key(value: Any) -> Hashable:
    """Return a key that is equal for two validations of one record, whatever a default factory returns."""
    if isinstance(value, BaseModel):
        value = {name: item for name, item in value if name in value.model_fields_set}
    elif is_dataclass(value):
        value = {
            field.name: item
            for field in fields(value)
            if isinstance(item := getattr(value, field.name, None), list | dict)
            or field.default_factory is MISSING
        }
    if isinstance(value, dict):
        return tuple((key, _compute_key(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_compute_key, value))
    return repr(value.get_secret_value() if isinstance(value, Secret | SecretStr | SecretBytes) else value)


def _iter_typed_records(typed_value: Any, *, is_root: bool = True) -> Iterator[Any]:
    """Yield the objects in the outermost lists, as `Extraction.records` finds them in JSON."""
    if isinstance(typed_value, RootModel):
        yield from _iter_typed_records(typed_value.root, is_root=is_root)
    elif isinstance(typed_value, list | tuple | set | frozenset):
        yield from (item for item in typed_value if is_root or _get_field_values(item) is not None)
    else:
        for field_value in _get_field_values(typed_value) or ():
            yield from _iter_typed_records(field_value, is_root=False)


def _get_field_values(typed_value: Any) -> list[Any] | None:
    if isinstance(typed_value, BaseModel | dict):
        return list(dict(typed_value).values())
    if is_dataclass(typed_value):
        return [getattr(typed_value, field.name, None) for field in fields(typed_value)]
    return None
