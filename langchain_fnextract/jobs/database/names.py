"""SQL identifiers that SQLite and PostgreSQL both accept, and tell apart."""

import hashlib
import re
from collections.abc import Iterable

MAX_NAME_BYTES = 63  # PostgreSQL truncates a longer identifier
_SEPARATORS = re.compile(r"(?:[^\w\xa1-\ud7ff\ue000-\U0010ffff]|\s)+")


def normalize_name(name: str) -> str:
    """Return `name` in lower case, with underscores for punctuation, so that a query needs no quotes."""
    return truncate_text(_SEPARATORS.sub("_", name.lower()) or "value", MAX_NAME_BYTES)


def truncate_text(text: str, max_bytes: int) -> str:
    """Return `text` in at most `max_bytes` of UTF-8. A truncated one ends in a hash, to stay distinct."""
    data = text.encode()
    if len(data) <= max_bytes:
        return text
    suffix = f"_{hashlib.sha256(data).hexdigest()[:12]}"
    return data[: max_bytes - len(suffix)].decode(errors="ignore") + suffix


def assign_names(labels: Iterable[str], reserved_names: Iterable[str]) -> list[str]:
    """Return a distinct identifier for each of `labels`. Reordering distinct labels changes no identifier."""
    names = list(labels)
    used_names = set(reserved_names)
    # A label that already is an identifier keeps it: `name` beside `Name`, and `a_b` beside `a.b`.
    for index, label in sorted(
        enumerate(names), key=lambda pair: (normalize_name(pair[1]) != pair[1], pair[1])
    ):
        name, number = normalize_name(label), 1
        while name in used_names:
            number += 1
            name = normalize_name(f"{label}_{number}")
        used_names.add(name)
        names[index] = name
    return names
