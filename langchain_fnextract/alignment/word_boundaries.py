"""Word boundaries in any script, which keep a value from matching part of a longer word or number."""

import re
import unicodedata
from enum import Enum, auto

from ..text.normalization import (
    APOSTROPHES,
    HYPHENS,
    INVISIBLE,
    SOFT_HYPHENS,
    CharacterTable,
    normalize_digits,
)
from ..text.number_boundaries import (
    CURRENCY_CODE,
    CURRENCY_SYMBOLS,
    UNIT,
    find_minus_sign,
    is_number_end,
    is_number_start,
)
from ..text.numbers import has_scale

_CONTEXT_LENGTH = 40  # characters on each side of a boundary that the rules examine


class _CharClass(Enum):
    OTHER = auto()
    LETTER = auto()
    DIGIT = auto()
    MARK = auto()
    HANGUL = auto()
    KATAKANA = auto()
    NUMERAL = auto()
    UNSPACED = auto()  # a letter of a script that has no spaces between words


_UNSPACED_SCRIPTS = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def _classify_char(char: str) -> _CharClass:
    name, category = unicodedata.name(char, ""), unicodedata.category(char)
    if char.isdecimal():
        return _CharClass.DIGIT
    if char == "\0":  # a ligature that the PDF reader could not map to Unicode
        return _CharClass.LETTER
    if "\u1160" <= char <= "\u11ff" or char in "ะาำๅະາຳﾞﾟ" or (category[0] == "M" and "VARIATION" not in name):
        return _CharClass.MARK
    if category[0] != "L" or char in APOSTROPHES:
        return _CharClass.OTHER
    if char in "〇零一二三四五六七八九十百千万萬億亿":
        return _CharClass.NUMERAL
    if "HANGUL" in name:
        return _CharClass.HANGUL
    if "KATAKANA" in name:
        return _CharClass.KATAKANA
    return _CharClass.UNSPACED if name.startswith(_UNSPACED_SCRIPTS) else _CharClass.LETTER


_CHAR_CLASSES = CharacterTable(_classify_char)
_ALPHANUMERIC = (_CharClass.LETTER, _CharClass.DIGIT)
_LEADING_VOWELS = "เแโใไເແໂໃໄ"  # Thai and Lao write these before the consonant that they follow

# Particles, the copula's forms, and suffixes of title, number and time, none of which changes the noun.
_KOREAN_ENDING = re.compile(
    "(?:씨|님|군|양|모|들|측|쪽|께|쯤|경|째|간|여|짜리|가량|동안|정도|이상|이하|전|후|생|대|차|산|행|발|계|용|제|당|씩|치|분|말|초|때|풍|시)*"
    "(?:$|(?:은|는|을|를|의|가|와|과|도|만|로|랑|나|야|아|요|다|고|며|면|든|서|여|란|뿐|엔|인|일|임|및)+$"
    "|이|에|으로|로[서써부]|부터|까지|처럼|보다|마다|조차|마저|밖에|한테|하고|만[큼이에으]|라[고는도며면서]|였|입니|예요"
    "|인[데가지줄]|같|대로|와[의는]|과[의는]|뿐|께서|하[는다며여]|한다|했|된|되[는어었며]|됐)"
)
_HANGUL_RUN = re.compile("[가-힣]*")
# Arabic and Hebrew join "and", "in", "to" and the like to the next word.
_JOINED_PREFIX = re.compile(r"(?<!\w)(?:[وف]?[بلك]|[وف]|ו?[בלמהכש]|ו)$")
_ELISION = re.compile(r"(?<!\w)(?:[cdjlmnst]|L|(?i:\w*qu|un|(?:d[ae]|a|ne|su)ll)).$")
_SEPARABLE_PREFIX = re.compile(r"(?<!\w)(?i:mid|ex|pre|post|then).$")
_SEPARABLE_SUFFIX = re.compile(
    r".(?:[a-z]+(?:ed|ing)|born|built|made|bound|led|run|style|area|era|wide|only)\b"
)
_HYPHENATION_BEFORE = re.compile(rf"[^\W\d_][{HYPHENS}{SOFT_HYPHENS}][ \t]*\r?\n[ \t]*$")
_HYPHENATION_AFTER = re.compile(rf"[{HYPHENS}{SOFT_HYPHENS}][ \t]*\r?\n[ \t]*([^\W\d_])")
_CURRENCY_CODE_BEFORE = re.compile(rf"(?<![^\W\d]){CURRENCY_CODE}$")
_UNIT = re.compile(UNIT)
_MEASUREMENT = re.compile(rf"\d ?{UNIT}$")
_PRICE = re.compile(rf"[{CURRENCY_SYMBOLS}]\d")
_IDENTIFIER_CONTINUATION = re.compile(r"\+\+|#(?!\w)|[_&@][A-Za-z0-9]")  # C++, C#, user_name, AT&T
# A sign that belongs to a blood group, grade or rating: AB-, BBB+.
_GRADE_SIGN = re.compile(r"(?:(?<=[^\W\d_])\+|(?<=[A-Z])(?<![^\W\d_]{4})[-−–])(?![\w+\-−–$€£])")
_UNIT_CONTINUATION = re.compile(r"[/·][^\W\d_]|[²³]")  # mg/kg, m²
_ADDRESS = re.compile(r"[\w.+-]*@\w|[\w-]+\.(?:com|org|net)\b|https?:|www\.")
_ADDRESS_CONTINUATION = re.compile(r"\.[a-z]")
_REGIONAL_INDICATORS = re.compile("[\U0001f1e6-\U0001f1ff]*$")
_ZERO_WIDTH_JOINER = "\u200d"


