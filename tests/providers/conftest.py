import os
from contextlib import ExitStack

import pytest

from tests.providers.provider_server import ProviderServer
from tests.providers.wire_formats import WIRE_FORMATS

_PROVIDER_VARIABLE_PREFIXES = ("ANTHROPIC_", "AWS_", "GEMINI_", "GOOGLE_", "GROQ_", "MISTRAL_", "OLLAMA_")


@pytest.fixture(autouse=True)
def isolate_providers(monkeypatch):
    """Remove a developer's provider settings, and shorten the delay between retries."""
    for name in list(os.environ):
        if name.startswith((*_PROVIDER_VARIABLE_PREFIXES, "LANGSMITH_GATEWAY")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setattr("langchain_fnextract.retry.INITIAL_DELAY", 0.001)


@pytest.fixture
def start_server():
    with ExitStack() as stack:
        yield lambda provider: stack.enter_context(ProviderServer(provider))


@pytest.fixture(params=WIRE_FORMATS)
def server(request, start_server):
    """Each provider's server in turn."""
    return start_server(request.param)
