"""Traversal of JSON Schema nodes."""

from collections.abc import Callable
from typing import Any

from .issues import Path

Node = dict[str, Any]

_SUBSCHEMA_KEYWORDS = frozenset(
    {"items", "additionalItems", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"}
    | {"contains", "propertyNames", "not", "if", "then", "else", "contentSchema"}
)
_SUBSCHEMA_LIST_KEYWORDS = frozenset({"anyOf", "oneOf", "allOf", "prefixItems"})
_SUBSCHEMA_MAP_KEYWORDS = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs"})


def map_children(node: Node, transform: Callable[[Node, Path], Any], path: Path = ()) -> Node:
    """Return a copy of `node` with `transform` applied to each subschema, but not to defaults or enums."""

    def map_child(child: Any, *segments: str | int) -> Any:
        return transform(child, (*path, *segments)) if isinstance(child, dict) else child

    result = dict(node)
    for key, value in node.items():
        if key in _SUBSCHEMA_KEYWORDS:
            result[key] = map_child(value, key)
        elif key in _SUBSCHEMA_LIST_KEYWORDS and isinstance(value, list):
            result[key] = [map_child(item, key, index) for index, item in enumerate(value)]
        elif key in _SUBSCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            result[key] = {name: map_child(item, key, name) for name, item in value.items()}
    return result


def list_children(node: Node) -> list[Node]:
    """Return the subschemas that `map_children` visits."""
    children: list[Node] = []
    map_children(node, lambda child, _: children.append(child))
    return children


def omit_keys(node: Node, *keys: str) -> Node:
    return {key: value for key, value in node.items() if key not in keys}


def get_definition_name(node: Node) -> str:
    """Return the key in `$defs` that the `$ref` of a normalized node points to."""
    return str(node["$ref"].rpartition("/")[2])


def resolve_reference(node: Any, root: Node) -> Node:
    """Return a copy of `node` with `$ref` replaced by its definition. Sibling keywords take precedence."""
    if not isinstance(node, dict):
        return {}
    while "$ref" in node:
        node = root.get("$defs", {}).get(get_definition_name(node), {}) | omit_keys(node, "$ref")
    return dict(node)


def get_branches(node: Node) -> list[Any]:
    """Return a union's variants. Beside `properties` or `items`, `anyOf` and `oneOf` are only conditions."""
    if "properties" in node or "items" in node:
        return []
    return node.get("anyOf") or node.get("oneOf") or []


def get_types(node: Node) -> list[str]:
    types = node.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def get_choices(node: Node) -> list[Any] | None:
    """Return the values that `const` or `enum` allows, or None if `node` has neither keyword."""
    return [node["const"]] if "const" in node else node.get("enum")


def is_nullable(node: Any, root: Node) -> bool:
    """Return whether `node` allows null explicitly. An unconstrained schema does not."""
    node = resolve_reference(node, root)
    if "type" in node:
        return "null" in get_types(node)
    return None in node.get("enum", ()) or any(is_nullable(branch, root) for branch in get_branches(node))
