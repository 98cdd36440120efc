"""Mark the constant start of a prompt, for providers that cache only up to a mark."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage, ToolMessage

from .request import Request

Blocks = list[Any]
MarkFunction = Callable[[BaseMessage, Blocks], Blocks]


def add_cache_control(message: BaseMessage, blocks: Blocks) -> Blocks:
    return [*blocks[:-1], {**blocks[-1], "cache_control": {"type": "ephemeral"}}]


def add_cache_point(message: BaseMessage, blocks: Blocks) -> Blocks:
    if isinstance(message, ToolMessage):  # a tool result can't hold one
        return blocks
    return [*blocks, {"cachePoint": {"type": "default"}}]


class CacheMarker:
    """Marks the system message, which follows the tools, and the last example."""

    def __init__(self, add_mark: MarkFunction) -> None:
        self._add_mark = add_mark
        self._first_examples: Sequence[BaseMessage] = ()

    def mark_request(self, request: Request) -> Request:
        """Return `request` with marks, unless the user set some: providers limit their count and order."""
        if isinstance(request.prompt, str) or _has_marks(request):
            return request
        messages = list(request.prompt)
        examples = messages[1 : 1 + request.example_message_count]
        self._first_examples = self._first_examples or examples
        if isinstance(messages[0], SystemMessage):
            messages[0] = self._mark_message(messages[0])
        # A write costs extra, and examples that are selected for each text would never be read.
        if examples and examples == self._first_examples:
            messages[len(examples)] = self._mark_message(examples[-1])
        return replace(request, prompt=messages)

    def _mark_message(self, message: BaseMessage) -> BaseMessage:
        if not message.content:
            return message
        content = [message.content] if isinstance(message.content, str) else message.content
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
        return message.model_copy(update={"content": self._add_mark(message, blocks)})


def _has_marks(request: Request) -> bool:
    contents = [getattr(message, "content", "") for message in request.prompt]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    return any(
        isinstance(fields, dict) and fields.keys() & {"cache_control", "cachePoint"}
        for fields in (request.options, *blocks)
    )
