"""Parsers for the JSON and XML formats of a call in a reply's text."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..errors import InvalidArgumentsError, ReplyError, truncate_repr
from ..schema import get_node
from ..schema.malformed import MalformedValue, build_unique_dict
from .calls import RawCall
from .json_values import decode_value
from .names import ToolNameResolver
from .syntax import build_truncation_error

NAME_KEYS = ("name", "function", "tool", "tool_name", "function_name", "recipient_name", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "tool_input", "action_input")
WRAPPER_KEYS = ("tool_calls", "tool_call", "function_call", "function", "tool_uses")
_METADATA_KEYS = {"id", "call_id", "type", "index", "thought", "reasoning"}
_MESSAGE_KEYS = {"role", "content", *_METADATA_KEYS}

_PARAMETER_START = re.compile(
    r"\s*(?:<parameter(?:=|\s+name=)[\"']?([^>\"']*)[\"']?[^<>]*>|<arg_key>([^<]*)</arg_key>\s*<arg_value>)"
)
_CALL_END = r"</(?:function|invoke|tool_call)>"
_PARAMETER_END = re.compile(rf"</(?:parameter|arg_value)>(?=\s*(?:<parameter|<arg_key>|{_CALL_END}))")
_XML_END = re.compile(rf"\s*{_CALL_END}")
_EDGE_NEWLINES = re.compile(r"\A\r?\n|\r?\n\Z")


def parse_json_calls(value: Any, resolver: ToolNameResolver, *, is_marked: bool) -> list[RawCall] | None:
    """Return the calls in a JSON value, or None if it is data. `is_marked` means that a tag precedes it."""
    if isinstance(value, list):
        return _parse_call_list(value, resolver, is_marked)
    if not isinstance(value, dict):
        return None
    for key in WRAPPER_KEYS:
        if isinstance(value.get(key), dict | list) and value.keys() - {key} <= _MESSAGE_KEYS:
            calls = parse_json_calls(value[key], resolver, is_marked=is_marked)
            if calls and len(calls) == 1 and not calls[0].id:
                calls[0].id = _get_call_id(value)
            return calls
    call = _parse_call_object(value, resolver, is_marked)
    return [call] if call else None


def _parse_call_list(items: list[Any], resolver: ToolNameResolver, is_marked: bool) -> list[RawCall] | None:
    """Return the calls in a list. If any item is a call, every other item is an invalid call."""
    groups = [parse_json_calls(item, resolver, is_marked=is_marked) for item in items]
    if not any(groups):
        return [] if is_marked and not items else None
    calls = []
    for item, group in zip(items, groups, strict=True):
        calls += group or [build_invalid_call(item)]
    return calls


def _parse_call_object(value: dict[str, Any], resolver: ToolNameResolver, is_marked: bool) -> RawCall | None:
    """Parse an object that names its tool under one of `NAME_KEYS`, or by its only key."""
    for key in NAME_KEYS:
        if isinstance(value.get(key), str):
            call, is_call = _parse_named_call(value, key, resolver.resolve_name(value[key]) is not None)
            return call if is_marked or is_call else None
    if is_marked and len(value) == 1 and resolver.resolve_name(name := next(iter(value))):
        return RawCall(name, value[name])
    return None


def _parse_named_call(value: dict[str, Any], name_key: str, is_tool: bool) -> tuple[RawCall, bool]:
    """Return the call to the tool `value[name_key]`, and whether `value` is more likely a call than data."""
    name = value[name_key]
    argument_key = next((key for key in _ARGUMENT_KEYS if key in value), None)
    other_fields = {key: item for key, item in value.items() if key not in (name_key, argument_key)}
    if argument_key is None:
        return RawCall(name, other_fields), is_tool and not other_fields
    if type(name) is MalformedValue:
        return build_invalid_call(value), True
    if other_fields.keys() <= _METADATA_KEYS:
        has_standard_keys = name_key == "name" and argument_key in ("arguments", "parameters")
        return RawCall(name, value[argument_key], _get_call_id(value)), is_tool or has_standard_keys
    message = f"{truncate_repr(list(other_fields))} lie outside {argument_key!r}. Move them inside."
    is_tool_definition = "description" in other_fields
    return RawCall(name, {}, error=InvalidArgumentsError(message)), is_tool and not is_tool_definition


def _get_call_id(value: dict[str, Any]) -> str:
    return str(value.get("id") or "")


def build_invalid_call(value: Any) -> RawCall:
    """Return a failed call for a `value` that is not a call, at a position that requires one."""
    error = ReplyError(f"{truncate_repr(value)} names no tool. Give a name and arguments.")
    return RawCall("", {}, error=error)


def parse_xml_arguments(text: str, offset: int, json_schema: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """Return the arguments from `offset` to the call's closing tag, and the offset after that tag."""
    pairs = []
    while opening_tag := _PARAMETER_START.match(text, offset):
        closing_tag = _PARAMETER_END.search(text, opening_tag.end())
        if closing_tag is None:
            break
        key = (opening_tag[1] or opening_tag[2] or "").strip()
        content = _EDGE_NEWLINES.sub("", text[opening_tag.end() : closing_tag.start()])
        if _PARAMETER_START.search(content) and "</parameter>" not in content:
            raise InvalidArgumentsError(
                f"The parameter {truncate_repr(key)} is not closed. End it with </parameter>."
            )
        pairs.append((key, _parse_xml_value(content, get_node(json_schema, (key,)))))
        offset = closing_tag.end()
    if closing_tag := _XML_END.match(text, offset):
        return build_unique_dict(pairs), closing_tag.end()
    if not _XML_END.search(text, offset):
        raise build_truncation_error(text)
    raise InvalidArgumentsError(
        f"Can't read the parameters in {truncate_repr(text[offset:])}. Close each one."
    )


def _parse_xml_value(content: str, node: Mapping[str, Any]) -> Any:
    """Return `content` as a string if `node` accepts one, since XML has no types, or else as JSON."""
    for variant in node.get("anyOf") or [node]:
        if "string" in variant.get("type", ()) or content in variant.get("enum", ()):
            return content
    with suppress(ReplyError):
        value, end = decode_value(content.strip(), 0)
        if end == len(content.strip()):
            return value
    return content
