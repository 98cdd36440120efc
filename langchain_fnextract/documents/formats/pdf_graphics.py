"""Read a PDF page's paths, images and annotations. The caller must hold the pdfium lock."""

import ctypes
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from ...errors import import_extra
from ..positions import Point

pdfium = import_extra("pypdfium2", "documents")
raw = pdfium.raw

_MAX_SEGMENT_COUNT = 50_000  # a page with more is a drawing, not a table
_MIN_CHECK_BOX_SIZE, _MAX_CHECK_BOX_SIZE = 6, 20
_MIN_MARK_SIZE, _MAX_MARK_SIZE = 2, 30
_MIN_WHITE_LEVEL = 250
_MAX_SHAPE_COUNT = 2000  # with more, a page's small shapes belong to a drawing
_IDENTITY = pdfium.PdfMatrix()
# Output parameters, which are reused under the pdfium lock.
_COLOR = [ctypes.c_uint() for _ in range(4)]
_COLOR_POINTERS = tuple(map(ctypes.byref, _COLOR))
_BOUNDS = [ctypes.c_float() for _ in range(4)]
_MAX_OVERLAP_TEST_COUNT = 1_000_000
_MAX_RENDERED_TEXT_COUNT = 500  # per page; the overlap test alone decides on the rest
_RENDERED_PAGE_PIXELS = 800  # on each side
_MAX_BLANK_INK_RATIO = 0.15  # a neighbouring line's descenders may reach into a blank area

Bounds = tuple[float, float, float, float]  # left, bottom, right and top, in PDF coordinates
Subpath = list[tuple[Point, int]]  # each point with the type of the segment that ends there


def bind_unchecked(function: Any) -> Any:
    """Return a pdfium function that returns an int, without the conversion of its arguments.

    That is half the time of a call that is made for each glyph. Pass only handles, ints and `ctypes.byref`s.
    """
    unchecked_function = ctypes.cast(function, type(function))
    unchecked_function.restype = ctypes.c_int
    return unchecked_function


_get_fill_color = bind_unchecked(raw.FPDFPageObj_GetFillColor)
_get_render_mode = bind_unchecked(raw.FPDFTextObj_GetTextRenderMode)


class CheckBox(NamedTuple):
    """An outline that was drawn may be something else. One that `is_field` is a form's check box."""

    bounds: Bounds
    is_checked: bool
    is_field: bool = False


@dataclass
class Graphics:
    """`segments` holds each straight stroke's bounds, and each filled shape's."""

    segments: list[Bounds] = field(default_factory=list)
    segment_count: int = 0
    image_areas: list[float] = field(default_factory=list)
    outlines: list[Bounds] = field(default_factory=list)
    marks: list[Bounds] = field(default_factory=list)
    has_hidden_text: bool = False

    def find_check_boxes(self) -> list[CheckBox]:
        """Return the small squares and circles, except those that touch, as the cells of a grid do."""
        if len(self.outlines) + len(self.marks) > _MAX_SHAPE_COUNT:
            return []
        outlines = dict.fromkeys(self.outlines)
        corner_counts = Counter(corner for outline in outlines for corner in _list_corners(outline))
        return [
            CheckBox(outline, any(_is_mark_inside(mark, outline) for mark in self.marks))
            for outline in outlines
            if all(corner_counts[corner] == 1 for corner in _list_corners(outline))
        ]


@dataclass
class Annotations:
    check_boxes: list[CheckBox] = field(default_factory=list)
    strikeouts: list[Bounds] = field(default_factory=list)
    has_text: bool = False
    has_comments: bool = False


def read_annotations(page: Any) -> Annotations:
    annotations = Annotations()
    for index in range(raw.FPDFPage_GetAnnotCount(page.raw)):
        handle = raw.FPDFPage_GetAnnot(page.raw, index)
        if not raw.FPDFAnnot_GetFlags(handle) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            _add_annotation(page, handle, annotations)
        raw.FPDFPage_CloseAnnot(handle)
    return annotations


def _add_annotation(page: Any, handle: Any, annotations: Annotations) -> None:
    subtype = raw.FPDFAnnot_GetSubtype(handle)
    annotations.has_text |= subtype in (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT)
    annotations.has_comments |= subtype == raw.FPDF_ANNOT_TEXT
    if subtype == raw.FPDF_ANNOT_STRIKEOUT:
        quad = raw.FS_QUADPOINTSF()
        for index in range(raw.FPDFAnnot_CountAttachmentPoints(handle)):
            raw.FPDFAnnot_GetAttachmentPoints(handle, index, quad)
            corners = [(quad.x1, quad.y1), (quad.x2, quad.y2), (quad.x3, quad.y3), (quad.x4, quad.y4)]
            annotations.strikeouts.append(_compute_bounds(corners))
    elif subtype == raw.FPDF_ANNOT_WIDGET and page.formenv:
        field_type = raw.FPDFAnnot_GetFormFieldType(page.formenv.raw, handle)
        if field_type in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
            rect = raw.FS_RECTF()
            raw.FPDFAnnot_GetRect(handle, rect)
            bounds = _compute_bounds([(rect.left, rect.bottom), (rect.right, rect.top)])
            is_checked = bool(raw.FPDFAnnot_IsChecked(page.formenv.raw, handle))
            annotations.check_boxes.append(CheckBox(bounds, is_checked, is_field=True))


