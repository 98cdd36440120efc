"""Validation issues, the paths that locate them in a value, and suggestions for misspelled keys."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

Path = tuple[str | int, ...]

_MAX_LISTED_FIELDS = 20

_MAX_NAMES_COMPARED_IN_FULL = 32
_MAX_NAMES_PER_TRIGRAM = 64
_CANDIDATE_COUNT = 5
_MAX_CACHE_SIZE = 10_000


def format_pointer(path: Iterable[str | int]) -> str:
    """Return `path` as an RFC 6901 JSON pointer."""
    return "".join(["/" + str(segment).replace("~", "~0").replace("/", "~1") for segment in path])


@dataclass(frozen=True)
class ValidationIssue:
    """An error at `path` in a value. For a missing key, `path` ends in that key and `missing` is set."""

    path: Path
    message: str
    missing: bool = False

    def __str__(self) -> str:
        return f"{format_pointer(self.path)}: {self.message}" if self.path else self.message


ValidationResult = tuple[Any, list[ValidationIssue]]
"""A value and its issues."""


def build_missing_key_issue(path: Path) -> ValidationIssue:
    return ValidationIssue(path, "This field is required", missing=True)


def shorten_message(message: object, max_length: int = 300) -> str:
    """Return `message` on one line, truncated in the middle to keep the leading value and trailing reason."""
    line = " ".join(str(message).split())
    return line if len(line) <= max_length else f"{line[: max_length // 2]}…{line[-max_length // 2 :]}"


class NameIndex:
    """Finds close matches at a cost that doesn't grow with the number of names."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._cache: dict[str, str | None] = {}

    def find_closest(self, name: str) -> str | None:
        if name in self._cache:
            return self._cache[name]
        closest_name = next(iter(get_close_matches(name, self._select_candidates(name), n=1)), None)
        if len(self._cache) < _MAX_CACHE_SIZE:
            self._cache[name] = closest_name
        return closest_name

    def _select_candidates(self, name: str) -> list[str]:
        """Return the names that share the most trigrams with `name`. Rare trigrams take priority."""
        if len(self.names) <= _MAX_NAMES_COMPARED_IN_FULL:
            return self.names
        postings = list(filter(None, map(self._names_by_trigram.get, _list_trigrams(name))))
        rare_postings = [names for names in postings if len(names) <= _MAX_NAMES_PER_TRIGRAM]
        counts: Counter[str] = Counter()
        for names in rare_postings or postings:
            counts.update(names[:_MAX_NAMES_PER_TRIGRAM])
        return [candidate for candidate, _ in counts.most_common(_CANDIDATE_COUNT)]

    @cached_property
    def _names_by_trigram(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in self.names:
            for trigram in _list_trigrams(name):
                index[trigram].append(name)
        return index


def _list_trigrams(name: str) -> list[str]:
    padded_name = f" {name} "
    return list(dict.fromkeys(padded_name[start : start + 3] for start in range(len(name))))


def build_unknown_key_issue(path: Path, field_names: NameIndex) -> ValidationIssue:
    """Return the issue for an undeclared key, with the closest field name or a list of the fields."""
    names = field_names.names
    if (closest_name := field_names.find_closest(str(path[-1]))) is not None:
        hint = f"did you mean {closest_name!r}?"
    elif names:
        ellipsis = ", …" if len(names) > _MAX_LISTED_FIELDS else ""
        hint = f"the fields are {', '.join(names[:_MAX_LISTED_FIELDS])}{ellipsis}"
    else:
        hint = "none are taken"
    return ValidationIssue(path, f"Unknown field {path[-1]!r}; {hint}")
