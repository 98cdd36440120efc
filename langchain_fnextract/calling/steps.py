"""The steps of a `Caller` run. Each maps a `RunState` to the next, and yields its I/O to a driver."""

from collections.abc import AsyncGenerator, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from ..errors import ContextOverflowError, FnExtractError, ReplyError, ToolError
from ..models import Driver, Steps, Usage, count_usage
from ..prompts import ASK_USER, CallingStrategy, CallResult, Prompt, texts
from ..prompts.python import is_results_message
from ..replies import RawCall, Reply, format_call
from ..results.outcome import Outcome
from ..tools.function_tool import ValidatedArgs
from ..tools.registry import ToolRegistry
from ..tools.rendering import render_result
from ..tools.search import RESERVED_TOOL_COUNT, ToolIndex, ToolSelection, ToolSelector, format_search_results
from .answers import (
    convert_to_response_call,
    finish_with_answer,
    finish_with_question,
    finish_with_results,
    format_response_note,
    is_response_accepted,
)
from .execution import find_lost_input, find_ready_call, finish_call, is_paused, schedule_call
from .expressions import advance_expression
from .plans import add_plan, build_raw_calls, link_references, rebuild_reply
from .runner import CallRunner
from .serialization import is_json_value
from .state import CallRecord, Plan, RunState, replace
from .validation import validate_plan


@dataclass(frozen=True)
class RunSettings:
    """The constants of a run. With `is_dry_run` it finishes at the first valid plan, and runs no call."""

    registry: ToolRegistry
    index: ToolIndex
    strategy: CallingStrategy
    instructions: str | None
    examples: Sequence[BaseMessage]
    requires_answer: bool
    max_rounds: int
    max_repairs: int
    max_concurrency: int
    max_result_size: int
    is_dry_run: bool = False


@dataclass(frozen=True)
class Run:
    """A run outside a graph. Its streams yield the first state, and the state after each step."""

    driver: Driver
    steps: Steps[None]

    def stream_states(self) -> Generator[RunState, None, None]:
        return self.driver.stream(self.steps)

    def astream_states(self) -> AsyncGenerator[RunState, None]:
        return self.driver.astream(self.steps)


def run_steps(state: RunState, settings: RunSettings, runner: CallRunner) -> Steps[None]:
    """Continue from `state` until the run is finished or paused, and output each state."""
    state_machine = StateMachine.for_state(state, settings, runner)
    try:
        yield state
        while not (state.is_finished or is_paused(state, settings.max_concurrency)):
            state = yield from state_machine.advance_run(state)
            yield state
    finally:
        runner.cancel_calls()


def is_snapshot(state: RunState, max_concurrency: int) -> bool:
    """Return whether `stream` yields `state`: the last, or one in which a plan's ready calls are running."""
    if state.is_finished or state.plan is None:
        return state.is_finished
    has_started = not set(state.started_ids).isdisjoint(state.plan.call_ids)
    return has_started and find_ready_call(state, max_concurrency) is None


