"""The SQL toolkit on a throwaway PostgreSQL cluster, connected as its superuser: the worst case."""

from datetime import date, timedelta
from decimal import Decimal

import pytest

from langchain_fnextract import SQLToolkit, ToolError
from tests.postgres import start_postgres

pytestmark = pytest.mark.heavy
psycopg = pytest.importorskip("psycopg")

SCHEMA = """
CREATE EXTENSION dblink;
CREATE EXTENSION tablefunc;
CREATE TYPE rig AS ENUM ('sloop', 'ketch');
CREATE TABLE boats (id serial PRIMARY KEY, name text, price numeric(8, 2), built date, rig rig, tags text[]);
COMMENT ON COLUMN boats.price IS 'In euros';
INSERT INTO boats (name, price, built, rig, tags) VALUES
    ('Tern', 1200.50, '1999-04-01', 'sloop', '{red}'), ('100% 여수', 80, NULL, 'ketch', NULL);
CREATE SCHEMA port;
CREATE TABLE port."Berths" (boat integer REFERENCES boats, refresh boolean);
CREATE VIEW open_orders AS SELECT name FROM boats;
CREATE MATERIALIZED VIEW totals AS SELECT count(*) AS n FROM boats;
CREATE FUNCTION doubled(integer) RETURNS integer LANGUAGE sql AS 'SELECT $1 * 2';
CREATE FUNCTION refresh() RETURNS void LANGUAGE sql AS 'DELETE FROM boats';
"""


@pytest.fixture(scope="module")
def cluster():
    with start_postgres() as (url, directory):
        with psycopg.connect(url) as connection:
            connection.execute(SCHEMA)
        yield url, directory


@pytest.fixture(scope="module")
def url(cluster):
    return cluster[0]


@pytest.fixture(scope="module")
def query_db(url):
    return SQLToolkit.from_url(url).get_tools()[0]


def test_description_lists_relations_types_and_keys(query_db):
    assert query_db.description.splitlines()[1:] == [
        "CREATE TABLE boats (id INTEGER PRIMARY KEY, name TEXT, price NUMERIC(8, 2) /* In euros */, "
        "built DATE, rig ENUM('sloop', 'ketch'), tags TEXT[]);",
        "CREATE VIEW open_orders (name TEXT);",
        "CREATE VIEW totals (n BIGINT);",
        'CREATE TABLE port."Berths" (boat INTEGER REFERENCES boats(id), refresh BOOLEAN);',
    ]


async def test_rows_have_driver_types(query_db):
    arguments = {"query": "SELECT price, built, tags, id::text FROM boats WHERE name LIKE 'T%' -- first"}
    rows = query_db.call(arguments)
    assert rows == [{"price": Decimal("1200.50"), "built": date(1999, 4, 1), "tags": ["red"], "id": "1"}]
    assert (
        await query_db.ainvoke(arguments) == 'price | built | tags | id\n1200.50 | 1999-04-01 | ["red"] | "1"'
    )


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM boats TABLESAMPLE SYSTEM (100) WHERE random() < 2",
        "SELECT count(*) FROM boats WHERE name <> 'set_config; DROP TABLE boats'",
        'SELECT count(b.refresh) + 2 AS count FROM port."Berths" b',
        "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 2) "
        "SELECT count(*) FROM n",
        "(SELECT 2 AS count) UNION (SELECT 2);",
        "SELECT count(*) FROM boats WHERE '{\"a\": 1}'::jsonb ? 'a'",
    ],
)
def test_read_only_queries_are_accepted(query_db, query):
    assert query_db.call({"query": query}) == [{"count": 2}]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("EXPLAIN SELECT * FROM boats WHERE name LIKE 'T%';", "Seq Scan on boats"),
        ("explain analyze verbose (SELECT * FROM boats)", "actual time"),
        ("EXPLAIN (SELECT 1)", "Result"),
        ("EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM boats", '"Node Type": "Seq Scan"'),
        ("EXPLAIN (FORMAT XML) SELECT * FROM boats", "<Node-Type>Seq Scan"),
        ("SHOW server_encoding;", "UTF8"),
    ],
)
def test_explain_and_show_run(query_db, query, expected):
    assert expected in query_db.invoke({"query": query})


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("date 'infinity'", "infinity"),
        ("timestamptz '-infinity'", "-infinity"),
        ("timestamp '12000-01-01'", "12000-01-01 00:00:00"),
        ("date '0044-03-15 BC'", "0044-03-15 BC"),
        ("time '24:00'", "24:00:00"),
        ("ARRAY[date '2026-03-09', 'infinity']", [date(2026, 3, 9), "infinity"]),
        ("interval '1 month'", "1 mon"),
        ("interval '-1 year 2 days'", "-1 years +2 days"),
        ("interval '2000000 hours'", "2000000:00:00"),
        ("interval '30 days 1 hour'", timedelta(days=30, hours=1)),
    ],
)
def test_temporal_values_keep_their_meaning(query_db, expression, expected):
    assert query_db.call({"query": f"SELECT {expression} AS value"}) == [{"value": expected}]


