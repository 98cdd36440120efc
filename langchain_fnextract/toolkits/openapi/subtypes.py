"""The fields that subtypes add to a schema that has a `discriminator` and no `oneOf`."""

from collections.abc import Callable
from typing import Any

from ...errors import truncate_repr
from .keywords import shorten_text
from .spec import Node, Spec, as_bool, as_dict

MergeSchema = Callable[[Any], Node]


def build_subtype_schema(spec: Spec, base: Node, discriminator: Any, merge_schema: MergeSchema) -> Node:
    """Return a schema that adds the fields of the subtypes of `base` to it, as optional properties.

    `merge_schema` returns a schema's keywords, including the inherited ones.
    """
    tag_name = str(as_dict(discriminator).get("propertyName") or discriminator)
    subtypes = _find_subtypes(spec, base, as_dict(as_dict(discriminator).get("mapping")))
    inherited_properties = as_dict(merge_schema(base).get("properties"))
    variants_by_name = _collect_variants(subtypes, inherited_properties, tag_name, merge_schema)

    def describe_field(raw: Any, note: str) -> Node:
        return {"description": f"{note} {shorten_text(merge_schema(raw).get('description'))}"}

    properties: Node = {}
    for name, variants in variants_by_name.items():
        branches = [
            {"allOf": [raw], **describe_field(raw, f"For {tag_name} {_join_tags(tags)}.")}
            for raw, tags in variants
            if not as_bool(merge_schema(raw).get("readOnly"))
        ]
        if name in inherited_properties:
            branches.append({"description": ""})  # The base type's own definition stays valid.
        if branches:
            properties[name] = branches[0] if len(branches) == 1 else {"anyOf": branches}
    if subtypes and "enum" not in merge_schema(inherited_properties.get(tag_name)):
        properties[tag_name] = describe_field(
            inherited_properties.get(tag_name), f"Such as {_join_tags(list(subtypes))}."
        )
    return {"properties": properties} if properties else {}


def _collect_variants(
    subtypes: dict[str, Node], inherited_properties: Node, tag_name: str, merge_schema: MergeSchema
) -> dict[str, list[tuple[Any, list[str]]]]:
    """Return the schemas of each property that a subtype adds or changes, each with its subtypes' tags."""
    variants_by_name: dict[str, list[tuple[Any, list[str]]]] = {}
    for tag, subtype in subtypes.items():
        for name, raw in as_dict(merge_schema(subtype).get("properties")).items():
            if name != tag_name and raw != inherited_properties.get(name):
                _add_variant(variants_by_name.setdefault(name, []), raw, tag)
    return variants_by_name


def _find_subtypes(spec: Spec, base: Node, mapping: Node) -> Node:
    """Return the subtypes of `base` by discriminator value, which is a schema's name unless it is mapped."""
    derived_schemas = spec.get_derived_schemas(base)
    subtypes: Node = {}
    for tag, target in mapping.items():
        schema = spec.find_schema(str(target))
        # An inherited mapping also lists the siblings of `base`.
        if schema and (
            "discriminator" in base
            or any(schema is other_schema for other_schema in derived_schemas.values())
        ):
            subtypes[str(tag)] = schema
    mapped_ids = set(map(id, subtypes.values()))
    return {
        name: schema for name, schema in derived_schemas.items() if id(schema) not in mapped_ids
    } | subtypes


def _add_variant(variants: list[tuple[Any, list[str]]], raw: Any, tag: str) -> None:
    for other_schema, tags in variants:
        if other_schema == raw:
            tags.append(tag)
            return
    variants.append((raw, [tag]))


def _join_tags(tags: list[str]) -> str:
    return " or ".join(map(truncate_repr, tags))
