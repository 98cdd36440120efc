"""A schema given as a function: its parameters are the fields, and the typed value is a dict of them."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter
from typing import Annotated, Any, NotRequired, Unpack, get_args, get_origin, get_type_hints

from pydantic import with_config
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from ..errors import SchemaError
from .docstrings import get_annotated_description
from .from_type import TypeSchema, reject_pydantic_v1
from .issues import ValidationIssue, ValidationResult
from .markers import ATTRIBUTES, DEFAULTED
from .nodes import Node
from .signatures import RESOLUTION_ERRORS, Signature
from .typed_dicts import make_typed_dict


@dataclass(frozen=True, eq=False)
class _DocumentedDefault:
    """Adds a default to the JSON Schema without applying it, so the function gets the original object."""

    value: Any

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Node:
        node = {**handler(schema), DEFAULTED: True}
        try:
            default = to_jsonable_python(self.value, inf_nan_mode="strings")
        except ValueError:  # A sentinel, or another object that is not JSON-serializable.
            return node
        is_non_finite = isinstance(self.value, float) and isinstance(default, str)
        return node if is_non_finite else {**node, "default": default}


class FunctionSchema(TypeSchema):
    """The schema of a callable's parameters."""

    def __init__(
        self, function: Callable[..., Any], name: str | None = None, description: str | None = None
    ) -> None:
        self.source = function
        self.return_type = self.signature.return_type
        if description is None:
            description = self.signature.description
        super().__init__(function, name or self.signature.name, description)

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.source)

    @cached_property
    def _parameters(self) -> dict[str, Parameter]:
        """The parameters that the model supplies."""
        signature = self.signature
        parameters = {
            name: p for name, p in signature.parameters.items() if name not in signature.injected_hints
        }
        first_name = next(iter(parameters), "")
        if first_name in ("self", "cls") and parameters[first_name].annotation is Parameter.empty:
            del parameters[first_name]  # An unbound method, which only describes the call.
        return parameters

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return {
            name: parameter.default
            for name, parameter in self._parameters.items()
            if parameter.default is not Parameter.empty and not isinstance(parameter.default, FieldInfo)
        }

    def _build_annotation(self) -> Any:
        """Return a TypedDict with a field for each parameter."""
        fields: dict[str, Any] = {}
        options = {}
        for name, parameter in self._parameters.items():
            hint = self._resolve_hint(parameter)
            reject_pydantic_v1(hint)
            if parameter.kind is Parameter.VAR_KEYWORD and get_origin(hint) is Unpack:
                typed_dict = get_args(hint)[0]
                for key, key_hint in get_type_hints(typed_dict, include_extras=True).items():
                    fields[key] = key_hint if key in typed_dict.__required_keys__ else NotRequired[key_hint]
            elif parameter.kind is Parameter.VAR_KEYWORD:
                options["extra_items"] = hint
            elif parameter.kind is Parameter.VAR_POSITIONAL:
                fields[name] = NotRequired[list[hint]]  # type: ignore[valid-type]
            elif isinstance(parameter.default, FieldInfo):
                fields[name] = Annotated[hint, parameter.default]
            elif name in self._defaults:
                fields[name] = NotRequired[Annotated[hint, _DocumentedDefault(parameter.default)]]
            else:
                fields[name] = hint
        return with_config(arbitrary_types_allowed=True)(make_typed_dict("Arguments", fields, **options))

    def _resolve_hint(self, parameter: Parameter) -> Any:
        try:
            return self.signature.resolve_hint(parameter)
        except RESOLUTION_ERRORS as error:
            raise SchemaError(
                f"The type of {self.name}'s parameter {parameter.name!r} can't be resolved: {error}. "
                "Define or import it at the top level of the module."
            ) from error

    def _build_node(self) -> Node:
        root = {**super()._build_node(), "title": self.name}
        root["properties"] = properties = dict(root["properties"])
        for key, name in root[ATTRIBUTES].items():
            if description := self._get_parameter_description(name):
                properties[key] = {**properties[key], "description": description}
        return root

    def _get_parameter_description(self, name: str) -> str | None:
        """Return the description from `Annotated` or the docstring, or None if a `Field` overrides it."""
        description = self.signature.parameter_descriptions.get(name)
        if name not in self._parameters:  # A key of `Unpack[...]`.
            return description
        hint = self._resolve_hint(self._parameters[name])
        metadata = [self._parameters[name].default, *getattr(hint, "__metadata__", ())]
        if any(isinstance(item, FieldInfo) and item.description for item in metadata):
            return None
        return get_annotated_description(hint) or description

    def _validate_value(self, value: Any, filled_value: Any, *, sparse: bool) -> ValidationResult:
        arguments, issues = super()._validate_value(value, filled_value, sparse=sparse)
        if isinstance(value, dict):
            # `**kwargs` accepts any key, but must not override a bound or injected argument.
            reserved_keys = value.keys() & {*self.signature.bound_names, *self.signature.injected_hints}
            issues += [ValidationIssue((key,), f"Unknown field {key!r}") for key in sorted(reserved_keys)]
        return (arguments if issues or sparse else self._apply_defaults(arguments)), issues

    def _build_partial_value(self, value: dict[str, Any]) -> Any:
        return self._apply_defaults(super()._build_partial_value(value))

    def _apply_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return `arguments` with defaults for the omitted ones, in signature order."""
        if self._defaults.keys() <= arguments.keys():
            return arguments
        values = {
            name: copy(default) if isinstance(default, list | dict | set) else default
            for name, default in self._defaults.items()
        } | arguments
        return {name: values[name] for name in self._parameters if name in values} | values
