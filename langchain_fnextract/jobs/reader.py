"""Reading a job's inputs. The journal caches a document that is slow to parse, or that no file holds."""

import hashlib
import os
import time
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from ..documents import Document, parse_document
from ..documents.reading import read_document_bytes, restore_page_images
from ..errors import DocumentError, FnExtractError
from .journal import Journal
from .sources import JobInput

_MIN_CACHED_SECONDS = 1.0
_MIN_CACHED_BYTES = 5000

Origin = dict[str, str]
"""A document's `sha256` and, if a file holds it, that file's `uri` relative to the output."""


class DocumentReader:
    def __init__(
        self,
        journal: Journal | None,
        password: str | None,
        parse: Callable[..., Document] = parse_document,
        *,
        vision: bool = False,
    ) -> None:
        self._vision = vision
        self._journal = journal
        self._password = password
        self._parse = parse

    def read_input(self, job_input: JobInput) -> Document | FnExtractError:
        """Return the document, or the error that prevents reading it. Raise only what stops the job."""
        return self._read_with_digest(job_input)[0]

    def read_with_origin(
        self, job_input: JobInput, output_directory: Path
    ) -> tuple[Document | FnExtractError, Origin | None]:
        """Return the result of `read_input`, and the origin by which a review finds the document again."""
        document, digest = self._read_with_digest(job_input)
        if digest is None:
            return document, None
        if job_input.file:
            directory = _get_relative_directory(job_input.file.absolute().parent, output_directory)
            uri = quote(os.fsencode((directory / job_input.file.name).as_posix()))
            return document, {"uri": uri, "sha256": digest}
        if self._journal and isinstance(document, Document) and not self._password:
            self._journal.put_document(digest, document)
        return document, {"sha256": digest}

    def _read_with_digest(self, job_input: JobInput) -> tuple[Document | FnExtractError, str | None]:
        content, name = job_input.content, job_input.name
        if isinstance(content, DocumentError):
            return content, None
        document: Document | FnExtractError
        if isinstance(content, str):
            document, digest = Document(content), compute_text_digest(content)
        elif isinstance(content, Document):
            document, digest = content, compute_text_digest(content.text)
        else:
            try:
                data = read_document_bytes(content, name)
            except DocumentError as error:
                return error, None
            digest = hashlib.sha256(data).hexdigest()
            document = self._parse_with_cache(data, name, build_cache_key(content, digest))
        if isinstance(document, Document) and not document.unread and not document.text.strip():
            return DocumentError(document.describe_empty_text(name)), digest
        return document, digest

    def _parse_with_cache(self, data: bytes, name: str, key: str) -> Document | FnExtractError:
        # The journal is unencrypted, so it must not hold a password-protected file's text.
        if self._journal is None or self._password or len(data) < _MIN_CACHED_BYTES:
            return self._parse_bytes(data, name)
        if cached := self._journal.get_document(key):
            cached = restore_page_images(cached, data, name)
            # A message's page images are in its attachments, which only parsing gives.
            if not (self._vision and cached.pages and not cached.page_images):
                return cached
        start_time = time.monotonic()
        document = self._parse_bytes(data, name)
        is_slow = time.monotonic() - start_time > _MIN_CACHED_SECONDS
        if is_slow and isinstance(document, Document) and not document.unread:
            self._journal.put_document(key, document)
        return document

    def _parse_bytes(self, data: bytes, name: str) -> Document | FnExtractError:
        try:
            return self._parse(data, name, password=self._password)
        except FnExtractError as error:
            if getattr(error, "fatal", False):
                raise
            return error


def compute_text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def build_cache_key(path: Path, digest: str) -> str:
    """Return the journal's key for the parsed form of the file `path`, whose content has `digest`."""
    return f"{_get_package_version()} {path.suffix} {digest}"


@lru_cache(maxsize=64)
def _get_relative_directory(directory: Path, start: Path) -> Path:
    try:
        return Path(os.path.relpath(directory.resolve(), start))
    except ValueError:  # another drive on Windows
        return directory


@cache
def _get_package_version() -> str:
    return version("langchain-fnextract")
