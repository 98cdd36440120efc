"""The base classes of the toolkits and their tools, and validation of their common options."""

import sys
from collections.abc import Awaitable, Callable
from typing import Any, Literal, Self

from langchain_core.tools import BaseTool, BaseToolkit
from pydantic import Field, PrivateAttr

from ..errors import ToolError, truncate_repr
from ..schema import Schema
from ..tools.function_tool import READ_ONLY_KEY, FunctionTool, Invocation
from ..tools.rendering import render_result
from .network import is_http_url

Args = dict[str, Any]


class StaticToolkit(BaseToolkit):
    """A toolkit whose tools are built once, by its factory method."""

    _tools: list[BaseTool] = PrivateAttr(default_factory=list)

    def get_tools(self) -> list[BaseTool]:
        return list(self._tools)


class ToolkitTool(FunctionTool):
    """`call` returns the data. `invoke` returns text for the model, with the data as the message's artifact.

    The handlers take the validated arguments as one dict, so that an argument can have any name.
    """

    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"
    metadata: dict[str, Any] | None = Field(default_factory=lambda: {READ_ONLY_KEY: True})
    max_chars: int = Field(default=sys.maxsize, repr=False)
    handler: Callable[[Args], Any] = Field(exclude=True, repr=False)
    async_handler: Callable[[Args], Awaitable[Any]] = Field(exclude=True, repr=False)

    @classmethod
    def from_schema(cls, schema: Schema, **fields: Any) -> Self:
        """Return a tool with the name, description and parameters of `schema`."""
        return cls(name=schema.name, description=schema.description, fn_schema=schema, **fields)

    @property
    def is_async(self) -> bool:
        return True

    def _execute(self, invocation: Invocation) -> Any:
        return self.handler(self._validate_args(invocation.args)[1])

    async def _aexecute(self, invocation: Invocation) -> Any:
        return await self.async_handler(self._validate_args(invocation.args)[1])

    def _format_output(self, invocation: Invocation) -> tuple[str, Any]:
        return render_result(invocation.result, self.max_chars), invocation.result


def validate_limits(timeout: float, **counts: int) -> None:
    """Raise `ToolError` if `timeout` or a count is out of range. Only `max_retries` may be 0."""
    if not isinstance(timeout, int | float) or not 0 < timeout <= 86_400:
        raise ToolError(f"timeout must be > 0 and <= 86400 seconds, got {truncate_repr(timeout)}.")
    for name, count in counts.items():
        minimum = 0 if name == "max_retries" else 1
        if not isinstance(count, int) or count < minimum:
            raise ToolError(f"{name} must be an integer >= {minimum}, got {truncate_repr(count)}.")


def validate_base_url(base_url: str | None) -> None:
    # The message omits the value, which may contain credentials.
    if base_url is not None and not is_http_url(base_url):
        raise ToolError("base_url must be an HTTP URL, such as https://host/prefix.")
