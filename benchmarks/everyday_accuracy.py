"""Extraction with no examples on the embedded model: short everyday texts, some unrelated to their schema.

    python -m benchmarks.everyday_accuracy [--split report|tune] [--batching RECORDS]

The texts in everyday/ are model-written and model-labelled. A result is right if every field is, apart from
case and white space. `{"any": [...]}` in the gold lists the accepted spellings.
"""

import argparse
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.stored import StoredLocal
from benchmarks.table import Row
from langchain_fnextract import ChatLocal, Extraction, Extractor
from langchain_fnextract.schema import parse_field_list

MODEL = StoredLocal(max_tokens=400)


def load_cases(split: str) -> list[dict[str, Any]]:
    lines = (Path(__file__).with_name("everyday") / f"{split}.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


def extract_case(case: dict[str, Any]) -> Extraction:
    schema = parse_field_list(case["schema"]) if isinstance(case["schema"], str) else case["schema"]
    if case["many"]:
        schema = {"type": "array", "items": schema}
    return Extractor(schema, MODEL, on_error="collect").invoke(case["text"])


def matches_gold(actual: Any, gold: Any) -> bool:
    if isinstance(gold, dict) and "any" in gold:
        return any(matches_gold(actual, option) for option in gold["any"])
    if isinstance(gold, dict):
        return isinstance(actual, dict) and all(
            matches_gold(actual.get(key), gold.get(key)) for key in actual.keys() | gold.keys()
        )
    if isinstance(gold, list):
        return isinstance(actual, list) and len(actual) == len(gold) and all(map(matches_gold, actual, gold))
    if isinstance(gold, str) and isinstance(actual, str):
        return "".join(actual.casefold().split()) == "".join(gold.casefold().split())
    return actual == gold or (gold is None and actual == [])


def run_benchmark(
    _data_dir: Path | None = None, *, split: str = "report", verbose: bool = False
) -> Iterator[Row]:
    cases = load_cases(split)
    right_count = unflagged_wrong_count = flagged_right_count = 0
    with ThreadPoolExecutor(MODEL.slot_count) as pool:
        for case, result in zip(cases, pool.map(extract_case, cases), strict=True):
            is_right = matches_gold(result.json_data, case["gold"])
            is_flagged = bool(result.warnings) or not result.complete
            right_count += is_right
            unflagged_wrong_count += not is_right and not is_flagged
            flagged_right_count += is_right and is_flagged
            if verbose and (is_flagged or not is_right):
                print(
                    "right" if is_right else "WRONG",
                    case["text"],
                    result.json_data,
                    result.warnings,
                    flush=True,
                )
    yield Row(
        f"Everyday texts wholly right, of {len(cases)}",
        right_count,
        "",
        "90%",
        right_count >= 0.9 * len(cases),
    )
    yield Row("Wrong without a warning", unflagged_wrong_count, "", "none", not unflagged_wrong_count)
    yield Row("Right with a warning", flagged_right_count, "", "10%", flagged_right_count <= 0.1 * len(cases))


def measure_batching(record_count: int) -> Row:
    """Time 20 short texts through `batch`, and one at a time, after the prompt's prefix is cached."""
    names = ["Ana Ruiz", "Tom Okafor", "Mei Lin", "Jonas Berg", "Sara Haddad"]
    jobs = [("nurse", "Leeds"), ("pilot", "Oslo"), ("teacher", "Lyon"), ("welder", "Porto")]
    sentences = [
        f"{name} has worked as a {job} in {city} since 2015." for job, city in jobs for name in names
    ]
    texts = [" ".join((sentences * 2)[index : index + record_count]) for index in range(len(sentences))]
    schema = parse_field_list("name, job, city, since: int")
    extractor = Extractor(schema if record_count == 1 else {"type": "array", "items": schema}, ChatLocal())
    extractor.invoke("Ivo is a baker.")
    start = time.perf_counter()
    batched = [result.data for result in extractor.batch(texts)]
    middle = time.perf_counter()
    sequential = [extractor.invoke(text).data for text in texts]
    batch_seconds, sequential_seconds = middle - start, time.perf_counter() - middle
    assert batched == sequential
    speedup = sequential_seconds / batch_seconds
    ours, peer = f"{batch_seconds:.0f} s, {speedup:.2f}x", f"one at a time: {sequential_seconds:.0f} s"
    return Row(f"`batch` on 20 texts of {record_count} record(s)", ours, peer, "1.3x faster", speedup >= 1.3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["report", "tune"], default="report")
    parser.add_argument(
        "--batching", type=int, metavar="RECORDS", help="time batch on texts of this many records"
    )
    args = parser.parse_args()
    for row in (
        [measure_batching(args.batching)] if args.batching else run_benchmark(split=args.split, verbose=True)
    ):
        print(row, flush=True)
