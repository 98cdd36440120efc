"""Runs the recipes in docs/models.md, with each provider's client pointed at its loopback server."""

import langchain.chat_models.base
import pytest

from tests.providers.provider_server import fill_schema
from tests.providers.wire_formats import API_KEY, WIRE_FORMATS
from tests.recordings import ROOT
from tests.test_docs import iter_code_blocks

pytestmark = pytest.mark.heavy

_PROVIDERS_BY_PREFIX = {"bedrock_converse": "bedrock", "google_genai": "gemini", "mistralai": "mistral"}


def test_each_recipe_extracts_through_its_providers_client(start_server, monkeypatch):
    servers = {provider: start_server(provider) for provider in WIRE_FORMATS}
    for server in servers.values():
        server.respond = fill_schema({"name": "Ana", "age": 31})
    create_model = langchain.chat_models.base._init_chat_model_helper

    def create_loopback_model(model, *, model_provider=None):
        prefix = model_provider or model.partition(":")[0]
        server = servers[_PROVIDERS_BY_PREFIX.get(prefix, prefix)]
        options = server.wire_format.get_connection_options(server.url, API_KEY)
        return create_model(model, model_provider=model_provider, **options)

    monkeypatch.setattr(langchain.chat_models.base, "_init_chat_model_helper", create_loopback_model)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{servers['openai'].url}/v1")
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, API_KEY)
    namespace = {}
    for block in iter_code_blocks(ROOT / "docs/models.md"):
        if block.is_python and "base_url" not in block.code:
            exec(block.code, namespace)  # noqa: S102 - our own documentation
            if "result = " in block.code:
                assert namespace.pop("result").data.age == 31
    assert all(server.requests for server in servers.values())
