"""The parser for numbers written as words: in English, Chinese, Japanese, French, German and Spanish."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from . import Match
from .normalization import normalize_digits
from .number_boundaries import find_negated_range
from .scales import SCALE_WORD

Number = int | Decimal


def _enumerate_words(words: str, first: int, step: int = 1) -> dict[str, int]:
    return {word: first + step * index for index, word in enumerate(words.split())}


CARDINALS = _enumerate_words(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen",
    0,
) | _enumerate_words("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
ORDINALS = _enumerate_words(
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth",
    1,
) | {"thirtieth": 30}
_FACTORS = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
_ADDENDS = CARDINALS | ORDINALS
_ENGLISH_WORD = "(?:{})".format("|".join(sorted(_ADDENDS | _FACTORS, key=len, reverse=True)))
# This lookahead rejects most words by their first three letters, which is much faster than the alternation.
_ENGLISH_PREFIX = "".join(
    "[{}]".format("".join({word[index] for word in (*_ADDENDS, *_FACTORS, "minus", "negative", "half")}))
    for index in range(3)
)
_ENGLISH_PHRASE = re.compile(
    rf"\b(?=a |{_ENGLISH_PREFIX})(?:(?:minus|negative|half a|half|a) )?"
    rf"{_ENGLISH_WORD}(?:(?:\s+and\s+|\s+|-){_ENGLISH_WORD})*\b"
)
_WORD = re.compile("[a-z]+")
_AND_A_HALF = re.compile(r" and a half\b")
_RANGE_SCALE = re.compile(
    rf"(?: (?:to|or|and) |[-–])(?P<number>{'|'.join(CARDINALS)})"
    r" (?P<factor>hundred|thousand|[mb]illion|trillion)\b"
)
_IDIOM = re.compile(
    r"\b(?:(?:no|any|some|every|the|this|that|which|each)[ -]one"
    r"|(?:a|per|one)[ -](?:second|\w+th|third)|at first)$"
)
_FRACTION_AFTER = re.compile(r"[ -](?:thirds?|quarters?|fifths?|half|point)\b")

# The languages that text2num parses, with the text that can join two number words. Italian, Portuguese and
# Dutch are omitted: each language adds a lookup for every word, and false matches such as "due" and "Otto".
_WORD_GAPS = {
    language: re.compile(rf"(?:\s+|-)(?:(?:{connectors})(?:\s+|-))?")
    for language, connectors in {"fr": "et|virgule", "de": "und|komma", "es": "y|coma"}.items()
}
# These are numbers only as part of a longer phrase: articles, plural nouns and English homographs.
_AMBIGUOUS_PHRASE = re.compile(
    r"un[aeo]?s?|eins?|null|elf|once|doses|tercer|miles|neufs|vingts|zéros|(?:seize|quince|ciento|mil|mille)s?"
    r"|[mb]ill[ioó]\w+|(?:(?:six|cent|[mb]illion)s?[\s-]*)+"
)
_HYPHENATED_WORD = re.compile(r"\S+")
_TOKEN_BEFORE = re.compile(r"(?<=[\w-])")
# The run is part of a longer word or a file name, or precedes a digit ("sept. 2026") or an unparsed scale.
_TOKEN_AFTER = re.compile(rf"[.-]?\w|\.? \d| {SCALE_WORD}")
_NON_LETTERS_TO_SPACES = bytes(code if chr(code).isalpha() else ord(" ") for code in range(256))
_MAX_WORD_LENGTH = 100  # bounds the memory of the cache

_CJK_DIGITS = _enumerate_words("零 一 二 三 四 五 六 七 八 九", 0) | {"〇": 0, "两": 2, "兩": 2}
_CJK_UNITS = {"十": 10, "百": 100, "千": 1000, "십": 10, "백": 100, "천": 1000}
_CJK_MYRIAD_EXPONENTS = {"万": 4, "萬": 4, "만": 4, "億": 8, "亿": 8, "억": 8, "兆": 12, "조": 12}
CJK_SCALE = "(?!千[克米]|조각)[十百千万萬億亿兆십백천만억조]"  # 千克 and 千米 are units, and 조각 is a noun
_DIGITS = r"\d{1,12}(?:,\d{3}){0,3}(?:\.\d{1,6})?"
_CJK_NUMBER = re.compile(
    rf"(?<![\d.,])(?:{_DIGITS}(?:{CJK_SCALE}){{1,3}}"
    rf"(?: (?=[\d,]{{1,6}}[천백만억]))?){{1,8}}(?:{_DIGITS})?"
    r"|[〇零一二三四五六七八九两兩十百千](?:(?!千[克米])[〇零一二三四五六七八九两兩十百千万萬億亿]){0,24}"
)
_CJK_TOKEN = re.compile(rf"{_DIGITS}|\S")
# A single character is a number only before a counter word: 三箱 is, and 三菱 is not.
_CJK_COUNTER = re.compile(
    "[个個人名位岁歲歳箱件台本张張枚只隻条條次回天日月年周倍元円块层階号號"
    "杯瓶辆家份套种種匹冊点時时分斤米度]|千[克米]|公[斤里]|小时"
)


class _Token(NamedTuple):
    """A word and its offsets, with the methods of text2num's `Token` protocol."""

    word: str
    start: int
    end: int

    def text(self) -> str:
        return self.word

    def nt_separated(self, previous: "_Token") -> bool:
        return False

    def not_a_number_part(self) -> bool:
        return False


