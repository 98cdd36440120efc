"""Extract a PDF page's positioned text, rulings and image coverage. The caller must hold the pdfium lock."""

import ctypes
import math
import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..layout.bidi import order_bidirectional_lines
from ..layout.boxes import Box, Phrase, Ruling
from ..layout.ruled_tables import merge_rulings
from ..layout.words import Word, drop_overprinted_words, insert_check_box, mark_scripts, mark_struck_words
from ..omissions import Omission
from ..positions import Point, compute_axes
from .pdf_characters import read_characters
from .pdf_graphics import Annotations, Bounds, Graphics, bind_unchecked, raw, read_graphics

_MAX_RULING_THICKNESS = 3.0
_MAX_LOGO_COVERAGE = 0.02

_get_character_box = bind_unchecked(raw.FPDFText_GetLooseCharBox)
_unpack_rect = struct.Struct("4f").unpack


@dataclass
class PageContent:
    """`phrases` run in the page's main direction, and each list in `rotated_phrases` in another.

    `axes`, and the axes beside each rotated list, locate the phrases on the displayed page.
    """

    phrases: list[Phrase] = field(default_factory=list)
    axes: tuple[Point, ...] = ()
    rotated_phrases: list[tuple[list[Phrase], tuple[Point, ...]]] = field(default_factory=list)
    horizontal_rulings: list[Ruling] = field(default_factory=list)
    vertical_rulings: list[Ruling] = field(default_factory=list)
    omissions: set[Omission] = field(default_factory=set)
    character_count: int = 0
    undecodable_count: int = 0
    image_coverage: float = 0.0
    has_graphics: bool = False
    has_body_text: bool = False
    vertical_text: str = ""


def read_page_content(page: Any, annotations: Annotations) -> PageContent:
    graphics = read_graphics(page)
    width, height = page.get_size()
    content = PageContent(
        image_coverage=sum(graphics.image_areas) / max(width * height, 1),
        has_graphics=any(graphics.image_areas) or graphics.segment_count > 50,
    )
    page_bounds: Bounds = page.get_bbox()
    with closing(page.get_textpage()) as text_page:
        words = _read_visible_words(text_page.raw, page_bounds, content)
        rotation = max(words, key=lambda key: sum(len(word.text) for word in words[key]), default=0)
        main_words = words.pop(rotation, [])
        _apply_graphics(graphics, annotations, rotation, main_words, content)
        content.phrases = _group_into_phrases(order_bidirectional_lines(main_words), content.vertical_rulings)
        content.axes = _compute_axes(page, rotation)
        content.rotated_phrases = [
            (_group_into_phrases(rotated_words, []), _compute_axes(page, key))
            for key, rotated_words in words.items()
            if rotated_words
        ]
        _, top, _, bottom = _rotate_bounds(*page_bounds, rotation)
        margin = (bottom - top) / 10
        content.has_body_text = any(
            top + margin < phrase.center_y < bottom - margin for phrase in content.phrases
        )
        if len(content.phrases) > max(20, 0.8 * content.character_count):
            # Vertical writing has one character on each line, and is stored in reading order.
            content.vertical_text = text_page.get_text_range().replace("\r\n", "\n")
    _add_omissions(graphics, annotations, content)
    return content


def _add_omissions(graphics: Graphics, annotations: Annotations, content: PageContent) -> None:
    # Text over an image of the whole page is a scan's text layer, or has that image as its background.
    if _MAX_LOGO_COVERAGE < content.image_coverage < 0.9:
        content.omissions.add(Omission.IMAGE)
    if graphics.has_hidden_text:
        content.omissions.add(Omission.HIDDEN_TEXT)
    if annotations.has_comments:
        content.omissions.add(Omission.COMMENT)


def _rotate_bounds(left: float, bottom: float, right: float, top: float, rotation: int) -> Bounds:
    """Convert PDF coordinates to left, top, right and bottom after `rotation` quarter turns."""
    if rotation == 0:
        return left, -top, right, -bottom
    if rotation == 1:
        return -top, -right, -bottom, -left
    if rotation == 2:
        return -right, bottom, -left, top
    return bottom, left, top, right


def _compute_axes(page: Any, rotation: int) -> tuple[Point, ...]:
    """Return the displayed axes of the coordinates that `_rotate_bounds` gives for `rotation`."""
    page_bounds: Bounds = page.get_bbox()
    left, top, right, bottom = _rotate_bounds(*page_bounds, rotation)
    width, height = max(right - left, 1), max(bottom - top, 1)
    angle = (90 * rotation + page.get_rotation()) % 360
    return compute_axes(lambda x, y: ((x - left) / width, (y - top) / height), angle)


