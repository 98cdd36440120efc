"""`WebSearch`: a tool that searches the web through Tavily."""

import os
from collections.abc import Coroutine, Iterable, Mapping
from typing import Any

from pydantic import SecretStr

from ...errors import ToolError, import_extra
from ...models.credentials import is_provider_endpoint
from ...schema import as_schema
from ..base import Args, ToolkitTool, validate_base_url, validate_limits
from ..network import arun_on_http_loop, run_on_http_loop
from .results import SearchResults

_MAX_QUERY_CHARS = 400
_MAX_RESULTS = 20
_RESERVED_OPTIONS = {"query", "max_results", "include_domains", "exclude_domains", "timeout"}
_DESCRIPTION = "Search the web for facts and news. Each result has a title, a URL and an excerpt."


class WebSearch(ToolkitTool):
    """A tool that takes `query` and `max_results`, and returns `SearchResults`.

    Args:
        api_key: By default, `TAVILY_API_KEY`, unless `base_url` names another server.
        base_url: By default, `TAVILY_BASE_URL`, or else Tavily's endpoint.
        max_results: The number of results to request if the model omits it.
        include_domains: Keep only results from these domains and their subdomains.
        exclude_domains: Drop results from these domains and their subdomains.
        options: Other Tavily search parameters, such as `topic` and `time_range`.
        timeout: Seconds for one search, including retries.
        max_retries: The number of retries after 408, 429, 5xx or a connection error.
    """

    def __init__(
        self,
        api_key: str | SecretStr | None = None,
        base_url: str | None = None,
        *,
        max_results: int = 5,
        include_domains: Iterable[str] = (),
        exclude_domains: Iterable[str] = (),
        options: Mapping[str, Any] | None = None,
        timeout: float = 30.0,
        max_retries: int = 2,
        name: str = "web_search",
        description: str = _DESCRIPTION,
    ) -> None:
        api_key = _resolve_api_key(api_key, base_url)
        validate_limits(timeout, max_results=max_results, max_retries=max_retries)
        if max_results > _MAX_RESULTS:
            raise ToolError(f"max_results must be <= {_MAX_RESULTS}, Tavily's limit, got {max_results}.")
        options = dict(options or {})
        if reserved_names := options.keys() & _RESERVED_OPTIONS:
            raise ToolError(
                f"options must not contain {min(reserved_names)!r}. Pass it to WebSearch directly."
            )
        base_url = base_url or os.environ.get("TAVILY_BASE_URL") or None
        validate_base_url(base_url)
        import_extra("tavily", "search")
        from .client import SearchClient

        included_domains, excluded_domains = _parse_domains(include_domains), _parse_domains(exclude_domains)
        client = SearchClient(
            api_key, base_url, included_domains, excluded_domains, options, timeout, max_retries
        )

        def search_web(args: Args) -> Coroutine[Any, Any, SearchResults]:
            if not (query := args["query"].strip()):
                raise ToolError("The query is blank. Give the words to search for.")
            return client.search_web(query, args.get("max_results") or max_results)

        super().__init__(
            name=name,
            description=description,
            fn_schema=as_schema(_build_json_schema(max_results), name=name, description=description),
            handler=lambda args: run_on_http_loop(search_web(args)),
            async_handler=lambda args: arun_on_http_loop(search_web(args)),
        )


def _resolve_api_key(api_key: str | SecretStr | None, base_url: str | None) -> str:
    """Return `api_key`, or else the environment's key if `base_url` may receive it."""
    if api_key is None:
        if not is_provider_endpoint("tavily", base_url):
            raise ToolError(
                "TAVILY_API_KEY is sent only to Tavily or TAVILY_BASE_URL. Pass api_key with base_url."
            )
        api_key = os.environ.get("TAVILY_API_KEY", "")
    key = (api_key.get_secret_value() if isinstance(api_key, SecretStr) else api_key).strip()
    # Without a key, Tavily's client would still send the query to the public service.
    if not key:
        raise ToolError("Web search needs a Tavily API key. Set TAVILY_API_KEY, or pass api_key.")
    if not (key.isascii() and key.isprintable()):
        raise ToolError("api_key or TAVILY_API_KEY must be one line of printable ASCII. Copy the key again.")
    return key


def _parse_domains(domains: Iterable[str]) -> list[str]:
    return [domain.strip() for domain in (domains.split(",") if isinstance(domains, str) else domains)]


def _build_json_schema(default_max_results: int) -> dict[str, Any]:
    query = {"type": "string", "maxLength": _MAX_QUERY_CHARS, "description": "What to search for."}
    count = {"type": "integer", "minimum": 1, "maximum": _MAX_RESULTS, "default": default_max_results}
    return {"type": "object", "properties": {"query": query, "max_results": count}, "required": ["query"]}
