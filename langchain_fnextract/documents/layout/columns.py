"""Find a page's reading order, by splitting it into regions that are each read from top to bottom."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, pairwise
from statistics import median

from .boxes import Box, Line, Phrase, group_into_lines, has_cjk

_MAX_DEPTH = 12
_MAX_GUTTER_COUNT = 16

Band = list[Box]  # boxes that overlap vertically


def split_into_regions(boxes: Sequence[Box], depth: int = 0) -> Iterator[Sequence[Box]]:
    """Yield regions in reading order. Columns of prose are separated, and a table's columns are not."""
    left, right = _find_largest_column_pair(boxes) if depth < _MAX_DEPTH else ([], [])
    if not left:
        yield boxes
        return
    top = min(box.top for box in left + right)
    column_box_ids = set(map(id, left + right))
    boxes_above: list[Box] = []
    boxes_below: list[Box] = []
    for box in boxes:
        if id(box) not in column_box_ids:
            (boxes_above if box.top < top else boxes_below).append(box)
    for region in (boxes_above, left, right, boxes_below):
        yield from split_into_regions(region, depth + 1)


def _find_largest_column_pair(boxes: Sequence[Box]) -> tuple[list[Box], list[Box]]:
    """Return the left and right columns that hold the most boxes, or two empty lists."""
    largest_pair: tuple[list[Box], list[Box]] = ([], [])
    bands = _group_into_bands(boxes)
    for gutter in _find_gutters(boxes):
        for section in _iter_sections(bands, gutter):
            if len(section) > sum(map(len, largest_pair)):
                left = [box for box in section if box.left < gutter]
                right = [box for box in section if box.left >= gutter]
                if _are_text_columns(select_phrases(left), select_phrases(right)):
                    largest_pair = left, right
    return largest_pair


def select_phrases(boxes: Sequence[Box]) -> list[Phrase]:
    return [box for box in boxes if isinstance(box, Phrase)]


