"""Parse XLS files with xlrd, which also gives their fonts and their merged and hidden cells."""

import io
import re
import struct
from itertools import pairwise
from typing import Any

from ...errors import import_extra
from .. import limits
from ..document import Document
from ..inline import TextStyle, join_runs
from ..limits import ExpansionBudget
from ..omissions import Omission, format_warnings
from .number_formats import format_stored_number
from .office_xml import build_password_error
from .sheets import CellRange, Sheet, render_worksheet

_SCRIPTS_BY_ESCAPEMENT = {1: "superscript", 2: "subscript"}
# xlrd skips drawings. The file holds their PNG and JPEG images unchanged.
_IMAGE_SIGNATURE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff[\xe0\xe1]..(?:JFIF|Exif)", re.DOTALL)
_SHEET_START_RECORD = 0x0809
_CELL_RECORDS = {0x0006, 0x00D6, 0x00FD, 0x0201, 0x0203, 0x0204, 0x0205, 0x027E}
_CELL_RUN_RECORDS = {0x00BD, 0x00BE}  # these end with the index of their last column


def parse_xls(data: bytes, name: str, budget: ExpansionBudget) -> Document:
    xlrd = import_extra("xlrd", "documents")
    options = {"formatting_info": True, "ragged_rows": True, "on_demand": True}
    try:
        workbook = xlrd.open_workbook(file_contents=data, logfile=io.StringIO(), **options)
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise build_password_error(name) from error
        raise
    limits.check_limit(name, _count_cells(data), limits.MAX_CELLS, "cells or more")
    blocks = []
    omissions: set[Omission] = {Omission.IMAGE} if _IMAGE_SIGNATURE.search(data) else set()
    for index in range(workbook.nsheets):
        source = workbook.sheet_by_index(index)
        if source.visibility:
            omissions.add(Omission.HIDDEN_CELLS)
        else:
            blocks.append(render_worksheet(_read_sheet(source, budget, omissions), budget, omissions))
            omissions.update([Omission.COMMENT] if source.cell_note_map else [])
        workbook.unload_sheet(index)
    return Document("\n\n".join(filter(None, blocks)), warnings=format_warnings(omissions))


def _count_cells(data: bytes) -> int:
    """Count the cells that xlrd would allocate, from the records' headers. It stops soon after the limit.

    xlrd pads each row up to its last cell, so one short record can cost 256 cells.
    """
    with import_extra("olefile", "documents").OleFileIO(io.BytesIO(data)) as container:
        stream = container.openstream("Workbook" if container.exists("Workbook") else "Book").read()
    row_lengths: dict[int, int] = {}
    cell_count = offset = 0
    while offset + 8 <= len(stream) and cell_count <= limits.MAX_CELLS:
        record_type, length, row, column = struct.unpack_from("<4H", stream, offset)
        offset += 4 + length
        if record_type == _SHEET_START_RECORD:
            row_lengths = {}
        elif record_type in _CELL_RECORDS or record_type in _CELL_RUN_RECORDS:
            if record_type in _CELL_RUN_RECORDS:
                column = int.from_bytes(stream[offset - 2 : offset], "little")
            if column >= row_lengths.get(row, 0):
                cell_count += column + 1 - row_lengths.get(row, 0)
                row_lengths[row] = column + 1
    return cell_count


def _read_sheet(source: Any, budget: ExpansionBudget, omissions: set[Omission]) -> Sheet:
    sheet = Sheet(
        source.name,
        merged_ranges=[CellRange(*cell_range) for cell_range in source.merged_cells],
        hidden_rows={row for row, info in source.rowinfo_map.items() if info.hidden},
        hidden_columns={column for column, info in source.colinfo_map.items() if info.hidden},
    )
    for row in range(source.nrows):
        for column, value in enumerate(source.row_values(row)):
            if value != "" and (text := _read_cell(source, row, column)):
                budget.add_cells(1, text)  # one stored string can stand for many
                sheet.rows.setdefault(row, {})[column] = text
            elif isinstance(value, float):  # its number format displays nothing
                omissions.add(Omission.HIDDEN_TEXT)
    return sheet


def _read_cell(source: Any, row: int, column: int) -> str:
    import xlrd

    workbook, cell = source.book, source.cell(row, column)
    style = workbook.xf_list[cell.xf_index]
    text = str(cell.value)
    if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        default_format = "yyyy-mm-dd" if cell.ctype == xlrd.XL_CELL_DATE else "General"
        number_format = workbook.format_map[style.format_key].format_str or default_format
        text = format_stored_number(text, number_format, is_1904=bool(workbook.datemode))
    elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
        text = str(bool(cell.value))
    elif cell.ctype == xlrd.XL_CELL_ERROR:
        text = xlrd.error_text_from_code[cell.value]
    font_changes = [(0, style.font_index), *source.rich_text_runlist_map.get((row, column), ()), (None, 0)]
    runs = []
    for (start, font_index), (end, _) in pairwise(font_changes):
        font = workbook.font_list[font_index]
        script = _SCRIPTS_BY_ESCAPEMENT.get(font.escapement, "")
        runs.append((text[start:end], TextStyle(script, bool(font.struck_out))))
    return join_runs(runs).strip()