@pytest.mark.parametrize("type_name", ["json", "jsonb"])
def test_json_numbers_keep_their_value(query_db, type_name):
    numeral = "0.12345678901234567890123"
    arguments = {"query": f"SELECT '[0.1, {numeral}]'::{type_name} AS value"}
    assert query_db.call(arguments) == [{"value": [0.1, Decimal(numeral)]}]
    assert numeral in query_db.invoke(arguments)


def test_failed_query_returns_database_message(query_db):
    assert query_db.invoke({"query": "SELECT nam FROM boats"}) == (
        'The query failed: column "nam" does not exist. '
        'Perhaps you meant to reference the column "boats.name"'
    )


def test_max_rows_applies_on_server(url):
    tool = SQLToolkit.from_url(url, max_rows=30).get_tools()[0]
    # Row 32 would divide by zero.
    rows = tool.call({"query": "SELECT 1 / (32 - i) FROM (SELECT generate_series(1, 1000000000) AS i) AS n"})
    assert (len(rows), rows.more) == (30, True)


def test_timeout_stops_query(url):
    tool = SQLToolkit.from_url(url, timeout=0.3).get_tools()[0]
    with pytest.raises(ToolError, match=r"time limit of 0.3 s"):
        tool.call({"query": "SELECT count(*) FROM (SELECT generate_series(1, 100000000000)) AS n"})


WRITES = [
    "DELETE FROM boats",
    "WITH gone AS (DELETE FROM boats RETURNING *) SELECT * FROM gone",
    "SELECT * INTO copied FROM boats",
    "SELECT * FROM boats FOR UPDATE",
    "SELECT 1; COMMIT; DELETE FROM boats",
    "COPY boats TO '{directory}/out'",
    "DO $$ BEGIN DELETE FROM boats; END $$",
    "SET TRANSACTION READ WRITE",
    "EXPLAIN ANALYZE DELETE FROM boats",
    "EXPLAIN (ANALYZE) WITH gone AS (DELETE FROM boats RETURNING *) SELECT * FROM gone",
    "SHOW server_version; COMMIT; DELETE FROM boats",
    "SELECT nextval('boats_id_seq')",
    "SELECT refresh()",
]
SIDE_EFFECTS = [
    "EXPLAIN ANALYZE SELECT * INTO copied FROM boats",
    "EXPLAIN ANALYZE CREATE TABLE copied AS SELECT 1",
    "EXPLAIN ANALYZE SELECT pg_advisory_lock(1)",
    "SELECT set_config('statement_timeout', '0', false)",
    "SELECT pg_read_file('{directory}/password')",
    "SELECT * FROM pg_catalog.\"pg_read_file\" /* */ ('{directory}/password')",
    "SELECT PG_READ_BINARY_FILE\n('{directory}/password')",
    "SELECT ('{directory}/password'::text).pg_read_file",
    "SELECT ('{directory}/password'::text). /* . */ pg_read_file",
    "SELECT f.pg_read_file FROM unnest(ARRAY['{directory}/password']) AS f",
    "SELECT U&\"pg_read_fil\\0065\"('{directory}/password')",
    "SELECT pg_ls_dir('{directory}')",
    "SELECT * FROM pg_file_settings",
    "SELECT rolpassword FROM pg_authid",
    "SELECT lo_export(lo_from_bytea(0, 'x'), '{directory}/out')",
    "SELECT lo_import('{directory}/password')",
    "SELECT dblink_exec('{url}', 'DELETE FROM boats')",
    "SELECT pg_terminate_backend(pg_backend_pid())",
    "SELECT pg_advisory_lock(1)",
    "SELECT pg_notify('channel', 'x')",
    "SELECT pg_create_physical_replication_slot('slot')",
    "SELECT query_to_xml('SELECT pg_read' || '_file(''{directory}/password'')', true, true, '')",
    "SELECT table_to_xml('pg_auth' || 'id', true, true, '')",
    "SELECT * FROM ts_stat('SELECT to_tsvector(''a'')')",
    "SELECT * FROM crosstab('SELECT ''a''::text, ''b''::text, ''c''::text') AS t(a text, b text)",
]


