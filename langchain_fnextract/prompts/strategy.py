"""A prompt, its functions, and the strategy that converts it to a request, for extraction and calling."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from ..models import Request, Requester, Steps
from ..replies import RawCall, Reply, format_call, parse_reply
from ..schema import PythonSource, Schema, render_python_source, to_tool_names
from . import texts

ASK_USER = "ask_user"


class Function:
    """A schema under the name that the model sees. The library itself answers a reserved function."""

    def __init__(self, name: str, schema: Schema, *, is_reserved: bool = False) -> None:
        self.name, self.schema, self.is_reserved = name, schema, is_reserved

    @cached_property
    def is_read_only(self) -> bool:
        """Whether a call is known to change nothing, so that it may run again."""
        return True

    @cached_property
    def definition(self) -> dict[str, Any]:
        """The function in OpenAI's form."""
        parameters = self.schema.build_parameters()
        return {"name": self.name, "description": self.schema.description, "parameters": parameters}

    @property
    def repair_parameters(self) -> dict[str, Any]:
        """The JSON Schema for a reply that corrects only part of an earlier one."""
        parameters: dict[str, Any] = self.definition["parameters"]
        return parameters


class FunctionSet:
    """The functions of one request, whose renderings are cached."""

    def __init__(self, functions: Iterable[Function]) -> None:
        self.by_name = {function.name: function for function in functions}
        self.schemas = {name: function.schema for name, function in self.by_name.items()}
        self.tool_names = [name for name, function in self.by_name.items() if not function.is_reserved]

    @cached_property
    def definitions(self) -> list[dict[str, Any]]:
        return [function.definition for function in self.by_name.values()]

    @cached_property
    def tools(self) -> list[dict[str, Any]]:
        """The functions as OpenAI tools."""
        return [{"type": "function", "function": definition} for definition in self.definitions]

    @cached_property
    def source(self) -> PythonSource:
        return render_python_source(self.schemas)


@dataclass(frozen=True)
class RepairFeedback:
    """The feedback on the model's last extraction, and the invalid subtree of that reply."""

    note: str
    value: dict[str, Any] | None = None
    issues_text: str = ""


class CallResult(NamedTuple):
    """The result text that the model receives for one call."""

    call: RawCall
    text: str
    is_success: bool


@dataclass(frozen=True)
class Prompt:
    """The contents of one request, whatever its format."""

    functions: FunctionSet
    messages: Sequence[BaseMessage]
    examples: Sequence[BaseMessage] = ()
    notes: Sequence[str] = ()
    """The system message's last paragraphs. For calling, they include `instructions`."""
    instructions: str | None = None
    extraction_task: str | None = None
    """For extraction, the system message's first paragraph. The model must then call the only function."""
    feedback: RepairFeedback | None = None

    @property
    def turns(self) -> list[BaseMessage]:
        """`messages` without the system messages, which several providers take only at the start."""
        return [message for message in self.messages if not isinstance(message, SystemMessage)]

    @property
    def system_texts(self) -> list[str]:
        return [str(message.text) for message in self.messages if isinstance(message, SystemMessage)]


class PromptStrategy(ABC):
    """One format of requests and replies."""

    calling_rules = ""
    """The system message's first paragraph, for calling."""

    def __init__(self, requester: Requester) -> None:
        self.profile = requester.profile

    @abstractmethod
    def build_request(self, prompt: Prompt) -> Request: ...

    def format_call(self, name: str, arguments: dict[str, Any]) -> str:
        """Return a call as the model would write it in text."""
        return format_call(name, arguments)

    def assign_names(self, names: Sequence[str]) -> list[str]:
        """Return a valid and unique name in this format for each function name."""
        return to_tool_names(names)

    def format_example_reply(self, calls: Sequence[RawCall], source: str | None = None) -> list[BaseMessage]:
        """Return the turns that follow an example's user turn.

        `source` is a calling example as its author wrote it, and None for an extraction example's one call.
        """
        return [AIMessage(source or self.format_call(calls[0].name, calls[0].args))]

    def build_system_message(self, prompt: Prompt, *function_texts: str) -> SystemMessage:
        paragraphs = [prompt.extraction_task or self.calling_rules, *function_texts]
        return SystemMessage("\n\n".join([*paragraphs, *prompt.notes, *prompt.system_texts]))

    def build_feedback_turns(self, prompt: Prompt) -> list[BaseMessage]:
        """Return the turns that precede the text in a repair, so that the text stays the last user turn."""
        if prompt.feedback is None:
            return []
        note = prompt.feedback.note
        if prompt.feedback.value is not None:
            previous_reply = self.format_call(prompt.functions.tool_names[0], prompt.feedback.value)
            note = f"{texts.EARLIER_REPLY}\n{previous_reply}\n{note}"
        return [HumanMessage(note), AIMessage(texts.FEEDBACK_ACKNOWLEDGEMENT)]


class CallingStrategy(PromptStrategy):
    """A format in which the model can also choose among functions and read their results."""

    supports_plans = False
    """Whether one reply may pass a call's result to another call."""
    repeats_calls = False
    """Whether the model rewrites finished calls, which then must not run again even outside a repair."""

    def request_reply(self, prompt: Prompt) -> Steps[AIMessage]:
        """Yield the requests for one model turn, and return the message to act on."""
        message: AIMessage = yield self.build_request(prompt)
        return message

    def parse_message(
        self, message: AIMessage, prompt: Prompt, schemas: Mapping[str, Schema], variables: Mapping[str, Any]
    ) -> Reply:
        """Return the calls in `message`. `schemas` also has the functions that `prompt` omits."""
        return parse_reply(message, schemas)

    @abstractmethod
    def format_results(
        self, message: AIMessage, reply: Reply, results: Sequence[CallResult], note: str
    ) -> list[BaseMessage]:
        """Return the model's turn for the transcript, then the turn or turns that answer its calls."""
