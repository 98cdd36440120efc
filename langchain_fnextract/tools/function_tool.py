"""A LangChain tool whose arguments are coerced and validated, and whose result stays a Python object."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from langchain_core.callbacks import AsyncCallbackManagerForToolRun, CallbackManagerForToolRun
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config, run_in_executor
from langchain_core.tools import BaseTool
from pydantic import BaseModel, Field

from ..concurrency import run_awaitable
from ..containers import copy_containers
from ..errors import InvalidArgumentsError, ToolError, truncate_repr
from ..replies.parser import build_arguments_error
from ..results import Extraction
from ..schema import Schema
from ..schema.binding import Binding, create_open_model
from ..schema.dialects import inline_references
from ..schema.signatures import get_injection
from .rendering import render_result

READ_ONLY_KEY = "readOnlyHint"
"""The key in a tool's `metadata` that declares it free of side effects. The name is MCP's annotation."""


@dataclass(frozen=True)
class WithArtifact:
    """The result of a `content_and_artifact` tool. The model sees only `content`."""

    content: Any
    artifact: Any

    def for_model(self) -> str:
        return str(self.content)


class ValidatedArgs(dict[str, Any]):
    """Coerced arguments with their typed value, which one call can take without validating them again."""

    typed_value: Any


@dataclass
class Invocation:
    """One call: the model's arguments, the context that the caller supplies, and the result."""

    args: Any
    config: RunnableConfig | None = None
    call_id: str | None = None
    injected: Mapping[str, Any] = field(default_factory=dict)
    run_manager: Any = None
    result: Any = None


class _TracedInput(dict[str, Any]):
    """Carries an invocation through `BaseTool.run`, which shows callbacks a dict and drops artifacts."""

    invocation: Invocation

    @classmethod
    def from_invocation(cls, invocation: Invocation) -> Self:
        traced_input = cls(invocation.args if isinstance(invocation.args, dict) else {})
        traced_input.invocation = invocation
        return traced_input


