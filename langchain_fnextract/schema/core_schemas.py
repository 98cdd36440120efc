"""Transformations of Pydantic core schemas. The user's classes and their validators are not modified."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import PydanticOmit, PydanticUseDefault, core_schema

from ..containers import copy_containers
from ..errors import describe_exception, truncate_repr
from .docstrings import get_field_hints
from .markers import ALIASES

CoreNode = dict[str, Any]

FIELDS_NODE_TYPES = ("model-fields", "dataclass-args", "typed-dict")
_CHILD_KEYS = frozenset(
    {"schema", "items_schema", "keys_schema", "values_schema", "extras_schema", "definitions", "fields"}
    | {"choices", "steps", "lax_schema", "strict_schema", "json_schema", "python_schema", "arguments_schema"}
)


def map_nodes(node: Any, transform: Callable[[CoreNode], CoreNode]) -> Any:
    """Return a copy of a core schema with `transform` applied to each node, children first."""
    if isinstance(node, list | tuple):
        return type(node)(map_nodes(item, transform) for item in node)
    if not isinstance(node, dict):
        return node
    if not isinstance(node.get("type", node.get("name")), str):  # Fields by name, or choices by tag.
        return {key: map_nodes(item, transform) for key, item in node.items()}
    children = {key: map_nodes(item, transform) for key, item in node.items() if key in _CHILD_KEYS}
    return transform(node | children)


def find_fields_node(node: CoreNode) -> CoreNode:
    """Return the node that declares the fields of a class, below any validator nodes."""
    while node["type"] not in FIELDS_NODE_TYPES and "schema" in node:
        node = node["schema"]
    return node


def get_fields(node: CoreNode) -> dict[str, CoreNode]:
    """Return the fields of `node` by name. A dataclass stores them as a list."""
    fields = node.get("fields", {})
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}


def compile_core_schema(schema: CoreNode) -> TypeAdapter[Any]:
    """Return an adapter that validates and serializes by `schema` at every depth.

    Pydantic normally reuses a nested class's own validator and serializer, which would ignore the
    transformations inside it. A forced rebuild is the public operation that reuses neither.
    """

    class Holder(BaseModel, defer_build=True):
        @classmethod
        def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
            # Pydantic inlines references in place, and `schema` shares nodes with the user's classes.
            return copy_containers(schema)

    Holder.model_rebuild(force=True)
    return TypeAdapter(Holder)


def normalize_core_node(node: CoreNode) -> CoreNode:
    """Give a field exactly one key and its annotated default, and make validation eager."""
    if node.get("type") == "typed-dict" and "cls" in node:
        _add_annotated_defaults(node)
    if node.get("type") == "generator":  # An `Iterable` would be validated only as it is consumed.
        node["type"] = "list"
    if isinstance(node.get("validation_alias"), list):  # `AliasChoices` or `AliasPath`
        alias = node.pop("validation_alias")
        paths = alias if isinstance(alias[0], list) else [alias]
        if keys := [path[0] for path in paths if len(path) == 1]:
            node["validation_alias"] = keys[0]
            node["metadata"] = {**node.get("metadata", {}), ALIASES: keys[1:]}
    if "config" in node:
        node["config"] = {**node["config"], "loc_by_alias": True}
    return node


def _add_annotated_defaults(typed_dict: CoreNode) -> None:
    """Apply the defaults in LangChain's notation for a field, `Annotated[type, default, "description"]`."""
    for name, hint in get_field_hints(typed_dict["cls"]).items():
        match getattr(hint, "__metadata__", ()):
            case (None | str() | int() | float() | list() as default, str()):
                field = typed_dict["fields"][name]
                field["required"] = False
                field["schema"] = {"type": "default", "schema": field["schema"], "default": default}


def guard_validators(node: CoreNode) -> CoreNode:
    """Convert any exception from user code in `node` to `ValueError`, which Pydantic reports with a path.

    Also reject a dict whose keys collide once they are validated.
    """
    if node.get("type") == "dict" and node.get("keys_schema", {"type": "any"})["type"] != "any":
        ref = node.pop("ref", None)
        return dict(core_schema.no_info_wrap_validator_function(_validate_distinct_keys, node, ref=ref))
    if isinstance(node.get("function"), dict):
        node["function"] = {**node["function"], "function": _convert_errors(node["function"]["function"])}
    if node.get("post_init") or node.get("custom_init"):
        ref = node.pop("ref", None)
        return dict(core_schema.no_info_wrap_validator_function(_construct_instance, node, ref=ref))
    return node


def _validate_distinct_keys(value: Any, handler: Callable[[Any], Any]) -> Any:
    """Return the validated dict, unless keys such as "7" and "07" become one key with different values."""
    validated_dict = handler(value)
    if isinstance(value, dict) and len(validated_dict) < len(value):
        first_entries: dict[Any, tuple[Any, Any]] = {}
        for key, item in value.items():
            for validated_key, validated_item in handler({key: item}).items():
                first_key, first_item = first_entries.setdefault(validated_key, (key, validated_item))
                if first_item != validated_item:
                    raise ValueError(
                        f"The keys {truncate_repr(first_key)} and {truncate_repr(key)} both mean "
                        f"{truncate_repr(validated_key)}. Give it once"
                    )
    return validated_dict


def _convert_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function, updated=())
    def call_validator(*args: Any) -> Any:
        try:
            return function(*args)
        except (ValueError, AssertionError, PydanticOmit, PydanticUseDefault, RecursionError):
            raise
        except Exception as error:
            raise ValueError(describe_exception(error)) from error

    return call_validator


@_convert_errors
def _construct_instance(value: Any, handler: Callable[[Any], Any]) -> Any:
    return handler(value)
