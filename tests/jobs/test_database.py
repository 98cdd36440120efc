"""The database output, on SQLite and PostgreSQL."""

import json
import re
import shutil
import subprocess
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any

import pytest
import sqlalchemy as sa
from click.testing import CliRunner
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, SecretStr, create_model

from langchain_fnextract import DocumentError, Extractor, Job, SQLToolkit
from langchain_fnextract.cli import main
from tests.documents.pdfs import build_pdf, draw_text
from tests.jobs import orders
from tests.postgres import start_postgres
from tests.review.jobs import ReviewClient, serve_review
from tests.server import error, fills

pytestmark = pytest.mark.heavy


class Database:
    def __init__(self, url):
        self.url = url
        self.is_sqlite = url.startswith("sqlite")
        self.engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")

    def run_sql(self, statement):
        with self.engine.connect() as connection:
            result = connection.exec_driver_sql(statement)
            return [tuple(row) for row in result] if result.returns_rows else None

    def list_tables(self):
        return sorted(sa.inspect(self.engine).get_table_names())

    def get_column_types(self, table):
        columns = sa.inspect(self.engine).get_columns(table)
        return {column["name"]: column["type"].compile(self.engine.dialect) for column in columns}


@pytest.fixture(scope="module")
def postgres_url():
    pytest.importorskip("psycopg")
    with start_postgres() as (url, _):
        yield url


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.heavy)])
def database(request, tmp_path):
    if request.param == "sqlite":
        return Database(f"sqlite:///{tmp_path}/shop.sqlite")
    database = Database(request.getfixturevalue("postgres_url"))
    database.run_sql("DROP SCHEMA public CASCADE")
    database.run_sql("CREATE SCHEMA public")
    return database


@pytest.fixture
def load_data(server, database):
    def run_job(schema, arguments, source="doc", **options):
        server.respond = fills(arguments)
        extractor = Extractor(schema, server.llm(), max_repairs=0)
        document = {"id": source, "text": f"Ann {len(server.requests)}"}  # a new text is not in the journal
        summary = Job(extractor, document, output=database.url, **options).run()
        assert summary.complete

    return run_job


class Colour(Enum):
    RED = "red"


class Address(BaseModel):
    city: str


class Person(BaseModel):
    name: str
    age: int | None = None
    height: float | None = None
    is_member: bool | None = None
    born: date | None = None
    paid: AwareDatetime | None = None
    wakes: time | None = None
    balance: Decimal | None = None
    colour: Colour | None = None
    code: int | str | None = None
    address: Address | None = None
    pin: SecretStr | None = None


class Line(BaseModel):
    item: str
    serials: list[list[int]] = []


class Invoice(BaseModel):
    total: int
    lines: list[Line]
    taxes: dict[str, float] = {}


class Node(BaseModel):
    name: str
    tags: list[str] = []
    children: list["Node"] = []


def test_columns_have_the_schemas_types(database, load_data):
    ann = {"name": "Ann", "age": 30, "height": 2, "is_member": True, "born": "1990-05-04", "code": 7}
    ann |= {"paid": "2026-03-09T14:30:00+09:00", "wakes": "07:30:00", "balance": "19.90", "colour": "red"}
    load_data(list[Person], {"items": [ann | {"address": {"city": "Graz"}, "pin": "8421"}, {"name": "Bob"}]})
    types = database.get_column_types("records")
    expected_types = {"age": "BIGINT", "is_member": "BOOLEAN", "born": "DATE", "balance": "NUMERIC"}
    assert types.items() >= (expected_types | {"code": "TEXT", "colour": "TEXT"}).items()
    columns = "name, age, height, is_member, colour, code, address_city, pin, born, paid, wakes, balance"
    first, second = database.run_sql(f"SELECT {columns} FROM records ORDER BY _index")
    assert first[:8] == ("Ann", 30, 2.0, True, "red", "7", "Graz", "**********")
    if database.is_sqlite:
        assert first[8:] == ("1990-05-04", "2026-03-09 05:30:00+00:00", "07:30:00", 19.9)
    else:
        paid = datetime(2026, 3, 9, 5, 30, tzinfo=UTC)
        assert first[8:] == (date(1990, 5, 4), paid, time(7, 30), Decimal("19.90"))
    assert second == ("Bob", *[None] * 11)
    assert database.run_sql("SELECT name FROM records WHERE balance > 9 AND born < '2000-01-01'") == [
        ("Ann",)
    ]


