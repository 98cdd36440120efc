"""A rerun never loses finished results, a user's file or a file's permissions."""

import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

from langchain_fnextract import DocumentError, Job, ModelError, read_results
from langchain_fnextract.jobs import Journal
from tests.jobs import orders
from tests.server import error

VERSION_1 = Path(__file__).with_name("version1")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def list_sources(path):
    return [result.source for result in read_results(path)]


def copy_killed_job(extractor, directory, result_count=2):
    """Copy a running job's files, which is the state that `kill -9` leaves, and return its output path."""
    with closing(Job(extractor, orders.build_documents(3), output="running/out.jsonl").results()) as results:
        for _ in range(result_count):
            next(results)
        orders.copy_job_files(Path("running"), Path(directory))
    return Path(directory, "out.jsonl")


@pytest.mark.parametrize(
    "build_inputs", [lambda: Path("unmounted").glob("*.txt"), list], ids=["glob", "list"]
)
def test_rerun_without_inputs_keeps_the_output(extractor, output_path, build_inputs):
    Job(extractor, orders.build_documents(2), output=output_path).run()
    with pytest.raises(DocumentError, match="no documents"):
        Job(extractor, build_inputs(), output=output_path).run()
    assert orders.is_expected_output(output_path, 2)


@pytest.mark.parametrize("names", [["in/jan", "in/feb"], ["in"], ["in/jan", "in/feb/b.txt"]])
@pytest.mark.parametrize("is_recreated", [True, False], ids=["empty", "absent"])
def test_rerun_that_lost_a_directory_keeps_the_output(extractor, output_path, names, is_recreated):
    orders.write_files({"in/jan/a.txt": 0, "in/feb/b.txt": 1})
    job = Job(extractor, [Path(name) for name in names], output=output_path)
    job.run()
    expected = output_path.read_bytes()
    shutil.rmtree("in/feb")
    if is_recreated:
        Path("in/feb").mkdir()
    with pytest.raises(DocumentError, match=r"not replaced, because no documents were found in \S+in/feb"):
        job.run()
    assert output_path.read_bytes() == expected
    assert "in/jan/a.txt" in list_sources(job.partial_outputs[0])

    output_path.unlink()
    Job(extractor, Path("in/jan"), output=output_path).run()
    assert (list_sources(output_path), job.partial_outputs[0].exists()) == (["in/jan/a.txt"], False)


def test_glob_that_lost_a_directory_keeps_the_output(extractor, output_path):
    orders.write_files({"jan/a.txt": 0, "feb/b.txt": 1, "mar/c.txt": 2})
    Job(extractor, Path().glob("*/*.txt"), output=output_path).run()
    Path("feb/b.txt").rename("b.saved")
    with pytest.raises(DocumentError, match=r"no documents were found in \S+feb"):
        Job(extractor, Path().glob("*/*.txt"), output=output_path).run()
    assert len(list_sources(output_path)) == 3

    Path("b.saved").rename("feb/b.txt")
    Job(extractor, Path().glob("jan/*.txt"), output=output_path).run()
    assert list_sources(output_path) == ["jan/a.txt"]


def test_glob_of_directories_that_lost_one_keeps_the_output(extractor, output_path):
    orders.write_files({"in/jan/a.txt": 0, "in/feb/b.txt": 1})
    Job(extractor, sorted(Path("in").glob("*")), output=output_path).run()
    Path("in/feb").rename("unmounted")
    with pytest.raises(DocumentError, match=r"no documents were found in \S+feb"):
        Job(extractor, sorted(Path("in").glob("*")), output=output_path).run()
    assert list_sources(output_path) == ["in/feb/b.txt", "in/jan/a.txt"]


def test_each_empty_directory_is_a_failed_document_that_blocks_no_update(extractor, output_path):
    Path("feb").mkdir()
    Path("mar").mkdir()
    for name in ("jan/a.txt", "jan/b.txt"):
        orders.write_files({name: 0})
        assert Job(extractor, [Path("feb"), Path("jan"), Path("mar")], output=output_path).run().failed == 2
    assert list_sources(output_path) == ["feb", "jan/a.txt", "jan/b.txt", "mar"]


