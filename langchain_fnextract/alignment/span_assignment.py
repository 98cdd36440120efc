"""Assignment of one mention to each value, so that a record's values are near each other.

A record's most selective value is its anchor. For each likely mention of the anchor, the other values take
their best mentions around it, and the assignment with the lowest cost wins. Ties follow the text's order.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, compress, islice, pairwise
from operator import not_
from typing import NamedTuple

from .candidates import Candidates, Claims
from .evidence import Span
from .labels import find_labeled_mentions
from .mentions import Mentions, Value
from .records import Path, Record, strip_indexes
from .segments import LINE_DISTANCE, ROW_DISTANCE, SENTENCE_DISTANCE, SegmentIndex

# Costs have the same scale as distances between segments.
_INEXACT_COST = 0.001
_CLAUSE_COST = 0.01
_OUT_OF_ORDER_COST = 0.3  # Fields are usually in the text's order.
_CLAIMED_COST = 0.9  # in the anchor's segment: below SENTENCE_DISTANCE, so sharing beats another sentence
_OUTSIDE_PARENT_COST = 4.0
_CLAIMED_OUTSIDE_COST = 6.0
_CONFLICT_COST = 12.0  # Another value of the same field is between the mention and the anchor.
_MAX_LINEAR_DISTANCE = 24  # Beyond this, cost grows with the logarithm of the distance.

_MAX_ANCHOR_COUNT = 8  # mentions of the anchor that are tried for each mask
_SEARCH_RADII = (0, 2, 4, 8, 16)
_CLAUSE_BREAK = re.compile(r"[;，、]|, |\b(?:and|but|while|und|et|y)\b")

_FIELD_NAME_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]{2,}|[A-Z]{3,}")
_LABEL_WORD = re.compile(r"[^\W\d_]+")
_MAX_LABEL_LENGTH = 30  # characters before a mention
_MAX_LABELED_MENTION_COUNT = 200


class _Assignment(NamedTuple):
    """One span for each value of a record."""

    cost: float
    anchor: Span
    spans: list[Span]
    is_optimal: bool = True  # It has no cost that another anchor could avoid.


class SpanAssigner:
    """Assigns spans to all the records of a tree, starting with the unambiguous ones."""

    def __init__(self, text: str, records: list[Record], mentions: dict[Value, list[Span]]) -> None:
        self.text = text
        self.segments = SegmentIndex(text)
        # The values of records that were not matched completely in one segment.
        self.uncertain_values: set[Value] = set()
        # The records in lists that had more than one possible assignment.
        self.ambiguous_records: list[Record] = []
        self._records = records
        self._mentions = mentions
        self._spans: dict[Path, Span | None] = dict.fromkeys(chain(*[record.paths for record in records]))
        self._candidates: dict[tuple[Value, bool, Path | None], Candidates] = {}
        # Unambiguous assignments, which are added to `claims` only when a search needs them.
        self._pending_claims: list[_Assignment] = []

    def assign_spans(self) -> dict[Path, Span | None]:
        """Return the span of each path in the records, or None if its value has no mention."""
        root = self._records[0]
        for records in root.child_lists:
            self._assign_list(records, None)
        if root.values:  # The root is last, so that an invoice's total doesn't claim a line item's amount.
            self._assign_root(root)
        return self._spans

    def get_conflicting_starts(self, path: Path) -> list[int]:
        """Return the start offsets of all records' values for a field. List items don't conflict."""
        return [] if isinstance(path[-1], int) else self._field_starts[strip_indexes(path)]

    def _assign_list(self, records: list[Record], parent_range: range | None) -> None:
        records = [self._drop_absent_values(record) for record in records]
        assignments = [self._find_unique_assignment(record.values) for record in records]
        self._pending_claims += filter(None, assignments)
        if None in assignments:
            pairs = zip(records, assignments, strict=True)
            records = [record if assignment else self._sort_fields(record) for record, assignment in pairs]
            self.ambiguous_records += compress(records, map(not_, assignments))
            self._search_list(records, assignments, parent_range)
        for record, assignment in zip(records, assignments, strict=True):
            if assignment:
                self._spans.update(zip(record.paths, assignment.spans, strict=True))
        if any(record.child_lists for record in records):
            self._assign_children(records, assignments, parent_range)

    def _assign_children(
        self, records: list[Record], assignments: list[_Assignment | None], parent_range: range | None
    ) -> None:
        """Assign each record's child lists, preferring the text between it and the next record."""
        starts = [self.segments.get_bounds(item.anchor.start)[0] if item else None for item in assignments]
        ends = dict(pairwise([*sorted({start for start in starts if start is not None}), len(self.text)]))
        for record, start in zip(records, starts, strict=True):
            for children in record.child_lists:
                self._assign_list(children, parent_range if start is None else range(start, ends[start]))

    def _assign_root(self, root: Record) -> None:
        """Assign the fields outside all lists. They can be anywhere, so labels and claims take priority."""
        root = self._drop_absent_values(root)
        assignment = self._find_unique_assignment(root.values)
        if assignment is None and root.values:
            self.uncertain_values.update(root.values)
            self._flush_claims()
            candidates = [
                Candidates(self._filter_by_label(path, self._mentions[value]), self.segments, self.claims, 1)
                for path, value in zip(root.paths, root.values, strict=True)
            ]
            assignment = _RecordSearch(self, root.paths, candidates, strict=False).find_best(0, None)
        if assignment:
            self._spans.update(zip(root.paths, assignment.spans, strict=True))

    def _drop_absent_values(self, record: Record) -> Record:
        if all(map(self._mentions.__getitem__, record.values)):
            return record
        self.uncertain_values.update(record.values)
        return record.select_fields([i for i, value in enumerate(record.values) if self._mentions[value]])

    def _find_unique_assignment(self, values: list[Value]) -> _Assignment | None:
        """Return the assignment if one value has a single mention, whose segment has each other value once.

        This is the fast path, and the common case.
        """
        mentions = [self._mentions[value] for value in values]
        for spans in mentions:
            if len(spans) == 1:
                anchor = spans[0]
                break
        else:
            return None
        start, end = self.segments.get_bounds(anchor.start)
        selected = []
        for spans in mentions:
            index = 0 if len(spans) == 1 else bisect_left(spans, (start,))
            if index == len(spans) or not start <= spans[index][0] < end:
                return None
            if index + 1 < len(spans) and spans[index + 1][0] < end:
                return None
            selected.append(spans[index])
        return _Assignment(0, anchor, selected)

    def _sort_fields(self, record: Record) -> Record:
        """Return `record` with its fields in the text's order, if first and last mentions agree on it."""
        if len(record.values) < 2:
            return record
        starts = [self._field_starts[strip_indexes(path)] for path in record.paths]
        first_order = sorted(range(len(starts)), key=lambda index: starts[index][0])
        last_order = sorted(range(len(starts)), key=lambda index: starts[index][-1])
        return record.select_fields(first_order) if first_order == last_order else record

    def _search_list(
        self, records: list[Record], assignments: list[_Assignment | None], parent_range: range | None
    ) -> None:
        """Replace each None in `assignments`. Strict matches go first, so that they keep their spans."""
        self._flush_claims()
        duplicates: dict[tuple[Value, ...], list[int]] = {}  # the indexes of equal records
        for strict in (True, False):
            cursor = parent_range.start if parent_range else 0
            for index, record in enumerate(records):
                assignment = assignments[index]
                if assignment is None and record.values:
                    indexes = duplicates.setdefault(tuple(record.values), [])
                    copy_count = 1 if strict else len(indexes) + 1
                    candidates = [
                        self._get_candidates(path, value, copy_count)
                        for path, value in zip(record.paths, record.values, strict=True)
                    ]
                    search = _RecordSearch(self, record.paths, candidates, strict=strict)
                    assignment = search.find_best(cursor, parent_range)
                    if assignment is None:
                        continue
                    if not strict:
                        self.uncertain_values.update(record.values)
                        previous = assignments[indexes[-1]] if indexes else None
                        if previous and not search.is_separate_occurrence(assignment, previous):
                            assignment = previous
                    indexes.append(index)
                    assignments[index] = assignment
                    self.claims.update([span[:2] for span in assignment.spans])
                if assignment:
                    cursor = assignment.anchor.start
        for indexes in duplicates.values():
            if len(indexes) > 1:
                _sort_duplicates(assignments, sorted(indexes))

    def _filter_by_label(self, path: Path, spans: list[Span]) -> list[Span]:
        """Return the `spans` that follow the most words of the field's name, preferring unclaimed ones."""
        if not 1 < len(spans) <= _MAX_LABELED_MENTION_COUNT:
            return spans
        name_words = {word.lower() for word in _FIELD_NAME_WORD.findall(" ".join(map(str, path)))}
        scores = []
        for span in spans:
            label = re.split(r"\d", self.text[max(span.start - _MAX_LABEL_LENGTH, 0) : span.start])[-1]
            word_count = len(name_words.intersection(_LABEL_WORD.findall(label.lower())))
            scores.append((word_count, span[:2] not in self.claims))
        best_score = max(scores)
        return [span for span, score in zip(spans, scores, strict=True) if score == best_score]

    def _flush_claims(self) -> None:
        self.claims.update([span[:2] for assignment in self._pending_claims for span in assignment.spans])
        self._pending_claims.clear()

    def _get_candidates(self, path: Path, value: Value, copy_count: int) -> Candidates:
        """Return the cached candidates for a `value` that `copy_count` duplicates of one record contain."""
        spans = self._mentions[value]
        labeled_field: Path | None = None
        if self._parent_mentions and (field := strip_indexes(path)) in self._parent_mentions:
            labeled_field = field
            spans = self._parent_mentions[field].get(value, spans)
        key = value, copy_count > len(spans), labeled_field
        if key not in self._candidates:
            record_count = self._record_counts[value]
            if labeled_field is not None:  # Other fields' records don't compete for these mentions.
                record_count = min(record_count, len(spans))
            self._candidates[key] = Candidates(spans, self.segments, self.claims, record_count, copy_count)
        return self._candidates[key]

    @cached_property
    def _parent_mentions(self) -> dict[Path, Mentions]:
        """The labeled mentions of the fields of parents, whose number may also be an item's quantity."""
        parents = [self._drop_absent_values(record) for record in self._records[1:] if record.child_lists]
        return find_labeled_mentions(self.text, parents, self._mentions)

    @cached_property
    def claims(self) -> Claims:
        """The claimed mentions: initially those inside a longer one, such as "York" in "New York"."""
        claims, max_end = set(), 0
        for start, negated_end in sorted({(span[0], -span[1]) for span in chain(*self._mentions.values())}):
            if -negated_end <= max_end:
                claims.add((start, -negated_end))
            else:
                max_end = -negated_end
        return claims

    @cached_property
    def _record_counts(self) -> Counter[Value]:
        """The number of distinct records that contain each value."""
        return Counter(chain(*{tuple(record.values) for record in self._records}))

    @cached_property
    def _field_starts(self) -> dict[Path, list[int]]:
        """The sorted start offsets of the mentions of each field's values, over all records."""
        field_values: dict[Path, set[Value]] = {}
        for record in self._records:
            for path, value in zip(record.paths, record.values, strict=True):
                field_values.setdefault(strip_indexes(path), set()).add(value)
        return {
            field: sorted([span.start for value in values for span in self._mentions[value]])
            for field, values in field_values.items()
        }


