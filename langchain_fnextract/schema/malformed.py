"""A stand-in for a value that a reply's syntax allows and JSON does not, such as NaN or a repeated key."""

from collections.abc import Iterator
from typing import Any

from ..errors import truncate_repr
from .issues import Path


class MalformedValue(str):
    """The text of such a value. `Schema.check` reports `reason` at its path, so only its record fails."""

    reason: str


def build_malformed_value(text: str, reason: str) -> MalformedValue:
    value = MalformedValue(text)
    value.reason = reason
    return value


def build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict, in which a key with conflicting values has a `MalformedValue`."""
    record = dict(pairs)
    if len(record) < len(pairs):
        first_values: dict[str, Any] = {}
        for key, value in pairs:
            if first_values.setdefault(key, value) != value:
                record[key] = build_malformed_value(
                    f"{truncate_repr(first_values[key])} and {truncate_repr(value)}",
                    f"{truncate_repr(key)} is given twice. Give it once",
                )
    return record


def find_malformed_values(value: Any, path: Path = ()) -> Iterator[tuple[Path, MalformedValue]]:
    """Yield each `MalformedValue` in nested dicts and lists, with its path."""
    if type(value) is MalformedValue:
        yield path, value
    elif type(value) in (dict, list):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            if type(item) in (dict, list, MalformedValue):
                yield from find_malformed_values(item, (*path, key))
