"""A PDF's text is read as the page displays it."""

import io

import pypdfium2
import pytest

from tests.documents.pdfs import (
    FULL_PAGE_IMAGE,
    build_pdf,
    build_pdf_with_cmap,
    draw_grid,
    draw_image,
    draw_line,
    draw_table,
    draw_text,
)


def draw_script(before, script, rise, after=""):
    return (
        f"BT /F1 10 Tf 50 700 Td ({before}) Tj /F1 7 Tf {rise} Ts ({script})"
        f" Tj /F1 10 Tf 0 Ts ({after}) Tj ET\n"
    )


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (draw_script("4 x 10", "-12", 4, " m"), "4 x 10⁻¹² m"),
        (draw_script("H", "2", -2, "O"), "H₂O"),
        (draw_script("3", "rd", 4, " May"), "3rd May"),
        (draw_script("•", " Act of 1934", 2), "• Act of 1934"),
        (
            draw_script("T", "he Act of 1934 applies to all filers", 4),
            "The Act of 1934 applies to all filers",
        ),
        (draw_script("12", "50", 0), "1250"),
        (
            draw_script("$75", "1", 4) + "1 0 0 1 0 -300 cm " + draw_script("", "1", 4, "Per visit."),
            "$75[^1]\n\n[^1]: Per visit.",
        ),
        (draw_text(50, 100, "EUR 90 EUR 70") + draw_line(50, 97, 85, 97), "~~EUR 90~~ EUR 70"),
        (draw_text(50, 100, "Underlined") + draw_line(50, 101, 99, 101), "Underlined"),
        ("BT /F1 10 Tf 50 700 Td [(Zo) -111 (\xa8) 444 (e and a^b)] TJ ET", "Zoë and a^b"),
        ("BT /F1 10 Tf 50 700 Td [(Franc) 416 (\xb8) -83 (ois)] TJ ET", "François"),
        ("0 g 40 690 100 30 re f 1 g " + draw_text(50, 100, "White on black"), "White on black"),
        (FULL_PAGE_IMAGE + "3 Tr " + draw_text(50, 300, "layer " * 21 + "end"), "layer " * 21 + "end"),
    ],
    ids=lambda value: "" if "Tf" in value else value[:20],
)
def test_text_is_read_as_displayed(read_file, page, expected):
    document = read_file("a.pdf", build_pdf(page))
    assert (document.text, document.warnings) == (expected, [])


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize("operators", ["", "40 690 200 30 re f 1 g "], ids=["text", "background"])
def test_text_with_a_gradient_is_not_hidden(read_file, operators, rotation):
    gradient = (
        "<< /PatternType 2 /Shading << /ShadingType 2 /ColorSpace /DeviceGray /Coords [0 0 600 0] "
        "/Function << /FunctionType 2 /Domain [0 1] /C0 [0] /C1 [0.5] /N 1 >> >> >>"
    )
    page = f"/Pattern cs /P1 scn {operators}" + draw_text(50, 100, "Total 57")
    data = build_pdf(page, page_keys=f"/Rotate {rotation}", extra_objects=[gradient])
    document = read_file("a.pdf", data.replace(b"/Font <<", b"/Pattern << /P1 4 0 R >> /Font <<"))
    assert (document.text, document.warnings) == ("Total 57", [])


def test_overprinted_text_is_read_once(read_file):
    lines = [f"Fee {number} {number}" for number in range(8)]
    page = "".join(
        draw_text(50 + offset, 100 + 12 * index + offset, line)
        for offset in (0, 0.4)
        for index, line in enumerate(lines)
    )
    assert read_file("a.pdf", build_pdf(page)).text.split("\n") == lines


@pytest.mark.parametrize(
    ("operators", "page_keys"),
    [
        ("", "/CropBox [0 400 600 800]"),
        ("", "/CropBox [0 400 600 800] /Rotate 90"),
        ("1 g ", ""),
        ("3 Tr ", ""),
    ],
)
def test_cropped_white_and_unpainted_text_is_left_out_with_a_warning(read_file, operators, page_keys):
    page = draw_text(50, 100, "Price 22") + operators + draw_text(50, 600, "Cost 13")
    document = read_file("a.pdf", build_pdf(page, page_keys=page_keys))
    assert document.text == "Price 22"
    assert document.warnings == ["Hidden text on page 1 was left out. Make it visible to have it read."]


