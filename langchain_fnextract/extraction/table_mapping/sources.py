"""Infers from the observed records which column and conversion gives each field."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache

from ...schema import Path
from .cells import FREE_TEXT, CellProfile
from .conversions import (
    ABSENT,
    NUMBER_CONVERSIONS,
    TEXT_CONVERSIONS,
    Constant,
    Conversion,
    EncodedValue,
    NumberConversion,
    Value,
    is_blank,
)
from .observations import CONTEXT, OTHER_ROW, Observation
from .sections import Row

MIN_SUPPORT = 2
"""The rows that must show a conversion. One could be an error of the model."""

_EMPTY_VALUES = frozenset([ABSENT, *map(EncodedValue, ("null", "[]", "{}"))])


@dataclass
class Source:
    """A column, or `CONTEXT`, with the conversions that give one field from each shape of cell."""

    column: int
    profiles: dict[str, CellProfile]
    is_per_section: bool = False
    """Whether each section needs its own proof, since it may have its own constant, unit or sign."""
    conversions: dict[Hashable, list[Conversion]] = field(default_factory=dict)
    support: int = 0
    """The number of observed rows that `conversions` reproduce."""
    evidence_count: int = 0
    """The number of observed rows whose evidence is in `column`."""
    _cache: dict[tuple[Hashable, str], Value | None] = field(default_factory=dict)

    def get_cell(self, row: Row) -> str:
        return "" if self.column == CONTEXT else row.cells[self.column]

    def get_key(self, row: Row) -> Hashable:
        shape = self.profiles[self.get_cell(row)].shape
        return (shape, row.section) if self.is_per_section else shape

    def convert_cell(self, row: Row) -> Value | None:
        """Return the value on which the conversions for the cell's shape agree, or else None."""
        key, cell = self.get_key(row), self.get_cell(row)
        if (key, cell) not in self._cache:
            values = {conversion(cell) for conversion in self.conversions.get(key, ())}
            self._cache[key, cell] = values.pop() if len(values) == 1 else None
        return self._cache[key, cell]


def predict_value(sources: list[Source], row: Row) -> Value | None:
    """Return the value on which all `sources` agree, or None if the sample leaves it open."""
    values = {source.convert_cell(row) for source in sources}
    return values.pop() if len(values) == 1 else None


def infer_sources(
    path: Path, observations: dict[Row, Observation], profiles: list[dict[str, CellProfile]]
) -> list[Source]:
    """Return the proven sources that explain the field at `path` best. The first has the most evidence."""
    candidates = [Source(column, column_profiles) for column, column_profiles in enumerate(profiles)]
    candidates.append(Source(CONTEXT, {"": CellProfile("")}, is_per_section=True))
    for source in candidates:
        _fit_conversions(source, path, observations)
    sources = list(filter(_is_proven, candidates))
    max_support = max((source.support for source in sources), default=0)
    best_sources = [source for source in sources if source.support == max_support]
    return sorted(best_sources, key=lambda source: (source.column == CONTEXT, -source.evidence_count))


def _fit_conversions(source: Source, path: Path, observations: dict[Row, Observation]) -> None:
    """Give `source` the conversions that reproduce the most rows of each shape."""
    conversions_by_row: dict[Row, list[Conversion]] = {}
    for row, observation in observations.items():
        origins = observation.origins.get(path, set())
        conversions_by_row[row] = _list_conversions(
            source, row, observation.values.get(path, ABSENT), origins
        )
        source.evidence_count += source.column in origins
    source.is_per_section |= any(map(_needs_scaling, conversions_by_row.values()))
    counts: defaultdict[Hashable, Counter[Conversion]] = defaultdict(Counter)
    for row, conversions in conversions_by_row.items():
        counts[source.get_key(row)].update(conversions)
    for key, conversion_counts in counts.items():
        support = max(conversion_counts.values(), default=0)
        if support >= MIN_SUPPORT:
            best_conversions = [
                conversion for conversion, count in conversion_counts.items() if count == support
            ]
            source.conversions[key] = [
                item for item in best_conversions if not isinstance(item, Constant)
            ] or best_conversions
            source.support += support


def _list_conversions(source: Source, row: Row, value: Value, origins: set[int]) -> list[Conversion]:
    """Return the conversions by which `source` may have given `value` for `row`."""
    if source.column == CONTEXT:
        return [Constant(value)] if CONTEXT in origins or value in _EMPTY_VALUES else []
    cell = source.get_cell(row)
    if is_blank(cell):
        return [] if origins == {OTHER_ROW} else [Constant(value)]
    if source.profiles[cell].shape == FREE_TEXT:
        return _index_conversions(cell, is_free_text=True).get(value, [])
    return [*_index_conversions(cell, is_free_text=False).get(value, []), Constant(value)]


def _needs_scaling(conversions: list[Conversion]) -> bool:
    are_scaled = [item.is_scaled for item in conversions if isinstance(item, NumberConversion)]
    return bool(are_scaled) and all(are_scaled)


def _is_proven(source: Source) -> bool:
    """Return whether the values depend on `source`.

    One constant without evidence proves nothing: a flag that is false in the sample may be true elsewhere.
    """
    conversions = {conversion for group in source.conversions.values() for conversion in group}
    is_one_constant = len(conversions) == 1 and all(isinstance(item, Constant) for item in conversions)
    if is_one_constant and source.column != CONTEXT:
        return 2 * source.evidence_count > source.support
    return bool(conversions)


@lru_cache(maxsize=4096)  # each field looks up the same cells
def _index_conversions(cell: str, *, is_free_text: bool) -> dict[Value | None, list[Conversion]]:
    """Return the conversions that give each value from `cell`."""
    index: dict[Value | None, list[Conversion]] = {}
    for conversion in TEXT_CONVERSIONS if is_free_text else TEXT_CONVERSIONS + NUMBER_CONVERSIONS:
        index.setdefault(conversion(cell), []).append(conversion)
    return index
