"""Read files into documents, and split documents into chunks."""

from .chunks import Chunk, halve_chunk, split_by_pages, split_into_chunks
from .document import Document, Unread
from .page_images import render_page_image
from .positions import BoundingBox, WordPositions
from .reading import parse_document, read_document
from .structure import Heading, MarkdownTable, TextRange
from .text import decode_text, read_json, read_jsonl, read_text

__all__ = [
    "BoundingBox",
    "Chunk",
    "Document",
    "Heading",
    "MarkdownTable",
    "TextRange",
    "Unread",
    "WordPositions",
    "decode_text",
    "halve_chunk",
    "parse_document",
    "read_document",
    "read_json",
    "read_jsonl",
    "read_text",
    "render_page_image",
    "split_by_pages",
    "split_into_chunks",
]