def read_graphics(page: Any) -> Graphics:
    """Return the page's paths and images, and deactivate its hidden text, so that pdfium doesn't read it.

    Text is hidden if it is white or unpainted, overlaps no graphic, and renders as a blank area. Over an
    image it is a caption, or a scan's text layer.
    """
    graphics = Graphics()
    unpainted_texts, backgrounds = [], []
    objects = _iter_objects(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, _IDENTITY)
    for handle, object_type, parent_matrix in objects:
        if object_type == raw.FPDF_PAGEOBJ_TEXT:
            if _is_unpainted(handle):
                unpainted_texts.append((handle, parent_matrix))
            continue
        backgrounds.append((handle, parent_matrix))
        if object_type == raw.FPDF_PAGEOBJ_IMAGE:
            matrix = _get_matrix(handle, parent_matrix)
            graphics.image_areas.append(abs(matrix.a * matrix.d - matrix.b * matrix.c))
        elif object_type == raw.FPDF_PAGEOBJ_PATH:
            graphics.segment_count += raw.FPDFPath_CountSegments(handle)
            if graphics.segment_count < _MAX_SEGMENT_COUNT:
                _add_path(handle, _get_matrix(handle, parent_matrix), graphics)
    if unpainted_texts and len(unpainted_texts) * len(backgrounds) < _MAX_OVERLAP_TEST_COUNT:
        graphics.has_hidden_text = _deactivate_hidden_text(page, unpainted_texts, backgrounds)
    return graphics


def _iter_objects(parent: Any, count_objects: Any, get_object: Any, parent_matrix: Any) -> Iterator[Any]:
    """Yield the handle, type and parent's transformation matrix of every object in `parent`."""
    for index in range(count_objects(parent)):
        handle = get_object(parent, index)
        object_type = raw.FPDFPageObj_GetType(handle)
        if object_type == raw.FPDF_PAGEOBJ_FORM:
            matrix = _get_matrix(handle, parent_matrix)
            yield from _iter_objects(handle, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, matrix)
        else:
            yield handle, object_type, parent_matrix


def _get_matrix(handle: Any, parent_matrix: Any) -> Any:
    raw_matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(handle, raw_matrix)
    matrix = pdfium.PdfMatrix.from_raw(raw_matrix)
    return matrix if parent_matrix is _IDENTITY else matrix.multiply(parent_matrix)


def _has_blank_fill(handle: Any) -> bool:
    if not _get_fill_color(handle, *_COLOR_POINTERS):
        return False
    red, green, blue, alpha = _COLOR
    is_white = red.value >= _MIN_WHITE_LEVEL and min(green.value, blue.value) >= _MIN_WHITE_LEVEL
    return is_white or not alpha.value


def _is_unpainted(text: Any) -> bool:
    mode = _get_render_mode(text)
    if mode == raw.FPDF_TEXTRENDERMODE_FILL:
        return _has_blank_fill(text)
    return bool(mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE)


def _get_object_bounds(handle: Any, parent_matrix: Any) -> Bounds:
    left, bottom, right, top = _BOUNDS
    raw.FPDFPageObj_GetBounds(handle, left, bottom, right, top)
    bounds = left.value, bottom.value, right.value, top.value
    return bounds if parent_matrix is _IDENTITY else parent_matrix.on_rect(*bounds)


def _deactivate_hidden_text(page: Any, texts: list[Any], backgrounds: list[Any]) -> bool:
    """Deactivate the `texts` that are on a blank area of `page`, and return whether there were any."""
    painted_bounds = [
        _get_object_bounds(handle, matrix)
        for handle, matrix in backgrounds
        if raw.FPDFPageObj_GetType(handle) != raw.FPDF_PAGEOBJ_PATH or not _is_blank_path(handle)
    ]
    has_hidden_text, rendered_count = False, 0
    for handle, matrix in texts:
        bounds = _get_object_bounds(handle, matrix)
        if not _is_isolated(bounds, painted_bounds):
            continue
        rendered_count += 1
        if rendered_count > _MAX_RENDERED_TEXT_COUNT or _is_blank_area(page, bounds):
            raw.FPDFPageObj_SetIsActive(handle, False)
            has_hidden_text = True
    return has_hidden_text


