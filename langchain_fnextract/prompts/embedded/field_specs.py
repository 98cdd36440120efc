"""A schema as the tree of fields from which the embedded model's reply format is built."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ...schema import Path
from ...schema.nodes import Node, get_branches, get_types, is_nullable, omit_keys, resolve_reference

MAX_DEPTH = 12
_SCALAR_TYPES = {"string", "integer", "number", "boolean"}


class FieldSpec:
    """One schema node, without its null variant. Its `path` has 0 for any index.

    `value_type` is a JSON type, "date", "label" for an enum of strings, or "other".
    `union_types` has the JSON types of a union of plain scalars, and is otherwise empty.
    """

    def __init__(self, node: Any, root: Node, path: Path = (), parent_refs: tuple[str, ...] = ()) -> None:
        self._root = root
        self._refs = (*parent_refs, *_list_references(node))
        self.path = path
        self.name = str(path[-1]) if path else ""
        self.is_nullable = is_nullable(node, root)
        self.node = resolve_reference(node, root)
        variants = [resolve_reference(branch, root) for branch in get_branches(self.node)]
        variants = [variant for variant in variants if variant.get("type") != "null"]
        if len(variants) == 1:
            self.node = variants[0] | omit_keys(self.node, "anyOf", "oneOf")
        self.value_type = _classify_node(self.node, is_union=len(variants) > 1)
        self.union_types = _list_union_types(variants if len(variants) > 1 else [self.node])
        self.required_names = self.node.get("required", ())
        self.description = " ".join(str(self.node.get("description", "")).split())

    @cached_property
    def fields(self) -> dict[str, "FieldSpec"]:
        """The fields of an object, by name."""
        return {
            name: FieldSpec(node, self._root, (*self.path, name), self._refs)
            for name, node in self.node.get("properties", {}).items()
        }

    @cached_property
    def item_spec(self) -> "FieldSpec":
        return FieldSpec(self.node.get("items", {}), self._root, (*self.path, 0), self._refs)

    @property
    def has_described_items(self) -> bool:
        """Whether this is an array within `MAX_DEPTH`."""
        return self.value_type == "array" and len(self.path) < MAX_DEPTH

    @property
    def has_described_fields(self) -> bool:
        """Whether this is an object within `MAX_DEPTH`, and not a recursive use of a definition."""
        is_recursive = len(set(self._refs)) < len(self._refs)
        return self.value_type == "object" and len(self.path) < MAX_DEPTH and not is_recursive

    @property
    def innermost_item_spec(self) -> "FieldSpec":
        """The first spec below any nested arrays."""
        return self.item_spec.innermost_item_spec if self.has_described_items else self

    @cached_property
    def is_flat_item(self) -> bool:
        """Whether this is an array's item that is an object with only scalar fields."""
        if self.value_type != "object" or self.path[-1:] != (0,) or len(self.path) >= MAX_DEPTH:
            return False
        return all(field.value_type not in ("object", "array", "other") for field in self.fields.values())

    def walk_fields(self) -> Iterator["FieldSpec"]:
        """Yield the described fields at every depth, in pre-order."""
        record = self.innermost_item_spec
        if record.has_described_fields:
            for field in record.fields.values():
                yield field
                yield from field.walk_fields()


def _classify_node(node: Node, *, is_union: bool) -> str:
    """Return the `value_type` of `node`."""
    if "enum" in node:
        return "label" if all(isinstance(choice, str | None) for choice in node["enum"]) else "other"
    json_types = [json_type for json_type in get_types(node) if json_type != "null"]
    if not json_types and "properties" in node:
        json_types = ["object"]
    if len(json_types) != 1 or is_union or "const" in node:
        return "other"
    return _refine_type(json_types[0], node)


def _list_union_types(variants: list[Node]) -> list[str]:
    """Return the JSON types of `variants` if there are several, and all are scalars without a format."""
    json_types = [
        _classify_node(variant | {"type": json_type}, is_union=False)
        for variant in variants
        for json_type in get_types(variant) or ["other"]
        if json_type != "null"
    ]
    return json_types if len(json_types) > 1 and _SCALAR_TYPES.issuperset(json_types) else []


def _refine_type(json_type: str, node: Node) -> str:
    """Return "date" for a date, "other" for another formatted string, a tuple or a dict, or `json_type`."""
    if json_type == "string" and node.keys() & {"format", "pattern"}:
        return "date" if node.get("format") == "date" else "other"
    is_dict = not node.get("properties") or isinstance(node.get("additionalProperties"), dict)
    if (json_type == "object" and is_dict) or (json_type == "array" and "prefixItems" in node):
        return "other"
    return json_type


def _list_references(node: Any) -> list[str]:
    candidates = [node, *get_branches(node)] if isinstance(node, dict) else []
    return [item["$ref"] for item in candidates if isinstance(item, dict) and "$ref" in item]
