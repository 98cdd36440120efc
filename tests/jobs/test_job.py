import io
import re
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from langchain_core.documents import Document
from pydantic import BaseModel, field_validator
from rich.console import Console

from langchain_fnextract import DocumentError, Extractor, Job, ModelError, read_results
from langchain_fnextract.jobs import Journal, reader
from tests.documents.pdfs import build_pdf, draw_table, draw_text
from tests.jobs import orders, table_reader
from tests.server import error, says


def test_results_come_in_input_order_within_the_concurrency_limit(server, extractor, output_path):
    server.respond = lambda request: orders.build_reply(
        request, delay=0.1 if "R0A" in request.text else 0.005
    )
    summary = Job(extractor, orders.build_documents(30), output=output_path).run()
    assert orders.is_expected_output(output_path, 30)
    assert (summary.documents, summary.records, summary.failed, summary.usage.requests) == (30, 90, 0, 30)
    assert 1 < server.peak_concurrency <= 4
    assert sorted(path.name for path in output_path.parent.iterdir()) == ["out.journal", "out.jsonl"]


def test_input_read_ahead_is_bounded(extractor):
    consumed = []

    def generate_documents():
        while True:
            consumed.append(1)
            yield {"text": orders.build_text(len(consumed))}

    with closing(Job(extractor, generate_documents()).results()) as results:
        assert next(results).source == "#1"
    assert len(consumed) <= 100


