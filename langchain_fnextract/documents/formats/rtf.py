"""Parse RTF files."""

import re

from ..document import Document
from ..limits import ExpansionBudget
from ..omissions import Omission
from .anydoc import END_MARKER, START_MARKERS, parse_marked_file

_TOKEN = re.compile(rb"\\([a-z]+)(-?\d+)? ?|\\'[0-9a-fA-F]{2}|\\.|[{}]|[\r\n]+|[^\\{}\r\n]+", re.DOTALL)
_CHARACTER_WORDS = (b"u", b"endash", b"emdash")
_MARGIN_WORD = re.compile(rb"(?:header|footer)[lrf]?")
_MIN_SCRIPT_OFFSET = 6  # in half-points; a smaller shift only adjusts the alignment


def parse_rtf(data: bytes, name: str, budget: ExpansionBudget) -> Document:
    omissions = {Omission.COMMENT} if rb"\*\annotation" in data else set()
    return parse_marked_file(_insert_markers(data), name, "rtf", budget, omissions)


def _insert_markers(data: bytes) -> bytes:
    """Enclose scripts and hidden text in markers, and make page headers and footers part of the body."""
    output = bytearray()
    states = [("", False)]  # the script of each open group, and whether it is hidden
    open_marker, offset = "", 0
    while token := _TOKEN.match(data, offset):
        word, offset = token[1], token.end()
        if word == b"bin":
            offset += max(int(token[2] or 0), 0)
        script, is_hidden = states[-1]
        marker = ""
        if _is_text(token):
            marker = START_MARKERS.get("hidden" if is_hidden else script, "")
        elif token[0][:1] in b"\r\n":
            marker = open_marker
        if marker != open_marker:
            output += _encode_marker(END_MARKER if open_marker else marker)
            open_marker = marker
        if not (word and _MARGIN_WORD.fullmatch(word)):
            output += data[token.start() : offset]
        _update_states(states, token)
    return bytes(output)


def _is_text(token: re.Match[bytes]) -> bool:
    if token[1]:
        return token[1] in _CHARACTER_WORDS
    return token[0][:1] not in b"{}\r\n" and token[0] != b"\\*"


def _encode_marker(marker: str) -> bytes:
    return b"{\\uc0\\u%d }" % (ord(marker) - 0x10000)


def _update_states(states: list[tuple[str, bool]], token: re.Match[bytes]) -> None:
    """Apply `token` to the stack of open groups."""
    if token[0] == b"{":
        states.append(states[-1])
    elif token[0] == b"}" and len(states) > 1:
        states.pop()
    elif token[1]:
        states[-1] = _apply_control_word(states[-1], token[1], token[2])


def _apply_control_word(state: tuple[str, bool], word: bytes, parameter: bytes | None) -> tuple[str, bool]:
    """Return a group's script, and whether it is hidden, after the control `word`."""
    script, is_hidden = state
    if word in (b"plain", b"footnote"):
        return "", False
    if word in (b"v", b"deleted"):
        is_hidden = parameter != b"0"
    elif word == b"up":
        script = "superscript" if int(parameter or 6) >= _MIN_SCRIPT_OFFSET else ""
    elif word == b"nosupersub":
        script = ""
    elif word in (b"super", b"sub"):
        script = "" if parameter == b"0" else f"{word.decode()}script"
    return script, is_hidden
