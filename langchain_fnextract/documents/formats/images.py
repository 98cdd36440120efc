"""Parse image files. Each frame of a TIFF is a page."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ...errors import DocumentError, import_extra
from .. import limits
from ..document import PAGE_BREAK, Document, PagedFile, PageImage, Unread, join_documents
from ..layout.pages import PageRenderer
from ..omissions import format_page_warnings
from . import ocr

IMAGE_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|II\*\x00|MM\x00\*|GIF8[79]a|RIFF....WEBP|BM....\x00{4}", re.DOTALL
)


def parse_image(data: bytes, name: str) -> Document:
    ocr.load_engine()  # reports a missing extra before the image is decoded
    pages, omissions_by_page, renderer = [], [], PageRenderer()
    file = PagedFile(data, name)
    with _open_image(data, name) as (image, page_count):
        limits.check_limit(name, page_count, limits.MAX_PAGES, "pages")
        for page_number in range(1, page_count + 1):
            scan = ocr.recognize_page(_decode_page(image, page_number))
            omissions_by_page.append(scan.omissions)
            page = renderer.render_page(scan.phrases, scan.axes)
            message = f"Page {page_number} of {name} is an image, and {scan.describe_failure()}. Look at it."
            unread_ranges = [] if page.text else [Unread(message)]
            page_image = PageImage(0, len(page.text), file, page_number)
            pages.append(
                replace(page, unread=unread_ranges, pages=[(0, page_number)], page_images=[page_image])
            )
    document = join_documents(pages, PAGE_BREAK)
    document.warnings.extend(format_page_warnings(omissions_by_page))
    return document


def rasterize_image_page(data: bytes, name: str, page_number: int, max_side: int) -> Any:
    """Return the page as a PIL image whose longer side is at most `max_side` pixels."""
    with _open_image(data, name) as (image, page_count):
        if not 1 <= page_number <= page_count:
            raise DocumentError(f"{name} has no page {page_number}. Its page count is {page_count}.")
        page = _decode_page(image, page_number)
    page.thumbnail((max_side, max_side))
    return page


@contextmanager
def _open_image(data: bytes, name: str) -> Iterator[tuple[Any, int]]:
    """Yield the PIL image and its page count."""
    pillow = import_extra("PIL.Image", "documents")
    try:
        with pillow.open(io.BytesIO(data)) as image:
            yield image, image.n_frames if image.format == "TIFF" else 1
    except (OSError, pillow.DecompressionBombError) as error:
        raise DocumentError(f"{name} is a corrupt or oversized image. Save it again.") from error


def _decode_page(image: Any, page_number: int) -> Any:
    """Return a frame of `image` in RGB as a viewer displays it: turned by its EXIF tag, and on white."""
    from PIL import Image, ImageOps

    image.seek(page_number - 1)
    frame = ImageOps.exif_transpose(image)
    if frame.mode.startswith("I;16"):  # `convert` would clip the levels above 255 to white
        frame = frame.convert("I").point(lambda level: level / 256)
    if frame.has_transparency_data:
        frame = Image.alpha_composite(Image.new("RGBA", frame.size, "white"), frame.convert("RGBA"))
    return frame.convert("RGB")
