"""A JSON parser that tolerates unambiguous syntax errors, and never completes truncated input."""

import ast
import json
import math
import re
from typing import Any, NoReturn

from ..errors import InvalidArgumentsError, ReplyError, TruncatedError, truncate_repr
from ..schema.malformed import build_malformed_value, build_unique_dict, find_malformed_values
from ..schema.scalars import parse_json_float
from .syntax import MAX_DEPTH, ParsedCode, build_depth_error, build_truncation_error, find_expression_end

THINK_OPEN = r"<(?:think|thinking|thought|reasoning|seed:think)>|\[THINK\]|<\|channel\|>analysis"
THINK_CLOSE = r"</(?:think|thinking|thought|reasoning|seed:think)>|\[/THINK\]"
_THINK_END = re.compile(rf"{THINK_CLOSE}|<\|end\|>")
_DELIMITER = re.compile(
    rf"(?P<think_open>{THINK_OPEN})|(?P<think_close>{THINK_CLOSE})"
    r"|\{(?=\s*(?:[\"'}]|//|\w+\s*:|\Z))|\[(?=\s*(?:[\"'{\[\]\d-]|true|false|null|\Z))"
)
_TRAILING_MARKUP = re.compile(r"(?:\s|```\w*|<[^<>\n]{1,40}>|[}\]])*+")
_LINE_END = re.compile(r"[ \t\r.]*(?:\n|```|<|\Z)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECODER = json.JSONDecoder(object_pairs_hook=build_unique_dict, parse_float=parse_json_float, strict=False)


def mark_malformed_values(value: Any, depth: int = 0) -> Any:
    """Return `value` with a `MalformedValue` for each non-finite number and string with a lone surrogate.

    `value` is not mutated. Raises `InvalidArgumentsError` if it is nested too deeply.
    """
    if depth > MAX_DEPTH:
        raise build_depth_error()
    if type(value) is not dict and type(value) is not list:
        return _mark_scalar(value)
    result = value
    for key, item in value.items() if type(value) is dict else enumerate(value):
        item_type = type(item)
        if item_type is int or (item_type is str and item.isascii()):
            continue
        is_container = item_type is dict or item_type is list
        new_item = mark_malformed_values(item, depth + 1) if is_container else _mark_scalar(item)
        if new_item is not item:
            result = value.copy() if result is value else result
            result[key] = new_item
    return result


def _mark_scalar(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return build_malformed_value(str(value), f"{value} is not a JSON number. Give a finite one")
    if type(value) is str and _SURROGATE.search(value):
        text = value.encode(errors="backslashreplace").decode()
        return build_malformed_value(text, "A string holds half a character. Write it unescaped")
    return value


def reject_malformed_values(value: Any) -> None:
    """Raise `InvalidArgumentsError` if `value` contains a `MalformedValue`."""
    for _, malformed_value in find_malformed_values(value):
        raise InvalidArgumentsError(f"{malformed_value.reason} (got {malformed_value[:200]}).")


def decode_value(text: str, start: int) -> tuple[Any, int]:
    """Return the value that begins at offset `start`, and its end offset."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        end = find_expression_end(text, start)
        value = _decode_leniently(text[start:end])
    return mark_malformed_values(value), end


def _decode_leniently(text: str) -> Any:
    """Decode JSON that has single quotes, unquoted keys, trailing commas, comments or Python constants."""
    code = ParsedCode(text, is_json=True)

    def reject_node(node: ast.AST) -> NoReturn:
        raise InvalidArgumentsError(f"{code.describe_node(node)} is not a JSON value. Put text in quotes.")

    match code.statements:
        case [ast.Expr(value=node)]:
            return code.parse_literal(node, reject_node)
    raise InvalidArgumentsError(f"{truncate_repr(text)} is not a JSON value. Send one value.")


def find_think_end(text: str, opening_tag: re.Match[str]) -> int | None:
    """Return the end offset of a think block, or None if `opening_tag` is only mentioned in prose."""
    if closing_tag := _THINK_END.search(text, opening_tag.end()):
        return closing_tag.end()
    # Many mentions indicate a repetition loop, and searching from each would take quadratic time.
    if not get_line_prefix(text, opening_tag.start()) or text.count(opening_tag[0]) > 20:
        raise build_truncation_error(text)
    return None


def get_line_prefix(text: str, offset: int) -> str:
    """Return up to 80 characters that precede `offset` on its line, stripped."""
    return text[max(0, offset - 80) : offset].rpartition("\n")[2].strip()


def _find_values(text: str) -> list[tuple[Any, int]]:
    """Return each object or array outside think blocks, with its end offset."""
    values: list[tuple[Any, int]] = []
    offset = 0
    while delimiter := _DELIMITER.search(text, offset):
        start, offset = delimiter.span()
        if delimiter.lastgroup == "think_open":
            offset = find_think_end(text, delimiter) or offset
        elif delimiter.lastgroup == "think_close":  # The opening tag was part of the prompt.
            values.clear()
        else:
            prefix = get_line_prefix(text, start)
            starts_block = not prefix or prefix.endswith((":", ">", "```", "```json"))
            if text[start] == "[" and not starts_block and text[offset : offset + 80].lstrip()[:1] != "{":
                continue  # A citation, as in "see [1]".
            value, offset = decode_value(text, start)
            has_records = value and (isinstance(value, dict) or isinstance(value[0], dict))
            if has_records or (starts_block and _LINE_END.match(text, offset)):
                values.append((value, offset))
    return values


def parse_json(text: str) -> Any:
    """Return the only JSON object or array in `text`: bare, fenced or in prose, after any think block."""
    values = _find_values(text)
    if not values:
        raise ReplyError(f"The reply holds no JSON: {truncate_repr(text)}. Reply with one JSON value.")
    value, end = max(values, key=lambda entry: bool(entry[0]))
    if any(other_value and other_value != value for other_value, _ in values):
        raise InvalidArgumentsError(f"The reply holds {len(values)} different JSON values. Send one.")
    if re.match(r"\s*,\s*[\"'{\[]", text[end:]):
        raise InvalidArgumentsError(
            f"The JSON closes early, before {truncate_repr(text[end:])}. Check its brackets."
        )
    return value


def decode_arguments(raw_arguments: Any) -> dict[str, Any]:
    """Return a call's arguments from a dict, JSON text, or repeatedly encoded JSON text."""
    if isinstance(raw_arguments, str):
        reject_malformed_values(raw_arguments)
    value = raw_arguments
    for _ in range(4):
        if not isinstance(value, str):
            break
        value = _decode_argument_text(value.strip())
    if value is None or value == []:
        return {}
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, dict):
        raise InvalidArgumentsError(f"The arguments are {truncate_repr(raw_arguments)}. Send a JSON object.")
    arguments: dict[str, Any] = mark_malformed_values(value)
    return arguments


def _decode_argument_text(text: str) -> Any:
    if text in ("", "None"):
        return None
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        pass
    if text[0] == '"':
        find_expression_end(text, 0)  # Raises `TruncatedError` for an unterminated string.
    elif text[0] == "{":
        value, end = decode_value(text, 0)
        if _TRAILING_MARKUP.fullmatch(text, end):
            return value
    try:
        return parse_json(text)
    except (InvalidArgumentsError, TruncatedError):
        raise
    except ReplyError:
        raise InvalidArgumentsError(f"The arguments are {truncate_repr(text)}. Send a JSON object.") from None
