"""Bind OpenAI tool dicts to a client, in a form that brings each whole schema to the model."""

from collections.abc import Callable, Sequence
from typing import Any

from ..schema.dialects import describe_nested_parameters, describe_root_conditions
from ..schema.nodes import Node

Tools = Sequence[dict[str, Any]]


def bind_unchanged_tools(client: Any, tools: Tools, **options: Any) -> Any:
    return client.bind_tools(tools, **options)


def bind_unconditional_tools(client: Any, tools: Tools, **options: Any) -> Any:
    """Bind tools for a provider that rejects `anyOf`, `oneOf` and `allOf` at a schema's root."""
    return client.bind_tools(_convert_schemas(tools, describe_root_conditions), **options)


def bind_flat_tools(client: Any, tools: Tools, **options: Any) -> Any:
    """Bind tools for a client that keeps only four keywords of each parameter."""
    return client.bind_tools(_convert_schemas(tools, describe_nested_parameters), **options)


def bind_gemini_tools(client: Any, tools: Tools, **options: Any) -> Any:
    """Bind tools as `parametersJsonSchema`. `bind_tools` would reduce each schema to a subset of OpenAPI."""
    from google.genai import types

    declarations = [
        types.FunctionDeclaration(
            name=function["name"],
            description=function.get("description") or None,
            parameters_json_schema=function["parameters"],
        )
        for function in (tool["function"] for tool in tools)
    ]
    return client.bind(tools=[types.Tool(function_declarations=declarations)], **options)


def _convert_schemas(tools: Tools, convert_schema: Callable[[Node], Node]) -> Tools:
    functions = (tool["function"] for tool in tools)
    return [
        {"type": "function", "function": {**function, "parameters": convert_schema(function["parameters"])}}
        for function in functions
    ]
