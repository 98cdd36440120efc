"""PostgreSQL, in a read-only transaction that is always rolled back.

Such a transaction still lets a function read files, open other connections, take locks or end sessions.
PostgreSQL marks every function with side effects VOLATILE, so its catalog lists the ones to reject.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format
from psycopg.types.json import set_json_loads
from psycopg.types.string import TextBinaryLoader
from sqlalchemy import URL, NullPool, create_engine

from ...errors import ToolError
from ..redaction import Redactor
from .database import Database, Query
from .rows import QueryLimits, Rows

_SAFE_FUNCTIONS = (
    "random random_normal clock_timestamp timeofday gen_random_uuid uuidv4 uuidv7 array_sample array_shuffle "
    "pg_relation_size pg_total_relation_size pg_table_size pg_indexes_size pg_database_size"
)
# These are not VOLATILE, but they run SQL, or read a table, that is named in a string.
_DYNAMIC_SQL_PATTERN = r"^(crosstab\d?|connectby|xpath_table|(query|cursor|table|schema|database)_to_xml.*)$"
_UNSAFE_FUNCTIONS_QUERY = """
    SELECT lower(proname), bool_or(pronargs - pronargdefaults <= 1 AND pronargs > 0) FROM pg_catalog.pg_proc
    WHERE (provolatile = 'v' OR proname ~ %s) AND prokind = 'f' AND strpos(lower(%s), lower(proname)) > 0
      AND prorettype NOT IN ('trigger'::regtype, 'tsm_handler'::regtype)
    GROUP BY 1
