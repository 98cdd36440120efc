"""Parse PDF files, with OCR for the pages that need it."""

import io
import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import accumulate
from typing import Any

from ...errors import DocumentError, MissingExtraError
from .. import limits
from ..document import PAGE_BREAK, Document, PagedFile, PageImage, Unread, join_documents
from ..inline import apply_edits, find_footnote_edits
from ..layout.pages import PageRenderer
from ..omissions import Omission, format_page_warnings
from . import ocr
from .pdf_graphics import pdfium, raw, read_annotations
from .pdf_page import PageContent, read_page_content

# pdfium is not thread-safe, even across documents.
_LOCK = threading.RLock()
_MAX_STAMP_CHARACTERS = 100  # a scan may have this much real text: a page number, a stamp, a scanner's name
_OCR_IMAGE_PIXELS = 2000  # on the longer side


def parse_pdf(data: bytes, name: str, password: str | None) -> Document:
    with _open_document(data, name, password) as (pdf, page_count):
        limits.check_limit(name, page_count, limits.MAX_PAGES, "pages")
        file, renderer = PagedFile(_decrypt_pdf(pdf, data) if password else data, name), PageRenderer()
        omissions_by_page: list[set[Omission]] = [set() for _ in range(page_count)]
        pages = (
            _read_page(pdf, number, file, renderer, omissions)
            for number, omissions in enumerate(omissions_by_page, 1)
        )
        document = join_documents(pages, PAGE_BREAK)
        document.warnings.extend(format_page_warnings(omissions_by_page))
        return document


def _decrypt_pdf(pdf: Any, data: bytes) -> bytes:
    """Return the content of `pdf`, which was opened from `data`, without encryption."""
    with _LOCK:
        if raw.FPDF_GetSecurityHandlerRevision(pdf.raw) < 0:
            return data
        output = io.BytesIO()
        pdf.save(output, flags=raw.FPDF_REMOVE_SECURITY)
    return output.getvalue()


def rasterize_pdf_page(data: bytes, name: str, password: str | None, page_number: int, side: int) -> Any:
    """Return the page as a PIL image whose longer side is `side` pixels."""
    with _open_document(data, name, password) as (pdf, page_count):
        if not 1 <= page_number <= page_count:
            raise DocumentError(f"{name} has no page {page_number}. Its page count is {page_count}.")
        try:
            return _rasterize_page(pdf, page_number, side)
        except pdfium.PdfiumError as error:
            raise DocumentError(f"Page {page_number} of {name} is corrupt. Obtain a new copy.") from error


@contextmanager
def _open_document(data: bytes, name: str, password: str | None) -> Iterator[tuple[Any, int]]:
    """Yield the PDF and its page count."""
    with _LOCK:
        pdf = _open_pdf(data, name, password)
        page_count = len(pdf)
    try:
        yield pdf, page_count
    finally:
        with _LOCK:
            pdf.close()


def _open_pdf(data: bytes, name: str, password: str | None) -> Any:
    try:
        pdf = pdfium.PdfDocument(data, password=password)
    except pdfium.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD and password:
            # A job passes one password for all its files, and this one may need none.
            with suppress(DocumentError):
                return _open_pdf(data, name, None)
            message = f"The password for {name} is incorrect. Pass the correct one."
        elif error.err_code == raw.FPDF_ERR_PASSWORD:
            message = (
                f"{name} is password-protected. Pass its password with --password, or password= in Python."
            )
        elif error.err_code == raw.FPDF_ERR_SECURITY:
            message = f"{name} uses an unsupported encryption scheme. Save an unencrypted copy."
        else:
            message = f"{name} is a corrupt or incomplete PDF. Obtain a new copy."
        raise DocumentError(message) from error
    if pdf.get_formtype() == raw.FORMTYPE_ACRO_FORM:
        pdf.init_forms()
    return pdf


@contextmanager
def _open_page(pdf: Any, page_number: int) -> Iterator[Any]:
    with _LOCK, closing(pdf[page_number - 1]) as page:
        yield page


