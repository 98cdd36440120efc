import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from langchain_fnextract import DocumentError, read_document
from langchain_fnextract.documents import limits, parse_document, split_into_chunks
from tests.documents.pdfs import (
    FULL_PAGE_IMAGE,
    build_pdf,
    build_pdf_with_cmap,
    draw_grid,
    draw_line,
    draw_table,
    draw_text,
    scan_first_page,
)

SAMPLE_DIRECTORY = Path(__file__).parents[3] / "shared/data/documents"
ROWS = [["Item", "Town", "Qty"], ["Oak plank", "Leeds", "4"], ["Brass hinge", "", "12"]]
MARKDOWN = "| Item | Town | Qty |\n|---|---|---|\n| Oak plank | Leeds | 4 |\n| Brass hinge |  | 12 |"
COLUMN_XS = [50, 200, 350]


def test_page_numbers_count_blank_pages(read_file):
    document = read_file(
        "a.pdf", build_pdf(draw_text(50, 100, "First"), "", draw_text(50, 100, "Café third"))
    )
    assert [document.page_at(document.text.index(word)) for word in ("First", "Café")] == [1, 3]
    assert document.unread == []


@pytest.mark.parametrize(
    "lines", ["", draw_grid([45, 195, 345, 450], [89, 103, 117, 131])], ids=["unruled", "ruled"]
)
def test_table_rows_are_independent_of_stream_order(read_file, lines):
    assert read_file("a.pdf", build_pdf(draw_table(ROWS, COLUMN_XS) + lines)).text == MARKDOWN


@pytest.mark.parametrize("matrix", ["0 1 -1 0 800 0", "0 -1 1 0 -300 700", "-1 0 0 -1 600 800"])
def test_rotated_table_is_read_upright(read_file, matrix):
    page = (
        f"1 0 0 1 0 0 cm {matrix} cm "
        + draw_table(ROWS, COLUMN_XS, 300)
        + draw_grid([45, 195, 345, 450], [289, 303, 317, 331])
    )
    assert read_file("a.pdf", build_pdf(page)).text == MARKDOWN


def test_wrapped_cells_are_joined_and_merged_cells_repeated(read_file):
    cells = [["Region", "Item", "Qty"], ["North", "Oak plank, planed", "4"], ["", "on both sides", ""]]
    lines = draw_grid([45, 195, 345, 450], [89, 103, 145]) + draw_line(195, 131, 450, 131)
    page = draw_table([*cells, ["", "Hinge", "12"]], COLUMN_XS) + lines
    assert read_file("a.pdf", build_pdf(page)).text.split("\n")[2:] == [
        "| North | Oak plank, planed on both sides | 4 |",
        "| North | Hinge | 12 |",
    ]


def test_rows_without_rulings_between_them_are_separated(read_file):
    assert (
        read_file(
            "a.pdf", build_pdf(draw_table(ROWS, COLUMN_XS) + draw_grid([45, 195, 345, 450], [89, 103, 200]))
        ).text
        == MARKDOWN
    )


def test_multipage_table_keeps_its_header_and_columns(read_file):
    def build_rows(first, town):
        return [[f"Part {index}", town, str(index)] for index in range(first, first + 20)]

    footer = draw_text(280, 780, "Page 1 of 3")
    pages = (
        draw_table([ROWS[0], *build_rows(0, "York")], COLUMN_XS) + footer,
        draw_table(build_rows(20, ""), COLUMN_XS) + footer,
    )
    document = read_file("a.pdf", build_pdf(*pages, draw_table([["Last part", "Hull", "40"]], COLUMN_XS)))
    assert "| Part 20 |  | 20 |" in document.text
    assert document.text.endswith("| Last part | Hull | 40 |")
    assert {chunk.header for chunk in split_into_chunks(document, 150)[1:]} == {
        "| Item | Town | Qty |\n|---|---|---|\n"
    }


@pytest.mark.parametrize("is_stored_by_line", [False, True], ids=["stored by column", "stored by line"])
def test_columns_of_prose_come_in_reading_order(read_file, is_stored_by_line):
    left = [f"the left column runs on and on in line {index}" for index in range(8)]
    right = [f"the right column follows it with line {index}" for index in range(8)]
    positioned_lines = [
        (x, 100 + 12 * index, words)
        for x, side in ((50, left), (260, right))
        for index, words in enumerate(side)
    ]
    page = "".join(
        draw_text(*item) for item in sorted(positioned_lines, key=lambda item: item[is_stored_by_line])
    )
    text = read_file("a.pdf", build_pdf(page + draw_text(150, 60, "A title over both columns", 16))).text
    assert [line for line in text.split("\n") if line] == ["A title over both columns", *left, *right]


