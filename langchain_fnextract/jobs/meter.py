"""The reply store that a job gives its extractor, which counts usage and enforces the job's limits."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from weakref import WeakSet

from langchain_core.messages import AIMessage

from ..errors import DocumentError, ModelError
from ..models import ReplyStore, Requester, Usage
from ..models.introspection import describe_endpoint
from .journal import Journal


class JobStoppedError(Exception):
    """Raised instead of sending a request after the job has stopped."""


def validate_max_cost(max_cost: Decimal | float | None, requester: Requester) -> Decimal | None:
    """Return `max_cost` as a decimal. Raise unless it is positive and every model has a price."""
    if max_cost is None:
        return None
    is_number = isinstance(max_cost, Decimal | float | int) and not isinstance(max_cost, bool)
    if not is_number or not math.isfinite(max_cost) or max_cost <= 0:
        raise DocumentError(f"max_cost must be a number of US dollars > 0, got {max_cost!r}.")
    for endpoint in requester.resolve_route().endpoints:
        if endpoint.prices.price_tokens(input_tokens=1) is None:
            raise DocumentError(
                f"No price is known for {describe_endpoint(endpoint.model)}, so --max-cost can't be "
                "enforced. Use --max-tokens, or upgrade genai-prices."
            )
    return Decimal(str(max_cost))


class MeteredStore:
    """A `ReplyStore` that wraps `store`. Each request follows a `get`, so raising there prevents it."""

    def __init__(
        self, store: ReplyStore | None, max_tokens: int | None, max_cost: Decimal | None = None
    ) -> None:
        self.usage = Usage()
        self.reused_count = 0
        self.stop_reason: BaseException | None = None
        self.is_over_budget = False
        self._store = store
        self._max_tokens, self._max_cost = max_tokens, max_cost
        self._counted_keys: set[str] | None = None
        self._discarded_keys: list[str] = []
        self._lock = threading.Lock()
        self._request_threads: WeakSet[threading.Thread] = WeakSet()

    def count_keys_once(self) -> None:
        """Count each reply once from now on, although a batch job's rounds use it repeatedly."""
        self._counted_keys = set()

    def stop_requests(self, reason: BaseException) -> None:
        """Prevent further requests. Only the first `reason` is kept."""
        with self._lock:
            self.stop_reason = self.stop_reason or reason

    def get(self, key: str) -> AIMessage | None:
        with self._stop_on_error():
            reply = self._store.get(key) if self._store else None
        if reply is not None:
            with self._lock:
                self.reused_count += self._mark_counted(key)
            return reply
        if self.stop_reason is None:
            self._check_limits()
        if self.stop_reason:
            raise JobStoppedError
        with self._lock:
            self._request_threads.add(threading.current_thread())
        return None

    def list_request_threads(self) -> list[threading.Thread]:
        """Return the threads that have sent a request, and may still be waiting for its reply."""
        with self._lock:
            return list(self._request_threads)

    def put(self, key: str, reply: AIMessage) -> None:
        with self._lock:
            if self._mark_counted(key):
                self.usage += Usage.from_reply(reply)
        if self._store:
            with self._stop_on_error():
                self._store.put(key, reply)

    def forget(self, key: str) -> None:
        if self._max_tokens is not None or self._max_cost is not None:
            with self._lock:
                self._discarded_keys.append(key)
        elif self._store:
            with self._stop_on_error():
                self._store.forget(key)

    def delete_discarded_replies(self) -> None:
        """Apply the `forget` calls of a run with a budget, unless the budget stopped it.

        Otherwise each resumed run would pay for the same failures first, and might never get past them.
        """
        if self._store and not self.is_over_budget:
            for key in self._discarded_keys:
                self._store.forget(key)

    def _mark_counted(self, key: str) -> bool:
        """Return whether to count the reply for `key`. The caller holds the lock."""
        if self._counted_keys is None:
            return True
        is_new = key not in self._counted_keys
        self._counted_keys.add(key)
        return is_new

    @contextmanager
    def _stop_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.stop_requests(error)
            raise JobStoppedError from error

    def _check_limits(self) -> None:
        """Stop the job if the journal's disk is full, or a budget is used up or can't be enforced."""
        if isinstance(self._store, Journal) and self._store.is_full:
            self.stop_requests(
                DocumentError(f"The disk that holds {self._store.path} is full. Free some space.")
            )
        usage = self.usage
        if self._max_tokens is not None:
            is_unreported = usage.requests and not usage.total_tokens
            self._check_budget(
                "--max-tokens", None if is_unreported else usage.total_tokens, self._max_tokens, ""
            )
        if self._max_cost is not None and usage.requests:
            self._check_budget("--max-cost", usage.cost, self._max_cost, "$")

    def _check_budget(
        self, option: str, spent_amount: Decimal | int | None, limit: Decimal | int, unit: str
    ) -> None:
        if spent_amount is None:
            message = f"The model reports no token usage, so {option} can't be enforced. Omit it."
            self.stop_requests(ModelError(message, fatal=True))
        elif spent_amount >= limit:
            self.is_over_budget = True
            self.stop_requests(ModelError(f"Stopped at the {option} limit of {unit}{limit:,}.", fatal=True))
