"""The event loop, URL helpers and error classification that the HTTP toolkits share.

Requests are coroutines that run on one background loop. That gives sync callers a total timeout, works
inside Jupyter, and lets one connection pool serve every thread and every other loop.
"""

import asyncio
import functools
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar
from urllib.parse import urlsplit

T = TypeVar("T")

_loop_lock = threading.Lock()


@functools.cache
def _start_loop(pid: int) -> asyncio.AbstractEventLoop:
    """Start one loop for each `pid`, because a forked child inherits the loop but not its thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"fnextract-http-{pid}", daemon=True).start()
    return loop


def _get_loop() -> asyncio.AbstractEventLoop:
    with _loop_lock:
        return _start_loop(os.getpid())


def run_on_http_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on the background loop, and block until it returns."""
    future = asyncio.run_coroutine_threadsafe(coroutine, _get_loop())
    try:
        return future.result()
    finally:
        future.cancel()  # KeyboardInterrupt cancels the request too.


async def arun_on_http_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, _get_loop()))


def is_http_url(url: str) -> bool:
    try:
        url_parts = urlsplit(url)
        return url_parts.scheme in ("http", "https") and bool(url_parts.hostname) and url_parts.port != 0
    except ValueError:
        return False


def get_host(url: str) -> str:
    """Return the host and port of `url`. Its user name, path and query may contain secrets."""
    return urlsplit(url).netloc.rpartition("@")[2]


def is_transient_status(status_code: int) -> bool:
    return status_code in (408, 429) or (status_code >= 500 and status_code not in (501, 505))
