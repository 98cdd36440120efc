"""Building a partial result from the valid subtrees of a value."""

from typing import Any

from .compiled import CompiledSchema
from .core_schemas import CoreNode
from .issues import ValidationIssue
from .lookup import select_variant

_VALIDATOR_TYPES = ("function-before", "function-after", "function-wrap")


def drop_invalid_fields(value: Any, issues: list[ValidationIssue], depth: int = 0) -> Any:
    """Return `value` without the fields that have `issues`. A list item with any issue is dropped."""
    issues_by_segment: dict[str | int, list[ValidationIssue]] = {}
    for issue in issues:
        if len(issue.path) > depth:
            issues_by_segment.setdefault(issue.path[depth], []).append(issue)
    if not issues_by_segment or not isinstance(value, list | dict):
        return value
    if isinstance(value, list):
        return [item for index, item in enumerate(value) if index not in issues_by_segment]
    return {
        key: drop_invalid_fields(item, issues_by_segment.get(key, []), depth + 1)
        for key, item in value.items()
        if all(len(issue.path) > depth + 1 for issue in issues_by_segment.get(key, ()))
    }


def fill_missing(schema: CompiledSchema, value: Any) -> Any:
    """Return `value` with None, or an empty list, for each missing required field."""
    schema = select_variant(schema, value)
    if schema.json_type != "object" or not isinstance(value, dict):
        return value
    record = {}
    for key, field in schema.fields.items():
        if key in value:
            record[key] = fill_missing(field, value[key])
        elif key in schema.required:
            record[key] = [] if field.json_type == "array" else None
    return record | {key: item for key, item in value.items() if key not in record}


class LenientSchemaBuilder:
    """Builds a core schema in which invalid fields become None or empty, and lists drop invalid items.

    Model validators are removed, because they expect a complete record.
    """

    def __init__(self, schema: CoreNode, *, keep_post_init: bool) -> None:
        self._definitions = {node["ref"]: node for node in schema.get("definitions", ())}
        self._removed_keys = {"ref", "custom_init"} if keep_post_init else {"ref", "custom_init", "post_init"}

    def relax_node(self, node: CoreNode, parent_refs: tuple[str, ...] = ()) -> CoreNode:
        node_type = node["type"]
        if node_type == "definition-ref" and node["schema_ref"] not in parent_refs:
            return self.relax_node(self._definitions[node["schema_ref"]], (*parent_refs, node["schema_ref"]))
        if node_type in _VALIDATOR_TYPES and _get_inner_type(node) in ("model", "dataclass", "typed-dict"):
            return self.relax_node(node["schema"], parent_refs)
        node = {key: item for key, item in node.items() if key not in self._removed_keys}
        return self._relax_children(node, parent_refs)

    def _relax_children(self, node: CoreNode, parent_refs: tuple[str, ...]) -> CoreNode:
        if node["type"] == "list":
            node.pop("min_length", None)
            node.pop("max_length", None)
            item_node = node.get("items_schema", {"type": "any"})
            node["items_schema"] = {"type": "default", "schema": item_node, "on_error": "omit"}
        elif isinstance(fields := node.get("fields"), dict):
            node["fields"] = {name: self._relax_field(field, parent_refs) for name, field in fields.items()}
        elif node["type"] == "dataclass-args":
            node["fields"] = [self._relax_field(field, parent_refs) for field in node["fields"]]
        elif node["type"] in ("definitions", "model", "dataclass", "nullable", "default", *_VALIDATOR_TYPES):
            node["schema"] = self.relax_node(node["schema"], parent_refs)
        return node

    def _relax_field(self, field: CoreNode, parent_refs: tuple[str, ...]) -> CoreNode:
        node = self.relax_node(field["schema"], parent_refs)
        factory = list if _get_inner_type(node) == "list" else lambda: None
        fallback = {"type": "default", "on_error": "default", "default_factory": factory}
        if node["type"] == "default":
            # An omitted field gets its declared default, but an invalid value must not.
            node = {**node, "schema": {**fallback, "schema": node["schema"]}}
        elif field.get("required") is False:
            # The outer node hides the fallback, so that an omitted optional key stays omitted.
            node = {"type": "nullable", "schema": {**fallback, "schema": node}}
        else:
            node = {**fallback, "schema": node}
        field = {**field, "schema": node}
        return {**field, "required": False} if "required" in field else field


def _get_inner_type(node: CoreNode) -> Any:
    """Return the type of the first node below any validators and defaults."""
    while node["type"] in (*_VALIDATOR_TYPES, "default"):
        node = node["schema"]
    return node["type"]
