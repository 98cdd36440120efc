"""A job with faults, killed twice, ends as a clean one: `python -m benchmarks.job_resume [COUNT]`."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.table import Row
from tests.jobs import orders
from tests.server import ScriptedServer

MAX_IN_FLIGHT = 8  # the default concurrency: a kill loses the replies to in-flight requests


def run_benchmark(data_dir=None, sample=None):
    count = sample or 10_000
    with (
        tempfile.TemporaryDirectory() as directory,
        ScriptedServer(orders.build_reply, keep_requests=False) as server,
    ):
        corpus = orders.write_corpus(Path(directory, "corpus.jsonl"), count)
        clean, faulty = Path(directory, "clean.jsonl"), Path(directory, "faulty.jsonl")
        orders.wait_for_exit(orders.start_cli(server.url, corpus, "-o", clean))
        model = server.respond = orders.FlakyModel(0.05)
        start_time = time.perf_counter()
        status, cpu_seconds, _ = orders.run_with_kills(
            server, model, corpus, faulty, [count // 3, 2 * count // 3]
        )
        seconds = time.perf_counter() - start_time
        pairs = zip(orders.read_rows(clean), orders.read_rows(faulty), strict=True)
        equal_count = sum({**a, "usage": None} == {**b, "usage": None} for a, b in pairs)
        repeated_count = model.answered.total() - len(model.answered)
        return [
            Row(
                work=f"{count:,} documents, 5% 429s, 500s and cut-off replies, killed twice",
                ours=f"{equal_count:,} rows as in a clean run; "
                f"{model.failure_count} faults, {repeated_count} paid twice, "
                f"{seconds:.0f} s (the last run: {cpu_seconds:.0f} s CPU)",
                goal="the same records and evidence, and only requests in flight repeated",
                met=not status
                and equal_count == count
                and orders.is_expected_output(faulty, count)
                and repeated_count <= 2 * MAX_IN_FLIGHT,
            )
        ]


if __name__ == "__main__":
    print(*run_benchmark(None, *map(int, sys.argv[1:])), sep="\n")
