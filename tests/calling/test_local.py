"""The embedded model's grammar and checks, with the engine's replies scripted."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from examples.harbour import harbour_fee, home_port
from examples.shares import share_prices
from langchain_fnextract import Caller, ChatLocal, TruncatedError, as_tool
from tests.scripted_engine import build_truncated_reply, grammar_accepts

YES, UNSURE, NO = 3.0, -1.0, -5.0  # log-odds of "Yes"
NO_CALL, FEE_CALL = "no_suitable_function()", 'harbour_fee(port="Oban")'
PRICES_CALL = 'share_prices(code="600519", start="2024-03-01", end="2024-03-08")'


@pytest.mark.parametrize(
    ("replies", "call_count"),
    [([FEE_CALL, UNSURE], 1), ([FEE_CALL, NO], 0), ([NO_CALL, UNSURE], 0), ([NO_CALL, YES, FEE_CALL], 1)],
)
def test_call_runs_unless_model_declines_or_relevance_check_fails(engine, replies, call_count):
    engine.replies += replies
    outcome = Caller([harbour_fee], ChatLocal(), answer=False).invoke("The fee at Oban?")
    assert (len(outcome.calls), outcome.usage.requests) == (call_count, len(engine.prompts))
    assert outcome.answer == (None if call_count else "None of the tools fits this request.")


def test_instructions_disable_relevance_check(engine):
    engine.replies += [FEE_CALL]
    assert Caller([harbour_fee], ChatLocal(), instructions="Always quote Oban's fee.").plan("Hello")


def test_question_names_only_hallucinated_arguments(engine):
    caller = Caller([share_prices], ChatLocal(), answer=False)
    engine.replies += [PRICES_CALL, YES, NO, NO, PRICES_CALL]
    outcome = caller.invoke("查询股票 600519 的股价")
    assert (outcome.question, outcome.calls) == ("What should I use for start and end?", [])
    assert len(caller.invoke([*outcome.messages, "2024年3月1日到8日"]).calls[0].result) == 6
    assert not engine.accepts(NO_CALL)


def book(guest: str, nights: int, view: str = "any"):
    return guest, nights, view


@pytest.mark.parametrize(
    ("question", "answers"), [("Book Zoë for seven nights.", [YES]), ("Book Zoë for a week.", [YES, UNSURE])]
)
def test_stated_or_implied_argument_is_accepted(engine, question, answers):
    engine.replies += ['book(guest="Zoë", nights=7)', *answers]
    outcome = Caller([book], ChatLocal(), answer=False).invoke(question)
    assert (outcome.calls[0].result, engine.replies) == (("Zoë", 7, "any"), [])


def test_category_given_as_name_triggers_question(engine):
    def get_price(company: str): ...

    engine.replies += ['get_price(company="A股")', YES, NO]
    assert (
        Caller([get_price], ChatLocal()).invoke("查一下A股的股价").question
        == "What should I use for company?"
    )


@pytest.mark.parametrize(("answer", "question"), [(YES, None), (NO, "What should I use for ship?")])
def test_nested_call_with_hallucinated_argument_is_excluded_on_retry(engine, answer, question):
    engine.replies += ['harbour_fee(port=home_port(ship="Monday"))', YES, NO, FEE_CALL, answer]
    outcome = Caller([harbour_fee, home_port], ChatLocal(), answer=False).invoke("The fee at Oban?")
    assert (outcome.question, len(outcome.calls)) == (question, 0 if question else 1)


def test_instructions_do_not_disable_value_check(engine):
    engine.replies += [PRICES_CALL, NO, NO]
    outcome = Caller([share_prices], ChatLocal(), instructions="Be brief.").invoke("Prices of 600519?")
    assert outcome.question == "What should I use for start and end?"


def test_refusal_is_not_overridden_when_instructions_are_set(engine):
    engine.replies += [NO_CALL]
    outcome = Caller([harbour_fee], ChatLocal(), instructions="Never quote Oban.").invoke("The fee at Oban?")
    assert (outcome.calls, outcome.usage.requests) == ([], 1)


def test_optional_argument_is_never_dropped(engine):
    def prune_backups(directory: str, keep: int = 0): ...

    engine.replies += ['prune_backups(directory="db", keep=7)', YES]
    [call] = Caller([prune_backups], ChatLocal()).plan("Prune db, but leave the last week's.")
    assert call.args == {"directory": "db", "keep": 7}


@dataclass
class Guest:
    name: str
    age: int


@pytest.mark.parametrize("guest", ['Guest(name="Ivo", age=30)', '{"name": "Ivo", "age": 30}'])
def test_hallucinated_field_of_required_record_triggers_question(engine, guest):
    def check_in(guest: Guest): ...

    engine.replies += [f"check_in(guest={guest})", YES, NO]
    outcome = Caller([check_in], ChatLocal()).invoke("Check Ivo in.")
    assert (outcome.question, outcome.calls) == ("What should I use for guest?", [])


def test_long_string_argument_skips_value_check(engine):
    def run_query(sql: str): ...

    engine.replies += ['run_query(sql="SELECT count(*) FROM products")', YES]
    assert Caller([run_query], ChatLocal()).plan("How many products are there?")[0].name == "run_query"


def test_failed_call_forces_one_repair_and_answer_is_not_parsed_as_call(engine):
    failing_call = 'harbour_fee(port="Atlantis")'
    engine.replies += [failing_call, YES, failing_call, f"Answer: It failed.\n{FEE_CALL}"]
    outcome = Caller([harbour_fee], ChatLocal()).invoke("The fee at Atlantis?")
    assert [call.status for call in outcome.calls] == ["failed", "failed"]
    assert ["Answer:" in grammar for grammar in engine.grammars] == [False] * 4 + [True]


@pytest.mark.parametrize(
    "replies",
    [
        [FEE_CALL, YES, build_truncated_reply("Answer: It is 4")],
        [build_truncated_reply(f'{FEE_CALL}\nharbour_fee(port="Le')],
    ],
    ids=["answer", "plan"],
)
def test_truncated_reply_raises_truncated_error(engine, replies):
    engine.replies += replies
    with pytest.raises(TruncatedError):
        Caller([harbour_fee], ChatLocal()).invoke("The fee at Oban?")


def test_duplicate_call_runs_once(engine):
    port_call, nested_call = 'home_port(ship="Maren")', 'harbour_fee(port=home_port(ship="Maren"))'
    engine.replies += [f"{port_call}\n{nested_call}\n{nested_call}", YES, nested_call, "Answer: 42 euros."]
    outcome = Caller([harbour_fee, home_port], ChatLocal()).invoke("The fee at Maren's port?")
    assert ([call.result for call in outcome.calls], outcome.answer) == (["Oban", 42], "42 euros.")
    assert not engine.accepts(nested_call + "\n")


@pytest.mark.parametrize(
    "plans",
    [
        ["get_balance()", "withdraw(amount=30)", "get_balance()"],
        ["get_balance()\nwithdraw(amount=30)", "get_balance()"],
        ["get_balance()\nwithdraw(amount=30)\nget_balance()\nwithdraw(amount=30)"],
        ["get_balance()", "withdraw(amount=30)", "withdraw(amount=30)\nget_balance()"],
    ],
)
def test_read_after_write_is_fresh_and_write_runs_once(engine, plans):
    withdrawals = []

    @as_tool(metadata={"readOnlyHint": True})
    def get_balance():
        return 100 - sum(withdrawals)

    def withdraw(amount: int):
        withdrawals.append(amount)

    engine.replies += [*plans, "Answer: 70."]
    caller = Caller([get_balance, withdraw], ChatLocal(), instructions="Be brief.", max_concurrency=1)
    outcome = caller.invoke("Withdraw 30, and tell me the balance before and after.")
    assert [call.result for call in outcome.calls] == [100, None, 70]


def test_long_enum_is_abridged_in_prompt_but_complete_in_grammar(engine):
    choices = (*(f"field_{index}" for index in range(300)), "wind's speed")

    def forecast(fields: list[Literal[choices]]): ...

    engine.replies += [NO_CALL, NO]
    Caller([forecast], ChatLocal()).plan("The speed?")
    prompt = engine.prompts[0][-1][1]
    assert "wind's speed" in prompt and "field_250" not in prompt
    assert grammar_accepts(engine.grammars[0], 'forecast(fields=["field_250"])\n')


def test_bound_tools_accept_lookahead_pattern(engine):
    class Unlock(BaseModel):
        pin: Annotated[str, Field(pattern=re.compile(r"^(?=.*\d).{4}$"))]

    engine.replies += ['<tool_call>{"name": "Unlock", "arguments": {"pin": "12ab"}}</tool_call>']
    reply = ChatLocal().bind_tools([Unlock]).invoke("Unlock with 12ab.")
    assert [(call["name"], call["args"]) for call in reply.tool_calls] == [("Unlock", {"pin": "12ab"})]
