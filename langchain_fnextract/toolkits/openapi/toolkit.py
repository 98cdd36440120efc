"""`OpenAPIToolkit`: a tool for each operation of a REST API."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ...errors import import_extra
from ..base import StaticToolkit, validate_base_url, validate_limits
from .credentials import Credentials
from .operations import Patterns, filter_operations, list_operations


class OpenAPIToolkit(StaticToolkit):
    """The tools for a REST API. Create one with `from_spec`."""

    title: str

    @classmethod
    def from_spec(
        cls,
        spec: Path | str | Mapping[str, Any],
        *,
        base_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        allow_writes: bool = False,
        params: Mapping[str, str] | None = None,
        token: str | None = None,
        basic: tuple[str, str] | None = None,
        api_key: str | Mapping[str, str] | None = None,
        tags: Patterns | None = None,
        operations: Patterns | None = None,
        paths: Patterns | None = None,
        server_variables: Mapping[str, str] | None = None,
        allow_path_slashes: bool = False,
        timeout: float = 30.0,
        max_retries: int = 2,
        max_response_bytes: int = 10_000_000,
        max_chars: int = 8000,
    ) -> Self:
        """Return a toolkit for a Swagger 2.0 or OpenAPI 3 spec, in JSON or YAML.

        Args:
            spec: A path, a URL or a dict.
            base_url: Replaces the spec's server.
            headers: Sent with every request, and never shown to the model.
            allow_writes: Also offer the operations that are not GET, HEAD or OPTIONS.
            params: Query parameters that are sent with every request, and never shown.
            token: A bearer token.
            basic: A user name and password.
            api_key: The key for the spec's `apiKey` security scheme, or a dict of keys by scheme name.
            tags: Offer only operations with one of these tags. Like the next two, it takes `*` patterns.
            operations: Offer only these, by `operationId` or tool name.
            paths: Offer only these paths.
            server_variables: Values for the variables in the spec's server URL.
            allow_path_slashes: Send a slash in a path argument as %2F. By default it is an error.
            timeout: Seconds for one call, including retries and redirects.
            max_retries: The number of retries of a read after 408, 429, 5xx or a connection error.
            max_response_bytes: A larger response is an error.
            max_chars: The maximum length of a `ToolMessage`'s text. Its artifact is not truncated.
        """
        import_extra("httpx", "openapi")
        from .client import ApiClient
        from .transport import Transport

        validate_limits(
            timeout, max_response_bytes=max_response_bytes, max_chars=max_chars, max_retries=max_retries
        )
        if base_url is not None:
            base_url = str(base_url).strip()
        validate_base_url(base_url)
        credentials = Credentials(url=base_url, headers=headers, params=params, token=token, basic=basic)
        client = ApiClient(
            spec,
            Transport(credentials, timeout, max_retries, max_response_bytes),
            base_url=base_url,
            server_variables=server_variables or {},
            allow_path_slashes=allow_path_slashes,
        )
        credentials.add_api_keys(client.spec, api_key)
        all_operations = list_operations(client.spec)
        client.servers.validate_variables(all_operations)
        filters = {"tag": tags, "operation": operations, "path": paths}
        selected_operations = filter_operations(all_operations, filters, allow_writes)
        toolkit = cls(title=client.spec.title)
        toolkit._tools = [client.build_tool(operation, max_chars) for operation in selected_operations]
        return toolkit
