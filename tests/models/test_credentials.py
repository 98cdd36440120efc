"""Which endpoint receives a text, and which credentials go with it."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from langchain_core.language_models import FakeListChatModel

from langchain_fnextract import Caller, ModelError, SchemaError
from langchain_fnextract.cli import main
from langchain_fnextract.cli.serve_config import load_config
from langchain_fnextract.models import resolve_model
from tests.server import ScriptedServer, error, fills, says

OPENAI_ENVIRONMENT = {
    "OPENAI_API_KEY": "ambient-key",
    "OPENAI_ADMIN_KEY": "ambient-admin-key",
    "OPENAI_ORG_ID": "ambient-organization",
    "OPENAI_PROJECT_ID": "ambient-project",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway-Key: ambient-header\nauthorization: Bearer ambient-token",
}
TOOLS = str(Path(__file__).parents[2] / "examples" / "harbour.py")


@pytest.fixture(autouse=True)
def default_server(monkeypatch, tmp_path):
    """The endpoint that the environment's credentials belong to."""
    monkeypatch.chdir(tmp_path)
    with ScriptedServer(says("Hello.")) as running:
        for name, value in {**OPENAI_ENVIRONMENT, "OPENAI_BASE_URL": running.url}.items():
            monkeypatch.setenv(name, value)
        yield running


def get_price(item: str) -> int:
    """Return an item's price."""
    return 1


def assert_only_key_sent(server, expected_key):
    assert server.requests
    for request in server.requests:
        assert request.headers.get_all("Authorization") == [f"Bearer {expected_key}"]
        assert "ambient" not in str(request.headers)
        assert "OpenAI-Organization" not in request.headers


@pytest.mark.parametrize("api_key", [None, "server-key"])
async def test_another_server_gets_no_credential_from_the_environment(server, api_key):
    server.respond = says("Hello.")
    model = resolve_model("openai:any", base_url=server.url, api_key=api_key)
    model.invoke("Hi.")
    Caller([get_price], model).invoke("Hi.")
    await Caller([get_price], model).ainvoke("Hi.")
    assert_only_key_sent(server, api_key or "unused")


@pytest.mark.parametrize("suffix", [None, "", "/"])
def test_the_environments_endpoint_gets_its_credentials(default_server, monkeypatch, suffix):
    monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
    base_url = None if suffix is None else default_server.url + suffix
    Caller([get_price], resolve_model("openai:any", base_url=base_url)).invoke("Hi.")
    headers = default_server.requests[0].headers
    assert headers["Authorization"] == "Bearer ambient-key"
    assert headers["OpenAI-Organization"] == "ambient-organization"
    assert headers["OpenAI-Project"] == "ambient-project"


def test_another_path_of_the_same_gateway_gets_no_credential(default_server):
    resolve_model("openai:any", base_url=default_server.url + "/other-provider").invoke("Hi.")
    assert_only_key_sent(default_server, "unused")


@pytest.mark.parametrize(
    ("base_url", "expected_key"),
    [
        ("https://api.openai.com/v1", "ambient-key"),
        ("https://eu.api.openai.com/v1/", "ambient-key"),
        ("http://api.openai.com/v1", "unused"),
        ("https://api.openai.com.example/v1", "unused"),
        ("https://api.openai.com@server.example/v1", "unused"),
    ],
)
def test_only_openais_own_url_is_given_its_key(base_url, expected_key):
    model = resolve_model("openai:any", base_url=base_url)  # no request is sent
    assert model.openai_api_key.get_secret_value() == expected_key


@pytest.mark.parametrize("key_options", [[], ["--model-api-key-env", "SERVER_KEY"]])
@pytest.mark.parametrize(
    ("arguments", "reply"),
    [
        (["extract", "-", "--schema", "name"], fills({"name": "Ada"})),
        (["eval", "gold.jsonl", "--schema", "name"], fills({"name": "Ada"})),
        (["ask", "Hi.", "--tools", TOOLS], says("Hello.")),
    ],
)
def test_each_command_sends_only_the_named_key(server, arguments, reply, key_options):
    Path("gold.jsonl").write_text('{"text": "Ada rows.", "gold": {"name": "Ada"}}\n')
    server.respond = reply
    arguments = [*arguments, "--model", "openai:any", "--base-url", server.url, *key_options]
    result = CliRunner().invoke(main, arguments, input="Ada rows.", env={"SERVER_KEY": "server-key\n"})
    assert result.exit_code == 0, result.output
    assert_only_key_sent(server, "server-key" if key_options else "unused")


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--base-url", ""], "must start with http"), (["--model-api-key-env", "sk-typed"], "variable's name")],
)
def test_an_unset_shell_variable_sends_nothing(default_server, options, expected):
    result = CliRunner().invoke(main, ["ask", "Hi.", "--tools", TOOLS, "--model", "openai:any", *options])
    assert result.exit_code == 2 and expected in result.output and "sk-typed" not in result.output
    assert not default_server.requests


