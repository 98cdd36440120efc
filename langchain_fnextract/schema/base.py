"""`Schema`, the common interface of everything that describes a record or a tool's arguments."""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import Any, Self

from ..text.conventions import Conventions
from .coercion import coerce_value
from .compiled import CompiledSchema
from .dialects import to_provider_schema, to_public_schema, to_strict_schema
from .dump import dump_value
from .issues import Path, ValidationIssue, ValidationResult
from .lookup import find_free_keys
from .markers import ATTRIBUTES
from .nodes import Node, get_branches
from .prevalidation import prevalidate_value
from .serialization import Serializer


class Schema(ABC):
    """A JSON Schema whose root is an object, with conversions between JSON and the user's type.

    Any other root is wrapped in an object, under the key `wrapper`. JSON values are wrapped too,
    and typed values are not.
    """

    return_type: Any = None
    """A function's return annotation, if it has one."""
    validation_context: Any = None
    """What Pydantic's validators get as `info.context`."""

    def __init__(self, name: str, description: str) -> None:
        self.name = name
        self.description = description

    @abstractmethod
    def _build_node(self) -> Node:
        """Return the normalized JSON Schema of the unwrapped value."""

    @abstractmethod
    def _validate_value(self, value: Any, filled_value: Any, *, sparse: bool) -> ValidationResult:
        """Validate a wrapped `value`. `filled_value` is the same value after prevalidation."""

    @abstractmethod
    def _build_partial_value(self, value: dict[str, Any]) -> Any:
        """Return the unwrapped typed value built from the valid subtrees of a wrapped `value`."""

    @cached_property
    def _unwrapped_node(self) -> Node:
        return self._build_node()

    @cached_property
    def wrapper(self) -> str | None:
        """The key that holds the value, or None if the value is itself an object."""
        root = CompiledSchema(self._unwrapped_node, self._unwrapped_node)
        if root.json_type in ("object", "any") and not root.nullable and not get_branches(root.node):
            return None
        return "items" if root.non_null.json_type == "array" else "value"

    @cached_property
    def _root_node(self) -> Node:
        node = dict(self._unwrapped_node)
        if self.wrapper is None:
            return {**node, "type": "object"}
        definitions = {"$defs": node.pop("$defs")} if "$defs" in node else {}
        return {
            "type": "object",
            "properties": {self.wrapper: node},
            "required": [self.wrapper],
        } | definitions

    @cached_property
    def _compiled_schema(self) -> CompiledSchema:
        return CompiledSchema(self._root_node, self._root_node)

    @cached_property
    def json_schema(self) -> Node:
        """The JSON Schema, with markers, non-recursive references inlined, and nullable fields optional."""
        return to_public_schema(self._root_node)

    @cached_property
    def serializer(self) -> Serializer | None:
        """The serializer for outputs, or None if outputs use the result of `dump_value`."""
        return None

    @cached_property
    def output_json_schema(self) -> Node:
        """The JSON Schema of the unwrapped value in outputs."""
        return self.serializer.json_schema if self.serializer else to_public_schema(self._unwrapped_node)

    @property
    def original_json_schema(self) -> Node:
        """The JSON Schema that the user passed, which needs no normalization, or else `json_schema`."""
        return self.json_schema

    @property
    def attribute_names(self) -> dict[str, str]:
        """Each top-level key's Python name, which differs if the field has an alias."""
        return self._compiled_schema.attribute_names

    def build_parameters(self, *, strict: bool = False) -> Node:
        """Return a copy of `json_schema` to send to a provider, without markers or titles."""
        parameters = to_provider_schema(self.json_schema, self.name)
        if ATTRIBUTES in self._root_node or parameters.get("description", "") in self.description:
            parameters.pop("description", None)  # It is sent as the tool's description.
        return to_strict_schema(parameters, self.name) if strict else parameters

    def mend(self, value: Any, conventions: Conventions | None = None) -> Any:
        """Return `value` with unambiguous coercions applied. Never raises, and never adds omitted fields.

        `conventions` resolve a string such as "1.250" or "04/05/2026" that is quoted from their document.
        """
        schema = self._compiled_schema
        try:
            return coerce_value(schema, value, conventions)
        except RecursionError:
            return value

    def check(self, value: Any, *, sparse: bool = False) -> ValidationResult:
        """Validate `value`, and return `(typed_value, [])` or `(None, issues)`.

        Omitted nullable fields become None. With `sparse`, as for a call, optional ones stay omitted.
        """
        schema = self._compiled_schema
        try:
            filled_value, issues = prevalidate_value(schema, value, sparse=sparse)
            typed_value, validator_issues = self._validate_value(value, filled_value, sparse=sparse)
        except RecursionError:
            return None, [ValidationIssue((), "The value is nested too deeply")]
        if not issues and not validator_issues:
            return typed_value, []
        reported_paths = {issue.path for issue in issues}
        return None, issues + [issue for issue in validator_issues if issue.path not in reported_paths]

    def fill_required(self, value: Any) -> Any:
        """Return the JSON `value` with null for each omitted field that is both required and nullable."""
        return prevalidate_value(self._compiled_schema, value, sparse=True)[0]

    def find_free_keys(self, value: Any) -> list[Path]:
        """Return the paths of the keys in `value` that the schema doesn't name, as in a `dict[str, int]`."""
        return list(find_free_keys(self._compiled_schema, value))

    def validate_partial(self, value: Any) -> Any:
        """Return a typed value with the valid fields of `value`. Other fields are None or empty lists."""
        typed_value, issues = self.check(value)
        if not issues:
            return typed_value
        try:
            return self._build_partial_value(value if isinstance(value, dict) else {})
        except RecursionError:
            return self._build_partial_value({})

    def dump_value(self, value: Any) -> dict[str, Any]:
        """Return a typed value, a partial one, or a dict or list as JSON that matches `json_schema`."""
        is_wrapped = self.wrapper == "items" and isinstance(value, dict) and value.keys() == {"items"}
        if self.wrapper and not is_wrapped:
            value = {self.wrapper: value}
        record: dict[str, Any] = dump_value(self._compiled_schema, value)
        return record

    def copy_with(self, name: str | None = None, description: str | None = None) -> Self:
        """Return a copy with another `name` or `description`."""
        schema = copy(self)
        schema.name = name or self.name
        schema.description = self.description if description is None else description
        return schema

    def with_validation_context(self, context: Any) -> Self:
        """Return a copy whose validators get `context`, or this schema if `context` is None."""
        if context is None:
            return self
        schema = copy(self)
        schema.validation_context = context
        return schema

    def __repr__(self) -> str:
        return f"Schema({self.name!r})"
