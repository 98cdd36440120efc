"""A `Caller`'s tools, by the names that the model sees."""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

from langchain_core.tools import BaseToolkit

from ..containers import copy_containers
from ..errors import SchemaError
from ..prompts import ASK_USER, Function
from ..replies.names import ToolNameResolver
from ..replies.parser import build_arguments_error
from ..schema import Schema, as_schema, render_python_source
from .conversion import as_tool
from .function_tool import READ_ONLY_KEY, ValidatedArgs
from .side_effects import is_query_name
from .thread_affinity import is_thread_bound


def _build_reserved_schema(name: str, description: str, parameter: str) -> Schema:
    parameters = {
        "type": "object",
        "properties": {parameter: {"type": "string", "minLength": 1}},
        "required": [parameter],
    }
    return as_schema({"name": name, "description": description, "parameters": parameters})


_RESERVED_SCHEMAS = (
    _build_reserved_schema(
        ASK_USER, "Ask the user for a required value that they have not given.", "question"
    ),
    _build_reserved_schema("search_tools", "Find more tools, by keywords for what they do.", "query"),
)


class RegisteredTool(Function):
    """One tool under the name that the model sees. A reserved tool has only a schema."""

    def __init__(self, name: str, schema: Schema, tool: Any = None) -> None:
        super().__init__(name, schema, is_reserved=tool is None)
        self.tool = tool

    @cached_property
    def character_count(self) -> int:
        """The approximate length of the tool's definition in a request."""
        schema_text = json.dumps(self.schema.json_schema, ensure_ascii=False, default=str)
        return len(self.schema.description) + len(schema_text)

    @cached_property
    def is_async(self) -> bool:
        return bool(self.tool.is_async) or inspect.isasyncgenfunction(self.tool.function)

    @cached_property
    def is_read_only(self) -> bool:
        """Whether the tool declares that it only reads."""
        return self.is_reserved or (self.tool.metadata or {}).get(READ_ONLY_KEY) is True

    @cached_property
    def is_presumed_read(self) -> bool:
        """Whether the tool declares nothing, and is named like a query."""
        is_declared = self.is_reserved or READ_ONLY_KEY in (self.tool.metadata or {})
        return not is_declared and is_query_name(self.name)

    @cached_property
    def is_thread_bound(self) -> bool:
        return is_thread_bound(self.tool.function)

    @cached_property
    def schema_without_validators(self) -> Schema:
        """The tool's JSON Schema alone, whose `check` runs none of the user's code."""
        return as_schema({"name": self.name, "parameters": self.schema.json_schema})

    def build_reuse_key(self, args: dict[str, Any]) -> dict[str, Any]:
        """Return `args` in a form that is equal for equal calls: with defaults, and "12.50" as a number."""
        reuse_key = dict(args)
        for name, node in self.schema.json_schema.get("properties", {}).items():
            if not isinstance(node, dict):
                continue
            if "default" in node:
                reuse_key.setdefault(name, node["default"])
            if isinstance(reuse_key.get(name), str | float) and _accepts_number(node):
                with suppress(ArithmeticError):
                    reuse_key[name] = Decimal(str(reuse_key[name]))
        return reuse_key

    def validate_args(self, args: dict[str, Any]) -> ValidatedArgs:
        """Return `args` coerced to the tool's schema, or raise `InvalidArgumentsError`."""
        coerced_args = self.schema.mend(args)
        typed_value, issues = self.schema.check(copy_containers(coerced_args), sparse=True)
        if issues:
            raise build_arguments_error(self.name, issues)
        validated_args = ValidatedArgs(coerced_args)
        validated_args.typed_value = typed_value
        return validated_args


class ToolRegistry:
    """The user's tools and the two reserved ones. `tool_names` lists only the user's."""

    def __init__(
        self,
        tools: Iterable[Any],
        assign_names: Callable[[Sequence[str]], list[str]],
        response_format: Any = None,
    ) -> None:
        self.tools = [as_tool(tool) for tool in _flatten_tools(tools)]
        if response_format is not None:
            self.tools.append(as_tool(as_schema(response_format)))
        if not self.tools:
            raise SchemaError("tools is empty. Pass a list of functions, tools or toolkits.")
        if any(tool.fn_schema.name == ASK_USER for tool in self.tools):
            raise SchemaError(
                f"The tool name {ASK_USER!r} is reserved. Rename the tool with as_tool(..., name=...)."
            )
        schemas = [*(tool.fn_schema for tool in self.tools), *_RESERVED_SCHEMAS]
        names = assign_names([schema.name for schema in schemas])
        self.schemas = dict(zip(names, schemas, strict=True))
        self.by_name = {
            name: RegisteredTool(name, schema, tool)
            for name, schema, tool in zip(names, schemas, [*self.tools, None, None], strict=True)
        }
        self.tool_names, self.search_name = names[:-2], names[-1]
        self.response_name = None if response_format is None else self.tool_names[-1]
        """The tool without a function whose arguments are the final answer. It is the last of `tools`."""

    @cached_property
    def resolver(self) -> ToolNameResolver:
        return ToolNameResolver(self.schemas)

    @cached_property
    def records(self) -> Mapping[str, dict[str, Any]]:
        """The JSON Schemas of the classes that a plan may construct."""
        return render_python_source(self.schemas).records

    def get_public_name(self, name: str) -> str:
        """Return the author's name for the tool that the model calls `name`, unless two tools share it."""
        original_name = self.schemas[name].name if name in self.schemas else name
        return name if original_name in self.schemas else original_name

    def is_reserved(self, name: str) -> bool:
        return name in (ASK_USER, self.search_name)


def _accepts_number(node: Any) -> bool:
    if not isinstance(node, dict):
        return False
    return node.get("type") == "number" or any(map(_accepts_number, node.get("anyOf", ())))


def _flatten_tools(tools: Any) -> Iterator[Any]:
    """Yield each tool in `tools`, which may be one tool, a toolkit or nested lists of both."""
    is_single = isinstance(tools, BaseToolkit | Mapping | str) or callable(tools) or hasattr(tools, "invoke")
    if is_single or not isinstance(tools, Iterable):
        tools = [tools]
    for tool in tools:
        if isinstance(tool, BaseToolkit):
            yield from _flatten_tools(tool.get_tools())
        elif isinstance(tool, list | tuple):
            yield from _flatten_tools(tool)
        else:
            yield tool
