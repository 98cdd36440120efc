"""Evidence for values that a document implies: "USD" by "$", and a scale of 1000 by "(in thousands)"."""

import re
from bisect import bisect_left
from decimal import Decimal

from ..text.currencies import CURRENCY_CODES
from ..text.numbers import parse_numeral
from .evidence import ContextSpan, Span
from .mentions import MentionIndex, Value
from .records import Path, Record
from .segments import SegmentIndex

_EXPONENTS: dict[Value, int] = {10**exponent: exponent for exponent in range(3, 13)}
IMPLIED_VALUES = frozenset({*_EXPONENTS, *CURRENCY_CODES, *map(str.lower, CURRENCY_CODES)})
# In any other field, such as a quantity, a note is no evidence for 1000.
_SCALE_FIELD = re.compile(r"scal(?:e|ing)|multipl|factor|magnitude|denomination|unit$", re.IGNORECASE)
_MAX_AMOUNT_COUNT = 20


class ImpliedValueAligner:
    """Aligns the implied values of the text of `index`, once the other values have their spans."""

    def __init__(self, index: MentionIndex, segments: SegmentIndex) -> None:
        self._index, self._segments = index, segments
        self._conventions, self._shift = index.conventions, index.shift

    def align_record(self, record: Record, spans: dict[Path, Span | None]) -> None:
        """Update `spans` for the scales of `record`, and then for its currency codes."""
        implied = [
            (path, value)
            for path, value in zip(record.paths, record.values, strict=True)
            if value in IMPLIED_VALUES
        ]
        for path, value in sorted(implied, key=lambda item: isinstance(item[1], str)):
            amounts, span = _list_amount_spans(record, path, spans), spans[path]
            if isinstance(value, str):
                bounds = [self._segments.get_bounds(amount.start) for amount in amounts]
                if not span or (amounts and self._segments.get_bounds(span.start) not in bounds):
                    spans[path] = self._find_currency(value.upper(), amounts, span)
            elif _SCALE_FIELD.search(str(path[-1])):
                spans[path] = (
                    self._align_scale_word(record, _EXPONENTS[value], amounts, spans)
                    or self._find_note(_EXPONENTS[value], amounts)
                    or self._keep_literal_span(span, value)
                )
            elif not span and path == (path[0],) and isinstance(path[0], int):  # `locate` has no field names.
                spans[path] = self._find_note(_EXPONENTS[value], amounts)

    def _align_scale_word(
        self, record: Record, exponent: int, anchors: list[Span], spans: dict[Path, Span | None]
    ) -> Span | None:
        """Align an absent number of `record` with its scale, as 2.4 with "2.4 billion"; return the span."""
        for path, value in zip(record.paths, record.values, strict=True):
            if spans[path] is None and isinstance(value, int | float | Decimal) and value not in _EXPONENTS:
                scaled = Decimal(str(value)).scaleb(exponent)
                mentions = self._index.find_mentions([scaled])[scaled]
                offset = anchors[0].start if anchors else 0
                if mentions := [span for span in mentions if self._index.text[span.end - 1].isalpha()]:
                    spans[path] = min(mentions, key=lambda span: abs(span.start - offset))
                    return spans[path]
        return None

    def _keep_literal_span(self, span: Span | None, scale: Value) -> Span | None:
        """Return `span` unless it equals `scale` only by a unit note, as a 1 under "in millions" does."""
        quote = self._index.text[span.start : span.end] if span else ""
        return span if not (numbers := parse_numeral(quote)) or scale in numbers else None

    def _find_currency(self, code: str, amounts: list[Span], quote: Span | None) -> Span | None:
        """Return the symbol beside an amount, or else `quote`, or else the last symbol before the amounts."""
        ranges = self._conventions.currencies.get(code, [])
        has_other_currency = False
        for amount in amounts:
            start, end = (offset + self._shift for offset in self._segments.get_bounds(amount.start))
            offset = amount.start + self._shift
            index = bisect_left(ranges, (offset,))
            if nearby := [item for item in ranges[max(index - 1, 0) : index + 1] if start <= item[0] < end]:
                return self._to_span(*min(nearby, key=lambda item: abs(item[0] - offset)), code)
            has_other_currency |= any(
                bisect_left(others, (start,)) < bisect_left(others, (end,))
                for others in self._conventions.currencies.values()
            )
        if quote or has_other_currency or not ranges:
            return quote
        index = bisect_left(ranges, (amounts[0].start + self._shift,)) if amounts else 0
        return self._to_span(*ranges[max(index - 1, 0)], code)

    def _find_note(self, exponent: int, amounts: list[Span]) -> Span | None:
        """Return the unit note that applies to one of `amounts`, or any such note if there are none."""
        index = self._conventions.unit_notes
        notes = [index.find_note(amount.start + self._shift, exponent) for amount in amounts]
        for note in notes if amounts else index.notes:
            if note and note.exponent == exponent:
                return ContextSpan(note.start, note.end, False)
        return None

    def _to_span(self, start: int, end: int, code: str) -> Span:
        return ContextSpan(start, end, self._conventions.text[start:end] == code)


def _list_amount_spans(record: Record, path: Path, spans: dict[Path, Span | None]) -> list[Span]:
    """Return the spans of the record's other numbers, or if it has none, of all its other values."""
    numbers: list[Span] = []
    others: list[Span] = []
    for other_path, value in zip(record.paths, record.values, strict=True):
        span = spans[other_path]
        if span and other_path != path and type(span) is not ContextSpan:
            is_amount = isinstance(value, int | float | Decimal) and not _SCALE_FIELD.search(
                str(other_path[-1])
            )
            (numbers if is_amount else others).append(span)
    return (numbers or others)[:_MAX_AMOUNT_COUNT]
