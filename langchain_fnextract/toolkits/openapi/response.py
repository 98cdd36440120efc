"""Conversion of a response to a Python value, or to an error that a model can act on."""

import json
import sys
from typing import Any

import httpx

from ...errors import ToolError
from ...results.json_values import to_json_value
from ...schema.scalars import parse_json_number
from .bodies import is_json
from .credentials import Credentials
from .transport import ApiResponse

_MAX_ERROR_CHARS = 1500
_REMEDIES = {
    400: "Correct the arguments.",
    401: "The application's credentials are missing or wrong, and other arguments won't help.",
    403: "The application's credentials don't allow this.",
    404: "Check the names and ids.",
    422: "Correct the arguments.",
    429: "Wait before trying again.",
}
_TEXT_TYPES = ("text/", "xml", "yaml", "javascript", "json", "x-www-form-urlencoded")


class _Page:
    """A result whose Link header names a next page, which the model can't tell from the body."""

    def for_model(self) -> str:
        text = json.dumps(to_json_value(self), ensure_ascii=False)
        return f"This is one page, and more results are on the next.\n{text}"


class _ListPage(_Page, list[Any]):
    pass


class _DictPage(_Page, dict[str, Any]):
    pass


def read_response(response: ApiResponse, label: str, credentials: Credentials) -> Any:
    """Return JSON as its value, text as `str`, other content as `bytes`, and none as `{"status": ...}`."""
    http_response = response.head
    if not http_response.is_success and http_response.status_code not in (302, 303, 304):
        raise ToolError(describe_http_error(response, label, credentials))
    if not http_response.is_success or not response.content:
        summary: dict[str, Any] = {"status": http_response.status_code}
        if "location" in http_response.headers:
            summary["location"] = credentials.result_redactor.redact_text(http_response.headers["location"])
        if http_response.has_redirect_location:
            summary["note"] = "The content is on another host, and was not fetched."
        return summary
    value = credentials.result_redactor.redact_value(_decode_content(response))
    if "next" in http_response.links and isinstance(value, list | dict):
        return _ListPage(value) if isinstance(value, list) else _DictPage(value)
    return value


def describe_http_error(
    response: ApiResponse, label: str, credentials: Credentials, with_remedy: bool = True
) -> str:
    """Return a redacted message with the status and truncated body. `label` names the request."""
    http_response = response.head
    body = credentials.error_redactor.redact_value(_decode_content(response))
    if isinstance(body, bytes):
        body = ""
    text = " ".join((body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)).split())
    if len(text) > _MAX_ERROR_CHARS:
        text = text[:_MAX_ERROR_CHARS] + "… [cut]"
    message = f"{label} failed with HTTP {http_response.status_code} {http_response.reason_phrase}".rstrip()
    message += f": {text}" if text else "."
    if http_response.has_redirect_location:
        message += f" It leads to another host, {http_response.headers['location']}, and was not followed."
    elif with_remedy:
        message += f" {_get_error_hint(http_response)}"
    return credentials.error_redactor.redact_text(message).strip()


def _get_error_hint(http_response: httpx.Response) -> str:
    if retry_after := http_response.headers.get("retry-after"):
        return f"Try again after {retry_after}{' s' if retry_after.isdecimal() else ''}."
    if http_response.is_server_error:
        return "The fault is the server's."
    return _REMEDIES.get(http_response.status_code, "")


def _decode_content(response: ApiResponse) -> Any:
    media_type = response.head.headers.get("content-type", "").lower()
    is_text = any(text_type in media_type for text_type in _TEXT_TYPES)
    try:
        text = response.content.decode(response.head.encoding or "utf-8", "replace" if is_text else "strict")
    except (UnicodeError, LookupError):
        return response.content
    text = text.removeprefix("\ufeff")
    if is_json(media_type) or text.lstrip().startswith(("{", "[")):
        try:
            return json.loads(text, parse_float=_parse_float)
        except (ValueError, RecursionError):
            return text
    return text if is_text or "\0" not in text else response.content


def _parse_float(text: str) -> float:
    """Return a float, which keeps `text` if it rounds it, so that a later request can send every digit."""
    number = float(text)
    if len(text) <= sys.float_info.dig or repr(number) == text:
        return number
    literal = parse_json_number(text)
    return literal if literal.is_rounded else number
