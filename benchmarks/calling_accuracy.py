"""Function-calling accuracy on the embedded model: BFCL and NESTFUL, each against a peer.

    python -m benchmarks.calling_accuracy DATA_DIR [--sample 100] [--split report|tune] [--misses] [--nestful]

DATA_DIR holds calls/*.jsonl. BFCL's peer is the model's own tool template, which is downloaded. Each system
gets four questions at once. Replies are cached in benchmarks/.replies, so a rerun needs no inference.
"""

import argparse
import json
import random
import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any
from unittest.mock import patch

from langchain.agents import create_agent
from langgraph.errors import GraphRecursionError

from benchmarks import calling_scoring as scoring
from benchmarks.calling_scoring import Call, format_wilson_interval
from benchmarks.stored import StoredLocal, map_concurrently, measure_run
from benchmarks.table import Row, compute_interval
from langchain_fnextract import Caller, FnExtractError, ReplyError, as_tool, parse_calls

CATEGORIES = ("simple", "multiple", "parallel", "parallel_multiple", "irrelevance")
MAX_TURNS = 5

MODEL = StoredLocal(max_tokens=400)

# The date is part of the prompt, and so of each cached reply's key.
FIXED_DATE = date(2027, 1, 4)
FIXED_DATE_PATCH = patch("langchain_fnextract.prompts.texts.get_today", lambda: FIXED_DATE)


def load_sample(data_dir: Path, category: str, split: str, row_count: int) -> list[dict[str, Any]]:
    """Return `row_count` rows of a seeded shuffle, whose start is the "tune" split and the rest "report"."""
    lines = (Path(data_dir) / "calls" / f"{category}.jsonl").read_text("utf-8").splitlines()
    random.Random(0).shuffle(lines)
    tuning_count = len(lines) // 3 + 16
    split_lines = lines[:tuning_count] if split == "tune" else lines[tuning_count:]
    return [json.loads(line) for line in split_lines[:row_count]]


def print_miss(row: dict[str, Any], calls: list[Call] | None) -> None:
    print(f"{row['id']}: {row['query']}\n  got  {calls}\n  gold {row['answers']}", flush=True)


def plan_with_caller(query: str, functions: list[dict[str, Any]]) -> tuple[list[Call] | None, bool]:
    """Return the calls of one reply with no repair (None if it is rejected), and whether they are valid."""
    try:
        calls = Caller(functions, MODEL, max_repairs=0).plan(query)
    except ReplyError:
        return None, False
    return [(call.name, call.args) for call in calls if call.name != "ask_user"], True


@cache
def load_chat_template() -> Any:
    """Return the model's Jinja template from the hub, without the tags that only Transformers knows."""
    from huggingface_hub import hf_hub_download
    from jinja2.sandbox import SandboxedEnvironment

    source = Path(hf_hub_download(MODEL.model, "chat_template.jinja")).read_text("utf-8")
    environment = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(re.sub(r"{% (end)?generation %}", "", source))


def plan_with_template(query: str, functions: list[dict[str, Any]]) -> tuple[list[Call] | None, bool]:
    """Return the calls under the model's own tool template (None if unparsable), and if they are valid."""
    prompt = load_chat_template().render(
        messages=[{"role": "user", "content": query}],
        xml_tools=functions,
        enable_thinking=False,
        strftime_now=FIXED_DATE.strftime,
    )
    system_text = prompt.removeprefix("<|im_start|>system\n").partition("<|im_end|>")[0]
    reply = MODEL.invoke([("system", system_text), ("user", query)])
    call_texts = re.findall(r"<tool_call>(.*?)</tool_call>", reply.text, re.DOTALL)
    try:
        calls = [(call["name"], call["arguments"]) for call in map(json.loads, call_texts)]
    except (ValueError, KeyError, TypeError):
        return None, False
    try:
        parse_calls(reply, functions)
    except ReplyError:
        return calls, False
    return calls, True


