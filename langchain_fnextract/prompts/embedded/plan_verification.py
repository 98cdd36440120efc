"""Verify the embedded model's first plan with yes-or-no questions.

The model answers these more accurately than it refuses a request unprompted.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, HumanMessage

from ...alignment import find_mentions
from ...errors import ReplyError
from ...local.yes_no import YES_NO_OPTIONS, get_yes_log_odds
from ...models import Request, Steps
from ...replies import RawCall, parse_reply
from ...replies.calls import iter_references
from ...schema import get_node
from ..python import is_results_message
from ..strategy import FunctionSet, Prompt
from . import plan_demonstrations as demonstrations

_MIN_VALUE_LOG_ODDS = -3.0
_MAX_VALUE_CHECKS = 8
_MAX_CHECKED_WORDS = 3  # a longer text, such as a query or a message, is generated and not copied
_MAX_DESCRIPTION_LENGTH = 400
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Parameter(NamedTuple):
    function_name: str
    key: str


def parse_plan(message: AIMessage, functions: FunctionSet) -> list[RawCall]:
    """Return the calls to the user's tools. An unparsable message has none, and is reported later."""
    try:
        calls = parse_reply(message, functions.schemas, variables={}, records=functions.source.records).calls
    except ReplyError:
        return []
    return [call for call in calls if call.name in functions.tool_names and not call.error]


def get_user_text(prompt: Prompt) -> str:
    """Return the concatenated text of the user's messages."""
    user_turns = [message for message in prompt.messages if message.type == "human"]
    return " ".join(str(message.text) for message in user_turns if not is_results_message(message))


def measure_relevance(names: Sequence[str], prompt: Prompt) -> Steps[float]:
    """Return the log-odds that the named functions do what the request asks."""
    descriptions = _describe_functions(names, prompt.functions)
    return _ask_yes_no(demonstrations.format_relevance_question(descriptions, get_user_text(prompt)))


def find_missing_arguments(calls: list[RawCall], prompt: Prompt) -> Steps[list[Parameter]]:
    """Return the required parameters whose values the request doesn't give."""
    missing_parameters: list[Parameter] = []
    for parameter, question in _list_value_questions(calls, prompt)[:_MAX_VALUE_CHECKS]:
        if parameter not in missing_parameters and (yield from _ask_yes_no(question)) < _MIN_VALUE_LOG_ODDS:
            missing_parameters.append(parameter)
    return missing_parameters


def _ask_yes_no(question: str) -> Steps[float]:
    answer = yield Request([*demonstrations.CHECK_PREFIX, HumanMessage(question)], options=YES_NO_OPTIONS)
    return get_yes_log_odds(answer)


def _describe_functions(names: Sequence[str], functions: FunctionSet) -> str:
    lines = []
    for name in dict.fromkeys(names):
        schema = functions.schemas[name]
        description = " ".join(schema.description.split())[:_MAX_DESCRIPTION_LENGTH]
        lines.append(f"{schema.name}({', '.join(schema.json_schema.get('properties', ()))}): {description}")
    return "\n".join(lines)


def _list_value_questions(calls: list[RawCall], prompt: Prompt) -> list[tuple[Parameter, str]]:
    """Return a question for each required argument to check, those that the request lacks first.

    A string that the request has may still be a category, such as a stock market instead of a company.
    """
    request = " ".join(filter(None, [prompt.instructions, *prompt.system_texts, get_user_text(prompt)]))
    conversation = "\n".join([request, *(message.text for message in prompt.examples)])
    unstated_questions, stated_questions = [], []
    for parameter, value, is_enum in _iter_required_literals(calls, prompt.functions):
        key = parameter.key
        if isinstance(value, str) and len(value.split()) > _MAX_CHECKED_WORDS:
            continue
        is_date = isinstance(value, str) and _ISO_DATE.match(value)
        if _is_stated(value, conversation):
            if isinstance(value, str) and not is_enum and not is_date:
                stated_questions.append((parameter, demonstrations.format_specificity_question(key, value)))
        elif is_date:
            unstated_questions.append((parameter, demonstrations.format_date_question(request, key)))
        else:
            unstated_questions.append((parameter, demonstrations.format_value_question(request, key, value)))
    return list(dict.fromkeys([*unstated_questions, *stated_questions]))


def _iter_required_literals(
    calls: list[RawCall], functions: FunctionSet
) -> Iterator[tuple[Parameter, Any, bool]]:
    """Yield each required parameter whose value uses no result, that value, and whether it is an enum."""
    for call in calls:
        schema = functions.schemas[call.name].json_schema
        for key in schema.get("required", ()):
            value = call.args.get(key)
            if not any(iter_references(value)):
                yield Parameter(call.name, key), value, "enum" in get_node(schema, (key,))


def _is_stated(value: Any, text: str) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return all(_is_stated(item, text) for item in value)
    return value is None or isinstance(value, bool) or bool(find_mentions(text, value))