def _read_visible_words(text_page: Any, page_bounds: Bounds, content: PageContent) -> dict[int, list[Word]]:
    """Return the words inside `page_bounds` by their rotation in quarter turns, with their scripts marked."""
    visible_words = {}
    for rotation, words in _read_words(text_page, content).items():
        left, top, right, bottom = _rotate_bounds(*page_bounds, rotation)
        words_on_page = [
            word
            for word in words
            if word.right > left and word.left < right and word.bottom > top and word.top < bottom
        ]
        if len(words_on_page) < len(words):
            content.omissions.add(Omission.HIDDEN_TEXT)
        visible_words[rotation] = drop_overprinted_words(words_on_page)
        mark_scripts(visible_words[rotation], partial(_get_word_baseline, text_page, rotation))
    content.character_count = sum(len(word.text) for words in visible_words.values() for word in words)
    return visible_words


def _read_words(text_page: Any, content: PageContent) -> dict[int, list[Word]]:
    """Return the words by their rotation in quarter turns, and update `content.undecodable_count`."""
    words: dict[int, list[Word]] = defaultdict(list)
    rect = raw.FS_RECTF()
    rect_pointer, rect_view = ctypes.byref(rect), memoryview(rect).cast("B")
    word: Word | None = None
    rotation, follows_space, tolerance = 0, False, 0.0
    for index, character in enumerate(read_characters(text_page)):
        if not character:
            continue
        if character.isspace():
            word, follows_space = None, follows_space or not raw.FPDFText_IsGenerated(text_page, index)
            continue
        if character >= "\ue000" and (character == "\ufffd" or character <= "\uf8ff"):
            content.undecodable_count += 1
        elif word is None and raw.FPDFText_HasUnicodeMapError(text_page, index) == 1:
            content.undecodable_count += 3  # for speed, only a word's first character is checked
        _get_character_box(text_page, index, rect_pointer)
        pdf_left, pdf_top, pdf_right, pdf_bottom = _unpack_rect(rect_view)
        if word is not None:
            if rotation:
                left, top, right, bottom = _rotate_bounds(pdf_left, pdf_bottom, pdf_right, pdf_top, rotation)
            else:  # the common case, without a call for each character
                left, top, right, bottom = pdf_left, -pdf_top, pdf_right, -pdf_bottom
            is_adjacent = left - word.right < tolerance and word.left - right < tolerance
            if is_adjacent and (
                bottom == word.bottom or _is_on_baseline(text_page, rotation, index, word, top, bottom)
            ):
                word.text += character
                if right > word.right:
                    word.right = right
                if left < word.left:
                    word.left = left
                continue
        rotation = round(raw.FPDFText_GetCharAngle(text_page, index) / (math.pi / 2)) % 4
        left, top, right, bottom = _rotate_bounds(pdf_left, pdf_bottom, pdf_right, pdf_top, rotation)
        word = Word(
            left, min(top, bottom - 1), max(right, left + 0.1), bottom, character, index, (), follows_space
        )
        words[rotation].append(word)
        follows_space, tolerance = False, 0.4 * (bottom - word.top)
    return words


def _is_on_baseline(text_page: Any, rotation: int, index: int, word: Word, top: float, bottom: float) -> bool:
    """Return whether the character at `index`, from `top` to `bottom`, shares the baseline of `word`."""
    height = word.bottom - word.top
    if top >= word.bottom - 0.4 * height or bottom <= word.top + 0.4 * height:
        return False
    if 0.9 * height < bottom - top < height / 0.9:
        return True
    shift = _get_baseline(text_page, rotation, index) - _get_word_baseline(text_page, rotation, word)
    return abs(shift) < 0.06 * height


def _get_baseline(text_page: Any, rotation: int, index: int) -> float:
    x, y = ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetCharOrigin(text_page, index, x, y)
    return _rotate_bounds(x.value, y.value, x.value, y.value, rotation)[1]


def _get_word_baseline(text_page: Any, rotation: int, word: Word) -> float:
    return _get_baseline(text_page, rotation, word.stream_index)


def _apply_graphics(
    graphics: Graphics, annotations: Annotations, rotation: int, words: list[Word], content: PageContent
) -> None:
    """Set the rulings of `content`, and write strikethroughs and check boxes into `words`."""
    horizontal, vertical = _collect_rulings(graphics, annotations, rotation)
    content.horizontal_rulings = mark_struck_words(words, merge_rulings(horizontal))
    content.vertical_rulings = merge_rulings(vertical)
    # A form's own boxes are also drawn on the page.
    check_boxes = annotations.check_boxes or graphics.find_check_boxes()
    for bounds, is_checked, is_field in check_boxes:
        box = Box(*_rotate_bounds(*bounds, rotation))
        if insert_check_box(words, box, is_checked=is_checked, is_field=is_field):
            content.vertical_rulings = [
                ruling for ruling in content.vertical_rulings if not _is_edge_of(ruling, box)
            ]


