"""Any draft of JSON Schema, or informal notation for one -> draft 2020-12 with references inlined."""

from typing import Any, NamedTuple
from urllib.parse import unquote

from ..errors import SchemaError, truncate_repr
from .draft_migration import migrate_node
from .issues import Path, format_pointer
from .markers import CITED, IDENTITY, VERBATIM
from .names import to_tool_names
from .nodes import Node, get_branches, get_definition_name, map_children, omit_keys

MAX_DEPTH = 64
# A larger definition is inlined only once, or shared definitions could grow exponentially.
_MAX_REPEATED_NODE_COUNT = 500
_ANNOTATION_PREFIXES = ("title", "description", "default", "examples", "example", "deprecated", "x-")


def normalize_schema(document: Node, name: str) -> Node:
    """Return `document` in draft 2020-12, with `$defs` only for recursive or large repeated definitions.

    `name` identifies the schema in errors, and names the definition of a recursive root.
    """
    inliner = _Inliner(document, name)
    root = inliner.inline_reference("#", ())
    if not inliner.definitions:
        return root
    _reject_empty_cycles(inliner.definitions, name)
    if "$ref" in root:
        root = _merge_nodes(inliner.definitions[get_definition_name(root)], omit_keys(root, "$ref"))
    return {**root, "$defs": inliner.definitions}


class _Expansion(NamedTuple):
    node: Node
    node_count: int
    height: int


class _Inliner:
    def __init__(self, document: Node, name: str) -> None:
        self.definitions: dict[str, Node] = {}
        self._document = document
        self._name = name
        self._definition_names: dict[str, str] = {}  # For each reference that is not inlined.
        self._active_refs: set[str] = set()
        self._expansions: dict[str, _Expansion] = {}
        self._node_count = self._depth = self._max_depth = 0

    def _normalize_node(self, raw_node: Node, path: Path) -> Node:
        self._depth += 1
        self._node_count += 1
        self._record_depth(self._depth, path)
        node = map_children(migrate_node(raw_node), self._normalize_node, path)
        if "$ref" in node:
            target = self.inline_reference(node.pop("$ref"), path)
            node = _merge_nodes(target, omit_keys(node, "title") if "title" in target else node)
        subschemas = node.get("allOf")
        if isinstance(subschemas, list) and all(isinstance(subschema, dict) for subschema in subschemas):
            node = self._flatten_all_of(omit_keys(node, "allOf"), subschemas)
        self._depth -= 1
        return _propagate_markers(node)

    def inline_reference(self, ref: Any, path: Path) -> Node:
        """Return the normalized target of `ref`, or a `$ref` to it if it is recursive or too large."""
        target = self._resolve_target(ref, path)
        if ref in self._active_refs or ref in self._definition_names:
            return self._build_reference(ref)
        if ref in self._expansions:
            node, node_count, height = self._expansions[ref]
            if node_count <= _MAX_REPEATED_NODE_COUNT:
                self._node_count += node_count
                self._record_depth(self._depth + height, path)
                return node
        else:
            node = self._expand_target(ref, target)
            if ref not in self._definition_names:
                return node
        reference = self._build_reference(ref)
        self.definitions[self._definition_names[ref]] = node
        return reference

    def _expand_target(self, ref: str, target: Node) -> Node:
        """Normalize `target`, and cache the result with its node count and height."""
        path = split_reference(ref)
        initial_count, outer_max_depth = self._node_count, self._max_depth
        self._max_depth = self._depth
        self._active_refs.add(ref)
        node = self._normalize_node(target, path)
        self._active_refs.remove(ref)
        if "properties" in node and path:
            node = {"title": str(path[-1]), **node}
        self._expansions[ref] = _Expansion(
            node, self._node_count - initial_count, self._max_depth - self._depth
        )
        self._max_depth = max(outer_max_depth, self._max_depth)
        return node

    def _build_reference(self, ref: str) -> Node:
        if ref not in self._definition_names:
            path = split_reference(ref)
            name = str(path[-1]) if path else self._name
            self._definition_names[ref] = to_tool_names([*self._definition_names.values(), name])[-1]
        return {"$ref": f"#/$defs/{self._definition_names[ref]}"}

    def _resolve_target(self, ref: Any, path: Path) -> Node:
        prefix = f"Schema {self._name!r} has a $ref at {format_pointer(path) or 'its root'}"
        if not isinstance(ref, str) or not ref.startswith("#"):
            raise SchemaError(
                f"{prefix} to another document, {truncate_repr(ref)}, and these are never fetched. "
                "Copy the definition into $defs."
            )
        try:
            target = _find_target(self._document, ref)
        except (LookupError, TypeError, ValueError, AttributeError):
            target = None
        if isinstance(target, bool):
            return {} if target else {"not": {}}
        if not isinstance(target, dict):
            raise SchemaError(
                f"{prefix} to {truncate_repr(ref)}, where there is no schema. "
                "Add the definition or correct the $ref."
            )
        return target

    def _flatten_all_of(self, node: Node, subschemas: list[Node]) -> Node:
        result: Node = {}
        for subschema in subschemas:
            if "$ref" in subschema and (len(subschemas) > 1 or "properties" in node):
                definition = self.definitions.get(get_definition_name(subschema))
                if definition is None:  # It is still being expanded.
                    subschema = {"allOf": [subschema]}
                else:
                    subschema = _merge_nodes(definition, omit_keys(subschema, "$ref"))
            result = _merge_nodes(result, subschema)
        return _merge_nodes(result, node)

    def _record_depth(self, depth: int, path: Path) -> None:
        self._max_depth = max(self._max_depth, depth)
        if depth > MAX_DEPTH:
            raise SchemaError(
                f"Schema {self._name!r} nests more than {MAX_DEPTH} levels deep, "
                f"at {truncate_repr(format_pointer(path))}. "
                "Reduce its nesting, or write the repetition as a recursive $ref."
            )


