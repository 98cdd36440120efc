import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from langchain_fnextract.cli import main
from tests.jobs import orders
from tests.server import calls, error, fills


@pytest.fixture
def run_extract(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
    monkeypatch.setenv("COLUMNS", "100")
    server.respond = orders.build_reply
    Path("a.txt").write_text(orders.build_text(0), encoding="utf-8")

    def invoke_command(*options, input=None, charset="utf-8"):
        arguments = orders.build_cli_arguments(server.url, *options)
        return CliRunner(charset, catch_exceptions=False).invoke(main, arguments, input=input)

    return invoke_command


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout_bytes.splitlines()]


def test_pipe_receives_one_json_line_per_document(run_extract):
    result = run_extract("a.txt", "-", input=orders.build_text(1))
    first, second = parse_json_lines(result)
    assert (result.exit_code, result.stderr) == (0, "")
    assert first.keys() >= {"source", "data", "evidence", "unsupported", "problems", "usage", "version"}
    assert (first["source"], first["data"], second["data"]) == (
        "a.txt",
        orders.build_records(0),
        orders.build_records(1),
    )
    assert [path.name for path in Path().iterdir()] == ["a.txt"]


def test_json_lines_are_read_from_stdin(run_extract):
    result = run_extract("-", input="\n".join(map(json.dumps, orders.build_documents(2))))
    assert [row["source"] for row in parse_json_lines(result)] == ["d0", "d1"]


def test_table_marks_evidence_and_unsupported_values(run_extract, server):
    server.respond = fills({"items": [{"ref": "r0a", "name": "Ada Byron", "count": 77}]})
    output = run_extract("a.txt", "--format=table").stdout
    assert all(part in output for part in ['r0a [6:9 "R0A"]', "Ada Byron [11:20]", "77 [not in the text]"])


def test_table_marks_a_warning_and_prints_its_reason(run_extract, server):
    server.respond = lambda request: calls((request.tool_names[0], orders.parse_records(request.text)[0]))
    Path("a.txt").write_text(f"{orders.build_text(0)}\n\n{orders.build_text(1)}", encoding="utf-8")
    arguments = orders.build_cli_arguments(
        server.url, "a.txt", "--format=table", "--chunk-size=150", "-o", "out.csv"
    )
    arguments.remove("--many")
    result = CliRunner(catch_exceptions=False).invoke(main, arguments)
    assert "R0A [6:9] [?]" in result.stdout
    assert "disagrees with 'R0A'" in next(
        line for line in result.stdout.splitlines() if line.startswith("? ref: ")
    )
    assert "1 record, 3 warnings." in result.stderr


@pytest.mark.parametrize("output_format", ["table", "jsonl"])
def test_printed_results_reveal_no_secret(run_extract, server, monkeypatch, output_format):
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = "from pydantic import *\nclass Order(BaseModel):\n ref: str\n name: SecretStr\n count: int"
    Path("secret_order.py").write_text(source)
    server.respond = fills(
        {"items": [orders.build_records(0)[0], {**orders.build_records(0)[2], "count": "many"}]}
    )
    arguments = [
        *orders.build_cli_arguments(server.url, "a.txt", "--format", output_format),
        "--schema=secret_order.py:Order",
    ]
    output = CliRunner(catch_exceptions=False).invoke(main, arguments).output
    assert [part for part in ("R0A", "rejected", "Ada", "Ravi") if part in output] == ["R0A", "rejected"]


def test_table_escapes_markup_and_control_codes(run_extract, server):
    name = "[red]x[/b] :smile: \x1b]0;hi\x07\u202e"
    server.respond = fills({"items": [{"ref": "R0A", "name": name}]})
    output = run_extract("-", "--format=table", input=json.dumps({"id": name, "text": f"R0A {name}"})).stdout
    assert output.count(r"[red]x[/b] :smile: \x1b]0;hi\x07\u202e") == 2


@pytest.mark.parametrize("output_format", ["table", "jsonl"])
def test_results_are_printed_when_stdout_is_not_utf8(run_extract, output_format):
    result = run_extract("a.txt", "--format", output_format, charset="ascii")
    assert (result.exit_code, b"hler" in result.stdout_bytes) == (0, True)


def test_rerun_resumes_from_the_journal_and_writes_outputs(run_extract, server):
    first, second = (run_extract("a.txt", "-o", "results/out.csv", "--html", "page.html") for _ in range(2))
    assert (first.exit_code, first.stdout, len(server.requests)) == (0, "", 1)
    assert first.stderr.startswith("1 document, 3 records. 1 request with")
    assert second.stderr.endswith("1 more from the journal. Wrote results/out.csv and page.html.\n")


