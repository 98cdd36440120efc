"""Threads, the bridge from sync to async code, and cancellation across threads."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

T = TypeVar("T")

_events: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancellation_events", default=())


def get_cancellation_events() -> tuple[threading.Event, ...]:
    """Return the events that cancel a request made in the current context."""
    return _events.get()


@contextmanager
def cancel_on(event: threading.Event) -> Iterator[None]:
    """Stop the requests made in this context once `event` is set."""
    token = _events.set((*_events.get(), event))
    try:
        yield
    finally:
        _events.reset(token)


def run_interruptibly(function: Callable[[], T]) -> T:
    """Call `function`, which waits for a thread pool, and cancel its requests on an interrupt."""
    cancelled = threading.Event()
    try:
        with cancel_on(cancelled):
            return start_thread(function).result()
    finally:
        cancelled.set()


def start_thread(function: Callable[[], T]) -> Future[T]:
    """Call `function` in this context on a daemon thread, which can't hold up the exit or a pool."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run_function], daemon=True).start()
    return future


async def run_cpu_work(function: Callable[..., T], *args: Any, in_thread: bool) -> T:
    """Call `function`, on a worker thread if it could block the event loop for long."""
    if in_thread:
        return await asyncio.to_thread(function, *args)
    return function(*args)


def run_awaitable(awaitable: Awaitable[T]) -> T:
    """Wait for `awaitable` from sync code. It uses another thread if this one has a loop, as in Jupyter."""

    async def await_result() -> T:
        return await awaitable

    def run_on_new_loop() -> T:
        # Unlike `asyncio.run`, this leaves the thread's current event loop set.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(await_result())

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return start_thread(run_on_new_loop).result()
    return run_on_new_loop()
