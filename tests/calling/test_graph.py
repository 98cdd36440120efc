"""A `Caller` in a LangGraph graph, with a SQLite checkpointer that is reopened for each invocation."""

import operator
import sqlite3
import threading
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.messages import AIMessageChunk, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from langchain_fnextract import Caller, as_tool
from langchain_fnextract.errors import DocumentError, ModelError, ReplyError, ToolError
from tests.server import calls, error, says

CONFIG = {"configurable": {"thread_id": "1"}}
INPUT = {"messages": [("user", "Go.")], "city": "Oban", "question": "unchanged", "total": 1}


class Report(BaseModel):
    total: int


class State(MessagesState):
    city: str
    question: str
    total: Annotated[int, operator.add]
    structured_response: Report


@dataclass
class Invoice:
    total: int


def create_builder(node, schema=State):
    return StateGraph(schema).add_node("caller", node).add_edge(START, "caller")


def get_interrupt(output):
    [pending] = output["__interrupt__"]
    return pending.value


@pytest.fixture
def run_graph(tmp_path):
    def run_graph(node, input=INPUT, **options):
        with SqliteSaver.from_conn_string(str(tmp_path / "graph.sqlite")) as saver:
            return create_builder(node).compile(saver).invoke(input, CONFIG, **options)

    return run_graph


@pytest.fixture
def executed():
    return []


@pytest.fixture
def tools(executed):
    def log(text: str):
        executed.append(text)

    def pay(amount: int):
        executed.append(amount)
        return amount + 1

    def confirm(text: str):
        reply = interrupt(text)
        executed.append((text, reply))
        return reply

    def get_invoice():
        executed.append("invoice")
        return Invoice(7)

    return [log, pay, confirm, get_invoice]


def approve_payment(call):
    return call.name != "pay" or interrupt(call.args)


def test_node_changes_only_messages(server, llm, tools, run_graph):
    server.script(calls(("log", {"text": "a"})), says("Done."))
    output = run_graph(Caller(tools, llm))
    assert [message.type for message in output["messages"]] == ["human", "ai", "tool", "ai"]
    assert output | {"messages": None} == INPUT | {"messages": None}


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_interrupt_in_approver_repeats_no_call_or_request(
    server, llm, tools, executed, run_graph, is_wrapped
):
    caller = Caller(tools, llm, approve=approve_payment)

    def invoke_caller(state):
        return {"messages": caller.invoke(state["messages"]).messages}

    node = invoke_caller if is_wrapped else caller
    server.script(
        calls(("log", {"text": "a"}), ("pay", {"amount": 10}), ("pay", {"amount": 20})), says("Done.")
    )
    assert (get_interrupt(run_graph(node)), executed) == ({"amount": 10}, ["a"])
    assert (get_interrupt(run_graph(node, Command(resume=True))), executed) == ({"amount": 20}, ["a", 10])
    assert (get_interrupt(run_graph(node, None)), executed) == ({"amount": 20}, ["a", 10])
    assert run_graph(node, Command(resume="no"))["messages"][-1].text == "Done."
    assert (executed, len(server.requests)) == (["a", 10], 2)


def test_each_interrupt_in_a_tool_gets_its_own_value(server, llm, tools, executed, run_graph):
    caller = Caller(tools, llm, style="python")
    server.script(says('log("a")\nconfirm(confirm("first"))'), says("Done."))
    assert get_interrupt(run_graph(caller)) == "first"
    assert get_interrupt(run_graph(caller, Command(resume="second"))) == "second"
    assert run_graph(caller, Command(resume="third"))["messages"][-1].text == "Done."
    assert executed == ["a", ("first", "second"), ("second", "third")]


async def test_concurrent_interrupts_resume_by_id_in_async_graph(server, llm, tools, executed, tmp_path):
    server.script(
        calls(("confirm", {"text": "x"}), ("log", {"text": "a"}), ("confirm", {"text": "y"})), says("Ok.")
    )
    async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "graph.sqlite")) as saver:
        graph = create_builder(Caller(tools, llm)).compile(saver)
        interrupts = (await graph.ainvoke(INPUT, CONFIG))["__interrupt__"]
        output = await graph.ainvoke(Command(resume={item.id: item.value * 2 for item in interrupts}), CONFIG)
    assert [message.text for message in output["messages"][2:]] == ["xx", "null", "yy", "Ok."]
    assert executed.count("a") == 1


def test_pending_call_is_an_interrupt_that_repeats_after_invalid_decision(
    server, llm, tools, executed, run_graph
):
    caller = Caller(tools, llm, interrupt_on=["pay"])
    server.script(calls(("pay", {"amount": 10})), says("Done."))
    request = get_interrupt(run_graph(caller))
    assert request == {"pending_calls": [{"id": "call_0", "name": "pay", "args": {"amount": 10}}]}
    assert "amount" in get_interrupt(run_graph(caller, Command(resume={"call_0": {"amount": "x"}})))["error"]
    run_graph(caller, Command(resume={"call_0": {"amount": 5}}))
    assert executed == [5]


