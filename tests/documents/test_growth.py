"""A file is read in memory proportional to its size, or refused before its tables are built."""

from email.message import EmailMessage
from pathlib import Path

import pytest
import xlrd

from langchain_fnextract import DocumentError
from langchain_fnextract.documents import limits, parse_document
from tests.documents.office import (
    build_word_cell,
    build_word_file,
    build_word_table,
    build_workbook,
    replace_in_archive,
)
from tests.growth import measure_peak_memory

pytestmark = pytest.mark.heavy

LONG_TEXT = "word " * 6000


def test_wide_column_spans_take_little_memory(read_file):
    page = "<table><tr><th colspan=1000>item<th>count" + '<tr><td colspan="1000">a<td>1' * 2000
    read_file("warm-up.html", "<p>a")
    with measure_peak_memory() as memory:
        text = read_file("a.html", page).text
    assert text == "| item | count |\n|---|---|" + "\n| a | 1 |" * 2000
    assert memory.peak_bytes < 100 * len(page)


def test_spans_keep_each_cell_in_its_column(read_file):
    page = """<table><tr><th rowspan=2>team<th colspan=2>score<th rowspan=2>note<tr><th>home<th>away
        <tr><td>Red<td colspan=2 rowspan=2>void<td>rain<tr><td>Blue<td>fog<tr><td>Teal<td>1<td>2<td>"""
    assert read_file("a.html", page).text.splitlines() == [
        "| team | score | score | note |",
        "| team | home | away | note |",
        "|---|---|---|---|",
        "| Red | void |  | rain |",
        "| Blue | void |  | fog |",
        "| Teal | 1 | 2 |  |",
    ]


def test_sparse_workbook_takes_little_memory(read_file):
    workbook = build_workbook({(row * 100, column): row for row in range(1, 101) for column in (1, 16_384)})
    with measure_peak_memory() as memory:
        text = read_file("a.xlsx", workbook).text
    assert text.endswith("| 99 | 99 |\n| 100 | 100 |") and memory.peak_bytes < 5_000_000


EXPANDING_FILES = {
    "ragged.html": lambda: "<table><tr>" + "<td>a" * 3000 + "<tr><td>b" * 3000,
    "rowspan.html": lambda: f"<table><tr><td rowspan=999>{LONG_TEXT}" + "<tr><td>b" * 999,
    "heading.html": lambda: f"<table><tr><th colspan=999>{LONG_TEXT}<tr>" + "<td>b" * 999,
    "ragged.docx": lambda: build_word_table(build_word_cell("a") * 3000, build_word_cell("b"), 3000),
    "merged.docx": lambda: build_word_table(
        build_word_cell(LONG_TEXT), "<w:tc><w:tcPr><w:vMerge/></w:tcPr></w:tc>", 3000
    ),
    "compressed.docx": lambda: build_word_file(" " * 50_000_000),
    "diagonal.xlsx": lambda: build_workbook({(index, index): 1 for index in range(1, 2000)}),
}


@pytest.mark.parametrize("name", EXPANDING_FILES)
def test_a_small_file_that_expands_is_refused(read_file, name):
    content = EXPANDING_FILES[name]()
    with measure_peak_memory() as memory, pytest.raises(DocumentError, match=f"{name} .*file of its size"):
        read_file(name, content)
    assert memory.peak_bytes < 30_000_000


def test_distant_row_costs_nothing(read_file):
    workbook = replace_in_archive(build_workbook({(777, 1): 1}), ('777"', '2000000000"'))
    assert read_file("a.xlsx", workbook).text == "# Sheet\n\n| 1 |"


def test_nested_tables_count_toward_budget(read_file, monkeypatch):
    monkeypatch.setattr(limits, "BASE_TABLE_CHARACTERS", 10_000)
    with pytest.raises(DocumentError, match="file of its size"):
        read_file("a.html", "<table><tr><th><tr><td>" * 300)


def test_tables_and_attachments_share_their_files_budget(read_file, monkeypatch):
    monkeypatch.setattr(limits, "BASE_TABLE_CHARACTERS", 500_000)
    table = "<table><tr>" + "<td>a" * 300 + "<tr><td>b" * 300 + "</table>"
    assert read_file("a.html", table).text.count("| b |") == 300
    with pytest.raises(DocumentError, match="file of its size"):
        read_file("a.html", table * 3)

    mail = EmailMessage()
    for index in range(5):
        mail.add_attachment(table, subtype="html", filename=f"{index}.html")
    document = read_file("a.eml", bytes(mail))
    assert len(document.unread) == 3 and "file of its size" in document.unread[0].message


@pytest.mark.parametrize(
    ("row", "encoding"),
    [("12,34,56,78\n", "utf-8"), ("1;2\r\n", "utf-16"), ('"a, b","c"\n', "utf-8"), ("12345\r", "utf-8")],
)
def test_a_csv_file_past_the_cell_limit_is_refused_before_its_rows_are_built(
    read_file, monkeypatch, row, encoding
):
    monkeypatch.setattr(limits, "MAX_CELLS", 1_000_000)
    content = (row * 1_000_010).encode(encoding)
    for parse in (lambda: read_file("a.csv", content), lambda: parse_document(content, "a.csv")):
        with measure_peak_memory() as memory, pytest.raises(DocumentError, match="cells or more"):
            parse()
        assert memory.peak_bytes < 40_000_000


def test_separators_inside_quotes_are_not_cells(read_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 100)
    assert read_file("a.csv", '1,"a, b,\nc, ""d"", e"\n' * 50).text.count('| a, b, c, "d", e |') == 50
    with pytest.raises(DocumentError, match="101 cells or more"):
        read_file("a.xlsx", build_workbook({(row, 1): row for row in range(1, 102)}))


def test_xls_cells_are_counted_before_a_sheet_is_loaded(monkeypatch):
    path = Path(__file__).parent / "samples" / "stock.xls"
    sheets = xlrd.open_workbook(path, formatting_info=True, ragged_rows=True).sheets()
    cell_count = sum(sheet.row_len(row) for sheet in sheets for row in range(sheet.nrows))
    monkeypatch.setattr(limits, "MAX_CELLS", cell_count)
    assert parse_document(path.read_bytes(), "a.xls").text
    monkeypatch.setattr(limits, "MAX_CELLS", cell_count - 1)
    monkeypatch.delattr(xlrd.Book, "sheet_by_index")
    with pytest.raises(DocumentError, match=f"{cell_count} cells or more"):
        parse_document(path.read_bytes(), "a.xls")
