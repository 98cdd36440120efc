"""query_db on SQLite."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from langchain_fnextract import SQLToolkit, ToolError

BOATS = """
CREATE TABLE ports (id INTEGER PRIMARY KEY, name VARCHAR(20));
CREATE TABLE boats (id INTEGER PRIMARY KEY, name TEXT, port INTEGER REFERENCES ports (id), "Top Speed" REAL);
CREATE VIEW open_orders AS SELECT name FROM boats;
INSERT INTO ports VALUES (1, '여수');
INSERT INTO boats VALUES (1, 'Tern', 1, 7.5), (2, 'Skua', 1, NULL)
"""
INFINITE_CTE = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


def make_tools(path, **options):
    return {tool.name: tool for tool in SQLToolkit.from_url(f"sqlite:///{path}", **options).get_tools()}


@pytest.fixture
def boats_path(make_sqlite):
    return make_sqlite(BOATS)


@pytest.fixture
def query_db(boats_path):
    return make_tools(boats_path)["query_db"]


def invoke_query(tool, query):
    return tool.invoke({"type": "tool_call", "id": "1", "name": tool.name, "args": {"query": query}})


def test_description_lists_types_keys_and_views(boats_path):
    (tool,) = make_tools(boats_path).values()
    assert tool.description.splitlines()[1:] == [
        "CREATE TABLE boats (id INTEGER PRIMARY KEY, name TEXT, port INTEGER REFERENCES ports(id), "
        '"Top Speed" REAL);',
        "CREATE TABLE ports (id INTEGER PRIMARY KEY, name VARCHAR(20));",
        "CREATE VIEW open_orders (name TEXT);",
    ]


def test_description_handles_composite_keys_untyped_columns_and_broken_view(make_sqlite):
    script = """
        CREATE TABLE "order" (a, b, PRIMARY KEY (a, b));
        CREATE TABLE Line (a, b, FOREIGN KEY (a, b) REFERENCES "order" (a, b));
        CREATE VIEW broken AS SELECT * FROM gone"""
    assert make_tools(make_sqlite(script))["query_db"].description.splitlines()[1:] == [
        'CREATE TABLE Line (a, b, FOREIGN KEY (a, b) REFERENCES "order"(a, b));',
        'CREATE TABLE "order" (a, b, PRIMARY KEY (a, b));',
        "CREATE VIEW broken -- can't be read: no such table: main.gone",
    ]


def test_large_schema_is_listed_and_described_on_request(make_sqlite):
    tables = "".join(f"CREATE TABLE t{n} (id INTEGER PRIMARY KEY, note_{n} TEXT);" for n in range(400))
    path = make_sqlite(tables + "CREATE VIEW open_orders AS SELECT id FROM t7")
    tools = make_tools(path)
    assert list(tools) == ["query_db", "describe_tables"]
    assert "t399, " in tools["query_db"].description
    assert "open_orders (view)" in tools["query_db"].description
    assert "note_" not in tools["query_db"].description
    assert tools["describe_tables"].invoke({"tables": ["T399", "open_orders"]}) == (
        "CREATE TABLE t399 (id INTEGER PRIMARY KEY, note_399 TEXT);\nCREATE VIEW open_orders (id INTEGER);"
    )
    with pytest.raises(ToolError, match="nearest are: open_orders"):
        tools["describe_tables"].invoke({"tables": ["open_order"]})

    tools = make_tools(path, max_schema_chars=200)
    assert len(tools["query_db"].description) < 700
    assert tools["find_tables"].invoke({"text": "ORDER"}) == "open_orders (view)"


async def test_duplicate_column_names_get_suffix(query_db):
    query = 'SELECT b.name, p.name, "Top Speed", 1 AS name_2 FROM boats b JOIN ports p ON p.id = b.port'
    message = invoke_query(query_db, query)
    assert (
        message.content
        == 'name | name | Top Speed | name_2\n"Tern" | "여수" | 7.5 | 1\n"Skua" | "여수" | NULL | 1'
    )
    assert message.artifact.columns == ["name", "name", "Top Speed", "name_2"]
    assert message.artifact[0] == {"name": "Tern", "name_3": "여수", "Top Speed": 7.5, "name_2": 1}
    assert await query_db.ainvoke({"query": query}) == message.content


def test_empty_result_shows_header(query_db):
    assert query_db.invoke({"query": "SELECT name FROM boats WHERE 0"}) == "name\n(no rows)"


@pytest.mark.parametrize(
    "query",
    [
        "```sql\nSELECT `name` FROM `boats`\n```",
        "```\nSELECT name FROM boats;\n```",
        "```SELECT name FROM boats```",
        "```sqlite SELECT name FROM `boats````",
        "`SELECT name FROM boats`",
        '"SELECT name FROM boats"',
        '"SELECT "name" FROM "boats""',
        "'SELECT name FROM boats;'",
        'SELECT "name" FROM "boats"',
        "SQLQuery: SELECT name FROM boats",
        'SQL Query: "SELECT name FROM boats";',
        "SQLQuery:\n```sql\nSELECT name FROM boats\n```",
        "-- names\nSELECT name FROM boats; -- all of them",
        "SELECT name FROM boats WHERE name <> '; DROP TABLE boats; :x ? % ```'",
        "SELECT name FROM open_orders",
    ],
)
def test_fences_labels_and_outer_quotes_are_removed(query_db, query):
    assert query_db.call({"query": query}) == [{"name": "Tern"}, {"name": "Skua"}]


def test_long_cell_is_truncated_in_text_but_not_in_artifact(boats_path):
    query = "SELECT printf('%.2000c', 'x') AS long, zeroblob(3) AS raw"
    assert "x" * 2000 + '" | <3 bytes>' in invoke_query(make_tools(boats_path)["query_db"], query).content
    message = invoke_query(make_tools(boats_path, max_cell_chars=5)["query_db"], query)
    assert '"xxxxx"… [cut: 5 of 2,000 characters]' in message.content
    assert message.artifact == [{"long": "x" * 2000, "raw": b"\0\0\0"}]


def test_max_rows_applies_while_fetching(boats_path):
    tool = make_tools(boats_path, max_rows=3)["query_db"]
    endless = invoke_query(tool, INFINITE_CTE + "SELECT i FROM n")
    assert (len(endless.artifact), endless.artifact.more) == (3, True)
    assert endless.content.startswith("Only the first 3 rows are shown, and more rows exist.")
    exact = invoke_query(tool, INFINITE_CTE + "SELECT i FROM n LIMIT 3")
    assert (exact.content, exact.artifact.more) == ("i\n1\n2\n3", False)


def test_text_is_limited_to_max_chars(boats_path):
    message = invoke_query(
        make_tools(boats_path)["query_db"],
        INFINITE_CTE + "SELECT printf('%.1000c', 'x') AS x FROM n LIMIT 50",
    )
    assert (len(message.artifact), message.artifact.more) == (50, False)
    assert message.content.startswith("Only the first 7 rows")


def test_oversized_value_is_rejected(query_db):
    assert "too big" in query_db.invoke({"query": "SELECT zeroblob(900000000)"})


def test_timeout_stops_query(boats_path):
    with pytest.raises(ToolError, match=r"time limit of 0.1 s"):
        make_tools(boats_path, timeout=0.1)["query_db"].call(
            {"query": INFINITE_CTE + "SELECT count(*) FROM n"}
        )


def is_locked(path):
    with closing(sqlite3.connect(path, timeout=0)) as connection:
        try:
            connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            return True
    return False


async def test_cancellation_stops_query(boats_path, query_db):
    # With one worker thread, the second query can start only after the first has stopped.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    task = asyncio.create_task(query_db.acall({"query": INFINITE_CTE + "SELECT count(*) FROM boats, n"}))
    async with asyncio.timeout(10):
        while not is_locked(boats_path):
            await asyncio.sleep(0.01)
    task.cancel()
    assert await asyncio.wait_for(query_db.acall({"query": "SELECT 1 AS n"}), 10) == [{"n": 1}]
    assert not is_locked(boats_path)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT nmae FROM boats", "no such column: nmae"),
        ('SELECT "nmae" FROM boats', "no such column: nmae"),
        ('EXPLAIN QUERY PLAN SELECT "nmae" FROM boats', "no such column: nmae"),
        ("SELECT * FROM ships", "no such table: ships"),
        ("SELECT name FROM boats WHERE", "syntax error"),
        ("SELECT 'open", "unclosed quote"),
        ("SELECT ?", "bindings"),
        (" ", "empty"),
        ("SELECT " + "(" * 3000 + "1" + ")" * 3000, "nested too deeply"),
        ("SELECT " + "date(" * 30 + "1" + ")" * 30, "nested too deeply"),
        ("SELECT 1 FROM ports" + " JOIN ports" * 40, "nested too deeply"),
        ("SELECT 1" + " " * 100_000 + "+ 1", "over the limit"),
    ],
    ids=lambda value: value[:25],
)
def test_failed_query_returns_cause(query_db, query, cause):
    message = invoke_query(query_db, query)
    assert message.status == "error"
    assert cause in message.content
    assert query_db.invoke({"query": query}) == message.content


WRITES = [
    "DELETE FROM boats",
    "UPDATE boats SET name = 'x' RETURNING name",
    "REPLACE INTO ports VALUES (1, 'x')",
    "WITH x AS (SELECT 1) DELETE FROM boats",
    "WITH x AS (SELECT 3) INSERT INTO ports SELECT 3, 'x' FROM x",
    "SELECT 1; DROP TABLE boats",
    "CREATE TEMP TABLE t AS SELECT 1",
    "ATTACH '{directory}/new.sqlite' AS new",
    "VACUUM INTO '{directory}/copy.sqlite'",
    "PRAGMA user_version = 7",
    "PRAGMA query_only = OFF",
    "PRAGMA journal_mode = WAL",
    "PRAGMA main.user_version(7)",
    "PRAGMA user_version /* */ = 7",
    "PRAGMA wal_checkpoint",
    "PRAGMA table_info(boats); DELETE FROM boats",
    "EXPLAIN PRAGMA query_only = OFF",
    "EXPLAIN QUERY PLAN DELETE FROM boats",
    "EXPLAIN SELECT 1; DELETE FROM boats",
    "ANALYZE",
    "SELECT load_extension('{directory}/none')",
    "SELECT * FROM pragma_database_list",
]


@pytest.mark.parametrize("query", WRITES)
def test_writes_are_rejected_with_and_without_static_validation(
    boats_path, query_db, skip_sql_validation, query
):
    query, before = query.format(directory=boats_path.parent), boats_path.read_bytes()
    with pytest.raises(ToolError, match=r"read-only|not authorized"):
        query_db.call({"query": query})
    skip_sql_validation()
    with pytest.raises(ToolError, match="The query failed"):
        query_db.call({"query": query})
    assert list(boats_path.parent.iterdir()) == [boats_path]
    assert boats_path.read_bytes() == before


@pytest.mark.parametrize(
    ("query", "column", "expected"),
    [
        ("EXPLAIN QUERY PLAN SELECT * FROM boats", "detail", "SCAN boats"),
        (
            "-- plan\nexplain query\nplan SELECT \"name\" FROM boats WHERE name <> ';';",
            "detail",
            "SCAN boats",
        ),
        ("EXPLAIN SELECT 1", "opcode", "Init"),
        ("PRAGMA table_info(boats)", "name", "id"),
        ('```sql\npragma main.TABLE_XINFO("boats");\n```', "name", "id"),
        ("PRAGMA foreign_key_list = 'boats'", "table", "ports"),
        ("PRAGMA user_version;", "user_version", 0),
        ("PRAGMA integrity_check", "integrity_check", "ok"),
    ],
)
def test_explain_and_read_only_pragmas_run(query_db, query, column, expected):
    assert query_db.call({"query": query})[0][column] == expected


def test_virtual_tables_are_readable(make_sqlite):
    script = """
        CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('red kite');
        CREATE VIRTUAL TABLE boxes USING rtree(id, low, high); INSERT INTO boxes VALUES (7, 0, 1)"""
    tool = make_tools(make_sqlite(script))["query_db"]
    for query, expected in {
        "SELECT body AS v FROM notes WHERE notes MATCH 'kite'": "red kite",
        "SELECT id AS v FROM boxes WHERE low < 1": 7,
        "SELECT value AS v FROM json_each('[4]')": 4,
        "SELECT name AS v FROM pragma_table_info('notes')": "body",
    }.items():
        assert tool.call({"query": query}) == [{"v": expected}]


def test_query_sees_concurrent_writes(boats_path, query_db):
    with closing(sqlite3.connect(boats_path, isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("DELETE FROM boats WHERE id = 2")
        assert query_db.call({"query": "SELECT count(*) AS n FROM boats"}) == [{"n": 1}]


def test_sqlite_paths_and_urls_are_accepted(make_sqlite, monkeypatch):
    path = make_sqlite(BOATS, "my #1 여.db")
    monkeypatch.chdir(path.parent)
    forms = [path, path.name, f"sqlite:///{path.name}", f"sqlite+aiosqlite:///{path}"]
    toolkits = [SQLToolkit.from_url(url) for url in forms]
    monkeypatch.chdir("/")
    for toolkit in toolkits:
        assert toolkit.get_tools()[0].call({"query": "SELECT name FROM ports"}) == [{"name": "여수"}]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("sqlite:///{directory}/missing.sqlite", "no SQLite file"),
        ("sqlite:///file:{directory}/missing.sqlite?mode=rwc&uri=true", "no SQLite file"),
        ("sqlite:///{directory}/notes.txt", "not a database"),
        ("sqlite://", "in memory"),
        ("sqlite://missing.sqlite", "three slashes"),
        ("duckdb:///{directory}/a.db", "can't be enforced for 'duckdb'"),
        ("mysql+pymysql://me:s3cret@/shop?unix_socket={directory}/none", "can't be enforced for 'mysql'"),
        ("me:s3cret at shop.example", "not a valid database URL"),
    ],
)
def test_invalid_url_is_rejected(tmp_path, url, cause):
    (tmp_path / "notes.txt").write_text("Not a database at all.")
    with pytest.raises(ToolError, match=cause) as exc_info:
        SQLToolkit.from_url(url.format(directory=tmp_path))
    assert "s3cret" not in str(exc_info.value)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