def test_ten_call_plan_interrupted_at_each_call_runs_each_once(server, llm, tools, executed, run_graph):
    caller = Caller(tools, llm, style="python", interrupt_on=["pay"])
    server.script(says("x = pay(0)\n" + "x = pay(x)\n" * 9), says("Done."))
    output = run_graph(caller)
    for index in range(10):
        [call] = get_interrupt(output)["pending_calls"]
        assert (call["args"], executed) == ({"amount": index}, list(range(index)))
        output = run_graph(caller, Command(resume=True))
    assert (output["messages"][-1].text, executed) == ("Done.", list(range(10)))


async def test_approval_before_model_failure_does_not_approve_later_call(
    server, llm, tools, executed, tmp_path
):
    server.script(calls(("pay", {"amount": 10})), error(401), calls(("pay", {"amount": 20})))
    async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "graph.sqlite")) as saver:
        graph = create_builder(Caller(tools, llm, interrupt_on=["pay"])).compile(saver)
        await graph.ainvoke(INPUT, CONFIG)
        with pytest.raises(ModelError):
            await graph.ainvoke(Command(resume=True), CONFIG)
        [call] = get_interrupt(await graph.ainvoke(None, CONFIG))["pending_calls"]
    assert (call["args"], executed) == ({"amount": 20}, [10])


def test_loop_is_interrupted_once_for_all_of_its_calls(server, llm, tools, executed, run_graph):
    caller = Caller(tools, llm, style="python", interrupt_on=["pay"])
    server.script(says("[pay(amount * 2) for amount in [1, 2]]"), says("Done."))
    first_call, second_call = get_interrupt(run_graph(caller))["pending_calls"]
    run_graph(caller, Command(resume={first_call["id"]: False, second_call["id"]: True}))
    assert executed == [4]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_reply_to_earlier_interrupt_of_node_approves_no_call(
    server, llm, tools, executed, run_graph, durability
):
    def invoke_caller(state):
        interrupt("Start?")
        return {"city": Caller(tools, llm, approve=approve_payment).invoke("Pay.").answer}

    server.script(calls(("pay", {"amount": 10})))
    for input in (INPUT, Command(resume=True), None):
        output = run_graph(invoke_caller, input, durability=durability)
    assert (get_interrupt(output), executed) == ({"amount": 10}, [])


def test_graph_continues_after_model_failure(server, llm, tools, executed, run_graph):
    server.script(calls(("pay", {"amount": 10})), error(401), says("Done."))
    with pytest.raises(ModelError):
        run_graph(Caller(tools, llm))
    assert (run_graph(Caller(tools, llm), None)["messages"][-1].text, executed) == ("Done.", [10])


def test_non_json_result_is_lost_only_to_calls_prepared_after_interrupt(
    server, llm, tools, executed, run_graph
):
    caller = Caller(tools, llm, style="python", approve=approve_payment)
    server.script(says("invoice = get_invoice()\npay(invoice.total)"), says("pay(invoice.total)"))
    run_graph(caller)
    with pytest.raises(ToolError, match="pay needs the result of get_invoice"):
        run_graph(caller, Command(resume=True))
    assert executed == ["invoice", 7]


def test_checkpoint_of_another_question_is_rejected(server, llm, tools, run_graph):
    caller, questions = Caller(tools, llm), iter(["First.", "Second."])
    server.script(calls(("confirm", {"text": "x"})))

    def invoke_caller(state):
        return {"city": caller.invoke(next(questions)).answer}

    run_graph(invoke_caller)
    with pytest.raises(DocumentError, match="another question"):
        run_graph(invoke_caller, Command(resume="y"))


def test_node_function_that_is_rerun_gets_finished_outcome_from_checkpoint(
    server, llm, tools, executed, run_graph
):
    caller = Caller(tools, llm, response_format=Report)
    server.script(calls(("pay", {"amount": 1})), calls(("Report", {"total": 2})))

    def invoke_caller(state):
        report = caller.invoke("Pay.").structured_response
        return {"city": f"{interrupt('Which city?')} {report.total}"}

    run_graph(invoke_caller)
    assert (run_graph(invoke_caller, Command(resume="Oslo"))["city"], executed) == ("Oslo 2", [1])


@pytest.mark.parametrize("convert", [as_tool, tool])
def test_tools_read_runtime_and_update_state(server, llm, run_graph, convert):
    def move(city: str, runtime: ToolRuntime):
        """Move to a city."""
        message = ToolMessage(
            f"Left {runtime.state['city']} as {runtime.context}.", tool_call_id=runtime.tool_call_id
        )
        return Command(update={"city": city, "total": 2, "messages": [message]})

    def get_total(total: Annotated[int, InjectedState("total")]):
        """Return the total."""
        return total

    server.script(
        *[calls(("move", {"city": city})) for city in ("Oslo", "Vigo")], calls(("get_total", {})), says("Ok.")
    )
    output = run_graph(Caller([convert(move), convert(get_total)], llm), context="Ada")
    assert (output["city"], output["total"]) == ("Vigo", 5)
    assert [message.text for message in output["messages"] if message.type == "tool"] == [
        "Left Oban as Ada.",
        "Left Oslo as Ada.",
        "5",
    ]


