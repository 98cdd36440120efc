"""A schema given as a Python type, validated by Pydantic."""

from contextlib import suppress
from functools import cached_property
from typing import Any, get_args

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import SchemaError as CoreSchemaError

from ..errors import SchemaError, describe_exception, truncate_repr
from .base import Schema
from .core_schemas import CoreNode, compile_core_schema, guard_validators, map_nodes, normalize_core_node
from .generator import JsonSchemaGenerator
from .issues import ValidationIssue, ValidationResult, build_missing_key_issue, shorten_message
from .nodes import Node, resolve_reference
from .normalize import MAX_DEPTH, normalize_schema
from .partial_validation import LenientSchemaBuilder, drop_invalid_fields
from .prevalidation import prevalidate_value
from .pydantic_errors import convert_validation_error
from .serialization import Serializer
from .typed_dicts import adapt_typed_dicts

_GENERATION_ERRORS = (PydanticUserError, PydanticUndefinedAnnotation, CoreSchemaError, NameError, TypeError)


class TypeSchema(Schema):
    """A Pydantic model, dataclass or TypedDict, or a list or union of them."""

    def __init__(self, source: Any, name: str | None = None, description: str | None = None) -> None:
        super().__init__(name or _get_type_name(source), description or "")
        self.source = source
        root = self._unwrapped_node
        if not name and "properties" in root:
            self.name = root.get("title", self.name)
        if description is None:
            item_node = resolve_reference(root.get("items"), root)
            self.description = root.get("description") or item_node.get("description", "")

    def _build_annotation(self) -> Any:
        """Return the type that Pydantic validates."""
        return self.source

    @cached_property
    def _core_schema(self) -> CoreNode:
        annotation = self._build_annotation()
        adapt_typed_dicts(annotation)
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            annotation.model_rebuild()
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        adapter.rebuild()
        schema: CoreNode = map_nodes(adapter.core_schema, normalize_core_node)
        return schema

    def _build_node(self) -> Node:
        try:
            return normalize_schema(JsonSchemaGenerator().generate(self._core_schema), self.name)
        except _GENERATION_ERRORS as error:
            cause = shorten_message(str(error).split("\n")[0].split(". Set `arbitrary")[0]).rstrip(".")
            raise SchemaError(
                f"{self.name!r} can't be used as a schema: {cause}. "
                "Use types that Pydantic 2 supports, defined at the top level of a module."
            ) from error
        except RecursionError:
            raise SchemaError(
                f"{self.name!r} nests more than {MAX_DEPTH} levels deep. Reduce its nesting."
            ) from None

    @cached_property
    def serializer(self) -> Serializer:
        return Serializer(self._core_schema, self.name)

    @cached_property
    def _validator(self) -> TypeAdapter[Any]:
        return compile_core_schema(map_nodes(self._core_schema, guard_validators))

    @cached_property
    def _lenient_validators(self) -> list[TypeAdapter[Any]]:
        """The validators for partial results: with post-init hooks, then without."""
        schema = map_nodes(self._core_schema, guard_validators)
        builders = [LenientSchemaBuilder(schema, keep_post_init=flag) for flag in (True, False)]
        return [compile_core_schema(builder.relax_node(schema)) for builder in builders]

    def _validate_value(self, value: Any, filled_value: Any, *, sparse: bool) -> ValidationResult:
        schema = self._compiled_schema
        path: tuple[str, ...] = ()
        if self.wrapper:
            if not isinstance(filled_value, dict):
                message = f"Input should be an object with {self.wrapper!r}, not {truncate_repr(value)}"
                return None, [ValidationIssue((), message)]
            path = (self.wrapper,)
            if self.wrapper not in filled_value:
                return None, [build_missing_key_issue(path)]
            schema, filled_value = schema.fields[self.wrapper], filled_value[self.wrapper]
        try:
            return self._run_validator(self._validator, filled_value), []
        except ValidationError as error:
            return None, convert_validation_error(error, schema, filled_value, path)
        except RecursionError:
            raise
        except Exception as error:  # Raised by a default factory or a discriminator function.
            return None, [ValidationIssue(path, shorten_message(describe_exception(error)))]

    def _build_partial_value(self, value: dict[str, Any]) -> Any:
        valid_fields = drop_invalid_fields(*prevalidate_value(self._compiled_schema, value, sparse=False))
        empty_value: Any = {None: {}, "items": []}.get(self.wrapper)
        if self.wrapper:
            valid_fields = valid_fields.get(self.wrapper, empty_value)
        for candidate in (valid_fields, empty_value):
            for validator in self._lenient_validators:
                with suppress(Exception):  # A user's hook may fail on a field that is None.
                    return self._run_validator(validator, candidate)
        return empty_value

    def _run_validator(self, validator: TypeAdapter[Any], value: Any) -> Any:
        # Strict types describe Python input. In JSON, a date can only be a string.
        return validator.validate_python(value, strict=False, context=self.validation_context)

    def __getstate__(self) -> dict[str, Any]:
        keys = ("name", "description", "return_type", "source", "validation_context")
        return {key: getattr(self, key) for key in keys}


def reject_pydantic_v1(hint: Any) -> None:
    """Raise `SchemaError` if `hint` or one of its type arguments is a `pydantic.v1` model."""
    for argument in get_args(hint):
        reject_pydantic_v1(argument)
    if isinstance(hint, type) and any(cls.__module__ == "pydantic.v1.main" for cls in hint.__mro__):
        raise SchemaError(
            f"{hint.__name__!r} is a pydantic.v1 model, which is not supported. "
            "Derive it from pydantic.BaseModel."
        )


def _get_type_name(hint: Any) -> str:
    """Return a name for a type, such as "PersonList" for `list[Person]` or "CatOrDog" for `Cat | Dog`."""
    arguments = [argument for argument in get_args(hint) if argument is not type(None)]
    if not arguments or isinstance(hint, type):
        return str(getattr(hint, "__name__", "Record"))
    if getattr(hint, "__metadata__", None):
        return _get_type_name(arguments[0])
    origin = getattr(hint, "__origin__", None)
    if not isinstance(origin, type):
        return "Or".join(map(_get_type_name, arguments))
    if origin.__module__ in ("builtins", "collections.abc") and not hasattr(origin, "keys"):
        item_name = _get_type_name(arguments[0])
        return f"{item_name[0].upper()}{item_name[1:]}List"
    return origin.__name__
