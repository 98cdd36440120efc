"""Types, functions and JSON Schema -> one `Schema`, with its validator and each provider's dialect."""

from .base import Schema
from .convert import as_schema, to_openai_function, to_openai_tool
from .draft_migration import TYPE_NAMES
from .field_list import parse_field_list
from .issues import Path, ValidationIssue, format_pointer
from .lookup import get_node
from .markers import Cited, Identity, Verbatim
from .names import to_python_names, to_tool_names
from .normalize import MAX_DEPTH, follow_reference, normalize_schema
from .scalars import parse_json_number
from .source import PythonSource, render_python_source

__all__ = [
    "MAX_DEPTH",
    "TYPE_NAMES",
    "Cited",
    "Identity",
    "Path",
    "PythonSource",
    "Schema",
    "ValidationIssue",
    "Verbatim",
    "as_schema",
    "follow_reference",
    "format_pointer",
    "get_node",
    "normalize_schema",
    "parse_field_list",
    "parse_json_number",
    "render_python_source",
    "to_openai_function",
    "to_openai_tool",
    "to_python_names",
    "to_tool_names",
]
