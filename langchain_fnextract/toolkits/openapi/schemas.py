"""Conversion of OpenAPI schema objects to self-contained JSON Schema.

This module has what the shared normalizer lacks: references across files, inheritance with overrides,
read-only properties and a size limit. The normalizer migrates the result to draft 2020-12 when a tool is
first used, so `nullable` and boolean exclusive bounds are passed through.
"""

import warnings
from typing import Any

from ...schema import to_tool_names
from ...schema.nodes import omit_keys
from .keywords import is_nullable, read_keywords, shorten_text
from .spec import DanglingRefError, Node, Spec, as_bool, as_dict, as_list
from .subtypes import build_subtype_schema

# In a densely linked spec, an operation's schemas are truncated at the first depth that fits the node count.
_MAX_NODE_COUNT = 1500
_MAX_DEPTHS = (24, 6, 4, 3, 2, 1)
_SUBSCHEMA_KEYWORDS = frozenset({"properties", "items", "prefixItems", "additionalProperties"})
_NESTED_KEYWORDS = _SUBSCHEMA_KEYWORDS | {"oneOf", "anyOf"}
_CONDITION_KEYWORDS = {"required", "description", "title"}  # A branch with only these adds no property.
_NOT_INHERITED = {"description": None, "default": None, "nullable": False}

# The ids of a schema's parts. Comparing by identity also detects the cycles that YAML anchors can create.
_SchemaKey = tuple[int, ...]


class _NodeLimitError(Exception):
    pass


def convert_schemas(spec: Spec, raw_schemas: list[Any]) -> tuple[list[Node], Node]:
    """Return one operation's schemas with `$ref` and `allOf` resolved, and the `$defs` of recursive ones."""
    for max_depth in _MAX_DEPTHS:
        converter = _SchemaConverter(spec, max_depth)
        try:
            return [converter.convert_schema(raw, 0) for raw in raw_schemas], converter.definitions
        except _NodeLimitError:
            continue
    raise AssertionError("The last of _MAX_DEPTHS has no node limit.")