def _is_isolated(bounds: Bounds, other_bounds: list[Bounds]) -> bool:
    """Return whether `bounds` has an area and overlaps none of `other_bounds`."""
    left, bottom, right, top = bounds
    has_area = right > left and top > bottom
    return has_area and not any(
        x0 < right and x1 > left and y0 < top and y1 > bottom for x0, y0, x1, y1 in other_bounds
    )


def _is_blank_area(page: Any, bounds: Bounds) -> bool:
    """Render `bounds`, and return whether it is white. pdfium reports a gradient fill's colour as white."""
    size = _RENDERED_PAGE_PIXELS
    x, y = ctypes.c_int(), ctypes.c_int()
    corners: list[Point] = []
    for corner in (bounds[:2], bounds[2:]):
        raw.FPDF_PageToDevice(page.raw, 0, 0, size, size, 0, *corner, x, y)
        corners.append((min(max(x.value, 0), size), min(max(y.value, 0), size)))
    left, top, right, bottom = map(int, _compute_bounds(corners))
    width, height = max(right - left, 1), max(bottom - top, 1)
    with closing(pdfium.PdfBitmap.new_native(width, height, raw.FPDFBitmap_Gray)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, width, height)
        raw.FPDF_RenderPageBitmap(bitmap.raw, page.raw, -left, -top, size, size, 0, 0)
        inked_count = len(bytes(bitmap.buffer).translate(None, bytes(range(_MIN_WHITE_LEVEL, 256))))
    return inked_count <= _MAX_BLANK_INK_RATIO * width * height


def _get_draw_mode(path: Any) -> tuple[bool, bool]:
    """Return whether the path is filled, and whether it is stroked."""
    fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(path, fill_mode, is_stroked)
    return bool(fill_mode.value), bool(is_stroked.value)


def _is_blank_path(path: Any) -> bool:
    return not _get_draw_mode(path)[1] and _has_blank_fill(path)


def _add_path(path: Any, matrix: Any, graphics: Graphics) -> None:
    _, is_stroked = _get_draw_mode(path)
    for subpath in _read_subpaths(path, matrix):
        bounds = _compute_bounds([point for point, _ in subpath])
        if is_stroked and len(subpath) > 2:
            graphics.segments += [
                _compute_bounds([start, end])
                for (start, _), (end, segment_type) in pairwise(subpath)
                if segment_type == raw.FPDF_SEGMENT_LINETO
            ]
        elif len(subpath) > 1:
            graphics.segments.append(bounds)
        width, height = bounds[2] - bounds[0], bounds[3] - bounds[1]
        if _MIN_MARK_SIZE <= width <= _MAX_MARK_SIZE and _MIN_MARK_SIZE <= height <= _MAX_MARK_SIZE:
            _add_small_shape(path, subpath, bounds, graphics)


def _add_small_shape(path: Any, subpath: Subpath, bounds: Bounds, graphics: Graphics) -> None:
    is_filled, is_stroked = _get_draw_mode(path)
    is_inked = is_filled and not _has_blank_fill(path)
    if is_stroked and not is_inked and _is_box_outline(subpath, bounds):
        graphics.outlines.append(bounds)
    elif is_stroked or is_inked:
        graphics.marks.append(bounds)


def _read_subpaths(path: Any, matrix: Any) -> list[Subpath]:
    x, y = _BOUNDS[:2]
    a, b, c, d, e, f = matrix.get()
    subpaths: list[Subpath] = []
    for index in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        segment_type = raw.FPDFPathSegment_GetType(segment)
        if segment_type == raw.FPDF_SEGMENT_MOVETO or not subpaths:
            subpaths.append([])
        subpaths[-1].append(((a * x.value + c * y.value + e, b * x.value + d * y.value + f), segment_type))
    return subpaths


def _compute_bounds(points: list[Point]) -> Bounds:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _is_box_outline(subpath: Subpath, bounds: Bounds) -> bool:
    """Return whether the subpath is a closed square or circle of a check box's size."""
    width, height = bounds[2] - bounds[0], bounds[3] - bounds[1]
    (first_x, first_y), (last_x, last_y) = subpath[0][0], subpath[-1][0]
    is_closed = len(subpath) >= 5 and abs(first_x - last_x) + abs(first_y - last_y) < 1
    return (
        is_closed and _MIN_CHECK_BOX_SIZE <= width <= _MAX_CHECK_BOX_SIZE and abs(width - height) < width / 5
    )


def _list_corners(bounds: Bounds) -> list[tuple[int, int]]:
    return [(round(x), round(y)) for x in bounds[::2] for y in bounds[1::2]]


def _is_mark_inside(mark: Bounds, outline: Bounds) -> bool:
    """Return whether `mark` is centred in `outline`."""
    left, bottom, right, top = outline
    return left < (mark[0] + mark[2]) / 2 < right and bottom < (mark[1] + mark[3]) / 2 < top