def assert_unchanged(url, directory):
    with psycopg.connect(url) as connection:
        state = "SELECT count(*), to_regclass('copied'), (SELECT last_value FROM boats_id_seq) FROM boats"
        assert connection.execute(state).fetchone() == (2, None, 2)
    assert not (directory / "out").exists()


@pytest.mark.parametrize("query", WRITES + SIDE_EFFECTS)
def test_writes_and_side_effects_are_rejected(cluster, query_db, query):
    url, directory = cluster
    with pytest.raises(ToolError, match=r"not allowed|read-only"):
        query_db.call({"query": query.format(url=url, directory=directory)})
    assert_unchanged(url, directory)


@pytest.mark.parametrize("query", WRITES)
def test_database_rejects_writes_without_static_validation(cluster, skip_sql_validation, query):
    url, directory = cluster
    (tool,) = SQLToolkit.from_url(url, allow_functions=["nextval", "refresh"]).get_tools()
    skip_sql_validation()
    with pytest.raises(ToolError, match="The query failed"):
        tool.call({"query": query.format(directory=directory)})
    assert_unchanged(url, directory)


def test_allowed_volatile_function_cannot_write(url, query_db):
    with pytest.raises(ToolError, match="allow_functions"):
        query_db.call({"query": "SELECT doubled(2)"})
    tool = SQLToolkit.from_url(url, allow_functions=["doubled", "refresh"]).get_tools()[0]
    assert tool.call({"query": "SELECT doubled(2)"}) == [{"doubled": 4}]
    with pytest.raises(ToolError, match="read-only transaction"):
        tool.call({"query": "SELECT refresh()"})


def test_named_query_binds_typed_parameters(url):
    sql = (
        "SELECT name, tags[1:id] AS tags FROM boats WHERE price <= :most AND rig IN (:rigs) "
        "AND name LIKE '%' AND (:since IS NULL OR built >= :since) "
        "AND id >= :first::integer ORDER BY id LIMIT :count"
    )
    parameters = {"since": {"required": False}, "first": int}
    (tool,) = SQLToolkit.from_url(url, queries={"find": (sql, "Find boats.", parameters)}).get_tools()
    assert tool.args["rigs"]["items"]["enum"] == ["sloop", "ketch"]
    arguments = {"most": 1200.5, "rigs": ["sloop", "ketch"], "first": 1, "count": 5}
    assert [row["name"] for row in tool.call(arguments)] == ["Tern", "100% 여수"]
    assert tool.call(arguments | {"since": "1990-01-01"}) == [{"name": "Tern", "tags": ["red"]}]


def test_password_is_redacted(url):
    toolkit = SQLToolkit.from_url(url.replace("postgresql:", "postgres:"))
    assert "s3cret" not in f"{toolkit!r}{toolkit.get_tools()}"
    with pytest.raises(ToolError, match="password authentication failed") as exc_info:
        SQLToolkit.from_url(url.replace("s3cret", "wr0ng"))
    assert "wr0ng" not in str(exc_info.value)