class _RecordSearch:
    """The search for one record's assignment. A `strict` one accepts only unclaimed spans in one segment."""

    def __init__(
        self, assigner: SpanAssigner, paths: list[Path], candidates: list[Candidates], *, strict: bool
    ) -> None:
        self._assigner = assigner
        self._segments = assigner.segments
        self._claims = assigner.claims
        self._paths = paths
        self._candidates = candidates
        self._strict = strict
        ranks = [field.rank for field in candidates]
        self._anchor_index = ranks.index(min(ranks))

    def find_best(self, cursor: int, parent_range: range | None) -> _Assignment | None:
        """Return the assignment with the lowest cost, trying anchors from the offset `cursor`."""
        if len(self._candidates) == 1:
            span = self._find_single_span(cursor, parent_range)
            return _Assignment(0, span, [span]) if span else None
        best, visited = None, set()
        max_cost = _CLAIMED_COST if self._strict else float("inf")
        for anchor in self._iter_anchors(cursor):
            if anchor in visited:
                continue
            visited.add(anchor)
            assignment = self._assign_around(anchor, parent_range)
            if assignment and assignment.cost < max_cost:
                best, max_cost = assignment, assignment.cost
                if assignment.is_optimal:
                    break
        return best

    def is_separate_occurrence(self, assignment: _Assignment, previous: _Assignment) -> bool:
        """Return whether `assignment` is a second occurrence of the duplicate record at `previous`.

        Otherwise it consists of unrelated mentions, and the duplicates should share `previous`.
        """
        anchor, previous_anchor = assignment.anchor, previous.spans[self._anchor_index]
        if anchor == previous_anchor or len(assignment.spans) == 1:
            return anchor != previous_anchor
        distinct_count, is_under_heading = 0, False
        for field, span, previous_span in zip(
            self._candidates, assignment.spans, previous.spans, strict=True
        ):
            distance = self._get_distance(span, anchor)
            previous_distance = self._get_distance(previous_span, previous_anchor)
            is_near = (
                span[:2] not in self._claims and distance < previous_distance + ROW_DISTANCE - LINE_DISTANCE
            )
            precedes_both_anchors = previous_span < previous_anchor and span < anchor
            if span != previous_span and (distance == 0 or is_near):
                distinct_count += 1
            elif precedes_both_anchors and (previous_distance > 0) == (distance > 0):
                is_under_heading |= field.record_count > 1 and distance > 0
            else:
                return False
        return (
            distinct_count > 1
            or is_under_heading
            or 0 < self._get_distance(anchor, previous_anchor) <= ROW_DISTANCE
        )

    def _get_distance(self, first: Span, second: Span) -> int:
        return abs(self._segments.get_position(first.start) - self._segments.get_position(second.start))

    def _find_single_span(self, cursor: int, parent_range: range | None) -> Span | None:
        """Return the span for a record with one value: in the segment of `cursor`, or else after it."""
        field = self._candidates[0]
        start, end = self._segments.get_bounds(cursor)
        span = field.find_unclaimed_span(cursor)
        if span is None and self._strict:
            return None
        if span is None:  # Every mention is claimed, so share one.
            index = bisect_left(field.starts, start) % len(field.starts)
            return max(field.spans[index : index + _MAX_ANCHOR_COUNT], key=lambda span: span.exact)
        if not cursor <= span.start < end:
            span = field.find_unclaimed_span(start) or span
        if span.exact or (parent_range and span.start in parent_range):
            return span
        return field.find_unclaimed_span(cursor, exact=True) or span

    def _iter_anchors(self, cursor: int) -> Iterator[Span]:
        """Yield the likely mentions of the anchor value, from the offset `cursor`."""
        anchor_field = self._candidates[self._anchor_index]
        if len(anchor_field.spans) <= _MAX_ANCHOR_COUNT:
            index = bisect_left(anchor_field.starts, cursor)
            yield from anchor_field.spans[index:] + anchor_field.spans[:index]
            return
        if span := anchor_field.find_unclaimed_span(cursor):
            yield span
        indexes = [index for index, field in enumerate(self._candidates) if field is not anchor_field]
        indexes.sort(key=lambda index: self._candidates[index].rank)
        for in_order in (True,) if self._strict else (True, False):
            for mask in self._narrow_mask(anchor_field.segment_mask, indexes, in_order):
                yield from islice(anchor_field.iter_unclaimed_spans(mask, cursor), _MAX_ANCHOR_COUNT)
                yield anchor_field.find_first_in_mask(mask, cursor)

    def _narrow_mask(self, mask: int, indexes: list[int], in_order: bool) -> list[int]:
        """Return the subset of `mask` near the most fields in `indexes`, then the next best subset."""
        masks: list[int] = []
        for radius in _SEARCH_RADII:
            distant_indexes = []
            for index in indexes:
                if intersection := mask & self._get_anchor_mask(index, radius, in_order):
                    mask = intersection
                else:
                    distant_indexes.append(index)
            if self._strict:
                return [] if distant_indexes else [mask]
            if not masks or mask != masks[0]:
                masks.insert(0, mask)
            indexes = distant_indexes
        return masks[:2]

    def _get_anchor_mask(self, index: int, radius: int, in_order: bool) -> int:
        """Return the anchor positions that are within `radius` of field `index`, or under it as a heading."""
        field = self._candidates[index]
        if not in_order:
            return field.get_nearby_mask(radius, 1) | field.get_nearby_mask(radius, -1)
        if radius and field.is_shared:
            return field.get_section_mask(self._assigner.get_conflicting_starts(self._paths[index]))
        return field.get_nearby_mask(radius, -1 if index > self._anchor_index else 1)

    def _assign_around(self, anchor: Span, parent_range: range | None) -> _Assignment | None:
        """Return the assignment that gives each field its best mention near `anchor`, working outward."""
        anchor_index, claims = self._anchor_index, self._claims
        start, end = self._segments.get_bounds(anchor.start)
        extent = (self._segments.get_position(anchor.start),) * 2  # the positions that the record covers
        cost = _get_inside_cost(anchor, anchor[:2] in claims)
        unavoidable_cost = _INEXACT_COST * (sum(not field.has_exact for field in self._candidates) + 0.5)
        # If the segment has several mentions of the anchor value, clauses must distinguish them.
        is_anchor_repeated = _count_between(self._candidates[anchor_index].starts, start, end) > 1
        spans, used = [anchor] * len(self._candidates), {anchor}
        for index in (*range(anchor_index + 1, len(spans)), *range(anchor_index - 1, -1, -1)):
            field, follows_anchor = self._candidates[index], index > anchor_index
            neighbor = spans[index - 1 if follows_anchor else index + 1]
            if not start <= neighbor.start < end and _count_between(field.starts, start, end):
                neighbor = anchor
            middle = bisect_left(field.starts, neighbor.start)
            nearby = field.spans[max(middle - 2, 0) : middle + 3]
            if inside := [span for span in nearby if start <= span.start < end]:
                best = (
                    inside[0]
                    if len(inside) == 1
                    else self._select_inside(inside, neighbor, follows_anchor, used)
                )
                cost += _get_inside_cost(best, best[:2] in claims or best in used)
                if is_anchor_repeated:
                    cost += self._get_clause_cost(index, best, anchor)
            elif self._strict:
                return None
            else:
                span_cost, best, extent = self._select_outside(index, nearby, anchor, extent, used)
                cost += span_cost
                if span_cost <= LINE_DISTANCE:
                    unavoidable_cost += span_cost
            spans[index] = best
            used.add(best)
        if parent_range and anchor.start not in parent_range:
            return _Assignment(cost + _OUTSIDE_PARENT_COST, anchor, spans, is_optimal=False)
        return _Assignment(cost, anchor, spans, cost < unavoidable_cost)

    def _select_inside(self, spans: list[Span], neighbor: Span, follows: bool, used: set[Span]) -> Span:
        """Return the best of `spans` in the anchor's segment: unused, unclaimed, then nearest `neighbor`."""

        def get_rank(span: Span) -> tuple[bool, bool, int]:
            start, end = _get_gap(span, neighbor)
            distance = end - start + 40 * self._count_clause_breaks(start, end)  # in characters
            if (span > neighbor) != follows:
                distance += 12
            if not span.exact:
                distance += 30
            return span in used, span[:2] in self._claims, distance

        return min(spans, key=get_rank)

    def _select_outside(
        self, index: int, spans: list[Span], anchor: Span, extent: tuple[int, int], used: set[Span]
    ) -> tuple[float, Span, tuple[int, int]]:
        """Return the cost, span and new extent for the best of `spans` outside the anchor's segment."""
        cost, _, best = min(
            (self._get_outside_cost(index, span, anchor, extent, used), abs(span.start - anchor.start), span)
            for span in spans
        )
        if cost < _MAX_LINEAR_DISTANCE and not self._candidates[index].is_shared:
            position = self._segments.get_position(best.start)
            extent = min(extent[0], position), max(extent[1], position)
        return cost, best, extent

    def _get_outside_cost(
        self, index: int, span: Span, anchor: Span, extent: tuple[int, int], used: set[Span]
    ) -> float:
        """Return the cost of `span` for field `index`, where the record's other spans cover `extent`."""
        position = self._segments.get_position(span.start)
        distance = max(extent[0] - position, position - extent[1], SENTENCE_DISTANCE)
        cost: float = (
            distance if distance < _MAX_LINEAR_DISTANCE else _MAX_LINEAR_DISTANCE + distance.bit_length()
        )
        # Equal values in one row, such as two years' amounts, don't conflict with each other.
        field, (segment_start, _) = self._candidates[index], self._segments.get_bounds(span.start)
        first_in_segment = field.spans[bisect_left(field.starts, segment_start)]
        has_conflict = self._has_conflict_between(index, first_in_segment if span > anchor else span, anchor)
        if field.is_shared:
            is_heading = span < anchor and not has_conflict  # A heading applies until the next one.
            cost = SENTENCE_DISTANCE if is_heading else cost + LINE_DISTANCE
        elif span in used or span[:2] in self._claims:
            cost += _CLAIMED_OUTSIDE_COST
        if has_conflict:
            cost += _CONFLICT_COST
        if (span > anchor) != (index > self._anchor_index):
            cost += _OUT_OF_ORDER_COST
        return cost if span.exact else cost + _INEXACT_COST

    def _get_clause_cost(self, index: int, span: Span, anchor: Span) -> float:
        """Return the cost of the clause breaks and conflicting values between `span` and `anchor`."""
        break_count = self._count_clause_breaks(*_get_gap(span, anchor))
        if self._has_conflict_between(index, span, anchor):
            break_count += 4
        return _CLAUSE_COST * break_count

    def _count_clause_breaks(self, start: int, end: int) -> int:
        return min(len(_CLAUSE_BREAK.findall(self._assigner.text, start, min(end, start + 200))), 5)

    def _has_conflict_between(self, index: int, span: Span, anchor: Span) -> bool:
        """Return whether any record's value for field `index` is between `span` and `anchor`."""
        starts = self._assigner.get_conflicting_starts(self._paths[index])
        return _count_between(starts, *_get_gap(span, anchor)) > 0


def _get_inside_cost(span: Span, is_claimed: bool) -> float:
    """Return the cost of a `span` in the anchor's segment."""
    cost = _CLAIMED_COST if is_claimed else 0.0
    return cost if span.exact else cost + _INEXACT_COST


def _sort_duplicates(assignments: list[_Assignment | None], indexes: list[int]) -> None:
    """Give the equal records at `indexes` their assignments in the text's order, cycling if there are few."""
    distinct = {
        tuple(assignment.spans): assignment for index in indexes if (assignment := assignments[index])
    }
    ordered = sorted(distinct.values(), key=lambda assignment: assignment.spans)
    for rank, index in enumerate(indexes):
        assignments[index] = ordered[rank % len(ordered)]


def _get_gap(first: Span, second: Span) -> tuple[int, int]:
    return (first.end, second.start) if first < second else (second.end, first.start)


def _count_between(starts: list[int], start: int, end: int) -> int:
    return bisect_left(starts, end) - bisect_left(starts, start)
