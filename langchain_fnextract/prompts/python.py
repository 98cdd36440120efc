"""Calls in Python syntax, for models without tool support, and NexusRaven's variant of it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from ..errors import truncate_repr
from ..models import Request
from ..replies import RawCall, Ref, Reply, format_call, parse_reply
from ..replies.calls import EXPRESSION, Pending, replace_references
from ..schema import Schema, to_python_names
from . import texts
from .strategy import CallingStrategy, CallResult, Prompt

_MAX_LABEL_LENGTH = 200
_RESULT_NOTES = tuple(
    f"\n\n{note}" for note in (texts.CONTINUE_NOTE, texts.REPAIR_NOTE, texts.REJECTED_PLAN_NOTE)
)
_RAVEN_END_TOKEN = re.compile(r"<(?=(?:human|bot)_end>)")


class PythonStrategy(CallingStrategy):
    calling_rules = texts.PYTHON_RULES
    supports_plans = True

    def build_request(self, prompt: Prompt) -> Request:
        source = prompt.functions.source
        function_texts = [*source.classes, *source.functions.values()]
        if prompt.extraction_task:
            function_texts.append(texts.PYTHON_EXTRACTION_RULES.format(name=prompt.functions.tool_names[0]))
        turns = convert_to_text_turns([*prompt.examples, *self.build_feedback_turns(prompt), *prompt.turns])
        options = {} if self.profile.is_chat else {"stop": ["\nHuman:"]}
        messages = [self.build_system_message(prompt, *function_texts), *turns]
        example_count = len(convert_to_text_turns(prompt.examples))
        return Request(messages, options=options, example_message_count=example_count)

    def assign_names(self, names: Sequence[str]) -> list[str]:
        return to_python_names(names)

    def parse_message(
        self, message: AIMessage, prompt: Prompt, schemas: Mapping[str, Schema], variables: Mapping[str, Any]
    ) -> Reply:
        return parse_reply(message, schemas, variables=variables, records=prompt.functions.source.records)

    def format_results(
        self, message: AIMessage, reply: Reply, results: Sequence[CallResult], note: str
    ) -> list[BaseMessage]:
        variable_names = {
            value.call: name
            for name, value in reply.variables.items()
            if isinstance(value, Ref) and not value.path
        }
        lines = [
            _format_result_line(_format_label(call, variable_names.get(call)), text)
            for call, text, _ in results
        ]
        plan = str(message.text).strip() or "\n".join(_format_label(call, None) for call in reply.calls)
        return [
            AIMessage(plan, id=message.id),
            HumanMessage("\n".join([texts.RESULTS_HEADING, *lines, "", note])),
        ]


class RavenStrategy(PythonStrategy):
    """NexusRaven's format: a single prompt, whose query contains the conversation history."""

    calling_rules = texts.RAVEN_RULES

    def build_request(self, prompt: Prompt) -> Request:
        source = prompt.functions.source
        sections = [*source.classes, *(f"Function:\n{text}" for text in source.functions.values())]
        sections.append(str(self.build_system_message(prompt).text))
        for question, answer in zip(prompt.examples[::2], prompt.examples[1::2], strict=False):
            sections.append(f"Example:\nUser Query: {question.text}\n{answer.text}")
        sections += [str(message.text) for message in self.build_feedback_turns(prompt)[:1]]
        query = "\n".join(map(_format_raven_turn, convert_to_text_turns(prompt.turns)))
        sections.append(f"User Query: {query.removeprefix('User: ')}")
        text = _RAVEN_END_TOKEN.sub("< ", "\n\n".join(sections)) + "<human_end>"
        if self.profile.is_chat:
            return Request([HumanMessage(text)])
        return Request(text, options={"stop": ["<bot_end>", "\nThought:"]})

    def format_example_reply(self, calls: Sequence[RawCall], source: str | None = None) -> list[BaseMessage]:
        text = source or self.format_call(calls[0].name, calls[0].args)
        return [AIMessage(text if text.startswith("Call:") else f"Call: {text}")]


class _ToolResultsMessage(HumanMessage):
    """Native tool results as a user turn, which exists only within a request."""


def is_results_message(message: BaseMessage) -> bool:
    """Return whether `message` is a user turn that holds a plan's results, and not the user's own text."""
    if isinstance(message, _ToolResultsMessage):
        return True
    text = message.text if isinstance(message, HumanMessage) else ""
    return text.startswith(f"{texts.RESULTS_HEADING}\n") and text.endswith(_RESULT_NOTES)


def convert_to_text_turns(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Return `messages` with native tool turns rewritten as Python calls and their results."""
    turns: list[BaseMessage] = []
    labels_by_id: dict[str | None, str] = {}
    for message in messages:
        if isinstance(message, AIMessage) and message.tool_calls:
            labels_by_id = {
                call["id"]: format_call(call["name"], call["args"]) for call in message.tool_calls
            }
            turns.append(AIMessage("\n".join(labels_by_id.values())))
        elif isinstance(message, ToolMessage):
            previous_text = texts.RESULTS_HEADING
            if turns and is_results_message(turns[-1]):
                previous_text = turns.pop().text
            line = _format_result_line(labels_by_id.get(message.tool_call_id, "call"), message.text)
            turns.append(_ToolResultsMessage(content=f"{previous_text}\n{line}"))
        else:
            turns.append(message)
    return turns


def _format_result_line(label: str, text: str) -> str:
    """Return `label` and `text`, with continuation lines indented so that they can't imitate a result."""
    return f"{label} -> " + text.replace("\n", "\n    ")


def _format_label(call: RawCall, variable_name: str | None) -> str:
    if not call.name:
        return "A statement"
    arguments = replace_references(
        call.args, lambda reference: Pending("", reference.call.name, reference.path)
    )
    label = format_call(call.name, arguments)
    if call.name == EXPRESSION:
        label = " ".join(call.args["source"].split())[:_MAX_LABEL_LENGTH]
    elif call.error or len(label) > _MAX_LABEL_LENGTH:
        label = f"{truncate_repr(call.name)[1:-1]}(...)"
    return f"{variable_name} = {label}" if variable_name else label


def _format_raven_turn(message: BaseMessage) -> str:
    text = str(message.text)
    if not isinstance(message, AIMessage):
        return text if is_results_message(message) else f"User: {text}"
    text = text.partition("<bot_end>")[0]
    return text if text.startswith("Call:") else f"Assistant: {text}"
