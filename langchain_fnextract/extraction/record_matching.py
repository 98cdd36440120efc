"""Pairs invalid records with their corrections by the values that they share, in linear time."""

import heapq
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from ..records.tree import iter_leaves
from ..schema import Path

Facts = frozenset[tuple[Path, Any]]
"""A record's values, each with its path."""

# How many records are compared for a record's rarest fact, and for each other one. A fact that more records
# share says little, and the earliest are the likeliest because corrections mostly keep their order.
_MAX_RAREST_FACT_CANDIDATES = 1000
_MAX_CANDIDATES_PER_FACT = 32


def collect_facts(record: Any) -> Facts:
    return frozenset((path, leaf.value) for path, leaf in iter_leaves(record))


class FactIndex:
    """Records by their facts. Among equal matches the earliest record wins."""

    def __init__(self, records: Mapping[int, Facts]) -> None:
        # Unlike a dict, an OrderedDict still finds its first key quickly after many deletions.
        self._records = OrderedDict(records)
        self._postings: defaultdict[tuple[Path, Any], OrderedDict[int, None]] = defaultdict(OrderedDict)
        for index, facts in records.items():
            for fact in facts:
                self._postings[fact][index] = None

    def find_superset(self, facts: Facts) -> int | None:
        """Return the first record that has all of `facts`."""
        if not facts:
            return next(iter(self._records), None)
        rarest = min((self._postings.get(fact, ()) for fact in facts), key=len)
        candidates = islice(rarest, _MAX_RAREST_FACT_CANDIDATES)
        return next((index for index in candidates if facts <= self._records[index]), None)

    def find_best_match(self, facts: Facts) -> tuple[int | None, int]:
        """Return the record that has the most of `facts`, and how many it has."""
        if (index := self.find_superset(facts)) is not None:
            return index, len(facts)
        candidates = {
            index
            for fact in facts
            for index in islice(self._postings.get(fact, ()), _MAX_CANDIDATES_PER_FACT)
        }
        shared_counts = {index: len(facts & self._records[index]) for index in sorted(candidates)}
        return max(shared_counts.items(), key=lambda item: item[1], default=(None, 0))

    def remove_record(self, index: int) -> None:
        for fact in self._records.pop(index):
            del self._postings[fact][index]


def match_records(
    records: Mapping[int, Facts], candidates: Mapping[int, Facts], min_shared_fraction: float
) -> Iterator[tuple[int, int]]:
    """Yield one-to-one pairs of a record's key and a candidate's, those that share the most facts first."""
    available = FactIndex(candidates)
    # A record's priority is an upper bound on its shared facts, lowered when its best match falls short.
    queue = [(-len(facts), key) for key, facts in records.items()]
    heapq.heapify(queue)
    while queue:
        priority, key = heapq.heappop(queue)
        match, shared_count = available.find_best_match(records[key])
        if match is None or shared_count < min_shared_fraction * len(records[key]):
            continue
        if shared_count < -priority:
            heapq.heappush(queue, (-shared_count, key))
        else:
            available.remove_record(match)
            yield key, match
