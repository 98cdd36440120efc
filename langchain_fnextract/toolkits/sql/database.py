"""Running one query, with a timeout, on a connection that the database itself keeps read-only."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from ...concurrency import start_thread
from ...errors import ToolError
from .rows import QueryLimits, Rows
from .validation import validate_statement


@dataclass
class Query:
    """A statement with its bound values. Another thread can cancel it through the driver's `interrupt`."""

    sql: str
    values: Sequence[Any] = ()
    explain_clause: str = ""  # Validation moves it here from the start of `sql`.
    is_cancelled: bool = False
    interrupt: Callable[[], object] = lambda: None

    def cancel_execution(self) -> None:
        self.is_cancelled = True
        with suppress(Exception):  # The query may have finished, and its connection closed.
            self.interrupt()


class Database(ABC):
    """A read-only database. Each query gets a new connection, so no session state reaches the next one."""

    title: ClassVar[str]
    dialect: ClassVar[str]  # The name that sqlglot uses.
    driver_error: type[Exception]
    engine: Engine
    display_url: str
    limits: QueryLimits

    @abstractmethod
    def format_placeholder(self, position: int) -> str:
        """Return the placeholder for the bound value at `position`, which starts at 1."""

    @abstractmethod
    def _restrict_connection(self, driver: Any, query: Query) -> None:
        """Make `driver` read-only and cancellable, and reject a `query` that is unsafe even then."""

    @abstractmethod
    def _fetch_rows(self, driver: Any, query: Query) -> Rows: ...

    @abstractmethod
    def _describe_error(self, error: Exception) -> str: ...

    @contextmanager
    def open_connection(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            reason = self._describe_error(error.orig if isinstance(error.orig, Exception) else error)
            message = f"The database {self.display_url} can't be read: {reason}. Check the URL."
            raise ToolError(message) from None

    def run_query(self, query: Query) -> Rows:
        with self._open_restricted_connection(query) as driver:
            return self._fetch_rows(driver, query)

    async def arun_query(self, query: Query) -> Rows:
        try:
            return await asyncio.to_thread(self.run_query, query)
        except asyncio.CancelledError:
            start_thread(query.cancel_execution)  # PostgreSQL's cancel request would block the event loop.
            raise

    def explain_query(self, query: Query) -> None:
        """Have the database validate `query` without running it."""
        with self._open_restricted_connection(query) as driver:
            driver.execute(f"EXPLAIN {query.sql}", query.values)

    @contextmanager
    def _open_restricted_connection(self, query: Query) -> Iterator[Any]:
        """Validate `query`, and yield a read-only connection with a timeout. Errors become `ToolError`."""
        query.explain_clause, query.sql = validate_statement(query.sql, self.dialect)
        with self.open_connection() as connection:
            driver = connection.connection.driver_connection
            deadline = time.monotonic() + self.limits.timeout
            timer = threading.Timer(self.limits.timeout, query.cancel_execution)
            timer.daemon = True
            timer.start()
            try:
                self._restrict_connection(driver, query)
                yield driver
            except (self.driver_error, OverflowError, UnicodeError, MemoryError) as error:
                if time.monotonic() >= deadline:
                    raise self._build_timeout_error() from None
                raise ToolError(f"The query failed: {self._describe_error(error)}") from None
            finally:
                timer.cancel()

    def _build_timeout_error(self) -> ToolError:
        return ToolError(f"The query was stopped at the time limit of {self.limits.timeout:g} s. Narrow it.")