class _SchemaConverter:
    """A schema's "parts" are the schema itself and all that it includes through `$ref` and `allOf`."""

    def __init__(self, spec: Spec, max_depth: int) -> None:
        self.definitions: Node = {}
        self._spec = spec
        self._max_depth = max_depth
        self._node_count = 0
        self._in_progress: set[_SchemaKey] = set()
        self._definition_names: dict[_SchemaKey, str] = {}
        self._subtype_parts: dict[int, Node] = {}

    def convert_schema(self, raw: Any, depth: int) -> Node:
        self._node_count += 1
        if self._node_count > _MAX_NODE_COUNT and self._max_depth != _MAX_DEPTHS[-1]:
            raise _NodeLimitError
        subschemas, name = self._collect_subschemas(raw)
        merged_schema = _merge_subschemas(subschemas)
        if _has_subtypes(merged_schema):
            subschemas = self._add_subtype_schema(subschemas, merged_schema["discriminator"])
            merged_schema = _merge_subschemas(subschemas)
        is_leaf = _NESTED_KEYWORDS.isdisjoint(merged_schema)
        if is_leaf:
            schema = read_keywords(merged_schema)
        else:
            schema = self._convert_subschemas(subschemas, merged_schema, name, depth)
        if schema.get("type") == "array":
            schema.setdefault("items", {})  # OpenAI rejects an array without `items`.
        if is_nullable(merged_schema):
            schema = _mark_nullable(schema)
        if description := shorten_text(merged_schema.get("description")):
            schema["description"] = description
        return schema

    def _add_subtype_schema(self, subschemas: list[Node], discriminator: Any) -> list[Node]:
        """Return `subschemas` and one with the fields of their subtypes, cached to detect recursion."""
        # A part that only annotates a $ref is no type of its own.
        types = [
            subschema
            for subschema in subschemas
            if "discriminator" in subschema
            or "properties" in subschema
            or self._spec.get_derived_schemas(subschema)
        ]
        base = types[-1]
        if id(base) not in self._subtype_parts:
            self._subtype_parts[id(base)] = build_subtype_schema(
                self._spec,
                base,
                discriminator,
                lambda raw: _merge_subschemas(self._collect_subschemas(raw)[0]),
            )
        return [*subschemas, self._subtype_parts[id(base)]]

    def _collect_subschemas(self, raw: Any) -> tuple[list[Node], str]:
        """Return the parts of `raw`, the most specific last, and the name in its first `$ref`."""
        if isinstance(raw, dict) and "$ref" not in raw and "allOf" not in raw:
            return [raw], ""
        subschemas: list[Node] = []
        names: list[str] = []
        visited: set[int] = set()

        def visit_node(node: Any) -> None:
            if not isinstance(node, dict) or id(node) in visited:
                return
            visited.add(id(node))
            if isinstance(ref := node.get("$ref"), str):
                names.append(ref.rpartition("/")[2])
                try:
                    visit_node(self._spec.resolve_reference(ref))
                except DanglingRefError as error:
                    warnings.warn(f"{error} The schema accepts any value there.", stacklevel=1)
            for subschema in as_list(node.get("allOf")):
                visit_node(subschema)
            subschemas.append(node)

        visit_node(raw)
        return subschemas, names[0] if names else ""

    def _convert_subschemas(self, subschemas: list[Node], merged_schema: Node, name: str, depth: int) -> Node:
        """Return the schema for `subschemas`, or a `$ref` to it if it is recursive."""
        unions = [
            branches
            for subschema in subschemas
            if (branches := self._get_unselected_branches(subschema, subschemas))
        ]
        key = (
            *(id(subschema) for subschema in subschemas if not _SUBSCHEMA_KEYWORDS.isdisjoint(subschema)),
            *map(id, unions),
        )
        if not key:
            return read_keywords(merged_schema)
        if key in self._in_progress or key in self._definition_names:
            return self._build_reference(key, name)
        if depth >= self._max_depth:
            schema = read_keywords(merged_schema)
            return schema | {"additionalProperties": True} if "properties" in merged_schema else schema
        self._in_progress.add(key)
        if unions:
            schema = self._convert_union(unions[0], subschemas, merged_schema, depth)
        else:
            schema = self._convert_array_or_object(merged_schema, depth)
        self._in_progress.remove(key)
        if key not in self._definition_names:
            return schema
        self.definitions[self._definition_names[key]] = schema
        return self._build_reference(key, name)

    def _build_reference(self, key: _SchemaKey, name: str) -> Node:
        if key not in self._definition_names:
            names = to_tool_names([*self._definition_names.values(), name or "Item"])
            self._definition_names[key] = names[-1]
        return {"$ref": f"#/$defs/{self._definition_names[key]}"}

    def _get_unselected_branches(self, subschema: Node, subschemas: list[Node]) -> list[Any]:
        """Return `subschema`'s union branches, or [] if one is in `subschemas`, as when Cat extends Pet."""
        branches = as_list(subschema.get("oneOf")) or as_list(subschema.get("anyOf"))
        for branch in branches:
            branch_parts = self._collect_subschemas(branch)[0]
            # The last part is the branch itself, and the previous one is the target of its $ref.
            direct_parts = branch_parts[-2:] if "$ref" in as_dict(branch) else branch_parts[-1:]
            if not set(map(id, direct_parts)).isdisjoint(map(id, subschemas)):
                return []
        return branches

    def _convert_union(
        self, raw_branches: list[Any], subschemas: list[Node], merged_schema: Node, depth: int
    ) -> Node:
        """Return an `anyOf` in which each branch inherits `subschemas`, and so declares all its properties.

        `oneOf` becomes `anyOf` too, because published branches often overlap. The server validates them.
        """
        non_null = [
            raw for raw in raw_branches if not any(map(_is_null_schema, self._collect_subschemas(raw)[0]))
        ]
        if not all(isinstance(raw, dict) for raw in non_null):
            return {}
        if "properties" in merged_schema and all(raw.keys() <= _CONDITION_KEYWORDS for raw in non_null):
            return self._convert_array_or_object(merged_schema, depth)
        branches = [
            self.convert_schema({"allOf": [*subschemas, _NOT_INHERITED, raw]}, depth) for raw in non_null
        ]
        schema = _build_union(branches)
        if len(non_null) < len(raw_branches):
            return _mark_nullable(schema)
        if (default := read_keywords(merged_schema).get("default")) is not None:
            schema["default"] = default
        return schema

    def _convert_array_or_object(self, merged_schema: Node, depth: int) -> Node:
        schema = read_keywords(merged_schema)
        items = merged_schema.get("items")
        if schema.get("type") == "array" and "enum" in merged_schema and "enum" not in schema:
            items = {
                "allOf": [items, {"enum": merged_schema["enum"]}]
            }  # Specs often put the items' enum here.
        if isinstance(items, dict):
            schema["items"] = self.convert_schema(items, depth + 1)
        if prefix_items := as_list(merged_schema.get("prefixItems") or items):
            schema["prefixItems"] = [self.convert_schema(item, depth + 1) for item in prefix_items]
        if "object" in schema.get("type", "object"):
            schema |= self._convert_properties(merged_schema, depth) | self._convert_extra_properties(
                merged_schema, depth
            )
        return schema

    def _convert_properties(self, merged_schema: Node, depth: int) -> Node:
        """Return `properties` and `required`, without the read-only properties."""
        properties: Node = {}
        required = dict.fromkeys(map(str, as_list(merged_schema.get("required"))))
        for raw_name, raw in as_dict(merged_schema.get("properties")).items():
            name = str(raw_name)
            # LangChain mistakes a property named "$ref" for a reference, so it is accepted undeclared.
            if name == "$ref" or any(
                as_bool(subschema.get("readOnly")) for subschema in self._collect_subschemas(raw)[0]
            ):
                required.pop(name, None)
                continue
            properties[name] = self.convert_schema(raw, depth + 1)
            if as_bool(as_dict(raw).get("required")):
                required[name] = None
        if not properties:
            return {}
        schema: Node = {"properties": {name: {} for name in required if name not in properties} | properties}
        return schema | {"required": list(required)} if required else schema

    def _convert_extra_properties(self, merged_schema: Node, depth: int) -> Node:
        """Return `additionalProperties`, if the object accepts undeclared keys."""
        additional_schema = merged_schema.get("additionalProperties")
        if isinstance(additional_schema, dict) and additional_schema:
            return {"additionalProperties": self.convert_schema(additional_schema, depth + 1)}
        has_ref_property = "$ref" in as_dict(merged_schema.get("properties"))
        if (
            additional_schema in (True, {})
            or "patternProperties" in merged_schema
            or _has_subtypes(merged_schema)
            or has_ref_property
        ):
            return {"additionalProperties": True}
        return {}