@pytest.mark.parametrize(
    ("field_type", "values"),
    [
        (int, [7, -(10**30) - 1, 2**63 - 1]),
        (Decimal, ["0.1", "1234567890123456800", str(10**25), "12345678901234567890.123456789"]),
        (time, ["07:30:00", "07:30:00+01:00"]),
        (datetime, ["2026-03-09T14:30:00", "0001-01-01T00:30:00+01:00"]),
    ],
)
def test_column_is_widened_for_a_value_that_it_would_change(database, load_data, field_type, values):
    schema = create_model("Reading", value=(field_type, ...))
    for index, value in enumerate(values):
        load_data(schema, {"value": value}, source=f"d{index}")
    stored_values = database.run_sql("SELECT value FROM records ORDER BY _source")
    assert [str(value).replace(" ", "T") for (value,) in stored_values] == list(map(str, values))


def test_column_that_another_job_widened_keeps_its_type(database, load_data, server):
    def iter_documents():  # runs once this job has opened the tables
        load_data(list[datetime], {"items": ["2026-03-09T14:30:00+09:00"]}, journal="other.journal")
        yield {"id": "second", "text": "Bob"}

    Job(Extractor(list[datetime], server.llm(), max_repairs=0), iter_documents(), output=database.url).run()
    assert database.run_sql("SELECT count(*), count(DISTINCT value) FROM records") == [(2, 1)]
    assert database.get_column_types("records")["value"] in ("DATETIME", "TIMESTAMP WITH TIME ZONE")


def test_datetimes_with_offsets_compare_as_instants(database, load_data):
    times = ["2026-03-09T14:30:00+09:00", "2026-03-09T06:00:00Z"]
    load_data(list[datetime], {"items": times})
    assert database.run_sql("SELECT _index FROM records ORDER BY value") == [(0,), (1,)]


def test_nested_lists_have_child_tables_and_an_object_has_one_row(database, load_data):
    lines = [{"item": "Tile", "serials": [[11, 12], [13]]}, {"item": "Grout"}]
    load_data(Invoice, {"total": 5, "lines": lines, "taxes": {"a/b": 0.5}}, table="Bills")
    assert database.run_sql("SELECT _id, total FROM bills") == [("doc", 5)]
    assert database.run_sql("SELECT _parent_id, _key, value FROM bills_taxes") == [("doc", "a/b", 0.5)]
    assert database.run_sql(
        "SELECT item, s._index, v.value FROM bills_lines l "
        "JOIN bills_lines_serials s ON s._parent_id = l._id "
        "JOIN bills_lines_serials_value v ON v._parent_id = s._id ORDER BY v.value"
    ) == [("Tile", 0, 11), ("Tile", 0, 12), ("Tile", 1, 13)]
    load_data(Invoice, {"total": 6, "lines": []}, table="bills")
    row_counts = [database.run_sql(f"SELECT count(*) FROM {name}")[0][0] for name in database.list_tables()]
    assert row_counts == [1, 1, 0, 0, 0, 0]


TREE = {"name": "a", "children": [{"name": "b", "children": [{"name": "c", "tags": ["leaf"]}]}]}


@pytest.mark.parametrize(
    ("schema", "arguments", "table"),
    [
        (Node, TREE, "records_children"),
        (list[Node], {"items": [TREE]}, "records"),
        (create_model("Book", root=(Node, ...)), {"root": TREE}, "records_root_children"),
    ],
)
def test_recursive_type_has_one_table_for_every_depth(database, load_data, schema, arguments, table):
    load_data(schema, arguments)
    load_data(schema, arguments)
    assert database.run_sql(
        f"SELECT parent.name, child.name, tag.value FROM {table} parent "
        f"JOIN {table} child ON child._parent_id = parent._id "
        f"JOIN {table}_tags tag ON tag._parent_id = child._id"
    ) == [("b", "c", "leaf")]


def test_values_without_a_declared_type_are_json(database, load_data):
    class Note(BaseModel):
        model_config = ConfigDict(extra="allow")
        details: Any
        owner: Address | list[str]
        pair: tuple[int, str]

    load_data(Note, {"details": {"a": [1]}, "owner": {"city": "Graz"}, "pair": [1, "x"], "more": {"b": 2}})
    assert database.run_sql("SELECT details, owner, owner_city, pair, _extra FROM records") == [
        ('{"a": [1]}', None, "Graz", '[1, "x"]', '{"more": {"b": 2}}')
    ]
    assert database.run_sql("SELECT * FROM records_owner") == []