def _collect_rulings(
    graphics: Graphics, annotations: Annotations, rotation: int
) -> tuple[list[Ruling], list[Ruling]]:
    """Return the horizontal and the vertical segments. A strikeout annotation is a horizontal one."""
    horizontal, vertical = [], []
    for bounds in graphics.segments:
        left, top, right, bottom = _rotate_bounds(*bounds, rotation)
        if bottom - top <= _MAX_RULING_THICKNESS and right - left > bottom - top:
            horizontal.append(Ruling((top + bottom) / 2, left, right))
        elif right - left <= _MAX_RULING_THICKNESS:
            vertical.append(Ruling((left + right) / 2, top, bottom))
    for bounds in annotations.strikeouts:
        left, top, right, bottom = _rotate_bounds(*bounds, rotation)
        horizontal.append(Ruling((top + bottom) / 2, left, right))
    return horizontal, vertical


def _is_edge_of(ruling: Ruling, box: Box) -> bool:
    is_within_height = box.top - 2 < ruling.start and ruling.end < box.bottom + 2
    return is_within_height and box.left - 3 < ruling.position < box.right + 3


def _group_into_phrases(words: list[Word], vertical_rulings: list[Ruling]) -> list[Phrase]:
    """Join consecutive words on one line, unless a gap or a ruling separates them."""
    ruling_xs = [ruling.position for ruling in vertical_rulings]
    justified_indexes = _find_justified_words(words)
    phrases: list[Phrase] = []
    for word in words:
        if not word.text.isascii():  # pdfium returns surrogate pairs
            word.text = word.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        word.words = word.words or (word.get_box(),)
        last_phrase = phrases[-1] if phrases else None
        if last_phrase and (word.stream_index in justified_indexes or _is_adjacent(last_phrase, word)):
            first_index = bisect_left(ruling_xs, last_phrase.right - 1)
            rulings_between = vertical_rulings[first_index : bisect_right(ruling_xs, word.left + 1)]
            if not any(ruling.start < word.center_y < ruling.end for ruling in rulings_between):
                _append_word(last_phrase, word)
                continue
        phrases.append(word)
    for phrase in phrases:
        phrase.text = _strip_dot_leader(phrase.text)
    return phrases


def _append_word(phrase: Phrase, word: Word) -> None:
    if len(word.text) > len(phrase.text):  # a bullet or footnote mark must not set the line's height
        phrase.top, phrase.bottom = word.top, word.bottom
    is_touching = not word.follows_space and abs(word.left - phrase.right) < 0.08 * phrase.height
    phrase.text += word.text if is_touching else " " + word.text
    phrase.left, phrase.right = min(phrase.left, word.left), max(phrase.right, word.right)
    phrase.words += word.words


def _find_justified_words(words: list[Word]) -> set[int]:
    """Return the stream indexes of words after a justified space. Unlike cells' gaps, those are all equal."""
    indexes = set()
    triples = zip(words, words[1:], words[2:], strict=False)
    for first, second, third in triples:
        gap = second.left - first.right
        are_gaps_equal = 0 < gap < 4 * second.height and abs(third.left - second.right - gap) < 0.03 * gap
        if are_gaps_equal and second.follows_space and third.follows_space:
            is_prose = second.text[0].islower() or third.text[0].islower()
            if is_prose and abs(first.bottom - third.bottom) < second.height / 4:
                indexes |= {second.stream_index, third.stream_index}
    return indexes


def _strip_dot_leader(text: str) -> str:
    """Remove trailing dots that fill the space up to the next cell. An ellipsis is kept."""
    if not text.endswith((" ..", "...")):
        return text
    stripped_text = text.rstrip(". ")
    return stripped_text if stripped_text and text[len(stripped_text) :] != "..." else text


def _is_adjacent(phrase: Phrase, word: Word) -> bool:
    height = min(phrase.height, word.height)
    if min(phrase.bottom, word.bottom) - max(phrase.top, word.top) < 0.4 * height:
        return False
    gap = max(word.left - phrase.right, phrase.left - word.right)
    if word.left < phrase.right - height and gap < -height:
        return False
    return gap < (0.9 if word.follows_space else 0.75) * max(phrase.height, word.height)
