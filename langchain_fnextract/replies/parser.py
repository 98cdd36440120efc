"""A reply -> LangChain tool calls whose arguments have been validated."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall
from langchain_core.output_parsers import BaseGenerationOutputParser
from langchain_core.outputs import ChatGeneration, Generation
from langchain_core.tools import BaseToolkit
from pydantic import PrivateAttr

from ..errors import InvalidArgumentsError
from ..schema import Schema, ValidationIssue, as_schema, format_pointer, to_tool_names
from .reader import parse_reply

_MAX_REPORTED_ISSUES = 8


def build_arguments_error(name: str, issues: Sequence[ValidationIssue]) -> InvalidArgumentsError:
    """Return the error that reports `issues` in the arguments of the tool `name`."""
    messages = [
        f"{format_pointer(issue.path)[1:]}: {issue.message}" if issue.path else issue.message
        for issue in issues[:_MAX_REPORTED_ISSUES]
    ]
    if len(issues) > len(messages):
        messages.append(f"and {len(issues) - len(messages)} more")
    return InvalidArgumentsError(f"Invalid arguments for {name} ({'; '.join(messages)}). Correct them.")


def _index_tools(tools: Iterable[Any]) -> dict[str, Schema]:
    groups = (tool.get_tools() if isinstance(tool, BaseToolkit) else [tool] for tool in tools)
    schemas = [as_schema(tool) for group in groups for tool in group]
    return dict(zip(to_tool_names([schema.name for schema in schemas]), schemas, strict=True))


def _parse_valid_calls(reply: Any, tools: Mapping[str, Schema]) -> list[ToolCall]:
    calls = []
    for call in parse_reply(reply, tools).calls:
        if call.error:
            raise call.error
        schema = tools[call.name]
        args = schema.mend(call.args)
        if issues := schema.check(args, sparse=True)[1]:
            raise build_arguments_error(schema.name, issues)
        has_name_collision = schema.name != call.name and schema.name in tools
        name = call.name if has_name_collision else schema.name
        calls.append(ToolCall(name=name, args=args, id=call.id, type="tool_call"))
    return calls


def parse_calls(reply: BaseMessage | str | Mapping[str, Any], tools: Iterable[Any]) -> list[ToolCall]:
    """Return the calls in a reply of any format, with validated, JSON-serializable arguments.

    Args:
        reply: An `AIMessage`, the sum of a stream's chunks, text, or a raw chat-completions choice.
        tools: Functions, classes, `BaseTool`s, toolkits or OpenAI dicts.

    Raises:
        ReplyError: The reply is truncated or a refusal, or a call has an unknown name or invalid arguments.
    """
    return _parse_valid_calls(reply, _index_tools(tools))


class CallParser(BaseGenerationOutputParser[list[ToolCall]]):
    """`parse_calls` as an output parser. In a stream it waits for the complete reply."""

    _tools: dict[str, Schema] = PrivateAttr()

    def __init__(self, tools: Iterable[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._tools = _index_tools(tools)

    @property
    def OutputType(self) -> Any:
        return list[ToolCall]

    def parse_result(self, result: list[Generation], *, partial: bool = False) -> list[ToolCall]:
        generation = result[0]
        if isinstance(generation, ChatGeneration):
            return _parse_valid_calls(generation.message, self._tools)
        choice = {**(generation.generation_info or {}), "text": generation.text}
        return _parse_valid_calls(choice, self._tools)

    def parse(self, text: str) -> list[ToolCall]:
        return _parse_valid_calls(text, self._tools)
