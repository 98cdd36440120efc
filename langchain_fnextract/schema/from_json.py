"""A schema given as JSON Schema. It is normalized and compiled on first use."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from jsonschema_rs import Draft202012Validator, ValidationError

from ..errors import SchemaError, truncate_repr
from .base import Schema
from .compiled import CompiledSchema
from .draft_migration import TYPE_NAMES
from .issues import (
    Path,
    ValidationIssue,
    ValidationResult,
    build_missing_key_issue,
    format_pointer,
    shorten_message,
)
from .markers import JSON_ONLY
from .nodes import Node, get_branches, map_children, resolve_reference
from .normalize import normalize_schema
from .partial_validation import drop_invalid_fields, fill_missing
from .prevalidation import prevalidate_value


class JsonSchema(Schema):
    """A schema whose typed value is the JSON value itself."""

    def __init__(self, document: Node, name: str, description: str) -> None:
        super().__init__(name, description)
        self._document = document

    @property
    def original_json_schema(self) -> Node:
        return self._document

    def _build_node(self) -> Node:
        try:
            node = normalize_schema(self._document, self.name)
            _compile_validator(node)  # Validates against the metaschema.
        except ValidationError as error:
            path = error.instance_path
            reason = f"{shorten_message(error.message)}. Correct it."
            if path and path[-1] == "type" and "properties" not in path[-2:-1]:
                type_names = ", ".join(dict.fromkeys(TYPE_NAMES.values()))
                reason = f"{truncate_repr(error.instance)} is not a type. Use one of {type_names}."
            location = format_pointer(path) or "its root"
            raise SchemaError(f"Schema {self.name!r} is invalid at {location}: {reason}") from error
        except (ValueError, TypeError, AttributeError) as error:
            raise SchemaError(
                f"Schema {self.name!r} is not JSON ({shorten_message(error)}). "
                "Use only strings as keys, and JSON values."
            ) from error
        return node

    @cached_property
    def _compiled_schema(self) -> CompiledSchema:
        return CompiledSchema(self._root_node, {**self._root_node, JSON_ONLY: True})

    @cached_property
    def _validator(self) -> Draft202012Validator:
        node = _close_variants(self.json_schema, self.json_schema)
        return _compile_validator(node, self._get_format_checkers())

    def _get_format_checkers(self) -> dict[str, Callable[[str], bool]]:
        """Return the functions that replace the standard checks of `format`, by format name."""
        return {}

    def _validate_value(self, value: Any, filled_value: Any, *, sparse: bool) -> ValidationResult:
        # `filled_value` is not validated, because an added null could violate `oneOf` or `dependentRequired`.
        try:
            if self._validator.is_valid(value):
                return filled_value.get(self.wrapper) if self.wrapper else filled_value, []
            errors = self._validator.iter_errors(value)
            return None, [issue for error in errors for issue in _convert_error(error)]
        except ValueError as error:
            return None, [ValidationIssue((), f"The value is not JSON: {shorten_message(error)}")]

    def _build_partial_value(self, value: dict[str, Any]) -> Any:
        valid_fields = drop_invalid_fields(value, self.check(value)[1])
        filled_value, _ = prevalidate_value(self._compiled_schema, valid_fields, sparse=False)
        record = fill_missing(self._compiled_schema, filled_value)
        return record[self.wrapper] if self.wrapper else record

    def __getstate__(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("name", "description", "return_type", "_document")}


def _compile_validator(
    node: Node, formats: dict[str, Callable[[str], bool]] | None = None
) -> Draft202012Validator:
    return Draft202012Validator(node, formats=formats, validate_formats=True, offline=True)


def _close_variants(node: Node, root: Node) -> Node:
    """Forbid undeclared keys in union variants, or one variant would accept another's invalid fields."""

    def close_child(child: Node, path: Path) -> Node:
        target = resolve_reference(child, root)
        child = _close_variants(child, root)
        is_variant = path[0] in ("anyOf", "oneOf") and get_branches(node)
        if is_variant and "properties" in target and "additionalProperties" not in target:
            return {"unevaluatedProperties": target.get("unevaluatedProperties", False), **child}
        return child

    return map_children(node, close_child)


def _convert_error(error: ValidationError) -> Iterator[ValidationIssue]:
    """Yield the issues for `error`. For a union, yield those of the best-matching variant."""
    path: Path = tuple(error.instance_path)
    details: dict[str, Any] = error.kind.as_dict()
    if error.kind.name == "required":
        yield build_missing_key_issue((*path, details["property"]))
    elif keys := _get_unknown_keys(error):
        yield from (ValidationIssue((*path, key), f"Unknown field {key!r}") for key in keys)
    elif error.kind.name == "enum":
        message = f"{error.instance!r} is not one of {details['options']}"
        yield ValidationIssue(path, shorten_message(message, 600))
    elif errors_by_variant := list(filter(None, details.get("context", ()))):
        causes = min(errors_by_variant, key=lambda errors: _rank_variant(errors, len(path)))
        # A variant that fails leaves all its keys unevaluated, including the declared ones.
        for cause in [cause for cause in causes if cause.kind.name != "unevaluatedProperties"] or causes:
            yield from _convert_error(cause)
    else:
        yield ValidationIssue(path, shorten_message(error.message))


def _rank_variant(errors: list[ValidationError], depth: int) -> tuple[bool, bool, int, int]:
    """Return a sort key for a variant's `errors`, lowest for the best match. The union is at `depth`."""
    has_wrong_type = has_wrong_tag = False
    unknown_keys: set[str | int] = set()
    invalid_keys = set()
    for error in errors:
        path = error.instance_path[depth:]
        if path:
            invalid_keys.add(path[0])
            has_wrong_tag |= len(path) == 1 and error.kind.name in ("const", "enum")
        else:
            unknown_keys.update(_get_unknown_keys(error))
            has_wrong_type |= error.kind.name == "type"
    return has_wrong_type, has_wrong_tag, len(unknown_keys - invalid_keys), len(errors)


def _get_unknown_keys(error: ValidationError) -> list[str]:
    if error.kind.name not in ("additionalProperties", "unevaluatedProperties"):
        return []
    details: dict[str, Any] = error.kind.as_dict()
    return list(details["unexpected"])
