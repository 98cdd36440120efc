"""The client for one API: it loads the spec, builds the tools and calls their operations."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx

from ...errors import ToolError
from ...tools.function_tool import READ_ONLY_KEY
from ..base import Args, ToolkitTool
from ..network import arun_on_http_loop, is_http_url, run_on_http_loop
from .arguments import ArgumentsSchema
from .credentials import Credentials
from .operations import SAFE_METHODS, Operation
from .request import ApiRequest, build_request
from .response import describe_http_error, read_response
from .servers import ServerResolver, strip_userinfo
from .signature import OperationSignature, build_signature
from .spec import MAX_SPEC_BYTES, Spec, as_dict
from .token_parameters import TokenParameters
from .transport import Transport, is_same_origin


class ApiClient:
    def __init__(
        self,
        source: Path | str | Mapping[str, Any],
        transport: Transport,
        *,
        base_url: str | None,
        server_variables: Mapping[str, str],
        allow_path_slashes: bool,
    ) -> None:
        self._transport = transport
        self._credentials = transport.credentials
        self._base_url = base_url
        self._allow_path_slashes = allow_path_slashes
        self.spec = Spec(source, self._download_spec)
        self.servers = ServerResolver(self.spec, base_url, server_variables)
        self._token_parameters = TokenParameters(self.spec)

    def build_tool(self, operation: Operation, max_chars: int) -> ToolkitTool:
        signature = build_signature(self.spec, operation, self._credentials, self._token_parameters)
        return ToolkitTool.from_schema(
            ArgumentsSchema(signature.json_schema, operation.name, operation.description),
            handler=lambda args: run_on_http_loop(self._call_operation(operation, signature, args)),
            async_handler=lambda args: arun_on_http_loop(self._call_operation(operation, signature, args)),
            max_chars=max_chars,
            metadata={
                "method": operation.method,
                "path": operation.path,
                "tags": operation.tags,
                READ_ONLY_KEY: operation.method in SAFE_METHODS,
            },
        )

    async def _call_operation(self, operation: Operation, signature: OperationSignature, args: Args) -> Any:
        try:
            request = build_request(
                operation,
                signature,
                signature.add_token(args, self._credentials.token),
                server_url=self.servers.resolve_url(operation),
                credentials=self._credentials,
                all_paths=map(str, as_dict(self.spec.root.get("paths"))),
                allow_path_slashes=self._allow_path_slashes,
            )
        except (ValueError, TypeError) as error:
            raise ToolError(f"The arguments can't be sent: {error}. Give plain JSON values.") from error
        response = await self._transport.send_request(request, operation.label)
        return read_response(response, operation.label, self._credentials)

    def _download_spec(self, url: str) -> bytes:
        if not is_http_url(url):
            raise ToolError("The URL in spec must have a valid host and port.")
        # A spec is often published on another host than its API, and that host must not get the credentials.
        is_api_host = self._base_url and is_same_origin(httpx.URL(self._base_url), httpx.URL(url))
        credentials = self._credentials if is_api_host else Credentials(url=url)
        transport = replace(self._transport, credentials=credentials, max_bytes=MAX_SPEC_BYTES)
        label = "Fetching the spec"
        response = run_on_http_loop(transport.send_request(ApiRequest("GET", strip_userinfo(url)), label))
        if not response.head.is_success:
            reason = describe_http_error(response, label, credentials, with_remedy=False)
            raise ToolError(f"{reason} Check its URL. Credentials are sent only if base_url is on its host.")
        return response.content
