"""Decode a PDF page's characters, and repair those that pdfium reports apart or in the wrong order."""

import ctypes
import re
import unicodedata
from itertools import groupby
from typing import Any

from ..symbol_fonts import decode_symbols
from .pdf_graphics import raw

_LINE_END_HYPHENS = (2, 0xAD, 0xFFFE)
_COMBINING_MARKS = dict(
    zip(
        "`´^ˆ~˜¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{re.escape(''.join(_COMBINING_MARKS))}]")
_PRIVATE_USE = re.compile("[\uf020-\uf0ff]")
_ARABIC_LETTERS = re.compile("[\u0621-\u064a\u0671-\u06d3]{2,}")
_ARABIC_LIGATURES = {unicodedata.normalize("NFKC", chr(code)) for code in range(0xFBEA, 0xFEFD)} | {"لله"}


def read_characters(text_page: Any) -> list[str]:
    """Return the text at each character index. It is empty for an accent that was moved to its letter."""
    codes = _read_codes(text_page)
    characters_by_code = {code: _decode_character(code) for code in set(codes)}
    characters = [characters_by_code[code] for code in codes]
    text = "".join(characters)
    for match in _PRIVATE_USE.finditer(text):
        characters[match.start()] = decode_symbols(match[0], _get_font_name(text_page, match.start()))
    for match in _ARABIC_LETTERS.finditer(text):
        _reorder_ligatures(text_page, characters, *match.span())
    for match in _ACCENT.finditer(text):
        _attach_accent(text_page, characters, match.start())
    return characters


def _read_codes(text_page: Any) -> list[int]:
    """Return each character's code. The call that reads a whole page omits or replaces control codes."""
    count = raw.FPDFText_CountChars(text_page)
    buffer = (ctypes.c_ushort * (2 * count + 1))()
    is_complete = raw.FPDFText_GetText(text_page, 0, count, buffer) == count + 1
    codes = buffer[:count] if is_complete else [0xFFFE] * count
    return [
        raw.FPDFText_GetUnicode(text_page, index) if code == 0xFFFE else code
        for index, code in enumerate(codes)
    ]


def _decode_character(code: int) -> str:
    if code in _LINE_END_HYPHENS:
        return "-"
    if 32 <= code < 0x110000 or (code < 32 and chr(code).isspace()):
        return chr(code)
    return "\ufffd"


def _get_font_name(text_page: Any, index: int) -> str:
    name = ctypes.create_string_buffer(128)
    raw.FPDFText_GetFontInfo(text_page, index, name, len(name), None)
    return name.value.decode("latin-1")


def _get_box(text_page: Any, index: int) -> tuple[float, float, float, float]:
    rect = raw.FS_RECTF()
    raw.FPDFText_GetLooseCharBox(text_page, index, rect)
    return rect.left, rect.bottom, rect.right, rect.top


def _reorder_ligatures(text_page: Any, characters: list[str], start: int, end: int) -> None:
    """Restore the order of letters that share a glyph. pdfium reverses them with the rest of the line."""
    for _, group in groupby(range(start, end), key=lambda index: _get_box(text_page, index)):
        indexes = list(group)
        letters = "".join(characters[index] for index in indexes)
        if letters not in _ARABIC_LIGATURES:
            characters[indexes[0] : indexes[-1] + 1] = letters[::-1]


def _attach_accent(text_page: Any, characters: list[str], index: int) -> None:
    """Combine an accent with the neighbouring letter that it is drawn over, as TeX does."""
    left, bottom, right, top = _get_box(text_page, index)
    for neighbor in (index + 1, index - 1, index + 2, index - 2):
        if not (0 <= neighbor < len(characters) and characters[neighbor].isalpha()):
            continue
        letter_left, letter_bottom, letter_right, letter_top = _get_box(text_page, neighbor)
        is_over_letter = letter_left < (left + right) / 2 < letter_right
        if is_over_letter and letter_bottom < (bottom + top) / 2 < letter_top:
            letter = characters[neighbor].replace("ı", "i").replace("ȷ", "j")
            characters[neighbor] = unicodedata.normalize("NFC", letter + _COMBINING_MARKS[characters[index]])
            characters[index] = ""
            for adjacent_index in (index - 1, index + 1):  # pdfium infers white space around the accent
                if (
                    abs(adjacent_index - neighbor) == 1
                    and raw.FPDFText_IsGenerated(text_page, adjacent_index) == 1
                ):
                    characters[adjacent_index] = ""
            return
