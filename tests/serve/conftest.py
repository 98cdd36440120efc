from contextlib import ExitStack

import pytest

from langchain_fnextract import Extractor
from langchain_fnextract.serve import create_app
from tests.extraction.shapes import People, read_census
from tests.serve.apps import run_app


@pytest.fixture
def start_app():
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(run_app(app))


@pytest.fixture
def serve_runnables(start_app):
    return lambda runnables, api_key=None, **limits: start_app(create_app(runnables, api_key, **limits))


@pytest.fixture
def extractor(server, llm):
    server.respond = read_census
    return Extractor(People, llm, chunk_size=200)