def test_every_field_gets_its_own_column(database, load_data):
    long_name = "größe" * 20
    names = ["Name", "name", "_source", "_ID", "order", "returning", "xmin", 'a "b" 5%', "a.b", "a_b", "名前"]
    names += [f"{long_name}1", f"{long_name}2", "a:b", "?"]
    list_names = ["documents", "Documents", f"{long_name}3", f"{long_name}4"]
    properties = {name: {"type": "integer"} for name in names}
    properties |= {name: {"type": "array", "items": {"type": "integer"}} for name in list_names}
    record = {name: index for index, name in enumerate(names)} | {name: [99] for name in list_names}
    load_data({"type": "object", "properties": properties}, record)
    load_data({"type": "object", "properties": dict(reversed(properties.items()))}, record)
    [row] = database.run_sql("SELECT * FROM records")
    assert sorted(value for value in row if isinstance(value, int)) == list(range(len(names)))
    columns = 'name_2, name, _source, _source_2, "order", xmin_2, a_b, 名前'
    assert database.run_sql(f"SELECT {columns} FROM records") == [(0, 1, "doc", 2, 4, 6, 9, 10)]
    assert len(database.list_tables()) == 2 + len(list_names)


def test_nul_characters_and_long_sources_are_stored(database, load_data):
    source = "".join(map(str, range(3000)))
    for _ in range(2):
        load_data(list[Line], {"items": [{"item": "a\0b", "serials": [[1]]}]}, source=f"{source}\0")
    [(stored_source, item, warnings)] = database.run_sql("SELECT _source, item, _warnings FROM records")
    assert stored_source.startswith(source)
    assert item == ("a\0b" if database.is_sqlite else "a\\u0000b")
    assert database.is_sqlite or "item: A character that the database can't store" in warnings


def test_rows_have_their_source_page_and_warnings(database, server):
    Path("a.pdf").write_bytes(build_pdf(draw_text(50, 50, "Ann is 30."), draw_text(50, 50, "Bob is tall.")))
    server.respond = fills({"items": [{"name": "Ann", "age": 30}, {"name": "Bob", "age": 77}]})
    Job(Extractor(list[Person], server.llm(), max_repairs=0), Path("a.pdf"), output=database.url).run()
    assert database.run_sql("SELECT _source, _page, _unsupported, _warnings FROM records ORDER BY _id") == [
        ("a.pdf", 1, None, None),
        ("a.pdf", 2, "age", "age: The value was not found in the text."),
    ]
    [(warnings,)] = database.run_sql("SELECT warnings FROM records_documents")
    assert list(json.loads(warnings)) == ["/1/age"]
    query_db = SQLToolkit.from_url(database.url).get_tools()[0]
    assert query_db.call({"query": "SELECT max(age) AS age FROM records"}) == [{"age": 77}]


def test_rerun_replaces_only_its_own_documents(database, extractor, server):
    Job(extractor, orders.build_documents(3), output=database.url).run()
    changed_document = {"id": "d1", "text": orders.build_text(8).splitlines()[0]}
    summary = Job(
        extractor, [*orders.build_documents(1), changed_document], output=sa.make_url(database.url)
    ).run()
    assert (summary.reused, len(server.requests)) == (1, 4)
    refs = [ref for (ref,) in database.run_sql("SELECT ref FROM records ORDER BY _id")]
    assert refs == ["R0A", "R0B", "R0C", "R8A", "R2A", "R2B", "R2C"]


def list_documents(database):
    """Return each loaded document's number and source, with `*` for the hash in a suffix."""
    rows = database.run_sql("SELECT ref, _source FROM records WHERE _index = 0")
    assert database.run_sql("SELECT count(*), sum(row_count) FROM records_documents") == [
        (len(rows), 3 * len(rows))
    ]
    return sorted((int(ref[1:-1]), re.sub("[0-9a-f]{12}", "*", source)) for ref, source in rows)


def write_lines(name, *rows):
    """Write JSON Lines from pairs of an id, which may be None, and a document's number."""
    lines = [json.dumps({"id": text_id, "text": orders.build_text(number)}) for text_id, number in rows]
    Path(name).write_text("\n".join(lines), encoding="utf-8")
    return Path(name)


