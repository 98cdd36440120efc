"""Validation of a whole plan, before any of its calls runs."""

from collections.abc import Sequence
from contextlib import suppress

from ..errors import InvalidArgumentsError, ReplyError, SchemaError
from ..replies import RawCall
from ..replies.calls import EXPRESSION, iter_references, replace_references
from ..replies.parser import build_arguments_error
from ..schema import Path, Schema, ValidationIssue, get_node
from ..tools.registry import ToolRegistry
from .interpreter import UNKNOWN, Interpreter

MAX_CALL_COUNT = 100
MAX_CHAIN_LENGTH = 16


def validate_plan(calls: Sequence[RawCall], registry: ToolRegistry) -> None:
    """Coerce each call's `args`, or set its `error`. Raises `ReplyError` if the plan is too large."""
    if len(calls) > MAX_CALL_COUNT:
        raise ReplyError(
            f"The reply has {len(calls)} calls, and the limit is {MAX_CALL_COUNT}. Make fewer at once."
        )
    depths: dict[RawCall, int] = {}
    for call in calls:
        input_depths = [depths.get(reference.call, 0) for _, reference in iter_references(call.args)]
        depths[call] = 1 + max(input_depths, default=0)
        if depths[call] > MAX_CHAIN_LENGTH:
            raise ReplyError(f"The plan chains more than {MAX_CHAIN_LENGTH} calls. Make fewer at once.")
        if call.error:
            continue
        try:
            if call.name == EXPRESSION:
                _validate_expression(call, registry)
            elif input_depths:
                _validate_dependent_call(call, registry)
            else:
                call.args = registry.by_name[call.name].validate_args(call.args)
        except ReplyError as error:
            call.error = error


def _validate_expression(call: RawCall, registry: ToolRegistry) -> None:
    """Raise `ReplyError` if `call` or a call inside it is invalid for any data. Drop its unused variables."""
    variables = call.args["variables"]
    interpreter = Interpreter(registry, dict.fromkeys(variables, UNKNOWN), None)
    interpreter.evaluate_source(call.args["source"])
    call.args["variables"] = {name: variables[name] for name in variables if name in interpreter.used_names}
    for inner_call in [call, *interpreter.calls.values()]:
        _validate_dependent_call(inner_call, registry)


def _validate_dependent_call(call: RawCall, registry: ToolRegistry) -> None:
    """Raise `InvalidArgumentsError` if `call` is invalid whatever the results that it refers to."""
    references = dict(iter_references(call.args))
    names = [call.name, *(reference.call.name for reference in references.values())]
    if any(map(registry.is_reserved, names)):
        raise InvalidArgumentsError(f"{call.name} can't be chained like that. Call it on its own.")
    if call.name == EXPRESSION:
        return
    tool = registry.by_name[call.name]
    args = tool.schema.mend(replace_references(call.args, lambda _: "?"))

    def list_issues(schema: Schema) -> list[ValidationIssue]:
        _, issues = schema.check(args, sparse=True)
        return [issue for issue in issues if _is_independent_issue(issue, list(references), tool.schema)]

    # Validators run once, on the final arguments. Here they only confirm an issue, which they may accept.
    with suppress(SchemaError):  # Pydantic accepts patterns that JSON Schema doesn't
        if not list_issues(tool.schema_without_validators):
            return
    if issues := list_issues(tool.schema):
        raise build_arguments_error(call.name, issues)


def _is_independent_issue(issue: ValidationIssue, reference_paths: list[Path], schema: Schema) -> bool:
    """Return whether `issue` holds for any values at `reference_paths`."""
    if issue.path and isinstance(issue.path[-1], str):
        parent = get_node(schema.json_schema, issue.path[:-1])
        if "properties" in parent and issue.path[-1] not in parent["properties"]:
            return True
    return not any(_paths_overlap(issue.path, path) for path in reference_paths)


def _paths_overlap(first: Path, second: Path) -> bool:
    """Return whether one path starts with the other. Indexes are ignored, since coercion can add a list."""
    first_keys, second_keys = ([key for key in path if isinstance(key, str)] for path in (first, second))
    return all(left == right for left, right in zip(first_keys, second_keys, strict=False))
