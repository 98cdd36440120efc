"""The JSON reply that the embedded model is asked for: its description, its examples and its grammar."""

import json
import re
from collections.abc import Collection
from itertools import filterfalse
from typing import Any

from ...local.grammar import build_json_rule, quote_literal
from ...records.spans import get_extent
from ...schema import Path
from ...schema.dialects import to_provider_schema
from ...schema.markers import VERBATIM
from ...schema.nodes import Node, omit_keys
from ...text.ranking import UNSPACED_SCRIPTS
from .field_specs import MAX_DEPTH, FieldSpec

_MAX_RULE_COUNT = 2000
_MAX_UNORDERED_FIELDS = 63  # a grammar rule's parameter has a bit for each
# A word, a character of a script without spaces, or one other character.
_QUOTE_UNIT = re.compile(rf"[^\W\d{UNSPACED_SCRIPTS}]+|\d+|.")


class JsonFormat:
    """A reply format in which every field is written in the schema's order, as null if absent.

    With `is_sparse`, the root's absent fields are omitted, and the others come in the text's order.
    With `has_rows`, the flat records of a list are arrays of values, in about half the tokens.
    `quoted_paths` has the fields, with 0 for any index, that can only be quotes from the text.
    """

    def __init__(
        self,
        root: Node,
        quoted_paths: Collection[Path] = (),
        *,
        is_sparse: bool = False,
        has_rows: bool = False,
    ) -> None:
        self._definitions = {"$defs": root["$defs"]} if "$defs" in root else {}
        self._root_spec = FieldSpec(root, root)
        self._quoted_paths = quoted_paths
        self._is_sparse = is_sparse and 1 < len(self._root_spec.fields) <= _MAX_UNORDERED_FIELDS
        self._has_rows = has_rows
        self._rules: list[str] = []
        self._start_rule = self._add_rule(self._root_spec)

    def describe_format(self) -> str:
        return self._describe_type(self._root_spec)

    def describe_fields(self) -> str:
        """Return a line for each field that has a description."""
        lines = []
        for field in self._root_spec.walk_fields():
            description = field.description
            if field.value_type == "array":
                description = description or field.item_spec.description
            if description:
                lines.append(f"{field.name}: {description}")
        return "\n".join(dict.fromkeys(lines))

    def list_field_names(self) -> list[str]:
        """Return the field names for the relevance question.

        A list of records adds its own name or its records' title, since their fields may be generic.
        """
        names = []
        for field in self._root_spec.walk_fields():
            if field.value_type != "array" or field.innermost_item_spec.value_type != "object":
                names.append(field.name if field.value_type != "object" else None)
            elif field.name != "items":
                names.append(field.name)
            else:
                names.append(field.item_spec.node.get("title"))
        return [name for name in dict.fromkeys(names) if name and name != "Record"]

    def format_value(self, value: dict[str, Any], tree: dict[str, Any]) -> str:
        """Return an example's value in the form that the grammar requires."""
        record = self._fill_nulls(value, self._root_spec)
        if self._is_sparse:
            keys = [key for key, item in record.items() if item not in (None, [])]
            keys.sort(key=lambda key: get_extent(tree.get(key)) or (0, 0))
            record = {key: record[key] for key in keys}
        return json.dumps(record, ensure_ascii=False)

    def build_grammar(self, text: str) -> str:
        rules = [f"start: {self._start_rule}", *self._rules]
        if any("QUOTE" in rule for rule in rules):
            rules += _build_quote_rules(text)
        # Given a backslash, the model starts a \u escape for other scripts, and then misspells them.
        escape = r'|\\["\\]' if re.search(r'["\\]', text) else ""
        rules.append(rf'STRING: /"([^"\\\x00-\x1f\x7f]{escape})+"/')
        return "\n".join(rules)

    def expand_rows(self, value: Any, spec: FieldSpec | None = None) -> Any:
        """Return a reply with each row as an object."""
        spec = spec or self._root_spec
        if type(value) is list and self._is_row(spec):
            return dict(zip(spec.fields, value, strict=False))
        if type(value) is list and spec.value_type == "array":
            return [self.expand_rows(item, spec.item_spec) for item in value]
        if type(value) is dict and spec.value_type == "object":
            names = value.keys() & spec.fields.keys()
            return value | {name: self.expand_rows(value[name], spec.fields[name]) for name in names}
        return value

    def expand_path(self, path: Path) -> Path:
        """Return a path into a reply as the path into its expanded value."""
        spec = self._root_spec
        for depth, segment in enumerate(path):
            if self._is_row(spec):
                return (*path[:depth], list(spec.fields)[int(segment)])
            if spec.value_type == "array":
                spec = spec.item_spec
            elif spec.value_type == "object":
                spec = spec.fields[str(segment)]
        return path

    def remove_placeholders(self, value: Any) -> Any:
        """Return a reply without the nulls that only the grammar requires, or records made of them."""
        return _remove_placeholders(value, self._root_spec)

    def _is_row(self, spec: FieldSpec) -> bool:
        return self._has_rows and spec.is_flat_item

    def _describe_type(self, spec: FieldSpec) -> str:
        if spec.has_described_items:
            return f"[{self._describe_type(spec.item_spec)}, ...]"
        if self._is_row(spec):
            cells = [f"{name}: {self._describe_type(field)}" for name, field in spec.fields.items()]
            return "[" + ", ".join(cells) + "]"
        if spec.has_described_fields:
            pairs = [
                f"{_dump_json(name)}: {self._describe_type(field)}" for name, field in spec.fields.items()
            ]
            return "{" + ", ".join(pairs) + "}"
        return _describe_leaf(spec)

    def _fill_nulls(self, value: Any, spec: FieldSpec) -> Any:
        """Return `value` with rows as arrays, and with null or an empty list for each absent field."""
        if spec.value_type == "array" and isinstance(value, list | None):
            return [self._fill_nulls(item, spec.item_spec) for item in value or ()]
        if spec.value_type != "object" or type(value) is not dict:
            return value
        record = {name: self._fill_nulls(value.get(name), field) for name, field in spec.fields.items()}
        return list(record.values()) if self._is_row(spec) else record

    def _add_rule(self, spec: FieldSpec) -> str:
        """Add the rules for a field's value, and return the name of the first."""
        if spec.value_type == "string":
            if spec.node.get(VERBATIM) or spec.path in self._quoted_paths:
                return "QUOTE"
            if not spec.node.keys() & {"minLength", "maxLength"}:
                return "STRING"
        index = len(self._rules)
        self._rules.append("")
        can_expand = len(spec.path) < MAX_DEPTH and index < _MAX_RULE_COUNT
        if spec.value_type == "array" and can_expand:
            body = self._build_array(spec)
        elif self._is_row(spec) or (spec.value_type == "object" and can_expand):
            body = self._build_object(spec)
        else:
            body = build_json_rule(spec.node | self._definitions)
        self._rules[index] = f"value_{index}: {body}"
        return f"value_{index}"

    def _build_array(self, spec: FieldSpec) -> str:
        item = self._add_rule(spec.item_spec)
        if spec.item_spec.is_nullable:
            item = f'({item} | "null")'
        return f'"[" ({item} (", " {item})*)? "]"'

    def _build_object(self, spec: FieldSpec) -> str:
        values = {name: self._build_value(spec, field) for name, field in spec.fields.items()}
        if self._is_row(spec):
            return '"[" ' + ' ", " '.join(values.values()) + ' "]"'
        pairs = [f"{quote_literal(_dump_json(name) + ': ')} {value}" for name, value in values.items()]
        if self._is_sparse and not spec.path:
            return f'"{{" ({self._add_unordered_rules(pairs)})? "}}"'
        return '"{" ' + ' ", " '.join(pairs) + ' "}"'

    def _build_value(self, record: FieldSpec, field: FieldSpec) -> str:
        """Return the rule for a field's value or null.

        A required quote or number may be null too, so that it fails validation and is not invented.
        """
        rule = self._add_rule(field)
        is_inferred = field.value_type in ("label", "boolean")
        if is_inferred and field.name in record.required_names and not field.is_nullable:
            return rule
        return f'({rule} | "null")'

    def _add_unordered_rules(self, pairs: list[str]) -> str:
        """Add rules for the pairs in any order, each at most once."""
        choices = []
        for bit, pair in enumerate(pairs):
            self._rules.append(f"pair_{bit}: {pair}")
            choices.append(f"pair_{bit} more_pairs::set_bit({bit}) %if bit_clear({bit})")
        self._rules.append(f"pairs::_ : {' | '.join(choices)}")
        self._rules.append(f'more_pairs::_ : "" | ", " pairs::_ %if not(is_ones([0:{len(pairs)}]))')
        return "pairs::0"


