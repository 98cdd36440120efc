"""Documents a second from a slow server: `python -m benchmarks.job_throughput [DOCUMENTS]`."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.table import Row
from tests.jobs import orders
from tests.server import ScriptedServer

DELAY, CONCURRENCY = 0.5, 64


def run_benchmark(data_dir=None, sample=None):
    count, limit = sample or 5000, CONCURRENCY / DELAY
    arrival_times = []

    def respond(request):
        arrival_times.append(time.perf_counter())
        return orders.build_reply(request, delay=DELAY)

    with tempfile.TemporaryDirectory() as directory, ScriptedServer(respond, keep_requests=False) as server:
        corpus, output = (
            orders.write_corpus(Path(directory, "corpus.jsonl"), count),
            Path(directory, "out.jsonl"),
        )
        start_time = time.perf_counter()
        status, cpu_seconds, _ = orders.wait_for_exit(
            orders.start_cli(server.url, corpus, "-o", output, "--concurrency", CONCURRENCY)
        )
        end_time = time.perf_counter()
        rate, steady_rate = count / (end_time - start_time), count / (end_time - arrival_times[0])
        is_correct = (
            not status and orders.is_expected_output(output, count) and server.peak_concurrency <= CONCURRENCY
        )
    return [
        Row(
            work=f"{count:,} documents, 500 ms a reply, {CONCURRENCY} at once, start-up included",
            ours=f"{rate:.1f} documents/s ({steady_rate:.1f} from the first request; "
            f"{1000 * cpu_seconds / count:.1f} ms CPU each)",
            peer=f"the limit: {limit:.0f} documents/s",
            goal="90% of the limit",
            met=is_correct and rate >= 0.9 * limit,
        )
    ]


if __name__ == "__main__":
    print(*run_benchmark(None, *map(int, sys.argv[1:])), sep="\n")
