"""Split a document into overlapping chunks, at the strongest boundaries that fit."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..text.sentences import BreakStrength, find_character_break, find_strong_breaks, find_weak_breaks
from .document import Document, PageImage
from .structure import MarkdownTable, TextRange, strip_range

# A shorter sentence or row holds one record at most, so halving it could only break that record.
_MIN_HALVED_SENTENCE_LENGTH = 120
_MIN_HALVED_ROW_LENGTH = 2000
_MAX_ROW_SIZE_FACTOR = 4
_MAX_PAGE_OVERLAP = 800
_MAX_IMAGE_COUNT = 5  # in one request; Groq has this limit, and other providers a higher one

Break = tuple[int, BreakStrength]


@dataclass(frozen=True)
class Chunk:
    """The model sees `header + text[start:end]`. `header` belongs to the table that the chunk starts in."""

    start: int
    end: int
    header: str = ""
    context: tuple[TextRange, ...] = ()
    """The text outside the chunk that the model sees in an earlier message, in order."""
    footnotes: tuple[TextRange, ...] = ()
    """The footnotes that the chunk cites, inside or outside it."""
    open_record: tuple[TextRange, ...] = ()
    """The lines that gave values to the previous chunk's last record, which `context` is to include."""
    page_images: tuple[PageImage, ...] = ()
    """The pages whose images go beside the text. Text that overlaps the previous chunk brings none."""


def split_into_chunks(document: Document, size: int, *, overlap: int | None = None) -> list[Chunk]:
    """Return chunks of at most `size` characters that cover all of the text that is not blank.

    Adjacent chunks share whole sentences or rows of about `overlap` characters. A table row is kept whole
    up to four times `size`, and the table's header is not counted.
    """
    if size < 1:
        raise ValueError(f"size must be an integer >= 1, got {size}.")
    if overlap is not None and overlap < 0:
        raise ValueError(f"overlap must be an integer >= 0, got {overlap}.")
    length = len(document.text)
    if length <= size:
        return [Chunk(0, length)] if document.text.strip() else []
    overlap = size // 10 if overlap is None else min(overlap, size // 2)
    return _RangeSplitter(document.text, document.tables, 0, length).split_by_size(size, overlap)


