import gc
import signal
from datetime import date

import pytest

from tests.chromium import launch_chromium
from tests.scripted_engine import ScriptedEngine
from tests.server import ScriptedServer

# A run in the background ignores Ctrl-C, and so would the commands that tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Exempt the imported modules from garbage collection, which would spend a tenth of the run on them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def no_real_models(request, monkeypatch):
    """Keep a developer's keys and settings out, and the embedded engine too unless a test asks for it."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE", "FNEXTRACT_MODEL", "TAVILY_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    if request.node.get_closest_marker("default_model"):
        # The date is in the prompt, and a small model's reply can turn on any token.
        monkeypatch.setattr("langchain_fnextract.prompts.texts.get_today", lambda: date(2027, 1, 4))
    if not any(request.node.get_closest_marker(name) for name in ("heavy", "default_model")):
        monkeypatch.setattr("langchain_fnextract.local.engine.load_engine", _refuse_engine)


def _refuse_engine(*_):
    pytest.fail("This test reached the embedded engine. Give it a model, or mark it heavy.")


@pytest.fixture
def engine(monkeypatch):
    """The embedded engine, with scripted replies."""
    scripted = ScriptedEngine()
    monkeypatch.setattr("langchain_fnextract.local.engine.load_engine", lambda *_: scripted)
    return scripted


@pytest.fixture
def server():
    with ScriptedServer() as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def llm(server):
    return server.llm()
