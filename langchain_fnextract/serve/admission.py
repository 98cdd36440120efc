"""Admission control: authorizes each request, and limits its size and the number that run concurrently."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, fields
from functools import partial
from typing import IO

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import SchemaError, truncate_repr
from .authorization import authorize_request
from .bodies import BUFFER_BYTES, IDLE_TIMEOUT_SECONDS, BodySpool
from .http_errors import HttpError, create_overload_error, to_http_error

_SLOW_READER_SECONDS = 0.25
_THREADS_PER_REQUEST = 8  # a batch runs this many inputs at once


@dataclass(frozen=True)
class Limits:
    max_request_bytes: int = 10_000_000
    max_batch: int = 100
    max_concurrency: int = 64
    max_waiting: int = 512
    max_messages: int = 1000

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            minimum = 0 if field.name == "max_waiting" else 1
            if type(value) is not int or value < minimum:
                raise SchemaError(
                    f"{field.name} must be an integer >= {minimum}, got {truncate_repr(value)}."
                )


class AdmissionMiddleware:
    """ASGI middleware. A request takes one of the `max_concurrency` slots only once its body has arrived."""

    def __init__(self, app: ASGIApp, api_key: str | None, limits: Limits) -> None:
        self._app = app
        self._api_key = api_key
        self._limits = limits
        self._slots = asyncio.Semaphore(limits.max_concurrency)
        self._admitted_count = 0
        max_disk_bytes = (limits.max_concurrency + limits.max_waiting) * limits.max_request_bytes
        self._spool = BodySpool(limits.max_request_bytes, max_disk_bytes)
        self._loop: asyncio.AbstractEventLoop | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            if scope["path"].removeprefix(scope.get("root_path", "")) != "/health":
                authorize_request(request, self._api_key)
            if request.method in ("GET", "HEAD"):
                await self._app(scope, receive, send)
            else:
                await self._admit_request(request, send)
        except ClientDisconnect:
            pass
        except HttpError as http_error:
            response = http_error.to_response()
            if http_error.status == 401:
                response.headers.append("WWW-Authenticate", "Bearer")
                response.headers.append("WWW-Authenticate", 'Basic realm="The password is the API key"')
            await response(scope, receive, send)

    async def _admit_request(self, request: Request, send: Send) -> None:
        """Receive the body, wait for a slot and run the request."""
        self._check_capacity()
        async with self._spool.receive_body(request) as body:
            self._check_capacity()
            self._install_thread_pool()
            self._admitted_count += 1
            try:
                await self._slots.acquire()
                with ExitStack() as slot:
                    slot.callback(self._slots.release)
                    send_to_client = partial(_send_to_client, send, slot.close)
                    await self._run_until_disconnect(request, body, send_to_client)
            finally:
                self._admitted_count -= 1

    def _check_capacity(self) -> None:
        if self._admitted_count >= self._limits.max_concurrency + self._limits.max_waiting:
            raise create_overload_error()

    def _install_thread_pool(self) -> None:
        """Enlarge the loop's default executor, which LangChain's slow sync steps would otherwise exhaust."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            self._loop = loop
            loop.set_default_executor(ThreadPoolExecutor(self._limits.max_concurrency * _THREADS_PER_REQUEST))

    async def _run_until_disconnect(self, request: Request, body: IO[bytes], send: Send) -> None:
        """Run the app, and cancel it if the client disconnects, so that no unread reply is paid for."""
        has_more_body = True
        is_response_started = is_response_finished = False

        async def replay_body() -> Message:
            nonlocal has_more_body
            if not has_more_body:
                return await asyncio.shield(disconnect_task)
            chunk = body.read(BUFFER_BYTES)
            has_more_body = len(chunk) == BUFFER_BYTES
            if has_more_body:
                await asyncio.sleep(0)  # other requests run while a large form is parsed
            return {"type": "http.request", "body": chunk, "more_body": has_more_body}

        async def send_response_message(message: Message) -> None:
            nonlocal is_response_started, is_response_finished
            is_response_started = True
            is_response_finished = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        disconnect_task = asyncio.ensure_future(request.receive())
        app_task = asyncio.ensure_future(self._app(request.scope, replay_body, send_response_message))
        try:
            await asyncio.wait([disconnect_task, app_task], return_when=asyncio.FIRST_COMPLETED)
            if app_task.done() or is_response_finished:
                await app_task
        except Exception as error:
            if is_response_started:
                raise
            raise to_http_error(error) from error
        finally:
            disconnect_task.cancel()
            app_task.cancel()


async def _send_to_client(send: Send, release_slot: Callable[[], None], message: Message) -> None:
    """Send `message`. A client that stops reading loses its slot, and then its connection."""
    timer = asyncio.get_running_loop().call_later(_SLOW_READER_SECONDS, release_slot)
    try:
        async with asyncio.timeout(IDLE_TIMEOUT_SECONDS):
            await send(message)
    except TimeoutError:
        raise ClientDisconnect from None
    finally:
        timer.cancel()
