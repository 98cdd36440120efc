"""Learns one table's mapping in rounds of samples, and decides which rows it proves."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import groupby

from ...documents import Document, split_into_chunks
from ...models import Steps
from ...prompts.omissions import find_stated_rules
from ..chunk_extraction import ChunkExtractor
from .mapping import Prediction, TableMapping
from .observations import Observations, observe_rows
from .sampling import Features, RowSampler
from .sections import Row
from .sources import MIN_SUPPORT
from .stated_rules import has_descriptions, request_review

UNREVIEWED_RULE_REASON = (
    "The instructions or a description may have a rule for rare rows, which the model could not exclude."
)

_MAX_ROUND_COUNT = 5
_MAX_GAP_EDGE_LENGTH = 1000  # the characters before and after proven rows that a review shows


class TableMapper:
    """A driver runs the steps from `plan_round`, and passes what they return to `add_observations`.

    After the last round, it does the same with `plan_review` and `add_reviews`.

    A sampled row is confirmed if the model gave exactly the record that the mapping predicts. A row is proven
    if confirmed rows have each of its features, and enclose each of its numbers and dates.
    """

    def __init__(self, extractor: ChunkExtractor, rows: list[Row], keywords: Container[str]) -> None:
        self._extractor, self.rows = extractor, rows
        self._sampler = RowSampler(rows, extractor.document.conventions, keywords)
        self.mapping = TableMapping(extractor, self._sampler.profiles)
        self._observations: Observations = {}
        self.sent_rows: set[Row] = set()
        self.proven_rows: dict[Row, Prediction] = {}
        self.failure_reason = "The table's cells vary too much for a sample of half of its rows."
        """Why no row is mapped, if none is."""
        self.warnings: list[str] = []
        """Why the proven rows may still differ from a full extraction's."""
        self._request_counts: Counter[Row] = Counter()
        self._round_count = 0
        # A row with a shape that no other row has can prove nothing.
        unique_features = self._sampler.find_missing_features(rows, rows)
        self._candidates = [row for row in rows if not unique_features[row]]
        missing_features = self._sampler.find_missing_features(self._candidates, [])
        self._sample = self._sampler.select_sample(missing_features, [])

    def plan_round(self, chunk_size: int) -> list[Steps[Observations]]:
        """Return the steps for the next sample, if any. All samples together have at most half the rows."""
        sample, self._sample = sorted(set(self._sample), key=lambda row: row.start), []
        pending_count = len(sample) + (0 if self._round_count else self._sampler.spot_check_count)
        is_too_large = 2 * (self._request_counts.total() + pending_count) > len(self.rows)
        if is_too_large or self._round_count == _MAX_ROUND_COUNT:
            return []
        self._request_counts.update(sample)
        batches = list(_iter_batches(sample, chunk_size))
        self.sent_rows.update(row for batch in batches for row in (*batch[0].rows_above, *batch))
        return [observe_rows(self._extractor, batch) for batch in batches]

    def add_observations(self, batches: Iterable[Observations]) -> None:
        """Infer the mapping again, and update `proven_rows` and the next sample."""
        for observations in batches:
            self._observations |= observations
        self._round_count += 1
        self.proven_rows, self.warnings = {}, []
        if failure_reason := self.mapping.fit_observations(self._observations):
            self.failure_reason = failure_reason
            if self._round_count == 1:  # The first sample may have too few ordinary rows.
                self._sample = self._select_spot_checks(self._candidates)
        else:
            self._prove_rows()

    def _prove_rows(self) -> None:
        """Compare the mapping with the observations, and set `proven_rows` if no difference is open."""
        predictions = self.mapping.predict_rows(self._candidates)
        confirmed_rows = self._list_confirmed_rows(predictions)
        missing_features = self._find_missing_features(predictions, confirmed_rows)
        covered_rows = [row for row, features in missing_features.items() if not features]
        # A rare feature may explain why a row differs. Otherwise the model erred, or follows an unknown rule.
        contradictions = (self._observations.keys() - confirmed_rows).intersection(covered_rows)
        repeated_rows = {row for row in contradictions if self._request_counts[row] > 1}
        if contradictions:
            self.failure_reason = "The model's records for ordinary rows differ from the mapping's."
        if self._suggests_rule(repeated_rows) or 2 * len(contradictions) > len(confirmed_rows):
            return
        self._sample = [
            *contradictions - repeated_rows,
            *self._select_next_sample(missing_features, confirmed_rows),
        ]
        if self._round_count == 1 or contradictions != repeated_rows:
            self._sample += self._select_spot_checks(missing_features)
            return
        enclosed_rows = self._sampler.select_enclosed_rows(covered_rows, confirmed_rows)
        self.proven_rows = {row: predictions[row] for row in enclosed_rows if row not in repeated_rows}
        self.warnings = list(map(_describe_contradiction, repeated_rows))

    def plan_review(self, chunk_size: int) -> list[Steps[bool | None]]:
        """Return the steps that ask the model for a stated rule. A small model's answer is not reliable."""
        if not self.proven_rows or self._extractor.requester.profile.supports_grammar:
            return []
        mapping_text = self.mapping.describe_sources(self.proven_rows)
        text = self.rows[0].section.header + "\n".join(dict.fromkeys(self._iter_surrounding_lines()))
        return [
            request_review(self._extractor, mapping_text, chunk.header + text[chunk.start : chunk.end])
            for chunk in split_into_chunks(Document(text), chunk_size)
        ]

    def add_reviews(self, answers: list[bool | None]) -> None:
        """Discard the proven rows if there is a rule. Without an answer, discard them or add a warning."""
        prompter = self._extractor.prompter
        if not self.proven_rows or (answers and all(answers)):
            return
        if False in answers:
            self.proven_rows = {}
            self.failure_reason = (
                "The model says that the instructions, the schema or the text around the table "
                "have a rule that the mapping doesn't apply."
            )
        elif find_stated_rules(prompter):
            self.proven_rows, self.failure_reason = {}, UNREVIEWED_RULE_REASON
        elif has_descriptions(prompter):
            self.warnings.append(
                "The model could not confirm that the schema's descriptions have no rule for rare rows. "
                "The table mapping applies only what its sample showed."
            )

    def _iter_surrounding_lines(self) -> Iterator[str]:
        """Yield the lines near the proven rows: headings, notes, and the rows that the model reads."""
        text = self._extractor.document.text
        starts = [0, *(row.end for row in self.proven_rows)]
        ends = [*(row.start for row in self.proven_rows), len(text)]
        for start, end in zip(starts, ends, strict=True):
            if end - start > 2 * _MAX_GAP_EDGE_LENGTH:
                yield from text[start : start + _MAX_GAP_EDGE_LENGTH].splitlines()
                yield from text[end - _MAX_GAP_EDGE_LENGTH : end].splitlines()
            else:
                yield from text[start:end].splitlines()

    def _suggests_rule(self, repeated_rows: set[Row]) -> bool:
        """Return whether the rows that differed twice are more than one record with a wrong value."""
        return len(repeated_rows) > 1 or any(self._observations[row] is None for row in repeated_rows)

    def _list_confirmed_rows(self, predictions: dict[Row, Prediction]) -> list[Row]:
        return [
            row
            for row, observation in self._observations.items()
            if observation is not None and observation.values == predictions.get(row)
        ]

    def _find_missing_features(
        self, predictions: dict[Row, Prediction], confirmed_rows: list[Row]
    ) -> dict[Row, Features]:
        """Return the missing features of each row. A value that the mapping leaves open counts as one."""
        missing_features = self._sampler.find_missing_features(list(predictions), confirmed_rows)
        for row, prediction in predictions.items():
            for path, value in prediction.items():
                if value is None:
                    keys = [source.get_key(row) for source in self.mapping.sources[path]]
                    missing_features[row][(path, *keys)] = MIN_SUPPORT
        return missing_features

    def _select_spot_checks(self, rows: Iterable[Row]) -> list[Row]:
        return self._sampler.select_spot_checks([row for row in rows if row not in self._observations])

    def _select_next_sample(
        self, missing_features: dict[Row, Features], confirmed_rows: list[Row]
    ) -> list[Row]:
        unobserved_features = {
            row: features for row, features in missing_features.items() if row not in self._observations
        }
        return self._sampler.select_sample(unobserved_features, confirmed_rows)


def _describe_contradiction(row: Row) -> str:
    return (
        f"The model twice gave other values than the table mapping for characters {row.start} to "
        f"{row.end}, and its own are used there. It might also differ for rows that were not sampled."
    )


def _iter_batches(rows: list[Row], chunk_size: int) -> Iterator[list[Row]]:
    """Yield the `rows` of each section, in groups of at most `chunk_size` characters or one row."""
    for _, section_rows in groupby(rows, key=lambda row: row.section):
        batch: list[Row] = []
        length = 0
        for row in section_rows:
            if batch and length + row.end - row.start > chunk_size:
                yield batch
                batch, length = [], 0
            batch.append(row)
            length += row.end - row.start
        yield batch
