"""The steps that execute a validated plan: each call runs once, as soon as its inputs exist."""

from contextlib import suppress
from typing import Any

from langchain_core.tools import ToolException
from pydantic_core import to_jsonable_python

from ..errors import InvalidArgumentsError, ToolError, describe_exception
from ..models import Steps
from ..replies.calls import Ref, replace_references
from ..tools.function_tool import ValidatedArgs, WithArtifact
from ..tools.registry import RegisteredTool
from ..tools.rendering import render_result
from .references import get_result_value, reject_truncated_result
from .reuse import are_equal, reject_stale_input, reuse_result, waits_for_write
from .runner import CallRunner, CallTimeoutError, FinishedCall
from .state import CallRecord, RunState, replace


def find_ready_call(state: RunState, max_concurrency: int) -> CallRecord | None:
    """Return the first waiting call whose inputs have ended, unless `max_concurrency` calls are running."""
    waiting_calls = state.list_calls("proposed")
    if not waiting_calls or len(state.list_calls("running")) >= max_concurrency:
        return None
    scheduled_ids = set(state.scheduled_ids)
    if max_concurrency == 1:  # the calls run in the order written, so none may overtake a pending one
        waiting_calls = [record for record in waiting_calls if record.id == state.scheduled_ids[0]]
    for record in waiting_calls:
        if scheduled_ids.isdisjoint(record.input_ids) and not waits_for_write(state, record):
            return record
    return None


def is_paused(state: RunState, max_concurrency: int) -> bool:
    """Return whether the run can't advance without a decision on a pending call."""
    if not state.list_calls("pending") or state.list_calls("running"):
        return False
    return find_ready_call(state, max_concurrency) is None


def find_lost_input(state: RunState, record: CallRecord) -> ToolError | None:
    """Return the error for a call that needs a value that serialization could not keep, if `record` does."""
    sources = [state.calls[input_id] for input_id in record.input_ids]
    if any(source.expression_id == record.id for source in sources):
        return None  # its calls have run, so `advance_expression` reports them to the model
    names = [source.public_name for source in sources if source.is_result_lost]
    is_runnable = all(source.status == "done" for source in sources)
    if not (record.are_args_lost or (names and is_runnable and record.args is None)):
        return None
    value = f"the result of {names[0]}" if names else "an argument"
    return ToolError(
        f"{record.public_name} needs {value}, which is not a JSON value and was lost when the run was "
        "serialized. Make the tool return JSON values, or resume the Outcome object in the same process."
    )


def schedule_call(
    state: RunState, record: CallRecord, tool: RegisteredTool, runner: CallRunner, *, always_reuse: bool
) -> Steps[CallRecord]:
    """Return `record` as running, prepared for the approver, skipped, invalid, reused, pending or refused.

    A running call starts only in a later step, so that a snapshot records it before it can take effect.
    """
    if record.args is None:  # otherwise they are final, and any decision applies to them
        record = _prepare_call(state, record, tool, runner, always_reuse)
        if record.status != "proposed":
            return record
        if not record.is_response:
            if runner.interrupt_on and (yield runner.check_interrupt(state.to_call(record))):
                return replace(record, status="pending")
            if runner.approver:  # a step of its own, so that a graph checkpoints the arguments first
                return record
    if runner.approver and not record.is_response:
        call = state.to_call(record)
        if not (yield runner.approve_call(call)):
            return refuse_call(record)
        if not are_equal(call.args, record.args):  # the approver changed them
            record = replace(record, args=call.args)
            runner.validated_args.pop(record.id, None)
    if record.is_edited:
        record = replace(record, reuse_key=tool.build_reuse_key(record.args))
    return replace(record, status="running")


def refuse_call(record: CallRecord, reason: str = "") -> CallRecord:
    """Return `record` as refused, with the text that the model reads."""
    error = "Not run: the user refused this call. Don't try it again."
    if record.error:
        error = f"{record.error} The user refused to run it again."
    return replace(record, status="refused", error=f"{error} Reason: {reason}" if reason else error)


def _prepare_call(
    state: RunState, record: CallRecord, tool: RegisteredTool, runner: CallRunner, always_reuse: bool
) -> CallRecord:
    """Return `record` with its final arguments, or else as skipped, invalid or reused."""
    if skipped_record := skip_if_input_missing(state, record):
        return skipped_record
    args = record.planned_args  # validated with the plan, unless it has references
    if record.input_ids:
        try:
            args = validate_resolved_args(resolve_planned_args(state, record), tool)
            runner.validated_args[record.id] = args
        except InvalidArgumentsError as invalid_args:
            return record.with_validation_error(invalid_args)
    record = replace(record, args=dict(args), reuse_key=tool.build_reuse_key(args))
    reused_record = reuse_result(state, record, always_reuse=always_reuse)
    return reused_record or reject_stale_input(state, record) or record


def finish_call(record: CallRecord, finished_call: FinishedCall, max_result_size: int) -> CallRecord:
    """Return `record` with the tool's result or exception."""
    if finished_call.error is not None:
        return replace(
            record,
            status="failed",
            error=_describe_failure(finished_call.error),
            exception=finished_call.error,
            has_run=isinstance(finished_call.error, CallTimeoutError),
        )
    content = result = finished_call.result
    if isinstance(result, WithArtifact):
        content, result = result.content, result.artifact
    is_web_search = hasattr(result, "for_model") and hasattr(result, "urls")
    return replace(
        record,
        status="done",
        result=result,
        result_text=render_result(content, max_result_size),
        source_urls=tuple(result.urls) if is_web_search else (),
        has_run=True,
    )


def skip_if_input_missing(state: RunState, record: CallRecord) -> CallRecord | None:
    """Return `record` as skipped if a call whose result it needs has none, or else None."""
    for input_id in record.input_ids:
        source = state.calls[input_id]
        if source.status != "done":
            error = f"Not run: it needs the result of {source.public_name}, which has none ({source.status})."
            return replace(record, status="skipped", error=error, exception=source.exception)
    return None


def resolve_planned_args(state: RunState, record: CallRecord) -> dict[str, Any]:
    """Return the arguments of `record`, with each reference replaced by its value."""

    def get_value(reference: Ref[int]) -> Any:
        source = state.calls[reference.call]
        value = get_result_value(source.result, reference.path, source.tool_name)
        reject_truncated_result(value, source.tool_name)
        return value

    args: dict[str, Any] = replace_references(record.planned_args, get_value)
    return args


def validate_resolved_args(args: dict[str, Any], tool: RegisteredTool) -> ValidatedArgs:
    """Return the final arguments. Results pass as objects, or as JSON if `tool` accepts only that."""
    try:
        return tool.validate_args(args)
    except InvalidArgumentsError:
        with suppress(ValueError, InvalidArgumentsError):
            return tool.validate_args(to_jsonable_python(args))
        raise


def _describe_failure(error: BaseException) -> str:
    """Return the text for the model and the outcome. Only these types' messages are written for them."""
    if isinstance(error, ToolError | InvalidArgumentsError):
        return str(error)
    if isinstance(error, ToolException):
        return f"{type(error).__name__}: {error}"
    return describe_exception(error)