def test_file_is_identified_by_its_real_path(database, extractor, monkeypatch, tmp_path):
    orders.write_files({"jan/a.txt": 1, "feb/a.txt": 2})
    for directory, name in [(".", "jan/a.txt"), ("jan", "a.txt"), ("feb", "a.txt"), ("feb", "a.txt")]:
        monkeypatch.chdir(tmp_path / directory)
        Job(extractor, Path(name), output=database.url).run()
    assert list_documents(database) == [(1, "a.txt"), (2, "a.txt (*)")]

    # A deleted file's rows stay, a moved file is the same document, and a copy is another.
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("jan")
    orders.write_files({"a.txt": 3, "copy.txt": 3})
    Path("feb/a.txt").rename("moved.txt")
    for name in ("a.txt", "copy.txt", "moved.txt"):
        Job(extractor, Path(name), output=database.url).run()
    assert list_documents(database) == [(1, "a.txt"), (2, "moved.txt"), (3, "a.txt (*)"), (3, "copy.txt")]


def test_text_without_an_id_is_identified_by_its_content(database, extractor, server):
    server.respond = orders.build_reply
    for number in (1, 2, 1, 2):
        assert run_command(server, "-", "-o", database.url, stdin=orders.build_text(number)).exit_code == 0
    for numbers in ([3], [4, 4], [4, 4]):
        Job(extractor, [{"text": orders.build_text(number)} for number in numbers], output=database.url).run()
    expected = [(1, "<stdin>"), (2, "<stdin> (*)"), (3, "#1"), (4, "#1 (*)"), (4, "#2")]
    assert list_documents(database) == expected


def test_id_is_scoped_to_its_json_lines_file(database, extractor):
    january, february = write_lines("jan.jsonl", (7, 1)), write_lines("feb.jsonl", (7, 2), (7, 3))
    for inputs in ([january], [february], [february, january], [january, february]):
        Job(extractor, inputs, output=database.url).run()
        assert [number for number, _ in list_documents(database)] == (
            [1] if inputs == [january] else [1, 2, 3]
        )
    cumulative = write_lines("all.jsonl", (8, 5), (7, 1))  # the same id and text are the same document
    Job(extractor, [write_lines("feb.jsonl", (7, 4)), cumulative], output=database.url).run()
    assert [number for number, _ in list_documents(database)] == [1, 4, 5]


def test_lines_without_ids_may_shift_change_and_fail(database, extractor, server):
    def load_lines(*numbers):
        path = write_lines("a.jsonl", *[(None, number) for number in numbers])
        job = Job(extractor, path, output=database.url)
        job.run()
        return " ".join(job.notices)

    load_lines(1, 2, 2, 3)
    assert "2 line(s) that are no longer" in load_lines(2, 3)
    load_lines(4, 2, 3)
    expected = [(2, "a.jsonl:2"), (3, "a.jsonl:3"), (4, "a.jsonl:1")]
    assert [(number, source.removesuffix(" (*)")) for number, source in list_documents(database)] == expected
    server.respond = error(400)
    assert "are kept" in load_lines(5, 2, 3)
    assert database.run_sql("SELECT count(*) FROM records") == [(9,)]
    server.respond = orders.build_reply
    load_lines(5, 2, 3)
    assert [number for number, _ in list_documents(database)] == [2, 3, 5]


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
def test_unreadable_input_leaves_no_entry_once_it_is_loaded(database, extractor, name):
    assert Job(extractor, Path(name), output=database.url).run().failed == 1
    write_lines(name, (7, 1))
    Job(extractor, Path(name), output=database.url).run()
    assert [number for number, _ in list_documents(database)] == [1]


def test_reviewed_data_replaces_a_jobs_rows_and_survives_its_rerun(database, extractor, server):
    inputs = [write_lines("jan.jsonl", (7, 1)), write_lines("feb.jsonl", (7, 2))]
    invalid_record = {"ref": "R9", "count": "many"}
    server.respond = lambda request: fills({"items": [*orders.parse_records(request.text), invalid_record]})(
        request
    )
    Job(extractor, inputs[::-1], output=database.url).run()
    Job(extractor, inputs, output="out.jsonl").run()
    with serve_review(Path("out.jsonl")) as url:
        client = ReviewClient(url)
        with closing(client.http):
            client.post_decision("delete", "/0")
    assert CliRunner().invoke(main, ["review", "out.jsonl", "-o", database.url]).exit_code == 0
    job = Job(extractor, inputs, output=database.url)
    job.run()
    assert "reviewed rows of 1 unchanged document(s) are kept" in job.notices[0]
    refs = [ref for (ref,) in database.run_sql("SELECT ref FROM records ORDER BY ref")]
    assert refs == ["R1B", "R1C", "R2A", "R2B", "R2C"]
    Job(extractor, write_lines("jan.jsonl", (7, 3)), output=database.url).run()
    assert [number for number, _ in list_documents(database)] == [2, 3]


