"""Describes how a column's cells vary, so that a sample can have every variety."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from decimal import Decimal
from math import isqrt
from typing import NamedTuple

from ...text.conventions import Conventions
from ...text.dates import DateOrder
from .conversions import AMOUNT, NumberConversion, convert_date, is_blank

FREE_TEXT = "text"
WORD = re.compile(r"[^\W_]{2,}")

_MIN_CATEGORY_LIMIT = 12
_FREQUENT_CELL_COUNT = 2
_LETTER = re.compile(r"[^\W\d_]")
_DIGITS = re.compile(r"\d+")
_DIGIT_GROUPS = re.compile(r"([.,'’\s]0)\1+")
_SHORT_YEAR_DATE = re.compile(r"\d\d?([./-])\d\d?\1(?P<decade>\d)\d\b")
_LAST_DIGIT_GROUP = re.compile(r"[.,/-](\d+)\D*$")
_UNAMBIGUOUS_DATE = re.compile(r"(?=\d\d?[./-]\d\d?[./-])(?:\d\d?\D)?(?:1[3-9]|[23]\d)")
_LEADING_ZERO = re.compile(r"\D*0")
# A footnote reference, an unclosed parenthesis, or any one punctuation mark.
_MARK = re.compile(r"\[\^[^\]]+\]|\[\d+\]|\(\w\)|\*+|[⁰¹²³⁴-⁹]+|(?P<unclosed>\((?=[^)]*$))|[^\w\s]")


class CellProfile(NamedTuple):
    """What may make the model treat a cell unlike the others of its column."""

    shape: str
    """`FREE_TEXT`, a pattern such as `#$0,0.0`, or for a category or placeholder its text, as in `=Paid`."""
    traits: tuple[str, ...] = ()
    """Details such as punctuation, letter case and words that the schema mentions."""
    magnitude: Decimal | None = None
    """Orders the numbers or dates of one shape."""


def profile_column(
    cells: list[str], conventions: Conventions, keywords: Container[str]
) -> dict[str, CellProfile]:
    """Return the profile of each distinct cell. In a column with few of them, each is a category."""
    distinct_cells = Counter(cells)
    max_category_count = max(_MIN_CATEGORY_LIMIT, isqrt(len(cells)) // 3)
    if len(distinct_cells) <= max_category_count:
        return {cell: CellProfile(f"={cell}") for cell in distinct_cells}
    shapes = _compute_shapes(distinct_cells, max_category_count)
    outliers = _find_outliers(distinct_cells, max_category_count)
    profiles = {}
    for cell, shape in shapes.items():
        traits = _list_text_traits(cell) if shape == FREE_TEXT else _list_number_traits(cell)
        traits += [f"word {word}" for word in WORD.findall(cell.casefold()) if word in keywords]
        if shape == FREE_TEXT and cell in outliers:
            traits.append(f"={cell}")
        magnitude = _compute_magnitude(cell, shape, conventions)
        profiles[cell] = CellProfile(shape, tuple(dict.fromkeys(traits)), magnitude)
    return profiles


def _find_outliers(cell_counts: Counter[str], max_count: int) -> set[str]:
    """Return the few rare cells of a repetitive column, or the most frequent ones of a varied column.

    They may have a special meaning, as "Cancelled" has among cities, or "Withheld" among names.
    """
    rare_cells = {cell for cell, count in cell_counts.items() if count <= 2}
    if 2 * len(rare_cells) < len(cell_counts):
        return rare_cells if len(rare_cells) <= max_count else set()
    return {cell for cell, count in cell_counts.most_common(_FREQUENT_CELL_COUNT) if count > 1}


def _compute_shapes(cells: Iterable[str], max_unit_count: int) -> dict[str, str]:
    """Return the shape of each cell. Amounts with more than `max_unit_count` units are codes: free text."""
    shapes = {cell: _compute_shape(cell) for cell in cells}
    unit_shapes = {shape for shape in shapes.values() if shape[0] == "#" and _LETTER.search(shape)}
    if len(unit_shapes) <= max_unit_count:
        return shapes
    return {cell: FREE_TEXT if shape in unit_shapes else shape for cell, shape in shapes.items()}


def _compute_shape(cell: str) -> str:
    if is_blank(cell):
        return f"={cell}"
    if _LETTER.search(cell) and not AMOUNT.fullmatch(cell):
        return FREE_TEXT
    shape = "#" + _DIGIT_GROUPS.sub(r"\1", _DIGITS.sub("0", cell))
    if match := _SHORT_YEAR_DATE.match(cell):  # Each decade may be in either century.
        return f"{shape} {match['decade']}"
    return shape


def _list_text_traits(cell: str) -> list[str]:
    marks = [match.lastgroup or match[0] for match in _MARK.finditer(cell)]
    flags = {
        "digit": _DIGITS.search(cell),
        "uppercase": cell.isupper(),
        "lowercase": cell.islower(),
        "one word": " " not in cell,
        "non-ASCII": not cell.isascii(),
    }
    return marks + [name for name, is_set in flags.items() if is_set]


def _list_number_traits(cell: str) -> list[str]:
    traits = ["leading zero"] if _LEADING_ZERO.match(cell) else []
    if last_group := _LAST_DIGIT_GROUP.search(cell):
        traits.append(f"{len(last_group[1])} last digits")
    if _UNAMBIGUOUS_DATE.match(cell):
        traits.append("unambiguous day")
    return traits


def _compute_magnitude(cell: str, shape: str, conventions: Conventions) -> Decimal | None:
    if not _DIGITS.search(cell):
        return None
    if shape != FREE_TEXT and (match := AMOUNT.fullmatch(cell)):
        has_comma = conventions.get_quoted_decimal_marks(match["numeral"]) == {","}
        if (number := NumberConversion("," if has_comma else ".", 1, 0)(cell)) is not None:
            return number
    is_day_first = conventions.get_quoted_date_orders(cell) == {DateOrder.DAY_FIRST}
    iso_date = convert_date(DateOrder.DAY_FIRST if is_day_first else DateOrder.MONTH_FIRST, cell)
    if iso_date or shape != FREE_TEXT:  # The digits of an ISO date, a time or a timestamp are in order.
        return Decimal("".join(_DIGITS.findall(iso_date or cell)))
    return None
