"""A 15-page table gives every row once, on its page: `python -m benchmarks.job_table DATA_DIR`."""

import re
import sys
import time
from pathlib import Path

from benchmarks.table import Row
from langchain_fnextract import Extractor, read_document
from tests.jobs.table_reader import build_responder, build_schema, list_rows_with_pages
from tests.server import ScriptedServer

HEADINGS = ["Notice Date", "Effective", "Received", "Company", "City", "No. Of", "Layoff/Closure"]
NAMES = ["notice", "effective", "received", "company", "city", "employees", "kind"]
# As pdfplumber, an independent reader, counts them.
NOTICE_COUNT = 633


def run_benchmark(data_dir, sample=None):
    path = Path(data_dir) / "documents/warn-report.pdf"
    pages = enumerate(read_document(path).text.split("\f"), 1)
    expected = [
        ({number}, *line.split(" | "))
        for number, page in pages
        for line in re.findall(r"\| (\d\d/.*) \|\n", page)
    ]
    table_rows = []
    for limit in (None, 4000, 600):
        with ScriptedServer(build_responder(HEADINGS, NAMES, limit)) as server:
            start_time, cpu_seconds = time.perf_counter(), time.process_time()
            result = Extractor(build_schema(NAMES), server.llm(), on_error="collect").invoke(path)
            seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - cpu_seconds
        actual = list_rows_with_pages(result)
        correct_count = sum(row == expected_row for row, expected_row in zip(actual, expected, strict=False))
        table_rows.append(
            Row(
                work="warn-report.pdf, "
                + (f"replies cut at {limit} characters" if limit else "whole replies"),
                ours=f"{correct_count} right of {len(actual)}; {result.usage.requests} requests, "
                f"{seconds:.1f} s ({cpu_seconds:.1f} s CPU with the server)",
                goal=f"{NOTICE_COUNT} rows, each once, in order, on its page",
                met=actual == expected and len(actual) == NOTICE_COUNT and not result.problems,
            )
        )
    return table_rows


if __name__ == "__main__":
    print(*run_benchmark(sys.argv[1]), sep="\n")
