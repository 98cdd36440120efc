"""The SQLite file that lets a job resume. It stores replies, slow-to-parse documents and output digests."""

import hashlib
import json
import os
import sqlite3
import stat
import threading
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..documents import Document, WordPositions
from ..errors import DocumentError

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage

VERSION = 2
_APPLICATION_ID = 0x666E7874  # "fnxt"
_RESERVE_BYTES = 4_000_000
# `_MIGRATIONS[n]` takes a journal from version n to version n + 1. A new journal is at version 0.
_MIGRATIONS = [
    f"""
    PRAGMA application_id = {_APPLICATION_ID};
    CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
    CREATE TABLE readings (key TEXT PRIMARY KEY, document TEXT NOT NULL);
    CREATE TABLE files (path TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (path, digest));
    """,
    """
    ALTER TABLE replies ADD COLUMN checksum TEXT;
    ALTER TABLE readings ADD COLUMN checksum TEXT;
    CREATE TABLE outputs (key TEXT PRIMARY KEY, coverage TEXT NOT NULL, checksum TEXT);
    """,
]
# A release that doesn't know these tables can still read the others, so they need no version of their own.
_OPTIONAL_TABLES = """
    CREATE TABLE IF NOT EXISTS schemas (key TEXT PRIMARY KEY, schema TEXT NOT NULL, checksum TEXT);
    CREATE TABLE IF NOT EXISTS batches (key TEXT PRIMARY KEY, batch TEXT NOT NULL, checksum TEXT);
    CREATE TABLE IF NOT EXISTS batch_responses (key TEXT PRIMARY KEY, body TEXT NOT NULL, checksum TEXT);
"""
_VALUE_COLUMNS = {
    "replies": "reply",
    "readings": "document",
    "outputs": "coverage",
    "schemas": "schema",
    "batches": "batch",
    "batch_responses": "body",
}
_REPLY_FIELDS = {
    "content",
    "additional_kwargs",
    "response_metadata",
    "tool_calls",
    "invalid_tool_calls",
    "usage_metadata",
}


def get_reserve_path(journal_path: Path) -> Path:
    return journal_path.with_name(f".{journal_path.name}.reserve")


