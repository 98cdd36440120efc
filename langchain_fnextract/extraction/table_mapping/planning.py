"""Divides a document into the chunks that a table mapping extracts and those that the model does."""

from bisect import bisect_right
from collections.abc import Generator, Iterator
from itertools import chain, islice
from typing import Any

from ...documents import Chunk, TextRange
from ...documents.structure import strip_range
from ...models import Steps, Usage
from ...prompts.omissions import find_stated_rules
from ..chunk_extraction import ChunkExtractor, ChunkResult
from .mapper import UNREVIEWED_RULE_REASON, TableMapper
from .sections import MIN_TABLE_ROW_COUNT, Row, find_long_tables
from .stated_rules import collect_keywords, describe_unsupported_prompt

_MIN_RUN_LENGTH = 4  # fewer rows cost the model less than another request does
_MAX_CHUNK_ROW_COUNT = 100

_Round = tuple[list[Steps[Any]], list[Any]]


class MappingPlanner:
    """A driver runs each of `iter_rounds`, and then `plan_chunks`. `chunks` are a full extraction's."""

    def __init__(self, extractor: ChunkExtractor, chunks: list[Chunk], chunk_size: int) -> None:
        self._extractor, self._chunks, self._chunk_size = extractor, chunks, chunk_size
        self._mappers: list[TableMapper] = []
        self._mapped_row_count = 0
        self._failure_reason: str | None = None
        self._error: Exception | None = None
        """What stopped a sample's request: a fatal error, or its deferral to a batch."""

    def iter_rounds(self) -> Iterator[_Round]:
        """Yield the steps of each round of samples and of the review, with a list for their outcomes."""
        tables = find_long_tables(self._extractor.document)
        self._failure_reason = self._describe_unsupported_input(tables)
        if self._failure_reason:
            return
        keywords = collect_keywords(self._extractor)
        mappers = self._mappers = [TableMapper(self._extractor, rows, keywords) for rows in tables]
        while any(plans := [mapper.plan_round(self._chunk_size) for mapper in mappers]):
            for mapper, batches in (yield from self._run_round(plans)):
                if batches:
                    mapper.add_observations(batches)
        if not self._error:
            reviews = [mapper.plan_review(self._chunk_size) for mapper in mappers]
            for mapper, answers in (yield from self._run_round(reviews)):
                mapper.add_reviews(answers)

    def _run_round(self, plans: list[Any]) -> Generator[_Round, None, list[tuple[TableMapper, list[Any]]]]:
        """Yield the steps of all `plans`. Return each mapper with its outcomes, or none after an error."""
        outcomes: list[Any] = []
        yield list(chain.from_iterable(plans)), outcomes
        self._error = next((item for item in outcomes if isinstance(item, Exception)), None)
        if self._error:
            return []
        remaining_outcomes = iter(outcomes)
        groups = [list(islice(remaining_outcomes, len(plan))) for plan in plans]
        return list(zip(self._mappers, groups, strict=True))

    def _describe_unsupported_input(self, tables: list[list[Row]]) -> str | None:
        """Return why no sample is requested, or None."""
        extractor = self._extractor
        if not tables:
            return f"No table has a header and {MIN_TABLE_ROW_COUNT} regular rows."
        if any(chunk.page_images for chunk in self._chunks):
            return "The page images may show more than the cells."
        if extractor.requester.profile.supports_grammar and find_stated_rules(extractor.prompter):
            return UNREVIEWED_RULE_REASON
        return describe_unsupported_prompt(extractor)

    def plan_chunks(self) -> list[tuple[Chunk, Steps[list[ChunkResult]] | None]]:
        """Return the chunks in order. Those of proven rows have the steps that map them."""
        if self._error:
            return [(Chunk(0, len(self._extractor.document.text)), _raise_error(self._error))]
        runs = [(run, mapper) for mapper in self._mappers for run in self._iter_runs(mapper)]
        if not runs:
            return [(chunk, None) for chunk in self._chunks]
        plan: list[tuple[Chunk, Steps[list[ChunkResult]] | None]] = []
        offset, notes = 0, tuple[TextRange, ...]()
        for run, mapper in sorted(runs, key=lambda item: item[0][0].start):
            plan += [(chunk, None) for chunk in self._clip_chunks(offset, run[0].start, notes)]
            plan += _plan_run(mapper, run)
            self._mapped_row_count += sum(row not in mapper.sent_rows for row in run)
            offset, notes = run[-1].end, run[-1].section.notes
        end = len(self._extractor.document.text)
        return plan + [(chunk, None) for chunk in self._clip_chunks(offset, end, notes)]

    def count_rows(self) -> Usage:
        """Return how many table rows the mapping and the model take, and why a table is not mapped."""
        row_count = sum(len(table.rows) for table in self._extractor.document.tables)
        reasons = (mapper.failure_reason for mapper in self._mappers if not any(self._iter_runs(mapper)))
        return Usage(
            mapped_rows=self._mapped_row_count,
            model_rows=row_count - self._mapped_row_count,
            unmapped_reason=next(reasons, self._failure_reason) if row_count else None,
        )

    def _iter_runs(self, mapper: TableMapper) -> Iterator[list[Row]]:
        """Yield the consecutive proven rows. The row before an unproven one is left for the model to see."""
        runs: list[list[Row]] = [[]]
        for row, next_row in zip(mapper.rows, [*mapper.rows[1:], None], strict=True):
            is_adjacent = next_row is not None and self._are_adjacent(row, next_row)
            is_mapped = row in mapper.proven_rows and (not is_adjacent or next_row in mapper.proven_rows)
            if is_mapped:
                runs[-1].append(row)
            if not (is_mapped and is_adjacent):
                runs.append([])
        return (run for run in runs if len(run) >= _MIN_RUN_LENGTH)

    def _are_adjacent(self, row: Row, next_row: Row) -> bool:
        """Return whether only white space and a repeated header lie between two rows."""
        if row.section is not next_row.section:
            return False
        gap_lines = self._extractor.document.text[row.end : next_row.start].splitlines()
        return all(line.strip() in row.section.header for line in gap_lines)

    def _clip_chunks(self, start: int, end: int, notes: tuple[TextRange, ...]) -> Iterator[Chunk]:
        """Yield the chunks' parts from `start` to `end`. `notes` are those of the preceding rows."""
        document, chunks = self._extractor.document, self._chunks
        content = strip_range(document.text, start, end)
        offset = content.start
        while offset < content.end:
            if content.end - offset <= self._chunk_size and offset == content.start:
                chunk = Chunk(offset, end)
            else:
                chunk = chunks[bisect_right(chunks, offset, key=lambda item: item.end)]
            chunk_start, offset = max(chunk.start, content.start), min(chunk.end, end)
            table = document.find_table(chunk_start)
            header = table.header_text if table and chunk_start >= table.body_start else ""
            open_record = notes if header and chunk_start == content.start else ()
            yield Chunk(chunk_start, offset, header, open_record=open_record)


def _raise_error(error: Exception) -> Steps[list[ChunkResult]]:
    yield from ()
    raise error


def _plan_run(mapper: TableMapper, run: list[Row]) -> Iterator[tuple[Chunk, Steps[list[ChunkResult]]]]:
    """Yield the chunks of `run`, each with the steps that map its rows."""
    for index in range(0, len(run), _MAX_CHUNK_ROW_COUNT):
        rows = run[index : index + _MAX_CHUNK_ROW_COUNT]
        warnings, mapper.warnings = mapper.warnings, []  # The first chunk reports them for the whole list.
        yield Chunk(rows[0].start, rows[-1].end), _map_rows(mapper, rows, warnings)


def _map_rows(mapper: TableMapper, rows: list[Row], warnings: list[str]) -> Steps[list[ChunkResult]]:
    yield from ()
    return [mapper.mapping.build_chunk_result(rows, mapper.proven_rows, warnings)]
