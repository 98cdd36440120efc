"""Reference examples: a question, and its calls in Python syntax."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from ..errors import ReplyError, SchemaError, truncate_repr
from ..prompts import CallingStrategy, texts
from ..replies import make_call_id, parse_reply
from ..replies.calls import EXPRESSION
from ..tools.registry import ToolRegistry
from .validation import validate_plan

Example = tuple[str, str | Sequence[str] | None]


def build_example_messages(
    examples: Iterable[Example], registry: ToolRegistry, strategy: CallingStrategy
) -> list[BaseMessage]:
    """Return the turns for `examples`, each validated like a reply. One without calls shows a text answer."""
    messages: list[BaseMessage] = []
    for number, example in enumerate(examples, 1):
        question, source = _unpack_example(example, number)
        try:
            calls = parse_reply(source, registry.schemas, variables={}).calls
            validate_plan(calls, registry)
            for index, call in enumerate(calls):
                if call.error:
                    raise call.error
                if call.name == EXPRESSION and not strategy.supports_plans:
                    raise ReplyError(f"{call.args['source']!r} needs style='python'. Write its value.")
                call.id = make_call_id("example", number, index)
        except ReplyError as error:
            raise SchemaError(f"Example {number} ({truncate_repr(question)}) is invalid: {error}") from error
        messages.append(HumanMessage(question))
        if calls:
            messages += strategy.format_example_reply(calls, source)
        else:
            messages.append(AIMessage(source or texts.NO_TOOL_ANSWER))
    return messages


def _unpack_example(example: Any, number: int) -> tuple[str, str]:
    """Return the example's question and the source of its calls."""
    match example:
        case (str(question), None | str() as calls):
            return question, (calls or "").strip()
        case (str(question), [*calls]) if all(isinstance(call, str) for call in calls):
            return question, "\n".join(calls)
    raise SchemaError(
        f"Example {number} must be a pair such as ('Tides?', 'get_tide(\"Oban\")'), "
        f"got {truncate_repr(example)}."
    )
