"""A query's result: typed rows for the application, and text of limited length for the model."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

MAX_RESULT_BYTES = 50_000_000


@dataclass(frozen=True)
class QueryLimits:
    timeout: float = 30.0
    max_rows: int = 100
    max_cell_chars: int = 2000
    max_chars: int = 8000


class Rows(list[dict[str, Any]]):
    """The rows as dicts, with untruncated values of the driver's types.

    `columns` has the names that the database returned; in a row, a second `id` is `id_2`.
    `more` is true if the query had further rows, which were not fetched.
    """

    columns: Sequence[str] = ()
    more: bool = False
    limits: QueryLimits = QueryLimits()

    @classmethod
    def from_cursor(cls, columns: list[str], cursor: Iterable[Sequence[Any]], limits: QueryLimits) -> Self:
        """Return the rows of `cursor`, up to `limits.max_rows` or `MAX_RESULT_BYTES`."""
        rows = cls()
        rows.columns, rows.limits = columns, limits
        keys = _deduplicate_names(columns)
        total_size = 0
        for row in cursor:
            if len(rows) == limits.max_rows or total_size > MAX_RESULT_BYTES:
                rows.more = True
                break
            rows.append(dict(zip(keys, row, strict=True)))
            total_size += sum(len(cell) for cell in row if isinstance(cell, str | bytes))
        return rows

    def for_model(self) -> str:
        """Return the rows as a text table of about `limits.max_chars` characters at most."""
        header = " | ".join(self.columns)
        lines: list[str] = []
        remaining_chars = self.limits.max_chars - len(header)
        for row in self:
            line = " | ".join(_format_cell(value, self.limits.max_cell_chars) for value in row.values())
            remaining_chars -= len(line) + 1
            if remaining_chars < 0 and lines:
                break
            lines.append(line)
        table = "\n".join([header, *(lines or ["(no rows)"])])
        if not self.more and len(lines) == len(self):
            return table
        # The notice comes first, so that later truncation doesn't remove it.
        notice = f"Only the first {len(lines)} rows are shown, and more rows exist. Filter or aggregate."
        return f"{notice}\n{table}"


def _deduplicate_names(columns: Sequence[str]) -> list[str]:
    keys: list[str] = []
    for column in columns:
        key, count = column, 1
        while key in keys or (count > 1 and key in columns):
            count += 1
            key = f"{column}_{count}"
        keys.append(key)
    return keys


def _format_cell(value: Any, max_chars: int) -> str:
    """Return `value` as text. A string is quoted, so that it can't be read as NULL or as a separator."""
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"<{len(value):,} bytes>"
    if isinstance(value, list | dict | bool):
        text = json.dumps(value, ensure_ascii=False, default=str)
    else:
        text = f"{value:f}" if isinstance(value, Decimal) else str(value)
    cell = json.dumps(text[:max_chars], ensure_ascii=False) if isinstance(value, str) else text[:max_chars]
    return cell if len(text) <= max_chars else f"{cell}… [cut: {max_chars:,} of {len(text):,} characters]"