def split_by_pages(document: Document, size: int, image_size: int) -> list[Chunk]:
    """Return chunks of whole pages with their images, each of which counts as `image_size` characters.

    A model may take records from all that an image shows, so a page is cut only if its text exceeds `size`.
    """
    images = document.page_images
    if not images:
        return split_into_chunks(document, size)
    # Text without an image, such as a message's body, joins the page before it, or else the first.
    offsets = [0, *(image.start for image in images[1:]), len(document.text)]
    splitter = _RangeSplitter(document.text, document.tables, 0, len(document.text))
    chunks = []
    first_index = 0
    for end_index in range(1, len(offsets)):
        start, end = offsets[first_index], offsets[end_index]
        if end_index < len(images):
            next_count = end_index + 1 - first_index
            next_size = offsets[end_index + 1] - start + next_count * image_size
            if next_count <= _MAX_IMAGE_COUNT and next_size <= size:
                continue
        overlap_start = splitter.find_page_overlap(offsets[max(first_index - 1, 0)], start, size)
        if end - start <= size:
            page_chunks = [splitter.build_chunk(overlap_start, end)]
        else:
            page_splitter = _RangeSplitter(document.text, document.tables, overlap_start, end)
            page_chunks = page_splitter.split_by_size(size, size // 10) or [Chunk(start, end)]
            page_chunks[-1] = replace(page_chunks[-1], end=end)  # a page without text may be in the blank end
        chunks += _assign_images(page_chunks, images[first_index:end_index])
        first_index = end_index
    return chunks


def _assign_images(chunks: list[Chunk], images: Sequence[PageImage]) -> list[Chunk]:
    """Return `chunks`, each with those of `images` whose text it touches."""
    return [
        replace(
            chunk,
            page_images=tuple(item for item in images if item.start <= chunk.end and chunk.start <= item.end),
        )
        for chunk in chunks
    ]


def halve_chunk(document: Document, chunk: Chunk) -> list[Chunk]:
    """Return two smaller, overlapping chunks that cover `chunk`, or none if it is too short to split."""
    first_index = bisect_right(document.tables, chunk.start, key=lambda table: table.end)
    end_index = bisect_right(document.tables, chunk.end, key=lambda table: table.body_start)
    tables = [
        replace(table, end=_find_visible_end(document, table, chunk))
        for table in document.tables[first_index:end_index]
        if chunk.header or chunk.start < table.header_rows[-1].end
    ]
    splitter, images = _RangeSplitter(document.text, tables, chunk.start, chunk.end), chunk.page_images
    if len(images) < 2:
        return _assign_images(splitter.split_in_half(), images)
    middle_index = len(images) // 2
    boundary = images[middle_index].start
    second_start = splitter.find_page_overlap(
        images[middle_index - 1].start, boundary, chunk.end - chunk.start
    )
    return [
        replace(splitter.build_chunk(chunk.start, boundary), page_images=images[:middle_index]),
        replace(splitter.build_chunk(second_start, chunk.end), page_images=images[middle_index:]),
    ]


def _find_visible_end(document: Document, table: MarkdownTable, chunk: Chunk) -> int:
    """Return the end of the last row in `chunk`. Its halves get the table's header only before that."""
    first_index = bisect_right(table.rows, chunk.start, key=lambda row: row.end)
    rows = table.rows[first_index : bisect_left(table.rows, chunk.end, key=lambda row: row.start)]
    if not rows:
        return table.body_start
    first_row = TextRange(max(rows[0].start, chunk.start), min(rows[0].end, chunk.end))
    is_partial_row = first_row != rows[0] and len(document.find_cells(first_row)) != table.column_count
    if chunk.header and is_partial_row:  # its cells don't line up with the header
        return table.body_start
    return rows[-1].end


class _RangeSplitter:
    """Splits `text[start:end]`, which `tables` overlap."""

    def __init__(self, text: str, tables: list[MarkdownTable], start: int, end: int) -> None:
        self._text, self._tables, self._start, self._end = text, tables, start, end
        self._table_starts = [table.start for table in self._tables]
        self._breaks = list(filter(self._is_allowed_break, find_strong_breaks(self._text, start, end)))
        self._break_offsets = [offset for offset, _ in self._breaks]

    def split_by_size(self, size: int, overlap: int) -> list[Chunk]:
        chunks = []
        start = previous_end = self._start
        while previous_end < self._end:
            end, strength = self._find_end(start, previous_end, size)
            if start < previous_end and strength < BreakStrength.SENTENCE:
                # Drop the overlap if it would split a sentence that fits without it.
                retry_end, retry_strength = self._find_end(previous_end, previous_end, size)
                if retry_strength >= BreakStrength.SENTENCE:
                    start, end, strength = previous_end, retry_end, retry_strength
            if self._text[previous_end:end].strip():
                chunks.append(self.build_chunk(start, end))
            start, previous_end = self._find_next_start(start, (end, strength), overlap, size), end
        return chunks

    def split_in_half(self) -> list[Chunk]:
        length, middle = self._end - self._start, (self._start + self._end) // 2
        content_start, content_end = strip_range(self._text, self._start, self._end)
        candidates = self._find_inner_breaks(content_start, content_end)
        if not candidates:
            return []
        candidates.sort(key=lambda candidate: abs(candidate[0] - middle))
        central_candidates = [
            candidate for candidate in candidates if abs(candidate[0] - middle) <= length // 6
        ]
        boundary = max(central_candidates, key=lambda candidate: candidate[1], default=candidates[0])
        second_start = self._find_next_start(content_start, boundary, length // 10, length * 3 // 4)
        return [self.build_chunk(self._start, boundary[0]), self.build_chunk(second_start, self._end)]

    def find_page_overlap(self, previous_page_start: int, page_start: int, size: int) -> int:
        """Return the start of a chunk that has the last lines before `page_start`, for a record cut there."""
        overlap = min(size // 10, _MAX_PAGE_OVERLAP)
        return self._find_next_start(previous_page_start, (page_start, BreakStrength.PAGE), overlap, size)

    def _find_inner_breaks(self, start: int, end: int) -> list[Break]:
        """Return the breaks strictly inside the range. Only a long sentence or row gets weak ones."""
        if strong_breaks := self._get_breaks(start + 1, end - 1):
            return strong_breaks
        if end - start < (_MIN_HALVED_ROW_LENGTH if self._tables else _MIN_HALVED_SENTENCE_LENGTH):
            return []
        weak_breaks = [item for item in find_weak_breaks(self._text, start, end) if start < item[0] < end]
        if weak_breaks:
            return weak_breaks
        return [(find_character_break(self._text, start, (start + end) // 2), BreakStrength.CHARACTER)]

    def build_chunk(self, start: int, end: int) -> Chunk:
        table = self._get_table(start)
        return Chunk(start, end, table.header_text if table and start >= table.body_start else "")

    def _get_table(self, offset: int) -> MarkdownTable | None:
        index = bisect_right(self._table_starts, offset)
        return self._tables[index - 1] if index and offset < self._tables[index - 1].end else None

    def _is_allowed_break(self, candidate: Break) -> bool:
        """Return False inside a table's row, and between its header and its first row."""
        offset, strength = candidate
        table = self._get_table(offset)
        if table is None or offset == table.start:
            return True
        return offset > table.body_start and strength != BreakStrength.SENTENCE

    def _get_breaks(
        self, min_offset: int, max_offset: int, min_strength: BreakStrength = BreakStrength.CHARACTER
    ) -> list[Break]:
        offsets = self._break_offsets
        breaks = self._breaks[bisect_left(offsets, min_offset) : bisect_right(offsets, max_offset)]
        return [candidate for candidate in breaks if candidate[1] >= min_strength]

    def _find_end(self, start: int, previous_end: int, size: int) -> Break:
        """Return the best end, after `previous_end`, for a chunk that begins at `start`."""
        max_end = start + size
        if max_end >= self._end:
            return self._end, BreakStrength.PAGE
        for min_end in (start + size * 3 // 4, start + size // 2, previous_end):
            if breaks := self._get_breaks(max(min_end, previous_end + 1), max_end, BreakStrength.SENTENCE):
                return _select_strongest(breaks)
        if self._get_table(max_end):
            max_row_end = start + _MAX_ROW_SIZE_FACTOR * size
            if row_ends := self._get_breaks(max_end, max_row_end):
                return row_ends[0]
            if self._end <= max_row_end:
                return self._end, BreakStrength.PAGE
        min_end = max(previous_end, start + size // 2)
        breaks = [*self._get_breaks(min_end + 1, max_end), *find_weak_breaks(self._text, min_end, max_end)]
        breaks = breaks or list(find_weak_breaks(self._text, previous_end, max_end))
        if breaks:
            return _select_strongest(breaks)
        return find_character_break(self._text, min_end, max_end), BreakStrength.CHARACTER

    def _find_next_start(self, start: int, boundary: Break, overlap: int, size: int) -> int:
        """Return the start of the chunk after the one from `start` to `boundary`, sharing whole units."""
        end, strength = boundary
        if not overlap:
            return end
        overlap_start = max(end - overlap, start + 1)
        if breaks := self._get_breaks(overlap_start, end - 1, BreakStrength.SENTENCE):
            return max(breaks, key=lambda candidate: candidate[1])[0]
        min_start = max(end - max(size // 3, overlap), start + 1)
        if breaks := self._get_breaks(min_start, end - 1, BreakStrength.SENTENCE):
            return breaks[-1][0]
        if strength >= BreakStrength.SENTENCE:
            return end
        for offset, _ in find_weak_breaks(self._text, overlap_start, end):
            if offset < end:
                return offset
        return find_character_break(self._text, start, min(overlap_start, end))


def _select_strongest(breaks: list[Break]) -> Break:
    """Return the strongest break, and the last of them if several are equally strong."""
    return max(breaks, key=lambda candidate: (candidate[1], candidate[0]))
