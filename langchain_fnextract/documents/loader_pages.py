"""Join the pages that a LangChain loader or retriever gives into one document."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.documents import Document as LangChainDocument

from .document import PAGE_BREAK, Document
from .omissions import Omission

# The metadata keys for a page, by precedence, with the value that each has on the first page.
# `page_label` is the printed number, which differs from the position after front matter.
_PAGE_KEYS = (("page_number", 1), ("page", 0), ("page_label", 1))
_INTEGER = re.compile(r"(\d{1,9})(?:\.0+)?")  # vector stores return integers as strings or floats


class LoaderPages(list[LangChainDocument]):
    """Consecutive pages of one file, or a single `Document` that has no neighbours in its file."""


def join_loader_pages(items: Sequence[LangChainDocument]) -> Document:
    """Return the text of `items` in their order, with the source and 1-based page number of each."""
    texts: list[str] = []
    pages: list[tuple[int, int | None]] = []
    sources: list[tuple[int, str | None]] = []
    has_text: dict[tuple[str | None, int | None], bool] = {}
    offset, previous_location = 0, None
    for item in items:
        source, page_number = location = _get_source(item), _get_page_number(item.metadata)
        if texts:
            texts.append("\n\n" if location == previous_location else PAGE_BREAK)
            offset += len(texts[-1])
        if location != previous_location:
            pages.append((offset, page_number))
            sources.append((offset, source))
        has_text[location] = has_text.get(location, False) or bool(item.page_content.strip())
        texts.append(item.page_content)
        offset, previous_location = offset + len(item.page_content), location
    blank_pages = [location for location in has_text if not has_text[location]]
    return Document("".join(texts), pages=pages, sources=sources, warnings=_describe_blank_pages(blank_pages))


def group_loader_pages(items: Iterable[Any]) -> Iterator[Any]:
    """Yield `items`, with the consecutive LangChain `Document`s of each file as one `LoaderPages`."""
    pages = LoaderPages()
    for item in items:
        is_document = isinstance(item, LangChainDocument)
        if pages and not (is_document and _is_next_page(pages[-1], item)):
            yield pages
            pages = LoaderPages()
        if is_document:
            pages.append(item)
        else:
            yield item
    if pages:
        yield pages


def _is_next_page(previous_item: LangChainDocument, item: LangChainDocument) -> bool:
    """Return whether `item` continues the file of `previous_item`. An item with an id stands alone."""
    if previous_item.id or item.id:
        return False
    source = _get_source(item)
    if not source or source != _get_source(previous_item):
        return False
    previous_number, number = _get_page_number(previous_item.metadata), _get_page_number(item.metadata)
    return previous_number is not None and number is not None and previous_number <= number


def _get_source(item: LangChainDocument) -> str | None:
    source = item.metadata.get("source")
    return None if source is None else str(source)


def _get_page_number(metadata: Mapping[str, Any]) -> int | None:
    for key, first_value in _PAGE_KEYS:
        if match := _INTEGER.fullmatch(str(metadata.get(key))):
            return int(match[1]) + 1 - first_value or None
    return None


def _describe_blank_pages(locations: list[tuple[str | None, int | None]]) -> list[str]:
    """Return a warning for each source with blank pages, since a loader gives a scanned page as blank."""
    numbers_by_source: dict[str | None, list[int]] = {}
    for source, page_number in locations:
        if source or page_number:
            numbers_by_source.setdefault(source, []).extend([page_number] if page_number else [])
    warnings = []
    for source, page_numbers in numbers_by_source.items():
        warning = Omission.BLANK.format_warning(page_numbers)
        warnings.append(f"In {source}: {warning}" if source else warning)
    return warnings