def test_deleting_some_inputs_updates_the_output(extractor, output_path):
    orders.write_files({"in/a.txt": 0, "in/b.txt": 1})
    Path("in/broken").mkdir()
    Path("in/broken/c.pdf").write_text("not a PDF")
    Job(extractor, Path("in"), output=output_path).run()
    Path("in/b.txt").unlink()
    shutil.rmtree("in/broken")
    assert Job(extractor, Path("in"), output=output_path).run().complete
    assert list_sources(output_path) == ["in/a.txt"]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_run_without_any_success_keeps_the_outputs(server, extractor, name):
    Job(extractor, orders.build_documents(3), output=name, html="page.html").run()
    expected = Path(name).read_bytes(), Path("page.html").read_bytes()
    server.respond = error(400)
    job = Job(
        extractor.with_options(instructions="New."), orders.build_documents(3), output=name, html="page.html"
    )
    with pytest.raises(DocumentError, match="every document failed") as caught:
        job.run()
    assert caught.value.partial.failed == 3
    assert (Path(name).read_bytes(), Path("page.html").read_bytes()) == expected
    assert "It went wrong" in job.partial_outputs[0].read_text(encoding="utf-8")


def build_failing_responder(number):
    return lambda request: error(400) if f"R{number}A" in request.text else orders.build_reply(request)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_rerun_in_which_one_document_fails_keeps_the_earlier_output(server, extractor, suffix):
    orders.write_files({"a.txt": 0, "b.txt": 1})
    output, kept_path = Path(f"out{suffix}"), Path(f"out.kept-1{suffix}")
    Job(extractor, Path(), output=output).run()
    output.chmod(0o600)
    expected = output.read_bytes()
    server.respond = build_failing_responder(1)
    job = Job(extractor.with_options(instructions="New."), Path(), output=output)
    assert job.run().failed == 1
    assert kept_path.read_bytes() == expected and str(kept_path) in job.notices[0]
    assert b"It went wrong" in output.read_bytes()
    assert (get_mode(output), get_mode(kept_path)) == (0o600, 0o600)

    # A repeated failure and a new document's failure lose nothing, and the kept file is no input.
    orders.write_files({"c.txt": 1})
    summary = job.run()
    assert (summary.documents, summary.failed, job.notices) == (3, 2, [])
    assert list(Path().glob("*.kept-*")) == [kept_path]


def test_failed_run_replaces_an_output_that_holds_only_failures(server, extractor, output_path):
    for message in ("First cause.", "Second cause."):
        server.respond = error(400, message)
        assert Job(extractor, orders.build_documents(1), output=output_path).run().failed == 1
        assert message in output_path.read_text()


@pytest.mark.parametrize("second_output", ["out.jsonl", "out.partial.jsonl", "./link/out.jsonl"])
def test_second_job_on_the_same_output_is_refused(extractor, second_output):
    Path("link").symlink_to(".")
    with closing(
        Job(extractor, orders.build_documents(3), output="out.jsonl", journal="a").results()
    ) as results:
        next(results)
        with pytest.raises(DocumentError, match="Another job is writing"):
            Job(extractor, orders.build_documents(1), output=second_output, journal="b").run()
        list(results)
    assert orders.is_expected_output(Path("out.jsonl"), 3)


def test_resume_after_a_kill_leaves_no_other_files(extractor):
    output = copy_killed_job(extractor, "killed")
    job = Job(extractor, orders.build_documents(3), output=output)
    job.run()
    assert orders.is_expected_output(output, 3)
    assert (sorted(path.name for path in output.parent.iterdir()), job.notices) == (
        ["out.journal", "out.jsonl"],
        [],
    )


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data + b"note\n",
        lambda data: data.replace(b"Ada", b"Eve"),
        lambda data: data.splitlines(True)[0],
    ],
    ids=["append", "replace", "delete"],
)
def test_partial_file_edited_after_a_kill_is_kept(extractor, edit):
    output = copy_killed_job(extractor, "killed")
    partial = Path("killed/out.partial.jsonl")
    edited = edit(partial.read_bytes())
    partial.write_bytes(edited)
    Path("killed/out.kept-1.jsonl").write_text("taken")
    job = Job(extractor, orders.build_documents(3), output=output)
    job.run()
    assert orders.is_expected_output(output, 3)
    assert Path("killed/out.kept-2.jsonl").read_bytes() == edited
    assert Path("killed/out.kept-1.jsonl").read_text() == "taken"
    assert "out.kept-2.jsonl" in job.notices[0]