def _find_gutters(boxes: Sequence[Box]) -> list[float]:
    """Return an x coordinate just left of each inner margin that several boxes share."""
    margins = Counter(int(box.left // 4) for box in boxes)
    shared_margins = [margin for margin, count in margins.most_common(_MAX_GUTTER_COUNT) if count >= 2]
    return sorted(margin * 4 - 1.0 for margin in shared_margins if margin != min(margins))


def _group_into_bands(boxes: Sequence[Box]) -> list[Band]:
    bands: list[Band] = []
    bottom = -math.inf
    for box in sorted(boxes, key=lambda box: box.top):
        tolerance = box.height / 4 if isinstance(box, Phrase) else 0
        if box.top + tolerance >= bottom:
            bands.append([])
        bands[-1].append(box)
        bottom = max(bottom, box.bottom - tolerance)
    return bands


def _iter_sections(bands: list[Band], gutter: float) -> Iterator[list[Box]]:
    """Yield the boxes of each vertical section of the page in which nothing crosses `gutter`."""
    for is_crossed, run in groupby(bands, lambda band: any(box.left < gutter < box.right for box in band)):
        if not is_crossed:
            for block in _select_tall_blocks(_split_by_stream_order(list(run), gutter)):
                yield list(chain.from_iterable(_strip_page_header_and_footer(block)))


def _split_by_stream_order(bands: list[Band], gutter: float) -> list[list[Band]]:
    """Separate columns from a table above or below them, by the order in which the file stores them."""
    blocks: list[list[Band]] = []
    last_left, first_right = -math.inf, math.inf
    for band in bands:
        phrases = select_phrases(band)
        left = max((phrase.stream_index for phrase in phrases if phrase.left < gutter), default=-math.inf)
        right = min((phrase.stream_index for phrase in phrases if phrase.left >= gutter), default=math.inf)
        last_left, first_right = max(last_left, left), min(first_right, right)
        # A footnote is also stored out of order, but after the line beside it. A row is stored left to right.
        if not blocks or (last_left > first_right and -math.inf < left < right < math.inf):
            blocks.append([])
            last_left, first_right = left, right
        blocks[-1].append(band)
    return blocks


def _select_tall_blocks(blocks: list[list[Band]]) -> list[list[Band]]:
    """Return the blocks of three lines or more, or one block of all bands if those hold under a third."""
    all_bands = list(chain.from_iterable(blocks))
    tall_blocks: list[list[Band]] = []
    for block in blocks:
        line_height = min(box.height for box in block[0])
        if tall_blocks and len(block) > 2 and _measure_gap(tall_blocks[-1][-1], block[0]) < line_height / 2:
            tall_blocks[-1] += block
        elif max(box.bottom for box in block[-1]) - min(box.top for box in block[0]) > 2.9 * line_height:
            tall_blocks.append(block)
    return tall_blocks if 3 * sum(map(len, tall_blocks)) >= len(all_bands) else [all_bands]


def _measure_gap(upper: Band, lower: Band) -> float:
    return min(box.top for box in lower) - max(box.bottom for box in upper)


def _strip_page_header_and_footer(bands: list[Band]) -> list[Band]:
    def has_gap_below(index: int) -> bool:
        upper, lower = bands[index], bands[index + 1]
        return _measure_gap(upper, lower) > 1.5 * min(box.height for box in upper + lower)

    start = 0
    for index in range(min(4, len(bands) // 4)):
        if len(bands[index]) <= 4 and has_gap_below(index):
            start = index + 1
    if any(len(band) > 4 for band in bands[:start]):
        start = 0
    has_footer = len(bands) > 3 and len(bands[-1]) <= 4 and has_gap_below(-2)
    return bands[start:-1] if has_footer else bands[start:]


def _are_text_columns(left: list[Phrase], right: list[Phrase]) -> bool:
    """Return whether `left` is read before `right`, and not across it as a table's rows are."""
    if len(left) < 2 or len(right) < 2:
        return False
    left_lines, right_lines = group_into_lines(left), group_into_lines(right)
    is_left_prose = _is_prose([line[-1] for line in left_lines])
    is_right_prose = _is_prose([line[0] for line in right_lines])
    if not _is_stored_by_column(left, right):
        # Long cells side by side are also prose, but a table's rows start together, after a gap or a label.
        split_line_count = sum(len(line) > 1 for line in left_lines)
        return is_left_prose and is_right_prose and split_line_count < len(left_lines) / 8
    if is_left_prose and (is_right_prose or len(left_lines) >= 6):
        return True
    if is_right_prose and len(right_lines) >= 6:
        return True
    if _has_wrapped_sentence(left) and _has_wrapped_sentence(right):
        return True
    return _have_different_baselines(left_lines, right_lines)


def _is_stored_by_column(left: list[Phrase], right: list[Phrase]) -> bool:
    """Return whether the file's order rarely alternates between `left` and `right`."""
    sides = [(phrase.stream_index, True) for phrase in left]
    sides += [(phrase.stream_index, False) for phrase in right]
    alternation_count = sum(first[1] != second[1] for first, second in pairwise(sorted(sides)))
    return alternation_count <= max(1, min(len(left), len(right)) // 8)


def _has_wrapped_sentence(phrases: list[Phrase]) -> bool:
    return any(
        above.width > 14 * above.height and continues_sentence(above.text, below.text)
        for above, below in pairwise(phrases)
    )


def _have_different_baselines(left_lines: list[Line], right_lines: list[Line]) -> bool:
    shorter_column, longer_column = sorted((left_lines, right_lines), key=len)
    baselines = {round(line[0].bottom + shift) for line in longer_column for shift in (-1, 0, 1)}
    shared_count = sum(round(line[0].bottom) in baselines for line in shorter_column)
    return len(shorter_column) >= 4 and shared_count < len(shorter_column) / 2


def _is_prose(lines: list[Phrase]) -> bool:
    """Return whether `lines` fill their column, and their sentences continue from one to the next."""
    if len(lines) < 3:
        return False
    column_width = sorted(line.width for line in lines)[len(lines) * 3 // 4]
    if column_width < 9 * median(line.height for line in lines):
        return False
    wrapped_count = sum(
        above.width > 0.75 * column_width and continues_sentence(above.text, below.text)
        for above, below in pairwise(lines)
    )
    return wrapped_count >= max(2, 0.25 * len(lines))


def continues_sentence(text_above: str, text_below: str) -> bool:
    """Return whether `text_above` has several words and `text_below` starts with a non-uppercase letter."""
    has_several_words = text_above.count(" ") >= 2 or (len(text_above) >= 12 and has_cjk(text_above))
    return has_several_words and text_below[0].isalpha() and not text_below[0].isupper()
