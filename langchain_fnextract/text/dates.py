"""The parser for dates and years. An ambiguous date gives one match for each value."""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto

from . import Match
from .normalization import CharacterTable, normalize_digits, normalize_text
from .number_boundaries import CURRENCY, UNIT
from .number_words import ORDINALS, parse_cjk_number

DateParts = tuple[int, int, int]  # year, month and day; 0 for a part that the text omits

_YEAR_CANDIDATE = re.compile(r"(?<!\d)(?<!\d[.,])[12]\d{3}(?!\d|[.,]\d)")
_AMOUNT_BEFORE = re.compile(
    rf"(?:{CURRENCY}|#|\b(?i:qty|quantity|count|total|amount|price|units|no|nr|number|room|suite|box|order"
    r"|invoice|tel|phone|ext)\b)[.:]? ?$"
)
_AMOUNT_AFTER = re.compile(rf" ?(?:%|{CURRENCY}(?! ?\d)|(?!in\b|am\b|[a-zA-Z]\b){UNIT})")
_YEAR_CUE_BEFORE = re.compile(
    r"(?:©|FY|\b(?i:in|en|em|im|nel|since|until|during|year|fiscal|copyright|spring|summer|autumn|fall|winter"
    r"|early|mid|late|seit|jahr|depuis|année|año|anno|ano|jaar|[qh]\d))[: -]{0,2}$"
)
_YEAR_CUE_AFTER = re.compile(r" ?(?:[年년]|г\.|год|r\.|rok)")
_DETERMINER_BEFORE = re.compile(r"\b(?i:the|our|its|their|of|for|from|by|to|and|de|del|pour|für|voor) $")
_LOWERCASE_WORD_BEFORE = re.compile(r"(?<!\w)[a-zà-ÿа-я]\w* $")
_WORD_AFTER = re.compile(r" ?([^\W\d_]+)")
_PLURAL_NOUN = re.compile(r"(?!(?:is|as|was|has)$)[a-z]+s|people")
_MAX_CUE_LENGTH = 30


class DateOrder(Enum):
    DAY_FIRST = auto()
    MONTH_FIRST = auto()


# Returns the possible orders of the numeric date at an offset, given its separator.
OrderLookup = Callable[[int, str], set[DateOrder]]

