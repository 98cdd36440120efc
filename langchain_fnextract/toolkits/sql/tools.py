"""The tools for free-form SQL, schema lookup and named queries."""

import asyncio
from collections.abc import Callable
from typing import Any

from ...errors import SchemaError, ToolError
from ...schema import Schema, as_schema
from ..base import Args, ToolkitTool
from .catalog import Catalog
from .database import Database, Query
from .prepared_query import PreparedQuery
from .queries import NamedQuery
from .validation import unwrap_sql

_MAX_DESCRIBED_TABLES = 20
_MAX_TOPIC_CHARS = 150


def build_free_sql_tools(database: Database, catalog: Catalog, max_chars: int) -> list[ToolkitTool]:
    """Return `query_db`, and the schema lookup tools if the schema is longer than `max_chars`."""
    # The table names come first, because otherwise a small model declines questions that don't mention SQL.
    topics = _join_names([relation.name for relation in catalog.relations], _MAX_TOPIC_CHARS)[0].rstrip(".")
    description = (
        f"Answer any question about the data in {topics or 'it'}, "
        f"by running one SQL SELECT on the {database.title} database. Write the query yourself. "
        "To find the top or bottom row, use SELECT name, ... ORDER BY ... LIMIT 1.\n"
    )
    lookup_tools = []
    if (definitions := catalog.describe_relations(catalog.relations, max_chars)) is not None:
        description += definitions or "The database has no tables."
    else:
        names, is_truncated = _join_names(catalog.list_names(), max_chars)
        description += (
            f"First get the columns of the tables you need from describe_tables. The tables: {names}"
        )
        lookup_tools.append(_build_describe_tool(catalog))
        if is_truncated:
            description += " Search for the others with find_tables."
            lookup_tools.append(_build_find_tool(catalog, max_chars))
    query_db = ToolkitTool.from_schema(
        _build_schema("query_db", description, query={"type": "string"}),
        handler=lambda args: database.run_query(Query(unwrap_sql(args["query"]))),
        async_handler=lambda args: database.arun_query(Query(unwrap_sql(args["query"]))),
        handle_tool_error=True,
    )
    return [query_db, *lookup_tools]


def build_named_query_tool(name: str, query: NamedQuery, database: Database, catalog: Catalog) -> ToolkitTool:
    try:
        prepared_query = PreparedQuery(query, database, catalog)
        schema = as_schema(prepared_query.json_schema, name=name, description=query.description)
        schema.build_parameters()  # Raises now for an invalid parameter schema, not at the first question.
    except (ToolError, SchemaError) as error:
        raise ToolError(f"The query {name} can't be used. {error}") from error
    return ToolkitTool.from_schema(
        schema,
        handler=lambda args: database.run_query(prepared_query.bind_args(args)),
        async_handler=lambda args: database.arun_query(prepared_query.bind_args(args)),
    )


def _build_describe_tool(catalog: Catalog) -> ToolkitTool:
    tables = {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": _MAX_DESCRIBED_TABLES}
    description = "Get the columns, types and keys of tables and views."
    return _build_lookup_tool(
        _build_schema("describe_tables", description, tables=tables),
        lambda args: catalog.describe_relations([catalog.find_relation(name) for name in args["tables"]]),
    )


def _build_find_tool(catalog: Catalog, max_chars: int) -> ToolkitTool:
    def find_tables(args: Args) -> str:
        names, _ = _join_names(catalog.list_names(args["text"]), max_chars)
        return names or "No table's name contains that text."

    description = "List the tables and views whose name contains a text."
    return _build_lookup_tool(_build_schema("find_tables", description, text={"type": "string"}), find_tables)


def _build_lookup_tool(schema: Schema, handler: Callable[[Args], Any]) -> ToolkitTool:
    return ToolkitTool.from_schema(
        schema, handler=handler, async_handler=lambda args: asyncio.to_thread(handler, args), max_chars=50_000
    )


def _build_schema(name: str, description: str, **properties: dict[str, Any]) -> Schema:
    json_schema = {"type": "object", "properties": properties, "required": list(properties)}
    return as_schema(json_schema, name=name, description=description)


def _join_names(names: list[str], max_chars: int) -> tuple[str, bool]:
    """Return `names` joined by commas within `max_chars`, and whether the list was truncated."""
    for index, name in enumerate(names):
        max_chars -= len(name) + 2
        if max_chars < 0:
            return ", ".join([*names[:index], f"and {len(names) - index} more."]), True
    return ", ".join(names), False
