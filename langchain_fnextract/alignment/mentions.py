"""Search for all the mentions of a value, which are the spans of the text that match it."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property

from ..text import Ranges, group_by_value
from ..text.conventions import Conventions
from ..text.inflection import InflectionIndex
from ..text.number_boundaries import CURRENCY
from ..text.number_words import Number, find_number_words
from ..text.numbers import find_numbers
from ..text.times import find_times
from .evidence import Span
from .fragments import FragmentIndex
from .string_search import find_strings
from .temporal import TemporalIndex

Value = str | int | float | Decimal | date | time
Mentions = dict[Value, list[Span]]

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,30})?")
_ISO_8601 = re.compile(r"(\d{4}-\d\d)(-\d\d([T ]\d\d:\d\d.*)?)?|\d\d:\d\d(?::\d\d.*|[Z+].*)?", re.ASCII)
_TIME = re.compile(r"\d\d:\d\d(?::\d\d)?", re.ASCII)
_CURRENCY = re.compile(CURRENCY)
_OWN_SCALE = re.compile(r"[^\W\d]|.? ?%")  # at a number's last character
_NOTE_EXPONENTS = (3, 4, 5, 6, 7, 8, 9, 12)


class MentionIndex:
    """Finds values in one text, which it parses at most once for each type of value.

    If the text is an excerpt, `conventions` are its document's, where its offsets are greater by `shift`.
    """

    def __init__(self, text: str, conventions: Conventions | None = None, shift: int = 0) -> None:
        self.text = text
        self.conventions = conventions or Conventions(text)
        self.shift = shift
        self._fragments = FragmentIndex(text)
        self._temporal = TemporalIndex(text, self.conventions, shift)

    def find_mentions(self, values: Collection[Value]) -> Mentions:
        """Return each value's mentions in order, except for those that `extend_mentions` adds."""
        strings = [value for value in values if isinstance(value, str)]
        mentions: Mentions = {}
        for string, spans in find_strings(self.text, strings).items():
            mentions[string] = (
                self._add_typed_mentions(string, spans) if string[0] in "-0123456789" else spans
            )
        for value in values:
            if isinstance(value, int | float | Decimal):
                mentions[value] = self._find_number(value)
            elif not isinstance(value, str):
                mentions[value] = self._find_date_or_time(value, value.isoformat())
        return mentions

    def extend_mentions(self, mentions: Mentions) -> Mentions:
        """Return the entries of `mentions` that gain a span by the slower searches, with all their spans.

        Those find number words, numbers that a unit note scales, and inflected names.
        """
        additions = self._find_inflected_names([value for value in mentions if isinstance(value, str)])
        for value in mentions:
            number = Decimal(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value
            if isinstance(number, int | float | Decimal):
                number = _to_exact_number(number)
                additions[value] = self._number_words.get(number, []) + self._find_scaled_number(number)
        return {
            value: _remove_overlaps(mentions[value] + [Span(start, end, False) for start, end in ranges])
            for value, ranges in additions.items()
            if ranges
        }

    def _find_scaled_number(self, number: Number) -> Ranges:
        """Return the ranges of the amounts that a note such as "(in thousands)" multiplies to `number`."""
        amount = Decimal(number)
        if not amount.is_finite() or amount.adjusted() not in range(1, 30):
            return []
        return [
            (start, end)
            for exponent in _NOTE_EXPONENTS
            for start, end in self._find_number_ranges(amount.scaleb(-exponent))
            if not _OWN_SCALE.match(self.text, end - 1)
            and self.conventions.unit_notes.find_note(start + self.shift, exponent)
        ]

    def _find_inflected_names(self, names: list[str]) -> dict[Value, Ranges]:
        index = InflectionIndex(self.text)
        forms = {name: index.list_forms(name) for name in names}
        spans = find_strings(self.text, {form for name in names for form in forms[name]})
        return {
            name: [
                (start, end)
                for form in forms[name]
                for start, end, _ in spans[form]
                if self.text[start].isupper() and index.is_case_form(name, start, end)
            ]
            for name in names
        }

    def _add_typed_mentions(self, string: str, spans: list[Span]) -> list[Span]:
        """Return the quotes of `string` in `spans`, corrected by the number, date or time that it encodes."""
        typed_spans = self._find_typed_string(string)
        if string.isdecimal():
            spans = [span for span in spans if not self._fragments.is_fragment(span.start, span.end)]
        elif spans and _TIME.fullmatch(string):  # "10:30" is no quote of "10:30 pm".
            typed_starts = {span.start for span in typed_spans}
            spans = [span for span in spans if span.start in typed_starts or not self._has_period_after(span)]
        return _remove_overlaps(spans + typed_spans) if typed_spans else spans

    def _has_period_after(self, span: Span) -> bool:
        """Return whether the words after `span` belong to its time, as "pm" does."""
        times = find_times(self.text[span.start : span.end + 25])
        return any(start == 0 and end > span.end - span.start for _, start, end in times)

    def _to_spans(self, ranges: Ranges, spelling: str) -> list[Span]:
        text = self.text
        return [Span(start, end, text[start:end] == spelling) for start, end in ranges]

    def _find_number(self, value: int | float | Decimal) -> list[Span]:
        number = _to_exact_number(value)
        ranges = self._find_number_ranges(number)
        if not ranges:
            return []
        spans = self._to_spans(ranges, str(number))
        if isinstance(value, float) and value.is_integer():  # Both "5" and "5.0" are exact spellings of 5.0.
            spans += self._to_spans(ranges, str(value))
        return spans if len(spans) == 1 else _remove_overlaps(spans)

    def _find_number_ranges(self, number: Number) -> Ranges:
        ranges = self._numbers.get(number, [])
        if not ranges or number != int(number):
            return ranges
        return [(start, end) for start, end in ranges if not self._fragments.is_fragment(start, end)]

    def _find_typed_string(self, string: str) -> list[Span]:
        """Return the mentions of the decimal, date or time that `string` encodes, as it does in JSON."""
        if _NUMBER.fullmatch(string):
            spans = self._to_spans(self._find_number_ranges(Decimal(string)), string)
            return [span for span in spans if self._is_quantity(string, span)]
        match = _ISO_8601.fullmatch(string)
        if not match:
            return []
        has_month, has_day, has_time = match.groups()
        with suppress(ValueError):
            if has_time:
                return self._find_date_or_time(datetime.fromisoformat(string), string)
            if has_day:
                return self._find_date_or_time(date.fromisoformat(string), string)
            if has_month:
                return self._to_spans(self._temporal.find_month(int(string[:4]), int(string[5:])), string)
            return self._find_date_or_time(time.fromisoformat(string), string)
        return []

    def _is_quantity(self, string: str, span: Span) -> bool:
        """Return whether `string` and the text at `span` can be compared as numbers.

        They may be identifiers: version "3.1" is not "3.10", and "7" is not "007".
        """
        quote = self.text[span.start : span.end]
        if quote.isdecimal():
            return quote[0] != "0"
        if "." not in string or not _NUMBER.fullmatch(quote) or Decimal(string) % 1 == 0:
            return True
        return bool(_CURRENCY.search(self.text, max(span.start - 4, 0), span.end + 4))

    def _find_date_or_time(self, value: date | time, spelling: str) -> list[Span]:
        return _remove_overlaps(self._to_spans(self._temporal.find_value(value), spelling))

    @cached_property
    def _numbers(self) -> dict[Number, Ranges]:
        get_marks = self.conventions.get_decimal_marks
        return group_by_value(find_numbers(self.text, lambda offset: get_marks(offset + self.shift)))

    @cached_property
    def _number_words(self) -> dict[Number, Ranges]:
        return group_by_value(find_number_words(self.text))


def _remove_overlaps(spans: list[Span]) -> list[Span]:
    """Return `spans` sorted, without those that overlap an earlier one. An exact span wins a tie."""
    disjoint: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, not span.exact)):
        if not disjoint or span.start >= disjoint[-1].end:
            disjoint.append(span)
    return disjoint


def _to_exact_number(value: int | float | Decimal) -> Number:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 1e15 else Decimal(repr(value))
    return value
