"""Preparation of a named query: the schema of its parameters, and the binding of their values."""

import re
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from sqlglot import TokenType, exp

from ...errors import ToolError, truncate_repr
from .catalog import Catalog
from .database import Database, Query
from .queries import NamedQuery
from .validation import parse_query, tokenize_sql

Node = dict[str, Any]
ColumnTypes = dict[str, dict[str, Any]]  # Table alias -> column name -> SQLAlchemy type.

_PARAMETER = re.compile(r"(?<![\w:\]]):([^\W\d]\w*)")
_SAMPLE_VALUES = {"integer": 1, "number": 1.0, "boolean": True}
_COLUMN_SCHEMAS: dict[type, Node] = {
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    Decimal: {"type": "number"},
    date: {"type": "string", "format": "date"},
}
_TEXT_OPERATORS = (exp.Like, exp.ILike, exp.Glob, exp.Match, exp.DPipe, exp.Lower, exp.Upper, exp.StrPosition)


class PreparedQuery:
    """A named query that the database has validated. `json_schema` describes its parameters."""

    def __init__(self, query: NamedQuery, database: Database, catalog: Catalog) -> None:
        self._database = database
        self._segments = _split_at_parameters(query.sql, database.dialect)
        names = list(dict.fromkeys(self._segments[1::2]))
        if unused_names := [name for name in query.parameters if name not in names]:
            raise ToolError(f"Its SQL has no :{unused_names[0]}. Its parameters are {names}.")
        self._schemas = {
            name: _build_parameter_schema(name, query.parameters.get(name, {}), inferred_schema)
            for name, inferred_schema in self._infer_schemas(names, catalog).items()
        }
        required = [name for name, schema in self._schemas.items() if "default" not in schema]
        properties = {
            name: {key: value for key, value in schema.items() if (key, value) != ("default", None)}
            for name, schema in self._schemas.items()
        }
        self.json_schema = {"type": "object", "properties": properties, "required": required}
        sample_args = {name: _build_sample_value(schema) for name, schema in self._schemas.items()}
        database.explain_query(self.bind_args(sample_args))

    def bind_args(self, args: Mapping[str, Any]) -> Query:
        """Return the SQL with the driver's placeholders, and the values to bind."""
        segments = list(self._segments)
        bound_values: list[Any] = []
        for index in range(1, len(segments), 2):
            schema = self._schemas[segments[index]]
            value = args.get(segments[index])
            if value is None:
                value = schema.get("default")
            items = value if isinstance(value, list) else [value]
            placeholders = ", ".join(self._bind_value(item, schema, bound_values) for item in items)
            if isinstance(value, str) and re.match(r"\s+IS\s", segments[index + 1], re.I):
                placeholders = f"CAST({placeholders} AS TEXT)"  # PostgreSQL can't infer the type here.
            elif schema.get("type") == "array" and not segments[index - 1].rstrip().endswith("("):
                placeholders = f"({placeholders})"
            segments[index] = placeholders
        return Query("".join(segments), bound_values)

    def _bind_value(self, value: Any, schema: Node, bound_values: list[Any]) -> str:
        """Append `value` to `bound_values` and return its placeholder, or return NULL for None."""
        if value is None:
            return "NULL"
        is_integer = schema.get("items", schema).get("type") == "integer"
        bound_values.append(int(value) if is_integer else value)
        return self._database.format_placeholder(len(bound_values))

    def _infer_schemas(self, names: list[str], catalog: Catalog) -> dict[str, Node]:
        """Return the schema that the SQL implies for each parameter, or {} where it implies none."""
        # The parameters are numbered, because a name such as :limit would be parsed as a keyword.
        segments = list(self._segments)
        segments[1::2] = [f":p{names.index(name)}" for name in segments[1::2]]
        _, tree = parse_query("".join(segments), self._database.dialect)
        column_types = {
            table.alias_or_name.lower(): catalog.get_column_types(
                ".".join(identifier.name for identifier in table.parts)
            )
            for table in tree.find_all(exp.Table)
            if table.name
        }
        schemas: dict[str, Node] = {name: {} for name in names}
        for placeholder in tree.find_all(exp.Placeholder):
            if not re.fullmatch(r"p\d+", placeholder.name):
                raise ToolError("Its SQL has a parameter without a name. Write each as :name.")
            name = names[int(placeholder.name[1:])]
            schemas[name] = schemas[name] or _infer_schema(placeholder, column_types)
        return schemas


