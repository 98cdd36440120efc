"""Select the text outside a chunk that is needed to read it: headings, notes, captions and footnotes."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

from ..text.sentences import find_strong_breaks
from ..text.trailing_notes import find_trailing_notes
from .blocks import find_captions, is_section_row
from .chunks import Chunk
from .document import Document
from .structure import FOOTNOTE, FOOTNOTE_MARK, Heading, TextRange, strip_range

GAP_MARKER = "\n[...]\n"

_MAX_EXCERPT_RADIUS = 300
_MAX_CAPTION_LENGTH = 600
_MAX_ROW_LENGTH = 60

_CURRENCY = re.compile(r"[$€£¥₹]|\b(?:(?-i:[A-Z]{3})|dollars|euros?|pounds|yen|francs)\b", re.IGNORECASE)
_SUBJECT = (
    "amounts|prices|figures|values|numbers|costs|totals|times|dates|weights|dimensions|measurements"
    "|quantities|angaben|beträge|preise|montants|prix|importes|cifras|precios|importi|valores"
)
_UNIT_NOTE = re.compile(
    rf"(?:^[#*_| ]{{0,8}}|[(,:.–-] ?)(?:\w{{1,12}} ){{0,2}}"
    rf"(?:{_SUBJECT})\b[^\n.\d]{{0,60}}?\b(?:in|en|em)\s"
    rf"|\ball (?:{_SUBJECT})\b"
    rf"|(?:^[#*_| ]{{0,8}}(?!(?-i:[a-z]))|\()(?:in|en|em|в) "
    rf"[^\n.\d()]{{0,20}}?(?:{_CURRENCY.pattern}|%|percent|units)"
    r"|^(?:units?|currency) ?:|[单単單]位 ?[:：]",
    re.IGNORECASE | re.MULTILINE,
)
_DOCUMENT_SCOPE = re.compile(r"\b(?:all|alle|tous|todos|unless|throughout)\b", re.IGNORECASE)

_FOOTNOTE_REFERENCE = re.compile(FOOTNOTE_MARK)


class _Note(NamedTuple):
    """A note that applies from `start`, which is that of its table if the note is below it."""

    start: int
    excerpt: TextRange


_Item = TypeVar("_Item", TextRange, _Note)


class ContextIndex:
    """A document's headings, unit notes, captions and footnotes, indexed by offset."""

    def __init__(self, document: Document) -> None:
        self._document, self._text = document, document.text
        self._heading_paths = _build_heading_paths(document.headings)
        self._captions = find_captions(document)
        self._section_rows = [
            row for table in document.tables for row in table.rows if is_section_row(self._text, row)
        ]
        # By scope, which is a section's heading or None for the document, and then by topic.
        self._notes: dict[Heading | None, dict[str, list[_Note]]] = {}
        self._trailing_notes: list[_Note] = []
        for topic, note in (*self._iter_scale_notes(), *self._iter_unit_notes()):
            is_global = _DOCUMENT_SCOPE.search(self._text, *note.excerpt)
            scope = None if is_global else (None, *self._get_headings(note.start))[-1]
            self._notes.setdefault(scope, {}).setdefault(topic, []).append(note)
            if note.start < note.excerpt.start:
                self._trailing_notes.append(note)
        self._trailing_notes.sort()
        self._footnotes: dict[str, list[TextRange]] = {}
        for start, end, mark in document.footnotes:
            self._footnotes.setdefault(mark, []).append(TextRange(start, end))

    def add_context(self, chunk: Chunk, max_length: int | None = None) -> Chunk:
        """Return `chunk` with its `context` and `footnotes`.

        With `max_length`, the context has the notes, footnotes, headings and caption that fit, in that order.
        """
        offset = strip_range(self._text, chunk.start, chunk.end).start
        headings = self._get_headings(offset)
        notes = list(self._find_notes(offset, headings))
        titles = self._find_titles(chunk, offset, headings, max_length)
        citing_ranges = [TextRange(chunk.start, chunk.end), *notes, *titles]
        if chunk.header and (table := self._document.find_table(chunk.start)):
            citing_ranges.append(TextRange(table.start, table.body_start))
        footnotes = tuple(sorted({*self._find_footnotes(citing_ranges), *self._find_trailing_notes(chunk)}))
        context = [
            TextRange(start, end if end > chunk.end else min(end, chunk.start))
            for start, end in (*notes, *footnotes, *titles)
            if start < chunk.start or end > chunk.end
        ]
        if max_length:
            context = list(_select_ranges(context, max_length))
        return replace(chunk, context=merge_ranges(self._text, context), footnotes=footnotes)

    def _find_titles(
        self, chunk: Chunk, offset: int, headings: tuple[Heading, ...], max_length: int | None
    ) -> list[TextRange]:
        """Return the section row, `headings`, caption and open record above `offset`, in that order."""
        titles = self._find_section_row(offset)
        titles += [TextRange(heading.start, heading.end) for heading in reversed(headings)]
        min_start = max(headings[-1].start if headings else 0, min(chunk.open_record, default=(0,))[0])
        max_caption_length = max_length // 2 if max_length else _MAX_CAPTION_LENGTH
        return [*titles, *self._find_caption(offset, min_start, max_caption_length), *chunk.open_record]

    def _get_headings(self, offset: int) -> tuple[Heading, ...]:
        index = bisect_right(self._document.headings, offset, key=lambda heading: heading.start)
        return self._heading_paths[index - 1] if index else ()

    def _iter_scale_notes(self) -> Iterator[tuple[str, _Note]]:
        """Yield each note such as "(in thousands)": its line, or its cell if it is in a table."""
        index = self._document.conventions.unit_notes
        for start, end, _, column in index.notes:
            excerpts = [expand_to_line(self._text, start, end)]
            if self._document.find_table(start):
                excerpts = self._document.find_cells(excerpts[0]) if column is None else []
            for excerpt in excerpts:
                if excerpt.start < end and start < excerpt.end:
                    yield "scale", _Note(index.table_starts.get(start, excerpt.start), excerpt)

    def _iter_unit_notes(self) -> Iterator[tuple[str, _Note]]:
        """Yield the topic and line of each note such as "All prices in EUR"."""
        lines_by_topic: dict[str, list[TextRange]] = {}
        for match in _UNIT_NOTE.finditer(self._text):
            line = expand_to_line(self._text, *match.span())
            if not self._document.find_table(line.start) or is_section_row(self._text, line):
                topic = "currency" if _CURRENCY.search(self._text, *line) else "other"
                lines_by_topic.setdefault(topic, []).append(line)
        for topic, lines in lines_by_topic.items():
            offsets = [line.start for line in lines]
            table_starts = find_trailing_notes(self._text, offsets, self._document.conventions.columns)
            yield from ((topic, _Note(table_starts.get(line.start, line.start), line)) for line in lines)

    def _find_notes(self, offset: int, headings: tuple[Heading, ...]) -> Iterator[TextRange]:
        """Yield the last note on each topic, for the document and for each section that contains `offset`."""
        for scope in (None, *headings):
            for notes in self._notes.get(scope, {}).values():
                for note in _find_last(notes, offset):
                    yield note.excerpt
                    # With its heading, a note from another section can't pass for one from this section.
                    yield from (TextRange(*heading[:2]) for heading in self._get_headings(note.start)[-1:])

    def _find_trailing_notes(self, chunk: Chunk) -> Iterator[TextRange]:
        """Yield the notes below the tables that `chunk` has rows of."""
        notes = self._trailing_notes
        first_index = bisect_right(notes, chunk.start, key=lambda note: note.excerpt.start)
        for note in notes[first_index : bisect_left(notes, chunk.end, key=lambda note: note.start)]:
            yield note.excerpt

    def _find_section_row(self, offset: int) -> list[TextRange]:
        table = self._document.find_table(offset)
        return [row for row in _find_last(self._section_rows, offset) if table and row.start >= table.start]

    def _find_caption(self, offset: int, min_start: int, max_length: int) -> Iterator[TextRange]:
        """Yield the last lines of the caption before `offset`, from `min_start` on."""
        for caption in _find_last(self._captions, offset):
            start, end = max(caption.start, min_start), min(caption.end, offset)
            notes = self._trailing_notes
            if count := bisect_left(notes, end, key=lambda note: note.excerpt.start):
                start = max(start, notes[count - 1].excerpt.end + 1)  # it belongs to the table before
            while footnote := FOOTNOTE.match(self._text, start, end):  # it belongs to the text before
                start = footnote.end() + 1
            if end - start > max_length:
                start = self._text.find("\n", end - max_length, end) + 1 or end
            if start < end:
                yield TextRange(start, end)

    def _find_footnotes(self, citing_ranges: list[TextRange]) -> tuple[TextRange, ...]:
        """Return the footnote for each mark in the ranges: the next one with that mark, or else the last."""
        cited_ranges = set()
        for citing_range in citing_ranges if self._footnotes else ():
            for match in _FOOTNOTE_REFERENCE.finditer(self._text, *citing_range):
                footnotes = self._footnotes.get(match[0].replace("\\", ""), [])
                if not footnotes or self._is_clause_number(match):
                    continue
                index = bisect_right(footnotes, match.start(), key=lambda footnote: footnote.end)
                for footnote in footnotes[index : index + 1] or footnotes[-1:]:
                    if not footnote.start <= match.start() < footnote.end:
                        cited_ranges.add(footnote)
        return tuple(sorted(cited_ranges))

    def _is_clause_number(self, match: re.Match[str]) -> bool:
        """Return whether a mark such as (a) is in prose, where it numbers a clause and cites no footnote."""
        start, end = expand_to_line(self._text, *match.span())
        is_row = end - start <= _MAX_ROW_LENGTH or any(mark in self._text[start:end] for mark in "|\t")
        return match[0].startswith("(") and not is_row


