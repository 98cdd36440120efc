"""Locate the lines of text in an image, for OCR.

The detector's time grows with the pixel count, so it gets a reduced image, in which it may miss small print
and lone digits. The ink that it leaves outside all lines goes through it again, at a higher resolution.
"""

import math
from typing import Any

import cv2
import numpy as np
from rapidocr.main import RapidOCRError
from rapidocr.utils.process_img import map_boxes_to_original

_USUAL_PIXEL_COUNT = 1_300_000  # a letter or A4 page at about 120 dpi
_MAX_PIXEL_COUNT = 6_000_000
_MIN_DETECTED_HEIGHT = 6  # of the median glyph, in pixels of the reduced image
_MIN_GLYPH_HEIGHT = 6  # in pixels; a smaller mark is a speck, a dot or a dash
_MIN_UPRIGHT_RATIO = 1.1  # of a digit's height to its width
_MIN_CONTRAST = 40  # between ink and its surroundings, of 255
_MIN_DETECTOR_SIDE = 736  # the detector enlarges an image with a shorter side


def detect_lines(engine: Any, image: Any) -> tuple[list[list[list[float]]], list[Any]]:
    """Return the corners of each line in a PIL image, and its pixels. A vertical line's are turned left."""
    pixels = engine.load_img(image)
    glyphs = _find_glyphs(pixels)
    glyph_height = float(np.median(glyphs[:, 3])) if len(glyphs) else math.inf
    scale = max(_compute_scale(pixels, _USUAL_PIXEL_COUNT), _MIN_DETECTED_HEIGHT / glyph_height)
    boxes = _run_detector(engine, pixels, scale)
    boxes = np.concatenate([boxes, _detect_missed_lines(engine, pixels, glyphs, boxes)])
    lines = [line for box in boxes for line in _split_stacked_lines(box, glyphs)]
    boxes = engine.text_det.sorted_boxes(np.array(lines, np.float32).reshape(-1, 4, 2))
    return boxes.tolist(), engine.crop_text_regions(pixels, boxes)


def _find_glyphs(pixels: Any) -> Any:
    """Return the left, top, width and height of each dark mark that has the shape of a character."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    ink = cv2.adaptiveThreshold(
        gray, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, blockSize=51, C=_MIN_CONTRAST
    )
    marks = cv2.connectedComponentsWithStats(ink)[2][1:]  # the first is the background
    widths, heights, areas = marks[:, 2:].T
    is_rule = (widths > 4 * heights) | (heights > 8 * widths)
    is_speck = (heights < _MIN_GLYPH_HEIGHT) | ((areas > 0.7 * widths * heights) & (heights < 2 * widths))
    return marks[~is_rule & ~is_speck, :4]


def _detect_missed_lines(engine: Any, pixels: Any, glyphs: Any, boxes: Any) -> Any:
    """Return the corners of the lines among the `glyphs` that are outside all `boxes`."""
    is_covered = np.zeros(pixels.shape[:2], np.uint8)
    for box in boxes.round().astype(np.int32):
        cv2.fillConvexPoly(is_covered, box, 1)
    median_height = np.median(glyphs[:, 3]) if len(glyphs) else 0
    max_height = 3 * median_height  # the first pass misses no larger text
    xs, ys = (glyphs[:, :2] + glyphs[:, 2:] // 2).T
    missed_glyphs = glyphs[(glyphs[:, 3] <= max_height) & (is_covered[ys, xs] == 0)]
    if missed_glyphs[:, 3].sum() <= 0.7 * median_height:  # less than one character
        return boxes[:0]
    is_candidate = np.zeros(pixels.shape[:2], bool)
    for left, top, width, height in missed_glyphs:
        margin = 2 * height
        row_slice = slice(max(top - margin, 0), top + height + margin)
        is_candidate[row_slice, max(left - margin, 0) : left + width + margin] = True
    rows, columns = np.flatnonzero(is_candidate.any(axis=1)), np.flatnonzero(is_candidate.any(axis=0))
    # Only the rows and columns that have candidates are searched, with everything else blank.
    selection = np.ix_(rows, columns)
    is_visible = is_candidate[selection] & (is_covered[selection] == 0)
    background = np.median(pixels[selection][is_visible], axis=0)
    shape = max(len(rows), _MIN_DETECTOR_SIDE), max(len(columns), _MIN_DETECTOR_SIDE), 3
    canvas = np.full(shape, background, np.uint8)
    canvas[: len(rows), : len(columns)][is_visible] = pixels[selection][is_visible]
    missed_boxes = _run_detector(engine, canvas, 1)
    for axis, coordinates in enumerate((columns, rows)):
        missed_boxes[..., axis] = coordinates.take(missed_boxes[..., axis].round().astype(int), mode="clip")
    # A thicker box is a part of a logo or figure.
    return missed_boxes[np.ptp(missed_boxes, axis=1).min(axis=1) < 1.5 * max_height]


def _split_stacked_lines(box: Any, glyphs: Any) -> list[Any]:
    """Return a box for each row of upright characters in a vertical `box`, or else only `box`.

    The detector takes a column of digits for one vertical line, so 3, 4 and 5 would be read as 345.
    """
    (left, top), (right, bottom) = box.min(axis=0), box.max(axis=0)
    if bottom - top < right - left:
        return [box]
    xs, ys = (glyphs[:, :2] + glyphs[:, 2:] / 2).T
    box_glyphs = glyphs[(left < xs) & (xs < right) & (top < ys) & (ys < bottom)]
    # In true vertical lines, turned letters are wide and CJK characters are about square.
    if not len(box_glyphs) or (box_glyphs[:, 3] < _MIN_UPRIGHT_RATIO * box_glyphs[:, 2]).any():
        return [box]
    rows: list[list[int]] = []
    for _, glyph_top, _, height in box_glyphs[box_glyphs[:, 1].argsort()]:
        if rows and glyph_top < rows[-1][1]:
            rows[-1][1] = max(rows[-1][1], glyph_top + height)
        else:
            rows.append([glyph_top, glyph_top + height])
    boxes = []
    for row_top, row_bottom in rows:
        margin = (row_bottom - row_top) / 4
        half_width = max((right - left) / 2, 2.5 * margin)  # a narrower box would be turned as vertical
        x0, x1 = (left + right) / 2 - half_width, (left + right) / 2 + half_width
        y0, y1 = row_top - margin, row_bottom + margin
        boxes.append([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    return boxes


def _run_detector(engine: Any, pixels: Any, scale: float) -> Any:
    """Return the corners of the lines in `pixels`, as detected at no more than `scale` times their size."""
    scale = min(scale, _compute_scale(pixels, _MAX_PIXEL_COUNT), 1)
    height, width = (math.ceil(side * scale) for side in pixels.shape[:2])
    reduced_pixels, transforms = engine.preprocess_img(
        cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    )
    try:
        _, detection = engine.detect_and_crop(reduced_pixels, transforms)
    except RapidOCRError:  # raised when there is no text
        return np.empty((0, 4, 2), np.float32)
    return map_boxes_to_original(detection.boxes, transforms, height, width) / scale


def _compute_scale(pixels: Any, pixel_count: int) -> float:
    """Return the factor that gives the image `pixel_count` pixels."""
    return math.sqrt(pixel_count / (pixels.shape[0] * pixels.shape[1]))
