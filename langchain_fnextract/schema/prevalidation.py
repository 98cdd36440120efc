"""The pass before validation: fills omitted nullable fields, and reports what Pydantic would accept."""

import re
from math import isfinite, isinf
from typing import Any

from ..errors import truncate_repr
from .compiled import CompiledSchema
from .issues import Path, ValidationIssue, ValidationResult, build_unknown_key_issue
from .lookup import select_variant
from .malformed import MalformedValue, find_malformed_values

_TIMESTAMP = re.compile(r"\s*[+-]?[\d.]+\s*")
_AMBIGUOUS_INTEGER = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.000\s*")
_NON_FINITE_NUMBER = re.compile(r"\s*[+-]?(s?nan|inf|infinity)\s*", re.IGNORECASE)


def prevalidate_value(schema: CompiledSchema, value: Any, *, sparse: bool) -> ValidationResult:
    """Return `value` with omitted nullable fields set to None and undeclared keys removed, and its issues.

    With `sparse`, only required fields are filled. Containers are copied, so validators may mutate them.
    """
    prevalidator = _Prevalidator(sparse)
    return prevalidator.visit_value(schema, value, ()), prevalidator.issues


class _Prevalidator:
    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse
        self.issues: list[ValidationIssue] = []

    def visit_value(self, schema: CompiledSchema, value: Any, path: Path) -> Any:
        if schema.branches:
            schema = select_variant(schema, value)
        if schema.json_type == "object" and isinstance(value, dict):
            return self._visit_object(schema, value, path)
        if schema.json_type == "array" and isinstance(value, list | tuple):
            return self._visit_array(schema, value, path)
        self._check_leaf(schema, value, path)
        return value

    def _check_leaf(self, schema: CompiledSchema, value: Any, path: Path) -> None:
        """Report the issues of a scalar, or of a container whose items have no schema."""
        if type(value) is MalformedValue or (isinstance(value, dict | list) and not self._sparse):
            malformed_values = find_malformed_values(value, path)
            self.issues += [ValidationIssue(item_path, item.reason) for item_path, item in malformed_values]
        elif not self._sparse and isinstance(value, float) and not isfinite(value):
            # A call may pass on an earlier call's result, which can be any float.
            self.issues.append(ValidationIssue(path, f"Input should be a finite number, not {value}"))
        elif not schema.is_preprocessed and (expected := _find_expected_form(schema, value)):
            message = f"Input should be {expected}, not {truncate_repr(value)}"
            self.issues.append(ValidationIssue(path, message))

    def _visit_array(self, schema: CompiledSchema, items: Any, path: Path) -> list[Any]:
        if schema.prefix_items:
            return [self.visit_value(schema.get_item(i), item, (*path, i)) for i, item in enumerate(items)]
        item_schema = schema.items
        passthrough_types = item_schema.passthrough_types
        return [
            item
            if type(item) in passthrough_types and (type(item) is not float or isfinite(item))
            else self.visit_value(item_schema, item, (*path, index))
            for index, item in enumerate(items)
        ]

    def _visit_object(self, schema: CompiledSchema, value: dict[Any, Any], path: Path) -> dict[Any, Any]:
        fields = schema.fields
        record = dict(value)
        for key, item in value.items():
            field = fields.get(key) or schema.extra_field
            if field is None:
                self.issues.append(build_unknown_key_issue((*path, key), schema.field_names))
                del record[key]
            elif type(item) not in field.passthrough_types or (type(item) is float and not isfinite(item)):
                record[key] = self.visit_value(field, item, (*path, key))
        has_new_keys = False
        for key in schema.fillable_keys:
            if key not in record and (not self._sparse or key in schema.required):
                record[key] = None
                has_new_keys = True
        if has_new_keys and not schema.class_name:  # Restore the declared order, as a class would.
            return {key: record[key] for key in fields if key in record} | record
        return record


def _is_infinite_float(text: str) -> bool:
    try:
        return isinf(float(text))
    except ValueError:
        return False


def _find_expected_form(schema: CompiledSchema, value: Any) -> str | None:
    """Return the expected form if Pydantic would accept True or "1.000" as 1, or 2024 as a timestamp."""
    if schema.time_format and schema.json_type == "string":
        is_number = _TIMESTAMP.fullmatch(value) if isinstance(value, str) else isinstance(value, int | float)
        return f"an ISO 8601 {schema.time_format}" if is_number else None
    if schema.json_type == "integer":
        pattern, expected = _AMBIGUOUS_INTEGER, "a plain integer"
    elif schema.json_type == "number":
        if isinstance(value, str) and not schema.is_decimal and _is_infinite_float(value):
            return "a finite number"
        pattern, expected = _NON_FINITE_NUMBER, "a number"
    else:
        return None
    is_rejected = pattern.fullmatch(value) if isinstance(value, str) else isinstance(value, bool)
    return expected if is_rejected else None
