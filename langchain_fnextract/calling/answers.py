"""How a run ends: with an answer in words, a question, a structured response or a tool's direct result."""

import sys
from collections.abc import Sequence
from contextlib import suppress

from langchain_core.messages import AIMessage

from ..errors import InvalidArgumentsError, ReplyError
from ..replies import RawCall, make_call_id
from ..replies.json_values import decode_arguments
from ..tools.registry import ToolRegistry
from ..tools.rendering import render_result
from .state import CallRecord, Plan, RunState, replace


def finish_with_answer(state: RunState, text: str, message_id: str | None) -> RunState:
    """Finish the run, and list the pages that a web search found unless `text` cites one."""
    if not text and not state.started_ids:
        raise ReplyError(
            "The model's reply is empty: no call and no answer. Ask again, or use another model."
        )
    if not text:
        return replace(state, is_finished=True)
    urls = dict.fromkeys(url for call_id in state.started_ids for url in state.calls[call_id].source_urls)
    if urls and not any(url in text for url in urls):
        text += "\n\nSearch results:\n- " + "\n- ".join(urls)
    message = AIMessage(text, id=message_id)  # by this id, LangGraph knows that it has streamed the answer
    return replace(state, messages=(*state.messages, message), answer=text, is_finished=True)


def finish_with_question(state: RunState, records: Sequence[CallRecord]) -> RunState:
    """Finish the run with the `ask_user` calls in `records` pending."""
    question = "\n".join(dict.fromkeys(record.planned_args["question"] for record in records))
    return replace(
        state,
        messages=(*state.messages, AIMessage(question)),
        scheduled_ids=tuple(record.id for record in records),
        question=question,
        is_finished=True,
    )


def finish_with_results(state: RunState, plan: Plan, registry: ToolRegistry) -> RunState | None:
    """Finish the run if `plan` gave the response, a direct result or a handoff. Otherwise return None."""
    if any(state.calls[call_id].ends_run for call_id in plan.call_ids):
        return replace(state, is_finished=True)
    records = _list_final_calls(state, plan)
    if is_response_accepted(state, plan):
        text = render_result(records[0].result, sys.maxsize)
        messages = (*state.messages, AIMessage(text))
        return replace(state, messages=messages, answer=text, response_id=records[0].id, is_finished=True)
    if records and all(_is_direct(record, registry) and not record.is_stale for record in records):
        texts = [
            record.result if isinstance(record.result, str) else record.result_text for record in records
        ]
        return replace(state, answer="\n".join(texts), is_finished=True)
    return None


def is_response_accepted(state: RunState, plan: Plan) -> bool:
    """Return whether `plan` ends in the response alone. Beside another call, it predates that result."""
    return [record.is_response for record in _list_final_calls(state, plan)] == [True]


def format_response_note(response_name: str | None) -> str:
    """Return the instruction for a run with `response_format`, or "" for another."""
    return f"Give your final answer by calling {response_name}, and never in words." if response_name else ""


def convert_to_response_call(text: str, response_name: str, call_index: int) -> RawCall:
    """Return an answer in text as the response call, which is invalid unless the text is a JSON object."""
    call = RawCall(response_name, {}, make_call_id("response", call_index))
    with suppress(ReplyError):
        if text.startswith("{"):
            call.args = decode_arguments(text)
            return call
    call.error = InvalidArgumentsError(format_response_note(response_name))
    return call


def _is_direct(record: CallRecord, registry: ToolRegistry) -> bool:
    return not record.is_expression and bool(registry.by_name[record.tool_name].tool.return_direct)


def _list_final_calls(state: RunState, plan: Plan) -> list[CallRecord]:
    """Return the calls of `plan` whose results no other uses, or none unless all of its calls are done."""
    records = [state.calls[call_id] for call_id in plan.call_ids]
    if any(record.status != "done" for record in records):
        return []
    input_ids = {input_id for record in records for input_id in record.input_ids}
    return [record for record in records if record.id not in input_ids]
