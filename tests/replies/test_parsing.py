from dataclasses import dataclass
from decimal import Decimal

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk

from langchain_fnextract import (
    CallParser,
    InvalidArgumentsError,
    RefusalError,
    ReplyError,
    TruncatedError,
    UnknownToolError,
    parse_calls,
)
from langchain_fnextract.replies import make_call_id, parse_json


@dataclass
class Stop:
    town: str
    nights: int = 1


def get_tide(port: str, days: int = 1): ...
def book(stops: list[Stop]): ...
def pay(amount: Decimal, rate: float = 1.0): ...


TOOLS = [get_tide, book, pay]
JSON_CALL = '{"name": "get_tide", "arguments": {"port": "Oban"}}'


def parse_call_pairs(reply):
    return [(call["name"], call["args"]) for call in parse_calls(reply, TOOLS)]


def make_choice(arguments, name="get_tide"):
    call = {"id": "1", "function": {"name": name, "arguments": arguments}}
    return {"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}


@pytest.mark.parametrize(
    "reply",
    [
        'get_tide("Oban")',
        '`get_tide(port="Oban")`',
        'I will look it up.\n```python\n# the tide\ntide = get_tide(\n    port="Oban",\n)\n```\nOne moment.',
        'Here goes: [get_tide(port="Oban")]',
        'port = "Oban"\nget_tide(port)',
        '```tool_code\nprint(default_api.get_tide(port="Oban"))\n```',
        '<|tool_call_start|>[get_tide(port="Oban")]<|tool_call_end|>',
        'Call: get_tide(port="Oban") \nThought: get_tide(port="Oban") answers it.\nget_tide("Vigo")',
        'Thought: I need the table.\nCall: get_tide(port="Oban")',
        'I could call\nget_tide("Vigo")\nno.</think>get_tide("Oban")',
        f"\ufeffChecking: {JSON_CALL}",
        f"<tool_call>{JSON_CALL}",
        f"<tool_call>\r\n```json\r\n{JSON_CALL}\r\n```\r\n</tool_call>",
        f'{{"tool_calls": [{{"id": "a", "type": "function", "function": {JSON_CALL}}}]}}',
        '<tool_call>{"name": "get_tide", "arguments": "{\\"port\\": \\"Oban\\"}"}</tool_call>',
        '<tool_call>{"name": "get_tide", "port": "Oban"}</tool_call>',
        '{name: "get_tide", arguments: {port: "Oban",},}',
        '<function=get_tide>{"port": "Oban"}</function>',
        '<function_calls><invoke name="get_tide">'
        '<parameter name="port">Oban</parameter></invoke></function_calls>',
        "<tool_call>get_tide\n<arg_key>port</arg_key>\n<arg_value>Oban</arg_value>\n</tool_call>",
        "<|tool_call_begin|>functions.get_tide:0"
        '<|tool_call_argument_begin|>{"port": "Oban"}<|tool_call_end|>',
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>get_tide\n"
        '```json\n{"port": "Oban"}\n```<｜tool▁call▁end｜>',
        '<|channel|>commentary to=functions.get_tide <|constrain|>json<|message|>{"port": "Oban"}<|call|>',
        'Action: get_tide\nAction Input: {"port": "Oban"}',
        make_choice('```json\n{"port": "Oban"}\n```'),
        make_choice('{}{"port": "Oban"}'),
        make_choice('{"port": "Oban"}}'),
        make_choice('{"port": "Oban", "port": "Oban"}'),
        make_choice('{"port": "Oban"}', name="Get-Tide"),
        AIMessage([{"type": "reasoning", "text": 'get_tide("Vigo")'}, {"type": "text", "text": JSON_CALL}]),
    ],
)
def test_every_format_parses_to_the_same_call(reply):
    assert parse_call_pairs(reply) == [("get_tide", {"port": "Oban"})]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "get_tide(port) returns the table for a port.",
        'You could call it like this:\n```python\nget_tide(port="Oban")\n```',
        'It is at noon. I used this call:\n```python\nget_tide(port="Oban")\n```',
        f"For example:\n{JSON_CALL}",
        'get_tide(port="Oban")\nShall I run that?',
        f"The request {JSON_CALL} would do.",
        "Wrap calls in `<tool_call>` tags, after a <think> block.",
        '```python\nimport os\nprint("hi")\n```',
        "```python\ndef get_tide(port):\n    return 1\n```",
        '{"name": "Oban", "population": 8000}',
        '{"name": "get_tide", "description": "Tides.", "parameters": {"type": "object"}}',
        "Call: 555 0100 (the harbour office)",
        "f(x) = x + 1\n[1] See the table (it's long).",
        "x = 3",
        "if you like, I can run get_tide(port) later",
    ],
)
def test_prose_is_not_a_call(text):
    assert parse_call_pairs(text) == []


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ('book_ferry(port="Oban")', UnknownToolError),
        ('[get_tides(port="Oban")]', UnknownToolError),
        ('get_tide(prot="Oban")', InvalidArgumentsError),
        ('get_tide("Oban", port="Vigo")', InvalidArgumentsError),
        ('get_tide("Oban", 1, 2)', InvalidArgumentsError),
        ('get_tide("Ob" "an")', InvalidArgumentsError),
        ('get_tide(f"{1}")', InvalidArgumentsError),
        ('get_tide("Oban", days=1 + 1)', InvalidArgumentsError),
        ('get_tide(get_tide("Oban"))', InvalidArgumentsError),
        ("get_tide(str(1))", InvalidArgumentsError),
        ('import os\nget_tide("Oban")', InvalidArgumentsError),
        ('if windy:\n    get_tide("Oban")', InvalidArgumentsError),
        ('[get_tide(p) for p in ["Oban"]]', InvalidArgumentsError),
        ("get_tide(" + "[" * 5000 + "]" * 5000 + ")", InvalidArgumentsError),
        ("get_tide(" + "-" * 9000 + "1)", InvalidArgumentsError),
        ("<tool_call>the tide at Oban</tool_call>", ReplyError),
        ('<tool_call>{"name": "get_tide" "arguments": {}}</tool_call>', InvalidArgumentsError),
        (make_choice('{"port": "Oban", "port": "Vigo"}'), InvalidArgumentsError),
        (make_choice('{"port": "Oban"}{"port": "Vigo"}'), InvalidArgumentsError),
        (make_choice('{"port": "Oban"}, "days": 2}'), InvalidArgumentsError),
        (make_choice('{"port": "C:\\docs\\new"}'), InvalidArgumentsError),
        (make_choice('{"port": "\\ud83d"}'), InvalidArgumentsError),
        (make_choice('{"amount": 1, "rate": NaN}', "pay"), InvalidArgumentsError),
        (make_choice('{"port": ' + "[" * 50_000 + "]" * 50_000 + "}"), InvalidArgumentsError),
        (make_choice('{"port": "Ob'), TruncatedError),
        (make_choice('{"port": "Oban", "days": 1'), TruncatedError),
        ('Call: get_tide("Oban"); get_ti', TruncatedError),
        (f"<tool_call>{JSON_CALL}</tool_call><tool_call>", TruncatedError),
        ("<think>The port must be", TruncatedError),
        (42, ReplyError),
    ],
    ids=lambda value: str(value)[:60],
)
def test_invalid_reply_raises_single_line_error(reply, error):
    with pytest.raises(error) as raised:
        parse_call_pairs(reply)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("metadata", "error"),
    [
        ({"stop_reason": "max_tokens"}, TruncatedError),
        ({"finish_reason": "MAX_TOKENS"}, TruncatedError),
        ({"done_reason": "length"}, TruncatedError),
        ({"stopReason": "max_tokens"}, TruncatedError),
        ({"status": "incomplete"}, TruncatedError),
        ({"stop_reason": "refusal"}, RefusalError),
        ({"finish_reason": "SAFETY"}, RefusalError),
        ({"finish_reason": "content_filter"}, RefusalError),
        ({"finish_reason": "MALFORMED_FUNCTION_CALL"}, ReplyError),
    ],
)
def test_provider_finish_reasons_raise_matching_errors(metadata, error):
    with pytest.raises(error):
        parse_call_pairs(AIMessage(JSON_CALL, response_metadata=metadata))


