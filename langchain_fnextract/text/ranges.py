"""Ranges of numbers, such as "10-15 kg" or "between 2 and 4 billion", whose bounds share a unit or scale."""

import re

from .number_boundaries import CURRENCY, UNIT

_CONJUNCTIONS = "and|und|et|y|e|en|i|и"
RANGE_WORD = rf"(?:to|or|bis|oder|à|ou|a|o|tot|do|до|или|{_CONJUNCTIONS})"
_NUMERAL = r"\d{1,15}(?:[.,]\d{1,15}){0,5}"
_UPPER_BOUND = re.compile(
    rf"(?: ?[-–—~〜] ?| (?P<word>{RANGE_WORD}) )(?:{CURRENCY} ?)?(?P<numeral>{_NUMERAL})"
)
_BETWEEN = re.compile(rf"\b(?i:between|zwischen|entre|tra|fra|tussen|\w*między|между) (?:{CURRENCY} ?)?$")
_CURRENCY_BEFORE = re.compile(rf"{CURRENCY} ?$")
_NOUN_BEFORE = re.compile(r"\b(?i:age[ds]?|pages|pp\.|sizes|grades):? $")
_UNIT_AFTER = re.compile(rf"\s?(?:[%°℃]|{CURRENCY}|(?!in\b){UNIT})|[MB]\b")
_NOUN_AFTER = re.compile(
    r"[ -](?!(?:a|an|and|or|but|the|is|are|was|were|has|to|in|on|at|of|for|by|with|from|against|over|after"
    r"|if|as)\b)[^\W\d_]{2}|\s?[\u3040-\ud7af]"
)
_IDENTIFIER_BEFORE = re.compile(r"(?:#|\b(?i:no|nr|id|ref|tel|phone|call|code|part|order|invoice)[.:]?) ?$")


def match_upper_bound(text: str, end: int) -> re.Match[str] | None:
    """Match the connector and the upper bound, as the group "numeral", after a numeral's `end`."""
    return _UPPER_BOUND.match(text, end)


def is_unambiguous_range(text: str, start: int, upper_bound: re.Match[str]) -> bool:
    """Return whether the numeral at `start` can't be a separate number, as it can before a bare "and"."""
    is_conjunction = upper_bound["word"] in _CONJUNCTIONS.split("|")
    return not is_conjunction or bool(_BETWEEN.search(text, max(start - 15, 0), start))


def is_hyphenated_range(text: str, start: int, upper_bound: re.Match[str]) -> bool:
    """Return whether two ascending numerals and a hyphen are a range, and not a code such as 555-1234."""
    lower_numeral, upper_numeral = text[start : upper_bound.start()], upper_bound["numeral"]
    window = max(start - 10, 0), start
    if re.match(r"0\d", lower_numeral) or re.match(r"0\d", upper_numeral):
        return False
    if _UNIT_AFTER.match(text, upper_bound.end()) or _CURRENCY_BEFORE.search(text, *window):
        return True
    are_round = lower_numeral[-1] == upper_numeral[-1] == "0"
    is_code = len(upper_numeral) > 3 and upper_numeral.isdecimal() and not are_round
    if is_code or _IDENTIFIER_BEFORE.search(text, *window):
        return False
    return bool(_NOUN_AFTER.match(text, upper_bound.end()) or _NOUN_BEFORE.search(text, *window))
