"""The document model: a text with its pages, its unread parts and its structure."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ..text.conventions import Conventions
from .positions import BoundingBox, WordPositions
from .structure import (
    Footnote,
    Heading,
    MarkdownTable,
    TextRange,
    find_cells,
    find_footnotes,
    find_headings,
    find_tables,
)

PAGE_BREAK = "\n\f\n"


@dataclass(frozen=True)
class Unread:
    """A page or attachment that gave no text, and the offsets at which its text would be."""

    message: str
    start: int = 0
    end: int = 0


class PagedFile:
    """A PDF or image file, kept so that its pages can be rendered.

    It is no dataclass, so that tracers and `repr` don't show its content. An encrypted PDF
    is held decrypted, so that a pickled document has no password.
    """

    __slots__ = ("data", "name")

    def __init__(self, data: bytes, name: str) -> None:
        self.data, self.name = data, name


class PageImage(NamedTuple):
    """A page that can be rendered, and the range of its text, which may be empty."""

    start: int
    end: int
    file: PagedFile
    page_number: int


@dataclass(frozen=True)
class Document:
    """A text to extract from. All offsets index `text`.

    `pages` holds each page's first offset and number, in order. `warnings` describes parts that gave no text
    and, unlike `unread`, don't make a result incomplete. The structure is found on first use and then
    cached. `sources` is like `pages`, and names the files that a loader's pages came from.
    """

    text: str
    unread: list[Unread] = field(default_factory=list)
    pages: list[tuple[int, int | None]] = field(default_factory=list, repr=False)
    warnings: list[str] = field(default_factory=list)
    positions: list[WordPositions] = field(default_factory=list, repr=False)
    sources: list[tuple[int, str | None]] = field(default_factory=list, repr=False)
    page_images: list[PageImage] = field(default_factory=list, repr=False, compare=False)

    @cached_property
    def headings(self) -> list[Heading]:
        """The Markdown headings, in order."""
        return find_headings(self.text)

    @cached_property
    def tables(self) -> list[MarkdownTable]:
        """The Markdown tables that have a header, in order."""
        return find_tables(self.text)

    @cached_property
    def footnotes(self) -> list[Footnote]:
        """The footnotes' definitions, in order."""
        return find_footnotes(self.text)

    @cached_property
    def conventions(self) -> Conventions:
        """The decimal mark and date order, which all chunks share."""
        return Conventions(self.text)

    def describe_empty_text(self, name: str) -> str:
        """Return the error message for a document without text. Its warnings give the cause, if any."""
        return f"{name} is empty. {' '.join(self.warnings) or 'Give some text to extract from.'}"

    def find_table(self, offset: int) -> MarkdownTable | None:
        """Return the table that contains `offset`, or None."""
        index = bisect_right(self.tables, offset, key=lambda table: table.start)
        return self.tables[index - 1] if index and offset < self.tables[index - 1].end else None

    def find_cells(self, row: TextRange) -> list[TextRange]:
        """Return the range of each cell in `row`, which is one of a table's `header_rows` or `rows`."""
        return find_cells(self.text, row)

    def page_at(self, offset: int) -> int | None:
        """Return the 1-based number of the page that contains `offset`, or None if there are no pages."""
        index = bisect_right(self.pages, offset, key=lambda page: page[0])
        return self.pages[index - 1][1] if index else None

    def find_source(self, offset: int) -> str | None:
        """Return the `source` metadata of the loader's page that contains `offset`, or None."""
        index = bisect_right(self.sources, offset, key=lambda source: source[0])
        return self.sources[index - 1][1] if index else None

    def find_bounding_boxes(self, start: int, end: int) -> tuple[BoundingBox, ...]:
        """Return a box for each line of `text[start:end]` that is on a page of a PDF or image."""
        start_index = max(bisect_right(self.positions, start, key=lambda words: words.offset) - 1, 0)
        end_index = bisect_left(self.positions, end, key=lambda words: words.offset)
        return tuple(
            BoundingBox(self.page_at(words.offset) or 1, *line)
            for words in self.positions[start_index:end_index]
            for line in words.find_lines(self.text, start, end)
        )


def join_documents(documents: Iterable[Document], separator: str) -> Document:
    """Concatenate `documents` with `separator` between them. Each keeps its own page numbers."""
    texts: list[str] = []
    unread_ranges: list[Unread] = []
    pages: list[tuple[int, int | None]] = []
    warnings: list[str] = []
    positions: list[WordPositions] = []
    page_images: list[PageImage] = []
    offset = 0
    for document in documents:
        if pages and not document.pages:
            pages.append((offset, None))
        pages += [(offset + start, number) for start, number in document.pages]
        unread_ranges += [
            Unread(item.message, offset + item.start, offset + item.end) for item in document.unread
        ]
        warnings += document.warnings
        positions += [words._replace(offset=offset + words.offset) for words in document.positions]
        page_images += [
            image._replace(start=offset + image.start, end=offset + image.end)
            for image in document.page_images
        ]
        texts.append(document.text)
        offset += len(document.text) + len(separator)
    return Document(
        separator.join(texts),
        unread_ranges,
        pages,
        list(dict.fromkeys(warnings)),
        positions,
        page_images=page_images,
    )
