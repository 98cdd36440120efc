"""Recognize the text in images."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from statistics import median
from typing import Any

from ...errors import import_extra
from ..layout.boxes import Phrase, has_cjk
from ..omissions import Omission
from ..positions import Point, compute_axes

# Recognizing one image already uses every core.
_LOCK = threading.Lock()
_MIN_LINE_CONFIDENCE = 0.75
_MIN_LEGIBLE_SHARE = 0.7  # of the total length of a page's lines
_MAX_CHARACTER_WIDTH = 1.2  # in line heights; a line with wider characters was only partly recognized
_ORIENTATION_SAMPLE_SIZE = 12
_MAX_THREAD_COUNT = 8
_ENGINE_PARAMETERS = {
    "Global.log_level": "critical",
    # ONNX Runtime's own threads spin while they wait. Lines are read in parallel instead.
    "EngineConfig.onnxruntime.intra_op_num_threads": 1,
    "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
    "Global.max_side_len": 1_000_000,  # `detect_lines` limits the area instead
    "Det.max_candidates": 100_000,  # by default, lines after the first 1,000 are dropped
    "Rec.rec_img_shape": [3, 48, 160],  # the minimum size; by default a short cell is padded to 320
}


@dataclass
class Scan:
    """The lines that OCR read. If the page `is_illegible`, it has text but no lines are given."""

    phrases: list[Phrase] = field(default_factory=list)
    omissions: set[Omission] = field(default_factory=set)
    axes: tuple[Point, ...] = ()
    is_illegible: bool = False

    def describe_failure(self) -> str:
        if self.is_illegible:
            return "OCR can't read its text, which may be blurred, handwritten or in an unsupported script"
        return "OCR found no text on it"


@cache
def load_engine() -> Any:
    # ONNX Runtime sends telemetry to Microsoft unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import_extra("onnxruntime", "ocr")
    return import_extra("rapidocr", "ocr").RapidOCR(params=_ENGINE_PARAMETERS)


def recognize_page(image: Any) -> Scan:
    """Return the legible lines of text in a PIL image, which may be turned by any number of quarter turns."""
    engine = load_engine()
    from .ocr_detection import detect_lines  # imports the extra's packages

    image = image.convert("RGB")
    with _LOCK:
        boxes, crops = detect_lines(engine, image)
        angle = _detect_rotation(boxes, crops) if crops else 0
        if angle:
            image = image.rotate(angle, expand=True)
            boxes, crops = detect_lines(engine, image)
        if not crops:
            return Scan()
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREAD_COUNT)) as pool:
            raw_texts, confidences = zip(*pool.map(_recognize_line, crops), strict=True)
    lengths = [crop.shape[1] / crop.shape[0] for crop in crops]
    texts = list(map(_select_legible_text, raw_texts, confidences, lengths))
    illegible_length = sum(length for length, text in zip(lengths, texts, strict=True) if not text)
    if illegible_length > (1 - _MIN_LEGIBLE_SHARE) * sum(lengths):
        return Scan(is_illegible=True)
    omissions = {Omission.ILLEGIBLE} if illegible_length else set()
    slope = _estimate_skew(boxes)
    scale = 800 / max(image.size)  # makes a unit about one point, as on a PDF page
    width, height = (size * scale * (1 + slope**2) for size in image.size)
    axes = compute_axes(lambda x, y: ((x - y * slope) / width, (y + x * slope) / height), angle)
    return Scan(_build_phrases(boxes, texts, slope, scale), omissions, axes)


def _recognize_line(crop: Any) -> tuple[str, float]:
    """Return a line's text and the confidence in it. In a batch, each line would be padded to the longest."""
    result = load_engine().recognize_txt([crop])
    return result.txts[0], result.scores[0]


def _select_legible_text(text: str, confidence: float, length: float) -> str:
    """Return `text`, or "" if it is doubtful or too short for a line that is `length` times its height."""
    max_length = (len(text) + 1) * _MAX_CHARACTER_WIDTH * (2 if has_cjk(text) else 1)
    return " ".join(text.split()) if confidence >= _MIN_LINE_CONFIDENCE and length < max_length else ""


def _detect_rotation(boxes: list[list[list[float]]], crops: list[Any]) -> int:
    """Return the counterclockwise angle that makes most of the longest lines upright."""
    indexes = sorted(range(len(crops)), key=lambda index: -crops[index].shape[1] / crops[index].shape[0])
    indexes = indexes[:_ORIENTATION_SAMPLE_SIZE]
    _, classification = load_engine().cls_and_rotate([crops[index] for index in indexes])
    votes: dict[int, float] = dict.fromkeys((0, 90, 180, 270), 0)
    for index, (label, score) in zip(indexes, classification.cls_res, strict=True):
        top_left, top_right, _, bottom_left = boxes[index]
        is_vertical = math.dist(top_left, bottom_left) >= 1.5 * math.dist(top_left, top_right)
        height, width = crops[index].shape[:2]
        votes[90 * is_vertical + int(label)] += (score - 0.5) * width / height
    return max(votes, key=votes.__getitem__)


def _build_phrases(
    boxes: list[list[list[float]]], texts: list[str], slope: float, scale: float
) -> list[Phrase]:
    """Return the non-empty `texts` with deskewed coordinates."""
    phrases: list[Phrase] = []
    for corners, text in zip(boxes, texts, strict=True):
        xs = [(x + y * slope) * scale for x, y in corners]
        ys = [(y - x * slope) * scale for x, y in corners]
        if text:
            bounds = min(xs), min(ys), max(xs), max(ys)
            phrases.append(Phrase(*bounds, text, len(phrases), ((text, *bounds),)))
    return phrases


def _estimate_skew(boxes: list[list[list[float]]]) -> float:
    """Return the median slope of the long boxes or, if they are few, the slope that best aligns all boxes."""
    slopes, centers, heights = [], [], []
    for (left, top), (right, right_top), (end_x, end_y), bottom_left in boxes:
        centers.append(((left + end_x) / 2, (top + end_y) / 2))
        heights.append(math.dist((left, top), bottom_left))
        if right - left > 12 * heights[-1]:
            slopes.append((right_top - top) / (right - left))
    if len(slopes) >= 5:
        return median(slopes)
    tolerance = max(median(heights) / 3, 1)

    def score_slope(slope: float) -> float:
        ys = sorted(y - x * slope for x, y in centers)
        return sum(max(1 - (lower - upper) / tolerance, 0) for upper, lower in pairwise(ys)) - 10 * abs(slope)

    return max((step / 1000 for step in range(-60, 61)), key=score_slope)
