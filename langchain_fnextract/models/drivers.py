"""The sync and async drivers, which do the I/O for logic that is written once, as generators.

Such a generator yields a `Request` or an `Effect` and is sent its result, or thrown its error.
Anything else that it yields is an output, which the driver passes on.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ContextThreadPoolExecutor

from ..concurrency import cancel_on, run_cpu_work
from .request import DeferredRequestError, Request
from .requester import Requester
from .usage import Usage

T = TypeVar("T")
Steps = Generator[Any, Any, T]

_FINISHED = object()


@dataclass(frozen=True)
class Effect:
    """An operation other than a model request, in its sync and async forms."""

    run: Callable[[], Any]
    arun: Callable[[], Awaitable[Any]]


@dataclass(frozen=True)
class Driver:
    """Runs generators against one model. With `in_thread`, async methods resume them off the loop."""

    requester: Requester
    config: RunnableConfig
    in_thread: bool = False

    def stream(self, steps: Steps[Any]) -> Generator[Any, None, None]:
        """Run `steps` to its end, and yield its outputs."""
        result: Any = None
        with closing(steps):
            while (step := _get_next_step(steps, result)) is not _FINISHED:
                result = None
                if not isinstance(step, Request | Effect):
                    yield step
                    continue
                try:
                    if isinstance(step, Request):
                        result = self.requester.send(step, self.config)
                    else:
                        result = step.run()
                except Exception as error:
                    result = error

    async def astream(self, steps: Steps[Any]) -> AsyncGenerator[Any, None]:
        result: Any = None
        try:
            while (
                step := await run_cpu_work(_get_next_step, steps, result, in_thread=self.in_thread)
            ) is not _FINISHED:
                result = None
                if not isinstance(step, Request | Effect):
                    yield step
                    continue
                try:
                    if isinstance(step, Request):
                        result = await self.requester.asend(step, self.config)
                    else:
                        result = await step.arun()
                except Exception as error:
                    result = error
        finally:
            if not self.in_thread:  # a cancelled thread may still be running it
                steps.close()

    def run_generators(
        self, all_steps: Sequence[Steps[T]], max_workers: int
    ) -> Generator[T | Exception, None, None]:
        """Run generators concurrently, and yield in order what each returns or raises.

        After one has raised, the others send no further request and give the same error.
        """
        errors: list[Exception] = []
        cancel_event = threading.Event()

        def run_generator(steps: Steps[T]) -> T | Exception:
            with cancel_on(cancel_event):
                results: list[T | Exception] = list(self.stream(_output_result(steps, errors)))
            return results[0]

        if max_workers == 1 or len(all_steps) < 2:
            yield from map(run_generator, all_steps)
            return
        pool = ContextThreadPoolExecutor(max_workers)
        try:
            for future in [pool.submit(run_generator, steps) for steps in all_steps]:
                yield future.result()
        finally:
            errors.append(InterruptedError("The caller stopped reading the results."))
            cancel_event.set()
            pool.shutdown(wait=False, cancel_futures=True)

    async def arun_generators(
        self, all_steps: Sequence[Steps[T]], max_workers: int
    ) -> AsyncGenerator[T | Exception, None]:
        errors: list[Exception] = []
        semaphore = asyncio.Semaphore(max_workers)

        async def run_generator(steps: Steps[T]) -> T | Exception:
            results: list[T | Exception]
            async with semaphore, aclosing(self.astream(_output_result(steps, errors))) as outputs:
                results = [output async for output in outputs]
            return results[0]

        tasks = [asyncio.create_task(run_generator(steps)) for steps in all_steps]
        try:
            for task in tasks:
                yield await task
        finally:
            for task in tasks:
                task.cancel()


def count_usage(steps: Steps[T], usages: list[Usage]) -> Steps[T]:
    """Delegate to `steps`, which yields only requests, and append each reply's usage to `usages`."""
    result = None
    while True:
        try:
            request = _resume_generator(steps, result)
        except StopIteration as stop:
            value: T = stop.value
            return value
        try:
            result = yield request
        except Exception as error:
            result = error
        else:
            usages.append(Usage.from_reply(result))


def _output_result(steps: Steps[Any], errors: list[Exception]) -> Steps[None]:
    """Delegate to `steps` until `errors` has an entry, then output its result or the error that ended it."""
    result = None
    while True:
        try:
            request = _resume_generator(steps, result)
        except StopIteration as stop:
            output = stop.value
            break
        except DeferredRequestError as error:
            output = error
            break
        except Exception as error:
            errors.append(output := error)
            break
        if errors:
            output = errors[0]
            break
        try:
            result = yield request
        except Exception as error:
            result = error
    yield output


def _resume_generator(steps: Steps[Any], result: Any) -> Any:
    return steps.throw(result) if isinstance(result, Exception) else steps.send(result)


def _get_next_step(steps: Steps[Any], result: Any) -> Any:
    """Return the next step, or `_FINISHED`, since StopIteration can't cross a future."""
    try:
        return _resume_generator(steps, result)
    except StopIteration:
        return _FINISHED
