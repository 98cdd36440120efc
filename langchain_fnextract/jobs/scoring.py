"""Scoring extractions against gold data: precision, recall and F1, overall and for each field."""

import json
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..extraction.comparison import ValuePair, compare_values
from ..records.paths import ends_with_index, has_index
from ..records.tree import iter_leaves
from ..schema import Path, format_pointer

_Item = tuple[str, str]  # a field name, and its normalized value as JSON
_EMPTY_VALUES: tuple[Any, ...] = (None, "", [], {})


@dataclass
class Tally:
    """Counts of true positives (`right`), false positives (`extra`) and false negatives (`missed`)."""

    right: int = 0
    extra: int = 0
    missed: int = 0

    @property
    def precision(self) -> float:
        return self.right / (self.right + self.extra) if self.right + self.extra else float(not self.missed)

    @property
    def recall(self) -> float:
        return self.right / (self.right + self.missed) if self.right + self.missed else float(not self.extra)

    @property
    def f1(self) -> float:
        error_count = self.extra + self.missed
        return 2 * self.right / (2 * self.right + error_count) if error_count else 1.0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.right + other.right, self.extra + other.extra, self.missed + other.missed)

    def to_json(self) -> dict[str, float]:
        return {name: round(getattr(self, name), 4) for name in ("precision", "recall", "f1")} | vars(self)


@dataclass
class Miss:
    """The differences in one document, as `(field, value)` pairs."""

    row: int
    text: str
    missed: list[tuple[str, Any]]
    extra: list[tuple[str, Any]]


@dataclass
class WarningCoverage:
    """How many wrong and correct values there are, and how many of each have a warning."""

    errors: int = 0
    flagged_errors: int = 0
    correct: int = 0
    flagged_correct: int = 0

    def add_document(self, prediction: Any, gold: Any, warning_pointers: Container[str]) -> None:
        """Count one document's values. A record that only one side has is one error."""
        for pair in compare_values(prediction, gold):
            is_flagged = any(format_pointer(path) in warning_pointers for path in _iter_warning_paths(pair))
            if pair.is_equal:
                self.correct += 1
                self.flagged_correct += is_flagged
            else:
                self.errors += 1
                self.flagged_errors += is_flagged


def _iter_warning_paths(pair: ValuePair) -> Iterator[Path]:
    """Yield the paths at which a warning concerns `pair`: in its value, and up to its record."""
    yield from (path for path, _ in iter_leaves(pair.value, pair.path))
    for length in range(len(pair.path), -1, -1):
        yield pair.path[:length]
        if pair.is_unpaired_item or ends_with_index(pair.path[:length]):
            break


@dataclass
class Scores:
    """Micro-averaged over items: a non-empty top-level field with its value, or one item of a list.

    `fields` also has each field of the records in lists, such as `items.price`, after pairing the records.
    """

    fields: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    documents: list[Tally] = field(default_factory=list)
    misses: list[Miss] = field(default_factory=list)

    @property
    def overall(self) -> Tally:
        return sum(self.documents, Tally())

    def add_document(self, text: str, prediction: dict[str, Any], gold: dict[str, Any]) -> None:
        """Score the `prediction` for one document against its `gold` data."""
        raw_values: dict[_Item, Any] = {}
        predicted_items, gold_items = _count_items(prediction, raw_values), _count_items(gold, raw_values)
        matched_items = predicted_items & gold_items
        extra_items, missed_items = predicted_items - gold_items, gold_items - predicted_items
        for name in dict.fromkeys(name for name, _ in raw_values):
            self.fields[name] += Tally(
                *(_count_in_field(items, name) for items in (matched_items, extra_items, missed_items))
            )
        self._add_record_fields(prediction, gold)
        self.documents.append(Tally(matched_items.total(), extra_items.total(), missed_items.total()))
        if extra_items or missed_items:
            missed_values = [(item[0], raw_values[item]) for item in missed_items.elements()]
            extra_values = [(item[0], raw_values[item]) for item in extra_items.elements()]
            self.misses.append(Miss(len(self.documents), text, missed_values, extra_values))

    def _add_record_fields(self, prediction: dict[str, Any], gold: dict[str, Any]) -> None:
        for pair in compare_values(prediction, gold):
            sides = [(pair.path, pair.value, Tally(right=1) if pair.is_equal else Tally(extra=1))]
            if not pair.is_equal:
                sides.append((pair.other_path, pair.other_value, Tally(missed=1)))
            for root_path, root_value, tally in sides:
                for path, value in iter_leaves(root_value, root_path):
                    keys = [step for step in path if isinstance(step, str)]
                    if has_index(path) and len(keys) > 1 and _normalize_value(value) != "":
                        self.fields[".".join(keys)] += tally

    def get_worst_misses(self, count: int) -> list[Miss]:
        return sorted(self.misses, key=lambda miss: -len(miss.missed) - len(miss.extra))[:count]


def _count_in_field(items: Counter[_Item], field_name: str) -> int:
    return sum(count for (name, _), count in items.items() if name == field_name)


def _count_items(data: dict[str, Any], raw_values: dict[_Item, Any]) -> Counter[_Item]:
    """Count the items in `data`, and store each one's value before normalization in `raw_values`."""
    items: Counter[_Item] = Counter()
    for name, field_value in data.items():
        for value in field_value if isinstance(field_value, list) else [field_value]:
            normalized_value = _normalize_value(value)
            if normalized_value not in _EMPTY_VALUES:
                item = (name, json.dumps(normalized_value, sort_keys=True))
                items[item] += 1
                raw_values[item] = value
    return items


def _normalize_value(value: Any) -> Any:
    """Return `value` without case, whitespace, empty fields, or the difference between 2 and 2.0."""
    if isinstance(value, str):
        return "".join(value.casefold().split())
    if isinstance(value, list):
        return [_normalize_value(item) for item in value]
    if isinstance(value, dict):
        fields = {key: _normalize_value(item) for key, item in value.items()}
        return {key: item for key, item in fields.items() if item not in _EMPTY_VALUES}
    return int(value) if isinstance(value, float) and value.is_integer() else value
