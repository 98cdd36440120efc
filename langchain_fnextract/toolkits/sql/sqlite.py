"""SQLite, opened read-only, with an authorizer for what that mode still allows, such as ATTACH."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from sqlalchemy import NullPool, create_engine
from sqlglot import TokenType

from ...errors import ToolError
from .database import Database, Query
from .rows import MAX_RESULT_BYTES, QueryLimits, Rows
from .validation import is_read_only_pragma, tokenize_sql

_READ_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
_WRITE_ACTIONS = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_FILE_FUNCTIONS = ("load_extension", "readfile", "writefile", "edit", "fts3_tokenizer")
_STEPS_BETWEEN_CHECKS = 20_000


class SQLite(Database):
    title = "SQLite"
    dialect = "sqlite"
    driver_error = sqlite3.Error

    def __init__(self, location: str, limits: QueryLimits) -> None:
        self.limits = limits
        if location.startswith("file:"):
            location = url2pathname(urlsplit(location).path)
        if location in ("", ":memory:"):
            raise ToolError("url must name a file, since a SQLite database in memory would be empty.")
        self._path = Path(location).expanduser().absolute()
        if not self._path.is_file():
            raise ToolError(f"There is no SQLite file at {self._path}. Check the path.")
        self.display_url = str(self._path)
        self.engine = create_engine("sqlite://", creator=self._connect_read_only, poolclass=NullPool)

    def format_placeholder(self, position: int) -> str:
        return "?"

    def _connect_read_only(self) -> sqlite3.Connection:
        driver = sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True, timeout=self.limits.timeout)
        driver.execute("PRAGMA query_only = ON")
        driver.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RESULT_BYTES)
        return driver

    def _restrict_connection(self, driver: sqlite3.Connection, query: Query) -> None:
        driver.set_authorizer(_authorize_action)
        driver.set_progress_handler(lambda: query.is_cancelled, _STEPS_BETWEEN_CHECKS)
        query.interrupt = driver.interrupt
        if '"' not in query.sql:
            return
        # SQLite reads a misspelled "column" as a string, and returns wrong rows. In backticks it is an error.
        try:
            driver.execute(f"EXPLAIN {_requote_identifiers(query.sql)}", query.values)
        except sqlite3.OperationalError as error:
            if str(error).startswith("no such column"):
                raise ToolError(f"The query failed: {error}. Put text in 'single quotes'.") from None

    def _fetch_rows(self, driver: sqlite3.Connection, query: Query) -> Rows:
        with closing(driver.execute(query.explain_clause + query.sql, query.values)) as cursor:
            return Rows.from_cursor([column[0] for column in cursor.description or ()], cursor, self.limits)

    def _describe_error(self, error: Exception) -> str:
        return str(error)[:1000]


def _authorize_action(action: int, arg1: str | None, arg2: str | None, *_: str | None) -> int:
    """Allow only reads. This is the callback for `sqlite3.Connection.set_authorizer`."""
    name = (arg1 or "").lower()
    if action == sqlite3.SQLITE_FUNCTION:
        is_allowed = (arg2 or "").lower() not in _FILE_FUNCTIONS
    elif action == sqlite3.SQLITE_PRAGMA:
        is_allowed = is_read_only_pragma(name, arg2 is not None)
    elif action in _WRITE_ACTIONS:
        # Opening a virtual table, such as json_each or an R*Tree, prepares these without running them.
        is_allowed = name == "sqlite_master" or name.endswith(("_node", "_rowid", "_parent"))
    else:
        is_allowed = action in _READ_ACTIONS
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def _requote_identifiers(sql: str) -> str:
    """Return `sql` with its double-quoted identifiers in backticks."""
    segments, offset = [], 0
    for token in tokenize_sql(sql, "sqlite"):
        if token.token_type == TokenType.IDENTIFIER and sql[token.start] == '"':
            segments += [sql[offset : token.start], "`", token.text.replace("`", "``"), "`"]
            offset = token.end + 1
    return "".join(segments) + sql[offset:]
