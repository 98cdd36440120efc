"""Listing, naming and filtering the operations of a spec."""

import difflib
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ...errors import ToolError, truncate_repr
from ...schema import to_tool_names
from .keywords import shorten_text
from .spec import Node, Spec, as_dict, as_list

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_METHODS = SAFE_METHODS | {"POST", "PUT", "PATCH", "DELETE", "TRACE"}
_MAX_DESCRIPTION_CHARS = 1024  # The lowest known limit of any provider.

Patterns = str | Iterable[str]


@dataclass(slots=True)
class Operation:
    name: str
    method: str
    path: str
    raw: Node
    path_item: Node
    produces: list[Any]  # The media types of a Swagger 2.0 response.

    @property
    def tags(self) -> list[str]:
        return [str(tag) for tag in as_list(self.raw.get("tags"))]

    @property
    def label(self) -> str:
        return f"{self.method} {self.path.partition('#')[0]}"

    @property
    def description(self) -> str:
        source = self.raw if self.raw.get("summary") or self.raw.get("description") else self.path_item
        summary = shorten_text(source.get("summary"), 300)
        details = shorten_text(source.get("description"), _MAX_DESCRIPTION_CHARS)
        if summary and not details.lower().startswith(summary.lower().rstrip(".")):
            details = f"{summary.rstrip('.')}. {details}"
        suffix = f" ({shorten_text(self.label, 300)}{', deprecated' if self.raw.get('deprecated') else ''})"
        return (shorten_text(details, _MAX_DESCRIPTION_CHARS - len(suffix)) + suffix).strip()

    def get_filter_values(self, filter_name: str) -> list[str]:
        """Return the values that the "tag", "operation" or "path" filter matches its patterns against."""
        if filter_name == "tag":
            return self.tags
        if filter_name == "path":
            return [self.path]
        return [self.name, str(self.raw.get("operationId", ""))]


def list_operations(spec: Spec) -> list[Operation]:
    """Return every operation with a unique name. Naming precedes filtering, so no filter changes a name."""
    operations = []
    for raw_path, raw_item in as_dict(spec.root.get("paths")).items():
        if str(raw_path).startswith("x-"):
            continue
        path_item = spec.resolve_object(raw_item)
        path = "/" + str(raw_path).removeprefix("/")
        for method, raw in path_item.items():
            if str(method).upper() in _METHODS and isinstance(raw, dict):
                raw = spec.resolve_object(raw)
                name = raw.get("operationId") or "_".join([method.lower(), *re.findall(r"[^\W_]+", path)])
                response_media_types = as_list(raw.get("produces", spec.root.get("produces")))
                operations.append(
                    Operation(str(name), method.upper(), path, raw, path_item, response_media_types)
                )
    unique_names = to_tool_names(operation.name for operation in operations)
    for operation, name in zip(operations, unique_names, strict=True):
        operation.name = name
    return operations


def filter_operations(
    operations: list[Operation], filters: dict[str, Patterns | None], allow_writes: bool
) -> list[Operation]:
    """Return the operations that pass every filter that is not None."""
    allowed_names = {op.name for op in operations if allow_writes or op.method in SAFE_METHODS}
    selected_names = set(allowed_names)
    for filter_name, patterns in filters.items():
        if patterns is not None:
            selected_names &= _match_patterns(operations, filter_name, patterns, allowed_names)
    if allowed_names and not selected_names:
        raise ToolError("No operation matches all of tags, operations and paths. Pass fewer filters.")
    if operations and not allowed_names:
        warnings.warn("The spec has no read-only operation. Pass allow_writes=True for tools.", stacklevel=3)
    return [operation for operation in operations if operation.name in selected_names]


def _match_patterns(
    operations: list[Operation], filter_name: str, patterns: Patterns, allowed_names: set[str]
) -> set[str]:
    """Return the names of the operations that match a pattern. Each pattern must match an allowed one."""
    pairs = [(op.name, value) for op in operations for value in op.get_filter_values(filter_name)]
    names: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = {name for name, value in pairs if value == pattern or fnmatchcase(value, pattern)}
        label = f"{filter_name} {truncate_repr(pattern)}"
        if not matches:
            close_matches = difflib.get_close_matches(
                pattern, set(filter(None, (pair[1] for pair in pairs))), 5, 0
            )
            raise ToolError(f"The spec has no {label}. The nearest are {close_matches}.")
        if matches.isdisjoint(allowed_names):
            raise ToolError(f"The {label} matches only write operations. Pass allow_writes=True.")
        names |= matches
    return names
