"""Copies of nested containers, for code that may mutate them, such as a tool or Pydantic."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

Converters = Mapping[type, Callable[[Any], Any]]

_CONTAINER_TYPES = frozenset({dict, list, tuple, set, OrderedDict, defaultdict, Counter})


def copy_containers(value: Any, converters: Converters | None = None) -> Any:
    """Return `value` with its standard containers copied.

    Other objects are shared, unless `converters` has a function for their exact type.
    """
    try:
        return _copy_value(value, {}, converters or {})
    except RecursionError:
        return value


def _copy_value(value: Any, copies: dict[int, Any], converters: Converters) -> Any:
    """Copy each container once, since they may be shared or cyclic. `copies` holds those done, by id."""
    value_type = type(value)
    if value_type not in _CONTAINER_TYPES and value_type not in converters:
        return value
    if id(value) in copies:
        return copies[id(value)]
    if value_type in converters:
        return copies.setdefault(id(value), converters[value_type](value))
    if value_type is tuple:
        return copies.setdefault(id(value), tuple(_copy_value(item, copies, converters) for item in value))
    copy = copies[id(value)] = value.copy()
    if value_type is not set:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            copy[key] = _copy_value(item, copies, converters)
    return copy
