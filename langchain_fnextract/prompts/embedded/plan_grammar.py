"""The grammar that constrains the embedded model to valid plans, in llguidance's Lark syntax.

Rules carry a 64-bit parameter. Bits 0 to 3 count the variables assigned so far, so that none is used
before it exists. The higher bits count a plan's lines, or within a call mark the arguments already given.
"""

from collections.abc import Mapping
from typing import Any

from ...local.grammar import build_json_rule, quote_literal
from ...replies import format_value
from ...schema import Schema, to_python_names
from ...schema.markers import OBJECT
from ...schema.nodes import Node, get_branches, get_choices, get_types, resolve_reference

MAX_PROMPT_CHOICES = 20
_MAX_LINE_COUNT = 10
_VARIABLE_BITS = "bit_and(0xf)"
_FIRST_FIELD_BIT, _FIELD_BIT_COUNT = 4, 60

_ASSIGNMENT_CHOICES = " | ".join(
    f'"r{count + 1} = " call::{_VARIABLE_BITS} named::incr([0:4]) %if eq([0:4], {count})'
    for count in range(_MAX_LINE_COUNT)
)
_VARIABLE_CHOICES = " | ".join(f'"r{number}" %if ge([0:4], {number})' for number in range(1, _MAX_LINE_COUNT))
_COMMON_RULES = rf"""
plan: line::0
line::_ : call::{_VARIABLE_BITS} more::incr([4:8]) | {_ASSIGNMENT_CHOICES}
named::_ : more::incr([4:8])
more::_ : "\n" | "\n" line::_ %if lt([4:8], {_MAX_LINE_COUNT})
result::_ : call::_ | source::_ PICK? PICK? PICK?
source::_ : container_call::_ | {_VARIABLE_CHOICES}
any::_ : STRING | NUMBER | "True" | "False" | "None" | "[" "]" | "[" items::_ "]" | dict::_ | result::_
items::_ : any::_ | items::_ ", " any::_
dict::_ : "{{" "}}" | "{{" pairs::_ "}}"
pairs::_ : STRING ": " any::_ | pairs::_ ", " STRING ": " any::_
STRING: /"([^"\\\x00-\x1f]|\\["\\nt])*"/ | /'([^'\\\x00-\x1f]|\\['\\nt])*'/
INTEGER: /-?(0|[1-9][0-9]{{0,29}})/
NUMBER: /-?(0|[1-9][0-9]{{0,29}})(\.[0-9]{{1,30}})?([eE][-+]?[0-9]{{1,2}})?/
PICK: /\.[A-Za-z][A-Za-z0-9_]{{0,40}}/ | /\[-?(0|[1-9][0-9]{{0,3}})\]/ | /\["[^"\\\x00-\x1f]{{1,40}}"\]/
"""
_SCALAR_TERMINALS = {"string": "STRING", "integer": "INTEGER", "number": "NUMBER"}
_CONSTANT_RULES = {"boolean": '"True" | "False"', "null": '"None"'}
_BOUND_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength")
_SUPPORTED_FORMATS = ("date", "uuid")
_MAX_COUNTED_ITEMS = 20
_MAX_LISTED_CHOICES = 10  # otherwise the model may list a long enum's choices until `max_tokens`


def build_plan_rules(tools: Mapping[str, Schema], records: Mapping[str, Node]) -> str:
    """Return the rules for `plan`: a call on each line. Calls may nest, be named r1, r2, ... and be indexed.

    Every line ends in a newline. Otherwise the token that closes a call also decides whether the plan ends.
    """
    builder = _GrammarBuilder(records)
    calls = {name: builder.build_call(name, schema.json_schema) for name, schema in tools.items()}
    # A scalar result allows no attribute access or indexing.
    container_calls = [
        call for name, call in calls.items() if tools[name].return_type not in (str, int, float, bool)
    ]
    # llguidance requires a rule to use its parameter, as this choice does where no tool takes arguments.
    unreachable_choice = "call::_ %if ge([0:4], 15)"
    rules = [
        f"call::_ : {' | '.join([*calls.values(), unreachable_choice])}",
        f"container_call::_ : {' | '.join([*container_calls, unreachable_choice])}",
    ]
    return "\n".join([*rules, *builder.rules, _COMMON_RULES])


