"""The prompts for rows that gave no record."""

import json
import re
from collections.abc import Iterator, Sequence

from ..records.fields import FieldIndex
from ..schema import as_schema
from ..schema.nodes import Node, list_children
from .extraction import ExtractionPrompter
from .strategy import RepairFeedback

OMISSION_FEEDBACK = RepairFeedback(
    "The next text has rows that gave no record. Extract them. "
    "Leave out a row only if the schema or the instructions exclude it."
)

EXCLUSION_FEEDBACK = RepairFeedback("The last reply couldn't be used. Give the rule and the line numbers.")

_EXCLUSION_TASK = (
    "The numbered lines gave no record in an extraction with the schema and instructions below. "
    "Other lines, which are not shown, gave {count} records. List the lines that are rightly left out: "
    "they hold no such record, a rule excludes them, or a rule limits the number of records."
)
_EXCLUSION_SCHEMA = as_schema(
    {
        "title": "ExcludedLines",
        "type": "object",
        "properties": {
            "rule": {"type": "string", "description": "What excludes the lines, or 'none'."},
            "line_numbers": {"type": "array", "items": {"type": "integer"}},
        },
        "required": ["rule", "line_numbers"],
    }
)
_RESTRICTION = re.compile(
    r"\b(?:only|except|exclud\w+|ignore|skip|omit|at least|more than"
    r"|top|largest|highest|latest|first (?:\d+|two|three|five|ten))\b",
    re.IGNORECASE,
)
_RESTRICTING_KEYWORD = re.compile(r'"const"|"maxItems"|m(?:in|ax)imum": [1-9]', re.IGNORECASE)


def create_exclusion_prompter(prompter: ExtractionPrompter, record_count: int) -> ExtractionPrompter:
    """Return a prompter that asks which lines the schema and instructions of `prompter` exclude."""
    definition = json.dumps(prompter.complete_functions.tools, ensure_ascii=False)
    question = _EXCLUSION_TASK.format(count=record_count)
    task = f"{question}\n\nSchema: {definition}\n\nInstructions: {prompter.instructions or 'none'}"
    return ExtractionPrompter(prompter.strategy, _EXCLUSION_SCHEMA, FieldIndex(_EXCLUSION_SCHEMA), task)


def number_lines(lines: Sequence[tuple[str, bool]]) -> str:
    """Join `lines`, and number from 1 those whose flag is set."""
    output_lines, number = [], 0
    for line, is_numbered in lines:
        number += is_numbered
        output_lines.append(f"[{number}] {line}" if is_numbered else line)
    return "".join(output_lines)


def may_filter_rows(prompter: ExtractionPrompter) -> bool:
    """Return whether there are instructions, or the schema has a restriction in words or keywords."""
    schema_text = f"{prompter.schema.description} {json.dumps(prompter.fields.root, default=str)}"
    return bool(
        prompter.instructions or _RESTRICTION.search(schema_text) or _RESTRICTING_KEYWORD.search(schema_text)
    )


def find_stated_rules(prompter: ExtractionPrompter) -> list[str]:
    """Return the instructions, and each description of a record or list that has a restriction."""
    descriptions = [prompter.schema.description or "", *_iter_container_descriptions(prompter.fields.root)]
    rules = [prompter.instructions or "", *filter(_RESTRICTION.search, descriptions)]
    return list(filter(None, dict.fromkeys(rules)))


def _iter_container_descriptions(node: Node) -> Iterator[str]:
    """Yield the descriptions of the objects and arrays. A scalar's, such as "Digits only", is a format."""
    children = list_children(node)
    if any(key in branch for branch in [node, *children] for key in ("properties", "items", "$ref")):
        yield str(node.get("description", ""))
    for child in children:
        yield from _iter_container_descriptions(child)
