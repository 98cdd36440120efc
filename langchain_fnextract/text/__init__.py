"""Parsers for numbers, dates and sentences, Unicode normalization, and keyword ranking."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

# A parsed value with its start and end offsets. It is a plain tuple because a text can have millions.
Match = tuple[T, int, int]
Ranges = list[tuple[int, int]]


def group_by_value(matches: Iterable[Match[T]]) -> dict[T, Ranges]:
    """Return the start and end offsets of `matches` by value."""
    ranges: dict[T, Ranges] = {}
    for value, start, end in matches:
        ranges.setdefault(value, []).append((start, end))
    return ranges
