"""Parse ODT, ODP and ODS files."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring, tostring

from .. import limits
from ..document import Document
from ..inline import TextStyle, join_runs
from ..limits import ExpansionBudget
from ..omissions import Omission, format_warnings
from .anydoc import END_MARKER, START_MARKERS, parse_marked_file
from .office_xml import Package, build_password_error, get_attribute, get_local_name, strip_namespaces
from .sheets import CellRange, Sheet, render_worksheet

_MANIFEST = "meta-inf/manifest.xml"
_MAX_STYLE_DEPTH = 20
_MAX_COLUMN = 16_384
_CELLS_PER_COPIED_ELEMENT = 20  # converting an element takes about as long as building this many cells
_CHARACTERS_BY_TAG = {"s": " ", "tab": " ", "line-break": "\n"}
_OMISSIONS_BY_TAG = {"annotation": Omission.COMMENT, "image": Omission.IMAGE}
_GROUP_TAGS = re.compile(r"table-(?:header-)?(?:rows|columns)|table-(?:row|column)-group")


class _Format(NamedTuple):
    script: str = ""
    is_struck: bool = False
    is_hidden: bool = False


def parse_opendocument(package: Package, name: str, budget: ExpansionBudget) -> Document:
    if _MANIFEST in package.members and b":encryption-data" in package.read_part(_MANIFEST):
        raise build_password_error(name)
    content = fromstring(package.read_part("content.xml"))
    styles_root = (
        fromstring(package.read_part("styles.xml")) if "styles.xml" in package.members else Element("")
    )
    styles = _StyleSheet(styles_root, content)
    if content.find("{*}body/{*}spreadsheet") is not None:
        return _SpreadsheetReader(name, styles, budget).parse_sheets(strip_namespaces(content))
    _charge_repeated_cells(content, budget)
    _charge_repeated_cells(styles_root, budget)
    omissions = _remove_comments(content)
    for shape in content.iterfind(".//{*}p/*/{*}p/.."):  # the converter joins its text to the paragraph's
        for paragraph in shape.iterfind("{*}p"):
            paragraph.text, paragraph.tail = f" {paragraph.text or ''}", " "
    _insert_markers(content, styles, _Format())
    body = content.find("{*}body/{*}text")
    if body is not None:  # the converter omits page headers and footers
        _insert_markers(styles_root, _StyleSheet(styles_root), _Format())
        body[:0] = styles_root.findall(".//{*}master-page/{*}header/*")
        body.extend(styles_root.findall(".//{*}master-page/{*}footer/*"))
    data = package.build_archive({"content.xml": tostring(content)})
    return parse_marked_file(data, name, "odp" if body is None else "odt", budget, omissions)


def _charge_repeated_cells(element: Element, budget: ExpansionBudget, copy_count: int = 1) -> None:
    """Count the copies of repeated rows and cells in `budget`, before the converter builds them."""
    tag = get_local_name(element.tag)
    if tag == "table-row":
        copy_count *= _get_count(element, "number-rows-repeated")
    elif tag == "table-cell":
        copy_count *= _get_count(element, "number-columns-repeated")
    if copy_count > 1:
        budget.add_cells((copy_count - 1) * _CELLS_PER_COPIED_ELEMENT)
        budget.add_cells(copy_count - 1, (element.text or "") + (element.tail or ""))
    for child in element:
        _charge_repeated_cells(child, budget, copy_count)


def _remove_comments(content: Element) -> set[Omission]:
    """Empty each comment, whose text the converter would join to the paragraph's."""
    comments = content.findall(".//{*}annotation[{*}p]")
    for comment in comments:
        del comment[:]
    return {Omission.COMMENT} if comments else set()


class _StyleSheet:
    def __init__(self, *roots: Element) -> None:
        self._styles = {
            get_attribute(style, "name"): style for root in roots for style in root.iterfind(".//{*}style")
        }
        self._formats: dict[tuple[str, _Format], _Format] = {}

    def apply_style(self, style_name: str, parent_format: _Format, depth: int = 0) -> _Format:
        """Return `parent_format` with the properties that the style and its parents set."""
        if style_name not in self._styles or depth > _MAX_STYLE_DEPTH:
            return parent_format
        if (style_name, parent_format) not in self._formats:
            style = self._styles[style_name]
            result = self.apply_style(get_attribute(style, "parent-style-name"), parent_format, depth + 1)
            properties = {get_local_name(key): value for group in style for key, value in group.items()}
            self._formats[style_name, parent_format] = _apply_properties(result, properties)
        return self._formats[style_name, parent_format]


def _apply_properties(parent_format: _Format, properties: dict[str, str]) -> _Format:
    script, is_struck, is_hidden = parent_format
    if position := properties.get("text-position", "").partition(" ")[0]:
        baseline_shift = {"super": 33.0, "sub": -33.0}.get(position) or float(position.rstrip("%"))
        script = "superscript" if baseline_shift > 10 else "subscript" if baseline_shift < -5 else ""
    # LibreOffice Calc writes only the type for a part of a cell.
    if line_values := {properties.get(f"text-line-through-{key}") for key in ("style", "type")} - {None}:
        is_struck = "none" not in line_values
    if display := properties.get("display") or properties.get("visibility"):
        is_hidden = display in ("none", "false", "hidden")
    return _Format(script, is_struck, is_hidden)


