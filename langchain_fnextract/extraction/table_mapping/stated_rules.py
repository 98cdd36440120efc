"""Finds rules for rare rows, which a sample can't exclude, in the prompt and the text around a table."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ...documents import Document
from ...errors import ModelError, ReplyError, raise_if_fatal
from ...models import Steps
from ...prompts import ExtractionPrompter, ExtractionTask
from ...prompts.examples import Example, ExampleSelection
from ...records.fields import FieldIndex
from ...records.tree import iter_leaves
from ...schema import as_schema
from ...schema.nodes import Node, list_children
from ..chunk_extraction import ChunkExtractor
from .cells import WORD

_REVIEW_TASK = (
    "Code will extract a table's rows by the mapping below, which reproduced a sample of them. It gives one "
    "record for each row, in order, and makes no exception for any value. Decide whether that is right for "
    "every row, including rare rows that you can't see. It is not if a name or description in the schema, "
    "the instructions or the user's text (the lines around those rows), in any language, asks to omit, "
    "merge, sort or limit rows, or to give some rows other values than the mapping does.\n\n"
    "Mapping:\n{mapping}\n\nSchema: {schema}\n\nInstructions: {instructions}"
)
_REVIEW_SCHEMA = as_schema(
    {
        "title": "MappingReview",
        "type": "object",
        "properties": {
            "rule": {"type": "string", "description": "What the mapping fails to apply, or 'none'."},
            "fits_every_row": {"type": "boolean"},
        },
        "required": ["rule", "fits_every_row"],
    }
)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")


def request_review(extractor: ChunkExtractor, mapping_text: str, text: str) -> Steps[bool | None]:
    """Return whether the model says that the mapping fits every row, or None if its reply is unusable."""
    instructions = _REVIEW_TASK.format(
        mapping=mapping_text,
        schema=json.dumps(extractor.prompter.complete_functions.definitions, ensure_ascii=False),
        instructions=extractor.prompter.instructions or "none",
    )
    strategy, fields = extractor.prompter.strategy, FieldIndex(_REVIEW_SCHEMA)
    prompter = ExtractionPrompter(strategy, _REVIEW_SCHEMA, fields, instructions)
    task = ExtractionTask(text, ExampleSelection())
    try:
        reply = yield from extractor.send_request(
            prompter, prompter.build_request(task), task, is_repair=True
        )
    except (ModelError, ReplyError) as error:
        raise_if_fatal(error)
        return None
    answer = reply.values[0].get("fits_every_row") if reply.values else None
    return answer if isinstance(answer, bool) else None


def describe_unsupported_prompt(extractor: ChunkExtractor) -> str | None:
    """Return why the prompt allows no mapping, or None."""
    if extractor.history:
        return "The prompt's earlier messages may have a rule for rare rows."
    if extractor.examples.selector:
        return "The example selector may give each row other examples."
    if any(map(_omits_row, extractor.examples.examples)):
        return "An example omits a table row."
    if any("maxItems" in node for node in _iter_nodes(extractor.prompter.fields.root)):
        return "The schema limits the length of a list."
    return None


def has_descriptions(prompter: ExtractionPrompter) -> bool:
    nodes = _iter_nodes(prompter.fields.root)
    return bool(prompter.schema.description) or any(node.get("description") for node in nodes)


def collect_keywords(extractor: ChunkExtractor) -> set[str]:
    """Return the words that may make a cell a special case: the prompt's, and those that an example drops."""
    prompter = extractor.prompter
    texts: list[Any] = [prompter.instructions, prompter.schema.description]
    names = [prompter.schema.name]
    for node in _iter_nodes(prompter.fields.root):
        texts += [node.get(keyword) for keyword in ("description", "enum", "examples")]
        names += [node.get("title", ""), *node.get("properties", ())]
    keywords = _find_words([*texts, _CAMEL_CASE_BOUNDARY.sub(" ", " ".join(names))])
    for example in extractor.examples.examples:
        keywords |= _find_words(example.text) - _find_words(example.value)
    return keywords


def _find_words(value: Any) -> set[str]:
    return {word for _, leaf in iter_leaves(value) for word in WORD.findall(str(leaf).casefold())}


def _iter_nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in list_children(node):
        yield from _iter_nodes(child)


def _omits_row(example: Example) -> bool:
    offsets = [leaf.span.start for _, leaf in iter_leaves(example.tree) if leaf.span]
    rows = [row for table in Document(example.text).tables for row in table.rows]
    return not all(any(start <= offset < end for offset in offsets) for start, end in rows)
