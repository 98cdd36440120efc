"""Page images beside the text, through each provider's real client."""

import base64
import gc
import json
import pickle
import re
import tracemalloc
from email.message import EmailMessage
from pathlib import Path

import pytest
from click.testing import CliRunner
from langchain_core.runnables import ConfigurableField

from langchain_fnextract import Extractor, Job, ModelError, SchemaError, read_document
from langchain_fnextract.cli import main
from langchain_fnextract.cli.serve_config import load_config
from langchain_fnextract.documents import render_page_image
from langchain_fnextract.errors import import_extra
from langchain_fnextract.serve import create_app
from tests.documents.pdfs import FULL_PAGE_IMAGE, build_pdf, draw_image, draw_text
from tests.providers.batch_server import BatchServer
from tests.providers.provider_server import fill_schema
from tests.providers.schemas import People
from tests.providers.wire_formats import API_KEY
from tests.serve.apps import run_app

pytestmark = pytest.mark.heavy

IMAGE_PROFILE = {"image_inputs": True}
PAGES = [draw_text(50, 200, f"Person{index} is {20 + index}.") for index in range(1, 8)]


def list_people(request):
    matches = re.findall(r"(Person\d+) is\s+(\d+)", request.text)
    return fill_schema({"people": [{"name": name, "age": int(age)} for name, age in matches]})(request)


def list_images(request):
    encoded_images = re.findall(r"[/_]9j[/_][\w+/=-]+", request.json)
    return [
        base64.b64decode(encoded, altchars="-_" if encoded[0] == "_" else None) for encoded in encoded_images
    ]


def list_sent_pages(server, path):
    """Return the page numbers of each request's images."""
    data = path.read_bytes()
    numbers = {
        render_page_image(data, path.name, number): number
        for number in range(1, data.count(b"/Contents") + 1)
    }
    return sorted([numbers[image] for image in list_images(request)] for request in server.requests)


@pytest.fixture
def save_pdf(tmp_path):
    def save_pages(*pages):
        (tmp_path / "a.pdf").write_bytes(build_pdf(*pages))
        return tmp_path / "a.pdf"

    return save_pages


@pytest.fixture
def openai(start_server):
    server = start_server("openai")
    server.respond = list_people
    return server


@pytest.fixture
def without_ocr(monkeypatch):
    monkeypatch.setattr(
        "langchain_fnextract.documents.formats.ocr.load_engine", lambda: import_extra("absent", "ocr")
    )


def test_first_request_and_repair_have_the_images(server, save_pdf):
    path = save_pdf(*PAGES[:2])
    server.script(
        fill_schema({"people": [{"name": "Person1", "age": "old"}, {"name": "Person2", "age": 22}]})
    )
    server.respond = list_people
    model = server.create_model(profile=IMAGE_PROFILE)
    result = Extractor(People, model, vision=True, chunk_size=20_000).invoke(path)
    assert list_sent_pages(server, path) == [[1, 2], [1, 2]]
    assert [(item.text, item.page) for item in result.evidence.values()][2:] == [("Person2", 2), ("22", 2)]


@pytest.mark.parametrize("method", ["json_schema", "json_mode", "python"])
async def test_each_method_sends_the_images(openai, save_pdf, method):
    path = save_pdf(PAGES[0])
    result = await Extractor(People, openai.create_model(), vision=True, method=method).ainvoke(path)
    assert (list_sent_pages(openai, path), result.warnings) == ([[1]], {})


@pytest.mark.parametrize(
    ("chunk_size", "expected"),
    [
        (None, [[1, 2, 3, 4, 5], [6, 7]]),
        (19_000, [[1, 2, 3], [4, 5, 6], [7]]),
        (500, [[n] for n in range(1, 8)]),
    ],
)
def test_images_count_toward_the_chunk_size(openai, save_pdf, chunk_size, expected):
    path = save_pdf(*PAGES)
    result = Extractor(People, openai.create_model(), vision=True, chunk_size=chunk_size).invoke(path)
    assert list_sent_pages(openai, path) == expected
    assert ([person.age for person in result.data.people], result.warnings) == (list(range(21, 28)), {})


