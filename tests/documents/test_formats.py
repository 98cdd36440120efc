import datetime
import io
import zipfile
from email.message import EmailMessage

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml

from langchain_fnextract import DocumentError, read_document
from langchain_fnextract.documents import limits, read_json, read_jsonl, split_into_chunks
from tests.documents.office import save_to_bytes
from tests.documents.pdfs import build_pdf, draw_text

TABLE = "| name | town | fee |\n|---|---|---|\n| José | São Paulo | 1,5 |\n| Zoë | Köln | 2 |"
CSV = 'name,town,fee\nJosé,São Paulo,"1,5"\nZoë,Köln,2\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_is_decoded_in_any_encoding_and_line_ending(read_file, tmp_path, encoding, line_end):
    expected = "He said “hi” – it’s £5.\nZoë lives here.\n"
    assert read_file("a.txt", expected.replace("\n", line_end).encode(encoding)).text == expected
    (tmp_path / "a.jsonl").write_bytes('{"a": "Zoë"}\n\n[2]'.replace("\n", line_end).encode(encoding))
    assert list(read_jsonl(tmp_path / "a.jsonl")) == [(1, {"a": "Zoë"}), (3, [2])]


def test_json_lines_with_long_ascii_prefix_are_decoded_as_utf8(tmp_path):
    (tmp_path / "a.jsonl").write_text(f'"{"a" * 3_000_000}"\n"여수\u2028"\n', encoding="utf-8")
    assert list(read_jsonl(tmp_path / "a.jsonl"))[1] == (2, "여수\u2028")


def test_invalid_json_error_has_line_number(tmp_path):
    (tmp_path / "a.json").write_text('{\n"a": 1,\n"b": oops}')
    with pytest.raises(DocumentError, match=r"line 3, is not valid JSON.*oops"):
        read_json(tmp_path / "a.json")


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "name;town;fee\nJosé;São Paulo;1,5\nZoë;Köln;2",
        "sep=;\nname;town;fee\nJosé;São Paulo;1,5\nZoë;Köln;2",
        "name\ttown\tfee\nJosé\tSão Paulo\t1,5\nZoë\tKöln\t2\n",
        "\n" + CSV.replace("\n", ",,\n\n,,,,\n"),
    ],
)
def test_csv_separator_is_detected_and_blank_cells_are_dropped(read_file, content):
    assert read_file("a.csv", content).text == TABLE


def test_a_title_row_is_not_the_header(read_file):
    document = read_file("a.csv", "Members: 2026\n" + CSV + "Ann,Hull,3\n" * 30)
    assert document.text.startswith(f"Members: 2026\n\n{TABLE}")
    assert split_into_chunks(document, 100)[-1].header == "| name | town | fee |\n|---|---|---|\n"


def test_a_first_row_of_data_is_not_repeated_as_a_header(read_file):
    assert split_into_chunks(read_file("a.csv", "Ann,Hull,3\n" * 30), 100)[-1].header == ""


def test_cells_with_pipes_and_line_breaks_stay_in_their_row(read_file):
    assert read_file("a.csv", 'a,b\n"x|y","1\n2"\n').text.endswith("\n| x\\|y | 1; 2 |")


def test_unclosed_quote_error_has_line_number(read_file):
    with pytest.raises(DocumentError, match="line 2, opens a quote"):
        read_file("a.csv", 'a,b\nx,"y\nz,w\n')


def test_workbook_cells_keep_their_number_formats(read_file):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in [
        ["Fees"],
        [],
        ["day", "zip", "share", "sum"],
        [datetime.date(2026, 3, 9), 2134, 0.07, 0.1 + 0.2],
    ]:
        sheet.append(row)
    sheet["B4"].number_format, sheet["C4"].number_format, sheet["D4"].number_format = "00000", "0%", '"$"0.00'
    for row in [[], ["who", "role"], ["Ann", "chair"]]:
        sheet.append(row)
    workbook.create_sheet("Empty")
    document = read_file("a.xlsx", save_to_bytes(workbook))
    assert document.text == (
        "# Sheet\n\nFees\n\n"
        "| day | zip | share | sum |\n|---|---|---|---|\n| 2026-03-09 | 02134 | 7% | $0.3 |"
        "\n\n| who | role |\n|---|---|\n| Ann | chair |"
    )
    assert document.unread == []


def test_a_formula_that_was_never_computed_is_reported(read_file):
    workbook = openpyxl.Workbook()
    workbook.active.append(["total", "=1+1"])
    assert "never computed" in read_file("a.xlsx", save_to_bytes(workbook)).unread[0].message


