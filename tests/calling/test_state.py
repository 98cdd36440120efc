"""A run continued from the JSON of a stream's snapshot or an error's partial outcome."""

import json
import threading
from collections import Counter
from decimal import Decimal
from pathlib import PurePath

import pytest

from langchain_fnextract import Caller, as_tool
from langchain_fnextract.errors import FnExtractError, ModelError, ToolError, is_serving
from tests.server import calls, error, says

TAGGED_DICT = {"$type": "reference", "call_id": 0, "path": []}
# The replies of each scenario, in order. The server gives the same `call_0` id in every round.
SCENARIOS = {
    "native repair": (
        {"style": "native"},
        [
            calls(("add", {"a": 1, "b": 2}), ("add", {"a": 1}), ("fail", {"value": 1})),
            calls(("add", {"a": 1, "b": 2}), ("add", {"a": 13, "b": 0}), ("echo", {"value": TAGGED_DICT})),
            says("Three."),
        ],
    ),
    "plan repair": (
        {"style": "python"},
        [
            says("x = add(1, 2)\nadd(x)"),
            says('x = add(1, 2)\nrow = echo({"n": [x]})\necho(fail(row))'),
            says(f'y = add(1, 2)\npay(12.50, note=row["n"][0])\necho([y, {TAGGED_DICT}])'),
            says("Paid."),
        ],
    ),
    "question": ({"style": "raven"}, [says("Call: x = add(1, 2)"), says('Call: ask_user("Add what?")')]),
    "no answer": ({"style": "python", "answer": False}, [says("add(add(1, 2), add(3, 4))")]),
    "search": (
        {"style": "native", "max_tools": 3},
        [calls(("search_tools", {"query": "echo"})), calls(("echo", {"value": 1})), says("One.")],
    ),
    "max_repairs": ({"style": "native"}, [calls(("fail", {"value": 1})), *[calls(("sail", {}))] * 2]),
    "max_rounds": ({"style": "native", "max_rounds": 2}, [calls(("add", {"a": 1, "b": 2}))] * 2),
}


@pytest.fixture
def executed():
    """The name of each tool that has run."""
    return []


@pytest.fixture
def tools(executed):
    def add(a: int, b: int):
        executed.append("add")
        return a + b

    def echo(value):
        executed.append("echo")
        return value

    def fail(value):
        executed.append("fail")
        raise ValueError("boom")

    def pay(amount: Decimal, note: int):
        executed.append("pay")
        return f"{amount} for {note}"

    def get_path():
        executed.append("get_path")
        return PurePath("a.txt")

    return [add, echo, fail, pay, get_path]


def round_trip(outcome):
    return json.loads(json.dumps(outcome.to_json(), allow_nan=False))


def collect_snapshots(caller, question):
    """Return the stream's snapshots, and its last outcome or error as JSON."""
    snapshots = []
    try:
        snapshots.extend(caller.stream(question))
    except FnExtractError as raised:
        return snapshots, [type(raised), str(raised), raised.partial.to_json() | {"state": None}]
    return snapshots[:-1], snapshots[-1].to_json()


def approve_running_calls(snapshot):
    return {call.id: True for call in snapshot.calls if call.status == "running"}


def count_ended_calls(outcome):
    return Counter(call.name for call in outcome.calls if call.status in ("done", "failed"))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_run_resumed_from_any_snapshot_has_same_outcome_and_repeats_no_finished_call(
    server, llm, tools, executed, scenario
):
    options, replies = SCENARIOS[scenario]
    options = {"max_concurrency": 1, "approve": lambda call: call.args.get("a") != 13, **options}
    server.script(*replies)
    snapshots, expected = collect_snapshots(Caller(tools, llm, **options), "Go.")
    expected_requests, expected_counts = list(server.requests), Counter(executed)
    assert snapshots
    assert len(expected_requests) == len(replies)

    for snapshot in snapshots:
        executed.clear()
        server.requests.clear()
        server.script(*replies[snapshot.usage.requests :])
        caller = Caller(tools, llm, **options)
        resumption = caller.prepare_resumption(round_trip(snapshot), approve_running_calls(snapshot))
        assert collect_snapshots(caller, resumption)[1] == expected
        assert server.requests == expected_requests[snapshot.usage.requests :]
        assert Counter(executed) == expected_counts - count_ended_calls(snapshot)


