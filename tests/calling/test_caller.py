"""`Caller` through the real OpenAI client, against the scripted server."""

import asyncio
import json
import threading
from datetime import date
from decimal import Decimal

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_openai import OpenAI

from langchain_fnextract import Caller, Outcome, as_tool
from langchain_fnextract.errors import (
    DocumentError,
    ModelError,
    RefusalError,
    SchemaError,
    ToolError,
    TruncatedError,
    UnknownToolError,
)
from tests.server import Answer, calls, error, says


def get_tide(port: str, days: int = 1) -> str:
    """The tide at a port."""
    if port == "Atlantis":
        raise KeyError("no such port")
    return f"{port}: 만조 at noon"


def pay(amount: Decimal) -> Decimal:
    """Pay the harbour fee."""
    return amount


def create_function_call_reply(name, args):
    return Answer(
        {"role": "assistant", "function_call": {"name": name, "arguments": json.dumps(args)}}, "function_call"
    )


OBAN = ("get_tide", {"port": "Oban"})
REPLIES = {
    "native": calls(OBAN),
    "functions": create_function_call_reply(*OBAN),
    "python": says('get_tide("Oban")'),
    "raven": says("Call: get_tide(port='Oban')<bot_end>"),
}
MODES = {
    "invoke": lambda caller, question: caller.invoke(question),
    "ainvoke": lambda caller, question: asyncio.run(caller.ainvoke(question)),
    "stream": lambda caller, question: (
        (caller | RunnableLambda(lambda last: last)).stream(question).__next__()
    ),
}


def list_statuses(outcome):
    return [(call.name, call.status) for call in outcome.calls]


def dump_request(request):
    return json.dumps(request, ensure_ascii=False)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("style", REPLIES)
def test_call_result_is_sent_to_model_before_answer(server, llm, style, mode):
    server.script(REPLIES[style], says("At noon."))
    outcome = MODES[mode](Caller([get_tide, pay], llm, style=style), "Tide at Oban?")
    assert outcome.answer == "At noon."
    assert [(c.name, c.args, c.result, c.error) for c in outcome.calls] == [
        (*OBAN, "Oban: 만조 at noon", None)
    ]
    assert outcome.usage.requests == 2
    assert date.today().isoformat() in dump_request(server.requests[0])
    assert "Oban: 만조 at noon" in dump_request(server.requests[1])


def test_request_format_of_each_style(server, llm):
    for style, reply in REPLIES.items():
        server.script(reply, says("At noon."))
        Caller([get_tide], llm, style=style).invoke("Tide at Oban?")
    native, functions, python, raven = server.requests[1::2]
    assert native.tool_names == ["get_tide", "ask_user"]
    assert [m["role"] for m in native["messages"]] == ["system", "user", "assistant", "tool"]
    assert [f["name"] for f in functions["functions"]] == ["get_tide", "ask_user"]
    assert [m["role"] for m in functions["messages"]] == ["system", "user", "assistant", "function"]
    assert "def get_tide(port: str, days: int = 1) -> str:" in python["messages"][0]["content"]
    assert not {"tools", "functions"} & {*python, *raven}
    assert server.requests[6].text.startswith(
        'Function:\ndef get_tide(port: str, days: int = 1) -> str:\n    """The'
    )
    assert server.requests[6].text.endswith("\n\nUser Query: Tide at Oban?<human_end>")
    assert raven.text.count("<human_end>") == 1


@pytest.mark.parametrize("style", ["python", "raven"])
def test_python_styles_support_completion_llm(server, style):
    llm = OpenAI(model="scripted", base_url=server.url, api_key="k")
    server.script(REPLIES[style], says(" At noon."), says('get_tide("Oban")', "length"))
    caller = Caller([get_tide], llm, style=style)
    assert caller.invoke("Tide at Oban?").answer == "At noon."
    with pytest.raises(TruncatedError):
        caller.invoke("Tide at Oban?")
    assert Caller([get_tide], llm).style == "python"


def test_responses_api_supports_calls_and_follow_up(server):
    server.script(calls(OBAN), says("At noon."), calls(("get_tide", '{"port": "Ob')))
    caller = Caller([get_tide], server.llm(use_responses_api=True))
    outcome = caller.invoke("Tide at Oban?")
    assert outcome.answer == "At noon."
    with pytest.raises(TruncatedError):
        caller.invoke([*outcome.to_json()["messages"], "And again?"])
    item_types = [item.get("type") for item in server.requests[2]["input"]]
    assert item_types.count("function_call") == item_types.count("function_call_output") == 1


