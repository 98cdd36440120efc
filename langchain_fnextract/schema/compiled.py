"""A JSON Schema with the properties that value traversal needs computed once per node."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from types import NoneType
from typing import Any

from .issues import NameIndex
from .markers import ALIASES, ATTRIBUTES, CLASS, DEFAULTED, EXACT, JSON_ONLY, KEEPS_DIGITS, PREPROCESSED
from .nodes import Node, get_branches, get_choices, get_types, is_nullable, resolve_reference

_JSON_TYPES: dict[type, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    Decimal: "number",
    str: "string",
    dict: "object",
    list: "array",
    tuple: "array",
    NoneType: "null",
}
_PASSTHROUGH_TYPES: dict[str, set[type]] = {
    "string": {str},
    "integer": {int},
    "number": {int, float},
    "boolean": {bool},
    "any": {str, int, float, bool, NoneType},
}
_WORD_SEPARATOR = re.compile(r"(?<=[^\W\d])[\s_.-]+(?=\w)|(?<=\d)[\s_-]+(?=[^\W\d])")
_TIME_FORMATS = ("date", "date-time", "time")


def get_json_type(value: Any) -> str:
    """Return the JSON type of `value`, or "" for any other Python object."""
    if json_type := _JSON_TYPES.get(type(value)):
        return json_type
    return next((json_type for cls, json_type in _JSON_TYPES.items() if isinstance(value, cls)), "")


def get_qualified_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def fold_name(name: str) -> str:
    """Return a key or enum value case-folded and without word separators."""
    return _WORD_SEPARATOR.sub("", name.strip()).casefold()


class CompiledSchema:
    """One schema node. Children are compiled on first access, so a recursive schema terminates."""

    def __init__(self, node: Node, root: Node, references: dict[str, "CompiledSchema"] | None = None) -> None:
        self._root = root
        self._references = {} if references is None else references
        self.node = node
        self.choices = get_choices(node)
        self.nullable = is_nullable(node, root)
        self.branches = self._compile_branches()
        self.variants: list[CompiledSchema] = self.branches or [self]
        self.non_null: CompiledSchema = self.branches[0] if len(self.branches) == 1 else self  # X of X | None
        self.json_type = self._infer_json_type()
        self.time_format: str | None = node["format"] if node.get("format") in _TIME_FORMATS else None
        self.is_decimal = bool(node.get(EXACT))
        self.is_json_only = bool(root.get(JSON_ONLY))
        self.keeps_digits = bool(root.get(KEEPS_DIGITS))
        self.is_preprocessed = bool(node.get(PREPROCESSED))
        self.class_name: str | None = node.get(CLASS)
        self.cached_class: type | None = None  # The last class that matched `class_name`.
        self.aliases: dict[str, str] = node.get(ALIASES, {})
        self.required = frozenset(node.get("required", ()))
        self.passthrough_types = self._find_passthrough_types()

    def _list_non_null_types(self) -> list[str]:
        node = self.node
        types = get_types(node) or list(dict.fromkeys(map(get_json_type, self.choices or ())))
        if types:
            return [json_type for json_type in types if json_type != "null"]
        if "properties" in node or "additionalProperties" in node:
            return ["object"]
        return ["array"] if "items" in node or "prefixItems" in node else []

    def _infer_json_type(self) -> str:
        if self.branches:
            return "union"
        if types := self._list_non_null_types():
            return types[0]
        return "null" if self.nullable else "any"

    def _find_passthrough_types(self) -> frozenset[type]:
        """Return the Python types whose values need no coercion or prevalidation at this node."""
        types: frozenset[type] = frozenset({NoneType} if self.nullable else ())
        if self.branches:
            return types.union(*(branch.passthrough_types for branch in self.branches))
        if self.choices is not None or self.time_format or self.is_decimal:
            return types
        return types.union(_PASSTHROUGH_TYPES.get(self.json_type, ()))

    def _compile_branches(self) -> list["CompiledSchema"]:
        """Return a union's non-null variants, with nested unions flattened."""
        if nodes := get_branches(self.node):
            shared_keywords = {key: self.node[key] for key in ("type", PREPROCESSED) if key in self.node}
            branches = []
            for node in nodes:
                child = self._compile_child(shared_keywords | node if isinstance(node, dict) else {})
                branches += child.variants
            return [branch for branch in branches if branch.json_type != "null"]
        types = self._list_non_null_types()
        if len(types) < 2:
            return []
        return [self._compile_child({**self.node, "type": json_type}) for json_type in types]

    def _compile_child(self, node: Any) -> "CompiledSchema":
        if not isinstance(node, dict) or "$ref" not in node:
            return CompiledSchema(node if isinstance(node, dict) else {}, self._root, self._references)
        ref = node["$ref"]
        if ref not in self._references:
            self._references[ref] = self._compile_child(resolve_reference({"$ref": ref}, self._root))
        return self._references[ref]

    def _iter_conditions(self, node: Node, visited_refs: set[str]) -> Iterator[Node]:
        """Yield the subschemas that apply to the same object as `node`, and so may declare more keys."""
        conditions = [child for key in ("allOf", "anyOf", "oneOf") for child in node.get(key, ())]
        conditions += [node.get("then"), node.get("else"), *node.get("dependentSchemas", {}).values()]
        for condition in conditions:
            if isinstance(condition, dict) and condition.get("$ref") not in visited_refs:
                if "$ref" in condition:
                    visited_refs.add(condition["$ref"])
                target = resolve_reference(condition, self._root)
                yield target
                yield from self._iter_conditions(target, visited_refs)

    @cached_property
    def fields(self) -> dict[str, "CompiledSchema"]:
        """The schema of each declared key."""
        fields = {key: self._compile_child(node) for key, node in self.node.get("properties", {}).items()}
        if "properties" in self.node:
            for node in (self.node, *self._iter_conditions(self.node, set())):
                for key in (*node.get("properties", ()), *node.get("required", ())):
                    if key not in fields:
                        fields[key] = self._compile_child({})
        return fields

    @cached_property
    def extra_field(self) -> "CompiledSchema | None":
        """The schema of undeclared keys' values, or None if such keys are forbidden."""
        node = self.node
        if node.get("patternProperties"):
            return self._compile_child({})
        default = node.get("unevaluatedProperties", "properties" not in node)
        value_node = node.get("additionalProperties", default)
        return None if value_node is False else self._compile_child(value_node)

    @cached_property
    def field_names(self) -> NameIndex:
        return NameIndex(self.fields)

    @cached_property
    def has_enumerated_keys(self) -> bool:
        """Whether the keys come from an enum or `Literal`."""
        key_schema = self._compile_child(self.node.get("propertyNames"))
        return all(variant.choices is not None for variant in key_schema.variants)

    @cached_property
    def items(self) -> "CompiledSchema":
        return self._compile_child(self.node.get("items"))

    @cached_property
    def prefix_items(self) -> list["CompiledSchema"]:
        return [self._compile_child(node) for node in self.node.get("prefixItems", ())]

    def get_item(self, index: int) -> "CompiledSchema":
        return self.prefix_items[index] if index < len(self.prefix_items) else self.items

    def get_child(self, segment: str | int) -> "CompiledSchema | None":
        """Return the schema at a key or index, or None if no value is allowed there."""
        if self.json_type == "array":
            return self.get_item(int(segment)) if str(segment).isdecimal() else None
        return self.fields.get(str(segment), self.extra_field) if self.json_type == "object" else None

    @cached_property
    def attribute_names(self) -> dict[str, str]:
        """Each key's Python name, which differs if the field has an alias."""
        return {key: self.node.get(ATTRIBUTES, {}).get(key, key) for key in self.fields}

    def rename_aliases(self, value: dict[Any, Any]) -> dict[Any, Any]:
        """Return `value` with each alias replaced by its declared key, unless that would overwrite one."""
        record: dict[Any, Any] = {}
        for key, item in value.items():
            declared_key = self.aliases.get(key, key)
            record[key if declared_key in value or declared_key in record else declared_key] = item
        return record

    @cached_property
    def fillable_keys(self) -> list[str]:
        """The nullable keys that have no Python default."""
        nodes = self.node.get("properties", {})
        return [key for key in nodes if self.fields[key].nullable and not nodes[key].get(DEFAULTED)]

    @cached_property
    def folded_keys(self) -> dict[str, str | None]:
        return _index_by_folded_name(self.fields)

    @cached_property
    def folded_choices(self) -> dict[str, str | None]:
        return _index_by_folded_name(choice for choice in self.choices or () if isinstance(choice, str))

    @cached_property
    def sole_list_key(self) -> str | None:
        """The key of the object's only list field, if no other field is required."""
        list_keys = [key for key, field in self.fields.items() if field.non_null.json_type == "array"]
        if len(list_keys) == 1 and self.required <= {*list_keys, *self.fillable_keys}:
            return list_keys[0]
        return None


ANY_SCHEMA = CompiledSchema({}, {})


def _index_by_folded_name(names: Iterable[str]) -> dict[str, str | None]:
    """Map each folded name to its original, or to None if several names collide."""
    index: dict[str, str | None] = {}
    for name in names:
        folded_name = fold_name(name)
        index[folded_name] = None if folded_name in index else name
    return index
