"""`ChatLocal`: a chat model that runs in this process, with no key and no server."""

import json
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, SystemMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.runnables.config import ContextThreadPoolExecutor, run_in_executor
from langchain_core.tools import BaseTool
from pydantic import Field, field_validator

from ..concurrency import run_interruptibly
from ..errors import InvalidArgumentsError, ModelError, ReplyError
from ..replies import make_call_id, parse_json
from ..schema import as_schema, format_pointer, to_openai_tool
from . import engine, tool_calls
from .grammar import GrammarViolationError, build_json_rule
from .server import MAX_RUNNING_REQUESTS
from .weights import BITS_PER_WEIGHT

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"


class ChatLocal(BaseChatModel):
    """A model that runs in this process. Its weights are downloaded and loaded at the first request.

    `invoke` also takes `grammar`, in llguidance's Lark syntax, which the reply must follow. With
    `top_logprobs=N`, `response_metadata["logprobs"]["content"]` has each token's log-probability and its N
    likeliest alternatives, and `response_metadata["top_logprobs"]` has those of the first token by text.
    `end_bias` is added to the logit of the token that ends the reply.
    """

    model: str = DEFAULT_MODEL
    """A Hugging Face id, a directory, a GGUF file, or `owner/repo/file.gguf` on the hub."""
    quantization: str | None = "Q4_0"
    """`Q4_0`, `Q4_1`, `Q5_0`, `Q5_1`, `Q8_0`, or `None` for 16-bit weights. Ignored for a GGUF file."""
    temperature: float = Field(default=0.0, ge=0)
    max_tokens: int = Field(default=1024, gt=0)
    stop: list[str] | None = None

    @field_validator("quantization")
    @classmethod
    def _validate_quantization(cls, quantization: str | None) -> str | None:
        if quantization not in BITS_PER_WEIGHT:
            raise ModelError(
                f"quantization must be one of {list(BITS_PER_WEIGHT)}, got {quantization!r}. "
                "For another level, name a GGUF file as the model.",
                fatal=True,
            )
        return quantization

    @property
    def slot_count(self) -> int:
        """The number of requests that the engine runs at once."""
        return MAX_RUNNING_REQUESTS

    @property
    def _llm_type(self) -> str:
        return "local"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return self.model_dump(include={"model", "quantization", "temperature", "max_tokens", "stop"})

    def batch(self, inputs: list[LanguageModelInput], config: Any = None, **kwargs: Any) -> list[AIMessage]:
        return run_interruptibly(partial(super().batch, inputs, config, **kwargs))

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: str | dict[str, Any] | bool | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Bind `tools` to the model. `tool_choice` is "auto", "none", "any", "required" or a tool's name."""
        openai_tools = [to_openai_tool(tool) for tool in tools]
        if isinstance(tool_choice, dict):
            tool_choice = tool_choice.get("function", tool_choice)["name"]
        choice = tool_choice or "auto"
        if choice in (True, "required"):
            choice = "any"
        names = [tool["function"]["name"] for tool in openai_tools]
        if choice not in ("any", "auto", "none", *names):
            raise ModelError(f"tool_choice must be 'auto', 'none', 'any' or one of {names}, got {choice!r}.")
        return self.bind(tools=openai_tools, tool_choice=choice, **kwargs)

    def with_structured_output(
        self, schema: dict[str, Any] | type, *, include_raw: bool = False, **kwargs: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """Constrain the reply to `schema` with a grammar, regardless of `method`."""
        output_schema = as_schema(schema)
        trace_metadata = {"kwargs": {"method": kwargs.get("method", "json_schema")}, "schema": schema}
        model = self.bind(
            json_schema=output_schema.build_parameters(), ls_structured_output_format=trace_metadata
        )

        def parse_reply(reply: AIMessage) -> Any:
            value, issues = output_schema.check(output_schema.mend(parse_json(reply.text)))
            if issues:
                details = "; ".join(f"{format_pointer(issue.path)}: {issue.message}" for issue in issues)
                raise InvalidArgumentsError(f"The reply doesn't fit {output_schema.name}: {details}.")
            return value

        def parse_with_raw(reply: AIMessage) -> dict[str, Any]:
            try:
                return {"raw": reply, "parsed": parse_reply(reply), "parsing_error": None}
            except ReplyError as error:
                return {"raw": reply, "parsed": None, "parsing_error": error}

        return model | RunnableLambda(parse_with_raw if include_raw else parse_reply)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        # A strict grammar would cost every other reply its usual tokens, so it is only a second attempt.
        with suppress(GrammarViolationError):
            return generate_from_stream(self._stream(messages, stop, **kwargs))
        return generate_from_stream(self._stream(messages, stop, strict_grammar=True, **kwargs))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        with suppress(GrammarViolationError):
            return await agenerate_from_stream(self._astream(messages, stop, **kwargs))
        return await agenerate_from_stream(self._astream(messages, stop, strict_grammar=True, **kwargs))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        return self._generate_chunks(messages, stop, kwargs, threading.Event())

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        """Stream from a dedicated thread, so that slow replies don't exhaust the event loop's executor."""
        cancel_event = threading.Event()
        chunks = self._generate_chunks(messages, stop, kwargs, cancel_event)
        executor = ContextThreadPoolExecutor(1)
        try:
            while chunk := await run_in_executor(executor, lambda: next(chunks, None)):
                yield chunk
        finally:
            cancel_event.set()
            executor.shutdown(wait=False)

    def _generate_chunks(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None,
        kwargs: dict[str, Any],
        cancel_event: threading.Event,
    ) -> Iterator[ChatGenerationChunk]:
        functions = _select_functions(kwargs)
        if schema := kwargs.get("json_schema"):
            schema_text = json.dumps(schema, ensure_ascii=False)
            messages = [SystemMessage(f"Reply in JSON that fits this schema: {schema_text}"), *messages]
        model = kwargs.get("model", self.model)
        deltas = self._get_engine(model).generate_deltas(
            tool_calls.convert_to_turns(messages, functions),
            _select_grammar(functions, kwargs),
            cancel_event,
            **self._get_sampling_options(stop, kwargs),
        )
        call_text = ""  # calls are buffered, so that no consumer receives a partial call
        has_content = False
        logprobs: list[dict[str, Any]] = []
        for delta in deltas:
            logprobs += delta.logprobs
            if functions and not has_content and (call_text + delta.text).startswith("<"):
                call_text += delta.text
            elif delta.text:
                has_content = True
                yield ChatGenerationChunk(message=AIMessageChunk(content=delta.text))
            if delta.finish_reason:
                message = _build_last_chunk(delta, call_text, messages)
                message.response_metadata |= {"model_name": model, **_format_logprobs(logprobs)}
                yield ChatGenerationChunk(message=message)

    def _get_engine(self, model: str) -> engine.Engine:
        return engine.load_engine(model, self.quantization)

    def _get_sampling_options(self, stop: list[str] | None, kwargs: dict[str, Any]) -> dict[str, Any]:
        options = {
            "temperature": kwargs.get("temperature", self.temperature),
            "max_tokens": kwargs.get("max_tokens", self.max_tokens),
            "stop": stop or self.stop or [],
        }
        if kwargs.get("top_logprobs"):
            options |= {"logprobs": True, "top_logprobs": kwargs["top_logprobs"]}
        return options | {name: kwargs[name] for name in ("end_bias", "strict_grammar") if kwargs.get(name)}


def _build_last_chunk(delta: engine.Delta, call_text: str, messages: list[BaseMessage]) -> AIMessageChunk:
    """Return the chunk with the calls, the usage and the finish reason.

    A truncated call stays text, because LangChain would complete its JSON into a valid call.
    """
    calls = tool_calls.split_calls(call_text) if delta.finish_reason == "stop" else []
    id_seed = [len(messages), messages[-1].text, call_text]
    return AIMessageChunk(
        content="" if calls else call_text,
        tool_call_chunks=[
            tool_call_chunk(name=name, args=arguments, id=make_call_id(*id_seed, index), index=index)
            for index, (name, arguments) in enumerate(calls)
        ],
        usage_metadata={
            "input_tokens": delta.input_tokens,
            "output_tokens": delta.output_tokens,
            "total_tokens": delta.input_tokens + delta.output_tokens,
        },
        response_metadata={"finish_reason": "tool_calls" if calls else delta.finish_reason},
        chunk_position="last",
    )


def _format_logprobs(tokens: list[dict[str, Any]]) -> dict[str, Any]:
    if not tokens:
        return {}
    first_alternatives = {item["token"]: item["logprob"] for item in reversed(tokens[0]["top_logprobs"])}
    return {"logprobs": {"content": tokens}, "top_logprobs": first_alternatives}


def _select_functions(kwargs: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the functions that `tool_choice` lets the model call."""
    choice = kwargs.get("tool_choice", "auto")
    functions = [tool["function"] for tool in kwargs.get("tools", ()) if choice != "none"]
    return [function for function in functions if function["name"] == choice] or functions


def _select_grammar(functions: list[dict[str, Any]], kwargs: dict[str, Any]) -> str | None:
    if grammar := kwargs.get("grammar"):
        return str(grammar)
    if functions:
        return tool_calls.build_call_grammar(functions, required=kwargs.get("tool_choice", "auto") != "auto")
    if schema := kwargs.get("json_schema"):
        return f"start: {build_json_rule(schema)}"
    return None
