"""The schema's settings for each field that affect alignment and merging."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..schema import Path, Schema, get_node
from ..schema.markers import CITED, DECIMAL, IDENTITY, VERBATIM
from ..schema.nodes import Node, get_branches, get_types, list_children, map_children
from ..text.placeholders import is_placeholder
from .paths import to_field_path, wrap_in_path
from .tree import to_json_value, to_normalized_text

_FREE_KEY_KEYWORDS = ("additionalProperties", "patternProperties", "unevaluatedProperties")
_SCALAR_TYPES = ("string", "integer", "number", "boolean", "null")
_MAX_CACHED_PATHS = 10_000  # a dict with free keys has unboundedly many


@dataclass(frozen=True, slots=True)
class FieldTraits:
    is_verbatim: bool = False
    is_cited: bool = False
    is_decimal: bool = False
    is_label: bool = False
    """Whether the value is one of a fixed set of choices, which need not occur in the text."""
    has_unique_items: bool = False
    is_tuple: bool = False


_NO_TRAITS = FieldTraits()


class FieldIndex:
    """Looks up a schema's fields by path."""

    def __init__(self, schema: Schema) -> None:
        self.root = schema.json_schema
        nodes = _list_nodes(self.root)
        all_traits = set(map(_read_traits, nodes))
        self.has_identity = any(node.get(IDENTITY) for node in nodes)
        self.has_verbatim = any(traits.is_verbatim for traits in all_traits)
        self.has_cited = any(traits.is_cited for traits in all_traits)
        self.has_decimal = any(traits.is_decimal for traits in all_traits)
        self.has_label = any(traits.is_label for traits in all_traits)
        self.has_choice_default = any(map(_has_choice_default, nodes))
        self.has_free_keys = any(map(_allows_free_keys, nodes))
        self._has_traits = all_traits != {_NO_TRAITS}
        self._depends_on_value = any(map(_is_tuple_or_union, nodes))
        self._cache: dict[Path, FieldTraits] = {}

    def get_traits(self, path: Path, root_value: Any = None) -> FieldTraits:
        """Return the traits of the field at `path`. The JSON `root_value` selects the variants of unions."""
        if not self._has_traits:
            return _NO_TRAITS
        if self._depends_on_value:
            return _read_traits(get_node(self.root, path, root_value))
        field_path = to_field_path(path)
        if (traits := self._cache.get(field_path)) is None:
            traits = _read_traits(get_node(self.root, field_path))
            if len(self._cache) < _MAX_CACHED_PATHS:
                self._cache[field_path] = traits
        return traits

    def get_identity(self, list_path: Path, record: dict[str, Any]) -> dict[str, Any]:
        """Return a record's own `Identity` values, if any, and under "" its union variant's fields."""
        path, value = (*list_path, 0), to_json_value(record)
        node = get_node(self.root, path, wrap_in_path(path, value) if self._depends_on_value else None)
        keys = [key for key in _find_identity_keys(node) if value.get(key) not in (None, "")]
        identity = {key: value[key] for key in keys if not is_placeholder(value[key])}
        if identity:
            properties = node["properties"].items()
            identity[""] = [
                (key, isinstance(field, dict) and field.get("const")) for key, field in properties
            ]
        return identity

    def compute_identity_key(self, list_path: Path, item: Any) -> str | None:
        """Return a key that is equal for the items that `Identity` joins, or None if `item` has none."""
        identity = self.has_identity and isinstance(item, dict) and self.get_identity(list_path, item)
        return to_normalized_text(identity) if identity else None

    def allows_type(self, path: Path, json_type: str) -> bool:
        node = get_node(self.root, path)
        return any(json_type in get_types(variant) for variant in (node, *get_branches(node)))

    @cached_property
    def relaxed_schema(self) -> Node:
        """The schema for one chunk of several, where a required value may be in another chunk."""
        return _relax_schema(self.root, in_list=False)


def _read_traits(node: Node) -> FieldTraits:
    return FieldTraits(
        is_verbatim=bool(node.get(VERBATIM)),
        is_cited=bool(node.get(CITED)),
        is_decimal=bool(node.get(DECIMAL)),
        is_label="enum" in node or "const" in node,
        has_unique_items=bool(node.get("uniqueItems")),
        is_tuple="prefixItems" in node,
    )


def _has_choice_default(node: Node) -> bool:
    """Return whether the default is a boolean, or may be a label."""
    default = node.get("default")
    is_plain = node.get("type") in ("string", "integer", "number") and "enum" not in node
    return isinstance(default, bool | int | str) and not is_plain


def _allows_free_keys(node: Node) -> bool:
    """Return False if `node` leaves a value no key but those that it or its subschemas declare."""
    if any(node.get(keyword, False) is not False for keyword in _FREE_KEY_KEYWORDS):
        return True
    if "properties" in node:
        return True in node["properties"].values()
    if "items" in node:
        return node["items"] is True
    return not ("$ref" in node or get_branches(node) or node.get("type") in _SCALAR_TYPES)


def _is_tuple_or_union(node: Node) -> bool:
    return "prefixItems" in node or sum(branch.get("type") != "null" for branch in get_branches(node)) > 1


def _list_nodes(node: Node) -> list[Node]:
    return [node, *(descendant for child in list_children(node) for descendant in _list_nodes(child))]


def _find_identity_keys(node: Node) -> list[str]:
    properties = node.get("properties", {}).items()
    return [key for key, field in properties if isinstance(field, dict) and field.get(IDENTITY)]


def _relax_schema(node: Node, *, in_list: bool) -> Node:
    """Require only the lists outside of lists, and only the `Identity` fields of a record that has any."""
    relaxed = map_children(
        node, lambda child, path: _relax_schema(child, in_list=in_list or path[0] in ("items", "$defs"))
    )
    if in_list:
        required_keys = _find_identity_keys(node)
    else:
        properties = node.get("properties", {}).items()
        required_keys = [key for key, field in properties if isinstance(field, dict) and "items" in field]
        relaxed.pop("minItems", None)
    if "required" in node and (required_keys or not in_list):
        relaxed["required"] = [key for key in node["required"] if key in required_keys]
    return relaxed
