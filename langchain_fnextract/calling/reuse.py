"""When a repeated call takes its earlier result: a write doesn't run twice, and a read isn't stale."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

from ..errors import InvalidArgumentsError
from .state import CallRecord, RunState, replace


def reuse_result(state: RunState, record: CallRecord, *, always_reuse: bool) -> CallRecord | None:
    """Return `record` with the result of an equal call in an earlier round, or None if it must run."""
    if not (always_reuse or any(call.exception for call in state.calls)):
        return None
    earlier_call = _find_same_call(state, record)
    if earlier_call is None:
        return None
    if not (always_reuse or state.failure_count or _awaits_correction(state, earlier_call)):
        return None
    is_stale = earlier_call.status == "done" and _is_stale(state, earlier_call, record)
    # With a fresh input, a finished write would differ in its arguments, and so run again.
    if (
        is_stale
        and _is_repeatable(state, earlier_call)
        and not _feeds_same_write(state, earlier_call, record)
    ):
        return None
    return replace(
        earlier_call,
        id=record.id,
        tool_call_id=record.tool_call_id,
        round_number=record.round_number,
        planned_args=record.planned_args,
        input_ids=record.input_ids,
        expression_id=record.expression_id,
        expression_key=record.expression_key,
        reused_id=earlier_call.id,
        has_run=False,
        is_stale=is_stale,
    )


def reject_stale_input(state: RunState, record: CallRecord) -> CallRecord | None:
    """Return `record` as invalid if it is a new use of a stale result in a repair, or else None.

    If a failed call took the same result, `record` corrects that call, and needs the same value.
    """
    if not state.failure_count:
        return None
    for source in _iter_sources(state, record):
        if not source.is_stale or source.reused_id is None or source.round_number < state.round_count:
            continue
        dependents = _list_dependents(state, state.calls[source.reused_id])
        if not any(call.exception and call.round_number < state.round_count for call in dependents):
            error = InvalidArgumentsError(
                f"Not run: it needs the result of {source.tool_name}, which was not repeated and may be "
                f"outdated. To use the earlier result, send this call again. For a current one, first send "
                f"{source.tool_name} alone until it runs."
            )
            return record.with_validation_error(error)
    return None


def waits_for_write(state: RunState, record: CallRecord) -> bool:
    """Return whether `record` repeats a call, and follows another tool's unfinished write."""
    if all(call.tool_name == record.tool_name for call in _list_preceding_writes(state, record)):
        return False
    return any(
        call.tool_name == record.tool_name and are_equal(call.planned_args, record.planned_args)
        for call in state.calls[: record.id]
    )


def _is_repeatable(state: RunState, earlier_call: CallRecord) -> bool:
    """Return whether the finished `earlier_call` may run again for a current result.

    A name alone doesn't prove a read, so the call's reply must also have had no failure. The model is then
    requesting the call anew, instead of sending a reply again with a correction.
    """
    if not earlier_call.is_presumed_read:
        return earlier_call.is_read_only
    return not any(call.exception for call in state.calls if call.round_number == earlier_call.round_number)


def _list_preceding_writes(state: RunState, record: CallRecord) -> list[CallRecord]:
    """Return the unfinished writes before `record` in the plan. An expression may still make some."""
    calls = (state.calls[call_id] for call_id in state.scheduled_ids[: state.scheduled_ids.index(record.id)])
    return [call for call in calls if call.is_write or call.is_expression]


def _iter_sources(state: RunState, record: CallRecord) -> Iterator[CallRecord]:
    """Yield the calls whose results may reach the arguments of `record` through expressions alone."""
    consumer = record if record.expression_id is None else state.calls[record.expression_id]
    for input_id in consumer.input_ids:
        source = state.calls[input_id]
        is_other_iteration = source.expression_id == consumer.id and source.tool_name == record.tool_name
        if source.is_expression:
            yield from _iter_sources(state, source)
        elif not is_other_iteration:
            yield source