def test_record_cut_by_a_page_break_is_whole(openai, save_pdf):
    path = save_pdf(PAGES[0] + draw_text(50, 300, "Person2 is"), draw_text(50, 200, "22."))
    result = Extractor(People, openai.create_model(), vision=True, chunk_size=500).invoke(path)
    assert [person.age for person in result.data.people] == [21, 22]


def test_halves_have_the_images_of_their_pages(openai, save_pdf):
    def truncate_long_replies(request):
        is_long = len(list_images(request)) > 1 or request.text.count("Person") > 7
        return fill_schema({}, finish_reason="truncated")(request) if is_long else list_people(request)

    openai.respond = truncate_long_replies
    long_page = "".join(draw_text(50, 30 * index, f"Person{index} is {index}.") for index in range(10, 18))
    path = save_pdf(PAGES[0], long_page)
    result = Extractor(People, openai.create_model(), vision=True).invoke(path)
    assert list_sent_pages(openai, path) == [[1], [1, 2], [2], [2], [2]]
    assert [person.age for person in result.data.people] == [21, *range(10, 18)]


@pytest.mark.parametrize("text_pages", [[], PAGES[:1]])
@pytest.mark.parametrize("chunk_size", [None, 500])
def test_page_without_text_is_sent_with_a_warning(openai, save_pdf, without_ocr, text_pages, chunk_size):
    path = save_pdf(*text_pages, FULL_PAGE_IMAGE)
    openai.respond = fill_schema({"people": [{"name": "Grace"}]})
    result = Extractor(People, openai.create_model(), vision=True, chunk_size=chunk_size).invoke(path)
    sent_pages = [number for numbers in list_sent_pages(openai, path) for number in numbers]
    assert sent_pages == list(range(1, len(text_pages) + 2))
    assert result.complete and "/people/0/name" in result.unsupported
    assert "Its image was sent" in result.warnings[""]


def test_images_on_a_sent_page_give_no_warning(openai, save_pdf):
    document = read_document(save_pdf(PAGES[0] + draw_image(100, 300, 200)))
    extractor = Extractor(People, openai.create_model())
    assert "Images on page 1" in extractor.invoke(document).warnings[""]
    assert not list_images(openai.requests[0])
    assert extractor.with_options(vision=True).invoke(document).warnings == {}


def test_locked_document_keeps_its_images_through_pickle_as_on_ray(openai):
    document = read_document(Path(__file__).parents[1] / "documents" / "locked.pdf", password="sesame")
    assert b"sesame" not in pickle.dumps(document)
    Extractor(People, openai.create_model(), vision=True).invoke(pickle.loads(pickle.dumps(document)))
    assert len(list_images(openai.requests[0])) == len(document.pages) > 0


def test_source_without_page_images_gives_a_warning(openai):
    result = Extractor(People, openai.create_model(), vision=True).invoke("Person1 is 21.")
    assert result.complete and "only the text was sent" in result.warnings[""]


def test_model_without_image_inputs_is_refused_before_any_request(openai, save_pdf):
    model, text_model = openai.create_model(), openai.create_model("unknown")
    for options in (
        {"model": text_model},
        {"model": model.with_fallbacks([text_model])},
        {"verifier": text_model},
    ):
        with pytest.raises(ModelError, match=r"'unknown'.*image_inputs"):
            Extractor(People, **{"model": model, **options}, vision=True)
    with pytest.raises(SchemaError, match="raven"):
        Extractor(People, model, vision=True, method="raven")
    configurable = model.configurable_alternatives(ConfigurableField("llm"), text=text_model)
    with pytest.raises(ModelError, match="image_inputs"):
        Extractor(People, configurable, vision=True).invoke(
            save_pdf(PAGES[0]), {"configurable": {"llm": "text"}}
        )
    assert not openai.requests