_MONTH_NAMES = (
    "january jan januar jänner janvier janv enero ene gennaio gen janeiro januari января stycznia",
    "february feb februar février févr fév fevrier febrero febbraio fevereiro fev februari февраля lutego",
    "march mar märz maerz mär mrz mars marzo março maart mrt марта marca",
    "april apr avril avr abril abr aprile апреля kwietnia",
    "may mai mayo maggio mag maio mei maj мая maja",
    "june jun juni juin junio giugno giu junho июня czerwca",
    "july jul juli juillet juil julio luglio lug julho июля lipca",
    "august aug août aout agosto ago augustus augusti августа sierpnia",
    "september sep sept septembre septiembre setiembre settembre setembro сентября września",
    "october oct oktober okt octobre octubre ottobre ott outubro октября października",
    "november nov novembre noviembre novembro ноября listopada",
    "december dec dezember dez décembre déc decembre diciembre dic dicembre dezembro декабря grudnia",
)
_MONTHS = {
    normalize_text(name): month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()
}
_MONTH_WORDS = frozenset(" ".join(_MONTH_NAMES).split())
_NON_LETTERS_TO_SPACES = CharacterTable(lambda char: char if char.isalpha() else " ")
_WORD = re.compile(r"(?:[^\W\d_]|[\u0300-\u036f]){3,}")
_DAY = (
    rf"(\d\d?(?!\d)|(?:twenty[ -]|thirty[ -])?(?:{'|'.join(ORDINALS)})\b|premier|primero)"
    r"(?:st|nd|rd|th|er|º|°|\.º)?"
)
_RANGE_SEPARATOR = r"\.?\s?(?:[-–—]|to|and|bis|au|al|&)\s?"
_YEAR = (
    r"(?:(?:\.?,?\s{0,3}(?:(?:del?|of)\s)?|[-/])(\d{4})"
    r"|(?:[-/]|\.?\s['’]|\.?\s(?!\d\d [^\W\d]))?(\d\d)(?![.:,]\d|\s?[ap]\.?m\b))(?!\d|:\d)"
)
_DAY_BEFORE = re.compile(
    rf"(?<![\w:/])(?<!\d\.)(?:{_DAY}{_RANGE_SEPARATOR})?{_DAY}(?:\.?\s{{0,3}}(?:(?:de|of|day of)\s+)?|[-/])$",
    re.IGNORECASE,
)
_DAY_AFTER = re.compile(
    rf"(?:\.?\s{{0,3}}(?:the\s)?|[-/]){_DAY}(?:{_RANGE_SEPARATOR}{_DAY})?(?![^\W\d]|:\d)", re.IGNORECASE
)
_YEAR_AFTER = re.compile(_YEAR, re.IGNORECASE)
_YEAR_BEFORE = re.compile(r"(?<!\d)(\d{4})[-/ ]$")
_NUMERIC_DATE = re.compile(
    r"(?<![\dA-Za-z])(?<!\d[./-])"
    r"(?:(\d{4}|\d\d?)([./-]|\. )(\d\d?)\2(\d{4}|\d\d?)|((?:19|20)\d\d)(\d\d)(\d\d))"
    r"(?!\d|(?(2)\2|[./-])\d(?!\d?[./]\d))"
)
_NUMERIC_RANGE_END = re.compile(
    r"(?:(?<=[./]\d{4}-)|(?<=\d{4}-\d\d-\d\d/))(\d{4}|\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?!\d)"
)
_CJK_DIGIT = "[〇零一二三四五六七八九十]"
_CJK_DATE = re.compile(
    rf"(?:(令和|平成|昭和|民國|民国)?(\d{{1,4}}|{_CJK_DIGIT}{{1,4}}|元)\s?[年년]\s?)?"
    rf"(?<!\d)(\d\d?|{_CJK_DIGIT}{{1,2}})\s?[月월]"
    rf"(?:\s?(\d\d?|{_CJK_DIGIT}{{1,3}})\s?[日일号號])?"
)
_ERA_OFFSETS = {"令和": 2018, "平成": 1988, "昭和": 1925, "民國": 1911, "民国": 1911}
_DAY_WORDS = ORDINALS | {"twenty": 20, "thirty": 30, "premier": 1, "primero": 1}
_DATE_SUFFIX = re.compile(r"(?:\.| ?[T ]00:00(?::00)?Z?)$", re.IGNORECASE)
_DATE_SEPARATOR = re.compile(r"(?<=\d) ?[-/.] ?(?=\d)|[.,]+-")
_UNMARKED_CJK_DAY = re.compile(r"[月월] ?\d\d?$")


def find_dates(text: str, get_orders: OrderLookup = lambda *_: set()) -> Iterator[Match[DateParts]]:
    """Yield each date in `text`. The parts are not validated: month 25 is possible, and equals no date."""
    text = normalize_digits(text)
    for pattern in (_NUMERIC_DATE, _NUMERIC_RANGE_END):
        for match in pattern.finditer(text):
            for parts in _parse_numeric_date(match, get_orders):
                yield parts, *match.span()
    months = {word: _MONTHS.get(normalize_text(word)) for word in set(_WORD.findall(text))}
    if any(months.values()):
        for word in _WORD.finditer(text):
            if month := months[word[0]]:
                yield from _parse_named_date(text, month, *word.span())
    if not text.isascii():
        yield from _find_cjk_dates(text)


def has_month_name(text: str) -> bool:
    """Return whether `text` may have a month's name. This is much faster than `find_dates`."""
    words = text.lower().translate(_NON_LETTERS_TO_SPACES).split()
    return not _MONTH_WORDS.isdisjoint(words) or "月" in text or "월" in text


def parse_date(text: str, orders: Iterable[DateOrder] = ()) -> set[DateParts]:
    """Return every date that the entire `text` can denote in one of `orders`, by default in any."""
    text = _DATE_SUFFIX.sub("", normalize_digits(text).strip())
    if text.isdecimal():  # 20260309 may be an identifier or a timestamp.
        return set()
    text = _DATE_SEPARATOR.sub("-", text)  # With hyphens, `find_dates` assumes no order.
    text = _UNMARKED_CJK_DAY.sub(r"\g<0>日", text)
    matches = find_dates(text, lambda *_: set(orders))
    dates = {parts for parts, start, end in matches if end - start == len(text) and parts[1] <= 12}
    if "listopada" in text.lower():  # November in Polish, but October in Croatian
        dates |= {(year, 10, day) for year, _, day in dates}
    return dates


def _expand_year(digits: str) -> list[int]:
    """Return the possible years: a two-digit year has one in each of two centuries."""
    return [int(digits)] if len(digits) > 2 else [1900 + int(digits), 2000 + int(digits)]


