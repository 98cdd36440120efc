"""Pydantic's JSON Schema for a type, with the markers that the rest of this package needs."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from .compiled import get_qualified_name
from .core_schemas import find_fields_node, get_fields
from .docstrings import get_annotated_description, get_class_docstring, get_field_hints, parse_docstring
from .markers import ALIASES, ATTRIBUTES, CLASS, DECIMAL, DEFAULTED, EXACT, OBJECT, PREPROCESSED
from .nodes import Node

_BOUND_KEYWORDS = {
    "ge": "minimum",
    "le": "maximum",
    "gt": "exclusiveMinimum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}


class JsonSchemaGenerator(GenerateJsonSchema):
    """Keeps the declared key order, omits field titles, and adds markers."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def sort(self, value: Node, parent_key: str | None = None) -> Node:
        return value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_present(self, field: Any) -> bool:
        return field.get("init") is not False and super().field_is_present(field)

    def decimal_schema(self, schema: Any) -> Node:
        bounds = {keyword: float(schema[key]) for key, keyword in _BOUND_KEYWORDS.items() if key in schema}
        return {"type": "number", **bounds, DECIMAL: True, EXACT: True}

    def default_schema(self, schema: Any) -> Node:
        return {**super().default_schema(schema), DEFAULTED: True}

    def function_before_schema(self, schema: Any) -> Node:
        return _mark_preprocessed(super().function_before_schema(schema))

    def function_wrap_schema(self, schema: Any) -> Node:
        return _mark_preprocessed(super().function_wrap_schema(schema))

    def is_instance_schema(self, schema: Any) -> Node:
        return {OBJECT: getattr(schema["cls"], "__name__", "Python object")}

    def callable_schema(self, schema: Any) -> Node:
        return {OBJECT: "Callable"}

    def model_schema(self, schema: Any) -> Node:
        return _annotate_class(super().model_schema(schema), schema)

    def dataclass_schema(self, schema: Any) -> Node:
        return _annotate_class(super().dataclass_schema(schema), schema)

    def typed_dict_schema(self, schema: Any) -> Node:
        return _annotate_class(super().typed_dict_schema(schema), schema)


def _annotate_class(node: Node, schema: Any) -> Node:
    """Add the descriptions, attribute names and qualified name of the class in `schema` to `node`."""
    cls = schema.get("cls")
    if cls is None or "properties" not in node or schema.get("root_model"):
        return node
    description, field_descriptions = parse_docstring(get_class_docstring(cls))
    if field_descriptions:
        node["description"] = description
    if not node.get("description"):
        node.pop("description", None)
    node |= _build_name_markers(schema, node["properties"])
    hints = get_field_hints(cls)
    for key, name in node[ATTRIBUTES].items():
        if field_description := get_annotated_description(hints.get(name)) or field_descriptions.get(name):
            node["properties"][key].setdefault("description", field_description)
    if schema["type"] != "typed-dict":
        node[CLASS] = get_qualified_name(cls)
    return node


def _build_name_markers(schema: Any, properties: Node) -> Node:
    """Return the Python name of each key in `properties`, and the key for each accepted alias."""
    fields = get_fields(find_fields_node(schema))
    attribute_names = {}
    for name, field in fields.items():
        key = field["validation_alias"] if field.get("validation_alias") in properties else name
        if key in properties:
            attribute_names[key] = name
    config = schema.get("config", {})
    accepts_names = config.get("validate_by_name") or config.get("populate_by_name")
    aliases = {}
    for key, name in attribute_names.items():
        choices = fields[name].get("metadata", {}).get(ALIASES, [])
        for alias in [*choices, name] if accepts_names else choices:
            if alias not in attribute_names:
                aliases[alias] = key
    return {ATTRIBUTES: attribute_names, ALIASES: aliases}


def _mark_preprocessed(node: Node) -> Node:
    return node if "$ref" in node else {**node, PREPROCESSED: True}
