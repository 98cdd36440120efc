"""The table of documents: which earlier entry is the same document, and the `_source` that each one gets."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ...results import Extraction
from ...results.serialized import format_json
from ...results.table import Row
from ..sources import JSON_LINES_SUFFIXES, DiskCounter, JobInput, expand_json_lines
from .dialects import Dialect

_MAX_MOVE_CANDIDATES = 100  # so that many identical files don't take quadratic time


class DocumentIndex:
    """Identifies the documents of one run in `table`.

    A source such as `<stdin>`, `a.pdf` or `7` is distinct only within a run. An entry's `_id` is the same
    in every run: a hash of the file's real path and the text's id, or of the content if neither names it.
    """

    def __init__(self, table: sa.TableClause, dialect: Dialect) -> None:
        self._table, self._dialect = table, dialect
        self._id_counts = DiskCounter()
        self._line_counts: Counter[Path] = Counter()

    def close(self) -> None:
        self._id_counts.close()

    def build_entry(self, result: Extraction[Any], path: Path | None) -> Row:
        """Return the entry for `result`, which was read from the file `path`, without its rows' status."""
        origin = result.origin or {}
        real_path = os.path.realpath(path) if path else None
        is_line = path is not None and path.suffix.lower() in JSON_LINES_SUFFIXES
        if is_line and result.complete:
            self._line_counts[Path(str(real_path))] += 1
        if "id" in origin or (path and not is_line):
            key = [real_path, origin.get("id"), None]
        else:
            key = [real_path, None, origin.get("sha256", result.source)]
        entry_id, is_repeated = self._assign_id(key)
        entry = {
            "_id": entry_id,
            "_source": result.source,
            "path": real_path,
            "text_id": None if is_repeated else origin.get("id"),  # only the first text with an id has it
            "sha256": origin.get("sha256"),
            **_format_issues(result),
        }
        return {name: value and self._dialect.escape_text(value) for name, value in entry.items()}

    def find_earlier_entry(self, connection: sa.Connection, entry: Row) -> sa.RowMapping | None:
        """Return the stored entry for the same document, even if that has moved or couldn't be read."""
        columns = self._table.c
        if same_entries := self._select_entries(connection, columns["_id"] == entry["_id"]):
            return same_entries[0]
        condition = (columns["_source"] == entry["_source"]) & columns["sha256"].is_(None)
        if entry["sha256"]:
            condition |= (
                (columns["sha256"] == entry["sha256"])
                & columns["text_id"].is_not_distinct_from(entry["text_id"])
                & columns["path"].is_distinct_from(entry["path"])
            )
        for stored_entry in self._select_entries(connection, condition, _MAX_MOVE_CANDIDATES):
            if self._id_counts.get_count(stored_entry["_id"]):  # another document of this run
                continue
            if entry["text_id"] or not _are_different_files(stored_entry["path"], entry["path"]):
                return stored_entry
        return None

    def choose_source(self, connection: sa.Connection, entry: Row, stored_entry: sa.RowMapping | None) -> str:
        """Return the entry's source, with a suffix if another document has it."""
        source: str = entry["_source"]
        if stored_entry and stored_entry["_source"] == source:
            return source
        if self._select_entries(connection, self._table.c["_source"] == source):
            return f"{source} ({entry['_id'][:12]})"
        return source

    def iter_removed_lines(self, connection: sa.Connection) -> Iterator[tuple[list[str], bool]]:
        """Yield, for each JSON Lines file, the sources that have no id and that this run didn't have.

        With them comes whether all of the file's lines are complete in this run, which supersedes those.
        """
        columns = self._table.c
        for path, line_count in self._line_counts.items():
            condition = columns["path"] == self._dialect.escape_text(str(path))
            query = sa.select(columns["_id"], columns["_source"]).where(
                condition, columns["text_id"].is_(None)
            )
            rows = connection.execute(query)
            if sources := [source for entry_id, source in rows if not self._id_counts.get_count(entry_id)]:
                lines = expand_json_lines(JobInput(str(path), path, is_json_lines=True))
                yield sources, sum(1 for _ in lines) == line_count

    def _assign_id(self, key: list[str | None]) -> tuple[str, bool]:
        """Return the `_id` for this occurrence of `key`, and whether the run has had `key` before."""
        first_id = _compute_id(key, 1)
        occurrence = self._id_counts.increment_count(first_id)
        if occurrence == 1:
            return first_id, False
        entry_id = _compute_id(key, occurrence)
        self._id_counts.increment_count(entry_id)
        return entry_id, True

    def _select_entries(
        self, connection: sa.Connection, condition: sa.ColumnElement[bool], limit: int = 1
    ) -> list[sa.RowMapping]:
        return list(connection.execute(self._table.select().where(condition).limit(limit)).mappings())


def _compute_id(key: list[str | None], occurrence: int) -> str:
    return hashlib.sha256(json.dumps([key, occurrence]).encode()).hexdigest()[:32]


def _format_issues(result: Extraction[Any]) -> Row:
    problems = result.model_dump(mode="json", include={"problems"})["problems"]
    return {
        "problems": format_json(problems) if problems else None,
        "warnings": format_json(result.warnings) if result.warnings else None,
    }


def _are_different_files(first_path: str | None, second_path: str | None) -> bool:
    """Return whether both files exist and are not one. Otherwise one may have been moved or piped."""
    try:
        return bool(first_path and second_path and not Path(first_path).samefile(second_path))
    except OSError:
        return False
