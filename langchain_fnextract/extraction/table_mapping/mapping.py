"""A table's mapping, which predicts the values of rows and builds their record tree."""

import json
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

from ...alignment import Span, find_mentions
from ...documents import TextRange
from ...records.editing import add_warning
from ...records.grounding import align_tree, is_quotable
from ...records.paths import to_field_path, truncate_before_index
from ...records.tree import Leaf, NodeWarning, from_json_value, get_subtree
from ...schema import Path, get_node
from ...schema.issues import format_pointer
from ..chunk_extraction import ChunkExtractor, ChunkResult
from .cells import FREE_TEXT, CellProfile
from .conversions import ABSENT, Constant, Value, decode_value
from .observations import CONTEXT, Observations, build_chunk
from .sections import Row, Section
from .sources import Source, infer_sources, predict_value

_MAX_SPARSE_FRACTION = 0.2
_MIN_SENTENCE_WORD_COUNT = 4
_REVIEW_ROW_COUNT = 3

Prediction = dict[Path, Value | None]
"""The values of a row's record. None stands for one that the sample leaves open."""


class TableMapping:
    """The sources of each field of a table's records. `profiles` has each column's cell profiles."""

    def __init__(self, extractor: ChunkExtractor, profiles: list[dict[str, CellProfile]]) -> None:
        self._extractor, self._profiles = extractor, profiles
        self._schema, self._fields = extractor.prompter.schema, extractor.prompter.fields
        self.sources: dict[Path, list[Source]] = {}
        self._list_path: Path = ()
        self._parents: dict[Section, tuple[dict[str, Any], ...]] = {}

    def fit_observations(self, observations: Observations) -> str | None:
        """Infer the sources of every observed field. Return the reason if that fails, or else None."""
        row_observations = {row: observation for row, observation in observations.items() if observation}
        list_paths = {observation.list_path for observation in row_observations.values()}
        if len(list_paths) != 1:
            return (
                "The sample did not give one record for each row in one list, "
                "or a value outside the list may depend on the rows."
            )
        self._list_path = list_paths.pop()
        self._parents = {row.section: observation.parents for row, observation in row_observations.items()}
        paths = dict.fromkeys(
            path for observation in row_observations.values() for path in observation.values
        )
        self.sources = {path: infer_sources(path, row_observations, self._profiles) for path in paths}
        pointers = [format_pointer(path) for path, sources in self.sources.items() if not sources]
        return f"No column and conversion gives {', '.join(pointers)}." if pointers else None

    def describe_sources(self, predictions: dict[Row, Prediction]) -> str:
        """Return the source of each field and a few rows with their records, as text for the model."""
        lines = []
        for path, (source, *_) in self.sources.items():
            origin = "the context" if source.column == CONTEXT else f"column {source.column + 1}"
            lines.append(f"{format_pointer(path)} is from {origin}.")
        lines.append("Any other field is always empty. For example:")
        for row, prediction in islice(predictions.items(), _REVIEW_ROW_COUNT):
            record_text = json.dumps(_build_record(prediction), ensure_ascii=False, default=str)
            lines.append(f"| {' | '.join(row.cells)} | gives {record_text}")
        return "\n".join(lines)

    def predict_rows(self, rows: list[Row]) -> dict[Row, Prediction]:
        """Return the prediction for each row, unless it has a remark or is an invalid record."""
        remark_rows = set(self._iter_rows_with_remarks(rows))
        predictions = {row: self._predict_row(row) for row in rows if row not in remark_rows}
        complete_rows = [row for row, prediction in predictions.items() if None not in prediction.values()]
        for section, section_rows in groupby(complete_rows, key=lambda row: row.section):
            if section in self._parents:
                for row in self._find_invalid_rows(list(section_rows), predictions):
                    del predictions[row]
        return predictions

    def build_chunk_result(
        self, rows: list[Row], predictions: dict[Row, Prediction], warnings: list[str]
    ) -> ChunkResult:
        """Return the aligned records of `rows`, which are consecutive and in one section."""
        document, chunk = self._extractor.document, build_chunk(self._extractor, rows)
        value = self._build_reply(rows, predictions)
        tree = from_json_value(value)
        align_tree(tree, value, self._fields, document.text, chunk, document.conventions)
        for row, record in zip(rows, get_subtree(tree, self._list_path), strict=True):
            cells = document.find_cells(TextRange(row.start, row.end))
            for path, (source, *_) in self.sources.items():
                if source.column != CONTEXT and type(leaf := get_subtree(record, path)) is Leaf:
                    is_constant = isinstance(source.conversions[source.get_key(row)][0], Constant)
                    self._align_with_cell(leaf, path, cells[source.column], is_constant=is_constant)
        for reason in warnings:
            add_warning(tree, truncate_before_index(self._list_path), NodeWarning(reason))
        return ChunkResult(chunk, tree, is_mapped=True)

    def _find_invalid_rows(self, rows: list[Row], predictions: dict[Row, Prediction]) -> set[Row]:
        """Return the `rows`, which are in one section, whose predicted record fails validation."""
        _, issues = self._schema.check(self._build_reply(rows, predictions))
        depth = len(self._list_path)
        return {
            rows[int(issue.path[depth])]
            for issue in issues
            if len(issue.path) > depth and to_field_path(issue.path[:depth]) == self._list_path
        }

    def _iter_rows_with_remarks(self, rows: list[Row]) -> Iterator[Row]:
        """Yield the rows with free text in a column that gives no field, if it may still affect the record.

        It may if few rows have any, or if it is a sentence and the sample left a field empty.
        """
        used_columns = {source.column for sources in self.sources.values() for source in sources}
        properties = get_node(self._fields.root, (*self._list_path, 0)).get("properties", {})
        has_empty_field = bool(properties.keys() - {path[0] for path in self.sources})
        for column, profiles in enumerate(self._profiles):
            if column in used_columns:
                continue
            text_rows = [row for row in rows if profiles[row.cells[column]].shape == FREE_TEXT]
            if len(text_rows) < _MAX_SPARSE_FRACTION * len(rows):
                yield from text_rows
            elif has_empty_field:
                yield from (row for row in text_rows if _is_sentence(row.cells[column]))

    def _predict_row(self, row: Row) -> Prediction:
        values = {path: predict_value(sources, row) for path, sources in self.sources.items()}
        return {path: value for path, value in values.items() if value != ABSENT}

    def _build_reply(self, rows: list[Row], predictions: dict[Row, Prediction]) -> Any:
        """Return the coerced reply for `rows`, under the parents that the model gave their section."""
        parents = list(self._parents[rows[0].section])
        value: Any = [_build_record(predictions[row]) for row in rows]
        for step in reversed(self._list_path):
            if type(step) is int:
                parent = parents.pop()
                value = [parent | value if isinstance(value, dict) else value]
            else:
                value = {step: value}
        return self._schema.mend(value)

    def _align_with_cell(self, leaf: Leaf, path: Path, cell: TextRange, *, is_constant: bool) -> None:
        """Move the span of `leaf` into the `cell` that gave it. A constant moves only to a mention there."""
        cell_text = self._extractor.document.text[cell.start : cell.end]
        traits = self._fields.get_traits((*self._list_path, 0, *path))
        if traits.is_cited and cell_text:
            leaf.quote, leaf.span = cell_text, Span(*cell, False)
        elif (leaf.span and cell.start <= leaf.span.start < cell.end) or not is_quotable(leaf.value):
            return
        elif mentions := find_mentions(cell_text, leaf.value):
            leaf.span = Span(cell.start + mentions[0].start, cell.start + mentions[0].end, mentions[0].exact)
        elif is_constant:
            return
        else:
            leaf.span = Span(*cell, False)
        leaf.has_weak_span = traits.is_label


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) >= _MIN_SENTENCE_WORD_COUNT


def _build_record(prediction: Prediction) -> dict[str, Any]:
    record: dict[Any, Any] = {}
    for path, value in prediction.items():
        parent = record
        for key in path[:-1]:
            if not isinstance(parent.get(key), dict):
                parent[key] = {}
            parent = parent[key]
        assert value is not None
        parent.setdefault(path[-1], decode_value(value))
    return record
