"""Costs, cache marks and a job's budget."""

import io
import json
from contextlib import suppress
from decimal import Decimal

import pytest
from click.testing import CliRunner
from langchain_core.caches import InMemoryCache
from rich.console import Console

from langchain_fnextract import Caller, DocumentError, Extraction, Extractor, Job, ModelError, extract
from langchain_fnextract.cli import main
from tests.providers.provider_server import fill_schema
from tests.providers.schemas import ANA, EXAMPLES, TEXT, People
from tests.providers.wire_formats import API_KEY, HttpError, Reply, iter_objects

# gpt-4o costs $2.50 for a million input tokens and $10 for output. A default `Reply` has 1,000 and 100.
REQUEST_COST = Decimal("0.0035")
DOCUMENTS = [{"id": str(index), "text": f"Ana is 31. This is note {index}."} for index in range(6)]


@pytest.fixture
def openai(start_server):
    server = start_server("openai")
    server.respond = fill_schema(ANA)
    return server


def count_cache_marks(value):
    return sum(bool(node.keys() & {"cache_control", "cachePoint"}) for node in iter_objects(value))


@pytest.mark.heavy
def test_every_hosted_provider_has_a_cost(server):
    server.respond = fill_schema(ANA)
    cost = extract(TEXT, People, model=server.create_model()).usage.cost
    assert cost is None if server.provider == "ollama" else Decimal("0.0001") < cost < Decimal("0.01")


def test_cost_adds_up_over_repairs_and_survives_json(openai):
    openai.script(Reply("No.", cache_read_tokens=800))
    result = extract(TEXT, People, model=openai.create_model())
    assert result.usage.cost == 2 * REQUEST_COST - Decimal("0.001")  # a cached token costs half
    assert result.usage.cache_read_tokens == 800
    assert Extraction.from_json(result.to_json()).usage == result.usage


@pytest.mark.parametrize("finish_reason", ["truncated", "refused"])
def test_an_unfinished_structured_reply_is_priced_with_its_cached_tokens(openai, finish_reason):
    openai.respond = fill_schema(ANA, finish_reason=finish_reason, cache_read_tokens=800)
    extractor = Extractor(People, openai.create_model(), method="json_schema", on_error="collect")
    assert extractor.invoke(TEXT).usage.cost == len(openai.requests) * (REQUEST_COST - Decimal("0.001"))


@pytest.mark.heavy
def test_cached_tokens_that_mistrals_client_omits_are_counted(start_server):
    server = start_server("mistral")
    server.respond = fill_schema(ANA, cache_read_tokens=800)
    assert extract(TEXT, People, model=server.create_model()).usage.cache_read_tokens == 800


def test_a_callers_cost_is_in_its_json(openai):
    def get_fee(port: str) -> int:
        """Return a port's fee."""

    openai.script(Reply(calls=[("get_fee", {"port": "Oban"})]), Reply("None."))
    outcome = Caller([get_fee], openai.create_model()).invoke("What is the fee of Oban?")
    assert Decimal(json.loads(outcome.model_dump_json())["usage"]["cost"]) == 2 * REQUEST_COST


def test_an_unknown_price_or_usage_is_not_zero(openai):
    assert extract(TEXT, People, model=openai.create_model("unlisted")).usage.cost is None
    openai.script(Reply("No.", input_tokens=0, output_tokens=0))
    assert extract(TEXT, People, model=openai.create_model()).usage.cost is None


def test_the_model_that_answered_sets_the_price(openai):
    openai.script(HttpError(500))
    model = openai.create_model("gpt-4o-mini").with_fallbacks([openai.create_model()])
    assert extract(TEXT, People, model=model).usage.cost == REQUEST_COST


def test_a_hit_in_the_llm_cache_is_free(openai):
    model = openai.create_model(cache=InMemoryCache())
    assert [extract(TEXT, People, model=model).usage.cost for _ in range(2)] == [REQUEST_COST, 0]


@pytest.mark.heavy
def test_cache_reads_and_writes_have_their_own_prices(start_server):
    server = start_server("anthropic")
    server.respond = fill_schema(ANA, input_tokens=10_000, cache_read_tokens=6000, cache_write_tokens=3000)
    usage = extract(TEXT, People, model=server.create_model()).usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens) == (10_000, 6000, 3000)
    assert usage.cost * 1_000_000 == 3 * (1000 + 6000 * 0.1 + 3000 * 1.25) + 15 * 100


