"""Chooses the rows of a table that the model extracts, so that they have every variety of its cells."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator
from decimal import Decimal
from math import ceil, isqrt

from ...text.conventions import Conventions
from .cells import profile_column
from .sections import Row
from .sources import MIN_SUPPORT

_MIN_SPOT_CHECK_COUNT = 4
_MAX_ATTEMPT_COUNT = 3  # rounds that sample one feature, after which its rows are left to the model
_MAX_CANDIDATE_COUNT = 30  # rows that are compared to find the one with the most missing features

Features = dict[Hashable, int]
"""For each feature of a row, the number of rows with it that the model has yet to confirm."""


class RowSampler:
    """A row's features are its section, and the shape and traits of each cell.

    The choices depend only on the table and the replies, so a resumed job sends the same requests.
    """

    def __init__(self, rows: list[Row], conventions: Conventions, keywords: Container[str]) -> None:
        columns = zip(*(row.cells for row in rows), strict=True)
        self.profiles = [profile_column(list(cells), conventions, keywords) for cells in columns]
        self.spot_check_count = max(_MIN_SPOT_CHECK_COUNT, isqrt(len(rows)) // 4)
        self._attempt_counts: Counter[Hashable] = Counter()

    def find_missing_features(self, rows: list[Row], confirmed_rows: list[Row]) -> dict[Row, Features]:
        """Return the features of each row that too few of the `confirmed_rows` have."""
        counts = Counter(feature for row in confirmed_rows for feature, _ in self._iter_features(row))
        return {
            row: {
                feature: min_count - counts[feature]
                for feature, min_count in self._iter_features(row)
                if counts[feature] < min_count
            }
            for row in rows
        }

    def select_enclosed_rows(self, rows: list[Row], confirmed_rows: list[Row]) -> list[Row]:
        """Return the rows whose numbers and dates are all within the range of the `confirmed_rows`."""
        bounds = {key: (low[0], high[0]) for key, (low, high) in self._find_extremes(confirmed_rows).items()}
        return [
            row
            for row in rows
            if all(
                key in bounds and bounds[key][0] <= magnitude <= bounds[key][1]
                for key, magnitude in self._iter_magnitudes(row)
            )
        ]

    def select_sample(self, missing_features: dict[Row, Features], confirmed_rows: list[Row]) -> list[Row]:
        """Return few of the rows in `missing_features` that have all its features, and its extreme values."""
        missing_features = {
            row: features
            for row, features in missing_features.items()
            if all(self._attempt_counts[feature] < _MAX_ATTEMPT_COUNT for feature in features)
        }
        self._attempt_counts.update(set().union(*missing_features.values()))
        extremes = self._find_extremes([*confirmed_rows, *missing_features]).values()
        sample = {row for pair in extremes for _, row in pair}.difference(confirmed_rows)
        _cover_features(sample, missing_features)
        return list(sample)

    def select_spot_checks(self, rows: list[Row]) -> list[Row]:
        """Return evenly spaced `rows`, including the last."""
        return rows[:: -ceil(len(rows) / self.spot_check_count)] if rows else []

    def _iter_features(self, row: Row) -> Iterator[tuple[Hashable, int]]:
        """Yield each feature of `row`, with the number of rows that must confirm it."""
        yield row.section, MIN_SUPPORT
        for column, cell in enumerate(row.cells):
            shape, traits, _ = self.profiles[column][cell]
            yield (column, shape), MIN_SUPPORT
            for trait in traits:
                yield (column, shape, trait), 1

    def _iter_magnitudes(self, row: Row) -> Iterator[tuple[Hashable, Decimal]]:
        for column, cell in enumerate(row.cells):
            shape, _, magnitude = self.profiles[column][cell]
            if magnitude is not None:
                yield (column, shape), magnitude

    def _find_extremes(self, rows: list[Row]) -> dict[Hashable, list[tuple[Decimal, Row]]]:
        """Return the minimum and maximum of each column and shape, each with the first row that has it."""
        extremes: dict[Hashable, list[tuple[Decimal, Row]]] = {}
        for row in rows:
            for key, magnitude in self._iter_magnitudes(row):
                pair = extremes.setdefault(key, [(magnitude, row)] * 2)
                if magnitude < pair[0][0]:
                    pair[0] = magnitude, row
                elif magnitude > pair[1][0]:
                    pair[1] = magnitude, row
        return extremes


def _cover_features(sample: set[Row], missing_features: dict[Row, Features]) -> None:
    """Add rows to `sample` greedily until it has the `missing_features`, starting with the rarest."""
    rows_by_feature: defaultdict[Hashable, list[Row]] = defaultdict(list)
    needed_counts: Counter[Hashable] = Counter()
    for row, features in missing_features.items():
        for feature, count in features.items():
            rows_by_feature[feature].append(row)
            needed_counts[feature] = count
    needed_counts.subtract(feature for row in sample for feature in missing_features[row])
    for feature, rows in sorted(rows_by_feature.items(), key=lambda item: len(item[1])):
        candidates = [row for row in rows[:: ceil(len(rows) / _MAX_CANDIDATE_COUNT)] if row not in sample]
        while candidates and needed_counts[feature] > 0:
            best_row = max(
                candidates, key=lambda row: sum(needed_counts[item] > 0 for item in missing_features[row])
            )
            candidates.remove(best_row)
            sample.add(best_row)
            needed_counts.subtract(missing_features[best_row].keys())
