"""The parser for times of day. An ambiguous time gives one match for each value."""

import re
from collections.abc import Iterator
from itertools import product

from . import Match
from .normalization import normalize_digits
from .number_words import CARDINALS

# The hour, minute and second, and the offset from UTC in minutes, or None if the text gives no time zone.
TimeParts = tuple[int, int, int, int | None]

_PERIOD_WORDS = {
    "am": "in the morning|this morning|morgens|vormittags|du matin|de la mañana|del mattino|di mattina"
    "|da manhã|['’]s ochtends|['’]s morgens|rano|утра",
    "pm": "in the (?:afternoon|evening)|this (?:afternoon|evening)|abends|nachmittags|am (?:abend|nachmittag)"
    "|du soir|de l['’]après-midi|de la tarde|di sera|del pomeriggio|da tarde|['’]s avonds|['’]s middags"
    "|wieczorem|po południu|вечера",
    "night": "at night|tonight|nachts|de la noche|di notte|da noite|w nocy|ночи",
}
_PERIOD = "(?i:{})\\b".format("|".join(_PERIOD_WORDS.values()))
_NAMED_PERIOD = "(?:{})\\b".format("|".join(f"(?P<{name}>{words})" for name, words in _PERIOD_WORDS.items()))
_PERIOD_AFTER = re.compile(rf"\s{_NAMED_PERIOD}", re.IGNORECASE)
_PERIOD_BEFORE = re.compile(rf"\b{_NAMED_PERIOD},? (?:at|um|om|o) $", re.IGNORECASE)
_HOUR_WORDS = [word for word, number in CARDINALS.items() if 1 <= number <= 12]
_MINUTE_OFFSETS = {"half past": 30, "quarter past": 15, "quarter to": -15}
_TIME = re.compile(
    r"(?:(?P<period>午前|午後|上午|下午|晚上|傍晚|早上|夕方|오전|오후|저녁|아침)\s?"
    rf"|\b(?P<relative>(?i:{'|'.join(_MINUTE_OFFSETS)})) )?"
    r"(?<![\d:.])(?<![A-SU-Za-z])(?<!:\d\d[+])(?<!:\d\d:\d\d-)(?<!T\d\d:\d\d-)"
    rf"(?P<hour>\d\d?|{'|'.join(_HOUR_WORDS)})(?:"
    r":(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?(?!\d|:\d)"
    rf"|(?:\.(?P<dotted_minute>\d\d))?(?=\s?(?i:[ap]\.?m\b|uhr\b|o['’]clock)|\s{_PERIOD})"
    r"|\s?h\s?(?P<french_minute>\d\d)\b|(?<=\d\d)h\b"
    rf"|\s?(?:h|heures?|uur|час(?:а|ов)?)(?=\s{_PERIOD})"
    r"|\s?[時时点點시](?![間间간])(?:\s?(?P<cjk_minute>\d\d?)\s?[分분]|\s?(?P<half_hour>[半반]))?"
    r"|(?(relative)\b|(?!))"
    r")(?:\s?(?i:(?P<meridiem>[ap])(?:\.m\.|\.?m\b)(?! abend| nachmittag)|uhr\b|(?P<oclock>o['’]clock)))?"
)
_NAMED_TIME = re.compile(r"\b(?:(noon|midday|midi)|midnight|minuit|mitternacht|medianoche)\b", re.IGNORECASE)
_RANGE_END = re.compile(r"\s?(?:[-–]|to)\s?\d\d?(?::\d\d)?")
_PM_AFTER = re.compile(rf"\s?(?:p\.?m|{_PERIOD_WORDS['pm']})\b", re.IGNORECASE)
_PM_MARKERS = ("p", "pm", "午後", "下午", "晚上", "傍晚", "夕方", "오후", "저녁")

