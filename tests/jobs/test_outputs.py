import csv

import openpyxl
import pyarrow.parquet
import pytest
from openpyxl.utils.escape import unescape

from langchain_fnextract import DocumentError, Extractor, Job, read_results, to_pandas
from tests.jobs import orders
from tests.server import fills

FORMULA = '=HYPERLINK("x")'
RECORDS = [
    {"note": FORMULA, "amount": -5, "mixed": 1, "serial": 2**62},
    {"note": "Zoë\x07 _x0041_", "amount": 2.5, "mixed": "two", "serial": 1},
]


@pytest.fixture
def write_output(server, tmp_path):
    def run_job(name, records=RECORDS):
        server.respond = fills({"items": records})
        record = {"type": "object", "properties": {key: {} for key in records[0]}}
        inputs = [{"id": "@a", "text": f"{FORMULA} -5 1. Zoë 2.5 two"}, {"id": "b"}]
        Job(Extractor({"type": "array", "items": record}, server.llm()), inputs, output=tmp_path / name).run()
        return tmp_path / name

    return run_job


def test_csv_escapes_formulas_and_reports_failures(write_output):
    with write_output("out.csv").open(encoding="utf-8-sig", newline="") as file:
        first, second, failed = csv.DictReader(file)
    assert (first["_source"], first["note"], first["amount"]) == ("'@a", f"'{FORMULA}", "-5")
    assert (first["_unsupported"], second["note"]) == ("serial", RECORDS[1]["note"])
    assert (failed["_source"], failed["note"], "text" in failed["_problems"]) == ("b", "", True)


def test_xlsx_writes_formulas_and_large_integers_as_text(write_output):
    header, first, second, _ = openpyxl.load_workbook(write_output("out.xlsx")).active.rows
    assert [cell.value for cell in header[:4]] == ["_source", "_page", "note", "amount"]
    assert (first[2].value, first[2].data_type, first[3].value) == (FORMULA, "s", -5)
    assert (first[5].value, unescape(second[2].value)) == (str(2**62), RECORDS[1]["note"])


def test_long_text_continues_in_the_next_xlsx_column(write_output):
    long_text = "Zoë " * 10_000 + "end"
    header, first, *_ = openpyxl.load_workbook(
        write_output("out.xlsx", [{"note": long_text, "n": 1}])
    ).active.values
    assert (header[2:4], first[2] + first[3]) == (("note", "note (2)"), long_text)


def test_parquet_has_inferred_types_and_the_format_version(write_output):
    table = pyarrow.parquet.read_table(write_output("out.parquet"))
    assert table.schema.metadata[b"fnextract.version"] == b"2"
    assert table.select(["note", "amount", "mixed", "serial"]).to_pydict() == {
        "note": [FORMULA, RECORDS[1]["note"], None],
        "amount": [-5.0, 2.5, None],
        "mixed": ["1", "two", None],
        "serial": [2**62, 1, None],
    }


def test_json_lines_to_pandas(write_output):
    assert list(to_pandas(read_results(write_output("out.jsonl")))["_source"]) == ["@a", "@a", "b"]


def test_second_format_and_review_page_send_no_request(server, extractor, output_path):
    Job(extractor, orders.build_documents(2), output=output_path).run()
    Job(
        extractor,
        orders.build_documents(2),
        output=output_path.with_suffix(".csv"),
        html=output_path.with_suffix(".html"),
    ).run()
    assert len(server.requests) == 2
    assert "asked for 3 crates" in output_path.with_suffix(".html").read_text(encoding="utf-8")


def test_an_unknown_format_is_refused_before_any_work(extractor):
    with pytest.raises(DocumentError, match=r"\.jsonl, \.csv, \.xlsx or \.parquet"):
        Job(extractor, [], output="out.txt")