@pytest.mark.parametrize("style", REPLIES)
def test_text_reply_is_answer_without_calls(server, llm, style):
    server.script(says("I can't book flights."))
    outcome = Caller([get_tide], llm, style=style).invoke("Book a flight.")
    assert (outcome.answer, outcome.calls) == ("I can't book flights.", [])


@pytest.mark.parametrize("style", REPLIES)
def test_examples_are_sent_but_omitted_from_outcome(server, llm, style):
    examples = [("Tide {there}, twice?", 'get_tide(get_tide("여수"), days=2)'), ("Hello", None)]
    server.respond = says("Hi.")
    for _ in range(2):
        outcome = Caller([get_tide], llm, style=style, examples=examples).invoke("Hi")
    assert server.requests[0] == server.requests[1]
    assert "Tide {there}, twice?" in dump_request(server.requests[0])
    assert "여수" in dump_request(server.requests[0])
    assert len(outcome.messages) == 2


@pytest.mark.parametrize(
    "example", [("q", "get_tide(prot=1)"), ("q", "sail()"), ("q", "get_tide("), "q", ("q", 3)]
)
def test_invalid_example_raises_in_constructor(llm, example):
    with pytest.raises(SchemaError, match="Example 1"):
        Caller([get_tide], llm, examples=[example])


@pytest.mark.parametrize(
    ("style", "reply"),
    [
        ("native", calls(("pay", {"amount": 5}), ("ask_user", {"question": "Which port?"}))),
        ("python", says('pay(5)\nask_user("Which port?")')),
    ],
)
def test_ask_user_skips_other_calls_and_accepts_follow_up(server, llm, style, reply):
    server.script(reply, REPLIES[style], says("At noon."))
    caller = Caller([get_tide, pay], llm, style=style)
    first_outcome = caller.invoke("Pay, and get the tide.")
    assert (first_outcome.question, first_outcome.answer, first_outcome.calls) == ("Which port?", None, [])
    outcome = caller.invoke([*first_outcome.to_json()["messages"], {"role": "user", "content": "Oban"}])
    assert outcome.answer == "At noon."
    assert [m["content"] for m in server.requests[1]["messages"][1:]] == [
        "Pay, and get the tide.",
        "Which port?",
        "Oban",
    ]


def test_a_repair_does_not_repeat_finished_calls(server, llm):
    server.script(
        calls(("pay", {"amount": 5}), ("get_tide", {"prot": "Oban"}), ("get_tide", {"port": "Atlantis"})),
        calls(("pay", {"amount": 5}), OBAN),
        says("Paid."),
    )
    outcome = Caller([get_tide, pay], llm).invoke("Go.")
    assert sorted(list_statuses(outcome)) == [
        ("get_tide", "done"),
        ("get_tide", "failed"),
        ("get_tide", "invalid"),
        ("pay", "done"),
    ]
    result_texts = [m["content"] for m in server.requests[1]["messages"][-3:]]
    assert "prot" in result_texts[1]
    assert "KeyError: 'no such port'" in result_texts[2]


@pytest.mark.parametrize("amount", ["12.1", '"12.100"'])
def test_repair_does_not_repeat_write_whose_decimal_is_spelled_differently(server, llm, amount):
    server.script(
        calls(("pay", '{"amount": 12.10}'), ("pay", {})),
        calls(("pay", f'{{"amount": {amount}}}')),
        says("Ok."),
    )
    assert list_statuses(Caller([pay], llm).invoke("Go.")).count(("pay", "done")) == 1


READ, WRITE, INVALID = ("get_balance", {}), ("withdraw", {"amount": 30}), ("withdraw", {})
TIDE = "Oban: 만조 at noon"