def _split_at_parameters(sql: str, dialect: str) -> list[str]:
    """Return SQL text and parameter names alternately. A colon in a string or comment starts no parameter."""
    segments = []
    offset = 0
    for token in tokenize_sql(sql, dialect):
        if token.token_type == TokenType.COLON and (match := _PARAMETER.match(sql, token.start)):
            segments += [sql[offset : token.start], match[1]]
            offset = match.end()
    return [*segments, sql[offset:]]


def _infer_schema(placeholder: exp.Expr, column_types: ColumnTypes) -> Node:
    parent = placeholder.parent
    if isinstance(parent, exp.Limit | exp.Offset | exp.Fetch):
        return {"type": "integer", "minimum": 0}
    if isinstance(parent, _TEXT_OPERATORS):
        return {"type": "string"}
    if isinstance(parent, exp.Add | exp.Sub | exp.Mul | exp.Div):
        return {"type": "number"}
    if not isinstance(parent, exp.Predicate) or isinstance(parent, exp.Is):
        return {}
    schema = _infer_operand_schema(parent, column_types)
    is_list = isinstance(parent, exp.In) and len(parent.expressions) <= 1 and placeholder is not parent.this
    return {"type": "array", "items": schema, "minItems": 1} if is_list and schema else schema


def _infer_operand_schema(predicate: exp.Expr, column_types: ColumnTypes) -> Node:
    """Return the schema of the first operand of `predicate` that is not a placeholder."""
    operands = (node for node in predicate.iter_expressions() if not isinstance(node, exp.Placeholder))
    operand = next(operands, None)
    while isinstance(operand, exp.Min | exp.Max | exp.Sum | exp.Paren | exp.Collate):
        operand = operand.this
    if isinstance(operand, exp.Count):
        return {"type": "integer"}
    return _get_column_schema(operand, column_types) if isinstance(operand, exp.Column) else {}


def _get_column_schema(column: exp.Column, column_types: ColumnTypes) -> Node:
    for alias, types in column_types.items():
        column_type = types.get(column.name.lower()) if column.table.lower() in ("", alias) else None
        if column_type is not None and column_type.python_type is not object:
            if choices := getattr(column_type, "enums", None):
                return {"type": "string", "enum": list(choices)}
            return _COLUMN_SCHEMAS.get(column_type.python_type, {"type": "string"})
    return {}


def _build_parameter_schema(name: str, declared_schema: Any, inferred_schema: Node) -> Node:
    """Return `declared_schema`, which may be a type, merged with `inferred_schema`.

    An optional parameter has a `default`.
    """
    message = (
        f"parameters[{name!r}] must be a Python type or a JSON Schema, got {truncate_repr(declared_schema)}."
    )
    if isinstance(declared_schema, str):
        raise ToolError(f"{message} In a file, write {{type = ...}}.")
    try:
        if isinstance(declared_schema, Mapping):
            schema = dict(declared_schema)
        else:
            schema = TypeAdapter(declared_schema).json_schema()
    except (PydanticUserError, TypeError) as error:
        raise ToolError(message) from error
    if {"type": "null"} in (branches := schema.pop("anyOf", [{}])):
        schema.setdefault("default", None)
    schema = {**branches[0], **schema}
    if schema.pop("required", True) is False:
        schema.setdefault("default", None)
    if schema.get("type") in (None, inferred_schema.get("type")):
        schema = inferred_schema | schema
    if schema.get("type") not in ("string", "array", *_SAMPLE_VALUES):
        raise ToolError(
            f"The type of :{name} is unknown. Declare it: string, integer, number, boolean or array."
        )
    if schema["type"] == "array":
        return {"items": {"type": ["string", "number"]}, "minItems": 1} | schema
    return schema


def _build_sample_value(schema: Node) -> Any:
    if schema["type"] == "array":
        return [_build_sample_value(schema["items"])]
    return _SAMPLE_VALUES.get(str(schema["type"]))
