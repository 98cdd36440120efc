"""The effects of one run: approve a call, start it, and wait for the next to finish."""

import asyncio
import concurrent.futures
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig

from ..concurrency import run_awaitable, start_thread
from ..containers import copy_containers
from ..errors import ToolError
from ..models import Effect
from ..results.outcome import Call
from ..tools.function_tool import ValidatedArgs
from ..tools.iterators import ItemCollector
from ..tools.registry import RegisteredTool
from ..tools.thread_affinity import can_change_thread
from .state import CallRecord

CallPredicate = Callable[[Call], bool | Awaitable[bool]]

_thread_bound_lock = threading.RLock()


class CallTimeoutError(ToolError):
    """A call exceeded `tool_timeout`."""


class FinishedCall(NamedTuple):
    call_id: int
    result: Any
    error: BaseException | None


class _ToolCall(NamedTuple):
    tool: RegisteredTool
    args: dict[str, Any]
    id: str
    config: RunnableConfig
    injected: Mapping[str, Any] | None


class CallRunner:
    """Owns the threads and tasks of a run, which are all that its state can't hold."""

    def __init__(
        self,
        approver: CallPredicate | None,
        interrupt_on: CallPredicate | None,
        timeout: float | None,
        config: RunnableConfig,
    ) -> None:
        self.approver, self.interrupt_on = approver, interrupt_on
        self.timeout, self._config = timeout, config
        self.validated_args: dict[int, ValidatedArgs] = {}
        """The arguments that this process has validated, by call id, so that validators run once."""
        self._running: dict[Any, tuple[int, float]] = {}
        """Each call's id and start time, oldest first, by its thread's or its event loop's future."""

    def approve_call(self, call: Call) -> Effect:
        """Return the effect that gives whether `call` may run. Only `True` approves, since "no" is truthy."""
        return _evaluate_predicate(self.approver, call, lambda decision: decision is True)

    def check_interrupt(self, call: Call) -> Effect:
        """Return the effect that gives whether `call` must wait for a decision."""
        return _evaluate_predicate(self.interrupt_on, call, bool)

    def start_call(
        self, record: CallRecord, tool: RegisteredTool, injected_args: Mapping[str, Any] | None = None
    ) -> Effect:
        """Return the effect that starts the call in `record`."""
        args = self.validated_args.pop(record.id, None) or copy_containers(record.args)
        call = _ToolCall(tool, args, record.tool_call_id, self._config, injected_args)

        def start_in_thread() -> None:
            self._running[_submit_call(call)] = record.id, time.monotonic()

        async def start_on_loop() -> None:
            future: asyncio.Future[Any]
            if tool.is_async:
                future = asyncio.create_task(_arun_tool(call))
            elif tool.is_thread_bound and can_change_thread(tool.tool.function):
                future = asyncio.wrap_future(await asyncio.to_thread(_submit_call, call))
            else:
                future = asyncio.wrap_future(_submit_call(call))
            self._running[future] = record.id, time.monotonic()

        return Effect(start_in_thread, start_on_loop)

    def is_running(self, call_id: int) -> bool:
        return any(running_id == call_id for running_id, _ in self._running.values())

    def wait_for_call(self) -> Effect:
        """Return the effect that gives the next `FinishedCall`."""

        def wait_in_thread() -> FinishedCall:
            while (finished_call := self._pop_finished_call()) is None:
                concurrent.futures.wait(self._running, self._get_remaining_timeout(), "FIRST_COMPLETED")
            return finished_call

        async def wait_on_loop() -> FinishedCall:
            while (finished_call := self._pop_finished_call()) is None:
                await asyncio.wait(
                    self._running, timeout=self._get_remaining_timeout(), return_when="FIRST_COMPLETED"
                )
            return finished_call

        return Effect(wait_in_thread, wait_on_loop)

    def cancel_calls(self) -> None:
        for future in self._running:
            future.cancel()

    def _get_remaining_timeout(self) -> float | None:
        """Return the seconds until the oldest running call times out."""
        if self.timeout is None:
            return None
        _, start_time = next(iter(self._running.values()))
        return max(0.0, start_time + self.timeout - time.monotonic())

    def _pop_finished_call(self) -> FinishedCall | None:
        for future in self._running:
            if future.done():
                call_id, _ = self._running.pop(future)
                error = ToolError("The call was cancelled.") if future.cancelled() else future.exception()
                if error:
                    return FinishedCall(call_id, None, error)
                return FinishedCall(call_id, *future.result())
        if self._get_remaining_timeout() != 0:
            return None
        oldest_future = next(iter(self._running))
        oldest_future.cancel()
        call_id, _ = self._running.pop(oldest_future)
        message = (
            f"The call timed out after {self.timeout:g} s. It may still take effect, so don't repeat it."
        )
        return FinishedCall(call_id, None, CallTimeoutError(message))


def _evaluate_predicate(predicate: Any, call: Call, convert: Callable[[Any], bool]) -> Effect:
    """Return the effect that gives the converted value of `predicate`, which may be async, for `call`."""

    def get_value() -> bool:
        value = predicate(call)
        return convert(run_awaitable(value) if inspect.isawaitable(value) else value)

    async def aget_value() -> bool:
        value = predicate(call)
        return convert(await value if inspect.isawaitable(value) else value)

    return Effect(get_value, aget_value)


def _run_tool(call: _ToolCall) -> tuple[Any, BaseException | None]:
    """Return the tool's result, or else its exception."""
    try:
        result = call.tool.tool.call(call.args, call.config, call_id=call.id, injected=call.injected)
        return ItemCollector().collect_items(result), None
    except (Exception, SystemExit) as error:
        return None, error


async def _arun_tool(call: _ToolCall) -> tuple[Any, BaseException | None]:
    try:
        result = await call.tool.tool.acall(call.args, call.config, call_id=call.id, injected=call.injected)
        return await ItemCollector().acollect_items(result), None
    except (Exception, SystemExit) as error:
        return None, error


def _submit_call(call: _ToolCall) -> concurrent.futures.Future[Any]:
    """Run `call` on a new thread or, if its tool is thread-bound, now and on this one."""
    if not call.tool.is_thread_bound:
        return start_thread(partial(_run_tool, call))
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    with _thread_bound_lock:
        future.set_result(_run_tool(call))
    return future
