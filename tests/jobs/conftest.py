import pytest

from langchain_fnextract import Extractor
from tests.jobs import orders


@pytest.fixture
def extractor(server):
    server.respond = orders.build_reply
    return Extractor(orders.SCHEMA, server.llm(), max_concurrency=4)


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "out.jsonl"