def test_memory_does_not_grow_with_the_images(openai, save_pdf):
    def forget_request(request):
        openai.requests.clear()
        return list_people(request)

    def measure_peak(page_count):
        lines = "".join(draw_text(50, 100 + 20 * index, "W" * 30, 18) for index in range(12))
        document = read_document(save_pdf(*[lines] * page_count))
        tracemalloc.start()
        try:
            extractor.invoke(document)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    openai.respond = forget_request
    extractor = Extractor(People, openai.create_model(), vision=True, chunk_size=500, max_concurrency=1)
    measure_peak(1)
    assert measure_peak(16) < 1.5 * measure_peak(2)


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_failed_results_do_not_keep_their_files_in_memory(openai, tmp_path, is_corrupt):
    padding = "%" + "x" * 2_000_000 + "\n"
    for index in range(4):
        data = f"%PDF-{padding}".encode() if is_corrupt else build_pdf(PAGES[0] + padding)
        (tmp_path / f"{index}.pdf").write_bytes(data)
    openai.respond = fill_schema({}, finish_reason="truncated")
    job = Job(Extractor(People, openai.create_model()), tmp_path)
    list(job.results())  # imports and caches
    tracemalloc.start()
    try:
        results = list(job.results())
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < len(padding)
    finally:
        tracemalloc.stop()
    assert [bool(result.problems[0].error) for result in results] == [True] * 4


@pytest.mark.parametrize("is_attachment", [False, True])
def test_job_resumes_and_its_journal_has_no_images(openai, save_pdf, tmp_path, monkeypatch, is_attachment):
    monkeypatch.setattr("langchain_fnextract.jobs.reader._MIN_CACHED_SECONDS", -1)
    monkeypatch.setattr("langchain_fnextract.jobs.reader._MIN_CACHED_BYTES", 0)
    input_path = path = save_pdf(*PAGES)
    if is_attachment:
        message, input_path = EmailMessage(), tmp_path / "a.eml"
        message.set_content("See the list.")
        message.add_attachment(path.read_bytes(), "application", "pdf", filename="a.pdf")
        input_path.write_bytes(bytes(message))
    extractor = Extractor(People, openai.create_model(), vision=True)
    job = Job(extractor, input_path, output=tmp_path / "out.jsonl")
    text_estimate = Job(extractor.with_options(vision=False), input_path).estimate()
    assert 14_000 < job.estimate().input_tokens - text_estimate.input_tokens < 15_000
    assert (job.run().records, job.run().usage.requests, job.estimate().reused) == (7, 0, 2)
    assert list_sent_pages(openai, path) == [[1, 2, 3, 4, 5], [6, 7]]
    assert b"/9j/" not in job.journal.read_bytes()


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_batch_has_the_images(save_pdf, tmp_path, provider):
    path = save_pdf(*PAGES[:2])
    with BatchServer(provider) as server:
        server.respond = list_people
        extractor = Extractor(People, server.create_model(), vision=True)
        assert Job(extractor, path, output=tmp_path / "out.jsonl", batch=True).run().records == 2
        assert list_sent_pages(server, path) == [[1, 2]]


def test_commands_and_server_take_the_option(openai, save_pdf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path, runner = save_pdf(PAGES[0]), CliRunner(env={"KEY": API_KEY})
    (tmp_path / "gold.jsonl").write_text(json.dumps({"file": "a.pdf", "gold": []}))
    options = f"--schema name --many --vision --base-url {openai.url}/v1 --model-api-key-env KEY --model"
    openai.respond = fill_schema({"items": []})
    for command in "extract a.pdf", "eval gold.jsonl":
        outcome = runner.invoke(main, f"{command} {options} openai:gpt-4o")
        assert outcome.exit_code == 0, outcome.output
        assert "--force-vision" in runner.invoke(main, f"{command} {options} openai:unknown").output
        forced_options = options.replace("--vision", "--force-vision --verifier openai:other")
        outcome = runner.invoke(main, f"{command} {forced_options} openai:unknown")
        assert outcome.exit_code == 0, outcome.output
    (tmp_path / "serve.toml").write_text(
        f'model = "openai:gpt-4o"\nbase_url = "{openai.url}/v1"\nmodel_api_key = "{API_KEY}"\n'
        '[extractors.people]\nschema = "name"\nmany = true\nvision = true\n'
        '[extractors.forced]\nschema = "name"\nmany = true\nmodel = "openai:unknown"\nforce_vision = true\n'
    )
    with run_app(create_app(load_config("serve.toml")[0])) as client:
        for name in "people", "forced":
            response = client.post(f"/{name}/upload", files={"file": ("a.pdf", path.read_bytes())})
            assert response.is_success and "%PDF" not in response.text and "/9j/" not in response.text
    assert list_sent_pages(openai, path) == [[1]] * 8