@pytest.mark.parametrize(
    ("rounds", "expected_results"),
    [
        ([[READ], [WRITE, INVALID], [READ]], [100, "withdrawn", 70]),
        ([[READ], [WRITE, INVALID], [WRITE, READ]], [100, "withdrawn", 70]),
        ([[READ], [WRITE], [INVALID], [READ, WRITE]], [100, "withdrawn", 70]),
        ([[WRITE], [INVALID], [WRITE]], ["withdrawn"]),
        ([[WRITE], [READ], [INVALID], [WRITE]], ["withdrawn", 70]),
        ([[WRITE], [("withdraw", {"amount": 1}), INVALID], [WRITE]], ["withdrawn", "withdrawn"]),
        ([[READ, INVALID], [WRITE, INVALID], [READ]], [100, "withdrawn", 70]),
        ([[READ, INVALID], [WRITE, READ]], [100, "withdrawn", 70]),
        ([[WRITE, INVALID], [READ, INVALID], [WRITE]], ["withdrawn", 70]),
        ([[WRITE], [INVALID], [WRITE, READ, INVALID], [WRITE]], ["withdrawn", 70]),
        ([[WRITE, INVALID], [WRITE, WRITE]], ["withdrawn", "withdrawn"]),
        ([[WRITE, ("get_balance", {"x": 1})], [OBAN], [WRITE]], ["withdrawn", TIDE]),
        ([[WRITE, ("get_balance", {"x": 1})], [READ], [WRITE]], ["withdrawn", 70, "withdrawn"]),
    ],
)
def test_repair_repeats_stale_read_but_no_write(server, llm, rounds, expected_results):
    withdrawals = []

    @as_tool(metadata={"readOnlyHint": True})
    def get_balance():
        return 100 - sum(withdrawals)

    def withdraw(amount: int):
        withdrawals.append(amount)
        return "withdrawn"

    server.script(*(calls(*pairs) for pairs in rounds), says("Done."))
    outcome = Caller([get_balance, withdraw, get_tide], llm).invoke("Go.")
    assert [call.result for call in outcome.calls if call.status == "done"] == expected_results
    assert len(withdrawals) == expected_results.count("withdrawn")


@pytest.mark.parametrize(
    ("name", "metadata", "call_count"),
    [
        ("tally", {"readOnlyHint": True}, 2),
        ("get_ticket", {"readOnlyHint": False}, 1),
        ("balance", None, 2),
        ("getStock", None, 2),
        ("refund", None, 1),
        ("list_item_for_sale", None, 1),
        ("check_in", None, 1),
        ("query", None, 1),
    ],
)
def test_repair_repeats_only_a_declared_or_presumed_read(server, llm, name, metadata, call_count):
    tool = as_tool(lambda: 1, name=name, metadata=metadata)
    server.script(
        calls((name, {})), calls(("pay", {"amount": 5}), ("pay", {})), calls((name, {})), says("Ok.")
    )
    outcome = Caller([tool, pay], llm).invoke("Go.")
    assert [call.name for call in outcome.calls].count(name) == call_count
    assert ("send it again after the repair" in outcome.messages[-2].text) == (call_count == 1)


@pytest.mark.parametrize("repair", [[("balance", {})], [WRITE, ("balance", {})]])
def test_plain_function_reads_current_value_in_repair(server, llm, repair):
    withdrawals = []

    def balance():
        return 100 - sum(withdrawals)

    def withdraw(amount: int):
        withdrawals.append(amount)

    server.script(calls(("balance", {})), calls(WRITE, INVALID), calls(*repair), says("Done."))
    outcome = Caller([balance, withdraw], llm).invoke("Go.")
    assert [call.result for call in outcome.calls if call.name == "balance"] == [100, 70]
    assert withdrawals == [30]


@pytest.mark.parametrize("return_direct", [False, True])
def test_undeclared_read_is_marked_stale_in_repair_and_runs_when_sent_again(server, llm, return_direct):
    withdrawals = []
    get_balance = as_tool(lambda: 100 - sum(withdrawals), name="get_balance", return_direct=return_direct)
    withdraw = as_tool(lambda amount: withdrawals.append(amount), name="withdraw")
    server.script(calls(READ, INVALID), calls(WRITE, READ), calls(READ), says("70"))
    assert Caller([get_balance, withdraw], llm).invoke("Go.").answer == "70"
    assert "outdated" in server.requests[2]["messages"][-1]["content"]
    assert server.requests[-1]["messages"][-1]["content"].startswith("100" if return_direct else "70")


def test_a_call_may_be_repeated_when_nothing_failed(server, llm):
    server.script(calls(OBAN, OBAN), calls(OBAN), says("Thrice."))
    assert list_statuses(Caller([get_tide], llm).invoke("Go.")) == [("get_tide", "done")] * 3


