"""The formats that libraries convert. `samples/generate.py` writes the binary files."""

from pathlib import Path

import pytest

from langchain_fnextract import DocumentError, read_document
from tests.documents.office import replace_in_archive

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize("name", ["letter.doc", "letter.odt"])
def test_letter_is_read_as_displayed(read_file, name):
    document = read_file("unnamed", (SAMPLES / name).read_bytes())
    assert [warning[:11] for warning in document.warnings] == ["Hidden text"]
    assert document.text.replace("# ", "").split("\n\n") == [
        "Acme Ltd",
        "We counted 10⁵ cafés at ~~€90~~ €75.",
        "1. Pay.",
        "2. Collect.",
        "| Shop | Qty |\n|---|---|\n| Hull | 4 |\n| Hull | 7 |",
    ]


def test_doc_strikethrough_from_a_style_is_marked():
    paragraphs = read_document(SAMPLES / "styles.doc").text.replace("# ", "").split("\n\n")
    assert paragraphs == ["The fee is ~~€90.~~", "The fee is €90.", "~~Delivery is free.~~"]


@pytest.mark.parametrize("name", ["stock.xls", "stock.ods"])
def test_workbook_is_read_as_displayed(name):
    document = read_document(SAMPLES / name)
    assert document.text == (
        "# Sheet\n\n| Shop | Qty |\n|---|---|\n| Hull | 10⁴ |\n| Hull | 7.5% |\n| ~~York~~ | 2026-03-09 |"
    )
    assert [warning[:11] for warning in document.warnings] == ["Hidden rows"]


def test_hidden_shape_is_left_out(read_file):
    data = replace_in_archive(
        (SAMPLES / "slides.pptx").read_bytes(), ('name="Title 1"', 'name="Title 1" hidden="1"')
    )
    document = read_file("a.pptx", data)
    assert (document.text.strip(), len(document.warnings)) == ("- 10⁵", 2)


def test_hidden_group_is_left_out(read_file):
    group = '<p:grpSp><p:nvGrpSpPr><p:cNvPr id="9" name="" {}/></p:nvGrpSpPr><p:grpSpPr/>'
    title = '<p:sp><p:nvSpPr><p:cNvPr id="2" name="Title 1"/>'
    body = '<p:sp><p:nvSpPr><p:cNvPr id="3" name="Content Placeholder 2"/>'
    data = replace_in_archive(
        (SAMPLES / "slides.pptx").read_bytes(),
        (title, group.format('hidden="1"') + group.format("") + "</p:grpSp>" + title),
        (body, "</p:grpSp>" + body),
    )
    document = read_file("a.pptx", data)
    assert (document.text.strip(), len(document.warnings)) == ("- 10⁵", 2)


def test_xls_image_is_a_warning():
    assert [warning[:6] for warning in read_document(SAMPLES / "logo.xls").warnings] == ["Images"]


def build_odt(body_xml):
    data = (SAMPLES / "letter.odt").read_bytes()
    return replace_in_archive(data, ("</office:text>", f"{body_xml}</office:text>"))


@pytest.mark.parametrize(
    ("tag", "expected", "has_warning"),
    [("office:annotation", "4807", True), ("draw:custom-shape", "480 12 7", False)],
)
def test_odt_comment_and_shape_are_not_joined_to_a_number(read_file, tag, expected, has_warning):
    document = read_file("a.odt", build_odt(f"<text:p>480<{tag}><text:p>12</text:p></{tag}>7</text:p>"))
    assert document.text.split("\n")[-1] == expected
    assert any(warning.startswith("Comments") for warning in document.warnings) == has_warning


def test_rtf_comment_is_a_warning(read_file):
    document = read_file("a.rtf", r"{\rtf1\ansi 480{\*\annotation 12}\par}")
    assert (document.text, document.warnings[0][:8]) == ("480", "Comments")


def test_repeated_odt_cells_are_refused_before_conversion(read_file, monkeypatch):
    monkeypatch.delattr("anydoc.to_document")
    cell = '<table:table-cell table:number-columns-repeated="200"><text:p>a</text:p></table:table-cell>'
    row = f'<table:table-row table:number-rows-repeated="2000">{cell}</table:table-row>'
    with pytest.raises(DocumentError, match="file of its size"):
        read_file("a.odt", build_odt(f"<table:table>{row}</table:table>"))


def test_repeated_ods_cells_count_toward_budget(read_file):
    cell = '<table:table-cell table:number-columns-repeated="9000"><text:p>a</text:p></table:table-cell>'
    row = f'<table:table-row table:number-rows-repeated="2000">{cell}</table:table-row></table:table>'
    with pytest.raises(DocumentError, match="file of its size"):
        read_file("a.ods", replace_in_archive((SAMPLES / "stock.ods").read_bytes(), ("</table:table>", row)))


@pytest.mark.parametrize(("name", "page"), [("slides.pptx", 3), ("slides.odp", None)])
def test_hidden_slide_is_left_out_and_counted(name, page):
    document = read_document(SAMPLES / name)
    assert document.text.strip() == "## Growth\n\n- 10⁵"
    assert document.page_at(document.text.index("Growth")) == page
    assert document.warnings[0].startswith("Hidden text")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (r"10{\super -\b 3} or 2\super 4\nosupersub  H{\sub 2}O", "10⁻³ or 2⁴ H₂O"),
        (r"{\strike 9}\'805{\v  or {\b 4}\u8364\'80} net", "~~9~~€5 net"),
        (r"{\deleted 90}{\revised 75}", "75"),
        (r"{\header Acme\par}80{\super\chftn{\footnote\pard\chftn Net.}}", "Acme\n\n80[^1]\n\n[^1]: Net."),
    ],
)
def test_rtf_is_read_as_displayed(read_file, body, expected):
    assert read_file("a.doc", r"{\rtf1\ansi\ansicpg1252 " + body + r"\par}").text == expected


def test_outlook_message_has_headers_body_and_attachments():
    document = read_document(SAMPLES / "fees.msg")
    assert document.text.split("\n\n") == [
        'From: "Zoë" <zoe@example.org>\nCc: Bob <bob@example.org>\nSubject: Fees',
        "See the file.",
        "Attachment: a.csv",
        "| Ann | 3 |",
        "Attachment: Earlier",
    ]
    assert "Earlier is an Outlook item" in document.unread[0].message


def test_password_protected_office_file_is_refused():
    with pytest.raises(DocumentError, match="password-protected"):
        read_document(SAMPLES / "locked.docx")


def test_ods_strikethrough_may_have_only_a_line_type(read_file):
    style = (
        '<style:style style:name="X" style:family="text">'
        '<style:text-properties style:text-line-through-type="single"/></style:style>'
    )
    data = replace_in_archive(
        (SAMPLES / "stock.ods").read_bytes(),
        ("</office:automatic-styles>", f"{style}</office:automatic-styles>"),
        ("<text:p>Shop", '<text:p><text:span text:style-name="X">Old</text:span> Shop'),
    )
    assert "| ~~Old~~ Shop |" in read_file("a.ods", data).text
