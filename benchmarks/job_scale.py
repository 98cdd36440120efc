"""Time and memory at ten times the documents: `python -m benchmarks.job_scale [SMALLER_COUNT]`."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.table import Row
from tests.jobs import orders
from tests.server import ScriptedServer


def measure_job(count):
    """Return the wall seconds, CPU seconds and peak MB of the command, excluding the server."""
    model = orders.FlakyModel(0.05)
    with tempfile.TemporaryDirectory() as directory, ScriptedServer(model, keep_requests=False) as server:
        corpus, output = (
            orders.write_corpus(Path(directory, "corpus.jsonl"), count),
            Path(directory, "out.jsonl"),
        )
        start_time = time.perf_counter()
        status, cpu_seconds, memory = orders.wait_for_exit(orders.start_cli(server.url, corpus, "-o", output))
        seconds = time.perf_counter() - start_time
        if status or not orders.is_expected_output(output, count):
            raise SystemExit(f"The output for {count:,} documents is wrong.")
    return seconds, cpu_seconds, memory


def run_benchmark(data_dir=None, sample=None):
    count = sample or 10_000
    measurements = zip(measure_job(count), measure_job(10 * count), strict=True)
    metrics = [("wall time", "s", 11), ("CPU time", "s", 11), ("peak memory", "MB", 1.2)]
    return [
        Row(
            work=f"{name}, {10 * count:,} documents against {count:,}, with 5% faults",
            ours=f"{large / small:.2f}x ({large:.0f} {unit} against {small:.0f} {unit})",
            goal=f"at most {max_ratio}x",
            met=large / small <= max_ratio,
        )
        for (name, unit, max_ratio), (small, large) in zip(metrics, measurements, strict=True)
    ]


if __name__ == "__main__":
    print(*run_benchmark(None, *map(int, sys.argv[1:])), sep="\n")
