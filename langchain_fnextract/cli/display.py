"""Prints an extraction on a terminal. Its text is never interpreted as markup or control codes."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..results import Evidence, Extraction, Problem
from ..results.cells import Cell, build_cell_groups, iter_leaves
from ..results.decisions import UNSUPPORTED_REASON
from ..results.pointers import split_pointer
from ..results.redaction import redact_result
from ..results.serialized import format_json
from .printing import escape_line

_MIN_COLUMN_WIDTH = 16


def print_extraction(result: Extraction[Any], console: Console) -> None:
    """Print the redacted `result` as tables, followed by its warnings and problems."""
    result = redact_result(result)
    console.print(Text(escape_line(result.source or ""), "bold"), soft_wrap=True)
    builder = _TableBuilder(result)
    tables = builder.build_tables(console.width)
    for table in tables:
        console.print(table)
    if not tables and result.complete:
        console.print(Text("Nothing to extract.", "dim"))
    for pointer, reason in result.warnings.items():
        if builder.has_extra_warning(pointer):
            _print_message(console, f"? {_describe_pointer(pointer)}", reason, "yellow")
    for problem in result.problems:
        _print_problem(console, problem, result.warnings)


def _print_problem(console: Console, problem: Problem, warnings: dict[str, str]) -> None:
    if not problem.is_failure and problem.message in warnings.get(problem.pointer or "", ""):
        return  # already printed as a warning
    span = f" [{problem.start}:{problem.end}]" if problem.start is not None else ""
    color = "red" if problem.is_failure else "yellow"
    _print_message(console, f"! {problem.kind.replace('_', ' ')}{span}", problem.message, color)


def _print_message(console: Console, label: str, message: str, color: str) -> None:
    line = Text(f"{escape_line(label)}: ", f"bold {color}") + Text(escape_line(message), color)
    console.print(line, soft_wrap=True)


def _describe_pointer(pointer: str) -> str:
    """Return a label for `pointer` that numbers records from 1, as the tables do."""
    segments = [
        f"#{int(segment) + 1}" if segment.isdecimal() else segment for segment in split_pointer(pointer)
    ]
    return " ".join(segments) or "warning"


class _TableBuilder:
    """Builds the tables of one result, with each value's evidence and warning marker."""

    def __init__(self, result: Extraction[Any]) -> None:
        self._groups = build_cell_groups(result.json_data)
        self._evidence = result.evidence
        self._unsupported = set(result.unsupported)
        self._warnings = result.warnings

    def has_extra_warning(self, pointer: str) -> bool:
        """Return whether `pointer` has a warning that says more than the "not in the text" marker."""
        if pointer not in self._warnings:
            return False
        return pointer not in self._unsupported or self._warnings[pointer] != UNSUPPORTED_REASON

    def build_tables(self, width: int) -> list[Table]:
        tables = []
        if any(cell.value is not None for cell in self._groups.root_cells):
            tables.append(self._build_field_table([self._groups.root_cells], ""))
        for list_name, records in self._groups.record_lists:
            title = list_name if len(self._groups.record_lists) > 1 else ""
            if any(records):
                tables.append(self._build_record_table(records, title, width))
        return tables

    def _build_record_table(self, records: list[list[Cell]], title: str, width: int) -> Table:
        """Return a table with a row for each record, or for each field if the columns exceed `width`."""
        column_names = list(dict.fromkeys(cell.name for cells in records for cell in cells))
        if len(column_names) * _MIN_COLUMN_WIDTH > width - 6:
            return self._build_field_table(records, title)
        table = _create_table(title, column_names, is_numbered=True)
        for number, cells in enumerate(records, 1):
            texts = {cell.name: self._format_cell(cell) for cell in cells}
            table.add_row(str(number), *(texts.get(name, "") for name in column_names))
        return table

    def _build_field_table(self, records: list[list[Cell]], title: str) -> Table:
        """Return a table with a row for each field, and a section for each record."""
        is_numbered = len(records) > 1
        table = _create_table(title, ["field", "value"], is_numbered=is_numbered)
        for number, cells in enumerate(records, 1):
            for index, cell in enumerate(cells):
                row = [Text(escape_line(cell.name)), self._format_cell(cell)]
                if is_numbered:
                    row.insert(0, Text(str(number) if index == 0 else ""))
                table.add_row(*row)
            table.add_section()
        return table

    def _format_cell(self, cell: Cell) -> Text:
        lines = []
        for name, pointer, value in iter_leaves(cell.value, cell.pointer):
            if value is None:
                continue
            line = Text(f"{escape_line(name)}: " if name else "")
            text = value if isinstance(value, str) else format_json(value)
            line.append(escape_line(text))
            if pointer in self._unsupported:
                line.append(" [not in the text]", "bold yellow")
            elif evidence := self._evidence.get(pointer):
                line.append(f" [{_describe_evidence(evidence, text)}]", "dim")
            if self.has_extra_warning(pointer):
                line.append(" [?]", "bold yellow")
            lines.append(line)
        return Text("\n").join(lines) if lines else Text("-", "dim")


def _describe_evidence(evidence: Evidence, value_text: str) -> str:
    page = f"p.{evidence.page} " if evidence.page else ""
    is_exact = evidence.exact or evidence.text == value_text  # as for the decimal 19.90
    quote = "" if is_exact else f' "{escape_line(" ".join(evidence.text.split()))}"'
    return f"{page}{evidence.start}:{evidence.end}{quote}"


def _create_table(title: str, column_names: list[str], *, is_numbered: bool) -> Table:
    table = Table(title=Text(escape_line(title)) if title else None, title_justify="left", box=box.ROUNDED)
    if is_numbered:
        table.add_column("#", justify="right", style="dim", no_wrap=True)
    for name in column_names:
        table.add_column(Text(escape_line(name)), overflow="fold")
    return table
