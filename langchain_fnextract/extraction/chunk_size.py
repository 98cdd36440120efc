"""The default chunk size, from the model's token limits and the length of the expected reply."""

from ..documents import Document
from ..documents.blocks import measure_longest_listing
from ..models.request import PAGE_IMAGE_TOKENS
from ..prompts import ExtractionPrompter
from ..schema import get_node
from ..schema.nodes import Node, map_children

_MIN_CHUNK_SIZE = 500
_BYTES_PER_TOKEN = 3  # low for prose, and about right for numbers and for Chinese
_USABLE_WINDOW_FRACTION = 0.8  # the rest is for examples, a chunk's context and a repair
_REPLY_TOKENS_PER_TEXT_TOKEN = 3  # for a table, whose column names are repeated in each record
_MAX_REPLY_TOKENS = 16_000  # a longer reply risks the timeout, and is slower than parallel ones
_DEFAULT_REPLY_TOKENS = 8000
PAGE_IMAGE_SIZE = PAGE_IMAGE_TOKENS * _BYTES_PER_TOKEN  # the characters that a page image counts as


def choose_chunk_size(prompter: ExtractionPrompter, document: Document, *, vision: bool = False) -> int:
    """Return how many characters of `document` to send in one request."""
    profile, text = prompter.strategy.profile, document.text or " "  # a scan may have no text
    is_short = len(text) <= _MIN_CHUNK_SIZE and not vision
    if is_short or not (profile.max_input_tokens or profile.max_output_tokens):
        return prompter.chunk_size
    characters_per_token = _BYTES_PER_TOKEN * len(text) / len(text.encode(errors="replace"))
    reply_tokens = min(profile.max_output_tokens or _DEFAULT_REPLY_TOKENS, _MAX_REPLY_TOKENS)
    list_tokens = reply_tokens / _REPLY_TOKENS_PER_TEXT_TOKEN
    record_tokens = prompter.chunk_size / characters_per_token
    if profile.max_input_tokens:
        window = (
            profile.max_input_tokens * _USABLE_WINDOW_FRACTION - prompter.prompt_length / _BYTES_PER_TOKEN
        )
        record_tokens = window - min(reply_tokens, window / 4)
        list_tokens = min(list_tokens, window / (1 + _REPLY_TOKENS_PER_TEXT_TOKEN))
    list_size, record_size = (
        max(round(tokens * characters_per_token), _MIN_CHUNK_SIZE) for tokens in (list_tokens, record_tokens)
    )
    if list_size >= min(record_size, len(text)) or not _expects_long_reply(
        prompter.fields.root, document, list_size
    ):
        return record_size
    return list_size


def _expects_long_reply(root: Node, document: Document, list_size: int) -> bool:
    """Return whether the schema is only a collection, or has one for which the text has a long listing."""
    fields = [get_node(root, (key,)) for key in root.get("properties", ())]
    if all(map(_is_collection, fields)):
        return True
    return _contains_collection(root) and measure_longest_listing(document) > list_size


def _is_collection(node: Node) -> bool:
    return node.get("type") == "array" or isinstance(node.get("additionalProperties"), dict)


def _contains_collection(node: Node) -> bool:
    children: list[Node] = []
    map_children(node, lambda child, _: children.append(child))
    return "items" in node or _is_collection(node) or any(map(_contains_collection, children))
