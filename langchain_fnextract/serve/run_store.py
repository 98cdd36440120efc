"""The states of unfinished `Caller` runs. They stay on the server, and a client gets a single-use token."""

import json
import os
import secrets
import sqlite3
import threading
import time
import weakref
from pathlib import Path
from typing import Any

from ..errors import SchemaError
from .http_errors import HttpError

_RETENTION_DAYS = 7
_SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (token TEXT PRIMARY KEY, service TEXT, expiry_time REAL, state TEXT);
CREATE INDEX IF NOT EXISTS runs_by_expiry_time ON runs (expiry_time);
"""


class RunStore:
    """A SQLite database that processes can share or, without `path`, a temporary one."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._lock = threading.Lock()
        try:
            if path is not None:
                Path(path).touch(0o600)
            self._connection = sqlite3.connect(path or "", isolation_level=None, check_same_thread=False)
            weakref.finalize(self, self._connection.close)
            self._connection.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise SchemaError(
                f"Can't open state_database {str(path)!r}: {error}. Name a new file, or one that it created."
            ) from error

    def save_state(self, service_name: str, state: dict[str, Any]) -> str:
        """Store `state`, and return its token."""
        token, now = secrets.token_urlsafe(), time.time()
        self._execute_sql("DELETE FROM runs WHERE expiry_time <= ?", now)
        expiry_time = now + _RETENTION_DAYS * 86_400
        self._execute_sql(
            "INSERT INTO runs VALUES (?, ?, ?, ?)", token, service_name, expiry_time, json.dumps(state)
        )
        return token

    def load_state(self, service_name: str, token: str) -> dict[str, Any]:
        query = "SELECT state FROM runs WHERE token = ? AND service = ? AND expiry_time > ?"
        rows, _ = self._execute_sql(query, token, service_name, time.time())
        if not rows:
            raise _create_missing_error()
        state: dict[str, Any] = json.loads(rows[0][0])
        return state

    def claim_token(self, token: str) -> None:
        """Delete the state of `token`. Of several concurrent requests, all but one get an error."""
        _, deleted_count = self._execute_sql("DELETE FROM runs WHERE token = ?", token)
        if not deleted_count:
            raise _create_missing_error()

    def _execute_sql(self, statement: str, *parameters: Any) -> tuple[list[Any], int]:
        with self._lock:
            cursor = self._connection.execute(statement, parameters)
            return cursor.fetchall(), cursor.rowcount


def _create_missing_error() -> HttpError:
    return HttpError(
        409,
        f'"state" is unknown, was already resumed, or is over {_RETENTION_DAYS} days old. '
        'Send the "state" of the latest output.',
    )
