"""Each feature through each interface, on a small and a large input, against a model that answers at once.

    python -m benchmarks.interfaces DATA_DIR [WORD]

Each cell is a new process: the seconds from its start to the first result, then for the same work again,
and its peak memory. The command line has no second time. WORD picks the workloads that have it in their name.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from tests.jobs import orders
from tests.server import ScriptedServer, calls, says

COMMAND = Path(sys.executable).with_name("fnextract")
HEADER = "| Work | Sync | Async | Command line | HTTP | Peer |\n|---|---|---|---|---|---|"
MAX_BATCH_SIZE = 100

Job = dict[str, Any]


class Measurement(NamedTuple):
    cold_seconds: float
    warm_seconds: float | None
    megabytes: float

    def __str__(self) -> str:
        if self.warm_seconds is None:
            return f"{self.cold_seconds:.1f} s, {self.megabytes:.0f} MB"
        seconds = self.warm_seconds
        warm_time = f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
        return f"{self.cold_seconds:.1f} s, {warm_time}, {self.megabytes:.0f} MB"


def iter_workloads(data_dir: Path, directory: Path, api: str) -> Iterator[tuple[str, Job, int, list[str]]]:
    """Yield each workload's name, job, expected number of records or calls, and peer libraries."""

    def write_file(name: str, text: str) -> str:
        (directory / name).write_text(text, "utf-8")
        return str(directory / name)

    def format_question(tool: str, **args: object) -> str:
        return f"Call {tool} with {json.dumps(args)}"

    short_path = write_file("short.txt", orders.build_text(0))
    long_path = write_file("long.txt", "\n".join(map(orders.build_text, range(7000))))
    yield "A text of 3 records", {"input": short_path}, 3, ["with_structured_output", "LangExtract"]
    yield "A 1 MB text of 21,000 records", {"input": long_path}, 21_000, ["LangExtract"]
    yield "The 3 records with their review page", {"input": short_path, "page": True}, 3, ["LangExtract"]
    yield "The 21,000 with their review page", {"input": long_path, "page": True}, 21_000, []
    for count in (10, 1000):
        corpus = str(orders.write_corpus(directory / f"{count}.jsonl", count))
        yield f"{count:,} documents", {"input": corpus}, 3 * count, ["with_structured_output", "LangExtract"]
    files = {
        "tables.docx": "A small DOCX",
        "sec-10k.html": "An HTML filing",
        "warn-report.pdf": "A 16-page PDF",
    }
    for file, name in files.items():
        yield name, {"input": str(data_dir / "documents" / file)}, 0, []
    for count in (2, 500):
        source = (
            f'def stock_{index}(depot: int) -> int:\n    "The stock of item {index}."\n    return 1\n'
            for index in range(count)
        )
        job = {
            "tools": write_file(f"tools_{count}.py", "".join(source)),
            "ask": format_question("stock_1", depot=4),
        }
        yield f"A call among {count} functions", job, 1, ["create_agent"]
    for name, spec, question in [
        ("A call to the Petstore API", "swagger-petstore-3.1.json", format_question("getPetById", petId=1)),
        ("A call to the GitHub API", "github.json", format_question("emojis_get")),
    ]:
        yield name, {"openapi": str(data_dir / "openapi" / spec), "api_url": api, "ask": question}, 1, []
    for name, query in [
        ("A query for 1 row", "SELECT COUNT(*) FROM Track"),
        ("A query of 3,503 rows", "SELECT * FROM Track"),
    ]:
        yield (
            name,
            {
                "sql": f"sqlite:///{data_dir / 'sql/chinook.sqlite'}",
                "ask": format_question("query_db", query=query),
            },
            1,
            [],
        )
    yield "A web search", {"search": api, "ask": format_question("web_search", query="tides")}, 1, []


def build_reply(request):
    if request["messages"][-1]["role"] == "tool":
        return says("Done.")
    if match := re.fullmatch(r"Call (\S+) with (.*)", request.text):
        return calls((match[1], match[2]))
    if request.tool_names:
        return orders.build_reply(request)
    extractions = [
        {"order": order.pop("ref"), "order_attributes": {key: str(value) for key, value in order.items()}}
        for order in orders.parse_records(request.text.rpartition("Q: ")[2])
    ]
    return says(json.dumps({"extractions": extractions}))


class _ApiHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b'{"results": []}'
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def start_process(command: list[Any], job: Job) -> Iterator[tuple[subprocess.Popen, Path]]:
    """Start `command`, and yield its process and the path of its log file."""
    environment = {"OPENAI_BASE_URL": job["url"], "OPENAI_API_KEY": "unused", "LANGSMITH_TRACING": "false"}
    with tempfile.NamedTemporaryFile() as log:
        # As after an install by pip, the modules are compiled.
        options = {
            "stdout": log,
            "stderr": log,
            "env": os.environ | environment | {"PYTHONDONTWRITEBYTECODE": ""},
        }
        with subprocess.Popen(list(map(str, command)), **options) as process:
            try:
                yield process, Path(log.name)
            finally:
                process.kill()


