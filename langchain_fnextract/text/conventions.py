"""Document-wide conventions that disambiguate numbers and dates."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property

from . import Ranges, T, group_by_value
from .columns import ColumnIndex
from .currencies import find_currencies
from .dates import DateOrder, find_years
from .normalization import normalize_digits
from .number_boundaries import CURRENCY, UNIT, is_field_separator
from .unit_notes import UnitNoteIndex

_NUMERAL = re.compile(r"\d(?<![\w.,]\d)\d{0,14}(?:[.,]\d{1,15}){1,6}(?!\d|[.,]\w|\.? ?Uhr)")
_AMBIGUOUS_NUMERAL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_UNGROUPED_NUMERAL = re.compile(r"\d+([.,])\d+")
_GROUPED_NUMERALS = {
    ".": re.compile(r"[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3}(?:\.\d+)?"),
    ",": re.compile(r"(?!(?:\d+\.){3}\d+$)[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?"),  # not an IP address
}
_CURRENCY_BEFORE = re.compile(rf"{CURRENCY} ?$")
_UNIT_AFTER = re.compile(rf"\s?(?:%|{CURRENCY}|(?![ap]m|in\b|h\b){UNIT})")
_EURO_AMOUNT = re.compile(r"[\d.]+\s?(?:€|EUR|Euro)")
_EURO_AMOUNT_WITH_POINT = re.compile(r"\.\d\d?\s?(?:€|EUR|Euro)")
_MIN_WEAK_VOTE_COUNT = 3  # fewer may be lists or section numbers, as in "rooms 3,4" or "see 3.4"
_NUMERIC_DATE = re.compile(r"(?<![\w./])(?<!(?<!\d{4})-)(\d\d?)([./-])(\d\d?)\2(\d{4}|(?<=/)\d\d)(?![\d/])")

Column = tuple[int, int]  # the start of a table, and an index into its rows


class Conventions:
    """A document's decimal mark, date order, years, currencies and unit notes, each parsed on first use.

    A table column's own values take precedence over the rest of the document. A method returns a set, which
    is empty if no value is unambiguous, and has both options if the values conflict.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.columns = ColumnIndex(text)

    def get_decimal_marks(self, offset: int) -> set[str]:
        """Return the possible decimal marks of the numeral at `offset`."""
        column = self._find_column(offset)
        if column and (marks := self._column_marks.get(column)):
            return marks
        if self._document_marks == {"."} and _EURO_AMOUNT.match(self._normalized_text, offset):
            # An English text may quote a price in its continental form.
            return {"."} if self._has_euro_amount_with_point else {".", ","}
        return self._document_marks

    def get_date_orders(self, offset: int, separator: str) -> set[DateOrder]:
        """Return the possible orders of the date at `offset`, whose parts `separator` joins."""
        votes = self._date_votes
        scopes: list[Column | str | None] = [self._find_column(offset), separator]
        if separator != ".":  # Dots imply the day first, whatever other dates do.
            scopes.append("")
        return next((votes[scope] for scope in scopes if scope in votes), set())

    def get_quoted_decimal_marks(self, numeral: str) -> set[str]:
        """Return the possible decimal marks of a `numeral` such as "1.250", if the document contains it."""
        return self._quoted_marks.get(numeral, set())

    def get_quoted_date_orders(self, date_text: str) -> set[DateOrder]:
        """Return the possible orders of a `date_text` such as "04/05/2026", if the document contains it."""
        return self._quoted_orders.get(date_text, set())

    @cached_property
    def years(self) -> set[int]:
        """The years that a date without one may have."""
        return find_years(self._normalized_text)

    @cached_property
    def currencies(self) -> dict[str, Ranges]:
        """The codes, symbols and names of each currency, by ISO 4217 code."""
        return group_by_value(find_currencies(self.text))

    @cached_property
    def unit_notes(self) -> UnitNoteIndex:
        return UnitNoteIndex(self.text, self.columns)

    def _find_column(self, offset: int) -> Column | None:
        cell = self.columns.find_cell(offset)
        return (cell.table_start, cell.column) if cell else None

    @cached_property
    def _normalized_text(self) -> str:
        return normalize_digits(self.text)

    @cached_property
    def _mark_votes(self) -> list[tuple[int, str, bool]]:
        """The offset and decimal mark of each unambiguous numeral, and whether it is certainly a number."""
        matches = _NUMERAL.finditer(self._normalized_text)
        return [(match.start(), *vote) for match in matches if (vote := _infer_decimal_mark(match))]

    @cached_property
    def _column_marks(self) -> dict[Column, set[str]]:
        marks: dict[Column, set[str]] = {}
        for offset, mark, _ in self._mark_votes:
            if column := self._find_column(offset):
                marks.setdefault(column, set()).add(mark)
        return marks

    @cached_property
    def _document_marks(self) -> set[str]:
        counts = Counter(mark for _, mark, _ in self._mark_votes)
        if marks := {mark for _, mark, is_certain in self._mark_votes if is_certain}:
            [(frequent_mark, count)] = counts.most_common(1)
            return marks | {frequent_mark} if count >= _MIN_WEAK_VOTE_COUNT else marks
        return {".", ","} if 0 < counts[","] < _MIN_WEAK_VOTE_COUNT else set(counts)

    @cached_property
    def _has_euro_amount_with_point(self) -> bool:
        return bool(_EURO_AMOUNT_WITH_POINT.search(self._normalized_text))

    @cached_property
    def _date_votes(self) -> dict[Column | str | None, set[DateOrder]]:
        """The orders of the unambiguous dates by column, by separator, and under "" for the document."""
        votes: dict[Column | str | None, set[DateOrder]] = {}
        for match in _NUMERIC_DATE.finditer(self._normalized_text):
            first, second = int(match[1]), int(match[3])
            if 0 < min(first, second) <= 12 < max(first, second) <= 31:
                order = DateOrder.DAY_FIRST if first > 12 else DateOrder.MONTH_FIRST
                for scope in (self._find_column(match.start()) or "", match[2], ""):
                    votes.setdefault(scope, set()).add(order)
        return votes

    @cached_property
    def _quoted_marks(self) -> dict[str, set[str]]:
        return self._index_options(_AMBIGUOUS_NUMERAL, lambda match: self.get_decimal_marks(match.start()))

    @cached_property
    def _quoted_orders(self) -> dict[str, set[DateOrder]]:
        return self._index_options(_NUMERIC_DATE, lambda match: self.get_date_orders(match.start(), match[2]))

    def _index_options(
        self, pattern: re.Pattern[str], get_options: Callable[[re.Match[str]], set[T]]
    ) -> dict[str, set[T]]:
        options: dict[str, set[T]] = {}
        for match in pattern.finditer(self._normalized_text):
            options.setdefault(match[0], set()).update(get_options(match))
        return options


def _infer_decimal_mark(match: re.Match[str]) -> tuple[str, bool] | None:
    """Return the only possible decimal mark of a numeral, and whether it is certainly one number."""
    numeral, text = match[0], match.string
    if _AMBIGUOUS_NUMERAL.fullmatch(numeral):
        return None
    if "," in numeral and is_field_separator(text, text.index(",", match.start())):
        return None
    if ungrouped_match := _UNGROUPED_NUMERAL.fullmatch(numeral):
        is_certain = numeral[-3:-2] == "," or _has_unit(text, *match.span())
        # With three or more digits after it, a comma more often separates two numbers: 2025,2026.
        return (ungrouped_match[1], is_certain) if is_certain or "," not in numeral[:-3] else None
    for mark, pattern in _GROUPED_NUMERALS.items():
        if pattern.fullmatch(numeral):
            return mark, True
    return None


def _has_unit(text: str, start: int, end: int) -> bool:
    """Return whether a unit follows the numeral from `start` to `end`, or a currency precedes it."""
    return bool(_UNIT_AFTER.match(text, end) or _CURRENCY_BEFORE.search(text, max(start - 5, 0), start))