def test_a_401_without_a_key_names_the_settings(server):
    server.respond = error(401)
    with pytest.raises(ModelError, match="--model-api-key-env, model_api_key in TOML"):
        Caller([get_price], resolve_model("openai:any", base_url=server.url)).invoke("Hi.")


def test_an_invalid_key_is_refused_without_quoting_it(server):
    with pytest.raises(ModelError, match="API key must be") as raised:
        resolve_model("openai:any", base_url=server.url, api_key="first-half\nsecond-half")
    assert "half" not in str(raised.value)


def test_base_url_is_not_ignored_for_a_model_instance(llm, default_server):
    with pytest.raises(ModelError, match="constructor"):
        resolve_model(llm, base_url=default_server.url)


@pytest.mark.parametrize("api_key", [None, "server-key"])
def test_another_providers_key_stays_with_its_endpoint(server, monkeypatch, api_key):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "ambient-azure-key")
    monkeypatch.setenv("OPENAI_API_VERSION", "2026-01-01")
    server.respond = says("Hello.")
    model = resolve_model("azure_openai:any", base_url=f"{server.url}/openai", api_key=api_key)
    Caller([get_price], model).invoke("Hi.")
    assert server.requests[0].headers["api-key"] == (api_key or "unused")
    assert "ambient" not in str(server.requests[0].headers)


def test_another_providers_endpoint_gets_none_of_openais_credentials(server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
    monkeypatch.setenv("OPENAI_API_VERSION", "2026-01-01")
    monkeypatch.delenv("AZURE_OPENAI_API_KEY", raising=False)
    with pytest.raises(ModelError, match="would send OPENAI_API_KEY"):
        resolve_model("azure_openai:any")

    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    server.respond = says("Hello.")
    Caller([get_price], "azure_openai:any").invoke("Hi.")
    assert server.requests[0].headers["api-key"] == "azure-key"
    assert "ambient" not in str(server.requests[0].headers)


def test_a_provider_that_ignores_base_url_is_refused(server, monkeypatch):
    def create_model(name, **options):
        return FakeListChatModel(responses=["Hello."], **options)

    monkeypatch.setattr("langchain.chat_models.init_chat_model", create_model)
    with pytest.raises(ModelError, match="ignores base_url"):
        resolve_model("acme:any", base_url=server.url)


def load_tables(text):
    Path("serve.toml").write_text(text)
    return load_config("serve.toml")[0]


@pytest.mark.parametrize("top_level_model", ["", 'model = "openai:shared"'])
def test_a_table_inherits_base_url_and_a_key_only_with_it(server, default_server, top_level_model):
    with ScriptedServer(fills({"name": "Ada"})) as other_server:
        server.respond = other_server.respond
        tables = load_tables(f"""
            {top_level_model}
            base_url = "{server.url}"
            model_api_key = "server-key"
            [extractors]
            inheriting = {{schema = "name", model = "openai:llama"}}
            other = {{schema = "name", model = "openai:llama", base_url = "{other_server.url}"}}
            embedded = {{schema = "name", model = "local"}}
        """)
        tables["inheriting"].invoke("Ada rows.")
        tables["other"].invoke("Ada rows.")
    assert_only_key_sent(server, "server-key")
    assert_only_key_sent(other_server, "unused")
    assert type(tables["embedded"].model).__name__ == "ChatLocal"
    assert not default_server.requests


def test_a_table_with_another_provider_inherits_neither_base_url_nor_key(server, monkeypatch):
    table = '[extractors.people]\nschema = "name"\nmodel = "azure_openai:any"'
    with pytest.raises(SchemaError, match="Set base_url in each table"):
        load_tables(f'model = "openai:shared"\nbase_url = "{server.url}"\n{table}')

    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    monkeypatch.setenv("OPENAI_API_VERSION", "2026-01-01")
    server.respond = fills({"name": "Ada"})
    load_tables(f'model = "openai:shared"\nmodel_api_key = "openai-key"\n{table}')["people"].invoke("Ada.")
    assert server.requests[0].headers["api-key"] == "azure-key"
