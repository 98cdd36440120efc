"""Tool calling for the embedded model: the prompt, the grammar and the turns, as plain text."""

import json
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, SystemMessage, ToolMessage

from ..errors import ModelError
from .grammar import build_json_rule, quote_literal

_OPEN_TAG, _CLOSE_TAG = "<tool_call>", "</tool_call>"
_MAX_CALL_COUNT = 8
_PROSE_RULE = r"PROSE: /[^<{\[\s](?s:.*)/"
_CALL_PATTERN = re.compile(rf'{_OPEN_TAG}\{{"name": "(.*?)", "arguments": (.*)\}}{_CLOSE_TAG}')

_TOOL_PROMPT = f"""You can call these tools:
{{tools}}

To call a tool, reply with \
{_OPEN_TAG}{{{{"name": "the tool's name", "arguments": {{{{...}}}}}}}}{_CLOSE_TAG}, \
one line for each call. If no tool fits, or you have the results that you need, answer in plain words."""


def convert_to_turns(
    messages: Sequence[BaseMessage], functions: Sequence[dict[str, Any]]
) -> list[tuple[str, str]]:
    """Return roles and texts that any chat template accepts: no tool role, and no repeated role."""
    turns: list[tuple[str, str]] = []
    for message in messages:
        role, text = _convert_message(message)
        if turns and turns[-1][0] == role:
            text = f"{turns.pop()[1]}\n{text}"
        turns.append((role, text))
    if functions:
        tool_prompt = _TOOL_PROMPT.format(tools="\n".join(_dump_json(function) for function in functions))
        if turns and turns[0][0] == "system":
            turns[0] = ("system", f"{turns[0][1]}\n\n{tool_prompt}")
        else:
            turns.insert(0, ("system", tool_prompt))
    return turns


def build_call_grammar(functions: Sequence[dict[str, Any]], *, required: bool) -> str:
    """Return a grammar for calls to `functions`, which also allows prose unless a call is `required`."""
    rules = [
        # A required call is limited to one, because a small model would not end the sequence.
        "start: call" if required else "start: calls | PROSE",
        f'calls: call ("\\n" call){{0,{_MAX_CALL_COUNT - 1}}}',
        "call: " + " | ".join(f"call_{index}" for index in range(len(functions))),
        _PROSE_RULE,
    ]
    suffix = "}" + _CLOSE_TAG
    for index, function in enumerate(functions):
        prefix = f'{_OPEN_TAG}{{"name": {_dump_json(function["name"])}, "arguments": '
        parameters = {"type": "object", "properties": {}, **function.get("parameters", {})}
        rules.append(f"call_{index}: {quote_literal(prefix)} arguments_{index} {quote_literal(suffix)}")
        rules.append(f"arguments_{index}: {build_json_rule(parameters)}")
    return "\n".join(rules)


def split_calls(text: str) -> list[tuple[str, str]]:
    """Return the name and argument text of each call, or [] if a stop sequence truncated a call."""
    matches = [_CALL_PATTERN.fullmatch(line) for line in text.split("\n")]
    return [(match[1], match[2]) for match in matches if match] if all(matches) else []


def _convert_message(message: BaseMessage) -> tuple[str, str]:
    for block in message.content_blocks:
        if block["type"] in ("image", "audio", "video", "file"):
            raise ModelError(f"The embedded model reads text only, not {block['type']}. Use a hosted model.")
    text = str(message.text)
    if isinstance(message, AIMessage):
        lines = [text] if text else []
        for call in message.tool_calls:
            call_json = _dump_json({"name": call["name"], "arguments": call["args"]})
            lines.append(_OPEN_TAG + call_json + _CLOSE_TAG)
        return "assistant", "\n".join(lines)
    if isinstance(message, ToolMessage):
        return "user", f"<tool_response>{text}</tool_response>"
    if isinstance(message, ChatMessage):
        return message.role, text
    return "system" if isinstance(message, SystemMessage) else "user", text


def _dump_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