def test_directory_with_invalid_files_links_and_the_jobs_output(extractor, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    (tmp_path / "sub/z.txt").write_text(orders.build_text(1), encoding="utf-8")
    (tmp_path / "a.pdf").write_text("not a PDF")
    (tmp_path / "b.txt").write_text(" \n")
    (tmp_path / "c.jsonl").write_text('{"id": 0, "text": "Hi \\ud83d"}\n{oops\n\n{"id": "x"}\n{"text": "Hi"}')
    (tmp_path / ".hidden").write_text("x")
    for name in ("out.csv", "out.jsonl", "out.jsonl"):
        job = Job(extractor, [tmp_path, tmp_path / "b.txt", tmp_path / "gone.txt"], output=tmp_path / name)
        outcomes = [(result.source.removeprefix(f"{tmp_path}/"), result.complete) for result in job.results()]
        assert outcomes == [
            ("a.pdf", False),
            ("b.txt", False),
            ("0", True),
            ("c.jsonl:2", False),
            ("x", False),
            ("c.jsonl:5", True),
            ("sub/z.txt", True),
            ("gone.txt", False),
        ]


def test_str_input_is_rejected(extractor):
    with pytest.raises(DocumentError, match="as a Path"):
        list(Job(extractor, "README.md").results())
    [result] = Job(extractor, Document(orders.build_text(3), id="note")).results()
    assert (result.source, result.data) == ("note", orders.build_records(3))


def test_a_validator_that_crashes_on_one_document_stops_no_other(server):
    class Order(BaseModel):
        ref: str
        name: str
        count: int

        @field_validator("ref")
        @classmethod
        def validate_ref(cls, ref):
            return {"R1A": ref, "R1B": ref, "R1C": ref}[ref]

    server.respond = orders.build_reply
    results = Job(Extractor(list[Order], server.llm()), orders.build_documents(3)).results()
    assert [result.complete for result in results] == [False, True, False]


def test_rerun_sends_no_request_and_writes_the_same_bytes(server, extractor, output_path):
    server.script(orders.build_truncated_reply)
    Job(extractor, orders.build_documents(5), output=output_path).run()
    first, request_count = output_path.read_bytes(), len(server.requests)
    summary = Job(extractor, orders.build_documents(5), output=output_path).run()
    assert (output_path.read_bytes(), len(server.requests), summary.usage.requests) == (
        first,
        request_count,
        0,
    )
    assert orders.is_expected_output(output_path, 5)


@pytest.mark.parametrize("failure", [error(400), says("Sorry, I can't.")], ids=["request", "reply"])
def test_rerun_retries_only_failed_requests(server, extractor, output_path, failure):
    server.respond = lambda request: failure if "R2" in request.text else orders.build_reply(request)
    assert Job(extractor, orders.build_documents(5), output=output_path).run().failed == 1
    server.respond = orders.build_reply
    assert Job(extractor, orders.build_documents(5), output=output_path).run().usage.requests == 1
    assert orders.is_expected_output(output_path, 5)


def test_changed_settings_or_text_never_get_a_stale_reply(server, extractor, output_path):
    Job(extractor, orders.build_documents(1), output=output_path).run()
    for changed_extractor in [
        extractor.with_options(instructions="Be exact."),
        extractor.with_options(model=server.llm(temperature=0.3)),
        extractor.with_options(model=server.llm("other")),
    ]:
        assert Job(changed_extractor, orders.build_documents(1), output=output_path).run().usage.requests == 1
    Job(extractor, [{"id": "d0", "text": orders.build_text(9)}], output=output_path).run()
    assert next(read_results(output_path)).data == orders.build_records(9)


@pytest.mark.parametrize(
    "fatal_response", [error(401), error(429, code="insufficient_quota")], ids=["key", "billing"]
)
def test_fatal_error_stops_the_job_and_it_resumes(server, extractor, output_path, fatal_response):
    server.script(*[orders.build_reply] * 10)
    server.respond = fatal_response
    with pytest.raises(ModelError) as caught:
        Job(extractor, orders.build_documents(50), output=output_path).run()
    assert len(server.requests) <= 16
    assert (caught.value.partial.usage.requests, output_path.exists()) == (10, False)
    server.respond = orders.build_reply
    assert Job(extractor, orders.build_documents(50), output=output_path).run().usage.requests == 40
    assert orders.is_expected_output(output_path, 50)


def test_max_tokens_stops_each_run_until_the_job_is_done(server, extractor, output_path):
    job = Job(extractor, orders.build_documents(30), output=output_path, max_tokens=2000)
    with pytest.raises(ModelError, match=r"^Stopped at the --max-tokens limit of 2,000") as caught:
        job.run()
    usage = caught.value.partial.usage
    assert 2000 <= usage.total_tokens <= 2000 + 4.1 * usage.total_tokens / usage.requests
    assert orders.is_expected_output(
        output_path.with_name("out.partial.jsonl"), caught.value.partial.documents
    )
    for _ in range(30):
        with suppress(ModelError):
            job.run()
            break
    assert orders.is_expected_output(output_path, 30)
    assert len(server.requests) == 30


def test_stop_in_a_long_document_stores_in_flight_replies(server, extractor, output_path):
    server.respond = lambda request: (
        error(401, delay=0.1) if "R0A" in request.text else orders.build_reply(request, delay=0.3)
    )
    long_document = {"text": "\n\n".join(map(orders.build_text, range(12)))}
    job = Job(extractor.with_options(chunk_size=300), long_document, output=output_path)
    with pytest.raises(ModelError):
        job.run()
    reply_count, server.respond = len(server.requests) - 1, orders.build_reply
    assert job.run().reused == reply_count > 0


def test_a_full_disk_loses_no_reply(server, extractor, output_path, monkeypatch):
    initialize, release = Journal._initialize_database, Journal._release_reserve

    def initialize_with_page_limit(journal):
        initialize(journal)
        journal._db.execute("PRAGMA max_page_count = 12")

    def release_and_raise_page_limit(journal):
        release(journal)
        journal._db.execute("PRAGMA max_page_count = 100")

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "_initialize_database", initialize_with_page_limit)
        patch.setattr(Journal, "_release_reserve", release_and_raise_page_limit)
        with pytest.raises(DocumentError, match="is full"):
            Job(extractor, orders.build_documents(60), output=output_path).run()
    Job(extractor, orders.build_documents(60), output=output_path).run()
    assert orders.is_expected_output(output_path, 60)
    assert len(server.requests) == 60


@pytest.mark.parametrize("name", ["out.jsonl", "out.partial.jsonl", "out.journal", "page.html"])
def test_user_file_is_not_overwritten(server, extractor, output_path, name):
    user_file = output_path.with_name(name)
    user_file.write_text("user content")
    with pytest.raises(DocumentError, match=name):
        Job(
            extractor, orders.build_documents(1), output=output_path, html=output_path.with_name("page.html")
        ).run()
    assert (user_file.read_text(), server.requests) == ("user content", [])


def test_output_edited_during_the_run_is_not_overwritten(server, extractor, output_path):
    def overwrite_output_and_reply(request):
        output_path.write_text("user content")
        return orders.build_reply(request)

    Job(extractor, orders.build_documents(1), output=output_path).run()
    server.respond = overwrite_output_and_reply
    for _ in range(2):
        with pytest.raises(DocumentError, match="changed after the job wrote it"):
            Job(extractor, orders.build_documents(2), output=output_path).run()
    assert output_path.read_text() == "user content"


