"""`DatabaseWriter`, which replaces each document's rows atomically."""

from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from ...errors import DocumentError, truncate_repr
from ...results import Extraction
from ...results.serialized import format_text
from ...results.table import Row
from .dialects import PostgresDialect, SQLiteDialect, parse_cell
from .documents import DocumentIndex
from .layout import Layout
from .names import normalize_name, truncate_text
from .tables import build_table_clause, prepare_tables, read_column_types
from .urls import DatabaseUrl

_DEFAULT_TABLE = "records"
_MAX_TABLE_NAME_BYTES = 40  # leaves space for the suffixes of the other tables
_MAX_QUEUED_RESULTS = 100
_MAX_ID_BYTES = 2000  # a PostgreSQL primary key holds about 2,700
_NOTICES = {
    "kept": "The earlier rows of {count:,} document(s) are kept, because those failed in this run. "
    "See kept_status in {table}.",
    "reviewed": "The reviewed rows of {count:,} unchanged document(s) are kept. See is_reviewed in {table}.",
    "renamed": "{count:,} new document(s) have the same source as an earlier one, so their _source has a "
    "suffix. See path in {table}.",
    "changed": "The rows of {count:,} text(s) replace those of a different text with the same id.",
    "removed": "The rows of {count:,} line(s) that are no longer in their JSON Lines file are deleted.",
    "unconfirmed": "The rows of {count:,} line(s) that may no longer be in their JSON Lines file are kept, "
    "because not all of its lines are complete in this run.",
}


