"""The parser for sentence, line and word breaks, which chunking and alignment share."""

import re
import unicodedata
from collections.abc import Iterator
from enum import IntEnum


class BreakStrength(IntEnum):
    """The type of unit that starts at a break. A higher value is a better chunk boundary."""

    CHARACTER = 0
    WORD = 1
    CLAUSE = 2
    WRAP = 3  # a line break inside a sentence
    SENTENCE = 4
    LINE = 5
    PARAGRAPH = 6
    PAGE = 7


_ABBREVIATIONS = (
    "Mr Mrs Ms Mx Dr Prof Sr Sra Jr St Ste Mt Ft Rev Fr Hon Gen Col Capt Lt Sgt Sen Rep Gov Pres Mme Mlle "
    "Ave Blvd Rd Ln Hwy Apt Dept Inc Ltd Co Corp Bros No Nos Nr Fig Vol Art Sec Ch Eq Ref Tel Str "
    "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec vs cf al pp ca approx ext bzw"
)
# `re` has no classes for case. These blocks hold the cased alphabets, ligatures and full-width letters.
_CASED_BLOCKS = "".join(map(chr, (*range(0x590), *range(0x1E00, 0x2000), *range(0xFB00, 0xFB07))))
_LOWERCASE = "".join(filter(str.islower, _CASED_BLOCKS)) + "ａ-ｚ"
_UPPERCASE = "".join(filter(str.isupper, _CASED_BLOCKS)) + "Ａ-Ｚ"


def _build_abbreviation_guard() -> str:
    """Return a pattern that fails after the period of an initial, an abbreviation or a list number."""
    guards = [rf"(?<!(?<![^\W_])[{_UPPERCASE}]\.)"]
    # A lookbehind has a fixed width, so each length needs its own.
    for length in sorted(set(map(len, _ABBREVIATIONS.split()))):
        words = "|".join(word for word in _ABBREVIATIONS.split() if len(word) == length)
        guards.append(rf"(?<!(?<![^\W_])(?:{words})\.)")
    list_number_guards = "".join(rf"(?<!(?<![^\n])\d{{{length}}}\.)" for length in range(1, 8))
    return "".join(guards) + rf"(?:(?<!\d\.)|{list_number_guards})"


_TERMINATORS = ".!?…؟।。！？"
_CLOSERS = "[\"'”’»)\\]」』）]*+"
_SPACE = r"[^\S\n\f\t]"
# The rest of a sentence break after its terminator. Patterns that start with one character class scan much
# faster than alternations. A tab or "|" starts another cell of the same row, not a sentence.
_SENTENCE_END = (
    rf"(?:(?<=[.!?…])(?={_CLOSERS}{_SPACE}++[^{_LOWERCASE}]){_build_abbreviation_guard()}{_CLOSERS}{_SPACE}++"
    rf"|(?<=[؟।]){_CLOSERS}{_SPACE}++|(?<=[。！？])(?![。！？]){_CLOSERS}{_SPACE}*+)(?=[^\s|])"
)
_STRONG_BREAK = re.compile(rf"[\n\f{_TERMINATORS}](?:(?<=[\n\f])\s*|{_SENTENCE_END})")
_SEGMENT_BREAK = re.compile(
    rf"[\n\r\f;；{_TERMINATORS}](?:"
    r"(?<=[\n\r\f])(?!(?<=[^\n|\t]{40}[a-z,][\n\r])\n?[a-z])\s*"  # except in a long line of wrapped prose
    rf"|(?!\r){_SENTENCE_END}|(?<=;) +(?=[^\s|])|(?<=；)[^\S\n\r\f]*(?=\S))"
)
_WEAK_BREAK = re.compile(r"[,;:]\s+|[，、；：]\s*|\s+")
_UNSPACED_PROSE = re.compile(r"[^\n]{19}[\u3040-\u9fff]")
_SINGLE_LETTER_BEFORE = re.compile(r"(?<=(?<![^\W_])[^\W\d_])\.")


def find_segment_breaks(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each separator between sentences, lines and semicolon-separated clauses."""
    return list(map(re.Match.span, _SEGMENT_BREAK.finditer(text)))


def find_strong_breaks(text: str, start: int, end: int) -> Iterator[tuple[int, BreakStrength]]:
    """Yield each offset between `start` and `end` at which a page, paragraph, line or sentence begins."""
    for match in _STRONG_BREAK.finditer(text, start, end):
        if match.end() == end:
            return
        if match[0][0] in "\n\f":
            # Indentation belongs to the next line.
            yield match.start() + len(match[0].rstrip(" \t")), _classify_line_break(text, match)
        elif not _is_ambiguous_period(text, match.start()):
            yield match.end(), BreakStrength.SENTENCE


def find_weak_breaks(text: str, start: int, end: int) -> Iterator[tuple[int, BreakStrength]]:
    """Yield each offset between `start` and `end` at which a clause or word begins."""
    for match in _WEAK_BREAK.finditer(text, start, end):
        yield match.end(), BreakStrength.WORD if match[0].isspace() else BreakStrength.CLAUSE


def find_character_break(text: str, min_offset: int, max_offset: int) -> int:
    """Return the last offset near `max_offset` that is not before a combining mark or in an ASCII word."""
    for offset in range(max_offset, max(min_offset, max_offset - 30), -1):
        pair = text[offset - 1 : offset + 1]
        if not unicodedata.category(text[offset]).startswith("M") and not (pair.isascii() and pair.isalnum()):
            return offset
    return max_offset


def _classify_line_break(text: str, match: re.Match[str]) -> BreakStrength:
    if "\f" in match[0]:
        return BreakStrength.PAGE
    if match[0].count("\n") > 1:
        return BreakStrength.PARAGRAPH
    start, end = match.span()
    previous_char = text[max(start - 1, 0) : start]
    is_wrapped = (
        previous_char in ",，、-"
        or (text[end].islower() and previous_char not in ".!?|")
        or _UNSPACED_PROSE.fullmatch(text, max(start - 20, 0), start)
    )
    return BreakStrength.WRAP if is_wrapped else BreakStrength.LINE


def _is_ambiguous_period(text: str, offset: int) -> bool:
    """Return whether `offset` is a period after one lowercase letter, as in "5 m. Ann" or "e.g. Ann".

    It separates segments, where an extra break is harmless. A chunk boundary there could split a record.
    """
    return bool(_SINGLE_LETTER_BEFORE.match(text, offset)) and text[offset - 1].islower()
