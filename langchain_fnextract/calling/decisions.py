"""Pausing for approval: which calls pause, and how a user's decisions change a paused run's state."""

from collections.abc import Collection, Mapping
from typing import Any

from ..errors import DocumentError, SchemaError, truncate_repr
from ..results.outcome import Outcome
from ..tools.registry import ToolRegistry
from .execution import refuse_call
from .runner import CallPredicate
from .state import CallRecord, RunState, replace

Decisions = Mapping[str, bool | str | Mapping[str, Any]]


class Resumption:
    """The input that continues a run. No JSON input converts to it, so a remote client can't forge one."""

    def __init__(self, state: RunState) -> None:
        self._states = [state]

    def take_state(self) -> RunState:
        """Return the state, only once: a retry or fallback would run the approved calls again."""
        try:
            return self._states.pop()
        except IndexError:
            raise DocumentError("This resumption has already run. Resume its outcome or partial.") from None


def create_pause_predicate(interrupt_on: Any, registry: ToolRegistry) -> CallPredicate | None:
    """Return the predicate for `interrupt_on`. A misspelled name raises, since its tool would not pause."""
    if interrupt_on is None or callable(interrupt_on):
        predicate: CallPredicate | None = interrupt_on
        return predicate
    names = [interrupt_on] if isinstance(interrupt_on, str) else interrupt_on
    if not isinstance(names, Collection) or isinstance(names, Mapping):
        raise SchemaError(
            f"interrupt_on must be a list of tool names or a function, got {truncate_repr(interrupt_on)}."
        )
    public_names: set[str] = set()
    for name in names:
        matches = [key for key in registry.tool_names if name in (key, registry.schemas[key].name)]
        if not matches:
            raise SchemaError(
                f"interrupt_on has {truncate_repr(name)}, which is not a tool's name. "
                f"Use names from {truncate_repr(registry.tool_names, 300)}."
            )
        public_names.update(map(registry.get_public_name, matches))
    return lambda call: call.name in public_names


def load_state(outcome: Outcome | Mapping[str, Any]) -> RunState:
    """Return the state of an unfinished `outcome`, in which each call that was running is pending."""
    state = outcome.get("state") if isinstance(outcome, Mapping) else getattr(outcome, "state", None)
    if not isinstance(state, RunState | dict):
        raise DocumentError(
            f"{truncate_repr(outcome)} has no run state. Pass the outcome of a paused or failed run, "
            "or its to_json(). To continue a finished run, invoke the caller with its messages."
        )
    if isinstance(state, dict):
        state = RunState.from_json(state)
    for record in state.list_calls("running"):
        error = "It was running when the run stopped, and may have taken effect."
        state = state.update_call(replace(record, status="pending", error=error))
    return state


def apply_decisions(state: RunState, decisions: Decisions, registry: ToolRegistry) -> RunState:
    """Return `state` with `decisions` applied. A call that has no decision stays pending."""
    for call_id in state.scheduled_ids:
        name = state.calls[call_id].tool_name
        if name not in registry.by_name and not state.calls[call_id].is_expression:
            raise SchemaError(f"The run needs the tool {name!r}. Resume it with a Caller that has that tool.")
    records = {record.tool_call_id: record for record in state.list_calls("pending")}
    if not isinstance(decisions, Mapping) or not decisions.keys() <= records.keys():
        raise DocumentError(
            f"decisions must be a dict whose keys are ids of pending calls, {list(records)}, "
            f"got {truncate_repr(decisions)}."
        )
    for tool_call_id, decision in decisions.items():
        state = state.update_call(_apply_decision(records[tool_call_id], decision, registry))
    return state


def _apply_decision(record: CallRecord, decision: Any, registry: ToolRegistry) -> CallRecord:
    if decision is False or isinstance(decision, str):
        return refuse_call(record, decision or "")
    record = replace(record, status="proposed", error=None)
    if decision is True:
        return record
    if isinstance(decision, Mapping):
        args = registry.by_name[record.tool_name].validate_args(dict(decision))
        return replace(record, args=dict(args), is_edited=True, are_args_lost=False)
    raise DocumentError(
        f"The decision for {record.tool_call_id!r} must be True, False, a reason to refuse the call or a "
        f"dict of arguments, got {truncate_repr(decision)}."
    )
