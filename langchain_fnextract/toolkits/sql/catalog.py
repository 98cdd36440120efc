"""The tables and views of a database, and their descriptions for a model."""

import difflib
import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Inspector, inspect
from sqlalchemy.exc import DBAPIError, SAWarning
from sqlalchemy.types import NullType

from ...errors import ToolError, truncate_repr
from .database import Database


@dataclass(frozen=True)
class Relation:
    """A table or view. `sql_name` is its qualified and quoted name."""

    schema: str | None
    name: str
    is_view: bool
    sql_name: str


class Catalog:
    def __init__(self, database: Database) -> None:
        self._database = database
        with database.open_connection() as connection:
            self.relations = list(self._iter_relations(inspect(connection)))

    def list_names(self, substring: str = "") -> list[str]:
        return [
            relation.sql_name + (" (view)" if relation.is_view else "")
            for relation in self.relations
            if substring.lower() in relation.sql_name.lower()
        ]

    def find_relation(self, name: str) -> Relation:
        """Return the relation called `name`, ignoring case and quotes if there is no exact match."""
        name = name.strip().removesuffix(" (view)")
        by_name = {relation.sql_name: relation for relation in self.relations}
        by_key = {_normalize_name(sql_name): relation for sql_name, relation in by_name.items()}
        key = _normalize_name(name)
        if relation := by_name.get(name) or by_key.get(key) or by_key.get(key.removeprefix("public.")):
            return relation
        close_names = [by_key[match].sql_name for match in difflib.get_close_matches(key, by_key, 5, 0)]
        raise ToolError(
            f"There is no table {truncate_repr(name)}. The nearest are: {', '.join(close_names)}."
        )

    def describe_relations(self, relations: Iterable[Relation], max_chars: float = math.inf) -> str | None:
        """Return a CREATE statement for each relation, or None as soon as they exceed `max_chars`."""
        lines = []
        with self._database.open_connection() as connection:
            inspector = inspect(connection)
            for relation in relations:
                lines.append(self._describe_relation(inspector, relation))
                max_chars -= len(lines[-1]) + 1
                if max_chars < 0:
                    return None
        return "\n".join(lines)

    def get_column_types(self, table: str) -> dict[str, Any]:
        """Return SQLAlchemy types by lower-case column name, or {} if `table` is unknown, as a CTE is."""
        try:
            relation = self.find_relation(table)
        except ToolError:
            return {}
        with self._database.open_connection() as connection:
            columns = _get_columns(inspect(connection), relation)
        return {column["name"].lower(): column["type"] for column in columns}

    def _iter_relations(self, inspector: Inspector) -> Iterator[Relation]:
        schemas: list[str | None] = [None]
        is_postgres = self._database.dialect == "postgres"
        if is_postgres:
            skipped_names = (inspector.default_schema_name, "information_schema")
            schemas += [name for name in inspector.get_schema_names() if name not in skipped_names]
        for schema in schemas:
            views = inspector.get_view_names(schema)
            tables = inspector.get_table_names(schema)
            if is_postgres:
                views += inspector.get_materialized_view_names(schema)
                tables += inspector.get_foreign_table_names(schema)  # type: ignore[attr-defined]
            for names, is_view in ((tables, False), (views, True)):
                for name in sorted(names):
                    yield Relation(schema, name, is_view, self._join_names([schema, name], "."))

    def _quote_name(self, name: str) -> str:
        # SQLite ignores case, so an upper-case letter needs no quotes there.
        folded_name = name.lower() if self._database.dialect == "sqlite" else name
        if self._database.engine.dialect.identifier_preparer.quote(folded_name) == folded_name:
            return name
        return '"' + name.replace('"', '""') + '"'

    def _join_names(self, names: Iterable[str | None], separator: str = ", ") -> str:
        return separator.join(self._quote_name(name) for name in names if name)

    def _describe_relation(self, inspector: Inspector, relation: Relation) -> str:
        prefix = f"CREATE {'VIEW' if relation.is_view else 'TABLE'} {relation.sql_name}"
        try:
            columns = _get_columns(inspector, relation)
        except DBAPIError as error:
            return f"{prefix} -- can't be read: {error.orig}"
        column_keys, table_keys = self._describe_keys(inspector, relation)
        definitions = [self._describe_column(column, column_keys[column["name"]]) for column in columns]
        line = f"{prefix} ({', '.join(definitions + table_keys)});"
        if inspector.dialect.supports_comments:
            comment = inspector.get_table_comment(relation.name, relation.schema)["text"]
            if comment:
                line += f" -- {' '.join(comment.split())}"
        return line

    def _describe_keys(
        self, inspector: Inspector, relation: Relation
    ) -> tuple[dict[str, list[str]], list[str]]:
        """Return the single-column key constraints by column name, and the composite ones."""
        column_keys = defaultdict(list)
        table_keys = []
        primary_key = inspector.get_pk_constraint(relation.name, relation.schema)["constrained_columns"]
        if len(primary_key) == 1:
            column_keys[primary_key[0]].append("PRIMARY KEY")
        elif primary_key:
            table_keys.append(f"PRIMARY KEY ({self._join_names(primary_key)})")
        for key in inspector.get_foreign_keys(relation.name, relation.schema):
            reference = "REFERENCES " + self._join_names([key["referred_schema"], key["referred_table"]], ".")
            if key["referred_columns"]:
                reference += f"({self._join_names(key['referred_columns'])})"
            if len(columns := key["constrained_columns"]) == 1:
                column_keys[columns[0]].append(reference)
            else:
                table_keys.append(f"FOREIGN KEY ({self._join_names(columns)}) {reference}")
        return column_keys, table_keys

    def _describe_column(self, column: Any, constraints: list[str]) -> str:
        type_name = ""
        if choices := getattr(column["type"], "enums", None):
            type_name = f"ENUM({', '.join(map(repr, choices))})"
        elif not isinstance(column["type"], NullType):
            type_name = column["type"].compile(self._database.engine.dialect)
        comment = f"/* {' '.join(column['comment'].split())} */" if column.get("comment") else ""
        return " ".join(filter(None, [self._quote_name(column["name"]), type_name, *constraints, comment]))


def _get_columns(inspector: Inspector, relation: Relation) -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SAWarning)  # SQLAlchemy warns about each type that it doesn't know.
        return list(inspector.get_columns(relation.name, relation.schema))


def _normalize_name(name: str) -> str:
    return name.replace('"', "").replace("`", "").lower()
