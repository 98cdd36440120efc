"""Decides which notes belong to the table above them. Any other note applies to the text after it."""

import re
from collections.abc import Sequence
from itertools import pairwise

from .columns import ColumnIndex

_MAX_NOTE_LINE_LENGTH = 300
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_NUMBER_AT_END = re.compile(r"\d[%)]?\s*$")

# These patterns match a character for each line: row, text, blank, heading or page break.
_TABLE = re.compile(r"r(?:t?r|[bt]{0,8}p[bt]{0,8}r)++")
_SHORT_GAP = re.compile(r"b*+(?:tb*+){0,3}")


class _Gap:
    """The lines between two notes, with the table that is directly after the one or before the other."""

    def __init__(self, text: str, start: int, end: int, columns: ColumnIndex) -> None:
        lines = list(_LINE.finditer(text, start, end))
        self.line_types = line_types = "".join(_classify_line(line, columns) for line in lines)
        tables = list(_TABLE.finditer(line_types))
        self.starts_with_table = bool(tables and _SHORT_GAP.fullmatch(line_types, 0, tables[0].start()))
        self.ends_with_table = bool(tables and _SHORT_GAP.fullmatch(line_types, tables[-1].end()))
        self.is_one_table = len(tables) == 1 and self.starts_with_table and self.ends_with_table
        self.last_table_start = lines[tables[-1].start()].start() if tables else end


def find_trailing_notes(text: str, note_offsets: Sequence[int], columns: ColumnIndex) -> dict[int, int]:
    """Map each of the sorted `note_offsets` that is in a note below its table to the table's start.

    A note between two tables is the second one's, unless it adjoins only the first, or the second has its
    own note below it. A table with a note above it has none below.
    """
    offsets_by_line = _group_by_line(text, note_offsets)
    lines = list(offsets_by_line)
    bounds = pairwise([(0, 0), *lines, (len(text), 0)]) if lines else ()
    gaps = [_Gap(text, previous[1], following[0], columns) for previous, following in bounds]
    may_trail = [False] * len(gaps)
    for index in reversed(range(len(lines))):
        above, below = gaps[index : index + 2]
        if above.ends_with_table and not _introduces_text(text[slice(*lines[index])], below):
            adjoins_only_above = above.line_types.endswith("r") and below.line_types.startswith("b")
            has_note_below = below.is_one_table and may_trail[index + 1]
            may_trail[index] = not below.starts_with_table or adjoins_only_above or has_note_below
    table_starts: dict[int, int] = {}
    is_trailing = True
    for index, line in enumerate(lines):
        is_trailing = may_trail[index] and (is_trailing or not gaps[index].is_one_table)
        if is_trailing:
            table_starts |= dict.fromkeys(offsets_by_line[line], gaps[index].last_table_start)
    return table_starts


def _group_by_line(text: str, offsets: Sequence[int]) -> dict[tuple[int, int], list[int]]:
    """Return `offsets` by the start and end of their line, which includes its line break."""
    groups: dict[tuple[int, int], list[int]] = {}
    line = (0, 0)
    for offset in offsets:
        if offset >= line[1]:
            line = (text.rfind("\n", 0, offset) + 1, text.find("\n", offset) + 1 or len(text))
        groups.setdefault(line, []).append(offset)
    return groups


def _introduces_text(line: str, below: _Gap) -> bool:
    """Return whether a note's `line` is a paragraph, a heading, a table's header, or ends with a colon."""
    is_header = "|" in line and below.line_types.startswith("r")
    return is_header or len(line) > _MAX_NOTE_LINE_LENGTH or line[0] == "#" or line.rstrip().endswith(":")


def _classify_line(line: re.Match[str], columns: ColumnIndex) -> str:
    if "\f" in line[0]:
        return "p"
    if line[0].isspace():
        return "b"
    if line[0].startswith("#"):
        return "h"
    return "r" if columns.find_cell(line.start()) or _NUMBER_AT_END.search(line[0]) else "t"
