"""A limit on concurrent requests that threads and event loops share."""

import asyncio
import threading
from collections import deque
from concurrent.futures import Future


class ConcurrencyLimiter:
    """A first-in, first-out semaphore, for both `with` and `async with`."""

    def __init__(self, limit: int) -> None:
        self._free_count = limit
        self._waiters: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        if waiter := self._request_slot():
            try:
                waiter.result()
            except BaseException:
                self._cancel_waiter(waiter)
                raise

    async def __aenter__(self) -> None:
        if waiter := self._request_slot():
            try:
                await asyncio.wrap_future(waiter)
            except BaseException:
                self._cancel_waiter(waiter)
                raise

    def __exit__(self, *_: object) -> None:
        with self._lock:
            while self._waiters:
                waiter = self._waiters.popleft()
                if waiter.set_running_or_notify_cancel():
                    waiter.set_result(None)
                    return
            self._free_count += 1

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def _request_slot(self) -> Future[None] | None:
        """Take a permit and return None, or else return a future that completes when one is granted."""
        with self._lock:
            if self._free_count:
                self._free_count -= 1
                return None
            self._waiters.append(Future())
            return self._waiters[-1]

    def _cancel_waiter(self, waiter: Future[None]) -> None:
        if not waiter.cancel():  # its permit was granted meanwhile
            self.__exit__()
