"""A thread pool that yields results in input order."""

import contextvars
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Later items proceed while one waits for a retry, up to this limit, which bounds memory.
_MAX_PENDING_PER_WORKER = 16


class OrderedPool(Generic[T, R]):
    """Applies `function` on daemon threads, so that a hung request can't block interpreter exit."""

    def __init__(self, function: Callable[[T], R], worker_count: int) -> None:
        self._function = function
        self._worker_count = worker_count
        self._queue: queue.SimpleQueue[tuple[T, Future[R]] | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._pending: deque[Future[R]] = deque()
        self._first_error: Future[R] = Future()
        self._is_closed = False

    def map(self, items: Iterable[T]) -> Iterator[R]:
        """Yield each item's result in order. After the finished results, raise any item's exception."""
        futures = self._pending
        for item in items:
            if len(self._threads) < self._worker_count:
                context = contextvars.copy_context()
                thread = threading.Thread(target=context.run, args=(self._run_worker,), daemon=True)
                thread.start()
                self._threads.append(thread)
            futures.append(Future())
            self._queue.put((item, futures[-1]))
            while futures and (
                futures[0].done() or len(futures) >= self._worker_count * _MAX_PENDING_PER_WORKER
            ):
                yield self._pop_result()
        while futures:
            yield self._pop_result()

    def close(self, timeout: float | None, child_threads: Iterable[threading.Thread] = ()) -> None:
        """Start no more items, and wait up to `timeout` seconds for the workers and `child_threads`."""
        self._is_closed = True
        for _ in self._threads:
            self._queue.put(None)
        deadline = None if timeout is None else time.monotonic() + timeout
        for thread in [*self._threads, *child_threads]:
            thread.join(None if deadline is None else max(deadline - time.monotonic(), 0))

    def iter_finished(self) -> Iterator[R]:
        """Yield the next results in order, up to the first that is unfinished or failed."""
        while self.has_finished_result():
            yield self._pop_result()

    def has_finished_result(self) -> bool:
        """Return whether the next result in order is available without waiting."""
        return bool(self._pending) and self._pending[0].done() and not self._pending[0].exception()

    def _pop_result(self) -> R:
        oldest_future = self._pending[0]
        if not oldest_future.done():
            wait([oldest_future, self._first_error], return_when=FIRST_COMPLETED)
        result = (oldest_future if oldest_future.done() else self._first_error).result()
        self._pending.popleft()
        return result

    def _run_worker(self) -> None:
        while (entry := self._queue.get()) and not self._is_closed:
            item, future = entry
            try:
                future.set_result(self._function(item))
            except BaseException as error:
                self._is_closed = True
                future.set_exception(error)
                with suppress(InvalidStateError):
                    self._first_error.set_exception(error)
