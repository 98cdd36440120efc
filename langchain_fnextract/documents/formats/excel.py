"""Parse XLSX files from their XML, because openpyxl's streaming mode omits merged and hidden cells."""

import io
from collections.abc import Iterator
from xml.etree.ElementTree import Element, iterparse

from ...errors import DocumentError, import_extra
from .. import limits
from ..document import Document, Unread
from ..inline import PLAIN, TextStyle, apply_style, join_runs
from ..limits import ExpansionBudget
from ..omissions import Omission, format_warnings
from .number_formats import format_stored_number
from .office_graphics import render_paragraphs
from .office_xml import Package, find_value, get_attribute, get_local_name, is_enabled, strip_namespaces
from .sheets import CellRange, Sheet, render_worksheet

# The built-in date and time formats of East Asian locales, which openpyxl doesn't list.
_LOCALE_DATE_FORMATS = dict.fromkeys([*range(27, 37), *range(50, 59)], "yyyy-mm-dd")
_OMISSIONS_BY_RELATIONSHIP = {
    "image": Omission.IMAGE,
    "diagramData": Omission.CHART,
    "oleObject": Omission.OBJECT,
    "comments": Omission.COMMENT,
}
_MAX_COLUMN = 16_384

# A run without a style of its own has None, and takes its cell's.
RichText = str | list[tuple[str, TextStyle | None]]


def parse_xlsx(package: Package, name: str, budget: ExpansionBudget) -> Document:
    main_part = package.find_main_part()
    if main_part.endswith(".bin"):
        raise DocumentError(f"{name} is a binary XLSB workbook, which can't be read. Save it as XLSX.")
    _check_cell_count(package, main_part, name)
    workbook, links = package.parse_part(main_part), package.read_relationships(main_part)
    reader = _SheetReader(package, main_part, workbook, budget)
    blocks = []
    for entry in workbook.iterfind("sheets/sheet"):
        link = links.get(get_attribute(entry, "id"))
        if entry.get("state", "visible") != "visible":
            reader.omissions.add(Omission.HIDDEN_CELLS)
        elif link is None:
            raise ValueError(f"the sheet {entry.get('name')!r} is missing")
        else:
            sheet = reader.read_sheet(link.part_name, entry.get("name", ""))
            blocks.append(render_worksheet(sheet, budget, reader.omissions))
    text = "\n\n".join(filter(None, blocks))
    unread_ranges = []
    if reader.has_uncomputed_formula:
        message = f"{name} has formulas that were never computed. Open it in a spreadsheet and save it."
        unread_ranges.append(Unread(message))
    return Document(text, unread_ranges, warnings=format_warnings(reader.omissions))


def _check_cell_count(package: Package, main_part: str, name: str) -> None:
    """Raise if the XML has more than `MAX_CELLS` cells. Counting is 100 times faster than parsing."""
    cell_count = 0
    for part_name in package.list_related_parts(main_part, "worksheet"):
        data = package.read_part(part_name)
        cell_count += sum(map(data.count, (b"<c ", b"<c>", b":c ", b":c>")))
        limits.check_limit(name, cell_count, limits.MAX_CELLS, "cells or more")


def _read_font(font: Element) -> TextStyle:
    script = find_value(font, "vertAlign") or ""
    return TextStyle("" if script == "baseline" else script, is_enabled(find_value(font, "strike")))


def _read_rich_text(item: Element) -> RichText:
    runs: list[tuple[str, TextStyle | None]] = []
    for run in item.findall("r"):
        font = run.find("rPr")
        runs.append((run.findtext("t") or "", None if font is None else _read_font(font)))
    return runs or item.findtext("t") or ""


def _read_cell_styles(styles: Element) -> list[tuple[str, TextStyle]]:
    """Return the number format and text style for each style index."""
    formats = _LOCALE_DATE_FORMATS | import_extra("openpyxl.styles.numbers", "documents").BUILTIN_FORMATS
    for item in styles.iterfind("numFmts/numFmt"):
        formats[int(item.get("numFmtId", 0))] = item.get("formatCode", "General")
    fonts = dict(enumerate(map(_read_font, styles.iterfind("fonts/font"))))
    return [
        (formats.get(int(style.get("numFmtId", 0)), "General"), fonts.get(int(style.get("fontId", 0)), PLAIN))
        for style in styles.iterfind("cellXfs/xf")
    ]