def test_a_table_under_columns_of_prose_is_not_cut_at_their_gutter(read_file):
    lines = [f"the words of this column run on in line {index}" for index in range(8)]
    prose = "".join(
        draw_text(50 + 210 * (index // 4), 100 + 12 * (index % 4), words) for index, words in enumerate(lines)
    )
    cells = [
        (x, 170 + 14 * index, cell)
        for index, row in enumerate(ROWS)
        for x, cell in zip([50, 260, 400], row, strict=True)
    ]
    text = read_file("a.pdf", build_pdf(prose + "".join(draw_text(*cell) for cell in cells))).text
    assert text == "\n\n".join(["\n".join(lines[:4]), "\n".join(lines[4:]), MARKDOWN])


def test_justified_words_are_not_cells(read_file):
    justified_line = "BT /F1 10 Tf 20 Tw 50 {} Td (and found that) Tj ET\n"
    assert (
        read_file("a.pdf", build_pdf(justified_line.format(700) + justified_line.format(688))).text
        == "and found that\nand found that"
    )


def test_form_field_values_are_read(read_file):
    field = (
        "<< /Subtype /Widget /FT /Tx /T (n) /V (Ada Byron) /Rect [100 695 250 712] /F 4 /DA (/F1 10 Tf) >>"
    )
    form = "/AcroForm << /Fields [4 0 R] /NeedAppearances true /DR << /Font << /F1 3 0 R >> >> >>"
    data = build_pdf(
        draw_text(50, 100, "Name:"), page_keys="/Annots [4 0 R]", catalog_keys=form, extra_objects=[field]
    )
    assert read_file("a.pdf", data).text.split() == ["Name:", "Ada", "Byron"]


def test_unmapped_ligature_is_replaced_and_surrogate_pair_is_decoded(read_file):
    document = read_file(
        "a.pdf",
        build_pdf_with_cmap(
            {ord("X"): "0001", ord("Y"): "D842DFB7"}, draw_text(50, 100, "the oXce of Y here")
        ),
    )
    assert document.text == "the o\ufffdce of 𠮷 here"
    assert "characters on page 1 can't be decoded" in document.warnings[0]


def test_text_that_cannot_be_decoded_is_reported(read_file, without_ocr):
    document = read_file(
        "a.pdf",
        build_pdf_with_cmap({code: f"E0{code:02X}" for code in b"abc"}, draw_text(50, 100, "abc cab")),
    )
    assert document.text == ""
    assert "can't be decoded" in document.unread[0].message


@pytest.mark.parametrize("stamp", ["", draw_text(50, 400, "Scanned with PhoneScan")])
def test_image_page_without_ocr_is_reported_as_unread(read_file, without_ocr, stamp):
    document = read_file("a.pdf", build_pdf(draw_text(50, 100, "Cover"), FULL_PAGE_IMAGE + stamp))
    [unread] = document.unread
    assert "Page 2" in unread.message
    assert "langchain-fnextract[ocr]" in unread.message
    assert document.page_at(unread.start) == 2


@pytest.mark.heavy
@pytest.mark.parametrize("image_format", ["PDF", "PNG"])
def test_ocr_reads_a_skewed_table(read_file, image_format):
    document = read_file(
        f"scan.{image_format}",
        scan_first_page(build_pdf(draw_table(ROWS, COLUMN_XS, row_height=20)), image_format),
    )
    assert (document.text, document.unread, document.page_at(0)) == (MARKDOWN, [], 1)


@pytest.mark.heavy
def test_image_without_text_is_reported_as_unread(read_file):
    assert "OCR found no text" in read_file("a.pdf", build_pdf(FULL_PAGE_IMAGE)).unread[0].message


@pytest.mark.parametrize("content", [b"", b"%PDF-1.4 and no more", b"<html>Not found</html>"])
def test_corrupt_pdf_raises(read_file, content):
    with pytest.raises(DocumentError, match=r"a\.pdf is a corrupt"):
        read_file("a.pdf", content)


def test_pdf_over_page_limit_is_refused(read_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PAGES", 2)
    with pytest.raises(DocumentError, match="3 pages, and the limit is 2"):
        read_file("a.pdf", build_pdf("", "", ""))


def test_encrypted_pdf_requires_its_password():
    path = Path(__file__).with_name("locked.pdf")
    assert read_document(path, password="sesame").text == "Ada lives in London."
    with pytest.raises(DocumentError, match="password-protected"):
        read_document(path)
    with pytest.raises(DocumentError, match=r"password for .* is incorrect"):
        read_document(path, password="barley")


def test_concurrent_parsing_gives_identical_text():
    data = build_pdf(*[draw_table(ROWS, COLUMN_XS)] * 3)
    with ThreadPoolExecutor(8) as pool:
        texts = set(pool.map(lambda _: parse_document(data, "a.pdf").text, range(60)))
    assert texts == {"\n\f\n".join([MARKDOWN] * 3)}


@pytest.mark.skipif(not SAMPLE_DIRECTORY.exists(), reason="needs the sample documents")
def test_real_documents_have_their_phrases_on_their_pages(without_ocr):
    for entry in json.loads((SAMPLE_DIRECTORY / "index.json").read_bytes()):
        document = read_document(SAMPLE_DIRECTORY / entry["file"], password=entry.get("password"))
        assert entry["phrases"] or len(document.unread) == entry["pages"]
        for phrase in entry["phrases"]:
            start = document.pages[phrase["page"] - 1][0] if "page" in phrase else 0
            assert document.page_at(document.text.index(phrase["text"], start)) == phrase.get("page")
