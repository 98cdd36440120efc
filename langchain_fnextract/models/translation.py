"""Rewrite a request in the form that one model's profile calls for."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    FunctionMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from ..errors import ModelError, SchemaError
from ..schema.dialects import is_closed_schema, to_strict_schema
from .profile import ModelProfile
from .request import Request, ResponseFormat

_CLOSING_REPLY = "Done."
_CALL_INSTRUCTION = "Reply only by calling {name}, even if nothing matches."
_MAX_CACHED_FORMATS = 16


class RequestTranslator:
    """Applies the changes that are part of a stored reply's key."""

    def __init__(self, model: Any, profile: ModelProfile) -> None:
        self._model, self._profile = model, profile
        self._fields_by_format: list[tuple[ResponseFormat, dict[str, Any]]] = []

    def translate_request(self, request: Request) -> Request:
        """Return `request` with the turns that the model needs, and its own form of `response_format`."""
        if self._profile.needs_closing_reply and not isinstance(request.prompt, str):
            # From the first message to the one after the examples, neither of which is an example.
            prefix = _close_tool_turns(request.prompt[: request.example_message_count + 2])
            request = replace(
                request,
                prompt=_close_tool_turns(request.prompt),
                example_message_count=max(len(prefix) - 2, 0),
            )
        if request.response_format:
            request = replace(
                request, response_format=None, **self._get_format_fields(request.response_format)
            )
        return request

    def _get_format_fields(self, response_format: ResponseFormat) -> dict[str, Any]:
        for cached_format, fields in self._fields_by_format:
            if cached_format == response_format:
                return fields
        fields = self._build_format_fields(response_format)
        self._fields_by_format = [(response_format, fields), *self._fields_by_format[:_MAX_CACHED_FORMATS]]
        return fields

    def _build_format_fields(self, response_format: ResponseFormat) -> dict[str, Any]:
        """Return the fields of a `Request` that get a reply in `response_format` from this model."""
        method, name, schema = response_format.method, response_format.name, response_format.schema
        if self._profile.supports_response_format:
            return {"options": {"response_format": _build_openai_format(response_format)}}
        if method in self._profile.closed_schema_methods and not is_closed_schema(schema):
            tool = {"type": "function", "function": {"name": name, "parameters": schema}}
            return {"tools": [tool], "tool_choice": "required"}
        try:
            chain = self._model.with_structured_output({"title": name, **schema}, method=method)
            return {"options": dict(chain.first.kwargs)}
        except (NotImplementedError, ValueError, AttributeError) as error:
            raise ModelError(
                f"{type(self._model).__name__} doesn't support method={method!r}. Use method='python'.",
                fatal=True,
            ) from error


def replace_forced_call(request: Request) -> Request:
    """Return `request` with an instruction to call its tool in place of `tool_choice`."""
    prompt = request.prompt
    if not isinstance(prompt, str) and isinstance(prompt[0], SystemMessage):
        instruction = _CALL_INSTRUCTION.format(name=request.tools[0]["function"]["name"])
        prompt = [SystemMessage(f"{prompt[0].text}\n\n{instruction}"), *prompt[1:]]
    return replace(request, prompt=prompt, tool_choice=None)


def _close_tool_turns(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Return `messages` with an assistant turn between each tool result and a user turn after it."""
    closed_messages = list(messages[:1])
    for previous_message, message in pairwise(messages):
        if isinstance(previous_message, ToolMessage | FunctionMessage) and isinstance(message, HumanMessage):
            closed_messages.append(AIMessage(_CLOSING_REPLY))
        closed_messages.append(message)
    return closed_messages


def _build_openai_format(response_format: ResponseFormat) -> dict[str, Any]:
    if response_format.method == "json_mode":
        return {"type": "json_object"}
    name, schema = response_format.name, response_format.schema
    try:
        json_schema = {"name": name, "schema": to_strict_schema(schema, name), "strict": True}
    except SchemaError:  # such as a free-form dict, which our own validation still checks
        json_schema = {"name": name, "schema": schema, "strict": False}
    return {"type": "json_schema", "json_schema": json_schema}
