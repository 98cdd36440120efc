"""Any description of a record or tool -> `Schema`, and `Schema` -> OpenAI tool definitions."""

import dataclasses
import sys
from collections.abc import Mapping
from typing import Any, get_origin

from pydantic import BaseModel
from typing_extensions import is_typeddict

from ..errors import SchemaError, truncate_repr
from .base import Schema
from .binding import hide_injected_fields
from .draft_migration import TYPE_NAMES
from .from_function import FunctionSchema
from .from_json import JsonSchema
from .from_type import TypeSchema, reject_pydantic_v1
from .names import to_tool_names
from .signatures import Signature

_SCHEMA_KEYWORDS = frozenset({"type", "properties", "items", "$ref", "anyOf", "oneOf", "allOf", "enum"})


def as_schema(source: Any, *, name: str | None = None, description: str | None = None) -> Schema:
    """Return the `Schema` for a type, function, tool, tool definition or JSON Schema.

    A JSON Schema is compiled on first use, so an invalid one raises `SchemaError` only then.
    """
    if isinstance(source, Schema):
        return source.copy_with(name, description) if name or description is not None else source
    if isinstance(source, Mapping):
        return _convert_mapping(source, name, description)
    if _is_tool(source):
        return _convert_tool(source, name, description)
    reject_pydantic_v1(source)
    if get_origin(source) or is_record_type(source) or type(source).__name__ == "TypeAliasType":
        return TypeSchema(hide_injected_fields(source), name, description)
    if callable(source) and not (isinstance(source, type) and source.__module__ == "builtins"):
        return FunctionSchema(source, name, description)
    raise SchemaError(
        f"{truncate_repr(source)} is not a schema. "
        "Pass a Pydantic model, dataclass, TypedDict, list[...] of one, function, tool or JSON Schema."
    )


def is_record_type(source: Any) -> bool:
    return isinstance(source, type) and (
        issubclass(source, BaseModel) or dataclasses.is_dataclass(source) or is_typeddict(source)
    )


def _is_tool(source: Any) -> bool:
    # The import is slow, and no `BaseTool` can exist unless it has already happened.
    module = sys.modules.get("langchain_core.tools.base")
    return module is not None and isinstance(source, getattr(module, "BaseTool", ()))


def _convert_tool(tool: Any, name: str | None, description: str | None) -> Schema:
    name = name or tool.name
    if description is None:
        description = tool.description
    if isinstance(getattr(tool, "fn_schema", None), Schema):
        return as_schema(tool.fn_schema, name=name, description=description)
    schema = as_schema(_get_argument_schema(tool), name=name, description=description)
    if function := getattr(tool, "func", None) or getattr(tool, "coroutine", None):
        schema.return_type = Signature(function).return_type if tool.response_format == "content" else None
    return schema


def _get_argument_schema(tool: Any) -> Any:
    """Return the class or dict that describes the arguments of a LangChain tool."""
    if tool.args_schema is None and type(tool).__name__ == "Tool":
        return {"properties": {"tool_input": {"type": "string"}}, "required": ["tool_input"]}
    source = tool.tool_call_schema
    if isinstance(source, dict):
        return {"parameters": source, "name": tool.name}
    # For a pydantic.v1 model only the JSON Schema is needed, because the tool builds the instances.
    return source if issubclass(source, BaseModel) else source.schema()


def _unwrap_definition(source: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the mapping inside an OpenAI tool or response format that holds the name."""
    definition = source.get("function", source.get("json_schema"))
    return definition if isinstance(definition, Mapping) else source


def _convert_mapping(source: Mapping[str, Any], name: str | None, description: str | None) -> Schema:
    source = _unwrap_definition(source)
    declared_name, document = _find_document(source)
    if not isinstance(document, Mapping) or not document.keys() & {*_SCHEMA_KEYWORDS, "additionalProperties"}:
        raise SchemaError(
            f"The parameters of {declared_name!r} are not a JSON Schema: {truncate_repr(document)}. "
            'Write them as {"type": "object", "properties": {...}}.'
        )
    if description is None:
        description = str(source.get("description") or document.get("description") or "")
    return JsonSchema(dict(document), name or str(declared_name), description)


def _find_document(source: Mapping[str, Any]) -> tuple[Any, Any]:
    """Return the name and the JSON Schema of a tool definition or of a bare JSON Schema."""
    documents = [source[key] for key in ("parameters", "input_schema", "schema") if key in source]
    if not documents and source.get("type") != "function" and source.keys() & _SCHEMA_KEYWORDS:
        return source.get("title") or source.get("name") or "Record", source
    if not isinstance(source.get("name"), str):
        raise SchemaError(
            f"{truncate_repr(dict(source))} is neither a JSON Schema nor a tool definition. "
            'Give it "type" and "properties", or "name" and "parameters".'
        )
    return source["name"], next(iter(documents), None) or {"type": "object", "properties": {}}


def to_openai_function(source: Any, *, strict: bool = False) -> dict[str, Any]:
    """Return a definition for OpenAI's `functions`, with a name that providers accept."""
    schema = as_schema(source)
    strict = strict or (isinstance(source, Mapping) and _unwrap_definition(source).get("strict") is True)
    function = {
        "name": to_tool_names([schema.name])[0],
        "description": schema.description,
        "parameters": schema.build_parameters(strict=strict),
    }
    return {**function, "strict": True} if strict else function


def _is_provider_tool(source: Mapping[str, Any]) -> bool:
    """Return whether `source` is a built-in tool without a schema, such as `{"type": "web_search"}`."""
    tool_type = source.get("type")
    has_schema = source.keys() & {"properties", "items", "parameters", "input_schema", "json_schema"}
    if has_schema or not isinstance(tool_type, str):
        return False
    return tool_type.lower() not in (*TYPE_NAMES, "function")


def to_openai_tool(source: Any, *, strict: bool = False) -> dict[str, Any]:
    """Return a definition for OpenAI's `tools`, which `bind_tools` also accepts."""
    if isinstance(source, Mapping) and _is_provider_tool(source):
        return dict(source)
    return {"type": "function", "function": to_openai_function(source, strict=strict)}
