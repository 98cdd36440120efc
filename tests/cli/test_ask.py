import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from langchain_fnextract.cli import main
from tests.server import Answer, ScriptedServer, calls, says

EXAMPLES = Path(__file__).parents[2] / "examples"
HARBOUR_OPTIONS = ("--tools", str(EXAMPLES / "harbour.py"))
FEE_CALL = calls(("harbour_fee", {"port": "Oban"}))


@pytest.fixture
def run_ask(server):
    def invoke_command(*options, stdin=None, charset="utf-8"):
        model_options = ["--model", "openai:scripted", "--base-url", server.url]
        return CliRunner(charset).invoke(main, ["ask", "Go.", *model_options, *options], input=stdin)

    return invoke_command


def test_answer_goes_to_stdout_and_calls_to_stderr(server, run_ask):
    server.script(FEE_CALL, says("42 \x1b[2Jeuros."))
    result = run_ask(*HARBOUR_OPTIONS)
    assert (result.exit_code, result.stdout) == (0, "42 \\x1b[2Jeuros.\n")
    assert result.stderr == '→ harbour_fee(port="Oban")\n← harbour_fee: 42.0\n'


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], b"\\uc5ec\\uc218"),
        (["--dry-run"], b"\\uc5ec\\uc218"),
        (["--json"], "여수".encode()),
        (["--dry-run", "--json"], "여수".encode()),
    ],
)
def test_output_is_printed_when_stdout_is_not_utf8(server, run_ask, options, expected):
    server.script(calls(("search_products", {"keyword": "여수"})), says("여수"))
    result = run_ask("--tools", str(EXAMPLES / "products.py"), *options, charset="cp1252")
    assert result.exit_code == 0 and expected in result.stdout_bytes


def test_module_provides_only_its_own_public_functions(server, run_ask, tmp_path):
    module = tmp_path / "own_tools.py"
    module.write_text(
        "from shutil import rmtree\ndef hello(): print('noise')\ndef _hidden(): ...\ndef main(): ...\n"
    )
    server.script(calls(("hello", {})), says("Done."))
    result = run_ask("--tools", str(module), "--tools", f"{HARBOUR_OPTIONS[1]}:ship_of", "--json")
    assert server.requests[0].tool_names == ["hello", "ship_of", "ask_user"]
    assert json.loads(result.stdout)["calls"][0]["status"] == "done"


def test_model_question_without_a_terminal_exits_with_1(server, run_ask):
    server.script(calls(("ask_user", {"question": "Which port?"})))
    result = run_ask(*HARBOUR_OPTIONS)
    assert (result.exit_code, result.stdout) == (1, "Which port?\n")


def test_failed_last_call_exits_with_1(server, run_ask):
    server.script(calls(("harbour_fee", {"port": "Atlantis"})), says("No such port."))
    result = run_ask(*HARBOUR_OPTIONS)
    assert (result.exit_code, result.stdout) == (1, "No such port.\n")


def test_json_keeps_the_calls_made_before_an_error(server, run_ask):
    server.respond = FEE_CALL
    result = run_ask(*HARBOUR_OPTIONS, "--json", "--max-rounds", "2")
    assert (result.exit_code, len(json.loads(result.stdout)["calls"])) == (1, 2)


def test_confirm_and_dry_run_do_not_execute_calls(server, run_ask):
    server.script(FEE_CALL, says("Not run."), FEE_CALL)
    assert "refused" in run_ask(*HARBOUR_OPTIONS, "--confirm", stdin="n\n").stderr
    assert run_ask(*HARBOUR_OPTIONS, "--dry-run").stdout == 'harbour_fee(port="Oban")\n'


@pytest.mark.parametrize(
    "options", [(), ("--tools", "no_such.py"), ("--allow-writes",), ("--tools", "errno")]
)
def test_usage_error_exits_with_2(server, run_ask, options):
    assert run_ask(*options).exit_code == 2
    assert not server.requests


