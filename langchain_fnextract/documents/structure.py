"""Find a text's Markdown headings, tables, cells and footnotes, as ranges of offsets, in linear time.

Structure is derived from the text alone, so a file, a plain string and a document that was restored from
a journal all get the same.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

_HEADING_OR_FENCE = re.compile(r"^ {0,3}(?:(?P<marks>#{1,6})[ \t]+\S|(?P<fence>```++(?!.*`)|~~~+)).*", re.M)
DELIMITER_ROW = re.compile(r"(?:[ \t]*\|)?(?:[ \t]*:?-+:?[ \t]*\|)+(?:[ \t]*:?-+:?)?\s*")
_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
_YEAR = re.compile(r"(?<![\d.,])(?:19|20)\d\d(?![.,]?\d)")
_AMOUNT = re.compile(r"\W*\d[\d\W]*")
FOOTNOTE_MARK = (
    r"\[\^[^\]\s]{1,40}\]|(?:\\?\*){1,4}|[†‡§]{1,3}|[⁰¹²³⁴-⁹]{1,3}|\[\d{1,3}\]|\((?:\d\d?|[a-z])\)"
)
FOOTNOTE_LABEL = r"(?i:(?:foot)?not[ea]s?|n\.?b\.?|key|legend|anmerkung(?:en)?|hinweis|remarque) ?: *"
FOOTNOTE = re.compile(
    rf"^[ \t|]*+(?:{FOOTNOTE_LABEL})?(?P<mark>(?>{FOOTNOTE_MARK}))"
    r"(?![^\n]*\*\*)[^\n|]++[| \t\r]*+$(?:\n(?:[ \t]+\S|[a-z]).*)*+",
    re.MULTILINE,
)
_MAX_FOOTNOTE_LENGTH = 2000
_MAX_YEAR_SHIFT = 30
_MAX_HEADER_ROW_COUNT = 3
_MAX_PAGE_GAP_CHARACTERS = 1000


class TextRange(NamedTuple):
    """The offsets of `text[start:end]`."""

    start: int
    end: int


class Heading(NamedTuple):
    """The offsets of a heading's line, and its level from 1 to 6."""

    start: int
    end: int
    level: int


class Footnote(NamedTuple):
    """The offsets of a footnote's definition, and the mark that cites it, such as `[^2]` or `†`."""

    start: int
    end: int
    mark: str


@dataclass
class MarkdownTable:
    """A table with a header. Each row's range includes its line break.

    `start` to `body_start` covers `header_rows` and the delimiter row, and `header_text` is that text.
    A later row that replaces the header starts a new table, whose `header_text` has a delimiter row too.
    If the table continues over pages, the page headers and footers lie between its `rows`.
    """

    start: int
    body_start: int
    end: int
    header_text: str
    column_count: int
    header_rows: list[TextRange]
    rows: list[TextRange]


def find_headings(text: str) -> list[Heading]:
    """Return the lines that start with one to six `#`, outside fenced code blocks."""
    headings = []
    open_fence = None
    for match in _HEADING_OR_FENCE.finditer(text):
        if open_fence:
            if match[0].strip() == match["fence"] and match["fence"].startswith(open_fence):
                open_fence = None
        elif match["fence"]:
            open_fence = match["fence"]
        else:
            headings.append(Heading(match.start(), match.end(), len(match["marks"])))
    return headings


def find_footnotes(text: str) -> list[Footnote]:
    """Return the lines that start with a footnote mark, each with the lines that continue it."""
    footnotes = []
    for match in FOOTNOTE.finditer(text):
        end = min(match.end(), match.start() + _MAX_FOOTNOTE_LENGTH)
        footnotes.append(Footnote(match.start(), end, match["mark"].replace("\\", "")))
    return footnotes


def find_tables(text: str) -> list[MarkdownTable]:
    """Return the tables that have a header, each with the rows that continue it on later pages."""
    tables = []
    for rows in _iter_row_blocks(text):
        if table := _parse_table(text, rows):
            tables.append(table)
        elif tables and _continues_table(text, tables[-1], rows[0]):
            tables[-1].rows += rows
            tables[-1].end = rows[-1].end
    return [section for table in tables for section in _split_at_headers(text, table)]


def find_cells(text: str, row: TextRange) -> list[TextRange]:
    """Return the range of each cell in `row`, without its padding. An empty cell has an empty range."""
    start, end = strip_range(text, *row)
    if text.startswith("|", start, end):
        start += 1
    cells = []
    for separator in _CELL_SEPARATOR.finditer(text, start, end):
        cells.append(strip_range(text, start, separator.start()))
        start = separator.end()
    if start < end or not cells:
        cells.append(strip_range(text, start, end))
    return cells


def strip_range(text: str, start: int, end: int) -> TextRange:
    """Return the range without its leading and trailing whitespace."""
    content = text[start:end].lstrip()
    start = end - len(content)
    return TextRange(start, start + len(content.rstrip()))


