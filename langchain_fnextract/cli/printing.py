"""Prints JSON, and escapes text from a document, model or tool so that it can't control the terminal."""

import json
import re
from typing import Any

import click

# Control characters, Unicode line separators, bidirectional controls and surrogates.
_UNSAFE_IN_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Control characters other than tab and newline.
_UNSAFE_IN_TEXT = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_json(value: Any) -> None:
    """Print `value` as UTF-8 whatever the locale. A lone surrogate becomes its JSON escape."""
    click.echo(json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace"))


def escape_line(text: str) -> str:
    """Return `text` escaped for display on one line, in its stored order."""
    return _UNSAFE_IN_LINE.sub(_escape_match, text)


def escape_text(text: str) -> str:
    """Return `text` escaped for display, with its tabs and newlines."""
    return _UNSAFE_IN_TEXT.sub(_escape_match, text)


def _escape_match(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
