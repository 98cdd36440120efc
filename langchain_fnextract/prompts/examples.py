"""Validate an extractor's reference examples, and select among them."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from langchain_core.example_selectors import BaseExampleSelector
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages

from ..documents import Chunk
from ..errors import SchemaError, truncate_repr
from ..records.citations import add_example_quotes, attach_quotes
from ..records.fields import FieldIndex
from ..records.grounding import align_tree, find_unquoted_values, is_quotable
from ..records.tree import from_json_value, iter_leaves, to_json_value
from ..schema import Path, Schema, format_pointer, get_node
from ..text.ranking import Ranker
from .texts import format_issues

ExampleSource = Iterable[Any] | BaseExampleSelector

MAX_EXAMPLE_COUNT = 8


@dataclass(frozen=True, eq=False)
class Example:
    """`value` is JSON with quotes and without absent fields, and `tree` has its spans in `text`."""

    text: str
    value: dict[str, Any]
    tree: dict[str, Any]

    @cached_property
    def quotes(self) -> frozenset[Any]:
        return frozenset(
            leaf.value for _, leaf in iter_leaves(self.tree) if leaf.span and not leaf.has_weak_span
        )


@dataclass(frozen=True)
class ExampleSelection:
    """The examples for one request. `messages` is set if the user passed them as messages."""

    examples: Sequence[Example] = ()
    messages: Sequence[BaseMessage] = ()

    @cached_property
    def quotes(self) -> frozenset[Any]:
        return frozenset().union(*(example.quotes for example in self.examples))


class ExamplePool:
    """Validated examples, or a selector whose examples are validated on selection."""

    def __init__(self, source: ExampleSource, schema: Schema, fields: FieldIndex) -> None:
        self._schema, self._fields = schema, fields
        self.selector = source if isinstance(source, BaseExampleSelector) else None
        raw_examples = [] if self.selector else list_examples(source)
        self._messages = _parse_messages(raw_examples)
        self.examples = self._validate_examples(
            _list_pairs(self._messages) if self._messages else raw_examples
        )

    def select_examples(self, text: str) -> ExampleSelection:
        """Return the examples to show with `text`. From a large pool, the most similar comes last."""
        if self.selector:
            return ExampleSelection(self._validate_examples(self.selector.select_examples({"text": text})))
        if self._messages or len(self.examples) <= MAX_EXAMPLE_COUNT:
            return ExampleSelection(self.examples, self._messages)
        indexes = self._ranker.find_top_indexes(text, MAX_EXAMPLE_COUNT)
        return ExampleSelection([self.examples[index] for index in reversed(indexes)])

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(example.text for example in self.examples)

    def _validate_examples(self, raw_examples: Iterable[Any]) -> list[Example]:
        examples = []
        unsupported_values = []
        for number, raw_example in enumerate(raw_examples, 1):
            example = self._validate_example(raw_example, f"Example {number}")
            examples.append(example)
            for path, leaf in iter_leaves(example.tree):
                if (
                    not (leaf.span or leaf.quote)
                    and is_quotable(leaf.value)
                    and not self._fields.get_traits(path, example.value).is_label
                ):
                    value_text = truncate_repr(leaf.value, 40)
                    unsupported_values.append(f"example {number} has {value_text} at {format_pointer(path)}")
        if unsupported_values:
            warnings.warn(
                f"{len(unsupported_values)} example value(s) are not in their own text, "
                f"which may teach the model to invent: {unsupported_values[0]}.",
                stacklevel=4,
            )
        return examples

    def _validate_example(self, raw_example: Any, label: str) -> Example:
        text, output = unpack_example(raw_example, label)
        value = _remove_absent_fields(_dump_output(self._schema, output), (), self._schema)
        tree = attach_quotes(from_json_value(value), self._fields)
        value = to_json_value(tree)
        quoted_leaves = [leaf for _, leaf in iter_leaves(tree) if leaf.quote]
        validate_output(self._schema, value if self._fields.has_cited else output, label)
        align_tree(tree, value, self._fields, text, Chunk(0, len(text)))
        if quote := next((leaf.quote for leaf in quoted_leaves if not leaf.span), None):
            raise SchemaError(f"{label} has the quote {truncate_repr(quote)}, which its own text lacks.")
        if issues := find_unquoted_values(tree, value, self._fields):
            raise SchemaError(
                f"{label} has a Verbatim value that its own text lacks. {format_issues(issues)}."
            )
        return Example(text, add_example_quotes(tree, self._fields, text), tree)


def validate_output(schema: Schema, output: Any, label: str) -> Any:
    """Return an example's or a gold row's output as a typed value. `label` names it in an error."""
    typed_value, issues = schema.check(_dump_output(schema, output))
    if issues:
        raise SchemaError(
            f"{label} doesn't fit {schema.name}. {format_issues(issues)}. Correct it, or the schema."
        )
    return typed_value


def list_examples(examples: Any) -> list[Any]:
    if isinstance(examples, str | Mapping) or not isinstance(examples, Iterable | None):
        raise SchemaError(f"examples must be a list of (text, output) pairs, got {truncate_repr(examples)}.")
    return list(examples or ())


def unpack_example(example: Any, label: str) -> tuple[str, Any]:
    """Return the text and output of a pair or a dict."""
    pair = example
    if isinstance(example, Mapping):
        pair = [example[key] for key in ("text", "input", "gold", "output") if key in example]
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str)):
        raise SchemaError(f"{label} must be a (text, output) pair, got {truncate_repr(example)}.")
    return pair[0], pair[1]


def _parse_messages(raw_examples: list[Any]) -> list[BaseMessage]:
    """Return the examples as messages if all of them are messages, and otherwise an empty list."""
    for item in raw_examples:
        if not isinstance(item, BaseMessage) and not (isinstance(item, dict) and "content" in item):
            return []
    try:
        return convert_to_messages(raw_examples)
    except (ValueError, KeyError, NotImplementedError) as error:
        raise SchemaError(f"An example message can't be read: {str(error).splitlines()[0]}") from error


def _list_pairs(messages: Sequence[BaseMessage]) -> list[tuple[str, Any]]:
    return [
        (str(question.text), call["args"])
        for question, answer in pairwise(messages)
        if isinstance(question, HumanMessage) and isinstance(answer, AIMessage)
        for call in answer.tool_calls
    ]


def _dump_output(schema: Schema, output: Any) -> Any:
    return schema.mend(schema.dump_value(output))


def _remove_absent_fields(value: Any, path: Path, schema: Schema) -> Any:
    if type(value) is list:
        return [_remove_absent_fields(item, (*path, index), schema) for index, item in enumerate(value)]
    if type(value) is not dict:
        return value
    # A null is kept if the field has a non-null default, which omitting it would apply.
    fields = get_node(schema.json_schema, path).get("properties", {}) if None in value.values() else {}
    return {
        key: _remove_absent_fields(item, (*path, key), schema)
        for key, item in value.items()
        if item is not None or (key in fields and fields[key].get("default") is not None)
    }
