"""Boundaries of numbers written in digits. Each `text` must be the output of `normalize_digits`."""

import re

CURRENCY_SYMBOLS = "$€£¥₹₩₽₺₪₫฿¢"
CURRENCY_CODE = (
    "(?:USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|KRW|[ACN][AUZ]D|[HS][KG]D|MYR|[SND][EOK]K|PLN|BRL|MXN|ZAR|AED"
    r"|RM|R[sp]\.?|kr\.?|zł|Kč)"
)
CURRENCY = rf"(?:[A-Z]{{0,2}}[{CURRENCY_SYMBOLS}]|{CURRENCY_CODE})"
# Suffixes that may directly follow a number without making it a code such as 12B or 3D.
UNIT = (
    r"(?:(?i:[kmµμcdn]?[gml]|mcg|[kmg]?(?:wh?|hz)|[km]?v|m?ah|[kmgt]i?b|[kmg]bps|lbs?|oz|ft|in|yds?|mi|mph|km/?h"
    r"|kph|kmh|sq(?:ft|m)|ha|gal|cc|[mn]s|secs?|mins?|hr?s?|days?|wks?|yrs?|years?|yo|pcs?|pk|ea|px|pts?|dpi|rpm"
    r"|psi|bar|[khm]?pa|k?cal|kj|iu|db|hp|ppm|bpm|mmhg|mmol|mol|tb?sp|[ap]m|st|nd|rd|th|x|bn|mn|mio|mrd)"
    rf"|{CURRENCY_CODE}|[tdpekKCFº]|er|ème|[кмс]?[гмл]|руб)(?![^\W\d_²³]|[4-9]|\d\d)"
)

_LETTER = r"[A-Za-zÀ-ÖØ-öø-ɏͰ-ԯ\0]"
_match_letter = re.compile(_LETTER).match
_UNIT = re.compile(rf"{UNIT}|[xX](?=\d)|-(?=[a-z])")
_PREFIX = re.compile(rf"(?:(?<![A-Za-z])(?:{CURRENCY_CODE}|[xX])|\d[a-zA-Z]{{0,2}}[xX])$")
_MINUS_WORD = r"(?<!or )(?:minus|negative|минус)|(?<!au )(?<!ou )moins|(?<![lo] )menos"  # not "at least"
_MINUS_SIGN = re.compile(
    rf"(?:(?<![0-9A-Za-zÀ-ԯ%)\-–−.])(?<!\d[年月日時时点년월일시])"
    rf"(?:[-–−](?:{CURRENCY} ?)?|(?i:{_MINUS_WORD}) )|(?<=[$€£¥₹₩])-|−"
    rf"|(?:零下|氷点下|マイナス|영하|마이너스|(?<![\d正胜勝])[负負]|△) ?(?:{CURRENCY} ?)?)$"
)
BELOW_ZERO = (
    r"(?: ?°[CF]?| (?:degrees?|Grad|degrés?|grados?|gradi|graus|graden|stopni\w?|градус\w{0,2}))? "
    r"(?:below (?:zero|freezing)|unter [Nn]ull|sous zéro|bajo cero|sotto (?:lo )?zero|abaixo de zero"
    r"|onder nul|poniżej zera|ниже нуля|мороза)"
)
_MINUS_SUFFIX = re.compile(rf"(?<=[.,]\d\d)-(?!\S)|{BELOW_ZERO}")
_RANGE_START = re.compile(rf"\d ?{UNIT}-$")
_YEAR_RANGE = re.compile(r"(?<![\d\-/.])(1[5-9]\d\d|20\d\d)-(1[5-9]\d\d|20\d\d)(?![\d/]|[-.]\d)")
_RUN_BEFORE = re.compile(r"[\d.,:/-]*$")
_RUN_AFTER = re.compile(r"[\d.,:/-]*")
_NUMBER_WITH_COMMA = re.compile(r"\d{1,3}(?:,\d\d\d?)*,\d{3}(?:\.\d+)?|(?:\d{1,3}(?:\.\d{3})+|\d+),\d+")
_DATE_OR_TIME = re.compile(r"\d[/-]\d+[/-]\d|\d:\d\d")
_FIELD_BEFORE = re.compile(r'(?:[A-Za-zÀ-ԯ"],|[A-Za-z]-?|,,)$')
_FIELD_AFTER = re.compile(r',(?:[A-Za-zÀ-ԯ",]|\r?$)', re.MULTILINE)
_GROUPING_SPACES = "\u00a0\u202f\u2009\u2007"
# A plain space may also separate two columns, so it joins digits only before a 0 or a currency, or in prose.
_GROUPED = re.compile(
    rf"(?<![\d.,:/])(?<!\d-)\d{{1,3}}(?:(?:[{_GROUPING_SPACES}'’]\d{{3}})+(?!\d)"
    rf"|(?: \d{{3}})*(?: 0\d\d)(?: \d{{3}})*(?![\d/-])"
    rf"|(?: \d{{3}})+(?=(?:,\d\d?)?\s?(?:{CURRENCY}(?! ?\d)|euros?\b)))"
    r"|(?<=[a-z] )[1-9]\d{0,2}(?: \d{3})+(?= [a-z])"
)


