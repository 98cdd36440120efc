"""One unwrapped model: it gets a request in its provider's dialect, under a timeout."""

import asyncio
import hashlib
import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, get_buffer_string
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.base import RunnableBinding

from ..concurrency import start_thread
from ..errors import ModelError
from ..replies.messages import get_finish_reason
from .clients import STREAM_CALLS_KEY, StreamingAdapter, configure_client, convert_to_reply
from .context_window import fit_context_window, mark_full_window
from .failures import is_forced_call_error, recover_reply
from .introspection import describe_endpoint, get_identity
from .pricing import PriceList
from .profile import resolve_profile
from .prompt_cache import CacheMarker
from .request import Request
from .translation import RequestTranslator, replace_forced_call
from .usage import COST_KEY


class Attempt(NamedTuple):
    """The outcome of sending a request to one endpoint. `error` is None if it answered."""

    endpoint: "Endpoint"
    error: Exception | None


class Endpoint(Runnable[Request, AIMessage]):
    """Sends a `Request` to `model`. It raises the client's own errors, which the user's wrappers match.

    Args:
        model: A model without wrappers.
        options: The keywords that were bound to it.
        binding: The outermost of the bindings that directly enclose it, if any.
        timeout: The seconds that a request may take, or None for the profile's.
        is_retried: Whether a `with_retry` encloses it.
    """

    def __init__(
        self,
        model: Any,
        options: Mapping[str, Any],
        binding: Any,
        timeout: float | None,
        *,
        is_retried: bool,
    ) -> None:
        self.model, self.options = model, options
        self.profile = resolve_profile(model)
        self.timeout = self.profile.timeout if timeout is None else timeout
        self.client = configure_client(model, self.timeout, self.profile.get_client_updates)
        self.can_force_call = self.profile.supports_forced_call
        self.prices = PriceList(model, options, self.profile)
        self._cache_marker = CacheMarker(self.profile.add_cache_mark) if self.profile.add_cache_mark else None
        self.binding, self._is_retried = binding, is_retried
        self._translator = RequestTranslator(model, self.profile)

    def invoke(self, input: Request, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        """Send the request, and append the outcome to the list in the keyword `attempts`."""
        is_forced = self._is_forced(input)
        try:
            reply = self._send_request(input, config, is_forced)
        except Exception as error:
            if is_forced and is_forced_call_error(error):
                self.can_force_call = False
                return self.invoke(input, config, **kwargs)
            reply = self._recover_reply(error, kwargs["attempts"])
        return self._accept_reply(reply, kwargs["attempts"])

    async def ainvoke(self, input: Request, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        is_forced = self._is_forced(input)
        try:
            reply = await self._asend_request(input, config, is_forced)
        except Exception as error:
            if is_forced and is_forced_call_error(error):
                self.can_force_call = False
                return await self.ainvoke(input, config, **kwargs)
            reply = self._recover_reply(error, kwargs["attempts"])
        return self._accept_reply(reply, kwargs["attempts"])

    def compute_key(self, request: Request) -> str:
        """Return a digest of the request, the server and the model's parameters."""
        request = self._translator.translate_request(request)
        prompt: Any = request.prompt
        if not isinstance(prompt, str):
            prompt = [_get_key_fields(message) for message in prompt]
        fields = [self._identity, prompt, request.tools, request.tool_choice, dict(request.options)]
        return hashlib.sha256(json.dumps(fields, default=repr).encode()).hexdigest()

    def get_max_retries(self, max_retries: int | None, *, default: int) -> int:
        """Return how often to repeat a failed request, so that our retries multiply with no others."""
        if self.profile.client_retries:
            return 0
        if max_retries is not None:
            return max_retries
        if self._is_retried:
            return 0
        return default if self.profile.max_retries is None else self.profile.max_retries

    def require_image_support(self) -> None:
        """Raise unless the model's profile takes images. Some servers drop them without an error."""
        if not self.profile.supports_images:
            raise ModelError(
                "vision=True needs a model whose profile has image_inputs, and that of the "
                f"{describe_endpoint(self.model)} doesn't. Choose another model or, if this one takes "
                "images, pass --force-vision, set force_vision = true in a server's configuration, or create "
                "it with profile={'image_inputs': True} in Python.",
                fatal=True,
            )

    @cached_property
    def _identity(self) -> str:
        identity = get_identity(self.binding or self.model)
        if self.options != getattr(self.binding, "kwargs", {}):
            identity.append(dict(self.options))
        return json.dumps(identity, sort_keys=True, default=lambda value: type(value).__name__)

    def _is_forced(self, request: Request) -> bool:
        return self.can_force_call and bool(request.tool_choice or request.response_format)

    def _send_request(self, request: Request, config: RunnableConfig | None, is_forced: bool) -> AIMessage:
        if self.profile.client_enforces_timeout or self.timeout is None:
            client, prompt, options = self._prepare_call(self.client, request, config, is_forced)
            return self._convert_output(client.invoke(prompt, config, **options), client)
        start_event = threading.Event()
        client, prompt, options = self._prepare_call(
            self._watch_start(start_event.set), request, config, is_forced
        )
        future = start_thread(partial(client.invoke, prompt, config, **options))
        if getattr(self.client, "rate_limiter", None):
            future.add_done_callback(lambda _: start_event.set())
            start_event.wait()
        return self._convert_output(future.result(self.timeout), client)

    async def _asend_request(
        self, request: Request, config: RunnableConfig | None, is_forced: bool
    ) -> AIMessage:
        def start_timeout() -> None:
            if self.timeout is not None:
                deadline.reschedule(asyncio.get_running_loop().time() + self.timeout)

        client, prompt, options = self._prepare_call(
            self._watch_start(start_timeout), request, config, is_forced
        )
        is_rate_limited = getattr(self.client, "rate_limiter", None)
        async with asyncio.timeout(None if is_rate_limited else self.timeout) as deadline:
            return self._convert_output(await client.ainvoke(prompt, config, **options), client)

    def _watch_start(self, on_start: Callable[[], None]) -> Any:
        """Return the client. If it has a rate limiter, it calls `on_start` once that lets a request pass."""
        if limiter := getattr(self.client, "rate_limiter", None):
            return self.client.model_copy(update={"rate_limiter": _ObservedRateLimiter(limiter, on_start)})
        return self.client

    def _prepare_call(
        self, client: Any, request: Request, config: RunnableConfig | None, is_forced: bool
    ) -> tuple[Any, Any, dict[str, Any]]:
        """Return the runnable to invoke, with its input and keywords."""
        if request.page_image_count:
            self.require_image_support()
        request = self._translator.translate_request(request)
        if request.tool_choice and not is_forced:
            request = replace_forced_call(request)
        request = replace(request, options={**self.options, **request.options})
        if self.profile.truncates_prompt:
            client, request = fit_context_window(client, request, self.profile)
        if self._cache_marker:
            request = self._cache_marker.mark_request(request)
        prompt, options = request.prompt, dict(request.options)
        if request.tools:
            options.pop("tools", None)  # tools that were bound earlier would hide the request's
            client = self._bind_tools(client, request)
            if isinstance(client, RunnableBinding) and not client.config:  # its invoke only adds keywords
                options, client = {**client.kwargs, **options}, client.bound
            if self._should_stream(client, config):
                client = StreamingAdapter(client)
        if not self.profile.is_chat and not isinstance(prompt, str):
            prompt = get_buffer_string(prompt) + "\nAI:"
        return client, prompt, options

    def _should_stream(self, client: Any, config: RunnableConfig | None) -> bool:
        if not (config or {}).get("configurable", {}).get(STREAM_CALLS_KEY):
            return False
        return isinstance(client, BaseChatModel) and not self.model.disable_streaming

    def _bind_tools(self, client: Any, request: Request) -> Any:
        if not self.profile.supports_tools:
            model_class = type(self.model).__name__
            raise ModelError(f"{model_class} can't call tools. Use the 'python' style or method.", fatal=True)
        if request.tool_choice is None:
            return self.profile.bind_tools(client, request.tools)
        # "any" is LangChain's term, which each provider's class translates.
        tool_choice = "any" if request.tool_choice == "required" else request.tool_choice
        return self.profile.bind_tools(client, request.tools, tool_choice=tool_choice)

    def _convert_output(self, output: Any, client: Any) -> AIMessage:
        reply = convert_to_reply(output)
        if self.profile.requires_finish_reason and not get_finish_reason(reply.response_metadata):
            reply.response_metadata["finish_reason"] = "missing"
        if self.profile.truncates_prompt:
            mark_full_window(reply, client)
        return reply

    def _recover_reply(self, error: Exception, attempts: list[Attempt]) -> AIMessage:
        if (reply := recover_reply(error)) is not None:
            return reply
        attempts.append(Attempt(self, error))
        raise error

    def _accept_reply(self, reply: AIMessage, attempts: list[Attempt]) -> AIMessage:
        attempts.append(Attempt(self, None))
        if (cost := self.prices.price_reply(reply)) is not None:
            # On a copy, since an LLM cache holds the original.
            metadata = {**reply.response_metadata, COST_KEY: str(cost)}
            return reply.model_copy(update={"response_metadata": metadata})
        return reply


class _ObservedRateLimiter(BaseRateLimiter):
    def __init__(self, limiter: BaseRateLimiter, on_acquire: Callable[[], None]) -> None:
        self._limiter, self._on_acquire = limiter, on_acquire

    def acquire(self, *, blocking: bool = True) -> bool:
        is_acquired = self._limiter.acquire(blocking=blocking)
        self._on_acquire()
        return is_acquired

    async def aacquire(self, *, blocking: bool = True) -> bool:
        is_acquired = await self._limiter.aacquire(blocking=blocking)
        self._on_acquire()
        return is_acquired


def _get_key_fields(message: BaseMessage) -> tuple[Any, ...]:
    tool_calls, tool_call_id = getattr(message, "tool_calls", None), getattr(message, "tool_call_id", None)
    return message.type, message.content, tool_calls, tool_call_id
