"""How long the GitHub spec (747 operations) takes to become tools, here and in FastMCP.

    python -m benchmarks.openapi_speed DATA_DIR

DATA_DIR holds openapi/github.json. Each side runs in a new process, with its imports process, and is
timed from the file's path to the list of tools. No request is sent.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.table import Row

TARGET_SPEEDUP = 5
BASE_URL = "http://127.0.0.1:8765"


def make_our_loader():
    from langchain_fnextract import OpenAPIToolkit

    def load_tools(path):
        return OpenAPIToolkit.from_spec(path, base_url=BASE_URL, allow_writes=True).get_tools()

    return load_tools


def make_peer_loader():
    import httpx2
    from fastmcp import FastMCP

    client = httpx2.AsyncClient(base_url=BASE_URL)

    def load_tools(path):
        return asyncio.run(FastMCP.from_openapi(json.loads(path.read_bytes()), client=client).list_tools())

    return load_tools


def measure_load(side, data_dir):
    """Return the wall-clock seconds and tool count for loading the GitHub spec in this process."""
    load_tools = make_our_loader() if side == "ours" else make_peer_loader()
    load_tools(Path(data_dir, "openapi/swagger-petstore-3.1.json"))  # Both import more on first use.
    start = time.perf_counter()
    tools = load_tools(Path(data_dir, "openapi/github.json"))
    return {"wall": time.perf_counter() - start, "tool_count": len(tools)}


def measure_in_subprocess(side, data_dir):
    process = subprocess.run(
        [sys.executable, "-m", __spec__.name, data_dir, "--side", side], capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(process.stderr)
    return json.loads(process.stdout)


def run_benchmark(data_dir, sample=5):
    """Return the table row, from the median of `sample` runs of each side."""
    runs = [[measure_in_subprocess(side, str(data_dir)) for side in ("ours", "peer")] for _ in range(sample)]
    our_time, peer_time = (statistics.median(run["wall"] for run in side) for side in zip(*runs, strict=True))
    work = f"The GitHub spec to {runs[0][0]['tool_count']} tools"
    is_met = peer_time >= TARGET_SPEEDUP * our_time
    return [Row(work, f"{our_time:.2f} s", f"FastMCP {peer_time:.2f} s", f"{TARGET_SPEEDUP}x faster", is_met)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_dir")
    parser.add_argument("--side", choices=["ours", "peer"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        print(json.dumps(measure_load(options.side, options.data_dir)))
    else:
        print(run_benchmark(options.data_dir)[0])