class FunctionTool(BaseTool):
    """The tool that `as_tool` returns. Without a function, its result is the validated arguments."""

    fn_schema: Schema = Field(exclude=True)
    binding: Binding | None = Field(default=None, exclude=True, repr=False)
    async_binding: Binding | None = Field(default=None, exclude=True, repr=False)

    @property
    def function(self) -> Callable[..., Any] | None:
        return self.binding.function if self.binding else None

    @property
    def is_async(self) -> bool:
        """Whether `acall` runs on the event loop, and not in a thread."""
        return self.async_binding is not None

    def call(
        self,
        args: Any,
        config: RunnableConfig | None = None,
        *,
        call_id: str | None = None,
        injected: Mapping[str, Any] | None = None,
    ) -> Any:
        """Return the Python result for a model's `args`, or raise `InvalidArgumentsError`."""
        invocation = Invocation(args, config, call_id, injected or {})
        if not (config or self.callbacks):
            return self._execute(invocation)
        BaseTool.run(self, _TracedInput.from_invocation(invocation), **get_run_options(config))
        return invocation.result

    async def acall(
        self,
        args: Any,
        config: RunnableConfig | None = None,
        *,
        call_id: str | None = None,
        injected: Mapping[str, Any] | None = None,
    ) -> Any:
        invocation = Invocation(args, config, call_id, injected or {})
        if not (config or self.callbacks):
            return await self._aexecute(invocation)
        await BaseTool.arun(self, _TracedInput.from_invocation(invocation), **get_run_options(config))
        return invocation.result

    def _validate_args(self, args: Any) -> tuple[Any, Any]:
        """Return `args` as coerced JSON and as a typed value, or raise `InvalidArgumentsError`."""
        if isinstance(args, ValidatedArgs):
            return copy_containers(dict(args)), args.typed_value
        coerced_args = self.fn_schema.mend(args)
        typed_args, issues = self.fn_schema.check(coerced_args, sparse=True)
        if issues:
            raise build_arguments_error(self.name, issues)
        return coerced_args, typed_args

    def _call_function(self, binding: Binding | None, invocation: Invocation) -> Any:
        """Validate the arguments and call the function. The result may be an awaitable."""
        coerced_args, typed_args = self._validate_args(invocation.args)
        if binding is None:
            return typed_args
        keywords, issues = binding.build_keywords(coerced_args, typed_args)
        if issues:
            raise build_arguments_error(self.name, issues)
        injected_args = self._resolve_injected_args(binding, invocation)
        positional, keywords = binding.signature.split_arguments({**keywords, **injected_args})
        return binding.function(*positional, **keywords)

    def _resolve_injected_args(self, binding: Binding, invocation: Invocation) -> dict[str, Any]:
        injected_args: dict[str, Any] = {}
        manager = invocation.run_manager
        for name, hint in binding.injected_hints.items():
            injection, parameter = get_injection(hint), binding.signature.parameters.get(name)
            if injection == "config":
                injected_args[name] = ensure_config(invocation.config)
            elif injection == "run_manager":
                injected_args[name] = manager
            elif injection == "callbacks":
                injected_args[name] = manager.get_child() if manager else None
            elif injection == "call_id" and invocation.call_id:
                injected_args[name] = invocation.call_id
            elif name in invocation.injected:
                injected_args[name] = invocation.injected[name]
            elif parameter and parameter.default is parameter.empty:
                raise ToolError(
                    f"{self.name} needs the injected argument {name!r}, and nothing supplied it. "
                    "Run the tool in an agent that does, or fix the argument with functools.partial."
                )
        return injected_args

    def _execute(self, invocation: Invocation) -> Any:
        result = self._call_function(self.binding, invocation)
        return self._wrap_artifact(run_awaitable(result) if inspect.isawaitable(result) else result)

    async def _aexecute(self, invocation: Invocation) -> Any:
        if self.async_binding:
            result = self._call_function(self.async_binding, invocation)
        else:
            if invocation.run_manager:
                invocation.run_manager = invocation.run_manager.get_sync()
            result = await run_in_executor(None, self._call_function, self.binding, invocation)
        return self._wrap_artifact(await result if inspect.isawaitable(result) else result)

    def _wrap_artifact(self, result: Any) -> Any:
        if self.response_format == "content" or isinstance(result, WithArtifact):
            return result
        if not isinstance(result, tuple) or len(result) != 2:
            raise ToolError(
                f"{self.name} returned {truncate_repr(result)}. Return a (content, artifact) pair."
            )
        return WithArtifact(*result)

    # The remaining methods implement the BaseTool interface.

    @cached_property
    def injected_hints(self) -> dict[str, Any]:
        return self.binding.injected_hints if self.binding else {}

    @property
    def _injected_args_keys(self) -> frozenset[str]:
        return frozenset(self.injected_hints)

    @property
    def tool_call_schema(self) -> dict[str, Any]:
        return {**inline_references(self.fn_schema.build_parameters()), "description": self.description}

    @property
    def args(self) -> dict[str, Any]:
        return dict(self.fn_schema.build_parameters()["properties"])

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        """Return a model whose only fields are the injected arguments, which LangGraph looks for there."""
        parameters = self.binding.signature.parameters if self.binding else {}
        fields: dict[str, Any] = {}
        for name, hint in self.injected_hints.items():
            if get_injection(hint) == "argument":
                has_default = name in parameters and parameters[name].default is not inspect.Parameter.empty
                fields[name] = (hint, parameters[name].default if has_default else ...)
        return create_open_model(self.name, self.fn_schema, fields)

    def _filter_injected_args(self, tool_input: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in tool_input.items() if key not in self.injected_hints}

    def _parse_tool_input(self, tool_input: str | dict[str, Any], call_id: str | None) -> Invocation:
        if isinstance(tool_input, _TracedInput):
            return tool_input.invocation
        if isinstance(tool_input, BaseModel):
            return Invocation(self.fn_schema.dump_value(tool_input), call_id=call_id)
        if not isinstance(tool_input, dict):
            keys = self.fn_schema.json_schema.get("required") or list(self.fn_schema.attribute_names)[:1]
            if len(keys) == 1:
                tool_input = {keys[0]: tool_input}
            return Invocation(tool_input or {}, call_id=call_id)
        injected_args = {key: value for key, value in tool_input.items() if key in self.injected_hints}
        return Invocation(self._filter_injected_args(tool_input), call_id=call_id, injected=injected_args)

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, dict[str, Any]]:
        # Passed as one value, so that no argument clashes with `config`, `run_manager` or `self`.
        return (self._parse_tool_input(tool_input, tool_call_id),), {}

    def _run(
        self, invocation: Invocation, config: RunnableConfig, run_manager: CallbackManagerForToolRun
    ) -> Any:
        invocation.config, invocation.run_manager = config, run_manager
        invocation.result = self._execute(invocation)
        return self._format_output(invocation)

    async def _arun(
        self, invocation: Invocation, config: RunnableConfig, run_manager: AsyncCallbackManagerForToolRun
    ) -> Any:
        invocation.config, invocation.run_manager = config, run_manager
        invocation.result = await self._aexecute(invocation)
        return self._format_output(invocation)

    def _format_output(self, invocation: Invocation) -> Any:
        result = invocation.result
        if self.response_format == "content_and_artifact":
            return result.content, result.artifact
        if invocation.call_id and isinstance(result, Extraction):
            return render_result(result, sys.maxsize)
        if invocation.call_id and hasattr(type(result), "for_model"):
            return result.for_model()
        return result

    def run(self, tool_input: str | dict[str, Any], *args: Any, **options: Any) -> Any:
        try:
            return self._dispatch_run(tool_input, *args, **options)
        except (InvalidArgumentsError, ToolError) as error:
            return self._handle_error(error, options.get("tool_call_id"))

    async def arun(self, tool_input: str | dict[str, Any], *args: Any, **options: Any) -> Any:
        try:
            return await self._adispatch_run(tool_input, *args, **options)
        except (InvalidArgumentsError, ToolError) as error:
            return self._handle_error(error, options.get("tool_call_id"))

    def _dispatch_run(self, tool_input: Any, *args: Any, **options: Any) -> Any:
        return super().run(tool_input, *args, **options)

    async def _adispatch_run(self, tool_input: Any, *args: Any, **options: Any) -> Any:
        return await super().arun(tool_input, *args, **options)

    def _handle_error(self, error: Exception, call_id: str | None) -> Any:
        """Return `error` as a message for the model, or raise it if there is no call ID or handler."""
        is_invalid = isinstance(error, InvalidArgumentsError)
        handler: Any = self.handle_validation_error if is_invalid else self.handle_tool_error
        if not (handler or call_id):
            raise error
        text = handler if isinstance(handler, str) else str(error)
        if callable(handler):
            text = handler(error)
        return ToolMessage(text, tool_call_id=call_id, name=self.name, status="error") if call_id else text

    def __get__(self, instance: Any, owner: type | None = None) -> "FunctionTool":
        """Return a tool bound to `instance`, if this tool decorates a method."""
        if instance is None:
            return self
        bindings = {}
        for name, binding in (("binding", self.binding), ("async_binding", self.async_binding)):
            if binding and next(iter(binding.signature.parameters), "") == "self":
                method = binding.function.__get__(instance, owner)
                bindings[name] = Binding(method, self.fn_schema, is_inferred=binding.is_inferred)
        return self.model_copy(update=bindings) if bindings else self


def get_run_options(config: RunnableConfig | None) -> dict[str, Any]:
    """Return the keyword arguments that pass `config` to `BaseTool.run`."""
    config = ensure_config(config)
    return {"config": config, **{key: config.get(key) for key in ("callbacks", "tags", "metadata")}}