def format_excerpts(text: str, ranges: Iterable[TextRange]) -> str:
    return GAP_MARKER.join(text[start:end] for start, end in ranges)


def merge_ranges(text: str, ranges: Iterable[TextRange]) -> tuple[TextRange, ...]:
    """Return `ranges` in order and stripped, joining those that overlap or only whitespace separates."""
    merged_ranges: list[TextRange] = []
    for start, end in sorted(strip_range(text, *item) for item in ranges):
        if (
            merged_ranges
            and start - merged_ranges[-1].end < 5
            and not text[merged_ranges[-1].end : start].strip()
        ):
            merged_ranges[-1] = TextRange(merged_ranges[-1].start, max(end, merged_ranges[-1].end))
        elif start < end:
            merged_ranges.append(TextRange(start, end))
    return tuple(merged_ranges)


def expand_to_line(text: str, start: int, end: int) -> TextRange:
    """Return the line around a range, or only the nearest sentences if the line is long."""
    min_start, max_end = max(start - _MAX_EXCERPT_RADIUS, 0), min(end + _MAX_EXCERPT_RADIUS, len(text))
    line_start, line_end = text.rfind("\n", min_start, start) + 1, text.find("\n", end - 1, max_end)
    if not line_start and min_start:
        line_start = max((item[0] for item in find_strong_breaks(text, min_start, start + 1)), default=start)
    if line_end < 0:
        line_end = next(find_strong_breaks(text, end - 1, max_end), (max_end,))[0]
    return TextRange(line_start, line_end)


def _select_ranges(ranges: list[TextRange], remaining_length: int) -> Iterator[TextRange]:
    """Yield each distinct range that fits in what the earlier ones leave of `remaining_length`."""
    for start, end in dict.fromkeys(ranges):
        if end - start <= remaining_length:
            remaining_length -= end - start
            yield TextRange(start, end)


def _find_last(ranges: list[_Item], offset: int) -> list[_Item]:
    """Return a list with the last range that starts at or before `offset`, or an empty one."""
    index = bisect_right(ranges, offset, key=lambda item: item.start)
    return ranges[max(index - 1, 0) : index]


def _build_heading_paths(headings: list[Heading]) -> list[tuple[Heading, ...]]:
    """Return, for each heading, the headings that enclose it and then itself."""
    paths, path = [], tuple[Heading, ...]()
    for heading in headings:
        path = (*(ancestor for ancestor in path if ancestor.level < heading.level), heading)
        paths.append(path)
    return paths
