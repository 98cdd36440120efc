"""The share of the embedded model's real errors that get a warning, on receipts and two swimming tables.

    python -m benchmarks.warning_coverage DATA_DIR

DATA_DIR holds extract/sroie/ and extractbench/swimming/. The receipts are those of `extraction_accuracy`,
with its 8 examples, and the tables have none. Any difference from the gold counts as an error.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.extraction_accuracy import MODEL, load_dataset
from benchmarks.stored import StoredLocal
from benchmarks.table import Row
from langchain_fnextract import Extractor
from langchain_fnextract.jobs.scoring import WarningCoverage


def measure_coverage(title: str, extractor: Extractor, sources: list[Any], gold_values: list[Any]) -> Row:
    coverage = WarningCoverage()
    results = extractor.batch(sources)
    for result, gold in zip(results, gold_values, strict=True):
        coverage.add_document(result.json_data, gold, result.warnings)
    problem_count = sum(len(result.problems) for result in results)
    return Row(
        f"Warnings on {title}",
        f"{coverage.flagged_errors} of {coverage.errors} errors, "
        f"{coverage.flagged_correct} of {coverage.correct} correct values; {problem_count} problems",
    )


def run_benchmark(data_dir: Path, sample_size: int = 40) -> Iterator[Row]:
    receipts = load_dataset(data_dir, "sroie", "report", sample_size)
    yield measure_coverage(
        f"{len(receipts.rows)} receipts",
        Extractor(receipts.schema, MODEL, examples=receipts.examples, on_error="collect"),
        [row["text"] for row in receipts.rows],
        [row["gold"] for row in receipts.rows],
    )
    directory = Path(data_dir, "extractbench", "swimming")
    paths = sorted(directory.glob("*.pdf"))
    yield measure_coverage(
        f"{len(paths)} swimming tables",
        Extractor(json.loads((directory / "schema.json").read_bytes()), StoredLocal(), on_error="collect"),
        paths,
        [json.loads(path.with_suffix(".gold.json").read_bytes()) for path in paths],
    )


if __name__ == "__main__":
    for row in run_benchmark(Path(sys.argv[1])):
        print(row, flush=True)
