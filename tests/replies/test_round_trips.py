"""Calls round-trip in every format, no prefix parses as another call, and no text crashes the parser."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_fnextract import ReplyError
from langchain_fnextract.replies import format_call, parse_json, parse_reply
from langchain_fnextract.schema import as_schema


def make_tool(name, **properties):
    return as_schema({"name": name, "parameters": {"type": "object", "properties": properties}})


TOOLS = {
    "save": make_tool(
        "save", text={"type": "string"}, **{"from": {"type": "array"}, "x-y": {"type": "object"}}
    ),
    "ping": make_tool("ping"),
}
SYNTAX_FRAGMENTS = [
    *"\"'\\\n;,()[]{}#`=여🚢 a",
    "\nping()\n",
    "<think>",
    "</think>",
    "<bot_end>",
    "\nCall: ping()",
    "```",
    "</tool_call>",
    '<tool_call>{"name": "ping", "arguments": {}}</tool_call>',
    "[TOOL_CALLS]",
    "True",
    "for example",
]
texts = st.lists(st.sampled_from(SYNTAX_FRAGMENTS), max_size=4).map("".join) | st.text(max_size=5)
scalars = texts | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans() | st.none()
values = st.recursive(
    scalars, lambda v: st.lists(v, max_size=2) | st.dictionaries(texts, v, max_size=2), max_leaves=3
)
arguments = st.fixed_dictionaries(
    {},
    optional={
        "text": texts,
        "from": st.lists(values, max_size=2),
        "x-y": st.dictionaries(texts, values, max_size=2),
    },
)
call_lists = st.lists(st.tuples(st.just("save"), arguments) | st.just(("ping", {})), min_size=1, max_size=2)


def format_json_calls(calls, key="arguments"):
    return [json.dumps({"name": name, key: args}, ensure_ascii=False) for name, args in calls]


def format_python_calls(calls):
    return [format_call(*call) for call in calls]


def format_xml_calls(calls):
    def format_parameter(key, value):
        return f"<parameter={key}>\n{value if isinstance(value, str) else json.dumps(value)}\n</parameter>\n"

    return "".join(
        f"<tool_call>\n<function={name}>\n"
        + "".join(format_parameter(*pair) for pair in args.items())
        + "</function>\n</tool_call>"
        for name, args in calls
    )


FORMATTERS = {
    "tags": lambda calls: "".join(
        f"<tool_call>\n{call}\n</tool_call>\n" for call in format_json_calls(calls)
    ),
    "bare": lambda calls: "\n".join(format_json_calls(calls)),
    "fenced": lambda calls: f"On it.\n```json\n[{', '.join(format_json_calls(calls))}]\n```",
    "python tag": lambda calls: "<|python_tag|>" + "; ".join(format_json_calls(calls, "parameters")),
    "mistral": lambda calls: f"[TOOL_CALLS] [{', '.join(format_json_calls(calls))}]",
    "mistral args": lambda calls: "".join(f"[TOOL_CALLS]{n}[ARGS]{json.dumps(a)}" for n, a in calls),
    "python repr": lambda calls: "".join(
        f"<tool_call>{ {'name': n, 'arguments': a}!r}</tool_call>" for n, a in calls
    ),
    "list": lambda calls: f"<think>ping()</think>[{', '.join(format_python_calls(calls))}]",
    "lines": lambda calls: "```python\n" + "\n".join(format_python_calls(calls)) + "\n```",
    "raven": lambda calls: f"Call: {'; '.join(format_python_calls(calls))}<bot_end>",
    "xml": format_xml_calls,
}


def parse_valid_calls(reply):
    calls = parse_reply(reply, TOOLS).calls
    for call in calls:
        if call.error:
            raise call.error
    return [(call.name, call.args) for call in calls]


@pytest.mark.parametrize("format_name", FORMATTERS)
@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(call_lists)
def test_calls_round_trip_and_prefixes_give_no_other_call(format_name, calls):
    text = FORMATTERS[format_name](calls)
    assert parse_valid_calls(text) == calls
    for length in range(len(text)):
        with suppress(ReplyError):
            parsed = parse_valid_calls(text[:length])
            assert parsed == calls[: len(parsed)], text[:length]


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(arguments, st.sampled_from([json.dumps, repr, lambda args: json.dumps(json.dumps(args))]))
def test_arguments_round_trip_and_every_prefix_is_an_error(args, serialize):
    def make_choice(text):
        call = {"id": "1", "function": {"name": "save", "arguments": text}}
        return {"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}

    text = serialize(args)
    assert parse_valid_calls(make_choice(text)) == [("save", args)]
    for length in range(1, len(text)):
        with pytest.raises(ReplyError):
            parse_valid_calls(make_choice(text[:length]))


TEXT_FRAGMENTS = [
    *SYNTAX_FRAGMENTS,
    "save(",
    "text=",
    "x = ",
    "x",
    ".",
    "1",
    "-",
    "*",
    ":",
    '"name"',
    "<function=save>",
    "lambda",
    "\0",
    "²",
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=12).map("".join))
def test_arbitrary_text_gives_calls_or_reply_error(text):
    with suppress(ReplyError):
        assert all(name in TOOLS for name, _ in parse_valid_calls(text))
    with suppress(ReplyError):
        assert isinstance(parse_json(text), dict | list)