def _insert_markers(element: Element, styles: _StyleSheet, parent_format: _Format) -> None:
    """Enclose each script and hidden text below `element` in markers."""
    text_format = styles.apply_style(get_attribute(element, "style-name"), parent_format)
    if get_local_name(element.tag) == "note":  # its body doesn't take the style of its citation
        text_format = _Format(is_hidden=parent_format.is_hidden)
    elif parent_format.is_hidden or get_attribute(element, "display") == "none":
        text_format = _Format(is_hidden=True)
    if get_local_name(element.tag) == "page-number":  # a placeholder until the page is laid out
        element.text = None
    marker = START_MARKERS.get("hidden" if text_format.is_hidden else text_format.script)
    element.text = _enclose_text(element.text, marker)
    for child in element:
        _insert_markers(child, styles, text_format)
        child.tail = _enclose_text(child.tail, marker)


def _enclose_text(text: str | None, marker: str | None) -> str | None:
    """Return `text` between `marker` and `END_MARKER`, unless it is blank or there is no marker."""
    if marker and text and text.strip():
        return marker + text + END_MARKER
    return text


def _iter_rows_and_columns(parent: Element) -> Iterator[Element]:
    for child in parent:
        if _GROUP_TAGS.fullmatch(child.tag):
            yield from _iter_rows_and_columns(child)
        elif child.tag in ("table-row", "table-column"):
            yield child


def _get_count(element: Element, name: str) -> int:
    return max(int(get_attribute(element, name, "1")), 1)


class _SpreadsheetReader:
    """Reads ODS from its XML, because the converter gives hidden rows and sheets as visible ones."""

    def __init__(self, name: str, styles: _StyleSheet, budget: ExpansionBudget) -> None:
        self._name, self._styles, self._budget = name, styles, budget
        self._omissions: set[Omission] = set()
        self._cell_count = 0

    def parse_sheets(self, content: Element) -> Document:
        blocks = []
        for table in content.iterfind("body/spreadsheet/table"):
            if self._styles.apply_style(get_attribute(table, "style-name"), _Format()).is_hidden:
                self._omissions.add(Omission.HIDDEN_CELLS)
                continue
            for tag, omission in _OMISSIONS_BY_TAG.items():
                self._omissions.update(omission for _ in table.iter(tag))
            blocks.append(render_worksheet(self._read_sheet(table), self._budget, self._omissions))
        return Document("\n\n".join(filter(None, blocks)), warnings=format_warnings(self._omissions))

    def _read_sheet(self, table: Element) -> Sheet:
        sheet = Sheet(get_attribute(table, "name"))
        column_styles: list[str] = []
        row_number = 0
        for element in _iter_rows_and_columns(table):
            is_hidden = get_attribute(element, "visibility", "visible") != "visible"
            if element.tag == "table-column":
                start = len(column_styles)
                count = min(_get_count(element, "number-columns-repeated"), _MAX_COLUMN - start)
                column_styles += [get_attribute(element, "default-cell-style-name")] * count
                sheet.hidden_columns.update(range(start, start + count) if is_hidden else ())
                continue
            count = _get_count(element, "number-rows-repeated")
            cells = self._read_row(element, row_number, count, column_styles, sheet)
            numbers = range(row_number, row_number + count) if cells else [row_number + count - 1]
            sheet.hidden_rows.update(numbers if is_hidden else ())
            sheet.rows.update((number, dict(cells)) for number in numbers if cells)
            row_number += count
        return sheet

    def _read_row(
        self, row: Element, number: int, row_count: int, column_styles: list[str], sheet: Sheet
    ) -> dict[int, str]:
        """Return the non-empty cells of a row that occurs `row_count` times, and add its merged ranges."""
        cells: dict[int, str] = {}
        column = 0
        for cell in row:
            count = _get_count(cell, "number-columns-repeated")
            default_style = column_styles[column] if column < len(column_styles) else ""
            if cell.tag == "table-cell" and (text := self._read_cell(cell, default_style)):
                self._cell_count += count * row_count
                limits.check_limit(self._name, self._cell_count, limits.MAX_CELLS, "cells or more")
                self._budget.add_cells(count * row_count, text)
                cells |= dict.fromkeys(range(column, column + count), text)
                height, width = (_get_count(cell, f"number-{axis}-spanned") for axis in ("rows", "columns"))
                if height * width > 1:
                    sheet.merged_ranges.append(CellRange(number, number + height, column, column + width))
            column += count
        return cells

    def _read_cell(self, cell: Element, default_style: str) -> str:
        """Return the cell's displayed text, or its date in ISO 8601."""
        text_format = self._styles.apply_style(get_attribute(cell, "style-name", default_style), _Format())
        if date := get_attribute(cell, "date-value"):
            text = date.replace("T", " ").removesuffix(" 00:00:00")
            return join_runs([(text, TextStyle(is_struck=text_format.is_struck))])
        lines = [join_runs(self._iter_runs(line, text_format)) for line in cell.findall("p")]
        return "\n".join(lines).strip() if lines else get_attribute(cell, "value")

    def _iter_runs(self, element: Element, parent_format: _Format) -> Iterator[tuple[str, TextStyle]]:
        text_format = self._styles.apply_style(get_attribute(element, "style-name"), parent_format)
        style = TextStyle(text_format.script, text_format.is_struck)
        yield _CHARACTERS_BY_TAG.get(element.tag) or element.text or "", style
        for child in element:
            yield from self._iter_runs(child, text_format)
            yield child.tail or "", style