def split_reference(ref: str) -> Path:
    """Return the unescaped segments of the JSON pointer in a `$ref`."""
    return tuple(unquote(segment).replace("~1", "/").replace("~0", "~") for segment in ref.split("/")[1:])


def _find_target(document: Node, ref: str) -> Any:
    """Return the value in `document` at a JSON pointer or an anchor."""
    if ref != "#" and not ref.startswith("#/"):
        for node in {**document.get("definitions", {}), **document.get("$defs", {})}.values():
            if isinstance(node, dict) and ref in (f"#{node.get('$anchor')}", node.get("$id"), node.get("id")):
                return node
        return None
    return follow_reference(document, ref)


def follow_reference(document: Any, ref: str) -> Any:
    """Return the value in `document` at the JSON pointer in a `$ref`."""
    target = document
    for segment in split_reference(ref):
        # Besides an index, an int can be a status code from a YAML 1.1 parser.
        target = target[segment if isinstance(target, dict) and segment in target else int(segment)]
    return target


def _merge_nodes(base: Node, override: Node) -> Node:
    """Return a node with the constraints of both. Conflicting constraints of `base` move to `allOf`."""
    result = dict(base)
    for key, value in override.items():
        base_value = result.get(key)
        if key not in result or key.startswith(_ANNOTATION_PREFIXES) or base_value is value:
            result[key] = value
        elif key == "properties" and isinstance(base_value, dict) and isinstance(value, dict):
            result[key] = _merge_properties(base_value, value)
        elif key in ("required", "allOf") and isinstance(base_value, list) and isinstance(value, list):
            result[key] = base_value + [item for item in value if item not in base_value]
        elif base_value != value:
            result[key] = value
            result["allOf"] = [*result.get("allOf", ()), {key: base_value}]
    return result


def _merge_properties(base: Node, override: Node) -> Node:
    result = base | override
    for name, field in override.items():
        if isinstance(field, dict) and isinstance(base.get(name), dict):
            result[name] = _merge_nodes(base[name], field)
    return result


def _propagate_markers(node: Node) -> Node:
    """Copy markers from `X` up to `X | None`, and `Verbatim` and `Cited` down to a container's items."""
    branches = get_branches(node)
    if isinstance(branches, list):
        variants = [
            branch for branch in branches if isinstance(branch, dict) and branch.get("type") != "null"
        ]
        if len(variants) == 1:
            node = {key: True for key in (VERBATIM, IDENTITY, CITED) if variants[0].get(key)} | node
    for keyword in (VERBATIM, CITED):
        if node.get(keyword):
            node = _mark_items(node, keyword)
    return node


def _mark_items(node: Node, keyword: str) -> Node:
    def mark_child(child: Node, path: Path) -> Node:
        inherits_marker = path[0] in ("items", "prefixItems", "anyOf", "oneOf", "additionalProperties")
        return _mark_items(child, keyword) if inherits_marker and child.get("type") != "null" else child

    return {**map_children(node, mark_child), keyword: True}


def _reject_empty_cycles(definitions: dict[str, Node], schema_name: str) -> None:
    """Raise `SchemaError` for a definition that refers to itself with no object or array in between."""
    checked_names: set[str] = set()

    def visit_node(node: Any, parent_names: tuple[str, ...]) -> None:
        if not isinstance(node, dict):
            return
        if "$ref" in node and (name := get_definition_name(node)) not in checked_names:
            if name in parent_names:
                raise SchemaError(
                    f"Schema {schema_name!r} defines {name!r} as itself. "
                    "Put the $ref inside a property or items."
                )
            visit_node(definitions[name], (*parent_names, name))
            checked_names.add(name)
        branches = get_branches(node)
        for branch in branches if isinstance(branches, list) else ():
            visit_node(branch, parent_names)

    for name in definitions:
        visit_node({"$ref": name}, ())
