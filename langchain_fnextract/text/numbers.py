"""The parser for numbers written in digits. An ambiguous number gives one match for each value."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property

from . import Match
from .normalization import normalize_digits
from .number_boundaries import (
    BELOW_ZERO,
    CURRENCY,
    find_negated_range,
    is_field_separator,
    is_number_end,
    is_number_start,
)
from .number_words import CJK_SCALE, Number, parse_cjk_number
from .ranges import RANGE_WORD, is_hyphenated_range, is_unambiguous_range, match_upper_bound
from .scales import CURRENCY_SCALE, SCALE_WORD, parse_scale

# Returns the possible decimal marks of the numeral at an offset.
MarkLookup = Callable[[int], set[str]]
Scale = tuple[int, int]  # a power of ten, and the end offset of the number with its scale

_MAX_NUMERAL_LENGTH = 60
_PERCENT_WORDS = "per ?cent|prozent|pour ?cent|por ciento"
_MULTIPLIER_WORD = rf"(?:{SCALE_WORD}|{CURRENCY_SCALE}|(?i:{_PERCENT_WORDS}))"
_FAST_PATH_BEFORE = (  # lookbehinds, applied after the first digit
    r"(?<=\s.)(?:(?<=[a-z]\...)(?<!R[sp]\...)(?<!kr\...)"
    r"|(?<![\d$€£¥₹₩(A-Z.]..)(?<![^\0-\x7f]..)(?<![pskR][rsp]..)(?<!(?i:inus|tive|oins|enos)..))"
    r"|(?<= \$.)(?<!\(...)"
)
_FAST_PATH_AFTER = (
    rf"[.,;]?\r?\n(?!{_MULTIPLIER_WORD})|[.,;]?\Z|[.,;] | \|"
    rf"|(?!{BELOW_ZERO}) (?=[A-Za-z])(?!{_MULTIPLIER_WORD}|[kKmMB]M?\b|{RANGE_WORD} \S{{0,4}} ?\d)"
)
# The empty group selects the fast path: an unsigned, ungrouped number whose context needs no checks.
_DIGIT_RUN = re.compile(
    rf"[0-9](?:(?:{_FAST_PATH_BEFORE})[0-9]{{0,15}}+(?:\.[0-9]{{1,2}}+)?+(?={_FAST_PATH_AFTER})()"
    r"|[0-9]*(?:[.,'’][0-9]+)*)"
)
_SPACE_GROUPED = re.compile(r"\d{1,3}(?:[ \u00a0\u202f\u2009\u2007]\d{3}){1,6}(?:[.,]\d+)?(?!\d)")
_POINT_DECIMAL = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?")
_COMMA_DECIMAL = re.compile(r"(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?")
_SPACE_OR_APOSTROPHE_GROUPED = re.compile(r"[1-9]\d{0,2}([ '’])\d{3}(?:\1\d{3})*(?:[.,]\d+)?")
_FEET_AND_INCHES = re.compile(r"\d['’]\d\d?")
_EXPONENT = re.compile(r"[eE][-+]?\d{1,2}(?!\w)")
_SCALE_SUFFIX = re.compile(r"(?:[kKmM]|MM|[bB]|T)(?!\w)")
# Only after a price. The lookahead excludes "$5 T-shirt", "$5 M&M" and the initial in "$5 K. Lee".
_SPACED_SCALE_SUFFIX = re.compile(r"[ \u00a0\u202f](?:[kKmM]|MM|B)(?![\w&'’/]|[-.]\w|(?<=K)\. [A-Z])")
_SCALE_SUFFIX_EXPONENTS = {"k": 3, "m": 6, "mm": 6, "b": 9, "t": 12}
_PERCENT = re.compile(rf"[^\S\r\n]?(?:%|(?i:{_PERCENT_WORDS})\b)")
_PRICE = re.compile(rf"{CURRENCY} ?[\d.,]+(?:[-–][\d.,]+)?$")
_BRACKET_BEFORE = re.compile(rf"(?<![^\W\d])\( ?(?:{CURRENCY} ?)?$")
_BRACKET_AFTER = re.compile(rf" ?(?:%|{CURRENCY})? ?\)")
_KANA = re.compile("[ぁ-ヿ]|円")
_FRACTION = re.compile(
    r"(?<![\w/.,-])(?:(\d{1,6})[ -]?)??(?:([¼½¾⅛])|(?<!\d)(1?[13579])/([248]|16))(?![\d/])"
)
_VULGAR_FRACTIONS = {"¼": "0.25", "½": "0.5", "¾": "0.75", "⅛": "0.125"}
_CJK_SCALE_AFTER = re.compile(f"(?:{CJK_SCALE}){{1,3}}")
_CJK_SCALE_BEFORE = re.compile(rf"(?<=\d{CJK_SCALE})")


def find_numbers(text: str, get_decimal_marks: MarkLookup = lambda _: set()) -> Iterator[Match[Number]]:
    """Yield each number that `text` writes in digits, with its sign and scale applied."""
    text = normalize_digits(text)
    yield from _NumberScanner(text, get_decimal_marks).scan_digit_runs()
    if "/" in text or not text.isascii():
        yield from _find_fractions(text)


def has_scale(text: str, end: int) -> bool:
    """Return whether a scale follows the digits that stop at `end`, as in "$3 million" or "$3M"."""
    if parse_scale(text, end) or _CJK_SCALE_AFTER.match(text, end):
        return True
    upper_bound = match_upper_bound(text, end)
    if upper_bound and parse_scale(text, upper_bound.end()):  # "$3 to $5 million"
        start = len(text[:end].rstrip("0123456789.,"))
        is_ascending = parse_numeral(text[start:end]) < parse_numeral(upper_bound["numeral"])
        return is_ascending and is_unambiguous_range(text, start, upper_bound)
    return _match_price_suffix(text, end) is not None


def _match_price_suffix(text: str, end: int) -> re.Match[str] | None:
    """Return the scale suffix of a price whose digits stop at `end`, as in "$3M" or "$3 M"."""
    suffix = _SCALE_SUFFIX.match(text, end) or _SPACED_SCALE_SUFFIX.match(text, end)
    return suffix if suffix and _PRICE.search(text, max(end - 30, 0), end) else None


def parse_numeral(numeral: str) -> list[Decimal]:
    """Return the possible values of unsigned ASCII digits with group and decimal separators.

    "1,500" and "1.500" have two: first with a decimal point, then with a decimal comma.
    """
    if numeral.isdecimal():
        return [Decimal(numeral)]
    if grouped_match := _SPACE_OR_APOSTROPHE_GROUPED.fullmatch(numeral):
        return [Decimal(numeral.replace(grouped_match[1], "").replace(",", "."))]
    values = []
    if numeral and _POINT_DECIMAL.fullmatch(numeral):
        values.append(Decimal(numeral.replace(",", "")))
    if _COMMA_DECIMAL.fullmatch(numeral):
        values.append(Decimal(numeral.replace(".", "").replace(",", ".")))
    return values


def _find_fractions(text: str) -> Iterator[Match[Number]]:
    for match in _FRACTION.finditer(text):
        integer, symbol, numerator, denominator = match.groups()
        fraction = Decimal(_VULGAR_FRACTIONS[symbol]) if symbol else Decimal(numerator) / Decimal(denominator)
        if fraction < 1:
            yield int(integer or 0) + fraction, *match.span()


class _NumberScanner:
    """Parses the numerals of one text, in order."""

    def __init__(self, text: str, get_decimal_marks: MarkLookup) -> None:
        self._text = text
        self._get_decimal_marks = get_decimal_marks
        self._upper_bound_start = -1  # the offset after the hyphen of the last range

    def scan_digit_runs(self) -> Iterator[Match[Number]]:
        """Yield the matches for each run of digits, which may hold several comma-separated numerals."""
        text = self._text
        for run in _DIGIT_RUN.finditer(text):
            start, end = run.span()
            if run.lastindex:
                yield (Decimal(run[0]) if "." in run[0] else int(run[0])), start, end
                continue
            if grouped_match := _SPACE_GROUPED.match(text, start):
                yield from self._parse_number("".join(grouped_match[0].split()), start, grouped_match.end())
            numerals = [run[0]]
            if "," in run[0] and is_field_separator(text, text.index(",", start)):
                numerals = run[0].split(",")
            elif _FEET_AND_INCHES.fullmatch(run[0]):
                numerals = re.split("['’]", run[0])
            for numeral in numerals:
                yield from self._parse_number(numeral, start, start + len(numeral))
                start += len(numeral) + 1

    def _parse_number(self, numeral: str, start: int, end: int) -> Iterator[Match[Number]]:
        """Yield the matches for the numeral from `start` to `end`, unless it is part of another token."""
        text = self._text
        if text[start - 1 : start] == "." and numeral.isdecimal() and not is_number_start(text, start):
            start, numeral = start - 1, "." + numeral
        is_start = start == self._upper_bound_start or is_number_start(text, start, allow_sign=True)
        if not is_start or len(numeral) > _MAX_NUMERAL_LENGTH:
            return
        if not text.isascii() and self._is_in_cjk_number(start, end):
            return
        magnitudes = self._parse_magnitudes(numeral, start)
        scales = self._parse_range(magnitudes, start, end) or self._parse_scales(start, end)
        for magnitude in magnitudes:
            for exponent, scale_end in scales:
                number = magnitude.scaleb(exponent) if exponent else magnitude
                yield from self._apply_sign(number, start, scale_end)

    def _parse_range(self, magnitudes: list[Decimal], start: int, end: int) -> list[Scale]:
        """Return the scales that the numeral shares with the upper bound of a range, if it starts one."""
        text = self._text
        upper_bound = match_upper_bound(text, end)
        if not upper_bound or not magnitudes:
            return []
        upper_start, upper_end = upper_bound.span("numeral")
        if max(self._parse_magnitudes(upper_bound["numeral"], upper_start), default=0) <= min(magnitudes):
            return []
        if cjk_scale := _CJK_SCALE_AFTER.match(text, upper_end):
            exponents = {parse_cjk_number(f"1{cjk_scale[0]}").adjusted()}
        else:
            exponents = {exponent for exponent, _ in self._parse_scales(upper_start, upper_end)}
        if text[end:upper_start] == "-":
            if not is_hyphenated_range(text, start, upper_bound):
                return []
            self._upper_bound_start = upper_start
        if not is_unambiguous_range(text, start, upper_bound):
            exponents.add(0)
        return [(exponent, end) for exponent in exponents]

    def _is_in_cjk_number(self, start: int, end: int) -> bool:
        """Return whether the numeral is part of a number such as 3万5000, which `number_words` parses."""
        return bool(_CJK_SCALE_AFTER.match(self._text, end) or _CJK_SCALE_BEFORE.match(self._text, start))

    def _parse_scales(self, start: int, end: int) -> list[Scale]:
        """Return each scale that the text after the numeral can denote."""
        text = self._text
        if word_scale := parse_scale(text, end):
            return [word_scale]
        if exponent_match := _EXPONENT.match(text, end):
            return [(int(exponent_match[0][1:]), exponent_match.end())]
        if suffix := _match_price_suffix(text, end):
            return [(_SCALE_SUFFIX_EXPONENTS[suffix[0].strip().lower()], suffix.end())]
        scales = [(0, end)] if is_number_end(text, end) else []
        if suffix := _SCALE_SUFFIX.match(text, end):
            scale = _SCALE_SUFFIX_EXPONENTS[suffix[0].lower()], suffix.end()
            if suffix[0] == "k":
                return [scale]
            if suffix[0] in "KM" or (suffix[0] == "B" and "." in text[start:end]):
                scales.append(scale)
        elif percent := _PERCENT.match(text, end):
            scales.append((-2, percent.end()))
        return scales

    def _parse_magnitudes(self, numeral: str, start: int) -> list[Decimal]:
        """Return the values of `numeral` that are consistent with the document's decimal mark."""
        values = parse_numeral(numeral)
        if len(values) < 2:
            return values
        marks = self._get_decimal_marks(start) or ("." if "," in numeral else ".,")
        return [value for value, mark in zip(values, ".,", strict=True) if mark in marks]

    def _apply_sign(self, number: Decimal, start: int, end: int) -> list[Match[Number]]:
        """Return the matches for the unsigned `number`, negated and extended over any sign next to it."""
        text = self._text
        if negated_range := find_negated_range(text, start, end):
            return [(number.copy_negate(), *negated_range)]
        if text[start - 1 : start] == "▲" and self._is_japanese:  # Elsewhere it marks a rise.
            return [(number.copy_negate(), start - 1, end)]
        # Parentheses mean a negative amount in accounting, but not in prose, so both values match.
        closing_bracket = _BRACKET_AFTER.match(text, end)
        if closing_bracket and (opening_bracket := _BRACKET_BEFORE.search(text, max(start - 7, 0), start)):
            negative_match = number.copy_negate(), opening_bracket.start(), closing_bracket.end()
            return [(number, start, end), negative_match]
        return [(number, start, end)]

    @cached_property
    def _is_japanese(self) -> bool:
        return bool(_KANA.search(self._text))