def run_process(command: list[Any], job: Job) -> tuple[str, float]:
    """Run `command`, and return its output and its peak memory in MB."""
    with start_process(command, job) as (process, log):
        status, _, megabytes = orders.wait_for_exit(process)
        if status:
            raise RuntimeError(log.read_text("utf-8"))
        return log.read_text("utf-8"), megabytes


def measure_python(interface: str, job: Job) -> tuple[Measurement, int]:
    start_time = time.time()
    client = Path(__file__).with_name("interface_client.py")
    output, megabytes = run_process([sys.executable, "-P", client, interface, json.dumps(job)], job)
    timing = json.loads(output.splitlines()[-1])
    return Measurement(timing["first_end_time"] - start_time, timing["warm_seconds"], megabytes), timing[
        "count"
    ]


def get_tool_options(job: Job) -> dict[str, str]:
    return {key: job[key] for key in ("tools", "openapi", "api_url", "sql") if key in job}


def measure_command_line(job: Job) -> tuple[Measurement, int]:
    with tempfile.TemporaryDirectory() as directory:
        if "ask" in job:
            options = (f"--{key.replace('_', '-')}={value}" for key, value in get_tool_options(job).items())
            arguments = ["ask", job["ask"], *options, "--model=openai:scripted"]
        else:
            html_options = ["--html", Path(directory, "review.html")] if "page" in job else []
            arguments = orders.build_cli_arguments(job["url"], job["input"], *html_options)
        start_time = time.perf_counter()
        output, megabytes = run_process([COMMAND, *arguments], job)
        measurement = Measurement(time.perf_counter() - start_time, None, megabytes)
    if "ask" in job:
        return measurement, int("Done." in output)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return measurement, sum(len(row["data"]) for row in rows)


def measure_http(job: Job) -> tuple[Measurement, int]:
    settings = get_tool_options(job) if "ask" in job else {"schema": orders.FIELDS, "many": True}
    lines = ['model = "openai:scripted"', "[callers.it]" if "ask" in job else "[extractors.it]"]
    with tempfile.TemporaryDirectory() as directory:
        config = Path(directory, "serve.toml")
        config.write_text(
            "\n".join([*lines, *(f"{key} = {json.dumps(value)}" for key, value in settings.items())])
        )
        start_time = time.perf_counter()
        with start_process([COMMAND, "serve", config, "--port", 0], job) as (process, log):
            orders.wait_until(lambda: "/it" in log.read_text(), process)
            address = re.search(r"http://\S+/it", log.read_text())[0]
            with httpx.Client(base_url=address, timeout=600) as client:
                post_workload(client, job)
                first_end_time = time.perf_counter()
                count = post_workload(client, job)
                warm_seconds = time.perf_counter() - first_end_time
                megabytes = orders.get_peak_megabytes(process)
    return Measurement(first_end_time - start_time, warm_seconds, megabytes), count


def post_workload(client: httpx.Client, job: Job) -> int:
    if "ask" in job:
        outcome = client.post("/invoke", json={"input": job["ask"]}).json()["output"]
        return sum(call["status"] == "done" for call in outcome["calls"])
    path = Path(job["input"])
    if path.suffix != ".jsonl":
        return len(
            client.post("/upload", files={"file": (path.name, path.read_bytes())}).json()["output"]["data"]
        )
    texts = [row["text"] for row in orders.read_rows(path)]
    batches = (texts[offset : offset + MAX_BATCH_SIZE] for offset in range(0, len(texts), MAX_BATCH_SIZE))
    replies = (client.post("/batch", json={"inputs": batch}).json() for batch in batches)
    return sum(len(output["data"]) for reply in replies for output in reply["output"])


def format_cell(result: tuple[Measurement, int], expected: int) -> str:
    measurement, count = result
    return str(measurement) if count == expected else f"{measurement} (**{count:,} of {expected:,}**)"


def iter_table_lines(data_dir: Path, name_filter: str = "") -> Iterator[str]:
    api = ThreadingHTTPServer(("127.0.0.1", 0), _ApiHandler)
    threading.Thread(target=api.serve_forever, daemon=True).start()
    yield HEADER
    with (
        tempfile.TemporaryDirectory() as directory,
        ScriptedServer(build_reply, keep_requests=False) as server,
    ):
        api_url = f"http://127.0.0.1:{api.server_port}"
        for name, job, expected, peers in iter_workloads(data_dir.resolve(), Path(directory), api_url):
            if name_filter not in name:
                continue
            job |= {"url": server.url, "schema": orders.SCHEMA}
            cells = [format_cell(measure_python(interface, job), expected) for interface in ("sync", "async")]
            # Only Python can point the search at another host, and the server has no review page.
            cells.append("" if "search" in job else format_cell(measure_command_line(job), expected))
            cells.append("" if job.keys() & {"search", "page"} else format_cell(measure_http(job), expected))
            cells.append(
                "; ".join(f"{peer}: {format_cell(measure_python(peer, job), expected)}" for peer in peers)
            )
            yield f"| {name} | {' | '.join(cells)} |"


if __name__ == "__main__":
    for line in iter_table_lines(Path(sys.argv[1]), *sys.argv[2:]):
        print(line, flush=True)
