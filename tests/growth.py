"""Measures of memory and work that don't depend on the machine's speed."""

import sys
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def measure_peak_memory():
    """Yields an object whose `peak_bytes` is set on exit, to the peak of Python's new allocations."""
    memory = SimpleNamespace(peak_bytes=None)
    tracemalloc.start()
    try:
        yield memory
        memory.peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def count_calls(function):
    """Return the number of function calls and generator steps that `function()` makes in this thread."""
    call_count = 0

    def count_event(frame, event, argument):
        nonlocal call_count
        call_count += event in ("call", "c_call")

    sys.setprofile(count_event)
    try:
        function()
    finally:
        sys.setprofile(None)
    return call_count