def test_output_that_is_also_an_input_is_rejected(extractor, output_path):
    with pytest.raises(DocumentError, match="both an input and an output"):
        Job(extractor, output_path, output=output_path)


def test_output_and_html_with_one_path_are_rejected(extractor, output_path):
    with pytest.raises(DocumentError, match="must be different files"):
        Job(extractor, [], output=output_path, html=output_path)


def test_two_jobs_cannot_share_a_journal(extractor, output_path):
    Job(extractor, orders.build_documents(1), output=output_path).run()
    with Journal(output_path.with_suffix(".journal")), pytest.raises(DocumentError, match="Another job"):
        Job(extractor, orders.build_documents(1), output=output_path).run()


def test_an_estimate_sends_and_writes_nothing(server, extractor, output_path):
    estimate = Job(extractor, [*orders.build_documents(6), {"text": ""}], output=output_path).estimate()
    assert (estimate.documents, estimate.requests, len(estimate.unreadable)) == (7, 6, 1)
    assert (server.requests, list(output_path.parent.iterdir())) == ([], [])
    usage = Job(extractor, orders.build_documents(6), output=output_path).run().usage
    assert estimate.input_tokens == pytest.approx(usage.input_tokens, rel=0.3)
    estimate = Job(extractor, orders.build_documents(8), output=output_path).estimate()
    assert (estimate.requests, estimate.reused) == (2, 6)


def test_slow_parse_is_cached_in_the_journal(extractor, output_path, monkeypatch):
    path = output_path.with_name("a.pdf")
    path.write_bytes(build_pdf(" " * 6000, draw_text(50, 100, orders.build_text(0).split("\n")[0])))
    monkeypatch.setattr(reader, "_MIN_CACHED_SECONDS", 0)
    [first] = Job(extractor, path, output=output_path).results()
    monkeypatch.setattr("langchain_fnextract.documents.reading._parse_by_format", None)
    [second] = Job(extractor, path, output=output_path).results()
    assert (second, second.evidence["/0/ref"].page) == (first, 2)


def test_version_1_output_and_journal_are_readable(tmp_path):
    directory = shutil.copytree(Path(__file__).with_name("version1"), tmp_path / "moved")
    [result] = read_results(directory / "out.jsonl")
    assert (result.source, result.data, result.evidence["/0/ref"].start) == ("d0", orders.build_records(0), 6)
    with closing(sqlite3.connect(directory / "out.journal")) as database:
        [(key,)] = database.execute("SELECT key FROM replies")
    with Journal(directory / "out.journal") as journal:
        assert journal.get(key).tool_calls[0]["args"] == {"items": orders.build_records(0)}
        assert journal.list_files() >= {directory / "out.jsonl"}


def test_files_from_a_later_version_are_refused(extractor, output_path):
    Job(extractor, orders.build_documents(1), output=output_path).run()
    with closing(sqlite3.connect(output_path.with_suffix(".journal"))) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(DocumentError, match="version 3 journal"):
        Job(extractor, orders.build_documents(1), output=output_path).run()
    output_path.write_text('{"version": 3}')
    with pytest.raises(DocumentError, match="version 3 output"):
        list(read_results(output_path))


@pytest.mark.parametrize("max_reply_length", [None, 300])
def test_a_long_table_gives_each_row_once_on_its_page(server, tmp_path, max_reply_length):
    headings, column_offsets = ["Company", "City", "Staff"], [50, 200, 350]
    rows = [
        [f"Firm {'ABCDE'[index // 3 % 5]}", "Leeds", str(index // 3 + 1)] for index in range(90)
    ]  # equal in threes
    path = tmp_path / "a.pdf"
    path.write_bytes(
        build_pdf(
            draw_table([headings, *rows[:31]], column_offsets),
            draw_table(rows[31:62], column_offsets),
            draw_table(rows[62:], column_offsets),
        )
    )
    server.respond = table_reader.build_responder(headings, headings, max_reply_length)
    [result] = Job(
        Extractor(table_reader.build_schema(headings), server.llm(), chunk_size=500), path
    ).results()
    assert table_reader.list_rows_with_pages(result) == [
        ({index // 31 + 1}, *row) for index, row in enumerate(rows)
    ]


def test_progress_bar_shows_counts_and_remaining_time(extractor):
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=100)
    list(Job(extractor, [*orders.build_documents(2), {"text": ""}]).results(progress=console))
    assert re.search(r"3/3 documents  \d+ tokens  1 failed  0:00:00 left", console.file.getvalue())
