"""Convert a provider's exception to one of our errors, with the number of retries that it gets."""

import json
import re
from typing import Any

from langchain_core import exceptions as langchain
from langchain_core.messages import AIMessage
from pydantic import ValidationError

from ..errors import (
    ContextOverflowError,
    FnExtractError,
    ModelError,
    RefusalError,
    ReplyError,
    is_serving,
    server_logger,
)
from ..replies.messages import REJECTED_CALL_KEY
from ..retry import parse_retry_after
from .clients import build_reply
from .credentials import PLACEHOLDER_API_KEY
from .introspection import describe_endpoint, list_api_keys

_BILLING = re.compile(r"insufficient_quota|credit_balance|credit balance|spend_limit_exceeded|billing_\w+")
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|context window|prompt is too long"
)
# Gemini and Bedrock report these with status 400, and a client that has no credentials sends no request.
_BAD_KEY = re.compile(r"API_KEY_INVALID|Unable to locate credentials|Could not resolve authentication")
_UNKNOWN_MODEL = re.compile(r"model identifier is invalid|invalid_model|model_decommissioned")
_FORCED_CALL = re.compile(r"tool[_ ]?choice|forced tool", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"""retryDelay["']: ["'](\d+(?:\.\d+)?)s""")  # Gemini sends no Retry-After
_REJECTED_CALL_CODES = ("tool_use_failed", "json_validate_failed")  # Groq's
_STATUS_BY_CODE = {"invalid_api_key": 401, "model_not_found": 404, "rate_limit_exceeded": 429}
_STATUS_BY_CLASS = {
    langchain.ModelAuthenticationError: 401,
    langchain.ModelPermissionDeniedError: 403,
    langchain.ModelNotFoundError: 404,
    langchain.ModelRateLimitError: 429,
}
_MAX_CAUSE_COUNT = 8
_MIN_REDACTED_KEY_LENGTH = 7  # a shorter key is a placeholder, and may be part of a word


def recover_reply(error: Exception) -> AIMessage | None:
    """Return the reply that `error` holds: a cut-off structured one, or one that the provider rejected."""
    if (completion := getattr(error, "completion", None)) is not None:
        choice, usage = completion.choices[0], completion.usage.model_dump() if completion.usage else {}
        metadata = {"finish_reason": choice.finish_reason, "service_tier": completion.service_tier}
        return build_reply(choice.message.content or "", metadata, usage)
    body = _get_error_body(error)
    if body.get("code") in _REJECTED_CALL_CODES:
        return build_reply(
            str(body.get("failed_generation") or ""), {REJECTED_CALL_KEY: body.get("message")}, {}
        )
    return None


def is_forced_call_error(error: Exception) -> bool:
    """Return whether the provider rejected a request for its `tool_choice`."""
    return (
        _get_status(error) in (400, 422)
        and bool(_FORCED_CALL.search(str(error)))
        and not recover_reply(error)
    )


def classify_error(error: Exception, model: Any) -> tuple[FnExtractError, int]:
    """Return our error for one that a request to `model` raised, and its default number of retries."""
    if isinstance(error, FnExtractError):
        return error, 0
    endpoint, api_keys = describe_endpoint(model), list_api_keys(model)
    detail = _get_error_text(error, api_keys)
    if is_serving.get():  # a tool or chain may pass this message on in its result
        server_logger.warning("A request to %s failed: %s", endpoint, detail)
        endpoint, detail = "model", "see the server's log"
    status = _get_status(error)
    full_text = f"{error} {getattr(error, 'body', '')}"

    if isinstance(error, langchain.ContextOverflowError) or _OVERFLOW.search(full_text) or status == 413:
        message = (
            f"The request is too long for {endpoint}: {detail}. Use a smaller chunk_size or fewer examples."
        )
        return ContextOverflowError(message, status=status), 0
    if isinstance(error, langchain.ModelRefusalError):
        return RefusalError(f"The model refused: {detail}."), 0
    if fatal_message := _describe_fatal_error(status, full_text, api_keys, endpoint, detail):
        return ModelError(fatal_message, fatal=True, status=status), 0
    if transient := _classify_transient_error(error, status, endpoint, detail):
        return transient
    if status and status >= 400:
        message = f"The request was rejected ({status}) by {endpoint}: {detail}. Check the model's options."
        return ModelError(message, status=status), 0
    if isinstance(error, ValidationError | json.JSONDecodeError | LookupError):
        return ReplyError(f"The reply from {endpoint} can't be read: {detail}. Try again."), 0
    message = f"The request to {endpoint} failed with {type(error).__name__}: {detail}."
    return ModelError(message, status=status), 0


