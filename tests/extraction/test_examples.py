import json
import re

import pytest
from langchain_core.example_selectors import BaseExampleSelector
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic import BaseModel, ConfigDict, Field

from langchain_fnextract import (
    Extractor,
    InvalidArgumentsError,
    ReplyError,
    SchemaError,
    TruncatedError,
    create_extraction_chain,
    examples_to_messages,
    extract,
    extraction_prompt,
)
from tests.extraction.shapes import People, Person, people
from tests.server import calls, fills, says

ANA = ("Ana of 여수 set {mode} to 1.", People(people=[Person(name="Ana", town="여수")]))
RAIN = ("Rain is due.", People(people=[]))
EMPTY_REPLY = fills({"people": []})


def test_examples_become_triples_with_stable_ids():
    messages = examples_to_messages([ANA, RAIN, RAIN])
    assert [type(message) for message in messages] == [HumanMessage, AIMessage, ToolMessage] * 3
    tool_calls = [message.tool_calls[0] for message in messages[1::3]]
    assert [call["args"] for call in tool_calls] == [
        people(("Ana", None, "여수")),
        {"people": []},
        {"people": []},
    ]
    assert [call["id"] for call in tool_calls] == [message.tool_call_id for message in messages[2::3]]
    assert len({call["id"] for call in tool_calls}) == 3
    assert all(re.fullmatch("[A-Za-z0-9]{9}", call["id"]) for call in tool_calls)
    assert messages == examples_to_messages([ANA, RAIN, RAIN])
    assert examples_to_messages([RAIN], closing_reply="Done.")[-1] == AIMessage("Done.")


def test_examples_use_titles_and_aliases_and_keep_a_null_that_overrides_a_default():
    class Bill(BaseModel):
        model_config = ConfigDict(title="Receipt")
        shop_name: str = Field(alias="shopName")
        currency: str | None = "EUR"

    (call,) = examples_to_messages([("Kiln Yard", Bill(shopName="Kiln Yard", currency=None))])[1].tool_calls
    assert (call["name"], call["args"]) == ("Receipt", {"shopName": "Kiln Yard", "currency": None})


def test_dict_outputs_need_a_schema():
    with pytest.raises(SchemaError, match="Pass schema="):
        examples_to_messages([("Rain.", {"people": []})])
    assert len(examples_to_messages([("Ana.", people(("Ana",)))], schema=People)) == 3


@pytest.mark.parametrize("example_source", ["pairs", "input pairs", "input messages"])
def test_examples_are_sent_as_written(server, llm, example_source):
    server.respond = EMPTY_REPLY
    if example_source == "pairs":
        extract("Hi.", People, model=llm, examples=[ANA])
    else:
        extract(
            {
                "text": "Hi.",
                "examples": [ANA] if example_source == "input pairs" else examples_to_messages([ANA]),
            },
            People,
            model=llm,
        )
    messages = server.requests[0]["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "user"]
    assert (
        messages[1]["content"] == ANA[0] and "여수" in messages[2]["tool_calls"][0]["function"]["arguments"]
    )


@pytest.mark.parametrize("examples", [[RAIN], examples_to_messages([RAIN])])
def test_mistral_gets_an_assistant_turn_after_a_tool_turn(server, examples):
    server.respond = EMPTY_REPLY
    extract("Hi.", People, model=server.llm("mistral-small"), examples=examples)
    assert [message["role"] for message in server.requests[0]["messages"]][-3:] == [
        "tool",
        "assistant",
        "user",
    ]


@pytest.mark.parametrize(
    ("example", "error_pattern"),
    [
        (("Ana.", people(("Ana", "old"))), "Example 2 doesn't fit People. /people/0/age"),
        (("two red kites", people(("3 kites",))), "Example 2 has a Verbatim value"),
        ("Ana.", "Example 2 must be a .* pair, got 'Ana.'"),
    ],
)
def test_an_invalid_example_raises_before_any_request(llm, example, error_pattern):
    with pytest.raises(SchemaError, match=error_pattern):
        Extractor(People, llm, examples=[RAIN, example])


def test_an_example_value_that_is_not_in_its_text_warns(llm):
    with pytest.warns(UserWarning, match="'Oban' at /people/0/town"):
        Extractor(People, llm, examples=[("Ana is here.", people(("Ana", None, "Oban")))])


def test_a_large_pool_gives_the_nearest_with_the_best_last(server, llm):
    pool = [(f"Weather report number{n}.", {"people": []}) for n in range(40)]
    pool[5] = ("Ana mends violins.", people(("Ana",)))
    server.respond = EMPTY_REPLY
    extract("Who mends old violins?", People, model=llm, examples=pool)
    user_texts = [
        message["content"] for message in server.requests[0]["messages"] if message["role"] == "user"
    ]
    assert len(user_texts) == 9 and user_texts[-2] == "Ana mends violins."


def test_a_langchain_selector_selects_the_examples(server, llm):
    class Echo(BaseExampleSelector):
        def add_example(self, example): ...

        def select_examples(self, input_variables):
            return [{"text": input_variables["text"].upper(), "gold": {"people": []}}]

    server.respond = EMPTY_REPLY
    extract("Hi.", People, model=llm, examples=Echo())
    assert server.requests[0]["messages"][1]["content"] == "HI."


def test_the_prompt_takes_examples_and_literal_instructions():
    prompt = extraction_prompt("Keep {this}.")
    messages = prompt.invoke({"text": "{x}", "examples": examples_to_messages([RAIN])}).to_messages()
    assert (
        len(messages) == 5 and messages[0].content.endswith("Keep {this}.") and messages[-1].content == "{x}"
    )


async def test_the_chain_returns_the_instance_from_all_calls(server, llm):
    server.respond = calls(("People", people(("Ana",))), ("People", people(("Ivo",))))
    chain = create_extraction_chain(llm, People, [RAIN])
    result = chain.invoke({"text": "Ana and Ivo."})
    assert [person.name for person in result.people] == ["Ana", "Ivo"]
    assert await chain.ainvoke({"text": "Ana and Ivo."}) == result
    assert json.loads(server.requests[0]["messages"][2]["tool_calls"][0]["function"]["arguments"]) == {
        "people": []
    }


@pytest.mark.parametrize(
    ("answer", "error_type"),
    [
        (says("Sorry."), ReplyError),
        (calls(("People", '{"people": [{"name": "An'), finish_reason="length"), TruncatedError),
        (fills(people(("Ana", "old"))), InvalidArgumentsError),
        (fills(people(("Zed",))), InvalidArgumentsError),
    ],
)
def test_the_chain_raises_for_a_missing_truncated_or_invalid_call(server, llm, answer, error_type):
    server.script(answer)
    with pytest.raises(error_type):
        create_extraction_chain(llm, People).invoke({"text": "Ana and Ivo."})
