"""The one-line schema syntax: "name, age: int, addresses: list"."""

import re

from ..errors import SchemaError, truncate_repr
from .draft_migration import TYPE_NAMES, allow_null
from .markers import CITED, VERBATIM
from .nodes import Node

_NODES_BY_TYPE: dict[str, Node] = {
    **{alias: {"type": name} for alias, name in TYPE_NAMES.items() if name not in ("null", "any", "array")},
    "date": {"type": "string", "format": "date"},
    "quote": {"type": "string", VERBATIM: True},
}
_FIELD = re.compile(
    r"(?P<name>[^:()\[\]{}|]+?)\s*(?::\s*(?P<type>[^:()]*?))?\s*(?:\((?P<description>.*)\))?", re.DOTALL
)
_LIST = re.compile(r"(?:list|array)(?:\s*\[(?P<item>.*)\])?", re.IGNORECASE | re.DOTALL)
_CITED_PREFIX = re.compile(r"cited(?:\s++(?!\|)|$)", re.IGNORECASE)
_USAGE_HINT = 'Write fields like "name, age: int (in years), size: S|M|L, tags: list".'


def parse_field_list(text: str) -> Node:
    """Return the JSON Schema for a field list. The default type is string, and only lists are required."""
    properties: dict[str, Node] = {}
    required = []
    for declaration in _split_declarations(text):
        match = _FIELD.fullmatch(declaration)
        if not match:
            raise SchemaError(f"Invalid field declaration {truncate_repr(declaration)}. {_USAGE_HINT}")
        name = match["name"]
        if name in properties:
            raise SchemaError(f"The field {name!r} is declared twice. Remove one declaration.")
        node = _parse_type(match["type"] or "str", name)
        if node["type"] == "array":
            required.append(name)
        else:
            node = allow_null(node)
        properties[name] = {**node, "description": match["description"]} if match["description"] else node
    if not properties:
        raise SchemaError(f"The field list is empty. {_USAGE_HINT}")
    return {"title": "Record", "type": "object", "properties": properties, "required": required}


def _split_declarations(text: str) -> list[str]:
    """Split `text` at the commas, semicolons and line breaks that are outside brackets."""
    declarations, start, depth = [], 0, 0
    for delimiter in re.finditer(r"[,，、;\n()\[\]]", text):
        if delimiter[0] in "([":
            depth += 1
        elif delimiter[0] in ")]":
            depth -= 1
        elif depth == 0:
            declarations.append(text[start : delimiter.start()])
            start = delimiter.end()
    declarations.append(text[start:])
    return [declaration.strip().replace("：", ":") for declaration in declarations if declaration.strip()]


def _parse_type(type_text: str, field_name: str) -> Node:
    type_text = re.sub(r"\s*\|\s*None$", "", type_text.strip())
    if match := _CITED_PREFIX.match(type_text):
        return {**_parse_type(type_text[match.end() :] or "str", field_name), CITED: True}
    if match := _LIST.fullmatch(type_text):
        return {"type": "array", "items": _parse_type(match["item"] or "str", field_name)}
    if "|" in type_text:
        return _parse_union(type_text)
    if type_text.lower() not in _NODES_BY_TYPE:
        raise SchemaError(
            f"The field {field_name!r} has the unknown type {truncate_repr(type_text)}. "
            "Use str, int, float, bool, date, quote, list, list[int] or choices such as S|M|L."
        )
    return dict(_NODES_BY_TYPE[type_text.lower()])


def _parse_union(type_text: str) -> Node:
    """Parse "int|str" as a union of types, and "S|M|L" as an enum."""
    choices = [choice.strip() for choice in type_text.split("|") if choice.strip()]
    if all(choice in _NODES_BY_TYPE for choice in choices):
        return {"type": list(dict.fromkeys(_NODES_BY_TYPE[choice]["type"] for choice in choices))}
    return {"type": "string", "enum": choices}
