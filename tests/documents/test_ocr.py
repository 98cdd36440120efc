"""Text that OCR's line detector misses or joins at its usual resolution."""

import io

import pytest

pytestmark = pytest.mark.heavy


@pytest.fixture
def read_image(read_file):
    def draw_and_read(size, texts):
        from matplotlib import font_manager
        from PIL import Image, ImageDraw, ImageFont

        image, file = Image.new("L", size, "white"), io.BytesIO()
        for x, y, font_size, text in texts:
            font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), font_size)
            ImageDraw.Draw(image).text((x, y), text, "black", font)
        image.save(file, "PNG")
        return read_file("a.png", file.getvalue())

    return draw_and_read


def test_small_print_beside_larger_text_is_read(read_image):
    texts = [(150, 100 + 90 * index, 60, "The goods are delivered") for index in range(2)]
    document = read_image((3500, 3500), [*texts, (150, 3300, 13, "Late fee 4171")])
    assert document.text.endswith("Late fee 4171")


def test_long_screenshot_is_read(read_image):
    document = read_image((800, 5000), [(50, 100, 12, "Order 8841"), (50, 4800, 12, "Total 730")])
    assert document.text.split() == ["Order", "8841", "Total", "730"]


def test_column_of_digits_is_not_read_as_one_number(read_image):
    rows = [("Bolts", "3"), ("Nuts", "4"), ("Washers", "5"), ("Pins", "1")]
    texts = [
        (100 + 700 * column, 100 + 22 * index, 20, text)
        for index, row in enumerate(rows)
        for column, text in enumerate(row)
    ]
    words = read_image((1600, 1600), texts).text.replace("|", " ").replace("---", "").split()
    assert words == [text for row in rows for text in row]
