"""Search for strings: find each in the normalized text, then verify its boundaries and separators."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from string import ascii_letters

from ..text.normalization import DASHES, get_normalized_offsets, is_separator, normalize_text, normalize_texts
from ..text.number_boundaries import CURRENCY
from .evidence import Span
from .separators import has_equivalent_separators
from .word_boundaries import has_word_boundaries

# From these sizes, one Aho-Corasick pass is faster than one `str.find` pass for each string.
_AUTOMATON_MIN_NEEDLE_COUNT = 40
_AUTOMATON_MIN_TEXT_LENGTH = 20_000
_MINUS_SIGN = re.compile(rf"[{DASHES}](?=[^\w\s]?\d)")
_NEGATIVE_GRADE = re.compile(rf"\b[A-Z]{{1,3}}[{DASHES}]$")
_INTEGER_PRICE = re.compile(rf"{CURRENCY} ?[\d,]+$")
_ZERO_CENTS = re.compile(r"\.00")
_LETTERS = frozenset(ascii_letters)
_match_plain_start = re.compile(r'\A|(?<=[(",|])|(?<=[\w,.:;|][ \n]|\n\n)').match
_match_plain_end = re.compile(r'[ \t\r\n,;:!?)"|]|\.(?![a-z])|\Z').match


def find_strings(text: str, values: Collection[str]) -> dict[str, list[Span]]:
    """Return the non-overlapping mentions of each non-blank string in `values`, in order."""
    if not values:
        return {}
    needles = normalize_texts(values)
    hits = _find_substrings(normalize_text(text), set(needles) - {""})
    offsets = get_normalized_offsets(text) if hits else ()
    mentions: dict[str, list[Span]] = {}
    for value, needle in zip(values, needles, strict=True):
        if needle in hits:
            spans = _verify_hits(text, value, hits[needle], len(needle), offsets)
            mentions[value] = _filter_acronym_case(text, value, spans) if len(value) <= 3 else spans
        elif needle:
            mentions[value] = []
        else:  # A value such as "-" normalizes to nothing, and matches only between whitespace.
            matches = re.finditer(rf"(?<!\S){re.escape(value.strip())}(?!\S)", text)
            mentions[value] = [Span(*match.span(), True) for match in matches]
    return mentions


def _find_substrings(haystack: str, needles: set[str]) -> dict[str, list[int]]:
    """Return the start offsets of each needle that occurs in `haystack`."""
    hits: dict[str, list[int]] = {}
    if len(needles) < _AUTOMATON_MIN_NEEDLE_COUNT or len(haystack) < _AUTOMATON_MIN_TEXT_LENGTH:
        for needle in needles:
            offset = haystack.find(needle)
            while offset >= 0:
                hits.setdefault(needle, []).append(offset)
                offset = haystack.find(needle, offset + 1)
        return hits
    import ahocorasick  # type: ignore[import-not-found]

    automaton = ahocorasick.Automaton()
    for needle in needles:
        automaton.add_word(needle, needle)
    automaton.make_automaton()
    for last_offset, needle in automaton.iter(haystack):
        hits.setdefault(needle, []).append(last_offset + 1 - len(needle))
    return hits


def _verify_hits(text: str, value: str, hits: list[int], length: int, offsets: Sequence[int]) -> list[Span]:
    """Return the hits that are mentions of `value`. `hits` and `length` refer to the normalized text."""
    spans = []
    is_word = value[0] in _LETTERS and value[-1] in _LETTERS
    previous_end = 0
    for hit in hits:
        start = bisect_right(offsets, hit) - 1
        if start < previous_end or offsets[start] != hit:
            continue
        if is_word:  # Fast path: most hits are inside an ASCII word, or exact and between delimiters.
            if start and text[start - 1] in _LETTERS and text[start] in _LETTERS:
                continue
            end = start + len(value)
            if text[start:end] == value and _match_plain_start(text, start) and _match_plain_end(text, end):
                spans.append(Span(start, end, True))
                previous_end = end
                continue
        end = bisect_left(offsets, hit + length, start)
        if text[end - 1 : end + 1].isdecimal() and end < len(text):  # "A1" in "A12"
            continue
        if offsets[end] == hit + length and (span := _verify_range(text, value, start, end)):
            spans.append(span)
            previous_end = end
    return spans


def _filter_acronym_case(text: str, value: str, spans: list[Span]) -> list[Span]:
    """Return only uppercase spans if `value` is an acronym that `text` has exactly: "US" is not "us"."""
    if value.isupper() and any(span.exact for span in spans):
        return [span for span in spans if span.exact or text[span.start : span.end].isupper()]
    return spans


def _verify_range(text: str, value: str, start: int, end: int) -> Span | None:
    """Return the span of `value` at a range with the same normalized text, or None if it is no mention."""
    if is_separator(value[0]) or is_separator(value[-1]):
        extended = _extend_over_separators(text, value.strip(), start, end)
        if extended is None:
            return None
        start, end = extended
    quote = text[start:end]
    cents = _ZERO_CENTS.match(text, end)
    if cents and _INTEGER_PRICE.search(value):  # "$5" in $5.00
        end = cents.end()
    if has_word_boundaries(text, start, end) and (quote == value or has_equivalent_separators(value, quote)):
        return Span(start, end, text[start:end] == value)
    return None


def _extend_over_separators(text: str, value: str, start: int, end: int) -> tuple[int, int] | None:
    """Return the range extended over the outer separators of `value`, or None if its minus sign is absent."""
    if _MINUS_SIGN.match(value):
        has_sign = start > 0 and text[start - 1] in DASHES and not text[start - 2 : start - 1].isalnum()
        return (start - 1, end) if has_sign else None
    if _NEGATIVE_GRADE.search(value):
        has_sign = end < len(text) and text[end] in DASHES and not text[end + 1 : end + 2].isalnum()
        return (start, end + 1) if has_sign else None
    offset = text.find(value, max(start - len(value), 0), end + len(value))
    if 0 <= offset <= start and end <= offset + len(value):
        return offset, offset + len(value)
    return start, end
