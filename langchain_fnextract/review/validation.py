"""Convert a reviewer's texts to values, and validate them against the job's schema."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from ..results.decisions import set_value
from ..results.pointers import iter_prefixes, resolve_pointer, split_pointer
from ..results.serialized import MASK, format_json
from ..schema import Schema, ValidationIssue, format_pointer
from ..schema.coercion import coerce_value
from ..schema.compiled import ANY_SCHEMA, CompiledSchema
from ..schema.from_json import JsonSchema
from ..schema.lookup import select_variant
from ..schema.markers import DECIMAL, DECIMAL_PLACES
from ..schema.scalars import coerce_number, parse_json_float
from ..text.conventions import Conventions


class InvalidEditError(Exception):
    """`messages` are keyed by a pointer relative to the edited value."""

    def __init__(self, messages: dict[str, str]) -> None:
        super().__init__(" ".join(messages.values()))
        self.messages = messages


class _OutputSchema(JsonSchema):
    """In an output, a time or date-time need not have the offset that JSON Schema requires."""

    def _get_format_checkers(self) -> dict[str, Callable[[str], bool]]:
        return {
            "date-time": lambda text: _can_parse(datetime.fromisoformat, text),
            "time": lambda text: _can_parse(time.fromisoformat, text),
        }


class EditValidator:
    """`description` is from `describe_schema`. `user_schema` adds the validators of a Python class."""

    def __init__(self, description: dict[str, Any], user_schema: Schema | None = None) -> None:
        json_schema = self.json_schema = description["json_schema"]
        self.excluded_keys, self.masked_keys = description["excluded_keys"], description["masked_keys"]
        self._root = CompiledSchema(json_schema, json_schema)
        self._output_schema = _OutputSchema(json_schema, "Output", "")
        self._user_schema = None if isinstance(user_schema, JsonSchema) else user_schema

    def parse_value(self, data: Any, pointer: str, texts: dict[str, str], conventions: Conventions) -> Any:
        """Return the value for `pointer`. The keys of `texts` are pointers relative to it."""
        target_schema = _list_schemas(self._root, data, pointer)[-1]
        texts = {suffix: text.strip() for suffix, text in texts.items()}
        draft: Any = None  # selects the variant of each union
        for suffix in filter(texts.get, texts):
            draft = set_value(draft, suffix, texts[suffix])
        value: Any = {} if any(texts) else None
        for suffix, text in texts.items():
            schema = _list_schemas(target_schema, draft, suffix)[-1]
            if schema.non_null.node.get("writeOnly") and not suffix:
                raise InvalidEditError(
                    {"": "This value is a secret, which outputs mask. It can't be edited."}
                )
            if text:
                value = set_value(value, suffix, _parse_text(schema, text, conventions, suffix))
        return _fill_defaults(target_schema, value)

    def is_declared_field(self, data: Any, pointer: str) -> bool:
        """Return whether `pointer` is a field of the schema, and not a list's item or a dict's entry."""
        return split_pointer(pointer)[-1] in _list_schemas(self._root, data, pointer)[-2].non_null.fields

    def validate_change(self, old_data: Any, new_data: Any, pointer: str | None) -> None:
        """Raise if the value at `pointer` is invalid, or if `new_data` has an issue that `old_data` lacks."""
        if old_data is None:
            old_data = type(new_data)()
        for schema in filter(None, (self._output_schema, self._user_schema)):
            issues = self._list_issues(schema, new_data)
            old_counts = Counter(map(_identify_issue, self._list_issues(schema, old_data) if issues else ()))
            new_keys = Counter(map(_identify_issue, issues)) - old_counts
            messages = {}
            for issue in issues:
                issue_pointer, message = format_pointer(issue.path), f"{issue.message.rstrip('.')}."
                if pointer is not None and pointer in iter_prefixes(issue_pointer):
                    messages[issue_pointer.removeprefix(pointer)] = message
                elif _identify_issue(issue) in new_keys:
                    messages.setdefault("", message)
            if messages:
                raise InvalidEditError(messages)

    def list_computed_fields(self, data: Any, pointer: str) -> list[tuple[int, str]]:
        """Return the depth and pointer step of each computed field of the objects that contain `pointer`."""
        steps = split_pointer(pointer)
        return [
            (depth, format_pointer((key,))[1:])
            for depth, schema in enumerate(_list_schemas(self._root, data, pointer)[:-1])
            for key, field in schema.non_null.fields.items()
            if field.node.get("readOnly") and key != steps[depth]
        ]

    def remove_computed_fields(self, data: Any) -> Any:
        return _remove_fields(self._root, data, lambda schema, _: bool(schema.node.get("readOnly")))

    def _list_issues(self, schema: Schema, data: Any) -> list[ValidationIssue]:
        if schema is self._user_schema:
            data = self.remove_computed_fields(data)
        # An output has null for an omitted field, even one that is not nullable.
        data = _remove_fields(self._root, data, lambda field, value: value is None and not field.nullable)
        value = json.loads(format_json({schema.wrapper: data} if schema.wrapper else data))
        issues = schema.check(value)[1]
        return [ValidationIssue(issue.path[bool(schema.wrapper) :], issue.message) for issue in issues]


def _list_schemas(root: CompiledSchema, data: Any, pointer: str) -> list[CompiledSchema]:
    """Return `root`, which describes `data`, and the schema of the value after each step of `pointer`."""
    schemas = [root]
    for step in split_pointer(pointer):
        schema = schemas[-1]
        if isinstance(data, dict | list):
            schema = schemas[-1] = select_variant(schema, data)
        children = (_get_child(variant, step) for variant in schema.variants)
        schemas.append(next(filter(None, children), ANY_SCHEMA))
        data = resolve_pointer(data, format_pointer((step,)))
    return schemas


def _get_child(schema: CompiledSchema, step: str) -> CompiledSchema | None:
    if schema.json_type == "array":
        return schema.get_item(int(step)) if step.isdecimal() else None
    return schema.get_child(step)


def _parse_text(schema: CompiledSchema, text: str, conventions: Conventions, suffix: str) -> Any:
    node = schema.non_null.node
    if node.get("writeOnly"):
        return MASK
    if schema.non_null.json_type == "string" and not (schema.choices or schema.non_null.choices):
        return coerce_value(schema.non_null, text, conventions)  # a typed "None" is a name, not null
    if node.get(DECIMAL) and (number := coerce_number(text, conventions)) is not None:
        places = node.get(DECIMAL_PLACES)
        if places is not None and number.scaleb(places) != number.scaleb(places).to_integral_value():
            raise InvalidEditError({suffix: f"{text} has more than {places} decimal places."})
        return _to_json_number(number)
    if schema.json_type == "any":
        with suppress(ValueError):
            return json.loads(text, parse_float=parse_json_float, parse_constant=str)
    return coerce_value(schema, text, conventions)


def _to_json_number(number: Decimal) -> int | float:
    text = format(number, "f")
    return parse_json_float(text) if "." in text else int(text)


def _fill_defaults(schema: CompiledSchema, value: Any) -> Any:
    """Return `value` with each field that the schema declares, in the schema's order."""
    if value is None and not schema.nullable:
        return schema.node.get("default", [] if schema.json_type == "array" else None)
    if not isinstance(value, dict):
        return value
    filled = {}
    for key, field in select_variant(schema, value).fields.items():
        filled[key] = _fill_defaults(field, value.get(key, field.node.get("default")))
    return filled | {key: item for key, item in value.items() if key not in filled}


def _remove_fields(schema: CompiledSchema, value: Any, matches: Callable[[CompiledSchema, Any], bool]) -> Any:
    """Return `value` without the declared fields, at any depth, whose schema and value match."""
    if not isinstance(value, dict | list):
        return value
    schema = select_variant(schema, value)
    if isinstance(value, list):
        return [_remove_fields(schema.get_item(index), item, matches) for index, item in enumerate(value)]
    return {
        key: _remove_fields(schema.get_child(key) or ANY_SCHEMA, item, matches)
        for key, item in value.items()
        if not (key in schema.fields and matches(schema.fields[key], item))
    }


def _identify_issue(issue: ValidationIssue) -> tuple[Any, ...]:
    """Return a key for `issue` that is the same after list items have moved."""
    return (*(step for step in issue.path if isinstance(step, str)), issue.message)


def _can_parse(parse: Callable[[str], Any], text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True
