"""Notes such as "(in thousands)" or "$m", which scale the numbers after them or in the table above."""

import re
from bisect import bisect_left, bisect_right
from functools import cached_property
from typing import NamedTuple

from .columns import Cell, ColumnIndex
from .number_boundaries import CURRENCY, CURRENCY_SYMBOLS
from .number_words import parse_cjk_number
from .scales import SCALE_EXPONENTS
from .trailing_notes import find_trailing_notes

_PLURAL_WORDS = {
    3: "thousands milliers miles migliaia milhares duizenden tysiącach тысячах",
    6: "miljoenen milionach миллионах",
    9: "bilhões miljarden miliardach миллиардах",
}
_WORD_EXPONENTS = {
    word: exponent for word, exponent in SCALE_EXPONENTS.items() if exponent > 2 and word != "mil"
}
_WORD_EXPONENTS |= {word: exponent for exponent, words in _PLURAL_WORDS.items() for word in words.split()}
_SYMBOL_EXPONENTS = {"000": 3, "k": 3, "t": 3, "m": 6, "mm": 6, "b": 9}
_CURRENCY_NAME = rf"(?:{CURRENCY}|(?i:(?:[\w.]+ ){{0,2}}(?:dollars|dólares|euros?|pounds|yen|shares)))"
_NOTE = re.compile(
    # The lookahead rejects most offsets, which is much faster than the alternatives.
    rf"(?=[A-ZВ(,（{CURRENCY_SYMBOLS}单単單단wвkz]|[ie][nm]\s)(?:"
    rf"(?:\b(?i:in(?! miles)|en|em|w|в)\s(?:{CURRENCY} ?)?|\((?!miles)|(?<!\d)(?<!\d ){CURRENCY} ?"
    r"|, (?=тыс|мл))"
    rf"(?P<word>(?i:{'|'.join(_WORD_EXPONENTS)}))\b(?! (?:of|de|di|von) (?!{_CURRENCY_NAME}))"
    rf"|(?:\(|\bin |(?<!\d){CURRENCY} ?)['’]?(?P<zeros>000)(?:['’]?s)?(?![\w.,]\w|\d)"
    r"|(?<!\d)(?<!\d )(?:[$€£](?P<suffix>[kKmMB]|MM)\b(?!\d)|\b(?P<prefix>[TkKM])(?:€|EUR\b))"
    r"|(?:[单単單]位|단위|[(（])[:： ]{0,3}(?:人民币)?(?P<cjk>[百千백]?[万萬만]|[千億亿천억]) ?[円元원])"
)
_HEADING = re.compile(r"^(#{1,6}) ", re.MULTILINE)
_WORD_BEFORE = re.compile(r"[^\W\d_]{2}[^|\t;]*$")
_PER_SHARE = re.compile(r"per[ -](?:\w+ )?share", re.IGNORECASE)
_MAX_LABEL_LENGTH = 80


class UnitNote(NamedTuple):
    """`column` is the only column that the note applies to, if it is part of that column's header."""

    start: int
    end: int
    exponent: int
    column: int | None


class UnitNoteIndex:
    """A document's unit notes. Those on one line apply until the next, or to the end of their section.

    A note below its table applies from the start of that table, which `table_starts` has by the note's start.
    """

    def __init__(self, text: str, columns: ColumnIndex) -> None:
        self._text, self._columns = text, columns
        self.notes = [self._parse_note(match) for match in _NOTE.finditer(text)]
        self.table_starts = find_trailing_notes(text, [note.start for note in self.notes], columns)
        self._groups: list[dict[tuple[int, int | None], UnitNote]] = []  # each line's distinct notes
        self._group_starts: list[int] = []
        previous_start = 0
        for note in self.notes:
            if not self._groups or text.find("\n", previous_start, note.start) >= 0:
                self._groups.append({})
                self._group_starts.append(self.table_starts.get(note.start, note.start))
            self._groups[-1].setdefault((note.exponent, note.column), note)
            previous_start = note.start

    def find_note(self, offset: int, exponent: int) -> UnitNote | None:
        """Return the note that multiplies the number at `offset` by ten to the `exponent`, if any does."""
        index = bisect_right(self._group_starts, offset) - 1
        if index < 0 or offset >= self._find_section_end(self._group_starts[index]):
            return None
        group, cell = self._groups[index], self._columns.find_cell(offset)
        note = group.get((exponent, None)) or group.get((exponent, cell.column if cell else None))
        return None if note and cell and self._is_excluded_row(note, cell) else note

    def _parse_note(self, match: re.Match[str]) -> UnitNote:
        start, end = match.span()
        if match["cjk"]:
            exponent = parse_cjk_number(f"1{match['cjk']}").adjusted()
        else:
            spelling = match[match.lastgroup or 0].lower()
            exponent = _WORD_EXPONENTS.get(spelling) or _SYMBOL_EXPONENTS.get(spelling, 0)
        column = None
        if cell := self._columns.find_cell(start):
            is_first_cell = cell.column <= self._text.startswith("|", cell.row_start)
            has_label = _WORD_BEFORE.search(self._text, max(cell.row_start, start - _MAX_LABEL_LENGTH), start)
            column = cell.column if has_label and not is_first_cell else None
        return UnitNote(start + (match[0][0] in "(（"), end, exponent, column)

    def _is_excluded_row(self, note: UnitNote, cell: Cell) -> bool:
        """Return whether `cell` is in a row of amounts per share, which `note` excludes."""
        label_end = min(cell.row_start + _MAX_LABEL_LENGTH, cell.row_end)
        return bool(
            self._text.startswith((", except", " except"), note.end)
            and _PER_SHARE.search(self._text, cell.row_start, label_end)
        )

    def _find_section_end(self, offset: int) -> int:
        """Return the offset of the next Markdown heading whose level is at most that of the last one."""
        starts, ends = self._sections
        index = bisect_left(starts, offset)
        return ends[index - 1] if index else len(self._text)

    @cached_property
    def _sections(self) -> tuple[list[int], list[int]]:
        """The start and the end offsets of each heading's section."""
        starts: list[int] = []
        ends: list[int] = []
        open_sections: list[tuple[int, int]] = []  # the level and index of each
        for index, heading in enumerate(_HEADING.finditer(self._text)):
            while open_sections and open_sections[-1][0] >= len(heading[1]):
                ends[open_sections.pop()[1]] = heading.start()
            open_sections.append((len(heading[1]), index))
            starts.append(heading.start())
            ends.append(len(self._text))
        return starts, ends
