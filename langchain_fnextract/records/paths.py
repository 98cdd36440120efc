"""Paths into a record tree. A step is an object's key or a list's index."""

from functools import lru_cache
from typing import Any

from ..schema import Path


def wrap_in_path(path: Path, value: Any) -> Any:
    """Return the minimal dicts and lists that have `value` at `path`."""
    for step in reversed(path):
        value = [value] * (step + 1) if type(step) is int else {step: value}
    return value


@lru_cache(maxsize=4096)
def to_field_path(path: Path) -> Path:
    """Return `path` with 0 for each index, so that all items of a list have the same one."""
    return tuple(0 if type(step) is int else step for step in path)


def has_index(path: Path) -> bool:
    return int in map(type, path)


def ends_with_index(path: Path) -> bool:
    return bool(path) and type(path[-1]) is int


def truncate_before_index(path: Path) -> Path:
    """Return the path of the outermost list that `path` enters, or `path` if it enters none."""
    return next((path[:depth] for depth, step in enumerate(path) if type(step) is int), path)


def get_record_path(path: Path) -> Path:
    """Return the path of the record that `path` enters, or `path` if it enters no list."""
    return path[: len(truncate_before_index(path)) + 1]
