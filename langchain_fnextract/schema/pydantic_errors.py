"""Conversion of Pydantic errors to issues. Error locations contain union variant names, and paths do not."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import truncate_repr
from .compiled import ANY_SCHEMA, CompiledSchema
from .issues import Path, ValidationIssue, build_missing_key_issue, shorten_message
from .lookup import select_variant


def convert_validation_error(
    error: ValidationError, schema: CompiledSchema, value: Any, path: Path
) -> list[ValidationIssue]:
    """Return the distinct issues in `error`, which was raised for the `value` at `path`."""
    return list(dict.fromkeys(_locate_errors(error.errors(include_url=False), schema, value, path)))


def _locate_errors(
    errors: list[ErrorDetails], schema: CompiledSchema, value: Any, path: Path
) -> list[ValidationIssue]:
    """Return the issues for `errors`. A location segment that is not in `value` names a union variant."""
    issues = []
    errors_by_segment: dict[str | int, list[ErrorDetails]] = {}
    for error in errors:
        if location := error["loc"]:
            errors_by_segment.setdefault(location[0], []).append({**error, "loc": location[1:]})
        else:
            issues.append(_build_issue(error, path))
    variant = select_variant(schema, value)
    is_union = len(schema.branches) > 1
    issues_by_variant = {}
    for segment, group in errors_by_segment.items():
        if not is_union and _has_child(value, segment):
            child_schema = variant.get_child(segment) or ANY_SCHEMA
            issues += _locate_errors(group, child_schema, value[segment], (*path, segment))
        elif not is_union and all(map(_is_missing_key, group)):
            issues.append(build_missing_key_issue((*path, segment)))
        else:
            issues_by_variant[str(segment)] = _locate_errors(group, variant, value, path)
    return issues + _select_variant_issues(issues_by_variant, variant, path)


def _has_child(value: Any, segment: str | int) -> bool:
    if isinstance(value, list):
        return isinstance(segment, int) and segment < len(value)
    return isinstance(value, dict) and segment in value


def _is_missing_key(error: ErrorDetails) -> bool:
    return not error["loc"] and error["type"].startswith("missing")


def _select_variant_issues(
    issues_by_variant: dict[str, list[ValidationIssue]], variant: CompiledSchema, path: Path
) -> list[ValidationIssue]:
    """Return the issues of the best-matching variant, since Pydantic reports those of every variant."""
    name = (variant.class_name or "").rpartition(".")[2]
    if name in issues_by_variant:
        return issues_by_variant[name]
    groups = issues_by_variant.values()
    if nested_groups := [issues for issues in groups if any(issue.path != path for issue in issues)]:
        return min(nested_groups, key=len)
    messages = dict.fromkeys(issue.message for issues in groups for issue in issues)
    return [ValidationIssue(path, shorten_message("; or: ".join(messages), 600))] if messages else []


def _build_issue(error: ErrorDetails, path: Path) -> ValidationIssue:
    message = shorten_message(error["msg"].removeprefix("Value error, "), 600)
    if not isinstance(error["input"], dict | list):
        message += f" (got {truncate_repr(error['input'])})"
    return ValidationIssue(path, message)