"""
_PRIVATE_TABLES = re.compile(
    r"\b(pg_file_settings|pg_hba_file_rules|pg_ident_file_mappings|pg_show_all_file_settings"
    r"|pg_authid|pg_shadow|_?pg_user_mappings?|user_mapping_options|pg_subscription)\b",
    re.I,
)
_MIN_BATCH_SIZE = 20
_TEMPORAL_TYPES = ("date", "time", "timetz", "timestamp", "timestamptz", "interval")
# A month or a year has no fixed length, and psycopg overflows on a large number of hours.
_INEXACT_INTERVAL = re.compile(rb"year|mon|\d{6}:")


class _TemporalLoader(Loader):
    """Loads a date, time or interval as psycopg does, or as text if Python's type can't hold it."""

    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        loader_class = psycopg.adapters.get_loader(oid, Format.TEXT)
        assert loader_class is not None
        self._default_loader = loader_class(oid, context)

    def load(self, data: Buffer) -> Any:
        if not _INEXACT_INTERVAL.search(data):
            # NotImplementedError is for a DateStyle or IntervalStyle that psycopg can't parse.
            with suppress(psycopg.DataError, NotImplementedError, OverflowError):
                return self._default_loader.load(data)
        return bytes(data).decode()


def _load_json(data: str | bytes) -> Any:
    return json.loads(data, parse_float=_parse_json_number)


def _parse_json_number(text: str) -> float | Decimal:
    """Return `text` as a float, or as a `Decimal` if a float would change its value."""
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


class Postgres(Database):
    title = "PostgreSQL"
    dialect = "postgres"
    driver_error = psycopg.Error

    def __init__(self, url: URL, limits: QueryLimits, allow_functions: Iterable[str]) -> None:
        self.limits = limits
        if isinstance(allow_functions, str):
            allow_functions = [allow_functions]
        self._allowed_functions = {*_SAFE_FUNCTIONS.split(), *(name.lower() for name in allow_functions)}
        self._redactor = Redactor([url.password or "", *url.normalized_query.get("password", ())])
        self.display_url = url.set(query={}).render_as_string(hide_password=True)
        defaults = {"connect_timeout": str(math.ceil(min(limits.timeout, 10)))}
        # The driver is always psycopg 3, whose protocol runs only one statement for each query.
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=defaults | dict(url.query)),
            poolclass=NullPool,
            execution_options={"postgresql_readonly": True},
        )

    def format_placeholder(self, position: int) -> str:
        return f"${position}"

    def _restrict_connection(self, driver: psycopg.Connection[Any], query: Query) -> None:
        query.interrupt = driver.cancel_safe
        milliseconds = math.ceil(self.limits.timeout * 1000)
        driver.execute(
            f"SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = {milliseconds};"
            "SET LOCAL standard_conforming_strings = on"
        )
        if re.search(r'(?<!\w)u&"', query.sql, re.I):
            raise ToolError('A name written as U&"..." is not allowed. Write it plainly.')
        if match := _PRIVATE_TABLES.search(query.sql):
            raise ToolError(f"{match[1]} holds the server's files or passwords, and is not allowed.")
        candidates = driver.execute(_UNSAFE_FUNCTIONS_QUERY, (_DYNAMIC_SQL_PATTERN, query.sql))
        for name, accepts_one_arg in candidates.fetchall():
            if name not in self._allowed_functions and _may_call_function(query.sql, name, accepts_one_arg):
                raise ToolError(
                    f"The function {name} may have side effects, and is not allowed. Do without it. "
                    "(If it only reads, the application can name it in allow_functions.)"
                )
        # Raw cursors take $1, and don't interpret the % in LIKE 'a%'.
        driver.cursor_factory = psycopg.RawCursor
        driver.server_cursor_factory = psycopg.RawServerCursor
        for type_name in _TEMPORAL_TYPES:
            driver.adapters.register_loader(type_name, _TemporalLoader)
        driver.adapters.register_loader("xml", TextBinaryLoader)  # For EXPLAIN (FORMAT XML).
        set_json_loads(_load_json, driver)
        self._raise_if_cancelled(query)

    def _fetch_rows(self, driver: psycopg.Connection[Any], query: Query) -> Rows:
        def iter_rows() -> Iterator[Sequence[Any]]:
            remaining_count = self.limits.max_rows + 1
            while remaining_count:
                batch = cursor.fetchmany(min(remaining_count, max(_MIN_BATCH_SIZE, remaining_count // 10)))
                if not batch:
                    return
                remaining_count -= len(batch)
                yield from batch
                self._raise_if_cancelled(query)

        # With a server-side cursor, rows beyond max_rows are never computed or sent. EXPLAIN and SHOW can't
        # have one. For them, `binary` selects the protocol that runs only one statement.
        is_utility = bool(query.explain_clause) or query.sql[:4].lower() == "show"
        cursor = driver.cursor(binary=True) if is_utility else driver.cursor("fnextract")
        with cursor:
            cursor.execute((query.explain_clause + query.sql).encode(driver.info.encoding), query.values)
            columns = [column.name for column in cursor.description or ()]
            return Rows.from_cursor(columns, iter_rows(), self.limits)

    def _raise_if_cancelled(self, query: Query) -> None:
        # A cancel request that arrives between two statements does nothing.
        if query.is_cancelled:
            raise self._build_timeout_error()

    def _describe_error(self, error: Exception) -> str:
        if isinstance(error, psycopg.Error) and error.diag.message_primary:
            messages = (error.diag.message_primary, error.diag.message_detail, error.diag.message_hint)
            return ". ".join(message.rstrip(".") for message in messages if message)[:1000]
        return self._redactor.redact_text(str(error).partition("\n")[0])[:1000]


def _may_call_function(sql: str, name: str, accepts_one_arg: bool) -> bool:
    """Return whether `sql` may call `name`.

    Strings and comments are searched too, so that no difference between two parsers can hide a call.
    """
    name_pattern = re.escape(name.replace('"', '""'))
    start, end = r"(?<![a-z_])", r"(?![\w$])"
    if re.search(rf'{start}{name_pattern}"?\s*(?:\(|/\*|--)', sql, re.I):
        return True
    # A function of one argument can also be called as value.name, with a comment after the dot or without.
    attribute_call = rf'\.\s*(?:(?:/\*|--).*{start})?"?{name_pattern}{end}'
    return accepts_one_arg and bool(re.search(attribute_call, sql, re.I | re.S))