def _iter_sheet_elements(data: bytes) -> Iterator[Element]:
    """Yield the rows, column definitions and merged ranges, and free each one afterwards."""
    for _, element in iterparse(io.BytesIO(data)):
        element.tag = get_local_name(element.tag)
        if element.tag in ("row", "col", "mergeCell"):
            yield element
            element.clear()


class _SheetReader:
    """Reads the sheets of one workbook, and collects the kinds of content that gave no text."""

    def __init__(self, package: Package, main_part: str, workbook: Element, budget: ExpansionBudget) -> None:
        self.omissions: set[Omission] = set()
        self.has_uncomputed_formula = False
        self._package, self._budget = package, budget
        self._references = import_extra("openpyxl.utils.cell", "documents")
        self._unescape = import_extra("openpyxl.utils.escape", "documents").unescape
        self._styles = dict(enumerate(_read_cell_styles(package.parse_related_part(main_part, "styles"))))
        self._is_1904 = any(is_enabled(item.get("date1904")) for item in workbook.iterfind("workbookPr"))
        self._strings: list[RichText] = []
        for part_name in package.list_related_parts(main_part, "sharedStrings"):
            for _, element in iterparse(io.BytesIO(package.read_part(part_name))):
                if get_local_name(element.tag) == "si":
                    self._strings.append(_read_rich_text(strip_namespaces(element)))
                    element.clear()

    def read_sheet(self, part_name: str, title: str) -> Sheet:
        sheet = Sheet(title, notes=self._read_drawings(part_name))
        row_number = 0
        for element in _iter_sheet_elements(self._package.read_part(part_name)):
            if element.tag == "row":
                row_number = int(float(element.get("r") or row_number + 1))
                if cells := self._read_row(element):
                    sheet.rows[row_number] = cells
                if is_enabled(element.get("hidden")):
                    sheet.hidden_rows.add(row_number)
            elif element.tag == "mergeCell":
                left, top, right, bottom = self._references.range_boundaries(element.get("ref"))
                sheet.merged_ranges.append(CellRange(top, bottom + 1, left, right + 1))
            elif is_enabled(element.get("hidden")):
                last_column = min(int(element.get("max", 0)), _MAX_COLUMN)
                sheet.hidden_columns.update(range(max(int(element.get("min", 0)), 0), last_column + 1))
        return sheet

    def _read_drawings(self, part_name: str) -> list[str]:
        """Return the text of the sheet's shapes. A chart needs no warning, because cells hold its values."""
        drawings = self._package.list_related_parts(part_name, "drawing")
        for source in (part_name, *drawings):
            for link in self._package.read_relationships(source).values():
                if link.type in _OMISSIONS_BY_RELATIONSHIP:
                    self.omissions.add(_OMISSIONS_BY_RELATIONSHIP[link.type])
        return [render_paragraphs(self._package.parse_part(drawing)) for drawing in drawings]

    def _read_row(self, row: Element) -> dict[int, str]:
        """Return the text of each non-empty cell, by column number."""
        cells = {}
        column = 0
        for cell in row:
            letters = cell.get("r", "").rstrip("0123456789")
            column = self._references.column_index_from_string(letters) if letters else column + 1
            if len(cell) and (text := self._read_cell(cell)):
                self._budget.add_cells(1, text)  # one stored string can stand for many
                cells[column] = text
        return cells

    def _read_cell(self, cell: Element) -> str:
        number_format, style = self._styles.get(int(cell.get("s") or 0), ("General", PLAIN))
        cell_type, raw_value = cell.get("t", "n"), cell.findtext("v") or ""
        content: RichText = raw_value
        if (inline_string := cell.find("is")) is not None:
            content = _read_rich_text(inline_string)
        elif not raw_value:
            self.has_uncomputed_formula |= cell_type != "str" and cell.find("f") is not None
        elif cell_type == "n":
            content = format_stored_number(raw_value, number_format, is_1904=self._is_1904)
            if not content:
                self.omissions.add(Omission.HIDDEN_TEXT)
        elif cell_type == "s":
            content = self._strings[int(raw_value)]
        elif cell_type == "b":
            content = str(is_enabled(raw_value))
        elif cell_type == "d":
            content = raw_value.replace("T", " ").removesuffix("Z").removesuffix(" 00:00:00")
        return self._render_content(content, style)

    def _render_content(self, content: RichText, style: TextStyle) -> str:
        if isinstance(content, str):
            text = apply_style(content, style)
        else:
            text = join_runs((run_text, run_style or style) for run_text, run_style in content)
        return str(self._unescape(text) if "_x" in text else text).strip()
