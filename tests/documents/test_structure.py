import pytest

from langchain_fnextract.documents import Chunk, Document, halve_chunk, split_into_chunks

HEADER = "| Name | Town |\n|---|---|\n"
PAGE_GAP = "\nPage 1 of 2\n\f\nReport\n\n"


def get_cell_texts(document, rows):
    return [[document.text[start:end] for start, end in document.find_cells(row)] for row in rows]


def test_table_has_header_rows_and_cells():
    document = Document(f"Intro.\n\n{HEADER}| Ada | London |\n| Bob |  |\n\nEnd.")
    [table] = document.tables
    assert document.text[table.start : table.body_start] == table.header_text == HEADER
    assert document.text[table.body_start : table.end] == "| Ada | London |\n| Bob |  |\n"
    assert table.column_count == 2
    assert get_cell_texts(document, table.header_rows) == [["Name", "Town"]]
    assert get_cell_texts(document, table.rows) == [["Ada", "London"], ["Bob", ""]]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("a | b", ["a", "b"]),
        ("  |a|b|  \r\n", ["a", "b"]),
        ("|||", ["", ""]),
        ("| a\\|b | c |", ["a\\|b", "c"]),
        ("a | b\\|", ["a", "b\\|"]),
    ],
)
def test_cells_are_split_at_unescaped_pipes(row, expected):
    document = Document(HEADER + row)
    assert get_cell_texts(document, document.tables[0].rows) == [expected]


@pytest.mark.parametrize(
    ("gap", "row", "row_count"),
    [
        (PAGE_GAP, "| Bob | Hull |", 2),
        (PAGE_GAP, "| Bob | Hull | 3 |", 1),
        ("\nNo page break.\n\n", "| Bob | Hull |", 1),
        (PAGE_GAP + "Long text. " * 100 + "\n", "| Bob | Hull |", 1),
    ],
    ids=["continued", "other column count", "same page", "distant"],
)
def test_table_continues_across_page_break(gap, row, row_count):
    document = Document(f"{HEADER}| Ada | London |\n{gap}{row}")
    [table] = document.tables
    assert get_cell_texts(document, table.rows) == [["Ada", "London"], ["Bob", "Hull"]][:row_count]
    assert table.end == table.rows[-1].end


def test_pipes_without_delimiter_row_are_not_a_table():
    assert Document("Home | About\nls | wc -l\n").tables == []


def test_row_of_dashes_does_not_become_header_of_a_half():
    document = Document(HEADER + "| Ada | London |\n" * 30 + "| - | - |\n" + "| Bob | Hull |\n" * 60)
    chunks = split_into_chunks(document, 400)
    halves = [half for chunk in chunks[1:] for half in halve_chunk(document, chunk)]
    assert {half.header for half in halves} == {HEADER}


def test_headings_have_levels_and_exclude_code_blocks():
    text = "# Title\n\n#hashtag\n````sh\n# comment\n```\n# comment\n````\n```inline```\n  ### Part\n####### x"
    headings = [(text[start:end], level) for start, end, level in Document(text).headings]
    assert headings == [("# Title", 1), ("  ### Part", 3)]


def test_file_and_string_have_equal_structure(read_file):
    document = read_file("a.csv", "name,fee\nAda,12\n")
    assert document.tables == Document(document.text).tables
    assert get_cell_texts(document, document.tables[0].rows) == [["Ada", "12"]]


def test_structure_is_lazy_and_cached():
    document = Document(HEADER + "| Ada | London |\n" * 10)
    assert split_into_chunks(document, 1000) == [Chunk(0, len(document.text))]
    assert not {"tables", "headings"} & vars(document).keys()
    assert document.tables is document.tables


def test_footnotes_are_ranges():
    document = Document("EUR 480[^2] and 90†\n\n[^2]: Net\nof tax.\n† Estimated.")
    footnotes = [(mark, document.text[start:end]) for start, end, mark in document.footnotes]
    assert footnotes == [("[^2]", "[^2]: Net\nof tax."), ("†", "† Estimated.")]
