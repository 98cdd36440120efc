"""The exception tree. Each message gives the cause, the value and the remedy.

FnExtractError
├── SchemaError
├── DocumentError
├── IncompleteExtractionError
├── ToolError
├── MissingExtraError
├── InputTypeError
├── ModelError
│   └── ContextOverflowError
└── ReplyError
    ├── TruncatedError
    ├── RefusalError
    ├── UnknownToolError
    └── InvalidArgumentsError
"""

import importlib
import logging
from contextvars import ContextVar
from types import ModuleType
from typing import Any

# True while a served request runs. Its client may read whatever the model or a result holds.
is_serving: ContextVar[bool] = ContextVar("is_serving", default=False)
server_logger = logging.getLogger("langchain_fnextract.serve")


class FnExtractError(Exception):
    """The base class. `partial` holds any work that was finished before the error."""

    def __init__(self, message: str, *, partial: Any = None) -> None:
        super().__init__(message)
        self.partial = partial


class SchemaError(FnExtractError):
    """A schema, a tool's signature or a reference example can't be used."""


class DocumentError(FnExtractError):
    """An input can't be read, or an output can't be written."""


class IncompleteExtractionError(FnExtractError):
    """A chunk or record still failed after repair. `partial` is the `Extraction` of all the rest."""


class ToolError(FnExtractError):
    """A tool can't be built or run."""


class MissingExtraError(FnExtractError, ImportError):
    """A feature needs an optional dependency that is not installed."""


class InputTypeError(FnExtractError, TypeError):
    """An argument of a library function has the wrong type."""


class ModelError(FnExtractError):
    """The model can't be loaded, or a request to it failed.

    `fatal` says that further requests would fail too, as with a bad key or an empty account.
    """

    def __init__(
        self,
        message: str,
        *,
        fatal: bool = False,
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.fatal = fatal
        self.status = status
        self.retry_after = retry_after


class ContextOverflowError(ModelError):
    """The request is longer than the model can read."""


class ReplyError(FnExtractError):
    """The model answered, but the reply can't be used."""


class TruncatedError(ReplyError):
    """The reply was cut off."""


class RefusalError(ReplyError):
    """The model refused."""


class UnknownToolError(ReplyError):
    """The reply calls a tool that was not offered."""


class InvalidArgumentsError(ReplyError):
    """A call's arguments don't fit its tool."""


def raise_if_fatal(error: Exception) -> None:
    """Raise `error` if it is a `ModelError` that further requests would get too."""
    if isinstance(error, ModelError) and error.fatal:
        raise error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that says how to install `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs the '{extra}' extra ({error}). "
            f"Install it with: pip install 'langchain-fnextract[{extra}]' "
            f"(in a clone: pip install '.[{extra}]')"
        ) from error


def describe_exception(error: BaseException) -> str:
    """Return an unexpected exception's type and text. In a served request the text goes to the log instead.

    Such text can hold a key, a URL or a path, and the model could repeat it to the client.
    """
    if not is_serving.get():
        return f"{type(error).__name__}: {error}"
    server_logger.error("An exception's text was withheld from a client.", exc_info=error)
    return f"{type(error).__name__}: see the server's log"


def validate_minimum(minimum: float, *, is_integer: bool = False, **options: Any) -> None:
    """Raise `SchemaError` unless each of `options` is None or a number that is at least `minimum`."""
    for name, value in options.items():
        has_valid_type = type(value) is int if is_integer else isinstance(value, int | float)
        if value is not None and not (has_valid_type and value >= minimum):
            description = "an integer" if is_integer else "a number"
            raise SchemaError(f"{name} must be {description} >= {minimum}, got {truncate_repr(value)}.")


def truncate_repr(value: object, limit: int = 80) -> str:
    """Return the `repr` of `value`, truncated to `limit` characters for a one-line message."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"