class DatabaseWriter:
    """Loads results into the tables of `json_schema`.

    Entering it creates or checks those tables, and leaving it commits the results that are still queued.
    """

    def __init__(self, url: str | sa.URL, json_schema: dict[str, Any], table: str | None = None) -> None:
        self.url = DatabaseUrl(url)
        self._layout = Layout(json_schema, _validate_table_name(_DEFAULT_TABLE if table is None else table))
        self._dialect = SQLiteDialect() if self.url.path else PostgresDialect()
        self._tables = {name: build_table_clause(self._layout, name) for name in self._layout.column_types}
        self._documents = self._tables[self._layout.documents_name]
        self._delete_statements = [
            table.delete().where(table.c["_source"] == sa.bindparam("source"))
            for table in reversed(self._tables.values())  # children first, for the foreign keys
        ]
        self._queued_results: list[tuple[Extraction[Any], Path | None, bool | None]] = []
        self._notice_counts: Counter[str] = Counter()

    def __enter__(self) -> Self:
        self._notice_counts.clear()
        with self.url.translate_errors(), ExitStack() as stack:
            self._engine = self.url.create_engine()
            stack.callback(self._engine.dispose)
            with self._engine.begin() as connection:
                prepare_tables(connection, self._layout, str(self.url))
            self._index = stack.enter_context(closing(DocumentIndex(self._documents, self._dialect)))
            self._resources = stack.pop_all()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._resources:
            try:
                self.commit_results()
                if error_type is None:
                    self._delete_removed_lines()
            except DocumentError:
                if error_type is None:  # otherwise the first error is the one to report
                    raise

    def add_result(
        self, result: Extraction[Any], path: Path | None = None, *, is_reviewed: bool | None = None
    ) -> None:
        """Queue the redacted `result`. `path` is the file that holds its document.

        A review passes `is_reviewed`: whether it has decisions about the document. A job leaves it None.
        Results share a transaction, because syncing SQLite's file takes longer than a document's rows.
        """
        self._queued_results.append((result, path, is_reviewed))
        if len(self._queued_results) >= _MAX_QUEUED_RESULTS:
            self.commit_results()

    def commit_results(self) -> None:
        """Write the queued results in one transaction."""
        queued_results, self._queued_results = self._queued_results, []
        if not queued_results:
            return
        with self.url.translate_errors(), self._engine.begin() as connection:
            # Another job may have widened a column since the last transaction.
            self._column_types = read_column_types(sa.inspect(connection), list(self._tables))
            for result, path, is_reviewed in queued_results:
                entry = self._index.build_entry(result, path) | {"is_reviewed": is_reviewed}
                self._replace_document(connection, result, entry)

    def list_notices(self) -> list[str]:
        """Return a sentence for each kind of row that was kept, renamed or deleted since entering."""
        return [
            _NOTICES[name].format(count=count, table=self._layout.documents_name)
            for name, count in self._notice_counts.items()
        ]

    def _replace_document(self, connection: sa.Connection, result: Extraction[Any], entry: Row) -> None:
        """Replace the rows of `result`'s document, unless the earlier ones are better."""
        stored_entry = self._index.find_earlier_entry(connection, entry)
        source = self._index.choose_source(connection, entry, stored_entry)
        rows = self._layout.build_rows(result.model_copy(update={"source": source}))
        entry["row_count"] = sum(map(len, rows.values()))
        entry["status"] = _get_status(result, entry["row_count"])
        if stored_entry:
            if self._keep_earlier_rows(connection, stored_entry, entry):
                return
            self._delete_rows(connection, stored_entry["_source"])
            if entry["path"] is None and stored_entry["sha256"] not in (None, entry["sha256"]):
                self._notice_counts["changed"] += 1
        elif source != entry["_source"]:
            self._notice_counts["renamed"] += 1
        entry |= {"_source": source, "is_reviewed": bool(entry["is_reviewed"])}
        for name, table_rows in {self._layout.documents_name: [entry], **rows}.items():
            if table_rows:
                connection.execute(self._tables[name].insert(), self._bind_rows(connection, name, table_rows))

    def _keep_earlier_rows(self, connection: sa.Connection, stored_entry: sa.RowMapping, entry: Row) -> bool:
        """Update only `stored_entry` if its rows are better, and return whether they are."""
        values = {name: entry[name] for name in ("_id", "path")}
        is_unchanged = stored_entry["sha256"] == entry["sha256"]
        if stored_entry["is_reviewed"] and entry["is_reviewed"] is None and is_unchanged:
            self._notice_counts["reviewed"] += 1
        elif not entry["is_reviewed"] and _has_better_rows(stored_entry, entry):
            self._notice_counts["kept"] += 1
            values |= {name: entry[name] for name in ("status", "problems")}
            values["kept_status"] = stored_entry["kept_status"] or stored_entry["status"]
        else:
            return False
        is_stored_entry = self._documents.c["_id"] == stored_entry["_id"]
        connection.execute(self._documents.update().where(is_stored_entry).values(values))
        return True

    def _delete_rows(self, connection: sa.Connection, source: str) -> None:
        for statement in self._delete_statements:
            connection.execute(statement, {"source": source})

    def _delete_removed_lines(self) -> None:
        """Delete the rows of edited and removed lines that have no id, which no later line replaces."""
        with self.url.translate_errors(), self._engine.begin() as connection:
            for sources, is_confirmed in self._index.iter_removed_lines(connection):
                self._notice_counts["removed" if is_confirmed else "unconfirmed"] += len(sources)
                if is_confirmed:
                    for source in sources:
                        self._delete_rows(connection, source)

    def _bind_rows(self, connection: sa.Connection, table: str, rows: list[Row]) -> list[Row]:
        """Return `rows` as parameters. First widen any column that would change one of their values."""
        for row in rows:
            self._escape_row(row)
        dialect, column_types = self._dialect, self._column_types[table]
        parameters: list[Row] = [{} for _ in rows]
        for name, field_type in self._layout.column_types[table].items():
            values = [parse_cell(row.get(name), field_type) for row in rows]
            if not all(dialect.is_exact(value, column_types[name]) for value in values):
                column_types[name] = dialect.widen_column(connection, table, name, column_types[name], values)
            for row, value, row_parameters in zip(rows, values, parameters, strict=True):
                if value is None:
                    row_parameters[name] = None
                elif column_types[name] == "string":
                    row_parameters[name] = format_text(row[name])
                else:
                    row_parameters[name] = dialect.to_parameter(value, column_types[name])
        return parameters

    def _escape_row(self, row: Row) -> None:
        """Escape the characters that the database can't store, with a warning, and limit the ids' length."""
        warnings = []
        for name, value in row.items():
            if isinstance(value, str) and self._dialect.unstorable_characters.search(value):
                row[name] = self._dialect.escape_text(value)
                warnings.append(f"{name}: A character that the database can't store is written as \\uXXXX.")
        if warnings:
            row["_warnings"] = " | ".join(filter(None, [row.get("_warnings"), *warnings]))
        for name in row.keys() & {"_id", "_parent_id"}:
            row[name] = truncate_text(row[name], _MAX_ID_BYTES)


def _validate_table_name(table: str) -> str:
    name = table.lower()
    if normalize_name(name) != name or name[0].isdigit() or len(name.encode()) > _MAX_TABLE_NAME_BYTES:
        raise DocumentError(
            f"table must be letters, digits and underscores, at most {_MAX_TABLE_NAME_BYTES} bytes and not "
            f"starting with a digit, got {truncate_repr(table)}."
        )
    return name


def _get_status(result: Extraction[Any], row_count: int) -> str:
    if result.complete:
        return "complete"
    return "incomplete" if row_count else "failed"


def _has_better_rows(stored_entry: sa.RowMapping, entry: Row) -> bool:
    """Return whether the rows of `stored_entry` must stay, because the incomplete `entry` would lose some."""
    if entry["status"] == "complete" or not stored_entry["row_count"]:
        return False
    was_complete = (stored_entry["kept_status"] or stored_entry["status"]) == "complete"
    return bool(was_complete or stored_entry["row_count"] > entry["row_count"])
