"""Behaviour that only some providers have."""

import json

import pytest

from langchain_fnextract import (
    Caller,
    ContextOverflowError,
    Extractor,
    IncompleteExtractionError,
    ModelError,
    ReplyError,
    extract,
)
from langchain_fnextract.models.clients import STREAM_CALLS_KEY
from tests.providers.provider_server import fill_schema
from tests.providers.schemas import ANA, TEXT, People
from tests.providers.wire_formats import HttpError, Reply

pytestmark = pytest.mark.heavy


def get_fee(port: str) -> int:
    """Return a port's fee."""
    return len(port)


@pytest.mark.parametrize(
    ("provider", "options"),
    [
        ("anthropic", {"model": "claude-opus-5-5"}),
        ("anthropic", {"thinking": {"type": "adaptive"}}),
        ("bedrock", {"model": "us.anthropic.claude-opus-5-5"}),
        ("bedrock", {"model": "us.meta.llama3-3-70b-instruct-v1:0"}),
    ],
)
def test_a_model_that_rejects_forced_calls_is_told_to_call(start_server, provider, options):
    server = start_server(provider)
    server.script(fill_schema(ANA))
    server.respond = Reply("Ana is mentioned.")
    extractor = Extractor(People, server.create_model(**options))
    assert extractor.invoke(TEXT).data == People(**ANA)
    assert len(server.requests) == 1 and "calling People" in server.requests[0].json
    with pytest.raises(IncompleteExtractionError, match="No call to People"):
        extractor.invoke(TEXT)


@pytest.mark.parametrize(
    ("provider", "model"), [("anthropic", "claude-unreleased"), ("bedrock", "anthropic.claude-unreleased")]
)
async def test_a_rejected_forced_call_is_not_sent_again(start_server, provider, model):
    server = start_server(provider)
    server.respond = fill_schema(ANA)
    extractor = Extractor(People, server.create_model(model))
    assert (await extractor.ainvoke(TEXT)).data == extractor.invoke(TEXT).data == People(**ANA)
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("provider", "finish_reason"),
    [
        ("anthropic", "schema_enforcement_failed"),
        ("anthropic", "pause_turn"),
        ("bedrock", "malformed_model_output"),
        *(("gemini", reason) for reason in ("CONTINUATION", "OTHER", "MODEL_ARMOR", "ESCALATION", None)),
        *((provider, None) for provider in ("anthropic", "bedrock", "groq", "mistral", "ollama")),
    ],
)
def test_the_text_of_an_unfinished_reply_is_no_answer(start_server, provider, finish_reason):
    server = start_server(provider)
    server.respond = Reply("The fee is", finish_reason=finish_reason)
    with pytest.raises(ReplyError):
        Caller([get_fee], server.create_model()).invoke("What is the fee of Oban?")


@pytest.mark.parametrize("provider", ["openai", "groq"])
def test_a_stream_is_an_answer_only_if_it_has_a_finish_reason(start_server, provider):
    def stream_reply(*_):
        delta = {"role": "assistant", "content": "The fee is 4"}
        chunk = {"model": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
        return 200, f"data: {json.dumps(chunk)}\n\n".encode()

    server = start_server(provider)
    server.handle_http_request = stream_reply
    caller, config = Caller([get_fee], server.create_model()), {"configurable": {STREAM_CALLS_KEY: True}}
    finish_reason = "stop"
    assert caller.invoke("What is the fee of Oban?", config).answer == "The fee is 4"
    finish_reason = None
    with pytest.raises((ModelError, ReplyError), match="finish"):
        caller.invoke("What is the fee of Oban?", config)


def test_a_call_that_groq_rejects_is_repaired(start_server):
    server = start_server("groq")
    details = {"code": "tool_use_failed", "failed_generation": '<function=get_fee{"port": Oban'}
    rejection = HttpError(400, "Failed to call a function, though tool_choice is set.", details)
    server.script(rejection, Reply(calls=[("get_fee", {"port": "Oban"})]), Reply("4."))
    assert Caller([get_fee], server.create_model()).invoke("What is the fee of Oban?").answer == "4."
    assert "<function=get_fee" in server.requests[1].json
    server.script(rejection, fill_schema(ANA))
    assert extract(TEXT, People, model=server.create_model()).data == People(**ANA)
    assert server.requests[-1].body["tool_choice"] == "required"


def test_geminis_retry_delay_is_read(start_server):
    server = start_server("gemini")
    server.respond = HttpError(429, details={"details": [{"retryDelay": "3600s"}]})
    with pytest.raises(ModelError) as raised:
        extract(TEXT, People, model=server.create_model())
    assert (raised.value.retry_after, len(server.requests)) == (3600, 1)


@pytest.mark.parametrize("bound_options", [{}, {"options": {"seed": 1}}])
def test_ollamas_window_is_set_to_hold_the_request(start_server, bound_options):
    server = start_server("ollama")
    server.respond = fill_schema(ANA)
    model = server.create_model().bind(**bound_options)
    extract(TEXT, People, model=model)
    extract(TEXT, People, model=model, instructions="Look closely. " * 10_000)
    assert [request.body["options"]["num_ctx"] for request in server.requests] == [16_384, 131_072]


def test_requests_fit_the_users_ollama_window(start_server):
    server = start_server("ollama")
    server.respond = fill_schema({"people": []}, input_tokens=500)
    model = server.create_model(num_ctx=1024)
    paragraphs = [f"It rained on day {index}, from the morning until the evening." for index in range(120)]
    assert extract("\n\n".join(paragraphs), People, model=model, chunk_size=8000).complete
    assert {request.body["options"]["num_ctx"] for request in server.requests} == {1024}
    assert all(any(paragraph in request.text for request in server.requests) for paragraph in paragraphs)
    with pytest.raises(ContextOverflowError, match="num_ctx=1024"):
        extract(TEXT, People, model=model, instructions="Look closely. " * 1000)


def test_a_reply_that_fills_ollamas_window_is_truncated(start_server):
    server = start_server("ollama")
    server.respond = fill_schema(ANA, input_tokens=1024)
    with pytest.raises(IncompleteExtractionError, match="cut off"):
        extract(TEXT, People, model=server.create_model(num_ctx=1024))


@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
def test_the_users_client_keeps_its_own_retries(start_server, provider):
    server = start_server(provider)
    model = server.create_model()
    server.script(Reply("Hello."), HttpError(500), HttpError(500), Reply("Hello."))
    model.invoke("Hello.")
    with pytest.raises(ModelError):
        extract(TEXT, People, model=model, max_retries=0)
    assert len(server.requests) == 2 and model.invoke("Hello.").text == "Hello."
