"""The schema decides a table's columns and types, and no value loses a digit."""

import csv
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import count
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from pydantic import AwareDatetime, BaseModel, Field, create_model

from langchain_fnextract import DocumentError, Extractor, Job, read_results, to_pandas
from tests.server import error, fills


class Address(BaseModel):
    city: str


class Person(BaseModel):
    name: str
    age: int | None = None
    height: float | None = None
    is_member: bool | None = None
    born: date | None = None
    seen: datetime | None = None
    paid: AwareDatetime | None = None
    wakes: time | None = None
    balance: Decimal | None = None
    fee: Decimal | None = Field(None, max_digits=6, decimal_places=2)
    code: int | str | None = None
    address: Address | None = None
    tags: list[str] = []
    scores: dict[str, int] = {}


ANN = {
    "name": "Ann",
    "age": 30,
    "height": 2,
    "is_member": True,
    "born": "1990-05-04",
    "seen": "2026-03-09T14:30:00",
    "paid": "2026-03-09T14:30:00+09:00",
    "wakes": "07:30:00",
    "balance": "19.90",
    "fee": "5.5",
    "code": 7,
    "address": {"city": "Graz"},
    "tags": ["red"],
    "scores": {"chess": 3},
}


class Line(BaseModel):
    item: str
    serials: list[int] = []


class Invoice(BaseModel):
    number: str
    lines: list[Line]


INVOICES = [
    {"number": "A", "lines": [{"item": "Tile", "serials": [11, 12]}, {"item": "Grout"}]},
    {"number": "B", "lines": [{"item": "Sand"}]},
]


@pytest.fixture
def write_output(server, tmp_path):
    numbers = count()

    def run_job(suffix, schema, arguments, text="Ann"):
        server.respond = fills(arguments) if arguments is not None else error(400)
        path = tmp_path / f"out{next(numbers)}{suffix}"
        Job(Extractor(schema, server.llm()), {"id": "doc", "text": text}, output=path).run()
        return path

    return run_job


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_sheets(path):
    sheets = {}
    for sheet in openpyxl.load_workbook(path):
        header, *rows = sheet.values
        sheets[sheet.title] = [dict(zip(header, row, strict=True)) for row in rows]
    return sheets


def write_values(write_output, suffix, value_type, values):
    record = create_model("Record", value=(value_type, ...))
    return write_output(suffix, list[record], {"items": [{"value": value} for value in values]})


@pytest.mark.parametrize(
    "arguments",
    [{"items": [ANN]}, {"items": [{"name": "Ann"}]}, {"items": []}, None],
    ids=["full", "null", "empty", "failed"],
)
def test_columns_and_types_do_not_depend_on_the_data(write_output, server, arguments):
    schema = pyarrow.parquet.read_schema(write_output(".parquet", list[Person], arguments))
    assert {field.name: str(field.type) for field in schema if not field.name.startswith("_")} == {
        "name": "string",
        "age": "int64",
        "height": "double",
        "is_member": "bool",
        "born": "date32[day]",
        "seen": "timestamp[us]",
        "paid": "timestamp[us, tz=UTC]",
        "wakes": "time64[us]",
        "balance": "decimal128(38, 18)",
        "fee": "decimal128(6, 2)",
        "code": "string",
        "address.city": "string",
        "tags": "string",
        "scores": "string",
    }
    assert list(read_csv(write_output(".csv", list[Person], arguments))[0]) == schema.names
    assert list(read_sheets(write_output(".xlsx", list[Person], arguments))["Records"][0]) == [
        *schema.names,
        "_id",
    ]
    saved_frame = to_pandas(read_results(write_output(".jsonl", list[Person], arguments), list[Person]))
    direct_frame = to_pandas(
        Job(Extractor(list[Person], server.llm()), {"id": "doc", "text": "Ann"}).results()
    )
    assert saved_frame.equals(direct_frame)
    assert (list(direct_frame.columns), str(direct_frame["age"].dtype)) == (schema.names, "Int64")


