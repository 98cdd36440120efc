"""Runs one served runnable on a request's JSON, and returns a JSON result or raises `HttpError`."""

import asyncio
import math
from collections.abc import AsyncGenerator
from typing import Any, cast
from uuid import UUID

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from pydantic import BaseModel, RootModel, ValidationError

from ..calling import Caller
from ..errors import DocumentError, InvalidArgumentsError, truncate_repr
from ..extraction import Extractor
from ..results import Extraction, Outcome, Problem
from .http_errors import HttpError, get_partial_extraction, to_http_error, to_redacted_json
from .run_store import RunStore

# The blocks of a text conversation. Any other could make a model's client open a file or URL.
_TEXT_BLOCK_TYPES = (
    "text",
    "refusal",
    "reasoning",
    "thinking",
    "redacted_thinking",
    "tool_use",
    "function_call",
)


class Service:
    """A runnable with its route name. It validates inputs and serializes results."""

    def __init__(self, name: str, runnable: Runnable[Any, Any], max_messages: int, store: RunStore) -> None:
        self.name, self._store = name, store
        self.runnable = _apply_serving_options(runnable)
        self._unwrapped = _unwrap_runnable(self.runnable)
        self.is_caller = isinstance(self._unwrapped, Caller)
        self._is_extractor = isinstance(self._unwrapped, Extractor)
        self._max_messages = max_messages
        self._has_input_validation = isinstance(runnable, Extractor | Caller)
        self._input_schema: Any = runnable.get_input_schema()

    async def parse_input(self, value: Any) -> Any:
        """Return the runnable's input for a request's JSON."""
        if self._has_input_validation and isinstance(value, str):
            return value
        return await asyncio.to_thread(self._validate_input, value)

    def _validate_input(self, value: Any) -> Any:
        if isinstance(value, dict) and self.is_caller and "state" in value:
            return self._prepare_resumption(value)
        if isinstance(value, dict):
            for key in ("messages", "examples"):
                self._validate_messages(value.get(key), is_limited=True)
        else:  # another runnable's list may hold anything
            self._validate_messages(value, is_limited=self._has_input_validation or self.is_caller)
        if self._has_input_validation:
            return value
        return self._apply_input_schema(value)

    def _apply_input_schema(self, value: Any) -> Any:
        """Return `value` validated and converted by the input schema of a chain."""
        try:
            input_model: BaseModel = self._input_schema.model_validate(value)
        except ValidationError as error:
            issue = error.errors()[0]
            path = "/".join(map(str, ("input", *issue["loc"])))
            raise DocumentError(f"{path} is {truncate_repr(issue['input'])}: {issue['msg']}.") from error
        typed_input = input_model.root if isinstance(input_model, RootModel) else dict(input_model)
        if isinstance(value, dict) and isinstance(typed_input, dict):
            return value | typed_input  # an inferred schema may lack keys that a later step needs
        return typed_input

    def _prepare_resumption(self, value: dict[str, Any]) -> Any:
        """Return the input that continues a stored run. Invalid decisions leave its token usable."""
        token = value["state"]
        if not isinstance(token, str) or value.keys() - {"state", "decisions"}:
            raise DocumentError(
                f'The input is {truncate_repr(value)}. To resume, send only "state" and "decisions".'
            )
        caller = cast(Caller, self._unwrapped)
        outcome = {"state": self._store.load_state(self.name, token)}
        try:
            resumption = caller.prepare_resumption(outcome, value.get("decisions"))
        except InvalidArgumentsError as error:
            raise DocumentError(str(error)) from error
        self._store.claim_token(token)
        return resumption

    def _validate_messages(self, items: Any, *, is_limited: bool) -> None:
        """Require text only, and at most `max_messages`: a model's client converts each on the event loop."""
        if not isinstance(items, list):
            return
        max_count = self._max_messages if is_limited else math.inf
        message_count = len(items)
        for item in items:
            if message_count > max_count:
                break
            if message := _convert_to_message(item):
                _require_text_blocks(message)
                message_count += max(_count_parts(message) - 1, 0)
        if message_count > max_count:
            limit = f"{max_count:,} messages or examples"
            raise HttpError(413, f"The input has over {limit}. Send fewer, or raise max_messages.")

    async def invoke(self, input: Any, run_id: UUID) -> Any:
        try:
            result = await self.runnable.ainvoke(input, self._build_config(run_id))
            return await serialize_result(await self._store_paused_run(result))
        except Exception as error:
            await self._store_failed_run(error)
            return await serialize_result(self._recover_extraction(error))

    async def batch(self, values: list[Any], run_ids: list[UUID]) -> list[Any]:
        """Return a result for each value, in order. A failed item is an empty result with an `error`."""
        semaphore = asyncio.Semaphore(getattr(self.runnable, "max_concurrency", 8))

        async def invoke_item(value: Any, run_id: UUID) -> Any:
            async with semaphore:
                try:
                    return await self.invoke(await self.parse_input(value), run_id)
                except Exception as error:
                    return self._build_failed_item(to_http_error(error))

        return await asyncio.gather(*map(invoke_item, values, run_ids))

    async def stream(self, input: Any, run_id: UUID) -> AsyncGenerator[Any, None]:
        try:
            async for chunk in self.runnable.astream(input, self._build_config(run_id)):
                yield await self._store_paused_run(chunk)
        except Exception as error:
            await self._store_failed_run(error)
            yield self._recover_extraction(error)

    async def _store_paused_run(self, result: Any) -> Any:
        """Return `result`, with a token as its state if it is a paused outcome."""
        if not (self.is_caller and isinstance(result, Outcome) and result.pending_calls):
            return result
        is_running = any(call.status == "running" for call in result.calls)
        return result if is_running else await self._store_run(result)

    async def _store_failed_run(self, error: Exception) -> None:
        """Give a run that failed after a call a token, so that a client need not repeat the call."""
        partial_result = getattr(error, "partial", None)
        if self.is_caller and isinstance(partial_result, Outcome) and partial_result.calls:
            vars(error)["partial"] = await self._store_run(partial_result)

    async def _store_run(self, outcome: Outcome) -> Outcome:
        token = await asyncio.to_thread(lambda: self._store.save_state(self.name, outcome.state.to_json()))
        return outcome.model_copy(update={"state": token})

    def _build_config(self, run_id: UUID) -> RunnableConfig:
        return {"run_id": run_id, "run_name": f"/{self.name}"}

    def _recover_extraction(self, error: Exception) -> Extraction[Any]:
        """Return the partial extraction in `error`, or else raise `error` as an `HttpError`."""
        # Inside a chain, a partial extraction has not been through the later steps.
        partial_result = get_partial_extraction(error) if self._is_extractor else None
        if partial_result is not None:
            return partial_result
        raise to_http_error(error) from error

    def _build_failed_item(self, http_error: HttpError) -> dict[str, Any]:
        result = http_error.partial if self._is_extractor or self.is_caller else None
        if self.runnable.OutputType is Extraction and not isinstance(result, Extraction):
            result = Extraction(data=None, problems=[Problem(kind="unread", message=str(http_error))])
        elif self.runnable.OutputType is Outcome and not isinstance(result, Outcome):
            result = Outcome()
        return {**to_redacted_json(result or {}), "error": http_error.to_json()}


