"""Request bodies: the choice of media type, the schema of the `body` argument, and its encoding."""

import base64
import mimetypes
import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ...errors import ToolError, truncate_repr
from ...schema.nodes import get_definition_name, omit_keys
from .arguments import mark_exact_numbers
from .spec import Node, as_dict
from .styles import JSON_STYLE, ParameterStyle, percent_encode, to_json, to_text

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BINARY = "application/octet-stream"

_FILE_PROPERTIES = {
    "filename": {"type": "string"},
    "content": {"type": "string"},
    "base64": {"type": "boolean", "description": "True if content is Base64."},
}
_FILE_SCHEMA: Node = {
    "anyOf": [{"type": "string"}, {"type": "object", "properties": _FILE_PROPERTIES, "required": ["content"]}]
}


def is_json(media_type: str) -> bool:
    return _strip_parameters(media_type).endswith(("/json", "+json"))


def choose_media_type(media_types: Iterable[str]) -> str:
    """Return the preferred media type: JSON, then a form, then multipart, then any other."""

    def get_rank(media_type: str) -> int:
        base_type = _strip_parameters(media_type)
        if is_json(base_type):
            return 0 if base_type == JSON else 1
        return {FORM: 2, MULTIPART: 3, "*/*": 4}.get(base_type, 5)

    return min(media_types, key=get_rank, default=JSON)


@dataclass(slots=True)
class RequestBody:
    """The encoder for an operation's body. `encodings` has the spec's settings for each form field."""

    media_type: str
    encodings: Node = field(default_factory=dict)
    is_swagger: bool = False
    file_fields: frozenset[str] = frozenset()

    @property
    def is_form(self) -> bool:
        return _strip_parameters(self.media_type) in (FORM, MULTIPART)

    def adapt_schema(self, schema: Node, definitions: Node) -> Node:
        """Return `schema` adapted to the media type. Resolves a wildcard type, and sets `file_fields`."""
        if "*" in self.media_type:
            self.media_type = BINARY if schema.get("type") == "string" and "nullable" not in schema else JSON
        target = definitions[get_definition_name(schema)] if "$ref" in schema else schema
        base_type = _strip_parameters(self.media_type)
        # Google's specs list an operation's JSON metadata under the media types of its upload.
        if (_is_binary_type(base_type) or base_type.startswith("message/")) and _is_structured(target):
            self.media_type = JSON
        if is_json(self.media_type):
            return schema
        schema = omit_keys(target, "nullable")
        if base_type == FORM:
            return self._mark_text_fields(schema or {"type": "object"})
        if base_type == MULTIPART:
            return self._mark_text_fields(self._adapt_multipart_schema(schema))
        return _build_content_schema(schema, base_type)

    def encode_value(self, value: Any) -> tuple[bytes, str]:
        """Return the body's bytes and its Content-Type."""
        base_type = _strip_parameters(self.media_type)
        if is_json(base_type):
            return to_json(value).encode(), self.media_type
        if not self.is_form:
            return _get_file_bytes(value), self.media_type
        if not isinstance(value, dict):
            raise ToolError(f"The body is a form, so it must be an object, not {truncate_repr(value)}.")
        fields = {name: item for name, item in value.items() if item is not None}
        if base_type == FORM:
            return self._encode_form(fields), self.media_type
        return self._encode_multipart(fields)

    def _adapt_multipart_schema(self, schema: Node) -> Node:
        properties = as_dict(schema.get("properties"))
        if not properties:
            return schema | {"type": "object"}
        files = {name: _build_file_schema(item) for name, item in properties.items() if _is_file_schema(item)}
        self.file_fields = frozenset(files)
        return schema | {"properties": properties | files}

    def _mark_text_fields(self, schema: Node) -> Node:
        """Return `schema` with exact numbers in the form fields that are not sent as JSON."""

        def mark_field(item: Node, style: ParameterStyle | None) -> Node:
            is_text = style is not JSON_STYLE if style else not _is_structured(item)
            return mark_exact_numbers(item) if is_text else item

        marked_schema = dict(schema)
        if properties := as_dict(schema.get("properties")):
            marked_schema["properties"] = {
                name: mark_field(item, self._get_field_style(name)) for name, item in properties.items()
            }
        if additional_schema := as_dict(schema.get("additionalProperties")):
            marked_schema["additionalProperties"] = mark_field(additional_schema, None)
        return marked_schema

    def _get_field_style(self, name: str) -> ParameterStyle | None:
        encoding = as_dict(self.encodings.get(name))
        if self.is_swagger or "style" in encoding or "explode" in encoding:
            return ParameterStyle.from_spec(encoding, "query", self.is_swagger)
        return JSON_STYLE if is_json(str(encoding.get("contentType"))) else None

    def _encode_form(self, fields: Node) -> bytes:
        pairs = []
        for name, value in fields.items():
            # Without a style, OpenAPI's default encoding for an object is JSON.
            style = self._get_field_style(name) or (
                JSON_STYLE if isinstance(value, dict) else ParameterStyle()
            )
            pairs += style.serialize_pairs(name, value, percent_encode)
        return "&".join(f"{percent_encode(name)}={text}" for name, text in pairs).encode()

    def _encode_multipart(self, fields: Node) -> tuple[bytes, str]:
        # httpx encodes multipart only if there is a file, and encodes nothing for a form without fields.
        boundary = secrets.token_hex(16)
        chunks = []
        for name, value in fields.items():
            for disposition, media_type, content in self._iter_parts(name, value):
                headers = f"--{boundary}\r\nContent-Disposition: form-data; {disposition}\r\n"
                if media_type:
                    headers += f"Content-Type: {media_type}\r\n"
                chunks.append(headers.encode() + b"\r\n" + content + b"\r\n")
        return b"".join(chunks) + f"--{boundary}--\r\n".encode(), f"{MULTIPART}; boundary={boundary}"

    def _iter_parts(self, name: str, value: Any) -> Iterator[tuple[str, str, bytes]]:
        """Yield the disposition parameters, media type and content of each part of one multipart field."""
        declared_type = str(as_dict(self.encodings.get(name)).get("contentType", ""))
        if not re.fullmatch(r"[\w.+-]+/[\w.+-]+", declared_type):
            declared_type = ""
        items = value if isinstance(value, list) else [value]
        if name in self.file_fields:
            yield from (_build_file_part(name, item, declared_type) for item in items)
        elif style := self._get_field_style(name):
            for key, text in style.serialize_pairs(name, value, str):
                yield f"name={_quote_name(key)}", declared_type, text.encode()
        else:
            for item in items:
                default_type = JSON if isinstance(item, dict | list) else ""
                yield f"name={_quote_name(name)}", declared_type or default_type, to_text(item).encode()


