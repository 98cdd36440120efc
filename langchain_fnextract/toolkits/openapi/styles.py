"""Serialization of a value in a path, query, header, cookie or form, according to `style` and `explode`."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self
from urllib.parse import quote

from ...schema.scalars import FloatLiteral
from .spec import Node, as_bool

Escape = Callable[[str], str]

_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_COLLECTION_FORMATS = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


def percent_encode(text: str) -> str:
    return quote(text, safe="")


def to_json(value: Any) -> str:
    """Return `value` as compact JSON. `json.dumps` would round a `FloatLiteral`."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{to_json(str(key))}:{to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(to_json, value)) + "]"
    if isinstance(value, FloatLiteral):
        return str(Decimal(value.text))  # A Python literal, such as 1_000.5, may be invalid JSON.
    return _JSON_ENCODER.encode(value)


def to_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, FloatLiteral):
        return to_json(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        value = int(value)  # 3.0 is a valid integer in JSON Schema, but not to most servers.
    return value if isinstance(value, str) else to_json(value)


@dataclass(frozen=True, slots=True)
class ParameterStyle:
    """An OpenAPI serialization style."""

    name: str = "form"
    explode: bool = True

    @classmethod
    def from_spec(cls, raw: Node, location: str, is_swagger: bool) -> Self:
        """Return the style of `raw`, which is a parameter or encoding object."""
        default = "simple" if location in ("path", "header") else "form"
        if is_swagger or "collectionFormat" in raw:
            collection_format = str(raw.get("collectionFormat"))
            return cls(_COLLECTION_FORMATS.get(collection_format, default), collection_format == "multi")
        name = str(raw.get("style") or default)
        return cls(name, as_bool(raw.get("explode"), default=name in ("form", "cookie")))

    def serialize_pairs(self, name: str, value: Any, escape: Escape) -> list[tuple[str, str]]:
        """Return the unescaped names and escaped values for a query, a cookie or a form."""
        if self.name == "json":
            return [(name, escape(to_json(value)))]
        if self.name == "deepObject":
            return [(key, escape(to_text(item))) for key, item in _flatten_deep_object(name, value)]
        if not self.explode:
            return [(name, self._join_items(value, escape))]
        fields = value if isinstance(value, dict) else {name: value}
        return [(key, escape(to_text(item))) for key, field in fields.items() for item in _list_items(field)]

    def serialize_text(self, name: str, value: Any, escape: Escape) -> str:
        """Return the escaped text for a path or a header."""
        if self.name == "json":
            return escape(to_json(value))
        pairs = self.serialize_pairs(name, value, escape)
        if self.name == "matrix":
            return "".join(f";{escape(key)}={text}" if text else f";{escape(key)}" for key, text in pairs)
        prefix, separator = (".", ".") if self.name == "label" else ("", ",")
        if not self.explode:
            return prefix + self._join_items(value, escape)
        items = [f"{escape(key)}={text}" if isinstance(value, dict) else text for key, text in pairs]
        return prefix + separator.join(items)

    def _join_items(self, value: Any, escape: Escape) -> str:
        if isinstance(value, dict):
            value = [element for key, item in value.items() if item is not None for element in (key, item)]
        delimiter = escape(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ","
        return delimiter.join(escape(to_text(item)) for item in _list_items(value))


JSON_STYLE = ParameterStyle("json")  # For a parameter that is declared with `content`.


def _list_items(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _flatten_deep_object(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield `name[key][]` pairs as Rails, PHP, qs and Stripe read them. OpenAPI doesn't define nesting."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten_deep_object(f"{name}[{key}]", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flatten_deep_object(f"{name}[{index if isinstance(item, dict | list) else ''}]", item)
    elif value is not None:
        yield name, value
