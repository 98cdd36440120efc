"""Coercion of scalars that have exactly one possible value, and JSON numbers that keep their digits."""

import math
import re
from datetime import date
from decimal import Decimal
from typing import Any

from ..text.conventions import Conventions
from ..text.dates import parse_date
from ..text.normalization import normalize_digits, normalize_width
from ..text.number_boundaries import CURRENCY_SYMBOLS
from ..text.numbers import parse_numeral
from .compiled import CompiledSchema, fold_name

_MAX_NUMBER_LENGTH = 400
_NUMBER_PADDING = CURRENCY_SYMBOLS.replace("¢", "") + " "  # "50¢" may mean 50 or 0.5.
_FLOAT_SYNTAX = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class FloatLiteral(float):
    """A JSON number with its source `text`. `Schema.mend` reads the text, and returns plain floats."""

    text: str

    @property
    def is_rounded(self) -> bool:
        """Whether the float is finite and nonzero, and its shortest form has another value than `text`."""
        return bool(self) and math.isfinite(self) and Decimal(repr(self)) != Decimal(self.text)


def parse_json_number(text: str) -> FloatLiteral:
    """Return a `FloatLiteral`. As a `parse_float` hook, it keeps 12.50 for a decimal or string field."""
    number = FloatLiteral(text)
    number.text = text
    return number


def parse_json_float(text: str) -> float:
    """Return a float, which keeps `text` as a `FloatLiteral` where its `repr` differs, as for 19.90."""
    number = float(text)
    return number if repr(number) == text else parse_json_number(text)


def decimal_to_json(number: Decimal) -> int | float | str:
    """Return `number` as an int or float if that is exact, and otherwise as a string."""
    if not number.is_finite():
        return str(number)
    if number.as_tuple().exponent == 0:
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else str(number)


def coerce_scalar(schema: CompiledSchema, value: Any, conventions: Conventions | None) -> Any:
    """Return `value` in the scalar type of `schema`, or unchanged if it has no single value in that type."""
    if schema.json_type == "string":
        if schema.time_format:
            return _coerce_date(schema, value, conventions)
        return _coerce_string(schema, value)
    if schema.json_type == "boolean":
        return _BOOLEANS.get(str(value).strip().lower(), value) if isinstance(value, str | int) else value
    if schema.json_type in ("null", "any") or (isinstance(value, str) and schema.is_preprocessed):
        return value
    if schema.json_type == "integer":
        return _coerce_integer(value, conventions)
    return _coerce_float_or_decimal(schema, value, conventions)


def _coerce_string(schema: CompiledSchema, value: Any) -> Any:
    # A float without its literal is not converted, because it may have lost trailing zeros.
    if isinstance(value, FloatLiteral):
        value = value.text
    elif type(value) is int and value.bit_length() < 4096:
        value = str(value)
    if schema.choices is not None and isinstance(value, str) and value not in schema.choices:
        return schema.folded_choices.get(fold_name(value)) or value
    return value


def _coerce_date(schema: CompiledSchema, value: Any, conventions: Conventions | None) -> Any:
    """Return the ISO form of a date string, or `value` if it is incomplete or ambiguous."""
    if schema.time_format != "date" or schema.is_preprocessed or not isinstance(value, str):
        return value
    if len(value) == 10 and value[4] == value[7] == "-":
        return value
    dates = parse_date(value, conventions.get_quoted_date_orders(value.strip()) if conventions else ())
    if len(dates) != 1:
        return value
    year, month, day = dates.pop()
    try:
        return date(year, month, day).isoformat() if year >= 1000 else value  # 115年 omits its era.
    except ValueError:
        return value


def _coerce_integer(value: Any, conventions: Conventions | None) -> Any:
    if type(value) is float:
        # From 2**53 on, a float has already lost digits.
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    number = _to_decimal(value, conventions, is_integer=True)
    return int(number) if number is not None and number == number.to_integral_value() else value


def _coerce_float_or_decimal(schema: CompiledSchema, value: Any, conventions: Conventions | None) -> Any:
    number = _to_decimal(value, conventions, is_integer=False)
    if number is None:
        return value
    json_value = decimal_to_json(number)
    if schema.is_decimal:
        # str() would write 0.00000010 as 1.0E-7.
        text = f"{number:f}" if number.adjusted() < 0 else str(number)
        return json_value if str(json_value) == text else text
    if not isinstance(json_value, str):
        return json_value
    return parse_json_number(json_value) if schema.keeps_digits else value


def _to_decimal(value: Any, conventions: Conventions | None, *, is_integer: bool) -> Decimal | None:
    """Return the number that a string or `FloatLiteral` denotes, unless its exponent is extreme."""
    number = None
    if isinstance(value, FloatLiteral):
        number = Decimal(value.text)
    elif isinstance(value, str):
        number = coerce_number(value, conventions, is_integer=is_integer)
    return None if number is None or abs(number.adjusted()) > _MAX_NUMBER_LENGTH else number


def coerce_number(
    text: str, conventions: Conventions | None = None, *, is_integer: bool = False
) -> Decimal | None:
    """Return the number that `text` denotes, or None if it is not a number or is ambiguous."""
    if len(text) > _MAX_NUMBER_LENGTH:
        return None
    text = normalize_digits(normalize_width(text)).replace("−", "-").strip(_NUMBER_PADDING)
    sign = text[0] if text.startswith(("+", "-")) else ""
    numeral = text.removeprefix(sign).strip(_NUMBER_PADDING)
    values = parse_numeral(numeral)
    if not values:
        return Decimal(sign + numeral) if _FLOAT_SYNTAX.fullmatch(numeral) else None
    number = values[0]
    if len(values) > 1:
        marks = conventions.get_quoted_decimal_marks(numeral) if conventions else set()
        if marks == {","}:
            number = values[1]
        elif marks != {"."} and ("," in numeral) != is_integer:
            return None  # "1,234" is accepted only as an integer, and "1.234" only as a float.
    return number.copy_negate() if sign == "-" else number
