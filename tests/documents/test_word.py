import io

import docx
import pytest
from docx.shared import Cm

from tests.documents.office import add_parts, build_png, build_word_file, replace_in_archive, save_to_bytes

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
SUPERSCRIPT = '<w:vertAlign w:val="superscript"/>'


def build_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def build_field(definition):
    return f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{definition}</w:ffData></w:fldChar></w:r>'


def build_math(tag, **operands):
    children = "".join(
        f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>" for name, text in operands.items()
    )
    return f"<m:oMath><m:{tag}>{children}</m:{tag}></m:oMath>"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (build_run("2 × 10") + build_run("-", SUPERSCRIPT) + build_run("12", SUPERSCRIPT), "2 × 10⁻¹²"),
        (build_run("10") + build_run("1.", SUPERSCRIPT) + build_run("5", SUPERSCRIPT), "10^(1.5)"),
        (build_run("21") + build_run("st", SUPERSCRIPT), "21st"),
        (build_run("7") + build_run("3", '<w:position w:val="8"/>'), "7³"),
        (build_run("1450", '<w:position w:val="8"/>'), "1450"),
        (
            '<w:r><mc:AlternateContent><mc:Choice><w:symEx w:char="2705"/></mc:Choice>'
            "<mc:Fallback><w:t>✅</w:t></mc:Fallback></mc:AlternateContent></w:r>",
            "✅",
        ),
        (build_run("CO") + build_run("2", '<w:vertAlign w:val="subscript"/>'), "CO₂"),
        (build_run("$", "<w:strike/>") + build_run("70 ", "<w:dstrike/>") + build_run("$55"), "~~$70~~ $55"),
        (build_run("live", '<w:strike w:val="0"/><w:vanish w:val="false"/>'), "live"),
        (build_run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F057"/></w:r>', "5 Ω"),
        (build_run("m", '<w:rFonts w:ascii="Symbol"/>') + build_run("l"), "μl"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>' + build_run(" Paid"), "☑ Paid"),
        (build_field('<w:checkBox><w:default w:val="1"/></w:checkBox>'), "☒"),
        (build_field('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'), "☐"),
        (
            build_field(
                '<w:ddList><w:result w:val="1"/><w:listEntry w:val="A"/><w:listEntry w:val="B"/></w:ddList>'
            ),
            "B",
        ),
        (build_run("2") + build_math("f", num="1", den="a+b"), "2 1/(a+b)"),
        (build_math("sSup", e="9", sup="3"), "9³"),
        (build_math("rad", deg="3", e="27"), "³√27"),
    ],
    ids=lambda value: "" if "<" in value else None,
)
def test_run_is_read_as_displayed(read_file, content, expected):
    document = read_file("a.docx", build_word_file(f"<w:p>{content}</w:p>"))
    assert (document.text, document.warnings) == (expected, [])


def test_styles_give_headings_and_hide_text(read_file):
    file = docx.Document()
    file.styles.add_style("Secret", 2).font.hidden = True
    file.styles.add_style("Derived", 2).base_style = file.styles["Secret"]
    file.add_heading("Offer", 2)
    file.add_paragraph("Price 90").add_run(" or 70", "Derived")
    document = read_file("a.docx", save_to_bytes(file))
    assert document.text == "## Offer\n\nPrice 90"
    assert document.warnings == ["Hidden text was left out. Make it visible to have it read."]


def test_footnotes_are_numbered_in_order_of_citation(read_file):
    references = [f'<w:r><w:footnoteReference w:id="{note_id}"/></w:r>' for note_id in (8, 3)]
    notes = "".join(
        f'<w:footnote w:id="{key}"><w:p>{build_run(text)}</w:p></w:footnote>'
        for key, text in [(3, "Net."), (8, "Daily.")]
    )
    data = build_word_file(f"<w:p>{build_run('60').join(['', *references])}</w:p>")
    data = add_parts(data, "word/document.xml", footnotes=f"<w:footnotes {WORD}>{notes}</w:footnotes>")
    assert read_file("a.docx", data).text == "60[^1]60[^2]\n\n[^1]: Daily.\n\n[^2]: Net."


