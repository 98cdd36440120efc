"""Parse CSV and TSV files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import IO

from ...errors import DocumentError
from .. import limits
from ..limits import ExpansionBudget
from .sheets import render_rows

_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\n')
_STRAY_SEPARATOR = re.compile(r"[\t;|]|(?<!\d),|,(?!\d)")  # a comma between digits is part of a number
_BLOCK_BYTES = 1 << 20


def check_csv_cell_count(file: IO[bytes], name: str) -> None:
    """Refuse a CSV file past `MAX_CELLS` by counting its unquoted separators, before it is decoded."""
    block = file.read(_BLOCK_BYTES)
    # Separators, quotes and line ends are the same bytes in every supported encoding, UTF-16's NULs aside.
    sample = block.replace(b"\0", b"").replace(b"\r", b"\n").decode("latin-1")
    separator = _detect_separator(sample).encode("latin-1")
    other_bytes = bytes(set(range(256)) - set(separator + b'"\r\n'))
    cell_count = quote_count = 0
    while block:
        # Dropping other bytes, and then pairs of quotes, changes no count and leaves fewer pieces.
        segments = block.translate(None, other_bytes).replace(b'""', b"").split(b'"')
        unquoted_bytes = b"".join(segments[quote_count % 2 :: 2])
        quote_count += len(segments) - 1
        row_count = unquoted_bytes.count(b"\n") or unquoted_bytes.count(b"\r")
        cell_count += unquoted_bytes.count(separator) + row_count
        limits.check_limit(name, cell_count, limits.MAX_CELLS, "cells or more")
        block = file.read(_BLOCK_BYTES)


def render_csv(text: str, name: str, budget: ExpansionBudget) -> str:
    separator = _detect_separator(text)
    if declaration := _DECLARED_SEPARATOR.match(text):
        text = text[declaration.end() :]
    text = _escape_ditto_marks(text, separator)
    rows, cell_count = [], 0
    for row in _iter_csv_rows(text, separator):
        cell_count += len(row)  # a stray quote hides cells from check_csv_cell_count
        limits.check_limit(name, cell_count, limits.MAX_CELLS, "cells or more")
        rows.append([cell.strip() for cell in row])
    # An unclosed quote consumes every row after it.
    if rows and rows[-1] and "\n" in rows[-1][-1] and not text.rstrip().endswith('"'):
        line = text.rstrip().count("\n") - rows[-1][-1].count("\n") + 1
        raise DocumentError(f"{name}, line {line}, opens a quote that is never closed. Close or remove it.")
    return render_rows(rows, budget)


def _detect_separator(text: str) -> str:
    if declaration := _DECLARED_SEPARATOR.match(text):
        return declaration.group(1)
    return max("\t;,|", key=lambda separator: _score_separator(text, separator))


def _iter_csv_rows(text: str, separator: str) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _score_separator(text: str, separator: str) -> tuple[int, float, int]:
    """Return how many leading rows share a width, the share of cells without a separator, and that width.

    Title rows mislead `csv.Sniffer`.
    """
    rows = [row for row in islice(_iter_csv_rows(text[:100_000], separator), 200) if len(row) > 1]
    if not rows:
        return 0, 0, 0
    row_count, width = max((count, width) for width, count in Counter(map(len, rows)).items())
    clean_count = sum(not _STRAY_SEPARATOR.search(cell) for row in rows for cell in row)
    return row_count, clean_count / sum(map(len, rows)), width


def _escape_ditto_marks(text: str, separator: str) -> str:
    """Escape each cell that is a lone `"`, unless the rows are more regular if it opens a quoted cell."""
    boundary = f"[^{re.escape(separator)}\\n]"
    escaped_text, count = re.subn(f'"(?<!{boundary}")(?!{boundary})', '""""', text)
    if count and _count_irregular_rows(escaped_text, separator) <= _count_irregular_rows(text, separator):
        return escaped_text
    return text


def _count_irregular_rows(text: str, separator: str) -> tuple[int, int]:
    """Count the rows that lack the commonest width, and the cells with a literal quote and other text."""
    widths: Counter[int] = Counter()
    quoted_count = 0
    for row in filter(None, _iter_csv_rows(text, separator)):
        widths[len(row)] += 1
        quoted_count += sum('"' in cell and len(cell) > 1 for cell in row)
    return widths.total() - max(widths.values(), default=0), quoted_count
