"""`RunState`: all that a `Caller` run knows, as one immutable, serializable value."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Self

from langchain_core.messages import BaseMessage, HumanMessage
from pydantic import PrivateAttr, TypeAdapter

from ..containers import copy_containers
from ..errors import DocumentError, InvalidArgumentsError
from ..models import Usage
from ..prompts.python import is_results_message
from ..replies.calls import EXPRESSION, Pending, Ref, replace_references
from ..results.json_values import to_json_value
from ..results.outcome import VARIABLES_KEY, Call, Outcome, Status
from .references import get_result_value
from .serialization import StoredException, StoredMessage, StoredReply, StoredValue, is_json_value

if TYPE_CHECKING:  # so that mypy checks the field names and types
    from dataclasses import replace as replace
else:

    def replace(instance, /, **changes):
        """Return a copy with `changes`. `dataclasses.replace` would add a tenth to a run's CPU time."""
        copy = object.__new__(type(instance))
        copy.__dict__.update(instance.__dict__, **changes)
        return copy


_NO_USAGE = Usage()


@dataclass(frozen=True)
class CallRecord:
    """One call that the model wrote, and its result so far."""

    id: int
    """The index in `RunState.calls`. `tool_call_id` can't serve, since it is unique only within a reply."""
    tool_call_id: str
    tool_name: str
    """The name that the model wrote. `public_name` is the author's."""
    public_name: str
    round_number: int
    """The model turn that wrote the call, from 1. It is 0 for a call of an earlier question."""
    planned_args: StoredValue
    """The arguments with a `Ref` for each result of the calls in `input_ids`."""
    input_ids: tuple[int, ...]
    status: Status = "proposed"
    args: StoredValue = None
    """The final arguments, or None until the references are resolved. An approval applies to these."""
    are_args_lost: bool = False
    """Whether `args` is only the JSON rendering of objects that serialization could not keep."""
    is_edited: bool = False
    """Whether the user replaced the model's arguments."""
    is_read_only: bool = False
    is_presumed_read: bool = False
    is_response: bool = False
    """Whether the call is the answer in `response_format`, which the outcome's calls omit."""
    expression_id: int | None = None
    """The expression that made this call, if any. It finds the result by `expression_key`."""
    expression_key: str = ""
    ends_run: bool = False
    """Whether the call handed control to another node of a graph."""
    reuse_key: StoredValue = None
    """`args` with the defaults."""
    reused_id: int | None = None
    """The earlier call whose result this one took instead of running."""
    is_stale: bool = False
    """Whether a write may have outdated the reused result."""
    has_run: bool = False
    """Whether the call itself returned or timed out, and so may have taken effect."""
    result: StoredValue = None
    is_result_lost: bool = False
    """Whether `result` is only the JSON rendering of an object that serialization could not keep."""
    result_text: str = ""
    """The result as the model sees it."""
    source_urls: tuple[str, ...] = ()
    error: str | None = None
    exception: StoredException | None = None

    @property
    def is_expression(self) -> bool:
        return self.tool_name == EXPRESSION

    @property
    def is_write(self) -> bool:
        return not (self.is_read_only or self.is_expression or self.is_response)

    @property
    def is_listed(self) -> bool:
        """Whether the outcome lists the call. It lists an expression only if that is invalid."""
        if self.is_expression:
            return self.status == "invalid"
        return self.reused_id is None and not self.is_response

    def with_validation_error(self, error: Exception) -> Self:
        return replace(self, status="invalid", error=str(error), exception=error)


@dataclass(frozen=True)
class Plan:
    """The calls of the model's last reply, until their results are added to the messages."""

    message: StoredReply
    text: str
    call_ids: tuple[int, ...]
    variables: StoredValue
    """The run's variables after this plan's assignments, which a rejected plan discards."""
    is_rejected: bool