def _awaits_correction(state: RunState, record: CallRecord) -> bool:
    """Return whether `record` is a write beside a failed call that the model has not corrected yet.

    The model may look something up first, and then send the whole reply again.
    """
    if not record.is_write or any(call.reused_id == record.id for call in state.calls):
        return False
    corrected_names = {
        call.tool_name
        for call in state.calls
        if call.status == "done" and record.round_number < call.round_number < state.round_count
    }
    return any(
        call.exception and call.tool_name not in corrected_names
        for call in state.calls
        if call.round_number == record.round_number
    )


def _find_same_call(state: RunState, record: CallRecord) -> CallRecord | None:
    """Return the latest call of an earlier round that equals `record`, or None."""
    return next((call for call in _list_finished_calls(state) if _is_same_call(state, call, record)), None)


def _list_finished_calls(state: RunState) -> list[CallRecord]:
    """Return the calls that ran in this question's earlier rounds, the latest round first."""
    # A plan that has a call twice needs two results.
    used_ids = {call.reused_id for call in state.calls if call.round_number == state.round_count}
    calls = [
        call
        for call in state.calls
        if call.has_run and not call.is_expression and call.id not in used_ids
        if 0 < call.round_number < state.round_count
    ]
    return sorted(calls, key=lambda call: -call.round_number)


def _is_stale(state: RunState, earlier_call: CallRecord, record: CallRecord) -> bool:
    """Return whether a write may come between `earlier_call` and `record`, which repeats it.

    The calls of one round may overlap, and a write that raised may have taken effect.
    """
    return bool(_list_preceding_writes(state, record)) or any(
        call.is_write and (call.has_run or call.status == "failed")
        for call in state.calls
        if call.round_number >= earlier_call.round_number
        and call.id not in (earlier_call.id, *earlier_call.input_ids)
    )


def _feeds_same_write(state: RunState, earlier_call: CallRecord, record: CallRecord) -> bool:
    """Return whether `record`'s result goes to a writing tool that already ran on `earlier_call`'s."""
    finished_names = {
        call.tool_name for call in _list_dependents(state, earlier_call) if call.has_run and call.is_write
    }
    if not finished_names:
        return False
    # The calls inside an expression are unknown until it is evaluated, so its source stands for them.
    return any(
        name == call.tool_name or (call.is_expression and name in call.planned_args["source"])
        for call in _list_dependents(state, record)
        for name in finished_names
    )


def _list_dependents(state: RunState, record: CallRecord) -> list[CallRecord]:
    """Return the calls that take the result of `record`, directly or not, or are in such an expression."""
    reached_ids = {record.id}
    while new_ids := {
        call.id
        for call in state.calls
        if call.id not in reached_ids
        if not reached_ids.isdisjoint((*call.input_ids, call.expression_id, call.reused_id))
    }:
        reached_ids |= new_ids
    return [state.calls[call_id] for call_id in reached_ids - {record.id}]


def _is_same_call(state: RunState, first: CallRecord, second: CallRecord) -> bool:
    """Return whether two calls have the same tool and equal arguments.

    Two equal mutable objects may stand for different things, so the calls that returned them must match too.
    """
    if first.tool_name != second.tool_name or not are_equal(first.reuse_key, second.reuse_key):
        return False
    source_pairs = zip(_list_object_sources(state, first), _list_object_sources(state, second), strict=False)
    return all(_is_same_call(state, *pair) for pair in source_pairs)


def _list_object_sources(state: RunState, record: CallRecord) -> list[CallRecord]:
    """Return the inputs of `record` whose result is a mutable object other than a dict or list."""
    sources = [state.calls[input_id] for input_id in record.input_ids]
    return [source for source in sources if not isinstance(source.result, Hashable | dict | list)]


def are_equal(first: Any, second: Any) -> bool:
    """Return whether two reuse keys are equal. `True` differs from 1, and an object's `==` may raise."""
    if type(first) is type(second) is dict:
        return first.keys() == second.keys() and all(are_equal(first[key], second[key]) for key in first)
    if type(first) in (list, tuple) and type(second) in (list, tuple):
        return len(first) == len(second) and all(map(are_equal, first, second))
    if first is second:
        return True
    with suppress(Exception):
        if hasattr(type(first), "equals"):  # pandas, whose == compares each element
            return bool(first.equals(second))
        return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)
    return False