def _merge_subschemas(subschemas: list[Node]) -> Node:
    """Return the keywords of all `subschemas`. A later one overrides; the normalizer would require both."""
    if len(subschemas) == 1:
        return subschemas[0]
    merged_schema: Node = {}
    for subschema in subschemas:
        for keyword, value in subschema.items():
            inherited_value = merged_schema.get(keyword)
            # A subschema may still be a $ref, so it is merged only when it is converted.
            if keyword == "properties" and isinstance(inherited_value, dict):
                value = inherited_value | {
                    name: {"allOf": [inherited_value[name], raw]} if name in inherited_value else raw
                    for name, raw in as_dict(value).items()
                }
            elif keyword == "items" and isinstance(inherited_value, dict):
                value = {"allOf": [inherited_value, value]}
            elif keyword == "required":
                value = as_list(inherited_value) + as_list(value)
            merged_schema[keyword] = value
    return merged_schema


def _has_subtypes(merged_schema: Node) -> bool:
    return "discriminator" in merged_schema and "oneOf" not in merged_schema and "anyOf" not in merged_schema


def _is_null_schema(raw: Node) -> bool:
    return raw.get("type") == "null" or raw.get("enum") == [None]


def _build_union(branches: list[Node]) -> Node:
    unique_branches = [branch for index, branch in enumerate(branches) if branches.index(branch) == index]
    if len(unique_branches) == 1:
        return unique_branches[0]
    return {"anyOf": unique_branches} if unique_branches and {} not in unique_branches else {}


def _mark_nullable(schema: Node) -> Node:
    # With a default, null would be read as an omitted value, but in a request body it clears the field.
    schema = omit_keys(schema, "default")
    accepts_null = schema.keys().isdisjoint({"type", "enum", "anyOf", "$ref"})
    return schema if accepts_null else schema | {"nullable": True}
