import sqlite3
from contextlib import closing

import pytest

from langchain_fnextract import OpenAPIToolkit
from tests.toolkits.loopback import LoopbackServer


@pytest.fixture(autouse=True)
def shorten_retry_delays(monkeypatch):
    monkeypatch.setattr("langchain_fnextract.retry.INITIAL_DELAY", 0.001)
    monkeypatch.delenv("TAVILY_BASE_URL", raising=False)


@pytest.fixture
def api():
    with closing(LoopbackServer()) as server:
        yield server


@pytest.fixture
def other_host():
    with closing(LoopbackServer()) as server:
        yield server


@pytest.fixture
def make_tools(api):
    def build_tools(spec, **options):
        toolkit = OpenAPIToolkit.from_spec(spec, **{"base_url": api.url, "allow_writes": True, **options})
        return {tool.name: tool for tool in toolkit.get_tools()}

    return build_tools


@pytest.fixture
def make_tool(make_tools):
    return lambda spec, **options: make_tools(spec, **options)["op"]


@pytest.fixture
def make_sqlite(tmp_path):
    def create_database(script, name="test.sqlite"):
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.executescript(f"PRAGMA synchronous = OFF; BEGIN; {script}; COMMIT")
        return tmp_path / name

    return create_database


@pytest.fixture
def skip_sql_validation(monkeypatch):
    """Return a function that disables static validation, to test the database's own enforcement."""
    return lambda: monkeypatch.setattr(
        "langchain_fnextract.toolkits.sql.database.validate_statement", lambda sql, dialect: ("", sql)
    )
