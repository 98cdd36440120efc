import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from langchain_fnextract.cli import main
from tests.server import calls, fills, says

EXAMPLE_CONFIG = Path(__file__).parents[2] / "examples" / "serve.toml"
PEOPLE_TABLE = '[extractors.people]\nschema = "name"\n'


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FNEXTRACT_API_KEY", raising=False)


@pytest.fixture
def serve_config(monkeypatch):
    """A function that runs `fnextract serve CONFIG`, and returns an in-process client for its app."""
    apps = []
    monkeypatch.setattr("uvicorn.Server.run", lambda server, sockets: apps.append(server.config.app))

    def run_command(config):
        result = CliRunner().invoke(main, ["serve", config, "--port", "0"])
        assert result.exit_code == 0, result.output
        return TestClient(apps.pop())

    return run_command


@pytest.mark.heavy
def test_example_config_is_served_from_any_directory(server, monkeypatch):
    monkeypatch.setenv("FNEXTRACT_MODEL", "openai:scripted")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("FNEXTRACT_API_KEY", "s3cret")
    server.script(
        fills({"items": [{"name": "Ada"}]}), calls(("cheapest_products", {"count": 1})), says("A case.")
    )
    command = [Path(sys.executable).with_name("fnextract"), "serve", EXAMPLE_CONFIG, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        try:
            first_line = process.stderr.readline()
            assert first_line.startswith("people: http://127.0.0.1:"), first_line
            address = first_line.split()[1].removesuffix("/people/playground/")
            with httpx.Client(
                base_url=address, headers={"Authorization": "Bearer s3cret"}, timeout=30
            ) as client:
                people = client.post("/people/invoke", json={"input": "Ada rows."}).json()["output"]
                shop = client.post("/shop/invoke", json={"input": "What is cheapest?"}).json()["output"]
                assert client.get("/", headers={"Authorization": ""}).status_code == 401
        finally:
            process.send_signal(signal.SIGINT)
        log = process.stderr.read()
    assert people["data"] == [{"name": "Ada", "age": None, "city": None}]
    assert shop["calls"][0]["result"] == [{"name": "Trail Map Case", "price": 6.5}]
    assert process.returncode == 0 and "Traceback" not in log and "s3cret" not in log


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "server.example"])
def test_non_loopback_host_requires_an_api_key(host):
    result = CliRunner().invoke(main, ["serve", "never-read.toml", "--host", host])
    assert result.exit_code == 2 and "FNEXTRACT_API_KEY" in result.output


def test_port_in_use_prints_a_one_line_error():
    Path("serve.toml").write_text(PEOPLE_TABLE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = CliRunner().invoke(main, ["serve", "serve.toml", "--port", str(listener.getsockname()[1])])
    assert result.exit_code == 1 and "Choose another" in result.output and result.output.count("\n") == 1


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (None, "serve.toml"),
        ("", "serves nothing"),
        ("people: yes", "not TOML"),
        ("[extractor.people]", "Use extractors"),
        ('[extractors.people]\nshema = "name"', "shema is unknown. Use schema"),
        ("[extractors.people]", "schema is missing"),
        (PEOPLE_TABLE + 'many = "lots"', "many is 'lots'"),
        (PEOPLE_TABLE + 'examples = "absent.jsonl"', "'people': "),
        (PEOPLE_TABLE + 'model = "${NO_SUCH_SETTING}"', "not set"),
        (PEOPLE_TABLE + "[callers.people]", "Rename one"),
        (PEOPLE_TABLE + "[limits]\nmax_batch = 0", "max_batch must be an integer >= 1, got 0"),
        ("[callers.shop]", "'shop': There are no tools. Give tools, openapi, sql or search"),
    ],
)
def test_invalid_config_prints_a_one_line_error(text, expected_message):
    if text is not None:
        Path("serve.toml").write_text(text)
    result = CliRunner().invoke(main, ["serve", "serve.toml"])
    assert result.exit_code == 2 and expected_message in result.output and result.output.count("\n") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_is_decoded_and_variables_are_expanded(serve_config, server, monkeypatch, encoding):
    monkeypatch.setenv("MODEL_URL", server.url)
    text = 'model = "openai:shared"\nbase_url = "${MODEL_URL}"\n'
    text += PEOPLE_TABLE + 'instructions = "Café ${price}"\n'
    Path("serve.toml").write_text(text + "[limits]\nmax_batch = 5\n", encoding, newline="\r\n")
    client = serve_config("serve.toml")
    server.script(fills({"name": "Ada"}))
    output = client.post("/people/invoke", json={"input": "Ada rows."}).json()["output"]
    assert output["data"] == {"name": "Ada"}
    assert server.requests[0]["model"] == "shared" and "Café ${price}" in str(server.requests[0])
    response = client.post("/people/batch", json={"inputs": ["Hm."] * 6})
    assert response.status_code == 413 and "Send 5 at most" in response.json()["detail"]


def test_python_config_selects_the_runnables(serve_config, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("served.py").write_text(
        "from langchain_fnextract import Caller, Extractor\n"
        "def ping() -> str:\n    'Answer.'\n"
        "pings, _hidden = Extractor(ping), Extractor(ping)\n"
        "tools = Caller([ping])\n"
        "routes = {'v1/ping': pings}\n"
    )
    for config, expected_output_fields in [
        ("served.py", {"pings": "evidence", "tools": "calls"}),
        ("served.py:routes", {"v1/ping": "evidence"}),
        ("served.py:tools", {"tools": "calls"}),
    ]:
        client = serve_config(config)
        assert client.get("/").json().keys() == expected_output_fields.keys()
        for name, field in expected_output_fields.items():
            assert field in client.get(f"/{name}/output_schema").json()["properties"]
