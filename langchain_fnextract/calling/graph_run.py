"""A run inside LangGraph, as a subgraph that checkpoints the run state after each step.

LangGraph resumes an interrupted node from its start. So each model turn, approval and call is a node
execution of its own, and nothing that has finished is repeated.
"""

import operator
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from contextlib import aclosing, closing
from functools import cache, partial
from typing import Annotated, Any, TypedDict
from uuid import uuid4

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from ..errors import DocumentError, InvalidArgumentsError
from ..models import Driver, Requester, Steps
from ..models.clients import STREAM_CALLS_KEY
from .decisions import apply_decisions
from .execution import find_lost_input, find_ready_call, finish_call, is_paused
from .graph_node import GraphNode, list_commands, merge_commands
from .runner import CallRunner
from .state import CallRecord, RunState, replace
from .steps import RunSettings, StateMachine

_RUN_KEY = "fnextract_graph_run"
_MAX_CALL_NODES = 32
_RECURSION_LIMIT = 1_000_000  # max_rounds and the size limit of a plan bound the run


class _Checkpoint(TypedDict):
    owner_id: str
    """The `GraphRun` that wrote `state`, and so still holds its Python objects."""
    state: dict[str, Any]
    ended_calls: Annotated[list[Any], lambda old, new: [] if new is None else old + new]
    """The records of the calls that have ended since `state` was written."""
    commands: Annotated[list[Any], operator.add]


class GraphRun:
    """Drives one run, which starts from `state` unless the graph has a checkpoint of it."""

    def __init__(
        self,
        state: RunState,
        settings: RunSettings,
        runner: CallRunner,
        requester: Requester,
        config: RunnableConfig,
        node: GraphNode,
    ) -> None:
        self._state, self._settings, self._config, self._node = state, settings, config, node
        self.driver = Driver(requester, _create_model_config(requester, config))
        self._id = self._owner_id = uuid4().hex
        self._ended_calls: dict[int, CallRecord] = {}
        self._runner = runner
        self._machine = StateMachine.for_state(state, settings, self._runner)
        self._graph = _build_graph(min(settings.max_concurrency, _MAX_CALL_NODES))

    def stream_states(self) -> Generator[RunState, None, None]:
        with closing(self._graph.stream(*self._build_arguments(), stream_mode="values")) as checkpoints:
            last_state = None
            for checkpoint in checkpoints:
                if (state := self._load_state(checkpoint)) is not last_state:
                    yield (last_state := state)

    async def astream_states(self) -> AsyncGenerator[RunState, None]:
        async with aclosing(
            self._graph.astream(*self._build_arguments(), stream_mode="values")
        ) as checkpoints:
            last_state = None
            async for checkpoint in checkpoints:
                if (state := self._load_state(checkpoint)) is not last_state:
                    yield (last_state := state)

    def _build_arguments(self) -> tuple[dict[str, Any], RunnableConfig]:
        config = self._config
        configurable = {**config.get("configurable", {}), _RUN_KEY: self}
        checkpoint = {"owner_id": self._id, "state": self._state.to_json()}
        return checkpoint, {**config, "configurable": configurable, "recursion_limit": _RECURSION_LIMIT}

    def _load_state(self, checkpoint: Mapping[str, Any]) -> RunState:
        """Return the current state, which is deserialized only if an earlier `GraphRun` wrote it."""
        self._node.commands = checkpoint.get("commands", [])
        if "state" in checkpoint and checkpoint["owner_id"] not in (self._id, self._owner_id):
            state = RunState.from_json(checkpoint["state"])
            index = len(self._state.messages) - 1
            if not self._node.is_caller and (
                index >= len(state.messages) or state.messages[index].text != self._state.messages[index].text
            ):
                raise DocumentError(
                    "The graph's checkpoint is of another question. A node that is resumed must invoke its "
                    "callers with the same questions in the same order, so not with batch."
                )
            self._state, self._owner_id = state, checkpoint["owner_id"]
        return self._state

    def _enter_node(self, checkpoint: _Checkpoint) -> Steps[RunState]:
        state = self._load_state(checkpoint)
        if self._node.has_checkpointer:
            yield self._node.erase_resume_value()
        return state

    def advance_run(self, checkpoint: _Checkpoint, config: RunnableConfig) -> Steps[None]:
        """Take one step other than a call, and output the node's command."""
        state = yield from self._enter_node(checkpoint)
        for data in checkpoint["ended_calls"]:
            [record] = RunState.from_json(data).calls
            state = state.update_call(self._ended_calls.get(record.id, record))
        self._state = state
        try:
            yield from self._advance_state()
        except GraphInterrupt:
            if not self._state.list_calls("running"):
                raise
            yield self._save_state(can_start_call=False)  # the approved calls run before the interrupt
        else:
            yield self._save_state(can_start_call=self._can_start_call(self._state))

    def _advance_state(self) -> Steps[None]:
        state = self._state
        if is_paused(state, self._settings.max_concurrency):
            self._state = self._request_decisions(state) if self._node.is_caller else state
        elif not state.list_calls("running") or self._can_start_call(state):
            self._state = yield from self._machine.advance_run(state)
        # An approver may call interrupt(), so each of its turns is a node execution of its own.
        while self._runner.approver is None and self._can_start_call(self._state):
            self._state = yield from self._machine.advance_run(self._state)

    def run_call(self, checkpoint: _Checkpoint, config: RunnableConfig, index: int) -> Steps[None]:
        """Run the call at `index` in the current batch, and output the node's update."""
        state = yield from self._enter_node(checkpoint)
        record, registry = self._list_batch(state)[index], self._settings.registry
        if error := find_lost_input(state, record):
            error.partial = state.to_outcome()
            raise error
        runner = CallRunner(None, None, self._runner.timeout, config)
        runner.validated_args = self._runner.validated_args
        injected_args = self._node.get_injected_args(state, record, registry, config)
        try:
            yield runner.start_call(record, registry.by_name[record.tool_name], injected_args)
            finished_call = yield runner.wait_for_call()
        finally:
            runner.cancel_calls()
        if isinstance(finished_call.error, GraphBubbleUp):
            raise finished_call.error
        commands = []
        if self._node.is_caller and (tool_commands := list_commands(finished_call.result)):
            text, command = merge_commands(tool_commands, record.tool_call_id)
            record = replace(record, ends_run=any(item.goto or item.graph for item in tool_commands))
            finished_call, commands = finished_call._replace(result=text), [command]
        record = self._ended_calls[record.id] = finish_call(
            record, finished_call, self._settings.max_result_size
        )
        yield {"ended_calls": [RunState((), 0, (record,)).to_json()], "commands": commands}

    def _can_start_call(self, state: RunState) -> bool:
        record = None if state.is_finished else find_ready_call(state, self._settings.max_concurrency)
        return record is not None and find_lost_input(state, record) is None

    def _list_batch(self, state: RunState) -> list[CallRecord]:
        """Return the calls to run at once. LangGraph runs a lone node on the thread that invoked it."""
        records, tools = state.list_calls("running"), self._settings.registry.by_name
        bound_records = [record for record in records if tools[record.tool_name].is_thread_bound]
        return bound_records[:1] or records[:_MAX_CALL_NODES]

    def _save_state(self, *, can_start_call: bool) -> Command[Any]:
        """Return the command that checkpoints the state and selects the next nodes."""
        state, nodes = self._state, ["advance"]
        if state.is_finished or (
            is_paused(state, self._settings.max_concurrency) and not self._node.is_caller
        ):
            nodes = []
        elif state.list_calls("running") and not can_start_call:
            nodes = [f"call_{index}" for index in range(len(self._list_batch(state)))]
        return Command(
            update={"owner_id": self._id, "state": state.to_json(), "ended_calls": None}, goto=nodes
        )

    def _request_decisions(self, state: RunState) -> RunState:
        """Interrupt the graph until it is resumed with valid decisions. An invalid one would be replayed."""
        records = state.list_calls("pending")
        calls = [state.to_call(record).model_dump(include={"id", "name", "args"}) for record in records]
        request: dict[str, Any] = {"pending_calls": calls}
        while True:
            decisions = interrupt(request)
            if isinstance(decisions, bool | str):
                decisions = {record.tool_call_id: decisions for record in records}
            try:
                return apply_decisions(state, decisions, self._settings.registry)
            except (DocumentError, InvalidArgumentsError) as error:
                request = {"pending_calls": calls, "error": str(error)}


