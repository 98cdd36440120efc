"""Authorizes a request by its API key, or by its loopback address if the server has no key."""

import base64
import hmac
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.requests import Request

from ..errors import truncate_repr
from .http_errors import HttpError


def authorize_request(request: Request, api_key: str | None) -> None:
    """Raise `HttpError` with status 401 or 403 unless `request` is allowed."""
    if api_key is None:
        _require_loopback(request)
        _require_same_origin(request)
        return
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    scheme, client_key = scheme.lower(), credentials.strip().encode("latin-1")
    if scheme == "basic":  # the only scheme that a browser can send when it opens the playground
        with suppress(ValueError):
            client_key = base64.b64decode(client_key).partition(b":")[2]
    if scheme not in ("bearer", "basic") or not hmac.compare_digest(client_key, api_key.encode()):
        raise HttpError(401, "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY'.")
    if scheme == "basic":
        _require_same_origin(request)


def is_loopback(host: str) -> bool:
    address = _parse_ip_address(host)
    return address.is_loopback if address else host.lower().removesuffix(".") == "localhost"


def _parse_ip_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _require_loopback(request: Request) -> None:
    server_address = (request.scope.get("server") or [""])[0]
    if not _parse_ip_address(server_address):  # a test client or a Unix socket
        return
    client_address = request.client.host if request.client else server_address
    if not (is_loopback(server_address) and is_loopback(client_address)):
        raise HttpError(403, "Without an API key, this server answers only on loopback. Start it with a key.")
    host = request.headers.get("host", "")
    hostname = host if host.endswith("]") else host.rsplit(":", 1)[0]
    if not is_loopback(hostname):  # DNS rebinding: a web page can point its own domain at 127.0.0.1
        raise HttpError(
            403, f"Without an API key, the host must be localhost or 127.0.0.1, not {truncate_repr(host)}."
        )


def _require_same_origin(request: Request) -> None:
    """Reject a cross-origin request, for which a browser also sends saved passwords and reaches loopback."""
    origin = request.headers.get("origin")
    if origin and origin.partition("://")[2].lower() != request.headers.get("host", "").lower():
        raise HttpError(
            403, f"A page at {truncate_repr(origin)} may call this server only with a Bearer API key."
        )