def _describe_fatal_error(
    status: int | None, full_text: str, api_keys: list[str], endpoint: str, detail: str
) -> str | None:
    """Return the message for an error of billing, authentication or model name, and None for any other."""
    if status == 402 or _BILLING.search(full_text):
        return f"The account for {endpoint} is out of credit: {detail}. Check its billing."
    is_key_error = status in (401, 403) or _BAD_KEY.search(full_text)
    if is_key_error and PLACEHOLDER_API_KEY in api_keys:
        return (
            f"No key was given for {endpoint}, which answered {status}: {detail}. Set --model-api-key-env, "
            "model_api_key in TOML, or resolve_model's api_key."
        )
    if is_key_error:
        return f"The key for {endpoint} was refused ({status or 'no status'}): {detail}. Check the API key."
    if status == 404 or _UNKNOWN_MODEL.search(full_text):
        return f"No {endpoint} was found: {detail}. Check the model's name and base URL."
    return None


def _classify_transient_error(
    error: Exception, status: int | None, endpoint: str, detail: str
) -> tuple[ModelError, int] | None:
    # Matching names covers httpx, its forks, requests and each SDK without importing them.
    cause_names = " ".join(type(cause).__name__ for cause in _list_causes(error))
    is_server_error = status is not None and (status >= 500 or status in (408, 409))
    is_fatal = False
    if status == 429:
        message = f"Rate limit at {endpoint}: {detail}. Lower the concurrency, or try later."
        max_retries = 5
    elif "Timeout" in cause_names:
        message = f"No reply from {endpoint} within the time limit. Raise timeout, or try later."
        max_retries = 1
    elif re.search("Connect|ReadError|WriteError|RemoteProtocolError", cause_names):
        message = f"Can't reach {endpoint}: {detail}. Check that the server is running, and the base URL."
        max_retries = 2
        is_fatal = bool(
            re.search("ConnectError|ConnectionRefused|EndpointConnection|ClientConnector", cause_names)
        )
    elif is_server_error or getattr(error, "is_retryable", False):
        message = f"Server error ({status or 'no status'}) from {endpoint}: {detail}. Try later."
        max_retries = 3
    else:
        return None
    return ModelError(
        message, fatal=is_fatal, status=status, retry_after=_get_retry_after(error)
    ), max_retries


def _get_retry_after(error: Exception) -> float | None:
    if match := _RETRY_DELAY.search(str(error)):
        return float(match[1])
    for cause in _list_causes(error):
        if headers := getattr(getattr(cause, "response", None), "headers", None):
            return parse_retry_after(headers)
    return None


def _get_error_body(error: Exception) -> dict[str, Any]:
    # An error body under HTTP 200 arrives as the argument of a ValueError.
    body = getattr(error, "body", None) or next(iter(error.args), None)
    if not isinstance(body, dict):
        return {}
    return body["error"] if isinstance(body.get("error"), dict) else body


def _get_error_text(error: Exception, api_keys: list[str]) -> str:
    """Return the provider's message on one line, without `api_keys`."""
    text = str(_get_error_body(error).get("message") or error)
    for api_key in api_keys:
        if len(api_key) >= _MIN_REDACTED_KEY_LENGTH:
            text = text.replace(api_key, "[key]")
    text = re.sub(r"(?<=://)[^/\s@]+@", "", text)  # Mistral's client quotes its URL
    return " ".join(text.split())[:300].rstrip(".")


def _get_status(error: Exception) -> int | None:
    for cause in _list_causes(error):
        if status := _get_http_status(cause):
            return status
    for error_class, status in _STATUS_BY_CLASS.items():
        if isinstance(error, error_class):
            return status
    body = _get_error_body(error)
    if not body:
        return None
    code = body.get("code")
    return code if isinstance(code, int) else _STATUS_BY_CODE.get(str(code), 502)


def _get_http_status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    candidates = [getattr(source, "status_code", None) for source in (error, response)]
    candidates.append(getattr(error, "code", None))  # Google's SDK
    if isinstance(response, dict):  # botocore
        candidates.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    return next((status for status in candidates if isinstance(status, int) and 400 <= status < 600), None)


def _list_causes(error: BaseException | None) -> list[BaseException]:
    """Return `error` and the chain of its causes."""
    causes: list[BaseException] = []
    while error is not None and len(causes) < _MAX_CAUSE_COUNT:
        causes.append(error)
        error = error.__cause__
    return causes