def find_number_words(text: str) -> Iterator[Match[Number]]:
    """Yield each number that `text` writes in words or CJK numerals."""
    for number, start, end in _find_unsigned_numbers(text):
        negated_range = find_negated_range(text, start, end)
        yield (min(number, -number), *negated_range) if negated_range else (number, start, end)


def _find_unsigned_numbers(text: str) -> Iterator[Match[Number]]:
    # "İ".lower() has two characters, which would shift offsets.
    lowercase_text = text.replace("İ", "i").lower()
    for phrase in _ENGLISH_PHRASE.finditer(lowercase_text):
        yield from _parse_english_phrase(lowercase_text, *phrase.span())
    yield from _find_text2num_numbers(lowercase_text)
    if not text.isascii():
        for match in _CJK_NUMBER.finditer(normalize_digits(text)):
            if len(match[0]) > 1 or _CJK_COUNTER.match(text, match.end()):
                yield parse_cjk_number(match[0]), *match.span()


def _parse_english_phrase(text: str, start: int, end: int) -> Iterator[Match[Number]]:
    """Yield each number in a run of number words, such as "two three-room flats" or "five and six"."""
    tokens = list(_WORD.finditer(text, start, end))
    words = [token[0] for token in tokens]
    index = 0
    while index < len(words):
        number, next_index = _parse_english_number(words, index)
        if next_index == index:
            index += 1
            continue
        start, end = tokens[index].start(), tokens[next_index - 1].end()
        if half_match := _AND_A_HALF.match(text, end):
            number, end = number + Decimal("0.5"), half_match.end()
        if _is_standalone_number(text, start, end, words[index:next_index]):
            yield number * _get_range_factor(text, number, end), start, end
        index = next_index


def _is_standalone_number(text: str, start: int, end: int, words: list[str]) -> bool:
    """Return whether number `words` are not an idiom, the scale of a numeral, or part of a fraction."""
    if len(words) == 1 and _IDIOM.search(text, max(start - 7, 0), end):
        return False
    if words[0] in _FACTORS and _follows_digit(text, start):
        return False
    return not _FRACTION_AFTER.match(text, end) and not text.endswith("point ", 0, start)


def _get_range_factor(text: str, number: Number, end: int) -> int:
    """Return the scale that `number` shares with a range's upper bound, as in "two to four billion"."""
    match = _RANGE_SCALE.match(text, end)
    return _FACTORS[match["factor"]] if match and number < CARDINALS[match["number"]] else 1


def _follows_digit(text: str, start: int) -> bool:
    return text[max(start - 2, 0) : start].strip().isdecimal()


