"""The review app on a large job, in Chromium: `python -m benchmarks.review_speed [DOCUMENT_COUNT]`."""

import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.table import Row
from langchain_fnextract import Extractor, Job
from langchain_fnextract.schema import parse_field_list
from tests.chromium import launch_chromium
from tests.review.jobs import start_review_command
from tests.server import ScriptedServer, calls

RECORDS_PER_DOCUMENT = 50
KEY_PRESS_COUNT = 20
_ORDER = re.compile(r"(R\d+): (\w+ \w+) ordered (\d+) at ([\d.]+\d)")
# Resolves to the milliseconds from a key press to the frame that shows its result.
_TIME_KEY_PRESS = """async (key) => {
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  do await new Promise(requestAnimationFrame); while (app.pendingCount);
  await new Promise(setTimeout);
  return performance.now() - start;
}"""


def build_reply(request):
    """Return the orders, with one invented name, so that each document is in the queue once."""
    keys = ("ref", "name", "count", "price")
    records = [dict(zip(keys, values, strict=True)) for values in _ORDER.findall(request.text)]
    records[len(records) // 2]["name"] = "Nobody Known"
    return calls((request.tool_names[0], {"items": records}))


def write_output(directory, document_count):
    (directory / "docs").mkdir()
    for number in range(document_count):
        indexes = range(number * RECORDS_PER_DOCUMENT, (number + 1) * RECORDS_PER_DOCUMENT)
        lines = [
            f"R{index}: Firm N{index} ordered {index % 89 + 2} at {index % 700}.25\n" for index in indexes
        ]
        (directory / "docs" / f"{number:05}.txt").write_text("".join(lines))
    schema = {"type": "array", "items": parse_field_list("ref, name, count: int, price: float")}
    with ScriptedServer(build_reply, keep_requests=False) as server:
        extractor = Extractor(schema, server.llm(), max_repairs=0)
        summary = Job(extractor, directory / "docs", output=directory / "out.jsonl").run(progress=False)
    assert summary.records == document_count * RECORDS_PER_DOCUMENT
    return directory / "out.jsonl"


def time_key_presses(page, key, get_cpu_seconds):
    """Return the median milliseconds and the mean CPU milliseconds for `key`, at a fast reviewer's pace."""
    durations, start_cpu_seconds = [], get_cpu_seconds()
    for _ in range(KEY_PRESS_COUNT):
        page.wait_for_timeout(300)
        durations.append(page.evaluate(_TIME_KEY_PRESS, key))
    return median(durations), (get_cpu_seconds() - start_cpu_seconds) * 1000 / KEY_PRESS_COUNT


def measure_review(output):
    """Return the wall and CPU milliseconds to open, to move and to accept.

    CPU time is that of the server and the page's main thread, and includes prefetching and polling.
    """
    with launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 760})
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def get_cpu_seconds():
            [server] = [child for child in psutil.Process().children() if "review" in child.cmdline()]
            metrics = {
                item["name"]: item["value"] for item in devtools.send("Performance.getMetrics")["metrics"]
            }
            return sum(server.cpu_times()[:2]) + metrics["TaskDuration"]

        start_time = time.perf_counter()
        with start_review_command(output) as url:
            page.goto(url)
            page.wait_for_function("() => document.querySelector('.value.selected')")
            opening = (time.perf_counter() - start_time) * 1000, get_cpu_seconds() * 1000
            return opening, *(time_key_presses(page, key, get_cpu_seconds) for key in "ja")


def run_benchmark(data_dir=None, sample=None):
    count = sample or 1000
    with tempfile.TemporaryDirectory() as directory:
        measurements = measure_review(write_output(Path(directory), count))
    size = f"{count:,} documents and {count * RECORDS_PER_DOCUMENT:,} records"
    goals = {
        f"Review of {size}, from the command to the first item": 2000,
        "Next item, in another document": 100,
        "Accept, save and show the next item": 200,
    }
    return [
        Row(work, f"{wall:,.0f} ms ({cpu:,.0f} ms of CPU)", goal=f"under {goal:,} ms", met=wall < goal)
        for (work, goal), (wall, cpu) in zip(goals.items(), measurements, strict=True)
    ]


if __name__ == "__main__":
    print(*run_benchmark(None, *map(int, sys.argv[1:])), sep="\n")
