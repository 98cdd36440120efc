"""Put the words of lines that have right-to-left text in reading order."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from .words import Word

_RIGHT_TO_LEFT = re.compile(
    "[\u05d0-\u05f4\u0620-\u064a\u066e-\u06d5\u0750-\u077f\ufb1d-\ufdfb\ufe70-\ufefc]"
)


def order_bidirectional_lines(words: list[Word]) -> list[Word]:
    """Replace the adjacent words of each line that has right-to-left text with one, in reading order.

    pdfium orders the letters of a word correctly, but not the words of a line that mixes directions.
    """
    page_text = "".join([word.text for word in words])
    if page_text.isascii() or not _RIGHT_TO_LEFT.search(page_text):
        return words
    ordered_words: list[Word] = []
    for line in _iter_lines(words):
        if any(_RIGHT_TO_LEFT.search(word.text) for word in line):
            ordered_words += map(_join_words, _split_at_gaps(line))
        else:
            ordered_words += line
    return ordered_words


def _iter_lines(words: list[Word]) -> Iterator[list[Word]]:
    start = 0
    for index, word in enumerate(words):
        if not words[start].top < word.center_y < words[start].bottom:
            yield words[start:index]
            start = index
    yield words[start:]


def _split_at_gaps(line: list[Word]) -> list[list[Word]]:
    """Return each run of adjacent words, from left to right."""
    line = sorted(line, key=lambda word: word.left)
    runs = [[line[0]]]
    for previous_word, word in pairwise(line):
        if word.left - previous_word.right > 0.6 * word.height:
            runs.append([])
        runs[-1].append(word)
    return runs


def _detect_directions(words: list[Word]) -> tuple[bool, list[bool]]:
    """Return whether the line, and each of its words, runs from right to left.

    A number or symbol takes the direction of the words around it if they agree, and otherwise the line's.
    """
    letter_directions = {
        index: bool(_RIGHT_TO_LEFT.search(word.text))
        for index, word in enumerate(words)
        if any(map(str.isalpha, word.text))
    }
    balance = sum(len(words[index].text) * (1 if value else -1) for index, value in letter_directions.items())
    line_direction = balance > 0
    directions = [letter_directions.get(index, line_direction) for index in range(len(words))]
    for first, second in pairwise(letter_directions):
        if letter_directions[first] == letter_directions[second]:
            directions[first:second] = [letter_directions[first]] * (second - first)
    return line_direction, directions


def _join_words(words: list[Word]) -> Word:
    """Join `words`, which are ordered from left to right."""
    is_right_to_left, directions = _detect_directions(words)
    runs = []
    for is_reversed, group in groupby(range(len(words)), key=directions.__getitem__):
        runs.append(list(group)[:: -1 if is_reversed else 1])
    indexes = [index for run in runs[:: -1 if is_right_to_left else 1] for index in run]
    text = words[indexes[0]].text
    for previous_index, index in pairwise(indexes):
        left, right = words[min(previous_index, index)], words[max(previous_index, index)]
        text += ("" if right.left - left.right < 0.08 * right.height else " ") + words[index].text
    longest_word = max(words, key=lambda word: len(word.text))
    stream_index = min(word.stream_index for word in words)
    word_boxes = tuple(words[index].get_box() for index in indexes)
    return Word(
        words[0].left, longest_word.top, words[-1].right, longest_word.bottom, text, stream_index, word_boxes
    )