def _parse_numeric_date(match: re.Match[str], get_orders: OrderLookup) -> set[DateParts]:
    first, separator, second, third = match.group(1, 2, 3, 4)
    if not separator:  # 20260309
        return {(int(match[5]), int(match[6]), int(match[7]))}
    if len(first) == 4:
        return {(int(first), int(second), int(third))}
    if len(third) == 1:
        return set()
    orders = set(DateOrder)  # If one order is invalid, it equals no date.
    if max(int(first), int(second)) <= 12 and int(first) != int(second):
        default_orders = orders if separator in "/-" else {DateOrder.DAY_FIRST}
        orders = get_orders(match.start(), separator.strip()) or default_orders
    month_days = {
        DateOrder.DAY_FIRST: (int(second), int(first)),
        DateOrder.MONTH_FIRST: (int(first), int(second)),
    }
    return {(year, *month_days[order]) for year in _expand_year(third) for order in orders}


def _parse_named_date(text: str, month: int, start: int, end: int) -> list[Match[DateParts]]:
    """Return the dates that the month name from `start` to `end` forms with an adjacent day and year."""
    day_before = _DAY_BEFORE.search(text, max(start - 40, 0), start)
    day_after = _DAY_AFTER.match(text, end)
    year_after_day = _YEAR_AFTER.match(text, day_after.end()) if day_after else None
    year = _YEAR_AFTER.match(text, end)
    if day_after and year_after_day and (year_after_day[1] or not day_before):  # March 9, 2026
        return _build_matches(year_after_day, month, day_after, start, year_after_day.end())
    if day_before and year:  # 9 March 2026
        return _build_matches(year, month, day_before, day_before.start(), year.end())
    if day_after and (year_before := _YEAR_BEFORE.search(text, max(start - 5, 0), start)):  # 2026-Mar-09
        parts = int(year_before[1]), month, _parse_day(day_after[1])
        return [(parts, year_before.start(), day_after.end())]
    if day_before:
        return _build_matches(None, month, day_before, day_before.start(), end)
    if day_after:
        return _build_matches(None, month, day_after, start, day_after.end())
    if year and year[1]:
        return [((int(year[1]), month, 0), start, year.end())]
    return []


def _build_matches(
    year_match: re.Match[str] | None, month: int, day_match: re.Match[str], start: int, end: int
) -> list[Match[DateParts]]:
    """Return a match for each possible year, and for both ends of a range such as 3–5 March."""
    years = _expand_year(year_match[1] or year_match[2]) if year_match else [0]
    return [
        ((year, month, _parse_day(day)), start, end) for year in years for day in day_match.groups() if day
    ]


def _parse_day(day: str) -> int:
    if day.isdecimal():
        return int(day)
    return sum(_DAY_WORDS.get(word, 0) for word in re.split("[ -]", day.lower()))


def _find_cjk_dates(text: str) -> Iterator[Match[DateParts]]:
    for match in _CJK_DATE.finditer(text):
        era, year_text, month, day = match.groups("")
        year = 1 if year_text == "元" else int(parse_cjk_number(year_text))
        years = _expand_year(str(year)) if year_text else [0]
        if era:
            years = [_ERA_OFFSETS[era] + year]
        for year in years:
            yield (year, int(parse_cjk_number(month)), int(parse_cjk_number(day))), *match.span()


def find_years(text: str) -> set[int]:
    """Return the years of the dates in `text`, and each number that its neighbouring words mark as one."""
    years = {year for (year, month, _), _, _ in find_dates(text) if year and month <= 12}
    for match in _YEAR_CANDIDATE.finditer(text):
        if int(match[0]) not in years and _is_year(text, *match.span()):
            years.add(int(match[0]))
    return years


def _is_year(text: str, start: int, end: int) -> bool:
    window = max(start - _MAX_CUE_LENGTH, 0), start
    if _AMOUNT_BEFORE.search(text, *window) or _AMOUNT_AFTER.match(text, end):
        return False
    if _YEAR_CUE_BEFORE.search(text, *window) or _YEAR_CUE_AFTER.match(text, end):
        return True
    next_word = _WORD_AFTER.match(text, end)
    if _DETERMINER_BEFORE.search(text, *window):  # "the 2026 season", but not "for 2000 units"
        return not (next_word and _PLURAL_NOUN.fullmatch(next_word[1]))
    # What remains is a year only in a title, such as "Schedule 2026" or "2026 Annual Report".
    return not _LOWERCASE_WORD_BEFORE.search(text, *window) and (not next_word or next_word[1][0].isupper())