@dataclass(frozen=True)
class RunState:
    """A run between two steps."""

    messages: tuple[StoredMessage, ...]
    max_tools: int
    """The maximum number of tools to offer in a request. A context overflow lowers it."""
    calls: tuple[CallRecord, ...] = ()
    started_ids: tuple[int, ...] = ()
    """The calls that the outcome lists, in the order that they started or were rejected."""
    plan: Plan | None = None
    scheduled_ids: tuple[int, ...] = ()
    """The valid calls of `plan` that are waiting, pending or running."""
    variables: StoredValue = field(default_factory=dict)
    matched_tool_names: tuple[str, ...] = ()
    round_count: int = 0
    failure_count: int = 0
    """The number of consecutive rounds, up to the last, in which a call failed."""
    failed_id: int | None = None
    """The first call that failed in the last round."""
    usage: Usage = _NO_USAGE
    answer: str | None = None
    question: str | None = None
    response_id: int | None = None
    """The call whose result is the structured response."""
    is_finished: bool = False

    @classmethod
    def from_messages(cls, messages: Sequence[BaseMessage], max_tools: int) -> Self:
        """Return the initial state, with the plan variables of the run that `messages` continue."""
        state = cls(tuple(messages), max_tools)
        for message in reversed(messages):
            if isinstance(message, _ResultsMessage):
                calls = tuple(replace(record, round_number=0) for record in message._state.calls)
                return replace(state, calls=calls, variables=message._state.variables)
            if VARIABLES_KEY in message.additional_kwargs:
                variables = message.additional_kwargs[VARIABLES_KEY]
                if not (isinstance(variables, dict) and is_json_value(variables)):
                    raise DocumentError(
                        f"A message has invalid {VARIABLES_KEY}. Pass the messages unchanged."
                    )
                return replace(state, variables=variables)
        return state

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "RunState":
        """Return the state whose `to_json()` is `data`."""
        try:
            return _get_type_adapter().validate_python(data).attach_variables()
        except (ValueError, LookupError, TypeError, ArithmeticError) as error:
            raise DocumentError(
                "The run state is invalid. Pass the outcome's to_json() unchanged."
            ) from error

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def to_json(self) -> dict[str, Any]:
        """Return the state as JSON values. A result that JSON can't hold is marked `is_result_lost`."""
        calls = tuple(map(_mark_lost_values, self.calls))
        data: dict[str, Any] = _get_type_adapter().dump_python(replace(self, calls=calls), mode="json")
        return data

    def to_outcome(self, structured_response: Any = None) -> Outcome:
        calls = [self.to_call(self.calls[call_id]) for call_id in self.started_ids]
        return Outcome.model_construct(
            answer=self.answer,
            question=self.question,
            structured_response=structured_response,
            calls=calls,
            pending_calls=[call for call in calls if call.status == "pending"],
            messages=list(self.messages),
            usage=self.usage,
            state=None if self.is_finished else self,
        )

    def to_call(self, record: CallRecord) -> Call:
        """Return the public form of `record`, with a `Pending` for each unresolved argument."""

        def create_placeholder(reference: Ref[int]) -> Pending:
            source = self.calls[reference.call]
            return Pending(source.tool_call_id, source.public_name, reference.path)

        args = copy_containers(record.args)
        if args is None:
            args = replace_references(record.planned_args, create_placeholder)
        return Call(
            id=record.tool_call_id,
            name=record.public_name,
            args=args,
            status=record.status,
            result=record.result,
            error=record.error,
            exception=record.exception,
        )

    def list_calls(self, status: Status) -> list[CallRecord]:
        """Return the scheduled calls that have `status`."""
        return [self.calls[call_id] for call_id in self.scheduled_ids if self.calls[call_id].status == status]

    def list_scheduled_calls(self) -> list[Call]:
        return [self.to_call(self.calls[call_id]) for call_id in self.scheduled_ids]

    def update_call(self, record: CallRecord) -> Self:
        """Return the state with `record` as its call of that id, and with the id lists to match."""
        started_ids, scheduled_ids = self.started_ids, self.scheduled_ids
        if record.is_listed and record.id not in started_ids:
            started_ids += (record.id,)
        if record.status not in ("proposed", "pending", "running"):
            scheduled_ids = tuple(call_id for call_id in scheduled_ids if call_id != record.id)
        calls = (*self.calls[: record.id], record, *self.calls[record.id + 1 :])
        return replace(self, calls=calls, started_ids=started_ids, scheduled_ids=scheduled_ids)

    def add_usage(self, usages: Sequence[Usage]) -> Self:
        return replace(self, usage=sum(usages, self.usage))

    def attach_variables(self) -> Self:
        """Return the state with its variables and calls attached to its last message of results.

        A follow-up question passes only the messages, so `from_messages` has no other source for them.
        """
        if not self.variables:
            return self
        messages = list(self.messages)
        for index in reversed(range(len(messages))):
            if is_results_message(messages[index]):
                fields: dict[str, Any] = dict(messages[index])
                fields["additional_kwargs"] = {VARIABLES_KEY: self._collect_json_variables()}
                message = messages[index] = _ResultsMessage(**fields)
                message._state = RunState((), self.max_tools, self.calls, variables=self.variables)
                break
        return replace(self, messages=tuple(messages))

    def _collect_json_variables(self) -> dict[str, Any]:
        """Return the variables that are a JSON literal, or name all or part of a result that is JSON."""
        values = {}
        for name, value in self.variables.items():
            if isinstance(value, Ref):
                source = self.calls[value.call]
                if source.status == "done" and not source.is_result_lost:
                    with suppress(InvalidArgumentsError):
                        value = get_result_value(source.result, value.path, source.tool_name)
            if is_json_value(value):
                values[name] = to_json_value(value)
        return values


class _ResultsMessage(HumanMessage):
    """A plan's results, with the state that a follow-up question inherits. It serializes as its base."""

    _state: RunState = PrivateAttr(default=RunState((), 0))

    @classmethod
    def lc_id(cls) -> list[str]:
        return HumanMessage.lc_id()


def remove_live_variables(message: BaseMessage) -> BaseMessage:
    """Return `message` as a plain message, which a checkpointer can store. It keeps the JSON variables."""
    return HumanMessage(**dict(message)) if isinstance(message, _ResultsMessage) else message


@cache
def _get_type_adapter() -> TypeAdapter[RunState]:
    return TypeAdapter(RunState)


def _mark_lost_values(record: CallRecord) -> CallRecord:
    args = record.args if record.expression_id is None else record.args or record.planned_args
    if not is_json_value(args, allow_tagged=True):
        record = replace(record, are_args_lost=True)
    result = record.result
    if isinstance(result, list | dict) and hasattr(result, "for_model"):  # such as a query's rows
        result = list(result) if isinstance(result, list) else dict(result)
    if is_json_value(result, allow_tagged=True):
        return record if result is record.result else replace(record, result=result)
    return replace(record, result=to_json_value(record.result), is_result_lost=True)
