"""An existing `BaseTool`, with its arguments coerced and validated first."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, cast

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel, Field, create_model

from ..concurrency import run_awaitable
from ..errors import ToolError
from ..schema.binding import get_injected_fields
from ..schema.signatures import Signature, get_injection
from .content_blocks import convert_blocks, is_block_list
from .function_tool import FunctionTool, Invocation, WithArtifact, get_run_options

# With any other option, such as `str_strip_whitespace`, a tool's class validates fields differently.
_NEUTRAL_CONFIG_KEYS = frozenset(
    {"arbitrary_types_allowed", "extra", "frozen", "title", "json_schema_extra", "alias_generator"}
    | {"populate_by_name", "validate_by_name", "validate_by_alias"}
)


class _ToolInput(dict[str, Any]):
    """JSON arguments, which callbacks receive, with the values that their fields' validators returned."""

    typed_values: dict[str, Any]


class WrappedTool(FunctionTool):
    """Validates the arguments of `inner`, which then runs and reports to callbacks as it would unwrapped."""

    inner: BaseTool = Field(exclude=True, repr=False)

    @property
    def function(self) -> Callable[..., Any] | None:
        return getattr(self.inner, "func", None) or getattr(self.inner, "coroutine", None)

    @property
    def is_async(self) -> bool:
        if hasattr(self.inner, "coroutine"):
            return self.inner.coroutine is not None
        return type(self.inner)._arun is not BaseTool._arun

    @cached_property
    def injected_hints(self) -> dict[str, Any]:
        hints = Signature(self.function).injected_hints if self.function else {}
        return hints | get_injected_fields(self.inner.get_input_schema())

    def call(self, args: Any, config: RunnableConfig | None = None, **context: Any) -> Any:
        if hasattr(self.inner, "func") and self.inner.func is None:
            return run_awaitable(self.acall(args, config, **context))
        tool, run_arguments = self._prepare_run(args, config, **context)
        return self._unwrap_output(tool.run(**run_arguments))

    async def acall(self, args: Any, config: RunnableConfig | None = None, **context: Any) -> Any:
        tool, run_arguments = self._prepare_run(args, config, **context)
        return self._unwrap_output(await tool.arun(**run_arguments))

    def _prepare_run(
        self, args: Any, config: RunnableConfig | None, call_id: str | None = None, injected: Any = None
    ) -> tuple[BaseTool, dict[str, Any]]:
        """Return the tool to run, and the keyword arguments of its `run`."""
        # With a call ID, `inner` returns a message, which has the artifact but converts the result to text.
        injections = map(get_injection, self.injected_hints.values())
        needs_call_id = self.response_format != "content" or "call_id" in injections
        tool, tool_input = self._prepare_input(Invocation(args, injected=injected or {}))
        return tool, {
            "tool_input": tool_input,
            "tool_call_id": (call_id or "call") if needs_call_id else None,
            **get_run_options(config),
        }

    def _prepare_input(self, invocation: Invocation) -> tuple[BaseTool, dict[str, Any]]:
        """Return `inner`, or a copy of it that doesn't validate the fields again, and its input."""
        coerced_args, typed_args = self._validate_args(invocation.args)
        args = {**self.fn_schema.fill_required(coerced_args), **invocation.injected}
        aliases = self._field_aliases
        tool_input = _ToolInput({aliases.get(key, key): value for key, value in args.items()})
        if self._prevalidated_model is None or type(typed_args) is not self.inner.tool_call_schema:
            return self.inner, dict(tool_input)
        tool_input.typed_values = {aliases.get(key, key): value for key, value in typed_args if key in args}
        return self.inner.model_copy(update={"args_schema": self._prevalidated_model}), tool_input

    @cached_property
    def _prevalidated_model(self) -> type[BaseModel] | None:
        # A subclass may have state, which a copy would not share.
        return _create_prevalidated_model(self.inner) if type(self.inner) is StructuredTool else None

    @cached_property
    def _field_aliases(self) -> dict[str, str]:
        """The alias of each field. LangChain shows the model a field's name, but accepts only its alias."""
        fields = getattr(self.inner.args_schema, "model_fields", {})
        return {
            name: field.validation_alias
            for name, field in fields.items()
            if isinstance(field.validation_alias, str)
        }

    def _unwrap_output(self, output: Any) -> Any:
        if not isinstance(output, ToolMessage):
            return output
        if output.status == "error":
            raise ToolError(output.text)
        if is_block_list(output.content) and self.response_format != "content":
            return convert_blocks(cast(Any, output.content), output.artifact)
        has_artifact = self.response_format != "content" or output.artifact is not None
        return WithArtifact(output.content, output.artifact) if has_artifact else output.content

    def _dispatch_run(self, tool_input: Any, *args: Any, **options: Any) -> Any:
        tool, tool_input = self._prepare_input(self._parse_tool_input(tool_input, None))
        return tool.run(tool_input, *args, **options)

    async def _adispatch_run(self, tool_input: Any, *args: Any, **options: Any) -> Any:
        tool, tool_input = self._prepare_input(self._parse_tool_input(tool_input, None))
        return await tool.arun(tool_input, *args, **options)


def _create_prevalidated_model(tool: BaseTool) -> type[BaseModel] | None:
    """Return a subclass of `tool.args_schema` that takes the typed values of a `_ToolInput` unchanged.

    `tool_call_schema` has the fields' types, but not the class's own validators, which the subclass still
    runs. Return None if those, or its config, need the raw values.
    """
    model: Any = tool.args_schema
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return None
    decorators = model.__pydantic_decorators__
    validators: list[Any] = [*decorators.field_validators.values(), *decorators.model_validators.values()]
    validators += [*decorators.validators.values(), *decorators.root_validators.values()]
    if (
        any(item.info.mode != "after" for item in validators)
        or model.model_config.keys() - _NEUTRAL_CONFIG_KEYS
    ):
        return None

    class PrevalidatedModel(model):  # type: ignore[misc]
        @classmethod
        def model_validate(cls, obj: _ToolInput, **options: Any) -> Self:
            return cast(Self, super().model_validate(obj | obj.typed_values, **options))

    fields: dict[str, Any] = {}
    for name in cast(type[BaseModel], tool.tool_call_schema).model_fields:
        field: Any = model.model_fields[name]
        options = {"default_factory": field.default_factory, "validation_alias": field.validation_alias}
        fields[name] = (Any, Field(field.default, **options))
    return create_model(model.__name__, __base__=PrevalidatedModel, **fields)
