"""Conversions of a normalized schema: for other packages, for providers, and for OpenAI's strict mode."""

import json
from collections import Counter
from copy import deepcopy
from itertools import count
from typing import Any

from ..errors import SchemaError
from .draft_migration import allow_null
from .issues import Path, format_pointer
from .markers import OBJECT, PRIVATE
from .nodes import (
    Node,
    get_branches,
    get_definition_name,
    get_types,
    is_nullable,
    list_children,
    map_children,
    omit_keys,
    resolve_reference,
)

# Constraints that strict mode doesn't support are omitted from the request, and still checked on the reply.
_STRICT_KEYWORDS = frozenset(
    {"type", "description", "enum", "const", "$ref", "$defs", "pattern", "format"}
    | {"properties", "required", "additionalProperties", "items", "prefixItems", "minItems", "maxItems"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
)
_STRICT_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_STRICT_LIMITS = {"properties": 5000, "levels": 10, "enum values": 1000}
_TYPE_KEYWORDS = frozenset({"type", "enum", "const", "$ref", "properties", "anyOf", "oneOf"})
_MAX_INLINED_DEPTH = 3
_CONDITION_KEYWORDS = ("anyOf", "oneOf", "allOf")
_FLAT_KEYWORDS = frozenset({"type", "items", "description", "enum"})

# Models follow an inline schema more easily, so only a large one has its repeats moved to `$defs`.
_MIN_SCHEMA_LENGTH = 8000
_MIN_DEFINITION_LENGTH = 200
_ANNOTATIONS = ("description", "default")


def to_public_schema(root: Node) -> Node:
    """Return `root` without private markers, and with nullable fields removed from `required`."""

    def convert_node(node: Node, in_condition: bool) -> Node:
        # In a condition, `required` tests for a key, so it must not change.
        conditions = ("if", "not") if get_branches(node) else ("if", "not", "anyOf", "oneOf")
        node = map_children(
            node, lambda child, path: convert_node(child, in_condition or path[0] in conditions)
        )
        node = {key: value for key, value in node.items() if not key.startswith(PRIVATE)}
        if not in_condition and "required" in node and "properties" in node:
            properties = node["properties"]
            node["required"] = [key for key in node["required"] if not is_nullable(properties.get(key), root)]
        return node

    return convert_node(root, False)


def to_provider_schema(json_schema: Node, name: str) -> Node:
    """Return a copy of `json_schema` without markers, titles, or optional fields that JSON can't express."""

    def convert_node(node: Node, path: Path) -> Node:
        if OBJECT in node:
            raise SchemaError(
                f"{name!r} takes a {node[OBJECT]} at {_format_value_path(path)}, which JSON can't express. "
                "Use a JSON type there, or pass it from another tool's result with style='python'."
            )
        node = map_children(_drop_python_objects(node), convert_node, path)
        if "array" in get_types(node):  # OpenAI rejects an array without `items`.
            node.setdefault("items", _build_union(node.get("prefixItems", [{}])))
        return {
            key: deepcopy(value) if key in ("enum", "required", "default", "type") else value
            for key, value in node.items()
            if key not in ("title", "discriminator") and not key.startswith("x-")
        }

    root = convert_node(json_schema, ())
    if "properties" not in root:
        root |= {"properties": {}, "additionalProperties": root.get("additionalProperties", True)}
    return root


def _drop_python_objects(node: Node) -> Node:
    """Return `node` without the optional fields and union variants that JSON can't express."""
    if "properties" in node:
        required = node.get("required", ())
        fields = {k: v for k, v in node["properties"].items() if k in required or not _is_python_object(v)}
        node = {**node, "properties": fields}
    if "anyOf" in node and not _is_python_object(node):
        node = {**node, "anyOf": [branch for branch in node["anyOf"] if not _is_python_object(branch)]}
    return node


def _is_python_object(node: Any) -> bool:
    """Return whether JSON can express no value of `node` other than null."""
    if not isinstance(node, dict):
        return False
    variants = [branch for branch in get_branches(node) if branch != {"type": "null"}]
    return OBJECT in node or (bool(variants) and all(map(_is_python_object, variants)))


def _build_union(nodes: list[Any]) -> Any:
    variants = [node for index, node in enumerate(nodes) if node not in nodes[:index]]
    return deepcopy(variants[0] if len(variants) == 1 else {"anyOf": variants})


def _format_value_path(schema_path: Path) -> str:
    """Return the pointer to the value that `schema_path` describes, with * for any item."""
    segments: list[str | int] = []
    keywords = iter(schema_path)
    for keyword in keywords:
        if keyword in ("properties", "prefixItems", "$defs"):
            segments.append(next(keywords))
        elif keyword in ("items", "additionalProperties"):
            segments.append("*")
    return format_pointer(segments) or "its root"


def inline_references(root: Node) -> Node:
    """Return `root` without `$ref`, for LangChain, which replaces a recursive reference with `{}`.

    Each definition is expanded once, and a recursive use is described in words.
    """

    def expand_node(node: Node, parent_names: tuple[str, ...]) -> Node:
        if "$ref" not in node:
            return map_children(node, lambda child, _: expand_node(child, parent_names))
        name = get_definition_name(node)
        target = resolve_reference(node, root)
        if name not in parent_names and len(parent_names) < _MAX_INLINED_DEPTH:
            return expand_node(target, (*parent_names, name))
        description = f"{node.get('description', '')} Another {name}".strip()
        if field_names := ", ".join(target.get("properties", ())):
            description += f", with the fields {field_names}"
        type_keyword = {"type": target["type"]} if "type" in target else {}
        return {**type_keyword, "description": f"{description}."}

    return expand_node(omit_keys(root, "$defs"), ())


def describe_root_conditions(root: Node) -> Node:
    """Return `root` with its `anyOf`, `oneOf` and `allOf` moved to its description."""
    conditions = {key: root[key] for key in _CONDITION_KEYWORDS if key in root}
    if not conditions:
        return root
    description = _describe_schema(root, conditions)
    return {**omit_keys(root, *conditions), "type": "object", "description": description}


def describe_nested_parameters(root: Node) -> Node:
    """Return `root` with each parameter's schema in its description, unless it has only flat keywords."""

    def describe_parameter(node: Any) -> Node:
        if not isinstance(node, dict):
            return {}
        if node.keys() <= _FLAT_KEYWORDS:
            return node
        variants = [resolve_reference(variant, root) for variant in get_branches(node) or [node]]
        types = list(dict.fromkeys(name for variant in variants for name in get_types(variant)))
        parameter = {**node, "description": _describe_schema(node, omit_keys(node, "description"))}
        if types and all(map(get_types, variants)):
            parameter["type"] = types[0] if len(types) == 1 else types
        return parameter

    properties = {name: describe_parameter(node) for name, node in root["properties"].items()}
    return {**root, "properties": properties}


def _describe_schema(node: Node, keywords: Node) -> str:
    return f"{node.get('description', '')} JSON Schema: {json.dumps(keywords, ensure_ascii=False)}".lstrip()


def is_closed_schema(root: Node) -> bool:
    """Return whether `root` is not recursive, types every value and declares every key."""
    results_by_name: dict[str, bool] = {}

    def is_closed_node(node: Node) -> bool:
        if "$ref" in node:
            name = get_definition_name(node)
            if name not in results_by_name:
                results_by_name[name] = False  # The result for a recursive reference.
                results_by_name[name] = is_closed_node(resolve_reference(node, root))
            return results_by_name[name]
        if not _declares_type(node) or _allows_undeclared_keys(node):
            return False
        return all(map(is_closed_node, list_children(omit_keys(node, "$defs"))))

    return is_closed_node(root)


def _allows_undeclared_keys(node: Node) -> bool:
    is_free_form = "object" in get_types(node) and "properties" not in node
    return "patternProperties" in node or node.get("additionalProperties", is_free_form) is not False


def to_strict_schema(root: Node, name: str) -> Node:
    """Return a provider schema with every object closed and every key required.

    An optional field becomes nullable, and coercion treats its null as omitted.
    """
    converter = _StrictConverter(root, name)
    strict_root = converter.convert_node(root, ())
    for quantity, limit in _STRICT_LIMITS.items():
        if converter.counts[quantity] > limit:
            raise SchemaError(
                f"{name!r} has {converter.counts[quantity]} {quantity}, and strict mode takes {limit}. "
                "Reduce the schema's size, or turn strict off."
            )
    return strict_root


class _StrictConverter:
    def __init__(self, root: Node, name: str) -> None:
        self._root = root
        self._name = name
        self.counts = dict.fromkeys(_STRICT_LIMITS, 0)

    def convert_node(self, node: Node, path: Path) -> Node:
        variants = list(filter(_declares_type, get_branches(node)))
        self._check_type(node, path, variants)
        strict_node = _select_strict_keywords(node)
        if variants:
            strict_node = {**omit_keys(strict_node, "type"), "anyOf": variants}
        if not variants and ("object" in get_types(node) or "properties" in node):
            self._check_object(node, path)
            strict_node = self._convert_object(strict_node, path)
        else:
            strict_node = map_children(strict_node, self.convert_node, path)
        self.counts["enum values"] += len(node.get("enum", ()))
        if "$ref" in strict_node and len(strict_node) > 1:  # Strict mode forbids keywords beside `$ref`.
            return {"anyOf": [{"$ref": strict_node.pop("$ref")}], **strict_node}
        return strict_node

    def _convert_object(self, node: Node, path: Path) -> Node:
        node = {"type": "object", "properties": {}, **node, "additionalProperties": False}
        node = map_children(node, self.convert_node, path)
        required = node.get("required", ())
        node["properties"] = {
            key: field if key in required or is_nullable(field, self._root) else allow_null(field)
            for key, field in node["properties"].items()
        }
        node["required"] = list(node["properties"])
        self.counts["properties"] += len(node["properties"])
        self.counts["levels"] = max(self.counts["levels"], path.count("properties") + 1)
        return node

    def _check_type(self, node: Node, path: Path, typed_variants: list[Node]) -> None:
        if "allOf" in node and not node.keys() & {"type", "anyOf", "oneOf"}:
            raise self._build_error("allOf", path, "Merge the subschemas into one")
        if typed_variants:
            is_typed = len(typed_variants) == len(get_branches(node))
        else:
            is_typed = _declares_type(omit_keys(node, "anyOf", "oneOf"))
        if not is_typed:
            raise self._build_error("a value of any type", path, "Declare its type")

    def _check_object(self, node: Node, path: Path) -> None:
        is_open = node.get("additionalProperties", "properties" not in node) is not False
        if is_open and not node.get("properties"):
            remedy = "Use a list of key and value records"
            raise self._build_error("an object with free-form keys", path, remedy)
        if any("properties" in condition for condition in (*node.get("oneOf", ()), *node.get("anyOf", ()))):
            remedy = "Write it as a union of complete objects"
            raise self._build_error("an object with conditional fields", path, remedy)

    def _build_error(self, feature: str, path: Path, remedy: str) -> SchemaError:
        return SchemaError(
            f"Strict mode can't express {feature} at {_format_value_path(path)} in {self._name!r}. "
            f"{remedy}, or turn strict off."
        )


def _select_strict_keywords(node: Node) -> Node:
    keywords = {key: value for key, value in node.items() if key in _STRICT_KEYWORDS}
    return keywords if node.get("format") in _STRICT_FORMATS else omit_keys(keywords, "format")


def _declares_type(node: Any) -> bool:
    return isinstance(node, dict) and not _TYPE_KEYWORDS.isdisjoint(node)


def share_definitions(root: Node) -> Node:
    """Return `root` with a `$ref` for each large subschema that it has more than once."""
    if len(_serialize_constraints(root)) < _MIN_SCHEMA_LENGTH:
        return root
    use_counts: Counter[str] = Counter()
    definitions: dict[str, Node] = {}
    names_by_key: dict[str, str] = {}
    names = (name for number in count(1) if (name := f"Type{number}") not in root.get("$defs", ()))

    def count_uses(node: Node) -> None:
        key = _serialize_constraints(node)
        use_counts[key] += 1
        if use_counts[key] == 1:
            for child in list_children(node):
                count_uses(child)

    def replace_repeats(node: Node) -> Node:
        key = _serialize_constraints(node)
        if use_counts[key] < 2 or len(key) < _MIN_DEFINITION_LENGTH:
            return map_children(node, lambda child, _: replace_repeats(child))
        if key not in names_by_key:
            names_by_key[key] = name = next(names)
            definitions[name] = map_children(
                omit_keys(node, *_ANNOTATIONS), lambda child, _: replace_repeats(child)
            )
        annotations = {keyword: node[keyword] for keyword in _ANNOTATIONS if keyword in node}
        return {"$ref": f"#/$defs/{names_by_key[key]}", **annotations}

    count_uses(root)
    shared_root = replace_repeats(root)
    return {**shared_root, "$defs": shared_root.get("$defs", {}) | definitions} if definitions else root


def _serialize_constraints(node: Node) -> str:
    return json.dumps(omit_keys(node, *_ANNOTATIONS), default=repr)
