"""Parses and serializes the JSON in requests, responses and events."""

import gc
import json
from collections.abc import Mapping
from typing import Any

from fastapi.responses import Response
from pydantic_core import from_json

from ..errors import DocumentError, truncate_repr


def parse_request_field(body: bytes, key: str) -> Any:
    """Return the `key` field of a JSON body. `config` is ignored, so a client can't change settings."""
    try:
        request = _parse_json(body)
    except ValueError as error:
        raise DocumentError(f'The request is not JSON in UTF-8: {error}. Send {{"{key}": ...}}.') from error
    if not isinstance(request, dict) or key not in request:
        raise DocumentError(f'The request {truncate_repr(request)} has no "{key}". Send {{"{key}": ...}}.')
    for name in request.keys() - {key, "config", "kwargs", "diff"}:
        if not name.startswith(("include_", "exclude_")):  # LangServe's filters for intermediate steps
            raise DocumentError(f'The request has the unknown key {truncate_repr(name)}. Send only "{key}".')
    return request[key]


def _parse_json(body: bytes) -> Any:
    """Parse with the garbage collector paused: its passes would multiply the time that the GIL is held."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return from_json(body.decode(json.detect_encoding(body)), allow_inf_nan=False)
    finally:
        if was_enabled:
            gc.enable()


def create_json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # A lone surrogate, which UTF-8 can't hold, becomes its JSON escape.
    body = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
    return Response(body, status, headers, media_type="application/json")


def create_event(name: str, value: Any) -> dict[str, str]:
    # ASCII only, because clients split the stream at Unicode line separators too.
    return {"event": name, "data": json.dumps(value)}
