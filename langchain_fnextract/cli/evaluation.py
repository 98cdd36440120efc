"""Runs an extractor on labelled documents for `fnextract eval`, and reports its scores."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

from ..documents import Document
from ..errors import truncate_repr
from ..extraction import Extractor
from ..jobs.scoring import Miss, Scores, WarningCoverage
from ..models import Usage
from ..prompts.examples import validate_output
from ..results import Extraction
from ..results.redaction import mask_values, redact_result
from ..results.typed_serialization import serialize_typed_data


class Evaluation:
    """The scores of `extractor` on `rows`, the documents and gold data in the file `gold_path`."""

    def __init__(self, extractor: Extractor[Any], rows: list[tuple[Document, Any]], gold_path: Path) -> None:
        self.incomplete_count = 0
        self._extractor, self._schema = extractor, extractor.schema
        self._documents = [document for document, _ in rows]
        self._gold_values = [
            validate_output(self._schema, gold, f"{gold_path}, row {number}")
            for number, (_, gold) in enumerate(rows, 1)
        ]
        self._results: dict[int, Extraction[Any]] = {}
        self._scores, self._coverage, self._usage = Scores(), WarningCoverage(), Usage()
        self._seconds = 0.0

    def score_rows(self) -> None:
        """Extract from every document and score it. Incomplete rows are reported on standard error."""
        start_time, console = time.perf_counter(), Console(stderr=True)
        results = self._extractor.batch_as_completed(self._documents)
        self._results = dict(
            track(results, "Extracting", len(self._documents), console=console, transient=True)
        )
        self._seconds = time.perf_counter() - start_time
        for index, document in enumerate(self._documents):
            result = self._results[index]
            prediction = self._schema.dump_value(result.data)
            gold = self._schema.dump_value(self._gold_values[index])
            self._scores.add_document(document.text, prediction, gold)
            self._coverage.add_document(
                self._unwrap_data(prediction), self._unwrap_data(gold), result.warnings
            )
            self._usage += result.usage
            if not result.complete:
                self.incomplete_count += 1
                message = redact_result(result).problems[0].message
                console.print(f"Row {index + 1} is incomplete: {message!r}", markup=False)

    def to_json(self, miss_count: int) -> dict[str, Any]:
        return {
            **self._scores.overall.to_json(),
            "fields": {name: tally.to_json() for name, tally in self._scores.fields.items()},
            "warnings": asdict(self._coverage),
            "documents": len(self._documents),
            "incomplete": self.incomplete_count,
            "usage": self._usage.model_dump(mode="json"),
            "seconds": round(self._seconds, 2),
            "misses": [asdict(self._redact_miss(miss)) for miss in self._scores.get_worst_misses(miss_count)],
        }

    def print_report(self, miss_count: int) -> None:
        scores, coverage, usage = self._scores, self._coverage, self._usage
        _print_scores(scores, [self._redact_miss(miss) for miss in scores.get_worst_misses(miss_count)])
        click.echo(
            f"\nWarnings flag {_format_share(coverage.flagged_errors, coverage.errors)} errors "
            f"and {_format_share(coverage.flagged_correct, coverage.correct)} correct values."
        )
        document_count = len(self._documents)
        click.echo(
            f"F1 {scores.overall.f1:.3f} on {document_count} documents ({self.incomplete_count} incomplete). "
            f"{usage.requests} requests, {usage.input_tokens:,} tokens in, {usage.output_tokens:,} out. "
            f"{self._seconds:.1f} s, {self._seconds / document_count:.2f} s a document."
        )

    def _unwrap_data(self, data: dict[str, Any]) -> Any:
        return data[self._schema.wrapper] if self._schema.wrapper else data

    def _redact_miss(self, miss: Miss) -> Miss:
        """Return `miss` with the secret and excluded values of its result and its gold data masked."""
        result, gold = self._results[miss.row - 1], self._gold_values[miss.row - 1]
        json_gold = self._unwrap_data(self._schema.dump_value(gold))
        serialized_gold, _ = serialize_typed_data(self._schema, gold, json_gold)
        concealed_values = list(serialized_gold.concealed_values.values())
        if result.serialized:
            concealed_values += result.serialized.concealed_values.values()
        return replace(
            miss,
            text=mask_values(redact_result(result).text, concealed_values),
            missed=[(name, mask_values(value, concealed_values)) for name, value in miss.missed],
            extra=[(name, mask_values(value, concealed_values)) for name, value in miss.extra],
        )


def _format_share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.0%})" if total else "0 of 0"


def _print_scores(scores: Scores, misses: list[Miss]) -> None:
    metric_columns = (Column(name, justify="right") for name in ("precision", "recall", "F1", "gold"))
    table = Table("field", *metric_columns, box=box.SIMPLE_HEAD, show_edge=False)
    for name, tally in [*sorted(scores.fields.items()), ("all", scores.overall)]:
        rates = (f"{rate:.3f}" for rate in (tally.precision, tally.recall, tally.f1))
        table.add_row(name, *rates, str(tally.right + tally.missed))
    Console(markup=False, emoji=False, highlight=False).print(table)
    for miss in misses:
        click.echo(f"\nRow {miss.row}: {truncate_repr(miss.text, 200)}")
        for label, items in (("missed", miss.missed), ("extra ", miss.extra)):
            for name, value in items:
                click.echo(f"  {label} {name}: {truncate_repr(value, 160)}")
