"""Conversion between the parser's calls, which point to each other, and the state's, which use ids."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage

from ..errors import ReplyError
from ..replies import RawCall, Ref, Reply
from ..replies.calls import iter_references, replace_references
from ..tools.registry import ToolRegistry
from .state import CallRecord, Plan, RunState, replace


def build_raw_calls(state: RunState) -> list[RawCall]:
    """Return the state's calls in the parser's form, indexed by id."""
    raw_calls: list[RawCall] = []
    for record in state.calls:
        args = link_references(record.planned_args, raw_calls)
        raw_calls.append(RawCall(record.tool_name, args, record.tool_call_id))
    return raw_calls


def link_references(value: Any, raw_calls: Sequence[RawCall]) -> Any:
    """Return a copy of `value` whose references point to `raw_calls`, as the parser expects."""
    return replace_references(value, lambda reference: Ref(raw_calls[reference.call], reference.path))


def add_plan(
    state: RunState,
    message: AIMessage,
    reply: Reply,
    earlier_calls: Sequence[RawCall],
    registry: ToolRegistry,
    *,
    is_rejected: bool,
) -> RunState:
    """Return `state` with `reply` as its plan. `earlier_calls` are those that its variables point to."""
    ids = {call: call_id for call_id, call in enumerate([*earlier_calls, *reply.calls])}

    def convert_reference(reference: Ref) -> Ref[int]:
        return Ref(ids[reference.call], reference.path)

    records = [
        CallRecord(
            id=ids[call],
            tool_call_id=call.id,
            tool_name=call.name,
            public_name=registry.get_public_name(call.name),
            round_number=state.round_count,
            is_response=call.name == registry.response_name,
            is_read_only=call.name in registry.by_name and registry.by_name[call.name].is_read_only,
            is_presumed_read=call.name in registry.by_name and registry.by_name[call.name].is_presumed_read,
            planned_args=replace_references(call.args, convert_reference),
            input_ids=tuple(ids[reference.call] for _, reference in iter_references(call.args)),
        )
        for call in reply.calls
    ]
    variables = replace_references(reply.variables, convert_reference)
    plan = Plan(message, reply.text, tuple(record.id for record in records), variables, is_rejected)
    state = replace(state, calls=(*state.calls, *records), plan=plan)
    for record, call in zip(records, reply.calls, strict=True):
        if call.error:
            state = state.update_call(record.with_validation_error(call.error))
    return state


def rebuild_reply(state: RunState, plan: Plan) -> Reply:
    """Return the reply that `add_plan` made `plan` from."""
    raw_calls = build_raw_calls(state)
    for call_id in plan.call_ids:
        error = state.calls[call_id].exception
        if plan.is_rejected and isinstance(error, ReplyError):
            raw_calls[call_id].error = error
    calls = [raw_calls[call_id] for call_id in plan.call_ids]
    return Reply(plan.text, calls, link_references(plan.variables, raw_calls))