def test_calls_that_were_running_become_pending(server, llm, tools, executed):
    server.script(says("add(add(1, 2), add(3, 4))\necho(5)"))
    caller = Caller(tools, llm, style="python", answer=False)
    first_snapshot, *_ = caller.stream("Go.")
    executed.clear()
    paused = caller.resume(round_trip(first_snapshot))
    assert ([call.name for call in paused.pending_calls], executed) == (["add", "add", "echo"], [])
    assert "may have taken effect" in paused.pending_calls[0].error
    outcome = caller.resume(paused, {call.id: True for call in paused.pending_calls})
    assert sorted(call.result for call in outcome.calls) == [3, 5, 7, 10]


def test_resumed_run_does_not_repeat_timed_out_call(server, llm):
    release, approved = threading.Event(), []

    def approve(call):
        approved.append(call.name)
        return True

    caller = Caller([as_tool(lambda: release.wait(), name="hang")], llm, tool_timeout=0.05, approve=approve)
    server.script(calls(("hang", {})), error(401), calls(("hang", {})), says("It timed out."))
    with pytest.raises(ModelError) as raised:
        caller.invoke("Go.")
    outcome = caller.resume(round_trip(raised.value.partial))
    release.set()
    assert (outcome.answer, approved) == ("It timed out.", ["hang"])


def test_resumed_run_keeps_tool_limit_after_context_overflow(server, llm, tools):
    server.script(error(400, "Too long.", "context_length_exceeded"), error(401), says("Done."))
    caller = Caller(tools, llm)
    with pytest.raises(ModelError) as raised:
        caller.invoke("Go.")
    caller.resume(round_trip(raised.value.partial))
    assert [len(request.tool_names) for request in server.requests] == [6, 4, 4]


def test_plan_variables_of_resumed_run_persist_after_ask_user(server, llm, tools, executed):
    server.script(*map(says, ["x = add(1, 2)", 'ask_user("Add what?")', "add(x, 4)", "Seven."]))
    caller = Caller(tools, llm, style="python")
    snapshot = next(snapshot for snapshot in caller.stream("Go.") if count_ended_calls(snapshot))
    messages = caller.resume(round_trip(snapshot)).messages
    assert [call.result for call in caller.invoke([*messages, "4"]).calls] == [7]
    assert executed == ["add", "add"]


@pytest.mark.parametrize("plan", ["echo(get_path())", "path = get_path()\npay(1, 2)\necho(path)"])
def test_non_json_result_is_an_error_to_use_only_after_serialization(server, llm, tools, executed, plan):
    server.script(says(plan))
    name = "pay" if "pay" in plan else "echo"
    caller = Caller(tools, llm, style="python", answer=False, interrupt_on=name, max_concurrency=1)
    paused = caller.invoke("Go.")
    decisions = {paused.pending_calls[0].id: True}
    with pytest.raises(ToolError, match="echo needs the result of get_path, which is not a JSON value"):
        caller.resume(round_trip(paused), decisions)
    assert "echo" not in executed
    assert caller.resume(paused, decisions).calls[-1].result == PurePath("a.txt")
    assert executed.count("get_path") == 1


def test_serialized_state_omits_exception_text_that_error_withholds(server, llm, tools):
    server.script(calls(("fail", {"value": 1}), ("echo", {"value": 1})))
    token = is_serving.set(True)
    try:
        paused = Caller(tools, llm, interrupt_on=["echo"]).invoke("Go.")
    finally:
        is_serving.reset(token)
    assert paused.calls[0].status == "failed"
    assert "boom" not in json.dumps(paused.to_json())