def _strip_parameters(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def _quote_name(name: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda match: percent_encode(match[0]), name) + '"'


def _build_content_schema(schema: Node, media_type: str) -> Node:
    """Return the schema of a body that is sent unencoded: a file, or text in `media_type`."""
    if _is_binary_type(media_type) or _is_file_schema(schema):
        return _build_file_schema(omit_keys(schema, "type"))
    field_names = ", ".join(as_dict(schema.get("properties")))
    note = f"Text in the format {media_type}" + (f", with the fields {field_names}." if field_names else ".")
    return {"type": "string", "description": f"{schema.get('description', '')} {note}".strip()}


def _is_binary_type(media_type: str) -> bool:
    return media_type == BINARY or media_type.startswith(("image/", "audio/", "video/"))


def _is_structured(schema: Node) -> bool:
    """Return whether `schema` describes objects with fields, alone or in an array or a union."""
    if not schema.keys().isdisjoint({"properties", "additionalProperties", "$ref"}):
        return True
    return any(map(_is_structured, [schema["items"]] if "items" in schema else schema.get("anyOf", ())))


def _is_file_schema(schema: Node) -> bool:
    return schema.get("format") == "binary" or _is_file_array(schema)


def _is_file_array(schema: Node) -> bool:
    return schema.get("type") == "array" and schema["items"].get("format") == "binary"


def _build_file_schema(schema: Node) -> Node:
    description = f"{schema.get('description', '')} The file's content itself, never a path.".strip()
    if _is_file_array(schema):
        return {"type": "array", "items": _FILE_SCHEMA, "description": description}
    return _FILE_SCHEMA | {"description": description}


def _build_file_part(name: str, file: Any, declared_type: str) -> tuple[str, str, bytes]:
    filename = re.split(r"[/\\]", as_dict(file).get("filename") or "")[-1].lstrip(".") or name
    media_type = declared_type or mimetypes.guess_type(filename)[0] or BINARY
    return f"name={_quote_name(name)}; filename={_quote_name(filename)}", media_type, _get_file_bytes(file)


def _get_file_bytes(file: Any) -> bytes:
    if not isinstance(file, dict):
        return to_text(file).encode()
    if not file.get("base64"):
        return str(file["content"]).encode()
    try:
        return base64.b64decode("".join(file["content"].split()), validate=True)
    except ValueError as error:
        raise ToolError(f"The file's content is not Base64 ({error}). Encode it, or send text.") from None
