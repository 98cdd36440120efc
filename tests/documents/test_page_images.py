import io
from pathlib import Path

import pytest
from PIL import Image

from langchain_fnextract import DocumentError
from langchain_fnextract.documents import render_page_image
from tests.documents.pdfs import build_pdf, draw_image


def open_page(data, page_number=1, **options):
    return Image.open(io.BytesIO(render_page_image(data, "a", page_number, **options))).convert("L")


def encode_image(image, image_format, **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def test_pdf_page_is_rendered_as_displayed():
    page = open_page(build_pdf("", draw_image(0, 0, 100), page_keys="/Rotate 90"), 2, max_side=80)
    assert page.size == (80, 60)
    assert page.getpixel((76, 3)) < 200 < page.getpixel((3, 3))


def test_tiff_frame_is_a_page():
    frames = [Image.new("L", (200, 100), level) for level in (0, 128)]
    page = open_page(encode_image(frames[0], "TIFF", save_all=True, append_images=frames[1:]), 2, max_side=50)
    assert (page.size, page.getpixel((0, 0))) == ((50, 25), 128)


@pytest.mark.parametrize(("mode", "color", "expected"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 16384, 64)])
def test_transparent_and_16_bit_images_keep_their_appearance(mode, color, expected):
    assert open_page(encode_image(Image.new(mode, (8, 8), color), "PNG")).getpixel((0, 0)) == expected


@pytest.mark.parametrize(
    ("data", "page_number", "message"),
    [
        (build_pdf(""), 0, "no page 0"),
        (encode_image(Image.new("L", (8, 8)), "PNG"), 2, "no page 2"),
        ((Path(__file__).parent / "locked.pdf").read_bytes(), 1, "password"),
        (b"text", 1, "corrupt"),
    ],
    ids=["pdf", "image", "locked", "text"],
)
def test_page_that_cannot_be_rendered_raises(data, page_number, message):
    with pytest.raises(DocumentError, match=message):
        open_page(data, page_number)
