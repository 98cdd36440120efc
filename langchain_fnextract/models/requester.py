"""The one path that every request takes: a concurrency limit, a reply store and retries."""

import asyncio
import time
from contextlib import nullcontext
from typing import Any, NoReturn

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig

from ..errors import ModelError
from ..retry import TransientError, acall_with_retries, call_with_retries
from .choice import Model
from .endpoint import Attempt
from .failures import classify_error
from .limiter import ConcurrencyLimiter
from .profile import ModelProfile
from .request import ReplyStore, Request
from .routes import MissingModelError, Route

_MAX_POOLED_CONNECTIONS = 100


class Requester:
    """Sends requests to one model, which may wrap others, from any thread or event loop.

    `base_model` and `profile` are those of the model that is tried first by default.
    """

    def __init__(
        self,
        model: Model,
        *,
        max_concurrency: int = 8,
        timeout: float | None = None,
        max_retries: int | None = None,
        store: ReplyStore | None = None,
    ) -> None:
        self.model = model
        self.store = store
        self.base_model: Any = model
        self.profile = ModelProfile()
        self._static_route: Route | None = None
        try:
            route = Route(model, None, timeout)
        except MissingModelError:
            pass  # each call's config names the model
        else:
            self.base_model, self.profile = route.endpoints[0].model, route.endpoints[0].profile
            self._static_route = None if route.is_configurable else route
        self._timeout, self._max_retries = timeout, max_retries
        self._max_concurrency = max_concurrency
        self._limiters = {max_concurrency: ConcurrencyLimiter(max_concurrency)}
        self._paused_until = 0.0

    def send(self, request: Request, config: RunnableConfig | None = None) -> AIMessage:
        """Return the stored reply to `request`, or else send it."""
        with self._get_config_limiter(config), self._limiters[self._max_concurrency]:
            route = self.resolve_route(config)
            if (stored_reply := self._load_reply(request, route)) is not None:
                return stored_reply
            attempts: list[Attempt] = []

            def attempt_request() -> AIMessage:
                while (delay := self._paused_until - time.monotonic()) > 0:
                    time.sleep(delay)
                try:
                    return route.runnable.invoke(request, config, attempts=attempts)
                except Exception as error:
                    self._raise_classified(error, attempts)

            reply = call_with_retries(attempt_request, self._pause_on_rate_limit)
            return self._save_reply(request, reply, attempts[-1])

    async def asend(self, request: Request, config: RunnableConfig | None = None) -> AIMessage:
        async with self._get_config_limiter(config), self._limiters[self._max_concurrency]:
            route = self.resolve_route(config)
            if (stored_reply := self._load_reply(request, route)) is not None:
                return stored_reply
            attempts: list[Attempt] = []

            async def attempt_request() -> AIMessage:
                while (delay := self._paused_until - time.monotonic()) > 0:
                    await asyncio.sleep(delay)
                try:
                    return await route.runnable.ainvoke(request, config, attempts=attempts)
                except Exception as error:
                    self._raise_classified(error, attempts)

            reply = await acall_with_retries(attempt_request, self._pause_on_rate_limit)
            return self._save_reply(request, reply, attempts[-1])

    def resolve_route(self, config: RunnableConfig | None = None) -> Route:
        """Return the models that a call with `config` may reach."""
        return self._static_route or Route(self.model, config, self._timeout)

    def require_image_support(self) -> None:
        """Raise unless every member takes images. A configurable model is checked at each request."""
        for endpoint in self._static_route.endpoints if self._static_route else ():
            endpoint.require_image_support()

    def discard_reply(self, request: Request) -> None:
        """Delete the stored reply to `request`, so that the next run sends it again."""
        if self.store is not None:
            for key in request.reply_keys:
                self.store.forget(key)

    def _get_config_limiter(self, config: RunnableConfig | None) -> ConcurrencyLimiter | nullcontext[None]:
        """Return the limiter for a `max_concurrency` in `config` that is lower than ours."""
        limit = (config or {}).get("max_concurrency")
        if not limit or limit >= self._max_concurrency:
            return nullcontext()
        return self._limiters.setdefault(limit, ConcurrencyLimiter(limit))

    def _load_reply(self, request: Request, route: Route) -> AIMessage | None:
        if self.store is None:
            return None
        for key in route.iter_keys(request):
            if (reply := self.store.get(key)) is not None:
                request.reply_keys.append(key)
                return reply
        return None

    def _save_reply(self, request: Request, reply: AIMessage, attempt: Attempt) -> AIMessage:
        if self.store is not None:
            key = attempt.endpoint.compute_key(request)
            self.store.put(key, reply)
            request.reply_keys.append(key)
        return reply

    def _raise_classified(self, error: Exception, attempts: list[Attempt]) -> NoReturn:
        """Raise our error for `error`, inside a `TransientError` if the request may be repeated."""
        endpoint = next((attempt.endpoint for attempt in attempts if attempt.error is error), None)
        if endpoint is None:  # a wrapper's own error
            raise error
        our_error, max_retries = classify_error(error, endpoint.model)
        if isinstance(error, RuntimeError) and "Event loop is closed" in str(error):
            # The connection was pooled by an earlier asyncio.run(), and the next attempt takes another.
            raise TransientError(our_error, _MAX_POOLED_CONNECTIONS, retry_after=0.0) from error
        if max_retries and isinstance(our_error, ModelError):
            max_retries = endpoint.get_max_retries(self._max_retries, default=max_retries)
            raise TransientError(our_error, max_retries, our_error.retry_after) from error
        if our_error is error:
            raise error
        raise our_error from error

    def _pause_on_rate_limit(self, error: Exception, delay: float) -> None:
        """Make every request wait after a 429, since they share the limit."""
        if getattr(error, "status", None) == 429:
            self._paused_until = max(self._paused_until, time.monotonic() + delay)