def test_sql_option_queries_the_database(server, run_ask, tmp_path):
    with closing(sqlite3.connect(tmp_path / "boats.db")) as database:
        database.executescript("CREATE TABLE boats (name); INSERT INTO boats VALUES ('Maren');")
    server.script(calls(("query_db", {"query": "SELECT name FROM boats"})), says("Maren."))
    result = run_ask("--sql", str(tmp_path / "boats.db"), "--json")
    assert json.loads(result.stdout)["calls"][0]["result"] == [{"name": "Maren"}]


def test_openapi_option_calls_the_api_with_headers(server, run_ask, tmp_path):
    body = {
        "content": {
            "application/json": {"schema": {"type": "object", "properties": {"boat": {"type": "string"}}}}
        }
    }
    operation = {"operationId": "moor", "requestBody": body, "responses": {}}
    spec = tmp_path / "spec.json"
    spec.write_text(json.dumps({"openapi": "3.1.0", "info": {}, "paths": {"/moor": {"post": operation}}}))
    server.script(calls(("moor", {"body": {"boat": "Maren"}})), says("Berth 4."))
    with ScriptedServer(Answer(body={"berth": 4})) as api:
        result = run_ask(
            "--openapi", str(spec), "--api-url", api.url, "--header", "X-Key: k3y", "--allow-writes"
        )
    assert (result.stdout, api.requests, api.requests[0].headers["X-Key"]) == (
        "Berth 4.\n",
        [{"boat": "Maren"}],
        "k3y",
    )


@pytest.mark.parametrize("answer", ["At noon.", "At noon (https://tides.example/oban)."])
def test_search_result_is_cited_exactly_once(server, run_ask, monkeypatch, answer):
    hit = {"title": "Tides", "url": "https://tides.example/oban", "content": "Noon.", "score": 1}
    server.script(lambda request: calls((request.tool_names[0], {"query": "tide"})), says(answer))
    with ScriptedServer(Answer(body={"results": [hit]})) as tavily:
        monkeypatch.setenv("TAVILY_API_KEY", "tvly-test")
        monkeypatch.setenv("TAVILY_BASE_URL", tavily.url)
        result = run_ask("--search")
    assert result.stdout.count(hit["url"]) == 1


def test_figure_result_is_saved_as_png(server, run_ask, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    server.script(calls(("draw_circle", {})), says("Drawn."))
    result = run_ask("--tools", str(EXAMPLES / "drawing.py"))
    [image_path] = tmp_path.glob("*.png")
    assert str(image_path) in result.stderr
    assert image_path.read_bytes().startswith(b"\x89PNG")


def test_paused_run_is_saved_and_resumed_once(server, run_ask, tmp_path):
    path = tmp_path / "run.json"
    options = [*HARBOUR_OPTIONS, "--state", str(path)]

    def resume_run(*decisions):
        model_options = ["--model", "openai:scripted", "--base-url", server.url]
        return CliRunner().invoke(main, ["ask", *model_options, *options, *decisions])

    server.script(FEE_CALL, calls(("harbour_fee", {"port": "Leith"})), says("42 euros."))
    result = run_ask(*options, "--interrupt-on", "harbour_fee")
    assert (result.exit_code, result.stdout) == (1, "")
    assert 'call_0  harbour_fee(port="Oban")' in result.stderr
    assert "unfinished run" in run_ask(*options).stderr
    assert "ids of pending calls" in resume_run("--approve", "other").stderr

    result = resume_run("--approve", "call_0")
    assert (result.exit_code, result.stderr.count("← harbour_fee")) == (1, 1)
    assert 'call_0  harbour_fee(port="Leith")' in result.stderr
    result = resume_run("--refuse", "call_0")
    assert (result.exit_code, result.stdout, "←" in result.stderr) == (0, "42 euros.\n", False)
    assert (path.exists(), resume_run("--approve", "call_0").exit_code) == (False, 2)


def test_interrupt_on_needs_state_file_that_is_new_or_a_saved_run(run_ask, tmp_path):
    assert "needs --state" in run_ask(*HARBOUR_OPTIONS, "--interrupt-on", "harbour_fee").stderr
    path = tmp_path / "notes.json"
    path.write_text("[1]")
    assert "not a saved run" in run_ask(*HARBOUR_OPTIONS, "--state", str(path)).stderr
    assert path.read_text() == "[1]"