@pytest.mark.parametrize(
    "mark",
    ["52 684 m 54 681 l 59 689 l S ", "52 682 6 6 re f ", draw_text(52, 119, "X")],
    ids=["tick", "fill", "letter"],
)
def test_drawn_check_boxes_are_read(read_file, mark):
    page = "50 694 10 10 re S 50 680 10 10 re S " + draw_text(66, 105, "Post") + draw_text(66, 119, "Courier")
    assert read_file("a.pdf", build_pdf(page + mark)).text == "☐ Post\n☒ Courier"


def test_adjacent_squares_are_not_check_boxes(read_file):
    page = draw_text(50, 105, "Code") + "90 694 10 10 re S 100 694 10 10 re S"
    assert read_file("a.pdf", build_pdf(page)).text == "Code"


def test_check_box_fields_are_read(read_file):
    fields = [
        f"<< /Subtype /Widget /FT /Btn /T ({state}) /V /{state} /AS /{state} /F 4 /Rect [50 {y} 60 {y + 10}] "
        "/AP << /N << /Yes 6 0 R >> >> >>"
        for state, y in [("Off", 694), ("Yes", 680)]
    ]
    data = build_pdf(
        draw_text(66, 105, "Post") + draw_text(66, 119, "Courier"),
        page_keys="/Annots [4 0 R 5 0 R]",
        catalog_keys="/AcroForm << /Fields [4 0 R 5 0 R] >>",
        extra_objects=[*fields, "<< /BBox [0 0 10 10] /Length 0 >>\nstream\n\nendstream"],
    )
    assert read_file("a.pdf", data).text == "☐ Post\n☒ Courier"


def test_right_to_left_lines_are_in_reading_order(read_file):
    mapping = {ord("a"): "0645", ord("b"): "06440627", ord("c"): "0633", ord("d"): "0643"}
    page = draw_text(50, 100, "abcd XY Z abc") + draw_text(50, 200, "SAY NOW abc ad PLEASE")
    assert (
        read_file("a.pdf", build_pdf_with_cmap(mapping, page)).text
        == "سلام XY Z كسلام\n\nSAY NOW كم سلام PLEASE"
    )


@pytest.mark.parametrize("is_ruled", [False, True])
def test_group_headings_are_repeated_above_their_columns(read_file, is_ruled):
    page = draw_text(185, 86, "May") + draw_text(345, 86, "June")
    page += draw_table(
        [["Shop", "Qty", "Sum", "Qty", "Sum"], ["Hull", "1", "2", "3", "4"]], [50, 150, 230, 310, 390]
    )
    if is_ruled:
        page += draw_grid([45, 145, 305, 450], [75, 89, 103, 117])
        page += draw_line(225, 89, 225, 117) + draw_line(385, 89, 385, 117)
    assert read_file("a.pdf", build_pdf(page)).text.split("\n")[:3] == [
        "|  | May | May | June | June |",
        "| Shop | Qty | Sum | Qty | Sum |",
        "|---|---|---|---|---|",
    ]


def test_images_larger_than_a_logo_are_one_warning(read_file):
    pages = [draw_text(50, 300, "Body") + draw_image(50, 400, size) for size in (200, 40, 200)]
    document = read_file("a.pdf", build_pdf(*pages))
    assert document.unread == []
    assert document.warnings == ["Images on pages 1, 3 were not read. Check them for values."]


def save_as_png(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


@pytest.mark.heavy
@pytest.mark.parametrize("angle", [90, 180, 270])
def test_turned_scan_is_read_upright(read_file, angle):
    page = draw_table(
        [["Article", "Weight"], ["Oak planks", "69"], ["Brass hinges", "18"]], [50, 200], row_height=20
    )
    image = pypdfium2.PdfDocument(build_pdf(page))[0].render(scale=2).to_pil().crop((0, 100, 600, 400))
    assert read_file("a.png", save_as_png(image.rotate(angle, expand=True))).text == (
        "| Article | Weight |\n|---|---|\n| Oak planks | 69 |\n| Brass hinges | 18 |"
    )


@pytest.mark.heavy
def test_scan_in_an_unsupported_script_is_unread(read_file):
    from matplotlib import font_manager
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (800, 300), "white")
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 28)
    ImageDraw.Draw(image).text(
        (40, 60), "Договор аренды жилья\nЕжемесячный платёж 900", "black", font, spacing=30
    )
    document = read_file("a.png", save_as_png(image))
    assert document.text == "" and "OCR can't read its text" in document.unread[0].message
