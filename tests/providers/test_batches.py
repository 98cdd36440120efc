"""Jobs that use a batch API: their results, their failures and what they are billed."""

import json
import os
import random
import re
import subprocess
import sys
from contextlib import ExitStack
from itertools import count

import pytest
from langchain_core.example_selectors import BaseExampleSelector

from langchain_fnextract import DocumentError, Extractor, Job, ModelError
from tests.providers.batch_server import BatchServer
from tests.providers.provider_server import fill_schema
from tests.providers.schemas import People
from tests.providers.wire_formats import API_KEY, HttpError

pytestmark = pytest.mark.heavy

FILLER = "The meeting went on for most of the afternoon, and nobody left before its end."


def build_documents(document_count):
    """Return documents of which every 20th needs a repair, and every 50th is too long for one request."""
    documents = []
    for index in range(document_count):
        text = f"Person{index} is {index % 90}."
        if index % 50 == 1:
            text = "\n\n".join(f"Person{index}x{part} is {part}. {FILLER}" for part in range(12))
        documents.append({"id": str(index), "text": text})
    return documents


def list_people(request):
    people = [
        {"name": name, "age": int(age)} for name, age in re.findall(r"(Person\w+) is (\d+)", request.text)
    ]
    if len(people) > 8:
        return fill_schema({"people": []}, finish_reason="truncated")(request)
    if people and re.fullmatch(r"Person\d*[02468]3", people[0]["name"]) and "unknown" not in request.json:
        people[0]["age"] = "unknown"
    return fill_schema({"people": people})(request)


@pytest.fixture
def start_server(monkeypatch):
    monkeypatch.setattr("langchain_fnextract.jobs.batches._INITIAL_POLL_SECONDS", 0.001)
    with ExitStack() as stack:

        def start_batch_server(provider):
            server = stack.enter_context(BatchServer(provider))
            server.respond = list_people
            return server

        yield start_batch_server


@pytest.fixture(params=["openai", "anthropic"])
def server(request, start_server):
    return start_server(request.param)


@pytest.fixture
def create_job(tmp_path):
    def create_batch_job(model, documents, *, batch=True, output="out.jsonl", **options):
        return Job(Extractor(People, model, **options), documents, output=tmp_path / output, batch=batch)

    return create_batch_job


def read_rows(path):
    """Return an output's rows without their cost, which a batch halves."""
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    return [{**row, "usage": {**row["usage"], "cost": None}} for row in rows]


def list_batch_sizes(server):
    return [batch["request_counts"]["processing"] for batch in server.batches.values()]


@pytest.mark.parametrize("method", ["function_calling", "json_schema"])
def test_a_batch_job_sends_the_same_requests_at_half_the_cost(server, create_job, tmp_path, method):
    documents = [*build_documents(25), {"id": "copy", "text": "Person2 is 2.\u2028"}]
    options = {"method": method, "chunk_size": 1000}
    direct_job = create_job(server.create_model(), documents, batch=False, output="direct.jsonl", **options)
    direct_estimate, direct = direct_job.estimate(), direct_job.run()
    direct_bodies = sorted(request.json for request in server.requests)
    job = create_job(server.create_model(), iter(documents), **options)
    assert job.estimate().input_cost * 2 == direct_estimate.input_cost
    summary = job.run()
    assert sorted(server.billed_bodies.elements()) == direct_bodies
    assert list_batch_sizes(server)[0] == 27  # each chunk is in the first round
    assert read_rows(tmp_path / "out.jsonl") == read_rows(tmp_path / "direct.jsonl")
    assert (summary.complete, summary.reused, summary.usage.cost * 2) == (True, 0, direct.usage.cost)
    assert job.run().usage.requests == 0 and server.billed_bodies.total() == len(direct_bodies)


def test_an_omitted_row_is_requested_in_a_later_round(start_server, create_job):
    server = start_server("openai")
    people = [{"name": f"Person{index}y", "age": 20 + index} for index in range(8)]
    server.script(fill_schema({"people": people[:4] + people[5:]}))
    text = "\n".join(f"{person['name']} is {person['age']}." for person in people)
    assert create_job(server.create_model(), [{"id": "1", "text": text}]).run().records == 8
    assert list_batch_sizes(server) == [1, 1]


