"""The Python strategy for the embedded model: a grammar, a fixed prefix and a check of the first plan."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from ...local.grammar import quote_literal
from ...models import Request, Steps
from ...replies import RawCall, Ref, Reply, format_call, parse_reply
from ...replies.calls import iter_references, replace_references
from ...schema import Schema, render_python_source
from ...text.ranking import Ranker
from .. import texts
from ..python import PythonStrategy, convert_to_text_turns, is_results_message
from ..strategy import ASK_USER, FunctionSet, Prompt
from .plan_demonstrations import ANSWER_LABEL, FUNCTIONS_LABEL, NO_CALL, PLAN_PREFIX, REQUEST_LABEL
from .plan_grammar import MAX_PROMPT_CHOICES, build_plan_rules
from .plan_verification import find_missing_arguments, get_user_text, measure_relevance, parse_plan

_PROSE_RULE = r"PROSE: / \S(?s:.*)/"
_ANSWER_RULE = f"{quote_literal(ANSWER_LABEL)} PROSE"
_ANSWER_GRAMMAR = f"start: {_ANSWER_RULE}\n{_PROSE_RULE}"
# The model is nearly certain of a further call that a request needs, so a plan ends at a 5% probability.
_END_BIAS = 3.0
_NO_TOOL_PROMPT = "Answer briefly. You can't act or look anything up: if the request needs that, say so."
# Thresholds on the log-odds that the functions are relevant to the request.
_REJECT_PLAN_LOG_ODDS = -4.0
_OVERRIDE_REFUSAL_LOG_ODDS = 2.0
_LITERAL_CHOICE = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.+-]++"""


class EmbeddedPlanStrategy(PythonStrategy):
    repeats_calls = True

    def build_request(self, prompt: Prompt, forced_names: Sequence[str] = ()) -> Request:
        """Return the plan request. With `forced_names`, the reply can only call those or ask the user."""
        turns = convert_to_text_turns([*prompt.examples, *prompt.turns])
        first_turn, *later_turns = (
            _convert_to_example_format(message, prompt.functions) for message in turns
        )
        schemas = {name: schema for name, schema in prompt.functions.schemas.items() if name != ASK_USER}
        source = render_python_source(schemas)
        source_text = "\n".join([*source.classes, *source.functions.values()])
        signatures = _abridge_choices(source_text, get_user_text(prompt))
        notes = "\n\n".join([*prompt.notes, *prompt.system_texts])
        first_message = HumanMessage(f"{FUNCTIONS_LABEL}\n{signatures}\n\n{notes}\n{first_turn.text}")
        options: dict[str, Any] = {"grammar": _build_grammar(prompt, forced_names)}
        if _build_alternative_rule(prompt) != _ANSWER_RULE:  # the bias would truncate an answer
            options["end_bias"] = _END_BIAS
        return Request([*PLAN_PREFIX, first_message, *later_turns], options=options)

    def request_reply(self, prompt: Prompt) -> Steps[AIMessage]:
        request = self.build_request(prompt)
        message: AIMessage = yield request
        if _repeats_last_plan(message.text, prompt) and not _reads_after_write(message, prompt):
            message = yield Request(request.prompt, options={"grammar": _ANSWER_GRAMMAR})
        elif len(prompt.turns) == 1:
            # Examples and instructions may require calls unrelated to the request, or forbid relevant ones.
            if not (prompt.examples or prompt.instructions or prompt.system_texts):
                message = yield from self._verify_relevance(message, prompt)
            message = yield from self._verify_values(message, prompt)
            if message.text == NO_CALL:
                message = AIMessage(f"{ANSWER_LABEL} {texts.NO_TOOL_ANSWER}")
        elif message.text == NO_CALL:
            system_text = "\n\n".join([_NO_TOOL_PROMPT, *prompt.notes, *prompt.system_texts])
            answer = yield Request([SystemMessage(system_text), *convert_to_text_turns(prompt.turns)])
            message = answer.model_copy(update={"content": f"{ANSWER_LABEL} {answer.text}"})
        return message

    def parse_message(
        self, message: AIMessage, prompt: Prompt, schemas: Mapping[str, Schema], variables: Mapping[str, Any]
    ) -> Reply:
        if not message.text.startswith(ANSWER_LABEL):
            reply = super().parse_message(message, prompt, schemas, variables)
            return _merge_duplicate_calls(reply, _collect_read_names(prompt))
        parse_reply(message.model_copy(update={"content": ""}), schemas)  # raises if the reply was truncated
        return Reply(message.text.removeprefix(ANSWER_LABEL).strip(), [])

    def _verify_relevance(self, message: AIMessage, prompt: Prompt) -> Steps[AIMessage]:
        """Return `message`, with an incorrect refusal replaced by a plan, or an irrelevant plan refused."""
        if message.text == NO_CALL:
            log_odds = yield from measure_relevance(prompt.functions.tool_names, prompt)
            if log_odds <= _OVERRIDE_REFUSAL_LOG_ODDS:
                return message
            message = yield self.build_request(prompt, prompt.functions.tool_names)
        names = [call.name for call in parse_plan(message, prompt.functions)]
        if names and (yield from measure_relevance(names, prompt)) < _REJECT_PLAN_LOG_ODDS:
            return AIMessage(NO_CALL)
        return message

    def _verify_values(self, message: AIMessage, prompt: Prompt) -> Steps[AIMessage]:
        """Return a complete plan, or a question for its missing values. No argument is changed or dropped."""
        calls = parse_plan(message, prompt.functions)
        missing_parameters = yield from find_missing_arguments(calls, prompt)
        if not missing_parameters:
            return message

        # The model may look up a value that the request gives, and hallucinate the lookup's arguments.
        nested_names = {call.name for call in _collect_nested_calls(calls)}
        excluded_names = nested_names & {parameter.function_name for parameter in missing_parameters}
        remaining_names = [name for name in prompt.functions.tool_names if name not in excluded_names]
        if excluded_names and remaining_names:
            retry_message: AIMessage = yield self.build_request(prompt, remaining_names)
            calls = parse_plan(retry_message, prompt.functions)
            if calls and not (yield from find_missing_arguments(calls, prompt)):
                return retry_message
        keys = " and ".join(dict.fromkeys(parameter.key for parameter in missing_parameters))
        return AIMessage(format_call(ASK_USER, {"question": f"What should I use for {keys}?"}))