@dataclass(frozen=True)
class StateMachine:
    """The transitions between run states."""

    settings: RunSettings
    runner: CallRunner
    selector: ToolSelector

    @classmethod
    def for_state(cls, state: RunState, settings: RunSettings, runner: CallRunner) -> Self:
        questions = [
            str(message.text)
            for message in state.messages
            if isinstance(message, HumanMessage) and not is_results_message(message)
        ]
        return cls(settings, runner, ToolSelector(settings.index, questions))

    def advance_run(self, state: RunState) -> Steps[RunState]:
        """Return the state after one model turn, one call's start or end, or the end of a round."""
        usages: list[Usage] = []
        try:
            if state.plan is None:
                return (yield from self._request_reply(state, usages))
            if state.scheduled_ids:
                return (yield from self._advance_call(state, state.plan))
            yield from self.selector.embed_queries(state.max_tools, self._iter_queries(state, state.plan))
            return self._finish_round(state, state.plan)
        except Exception as error:  # `approve` and `interrupt_on` may raise any type
            has_other_partial = not isinstance(getattr(error, "partial", None), Outcome | None)
            if isinstance(error, FnExtractError) or not has_other_partial:
                vars(error)["partial"] = state.add_usage(usages).to_outcome()
            raise

    def _request_reply(self, state: RunState, usages: list[Usage]) -> Steps[RunState]:
        """Take a model turn. `usages` receives each request's usage, even if the turn then fails."""
        settings = self.settings
        _check_limits(state, settings)
        yield from self.selector.embed_queries(state.max_tools)
        selection = self._select_tools(state)
        response_note = format_response_note(settings.registry.response_name)
        notes = list(
            filter(None, [selection.note, response_note, settings.instructions, texts.format_date_note()])
        )
        prompt = Prompt(selection, state.messages, settings.examples, notes, settings.instructions)
        try:
            message = yield from count_usage(settings.strategy.request_reply(prompt), usages)
        except ContextOverflowError:
            tool_count = len(selection.tool_names)
            if tool_count <= 2:
                raise
            return replace(state.add_usage(usages), max_tools=tool_count // 2 + RESERVED_TOOL_COUNT)
        state = replace(state.add_usage(usages), round_count=state.round_count + 1)
        return self._apply_reply(state, message, prompt)

    def _select_tools(self, state: RunState) -> ToolSelection:
        response_names = filter(None, [self.settings.registry.response_name])
        called_names = {record.tool_name for record in state.calls}
        return self.selector.select_tools(
            [*response_names, *state.matched_tool_names], state.max_tools, called_names
        )

    def _apply_reply(self, state: RunState, message: AIMessage, prompt: Prompt) -> RunState:
        """Parse and validate `message`, then finish the run or schedule its calls."""
        registry = self.settings.registry
        earlier_calls = build_raw_calls(state)
        variables = link_references(state.variables, earlier_calls)
        reply = self.settings.strategy.parse_message(message, prompt, registry.schemas, variables)
        if not reply.calls and registry.response_name:
            reply.calls.append(convert_to_response_call(reply.text, registry.response_name, len(state.calls)))
        if not reply.calls:
            return finish_with_answer(state, reply.text, message.id)
        validate_plan(reply.calls, registry)
        first_id = len(state.calls)
        for call_id, call in enumerate(reply.calls, first_id):
            if isinstance(call.args, ValidatedArgs):
                self.runner.validated_args[call_id] = call.args
        questions = [call for call in reply.calls if call.name == ASK_USER]
        if questions and not any(call.error for call in questions):
            reply = Reply(reply.text, questions)
            state = add_plan(state, message, reply, earlier_calls, registry, is_rejected=False)
            return finish_with_question(state, state.calls[first_id:])
        is_rejected = self._is_rejected(reply.calls)
        state = add_plan(state, message, reply, earlier_calls, registry, is_rejected=is_rejected)
        return state if is_rejected else self._schedule_calls(state, state.calls[first_id:])

    def _is_rejected(self, calls: Sequence[RawCall]) -> bool:
        """Return whether an invalid call stops the others. Native calls don't depend on each other."""
        is_atomic = self.settings.strategy.supports_plans or self.settings.is_dry_run
        return any(call.error and (is_atomic or call.name == ASK_USER) for call in calls)

    def _schedule_calls(self, state: RunState, records: Sequence[CallRecord]) -> RunState:
        """Make the valid calls pending. A tool search is answered at the end of the round instead."""
        scheduled_ids = tuple(
            record.id
            for record in records
            if record.status == "proposed" and record.tool_name != self.settings.registry.search_name
        )
        is_finished = self.settings.is_dry_run and bool(scheduled_ids)
        return replace(state, scheduled_ids=scheduled_ids, is_finished=is_finished)

    def _advance_call(self, state: RunState, plan: Plan) -> Steps[RunState]:
        """Schedule a ready call, or else start the scheduled calls and wait for one to end."""
        settings = self.settings
        record = find_ready_call(state, settings.max_concurrency)
        error = find_lost_input(state, record) if record else None
        if error and not state.list_calls("running"):  # raising earlier would lose their results
            raise error
        if record is None or error:
            for running_call in state.list_calls("running"):
                if not self.runner.is_running(running_call.id):
                    yield self.runner.start_call(
                        running_call, settings.registry.by_name[running_call.tool_name]
                    )
            finished_call = yield self.runner.wait_for_call()
            record = finish_call(state.calls[finished_call.call_id], finished_call, settings.max_result_size)
            return state.update_call(record)
        if record.is_expression:
            return advance_expression(
                state, plan, record, settings.registry, self.runner, settings.max_result_size
            )
        tool, always_reuse = settings.registry.by_name[record.tool_name], settings.strategy.repeats_calls
        record = yield from schedule_call(state, record, tool, self.runner, always_reuse=always_reuse)
        return state.update_call(record)

    def _finish_round(self, state: RunState, plan: Plan) -> RunState:
        """Add the plan and its results to the messages, and count a failure."""
        failed_id = next((call_id for call_id in plan.call_ids if state.calls[call_id].exception), None)
        if plan.is_rejected:
            state = self._append_results(state, plan, texts.REJECTED_PLAN_NOTE)
        else:
            note = texts.CONTINUE_NOTE if failed_id is None else texts.REPAIR_NOTE
            state = replace(self._append_results(state, plan, note), variables=plan.variables)
        state = replace(state.attach_variables(), plan=None, failed_id=failed_id)
        if final_state := finish_with_results(state, plan, self.settings.registry):
            return final_state
        if failed_id is not None:
            return replace(state, failure_count=state.failure_count + 1)
        return replace(state, failure_count=0, is_finished=self._is_last_plan(state, plan))

    def _is_last_plan(self, state: RunState, plan: Plan) -> bool:
        """Return whether a successful `plan` ends the run without an answer."""
        if self.settings.requires_answer or not self.settings.strategy.supports_plans:
            return False
        if self.settings.registry.response_name:
            return False
        search_name = self.settings.registry.search_name
        return all(state.calls[call_id].tool_name != search_name for call_id in plan.call_ids)

    def _append_results(self, state: RunState, plan: Plan, note: str) -> RunState:
        reply = rebuild_reply(state, plan)
        results = []
        for call_id, raw_call in zip(plan.call_ids, reply.calls, strict=True):
            record = state.calls[call_id]
            if _is_shown_by_expression(state, record):
                continue
            if record.is_response and record.status == "done":
                is_success = is_response_accepted(state, plan)
                text = "Accepted." if is_success else "Not accepted: send it alone, after the other results."
            elif record.status != "proposed":
                text, is_success = self._format_result(record), record.status == "done"
            elif plan.is_rejected:
                text, is_success = "Not run, because another call in the reply is invalid.", False
            else:
                state, text = self._search_tools(state, record.planned_args["query"])
                is_success = True
            results.append(CallResult(raw_call, text, is_success))
        messages = self.settings.strategy.format_results(plan.message, reply, results, note)
        return replace(state, messages=(*state.messages, *messages))

    def _format_result(self, record: CallRecord) -> str:
        text = record.result_text
        if record.status != "done":
            text = render_result(f"Error: {record.error}", self.settings.max_result_size)
        if record.is_edited:
            text += f"\n(The user changed the call to {format_call(record.tool_name, record.args)}.)"
        if record.reused_id is not None:
            text += f"\n{texts.REUSED_RESULT_NOTE}"
        # The embedded model can't repeat the call, and the note above already marks the result as old.
        if record.is_stale and not self.settings.strategy.repeats_calls:
            text += f"\n{texts.STALE_RESULT_NOTE}"
        return text

    def _iter_queries(self, state: RunState, plan: Plan) -> Iterator[str]:
        """Yield the query of each valid tool search in `plan`."""
        for call_id in plan.call_ids:
            record = state.calls[call_id]
            if record.status == "proposed" and record.tool_name == self.settings.registry.search_name:
                yield record.planned_args["query"]

    def _search_tools(self, state: RunState, query: str) -> tuple[RunState, str]:
        """Return the state that offers the matches for `query` first, and the text for the model."""
        matches = self.selector.search_tools(query)
        matched_tool_names = tuple(dict.fromkeys([*matches, *state.matched_tool_names]))
        state = replace(state, matched_tool_names=matched_tool_names)
        return state, format_search_results(matches, self._select_tools(state))


def _is_shown_by_expression(state: RunState, record: CallRecord) -> bool:
    """Return whether the model needs only the value of the expression that made the call in `record`."""
    if record.expression_id is None or record.is_edited or record.is_stale:
        return False
    if not is_json_value(record.result):
        return False  # an object's rendering may have warnings
    return state.calls[record.expression_id].status == "done"


def _check_limits(state: RunState, settings: RunSettings) -> None:
    """Raise an error if `max_repairs` or `max_rounds` allows no further model turn."""
    if state.failed_id is not None and state.failure_count > settings.max_repairs:
        record = state.calls[state.failed_id]
        error_class = type(record.exception) if isinstance(record.exception, ReplyError) else ToolError
        summary = "A call failed"
        if state.failure_count > 1:
            summary = f"A call failed in {state.failure_count} consecutive rounds"
        reason = " ".join(str(record.error).split())
        raise error_class(
            f"{summary} (max_repairs={settings.max_repairs}). {record.public_name or 'The plan'}: {reason}"
        ) from record.exception
    if state.round_count >= settings.max_rounds:
        raise ToolError(
            f"The model gave no answer in {settings.max_rounds} rounds; the error's .partial holds the "
            f"{len(state.started_ids)} calls that it made. Raise max_rounds, or ask for less at once."
        )
