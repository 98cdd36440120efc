"""Validated arguments -> the keyword arguments of a Python call."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property
from inspect import Parameter
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, create_model
from pydantic.json_schema import SkipJsonSchema

from ..errors import SchemaError
from .base import Schema
from .dialects import inline_references
from .docstrings import get_field_hints
from .from_function import FunctionSchema
from .from_type import TypeSchema
from .issues import ValidationIssue
from .names import to_python_names
from .signatures import Signature, get_injection


class Binding:
    """A function and its schema, which is inferred from the signature or else checked against it."""

    def __init__(self, function: Callable[..., Any], schema: Schema, *, is_inferred: bool) -> None:
        self.function = function
        self._schema = schema
        self.is_inferred = is_inferred
        self.signature = Signature(function)
        self.injected_hints = (
            get_injected_fields(getattr(schema, "source", None)) | self.signature.injected_hints
        )
        self._parameters = {
            name: parameter
            for name, parameter in self.signature.parameters.items()
            if name not in (*self.injected_hints, "self") and parameter.kind is not Parameter.VAR_KEYWORD
        }
        self._has_kwargs = any(p.kind is Parameter.VAR_KEYWORD for p in self.signature.parameters.values())
        if not is_inferred and (self._parameters or not self._has_kwargs) and not self._record_parameter:
            self._check_field_names()

    @cached_property
    def _parameter_names(self) -> dict[str, str]:
        """The parameter name for each field's Python name, such as `from_` for "from"."""
        fields = list(self._schema.attribute_names.values())
        return {
            field: identifier if identifier in self._parameters else field
            for field, identifier in zip(fields, to_python_names(fields), strict=True)
        }

    @cached_property
    def _record_parameter(self) -> str | None:
        """The parameter that receives the complete record, as in `def save(order: Order)`."""
        required_parameters = [p for p in self._parameters.values() if p.default is Parameter.empty]
        if len(required_parameters) != 1 or not isinstance(self._schema, TypeSchema):
            return None
        name, annotation = required_parameters[0].name, required_parameters[0].annotation
        source = self._schema.source
        if annotation is Parameter.empty:
            return None if name in self._parameter_names.values() else name
        return name if annotation in (source, getattr(source, "__name__", source)) else None

    def _check_field_names(self) -> None:
        """Raise `SchemaError` for a field without a parameter, or a required parameter without a field."""
        function_name, field_names = self.signature.name, set(self._parameter_names.values())
        unknown_names = sorted(field_names - self._parameters.keys())
        if unknown_names and not self._has_kwargs:
            raise SchemaError(
                f"The schema has the field {unknown_names[0]!r}, which {function_name} doesn't take. "
                "Rename the field or the parameter."
            )
        for name, parameter in self._parameters.items():
            is_required = parameter.default is Parameter.empty and parameter.kind != Parameter.VAR_POSITIONAL
            if is_required and name not in field_names:
                raise SchemaError(
                    f"{function_name} requires the parameter {name!r}, which is not a field of the schema. "
                    "Add the field, or give the parameter a default."
                )

    @cached_property
    def _annotation_schema(self) -> Schema | None:
        """The schema that converts an explicit JSON Schema's values to the function's annotated types."""
        if isinstance(self._schema, TypeSchema) or not self._parameters:
            return None
        try:
            return FunctionSchema(self.function)
        except SchemaError:  # Unsupported annotations are one reason to pass an explicit schema.
            return None

    def build_keywords(
        self, arguments: Mapping[str, Any], typed_value: Any
    ) -> tuple[dict[str, Any], list[ValidationIssue]]:
        """Return the call's keyword arguments, or issues. `typed_value` is the validated `arguments`."""
        if self.is_inferred or (isinstance(typed_value, dict) and not self._parameters):
            return typed_value, []
        if self._record_parameter:
            return {self._record_parameter: typed_value}, []
        keywords = {
            self._parameter_names.get(field, field): value
            for field, value in self._get_field_values(typed_value).items()
            if field not in self.injected_hints
        }
        self._apply_defaults(keywords, arguments)
        if self._annotation_schema is None:
            return keywords, []
        return _convert_keywords(self._annotation_schema, keywords)

    def _get_field_values(self, record: Any) -> dict[str, Any]:
        if dataclasses.is_dataclass(record):
            init_names = [field.name for field in dataclasses.fields(record) if field.init]
            return {name: getattr(record, name) for name in init_names}
        return dict(record) if isinstance(record, BaseModel | dict) else {self._schema.wrapper or "": record}

    def _apply_defaults(self, keywords: dict[str, Any], arguments: Mapping[str, Any]) -> None:
        """Let each field omitted from `arguments` take the parameter's default, or else the schema's."""
        properties = self._schema.json_schema.get("properties", {})
        for key, field in self._schema.attribute_names.items():
            name = self._parameter_names[field]
            if key in arguments or name not in self._parameters:
                continue
            if self._parameters[name].default is Parameter.empty:
                if name not in keywords:
                    keywords[name] = properties.get(key, {}).get("default")
            elif keywords.get(name) is None:
                keywords.pop(name, None)


def _convert_keywords(
    schema: Schema, keywords: dict[str, Any]
) -> tuple[dict[str, Any], list[ValidationIssue]]:
    """Convert `keywords` to the types of `schema`. None is kept, since the explicit schema allowed it."""
    nulls = {name: None for name, value in keywords.items() if value is None}
    coerced_keywords = schema.mend(keywords)
    typed_keywords, issues = schema.check(coerced_keywords, sparse=True)
    if not issues:
        return typed_keywords | nulls, []
    if not all(issue.path and issue.path[0] in nulls for issue in issues):
        return {}, issues
    typed_keywords = schema.validate_partial(coerced_keywords)
    return {name: typed_keywords.get(name) for name in keywords} | nulls, []


def get_injected_fields(source: Any) -> dict[str, Any]:
    """Return the fields of a Pydantic model that LangChain or LangGraph supplies, with their types."""
    if not (isinstance(source, type) and issubclass(source, BaseModel)):
        return {}
    return {name: hint for name, hint in get_field_hints(source).items() if get_injection(hint)}


def hide_injected_fields(source: Any) -> Any:
    """Return a subclass whose JSON Schema omits the injected fields, or `source` if it has none."""
    skip_marker: Any = SkipJsonSchema
    fields: dict[str, Any] = {}
    for name, hint in get_injected_fields(source).items():
        arguments = (Any, skip_marker(), *getattr(hint, "__metadata__", ()))
        fields[name] = (Annotated[arguments], None)
    if not fields:
        return source
    return create_model(source.__name__, __base__=source, __doc__=source.__doc__, **fields)


def create_open_model(name: str, schema: Schema, fields: dict[str, Any]) -> type[BaseModel]:
    """Return a model that accepts any key in addition to `fields`, and whose JSON Schema is `schema`."""

    class OpenModel(BaseModel):
        model_config = ConfigDict(extra="allow", arbitrary_types_allowed=True)

        @classmethod
        def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> dict[str, Any]:
            return {"title": name, **inline_references(schema.build_parameters())}

    return create_model(name, __base__=OpenModel, **fields)
