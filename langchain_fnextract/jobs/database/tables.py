"""Creating a layout's tables, or checking that the existing ones are a job's and have the same schema.

The name of a table's primary key marks it as a job's, and has the layout's fingerprint. Unlike an entry in
a separate table, that is dropped with the table, so another one of the same name is never taken for it.
"""

import re
import secrets

import sqlalchemy as sa

from ...errors import DocumentError
from .dialects import SQL_TYPES, get_column_type, infer_column_type
from .layout import Layout

_KEY_NAME = re.compile(r"fnextract_([0-9a-f]{16})_[0-9a-f]+")
_MAX_LISTED_COLUMNS = 8


def prepare_tables(connection: sa.Connection, layout: Layout, location: str) -> None:
    """Create the tables, or check the existing ones. `location` is for error messages."""
    inspector = sa.inspect(connection)
    relations = [*inspector.get_table_names(), *inspector.get_view_names()]
    existing_names = [name for name in relations if _fold_case(name, connection) in layout.column_types]
    if existing_names:
        _check_tables(inspector, layout, existing_names, location)
    else:
        _define_tables(layout).create_all(connection, checkfirst=False)
    for name in layout.column_types:
        # These change no row. They fail now, before any request, if a column or a permission is missing.
        table = build_table_clause(layout, name)
        connection.execute(table.insert().from_select(list(table.c), table.select().where(sa.false())))
        connection.execute(table.delete().where(sa.false()))


def read_column_types(inspector: sa.Inspector, table_names: list[str]) -> dict[str, dict[str, str]]:
    """Return the present type of each column, by table name and column name."""
    return {
        name: {column["name"]: infer_column_type(column["type"]) for column in columns}
        for (_, name), columns in inspector.get_multi_columns(filter_names=table_names).items()
    }


def build_table_clause(layout: Layout, name: str) -> sa.TableClause:
    """Return the table without column types, so that SQLAlchemy passes its values unchanged."""
    return sa.table(
        _quote_name(name), *(sa.column(_quote_name(column)) for column in layout.column_types[name])
    )


def _quote_name(name: str) -> sa.quoted_name:
    return sa.quoted_name(name, quote=True)  # SQLAlchemy's lists of reserved words are incomplete


def _fold_case(name: str, connection: sa.Connection) -> str:
    return name.lower() if connection.dialect.name == "sqlite" else name


def _define_tables(layout: Layout) -> sa.MetaData:
    metadata, fingerprint = sa.MetaData(), layout.compute_fingerprint()
    for name, field_types in layout.column_types.items():
        # Random, because PostgreSQL's index names are global, and a renamed table keeps its own.
        key_name = f"fnextract_{fingerprint}_{secrets.token_hex(6)}"
        columns = [
            sa.Column(_quote_name(column), SQL_TYPES[get_column_type(field_type)])
            for column, field_type in field_types.items()
        ]
        table = sa.Table(_quote_name(name), metadata, *columns, sa.PrimaryKeyConstraint("_id", name=key_name))
        # A B-tree can't hold a very long source.
        sa.Index(f"{key_name}_source", table.c["_source"], postgresql_using="hash")
        if "_parent_id" in field_types:
            sa.Index(f"{key_name}_parent", table.c["_parent_id"])
        if name == layout.documents_name:
            sa.Index(f"{key_name}_path", table.c["path"], postgresql_using="hash")
            sa.Index(f"{key_name}_sha256", table.c["sha256"])
    for record_table in layout.record_tables:
        parent_names = {parent.name for parent in record_table.parents}
        # A recursive type's parents are in several tables, or, for the main table's first level, in none.
        if len(parent_names) == 1 and record_table is not layout.record_tables[0]:
            parent_id = metadata.tables[parent_names.pop()].c["_id"]
            metadata.tables[record_table.name].append_constraint(
                sa.ForeignKeyConstraint(["_parent_id"], [parent_id])
            )
    return metadata


def _check_tables(inspector: sa.Inspector, layout: Layout, existing_names: list[str], location: str) -> None:
    """Raise `DocumentError` unless all of the layout's tables exist, and were created for it."""
    fingerprints = _read_fingerprints(inspector)
    for name in existing_names:
        if name not in fingerprints:
            raise DocumentError(
                f"{location} has a table or view {name!r} that no job created, so it is left unchanged. "
                "Name another table with --table."
            )
    existing_fingerprints = {fingerprints[name] for name in existing_names}
    old_names = sorted(name for name in fingerprints if fingerprints[name] in existing_fingerprints)
    hint = f"Name another table with --table, or drop {', '.join(old_names)} and rerun."
    if existing_fingerprints != {layout.compute_fingerprint()}:
        if layout.documents_name not in existing_names:
            raise DocumentError(
                f"The table {existing_names[0]!r} in {location} belongs to a job with another main table. "
                "Name another table with --table."
            )
        changes = _describe_changes(inspector, layout, existing_names)
        raise DocumentError(f"The tables in {location} were created for another schema{changes}. {hint}")
    if missing_names := sorted(layout.column_types.keys() - existing_names):
        raise DocumentError(f"{location} no longer has the table {missing_names[0]!r}. {hint}")


def _read_fingerprints(inspector: sa.Inspector) -> dict[str, str]:
    """Return the layout fingerprint of each table that a job created, by table name."""
    return {
        name: match[1]
        for (_, name), key in inspector.get_multi_pk_constraint().items()
        if (match := _KEY_NAME.fullmatch(key["name"] or ""))
    }


def _describe_changes(inspector: sa.Inspector, layout: Layout, existing_names: list[str]) -> str:
    """Return a parenthesis that lists the added, removed and retyped columns, or "" if none is found."""
    changed_names = []
    for name, old_types in read_column_types(inspector, existing_names).items():
        new_types = {
            column: get_column_type(field_type) for column, field_type in layout.column_types[name].items()
        }
        changed_columns = {column for column, _ in old_types.items() ^ new_types.items()}
        changed_names += [f"{name}.{column}" for column in sorted(changed_columns)]
    return f" (see {', '.join(changed_names[:_MAX_LISTED_COLUMNS])})" if changed_names else ""
