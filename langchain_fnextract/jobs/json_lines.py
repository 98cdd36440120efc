"""The JSON Lines output: a line for each document."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..documents.text import parse_line, read_lines
from ..errors import DocumentError, truncate_repr
from ..results.decisions import DocumentReview, Row
from ..results.serialized import SerializedData, format_json
from ..schema import as_schema
from ..schema.scalars import parse_json_float
from .decision_log import DecisionLog, name_document
from .origins import SourceFinder

if TYPE_CHECKING:
    from ..results import Extraction

VERSION = 2
_FIELD_TYPES = {
    "source": str | None,
    "evidence": dict,
    "unsupported": list,
    "warnings": dict,
    "problems": list,
}
# JSON allows these unescaped, but some readers end a line at them, and terminals interpret the controls.
_ESCAPES = {code: f"\\u{code:04x}" for code in [*range(0x80, 0xA0), 0x2028, 0x2029, *range(0xD800, 0xE000)]}


def format_json_line(result: "Extraction[Any]") -> str:
    """Return `result` as one line of JSON, with the format version and a trailing newline."""
    row = {**result.model_dump(mode="json", exclude={"source", "data"}), "version": VERSION}
    # The data is formatted separately, because `json.dumps` would write the decimal 19.90 as 19.9.
    json_prefix = format_json({"source": result.source, "data": result.json_data})
    line = f"{json_prefix.removesuffix('}')}, {json.dumps(row, ensure_ascii=False).removeprefix('{')}"
    return (line if line.isascii() else line.translate(_ESCAPES)) + "\n"


def read_results(
    path: str | os.PathLike[str], schema: Any = None, *, apply_decisions: bool = True
) -> Iterator["Extraction[Any]"]:
    """Yield the results in a job's JSON Lines output. `data` is plain JSON, and `text` is empty.

    With the job's `schema`, `to_pandas` takes its columns and types from that, not from the data.
    The decisions of `fnextract review` are applied, and `corrected` lists the values that they set.
    """
    from ..results import Extraction  # imports LangChain, which `fnextract review` starts without

    json_schema = None if schema is None else as_schema(schema).output_json_schema
    log = _load_decisions(Path(path)) if apply_decisions and Path(path).is_file() else None
    finder, name_counts = SourceFinder(Path(path)), Counter[str]()
    for line_number, line in read_lines(path):
        row = parse_row(line, path, line_number)
        if log and (decisions := log.list_active(name_document(row, name_counts))):
            row = DocumentReview(row, decisions, finder.find_source(row).digest).build_row()
        try:
            result = Extraction.from_json(row)
        except (TypeError, ValueError) as error:
            raise _build_row_error(row, path, line_number) from error
        if json_schema is not None:
            result.serialized = SerializedData(result.data, json_schema)
        yield result


def _load_decisions(output: Path) -> DecisionLog | None:
    """Return the decisions about `output`, matched to its documents, or None if there are none."""
    log, name_counts = DecisionLog(output), Counter[str]()
    if not log.entries:
        return None
    rows = (parse_row(line, output, line_number, str) for line_number, line in read_lines(output))
    log.set_documents({name_document(row, name_counts): row.get("origin") for row in rows})
    return log


def parse_row(
    line: str,
    path: str | os.PathLike[str],
    line_number: int,
    parse_float: Callable[[str], Any] = parse_json_float,
) -> Row:
    """Return one line of the output `path` as JSON. Raise `DocumentError` if it is not a result."""
    row = parse_line(line, str(path), line_number, parse_float=parse_float)
    version = row.get("version") if isinstance(row, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise DocumentError(
            f"{path} is version {version} output, and this release reads up to {VERSION}. "
            "Upgrade langchain-fnextract."
        )
    if not _is_result(row):
        raise _build_row_error(row, path, line_number)
    return dict(row)


def _is_result(row: Any) -> bool:
    if not isinstance(row, dict) or "data" not in row:
        return False
    if not all(isinstance(row[key], cls) for key, cls in _FIELD_TYPES.items() if key in row):
        return False
    return all(
        isinstance(item, dict) and item.keys() >= {"kind", "message"} for item in row.get("problems", ())
    )


def _build_row_error(row: Any, path: str | os.PathLike[str], line_number: int) -> DocumentError:
    return DocumentError(
        f"{path}, line {line_number}, is {truncate_repr(row)}, which is not a result. "
        "Pass a job's JSON Lines output."
    )
