"""Comparison of the separators, or gaps, that normalization removes from a value and from its quote."""

import re
import unicodedata
from string import digits

from ..text.normalization import (
    CELL_DELIMITERS,
    COMMAS,
    DASHES,
    NORMALIZED_CHARACTERS,
    SOFT_HYPHENS,
    normalize_text,
)

_LINE_BREAKS = frozenset("\n\r\f\v\u2028\u2029")
_OPTIONAL_BREAKS = SOFT_HYPHENS + "\u200b"
_LINE_OR_CELL_BREAKS = _LINE_BREAKS | frozenset("\t" + CELL_DELIMITERS)
# A space next to one of these is significant: "not able" is not "notable", and "a part" is not "apart".
_SHORT_WORDS = frozenset(
    re.findall(r"\w+", "a an the no not non now in on to at as be of or so me he we us is it any for man men")
)
_SUPERSCRIPT_OR_PRIME = re.compile(r"(?<=\d)(?:([⁰¹²³⁴-⁹¼-¾⅐-⅞])|(['’′](?!['\w]))|(?:[\"”″]|''))")
_MIN_CODE_LENGTH = 7  # digits; telephone and account numbers have no standard grouping


def has_equivalent_separators(value: str, quote: str) -> bool:
    """Return whether `value` and `quote`, whose normalized texts are equal, have the same meaning."""
    if value.lower().split() == quote.lower().split():
        return True
    if _find_digit_suffixes(value) != _find_digit_suffixes(quote):
        return False
    normalized = normalize_text(value)
    value_gaps, quote_gaps = _find_gaps(value), _find_gaps(quote)
    return all(
        _is_equivalent_gap(value_gaps.get(offset, ""), quote_gaps.get(offset, ""), normalized, offset)
        or _is_spurious_space(value_gaps, quote_gaps, normalized, offset)
        for offset in value_gaps.keys() | quote_gaps.keys()
        if 0 < offset < len(normalized)
    )


def _find_digit_suffixes(text: str) -> list[int | None]:
    """Return the type of each suffix that normalization loses: 10² is not 102, and 5' is not 5"."""
    has_quotation = re.search(r"(?<!\w)['\"‘“„«]\w", text)
    groups = [match.lastindex for match in _SUPERSCRIPT_OR_PRIME.finditer(text)]
    return [group for group in groups if group == 1 or not has_quotation]


def _find_gaps(text: str) -> dict[int, str]:
    """Return each run of separators in `text`, by its offset in the normalized text."""
    gaps: dict[int, str] = {}
    offset = 0
    for char in text:
        if normalized := NORMALIZED_CHARACTERS[ord(char)]:
            offset += len(normalized)
        elif char in _OPTIONAL_BREAKS or unicodedata.category(char) not in ("Cf", "Mn", "Lm"):
            gaps[offset] = gaps.get(offset, "") + char
    return gaps


def _get_punctuation(gap: str) -> str:
    """Return "", ",", "-" or ",-", according to whether `gap` has a comma and a dash."""
    comma = "," if any(char in COMMAS for char in gap) else ""
    dash = "-" if any(char in DASHES for char in gap) else ""
    return comma + dash


def _is_optional_break(gap: str) -> bool:
    """Return whether `gap` is a soft hyphen or a zero-width space, which may or may not separate words."""
    return bool(gap) and (gap[0] in SOFT_HYPHENS or not gap.strip(_OPTIONAL_BREAKS))


def _is_equivalent_gap(value_gap: str, quote_gap: str, normalized: str, offset: int) -> bool:
    if normalized[offset - 1 : offset + 1].isdecimal():
        return _is_equivalent_digit_gap(value_gap, quote_gap, normalized, offset)
    punctuation = _get_punctuation(value_gap), _get_punctuation(quote_gap)
    if _is_optional_break(quote_gap) or _is_optional_break(value_gap):
        return "," not in punctuation
    match punctuation:
        case "", "":
            return bool(value_gap) == bool(quote_gap) or not _is_inside_word(normalized, offset)
        case ",", "":  # an address that the text has on several lines
            return not _LINE_OR_CELL_BREAKS.isdisjoint(quote_gap)
        case "", ",":
            return bool(value_gap) and not _LINE_BREAKS.isdisjoint(quote_gap)
        case "-", "":
            return _is_optional_hyphen(value_gap, quote_gap, normalized[offset])
        case "", "-":
            return _is_optional_hyphen(quote_gap, value_gap, normalized[offset])
    return punctuation[0] == punctuation[1]


def _is_optional_hyphen(hyphen_gap: str, other_gap: str, next_char: str) -> bool:
    """Return whether the hyphen ends a line or replaces a space. Before a digit, it may be a minus sign."""
    if next_char.isdecimal():
        return False
    is_line_end = hyphen_gap[0] in DASHES and not _LINE_BREAKS.isdisjoint(hyphen_gap)
    return is_line_end or (len(hyphen_gap) == 1 and bool(other_gap))


def _is_equivalent_digit_gap(value_gap: str, quote_gap: str, normalized: str, offset: int) -> bool:
    """Return whether two gaps between digits are equivalent, as thousands separators are."""
    punctuation = _get_punctuation(value_gap), _get_punctuation(quote_gap)
    if punctuation[0] == punctuation[1] and value_gap and quote_gap:
        return punctuation[0] != "," or (value_gap == ",") == (quote_gap == ",")
    if not _LINE_OR_CELL_BREAKS.isdisjoint(quote_gap):
        return punctuation == (",", "") and value_gap != ","
    if max(len(value_gap), len(quote_gap)) > 1 or "-" in punctuation:
        return False
    text_before, text_after = (
        normalized[max(offset - _MIN_CODE_LENGTH, 0) : offset],
        normalized[offset : offset + 30],
    )
    left_count, right_count = (
        len(text_before) - len(text_before.rstrip(digits)),
        len(text_after) - len(text_after.lstrip(digits)),
    )
    return right_count % 3 == 0 or (punctuation == ("", "") and left_count + right_count >= _MIN_CODE_LENGTH)


def _is_inside_word(normalized: str, offset: int) -> bool:
    """Return whether `offset` is between two letters of a script that separates words with spaces."""
    pair = normalized[offset - 1 : offset + 1]
    return all(char < "\u0e00" and unicodedata.category(char)[0] in "LM" for char in pair)


def _is_spurious_space(
    value_gaps: dict[int, str], quote_gaps: dict[int, str], normalized: str, offset: int
) -> bool:
    """Return whether a PDF reader may have inserted or dropped the space at `offset`."""
    if (offset in value_gaps) == (offset in quote_gaps) or not _is_inside_word(normalized, offset):
        return False
    gaps = value_gaps if offset in value_gaps else quote_gaps
    if gaps[offset].strip() or not _LINE_OR_CELL_BREAKS.isdisjoint(gaps[offset]):
        return False
    min_start, max_end = max(offset - 5, 0), offset + 5
    start = max(gaps.keys() & range(min_start, offset), default=min_start)
    end = min(gaps.keys() & range(offset + 1, max_end), default=max_end)
    left, right = normalized[start:offset], normalized[offset:end]
    is_letter_spaced = len(left) == len(right) == 1
    return is_letter_spaced or _SHORT_WORDS.isdisjoint((left, right))