def _describe_leaf(spec: FieldSpec) -> str:
    """Return the description of a type whose fields or items are not listed."""
    if spec.value_type == "label":
        choices = [choice for choice in spec.node["enum"] if choice is not None]
        is_described = all(choice in spec.description for choice in choices)
        return "string" if is_described else "|".join(map(_dump_json, choices))
    if spec.union_types:
        return "|".join(spec.union_types)
    if spec.value_type == "other":
        wrapper = {"properties": {"": omit_keys(spec.node, "description")}}
        return _dump_json(to_provider_schema(wrapper, "")["properties"][""])
    return '"YYYY-MM-DD"' if spec.value_type == "date" else spec.value_type


def _build_quote_rules(text: str) -> list[str]:
    """Define QUOTE: a JSON string of consecutive whole words from `text`, with single spaces."""
    words = re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", " ", text).split()
    units = [_dump_json(unit)[1:-1] for unit in _QUOTE_UNIT.findall(" ".join(words))]
    return [
        f"WORDS: %regex {_dump_json({'substring_chunks': units})}",
        r'QUOTE: "\"" (WORDS & /[^\s](.*[^\s])?/) "\""',
    ]


def _remove_placeholders(value: Any, spec: FieldSpec) -> Any:
    if type(value) is dict and spec.value_type == "object":
        return _remove_placeholder_fields(value, spec)
    if type(value) is not list or spec.value_type != "array":
        return value
    if spec.item_spec.value_type == "object" and not spec.item_spec.is_nullable:
        value = filterfalse(_is_empty, value)
    return [_remove_placeholders(item, spec.item_spec) for item in value]


def _remove_placeholder_fields(value: dict[str, Any], spec: FieldSpec) -> dict[str, Any]:
    record = dict(value)
    for name, field in spec.fields.items():
        item, is_required = value.get(name), name in spec.required_names
        is_empty_object = field.value_type == "object" and _is_empty(item)
        if item is None and not field.is_nullable:
            if field.value_type == "array" and is_required:
                record[name] = []
            else:
                record.pop(name, None)
        elif is_empty_object and field.is_nullable:
            record[name] = None
        elif is_empty_object and not is_required:
            record.pop(name, None)
        elif name in value:
            record[name] = _remove_placeholders(item, field)
    return record


def _is_empty(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_empty, value.values()))
    return value is None or value == []


def _dump_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