def test_call_completed_by_langchain_is_reported_as_truncated():
    text = '{"port": "Ob'
    chunk = AIMessageChunk("", tool_call_chunks=[{"name": "get_tide", "args": text, "id": "1", "index": 0}])
    assert chunk.tool_calls[0]["args"] == {"port": "Ob"}
    responses = AIMessage(
        [{"type": "function_call", "call_id": "1", "arguments": text}], tool_calls=chunk.tool_calls
    )
    anthropic = AIMessage(
        [{"type": "tool_use", "id": "1", "partial_json": text}], tool_calls=chunk.tool_calls
    )
    for message in (chunk, responses, anthropic):
        with pytest.raises(TruncatedError):
            parse_call_pairs(message)


def test_refusal_block_raises_refusal_error():
    with pytest.raises(RefusalError, match="Not that"):
        parse_call_pairs(AIMessage([{"type": "refusal", "refusal": "Not that."}]))


def test_declared_records_are_constructed():
    assert parse_call_pairs('book([Stop("Oban"), Stop(town="Vigo", nights=2)])') == [
        ("book", {"stops": [{"town": "Oban"}, {"town": "Vigo", "nights": 2}]})
    ]


def test_long_decimals_keep_their_digits():
    digits = "-1234567890.123456789012345"
    for reply in (
        f"pay({digits}, {digits})",
        make_choice(f'{{"amount": {digits}, "rate": {digits}}}', "pay"),
    ):
        assert parse_call_pairs(reply) == [("pay", {"amount": digits, "rate": float(digits)})]


def test_xml_string_argument_is_not_converted():
    assert parse_call_pairs("<function=get_tide><parameter=port>007</parameter></function>") == [
        ("get_tide", {"port": "007"})
    ]


def test_names_that_providers_reject_are_mapped_back():
    tools = [{"name": "tide.get", "parameters": {"type": "object", "properties": {}}}]
    for reply in ("tide.get()", make_choice("{}", "tide_get")):
        assert [call["name"] for call in parse_calls(reply, tools)] == ["tide.get"]


def test_call_parser_waits_for_complete_stream():
    chunks = [AIMessageChunk(JSON_CALL[:30]), AIMessageChunk(JSON_CALL[30:])]
    [calls] = CallParser(TOOLS).transform(iter(chunks))
    assert calls[0]["args"] == {"port": "Oban"}


@pytest.mark.parametrize(
    "text",
    [
        '{"a": [1]}',
        '<think>{"a": 2}</think>\n```json\n{"a": [1]}\n```',
        "See [1]. It is {'a': (1,)}, I think.",
    ],
)
def test_parse_json_finds_the_only_value(text):
    assert parse_json(text) == {"a": [1]}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('{"a": [{"b": 1}, ', TruncatedError),
        ("Sorry {name}.", ReplyError),
        ('{"a": 1}\n{"a": 2}', ReplyError),
    ],
)
def test_parse_json_rejects_truncated_missing_or_multiple_values(text, error):
    with pytest.raises(error):
        parse_json(text)


def test_call_ids_are_stable_and_portable():
    assert make_call_id("a", 1) == make_call_id("a", 1) != make_call_id("a", 2)
    assert len(make_call_id()) == 9
    assert make_call_id().isalnum()
