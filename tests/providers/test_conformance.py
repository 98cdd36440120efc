"""One suite for every provider's real client, against a loopback server in its wire format."""

import asyncio
import json
import re
import socket

import pytest
from langchain_core.rate_limiters import InMemoryRateLimiter

from langchain_fnextract import (
    Caller,
    ContextOverflowError,
    Extractor,
    ModelError,
    RefusalError,
    ReplyError,
    TruncatedError,
    create_extraction_chain,
    extract,
)
from tests.providers.provider_server import fill_schema
from tests.providers.schemas import ANA, EXAMPLES, HOUSEHOLD, TEXT, Cat, Dog, Household, People, Priority
from tests.providers.wire_formats import API_KEY, HttpError, Reply

pytestmark = pytest.mark.heavy


@pytest.fixture(params=["sync", "async"])
def extract_people(request):
    def run_extractor(model, text=TEXT, **options):
        extractor = Extractor(People, model, **options)
        result = extractor.invoke(text) if request.param == "sync" else asyncio.run(extractor.ainvoke(text))
        return result.data.model_dump()

    return run_extractor


def get_fee(port: str) -> int:
    """Return a port's fee."""
    return len(port) * 1111


def test_extraction_works_by_default_with_examples(server, extract_people):
    server.respond = fill_schema(ANA)
    assert extract_people(server.create_model(), examples=EXAMPLES) == ANA
    [request] = server.requests
    assert request.text == TEXT and "Joost" in request.json
    assert bool(request.response_schema) == (server.provider in ("gemini", "ollama"))


@pytest.mark.parametrize("method", [None, "function_calling", "json_schema"])
def test_the_whole_schema_reaches_the_model(server, method):
    server.respond = fill_schema(HOUSEHOLD)
    result = extract("A pug of 8.5 kg, priority 23.", Household, model=server.create_model(), method=method)
    assert result.data == Household(**HOUSEHOLD)
    [request] = server.requests
    assert_describes_household(request.response_schema or request.tools)


def assert_describes_household(schema):
    text = json.dumps(schema).replace("\\", "")
    for keyword in ("feline", "life_count", "987", "canine", "breed", "[17, 23]"):
        assert keyword in text
    assert '"additionalProperties": {"type": "number"}' in text


def test_json_schema_is_enforced_for_a_closed_schema(server):
    server.respond = fill_schema(ANA)
    assert extract(TEXT, People, model=server.create_model(), method="json_schema").data == People(**ANA)
    assert "people" in server.requests[0].response_schema["properties"]


def test_the_plain_chain_works_with_examples(server):
    server.respond = fill_schema(ANA)
    assert create_extraction_chain(server.create_model(), People, EXAMPLES).invoke(TEXT) == People(**ANA)


def test_an_invalid_record_is_repaired(server):
    server.script(fill_schema({"people": [{"name": "Ana", "age": "old"}]}), fill_schema(ANA))
    assert extract(TEXT, People, model=server.create_model(), examples=EXAMPLES).data == People(**ANA)
    assert "old" in server.requests[1].json


def test_a_caller_repairs_a_call_and_answers_from_its_result(server):
    server.script(
        Reply(calls=[("get_fee", {})]), Reply(calls=[("get_fee", {"port": "Oban"})]), Reply("4444.")
    )
    caller = Caller([get_fee], server.create_model(), examples=[("Fee of Wick?", 'get_fee(port="Wick")')])
    outcome = caller.invoke("What is the fee of Oban?")
    assert (outcome.answer, outcome.calls[-1].result) == ("4444.", 4444)
    assert "4444" in server.requests[2].json


def test_a_callers_whole_schema_reaches_the_model(server):
    def register(
        pets: list[Cat | Dog], favorite: Cat | Dog | None, priority: Priority, weights: dict[str, float]
    ) -> str:
        """Register a household."""
        return pets[0].breed

    server.script(Reply(calls=[("register", HOUSEHOLD)]), Reply("Done."))
    assert Caller([register], server.create_model()).invoke("Register my pug.").calls[0].result == "pug"
    assert_describes_household(server.requests[0].tools["register"])
    assert "feline" in json.dumps(server.requests[0].tools["register"]["properties"]["favorite"])