def test_typed_footnote_marks_are_linked_and_exponents_are_kept(read_file):
    mark = build_run("2", SUPERSCRIPT)
    body = (
        f"<w:p>{build_run('$75')}{mark}{build_run(' for 9 m')}{mark}</w:p><w:p>"
        f"{mark}{build_run(' Net.')}</w:p>"
    )
    assert read_file("a.docx", build_word_file(body)).text == "$75[^2] for 9 m²\n\n[^2]: Net."


def test_list_numbers_follow_levels_and_restarts(read_file):
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/><w:numFmt w:val="{name}"/>'
        f'<w:lvlText w:val="{label}"/></w:lvl>'
        for depth, (start, name, label) in enumerate([(4, "upperRoman", "%1."), (1, "lowerLetter", "%1(%2)")])
    )
    numbering = (
        f'<w:abstractNum w:abstractNumId="70">{levels}</w:abstractNum>'
        '<w:num w:numId="71"><w:abstractNumId w:val="70"/></w:num><w:num w:numId="72">'
        '<w:abstractNumId w:val="70"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num></w:numbering>'
    )
    body = "".join(
        f'<w:p><w:pPr><w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>'
        f"</w:pPr>{build_run('x')}</w:p>"
        for list_id, depth in [(71, 0), (71, 1), (71, 1), (71, 0), (71, 1), (72, 0), (72, 0)]
    )
    text = read_file("a.docx", replace_in_archive(build_word_file(body), ("</w:numbering>", numbering))).text
    assert text.split()[::2] == ["IV.", "IV(a)", "IV(b)", "V.", "V(a)", "IX.", "X."]


def test_group_headings_are_repeated_above_their_columns(read_file):
    file = docx.Document()
    table = file.add_table(3, 3)
    for index, value in enumerate(["", "Sales", "", "Shop", "May", "June", "Hull", "4", "7\n300"]):
        table.cell(*divmod(index, 3)).text = value
    table.cell(0, 1).merge(table.cell(0, 2))
    assert read_file("a.docx", save_to_bytes(file)).text == (
        "|  | Sales | Sales |\n| Shop | May | June |\n|---|---|---|\n| Hull | 4 | 7; 300 |"
    )


@pytest.mark.parametrize(
    "replacements",
    [
        [
            (
                "schemas.openxmlformats.org/wordprocessingml/2006/main",
                "purl.oclc.org/ooxml/wordprocessingml/main",
            ),
            ("schemas.openxmlformats.org/officeDocument/2006/rel", "purl.oclc.org/ooxml/officeDocument/rel"),
        ],
        [('Target="fontTable.xml"', 'Target="#terms"')],
        [('Target="theme/theme1.xml"', 'Target="../NULL"')],
        [('Target="word/document.xml"', 'Target="/Word/Document.xml"')],
        [("document.main+xml", "template.main+xml")],
    ],
    ids=["strict", "bookmark link", "missing part", "absolute target", "template"],
)
def test_package_variants_are_read(read_file, replacements):
    data = replace_in_archive(build_word_file(f"<w:p>{build_run('Minutes')}</w:p>"), *replacements)
    assert read_file("a.docx", data).text == "Minutes"


@pytest.mark.parametrize("has_cache", [True, False])
def test_chart_gives_its_values_or_a_warning(read_file, has_cache):
    points = (
        '<cat><pt idx="0"><v>Hull</v></pt></cat><val><formatCode>0%</formatCode><pt idx="0">'
        "<v>0.4</v></pt></val>"
    )
    chart = f"<chartSpace><ser><tx><v>Share</v></tx>{points if has_cache else ''}</ser></chartSpace>"
    data = build_word_file('<w:p><w:r><w:drawing><chart r:id="chart"/></w:drawing></w:r></w:p>')
    document = read_file("a.docx", add_parts(data, "word/document.xml", chart=chart))
    assert document.text == ("| Category | Share |\n|---|---|\n| Hull | 40% |" if has_cache else "")
    assert len(document.warnings) == (0 if has_cache else 1)


@pytest.mark.parametrize(
    ("width", "expected"), [(0.5, []), (8, ["Images were not read. Check them for values."])]
)
def test_image_larger_than_an_icon_is_a_warning(read_file, width, expected):
    file = docx.Document()
    file.add_paragraph("Letter")
    file.sections[0].footer.paragraphs[0].add_run().add_picture(io.BytesIO(build_png()), Cm(width))
    document = read_file("a.docx", save_to_bytes(file))
    assert (document.text, document.unread, document.warnings) == ("Letter", [], expected)