def _collect_read_names(prompt: Prompt) -> set[str]:
    return {name for name, function in prompt.functions.by_name.items() if function.is_read_only}


def _collect_nested_calls(calls: Iterable[RawCall]) -> set[RawCall]:
    """Return the calls whose results are arguments of `calls`."""
    return {reference.call for call in calls for _, reference in iter_references(call.args)}


def _merge_duplicate_calls(reply: Reply, read_names: set[str]) -> Reply:
    """Return `reply` with each distinct call once. The model often writes a call, and then nests it again."""
    originals = _find_duplicate_calls(reply.calls, read_names)

    def relink_reference(reference: Ref) -> Ref:
        return Ref(originals.get(reference.call, reference.call), reference.path)

    calls = [call for call in reply.calls if call not in originals]
    for call in calls:
        call.args = replace_references(call.args, relink_reference)
    return Reply(reply.text, calls, replace_references(reply.variables, relink_reference))


def _find_duplicate_calls(calls: list[RawCall], read_names: set[str]) -> dict[RawCall, RawCall]:
    """Map each duplicate call to its first occurrence.

    A read that is repeated after a write is not a duplicate, unless it is only part of a duplicate call.
    """
    first_by_key: dict[str, RawCall] = {}
    originals: dict[RawCall, RawCall] = {}
    for call in calls:
        args = replace_references(call.args, lambda ref: (id(originals.get(ref.call, ref.call)), ref.path))
        first_call = first_by_key.setdefault(repr((call.name, args, call.error)), call)
        if first_call is not call:
            originals[call] = first_call

    nested_calls = _collect_nested_calls(originals)
    stale_calls: set[RawCall] = set()
    for index, call in enumerate(calls):
        if call.name not in read_names and call not in originals:
            stale_calls.update(earlier for earlier in calls[:index] if earlier.name in read_names)
        elif originals.get(call) in stale_calls and call not in nested_calls:
            del originals[call]
    return originals