def _create_model_config(requester: Requester, config: RunnableConfig) -> RunnableConfig:
    """Return the enclosing node's config, so that the graph streams the model's tokens as that node's."""
    if requester.profile.runs_in_process:  # its replies include labels and the answers to yes-or-no checks
        return {**config, "tags": [*config.get("tags", ()), TAG_NOSTREAM]}
    handlers = getattr(config.get("callbacks"), "handlers", ())
    is_streaming = any(hasattr(handler, "tap_output_iter") for handler in handlers)
    return {**config, "configurable": {**config.get("configurable", {}), STREAM_CALLS_KEY: is_streaming}}


def _create_node(create_steps: Callable[..., Steps[None]]) -> RunnableLambda[Any, Any]:
    """Return a node that drives `create_steps(run, checkpoint, config)`, and returns its one output."""

    def run_node(checkpoint: _Checkpoint, config: RunnableConfig) -> Any:
        run: GraphRun = config["configurable"][_RUN_KEY]
        [output] = run.driver.stream(create_steps(run, checkpoint, config))
        return output

    async def arun_node(checkpoint: _Checkpoint, config: RunnableConfig) -> Any:
        run: GraphRun = config["configurable"][_RUN_KEY]
        [output] = [output async for output in run.driver.astream(create_steps(run, checkpoint, config))]
        return output

    return RunnableLambda(run_node, arun_node)


@cache
def _build_graph(call_node_count: int) -> Any:
    builder = StateGraph(_Checkpoint)
    builder.add_node("advance", _create_node(GraphRun.advance_run))
    builder.add_edge(START, "advance")
    for index in range(call_node_count):
        node = _create_node(partial(GraphRun.run_call, index=index))
        builder.add_node(f"call_{index}", node).add_edge(f"call_{index}", "advance")
    return builder.compile(name="Caller")
