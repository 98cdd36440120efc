"""A wrapper for Tavily's client that adds retries, a total timeout, one error type and a domain filter."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx
from tavily import AsyncTavilyClient  # type: ignore[import-untyped]

from ...errors import ToolError
from ...models.credentials import is_provider_endpoint
from ...retry import TransientError, acall_with_retries, parse_retry_after
from ..network import is_transient_status
from ..redaction import Redactor
from .results import SearchResults

_REMEDIES = {
    400: "Correct the query.",
    401: "Check the Tavily API key.",
    429: "Wait before searching again.",
    432: "Raise the Tavily plan's limit.",
    433: "Raise the Tavily account's spending limit.",
}


@dataclass(frozen=True)
class SearchClient:
    api_key: str = field(repr=False)
    base_url: str | None = field(repr=False)
    include_domains: Sequence[str]
    exclude_domains: Sequence[str]
    options: Mapping[str, Any]
    timeout: float
    max_retries: int

    async def search_web(self, query: str, max_results: int) -> SearchResults:
        """Return the hits that pass the domain filters. Every failure raises `ToolError`."""
        try:
            async with httpx.AsyncClient() as session:
                attempt = partial(self._fetch_hits, session, query, max_results)
                hits = await acall_with_retries(attempt, total_timeout=self.timeout)
        except TimeoutError:
            raise self._build_error(f"no answer came in {self.timeout:g} s. Try again.") from None
        return SearchResults([hit for hit in hits if self._is_allowed(hit["url"])][:max_results])

    async def _fetch_hits(self, session: httpx.AsyncClient, query: str, max_results: int) -> SearchResults:
        """Send one request. Raise `TransientError` if it fails and may be retried."""
        response: httpx.Response | None = None

        async def record_response(http_response: httpx.Response) -> None:
            nonlocal response
            await http_response.aread()
            response = http_response

        # Tavily's exceptions omit the status code and Retry-After, so a hook records the response.
        session.event_hooks = {"response": [record_response]}
        tavily_client = AsyncTavilyClient(self.api_key, api_base_url=self.base_url, client=session)
        if not is_provider_endpoint("tavily", self.base_url):
            # Tavily's client sets these headers from environment variables.
            session.headers.pop("X-Project-ID", None)
            session.headers.pop("X-Tavily-Orgid", None)
        try:
            await tavily_client.search(
                query,
                max_results=max_results,
                include_domains=list(self.include_domains) or None,
                exclude_domains=list(self.exclude_domains) or None,
                timeout=self.timeout + 1,
                **self.options,
            )
            assert response is not None
            return SearchResults(map(_normalize_hit, response.json()["results"]))
        except Exception as error:  # Tavily's exceptions have no common base class.
            tool_error = self._build_error(_describe_failure(error, response))
            is_connection_error = isinstance(error, httpx.NetworkError | httpx.RemoteProtocolError)
        # Raised outside the except block, because the original exception may contain the API key.
        if response is None and is_connection_error:
            raise TransientError(tool_error, self.max_retries)
        if response is not None and is_transient_status(response.status_code):
            raise TransientError(tool_error, self.max_retries, parse_retry_after(response.headers))
        raise tool_error

    def _build_error(self, reason: str) -> ToolError:
        reason = Redactor([self.api_key]).redact_text(reason)
        return ToolError(f"The web search failed: {textwrap.shorten(reason, 1000, placeholder='…')}")

    def _is_allowed(self, url: str) -> bool:
        is_included = not self.include_domains or _matches_domain(url, self.include_domains)
        return is_included and not _matches_domain(url, self.exclude_domains)


def _normalize_hit(hit: dict[str, Any]) -> dict[str, Any]:
    title = hit.get("title") or hit["url"]
    return hit | {"title": title, "url": hit["url"].strip(), "content": hit.get("content") or ""}


def _describe_failure(error: Exception, response: httpx.Response | None) -> str:
    if response is None:
        return f"{str(error) or type(error).__name__}. Check the network and base_url."
    if response.status_code == 200:
        return "the answer is not a list of results. Check base_url."
    try:
        detail = response.json()["detail"]
        text = detail["error"] if isinstance(detail, dict) else json.dumps(detail, ensure_ascii=False)
    except (ValueError, LookupError, TypeError):
        text = response.text
    detail = " ".join(str(text).split()).rstrip(".") or response.reason_phrase
    return f"HTTP {response.status_code}: {detail}. {_REMEDIES.get(response.status_code, '')}".strip()


def _matches_domain(url: str, domains: Sequence[str]) -> bool:
    """Return whether `url` is in one of `domains` or its subdomains, such as *.edu or example.org/blog."""
    try:
        url_parts = urlsplit(url.replace("\\", "/"))
    except ValueError:
        return False
    host = f".{(url_parts.hostname or '').rstrip('.')}"
    for domain in domains:
        rule = urlsplit(domain if "//" in domain else f"//{domain}")
        suffix = "." + (rule.hostname or "").lstrip("*.").removeprefix("www.")
        if host.endswith(suffix) and f"{url_parts.path}/".startswith(rule.path.rstrip("/*") + "/"):
            return True
    return False
