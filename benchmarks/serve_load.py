"""200 clients for a minute against `fnextract serve`: `python -m benchmarks.serve_load [SECONDS]`."""

import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import h11
import psutil

from benchmarks.table import Row
from tests.server import ScriptedServer, calls, says

CLIENT_COUNT, REPLY_SECONDS = 200, 0.1
MAX_MEMORY_GROWTH_MB = 10

CONFIG = """
model = "openai:scripted"
base_url = "{url}"

[extractors.guests]
schema = "name, room: int"
concurrency = 64

[callers.desk]
tools = "desk.py"
concurrency = 64
"""
TOOLS = 'def greet(name: str) -> str:\n    """Greet a guest."""\n    return name\n'


def build_reply(request):
    name, last_message = re.search(r"Guest\d+", request.text)[0], request["messages"][-1]
    if last_message["role"] == "tool":
        return says(last_message["content"], delay=REPLY_SECONDS)
    tool = "greet" if "greet" in request.tool_names else request.tool_names[0]
    return calls((tool, {"name": name}), delay=REPLY_SECONDS)


@contextmanager
def start_server(model_url):
    with tempfile.TemporaryDirectory() as directory, Path(directory, "log").open("w+") as log:
        Path(directory, "desk.py").write_text(TOOLS)
        (config := Path(directory, "serve.toml")).write_text(CONFIG.format(url=model_url))
        command = [Path(sys.executable).with_name("fnextract"), "serve", config, "--port", "0"]
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log, env=environment) as process:
            try:
                while not (address := re.search(r"http://\S+(?=/guests)", Path(log.name).read_text())):
                    assert process.poll() is None, Path(log.name).read_text()
                    time.sleep(0.05)
                yield urlsplit(address[0]).port, psutil.Process(process.pid)
            finally:
                process.terminate()


class Connection:
    """One kept-alive connection. httpx would spend more CPU on 200 of them than the server does."""

    def __init__(self, reader, writer):
        self._reader, self._writer, self._http = reader, writer, h11.Connection(h11.CLIENT)

    async def post_json(self, path, body):
        data = json.dumps(body).encode()
        headers = [("Host", "127.0.0.1"), ("Content-Length", str(len(data)))]
        events = [
            h11.Request(method="POST", target=path, headers=headers),
            h11.Data(data),
            h11.EndOfMessage(),
        ]
        self._writer.write(b"".join(map(self._http.send, events)))
        content = b""
        while not isinstance(event := self._http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                self._http.receive_data(await self._reader.read(65536))
            elif isinstance(event, h11.Data):
                content += event.data
        self._http.start_next_cycle()
        return content.decode()


async def check_request(connection, request_number):
    """Send a request and return whether the response matches it. Requests cycle through four kinds."""
    name = f"Guest{request_number:07}"
    text = f"{name} checked in."
    if request_number % 4 == 0:
        result = json.loads(await connection.post_json("/guests/invoke", {"input": text}))["output"]
    elif request_number % 4 == 1:
        events = await connection.post_json("/guests/stream", {"input": text})
        result = json.loads(re.findall(r"data: (\{.*)", events)[-1])
    elif request_number % 4 == 2:
        result, _ = json.loads(await connection.post_json("/guests/batch", {"inputs": [text, "Guest0."]}))[
            "output"
        ]
    else:
        outcome = json.loads(await connection.post_json("/desk/invoke", {"input": text}))["output"]
        return outcome["calls"][0]["result"] == name and name in outcome["answer"]
    return result["complete"] and result["data"]["name"] == result["evidence"]["/name"]["text"] == name


async def generate_load(port, process, seconds):
    """Run the clients for `seconds`, and return the latencies, memory samples and error counts."""
    request_numbers, latencies, memory_samples, error_counts = count(), [], [], {"lost": 0, "crossed": 0}
    deadline = time.monotonic() + seconds

    async def run_client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        connection = Connection(reader, writer)
        try:
            while (start_time := time.monotonic()) < deadline:
                is_matching = await asyncio.wait_for(check_request(connection, next(request_numbers)), 60)
                error_counts["crossed"] += not is_matching
                latencies.append(time.monotonic() - start_time)
        except (OSError, LookupError, ValueError, h11.ProtocolError):
            error_counts["lost"] += 1
        writer.close()

    async def sample_memory():
        while time.monotonic() < deadline:
            memory_samples.append(process.memory_info().rss / 1e6)
            await asyncio.sleep(seconds / 60)

    await asyncio.gather(sample_memory(), *(run_client() for _ in range(CLIENT_COUNT)))
    return latencies, memory_samples, error_counts


def run_benchmark(data_dir=None, sample=None):
    """Run the load test for `sample` seconds, at most 60."""
    seconds = min(sample or 60, 60)
    with (
        ScriptedServer(build_reply, keep_requests=False) as server,
        start_server(server.url) as (port, process),
    ):
        start_time = time.monotonic()
        latencies, memory_samples, error_counts = asyncio.run(generate_load(port, process, seconds))
        rate = len(latencies) / (time.monotonic() - start_time)
    warm_megabytes, peak_megabytes = max(memory_samples[: len(memory_samples) // 3 + 1]), max(memory_samples)
    percentiles = statistics.quantiles(latencies, n=100)
    work = f"{CLIENT_COUNT} clients for {seconds} s, {REPLY_SECONDS * 1000:.0f} ms a model reply"
    return [
        Row(
            work=work,
            ours=f"{len(latencies):,} replies ({rate:.0f}/s, "
            f"median {percentiles[49]:.1f} s, p99 {percentiles[98]:.1f} s), "
            f"{error_counts['lost']} lost, {error_counts['crossed']} crossed",
            goal="none lost or crossed",
            met=not any(error_counts.values()),
        ),
        Row(
            work=f"{work}: the server's memory",
            ours=f"{warm_megabytes:.0f} MB in the first third, {peak_megabytes:.0f} MB at most",
            goal=f"grows under {MAX_MEMORY_GROWTH_MB} MB",
            met=peak_megabytes - warm_megabytes < MAX_MEMORY_GROWTH_MB,
        ),
    ]


if __name__ == "__main__":
    print(*run_benchmark(None, *map(int, sys.argv[1:])), sep="\n")
