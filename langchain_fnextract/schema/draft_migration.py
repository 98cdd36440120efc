"""Migration of one JSON Schema node from older drafts and informal notation to draft 2020-12."""

from typing import Any

from .nodes import Node, omit_keys

TYPE_NAMES = {
    **dict.fromkeys(("object", "dict", "map", "hashmap"), "object"),
    **dict.fromkeys(("array", "list", "tuple", "arraylist"), "array"),
    **dict.fromkeys(("string", "str", "text", "char"), "string"),
    **dict.fromkeys(("integer", "int", "long"), "integer"),
    **dict.fromkeys(("number", "float", "double"), "number"),
    **dict.fromkeys(("boolean", "bool"), "boolean"),
    **dict.fromkeys(("null", "none"), "null"),
    "any": "any",
}
_DROPPED_KEYWORDS = frozenset({"$schema", "$id", "id", "$anchor", "$comment", "$defs", "definitions"})


def migrate_node(raw_node: Node) -> Node:
    """Return a shallow copy in draft 2020-12. Invalid keywords are left for the metaschema to report."""
    node = {key: value for key, value in raw_node.items() if key not in _DROPPED_KEYWORDS}
    if "type" in node:
        _migrate_type_names(node)
    if node.pop("nullable", None) is True or (isinstance(node.get("type"), list) and "null" in node["type"]):
        node = allow_null(node)
    _migrate_items_and_bounds(node)
    _migrate_object_keywords(node)
    _migrate_required_flags(node)
    return node


def allow_null(node: Node) -> Node:
    """Return a copy of `node` that also accepts null."""
    if node.keys() & {"$ref", "allOf", "const"}:
        annotations: Node = {key: node[key] for key in ("description", "default") if key in node}
        return {"anyOf": [omit_keys(node, *annotations), {"type": "null"}], **annotations}
    node = dict(node)
    if "type" in node and not isinstance(node["type"], list):
        node["type"] = [node["type"]]
    null_entries = {"type": "null", "enum": None, "anyOf": {"type": "null"}, "oneOf": {"type": "null"}}
    for keyword, entry in null_entries.items():
        if isinstance(node.get(keyword), list) and entry not in node[keyword]:
            node[keyword] = [*node[keyword], entry]
    return node


def _migrate_type_names(node: Node) -> None:
    is_list = isinstance(node["type"], list)
    names: list[Any] = node["type"] if is_list else [node["type"]]
    # `str` is needed because YAML parses the `null` of `[string, null]` as None.
    names = [TYPE_NAMES.get(str(name).lower(), name) for name in names]
    if "any" in names:
        del node["type"]
    else:
        node["type"] = names if is_list else names[0]


def _migrate_items_and_bounds(node: Node) -> None:
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool):
            is_exclusive = node.pop(exclusive)
            if is_exclusive and bound in node:
                node[exclusive] = node.pop(bound)


def _migrate_object_keywords(node: Node) -> None:
    if isinstance(node.get("dependencies"), dict):
        for key, dependency in node.pop("dependencies").items():
            keyword = "dependentRequired" if isinstance(dependency, list) else "dependentSchemas"
            node[keyword] = {**node.get(keyword, {}), key: dependency}
    if isinstance(node.get("discriminator"), dict):  # Its mapping refers to definitions that get inlined.
        node["discriminator"] = omit_keys(node["discriminator"], "mapping")
    if "patternProperties" in node and "properties" in node:
        node.setdefault("additionalProperties", False)


def _migrate_required_flags(node: Node) -> None:
    """Move draft 3's `"required": true` from each property to the object's `required` list."""
    if isinstance(node.get("required"), bool):
        del node["required"]
    fields, required = node.get("properties"), node.get("required", [])
    if isinstance(fields, dict) and isinstance(required, list):
        for key, field in fields.items():
            if isinstance(field, dict) and field.get("required") is True and key not in required:
                node["required"] = required = [*required, key]
