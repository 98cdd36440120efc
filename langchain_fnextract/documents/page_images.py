"""Render the pages of PDF and image files, for a reviewer or a model."""

import io
from dataclasses import replace

from ..errors import import_extra
from .document import Document
from .formats.images import IMAGE_SIGNATURE, rasterize_image_page
from .omissions import UNREAD_PAGE_IMAGES_PREFIX

# Anthropic scales a larger image down, and OpenAI's limit is near it. Six-point type is still legible.
MAX_IMAGE_SIDE = 1568


def render_page_image(
    data: bytes, name: str, page_number: int, *, password: str | None = None, max_side: int = MAX_IMAGE_SIDE
) -> bytes:
    """Return a JPEG of the 1-based page, as it is displayed and as bounding boxes refer to it.

    `data` is the content of the file `name`. The image's longer side is at most `max_side` pixels.
    Raises `DocumentError` if the file is not a readable PDF or image, or has no such page.
    """
    import_extra("PIL", "documents")
    if IMAGE_SIGNATURE.match(data):
        image = rasterize_image_page(data, name, page_number, max_side)
    else:
        from .formats.pdf import rasterize_pdf_page

        image = rasterize_pdf_page(data, name, password, page_number, max_side)
    output = io.BytesIO()
    image.save(output, "JPEG", quality=85)
    return output.getvalue()


def adjust_for_vision(document: Document) -> Document:
    """Return `document` with the `unread` items and warnings that hold if a model gets its page images."""
    if not document.page_images:
        warning = "vision=True, but only the text was sent: only PDF and image files have page images."
        return replace(document, warnings=[*document.warnings, warning])
    # The model sees the images on a PDF's page, but not those of another attachment.
    markers = {f"{image.file.name}: {UNREAD_PAGE_IMAGES_PREFIX}" for image in document.page_images}
    warnings = [
        warning
        for warning in document.warnings
        if not warning.startswith(UNREAD_PAGE_IMAGES_PREFIX) and not any(item in warning for item in markers)
    ]
    page_starts = {image.start for image in document.page_images}
    unread_ranges = []
    for item in document.unread:
        if item.start in page_starts:
            warnings.append(f"{item.message} Its image was sent, but values from it have no evidence.")
        else:
            unread_ranges.append(item)
    return replace(document, unread=unread_ranges, warnings=warnings)