def start_command(server, directory, *options):
    """Return the started process of `fnextract extract` on the directory's documents."""
    base_url = server.url + ("/v1" if server.provider == "openai" else "")
    arguments = ["extract", "documents.jsonl", "--schema", "name, age: int", "--many", *options]
    arguments += ["--model", f"{server.provider}:{server.wire_format.model}", "--base-url", base_url]
    program = [sys.executable, "-c", "from langchain_fnextract.cli import main; main()"]
    return subprocess.Popen([*program, *arguments, "--model-api-key-env", "KEY"], cwd=directory)


def check_killed_job(server, directory, document_count):
    """Kill a job just after it submits and while it waits, then compare it with a direct run."""

    def list_items(request):
        reply = list_people(request)
        [(name, arguments)] = reply.calls
        reply.calls = [(name, {next(iter(request.tools[name]["properties"])): arguments["people"]})]
        return reply

    def kill_process(event):
        if (event, len(server.batches)) in kill_points:
            kill_points.remove((event, len(server.batches)))
            process.kill()
            process.wait()

    lines = map(json.dumps, build_documents(document_count))
    (directory / "documents.jsonl").write_text("\n".join(lines))
    generator, kill_points = random.Random(0), [("create", 1), ("poll", 2)]
    server.choose_failure = lambda _: (
        generator.choice(["expired", "errored"]) if generator.random() < 0.05 else None
    )
    server.respond, server.on_event = list_items, kill_process
    exit_statuses = []
    for _ in range(3):
        process = start_command(server, directory, "-o", "batch.jsonl", "--batch")
        exit_statuses.append(process.wait())
    assert exit_statuses == [-9, -9, 0]
    assert sum(list_batch_sizes(server)) > server.billed_bodies.total() > document_count
    server.requests.clear()
    assert start_command(server, directory, "-o", "direct.jsonl").wait() == 0
    assert sorted(server.billed_bodies.elements()) == sorted(request.json for request in server.requests)
    assert read_rows(directory / "batch.jsonl") == read_rows(directory / "direct.jsonl")


