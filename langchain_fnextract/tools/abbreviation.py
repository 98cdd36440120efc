"""Short definitions of tools, so that a request can offer more of the less relevant ones."""

import json
import re

from ..schema import Path, Schema
from ..schema.from_json import JsonSchema
from ..schema.nodes import Node, map_children, omit_keys

ABBREVIATION_MARK = "[abbreviated]"

_MAX_SCHEMA_CHARACTERS = 1500
_MAX_SUMMARY_CHARACTERS = 120
_OBJECT_DEPTHS = (3, 2, 1)
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()\s]*\)")
_SENTENCE_END = re.compile(r"(?<!e\.g|i\.e)\.\s|。|\n\n")


def abbreviate_schema(schema: Schema) -> Schema:
    """Return `schema` for display, with one sentence of each description and, if large, fewer levels."""
    for max_depth in _OBJECT_DEPTHS:
        node = _abbreviate_node(omit_keys(schema.json_schema, "description"), max_depth)
        if len(json.dumps(node, default=str)) <= _MAX_SCHEMA_CHARACTERS:
            break
    abbreviated_schema = JsonSchema(
        node, schema.name, f"{get_summary(schema.description)} {ABBREVIATION_MARK}"
    )
    abbreviated_schema.return_type = schema.return_type
    return abbreviated_schema


def remove_links(text: str) -> str:
    """Return `text` with each Markdown link replaced by its label."""
    return _LINK.sub(r"\1", text)


def get_summary(description: str) -> str:
    """Return the first sentence of `description`, truncated if it is long."""
    sentence = _SENTENCE_END.split(remove_links(description).strip(), maxsplit=1)[0]
    return sentence if len(sentence) <= _MAX_SUMMARY_CHARACTERS else f"{sentence[:_MAX_SUMMARY_CHARACTERS]}…"


def _abbreviate_node(node: Node, remaining_depth: int) -> Node:
    def abbreviate_child(child: Node, path: Path) -> Node:
        is_nested = path[0] in ("properties", "$defs")
        return _abbreviate_node(child, remaining_depth - 1 if is_nested else remaining_depth)

    summary = get_summary(node.get("description", ""))
    if "properties" in node and remaining_depth <= 0:
        description = f"{summary} (Fields: {', '.join(node['properties'])})".lstrip()
        return {"type": node.get("type", "object"), "description": description}
    node = map_children(node, abbreviate_child)
    return node | {"description": summary} if summary else node