# Offsets in hours. Some abbreviations name several zones.
_ZONE_NAMES = {
    0: "Z UTC GMT WET",
    1: "CET MEZ BST WEST IST",
    2: "CEST MESZ EET SAST IST",
    3: "EEST MSK",
    5.5: "IST",
    8: "CST HKT SGT AWST",
    9: "JST KST",
    10: "AEST",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
    -3: "BRT",
    -4: "EDT",
    -5: "EST CDT",
    -6: "CST MDT",
    -7: "MST PDT",
    -8: "PST",
    -10: "HST",
}
_ZONE = re.compile(
    # A minus sign starts an offset only in a timestamp. Elsewhere it starts a range, as in 09:00-11:00.
    r"(?: ?\(?(?:UTC|GMT) ?| ?(?=\+\d\d)|(?<=:\d\d:\d\d) ?|(?<=T\d\d:\d\d)|(?<=\.\d{3})|(?<=\.\d{6}))"
    r"(?P<sign>[-+−])(?P<hours>1[0-4]|0?\d)(?::?(?P<minutes>[0-5]\d))?(?![\d:])"
    rf"|(?: \(?)?(?P<name>{'|'.join(' '.join(_ZONE_NAMES.values()).split())})\b"
)


def find_times(text: str) -> Iterator[Match[TimeParts]]:
    """Yield each time of day in `text`. A match includes the time zone, and words such as "at night"."""
    text = normalize_digits(text)
    for match in _TIME.finditer(text):
        period = _PERIOD_AFTER.match(text, match.end())
        utc_offsets, end = _parse_zone(text, (period or match).end())
        period = period or _PERIOD_BEFORE.search(text, max(match.start() - 25, 0), match.start())
        minute, second = _parse_minute(match), int(match["second"] or 0)
        hours = _parse_hours(match, period.lastgroup if period else None)
        for hour, utc_offset in product(hours, utc_offsets):
            hour_and_minute = ((hour - 1) % 24, minute + 60) if minute < 0 else (hour, minute)
            yield (*hour_and_minute, second, utc_offset), match.start(), end
    yield from _find_named_times(text)


def _parse_minute(match: re.Match[str]) -> int:
    """Return the minutes after the hour of a `_TIME` match, which are negative for "quarter to"."""
    if match["relative"]:
        return _MINUTE_OFFSETS[match["relative"].lower()]
    if match["half_hour"]:
        return 30
    return int(next(filter(None, match.group("minute", "dotted_minute", "french_minute", "cjk_minute")), 0))


def _parse_hours(match: re.Match[str], period: str | None) -> list[int]:
    """Return the possible hours of a `_TIME` match, from 0 to 23. `period` is a key of `_PERIOD_WORDS`."""
    hour = int(match["hour"]) if match["hour"].isdecimal() else CARDINALS[match["hour"]]
    marker = (match["meridiem"] or match["period"] or period or "").lower()
    if marker and hour <= 12:
        is_pm = marker in _PM_MARKERS or (marker == "night" and hour % 12 >= 5)
        return [hour % 12 + 12 * is_pm]
    if hour < 12 and _may_be_pm(match):
        return [hour, hour + 12]
    return [0 if hour == 24 else hour]


def _may_be_pm(match: re.Match[str]) -> bool:
    """Return whether an unmarked time is on the 12-hour clock, as in "7 o'clock" or "7:30-9 pm"."""
    if match["oclock"] or match["relative"]:
        return True
    range_end = _RANGE_END.match(match.string, match.end())
    return bool(range_end and _PM_AFTER.match(match.string, range_end.end()))


def _parse_zone(text: str, start: int) -> tuple[list[int | None], int]:
    """Return the possible UTC offsets of the time zone at `start`, or `[None]`, and the zone's end."""
    zone = _ZONE.match(text, start)
    if not zone:
        return [None], start
    if name := zone["name"]:
        return [int(hours * 60) for hours, names in _ZONE_NAMES.items() if name in names.split()], zone.end()
    minutes = int(zone["hours"]) * 60 + int(zone["minutes"] or 0)
    return [minutes if zone["sign"] == "+" else -minutes], zone.end()


def _find_named_times(text: str) -> Iterator[Match[TimeParts]]:
    """Yield each mention of noon or midnight."""
    for match in _NAMED_TIME.finditer(text):
        utc_offsets, end = _parse_zone(text, match.end())
        for utc_offset in utc_offsets:
            yield (12 if match[1] else 0, 0, 0, utc_offset), match.start(), end