def find_minus_sign(text: str, start: int) -> int | None:
    """Return the offset of the minus sign of the number at `start`, or None if it has none."""
    match = _MINUS_SIGN.search(text, max(start - 10, 0), start)
    return match.start() if match else None


def find_negated_range(text: str, start: int, end: int) -> tuple[int, int] | None:
    """Return a number's range extended over a minus sign before or after it, or None if it has none."""
    if (sign_start := find_minus_sign(text, start)) is not None:
        return sign_start, end
    suffix = _MINUS_SUFFIX.match(text, end)
    return (start, suffix.end()) if suffix else None


def is_field_separator(text: str, offset: int) -> bool:
    """Return whether the comma at `offset` separates two numbers, as in a CSV row or 1,2,3."""
    text_before = _RUN_BEFORE.findall(text, max(offset - 30, 0), offset)[0]
    text_after = _RUN_AFTER.findall(text, offset, offset + 30)[0]
    start, end = offset - len(text_before.lstrip(",.:")), offset + len(text_after.rstrip(",.:-"))
    run = text[start:end]
    if _DATE_OR_TIME.search(run) or not all(
        _NUMBER_WITH_COMMA.fullmatch(part) for part in re.split("[/-]", run) if "," in part
    ):
        return True
    if _PREFIX.search(text, max(start - 5, 0), start):
        return False
    return bool(_FIELD_BEFORE.search(text, max(start - 2, 0), start) or _FIELD_AFTER.match(text, end))


def _is_digit_connector(text: str, offset: int) -> bool:
    """Return whether the character at `offset` joins the digits on both sides into one token."""
    char = text[offset]
    if char == ",":
        return not is_field_separator(text, offset)
    if char == "-":
        year_range = _YEAR_RANGE.match(text, max(offset - 4, 0))
        return not (year_range and year_range[1] < year_range[2])
    if char in ".:/":
        return True
    groups = _GROUPED.finditer(text, max(offset - 16, 0), offset + 24)
    return any(group.start() < offset < group.end() for group in groups)


def is_number_start(text: str, start: int, *, allow_sign: bool = False) -> bool:
    """Return whether a number starts at `start`. After a minus sign, that requires `allow_sign`."""
    if start == 0:
        return True
    char, preceding_char = text[start - 1], text[max(start - 2, 0) : start - 1]
    if char.isdecimal() or (not allow_sign and find_minus_sign(text, start) is not None):
        return False
    if _match_letter(char):
        return bool(_PREFIX.search(text, max(start - 5, 0), start))
    if preceding_char.isdecimal():
        return not _is_digit_connector(text, start - 1)
    if char == ".":  # No.53, but not .5
        return preceding_char.isalpha() or preceding_char in (".", ")")
    if char == "-" and _match_letter(preceding_char):  # COVID-19, but not 9am-5pm
        return bool(_RANGE_START.search(text, max(start - 6, 0), start))
    return char != "_"


def is_number_end(text: str, end: int) -> bool:
    """Return whether a number ends at `end`, as opposed to continuing or being part of a code."""
    char, following_char = text[end : end + 1], text[end + 1 : end + 2]
    if not char:
        return True
    if char.isdecimal() or char in "_¼½¾⅓⅔⅛":
        return False
    if _match_letter(char):
        return bool(_UNIT.match(text, end))
    if char == "-" and _match_letter(following_char):  # 30-year, but not 12-B
        return text[end + 2 : end + 3].isalpha()
    return not (following_char.isdecimal() and _is_digit_connector(text, end))
