"""A database URL: its engine, its files, and messages about it that omit its password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from ...errors import DocumentError, import_extra
from ...toolkits.redaction import Redactor
from .names import normalize_name

_URL_HINT = "Use sqlite:///shop.sqlite or postgresql://user:password@host/database."
# SQLAlchemy would take the rest of such a password for the host, which messages show.
_MISPLACED_AT_SIGN = re.compile(r"(@|password=).*@")
_TIMEOUT_SECONDS = 30
_ADVISORY_LOCK_KEY = 0x666E7874  # "fnxt"


class DatabaseUrl:
    """A validated SQLite or PostgreSQL URL. Its `str` has no password. `path` is a SQLite database's file."""

    def __init__(self, url: str | URL) -> None:
        self._url = _parse_url(url)
        self.path: Path | None = None
        if self._url.get_backend_name() == "sqlite":
            self.path = _get_sqlite_path(self._url)
        else:
            import_extra("psycopg", "postgres")
        passwords = [self._url.password or ""]
        for name, values in self._url.normalized_query.items():
            if "password" in name.lower():
                passwords += values
        self._redactor = Redactor(passwords)

    def __str__(self) -> str:
        return self._url.set(query={}).render_as_string(hide_password=True)

    @property
    def default_journal(self) -> Path:
        """The journal's path: beside a SQLite file, or for a server in the working directory."""
        if self.path:
            return self.path.parent / f"{self.path.stem}.journal"
        return Path(f"{normalize_name(self._url.database or 'postgres')}.journal")

    def list_files(self) -> list[Path]:
        """Return every path that SQLite may create for this database."""
        if self.path is None:
            return []
        return [Path(f"{self.path}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")]

    def create_engine(self) -> Engine:
        """Return an engine whose transactions include DDL, and wait for those of other jobs."""
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            url = self._url.set(drivername="sqlite", database=str(self.path))
            options = {"isolation_level": None, "timeout": _TIMEOUT_SECONDS}
            lock_statement = "BEGIN IMMEDIATE"
            engine = create_engine(url, connect_args=options)
        else:
            query = {"connect_timeout": str(_TIMEOUT_SECONDS), **self._url.query}
            url = self._url.set(drivername="postgresql+psycopg", query=query)
            lock_statement = f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK_KEY})"
            # The server may close a connection that is idle during a slow request or a batch.
            engine = create_engine(url, pool_pre_ping=True)

        @event.listens_for(engine, "begin")
        def acquire_lock(connection: Connection) -> None:
            connection.exec_driver_sql(lock_statement)

        return engine

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Re-raise a database error in the block as a `DocumentError` without the password or the SQL."""
        try:
            yield
        except (SQLAlchemyError, OSError, UnicodeError) as error:
            cause = " ".join(self._redactor.redact_text(str(getattr(error, "orig", error))).split())
            raise DocumentError(
                f"Can't write to {self}: {cause.rstrip('.')}. Check the URL and the database."
            ) from None


def _parse_url(url: str | URL) -> URL:
    """Return `url` parsed. Error messages omit it, since a malformed one's password can't be located."""
    if isinstance(url, str):
        url = url.strip()
        if _MISPLACED_AT_SIGN.search(url) and not url.startswith("sqlite"):
            raise DocumentError("The database URL has a stray @. Escape one in a name or password as %40.")
    try:
        parsed_url = make_url(url)
    except (ArgumentError, ValueError):
        raise DocumentError(f"output is neither a supported file nor a database URL. {_URL_HINT}") from None
    backend = parsed_url.get_backend_name()
    if backend not in ("sqlite", "postgresql", "postgres"):
        raise DocumentError(f"A job can't write to a {backend!r} URL. {_URL_HINT}")
    return parsed_url


def _get_sqlite_path(url: URL) -> Path:
    if url.host or url.username or url.password:
        raise DocumentError(f"A SQLite URL must have three slashes before its path. {_URL_HINT}")
    if not url.database or url.database.startswith((":memory:", "file:")):
        raise DocumentError(f"A SQLite URL must have a file's path, or the rows would be lost. {_URL_HINT}")
    return Path(url.database).expanduser()