def test_exceeding_max_repairs_raises_with_partial_outcome(server, llm):
    server.script(calls(OBAN))
    server.respond = calls(("sail away", {}))
    with pytest.raises(UnknownToolError, match="sail away") as raised:
        Caller([get_tide], llm).invoke("Go.")
    assert len(server.requests) == 4
    assert raised.value.partial.calls[0].result == "Oban: 만조 at noon"
    assert server.requests[2]["messages"][-2]["tool_calls"][0]["function"]["name"] == "sail_away"


def test_exceeding_max_rounds_raises_with_partial_outcome(server, llm):
    server.respond = calls(OBAN)
    with pytest.raises(ToolError, match="max_rounds") as raised:
        Caller([get_tide], llm, max_rounds=3).invoke("Go.")
    assert len(raised.value.partial.calls) == len(server.requests) == 3


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("reply", "error_class"),
    [
        (calls(("pay", '{"amount": 1')), TruncatedError),
        (calls(("pay", '{"amount": 1}'), finish_reason="length"), TruncatedError),
        (Answer({"role": "assistant", "refusal": "No."}), RefusalError),
        (error(401), ModelError),
    ],
)
def test_unusable_reply_runs_no_call_and_keeps_earlier_results(server, reply, error_class, mode):
    server.script(calls(OBAN), reply)
    with pytest.raises(error_class) as raised:
        MODES[mode](Caller([get_tide, pay], server.llm(streaming=True)), "Go.")
    assert list_statuses(raised.value.partial) == [("get_tide", "done")]


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
def test_timed_out_call_is_not_started_again(server, llm, mode):
    release, started = threading.Event(), []

    def hang():
        started.append(release.wait(0))
        release.wait()

    server.script(calls(("hang", {})), calls(("hang", {})), says("It hung."))
    outcome = MODES[mode](Caller([hang], llm, tool_timeout=0.2), "Go.")
    release.set()
    assert "timed out" in outcome.calls[0].error
    assert len(started) == 1


async def test_cancelling_stops_async_tools(server, llm):
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def wait_forever():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    server.script(calls(("wait_forever", {})))
    task = asyncio.create_task(Caller([wait_forever], llm).ainvoke("Go."))
    await started.wait()
    task.cancel()
    await asyncio.wait_for(cancelled.wait(), 5)
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_sync_calls_work_in_a_running_loop_with_async_tools_and_approval(server, llm):
    async def double(n: int):
        return 2 * n

    async def approve(call):
        return call.args["n"] < 5

    server.script(calls(("double", {"n": 2}), ("double", {"n": 7})), says("4"))
    outcome = Caller([double], llm, approve=approve).invoke("Go.")
    assert [(call.result, call.status) for call in outcome.calls] == [(4, "done"), (None, "refused")]


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
@pytest.mark.parametrize("is_async_approver", [False, True])
def test_only_true_approves_a_call(server, llm, mode, is_async_approver):
    decisions = [True, False, None, "no", "yes", 1, {"amount": 1}, ValueError("no")]

    def approve(call):
        return decisions[int(call.args["amount"])]

    async def aapprove(call):
        return approve(call)

    server.script(calls(*[("pay", {"amount": index}) for index in range(len(decisions))]), says("Paid one."))
    outcome = MODES[mode](Caller([pay], llm, approve=aapprove if is_async_approver else approve), "Go.")
    assert [call.status for call in outcome.calls] == ["done", *["refused"] * 7]


async def test_stream_yields_each_status_change(server, llm):
    caller = Caller([get_tide], llm)
    server.script(*[calls(OBAN), says("At noon.")] * 2)
    for snapshots in (list(caller.stream("Go.")), [snapshot async for snapshot in caller.astream("Go.")]):
        observed = [(snapshot.calls[0].status, snapshot.answer) for snapshot in snapshots]
        assert observed == [("running", None), ("done", None), ("done", "At noon.")]


def test_plan_returns_proposed_calls_without_running_them(server, llm):
    server.script(says("pay(oops)"), says('get_tide(get_tide("Atlantis")[0])'), says("No."))
    caller = Caller([get_tide, pay], llm, style="python")
    inner, outer = caller.plan("Go.")
    assert (inner.args, inner.status, repr(outer.args["port"])) == (
        {"port": "Atlantis"},
        "proposed",
        "get_tide(...)[0]",
    )
    assert caller.plan("Fly.") == []