def _reads_after_write(message: AIMessage, prompt: Prompt) -> bool:
    """Return whether `message` only reads, and the last plan has a call that may have changed the results."""
    read_names = _collect_read_names(prompt)
    names = {call.name for call in parse_plan(message, prompt.functions)}
    write_names = set(prompt.functions.tool_names) - read_names
    has_written = any(f"{name}(" in prompt.messages[-2].text for name in write_names)
    return has_written and bool(names) and names <= read_names


def _repeats_last_plan(plan: str, prompt: Prompt) -> bool:
    """Return whether the model answers successful results by writing the same calls again."""
    last_message = prompt.messages[-1]
    if not is_results_message(last_message) or not last_message.text.endswith(texts.CONTINUE_NOTE):
        return False
    earlier_text = prompt.messages[-2].text + last_message.text
    return all(re.sub(r"^r\d+ = ", "", line) in earlier_text for line in plan.splitlines())


def _convert_to_example_format(message: BaseMessage, functions: FunctionSet) -> BaseMessage:
    """Return `message` in the format of the few-shot examples in `PLAN_PREFIX`."""
    text = str(message.text)
    if not isinstance(message, AIMessage):
        return message if is_results_message(message) else HumanMessage(f"{REQUEST_LABEL} {text}")
    if any(f"{name}(" in text.partition("\n")[0] for name in functions.tool_names):
        return message
    if _is_question(message):
        return AIMessage(f"{ASK_USER}(question={quote_literal(text)})")
    return AIMessage(NO_CALL if text == texts.NO_TOOL_ANSWER else f"{ANSWER_LABEL} {text}")


def _abridge_choices(source: str, question: str) -> str:
    """Shorten each long `Literal[...]` to the choices nearest `question`. The grammar allows them all."""

    def abridge_literal(match: re.Match[str]) -> str:
        choices = re.findall(_LITERAL_CHOICE, match[1])
        if len(choices) <= MAX_PROMPT_CHOICES:
            return match[0]
        top_choices = [choices[index] for index in Ranker(choices).find_top_indexes(question, 8)]
        return f"Literal[{', '.join(dict.fromkeys([*choices[:3], *top_choices]))}, ...]"

    return re.sub(rf"Literal\[((?:(?:{_LITERAL_CHOICE})(?:, )?)++)\]", abridge_literal, source)


def _build_alternative_rule(prompt: Prompt) -> str | None:
    """Return the grammar rule for a reply without calls, or None if calls are required, as in a repair."""
    *history, last_message = prompt.messages
    if not is_results_message(last_message) and last_message.type != "tool":
        return None if history and _is_question(history[-1]) else quote_literal(NO_CALL)
    failures = [
        is_results_message(message) and not message.text.endswith(texts.CONTINUE_NOTE)
        for message in prompt.messages[-3:]
    ]
    if (failures[-1] and sum(failures) == 1) or f"-> {texts.SEARCH_RESULTS}" in last_message.text:
        return None
    return _ANSWER_RULE


def _is_question(message: BaseMessage) -> bool:
    return message.type == "ai" and message.text.endswith(("?", "？"))


def _build_grammar(prompt: Prompt, forced_names: Sequence[str]) -> str:
    functions = prompt.functions
    choices = ["plan"]
    if not forced_names and (alternative := _build_alternative_rule(prompt)):
        choices.append(alternative)
    for name, function in functions.by_name.items():
        if function.is_reserved:
            [parameter] = function.schema.json_schema["properties"]
            choices.append(quote_literal(f"{name}({parameter}=") + ' TEXT ")"')
    schemas = {name: functions.schemas[name] for name in forced_names or functions.tool_names}
    plan_rules = build_plan_rules(schemas, functions.source.records)
    return "\n".join(
        [f"start: {' | '.join(choices)}", _PROSE_RULE, r'TEXT: /"[^"\\\x00-\x1f]{1,300}"/', plan_rules]
    )
