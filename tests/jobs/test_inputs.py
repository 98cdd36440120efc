"""Which files a job reads, and how it names their results."""

import json
import subprocess
from pathlib import Path

import pytest
from langchain_core.documents import Document

from langchain_fnextract import DocumentError, Job
from langchain_fnextract.documents import limits
from tests.growth import measure_peak_memory
from tests.jobs import orders


@pytest.fixture(autouse=True)
def input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    orders.write_files({"in/a.txt": 0})


def list_sources(job):
    return [result.source for result in job.results()]


@pytest.mark.parametrize(
    ("link", "target"), [("in/up", ".."), ("in/sub/up", "../.."), ("in/sub/self", "."), ("other/up", "..")]
)
def test_link_to_ancestor_is_not_followed(server, extractor, link, target):
    orders.write_files({"private/x.txt": 9, "in/sub/b.txt": 1, "other/c.txt": 2})
    Path("in/linked").symlink_to("../other")
    Path(link).symlink_to(target)
    job = Job(extractor, Path("in"))
    assert list_sources(job) == ["in/a.txt", "in/linked/c.txt", "in/sub/b.txt"]
    assert not any("R9" in request.text for request in server.requests)
    [notice] = job.notices
    assert "link to a directory that contains it" in notice


@pytest.mark.parametrize("link", ["in/0-latest.txt", "in/latest.txt", "latest.txt"])
def test_linked_file_is_read_once(extractor, link):
    Path(link).symlink_to(Path("in/a.txt").resolve())
    job = Job(extractor, [Path("in"), Path(link)] if link == "latest.txt" else Path("in"))
    assert list_sources(job) == ["in/a.txt"]
    assert [notice.split(":")[0] for notice in job.notices] == [f"Skipped {link}"]


def test_links_to_one_outside_or_hidden_file_give_one_result(extractor):
    orders.write_files({"outside.txt": 1, "in/.store/b.txt": 2})
    Path("in/x.txt").symlink_to("../outside.txt")
    Path("in/y.txt").symlink_to("../outside.txt")
    Path("in/z.txt").symlink_to(".store/b.txt")
    assert list_sources(Job(extractor, Path("in"))) == ["in/a.txt", "in/x.txt", "in/z.txt"]


def test_hidden_files_and_empty_subdirectories_are_reported(extractor):
    orders.write_files({"in/.b.txt": 1, "in/.DS_Store": 2})
    Path("in/empty").mkdir()
    job = Job(extractor, Path("in"))
    assert list_sources(job) == ["in/a.txt"]
    assert [notice.split(":")[0] for notice in job.notices] == ["Skipped in/.b.txt", "Skipped in/empty"]


def test_earlier_output_is_an_input_only_after_the_user_replaces_it(extractor):
    Job(extractor, Path("in"), output="in/p.csv").run()
    assert list_sources(Job(extractor, Path("in"), output="in/p.jsonl")) == ["in/a.txt"]
    orders.write_files({"in/p.csv": 1})
    job = Job(extractor, Path("in"), output="in/p.jsonl")
    assert job.estimate().documents == 2
    assert list_sources(job) == ["in/a.txt", "in/p.csv"]


def test_lazy_glob_never_yields_the_jobs_own_files(extractor):
    for _ in range(2):
        job = Job(extractor, Path("in").glob("*"), output="in/out.jsonl", html="in/page.html")
        assert list_sources(job) == ["in/a.txt"]


def test_excluded_files_are_skipped_even_if_named(extractor):
    orders.write_files({"in/examples.txt": 1})
    job = Job(extractor, [Path("in/examples.txt"), Path("in")], exclude=["in/examples.txt"])
    assert list_sources(job) == ["in/a.txt"]
    assert "Skipped in/examples.txt" in job.notices[0]


def test_another_jobs_output_is_one_failed_document(extractor):
    Job(extractor, orders.build_documents(5), output="out.jsonl").run()
    [result] = Job(extractor, Path("out.jsonl")).results()
    assert "is a job's output" in result.problems[0].message


@pytest.mark.heavy
def test_redirected_standard_streams_are_not_inputs(server):
    server.respond = orders.build_reply
    with Path("in/z.jsonl").open("wb") as stdout, Path("in/z.log").open("wb") as stderr:
        process = orders.start_cli(server.url, "in", stdout=stdout, stderr=stderr, stdin=subprocess.DEVNULL)
        assert process.wait(300) == 0
    assert [row["source"] for row in orders.read_rows(Path("in/z.jsonl"))] == ["in/a.txt"]


def test_repeated_ids_get_distinct_sources(extractor):
    rows = [{"id": row_id, "text": orders.build_text(0)} for row_id in (1, "1 (2)", 1, "1", "in/a.txt")]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    page = Document(orders.build_text(0), metadata={"source": "in/a.txt"})
    assert list_sources(Job(extractor, [Path("in"), Path("rows.jsonl"), page])) == [
        "in/a.txt",
        "1",
        "1 (2)",
        "1 (2) (2)",
        "1 (3)",
        "in/a.txt (2)",
        "in/a.txt (3)",
    ]


@pytest.mark.parametrize(("utf8_count", "legacy_count"), [(5, 1), (1, 1), (1, 40), (0, 40)])
def test_utf8_lines_survive_lines_in_another_encoding(extractor, utf8_count, legacy_count):
    text = "Order R1: Zoë Müller asked for 2 crates. Le café était fermé à Noël, très tôt."
    line = json.dumps({"text": text}, ensure_ascii=False) + "\n"
    Path("rows.jsonl").write_bytes(line.encode("cp1252") * legacy_count + line.encode() * utf8_count)
    results = list(Job(extractor, Path("rows.jsonl")).results())
    assert [result.text for result in results[legacy_count:]] == [text] * utf8_count
    if legacy_count > utf8_count:
        assert [result.text for result in results[:legacy_count]] == [text] * legacy_count
    else:
        assert "line 1, is not in the file's encoding" in results[0].problems[0].message


def test_directories_without_any_document_are_an_error(extractor):
    Path("empty").mkdir()
    job = Job(extractor, Path("empty"), output="out.csv")
    assert job.estimate().unreadable == ["empty holds no documents, hidden files aside. Check the path."]
    with pytest.raises(DocumentError, match="empty holds no documents"):
        job.run()
    assert not Path("out.csv").exists()


def test_csv_file_past_the_cell_limit_is_refused_before_it_is_in_memory(extractor, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 100_000)
    byte_count = Path("large.csv").write_bytes(b"12,34,56,78\n" * 3_000_000)
    with measure_peak_memory() as memory:
        [result] = Job(extractor, Path("large.csv")).results()
    assert "cells or more" in result.problems[0].message
    assert memory.peak_bytes < byte_count / 2


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.txt"])
def test_gbk_line_that_is_also_valid_utf8_is_read_as_gbk(extractor, name):
    texts = ["今天我们在北京的书店里买了很多中文图书，大家都非常高兴。"] * 10 + ["小说"]
    lines = [json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts]
    Path(name).write_bytes("".join(lines).encode("gbk") + lines[0].encode())
    text = "".join(result.text for result in Job(extractor, Path(name)).results())
    assert "小说" in text and text.count(texts[0]) == 11
