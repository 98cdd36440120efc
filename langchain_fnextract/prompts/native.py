"""The provider's own tool calls, and OpenAI's legacy `functions`."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, FunctionMessage, ToolCall, ToolMessage

from ..models import Request
from ..replies import RawCall, Ref, Reply, make_call_id
from ..replies.calls import Pending, iter_references, replace_references
from ..schema import to_tool_names
from . import texts
from .strategy import CallingStrategy, CallResult, Prompt


class NativeStrategy(CallingStrategy):
    calling_rules = texts.NATIVE_RULES

    def build_request(self, prompt: Prompt) -> Request:
        messages = [self.build_system_message(prompt), *prompt.examples, *prompt.turns]
        tool_choice = None
        if prompt.extraction_task is not None:
            messages += self.build_feedback_turns(prompt)
            tool_choice = "required"  # llama.cpp ignores a named choice, and there is only one tool.
        return Request(
            messages, prompt.functions.tools, tool_choice, example_message_count=len(prompt.examples)
        )

    def format_example_reply(self, calls: Sequence[RawCall], source: str | None = None) -> list[BaseMessage]:
        """Return tool-call turns. A call that uses a result gets a new turn, and a placeholder for it."""
        if source is None:
            return build_tool_turns(calls[0].name, calls[0].args, calls[0].id, texts.EXAMPLE_ACKNOWLEDGEMENT)
        groups: list[list[RawCall]] = [[]]
        for call in calls:
            if any(reference.call in groups[-1] for _, reference in iter_references(call.args)):
                groups.append([])
            groups[-1].append(call)
        messages: list[BaseMessage] = []
        for group in groups:
            messages.append(AIMessage("", tool_calls=[_convert_to_tool_call(call) for call in group]))
            messages += [
                ToolMessage(_format_placeholder(Ref(call)), tool_call_id=call.id, name=call.name)
                for call in group
            ]
        return messages

    def build_feedback_turns(self, prompt: Prompt) -> list[BaseMessage]:
        """Return the feedback as the tool's result, which follows the text."""
        if prompt.feedback is None:
            return []
        name, call_id = prompt.functions.tool_names[0], make_call_id("repair", prompt.messages[-1].content)
        return build_tool_turns(name, prompt.feedback.value or {}, call_id, prompt.feedback.note)

    def format_results(
        self, message: AIMessage, reply: Reply, results: Sequence[CallResult], note: str
    ) -> list[BaseMessage]:
        tool_calls = [_convert_to_tool_call(result.call) for result in results]
        # The original message carries reasoning blocks and signatures that some providers need back.
        has_same_calls = _list_ids_and_names(message.tool_calls) == _list_ids_and_names(tool_calls)
        if message.invalid_tool_calls or not has_same_calls:
            message = AIMessage(reply.text, tool_calls=tool_calls, id=message.id)
        messages: list[BaseMessage] = [message]
        for call, text, is_success in results:
            [name] = to_tool_names([call.name])
            status = "success" if is_success else "error"
            messages.append(ToolMessage(text, tool_call_id=call.id, name=name, status=status))
        return messages


class LegacyFunctionsStrategy(NativeStrategy):
    def build_request(self, prompt: Prompt) -> Request:
        messages = [self.build_system_message(prompt), *prompt.examples, *prompt.turns]
        return Request(
            list(_convert_to_legacy_turns(messages)), options={"functions": prompt.functions.definitions}
        )


def build_tool_turns(
    name: str, arguments: dict[str, Any], call_id: str, result_text: str
) -> list[BaseMessage]:
    """Return an assistant turn with one call, and its result."""
    tool_call = ToolCall(name=name, args=arguments, id=call_id)
    return [AIMessage("", tool_calls=[tool_call]), ToolMessage(result_text, tool_call_id=call_id)]


def _convert_to_legacy_turns(messages: Sequence[BaseMessage]) -> Iterator[BaseMessage]:
    """Yield `messages` in OpenAI's legacy form, which has one call in each turn."""
    calls_by_id: dict[str | None, ToolCall] = {}
    for message in messages:
        if isinstance(message, AIMessage) and message.tool_calls:
            calls_by_id = {call["id"]: call for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and (call := calls_by_id.get(message.tool_call_id)):
            function_call = {"name": call["name"], "arguments": json.dumps(call["args"], ensure_ascii=False)}
            yield AIMessage("", additional_kwargs={"function_call": function_call})
            yield FunctionMessage(content=message.content, name=call["name"])
        else:
            yield message


def _convert_to_tool_call(call: RawCall) -> ToolCall:
    arguments = replace_references(call.args, _format_placeholder)
    return ToolCall(name=to_tool_names([call.name])[0], args=arguments, id=call.id)


def _format_placeholder(reference: Ref) -> str:
    return f"<{Pending(reference.call.id, reference.call.name, reference.path)!r}>"


def _list_ids_and_names(tool_calls: Sequence[ToolCall]) -> list[tuple[str | None, str]]:
    return [(call["id"], call["name"]) for call in tool_calls]
