"""Lookup of the subschema that describes a value: its union variant, or the node at a path."""

from collections.abc import Iterator
from typing import Any

from .compiled import CompiledSchema, fold_name, get_json_type, get_qualified_name
from .issues import Path
from .nodes import Node, omit_keys

_MAX_CACHE_SIZE = 64
# Keyed by the id of a JSON Schema. Each entry references its schema, so the id is never reused.
_compiled_schemas: dict[int, CompiledSchema] = {}

_OMITTED_FIELD_COST = 1
_COERCION_COST = 100
_WRONG_KEY_COST = 1_000
_WRONG_TAG_COST = 100_000
_WRONG_TYPE_COST = 10_000_000
# Variants differ near their root, and each further level multiplies the work in a recursive union.
_MAX_DEPTH = 4
_MAX_COMPARED_ITEMS = 8


def get_node(json_schema: Node, path: Path, value: Any = None) -> Node:
    """Return the subschema at `path`, with references resolved and a null branch dropped, or `{}`.

    `value` is the root JSON value. If it is given, a union resolves to the variant that the value matches.
    """
    schema = _get_compiled_schema(json_schema)
    for segment in path:
        for variant in schema.variants if value is None else [select_variant(schema, value)]:
            if child := variant.get_child(segment):
                schema = child
                break
        else:
            return {}
        try:
            value = value[int(segment) if isinstance(value, list) else segment]
        except (LookupError, TypeError, ValueError):
            value = None
    return _narrow_node(schema, value)


def _narrow_node(schema: CompiledSchema, value: Any) -> Node:
    """Return the node of the variant that `value` matches, with the union's own keywords."""
    variant = schema.non_null if value is None else select_variant(schema, value)
    node = dict(variant.node)
    if variant is not schema:
        node |= omit_keys(schema.node, "anyOf", "oneOf", "type")
    if isinstance(node.get("type"), list) and variant.json_type not in ("union", "any"):
        node["type"] = variant.json_type
    return node


def _get_compiled_schema(json_schema: Node) -> CompiledSchema:
    """Return `json_schema` compiled, from a cache because callers look up every leaf of a result."""
    schema = _compiled_schemas.get(id(json_schema))
    if schema is None:
        if len(_compiled_schemas) >= _MAX_CACHE_SIZE:
            _compiled_schemas.clear()
        schema = _compiled_schemas[id(json_schema)] = CompiledSchema(json_schema, json_schema)
    return schema


def find_free_keys(schema: CompiledSchema, value: Any, path: Path = ()) -> Iterator[Path]:
    """Yield the path of each key that is neither a declared field nor an enum value."""
    schema = select_variant(schema, value)
    if type(value) is list:
        for index, item in enumerate(value):
            if type(item) in (dict, list):
                yield from find_free_keys(schema.get_item(index), item, (*path, index))
    elif type(value) is dict:
        for key, item in value.items():
            field = schema.fields.get(key) or schema.extra_field
            if field is None:  # Added by serialization, such as a computed field.
                continue
            if key not in schema.fields and not schema.has_enumerated_keys:
                yield (*path, key)
            if type(item) in (dict, list):
                yield from find_free_keys(field, item, (*path, key))


def select_variant(schema: CompiledSchema, value: Any) -> CompiledSchema:
    """Return the first variant with the lowest mismatch cost, or `schema` if it is not a union."""
    if len(schema.branches) < 2:
        return schema.non_null
    costs = [_compute_cost(branch, value, 0) for branch in schema.branches]
    return schema.branches[costs.index(min(costs))]


def _compute_cost(schema: CompiledSchema, value: Any, depth: int) -> int:
    """Return the cost of the mismatches between `value` and `schema`, which is 0 for an exact match."""
    if type(value) in schema.passthrough_types:
        return 0
    if schema.branches:
        return min(_compute_cost(branch, value, depth) for branch in schema.branches)
    if schema.json_type == "any":
        return _COERCION_COST - 1
    json_type = get_json_type(value)
    if not json_type and schema.class_name:
        names = list(map(get_qualified_name, type(value).__mro__))
        return names.index(schema.class_name) if schema.class_name in names else _WRONG_TYPE_COST
    if schema.choices is not None:
        return _compute_enum_cost(schema, value, json_type)
    return _compute_type_cost(schema, value, json_type, depth)


def _compute_type_cost(schema: CompiledSchema, value: Any, json_type: str, depth: int) -> int:
    """Return the cost of a wrong `json_type`, or else that of the mismatches inside a container."""
    if json_type != schema.json_type and (json_type, schema.json_type) != ("integer", "number"):
        return _COERCION_COST if depth else _WRONG_TYPE_COST
    if depth == _MAX_DEPTH:
        return 0
    if json_type == "array":
        items = enumerate(value[:_MAX_COMPARED_ITEMS])
        return sum(_compute_cost(schema.get_item(index), item, depth + 1) for index, item in items)
    return _compute_object_cost(schema, value, depth) if json_type == "object" else 0


def _compute_enum_cost(schema: CompiledSchema, value: Any, json_type: str) -> int:
    if json_type and value in (schema.choices or ()):
        return 0
    is_coercible = json_type == "string" and fold_name(value) in schema.folded_choices
    return _COERCION_COST if is_coercible else _WRONG_TAG_COST


def _compute_object_cost(schema: CompiledSchema, value: dict[Any, Any], depth: int) -> int:
    cost = 0
    if schema.aliases:
        value = schema.rename_aliases(value)
    for key in schema.required - value.keys():
        cost += _OMITTED_FIELD_COST if key in schema.fillable_keys else _WRONG_KEY_COST
    for key, item in value.items():
        if field := schema.fields.get(key):
            cost += _compute_cost(field, item, depth + 1)
        elif schema.extra_field:
            cost += _OMITTED_FIELD_COST + _compute_cost(schema.extra_field, item, depth + 1)
        else:
            cost += _COERCION_COST if item is None else _WRONG_KEY_COST
    return min(cost, _WRONG_TYPE_COST - 1)
