"""Resolution of the server URL for an operation."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

from ...errors import ToolError, truncate_repr
from ..network import get_host, is_http_url
from .operations import PLACEHOLDER, Operation
from .spec import Node, Spec, as_dict, as_list


@dataclass(frozen=True, repr=False)
class ServerResolver:
    """`base_url` replaces the spec's servers. If it has no path, a relative server URL is joined to it."""

    spec: Spec
    base_url: str | None
    variables: Mapping[str, str]

    def validate_variables(self, operations: list[Operation]) -> None:
        """Raise `ToolError` if `variables` has a name that is in no operation's server URL."""
        if not self.variables:
            return
        known_names = {name for op in operations for name in PLACEHOLDER.findall(self._get_server(op)["url"])}
        if unknown_names := set(self.variables) - known_names:
            raise ToolError(
                f"server_variables has the unknown name {truncate_repr(min(unknown_names))}. "
                f"Use one of {sorted(known_names)}."
            )

    def resolve_url(self, operation: Operation) -> str:
        """Return the server URL for `operation`, without credentials, a query or a trailing slash."""
        server = self._get_server(operation)
        is_relative = "//" not in server["url"] and not server["url"].startswith("{")
        if self.base_url and (not is_relative or urlsplit(self.base_url).path.strip("/")):
            return _normalize_url(self.base_url)
        spec_url = self.spec.url if self.spec.url.startswith("http") else "https:"
        url = PLACEHOLDER.sub(lambda match: self._get_variable(server, match[1]), server["url"])
        url = urljoin(self.base_url or spec_url, url)
        if not is_http_url(url):
            raise ToolError(f"The spec names no host for {operation.label}. Pass base_url.")
        return _normalize_url(url)

    def _get_server(self, operation: Operation) -> Node:
        root = self.spec.root
        if self.spec.is_swagger:
            schemes = as_list(operation.raw.get("schemes") or root.get("schemes"))
            scheme = next((f"{name}:" for name in ("https", "http") if name in schemes), "")
            origin = f"{scheme}//{root['host']}" if root.get("host") else ""
            return {"url": f"{origin}/{str(root.get('basePath') or '').lstrip('/')}"}
        servers = operation.raw.get("servers") or operation.path_item.get("servers") or root.get("servers")
        server = as_dict(next(iter(as_list(servers)), None))
        return server | {"url": str(server.get("url") or "/")}

    def _get_variable(self, server: Node, name: str) -> str:
        value = self.variables.get(name, as_dict(as_dict(server.get("variables")).get(name)).get("default"))
        if value is None:
            message = f"The server variable {truncate_repr(name)} has no default. Set it in server_variables."
            raise ToolError(message)
        return str(value)


def strip_userinfo(url: str) -> str:
    return urlsplit(url)._replace(netloc=get_host(url)).geturl()


def _normalize_url(url: str) -> str:
    url_parts = urlsplit(url)
    return f"{url_parts.scheme}://{get_host(url)}{url_parts.path.rstrip('/')}"
