"""JSON pointers into a result's data."""

from collections.abc import Iterator
from typing import Any

MISSING: Any = object()


def split_pointer(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def join_pointer(pointer: str, step: str | int) -> str:
    return f"{pointer}/{str(step).replace('~', '~0').replace('/', '~1')}"


def resolve_pointer(value: Any, pointer: str) -> Any:
    """Return the part of the JSON `value` at `pointer`, or `MISSING`."""
    for step in split_pointer(pointer):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return MISSING
    return value


def iter_prefixes(pointer: str) -> Iterator[str]:
    """Yield `pointer`, then each of its ancestors up to the root."""
    while pointer:
        yield pointer
        pointer = pointer.rpartition("/")[0]
    yield ""


def describe_warning(pointer: str, reason: str, parent_pointer: str = "") -> str:
    """Return `reason` after the dotted name of `pointer` below `parent_pointer`, as in `lines.0.price`."""
    name = ".".join(split_pointer(pointer.removeprefix(parent_pointer)))
    return f"{name}: {reason}" if name else reason


def find_records(data: Any) -> list[tuple[str, Any]]:
    """Return each record's pointer and value: the objects in the outermost lists, or a non-empty root."""
    records = _find_list_items(data, "")
    if records or not isinstance(data, dict):
        return records
    return [("", data)] if any(value not in (None, [], {}) for value in data.values()) else []


def _find_list_items(value: Any, pointer: str) -> list[tuple[str, Any]]:
    """Return every item of a root list, or else the objects in the outermost lists below `value`."""
    items = []
    if isinstance(value, list):
        for index, item in enumerate(value):
            if not pointer or isinstance(item, dict):
                items.append((f"{pointer}/{index}", item))
    elif isinstance(value, dict):
        for key, child in value.items():
            if isinstance(child, list | dict):
                items += _find_list_items(child, join_pointer(pointer, key))
    return items
