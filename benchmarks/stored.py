"""The embedded model with a reply cache in benchmarks/.replies, so that a rerun needs no inference."""

import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from langchain_fnextract import ChatLocal

CACHE_DIRECTORY = Path(__file__).with_name(".replies")
CacheMode = Literal["read_write", "refresh", "read_only"]
T = TypeVar("T")


class SharedClock:
    """Divides elapsed time equally among concurrent requests, so that their durations sum to the total."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._request_count = 0
        self._seconds_per_request = 0.0
        self._last_time = time.perf_counter()

    def add_requests(self, count: int) -> float:
        """Add `count` running requests, and return the time that a request has been charged so far."""
        with self._lock:
            now = time.perf_counter()
            if self._request_count:
                self._seconds_per_request += (now - self._last_time) / self._request_count
            self._last_time = now
            self._request_count += count
            return self._seconds_per_request


_CLOCK = SharedClock()


class StoredLocal(ChatLocal):
    """A `ChatLocal` that caches each reply with its share of the elapsed time.

    With `cache_mode` "refresh" it always runs the model. With "read_only" a cache miss is counted and raised.
    """

    cache_mode: ClassVar[CacheMode] = "read_write"
    cached_seconds: ClassVar[float] = 0.0
    miss_count: ClassVar[int] = 0
    output_token_count: ClassVar[int] = 0

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        turns = [(message.type, message.content, *getattr(message, "tool_calls", ())) for message in messages]
        request = repr((turns, kwargs, self._identifying_params))
        path = CACHE_DIRECTORY / f"{hashlib.sha256(request.encode()).hexdigest()[:32]}.json"
        if path.exists() and self.cache_mode != "refresh":
            entry = json.loads(path.read_bytes())
            StoredLocal.cached_seconds += entry["seconds"]
        elif self.cache_mode == "read_only":
            StoredLocal.miss_count += 1
            raise LookupError(f"cache_mode is 'read_only', and there is no cached reply at {path}.")
        else:
            entry = self._generate_cache_entry(messages, stop, kwargs)
            CACHE_DIRECTORY.mkdir(exist_ok=True)
            path.write_text(json.dumps(entry), "utf-8")
        reply = AIMessage(**entry["message"])
        StoredLocal.output_token_count += reply.usage_metadata["output_tokens"]
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _generate_cache_entry(self, messages, stop, kwargs):
        start_time = _CLOCK.add_requests(1)
        try:
            reply = super()._generate(messages, stop, **kwargs).generations[0].message
        finally:
            seconds = _CLOCK.add_requests(-1) - start_time
        return {"seconds": seconds, "message": reply.model_dump()}


def map_concurrently(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Apply `function` to as many `items` at once as the engine runs, which gives it the best throughput."""
    with ThreadPoolExecutor(ChatLocal().slot_count) as pool:
        return list(pool.map(function, items))


def measure_run(
    function: Callable[[], T], warm_up: Callable[[], object] = lambda: None
) -> tuple[T, float, int]:
    """Return the result of `function`, its seconds including those of cached replies, and its output tokens.

    `warm_up` fills the engine's prefix cache. It is not timed, and not run if every reply is cached.
    """

    def run_in_mode(cache_mode: CacheMode) -> tuple[T, float, int]:
        StoredLocal.cache_mode = cache_mode
        StoredLocal.cached_seconds = 0.0
        StoredLocal.miss_count = StoredLocal.output_token_count = 0
        start_time = time.perf_counter()
        result = function()
        seconds = time.perf_counter() - start_time + StoredLocal.cached_seconds
        return result, seconds, StoredLocal.output_token_count

    try:
        measurement = run_in_mode("read_only")
        if not StoredLocal.miss_count:
            return measurement
    except Exception:  # each library wraps a cache miss in a different exception type
        if not StoredLocal.miss_count:
            raise
    StoredLocal.cache_mode = "refresh"
    warm_up()
    return run_in_mode("read_write")