def test_a_condition_at_the_root_of_a_schema_reaches_the_model(server):
    properties = {"email": {"type": "string"}, "phone": {"type": "string"}}
    conditions = [{"required": ["email"]}, {"required": ["phone"]}]
    schema = {"title": "Contact", "type": "object", "properties": properties, "anyOf": conditions}
    server.respond = fill_schema({"phone": "555"})
    assert extract("Call 555.", schema, model=server.create_model()).data["phone"] == "555"
    assert "anyOf" in server.requests[0].json


def test_a_truncated_reply_halves_the_chunk(server):
    def list_people(request):
        people = [{"name": name} for name in re.findall(r"Person\d+", request.text)]
        return fill_schema({"people": people})(request)

    server.script(fill_schema({"people": []}, finish_reason="truncated"))
    server.respond = list_people
    text = "\n\n".join(f"Person{index} came to the meeting, and stayed until its end." for index in range(40))
    assert len(extract(text, People, model=server.create_model()).data.people) == 40


@pytest.mark.parametrize(
    ("finish_reason", "error_class"),
    [("truncated", TruncatedError), ("refused", RefusalError), ("NEW_REASON", ReplyError)],
)
@pytest.mark.filterwarnings("ignore:NEW_REASON is not a valid")
def test_the_call_of_an_unfinished_reply_is_not_run(server, finish_reason, error_class):
    ports = []

    def book(port: str) -> None:
        """Book a berth."""
        ports.append(port)

    server.respond = Reply(calls=[("book", {"port": "Oban"})], finish_reason=finish_reason)
    with pytest.raises(error_class):
        Caller([book], server.create_model()).invoke("Book Oban.")
    assert ports == []


def test_a_rate_limit_and_a_server_error_are_retried(server):
    server.script(HttpError(429), HttpError(503), fill_schema(ANA))
    assert extract(TEXT, People, model=server.create_model()).data == People(**ANA)


def test_retries_do_not_multiply(server, extract_people):
    server.respond = HttpError(429)
    options = {} if server.provider == "ollama" else {"max_retries": 1}
    with pytest.raises(ModelError, match="Rate limit") as raised:
        extract_people(server.create_model(**options))
    assert not raised.value.fatal and len(server.requests) == (2 if options else 6)


def test_a_bad_key_is_fatal_and_not_shown(server, extract_people):
    with pytest.raises(ModelError, match="Check the API key") as raised:
        extract_people(server.create_model(api_key=f"wrong-{API_KEY}"))
    assert raised.value.fatal and len(server.requests) == 1 and API_KEY not in str(raised.value)


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_refused_key_or_unknown_model_is_fatal(server, status):
    server.respond = HttpError(status)
    with pytest.raises(ModelError) as raised:
        extract(TEXT, People, model=server.create_model())
    assert (raised.value.fatal, raised.value.status, len(server.requests)) == (True, status, 1)


def test_a_context_overflow_has_its_own_error(server):
    server.respond = server.wire_format.overflow_error
    with pytest.raises(ContextOverflowError):
        extract(TEXT, People, model=server.create_model())


def test_a_refused_connection_is_fatal(server, extract_people):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        server.url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
        with pytest.raises(ModelError, match="Check that the server is running") as raised:
            extract_people(server.create_model())
    assert raised.value.fatal


def test_a_request_that_times_out_is_retried(server, extract_people):
    server.script(fill_schema({"people": []}, delay=30))
    server.respond = fill_schema(ANA)
    assert extract_people(server.create_model(), timeout=0.3, max_retries=8) == ANA


def test_the_models_own_timeout_is_the_default(server):
    options = {"client_kwargs": {"timeout": 900}} if server.provider == "ollama" else {"timeout": 900}
    assert Extractor(People, server.create_model(**options)).requester.profile.timeout == 900


@pytest.mark.parametrize("provider", ["openai", "ollama"])  # with and without a timeout in the client
def test_the_wait_for_a_rate_limiter_is_outside_the_timeout(start_server, provider, extract_people):
    server = start_server(provider)
    server.respond = fill_schema(ANA)
    limiter = InMemoryRateLimiter(requests_per_second=0.95, check_every_n_seconds=0.01)
    options = {"timeout": 1, "max_retries": 0}
    assert extract_people(server.create_model(rate_limiter=limiter), **options) == ANA
    assert len(server.requests) == 1
