"""Support for `typing.TypedDict` on Python 3.11, where Pydantic accepts only `typing_extensions`' class."""

import dataclasses
import sys
import typing
from typing import Any, NotRequired, Required, get_args, get_origin, get_type_hints

import typing_extensions


def adapt_typed_dicts(hint: Any, visited_types: set[type] | None = None) -> None:
    """Give each `typing.TypedDict` within `hint` a schema hook that delegates to a supported copy."""
    if sys.version_info >= (3, 12):
        return
    visited_types = set() if visited_types is None else visited_types
    for argument in get_args(hint):
        adapt_typed_dicts(argument, visited_types)
    cls = get_origin(hint) or hint
    if isinstance(cls, type) and cls not in visited_types:
        visited_types.add(cls)
        if typing_extensions.is_typeddict(cls) or dataclasses.is_dataclass(cls):
            _adapt_class(cls, visited_types)


def _adapt_class(cls: Any, visited_types: set[type]) -> None:
    local_names = {visited_type.__name__: visited_type for visited_type in visited_types}
    try:
        hints = get_type_hints(cls, localns=local_names, include_extras=True)
    except NameError:
        if typing.is_typeddict(cls):
            raise
        return
    for hint in hints.values():
        adapt_typed_dicts(hint, visited_types)
    if typing.is_typeddict(cls) and "__get_pydantic_core_schema__" not in vars(cls):
        _attach_schema_hook(cls, hints)


def _attach_schema_hook(cls: Any, hints: dict[str, Any]) -> None:
    fields = dict(hints)
    for name, hint in hints.items():
        if name not in cls.__required_keys__ and get_origin(hint) not in (Required, NotRequired):
            fields[name] = NotRequired[hint]
    adapted_class = make_typed_dict(cls.__name__, fields)
    adapted_class.__doc__, adapted_class.__module__ = cls.__doc__, cls.__module__
    if hasattr(cls, "__pydantic_config__"):
        adapted_class.__pydantic_config__ = cls.__pydantic_config__
    cls.__get_pydantic_core_schema__ = staticmethod(lambda _, handler: handler.generate_schema(adapted_class))


def make_typed_dict(name: str, fields: dict[str, Any], **options: Any) -> Any:
    constructor: Any = typing_extensions.TypedDict
    return constructor(name, fields, **options)
