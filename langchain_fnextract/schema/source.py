"""Rendering of schemas as Python signatures and dataclasses, for prompts."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from inspect import formatannotation
from typing import Any, NamedTuple, get_args

from ..errors import SchemaError
from .base import Schema
from .convert import as_schema, is_record_type
from .markers import OBJECT
from .names import to_python_names
from .nodes import (
    Node,
    get_branches,
    get_choices,
    get_definition_name,
    get_types,
    is_nullable,
    resolve_reference,
)

_PYTHON_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_FORMAT_HINTS = {"date": "YYYY-MM-DD", "date-time": "YYYY-MM-DDTHH:MM:SS", "time": "HH:MM:SS"}
_BOUND_OPERATORS = {"minimum": ">=", "maximum": "<=", "exclusiveMinimum": ">", "exclusiveMaximum": "<"}


@dataclass
class PythonSource:
    """Rendered definitions. Fields have the order of `properties` and the names from `to_python_names`."""

    classes: list[str] = field(default_factory=list)
    functions: dict[str, str] = field(default_factory=dict)
    records: dict[str, Node] = field(default_factory=dict)


def render_python_source(schemas: Mapping[str, Schema]) -> PythonSource:
    """Return a `def` for each schema, named by its key, and a dataclass for each nested record."""
    renderer = _Renderer(list(schemas))
    for name, schema in schemas.items():
        renderer.source.functions[name] = renderer.render_function(name, schema)
    return renderer.source


class _RenderedField(NamedTuple):
    name: str
    declaration: str
    comment: str
    has_default: bool


class _Renderer:
    def __init__(self, function_names: list[str]) -> None:
        self.source = PythonSource()
        self._used_names = [*function_names, "Any", "Literal"]
        self._class_names: dict[str, str] = {}  # Keyed by a record's title and fields.
        self._root: Node = {}
        self._active_refs: set[str] = set()

    def render_function(self, name: str, schema: Schema) -> str:
        self._root = schema.json_schema
        fields = self._render_fields(self._root)
        parameters = self._render_parameters(fields)
        lines = schema.description.splitlines()
        if entries := [f"    {field.name}: {field.comment}" for field in fields if field.comment]:
            lines += ["", "Args:", *entries]
        header = f"def {name}({parameters}){self._render_return_type(schema.return_type)}:"
        return f"{header}\n{_render_docstring(lines) or '    ...'}"

    def _render_parameters(self, fields: list[_RenderedField]) -> str:
        parameters = [field.declaration for field in fields]
        has_defaults = [field.has_default for field in fields]
        if has_defaults != sorted(has_defaults):  # Python allows this order only for keyword-only parameters.
            parameters.insert(has_defaults.index(True), "*")
        if self._root.get("additionalProperties", "properties" not in self._root):
            parameters.append("**" + to_python_names([*(field.name for field in fields), "kwargs"])[-1])
        return ", ".join(parameters)

    def _render_return_type(self, hint: Any) -> str:
        """Return the `->` clause, which tells the model which calls it can nest and which fields exist."""
        if hint is None:
            return ""
        if hint is type(None):
            return " -> None"
        annotation = hint if isinstance(hint, str) else formatannotation(hint)
        annotation = re.sub(r"(?:[A-Za-z_]\w*\.|<locals>\.)+(?=[A-Za-z_])", "", annotation)
        for cls in _find_record_types(hint):
            with suppress(SchemaError):  # A result need not be expressible as JSON.
                self._root = as_schema(cls).json_schema
                if self._root.get("properties"):
                    name = self._declare_class(self._root, cls.__name__)
                    annotation = re.sub(rf"\b{re.escape(cls.__name__)}\b", name, annotation)
        return f" -> {annotation}"

    def _render_fields(self, record: Node) -> list[_RenderedField]:
        properties = record.get("properties", {})
        fields = []
        for name, (key, node) in zip(to_python_names(properties), properties.items(), strict=True):
            # The description goes in the field's comment, as it may not apply to other uses of the class.
            type_node = {**node, "description": ""} if isinstance(node, dict) else node
            declaration = f"{name}: {self._render_type(type_node, key)}"
            has_default = key not in record.get("required", ())
            if has_default:
                declaration += f" = {self._render_default(node)}"
            fields.append(_RenderedField(name, declaration, _render_comment(node), has_default))
        return fields

    def _render_default(self, node: Any) -> str:
        if isinstance(node, dict) and "default" in node:
            return repr(node["default"])
        return "None" if is_nullable(node, self._root) else "..."

    def _render_type(self, node: Any, key: str) -> str:
        """Return the annotation for `node`. `key` names the class of a record that has no title."""
        if not isinstance(node, dict):
            return "Any"
        if "$ref" in node:
            return self._render_reference(node, key)
        if OBJECT in node:
            return str(node[OBJECT])
        if choices := get_choices(node):
            return f"Literal[{', '.join(map(repr, choices))}]"
        if branches := get_branches(node):
            return " | ".join(dict.fromkeys(self._render_type(branch, key) for branch in branches))
        json_types = get_types(node) or ["object" if "properties" in node else "any"]
        return " | ".join(self._render_json_type(json_type, node, key) for json_type in json_types)

    def _render_reference(self, node: Node, key: str) -> str:
        ref = node["$ref"]
        target = resolve_reference({"$ref": ref}, self._root)
        if target.get("properties"):
            key = get_definition_name(node)
            if "array" not in get_types(target):  # Recursion through a field ends at the class name.
                return self._render_type(target, key)
        if ref in self._active_refs:
            return "Any"
        self._active_refs.add(ref)
        annotation = self._render_type(target, key)
        self._active_refs.remove(ref)
        return annotation

    def _render_json_type(self, json_type: str, node: Node, key: str) -> str:
        if json_type == "array":
            if "prefixItems" in node:
                return f"tuple[{', '.join(self._render_type(item, key) for item in node['prefixItems'])}]"
            return f"list[{self._render_type(node['items'], key)}]" if node.get("items") else "list"
        if json_type != "object":
            return _PYTHON_TYPES.get(json_type, "Any")
        if node.get("properties"):
            return self._declare_class(node, key)
        value_node = node.get("additionalProperties")
        if value_node and isinstance(value_node, dict):
            return f"dict[str, {self._render_type(value_node, key)}]"
        return "dict"

    def _declare_class(self, node: Node, key: str) -> str:
        """Add a dataclass for `node` to the source unless an equal one exists, and return its name."""
        title = str(node.get("title") or key)
        cache_key = repr((title, node["properties"], node.get("required")))
        if cache_key in self._class_names:
            return self._class_names[cache_key]
        name = re.sub(r"(?:^|[\W_]+)(\w)", lambda match: match[1].upper(), title)
        name = self._class_names[cache_key] = to_python_names([*self._used_names, name])[-1]
        self._used_names.append(name)
        definitions = {"$defs": self._root["$defs"]} if "$defs" in self._root else {}
        self.source.records[name] = {**node, "type": "object", **definitions}
        lines = ["@dataclass", f"class {name}:"]
        if docstring := _render_docstring(str(node.get("description", "")).splitlines()):
            lines.append(docstring)
        for _, declaration, comment, _ in self._render_fields(node):
            lines.append(f"    {declaration}  # {comment}" if comment else f"    {declaration}")
        self.source.classes.append("\n".join(lines))
        return name


def _render_comment(node: Any) -> str:
    """Return a field's description, and the constraints that its annotation doesn't show."""
    if not isinstance(node, dict):
        return ""
    nodes = [child for child in (node, *get_branches(node), node.get("items")) if isinstance(child, dict)]
    constraints = " ".join(", ".join(_list_constraints(nodes)).split())
    description = " ".join(str(node.get("description", "")).split())
    return f"{description} ({constraints})" if description and constraints else description or constraints


def _list_constraints(nodes: list[Node]) -> list[str]:
    formats, bounds, patterns = [], [], []
    for node in nodes:
        if node.get("format") in _FORMAT_HINTS:
            formats.append(_FORMAT_HINTS[node["format"]])
        bounds += [f"{operator} {node[key]}" for key, operator in _BOUND_OPERATORS.items() if key in node]
        if "pattern" in node:
            patterns.append(f"matches {node['pattern']}")
    return formats + bounds + patterns


def _render_docstring(lines: list[str]) -> str:
    text = "\n".join(f"    {line}".rstrip() for line in lines).strip()
    text = text.replace("\\", "\\\\").replace('"""', "'''")
    if not text:
        return ""
    return f'    """{text}\n    """' if "\n" in text or text.endswith('"') else f'    """{text}"""'


def _find_record_types(hint: Any) -> list[type]:
    if is_record_type(hint):
        return [hint]
    return [cls for argument in get_args(hint) for cls in _find_record_types(argument)]
