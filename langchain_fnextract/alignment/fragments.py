"""Integers that are only a part of a date, a telephone or account number, or a mixed fraction."""

import re
from bisect import bisect_left
from functools import cached_property

from ..text import Ranges
from ..text.dates import find_dates, has_month_name
from ..text.normalization import normalize_digits

_CONTEXT_LENGTH = 36  # characters on each side
# A fast test at a number's start, which fails unless another group of digits may be next to it.
_GROUP_NEIGHBOR = re.compile(r"(?<=[\dA-Z)][ -])|(?<=[(+])|\(|\d++\)?[ -]\(?[\d¼½¾⅓⅔⅛]")
_GROUPED_CODE = re.compile(
    r"(?=[\d+(]|[A-Z]{2}\d)(?<![\w.,])(?:"
    r"\+(?=(?:[ ().-]{0,2}\d){9})\d{1,3}(?: ?\(\d{1,4}\) ?\d+)?"
    r"(?:(?:[ -]\d+){1,6}| \d{3}\.\d{3}\.\d{4})"  # +44 20 7946 0958
    r"|\(\d{2,5}\) ?\d{3,5}[ -]\d{4}"  # (415) 555-0132
    r"|(?=(?: ?\d){9})0[1-9]\d{1,3}(?: \d{3,8}){1,2}|0\d(?: \d\d){4}"  # 020 7946 0958, 01 23 45 67 89
    r"|[A-Z]{2}\d\d(?: [A-Z\d]{4}){3,7}(?: \d{1,3})?"  # an IBAN
    r"|[3-6]\d{3}(?: \d{4}){3}"  # a payment card
    r"|\d+[ -](?:[¼½¾⅓⅔⅛]|1/2|[12]/3|[13]/4|[1357]/8|1?[13579]/16)"
    r")(?![\d/]|[.,]\d)"
)
_DATE_PREPOSITION = re.compile(r"\b(?:on|by|until|since|from|before|after|due|dated?):? $", re.IGNORECASE)
_YEAR_OR_ORDINAL = re.compile(r"\d(?:\d{3}|st|nd|rd|th)")
_DAY_FIRST = re.compile(r"\d(?!\d?(?: [a-z]{3}\b|\r?\n))")  # not "9 may", "2 ago" or the end of a row


class FragmentIndex:
    """Tells the quantities of one text from the integers that are part of something larger."""

    def __init__(self, text: str) -> None:
        self._text = text

    def is_fragment(self, start: int, end: int) -> bool:
        """Return whether the number from `start` to `end` is no quantity of its own. A date's year is one."""
        text = self._text
        if _GROUP_NEIGHBOR.match(text, start) and self._is_in_grouped_code(start, end):
            return True
        if end - start > 2 or not self._has_month_name:
            return False
        if not has_month_name(text[max(start - 14, 0) : end + 20]):
            return False
        offset = max(start - _CONTEXT_LENGTH, 0)
        return _is_in_date(text[offset : end + _CONTEXT_LENGTH], start - offset, end - offset)

    def _is_in_grouped_code(self, start: int, end: int) -> bool:
        index = bisect_left(self._code_ranges, (start + 1,))
        if not index:
            return False
        code_start, code_end = self._code_ranges[index - 1]
        is_whole_code = end == code_end and start <= code_start + 1
        return end <= code_end and not is_whole_code

    @cached_property
    def _has_month_name(self) -> bool:
        return has_month_name(self._text)

    @cached_property
    def _code_ranges(self) -> Ranges:
        return [code.span() for code in _GROUPED_CODE.finditer(normalize_digits(self._text))]


def _is_in_date(text: str, start: int, end: int) -> bool:
    """Return whether the range is in a date. A bare "March 14" may be a label and its value, so it is not."""
    for (_, _, day), date_start, date_end in find_dates(text):
        if (day and date_start <= start and end <= date_end) and (
            _YEAR_OR_ORDINAL.search(text, date_start, date_end)
            or _DAY_FIRST.match(text, date_start)
            or _DATE_PREPOSITION.search(text, 0, date_start)
        ):
            return True
    return False