class _GrammarBuilder:
    """Each `build_` method returns the right-hand side of a rule, and appends any rules that it refers to."""

    def __init__(self, records: Mapping[str, Node]) -> None:
        self.rules: list[str] = []
        self._records = records
        self._root: Node = {}
        self._rule_names: dict[str, str] = {}

    def build_call(self, name: str, parameters: Node) -> str:
        self._root = parameters
        return self._build_fields(parameters, f"{name}(", ")")

    def _add_rule(self, body: str = "") -> tuple[str, int]:
        """Append a rule whose body can be extended later, and return its name and index."""
        index = len(self.rules)
        self.rules.append(f"v{index}::_ : {body}")
        return f"v{index}", index

    def _build_fields(self, record: Node, opening: str, closing: str) -> str:
        """Allow each field at most once and in any order, and `closing` only after the required ones."""
        properties, required = record.get("properties", {}), record.get("required", ())
        if not properties:
            return quote_literal(opening + closing)
        labels = _list_labels(properties, is_dict=closing == "}")
        keys = sorted(properties, key=lambda key: key not in required)
        field_rule, field_index = self._add_rule()
        rest_rule, rest_index = self._add_rule()
        choices = []
        for index, key in enumerate(keys):
            field = f"{quote_literal(labels[key])} {self._get_value_rule(properties[key])}::{_VARIABLE_BITS}"
            bit = _FIRST_FIELD_BIT + index
            if index < _FIELD_BIT_COUNT:
                choices.append(f"{field} {rest_rule}::set_bit({bit}) %if bit_clear({bit})")
            else:
                choices.append(f"{field} {rest_rule}::_")
        self.rules[field_index] += " | ".join(choices)

        required_count = sum(key in required for key in properties)
        end, next_field = quote_literal(closing), f'", " {field_rule}::_'
        body = f"{quote_literal(opening)} {field_rule}::_"
        if required_count:
            end += f" %if {_build_fields_condition(required_count)}"
        else:
            body += f" | {quote_literal(opening)} {quote_literal(closing)}"
        if len(keys) <= _FIELD_BIT_COUNT:
            next_field += f" %if not({_build_fields_condition(len(keys))})"
        self.rules[rest_index] += f"{end} | {next_field}"
        return body

    def _get_value_rule(self, node: Any) -> str:
        """Return the name of the rule for a schema's values, or for a call's result instead."""
        key = repr((id(self._root), node))
        if key not in self._rule_names:
            self._rule_names[key], index = self._add_rule()  # named first, since a record may be recursive
            choices = [*self._list_choices(resolve_reference(node, self._root)), "result::_"]
            self.rules[index] += " | ".join(choices)
        return self._rule_names[key]

    def _list_choices(self, node: Node) -> list[str]:
        if OBJECT in node:
            return []
        if values := get_choices(node):
            return [quote_literal(literal) for value in values for literal in _list_literals(value)]
        if branches := get_branches(node):
            return [f"{self._get_value_rule(branch)}::_" for branch in branches]
        json_types = get_types(node)
        if not json_types:
            return [self._build_object(node) if "properties" in node else "any::_"]
        return [self._build_typed_value(json_type, node) for json_type in json_types]

    def _build_typed_value(self, json_type: str, node: Node) -> str:
        if json_type == "array":
            return self._build_tuple(node) if "prefixItems" in node else self._build_list(node)
        if json_type == "object":
            return self._build_object(node)
        if json_type in _CONSTANT_RULES:
            return _CONSTANT_RULES[json_type]
        constraints = {key: node[key] for key in _BOUND_KEYWORDS if key in node}
        if node.get("format") in _SUPPORTED_FORMATS:
            constraints["format"] = node["format"]
        if not constraints:
            return _SCALAR_TERMINALS[json_type]
        name = f"limited{len(self.rules)}"
        self.rules.append(f"{name}: {build_json_rule({'type': json_type, **constraints})}")
        return name

    def _build_tuple(self, node: Node) -> str:
        items = ' ", " '.join(f"{self._get_value_rule(item)}::_" for item in node["prefixItems"])
        if len(node["prefixItems"]) > 1:
            return f'"[" {items} "]" | "(" {items} ")"'
        return f'"[" {items} "]"'

    def _build_list(self, node: Node) -> str:
        item = f"{self._get_value_rule(node.get('items') or {})}::_"
        min_count, max_count = min(node.get("minItems", 0), _MAX_COUNTED_ITEMS), node.get("maxItems")
        choice_count = len(resolve_reference(node.get("items"), self._root).get("enum", ()))
        if max_count is None and choice_count > MAX_PROMPT_CHOICES:
            max_count = max(min_count, _MAX_LISTED_CHOICES)
        if max_count is not None and max_count <= _MAX_COUNTED_ITEMS:
            counts = range(min_count, max_count + 1)
            return " | ".join('"[" ' + ' ", " '.join([item] * count) + ' "]"' for count in counts)
        items, index = self._add_rule(' ", " '.join([item] * max(min_count, 1)))
        self.rules[index] += f' | {items}::_ ", " {item}'
        body = f'"[" {items}::_ "]" | "(" {items}::_ ", " {item} ")"'
        return body if min_count else f'{body} | "[" "]"'

    def _build_object(self, node: Node) -> str:
        """Allow a dict, and a constructor call for each class that has the same fields."""
        if not node.get("properties"):
            return self._build_dict(node.get("additionalProperties"))
        choices = [self._build_fields(node, "{", "}")]
        for class_name, record in self._records.items():
            if record["properties"] == node["properties"]:
                choices.append(self._build_fields(node, f"{class_name}(", ")"))
        return " | ".join(choices)

    def _build_dict(self, value_node: Any) -> str:
        if not isinstance(value_node, dict):
            return "dict::_"
        pair = f'STRING ": " {self._get_value_rule(value_node)}::_'
        pairs, index = self._add_rule(pair)
        self.rules[index] += f' | {pairs}::_ ", " {pair}'
        return f'"{{" "}}" | "{{" {pairs}::_ "}}"'


def _list_labels(properties: Node, *, is_dict: bool) -> dict[str, str]:
    """Return the text that precedes each field's value, as a dict key or as a keyword."""
    if is_dict:
        return {key: f"{format_value(key)}: " for key in properties}
    return {key: f"{name}=" for key, name in zip(properties, to_python_names(properties), strict=True)}


def _build_fields_condition(count: int) -> str:
    """Return the condition that the first `count` fields have been written."""
    return f"is_ones([{_FIRST_FIELD_BIT}:{_FIRST_FIELD_BIT + min(count, _FIELD_BIT_COUNT)}])"


def _list_literals(value: Any) -> list[str]:
    """Return an enum value in double quotes, and as the signature's `Literal[...]` spells it."""
    literals = [format_value(value)]
    if isinstance(value, str) and value.isprintable() and repr(value) not in literals:
        literals.append(repr(value))
    return literals
