"""Detects the functions that must run on their caller's thread, one at a time.

pyplot and turtle draw on one global figure, GUI toolkits need the main thread, and a SQLite connection
works only on the thread that created it. Run concurrently, such functions crash or share a figure.
"""

import functools
import inspect
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

from ..concurrency import start_thread

_THREAD_BOUND_MODULES = ("matplotlib.pyplot", "pylab", "seaborn", "turtle", "tkinter")
_THREAD_BOUND_TYPE_MODULES = ("sqlite3", "matplotlib.axes", "matplotlib.figure", "tkinter", "turtle")
_MAX_REFERENCE_DEPTH = 3


def is_thread_bound(value: Any) -> bool:
    """Return whether `value`, or anything that it refers to, uses a thread-bound library."""
    return any(True for _ in _iter_bound_values(value, _MAX_REFERENCE_DEPTH))


def can_change_thread(value: Any) -> bool:
    """Return whether all that binds `value` is SQLite connections opened with `check_same_thread=False`."""
    for bound_value in _iter_bound_values(value, _MAX_REFERENCE_DEPTH):
        connection = bound_value.connection if isinstance(bound_value, sqlite3.Cursor) else bound_value
        # A connection doesn't expose that option, but raises on another thread without it.
        if not isinstance(connection, sqlite3.Connection) or start_thread(connection.cursor).exception():
            return False
    return True


def _iter_bound_values(value: Any, depth: int) -> Iterator[Any]:
    """Yield the thread-bound objects that are up to `depth` references away from `value`."""
    if _is_bound_value(value):
        yield value
    elif depth > 0:
        for reference in _iter_references(value):
            yield from _iter_bound_values(reference, depth - 1)


def _is_bound_value(value: Any) -> bool:
    if inspect.ismodule(value):
        return value.__name__.startswith(_THREAD_BOUND_MODULES)
    if not inspect.isfunction(value):
        return str(type(value).__module__).startswith(_THREAD_BOUND_TYPE_MODULES)
    if (value.__module__ or "").startswith(_THREAD_BOUND_MODULES):
        return True
    return not _collect_names(value.__code__).isdisjoint((*_THREAD_BOUND_MODULES, "pyplot"))


def _collect_names(code: CodeType) -> set[str]:
    """Return the global, attribute and imported names in `code` and its nested functions."""
    nested_names = (_collect_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*nested_names)


def _iter_references(value: Any) -> Iterator[Any]:
    """Yield the objects that calling `value` can use: arguments, attributes, globals and closures."""
    if isinstance(value, functools.partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif inspect.ismethod(value):
        yield from (value.__func__, *getattr(value.__self__, "__dict__", {}).values())
    elif inspect.isfunction(value):
        yield from (value.__globals__.get(name) for name in _collect_names(value.__code__))
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                yield cell.cell_contents
    elif callable(value) and not isinstance(value, type):
        yield from (type(value).__call__, *getattr(value, "__dict__", {}).values())
