"""Selection of the database backend for a URL or path."""

from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ...errors import ToolError, import_extra
from .database import Database
from .rows import QueryLimits
from .sqlite import SQLite

_URL_HINT = "Use sqlite:///shop.sqlite or postgresql://user:password@host/database."


def open_database(url: str | Path | URL, limits: QueryLimits, allow_functions: Iterable[str]) -> Database:
    if _is_file_path(url):
        return SQLite(str(url), limits)
    try:
        parsed_url = make_url(url if isinstance(url, URL) else str(url))
    except (ArgumentError, ValueError):
        # The message omits the value, which may contain a password.
        raise ToolError(f"url is not a valid database URL. {_URL_HINT}") from None
    backend = parsed_url.get_backend_name()
    if backend == "sqlite":
        if parsed_url.host:
            raise ToolError(f"A SQLite url must have three slashes before its path. {_URL_HINT}")
        return SQLite(parsed_url.database or "", limits)
    if backend not in ("postgresql", "postgres"):
        raise ToolError(f"Read-only access can't be enforced for {backend!r}. Use SQLite or PostgreSQL.")
    if "@" in (parsed_url.host or ""):
        raise ToolError("url has a second @. Escape the one in the password as %40.")
    import_extra("psycopg", "postgres")
    from .postgres import Postgres

    return Postgres(parsed_url, limits, allow_functions)


def _is_file_path(url: str | Path | URL) -> bool:
    if isinstance(url, str):
        return bool(Path(url).suffix) and not {":", "="} & set(url[2:])  # Skips a drive letter, such as C:.
    return isinstance(url, Path)
