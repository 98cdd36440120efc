"""A job's output files, which each receive one result at a time."""

import io
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..errors import DocumentError, import_extra
from ..results import Extraction, review
from ..schema.scalars import parse_json_float
from .coverage import Coverage, has_regression
from .files import OutputFile, compute_digest, translate_write_errors
from .journal import Journal
from .json_lines import format_json_line
from .writers import ResultReader, Writer
from .writers.csv import write_csv
from .writers.parquet import write_parquet
from .writers.xlsx import write_xlsx

if TYPE_CHECKING:
    from .database.writer import DatabaseWriter

_WRITERS: dict[str, Writer | None] = {
    ".jsonl": None,
    ".ndjson": None,
    ".csv": write_csv,
    ".xlsx": write_xlsx,
    ".parquet": write_parquet,
}
_REQUIRED_MODULES = {".xlsx": "openpyxl", ".parquet": "pyarrow"}
# A scheme, but not a drive letter. A `Path` keeps only one of the slashes after it.
_URL_START = re.compile(r"\s*[\w+:]{2,}:[/\\]")


def is_database_url(output: object) -> bool:
    """Return whether `output` is meant as a URL. A malformed one counts, so that no message shows it."""
    if not isinstance(output, str | os.PathLike):
        return True
    text = os.fspath(output)
    if _URL_START.match(text):
        return True
    return Path(text).suffix.lower() not in _WRITERS and not {":", "="}.isdisjoint(text[2:])


def create_database_writer(
    url: Any, json_schema: dict[str, Any], table: str | None = None
) -> "DatabaseWriter":
    """Return the writer for a URL: a context manager with `add_result`. Only entering it connects."""
    import_extra("sqlalchemy", "sql")
    from .database.writer import DatabaseWriter

    return DatabaseWriter(url, json_schema, table)


def get_writer(path: Path) -> Writer | None:
    """Return the writer for the suffix of `path`, or None for JSON Lines.

    An unknown suffix or a missing extra raises here, before any request is billed.
    """
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise DocumentError(
            f"Can't tell the format of {path}. End it in .jsonl, .csv, .xlsx or .parquet, "
            "or give a database URL such as sqlite:///out.sqlite."
        )
    if suffix in _REQUIRED_MODULES:
        import_extra(_REQUIRED_MODULES[suffix], "tables")
    return _WRITERS[suffix]


def write_review_page(read_results: ResultReader, _: dict[str, Any], file: IO[bytes]) -> None:
    text = io.TextIOWrapper(file, "utf-8", "replace")
    review.write_page(read_results(), text)
    text.detach()


class Output:
    """One output. JSON Lines are appended directly; other formats are spooled to disk until the end."""

    def __init__(
        self, path: Path, writer: Writer | None, journal: Journal, json_schema: dict[str, Any]
    ) -> None:
        self._json_schema = json_schema
        self.file = OutputFile(path, journal)
        self._writer = writer
        self._journal = journal
        self._spool: IO[bytes] | None = None

    def add_result(self, result: Extraction[Any]) -> None:
        """Append `result`, which must be redacted, to the partial file or the spool."""
        with translate_write_errors(self.file.path):
            if self._writer is None:
                self.file.append_bytes(format_json_line(result).encode())
                return
            if self._spool is None:
                # Beside the output, because the system's temporary directory may be in memory.
                self._spool = tempfile.TemporaryFile(dir=self.file.path.parent)  # noqa: SIM115
            text = result.text if self._writer is write_review_page else ""
            self._spool.write(json.dumps(text).encode() + b"\n" + format_json_line(result).encode())

    def write_partial(self) -> None:
        """Finish the partial file with the results so far, if there are any."""
        with translate_write_errors(self.file.path):
            if self._writer and self._spool:
                with self.file.write_atomically() as file:
                    self._writer(self._read_spool, self._json_schema, file)
            self.file.close()

    def publish_file(self, coverage: Coverage) -> Path | None:
        """Replace the output. If that has a better result for some document, keep it and return its path."""
        assert self.file.partial_digest is not None
        keep_previous = has_regression(self.previous_coverage, coverage)
        self._journal.put_coverage(self.file.partial_digest, coverage.to_json(self._journal.directory))
        with translate_write_errors(self.file.path):
            return self.file.publish_partial(keep_previous=keep_previous)

    def close(self) -> None:
        with suppress(OSError, DocumentError):
            self.file.close()
        if self._spool:
            with suppress(OSError):
                self._spool.close()

    @cached_property
    def previous_coverage(self) -> Coverage | None:
        """The coverage of the existing output, or None if the journal doesn't have it."""
        path = self.file.path
        with translate_write_errors(path):
            if not path.is_file() or not path.stat().st_size:
                return Coverage()
            stored_coverage = self._journal.get_coverage(compute_digest(path))
        return Coverage.from_json(stored_coverage, self._journal.directory) if stored_coverage else None

    def _read_spool(self) -> Iterator[Extraction[Any]]:
        assert self._spool is not None
        self._spool.seek(0)
        for text_line in self._spool:
            row = json.loads(next(self._spool), parse_float=parse_json_float)
            yield Extraction.from_json(row, json.loads(text_line))