def score_bfcl(
    data_dir: Path, sample_size: int, split: str, plan_calls: Callable[..., Any], show_misses: bool
) -> tuple[dict[str, list[bool]], int]:
    """Return whether each row is correct, by category, and the number of invalid replies."""

    def plan_row(row: dict[str, Any]) -> tuple[list[Call] | None, bool]:
        return plan_calls(row["query"], [scoring.convert_bfcl_function(spec) for spec in row["functions"]])

    category_size = max(1, sample_size // len(CATEGORIES))
    samples = [
        (name, row) for name in CATEGORIES for row in load_sample(data_dir, name, split, category_size)
    ]
    plans = map_concurrently(plan_row, [row for _, row in samples])
    scores: dict[str, list[bool]] = {}
    for (category, row), (calls, _) in zip(samples, plans, strict=True):
        # BFCL counts an unparsable reply as no call.
        is_correct = scoring.is_bfcl_correct(calls or [], row)
        scores.setdefault(category, []).append(is_correct)
        if show_misses and not is_correct:
            print_miss(row, calls)
    return scores, sum(not is_valid for _, is_valid in plans)


def run_caller(query: str, tools: list[Any]) -> None:
    with suppress(FnExtractError):
        Caller(tools, MODEL, answer=False, max_rounds=MAX_TURNS).invoke(query)


def run_langchain_agent(query: str, tools: list[Any]) -> None:
    with suppress(GraphRecursionError, FnExtractError):
        create_agent(MODEL, tools).invoke({"messages": [query]}, {"recursion_limit": 2 * MAX_TURNS})


def score_nestful(
    data_dir: Path, sample_size: int, split: str, run_query: Callable[..., None], show_misses: bool
) -> list[bool]:
    """Return whether `run_query` makes the expected calls for each row, on mock tools."""

    def record_call(calls: list[Call], spec: dict[str, Any], /, **args: Any) -> dict[str, Any]:
        calls.append((spec["name"], args))
        return scoring.make_nestful_result(spec, args)

    scores = []
    for row in load_sample(data_dir, "nested", split, sample_size):
        calls: list[Call] = []
        tools = [
            as_tool(partial(record_call, calls, spec), schema=scoring.convert_nestful_function(spec))
            for spec in row["functions"]
        ]
        run_query(row["query"], tools)
        is_correct = scoring.is_nestful_correct(calls, row)
        scores.append(is_correct)
        if show_misses and not is_correct:
            print_miss(row, calls)
    return scores


def compare_bfcl_accuracy(our_scores: list[bool], peer_scores: list[bool]) -> Row:
    """Return the row with both accuracies, and their paired difference with its bootstrap interval."""
    row_count = len(our_scores)
    differences = [100 * (ours - peer) for ours, peer in zip(our_scores, peer_scores, strict=True)]
    mean_difference = statistics.mean(differences)
    low, high = compute_interval(lambda rng: statistics.mean(rng.choices(differences, k=row_count)))
    difference_text = f"a lead of {mean_difference:.0f} points ({low:.0f} to {high:.0f})"
    return Row(
        "BFCL, five categories",
        f"{format_wilson_interval(sum(our_scores), row_count)}, {difference_text}",
        f"the model's tool template: {format_wilson_interval(sum(peer_scores), row_count)}",
        "10 points higher",
        mean_difference >= 10,
    )


def warm_up(plan_calls: Callable[..., Any]) -> None:
    """Load the model, and evaluate the prefix that all questions share."""
    for name in ("ring_bell", "open_door"):
        plan_calls(f"Please {name}.", [{"name": name, "parameters": {"type": "object", "properties": {}}}])


def run_bfcl(data_dir: Path, sample_size: int, split: str, show_misses: bool) -> Iterator[Row]:
    score_sample = partial(score_bfcl, data_dir, sample_size, split)
    with FIXED_DATE_PATCH:
        our_result, our_seconds, _ = measure_run(
            partial(score_sample, plan_with_caller, show_misses), partial(warm_up, plan_with_caller)
        )
        peer_result, peer_seconds, _ = measure_run(
            partial(score_sample, plan_with_template, False), partial(warm_up, plan_with_template)
        )
    our_scores, our_invalid_count = our_result
    peer_scores, peer_invalid_count = peer_result
    row_count = sum(map(len, our_scores.values()))
    yield compare_bfcl_accuracy(list(chain(*our_scores.values())), list(chain(*peer_scores.values())))
    yield Row(
        "BFCL, replies with an invalid call",
        our_invalid_count,
        peer_invalid_count,
        "none",
        not our_invalid_count,
    )
    yield Row(
        f"BFCL, right of {row_count // len(CATEGORIES)} in: {', '.join(CATEGORIES)}",
        ", ".join(str(sum(scores)) for scores in our_scores.values()),
        ", ".join(str(sum(scores)) for scores in peer_scores.values()),
    )
    our_cell, peer_cell = (f"{seconds / row_count:.1f}" for seconds in (our_seconds, peer_seconds))
    yield Row("BFCL, seconds a question", our_cell, peer_cell, "no slower", our_seconds <= peer_seconds)


def run_nestful(data_dir: Path, row_count: int, split: str, show_misses: bool) -> Row:
    cells = []
    for run_query in (run_caller, run_langchain_agent):
        with FIXED_DATE_PATCH:
            scores, seconds, _ = measure_run(
                partial(score_nestful, data_dir, row_count, split, run_query, show_misses)
            )
        cells.append(
            f"{format_wilson_interval(sum(scores), row_count)}, {seconds / row_count:.0f} s a question"
        )
    return Row("NESTFUL, whole sequence right", cells[0], f"create_agent: {cells[1]}", "report it", True)


def run_benchmark(data_dir: Path, sample_size: int = 100) -> Iterator[Row]:
    """Score `sample_size` BFCL rows, divided evenly by category."""
    return run_bfcl(data_dir, sample_size, "report", show_misses=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--sample", type=int, default=100)
    parser.add_argument("--split", choices=["report", "tune"], default="report")
    parser.add_argument("--misses", action="store_true", help="print the calls of each incorrect reply")
    parser.add_argument("--nestful", action="store_true", help="score NESTFUL instead of BFCL")
    args = parser.parse_args()
    options = (args.data_dir, args.sample, args.split, args.misses)
    for row in [run_nestful(*options)] if args.nestful else run_bfcl(*options):
        print(row, flush=True)
