"""A model's reply -> validated calls, in any format."""

from .calls import RawCall, Ref, Reply, format_call, format_value, make_call_id
from .json_values import parse_json
from .parser import CallParser, parse_calls
from .reader import parse_reply

__all__ = [
    "CallParser",
    "RawCall",
    "Ref",
    "Reply",
    "format_call",
    "format_value",
    "make_call_id",
    "parse_calls",
    "parse_json",
    "parse_reply",
]
