"""The step that evaluates an expression of a plan, or adds the calls that it needs to the run."""

from ..errors import InvalidArgumentsError, ReplyError
from ..replies import RawCall, make_call_id
from ..tools.registry import ToolRegistry
from .execution import finish_call, resolve_planned_args, skip_if_input_missing, validate_resolved_args
from .interpreter import UNKNOWN, Interpreter
from .runner import CallRunner, FinishedCall
from .state import CallRecord, Plan, RunState, replace
from .validation import MAX_CALL_COUNT


def advance_expression(
    state: RunState,
    plan: Plan,
    record: CallRecord,
    registry: ToolRegistry,
    runner: CallRunner,
    max_result_size: int,
) -> RunState:
    """Return `state` with the expression in `record` ended, or waiting for further calls."""
    if skipped_record := skip_if_input_missing(state, record):
        return state.update_call(skipped_record)
    inputs = [state.calls[input_id] for input_id in record.input_ids]
    results = {source.expression_key: source.result for source in inputs if source.expression_id == record.id}
    try:
        if any(source.is_result_lost for source in inputs):
            raise InvalidArgumentsError(
                "The expression has no value, because its data was not kept while the run was paused. "
                "It made only the calls listed. Use their results, and don't repeat them."
            )
        args = resolve_planned_args(state, record)
        interpreter = Interpreter(registry, args["variables"], results)
        value = interpreter.evaluate_source(args["source"])
        if (call_count := len(plan.call_ids) + len(interpreter.calls)) > MAX_CALL_COUNT:
            raise InvalidArgumentsError(
                f"The plan would make {call_count} calls, and the limit is {MAX_CALL_COUNT}. "
                "Loop over a slice, such as items[:50]."
            )
    except ReplyError as error:
        return state.update_call(record.with_validation_error(error))
    if value is not UNKNOWN:
        return state.update_call(finish_call(record, FinishedCall(record.id, value, None), max_result_size))
    return _add_calls(state, plan, record, interpreter.calls, registry, runner)


def _add_calls(
    state: RunState,
    plan: Plan,
    expression: CallRecord,
    calls: dict[str, RawCall],
    registry: ToolRegistry,
    runner: CallRunner,
) -> RunState:
    """Schedule `calls` before `expression`, which takes them as inputs. If one is invalid, none runs."""
    records, validated_args = [], {}
    for call_id, (key, call) in enumerate(calls.items(), len(state.calls)):
        record = CallRecord(
            id=call_id,
            tool_call_id=make_call_id("expression", call_id),
            tool_name=call.name,
            public_name=registry.get_public_name(call.name),
            round_number=expression.round_number,
            is_read_only=registry.by_name[call.name].is_read_only,
            is_presumed_read=registry.by_name[call.name].is_presumed_read,
            planned_args=call.args,
            input_ids=(),
            expression_id=expression.id,
            expression_key=key,
        )
        try:
            validated_args[call_id] = validate_resolved_args(call.args, registry.by_name[call.name])
        except InvalidArgumentsError as error:
            return state.update_call(expression.with_validation_error(error))
        records.append(replace(record, planned_args=dict(validated_args[call_id])))
    runner.validated_args.update(validated_args)
    call_ids = tuple(record.id for record in records)

    def insert_call_ids(ids: tuple[int, ...]) -> tuple[int, ...]:
        index = ids.index(expression.id)
        return (*ids[:index], *call_ids, *ids[index:])

    state = replace(
        state,
        calls=(*state.calls, *records),
        plan=replace(plan, call_ids=insert_call_ids(plan.call_ids)),
        scheduled_ids=insert_call_ids(state.scheduled_ids),
    )
    return state.update_call(replace(expression, input_ids=expression.input_ids + call_ids))