def test_a_job_that_is_killed_twice_pays_for_each_request_once(start_server, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", API_KEY)
    check_killed_job(start_server("openai"), tmp_path, int(os.environ.get("DOCUMENT_COUNT", "100")))


@pytest.mark.parametrize("failing_event", ["receive", "create"])
def test_a_batch_whose_creation_failed_is_found_or_else_submitted(server, create_job, failing_event):
    def fail_request(event):
        if event == failing_event:
            raise HttpError(500)

    other_documents = [{"id": str(index), "text": f"Person9{index} is 1."} for index in range(3)]
    create_job(server.create_model(), other_documents, output="other.jsonl").run()
    documents = [{"id": str(index), "text": f"Person{index} is 1."} for index in range(3)]
    server.on_event = fail_request
    with pytest.raises(ModelError, match="batch API failed"):
        create_job(server.create_model(), documents).run()
    with pytest.raises(DocumentError, match="Add --batch"):
        create_job(server.create_model(), documents, batch=False).run()
    server.on_event = lambda event: None
    assert create_job(server.create_model(), documents).run().records == 3
    assert list_batch_sizes(server) == [3, 3]


def test_an_estimate_excludes_submitted_requests(start_server, create_job):
    def fail_poll(event):
        if event == "poll":
            raise HttpError(403)

    server = start_server("openai")
    server.on_event = fail_poll
    documents = [{"id": str(index), "text": f"Person{index} is 1."} for index in range(4)]
    with pytest.raises(ModelError):
        create_job(server.create_model(), documents[:3]).run()
    job = create_job(server.create_model(), documents)
    estimates = [job.estimate()]
    server.on_event = lambda event: None
    create_job(server.create_model(), documents[:1]).run()  # collects the other two responses as well
    estimates.append(job.estimate())
    assert [(estimate.requests, estimate.reused) for estimate in estimates] == [(1, 3), (1, 3)]
    assert job.run().complete and list_batch_sizes(server) == [3, 1]


def test_the_key_is_not_sent_to_a_results_url_on_another_server(start_server, create_job):
    gateway, upstream = start_server("anthropic"), start_server("anthropic")
    upstream_headers = []
    upstream.handle_http_request = lambda method, path, headers, data: (
        upstream_headers.append(dict(headers)) or (401, {})
    )
    gateway.results_origin = upstream.url
    assert create_job(gateway.create_model(), build_documents(1)).run().complete
    assert upstream_headers == []


def test_a_request_that_keeps_failing_is_reported_and_sent_again_by_a_rerun(server, create_job):
    server.choose_failure = lambda body: "expired" if "Person0" in json.dumps(body) else None
    server.script(HttpError(400, "Invalid text."))
    documents = [{"id": str(index), "text": f"Person{index} is 1."} for index in (0, 2, 4)]
    job = create_job(server.create_model(), documents)
    messages = [problem.message for result in job.results() for problem in result.problems]
    assert "xpired" in messages[0] and "Invalid text" in " ".join(messages)
    assert list_batch_sizes(server) == [3, 1, 1, 1, 1, 1]
    server.choose_failure = lambda body: None
    assert job.run().complete and list_batch_sizes(server)[6:] == [2]


@pytest.mark.parametrize(("limit_name", "limit"), [("max_item_count", 4), ("max_bytes", 6000)])
def test_batches_stay_within_the_size_limits(start_server, create_job, monkeypatch, limit_name, limit):
    server = start_server("openai")
    monkeypatch.setattr(f"langchain_fnextract.models.batch_apis.OpenAIBatchApi.{limit_name}", limit)
    assert create_job(server.create_model(), build_documents(20)).run().complete
    upload_sizes = [len(data) for name, data in server.files.items() if name.startswith("file-")]
    assert max(upload_sizes if limit_name == "max_bytes" else list_batch_sizes(server)) <= limit
    assert max(server.billed_bodies.values()) == 1


def test_batches_are_halved_to_fit_the_accounts_queue(start_server, create_job):
    server = start_server("openai")
    server.max_queued_count = 3
    assert create_job(server.create_model(), build_documents(20)).run().complete
    assert max(server.billed_bodies.values()) == 1


def test_a_rejected_forced_call_goes_in_the_next_round_without_it(start_server, create_job):
    server = start_server("anthropic")
    documents = [{"id": str(index), "text": f"Person{index} is 1."} for index in range(3)]
    assert create_job(server.create_model("claude-unreleased"), documents).run().records == 3
    assert list_batch_sizes(server) == [3, 3]


def test_requests_that_change_each_round_stop_the_job(start_server, create_job):
    class ChangingSelector(BaseExampleSelector):
        numbers = count()

        def add_example(self, example):
            raise NotImplementedError

        def select_examples(self, input_variables):
            return [(f"It rained on day {next(self.numbers)}.", {"people": []})]

    server = start_server("openai")
    with pytest.raises(DocumentError, match="differ from one round"):
        create_job(server.create_model(), build_documents(1), examples=ChangingSelector()).run()
    assert len(server.batches) == 1


def test_what_a_batch_cant_do_is_refused_before_any_request(start_server, create_job, tmp_path):
    groq, model = start_server("groq"), start_server("openai").create_model()
    with pytest.raises(DocumentError, match="is a ChatGroq"):
        create_job(groq.create_model(), [])
    with pytest.raises(DocumentError, match="fallbacks"):
        create_job(model.with_fallbacks([model]), [])
    with pytest.raises(DocumentError, match="needs a journal"):
        Job(Extractor(People, model), [], batch=True)
    with pytest.raises(DocumentError, match="billed whole"):
        Job(Extractor(People, model), [], output=tmp_path / "out.csv", batch=True, max_cost=1)
