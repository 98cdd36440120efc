"""Configure a copy of the user's model so that a request through it loses nothing of the reply."""

import json
from collections.abc import Callable
from contextvars import ContextVar
from copy import copy
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, AIMessageChunk, message_chunk_to_message
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig, ensure_config
from pydantic import BaseModel

from ..errors import ReplyError

ClientUpdater = Callable[[Any, float], dict[str, Any]]

STREAM_CALLS_KEY = "fnextract_stream_calls"
"""The key in a config's `configurable` that streams a request even though it has tools."""
_RAW_CALLS_KEY = "raw_tool_calls"
_MIN_GEMINI_TIMEOUT = 10.0  # the timeout is sent to the server, which rejects a shorter one
_boto_timeout: ContextVar[float | None] = ContextVar("boto_timeout", default=None)


def configure_client(model: Any, timeout: float | None, get_updates: ClientUpdater | None) -> Any:
    """Return a copy of `model` that never streams a call, with the fields that `get_updates` returns."""
    if isinstance(model, BaseLLM):
        return _CompletionAdapter(model)
    if not isinstance(model, BaseChatModel):
        return model
    # LangChain closes a streamed call that was cut off into a valid one.
    updates: dict[str, Any] = {"disable_streaming": model.disable_streaming or "tool_calling"}
    if getattr(model, "streaming", False):
        updates["streaming"] = False
    if get_updates is None or timeout is None:
        return model.model_copy(update=updates)
    client = model.model_copy(update=updates | get_updates(model, timeout))
    for name in vars(client).keys() - type(client).model_fields.keys():
        if isinstance(getattr(type(client), name, None), cached_property):  # it reflects the old fields
            del vars(client)[name]
    return client


def get_openai_updates(model: Any, timeout: float) -> dict[str, Any]:
    updates: dict[str, Any] = {}
    # By default the client detects an interrupted stream only at OpenAI's own URL.
    if getattr(model, "require_finish_signal", False) is None:
        updates["require_finish_signal"] = True
    for name, proxy_class in (("client", _CompletionsProxy), ("async_client", _AsyncCompletionsProxy)):
        if root_client := getattr(model, f"root_{name}"):
            root_client = root_client.with_options(max_retries=0, timeout=timeout)
            updates[name] = proxy_class(root_client.chat.completions)
            updates[f"root_{name}"] = _RootClientProxy(root_client, updates[name])
        elif completions := getattr(model, name):  # the user's client, passed to the constructor
            updates[name] = proxy_class(completions)
    return updates


def get_anthropic_updates(model: Any, timeout: float) -> dict[str, Any]:
    updates: dict[str, Any] = {"max_retries": 0, "default_request_timeout": timeout}
    for name in ("client", "async_client"):
        if sdk_client := getattr(model, name, None):
            updates[name] = sdk_client.with_options(max_retries=0, timeout=timeout)
    return updates


def get_bedrock_updates(model: Any, timeout: float) -> dict[str, Any]:
    return {"client": _BotoProxy(model.client, timeout)}


def get_gemini_updates(model: Any, timeout: float) -> dict[str, Any]:
    """Return the fields that disable retries and set `timeout`. `max_retries` includes the first attempt."""
    return {"max_retries": 1, "timeout": max(timeout, _MIN_GEMINI_TIMEOUT)}


def get_mistral_updates(model: Any, timeout: float) -> dict[str, Any]:
    """Return the fields that disable retries and set `timeout`.

    `max_retries` includes the first attempt. A copied HTTP client shares the original's connection pool.
    """
    updates: dict[str, Any] = {"max_retries": 1}
    for name in ("client", "async_client"):
        updates[name] = copy(getattr(model, name))
        updates[name].timeout = timeout
    return updates


def get_groq_updates(model: Any, timeout: float) -> dict[str, Any]:
    """Return clients with `timeout` and no retries. `ChatGroq` keeps only their completions resource."""
    return {
        name: getattr(model, name)._client.with_options(max_retries=0, timeout=timeout).chat.completions
        for name in ("client", "async_client")
    }


def convert_to_reply(output: Any) -> AIMessage:
    """Return a configured client's output as a message, with the text of its tool calls as it was sent."""
    if not isinstance(output, AIMessage):
        return AIMessage(getattr(output, "content", output))
    extras = dict(output.additional_kwargs)
    parsed_output = extras.pop("parsed", None)
    if isinstance(parsed_output, dict) and _RAW_CALLS_KEY in parsed_output:
        return output.model_copy(
            update={"additional_kwargs": extras | {"tool_calls": parsed_output[_RAW_CALLS_KEY]}}
        )
    return output


class _BotoProxy:
    """A boto3 client whose requests have `timeout` and no retries.

    A client's settings are fixed, so this uses event handlers, which ignore its other users' requests.
    """

    def __init__(self, client: Any, timeout: float) -> None:
        self._client, self._timeout = client, timeout
        for event, handler in (("before-call", _set_boto_timeout), ("needs-retry", _disable_boto_retry)):
            client.meta.events.register_first(f"{event}.bedrock-runtime", handler, f"fnextract-{event}")

    def converse(self, **parameters: Any) -> Any:
        return self._call_operation(self._client.converse, parameters)

    def converse_stream(self, **parameters: Any) -> Any:
        return self._call_operation(self._client.converse_stream, parameters)

    def _call_operation(self, operation: Callable[..., Any], parameters: dict[str, Any]) -> Any:
        token = _boto_timeout.set(self._timeout)
        try:
            return operation(**parameters)
        finally:
            _boto_timeout.reset(token)


def _set_boto_timeout(context: dict[str, Any], **_: Any) -> None:
    if (timeout := _boto_timeout.get()) is not None:
        context["read_timeout"] = timeout