def _unwrap_runnable(runnable: Runnable[Any, Any]) -> Runnable[Any, Any]:
    if isinstance(runnable, RunnableBindingBase):
        return _unwrap_runnable(runnable.bound)
    if isinstance(runnable, RunnableWithFallbacks):
        return _unwrap_runnable(runnable.runnable)
    return runnable


def _apply_serving_options(runnable: Runnable[Any, Any]) -> Runnable[Any, Any]:
    """Disable retries unless `max_retries` is set, so that a client gets a 429 without waiting."""
    if not isinstance(runnable, Extractor | Caller):
        return runnable
    options: dict[str, Any] = {"max_retries": runnable.options["max_retries"] or 0}
    if isinstance(runnable, Extractor):
        options["on_error"] = "raise"  # distinguishes a provider's failure from an incomplete result
    return runnable.with_options(**options)


def _convert_to_message(item: Any) -> BaseMessage | None:
    try:
        return convert_to_messages([item])[0]
    except Exception:  # not a message: the runnable validates it
        return None


def _require_text_blocks(message: BaseMessage) -> None:
    if isinstance(message.content, str):
        return
    for block in message.content:
        if isinstance(block, dict) and block.get("type") not in _TEXT_BLOCK_TYPES:
            raise DocumentError(f"A message has a {truncate_repr(block.get('type'))} block. Send text only.")


def _count_parts(message: BaseMessage) -> int:
    """Return the number of content blocks and tool calls in `message`."""
    block_count = 0 if isinstance(message.content, str) else len(message.content)
    return block_count + len(getattr(message, "tool_calls", ()))


async def serialize_result(result: Any) -> Any:
    """Return `result` as redacted JSON, using a thread because a large one would block the event loop."""
    if isinstance(result, str):
        return to_redacted_json(result)
    return await asyncio.to_thread(to_redacted_json, result)
