"""The conversions from a cell's text to a field's value."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any, NamedTuple

from ...schema.scalars import parse_json_number
from ...text.dates import DateOrder, parse_date
from ...text.numbers import parse_numeral
from ...text.placeholders import is_placeholder

AMOUNT = re.compile(r"(?P<prefix>\D{0,6}?)(?P<numeral>\d(?:[\d.,'’\s]{0,22}\d)?)(?P<suffix>\D{0,6})")
_NEGATIVE_AFFIXES = re.compile(r"\(.*\)|[-−–]")
_DECIMAL_EXPONENTS = (0, -2, 2, 3, 6, 9)
_BOOLEANS = {"true": "true", "yes": "true", "false": "false", "no": "false"}
_MAX_DATE_LENGTH = 40
_TIME = re.compile(
    r"(?:(?P<date>.{6,40}?),? )?(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))? ?(?P<period>[AP]M)?",
    re.IGNORECASE,
)
# As in "Austin, TX", "A12 - Bolt" and "Lyon (FR)". A space alone is no proof: names divide by their meaning.
_PART_SEPARATORS = [
    re.compile(pattern) for pattern in (", ", "; ", ": ", " [-–—] ", " ?/ ?", r" \((?=.*\)$)|\)$")
]


class EncodedValue(NamedTuple):
    """A value other than a string or number, as JSON. Unlike Python's `True`, it never equals 1."""

    json_text: str


Value = str | Decimal | EncodedValue
Conversion = Callable[[str], Value | None]
"""Returns None for a cell that it can't convert."""

ABSENT = EncodedValue("")


def is_blank(cell: str) -> bool:
    """Return whether `cell` is empty, a dash, a ditto mark or a placeholder such as "n/a"."""
    return not any(map(str.isalnum, cell)) or is_placeholder(cell)


def encode_value(json_value: Any, *, is_decimal: bool) -> Value:
    """Return a hashable form of `json_value` that is equal for equal numbers."""
    if type(json_value) in (int, float) or (is_decimal and type(json_value) is str):
        try:
            return Decimal(str(json_value))
        except InvalidOperation:
            return str(json_value)
    return json_value if type(json_value) is str else EncodedValue(json.dumps(json_value, sort_keys=True))


def decode_value(value: Value) -> Any:
    """Return `value` as a parsed reply would have it, before coercion."""
    if isinstance(value, Decimal):
        numeral = f"{value:f}"
        return parse_json_number(numeral) if "." in numeral else int(numeral)
    return value if isinstance(value, str) else json.loads(value.json_text)


@dataclass(frozen=True)
class Constant:
    value: Value

    def __call__(self, cell: str) -> Value:
        return self.value


@dataclass(frozen=True)
class NumberConversion:
    """Parses an amount, which parentheses or a minus make negative, and scales it."""

    decimal_mark: str
    sign: int
    exponent: int

    @property
    def is_scaled(self) -> bool:
        return self.sign < 0 or self.exponent != 0

    def __call__(self, cell: str) -> Decimal | None:
        match = AMOUNT.fullmatch(cell)
        numbers = parse_numeral(" ".join(match["numeral"].split())) if match else []
        if not match or not numbers:
            return None
        number = numbers[0] if self.decimal_mark == "." else numbers[-1]
        sign = -self.sign if _NEGATIVE_AFFIXES.search(match["prefix"] + match["suffix"]) else self.sign
        return sign * number.scaleb(self.exponent)


def convert_date(order: DateOrder, cell: str, *, is_1900s: bool = False) -> str | None:
    """Return the ISO date in `cell`. A year of two digits is after 1999, unless `is_1900s`."""
    dates = parse_date(cell, [order]) if len(cell) <= _MAX_DATE_LENGTH else set()
    if len({parts[1:] for parts in dates}) != 1:
        return None
    try:
        return date(*(min(dates) if is_1900s else max(dates))).isoformat()
    except ValueError:
        return None


def _convert_time(order: DateOrder, cell: str) -> str | None:
    """Return the ISO form of a time, or of a date and a time."""
    match = _TIME.fullmatch(cell)
    if not match:
        return None
    hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
    if match["period"]:
        hour = hour % 12 + (12 if match["period"].lower() == "pm" else 0)
    try:
        iso_time = time(hour, minute, second).isoformat()
    except ValueError:
        return None
    if not match["date"]:
        return iso_time
    iso_date = convert_date(order, match["date"])
    return iso_date and f"{iso_date}T{iso_time}"


def _convert_iso_value(value_type: type[date], cell: str) -> str | None:
    try:
        return value_type.fromisoformat(cell).isoformat()
    except ValueError:
        return None


def _convert_boolean(cell: str) -> EncodedValue | None:
    json_text = _BOOLEANS.get(cell.lower())
    return EncodedValue(json_text) if json_text else None


def _copy_text(cell: str) -> str:
    return cell.replace("\\|", "|")


def _copy_part(separator: re.Pattern[str], index: int, cell: str) -> str | None:
    """Return the part at `index`, if `separator` divides `cell` into exactly two."""
    parts = list(filter(None, separator.split(_copy_text(cell))))
    return parts[index] if len(parts) == 2 else None


def _split_items(separator: str, cell: str) -> Value:
    return encode_value([item.strip() for item in _copy_text(cell).split(separator)], is_decimal=False)


TEXT_CONVERSIONS: list[Conversion] = [
    _copy_text,
    lambda cell: _copy_text(cell).lower(),
    lambda cell: _copy_text(cell).upper(),
    *(partial(_copy_part, separator, index) for separator in _PART_SEPARATORS for index in (0, 1)),
    *(partial(_split_items, separator) for separator in (";", ", ")),
    *(partial(convert_date, order, is_1900s=flag) for order in DateOrder for flag in (False, True)),
    *(partial(_convert_time, order) for order in DateOrder),
    *(partial(_convert_iso_value, value_type) for value_type in (date, datetime)),
    _convert_boolean,
]
NUMBER_CONVERSIONS: list[Conversion] = [
    NumberConversion(mark, sign, exponent)
    for mark in ".,"
    for sign in (1, -1)
    for exponent in _DECIMAL_EXPONENTS
]