def _iter_row_blocks(text: str) -> Iterator[list[TextRange]]:
    """Yield each run of consecutive lines that contain a `|`."""
    rows: list[TextRange] = []
    end = 0
    while (pipe_offset := text.find("|", end)) >= 0:
        start = text.rfind("\n", 0, pipe_offset) + 1
        if rows and start > end:
            yield rows
            rows = []
        end = text.find("\n", pipe_offset) + 1 or len(text)
        rows.append(TextRange(start, end))
    if rows:
        yield rows


def _parse_table(text: str, rows: list[TextRange]) -> MarkdownTable | None:
    """Return the table that consecutive `rows` form, or None if they have no delimiter row."""
    for index, (start, end) in enumerate(rows):
        if index and DELIMITER_ROW.fullmatch(text, start, end):
            header_rows = rows[:index] if index <= _MAX_HEADER_ROW_COUNT else [rows[index - 1]]
            return MarkdownTable(
                start=header_rows[0].start,
                body_start=end,
                end=rows[-1].end,
                header_text=text[header_rows[0].start : end].rstrip("\n") + "\n",
                column_count=len(find_cells(text, rows[index])),
                header_rows=header_rows,
                rows=rows[index + 1 :],
            )
    return None


def _split_at_headers(text: str, table: MarkdownTable) -> Iterator[MarkdownTable]:
    """Yield `table`, as several tables if later rows replace its header."""
    header_cells = _get_cell_texts(text, table.header_rows[-1])
    has_years = any(map(_YEAR.search, header_cells))
    section, previous_row = replace(table, rows=[]), table.header_rows[-1]
    for row, next_row in pairwise([*table.rows, TextRange(table.end, table.end)]):
        if row.start < section.body_start:  # the new header's delimiter row
            continue
        has_delimiter = text.find("---", *next_row) >= 0 and DELIMITER_ROW.fullmatch(text, *next_row)
        is_candidate = header_cells[0] in text[row.start : row.end] or (
            has_years and _YEAR.search(text, *row)
        )
        if has_delimiter or (is_candidate and _is_header(text, row, previous_row, header_cells)):
            yield replace(section, end=row.start)
            section = _start_section(text, table, row, next_row if has_delimiter else None)
        else:
            section.rows.append(row)
        previous_row = row
    yield section


def _start_section(
    text: str, table: MarkdownTable, header_row: TextRange, delimiter_row: TextRange | None
) -> MarkdownTable:
    """Return the rest of `table` from its new `header_row`, without any body rows yet."""
    cells = _get_cell_texts(text, header_row)
    body_start = (delimiter_row or header_row).end
    header_text = text[header_row.start : body_start]
    if delimiter_row is None:
        if all(cells[1:]):
            header_text += text[table.header_rows[-1].end : table.body_start]
        else:  # A row that leaves columns unnamed needs the first header too.
            header_text = table.header_text + header_text
    return MarkdownTable(header_row.start, body_start, table.end, header_text, len(cells), [header_row], [])


def _is_header(text: str, row: TextRange, previous_row: TextRange, header_cells: list[str]) -> bool:
    """Return whether `row` repeats the header's labels, or has its years shifted by one amount."""
    cells = _get_cell_texts(text, row)
    if len(cells) != len(header_cells) or not any(cells[1:]) or not text.endswith("\n", 0, row.end):
        return False
    if _list_year_shifts(cells, header_cells):
        return _is_year_header(cells, _get_cell_texts(text, previous_row), header_cells)
    return bool(cells[0]) and cells[0] == header_cells[0] and not any(map(_AMOUNT.fullmatch, cells))


def _is_year_header(cells: list[str], previous_cells: list[str], header_cells: list[str]) -> bool:
    year_shifts = _list_year_shifts(cells, header_cells)
    if len(set(year_shifts)) > 1 or abs(year_shifts[0]) > _MAX_YEAR_SHIFT:
        return False
    pairs = zip(cells, header_cells, strict=True)
    has_same_labels = all(cell in ("", label) or _YEAR.search(label) for cell, label in pairs)
    if has_same_labels and cells[0] == header_cells[0]:
        return True
    # Amounts can look like years, but then those of the previous row do too.
    return not _list_year_shifts(previous_cells, header_cells) and (has_same_labels or len(year_shifts) > 1)


def _list_year_shifts(cells: list[str], header_cells: list[str]) -> list[int]:
    """Return how `cells` differ from each year in the header, or an empty list if a cell lacks one."""
    shifts = []
    for cell, header_cell in zip(cells, header_cells, strict=False):
        if header_year := _YEAR.search(header_cell):
            if not (year := _YEAR.search(cell)):
                return []
            shifts.append(int(year[0]) - int(header_year[0]))
    return shifts


def _get_cell_texts(text: str, row: TextRange) -> list[str]:
    return [text[start:end] for start, end in find_cells(text, row)]


def _continues_table(text: str, table: MarkdownTable, row: TextRange) -> bool:
    """Return whether `row` has the table's column count and follows it closely, across a page break."""
    return (
        row.start - table.end <= _MAX_PAGE_GAP_CHARACTERS
        and "\f" in text[table.end : row.start]
        and len(find_cells(text, row)) == table.column_count
    )