def _read_page(
    pdf: Any, page_number: int, file: PagedFile, renderer: PageRenderer, omissions: set[Omission]
) -> Document:
    """Return the page, and add the kinds of content that gave no text to `omissions`."""
    try:
        page, failure = _read_page_text(pdf, page_number, renderer, omissions)
    except pdfium.PdfiumError:
        message = f"Page {page_number} of {file.name} is corrupt. Obtain a new copy."
        return Document("", [Unread(message)], [(0, page_number)])
    text = _link_footnotes(page)
    if "\ufffd" in text:
        omissions.add(Omission.UNDECODABLE)
    unread_ranges = [Unread(f"Page {page_number} of {file.name} {failure}", 0, len(text))] if failure else []
    image = PageImage(0, len(text), file, page_number)
    return Document(text, unread_ranges, [(0, page_number)], positions=page.positions, page_images=[image])


def _link_footnotes(page: Document) -> str:
    """Return the page's text with Markdown footnotes, and move its words' offsets to that text."""
    edits = find_footnote_edits(page.text)
    ends = [edit.end for edit in edits]
    shifts = list(accumulate((len(text) - (end - start) for start, end, text in edits), initial=0))
    for index, words in enumerate(page.positions if edits else ()):
        page.positions[index] = words.move_offsets(lambda offset: offset + shifts[bisect_right(ends, offset)])
    return apply_edits(page.text, edits)


def _read_page_text(
    pdf: Any, page_number: int, renderer: PageRenderer, omissions: set[Omission]
) -> tuple[Document, str | None]:
    """Return the page's text and, if that is incomplete, the reason."""
    content = _read_flattened_content(pdf, page_number)
    omissions |= content.omissions
    is_garbled = content.undecodable_count > content.character_count / 2 > 0
    if not is_garbled and not _is_image_page(content):
        return _render_text_layer(content, renderer), None
    omissions.discard(Omission.IMAGE)  # OCR reads them, or the page is unread
    cause = "has text that can't be decoded" if is_garbled else "is an image with no text layer"
    usable_count = 0 if is_garbled else content.character_count
    try:
        ocr.load_engine()
    except MissingExtraError as error:
        failure: str | None = f"{cause}, so it needs OCR. {error}"
    else:
        scan = ocr.recognize_page(_rasterize_page(pdf, page_number, _OCR_IMAGE_PIXELS))
        omissions |= scan.omissions
        if sum(len(phrase.text.replace(" ", "")) for phrase in scan.phrases) > usable_count:
            return renderer.render_page(scan.phrases, scan.axes), None
        is_complete = usable_count and not scan.is_illegible
        failure = None if is_complete else f"{cause}, and {scan.describe_failure()}. Look at the page."
    return Document("") if is_garbled else _render_text_layer(content, renderer), failure


def _read_flattened_content(pdf: Any, page_number: int) -> PageContent:
    """Return the page's content, with its form fields and free-text annotations as page text."""
    with _open_page(pdf, page_number) as page:
        annotations = read_annotations(page)
        if not (annotations.has_text and raw.FPDFPage_Flatten(page.raw, raw.FLAT_NORMALDISPLAY)):
            return read_page_content(page, annotations)
    with _open_page(pdf, page_number) as page:  # flattening takes effect when the page is loaded again
        return read_page_content(page, annotations)


def _is_image_page(content: PageContent) -> bool:
    is_scan = content.character_count < _MAX_STAMP_CHARACTERS and content.image_coverage > 0.5
    is_figure = not content.has_body_text and content.image_coverage > 0.2
    return is_scan or is_figure or (content.has_graphics and not content.character_count)


def _rasterize_page(pdf: Any, page_number: int, side: int) -> Any:
    with _open_page(pdf, page_number) as page:
        scale = (side - 0.01) / max(*page.get_size(), 1)  # pdfium rounds the size up
        with closing(page.render(scale=scale)) as bitmap:
            return bitmap.to_pil().copy()


def _render_text_layer(content: PageContent, renderer: PageRenderer) -> Document:
    if content.vertical_text:
        return Document(content.vertical_text)
    rulings = content.horizontal_rulings, content.vertical_rulings
    blocks = [renderer.render_page(content.phrases, content.axes, *rulings)]
    blocks += [PageRenderer().render_page(phrases, axes) for phrases, axes in content.rotated_phrases]
    return join_documents(blocks, "\n\n")