def test_partial_file_replaced_during_the_run_is_not_published(extractor, output_path):
    partial = Path("out.partial.jsonl")
    with pytest.raises(DocumentError, match="changed after the job wrote it"):
        for _ in Job(extractor, orders.build_documents(2), output=output_path).results():
            partial.unlink()
            partial.write_text("mine")
    assert (partial.read_text(), output_path.exists()) == ("mine", False)


def test_interrupted_write_leaves_no_invalid_file(extractor, monkeypatch):
    def save_and_interrupt(workbook, file):
        original_save(workbook, file)
        file.truncate(10)
        raise KeyboardInterrupt

    original_save = openpyxl.Workbook.save
    monkeypatch.setattr(openpyxl.Workbook, "save", save_and_interrupt)
    job = Job(extractor, orders.build_documents(2), output="out.xlsx")
    with pytest.raises(KeyboardInterrupt):
        job.run()
    assert (job.partial_outputs, [path.name for path in Path().iterdir()]) == ([], ["out.journal"])


@pytest.mark.parametrize(
    ("old", "new"), [(b'{"add', b'["add'), (b'"count": 2', b'"count": 7'), (b"Ada", b"\xffda")]
)
def test_corrupt_reply_is_requested_again(extractor, output_path, old, new):
    Job(extractor, orders.build_documents(1), output=output_path).run()
    journal = Path("out.journal")
    assert old in journal.read_bytes()
    journal.write_bytes(journal.read_bytes().replace(old, new))
    assert Job(extractor, orders.build_documents(1), output=output_path).run().usage.requests == 1
    assert orders.is_expected_output(output_path, 1)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440], ids=oct)
def test_output_keeps_its_mode(server, extractor, name, mode):
    Job(extractor, orders.build_documents(1), output=name).run()
    Path(name).chmod(mode)
    server.respond = lambda request: (
        error(401, delay=0.1) if "R1A" in request.text else orders.build_reply(request)
    )
    job = Job(extractor, orders.build_documents(2), output=name)
    with pytest.raises(ModelError):
        job.run()
    assert get_mode(job.partial_outputs[0]) == mode
    server.respond = orders.build_reply
    job.run()
    assert get_mode(name) == mode


def test_only_the_owner_can_read_the_journal(extractor, output_path):
    for _ in Job(extractor, orders.build_documents(1), output=output_path).results():
        assert (get_mode("out.journal"), get_mode("out.journal-wal")) == (0o600, 0o600)


def test_killed_version_1_job_is_migrated_with_all_replies(extractor):
    directory = shutil.copytree(VERSION_1 / "killed", Path("moved"))
    partial_content = (directory / "out.partial.jsonl").read_bytes()
    with closing(sqlite3.connect(shutil.copytree(directory, Path("copy")) / "out.journal")) as database:
        keys = [key for (key,) in database.execute("SELECT key FROM replies")]
    with Journal(directory / "out.journal") as journal:
        stored = [journal.get(key).tool_calls[0]["args"]["items"] for key in keys]
        assert (get_mode(journal.path), get_mode(f"{journal.path}-wal")) == (0o600, 0o600)
    assert all(orders.build_records(number) in stored for number in range(2))

    for name in ("out.jsonl", "out.csv"):
        assert Job(extractor, orders.build_documents(3), output=directory / name).run().records == 9
    # Version 1 stored no digest of an unfinished file, so it may have been edited.
    assert (directory / "out.kept-1.jsonl").read_bytes() == partial_content


def test_version_1_output_survives_a_failed_rerun(server, extractor):
    output = shutil.copytree(VERSION_1, Path("moved")) / "out.jsonl"
    server.respond = error(400)
    with pytest.raises(DocumentError, match="every document failed"):
        Job(extractor, orders.build_documents(2), output=output).run()
    assert output.read_bytes() == (VERSION_1 / "out.jsonl").read_bytes()
