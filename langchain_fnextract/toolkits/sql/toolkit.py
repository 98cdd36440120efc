"""`SQLToolkit`: read-only tools over a SQLite or PostgreSQL database."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ...errors import ToolError, import_extra
from ...schema import to_tool_names
from ..base import StaticToolkit, validate_limits
from .queries import Queries, read_queries
from .rows import QueryLimits

if TYPE_CHECKING:
    from sqlalchemy import URL


class SQLToolkit(StaticToolkit):
    """The tools for a database. Create one with `from_url`. `database` is its URL, without a password."""

    database: str

    @classmethod
    def from_url(
        cls,
        url: "str | Path | URL",
        *,
        queries: Queries | None = None,
        free_sql: bool | None = None,
        timeout: float = QueryLimits.timeout,
        max_rows: int = QueryLimits.max_rows,
        max_cell_chars: int = QueryLimits.max_cell_chars,
        max_chars: int = QueryLimits.max_chars,
        max_schema_chars: int = 6000,
        allow_functions: Iterable[str] = (),
    ) -> Self:
        """Connect to the database, read its schema and return the toolkit.

        Args:
            url: A SQLAlchemy URL, or the path of a SQLite file.
            queries: Named queries, each of which becomes a tool: a dict, or a TOML or JSON file.
            free_sql: Offer `query_db`. By default it is offered only where there are no named queries.
            timeout: Seconds for one query.
            max_rows: The maximum number of rows to fetch.
            max_cell_chars: The maximum length of a value in the model's text. `Rows` is not truncated.
            max_chars: The approximate maximum length of the model's text.
            max_schema_chars: A longer schema is listed by name, and described on request.
            allow_functions: VOLATILE PostgreSQL functions that are safe for the model to call.
        """
        import_extra("sqlalchemy", "sql")
        import_extra("sqlglot", "sql")
        from .catalog import Catalog
        from .tools import build_free_sql_tools, build_named_query_tool
        from .urls import open_database

        size_limits = {"max_rows": max_rows, "max_cell_chars": max_cell_chars, "max_chars": max_chars}
        validate_limits(timeout, max_schema_chars=max_schema_chars, **size_limits)
        named_queries = {} if queries is None else read_queries(queries)
        if free_sql is False and not named_queries:
            raise ToolError("free_sql=False without queries would leave no tools. Pass queries.")
        database = open_database(url, QueryLimits(timeout, **size_limits), allow_functions)
        catalog = Catalog(database)
        tools = []
        if free_sql or not named_queries:
            tools = build_free_sql_tools(database, catalog, max_schema_chars)
        names = to_tool_names([*(tool.name for tool in tools), *named_queries])[len(tools) :]
        for name, query in zip(names, named_queries.values(), strict=True):
            tools.append(build_named_query_tool(name, query, database, catalog))
        toolkit = cls(database=database.display_url)
        toolkit._tools = list(tools)
        return toolkit