def _disable_boto_retry(**_: Any) -> bool | None:
    """Return False to prevent a retry, or None to leave the decision to the next handler."""
    return None if _boto_timeout.get() is None else False


class _CompletionsProxy:
    """A value for `ChatOpenAI.client` that passes each whole response through `_preserve_tool_calls`."""

    def __init__(self, completions: Any) -> None:
        self._completions = completions
        self.with_raw_response = SimpleNamespace(
            create=partial(self._get_raw_response, "create"), parse=partial(self._get_raw_response, "parse")
        )

    def create(self, **payload: Any) -> Any:
        return self._completions.create(**payload)

    def _get_raw_response(self, method_name: str, /, **payload: Any) -> Any:
        method = getattr(self._completions.with_raw_response, method_name)
        return _preserve_tool_calls(method(**payload), payload)


class _AsyncCompletionsProxy(_CompletionsProxy):
    async def _get_raw_response(self, method_name: str, /, **payload: Any) -> Any:
        method = getattr(self._completions.with_raw_response, method_name)
        return _preserve_tool_calls(await method(**payload), payload)


class _RootClientProxy:
    """A value for `ChatOpenAI.root_client`, which sends the requests that have a `response_format`."""

    def __init__(self, root_client: Any, completions: _CompletionsProxy) -> None:
        self._root_client = root_client
        self.chat = SimpleNamespace(completions=completions)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._root_client, name)


def _preserve_tool_calls(response: Any, payload: dict[str, Any]) -> Any:
    """Keep the raw tool calls of `response` in its message's `parsed`, which `ChatOpenAI` passes on.

    `ChatOpenAI` keeps only decoded arguments, which lose digits and repeated keys. It raises on arguments
    that aren't a JSON object in a string, so it is given those as invalid calls.
    """
    completion: Any = None if payload.get("stream") else response.parse()  # the SDK caches this object
    if not isinstance(completion, BaseModel) or getattr(completion, "error", None):
        return response
    choices = getattr(completion, "choices", None)
    if not choices or not choices[0].message:
        raise ReplyError("The server's reply holds no message. Check that it speaks OpenAI's chat API.")
    message = choices[0].message
    raw_calls = [_normalize_raw_call(call) for call in message.tool_calls or ()]
    if raw_calls:
        message.parsed = {_RAW_CALLS_KEY: raw_calls}
        message.tool_calls = [_mark_non_object_arguments(call) for call in raw_calls]
    return response


def _mark_non_object_arguments(call: dict[str, Any]) -> dict[str, Any]:
    """Return `call`, with a prefix that makes its arguments invalid JSON unless they are an object."""
    arguments = call["function"]["arguments"]
    if arguments.lstrip()[:1] in "{":
        return call
    return call | {"function": call["function"] | {"arguments": f"Not an object: {arguments}"}}


def _normalize_raw_call(call: Any) -> dict[str, Any]:
    fields = call.model_dump(warnings=False) if isinstance(call, BaseModel) else dict(call)
    function = fields.get("function") or {}
    arguments = function.get("arguments") or ""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    call_id = fields.get("id") and str(fields["id"])
    return fields | {"id": call_id, "function": {"name": function.get("name") or "", "arguments": arguments}}


class StreamingAdapter:
    """Streams a configured client's reply. Its `invoke` would close a call that was cut off."""

    def __init__(self, client: BaseChatModel) -> None:
        self._client = client.model_copy(update={"disable_streaming": False})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def invoke(self, prompt: Any, config: RunnableConfig | None, **options: Any) -> Any:
        return _merge_chunks(list(self._client.stream(prompt, config, **options)))

    async def ainvoke(self, prompt: Any, config: RunnableConfig | None, **options: Any) -> Any:
        return _merge_chunks([chunk async for chunk in self._client.astream(prompt, config, **options)])


def _merge_chunks(chunks: list[Any]) -> Any:
    """Return the message that `chunks` make, with the text of its tool calls as it was sent."""
    if not isinstance(chunks[0], AIMessageChunk):  # the model can't stream
        return chunks[0]
    merged_chunk: Any = chunks[0] + chunks[1:]
    if merged_chunk.tool_call_chunks:
        merged_chunk.additional_kwargs["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": call["args"]},
            }
            for call in merged_chunk.tool_call_chunks
        ]
    return message_chunk_to_message(merged_chunk)


class _CompletionAdapter:
    """Gives a completion model's reply as a message. Its `invoke` drops the finish reason and usage."""

    def __init__(self, model: BaseLLM) -> None:
        self._model = model

    def invoke(self, prompt: str, config: RunnableConfig | None, **options: Any) -> AIMessage:
        return _convert_completion(self._model.generate([prompt], **_get_tracing_options(config), **options))

    async def ainvoke(self, prompt: str, config: RunnableConfig | None, **options: Any) -> AIMessage:
        result = await self._model.agenerate([prompt], **_get_tracing_options(config), **options)
        return _convert_completion(result)


def _get_tracing_options(config: RunnableConfig | None) -> dict[str, Any]:
    return {key: ensure_config(config).get(key) for key in ("callbacks", "tags", "metadata")}


def _convert_completion(result: LLMResult) -> AIMessage:
    generation = result.generations[0][0]
    usage = (result.llm_output or {}).get("token_usage") or {}
    return build_reply(generation.text, generation.generation_info or {}, usage)


def build_reply(text: str, metadata: dict[str, Any], usage: dict[str, Any]) -> AIMessage:
    """Return a message with `usage`, which is in OpenAI's form."""
    input_tokens, output_tokens = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    return AIMessage(
        text,
        response_metadata={**metadata, "token_usage": usage},
        usage_metadata={
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        },
    )