@pytest.mark.heavy
@pytest.mark.parametrize("method", ["function_calling", "json_schema", "python"])
@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
def test_the_constant_prefix_is_marked_for_caching(start_server, provider, method):
    server = start_server(provider)
    server.respond = fill_schema(ANA)
    extractor = Extractor(People, server.create_model(), examples=EXAMPLES, method=method)
    prefixes = []
    for text in (TEXT, "Ana is still 31."):
        extractor.invoke(text)
        request = server.requests[-1]
        assert count_cache_marks(request.body["system"]) == count_cache_marks(request.body["messages"]) == 1
        messages = json.dumps(request.body["messages"])
        assert messages.index("It rained") < messages.index("cache") < messages.index(text)
        prefixes.append(request.json.replace(text, ""))
    assert prefixes[0] == prefixes[1]


@pytest.mark.heavy
def test_varying_examples_and_the_users_own_caching_are_not_marked(start_server):
    server = start_server("anthropic")
    server.respond = fill_schema(ANA)
    extractor = Extractor(People, server.create_model())
    for example in EXAMPLES:
        extractor.invoke({"text": TEXT, "examples": [example]})
    assert count_cache_marks(server.requests[1].body["messages"]) == 0
    extract(TEXT, People, model=server.create_model().bind(cache_control={"type": "ephemeral", "ttl": "1h"}))
    assert count_cache_marks(server.requests[2].body) == 1


def test_max_cost_stops_a_job_that_then_resumes(openai, tmp_path):
    extractor = Extractor(People, openai.create_model(), max_concurrency=1)
    with pytest.raises(ModelError, match=r"--max-cost limit of \$0.01") as raised:
        Job(extractor, DOCUMENTS, output=tmp_path / "out.jsonl", max_cost=0.01).run()
    assert raised.value.partial.usage.cost == 3 * REQUEST_COST
    summary = Job(extractor, DOCUMENTS, output=tmp_path / "out.jsonl", max_cost=0.01).run()
    assert (summary.documents, summary.usage.cost, len(openai.requests)) == (6, 3 * REQUEST_COST, 6)


def test_a_job_resumed_at_its_budget_does_not_spend_it_on_earlier_failures(openai, tmp_path):
    openai.respond = lambda request: Reply("No.") if "note 0" in request.json else fill_schema(ANA)(request)
    extractor = Extractor(People, openai.create_model(), max_concurrency=1)
    job = Job(extractor, DOCUMENTS[:1], output=tmp_path / "failed.jsonl")
    failure_request_count = job.run().usage.requests
    openai.requests.clear()
    job = Job(extractor, DOCUMENTS, output=tmp_path / "out.jsonl", max_cost=REQUEST_COST)
    for _ in range(failure_request_count + len(DOCUMENTS)):
        with suppress(ModelError):
            job.run()
            break
    assert (job.summary.documents, job.summary.failed) == (6, 1)
    assert len(openai.requests) == failure_request_count + 5
    openai.respond = fill_schema(ANA)
    assert job.run().complete


@pytest.mark.parametrize(
    ("model", "max_cost", "message"),
    [("unlisted", 1, "No price is known"), *(("gpt-4o", value, "> 0") for value in (0, float("nan"), "5"))],
)
def test_a_max_cost_that_cant_be_enforced_is_refused(openai, model, max_cost, message):
    with pytest.raises(DocumentError, match=message):
        Job(Extractor(People, openai.create_model(model)), DOCUMENTS, max_cost=max_cost)


def test_the_progress_bar_shows_the_cost(openai):
    console = Console(file=io.StringIO(), force_terminal=True, width=120)
    list(Job(Extractor(People, openai.create_model()), DOCUMENTS).results(progress=console))
    assert "$0.021" in console.file.getvalue()


def test_the_command_shows_the_estimated_and_actual_cost(openai, tmp_path):
    openai.respond = fill_schema({"name": "Ana"})
    arguments = ["extract", "-", "--schema", "name", "-o", str(tmp_path / "out.csv"), "--max-cost", "1"]
    arguments += ["--model", "openai:gpt-4o", "--base-url", f"{openai.url}/v1", "--model-api-key-env", "KEY"]
    runner = CliRunner(env={"KEY": API_KEY})
    assert "input tokens ($0.000" in runner.invoke(main, [*arguments, "--dry-run"], input=TEXT).output
    assert "1,100 tokens ($0.0035)" in runner.invoke(main, arguments, input=TEXT).output
