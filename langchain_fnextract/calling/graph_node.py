"""The enclosing LangGraph node: its state as tools see it, their commands, and the update that it returns."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any, get_args, get_origin
from uuid import UUID

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BaseChannel, LastValue
from langgraph.checkpoint.serde.types import RESUME
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.runtime import get_runtime
from langgraph.types import Command
from pydantic import BaseModel

from ..models import Effect
from ..tools.function_tool import FunctionTool
from ..tools.registry import ToolRegistry
from .state import CallRecord, RunState, remove_live_variables


class GraphNode:
    """The node in which a run takes place. `state` is None if the node's own function invokes the caller."""

    def __init__(self, state: Any, config: RunnableConfig) -> None:
        self._state, self._config, self._runtime = state, config, get_runtime()
        self.is_caller = state is not None
        self.has_checkpointer = bool(config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER))
        self.commands: list[dict[str, Any]] = []
        """The `update` pairs and `goto` of each `Command` that a tool has returned."""

    def get_injected_args(
        self, state: RunState, record: CallRecord, registry: ToolRegistry, config: RunnableConfig
    ) -> dict[str, Any]:
        """Return the arguments that LangGraph's `ToolNode` would inject into the call in `record`."""
        tool: FunctionTool = registry.by_name[record.tool_name].tool
        if not tool.injected_hints:
            return {}
        runtime: ToolRuntime[Any, Any] = ToolRuntime(
            state=self._build_tool_state(state),
            context=self._runtime.context,
            config=config,
            stream_writer=self._runtime.stream_writer,
            tool_call_id=record.tool_call_id,
            store=self._runtime.store,
            tools=list(registry.tools),
            execution_info=self._runtime.execution_info,
            server_info=self._runtime.server_info,
        )
        return {
            name: value
            for name, hint in tool.injected_hints.items()
            for value in _iter_injected_values(name, hint, runtime)
        }

    def build_update(self, state: RunState, values: Mapping[str, Any]) -> Any:
        """Return the node's output: the messages, `values` and the tools' commands."""
        messages = list(map(remove_live_variables, state.messages))
        if not self.commands:
            return {"messages": messages, **values}
        # Only a reducer accepts several writes in one step. Otherwise the last one wins.
        channels, pairs, last_values = self._get_channels(), [], {}
        for key, value in self._list_writes():
            if isinstance(channels.get(key), LastValue) and key != "messages":
                last_values[key] = value
            elif key == "messages":
                known_ids = {message.id for message in state.messages if message.id}
                messages += [message for message in value if message.id not in known_ids]
            else:
                pairs.append((key, value))
        pairs += (last_values | {"messages": messages, **values}).items()
        return Command(update=pairs, goto=[target for command in self.commands for target in command["goto"]])

    def erase_resume_value(self) -> Effect:
        """Return the effect that erases the stored copy of `Command(resume=value)`, which the graph has read.

        LangGraph keeps it until the node ends. After a crash, an error or `invoke(None)`, it would answer
        the node's next interrupt too, and so approve a call that nobody has seen.
        """
        configurable = self._config["configurable"]
        root_namespace = min(configurable["checkpoint_map"], key=len)
        root_checkpoint = {
            "thread_id": configurable["thread_id"],
            "checkpoint_ns": root_namespace,
            "checkpoint_id": configurable["checkpoint_map"][root_namespace],
        }
        arguments = ({"configurable": root_checkpoint}, [(RESUME, None)], str(UUID(int=0)))
        saver = configurable[CONFIG_KEY_CHECKPOINTER]
        return Effect(partial(saver.put_writes, *arguments), partial(saver.aput_writes, *arguments))

    def _list_writes(self) -> list[tuple[str, Any]]:
        return [(key, value) for command in self.commands for key, value in command["update"]]

    def _get_channels(self) -> Mapping[str, BaseChannel[Any, Any, Any]]:
        """Return the graph's channels. LangGraph has no public way to find a state key's reducer."""
        arguments = self._config["configurable"]["__pregel_read"].args
        return next(argument for argument in arguments if isinstance(argument, Mapping))

    def _build_tool_state(self, state: RunState) -> Any:
        """Return the graph's state with the run's messages, and the commands so far applied."""
        values: dict[str, Any] = {}
        channels: dict[str, BaseChannel[Any, Any, Any]] = {}
        for key, value in self._list_writes():
            if key != "messages" and (channel := channels.get(key) or self._get_channels().get(key)):
                if key not in channels:  # a reducer may mutate its value
                    channel = channels[key] = channel.from_checkpoint(copy.deepcopy(channel.checkpoint()))
                channel.update([copy.deepcopy(value)])
                values[key] = channel.get()
        values["messages"] = [*state.messages, *([state.plan.message] if state.plan else [])]
        if self._state is None or isinstance(self._state, Mapping):
            return {**(self._state or {}), **values}
        graph_state = copy.copy(self._state)
        vars(graph_state).update(values)
        return graph_state


