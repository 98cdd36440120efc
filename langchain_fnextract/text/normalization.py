"""Unicode normalization, so that different spellings of a string or number compare equal."""

import re
import unicodedata
from array import array
from collections.abc import Callable, Collection
from itertools import accumulate
from typing import Generic

from . import T

HYPHENS = "-‐‑－﹣"
DASHES = HYPHENS + "‒–—―−﹘"
APOSTROPHES = "'’ʼ‘`´＇"
COMMAS = ",，、"
CELL_DELIMITERS = "|│｜"
# PDF readers write U+0002 or U+FFFE for a hyphen that was inserted at a line break.
SOFT_HYPHENS = "\u00ad\x02\ufffe"
INVISIBLE = SOFT_HYPHENS + "\u200c\u200d\u2060\ufeff"

_QUOTES = APOSTROPHES + '"“”„‟‚‛«»‹›′″＂「」『』'
_REPLACEMENTS = dict.fromkeys(_QUOTES, "'") | {"İ": "i", "ı": "i", "⁄": "/", "œ": "oe", "Œ": "oe", "。": "."}
_SEPARATORS = DASHES + COMMAS + CELL_DELIMITERS + SOFT_HYPHENS + "\ufe0e\ufe0f\u0640"


class CharacterTable(dict[int, T], Generic[T]):
    """A table for `str.translate` that calls `convert` on the first lookup of each character."""

    def __init__(self, convert: Callable[[str], T]) -> None:
        self._convert = convert

    def __missing__(self, code: int) -> T:
        self[code] = result = self._convert(chr(code))
        return result


def is_separator(char: str) -> bool:
    """Return whether `normalize_text` removes `char`."""
    return char.isspace() or char in _SEPARATORS or unicodedata.category(char) == "Cf"


def _normalize_character(char: str) -> str:
    if char in _REPLACEMENTS:
        return _REPLACEMENTS[char]
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", char).casefold())
    return "".join(_REPLACEMENTS.get(part, part) for part in parts if not is_separator(part))


NORMALIZED_CHARACTERS = CharacterTable(_normalize_character)
_LENGTHS = CharacterTable(lambda char: len(NORMALIZED_CHARACTERS[ord(char)]))
_ASCII_NORMALIZED = bytes(ord(NORMALIZED_CHARACTERS[code] or " ") for code in range(128)).ljust(256)
_ASCII_LENGTHS = bytes(_LENGTHS[code] for code in range(128)).ljust(256)
_ASCII_SEPARATORS = bytes(code for code in range(128) if not NORMALIZED_CHARACTERS[code])


def normalize_text(text: str) -> str:
    """Return `text` case-folded and decomposed, with one quote style and no separators."""
    if text.isascii():
        return text.encode().translate(_ASCII_NORMALIZED, _ASCII_SEPARATORS).decode()
    # The table already decomposes, so NFD only puts combining marks in canonical order.
    return unicodedata.normalize("NFD", text.translate(NORMALIZED_CHARACTERS))


def normalize_texts(texts: Collection[str]) -> list[str]:
    """Return `normalize_text` of each text. One call on the joined texts is much faster."""
    normalized_texts = normalize_text("\0".join(texts)).split("\0")
    return normalized_texts if len(normalized_texts) == len(texts) else list(map(normalize_text, texts))


def get_normalized_offsets(text: str) -> "array[int] | list[int]":
    """Return a sequence whose item `i` is `len(normalize_text(text[:i]))`."""
    lengths = text.encode().translate(_ASCII_LENGTHS) if text.isascii() else text.translate(_LENGTHS).encode()
    offsets = accumulate(lengths, initial=0)
    # A list is faster to build and search; an array takes a tenth of the memory.
    return list(offsets) if len(text) < 100_000 else array("I", offsets)


def _normalize_digit(char: str) -> str:
    if char.isdecimal():
        return str(int(char))
    if char in "．／：％＄（）＋" or "Ａ" <= char <= "Ｚ" or "ａ" <= char <= "ｚ":
        return unicodedata.normalize("NFKC", char)
    return "-" if char in HYPHENS else {"٫": ".", "٬": ","}.get(char, char)


_FULL_WIDTH_THOUSANDS_SEPARATOR = re.compile("，(?<=[０-９]，)(?=[０-９]{3})")  # not a clause comma
_NORMALIZED_DIGITS = CharacterTable(_normalize_digit)


def normalize_digits(text: str) -> str:
    """Return `text` with all digits, hyphens and full-width signs in ASCII. Offsets don't change."""
    if text.isascii():
        return text
    return _FULL_WIDTH_THOUSANDS_SEPARATOR.sub(",", text).translate(_NORMALIZED_DIGITS)


def normalize_width(text: str) -> str:
    """Return `text` with spaces and full-width forms in ASCII. Full NFKC would also turn 10² into 102."""
    if text.isascii():
        return text
    return "".join(unicodedata.normalize("NFKC", c) if c.isspace() or c >= "！" else c for c in text)
