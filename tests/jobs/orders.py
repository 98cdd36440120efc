"""A corpus of orders, a scripted model that extracts them correctly, and helpers that run the command."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.server import calls, error

FIELDS = "ref, name, count: int"
SCHEMA = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"ref": {"type": "string"}, "name": {"type": "string"}, "count": {"type": "integer"}},
        "required": ["ref", "name", "count"],
    },
}
_NAMES = ["Ada Byron", "Zoë Köhler", "Ravi Patel", "Mei Tanaka", "Omar Haddad"]
_ORDER = re.compile(r"Order (\S+): (.+?) asked for (\d+) crates")


def build_records(number):
    return [
        {"ref": f"R{number}{letter}", "name": _NAMES[(number + index) % 5], "count": number % 90 + index + 2}
        for index, letter in enumerate("ABC")
    ]


def build_text(number):
    return "\n".join(
        "Order {ref}: {name} asked for {count} crates.".format(**record) for record in build_records(number)
    )


def build_documents(count):
    return [{"id": f"d{number}", "text": build_text(number)} for number in range(count)]


def write_corpus(path, count):
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            file.write(json.dumps({"id": f"d{number}", "text": build_text(number)}) + "\n")
    return path


def write_files(numbers_by_path):
    for name, number in numbers_by_path.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(build_text(number), encoding="utf-8")


def copy_job_files(source, destination):
    """Copy a running job's directory as `kill -9` would leave it. The journal's log is copied last."""
    destination.mkdir()
    for path in sorted(source.iterdir(), key=lambda path: path.name.endswith("-wal")):
        shutil.copy(path, destination)


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        yield from map(json.loads, file)


def is_expected_output(path, count):
    """Return whether the output has each document once, in order, with all its records."""
    matches = [
        (row["source"], row["data"]) == (f"d{number}", build_records(number))
        for number, row in enumerate(read_rows(path))
    ]
    return len(matches) == count and all(matches)


def parse_records(text):
    return [{"ref": ref, "name": name, "count": int(count)} for ref, name, count in _ORDER.findall(text)]


def build_reply(request, **reply_options):
    return calls((request.tool_names[0], {"items": parse_records(request.text)}), **reply_options)


def build_truncated_reply(request, kept_fraction=0.6):
    arguments = build_reply(request).message["tool_calls"][0]["function"]["arguments"]
    return calls(
        (request.tool_names[0], arguments[: int(len(arguments) * kept_fraction)]), finish_reason="length"
    )


class FlakyModel:
    """Fails `failure_rate` of the requests with a 429, a 500 or a truncated reply, and counts the others."""

    def __init__(self, failure_rate, delay=0.0):
        self.failure_rate, self.delay = failure_rate, delay
        self.random = random.Random(5)
        self.answered = Counter()
        self.failure_count = 0

    def __call__(self, request):
        if self.random.random() < self.failure_rate:
            self.failure_count += 1
            return self.random.choice(
                [error(429, retry_after="0.05"), error(500), build_truncated_reply(request)]
            )
        self.answered[request.text] += 1
        return build_reply(request, delay=self.delay)


def build_cli_arguments(url, *arguments):
    return [
        "extract",
        *map(str, arguments),
        "--schema",
        FIELDS,
        "--many",
        "--model=openai:scripted",
        "--base-url",
        url,
    ]


def start_cli(url, *arguments, **options):
    """Start `fnextract extract` in a subprocess."""
    command = [
        sys.executable,
        "-c",
        "from langchain_fnextract.cli import main; main()",
        *build_cli_arguments(url, *arguments),
    ]
    environment = {**os.environ, "OPENAI_API_KEY": "sk-test-key", "LANGSMITH_TRACING": "false"}
    return subprocess.Popen(command, env=environment | options.pop("env", {}), **options)


def wait_until(condition, process):
    deadline = time.monotonic() + 600
    while not condition():
        assert process.poll() is None, "The process exited before the condition held."
        assert time.monotonic() < deadline, "The condition did not hold within 600 seconds."
        time.sleep(0.005)


def get_peak_megabytes(process):
    # ru_maxrss is unusable: it starts from this process's own size.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024


def wait_for_exit(process):
    """Wait for `process`, and return its exit status, CPU seconds and peak memory in MB."""
    peak = 0
    while not (wait_result := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(OSError, IndexError):
            peak = get_peak_megabytes(process)
        time.sleep(0.02)
    _, status, usage = wait_result
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, usage.ru_utime + usage.ru_stime, peak


def run_with_kills(server, model, corpus, output, kill_counts):
    """Run the job, with a `kill -9` after each number of answered requests, and then to its end."""
    for reply_count in kill_counts:
        with start_cli(server.url, corpus, "-o", output, stderr=subprocess.DEVNULL) as process:
            try:
                wait_until(lambda expected=reply_count: len(model.answered) >= expected, process)
            finally:
                process.kill()
    return wait_for_exit(start_cli(server.url, corpus, "-o", output))
