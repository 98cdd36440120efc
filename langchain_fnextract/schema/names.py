"""Names that providers and Python accept."""

import keyword
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable
from itertools import filterfalse

_MAX_LENGTH = 64
_VALID_TOOL_NAME = re.compile(rf"[A-Za-z0-9_-]{{1,{_MAX_LENGTH}}}")


def to_tool_names(names: Iterable[str]) -> list[str]:
    """Return distinct names that match `[A-Za-z0-9_-]{1,64}`, in order. Valid names are unchanged."""
    return _make_unique(list(names), _to_tool_name)


def to_python_names(names: Iterable[str]) -> list[str]:
    """Return distinct Python identifiers, in order. Valid names are unchanged."""
    return _make_unique(list(names), _to_python_name)


def _to_tool_name(name: str) -> str:
    if _VALID_TOOL_NAME.fullmatch(name):
        return name
    base_name = "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", name)))
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", base_name).strip("_")
    if 0 < len(stem) <= _MAX_LENGTH and base_name.isascii():
        return stem
    # A checksum replaces the dropped characters, so that the name doesn't depend on the other tools.
    return f"{stem[: _MAX_LENGTH - 9] or 'tool'}_{zlib.crc32(name.encode(errors='replace')):08x}"


def _to_python_name(name: str) -> str:
    # Python's parser normalizes identifiers to NFKC, so no other form would round-trip.
    name = unicodedata.normalize("NFKC", name)
    if not name.isidentifier():
        name = "".join(char if f"a{char}".isidentifier() else "_" for char in name).strip("_") or "name"
    if not name.isidentifier():
        name = unicodedata.normalize("NFKC", f"n{name}")
    return f"{name}_" if keyword.iskeyword(name) else name


def _make_unique(names: list[str], sanitize: Callable[[str], str]) -> list[str]:
    """Sanitize each name, and add a numeric suffix on a collision. An already valid name has priority."""
    stems = [sanitize(name) for name in names]
    valid_names = {name for name, stem in zip(names, stems, strict=True) if name == stem}
    counts: dict[str, int] = {}
    unique_names: dict[str, None] = {}
    for name, stem in zip(names, stems, strict=True):
        candidate = stem
        while candidate in unique_names or (candidate in valid_names and candidate != name):
            counts[stem] = counts.get(stem, 1) + 1
            suffix = f"_{counts[stem]}"
            candidate = stem[: _MAX_LENGTH - len(suffix)] + suffix
        unique_names[candidate] = None
    return list(unique_names)
