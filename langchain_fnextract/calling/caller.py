"""`Caller`, the Runnable that answers a question by calling tools."""

from collections.abc import (
    AsyncIterator,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import aclosing, closing
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from langchain_core.embeddings import Embeddings
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableConfig, ensure_config
from pydantic import WithJsonSchema

from ..concurrency import run_interruptibly
from ..errors import DocumentError, SchemaError, truncate_repr, validate_minimum
from ..models import Driver, Requester, resolve_model
from ..models.choice import Model
from ..prompts import create_calling_strategy, get_default_style
from ..results.outcome import Call, Outcome
from ..results.snapshots import SnapshotRunnable
from ..tools.registry import ToolRegistry
from ..tools.search import ToolIndex
from .decisions import Decisions, Resumption, apply_decisions, create_pause_predicate, load_state
from .examples import Example, build_example_messages
from .runner import CallPredicate, CallRunner
from .state import RunState, replace
from .steps import Run, RunSettings, is_snapshot, run_steps

if TYPE_CHECKING:
    from .graph_node import GraphNode
    from .graph_run import GraphRun

Question = str | Sequence[Any] | BaseMessage | PromptValue | Mapping[str, Any] | Resumption


class Caller(SnapshotRunnable[Question, Outcome]):
    """Lets a model call your functions. Its text is parsed and validated, never evaluated.

    Args:
        tools: Functions, `BaseTool`s and toolkits.
        model: A chat model, a completion LLM, or a name. The default is the embedded model.
        style: "native" where the model supports tools, and otherwise "python", unless you choose.
        instructions: More guidance for the model.
        examples: Pairs of a question and its calls in Python syntax.
        answer: If false, the Python styles stop once a plan has run, which saves a model turn.
        response_format: A schema for the answer, which becomes the outcome's `structured_response`.
        approve: Called before each call, with its final arguments. Only `True` approves. It may be async.
        interrupt_on: Tool names, or a predicate of a call. The run returns before such a call; see `resume`.
        max_rounds: The maximum number of model turns for one question.
        max_repairs: The maximum number of consecutive rounds that may correct a failed call.
        max_concurrency: The maximum number of concurrent calls of one plan, and of model requests.
        max_tools: The maximum number of tools in a request. The model can search for the others.
        embeddings: An embedding model, with which tool search matches meaning as well as keywords.
        max_result_size: The maximum number of characters of each result that the model receives.
        tool_timeout: Seconds for each call, or None for no limit.
        timeout: Seconds for each model request.
        max_retries: The maximum number of retries after a transient failure, such as a rate limit.
    """

    def __init__(
        self,
        tools: Iterable[Any],
        model: Model | str | None = None,
        *,
        style: Literal["native", "python", "raven", "functions"] | None = None,
        instructions: str | None = None,
        examples: Iterable[Example] = (),
        answer: bool = True,
        response_format: Any = None,
        approve: CallPredicate | None = None,
        interrupt_on: Collection[str] | CallPredicate | None = None,
        max_rounds: int = 8,
        max_repairs: int = 2,
        max_concurrency: int = 8,
        max_tools: int | None = None,
        embeddings: Embeddings | None = None,
        max_result_size: int | None = None,
        tool_timeout: float | None = 120.0,
        timeout: float | None = None,
        max_retries: int | None = None,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name != "self"}
        validate_minimum(0, max_repairs=max_repairs, max_retries=max_retries)
        validate_minimum(0.001, tool_timeout=tool_timeout, timeout=timeout)
        validate_minimum(
            1, max_rounds=max_rounds, max_concurrency=max_concurrency, max_result_size=max_result_size
        )
        validate_minimum(3, max_tools=max_tools)
        if answer not in (True, False):
            raise SchemaError(
                f"answer must be True or False, got {truncate_repr(answer)}. "
                "For a typed answer, pass the schema as response_format."
            )
        if approve is not None and not callable(approve):
            raise SchemaError(f"approve must be a function or None, got {truncate_repr(approve)}.")
        self.model = resolve_model(model)
        requester = Requester(
            self.model, max_concurrency=max_concurrency, timeout=timeout, max_retries=max_retries
        )
        self.style = style or get_default_style(requester)
        strategy = create_calling_strategy(self.style, requester)
        registry = ToolRegistry(tools, strategy.assign_names, response_format)
        examples = list(examples)
        self.options: dict[str, Any] = arguments | {
            "tools": registry.tools[:-1] if registry.response_name else registry.tools,
            "model": self.model,
            "examples": examples,
        }
        self._requester = requester
        self._interrupt_on = create_pause_predicate(interrupt_on, registry)
        self._max_tools = max_tools or requester.profile.max_tools
        self._settings = RunSettings(
            registry=registry,
            index=ToolIndex(registry, requester.profile.max_tool_characters, embeddings),
            strategy=strategy,
            instructions=instructions,
            examples=build_example_messages(examples, registry, strategy),
            requires_answer=answer,
            max_rounds=max_rounds,
            max_repairs=max_repairs,
            max_concurrency=max_concurrency,
            max_result_size=max_result_size or requester.profile.max_result_size,
        )

    def with_options(self, **overrides: Any) -> "Caller":
        """Return a copy with some of the constructor's arguments changed."""
        return Caller(**self.options | overrides)

    @property
    def InputType(self) -> Any:
        # LangServe's playground shows a text box only for this form.
        json_schema = {
            "type": ["string", "array"],
            "title": "Question",
            "description": "A question, or a list of messages.",
        }
        return Annotated[str | list[Any] | dict[str, Any], WithJsonSchema(json_schema)]

    @property
    def OutputType(self) -> type[Outcome]:
        return Outcome

    def invoke(self, input: Question, config: RunnableConfig | None = None, **kwargs: Any) -> Outcome:
        graph_state = input if _is_node_input(input, config) else None

        def get_output(question: Question, config: RunnableConfig) -> Any:
            node = _find_node(graph_state, config)
            *_, state = self._create_run(question, config, node).stream_states()
            return self._create_output(state, node)

        return self._call_with_config(cast(Any, get_output), input, config)

    async def ainvoke(self, input: Question, config: RunnableConfig | None = None, **kwargs: Any) -> Outcome:
        graph_state = input if _is_node_input(input, config) else None

        async def get_output(question: Question, config: RunnableConfig) -> Any:
            node = _find_node(graph_state, config)
            *_, state = [state async for state in self._create_run(question, config, node).astream_states()]
            return self._create_output(state, node)

        return await self._acall_with_config(cast(Any, get_output), input, config)

    def stream(
        self, input: Question, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Outcome]:
        """Yield a snapshot as each call starts and ends. The last equals `invoke`'s result."""
        if _is_node_input(input, config):
            yield self.invoke(input, config)
            return

        def iter_snapshots(questions: Iterator[Question], config: RunnableConfig) -> Iterator[Outcome]:
            for question in questions:
                run = self._create_run(question, config, _find_node(None, config))
                with closing(run.stream_states()) as states:
                    for state in states:
                        if is_snapshot(state, self._settings.max_concurrency):
                            yield self._create_output(state, None)

        yield from self._transform_stream_with_config(iter([input]), cast(Any, iter_snapshots), config)

    async def astream(
        self, input: Question, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Outcome]:
        if _is_node_input(input, config):
            yield await self.ainvoke(input, config)
            return

        async def iter_input() -> AsyncIterator[Question]:
            yield input

        async def iter_snapshots(
            questions: AsyncIterator[Question], config: RunnableConfig
        ) -> AsyncIterator[Outcome]:
            async for question in questions:
                run = self._create_run(question, config, _find_node(None, config))
                async with aclosing(run.astream_states()) as states:
                    async for state in states:
                        if is_snapshot(state, self._settings.max_concurrency):
                            yield self._create_output(state, None)

        outcomes = self._atransform_stream_with_config(iter_input(), cast(Any, iter_snapshots), config)
        async for outcome in outcomes:
            yield outcome

    def resume(
        self,
        outcome: Outcome | Mapping[str, Any],
        decisions: Decisions | None = None,
        config: RunnableConfig | None = None,
    ) -> Outcome:
        """Continue an unfinished run, without running its finished calls again.

        Args:
            outcome: A paused outcome, an error's `partial` or a stream's snapshot, or the `to_json()` of one.
            decisions: By the id of a pending call: `True` to run it, `False` or a reason to refuse it, or a
                dict to run it with those arguments. A call without a decision stays pending.
            config: As for `invoke`.
        """
        return self.invoke(self.prepare_resumption(outcome, decisions), config)

    async def aresume(
        self,
        outcome: Outcome | Mapping[str, Any],
        decisions: Decisions | None = None,
        config: RunnableConfig | None = None,
    ) -> Outcome:
        return await self.ainvoke(self.prepare_resumption(outcome, decisions), config)

    def prepare_resumption(
        self, outcome: Outcome | Mapping[str, Any], decisions: Decisions | None = None
    ) -> Resumption:
        """Return the input with which `stream` or `batch` continues a run, as `resume` does."""
        decisions = {} if decisions is None else decisions
        return Resumption(apply_decisions(load_state(outcome), decisions, self._settings.registry))

    def batch(self, inputs: list[Question], config: Any = None, **kwargs: Any) -> list[Outcome]:
        run_batch = partial(super().batch, inputs, config, **kwargs)
        # A single input runs on this thread, as a thread-bound tool needs.
        is_cancellable = self._requester.profile.runs_in_process and len(inputs) > 1
        return run_interruptibly(run_batch) if is_cancellable else run_batch()

    def plan(self, question: Question, config: RunnableConfig | None = None) -> list[Call]:
        """Return the model's validated calls without running them. A question is an `ask_user` call."""
        *_, state = self._create_dry_run(question, config).stream_states()
        return state.list_scheduled_calls()

    async def aplan(self, question: Question, config: RunnableConfig | None = None) -> list[Call]:
        *_, state = [state async for state in self._create_dry_run(question, config).astream_states()]
        return state.list_scheduled_calls()

    def _create_dry_run(self, question: Question, config: RunnableConfig | None) -> "Run | GraphRun":
        if isinstance(question, Resumption):
            raise DocumentError("A resumed run can't be planned. Pass a question.")
        return self._create_run(question, ensure_config(config), None, is_dry_run=True)

    def _create_run(
        self, question: Any, config: RunnableConfig, node: "GraphNode | None", *, is_dry_run: bool = False
    ) -> "Run | GraphRun":
        if isinstance(question, Resumption):
            state = question.take_state()
        else:
            if node and node.is_caller:
                question = question["messages"] if isinstance(question, Mapping) else question.messages
            state = RunState.from_messages(_convert_question(question), self._max_tools)
        settings = replace(self._settings, is_dry_run=is_dry_run)
        runner = CallRunner(self.options["approve"], self._interrupt_on, self.options["tool_timeout"], config)
        if node is None:
            return Run(Driver(self._requester, config), run_steps(state, settings, runner))
        from .graph_run import GraphRun

        return GraphRun(state, settings, runner, self._requester, config, node)

    def _create_output(self, state: RunState, node: "GraphNode | None") -> Any:
        """Return the outcome or, if this caller is a graph's node, the update of the graph's state."""
        values = {}
        if state.response_id is not None:
            record = state.calls[state.response_id]
            tool = self._settings.registry.by_name[record.tool_name]
            is_lost = record.is_result_lost
            values["structured_response"] = (
                tool.validate_args(record.args).typed_value if is_lost else record.result
            )
        return node.build_update(state, values) if node and node.is_caller else state.to_outcome(**values)


def _is_in_graph(config: RunnableConfig | None) -> bool:
    return config is not None and "langgraph_node" in (config.get("metadata") or ())


def _is_node_input(input: Any, config: RunnableConfig | None) -> bool:
    """Return whether `input` and `config` are a graph's state and config, as LangGraph passes a node."""
    if not _is_in_graph(config) or isinstance(input, PromptValue):
        return False
    return "messages" in input if isinstance(input, Mapping) else hasattr(input, "messages")


def _find_node(graph_state: Any, config: RunnableConfig) -> "GraphNode | None":
    """Return the LangGraph node that is running, if any. LangGraph is imported only then."""
    if not _is_in_graph(config):
        return None
    from .graph_node import GraphNode

    return GraphNode(graph_state, config)


def _convert_question(question: Any) -> list[BaseMessage]:
    """Return a `Caller`'s input as messages, or raise `DocumentError`."""
    if isinstance(question, Mapping) and question.keys() == {"messages"}:
        question = question["messages"]
    if isinstance(question, str | BaseMessage):
        question = [question]
    hint = "Pass a question, or a list of messages that ends with the user's."
    if not isinstance(question, list | tuple | PromptValue):
        raise DocumentError(f"The input is {truncate_repr(question)}. {hint}")
    try:
        messages = convert_to_messages(question)
    except (ValueError, NotImplementedError, TypeError, KeyError) as error:
        raise DocumentError(
            f"Can't read {truncate_repr(question)} as messages: {str(error).splitlines()[0]} {hint}"
        ) from error
    if _is_empty_question(messages):
        raise DocumentError(f"The question is empty. {hint}")
    return messages


def _is_empty_question(messages: Sequence[BaseMessage]) -> bool:
    turns = [message for message in messages if not isinstance(message, SystemMessage)]
    return not turns or (isinstance(turns[-1], HumanMessage) and not str(turns[-1].content).strip())
