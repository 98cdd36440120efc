"""Which results an output holds, so that a rerun can tell whether replacing it would lose them."""

import base64
import hashlib
import os
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..results import Extraction
from .sources import InputScan, JobInput

# A hash of a document's source, and its result's rank. Packed, because a job may have millions.
_RANK_ENTRY = struct.Struct("6sB")
_RANK_FAILED, _RANK_PARTIAL, _RANK_COMPLETE = range(3)


@dataclass
class Coverage:
    """`locations` are the directories and named files that gave a complete result or a record.

    `directories` are those directories, and the parents of those files. `ranks` has a `_RANK_ENTRY`
    for each document.
    """

    ranks: bytearray = field(default_factory=bytearray)
    complete_count: int = 0
    record_count: int = 0
    locations: set[str] = field(default_factory=set)
    directories: set[str] = field(default_factory=set)

    def add_result(self, result: Extraction[Any], record_count: int, job_input: JobInput) -> None:
        self.complete_count += result.complete
        self.record_count += record_count
        rank = _RANK_PARTIAL if record_count else _RANK_FAILED
        if result.complete:
            rank = _RANK_COMPLETE
        self.ranks += _RANK_ENTRY.pack(hashlib.sha256(ascii(result.source).encode()).digest(), rank)
        location = job_input.location
        if location and rank != _RANK_FAILED and location not in self.locations:
            self.locations.add(location)
            self.directories.add(location if os.path.isdir(location) else str(Path(location).parent))  # noqa: PTH112 (Path.is_dir may raise)

    def to_json(self, base_directory: Path) -> list[Any]:
        """Return a JSON value with paths relative to `base_directory`, so that the tree can be moved."""
        path_lists = [
            sorted(_to_relative_path(path, base_directory) for path in paths)
            for paths in (self.locations, self.directories)
        ]
        return [base64.b64encode(self.ranks).decode(), self.complete_count, self.record_count, *path_lists]

    @staticmethod
    def from_json(value: list[Any], base_directory: Path) -> "Coverage":
        ranks, complete_count, record_count, *path_lists = value
        path_sets = [{os.path.normpath(base_directory / path) for path in paths} for paths in path_lists]
        return Coverage(bytearray(base64.b64decode(ranks)), complete_count, record_count, *path_sets)


def describe_loss(previous_coverage: Coverage | None, coverage: Coverage, scan: InputScan) -> str | None:
    """Return why `coverage` must not replace `previous_coverage`, or None if it may.

    `previous_coverage` is None for an output that a version 1 journal lists. It is then assumed to have good
    results from every input.
    """
    if previous_coverage is None:
        previous_coverage = Coverage(complete_count=1, record_count=1, locations=set(scan.roots))
    missing_locations = sorted(filter(scan.is_missing, previous_coverage.locations))
    if not missing_locations and previous_coverage.directories & coverage.directories:
        # A glob such as `*/` or `*/*.txt` names nothing of a directory that is gone.
        unnamed_directories = previous_coverage.directories - coverage.directories
        missing_locations = sorted(filter(_is_empty_or_absent, unnamed_directories))
    if missing_locations:
        count_suffix = f" and {len(missing_locations) - 1:,} more" if len(missing_locations) > 1 else ""
        return f"no documents were found in {missing_locations[0]}{count_suffix}, which it has results from"
    if coverage.complete_count:
        return None
    if previous_coverage.complete_count or (previous_coverage.record_count and not coverage.record_count):
        return "every document failed in this run"
    return None


def has_regression(previous_coverage: Coverage | None, coverage: Coverage) -> bool:
    """Return whether a document that failed in `coverage` may have a better result in `previous_coverage`."""
    failures = {key: rank for key, rank in _RANK_ENTRY.iter_unpack(coverage.ranks) if rank != _RANK_COMPLETE}
    if previous_coverage is None:
        return bool(failures)
    return any(
        rank > failures.get(key, rank) for key, rank in _RANK_ENTRY.iter_unpack(previous_coverage.ranks)
    )


def _is_empty_or_absent(directory: str) -> bool:
    try:
        return all(path.name.startswith(".") for path in Path(directory).iterdir())
    except OSError:
        return True


def _to_relative_path(location: str, base_directory: Path) -> str:
    try:
        return os.path.relpath(location, base_directory)
    except ValueError:  # another drive on Windows
        return location
