"""The JSON forms of the run state's fields that Pydantic can't restore exactly by itself."""

import math
from collections.abc import Callable
from datetime import date, datetime, time, timezone
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, message_to_dict, messages_from_dict
from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from ..errors import (
    InvalidArgumentsError,
    RefusalError,
    ReplyError,
    ToolError,
    TruncatedError,
    UnknownToolError,
)
from ..replies.calls import Ref
from ..results.json_values import to_json_value
from ..schema.scalars import FloatLiteral, parse_json_number

_TAG = "$type"
_MAX_DEPTH = 64
_REPLY_ERRORS = (InvalidArgumentsError, UnknownToolError, TruncatedError, RefusalError, ReplyError)
# The types that are stored as their `str`, with the function that restores it.
_SCALAR_PARSERS: dict[type, Callable[[str], Any]] = {
    Decimal: Decimal,
    UUID: UUID,
    date: date.fromisoformat,
    datetime: datetime.fromisoformat,
    time: time.fromisoformat,
}
_SCALAR_PARSERS_BY_TAG = {scalar_type.__name__: parse for scalar_type, parse in _SCALAR_PARSERS.items()}


def is_json_value(value: Any, depth: int = 0, *, allow_tagged: bool = False) -> bool:
    """Return whether `value` round-trips through JSON with equal values of the same types.

    With `allow_tagged` it may also hold the types that `StoredValue` restores, such as `Decimal`.
    """
    if depth > _MAX_DEPTH:
        return False
    value_type = type(value)
    if value_type is dict:
        return all(
            type(key) is str and is_json_value(item, depth + 1, allow_tagged=allow_tagged)
            for key, item in value.items()
        )
    if value_type is list or (allow_tagged and value_type is tuple):
        return all(is_json_value(item, depth + 1, allow_tagged=allow_tagged) for item in value)
    if value_type in (float, FloatLiteral):
        return math.isfinite(value)
    return value is None or value_type in (bool, int, str) or (allow_tagged and _is_tagged_scalar(value))


def _is_tagged_scalar(value: Any) -> bool:
    """Return whether `str(value)` restores `value`. It would keep only the offset of a named time zone."""
    return type(value) in _SCALAR_PARSERS and isinstance(getattr(value, "tzinfo", None), timezone | None)


def _encode_value(value: Any) -> Any:
    """Return `value` as JSON. A dict that has the key `_TAG` is escaped, so it can't forge a reference."""
    if isinstance(value, Ref):
        return {_TAG: "reference", "call_id": value.call, "path": list(value.path)}
    if isinstance(value, FloatLiteral):  # 12.50 must keep its digits for a Decimal parameter
        return {_TAG: "number", "text": value.text}
    if type(value) is list:
        return [_encode_value(item) for item in value]
    if type(value) is tuple:
        return {_TAG: "tuple", "items": [_encode_value(item) for item in value]}
    if _is_tagged_scalar(value):
        return {_TAG: type(value).__name__, "text": str(value)}
    if type(value) is not dict:
        return value if type(value) is str else to_json_value(value)
    items = {str(key): _encode_value(item) for key, item in value.items()}
    return {_TAG: "dict", "items": items} if _TAG in items else items


def _decode_value(data: Any) -> Any:
    if isinstance(data, list):
        return [_decode_value(item) for item in data]
    if not isinstance(data, dict):
        return data
    tag = data.get(_TAG)
    if tag == "reference":
        return Ref(data["call_id"], tuple(data["path"]))
    if tag == "number":
        return parse_json_number(data["text"])
    if tag == "tuple":
        return tuple(_decode_value(data["items"]))
    if tag in _SCALAR_PARSERS_BY_TAG:
        return _SCALAR_PARSERS_BY_TAG[tag](data["text"])
    items = data["items"] if tag == "dict" else data
    return {key: _decode_value(item) for key, item in items.items()}


def _encode_message(message: BaseMessage) -> Any:
    return _encode_value(message_to_dict(message))


def _decode_message(data: Any) -> BaseMessage:
    return messages_from_dict([_decode_value(data)])[0]


def _encode_exception(error: BaseException) -> str:
    """Return the name of the class that `error` is restored as. Its text may be secret, so it is omitted."""
    return next((base for base in _REPLY_ERRORS if isinstance(error, base)), ToolError).__name__


def _decode_exception(class_name: str, info: ValidationInfo) -> BaseException:
    """Return an exception whose text is the `error` field of the same call."""
    error_class = next((base for base in _REPLY_ERRORS if base.__name__ == class_name), ToolError)
    return error_class(info.data["error"])


StoredValue = Annotated[Any, PlainValidator(_decode_value), PlainSerializer(_encode_value)]
StoredMessage = Annotated[BaseMessage, PlainValidator(_decode_message), PlainSerializer(_encode_message)]
StoredReply = Annotated[AIMessage, PlainValidator(_decode_message), PlainSerializer(_encode_message)]
StoredException = Annotated[
    BaseException, PlainValidator(_decode_exception), PlainSerializer(_encode_exception)
]
