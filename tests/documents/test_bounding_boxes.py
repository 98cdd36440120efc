import io
from email.message import EmailMessage

import pypdfium2
import pytest
from PIL import ImageOps

from langchain_fnextract import Extraction, extract
from tests.documents.pdfs import build_pdf, draw_grid, draw_line, draw_table, draw_text
from tests.server import fills


def find_boxes(document, quote, occurrence=0):
    start = -1
    for _ in range(occurrence + 1):
        start = document.text.index(quote, start + 1)
    return document.find_bounding_boxes(start, start + len(quote))


def get_origin(box):
    """Return the start of the box's baseline, to the nearest 5 points of a 600 by 800 page."""
    return 5 * round(box.left * 120), 5 * round((box.bottom * 800 - 2) / 5)


def measure_ink(image):
    left, top, right, bottom = ImageOps.invert(image.convert("L")).getbbox()
    return left / image.width, top / image.height, right / image.width, bottom / image.height


@pytest.mark.parametrize("page_rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("matrix", ["1 0 0 1", "0 1 -1 0", "-1 0 0 -1", "0 -1 1 0"])
def test_box_covers_the_rendered_text_on_rotated_and_cropped_pages(read_file, page_rotation, matrix):
    page = f"BT /F1 10 Tf {matrix} 200 500 Tm (Hedge) Tj ET"
    data = build_pdf(page, page_keys=f"/Rotate {page_rotation} /CropBox [100 200 500 700]")
    [box] = find_boxes(read_file("a.pdf", data), "Hedge")
    assert box[1:] == pytest.approx(measure_ink(pypdfium2.PdfDocument(data)[0].render().to_pil()), abs=0.01)


@pytest.mark.parametrize(
    "lines", ["", draw_grid([45, 195, 345], [85, 105, 125, 145])], ids=["unruled", "ruled"]
)
def test_equal_cells_have_their_own_boxes(read_file, lines):
    page = draw_table([["Low", "High"], ["7", "7"], ["7", "7"]], [50, 200], row_height=20) + lines
    document = read_file("a.pdf", build_pdf(page))
    origins = [get_origin(find_boxes(document, "7", index)[0]) for index in range(4)]
    assert origins == [(50, 120), (200, 120), (50, 140), (200, 140)]


def test_repeated_cell_has_the_box_of_its_original(read_file):
    page = draw_table([["Shop", "Qty"], ["Hull", "1"], ["", "2"]], [50, 200], row_height=20)
    document = read_file(
        "a.pdf", build_pdf(page + draw_grid([45, 195, 345], [85, 105, 145]) + draw_line(195, 125, 345, 125))
    )
    assert get_origin(find_boxes(document, "Hull", 1)[0]) == (50, 120)


def test_boxes_follow_footnote_marks_and_attachments(read_file):
    page = (
        "BT /F1 10 Tf 50 700 Td (Fee) Tj /F1 7 Tf 4 Ts (1) Tj 0 -200 Td (1) Tj /F1 10 Tf 0 Ts (Net) Tj ET\n"
    )
    mail = EmailMessage()
    mail.set_content("See the file.")
    mail.add_attachment(
        build_pdf("", page + draw_text(80, 500, "End")), "application", "pdf", filename="a.pdf"
    )
    document = read_file("a.eml", bytes(mail))
    [box] = find_boxes(document, "End")
    assert "[^1]: Net" in document.text
    assert (box.page, get_origin(box), find_boxes(document, "See")) == (2, (80, 500), ())


def test_evidence_has_a_box_for_each_line_and_survives_json(tmp_path, server, llm):
    (tmp_path / "a.pdf").write_bytes(
        build_pdf(draw_text(50, 100, "Ada") + draw_text(50, 110, "Byron signed."))
    )
    server.script(fills({"name": "Ada Byron"}))
    schema = {"title": "Person", "type": "object", "properties": {"name": {"type": "string"}}}
    result = extract(tmp_path / "a.pdf", schema, model=llm)
    boxes = result.evidence["/name"].bounding_boxes
    assert list(map(get_origin, boxes)) == [(50, 100), (50, 110)]
    assert boxes[1].right * 600 == pytest.approx(76, abs=1)
    assert Extraction.from_json(result.to_json()).evidence == result.evidence


@pytest.mark.heavy
@pytest.mark.parametrize("angle", [2, 90])
def test_box_covers_the_text_of_a_turned_scan(read_file, angle):
    page = pypdfium2.PdfDocument(build_pdf(draw_text(50, 100, "Twelve oak planks")))[0]
    image = (
        page.render(scale=2)
        .to_pil()
        .crop((0, 100, 700, 600))
        .rotate(angle, 3, expand=True, fillcolor="white")
    )
    file = io.BytesIO()
    image.save(file, "PNG")
    [box] = find_boxes(read_file("a.png", file.getvalue()), "Twelve oak planks")
    assert box[1:] == pytest.approx(measure_ink(image), abs=0.02)