def test_docx_text_includes_tables_tracked_changes_and_header(read_file):
    word_document = docx.Document()
    word_document.sections[0].header.paragraphs[0].text = "Acme Ltd"
    paragraph = word_document.add_paragraph("Due in ")
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    paragraph._p.append(parse_xml(f"<w:del {namespace}><w:r><w:delText>May</w:delText></w:r></w:del>"))
    paragraph._p.append(parse_xml(f"<w:ins {namespace}><w:r><w:t>June</w:t></w:r></w:ins>"))
    table = word_document.add_table(3, 2)
    for index, value in enumerate(["team", "name", "Red", "Ann", "", "Bob"]):
        table.cell(*divmod(index, 2)).text = value
    table.cell(1, 0).merge(table.cell(2, 0))
    assert read_file("a.docx", save_to_bytes(word_document)).text == (
        "Acme Ltd\n\nDue in June\n\n| team | name |\n|---|---|\n| Red | Ann |\n| Red | Bob |"
    )


def test_html_is_rendered_as_visible_text(read_file):
    page = """<style>p{}</style><h1>Team  list</h1><script>x=1</script><p>An<b>n</b> &amp;
        Bob<br>met.<table><tr><td>
        <table><tr><th>team<th>name<tr><td rowspan=2>Red<td>Ann<tr><td><p>Bob</table>
        </table><ul><li>one<li>two</ul>"""
    assert read_file("a.html", page).text == (
        "# Team list\n\nAnn & Bob\nmet.\n\n| team | name |\n|---|---|\n| Red | Ann |\n| Red | "
        "Bob |\n\none\ntwo"
    )


def test_deeply_nested_html_does_not_exceed_recursion_limit(read_file):
    assert read_file("a.html", "<span>" * 5000 + "deep").text == "deep"


def test_script_only_page_is_reported_as_unread(read_file):
    assert "no text outside scripts" in read_file("a.html", "<script>render()</script>").unread[0].message


def test_mail_text_includes_attachments(read_file):
    inner = EmailMessage()
    inner["Subject"] = "Earlier"
    inner.set_content("Forwarded words.")
    mail = EmailMessage()
    mail["Subject"] = "Grüße"
    mail.set_content("See the files.")
    mail.add_alternative("<p>See the files.</p>", subtype="html")
    for name, data in [
        ("a.pdf", build_pdf("", draw_text(50, 100, "Invoice 7"))),
        ("b.bin", bytes(range(256))),
    ]:
        mail.add_attachment(data, "application", "octet-stream", filename=name)
    mail.add_attachment(CSV, subtype="csv", filename="c.csv")
    mail.add_attachment(inner)
    document = read_file("a.eml", bytes(mail))
    assert document.text.startswith("Subject: Grüße\n\nSee the files.\n\nAttachment: a.pdf")
    assert document.text.endswith(f"{TABLE}\n\nSubject: Earlier\n\nForwarded words.")
    pages = [document.page_at(document.text.index(word)) for word in ("See", "Invoice", "José")]
    assert pages == [None, 2, None]
    [unread] = document.unread
    assert document.text[unread.start : unread.end] == "Attachment: b.bin"


def build_zip(**parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(f"{name}/part.xml", content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", bytes(range(256)), "binary file"),
        ("a.docx", b"PK\x03\x04 cut short", "corrupt"),
        ("a.xlsx", build_zip(xl="<broken"), "corrupt"),
        ("a.zip", build_zip(notes=""), "format that can't be read"),
        ("a.pptx", build_zip(ppt=""), "corrupt"),
        ("a.doc", b"\xd0\xcf\x11\xe0", "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_error_names_the_cause(read_file, name, content, cause):
    with pytest.raises(DocumentError, match=f"{name} .*{cause}"):
        read_file(name, content)


def test_file_over_size_limit_is_refused(read_file, tmp_path, monkeypatch):
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(DocumentError, match="500,000,001 bytes"):
        read_document(tmp_path / "huge.txt")
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(DocumentError, match="5,000 bytes when unpacked"):
        read_file("a.docx", build_zip(word=" " * 5000))


def test_two_row_header_is_repeated_in_chunks(read_file):
    document = read_file("a.csv", "who,,paid\nname,town,fee\n" + "Ann,Hull,3\n" * 30)
    assert (
        split_into_chunks(document, 100)[-1].header
        == "| who |  | paid |\n| name | town | fee |\n|---|---|---|\n"
    )


def test_layout_table_keeps_its_paragraphs(read_file):
    paragraph = "Words and more words. " * 30 + "End."
    page = f"<table><tr><td>Logo<td>Title<tr><td>Menu<td><p>{paragraph}<p>{paragraph}</table>"
    assert read_file("a.html", page).text == f"Logo\nTitle\nMenu\n\n{paragraph}\n\n{paragraph}"


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.html"])
@pytest.mark.parametrize(("utf8_count", "legacy_count"), [(5, 1), (1, 40)])
def test_utf8_lines_are_decoded_among_legacy_encoded_lines(read_file, name, utf8_count, legacy_count):
    line = "Zoë Müller,Le café était fermé à Noël\n"
    document = read_file(name, line.encode() * utf8_count + line.encode("cp1252") * legacy_count)
    assert document.text.count("Zoë Müller") == utf8_count + legacy_count
