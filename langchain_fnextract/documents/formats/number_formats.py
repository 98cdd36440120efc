"""Apply a spreadsheet's number formats: units, currencies, percentages, digit patterns and dates.

Unlike a spreadsheet, this rounds nothing and groups no digits, and it writes dates in ISO 8601.
"""

import datetime
import operator
import re
from dataclasses import dataclass
from functools import lru_cache

_TOKEN = re.compile(r'"[^"]*"?|\[[^\]]*\]|[\\_*].|general|e[+-]|am/pm|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[([<>=]{1,2})(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_PLACEHOLDERS = ("0", "#", "?", "general", "@")
_SECONDS_PER_DAY = 86_400
_MAX_TIME_DAYS = 366  # a larger value in a time format is a timestamp, and keeps its date


@dataclass(frozen=True)
class _Section:
    """One of a format's `;`-separated parts.

    `codes` is the lowercase text outside quotes. `digit_pattern` has a token for each placeholder and
    literal of an integer pattern, such as `000-0000`.
    """

    codes: str
    condition: tuple[str, float] | None
    prefix: str
    suffix: str = ""
    has_digits: bool = False
    digit_pattern: tuple[str, ...] = ()
    scale: float = 1


def format_stored_number(text: str, number_format: str, *, is_1904: bool = False) -> str:
    """Return the number that a file stores as `text` in `number_format`. Other text is returned as it is."""
    try:
        value = int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
    if number_format == "General":
        return _format_digits(value)
    sections = _parse_format(number_format)
    section = _select_section(sections, value)
    if not section.has_digits and re.search("[ymdhs]", section.codes):
        try:
            return _format_time(value, section.codes, is_1904)
        except (OverflowError, ValueError):
            return _format_digits(value)
    return _format_number(value, section, has_sign_literal=section is not sections[0])


def _format_digits(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.15g}"


def _format_number(value: float, section: _Section, *, has_sign_literal: bool) -> str:
    """Return `value` in `section`. With `has_sign_literal`, its dash or parentheses are the sign."""
    prefix, suffix = section.prefix, section.suffix
    if not section.has_digits:
        return _format_label(value, prefix)
    if value == 0 and has_sign_literal and re.search("[-–—]", prefix + suffix):  # an accounting format's dash
        return "0"
    digits = _format_digits(abs(value) if section.scale == 1 else abs(value) * section.scale)
    if section.digit_pattern and digits.isdecimal():
        digits = _fill_pattern(digits, section.digit_pattern)
    if value < 0 and has_sign_literal:
        prefix, suffix = _remove_sign(prefix, suffix)
    return ("-" if value < 0 else "") + f"{prefix}{digits}{suffix}".strip()


def _format_label(value: float, label: str) -> str:
    """Return a word such as "Yes", the digits for a dash or a blank zero, or "" for a hidden number."""
    if re.search(r"\w", label):
        return label.strip()
    return _format_digits(value) if label or value == 0 else ""


def _remove_sign(prefix: str, suffix: str) -> tuple[str, str]:
    if "(" in prefix:
        prefix, suffix = prefix.replace("(", "", 1), suffix.replace(")", "", 1)
    return re.sub("[-−]", "", prefix, count=1), suffix.removesuffix("-")


def _fill_pattern(digits: str, pattern: tuple[str, ...]) -> str:
    remaining_digits, fragments = list(digits), []
    for token in reversed(pattern):
        if token not in _PLACEHOLDERS:
            fragments.append(_get_literal(token))
        elif remaining_digits or token == "0":
            fragments.append(remaining_digits.pop() if remaining_digits else "0")
    return "".join(remaining_digits + fragments[::-1])


def _format_time(days: float, codes: str, is_1904: bool) -> str:
    """Return a duration, a time of day, a month, a date, or a date and time."""
    seconds = round(abs(days) * _SECONDS_PER_DAY, 3)
    has_date = re.search("[yd]", codes)
    if "[" in codes or (days < 0 and not has_date):
        return ("-" if days < 0 else "") + _format_duration(seconds, codes)
    timestamp = _get_epoch(days, is_1904) + datetime.timedelta(seconds=seconds if days >= 0 else -seconds)
    is_time_format = re.search("[hs]", codes) and not has_date
    if 0 <= days < (_MAX_TIME_DAYS if is_time_format else 1):
        return str(timestamp.time())
    if "y" in codes and "m" in codes and not re.search("[dh]", codes):
        return f"{timestamp:%Y-%m}"
    return str(timestamp).removesuffix(" 00:00:00")


def _get_epoch(days: float, is_1904: bool) -> datetime.datetime:
    """Return the date that the serial number `days` counts from."""
    if is_1904:
        return datetime.datetime(1904, 1, 1)
    if 0 < days < 60:  # Excel counts a February 29 in 1900
        return datetime.datetime(1899, 12, 31)
    return datetime.datetime(1899, 12, 30)


def _format_duration(seconds: float, codes: str) -> str:
    minutes, second = divmod(seconds, 60)
    duration = f"{int(minutes // 60)}:{int(minutes % 60):02}"
    return f"{duration}:{'0' if second < 10 else ''}{second:g}" if second or "s" in codes else duration


def _select_section(sections: tuple[_Section, ...], value: float) -> _Section:
    if any(section.condition for section in sections):
        for section in sections:
            if not section.condition or _COMPARISONS[section.condition[0]](value, section.condition[1]):
                return section
    if value < 0 and len(sections) > 1:
        return sections[1]
    return sections[2] if value == 0 and len(sections) > 2 else sections[0]


@lru_cache(maxsize=1024)
def _parse_format(number_format: str) -> tuple[_Section, ...]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format or "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append("general" if token.lower() == "general" else token)
    return tuple(map(_parse_section, sections[:3]))


def _parse_section(tokens: list[str]) -> _Section:
    codes = "".join(token for token in tokens if re.fullmatch(r"(?i).|e[+-]|\[[hms]+\]", token)).lower()
    condition = _find_condition(tokens)
    indexes = [index for index, token in enumerate(tokens) if token in _PLACEHOLDERS]
    if not indexes or re.search(r"s\]?\.0", codes):  # there, zeros are fractions of a second
        return _Section(codes, condition, "".join(map(_get_literal, tokens)))
    start, end = indexes[0], indexes[-1] + 1
    prefix, body, suffix = _format_affix(tokens[:start]), tokens[start:end], _format_affix(tokens[end:])
    suffix = re.sub(r"^/\d+", "", suffix)  # a fraction's fixed denominator
    is_pattern = not re.search(r"[.,/@]|e[+-]", codes) and "general" not in body
    pattern = tuple(body) if is_pattern else ()
    return _Section(codes, condition, prefix, suffix, True, pattern, _compute_scale(codes, suffix))


def _format_affix(tokens: list[str]) -> str:
    return "".join(_get_literal(token) for token in tokens if token not in ",.")


def _find_condition(tokens: list[str]) -> tuple[str, float] | None:
    for match in map(_CONDITION.fullmatch, tokens):
        if match and match[1] in _COMPARISONS:
            return match[1], float(match[2])
    return None


def _compute_scale(codes: str, suffix: str) -> float:
    """Return the factor for a percent sign, or for commas after the digits, which each divide by 1,000.

    The commas count only if `suffix` has a unit, such as "K", that says so.
    """
    if "%" in codes:
        return 100
    commas = re.search(r"[0#?](,+)(?![0#?,])", codes)
    return 0.001 ** len(commas[1]) if commas and re.search(r"[^\W\d]", suffix) else 1


def _get_literal(token: str) -> str:
    """Return the text that `token` displays. Padding, colours and conditions display none."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":
        return ""
    return token.strip('"') if token[0] == '"' else token.removeprefix("\\")