def test_parquet_and_xlsx_hold_typed_values(write_output):
    [parquet_row] = pyarrow.parquet.read_table(write_output(".parquet", Person, ANN)).to_pylist()
    [xlsx_row] = read_sheets(write_output(".xlsx", Person, ANN))["Records"]
    for row in (parquet_row, xlsx_row):
        assert (row["seen"], row["wakes"]) == (datetime(2026, 3, 9, 14, 30), time(7, 30))
        assert (row["is_member"], json.loads(row["scores"])) == (True, {"chess": 3})
    assert (parquet_row["born"], parquet_row["balance"]) == (date(1990, 5, 4), Decimal("19.90"))
    assert parquet_row["paid"] == datetime(2026, 3, 9, 5, 30, tzinfo=UTC)
    assert (xlsx_row["born"], xlsx_row["paid"]) == (datetime(1990, 5, 4), ANN["paid"])


def test_json_schema_formats_decide_types(write_output):
    properties = {"day": {"type": "string", "format": "date"}, "count": {"type": ["integer", "null"]}}
    path = write_output(".parquet", {"type": "object", "properties": properties}, {"day": "2026-03-09"})
    assert pyarrow.parquet.read_schema(path).types[2:4] == [pyarrow.date32(), pyarrow.int64()]


def test_records_of_several_lists_and_recursive_types_have_columns(write_output):
    class Employee(BaseModel):
        name: str
        manager: "Employee | None" = None

    class Firm(BaseModel):
        name: str
        staff: list[Employee]
        sites: list[Address | Line]

    manager = {"name": "Bo", "manager": None}
    arguments = {"name": "Acme", "staff": [{"name": "Ann", "manager": manager}], "sites": []}
    [row] = read_csv(write_output(".csv", Firm, arguments))
    assert list(row)[2:-3] == ["_list", "name", "staff.name", "manager", "city", "item", "serials"]
    assert json.loads(row["manager"]) == manager


DECIMALS = ["19.90", "1234567890.1234567", "-0.10", "100", "0.12345678901234567890123", "1" * 30 + ".50"]


def test_decimals_keep_every_digit(write_output):
    assert [
        row["value"] for row in read_csv(write_values(write_output, ".csv", Decimal, DECIMALS))
    ] == DECIMALS

    line = write_values(write_output, ".jsonl", Decimal, DECIMALS).read_text()
    assert [str(record["value"]) for record in json.loads(line, parse_float=Decimal)["data"]] == DECIMALS

    column = pyarrow.parquet.read_table(write_values(write_output, ".parquet", Decimal, DECIMALS))["value"]
    assert column.to_pylist() == list(map(Decimal, DECIMALS))

    sheet = openpyxl.load_workbook(write_values(write_output, ".xlsx", Decimal, DECIMALS)).active
    cells = [(row[2].value, row[2].number_format) for row in list(sheet.rows)[1:]]
    assert cells[:4] == [(19.9, "0.00"), (DECIMALS[1], "General"), (-0.1, "0.00"), (100, "0")]
    assert [value for value, _ in cells[4:]] == DECIMALS[4:]


@pytest.mark.parametrize(
    ("value_type", "values", "expected"),
    [
        (float, [0.30000000000000004], [0.30000000000000004]),
        (date, ["1815-12-10"], ["1815-12-10"]),
        (datetime, ["2026-03-09T14:30:00.000001"], ["2026-03-09T14:30:00.000001"]),
    ],
)
def test_xlsx_rounds_no_value(write_output, value_type, values, expected):
    rows = read_sheets(write_values(write_output, ".xlsx", value_type, values))["Records"]
    assert [row["value"] for row in rows] == expected


@pytest.mark.parametrize(
    ("value_type", "values"),
    [
        (int, [10**30, 1]),
        (Decimal, ["9" * 80, "1"]),
        (datetime, ["2026-03-09T14:30:00", "2026-03-09T14:30:00Z"]),
    ],
)
def test_parquet_uses_text_for_values_that_no_type_holds(write_output, value_type, values):
    column = pyarrow.parquet.read_table(write_values(write_output, ".parquet", value_type, values))["value"]
    assert column.to_pylist() == list(map(str, values))