class Journal:
    """A `ReplyStore` on disk. Every write survives `kill -9`, and one process holds it at a time."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.is_full = False
        self._lock = threading.Lock()
        self._reserve_path = get_reserve_path(self.path)
        self.directory = self.path.resolve().parent
        self._relative_paths: dict[Path, str] = {}
        # Only a new file is opened here: closing a descriptor would drop SQLite's locks in this process.
        with suppress(OSError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        try:
            self._db = sqlite3.connect(self.path, timeout=0.5, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise self._translate_error(error) from error
        try:
            self._initialize_database()
        except BaseException as error:
            self._db.close()
            if isinstance(error, sqlite3.Error):
                raise self._translate_error(error) from error
            raise

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._release_reserve()
            self._db.close()

    def get(self, key: str) -> "AIMessage | None":
        """Return the stored reply, or None if there is none or it is corrupt."""
        from langchain_core.messages import AIMessage  # `fnextract review` starts without LangChain

        fields = self._load_json("replies", key)
        if not isinstance(fields, dict) or fields.keys() != _REPLY_FIELDS:
            return None
        # Not validated: LangChain would parse the tool calls again, and complete truncated ones.
        # Without `id`, Pydantic would inspect the signature of its default factory on every call.
        return AIMessage.model_construct(**fields, id=str(uuid.uuid4()))

    def put(self, key: str, reply: "AIMessage") -> None:
        self._store_json("replies", key, {name: getattr(reply, name) for name in sorted(_REPLY_FIELDS)})

    def forget(self, key: str) -> None:
        self._execute_sql("DELETE FROM replies WHERE key = ?", key)

    def get_document(self, key: str) -> Document | None:
        fields = self._load_json("readings", key)
        if fields is None or len(fields) != 4:  # an earlier reader stored no warnings or positions
            return None
        text, pages, warnings, positions = fields
        return Document(
            text,
            pages=[(start, number) for start, number in pages],
            warnings=warnings,
            positions=list(map(WordPositions.from_json, positions)),
        )

    def put_document(self, key: str, document: Document) -> None:
        positions = [words.to_json() for words in document.positions]
        self._store_json("readings", key, [document.text, document.pages, document.warnings, positions])

    def get_coverage(self, digest: str) -> Any:
        """Return the JSON value that `put_coverage` stored for the output with `digest`, or None."""
        return self._load_json("outputs", digest)

    def put_coverage(self, digest: str, coverage: Any) -> None:
        self._store_json("outputs", digest, coverage)

    def get_schema(self, output: Path) -> Any:
        """Return the JSON value that `put_schema` stored for the file `output`, or None."""
        return self._load_json("schemas", self._to_relative_path(output))

    def put_schema(self, output: Path, description: Any) -> None:
        self._store_json("schemas", self._to_relative_path(output), description)

    def list_batches(self) -> list[Any]:
        """Return the JSON values that `put_batch` stored, oldest first."""
        keys = self._execute_sql("SELECT key FROM batches ORDER BY rowid")
        return [batch for (key,) in keys if (batch := self._load_json("batches", key)) is not None]

    def put_batch(self, key: str, batch: Any) -> None:
        self._store_json("batches", key, batch)
        self._execute_sql("PRAGMA wal_checkpoint")  # syncs, so that a power failure can't lose a paid batch

    def remove_batch(self, key: str) -> None:
        self._execute_sql("DELETE FROM batches WHERE key = ?", key)

    def get_batch_response(self, key: str) -> Any:
        return self._load_json("batch_responses", key)

    def list_batch_response_keys(self) -> list[str]:
        return [key for (key,) in self._execute_sql("SELECT key FROM batch_responses")]

    def put_batch_response(self, key: str, body: Any) -> None:
        self._store_json("batch_responses", key, body)

    def clear_batches(self, used_keys: Iterable[str]) -> None:
        """Delete every batch, and the responses that were used: for `used_keys`, or for a stored reply."""
        used_keys_query = "SELECT key FROM replies UNION SELECT value FROM json_each(?)"
        self._execute_sql(
            f"DELETE FROM batch_responses WHERE key IN ({used_keys_query})", json.dumps(list(used_keys))
        )
        self._execute_sql("DELETE FROM batches")

    def list_files(self) -> set[Path]:
        """Return the resolved path of every file that the job has written."""
        return {
            (self.path.parent / path).resolve() for (path,) in self._execute_sql("SELECT path FROM files")
        }

    def get_digests(self, path: Path) -> set[str]:
        """Return the digests of the contents written to `path`. An empty one marks a write in progress."""
        return {
            row[0]
            for row in self._execute_sql(
                "SELECT digest FROM files WHERE path = ?", self._to_relative_path(path)
            )
        }

    def add_file(self, path: Path, digest: str) -> None:
        self._execute_sql("INSERT OR IGNORE INTO files VALUES (?, ?)", self._to_relative_path(path), digest)

    def remove_file(self, path: Path, digest: str) -> None:
        self._execute_sql(
            "DELETE FROM files WHERE path = ? AND digest = ?", self._to_relative_path(path), digest
        )

    def _load_json(self, table: str, key: str) -> Any:
        """Return the JSON value under `key`, or None if it is absent or corrupt."""
        # As bytes, because a corrupt value may not be UTF-8.
        columns = f"CAST({_VALUE_COLUMNS[table]} AS BLOB), CAST(checksum AS BLOB)"
        for data, checksum in self._execute_sql(f"SELECT {columns} FROM {table} WHERE key = ?", key):
            if checksum in (None, _compute_checksum(data).encode()):  # version 1 stored no checksum
                with suppress(ValueError):
                    return json.loads(data)
        return None

    def _store_json(self, table: str, key: str, value: Any) -> None:
        text = json.dumps(value, default=_to_serializable)
        statement = f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)"
        self._execute_sql(statement, key, text, _compute_checksum(text.encode()))

    def _to_relative_path(self, path: Path) -> str:
        """Return `path` relative to the journal, so that their directory can be moved."""
        if path not in self._relative_paths:  # a job asks for the same path after each result
            self._relative_paths[path] = os.path.relpath(path.resolve(), self.directory)
        return self._relative_paths[path]

    def _initialize_database(self) -> None:
        """Lock the database, check that it is a journal, migrate it and reserve disk space."""
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        application_id, version, schema_version = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        if schema_version and application_id != _APPLICATION_ID:
            raise self._build_not_a_journal_error()
        if version > VERSION:
            raise DocumentError(
                f"{self.path} is a version {version} journal, and this release reads up to {VERSION}. "
                "Upgrade langchain-fnextract."
            )
        self._restrict_to_owner()
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        migrations = "".join(_MIGRATIONS[version:])
        if migrations:
            migrations += f"PRAGMA user_version = {VERSION};"
        self._db.executescript(f"BEGIN EXCLUSIVE; {migrations} {_OPTIONAL_TABLES} COMMIT;")
        # Released when the disk is full, so that the replies to in-flight requests can still be stored.
        try:
            self._reserve_path.write_bytes(bytes(_RESERVE_BYTES))
        except OSError:
            self._release_reserve()

    def _restrict_to_owner(self) -> None:
        """Remove other users' access, since the journal holds replies and documents' text."""
        for path in (self.path, Path(f"{self.path}-wal")):
            with suppress(OSError):
                path.chmod(path.stat().st_mode & stat.S_IRWXU)

    def _release_reserve(self) -> None:
        with suppress(OSError):
            self._reserve_path.unlink()

    def _execute_sql(self, statement: str, *values: str) -> list[Any]:
        """Return the rows of `statement`. If it fails, release the reserved disk space and retry once."""
        with self._lock:
            try:
                try:
                    return self._db.execute(statement, values).fetchall()
                except sqlite3.OperationalError:
                    self.is_full = True
                    self._release_reserve()
                    return self._db.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                raise self._translate_error(error) from error

    def _build_not_a_journal_error(self) -> DocumentError:
        return DocumentError(f"{self.path} is not a job's journal. Move it, or name another with --journal.")

    def _translate_error(self, error: sqlite3.Error) -> DocumentError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return DocumentError(f"Another job is using {self.path}. Wait for it, or name another output.")
        if code == sqlite3.SQLITE_NOTADB:
            return self._build_not_a_journal_error()
        if code == sqlite3.SQLITE_CORRUPT:
            return DocumentError(f"The journal {self.path} is corrupt. Delete it to restart the job.")
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return DocumentError(f"Can't write {self.path}: {error}. Free some disk space.")
        return DocumentError(
            f"Can't use {self.path}: {error}. Check that its directory exists and is writable."
        )


def _compute_checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _to_serializable(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)
