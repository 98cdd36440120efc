"""Named queries, defined in Python or in a TOML or JSON file."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...documents import read_json, read_text
from ...errors import ToolError, truncate_repr


@dataclass(frozen=True)
class NamedQuery:
    """A SELECT with `:name` parameters.

    `parameters` maps a name to a Python type or a JSON Schema. One with a `default` is optional.
    An undeclared one takes the type of the column that it is compared with.
    """

    sql: str
    description: str
    parameters: Mapping[str, Any] = field(default_factory=dict)


Queries = Mapping[str, NamedQuery | Mapping[str, Any] | tuple[str, str]] | Path | str


def read_queries(queries: Queries) -> dict[str, NamedQuery]:
    entries = _read_file(Path(queries)) if isinstance(queries, str | Path) else queries
    if not isinstance(entries, Mapping) or not entries:
        raise ToolError(f"queries must map one or more names to a NamedQuery, got {truncate_repr(entries)}.")
    return {name: _parse_entry(name, entry) for name, entry in entries.items()}


def _read_file(path: Path) -> Any:
    if path.suffix.lower() == ".json":
        return read_json(path)
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ToolError(f"The queries in {path} are not valid TOML: {error}. Correct the file.") from error


def _parse_entry(name: str, entry: Any) -> NamedQuery:
    try:
        if isinstance(entry, Mapping):
            entry = NamedQuery(**entry)
        elif isinstance(entry, tuple | list):
            entry = NamedQuery(*entry)
        if isinstance(entry.sql, str) and entry.description.strip() and isinstance(entry.parameters, Mapping):
            return NamedQuery(entry.sql, entry.description.strip(), entry.parameters)
    except (TypeError, AttributeError):
        pass
    raise ToolError(
        f"The query {name} must have sql, a description and optional parameters, got {truncate_repr(entry)}."
    )
