"""The one retry policy, for requests to models and to toolkits' servers."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

import tenacity

T = TypeVar("T")

INITIAL_DELAY = 0.5
MAX_RETRY_AFTER = 120.0
_MAX_BACKOFF = 30.0


class TransientError(Exception):
    """Raised by an attempt that may be repeated. Once the retries are used up, `error` is raised instead.

    Args:
        error: The failure to report.
        max_retries: How many retries this kind of failure gets.
        retry_after: The delay in seconds that the server asked for, if any.
    """

    def __init__(self, error: Exception, max_retries: int, retry_after: float | None = None) -> None:
        super().__init__(str(error))
        self.error, self.max_retries, self.retry_after = error, max_retries, retry_after


def call_with_retries(
    attempt: Callable[[], T], on_delay: Callable[[Exception, float], None] | None = None
) -> T:
    """Call `attempt` until it raises no `TransientError`. `on_delay` gets each error and its delay."""
    try:
        return attempt()  # tenacity's setup would add a tenth to the CPU time of a successful request
    except TransientError as error:
        first_failures = [error]

    def replay_or_attempt() -> T:
        if first_failures:
            raise first_failures.pop()
        return attempt()

    return tenacity.Retrying(**_build_options(on_delay))(replay_or_attempt)


async def acall_with_retries(
    attempt: Callable[[], Awaitable[T]],
    on_delay: Callable[[Exception, float], None] | None = None,
    *,
    total_timeout: float | None = None,
) -> T:
    """The async form of `call_with_retries`. `attempt` must be a coroutine function.

    `total_timeout` limits all attempts and delays together, in seconds. If it expires during an attempt,
    `TimeoutError` is raised. If a delay would exceed it, the last error is raised without waiting.
    """
    options = _build_options(on_delay)
    if total_timeout is not None:
        options["stop"] = tenacity.stop_any(options["stop"], tenacity.stop_before_delay(total_timeout))
    async with asyncio.timeout(total_timeout):
        return await tenacity.AsyncRetrying(**options)(attempt)


def parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the delay in seconds from `Retry-After-Ms` or `Retry-After`, which may be a date."""
    for name, seconds_per_unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = (headers.get(name) or "").strip()
        if value.replace(".", "", 1).isdecimal():
            return float(value) * seconds_per_unit
    if date := parsedate_tz(headers.get("retry-after") or ""):
        return max(0.0, mktime_tz(date) - time.time())
    return None


def _build_options(on_delay: Callable[[Exception, float], None] | None) -> dict[str, Any]:
    def report_delay(state: tenacity.RetryCallState) -> None:
        if on_delay:
            on_delay(_get_failure(state).error, state.upcoming_sleep)

    return {
        "retry": tenacity.retry_if_exception_type(TransientError),
        "stop": _should_stop,
        "wait": _compute_delay,
        "before_sleep": report_delay,
        "retry_error_callback": _raise_final_error,
    }


def _get_failure(state: tenacity.RetryCallState) -> TransientError:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, TransientError)
    return failure


def _should_stop(state: tenacity.RetryCallState) -> bool:
    failure = _get_failure(state)
    return state.attempt_number > failure.max_retries or (failure.retry_after or 0) > MAX_RETRY_AFTER


def _compute_delay(state: tenacity.RetryCallState) -> float:
    """Return the delay that the server asked for, or else an exponential backoff with jitter."""
    if (retry_after := _get_failure(state).retry_after) is not None:
        return retry_after
    backoff = min(INITIAL_DELAY * 2.0 ** (state.attempt_number - 1), _MAX_BACKOFF)
    return backoff * random.uniform(0.75, 1.0)


def _raise_final_error(state: tenacity.RetryCallState) -> None:
    failure = _get_failure(state)
    raise failure.error from failure.__cause__