def test_failed_document_is_visible_and_keeps_its_earlier_rows(database, extractor, server):
    status_query = "SELECT _source, status, kept_status, row_count FROM records_documents ORDER BY _source"
    Job(extractor, orders.build_documents(1), output=database.url).run()
    documents = [{"id": f"d{number}", "text": orders.build_text(number + 5)} for number in range(2)]
    server.respond = error(400, "No way.")
    for _ in range(2):
        job = Job(extractor, documents, output=database.url)
        assert job.run().failed == 2
    assert "earlier rows of 1 document(s) are kept" in job.notices[0]
    assert database.run_sql(status_query) == [("d0", "failed", "complete", 3), ("d1", "failed", None, 0)]
    assert all("No way." in text for (text,) in database.run_sql("SELECT problems FROM records_documents"))
    assert database.run_sql("SELECT min(ref), count(*) FROM records") == [("R0A", 3)]

    server.respond = fills({"items": [*orders.build_records(5), {"ref": "R9", "count": "many"}]})
    Job(extractor, documents, output=database.url).run()
    expected = [("d0", "incomplete", "complete", 3), ("d1", "incomplete", None, 3)]
    assert database.run_sql(status_query) == expected

    server.respond = orders.build_reply
    Job(extractor, documents, output=database.url, journal="new.journal").run()
    assert database.run_sql(status_query) == [("d0", "complete", None, 3), ("d1", "complete", None, 3)]


def test_failed_write_leaves_the_documents_earlier_rows(database, load_data):
    load_data(Invoice, {"total": 5, "lines": [{"item": "Tile"}]})
    database.run_sql("CREATE UNIQUE INDEX one_item ON records_lines (item)")
    with pytest.raises(DocumentError, match=r"(?i)Can't write to .*unique"):
        load_data(Invoice, {"total": 10**30, "lines": [{"item": "Sand"}, {"item": "Sand"}]})
    assert database.run_sql("SELECT total, item FROM records, records_lines") == [(5, "Tile")]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE TABLE records_lines (a text)", "'records_lines' that no job created"),
        ("CREATE VIEW records AS SELECT 1 AS a", "'records' that no job created"),
    ],
)
def test_other_tables_are_refused_before_any_request(database, load_data, server, statement, message):
    database.run_sql(statement)
    tables = database.list_tables()
    with pytest.raises(DocumentError, match=message):
        load_data(Invoice, {})
    assert (len(server.requests), database.list_tables()) == (0, tables)


def test_changed_tables_are_refused_before_any_request(database, load_data, server):
    load_data(Address, {"city": "Graz"})
    load_data(create_model("Town", city=(str, Field(description="The town."))), {"city": "Linz"})
    with pytest.raises(
        DocumentError, match=r"another schema \(see records.city\).* drop records, records_doc"
    ):
        load_data(create_model("Address", city=(int, ...)), {})
    with pytest.raises(DocumentError, match=r"another main table. Name another table with --table.$"):
        load_data(Address, {}, table="records_documents")
    database.run_sql("ALTER TABLE records RENAME TO backup")
    with pytest.raises(DocumentError, match="no longer has the table 'records'"):
        load_data(Address, {})
    database.run_sql("CREATE TABLE records AS SELECT * FROM backup")
    with pytest.raises(DocumentError, match="'records' that no job created"):
        load_data(Address, {})
    assert len(server.requests) == 2
    load_data(Address, {"city": "Wels"}, table="towns")
    assert database.run_sql("SELECT records.city, towns.city FROM records, towns") == [("Linz", "Wels")]


def run_command(server, *arguments, stdin=None):
    arguments = orders.build_cli_arguments(server.url, *arguments)
    return CliRunner(catch_exceptions=False).invoke(
        main, arguments, stdin, env={"OPENAI_API_KEY": "sk-test-key"}
    )


