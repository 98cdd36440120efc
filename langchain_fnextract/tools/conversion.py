"""Converts a function, class, tool or OpenAI dict to a LangChain tool that validates its arguments."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, overload

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from ..errors import IncompleteExtractionError, SchemaError, truncate_repr
from ..extraction import Extractor
from ..schema import Schema, as_schema, to_tool_names
from ..schema.binding import Binding
from ..schema.from_function import FunctionSchema
from ..schema.signatures import Signature
from .function_tool import FunctionTool, WithArtifact
from .wrapped_tool import WrappedTool

__all__ = ["FunctionTool", "WithArtifact", "as_tool"]

_INHERITED_SETTINGS = ("return_direct", "response_format", "tags", "metadata", "extras")


@overload
def as_tool(
    function: None = None,
    *,
    name: str | None = None,
    description: str | None = None,
    schema: Any = None,
    **settings: Any,
) -> Callable[[Any], FunctionTool]: ...
@overload
def as_tool(
    function: Callable[..., Any] | BaseTool | Mapping[str, Any] | Schema | Extractor[Any],
    *,
    name: str | None = None,
    description: str | None = None,
    schema: Any = None,
    **settings: Any,
) -> FunctionTool: ...
def as_tool(
    function: Any = None,
    *,
    name: str | None = None,
    description: str | None = None,
    schema: Any = None,
    coroutine: Callable[..., Awaitable[Any]] | None = None,
    **settings: Any,
) -> Any:
    """Return `function` as a `BaseTool`. Also usable as a decorator, with or without options.

    `schema` pairs the function with a hand-written OpenAI dict or Pydantic class, and `coroutine` with its
    async version. Other keywords are `BaseTool` fields, such as `return_direct` and `response_format`.
    """
    if function is None:
        options = {"name": name, "description": description, "schema": schema, "coroutine": coroutine}
        return lambda target: as_tool(target, **options, **settings)
    if unknown_options := sorted(settings.keys() - BaseTool.model_fields.keys()):
        raise SchemaError(f"as_tool has no option {unknown_options[0]!r}. Check its spelling.")
    if isinstance(function, Extractor):
        function, coroutine = _create_extraction_functions(function)
    if isinstance(function, FunctionTool) and not any((name, description, schema, coroutine, settings)):
        return function
    fn_schema = as_schema(function if schema is None else schema, name=name, description=description)
    is_function = schema is not None or (isinstance(fn_schema, FunctionSchema) and callable(function))
    if isinstance(function, BaseTool) or not is_function:
        if coroutine:
            raise SchemaError(f"coroutine can only be paired with a function, got {truncate_repr(function)}.")
        tool_fields = _get_tool_fields(fn_schema) | settings
        return _build_unbound_tool(function, tool_fields, has_schema=schema is not None)
    if not callable(function):
        raise SchemaError(f"function must be callable when schema is set, got {truncate_repr(function)}.")
    binding = Binding(function, fn_schema, is_inferred=schema is None)
    if schema is not None:
        fn_schema = _merge_signature(fn_schema, binding.signature, is_named=_has_tool_name(schema))
        fn_schema = fn_schema.copy_with(name, description or None)
    async_binding = binding if binding.signature.is_async else None
    if coroutine:
        async_binding = Binding(coroutine, fn_schema, is_inferred=schema is None)
    tool_fields = _get_tool_fields(fn_schema) | settings
    return FunctionTool(binding=binding, async_binding=async_binding, **tool_fields)


def _create_extraction_functions(extractor: Extractor[Any]) -> tuple[Any, Any]:
    """Return the sync and async functions of a text. An incomplete result is returned with its problems."""

    def extract(text: str, config: RunnableConfig) -> Any:
        try:
            return extractor.invoke(text, config)
        except IncompleteExtractionError as error:
            return error.partial

    async def aextract(text: str, config: RunnableConfig) -> Any:
        try:
            return await extractor.ainvoke(text, config)
        except IncompleteExtractionError as error:
            return error.partial

    schema = extractor.schema
    extract.__name__ = f"extract_{schema.name}"
    extract.__doc__ = (
        f"Extract {schema.name} from a text, as the result's `data`. {schema.description}".strip()
    )
    return extract, aextract


def _build_unbound_tool(source: Any, fields: dict[str, Any], *, has_schema: bool) -> FunctionTool:
    """Return the tool for an existing tool, or for a class or dict that only describes arguments."""
    if isinstance(source, FunctionTool) and not has_schema:
        return source.model_copy(update=fields)
    if isinstance(source, BaseTool):
        inherited_settings = {key: getattr(source, key) for key in _INHERITED_SETTINGS}
        return WrappedTool(inner=source, **inherited_settings | fields)
    return FunctionTool(**fields)


def _merge_signature(schema: Schema, signature: Signature, *, is_named: bool) -> Schema:
    """Return a copy of `schema` with the function's return type, and its name and description if needed."""
    if is_named:
        merged_schema = schema.copy_with(description=schema.description or signature.description)
    else:
        name = None if signature.name == "<lambda>" else signature.name
        merged_schema = schema.copy_with(name, signature.description or schema.description)
    merged_schema.return_type = signature.return_type
    return merged_schema


def _has_tool_name(schema: Any) -> bool:
    """Return whether `schema` is a tool definition. A class or JSON Schema describes only arguments."""
    return isinstance(schema, Schema) or (
        isinstance(schema, Mapping) and bool(schema.keys() & {"name", "function"})
    )


def _get_tool_fields(schema: Schema) -> dict[str, Any]:
    return {
        "name": to_tool_names([schema.name])[0],
        "description": schema.description,
        "fn_schema": schema,
        "args_schema": schema.original_json_schema,
    }