def list_commands(result: Any) -> list[Command[Any]]:
    """Return the commands in a tool's `result`, which may be one, or a list of commands and messages."""
    items = result if isinstance(result, list) else [result]
    if not any(isinstance(item, Command) for item in items):
        return []
    return [item if isinstance(item, Command) else Command(update={"messages": item}) for item in items]


def merge_commands(commands: Sequence[Command[Any]], call_id: str) -> tuple[str, dict[str, Any]]:
    """Return the text of the call's own `ToolMessage` in `commands`, and their other writes and targets."""
    state_updates: list[tuple[str, Any]] = []
    messages: list[BaseMessage] = []
    targets: list[Any] = []
    for command in commands:
        targets += command.goto if isinstance(command.goto, list | tuple) else [command.goto]
        for key, value in _list_update_pairs(command.update):
            if key == "messages":
                messages += convert_to_messages(value if isinstance(value, list) else [value])
            else:
                state_updates.append((key, value))
    texts = [str(message.text) for message in messages if _is_result_message(message, call_id)]
    # A handoff repeats the state's messages, whose calls the run itself records.
    messages = [
        message
        for message in messages
        if not (isinstance(message, ToolMessage) or getattr(message, "tool_calls", None))
    ]
    return texts[-1] if texts else "Done.", {
        "update": [*state_updates, ("messages", messages)],
        "goto": targets,
    }


def _list_update_pairs(update: Any) -> list[tuple[str, Any]]:
    """Return the writes of a `Command.update`, which is a dict, a list of pairs or a state object."""
    if isinstance(update, BaseModel):
        return [(key, value) for key, value in update if value is not None or key in update.model_fields_set]
    if is_dataclass(update):
        return [(field.name, getattr(update, field.name)) for field in fields(update)]
    return list(update.items() if isinstance(update, Mapping) else update or ())


def _is_result_message(message: BaseMessage, call_id: str) -> bool:
    return isinstance(message, ToolMessage) and message.tool_call_id == call_id


def _iter_injected_values(name: str, hint: Any, runtime: ToolRuntime[Any, Any]) -> Iterator[Any]:
    """Yield the value for the injected parameter `name`, if the graph has one."""
    if name == "runtime" or (get_origin(hint) or hint) is ToolRuntime:
        yield runtime
    elif hint is InjectedStore or isinstance(hint, InjectedStore):
        if runtime.store is not None:
            yield runtime.store
    elif hint is InjectedState or isinstance(hint, InjectedState):
        key = getattr(hint, "field", None)
        values = runtime.state if isinstance(runtime.state, Mapping) else vars(runtime.state)
        if key is None:
            yield runtime.state
        elif key in values:
            yield values[key]
    else:
        for argument in get_args(hint):  # Annotated or Optional
            yield from _iter_injected_values(name, argument, runtime)
