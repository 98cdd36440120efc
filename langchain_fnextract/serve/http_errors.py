"""Converts errors and results to what a client may see. Keys, addresses and tracebacks are only logged."""

import math
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ..errors import (
    ContextOverflowError,
    DocumentError,
    FnExtractError,
    IncompleteExtractionError,
    MissingExtraError,
    ModelError,
    ReplyError,
    SchemaError,
    describe_exception,
    is_serving,
    server_logger,
)
from ..results import Extraction, Outcome, Problem
from ..results.json_values import to_json_value
from .json_codec import create_json_response

_SEE_LOG_HINT = "The server's log has the details."


class HttpError(Exception):
    """An HTTP status, a message that is safe to send, and the partial result, if any."""

    def __init__(
        self, status: int, message: str, *, retry_after: float | None = None, partial: Any = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = None if retry_after is None else max(1, math.ceil(retry_after))
        self.partial = partial

    def to_json(self) -> dict[str, Any]:
        """Return this error in the format of LangServe's stream errors."""
        retry_field = {"retry_after": self.retry_after} if self.retry_after else {}
        return {"status_code": self.status, "message": str(self), **retry_field}

    def get_partial_json(self) -> dict[str, Any]:
        return {} if self.partial is None else {"partial": to_redacted_json(self.partial)}

    def to_response(self) -> Response:
        headers = {"Retry-After": str(self.retry_after)} if self.retry_after else {}
        return create_json_response({"detail": str(self), **self.get_partial_json()}, self.status, headers)


def create_overload_error() -> HttpError:
    return HttpError(503, "The server is full. Try again shortly.", retry_after=1)


def to_http_error(error: Exception) -> HttpError:
    """Return the status and message for `error`, and log the details that a client must not see."""
    if isinstance(error, HttpError):
        return error
    if not isinstance(error, FnExtractError):
        server_logger.error("A request failed.", exc_info=error)
        http_error = HttpError(500, f"The server failed with {type(error).__name__}. {_SEE_LOG_HINT}")
        partial = getattr(error, "partial", None)  # set on an exception from `approve` or `interrupt_on`
        if isinstance(partial, Outcome) and partial.calls:
            http_error.partial = partial
        return http_error
    if isinstance(error, DocumentError | SchemaError | MissingExtraError):
        return HttpError(422, str(error))
    server_logger.warning("%s", error)
    if isinstance(error, IncompleteExtractionError):
        http_error = HttpError(502, "The extraction is incomplete. What it found is in 'partial'.")
    else:
        http_error = _translate_provider_error(error) or HttpError(502, str(error))
    http_error.partial = error.partial
    return http_error


def _translate_provider_error(error: Exception) -> HttpError | None:
    """Return a redacted error, because a provider's message may quote a key, account or address."""
    if isinstance(error, ContextOverflowError):
        return HttpError(422, "The input is too long for the model. Send less text, or fewer examples.")
    if isinstance(error, ModelError):
        if error.status == 429 and not error.fatal:
            message = "The model's provider is limiting the rate of requests. Try again later."
            return HttpError(429, message, retry_after=error.retry_after or 1)
        cause = f"answered {error.status}" if error.status else "gave no reply"
        return HttpError(502, f"The model's provider {cause}. {_SEE_LOG_HINT}")
    if type(error) is ReplyError and error.__cause__:
        return HttpError(502, f"The model's reply can't be read. {_SEE_LOG_HINT}")
    return None


def get_partial_extraction(error: Exception) -> Extraction[Any] | None:
    """Return the incomplete extraction in `error`, unless the model never answered."""
    partial = error.partial if isinstance(error, FnExtractError) else None
    if not isinstance(partial, Extraction):
        return None
    if partial.usage.requests or not any(problem.error for problem in partial.problems):
        return partial
    return None


def to_redacted_json(result: Any) -> Any:
    """Return `result` as JSON values, with the problems of each `Extraction` redacted."""
    if isinstance(result, Extraction):
        problems = [_redact_problem(problem) for problem in result.problems]
        return result.model_copy(update={"problems": problems}).to_json()
    if isinstance(result, Outcome):
        token = result.state if isinstance(result.state, str) else None  # the run state stays on the server
        return result.model_copy(update={"state": token}).to_json()
    if isinstance(result, dict):
        return to_json_value({key: to_redacted_json(item) for key, item in result.items()})
    if isinstance(result, list):
        return [to_redacted_json(item) for item in result]
    return to_json_value(result)


def _redact_problem(problem: Problem) -> Problem:
    """Return `problem` without the text of a provider's error or an unexpected exception."""
    if problem.kind != "failed_chunk" or problem.error is None:
        return problem
    if not isinstance(problem.error, FnExtractError):
        cause = describe_exception(problem.error)
    elif http_error := _translate_provider_error(problem.error):
        server_logger.warning("%s", problem.message)
        cause = str(http_error)
    else:
        return problem
    message = f"Characters {problem.start} to {problem.end} were not read. {cause}"
    return problem.model_copy(update={"message": message})


class _RedactionMiddleware:
    """Sets `is_serving` for each request, which keeps exceptions' text out of results and prompts."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        token = is_serving.set(True)
        try:
            await self._app(scope, receive, send)
        finally:
            is_serving.reset(token)


def add_error_handlers(app: FastAPI) -> None:
    """Make `app` respond to this library's errors with 422, 429 or 502 instead of LangServe's 500.

    It also keeps the text of a tool's or validator's unexpected exception from clients.
    """

    async def handle_error(request: Request, error: Exception) -> Response:
        return to_http_error(error).to_response()

    app.add_exception_handler(FnExtractError, handle_error)
    app.add_exception_handler(HttpError, handle_error)
    app.add_middleware(_RedactionMiddleware)