def test_command_loads_a_directory_and_never_shows_the_password(database, server):
    server.respond = orders.build_reply
    orders.write_files({"a.txt": 0})
    for _ in range(2):  # the database and the journal are no inputs
        result = run_command(server, ".", "-o", database.url, "--table", "orders")
        assert (result.exit_code, result.stdout) == (0, "")
        assert result.stderr.startswith("1 document, 3 records.")
        assert result.stderr.endswith(f"Wrote {database.url.replace('s3cret', '***')}.\n")
    assert database.run_sql("SELECT count(*) FROM orders") == [(3,)]
    [journal] = Path().glob("*.journal")
    assert b"s3cret" not in journal.read_bytes()


def test_dry_run_creates_nothing(server):
    orders.write_files({"a.txt": 0})
    assert run_command(server, "a.txt", "-o", "sqlite:///data/shop.sqlite", "--dry-run").exit_code == 0
    assert [path.name for path in Path().iterdir()] == ["a.txt"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "postgresql://ann:x@s3cret@127.0.0.1/shop"], "stray @"),
        (["-o", "postgresql://127.0.0.1:1/shop?password=x@s3cret"], "stray @"),
        (["-o", "postgresql://ann:s3cret/shop"], "nor a database URL"),
        (["-o", "postgresql:/ann:s3cret@127.0.0.1/shop"], "nor a database URL"),
        (["-o", "dbname=shop password=s3cret"], "nor a database URL"),
        (["-o", "mysql://ann:s3cret@127.0.0.1/shop"], "can't write to a 'mysql' URL"),
        (["-o", "sqlite://shop.sqlite"], "three slashes"),
        (["-o", "sqlite:///:memory:"], "rows would be lost"),
        (["-o", "sqlite:///a.txt"], "both an input and an output"),
        (["-o", "sqlite:///b.txt"], "not a database"),
        (["-o", "sqlite:///shop.sqlite", "--table", "a;b"], "table must be letters"),
        (["-o", "out.csv", "--table", "orders"], "--table needs a database URL"),
    ],
)
def test_unusable_output_is_refused_before_any_request(server, options, message):
    orders.write_files({"a.txt": 0, "b.txt": 1})
    result = run_command(server, "a.txt", *options)
    assert result.exit_code and message in result.stderr and "s3cret" not in result.stderr
    assert not server.requests
    assert Path("b.txt").read_text(encoding="utf-8") == orders.build_text(1)


def test_refused_login_and_missing_permission_are_reported_without_the_password(
    postgres_url, extractor, server
):
    documents = orders.build_documents(1)
    Job(extractor, documents, output=postgres_url, table="shared").run()
    Database(postgres_url).run_sql("CREATE ROLE reader LOGIN PASSWORD 'hunter2' IN ROLE pg_read_all_data")
    for url, message in [
        (postgres_url.replace("s3cret", "hunter2"), "authentication failed"),
        (postgres_url.replace(":s3cret", "") + "?password=hunter2", "authentication failed"),
        (postgres_url.replace("boss:s3cret", "reader:hunter2"), "permission denied"),
    ]:
        with pytest.raises(DocumentError, match=message) as raised:
            Job(extractor, orders.build_documents(2), output=url, table="shared").run()
        assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert len(server.requests) == 1


def test_concurrent_jobs_double_nothing(database, extractor):
    jobs = [
        Job(extractor, orders.build_documents(20), output=database.url, journal=f"{name}.journal")
        for name in "abc"
    ]
    with ThreadPoolExecutor(len(jobs)) as executor:
        assert all(summary.complete for summary in executor.map(Job.run, jobs))
    assert database.run_sql("SELECT count(*), count(DISTINCT ref) FROM records") == [(60, 60)]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_killed_job_resumes_and_doubles_nothing(database, server):
    model = server.respond = orders.FlakyModel(0, delay=0.05)
    corpus = orders.write_corpus(Path("corpus.jsonl"), 60)
    with orders.start_cli(server.url, corpus, "-o", database.url, stderr=subprocess.DEVNULL) as process:
        try:
            orders.wait_until(lambda: len(model.answered) >= 30, process)
        finally:
            process.kill()
    assert database.run_sql("SELECT _source FROM records GROUP BY _source HAVING count(*) <> 3") == []
    assert run_command(server, corpus, "-o", database.url).exit_code == 0
    assert database.run_sql("SELECT count(*), count(DISTINCT ref) FROM records") == [(180, 180)]
