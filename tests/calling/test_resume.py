"""`interrupt_on`, `pending_calls` and `resume`."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

import pytest

from langchain_fnextract import Caller, as_tool
from langchain_fnextract.errors import DocumentError, InvalidArgumentsError, ModelError, SchemaError
from tests.server import calls, error, says

RESUME_SCRIPT = """
import json, sys
from langchain_openai import ChatOpenAI
from langchain_fnextract import Caller

def log(text: str):
    raise SystemExit("log ran again")

def pay(amount: int):
    return f"paid {amount}"

caller = Caller([log, pay], ChatOpenAI(model="m", base_url=sys.argv[1], api_key="k"), interrupt_on=["pay"])
paused = json.load(sys.stdin)
print(json.dumps(caller.resume(paused, {paused["pending_calls"][0]["id"]: True}).to_json()))
"""


@pytest.fixture
def executed():
    return []


@pytest.fixture
def caller(llm, executed):
    def log(text: str):
        executed.append(text)

    def pay(amount: int):
        executed.append(amount)
        return amount + 1

    return Caller([log, pay], llm, interrupt_on=["pay"])


@pytest.fixture
def paused(server, caller):
    server.script(calls(("log", {"text": "a"}), ("pay", {"amount": "10"})))
    return caller.invoke("Go.")


def test_run_returns_before_call_with_its_final_arguments(paused, executed):
    assert [(call.id, call.name, call.args) for call in paused.pending_calls] == [
        ("call_1", "pay", {"amount": 10})
    ]
    assert (paused.answer, executed) == (None, ["a"])


@pytest.mark.parametrize(
    ("decision", "payments", "result_text"),
    [
        (True, [10], "11"),
        (False, [], "the user refused"),
        ("Too much.", [], "Reason: Too much."),
        ("", [], "the user refused"),
        ({"amount": "5"}, [5], "6\n(The user changed the call to pay(amount=5).)"),
    ],
)
async def test_decision_determines_what_runs(
    server, caller, paused, executed, decision, payments, result_text
):
    server.script(says("Done."))
    paused.pending_calls[0].args["amount"] = 999
    outcome = await caller.aresume(paused, {"call_1": decision})
    assert (outcome.answer, outcome.pending_calls, outcome.state) == ("Done.", [], None)
    assert (executed, outcome.usage.requests) == (["a", *payments], 2)
    assert result_text in server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("decisions", "error_class"),
    [
        ({"call_0": True}, DocumentError),
        ({"call_1": 1}, DocumentError),
        ({"call_1": None}, DocumentError),
        (True, DocumentError),
        ({"call_1": {"amount": "much"}}, InvalidArgumentsError),
    ],
)
def test_invalid_decision_runs_nothing(caller, paused, executed, decisions, error_class):
    with pytest.raises(error_class):
        caller.resume(paused, decisions)
    assert executed == ["a"]


def test_resume_rejects_missing_state_invalid_state_and_missing_tool(caller, paused, llm):
    for state in (None, {"calls": 1}):
        with pytest.raises(DocumentError, match="run state"):
            caller.resume(paused.to_json() | {"state": state})
    with pytest.raises(SchemaError, match="needs the tool 'pay'"):
        Caller([as_tool(lambda: 1, name="other")], llm).resume(paused, {"call_1": True})


@pytest.mark.parametrize("interrupt_on", [["pya"], {"pay": False}, True, iter(["pay"])])
def test_interrupt_on_is_validated(caller, interrupt_on):
    with pytest.raises(SchemaError, match="interrupt_on"):
        caller.with_options(interrupt_on=interrupt_on)


def test_approval_does_not_extend_to_later_call_with_same_id(server, caller, paused, executed):
    server.script(calls(("log", {"text": "b"}), ("pay", {"amount": 20})))
    outcome = caller.resume(paused, {"call_1": True})
    assert ([call.args for call in outcome.pending_calls], executed) == ([{"amount": 20}], ["a", 10, "b"])


def test_predicate_selects_calls_and_undecided_call_stays_pending(server, caller, executed):
    async def is_large(call):
        return call.args["amount"] > 1

    caller = caller.with_options(interrupt_on=is_large)
    server.script(calls(*[("pay", {"amount": amount}) for amount in (1, 2, 3)]))
    outcome = caller.resume(caller.invoke("Go."), {"call_2": True})
    assert ([call.id for call in outcome.pending_calls], executed) == (["call_1"], [1, 3])


def test_approve_still_checks_edited_arguments(server, caller, paused, executed):
    server.script(says("Refused."))
    caller = caller.with_options(approve=lambda call: call.args["amount"] < 100)
    assert caller.resume(paused, {"call_1": {"amount": 500}}).calls[-1].status == "refused"
    assert executed == ["a"]


def test_model_failure_after_approved_call_is_resumable(server, caller, paused, executed):
    server.script(error(401), says("Done."))
    with pytest.raises(ModelError) as raised:
        caller.resume(paused, {"call_1": True})
    assert (caller.resume(raised.value.partial.to_json()).answer, executed) == ("Done.", ["a", 10])


def test_field_of_non_json_result_survives_as_pending_argument(server, caller, executed):
    @dataclass
    class Invoice:
        total: int

    tools = [*caller.options["tools"], as_tool(lambda: Invoice(7), name="get_invoice")]
    caller = caller.with_options(tools=tools, style="python", answer=False)
    server.script(says("pay(get_invoice().total)"))
    paused = caller.invoke("Go.")
    caller.resume(paused.to_json(), {paused.pending_calls[0].id: True})
    assert executed == [7]


@pytest.mark.parametrize(
    ("plan", "max_concurrency"),
    [("x = pay(0)\n" + "x = pay(x)\n" * 9, 8), ("\n".join(f"pay({index})" for index in range(10)), 1)],
    ids=["chained", "ordered"],
)
def test_ten_call_plan_stopped_at_each_call_runs_each_once(server, caller, executed, plan, max_concurrency):
    server.script(says(plan), says("Done."))
    options = {"style": "python", "max_concurrency": max_concurrency}
    saved = json.dumps(caller.with_options(**options).invoke("Go.").to_json())
    for index in range(10):
        paused = json.loads(saved)
        [call] = paused["pending_calls"]
        assert (call["args"], executed) == ({"amount": index}, list(range(index)))
        saved = json.dumps(caller.with_options(**options).resume(paused, {call["id"]: True}).to_json())
    assert (json.loads(saved)["answer"], executed, len(server.requests)) == ("Done.", list(range(10)), 2)


@pytest.mark.parametrize("stop_index", range(10))
def test_snapshot_records_call_before_it_starts(server, caller, executed, stop_index):
    server.script(says("x = pay(0)\n" + "x = pay(x)\n" * 9))

    def pay(amount: int):
        executed.append(amount)
        if amount == stop_index:  # a process that is killed now leaves this snapshot
            saved_snapshots.append(snapshots[-1] if snapshots else None)
        return amount + 1

    snapshots, saved_snapshots = [], []
    caller = caller.with_options(tools=[pay], style="python", interrupt_on=None, answer=False)
    for snapshot in caller.stream("Go."):
        time.sleep(0.002)  # lets a call that had already started run first
        snapshots.append(snapshot.to_json())
    executed.clear()
    paused = caller.resume(saved_snapshots[0])
    [call] = paused.pending_calls
    assert (call.args, executed) == ({"amount": stop_index}, [])
    caller.resume(paused, {call.id: True})
    assert executed == list(range(stop_index, 10))


def test_approver_exception_has_resumable_partial(server, caller, executed):
    def approve(call):
        if call.args["amount"]:
            raise ConnectionError("The approval service is unavailable.")
        return True

    server.script(says("pay(pay(0))"), says("Done."))
    caller = caller.with_options(style="python", interrupt_on=None)
    with pytest.raises(ConnectionError) as raised:
        caller.with_options(approve=approve).invoke("Go.")
    assert (caller.resume(raised.value.partial).answer, executed) == ("Done.", [0, 1])


@pytest.mark.heavy
def test_run_resumes_in_another_process(server, paused):
    server.script(says("Done."))
    command = [sys.executable, "-c", RESUME_SCRIPT, server.url]
    output = subprocess.check_output(command, input=json.dumps(paused.to_json()), text=True)
    assert [(call["status"], call["result"]) for call in json.loads(output)["calls"]] == [
        ("done", None),
        ("done", "paid 10"),
    ]


def resume_from_json(caller):
    paused = json.loads(json.dumps(caller.invoke("Go.").to_json()))
    return caller.resume(paused, {call["id"]: True for call in paused["pending_calls"]})


@pytest.mark.parametrize("plan", ["store(load()[0])", "[store(row) for row in load()]"])
def test_decimals_dates_and_tuples_survive_json(server, llm, plan):
    row = (Decimal("1.50"), date(2026, 1, 2), datetime(2026, 1, 2, 3, tzinfo=UTC), UUID(int=7))
    tools = [as_tool(lambda: [row], name="load"), as_tool(lambda value: repr(list(value)), name="store")]
    server.script(says(plan), says("Done."))
    outcome = resume_from_json(Caller(tools, llm, style="python", interrupt_on=["store"]))
    assert (outcome.calls[-1].result, outcome.answer) == (repr(list(row)), "Done.")


def test_paused_loop_over_objects_reports_its_calls_to_model(server, llm):
    rows = [SimpleNamespace(name="Ada"), SimpleNamespace(name="Bo")]
    tools = [as_tool(lambda: rows, name="load"), as_tool(lambda name: f"Hi {name}", name="greet")]
    server.script(says("[greet(row.name) for row in load()]"), says("Done."))
    assert resume_from_json(Caller(tools, llm, style="python", interrupt_on=["greet"])).answer == "Done."
    assert all(f"Hi {row.name}" in server.requests[-1].text for row in rows)