def has_word_boundaries(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` starts and ends at a word boundary."""
    return _is_word_start(text, start) and _is_word_end(text, start, end)


def _classify_last_char(text: str) -> _CharClass:
    """Return the class of the last character of `text` that is not a combining mark."""
    for char in reversed(text):
        if (char_class := _CHAR_CLASSES[ord(char)]) is not _CharClass.MARK:
            return char_class
    return _CharClass.OTHER


def _is_word_start(text: str, start: int) -> bool:
    if start == 0:
        return True
    first_class = _CHAR_CLASSES[ord(text[start])]
    if first_class is _CharClass.OTHER:
        return _is_symbol_start(text, start)
    text_before = text[max(start - _CONTEXT_LENGTH, 0) : start].rstrip(INVISIBLE)
    if first_class is _CharClass.DIGIT:
        return is_number_start(
            normalize_digits(text_before + text[start : start + _CONTEXT_LENGTH]), len(text_before)
        )
    if not text_before:
        return True
    if first_class is _CharClass.MARK or text_before[-1] in _LEADING_VOWELS:
        return False
    if first_class is _CharClass.LETTER:
        return _is_alphabetic_start(text, start, text_before)
    return first_class is _CharClass.UNSPACED or _classify_last_char(text_before) is not first_class


def _is_symbol_start(text: str, start: int) -> bool:
    """Return whether the symbol at `start` begins a token, unlike the $ of -$5 or the middle of an emoji."""
    if _PRICE.match(text, start):
        return find_minus_sign(normalize_digits(text[max(start - 2, 0) : start]), min(start, 2)) is None
    indicator_count = len(_REGIONAL_INDICATORS.findall(text, max(start - _CONTEXT_LENGTH, 0), start + 1)[0])
    return text[start - 1] != _ZERO_WIDTH_JOINER and (indicator_count == 0 or indicator_count % 2 == 1)


def _is_alphabetic_start(text: str, start: int, text_before: str) -> bool:
    """Return whether the letter at `start` begins a word, given the visible text `text_before` it."""
    previous_class = _classify_last_char(text_before)
    if previous_class is _CharClass.DIGIT:
        return bool(_UNIT.match(text, start))
    if previous_class is _CharClass.LETTER:
        return bool(_JOINED_PREFIX.search(text_before))
    if _classify_last_char(text_before[:-1]) in _ALPHANUMERIC:
        if text_before[-1] in APOSTROPHES:
            return bool(_ELISION.search(text_before))
        if text_before[-1] in "_&@" or (
            text_before[-1] == "." and _ADDRESS.match(text, start, start + _CONTEXT_LENGTH)
        ):
            return False
        if text_before[-1] in HYPHENS:
            return text[start].isupper() and bool(_SEPARABLE_PREFIX.search(text_before))
    hyphenation = _HYPHENATION_BEFORE.search(text_before)
    return not (hyphenation and (text[start].islower() or hyphenation[0][0].islower()))


def _is_word_end(text: str, start: int, end: int) -> bool:
    text_after = text[end : end + _CONTEXT_LENGTH].lstrip(INVISIBLE)
    if not text_after:
        return True
    quote = text[max(start, end - _CONTEXT_LENGTH) : end]
    last_class, next_class = _classify_last_char(quote), _CHAR_CLASSES[ord(text_after[0])]
    if next_class is _CharClass.MARK or quote[-1] in _LEADING_VOWELS:
        return False
    if last_class is _CharClass.OTHER:
        return text[end] != _ZERO_WIDTH_JOINER
    if last_class not in _ALPHANUMERIC:
        return (
            last_class is _CharClass.UNSPACED or next_class is not last_class or _is_korean_ending(text_after)
        )
    if _is_identifier_prefix(text, start, end):
        return False
    if last_class is _CharClass.DIGIT:
        text_before = text[max(end - _CONTEXT_LENGTH, 0) : end]
        window = normalize_digits(text_before + text_after)
        return is_number_end(window, len(text_before)) and not has_scale(window, len(text_before))
    return _is_alphabetic_end(text, end, quote, text_after)


def _is_korean_ending(text_after: str) -> bool:
    """Return whether `text_after` starts with Hangul that is a particle or suffix of the preceding noun."""
    if _CHAR_CLASSES[ord(text_after[0])] is not _CharClass.HANGUL:
        return False
    return bool(_KOREAN_ENDING.match(_HANGUL_RUN.findall(unicodedata.normalize("NFC", text_after))[0]))


def _is_identifier_prefix(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` is only the start of an identifier, grade, unit or address."""
    if _GRADE_SIGN.match(text, end):
        return True
    if _UNIT_CONTINUATION.match(text, end) and _MEASUREMENT.search(text, max(end - 10, 0), end):
        return True
    if text[end - 1].isalpha() and _IDENTIFIER_CONTINUATION.match(text, end):
        return True
    return bool(
        _ADDRESS_CONTINUATION.match(text, end) and _ADDRESS.match(text, start, start + _CONTEXT_LENGTH)
    )


def _is_alphabetic_end(text: str, end: int, quote: str, text_after: str) -> bool:
    """Return whether the last letter of `quote` ends a word, given the visible text `text_after` it."""
    next_class = _CHAR_CLASSES[ord(text_after[0])]
    if next_class in _ALPHANUMERIC:
        return next_class is _CharClass.DIGIT and bool(_CURRENCY_CODE_BEFORE.search(quote))
    if len(text_after) > 1 and _CHAR_CLASSES[ord(text_after[1])] in _ALPHANUMERIC:
        if text_after[0] in APOSTROPHES:
            return _is_apostrophe_suffix(quote, text_after)
        if text_after[0] in HYPHENS:
            return bool(
                _SEPARABLE_SUFFIX.match(text_after)
                or (text_after[1].isdecimal() and _MEASUREMENT.search(quote))
            )
    hyphenation = _HYPHENATION_AFTER.match(text, end)
    return not (hyphenation and (hyphenation[1].islower() or quote[-1].islower()))


def _is_apostrophe_suffix(quote: str, text_after: str) -> bool:
    """Return whether `text_after` is a suffix of `quote`, as in Miller's or İzmir'de, but not O'Brien."""
    if text_after[1] in "sSt" and not text_after[2:3].isalpha():
        return text_after[1] != "t"
    return len(quote) > 2 and text_after[1].islower()