def test_artifact_is_result_and_content_is_sent_to_model(server, llm):
    @tool(response_format="content_and_artifact")
    def get_rows():
        """Some rows."""
        return "two rows", [{"id": 1}, {"id": 2}]

    server.script(calls(("get_rows", {})), says("Two."))
    assert Caller([get_rows], llm).invoke("Go.").calls[0].result == [{"id": 1}, {"id": 2}]
    assert server.requests[1]["messages"][-1]["content"] == "two rows"


def test_non_ascii_tool_name_is_restored_in_outcome(server, llm):
    server.script(lambda request: calls((request.tool_names[0], OBAN[1])), says("Done."))
    assert Caller([as_tool(get_tide, name="潮汐.查询")], llm).invoke("Go.").calls[0].name == "潮汐.查询"
    assert server.requests[0].tool_names[0].isascii()


def create_many_tools():
    topics = [f"topic{index}" for index in range(745)] + ["harbour tides", "lighthouse keepers"]
    return [
        as_tool(lambda: "ok", name=f"op{index}", description=f"About {topic}.")
        for index, topic in enumerate(topics)
    ]


def test_tools_over_max_tools_are_ranked_and_searchable(server, llm):
    server.script(calls(("search_tools", {"query": "lighthouse"})), calls(("op746", {})), says("Done."))
    outcome = Caller(create_many_tools(), llm).invoke("When are the harbour tides?")
    first, second, _ = (request.tool_names for request in server.requests)
    assert (len(first), first[0], "op746" in first, "op746" in second) == (128, "op745", False, True)
    assert list_statuses(outcome) == [("op746", "done")]


def test_fewer_tools_are_offered_after_an_overflow(server, llm):
    overflow = error(400, "Too long.", "context_length_exceeded")
    server.respond = lambda request: overflow if len(request.tool_names) > 40 else says("Fits.")
    assert Caller(create_many_tools()[:100], llm).invoke("topic7").answer == "Fits."
    assert server.requests[-1].tool_names[0] == "op7"


def test_model_and_tool_runs_are_children_of_caller_run(server, llm):
    class ParentRunRecorder(BaseCallbackHandler):
        parent_ids = ()

        def on_chain_start(self, *_, run_id, **__):
            self.root_run_id = run_id

        def on_tool_start(self, *_, parent_run_id, **__):
            self.parent_ids += (parent_run_id,)

        on_chat_model_start = on_tool_start

    server.script(calls(OBAN), says("At noon."))
    handler = ParentRunRecorder()
    Caller([get_tide], llm).invoke("Go.", {"callbacks": [handler]})
    assert handler.parent_ids == (handler.root_run_id,) * 3


def test_input_and_outcome_match_declared_schemas(server, llm):
    server.script(calls(("pay", '{"amount": 12.50}')), says("Paid."))
    caller = Caller([pay], llm)
    outcome = caller.invoke([{"role": "system", "content": "Be brief."}, ("user", "Pay.")])
    assert str(outcome.calls[0].result) == "12.50"
    assert Outcome.model_validate_json(outcome.model_dump_json()).calls[0].result == "12.50"
    assert caller.get_input_jsonschema()["type"] == ["string", "array"]
    assert set(caller.get_output_jsonschema()["properties"]) == {
        "state",
        "structured_response",
        "pending_calls",
        "answer",
        "question",
        "calls",
        "messages",
        "usage",
    }
    assert [m["role"] for m in server.requests[0]["messages"]] == ["system", "user"]


@pytest.mark.parametrize("question", ["", " ", [], None, 3, {"text": "x"}, [{"role": "who"}]])
def test_invalid_input_raises_document_error(llm, question):
    with pytest.raises(DocumentError, match="Pass a question"):
        Caller([get_tide], llm).invoke(question)


@pytest.mark.parametrize(
    "options",
    [
        {"tools": []},
        {"tools": [3]},
        {"tools": [as_tool(pay, name="ask_user")]},
        {"style": "json"},
        {"max_rounds": 0},
        {"approve": True},
    ],
)
def test_invalid_option_raises_schema_error(llm, options):
    with pytest.raises(SchemaError):
        Caller(**{"tools": [get_tide], "model": llm, **options})
