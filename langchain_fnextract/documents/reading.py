"""Detect a file's format, and parse it into a Document."""

import io
import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath

from ..errors import DocumentError, FnExtractError, describe_exception, import_extra
from . import limits
from .document import PAGE_BREAK, Document, PagedFile, PageImage, Unread
from .formats.delimited import check_csv_cell_count, render_csv
from .formats.excel import parse_xlsx
from .formats.excel_binary import parse_xls
from .formats.html import parse_html
from .formats.images import IMAGE_SIGNATURE, parse_image
from .formats.mail import MailParser
from .formats.office_xml import Package, build_password_error
from .formats.opendocument import parse_opendocument
from .formats.oxide import parse_doc, parse_pptx, parse_slides
from .formats.rtf import parse_rtf
from .formats.word import parse_docx
from .limits import ExpansionBudget
from .omissions import format_warnings
from .text import StrPath, decode_text, read_bytes

_PDF = re.compile(rb"\s*%PDF-")
_HTML = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html)", re.IGNORECASE)
_RTF = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{\\rtf)")
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ARCHIVE_SUFFIXES = (".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp")
_CSV_SUFFIXES = (".csv", ".tsv")
_SUPPORTED_FORMATS = "PDF, Word, Excel, PowerPoint, OpenDocument, RTF, CSV, HTML, email or text"


def read_document(path: StrPath, *, password: str | None = None) -> Document:
    """Read a PDF, Office, OpenDocument, RTF, CSV, HTML, email, image, Markdown or text file.

    A page or attachment that gives no text is listed in `.unread`, and smaller omissions in `.warnings`.
    Raises `DocumentError` for a file that is missing, password-protected, corrupt or past a limit.
    """
    return parse_document(read_document_bytes(Path(path), str(path)), str(path), password=password)


def read_document_bytes(path: Path, name: str) -> bytes:
    """Return the file's content. A file past the byte or CSV cell limit is refused before it is in memory."""
    with suppress(OSError):  # read_bytes reports it
        if path.suffix.lower() in _CSV_SUFFIXES and path.stat().st_size > limits.MAX_CELLS:
            with path.open("rb") as file:
                check_csv_cell_count(file, name)
    return read_bytes(path, name)


def parse_document(data: bytes, name: str, *, password: str | None = None) -> Document:
    """Parse a file's bytes. The content decides the format where it can, and otherwise `name`'s suffix."""
    return _parse_or_raise(data, name, password, ExpansionBudget(name, len(data)), depth=0)


def restore_page_images(document: Document, data: bytes, name: str) -> Document:
    """Return a stored `document` with its `page_images`, if the file `data` is a PDF or image."""
    if not (_is_pdf(data, name) or IMAGE_SIGNATURE.match(data)):
        return document
    file = PagedFile(data, name)
    ends = [start - len(PAGE_BREAK) for start, _ in document.pages[1:]] + [len(document.text)]
    images = [
        PageImage(start, ends[index], file, index + 1) for index, (start, _) in enumerate(document.pages)
    ]
    return replace(document, page_images=images)


def _is_pdf(data: bytes, name: str) -> bool:
    return bool(_PDF.match(data)) or PurePath(name).suffix.lower() == ".pdf"


def _parse_or_raise(
    data: bytes, name: str, password: str | None, budget: ExpansionBudget, depth: int
) -> Document:
    try:
        return _parse_by_format(data, name, password, budget, depth)
    except (FnExtractError, MemoryError):
        raise
    except Exception as error:  # each library raises its own exception types for a corrupt file
        cause = " ".join(describe_exception(error).split())[:120]
        raise DocumentError(f"{name} is corrupt ({cause}). Obtain a new copy, or save it again.") from error


def _parse_by_format(
    data: bytes, name: str, password: str | None, budget: ExpansionBudget, depth: int
) -> Document:
    suffix = PurePath(name).suffix.lower()
    if _is_pdf(data, name):
        from .formats.pdf import parse_pdf

        return parse_pdf(data, name, password)
    is_compound_file = data.startswith(_OLE_SIGNATURE)
    if data.startswith(b"PK\x03\x04") or (suffix in _ARCHIVE_SUFFIXES and not is_compound_file):
        return _parse_office_archive(data, name, budget)
    if IMAGE_SIGNATURE.match(data):
        return parse_image(data, name)
    if rtf_prefix := _RTF.match(data):
        return parse_rtf(data[rtf_prefix.end() :], name, budget)
    if not is_compound_file and suffix not in (".eml", ".mht", ".mhtml"):
        return _parse_text_format(data, name, suffix, budget)
    limits.check_limit(name, depth, limits.MAX_ATTACHMENT_DEPTH, "enclosing messages")
    parse_attachment = partial(_parse_or_raise, password=password, budget=budget, depth=depth + 1)
    mail_parser = MailParser(name, parse_attachment, budget)
    if is_compound_file:
        return _parse_compound_file(data, name, budget, mail_parser)
    return mail_parser.parse_mail(data)


def _parse_text_format(data: bytes, name: str, suffix: str, budget: ExpansionBudget) -> Document:
    if suffix in _CSV_SUFFIXES and len(data) > limits.MAX_CELLS:
        check_csv_cell_count(io.BytesIO(data), name)
    text = decode_text(data, name)
    if suffix in (".html", ".htm", ".xhtml") or _HTML.match(text):
        document = parse_html(text, budget)
        if not document.text and re.search("<(script|img|i?frame)", text, re.IGNORECASE):
            message = f"{name} has no text outside scripts, frames and images. Print it to a PDF."
            return Document("", [Unread(message)])
        return document
    return Document(
        render_csv(text, name, budget) if suffix in _CSV_SUFFIXES else text,
        warnings=format_warnings((), text),
    )


def _parse_compound_file(
    data: bytes, name: str, budget: ExpansionBudget, mail_parser: MailParser
) -> Document:
    """Parse a file in the container format of Office 97-2003 and Outlook, by the streams that it holds."""
    with import_extra("olefile", "documents").OleFileIO(io.BytesIO(data)) as container:
        streams = {path[0].lower() for path in container.listdir()}
    if streams & {"encryptedpackage", "encryptedsummary"}:
        raise build_password_error(name)
    if "worddocument" in streams:
        return parse_doc(data, name, budget)
    if streams & {"workbook", "book"}:
        return parse_xls(data, name, budget)
    if "powerpoint document" in streams:
        return parse_slides(data, name, "ppt", budget)
    if "__properties_version1.0" in streams:
        return mail_parser.parse_outlook_message(data)
    raise DocumentError(f"{name} is in an Office format that can't be read. Save it as a PDF.")


def _parse_office_archive(data: bytes, name: str, budget: ExpansionBudget) -> Document:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked_bytes = sum(zip_info.file_size for zip_info in archive.infolist())
        limits.check_limit(name, unpacked_bytes, limits.MAX_UNPACKED_BYTES, "bytes when unpacked")
        budget.add_unpacked_bytes(unpacked_bytes)
        package = Package(archive)
        directories = {part_name.partition("/")[0] for part_name in package.members}
        if "word" in directories:
            return parse_docx(package, name, budget)
        if "xl" in directories:
            return parse_xlsx(package, name, budget)
        if "ppt" in directories:
            return parse_pptx(package, data, name, budget)
        if directories & {"content.xml", "encrypted-package"}:
            return parse_opendocument(package, name, budget)
    raise DocumentError(
        f"{name} is an archive or a format that can't be read. Give {_SUPPORTED_FORMATS} files."
    )