@pytest.mark.parametrize(
    "result",
    [
        Command(update=[("total", 2), ("total", 3)]),
        Command(update=Invoice(5)),
        Command(update=Report(total=5)),
        [Command(update={"total": 2}), Command(update={"total": 3}), ToolMessage("", tool_call_id="call_0")],
    ],
    ids=["pairs", "dataclass", "model", "list"],
)
def test_each_form_of_command_updates_state(server, llm, run_graph, result):
    server.script(calls(("add", {})), says("Done."))
    assert run_graph(Caller([as_tool(lambda: result, name="add")], llm))["total"] == 6


def test_command_survives_interrupt(server, llm, tools, run_graph):
    caller = Caller([*tools, as_tool(lambda: Command(update={"total": 2}), name="add")], llm)
    server.script(calls(("add", {})), calls(("confirm", {"text": "x"})), says("Done."))
    run_graph(caller)
    assert run_graph(caller, Command(resume="y"))["total"] == 3


def test_command_with_goto_hands_off_in_graph_with_pydantic_state(server, llm):
    class ModelState(BaseModel):
        messages: Annotated[list, add_messages]
        city: str = "Oban"

    def transfer(runtime: ToolRuntime):
        return Command(goto="other", graph=Command.PARENT, update={"city": runtime.state.city * 2})

    builder = create_builder(Caller([transfer], llm), ModelState)
    builder.add_node("other", lambda state: {"messages": [("ai", state.city)]})
    server.script(calls(("transfer", {})))
    assert builder.compile().invoke({"messages": ["Go."]})["messages"][-1].text == "ObanOban"


def test_return_direct_ends_run(server, llm, run_graph):
    server.script(calls(("greet", {})))
    output = run_graph(Caller([as_tool(lambda: "Hello.", name="greet", return_direct=True)], llm))
    assert (output["messages"][-1].text, len(server.requests)) == ("Hello.", 1)


def test_structured_response_is_a_state_key(server, llm, tools, run_graph):
    server.script(calls(("Report", {"total": 2})))
    assert run_graph(Caller(tools, llm, response_format=Report))["structured_response"] == Report(total=2)


@pytest.mark.parametrize(
    ("style", "reply"), [("native", calls(("pay", {"amount": 1}))), ("python", says("x = pay(1)"))]
)
async def test_answer_streams_once_as_tokens_of_node(server, llm, tools, executed, style, reply):
    graph = create_builder(Caller(tools, llm, style=style)).compile()
    server.script(reply, says("Paid."), reply, says("Paid."))
    sync_events = list(graph.stream(INPUT, stream_mode="messages"))
    for events in (sync_events, [event async for event in graph.astream(INPUT, stream_mode="messages")]):
        answers = [
            (type(item), metadata["langgraph_node"]) for item, metadata in events if item.text == "Paid."
        ]
        assert answers == [(AIMessageChunk, "caller")]
    assert executed == [1, 1]


@pytest.mark.parametrize("finish_reason", ["length", "tool_calls", None])
def test_streamed_call_that_is_cut_off_never_runs(server, llm, tools, executed, finish_reason):
    server.script(calls(("pay", '{"amount": 1'), finish_reason=finish_reason))
    graph = create_builder(Caller(tools, llm, max_repairs=0)).compile()
    with pytest.raises((ReplyError, ModelError)):
        list(graph.stream(INPUT, stream_mode="messages"))
    assert (server.requests[0]["stream"], executed) == (True, [])


async def test_event_stream_updates_state_once(server, llm, tools):
    server.script(calls(("pay", {"amount": 1})), says("Paid."))
    events = [event async for event in create_builder(Caller(tools, llm)).compile().astream_events(INPUT)]
    assert len(events[-1]["data"]["output"]["messages"]) == 4


def test_plan_variables_survive_checkpoint(server, llm, tools, executed, run_graph):
    caller = Caller(tools, llm, style="python")
    server.script(*map(says, ["x = pay(1)", "Paid.", "pay(x)", "Paid again."]))
    run_graph(caller)
    run_graph(caller, {"messages": ["Again."]})
    assert executed == [1, 2]


def test_calls_run_concurrently_except_thread_bound_ones(server, llm):
    barrier, connection = threading.Barrier(2, timeout=30), sqlite3.connect(":memory:")
    tools = [
        as_tool(lambda: barrier.wait(), name="wait"),
        as_tool(lambda: connection.execute("SELECT 7").fetchone()[0], name="query"),
    ]
    server.script(calls(("wait", {}), ("query", {}), ("wait", {})), says("Done."))
    output = create_builder(Caller(tools, llm)).compile().invoke(INPUT)
    connection.close()
    assert sorted(message.text for message in output["messages"][2:5]) == ["0", "1", "7"]
