"""Sending a request, with credentials, a total timeout, retries, redirects and a size limit."""

import asyncio
import weakref
from dataclasses import dataclass, field, replace
from functools import partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import parse_qsl, quote, urlencode

import httpx

from ...errors import ToolError
from ...retry import TransientError, acall_with_retries, parse_retry_after
from ..network import get_host, is_transient_status
from .credentials import Credentials
from .operations import SAFE_METHODS
from .request import ApiRequest

_MAX_REDIRECTS = 5
_MAX_ERROR_BYTES = 100_000


@dataclass(frozen=True)
class ApiResponse:
    """`head` is httpx's closed response. It is a redirect only if that leads to another origin."""

    head: httpx.Response
    content: bytes


class _TransientStatusError(Exception):
    def __init__(self, response: ApiResponse) -> None:
        self.response = response


class _RedactedURL(httpx.URL):
    """A URL that prints without its query. httpx logs each URL, and a query may contain an API key."""

    def __str__(self) -> str:
        return super().__str__().partition("?")[0]


@dataclass(eq=False)
class Transport:
    """A pooled HTTP client whose coroutines must run on the background loop."""

    credentials: Credentials
    timeout: float
    max_retries: int
    max_bytes: int
    _pool: tuple[asyncio.AbstractEventLoop, httpx.AsyncClient] | None = field(default=None, init=False)

    async def send_request(self, request: ApiRequest, label: str) -> ApiResponse:
        """Return the final response, whatever its status. `label` names the request in errors."""
        host = get_host(request.url)
        may_have_written = request.method not in SAFE_METHODS
        try:
            attempt = partial(self._attempt_request, request, label)
            return await acall_with_retries(attempt, total_timeout=self.timeout)
        except _TransientStatusError as error:
            return error.response
        except TimeoutError:
            message = f"{label} got no full answer from {host} in {self.timeout:g} s. Ask for less."
        except (httpx.ConnectError, httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
            message = f"{label} could not reach {host}: {error}. Check the address."
            may_have_written = False
        except httpx.HTTPError as error:
            message = f"{label} to {host} broke off: {str(error) or type(error).__name__}."
        if may_have_written:
            message += " The change may have been made, so check before repeating it."
        # Raised outside the except blocks, because httpx's exceptions contain the request's credentials.
        raise ToolError(self.credentials.error_redactor.redact_text(message))

    async def _attempt_request(self, request: ApiRequest, label: str) -> ApiResponse:
        """Send `request`, and raise `TransientError` for a transient failure. Only safe methods retry."""
        max_retries = self.max_retries if request.method in SAFE_METHODS else 0
        try:
            response = await self._follow_redirects(request, label)
        except (httpx.NetworkError, httpx.RemoteProtocolError) as error:
            raise TransientError(error, max_retries) from None
        if is_transient_status(response.head.status_code):
            retry_after = parse_retry_after(response.head.headers)
            raise TransientError(_TransientStatusError(response), max_retries, retry_after)
        return response

    async def _follow_redirects(self, request: ApiRequest, label: str) -> ApiResponse:
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self._fetch_response(request, label)
            if not response.head.has_redirect_location:
                return response
            url = httpx.URL(request.url)
            target = url.join(response.head.headers["location"])
            if not is_same_origin(url, target):
                return response
            request = replace(request, url=str(target.copy_with(fragment=None, userinfo=b"")))
            if response.head.status_code in (302, 303) and request.method != "HEAD":
                headers = {name: value for name, value in request.headers.items() if name != "content-type"}
                request = ApiRequest("GET", request.url, headers)
        raise ToolError(f"{label} was redirected more than {_MAX_REDIRECTS} times. Check the address.")

    async def _fetch_response(self, request: ApiRequest, label: str) -> ApiResponse:
        """Send `request` once, and read the body up to the size limit."""
        http_response = await self._get_client().send(self._add_credentials(request), stream=True)
        try:
            # One layer of compression expands a chunk about 1,000 times at most. More layers have no bound.
            if "," in http_response.headers.get("content-encoding", ""):
                raise ToolError(
                    f"{label} got an answer that is compressed more than once, which is not read."
                )
            max_bytes = self.max_bytes if http_response.is_success else _MAX_ERROR_BYTES
            content = bytearray()
            async for chunk in http_response.aiter_bytes():
                content += chunk
                if len(content) > max_bytes:
                    break
        finally:
            await http_response.aclose()
        if len(content) > max_bytes and http_response.is_success:
            raise ToolError(
                f"{label} succeeded, but its answer is larger than the limit of {max_bytes:,} bytes "
                "(max_response_bytes). Ask for less, with a filter or a smaller page."
            )
        return ApiResponse(http_response, bytes(content))

    def _add_credentials(self, request: ApiRequest) -> httpx.Request:
        headers = {"user-agent": "langchain-fnextract", "accept-encoding": "gzip"}
        headers |= request.headers | self.credentials.headers
        if "content-type" in request.headers:
            headers["content-type"] = request.headers["content-type"]
        if cookies := [f"{name}={value}" for name, value in self.credentials.cookies.items()]:
            headers["cookie"] = "; ".join(filter(None, [*cookies, headers.get("cookie")]))
        url = request.url
        query = dict(parse_qsl(url.partition("?")[2]))  # A redirect's URL may already have the parameters.
        if params := {name: value for name, value in self.credentials.params.items() if name not in query}:
            url += ("&" if "?" in url else "?") + urlencode(params, quote_via=quote)
        raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        http_request = httpx.Request(request.method, url, headers=raw_headers, content=request.content)
        http_request.url = _RedactedURL(http_request.url)
        return http_request

    def _get_client(self) -> httpx.AsyncClient:
        """Return the client for the running loop, which is a new loop after a fork."""
        loop = asyncio.get_running_loop()
        if self._pool is None or self._pool[0] is not loop:
            no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
            client = httpx.AsyncClient(timeout=None, cookies=no_cookies)
            self._pool = (loop, client)
            cleanup = weakref.finalize(self, lambda: asyncio.run_coroutine_threadsafe(client.aclose(), loop))
            cleanup.atexit = False
        return self._pool[1]


def is_same_origin(url: httpx.URL, target: httpx.URL) -> bool:
    """Return whether the scheme, host and port match. An upgrade to HTTPS on the default ports counts."""
    is_upgrade = (url.scheme, target.scheme, url.port) == ("http", "https", None)
    return (url.host, url.port) == (target.host, target.port) and (url.scheme == target.scheme or is_upgrade)