def test_nested_lists_get_sheets_keyed_to_their_parents(write_output):
    sheets = read_sheets(write_output(".xlsx", list[Invoice], {"items": INVOICES}, "A Tile 11 12 Grout\nB"))
    assert list(sheets) == ["Records", "lines", "lines.serials"]
    numbers = {row["_id"]: row["number"] for row in sheets["Records"]}
    assert [(numbers[row["_parent_id"]], row["item"], row["_warnings"]) for row in sheets["lines"]] == [
        ("A", "Tile", None),
        ("A", "Grout", None),
        ("B", "Sand", "item: The value was not found in the text."),
    ]
    items = {row["_id"]: row["item"] for row in sheets["lines"]}
    serials = [(items[row["_parent_id"]], row["value"]) for row in sheets["lines.serials"]]
    assert serials == [("Tile", 11), ("Tile", 12)]


def test_lines_of_one_invoice_per_document_are_keyed_to_the_source(write_output):
    sheets = read_sheets(write_output(".xlsx", Invoice, INVOICES[0]))
    assert [(row["number"], row["item"]) for row in sheets["Records"]] == [("A", "Tile"), ("A", "Grout")]
    assert [(row["_parent_id"], row["item"]) for row in sheets["lines"]] == [
        ("doc", "Tile"),
        ("doc", "Grout"),
    ]


def test_sheet_titles_are_valid_and_distinct(write_output):
    names = ["records", "a/b[c]", "x" + "y" * 40, "z" + "y" * 40]
    properties = {name: {"type": "array", "items": {"type": "string"}} for name in names}
    path = write_output(
        ".xlsx", {"type": "object", "properties": properties}, {name: ["Ann"] for name in names}
    )
    assert list(read_sheets(path)) == ["Records", "records 2", "a_b_c_", "y" * 31, "y" * 29 + " 2"]


@pytest.mark.heavy
def test_mapping_with_more_keys_than_xlsx_has_columns(write_output, tmp_path):
    counts = {f"k{index}": None for index in range(17_000)}
    path = write_output(
        ".xlsx", create_model("Stock", counts=(dict[str, int | None], ...)), {"counts": counts}
    )
    workbook = openpyxl.load_workbook(path, read_only=True)
    assert len(next(workbook["Records"].values)) < 100
    assert [row[3] for row in workbook["counts"].values] == ["_key", *counts]
    workbook.close()

    with pytest.raises(DocumentError, match=r"needs 17,\d{3} columns"):
        write_output(".xlsx", dict[str, int | None], counts)
    assert [path.name for path in tmp_path.glob("*out1*")] == ["out1.journal"]


def test_long_value_outside_the_records_is_written_once(write_output):
    class Register(BaseModel):
        title: str
        names: list[str]
        rows: list[Address]

    names = [f"Name{index}" for index in range(300)]
    arguments = {"title": "Ann", "names": names, "rows": [{"city": name} for name in names]}
    path = write_output(".csv", Register, arguments, text=" ".join(names))
    first, *others = read_csv(path)
    assert json.loads(first["names"]) == names
    assert {(row["title"], row["names"]) for row in others} == {("Ann", "")}
    assert path.stat().st_size < 40_000


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".jsonl"])
def test_warnings_are_in_every_format(write_output, suffix):
    path = write_output(suffix, list[Address], {"items": [{"city": "Graz"}, {"city": "Lyon"}]}, text="Graz")
    readers = {
        ".csv": read_csv,
        ".xlsx": lambda path: read_sheets(path)["Records"],
        ".parquet": lambda path: pyarrow.parquet.read_table(path).to_pylist(),
        ".jsonl": lambda path: to_pandas(read_results(path)).fillna({"_warnings": ""}).to_dict("records"),
    }
    warnings = [row["_warnings"] or None for row in readers[suffix](path)]
    assert warnings == [None, "city: The value was not found in the text."]


def test_version_1_rows_keep_all_fields_and_gain_warnings():
    path = Path(__file__).with_name("version1") / "flagged.jsonl"
    stored = json.loads(path.read_text(encoding="utf-8"))
    [result] = read_results(path)
    [conflict] = stored["problems"]
    warnings = {"/name": "The value was not found in the text.", "": conflict["message"]}
    expected = {**stored, "warnings": warnings, "problems": [{**conflict, "pointer": None}]}
    expected["corrected"] = []
    expected["usage"] = {**stored["usage"], "cache_read_tokens": 0, "cache_write_tokens": 0, "cost": None}
    assert {**result.to_json(), "version": 1} == expected
