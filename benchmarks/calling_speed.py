"""Seven 200 ms calls in a tree three deep, at 500 ms a model turn: `Caller` against `create_agent`.

    python -m benchmarks.calling_speed [--sample 5]

The model is the scripted server, in another process. Each side stops once it has the results, and is
given the fewest turns that its protocol allows. This says nothing of how well a real model plans.
"""

import argparse
import json
import multiprocessing
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from benchmarks.table import Row
from langchain_fnextract import Caller
from tests.server import ScriptedServer, calls, says

CALL_SECONDS, TURN_SECONDS, TARGET_SPEEDUP = 0.2, 0.5, 1.8
QUESTION = "What is the total stock of depots 1 to 4?"
PLAN = "compute_total(add_subtotal(get_stock(1), get_stock(2)), add_subtotal(get_stock(3), get_stock(4)))"
CALLS_BY_RESULT_COUNT = {
    0: [("get_stock", {"depot": depot}) for depot in range(1, 5)],
    4: [("add_subtotal", {"a": 10, "b": 20}), ("add_subtotal", {"a": 30, "b": 40})],
    6: [("compute_total", {"a": 30, "b": 70})],
}


def get_stock(depot: int) -> int:
    """Return the stock at a depot."""
    time.sleep(CALL_SECONDS)
    return 10 * depot


def add_subtotal(a: int, b: int) -> int:
    """Return a subtotal."""
    time.sleep(CALL_SECONDS)
    return a + b


def compute_total(a: int, b: int) -> int:
    """Return the grand total."""
    return add_subtotal(a, b)


def build_reply(request: Any) -> Any:
    if not request.tool_names:
        return says(PLAN, delay=TURN_SECONDS)
    result_count = sum(message["role"] == "tool" for message in request["messages"])
    answer = calls(*CALLS_BY_RESULT_COUNT[result_count], delay=TURN_SECONDS)
    for number, call in enumerate(answer.message["tool_calls"], result_count):
        call["id"] = f"call_{number}"
    return answer


def run_server(url_queue: Any) -> None:
    server = ScriptedServer(build_reply, keep_requests=False)
    url_queue.put(server.url)
    server.serve_forever()


def measure_median_seconds(run: Callable[[], tuple[int, int]], sample: int) -> tuple[float, int]:
    """Return the median seconds after a warm-up run, and the number of model turns."""
    seconds = []
    for _ in range(sample + 1):
        start_time = time.perf_counter()
        result, turns = run()
        seconds.append(time.perf_counter() - start_time)
        if result != 100:
            raise RuntimeError(f"The total is {result}, not 100.")
    return statistics.median(seconds[1:]), turns


def run_benchmark(data_dir: Path | None = None, sample: int = 5) -> list[Row]:
    """Time `sample` runs of each implementation, at most 10. No data is needed."""
    context = multiprocessing.get_context("spawn")
    url_queue = context.Queue()
    server = context.Process(target=run_server, args=(url_queue,), daemon=True)
    server.start()
    try:
        model = ChatOpenAI(model="scripted", base_url=url_queue.get(timeout=60), api_key="unused")
        caller = Caller([get_stock, add_subtotal, compute_total], model, style="python", answer=False)
        agent = create_agent(model, [get_stock, add_subtotal, tool(compute_total, return_direct=True)])

        def run_caller() -> tuple[int, int]:
            outcome = caller.invoke(QUESTION)
            return outcome.calls[-1].result, outcome.usage.requests

        def run_agent() -> tuple[int, int]:
            messages = agent.invoke({"messages": [QUESTION]})["messages"]
            return json.loads(messages[-1].content), sum(message.type == "ai" for message in messages)

        (seconds, turns), (peer_seconds, peer_turns) = (
            measure_median_seconds(run, min(sample, 10)) for run in (run_caller, run_agent)
        )
    finally:
        server.terminate()
        server.join()
    return [
        Row(
            work="Seven 200 ms calls in a tree three deep, 500 ms a turn",
            ours=f"{seconds:.2f} s, {turns} turn ({peer_seconds / seconds:.2f}x faster)",
            peer=f"create_agent: {peer_seconds:.2f} s, {peer_turns} turns",
            goal=f"1 turn, and {TARGET_SPEEDUP}x faster",
            met=turns == 1 and peer_seconds >= TARGET_SPEEDUP * seconds,
        )
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sample", type=int, default=5)
    for row in run_benchmark(sample=parser.parse_args().sample):
        print(row)