def _parse_english_number(words: list[str], start: int) -> tuple[Number, int]:
    """Return the longest number that starts at `words[start]`, and the index after it."""
    if words[start] in ("minus", "negative"):
        number, end = _parse_english_number(words, start + 1)
        return -number, end
    total: Number = 0
    group: Number = 0  # the part after the last factor of 1,000 or more
    addend_limit, factor_limit, end = 100, 10**15, start  # The next word must be below its limit.
    for index in range(start, len(words)):
        word = words[index]
        factor = _FACTORS.get(word, 0)
        if word in _ADDENDS and _ADDENDS[word] < addend_limit:
            group += _ADDENDS[word]
            addend_limit = 10 if _ADDENDS[word] >= 20 else 0
        elif 0 < factor <= 100 and group < 100:
            group, addend_limit = (group or 1) * factor, 100
        elif 100 < factor < factor_limit:
            total += (group or 1) * factor
            group, addend_limit, factor_limit = 0, 100, factor
        elif word == "half":
            group = Decimal("0.5")
            continue
        elif word == "a" and words[index + 1] in _FACTORS:
            continue
        elif word == "and" and addend_limit == 100 and end > start:
            if group and "hundred" in words[index : index + 3]:  # one hundred and two hundred
                break
            continue
        else:
            break
        end = index + 1
        if word in ORDINALS:
            break
    return total + group, end


def _find_text2num_numbers(text: str) -> Iterator[Match[Number]]:
    """Yield the French, German and Spanish cardinals in the lowercase `text`."""
    runs: dict[str, list[tuple[int, int]]] = {language: [] for language in _WORD_GAPS}
    offset = 0
    # Encoding keeps the offsets, with "?" for other scripts. Splitting bytes is much faster than a regex.
    for word in text.encode("latin-1", "replace").translate(_NON_LETTERS_TO_SPACES).split(b" "):
        length = len(word)
        for language in _get_cardinal_languages(word) if 1 < length <= _MAX_WORD_LENGTH else ():
            ranges, start = runs[language], offset
            if ranges and _WORD_GAPS[language].fullmatch(text, ranges[-1][1], offset):
                start, _ = ranges.pop()
            ranges.append((start, offset + length))
        offset += length + 1
    for language, ranges in runs.items():
        for start, end in ranges:
            yield from _parse_text2num_phrase(text, start, end, language)


@lru_cache(maxsize=2**16)
def _get_cardinal_languages(word: bytes) -> tuple[str, ...]:
    """Return the languages in which the Latin-1 `word` is a cardinal."""
    from text_to_num import find_numbers  # type: ignore[import-untyped]

    tokens = [_Token(word.decode("latin-1"), 0, 0)]
    return tuple(
        language
        for language in _WORD_GAPS
        if any(not number.is_ordinal for number in find_numbers(tokens, language, 0))
    )


def _parse_text2num_phrase(text: str, start: int, end: int, language: str) -> Iterator[Match[Number]]:
    """Yield each number in a run of number words, such as "vingt-trois" or "dos y tres"."""
    if _AMBIGUOUS_PHRASE.fullmatch(text, start, end):
        return
    if _TOKEN_BEFORE.match(text, start) or _TOKEN_AFTER.match(text, end):
        return
    from text_to_num import find_numbers

    tokens = [_Token(word[0], *word.span()) for word in _HYPHENATED_WORD.finditer(text, start, end)]
    for number in find_numbers(tokens, language, 0):
        start, end = tokens[number.start].start, tokens[number.end - 1].end
        is_scale = number.value >= 100 and _follows_digit(text, start)
        if not (is_scale or _AMBIGUOUS_PHRASE.fullmatch(text, start, end)):
            yield Decimal(repr(number.value)), start, end


def parse_cjk_number(numeral: str) -> Decimal:
    """Return the value of a numeral such as 三百二十, 二〇二六, 1.2万 or 1억 2천만."""
    total = group = digits = Decimal(0)
    for token in _CJK_TOKEN.findall(numeral):
        if token in _CJK_UNITS:
            group += (digits or 1) * _CJK_UNITS[token]
            digits = Decimal(0)
        elif token in _CJK_MYRIAD_EXPONENTS:
            factor = 10 ** _CJK_MYRIAD_EXPONENTS[token]
            total = total + (group + digits) * factor if group + digits else total * factor
            group = digits = Decimal(0)
        elif token in _CJK_DIGITS:
            digits = digits * 10 + _CJK_DIGITS[token]
        else:
            digits = digits * 10 + Decimal(token.replace(",", ""))
    return total + group + digits
