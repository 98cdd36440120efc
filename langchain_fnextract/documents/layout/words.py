"""Correct a page's words for overprinting, scripts, strikethrough and check boxes."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..inline import CHECK_BOXES, SUBSCRIPT, SUPERSCRIPT, TextStyle, apply_style
from .boxes import Box, Phrase, Ruling, WordBox, measure_overlap

_CHECK_MARKS = frozenset("xX✓✔✗✘✕×●■•☒☑")
_MAX_SCRIPT_LENGTH = 24  # longer text is a line beside a drop cap or a large label


@dataclass(slots=True)
class Word(Phrase):
    """`follows_space` is True if the file has a space before the word, as opposed to an inferred one."""

    follows_space: bool = False

    def get_box(self) -> WordBox:
        return self.text, self.left, self.top, self.right, self.bottom


def drop_overprinted_words(words: list[Word]) -> list[Word]:
    """Keep one copy of a word that is drawn repeatedly at almost one position, for bold or a shadow."""
    copies: dict[tuple[str, float], list[Word]] = {}
    unique_words = []
    for word in words:
        # Words are indexed by rows of 16 points, and looked up in each row within the tolerance.
        text, bottom = word.text, word.bottom
        tolerance = 0.15 * (bottom - word.top)
        if tolerance > 8:
            tolerance = 8
        other_words = copies.get((text, bottom // 16))
        if other_words and _is_overprinted(word, other_words, min(tolerance, 0.5 * word.width)):
            continue
        unique_words.append(word)
        upper_row, lower_row = (bottom - tolerance) // 16, (bottom + tolerance) // 16
        copies.setdefault((text, upper_row), []).append(word)
        if lower_row != upper_row:
            copies.setdefault((text, lower_row), []).append(word)
    return unique_words


def _is_overprinted(word: Word, other_words: list[Word], tolerance: float) -> bool:
    return any(
        abs(other_word.left - word.left) < tolerance and abs(other_word.bottom - word.bottom) < tolerance
        for other_word in other_words
    )


def mark_scripts(words: list[Word], get_baseline: Callable[[Word], float]) -> None:
    """Rewrite each word that is smaller than the word beside it and off its baseline, and align the two."""
    scripts = _find_scripts(words, get_baseline)
    lengths: Counter[int] = Counter()
    for index, (_, base) in scripts.items():
        lengths[base.stream_index] += len(words[index].text)
    for index, (style, base) in scripts.items():
        if lengths[base.stream_index] > _MAX_SCRIPT_LENGTH:
            continue
        word = words[index]
        word.text, word.top, word.bottom = apply_style(word.text, style), base.top, base.bottom
        if not word.follows_space and 0 < word.left - base.right < 0.2 * base.height:
            word.left = base.right


def _find_scripts(
    words: list[Word], get_baseline: Callable[[Word], float]
) -> dict[int, tuple[TextStyle, Word]]:
    """Return the style and base word of each script, by its index in `words`."""
    scripts: dict[int, tuple[TextStyle, Word]] = {}
    for index, (first, second) in enumerate(pairwise(words), 1):
        first_height, second_height = first.bottom - first.top, second.bottom - second.top
        if (
            index - 1 in scripts
            and abs(first.bottom - second.bottom) + abs(first_height - second_height) < 0.5
        ):
            if -1 < second.left - first.right < 0.4 * first_height:
                scripts[index] = scripts[index - 1]
        elif second_height < 0.9 * first_height:
            if style := _detect_script(second, first, get_baseline):
                scripts[index] = style, first
        elif (
            first_height < 0.9 * second_height and _detect_script(first, second, get_baseline) == SUPERSCRIPT
        ):
            scripts.setdefault(index - 1, (SUPERSCRIPT, second))
    return scripts


def _is_bullet(text: str) -> bool:
    return len(text) == 1 and (text in "•·‣⁃∙" or unicodedata.category(text) in ("So", "Co"))


def _detect_script(word: Word, base: Word, get_baseline: Callable[[Word], float]) -> TextStyle | None:
    gap = max(word.left - base.right, base.left - word.right)
    if not -0.3 * base.height < gap < 0.4 * base.height or word.height < 0.4 * base.height:
        return None
    if _is_bullet(base.text):
        return None
    baseline_shift = (get_baseline(base) - get_baseline(word)) / base.height
    if 0.15 < baseline_shift < 0.65:
        return SUPERSCRIPT
    return SUBSCRIPT if -0.35 < baseline_shift < -0.06 and word.text[0].isdecimal() else None


def mark_struck_words(words: list[Word], rulings: Sequence[Ruling]) -> list[Ruling]:
    """Mark the words that one of the horizontal `rulings` strikes through, and return the other rulings.

    A strikethrough passes through the middle of words, and ends where they do.
    """
    positions = [ruling.position for ruling in rulings]
    words_by_ruling: dict[Ruling, list[Word]] = defaultdict(list)
    for word in words if rulings else ():
        height = word.bottom - word.top
        first_index = bisect_left(positions, word.top + 0.35 * height)
        for ruling in rulings[first_index : bisect_right(positions, word.top + 0.7 * height)]:
            if measure_overlap(word.x_interval, (ruling.start, ruling.end)) > 0.6 * word.width:
                words_by_ruling[ruling].append(word)
    strike_rulings = set()
    for ruling, line in words_by_ruling.items():
        line.sort(key=lambda word: word.left)
        if max(line[0].left - ruling.start, ruling.end - line[-1].right) < 2 * line[0].height:
            strike_rulings.add(ruling)
            _enclose_in_tildes(line)
    return [ruling for ruling in rulings if ruling not in strike_rulings]


def _enclose_in_tildes(line: list[Word]) -> None:
    """Mark each run of adjacent words, so that no markup spans two cells of a table."""
    starts = [line[0]]
    ends = []
    for previous_word, word in pairwise(line):
        if word.left - previous_word.right > 0.7 * word.height:
            ends.append(previous_word)
            starts.append(word)
    for start, end in zip(starts, [*ends, line[-1]], strict=True):
        if not start.text.startswith("~~"):  # a double strikethrough has two rulings
            start.text = "~~" + start.text
            end.text += "~~"


def insert_check_box(words: list[Word], box: Box, *, is_checked: bool, is_field: bool) -> bool:
    """Add a check box to `words`, beside its label, in place of any character that marks it.

    Return False for a drawn outline that holds other text or has no word on its line, which is no check box.
    """
    line = [word for word in words if box.top < word.center_y < box.bottom]
    words_inside = [word for word in line if box.left < (word.left + word.right) / 2 < box.right]
    holds_text = any(word.text not in _CHECK_MARKS for word in words_inside)
    if not is_field and (holds_text or len(line) == len(words_inside)):
        return False
    is_checked |= bool(words_inside) and not is_field
    for mark in words_inside:
        words.remove(mark)
        line.remove(mark)
    _insert_beside_label(words, line, box, CHECK_BOXES[is_checked])
    return True


def _insert_beside_label(words: list[Word], line: list[Word], box: Box, text: str) -> None:
    """Insert `text` into `words` before the word of `line` that follows `box`, or else beside the nearest."""
    symbol = Word(box.left, box.top, box.right, box.bottom, text, 0, follows_space=True)
    words_after = [
        word for word in line if word.right - box.right > 0 and word.left - box.right < 2 * box.width
    ]
    label = min(words_after or line, key=lambda word: abs(word.left - box.left), default=None)
    if label is None:
        words.append(symbol)
        return
    symbol.top, symbol.bottom, symbol.stream_index = label.top, label.bottom, label.stream_index
    if words_after:
        symbol.right, label.follows_space = max(label.left - 1, box.right), True
    words.insert(words.index(label) + (label.left < box.left), symbol)
