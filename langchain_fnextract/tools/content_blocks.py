"""A tool message's content blocks, as MCP tools return them -> text for the model and a value for plans."""

import json
from typing import Any

from .function_tool import WithArtifact

_MEDIA_TYPES = ("image", "audio", "video", "file")


def is_block_list(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(block, dict) and block.get("type") in ("text", *_MEDIA_TYPES) for block in content
    )


def convert_blocks(blocks: list[dict[str, Any]], artifact: Any) -> WithArtifact:
    """Return the result of a tool that gave `blocks`. Without an `artifact`, its value is their contents."""
    text = "\n".join(map(_describe_block, blocks))
    if artifact is None:
        values = [_parse_text(block["text"]) if block["type"] == "text" else block for block in blocks]
        artifact = values[0] if len(values) == 1 else values
    elif isinstance(artifact, dict) and artifact.keys() == {"structured_content"}:
        artifact = artifact["structured_content"]
        if artifact.keys() == {"result"}:  # MCP's wrapper for a value that is not an object
            artifact = artifact["result"]
        # The text may be only a summary, and plans pick from the structured value.
        if not _has_same_contents(blocks, artifact):
            text = f"{text}\n{json.dumps(artifact, ensure_ascii=False)}".strip()
    return WithArtifact(text or artifact, artifact)


def _describe_block(block: dict[str, Any]) -> str:
    if block["type"] == "text":
        return str(block["text"])
    details = ", ".join(filter(None, [block["type"], block.get("mime_type"), block.get("url", "")[:200]]))
    return f"<{details}: its contents can't be shown here>"


def _parse_text(text: str) -> Any:
    """Return the JSON object in `text`, which is how a server without an output schema sends a record."""
    try:
        return json.loads(text) if text.startswith("{") else text
    except (ValueError, RecursionError):
        return text


def _has_same_contents(blocks: list[dict[str, Any]], value: Any) -> bool:
    """Return whether the text blocks spell `value`, whole or an item in each."""
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    if value in (texts, "".join(texts)):
        return True
    try:
        values = list(map(json.loads, texts))
    except (ValueError, RecursionError):
        return False
    return values in (value, [value])