def test_unreadable_file_does_not_stop_other_inputs(run_extract):
    Path("b.bin").write_bytes(bytes(range(256)))
    result = run_extract("b.bin", "a.txt")
    assert (result.exit_code, [row["complete"] for row in parse_json_lines(result)]) == (1, [False, True])
    assert result.stderr.startswith("b.bin is a binary file")


@pytest.mark.parametrize("schema", ["s.json", "s.py:Order", "order_module:Order"])
def test_files_that_options_name_are_not_inputs(run_extract, server, monkeypatch, schema):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("ex.jsonl").write_text(json.dumps({"text": orders.build_text(7), "gold": orders.build_records(7)}))
    if schema == "s.json":
        Path(schema).write_text(json.dumps(orders.SCHEMA))
    else:
        helper = f"{schema.split(':')[0].removesuffix('.py')}_fields"
        Path(f"{helper}.py").write_text("from pydantic import BaseModel\nclass Base(BaseModel):\n ref: str")
        source = f"from {helper} import Base\nclass Order(Base):\n name: str\n count: int"
        Path(schema.split(":")[0]).with_suffix(".py").write_text(source)
    arguments = [*orders.build_cli_arguments(server.url, ".", "--examples", "ex.jsonl"), "--schema", schema]
    result = CliRunner(catch_exceptions=False).invoke(main, arguments)
    assert (result.exit_code, [row["source"] for row in parse_json_lines(result)]) == (0, ["a.txt"])
    assert "Skipped ex.jsonl" in result.stderr


def test_emptied_directory_is_reported_and_the_output_is_kept(run_extract):
    orders.write_files({"jan/a.txt": 0, "feb/b.txt": 1})
    run_extract("jan", "feb", "-o", "out.csv")
    Path("feb/b.txt").unlink()
    result = run_extract("jan", "feb", "-o", "out.csv")
    notice_line, error_line = result.stderr.splitlines()
    assert (result.exit_code, notice_line.startswith("feb holds no documents")) == (1, True)
    assert error_line.count("out.partial.csv") == 1
    assert "R1A" in Path("out.csv").read_text(encoding="utf-8")


def test_dry_run_prints_an_estimate_without_requests(run_extract, server):
    assert run_extract("a.txt", "--dry-run").stdout.startswith("1 document: 1 request and about")
    assert server.requests == []


def test_rejected_api_key_prints_one_line_with_resume_instructions(run_extract, server):
    server.respond = error(401)
    result = run_extract("a.txt", "-o", "out.jsonl", "--model-api-key-env", "OPENAI_API_KEY")
    [line] = result.stderr.splitlines()
    assert result.exit_code == 1
    assert line.endswith("Check the API key. Run the same command again to resume.")


@pytest.mark.parametrize(
    ("arguments", "status", "expected_message"),
    [
        (["gone.txt"], 1, "no file or directory 'gone.txt'"),
        (["-"], 1, "<stdin> is empty"),
        (["empty"], 1, "holds no documents"),
        (["a.txt", "-o", "out.doc"], 2, "End it in .jsonl"),
        (["a.txt", "--html", "a.txt"], 2, "both an input and an output"),
        (["a.txt", "-o", "a.txt/out.csv"], 1, "Can't write"),
        (["a.txt", "--ray", "empty"], 2, "Put --ray after"),
        (["a.txt", "--examples", "a.txt"], 1, "line 1"),
    ],
)
def test_invalid_input_prints_a_one_line_error(run_extract, server, arguments, status, expected_message):
    Path("empty").mkdir()
    result = run_extract(*arguments)
    [line] = result.stderr.splitlines()
    assert (result.exit_code, expected_message in line, server.requests) == (status, True, [])


def test_fail_on_warnings_sets_the_exit_status(run_extract, server):
    assert run_extract("a.txt", "--fail-on-warnings").exit_code == 0
    server.respond = fills({"items": [record | {"count": 777} for record in orders.build_records(0)]})
    assert run_extract("a.txt").exit_code == 0
    for _ in range(2):  # the second run takes the reply from the journal
        result = run_extract("a.txt", "-o", "out.jsonl", "--fail-on-warnings")
        assert result.exit_code == 1 and "3 warnings" in result.stderr and Path("out.jsonl").exists()


def test_a_verifier_on_the_same_server_adds_warnings(run_extract, server):
    def respond(request):
        records = orders.build_records(0)
        return fills({"items": records[:2] if request["model"] == "second" else records})(request)

    server.respond = respond
    [row] = parse_json_lines(run_extract("a.txt", "--verifier", "openai:second"))
    assert list(row["warnings"]) == ["/2"] and row["usage"]["requests"] == 2
    refused = run_extract("a.txt", "--verifier", "openai:second", "--batch", "-o", "out.jsonl")
    assert refused.exit_code == 2 and "--verifier" in refused.stderr
