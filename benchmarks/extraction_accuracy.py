"""Extraction on the embedded model: F1 and seconds per document, against a plain prompt and LangExtract.

    python -m benchmarks.extraction_accuracy DATA_DIR [--sample 40] [--examples 8] [--split tune]

DATA_DIR holds extract/<set>/. Each system gets the same examples and engine, and four documents at once.
"""

import argparse
import json
import random
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.stored import StoredLocal, map_concurrently, measure_run
from benchmarks.table import Row, compute_interval
from langchain_fnextract import Extractor
from langchain_fnextract.jobs.scoring import Scores, Tally
from langchain_fnextract.local.grammar import build_json_rule
from tests.server import ScriptedServer, says

DATASET_TITLES = {
    "snips_restaurant": "Bookings",
    "crossner_music": "Music",
    "sroie": "Receipts",
    "klue_ner": "Korean",
}
TUNING_ROWS = slice(60, 100)
WARM_UP_TEXT = "Nothing to see here."
MODEL = StoredLocal(max_tokens=600)

ExtractFunction = Callable[[str], dict[str, Any]]


@dataclass
class Dataset:
    schema: dict[str, Any]
    examples: list[tuple[str, Any]]
    rows: list[dict[str, Any]]


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def load_dataset(data_dir: Path, name: str, split: str, sample_size: int, example_count: int = 8) -> Dataset:
    """Load a dataset. The "tune" split is `TUNING_ROWS`, and "report" is a seeded shuffle of the rest."""
    directory = Path(data_dir) / "extract" / name
    examples = [(row["text"], row["gold"]) for row in read_jsonl(directory / "examples.jsonl")]
    rows = read_jsonl(directory / "test.jsonl")
    if split == "tune":
        rows = rows[TUNING_ROWS]
    else:
        del rows[TUNING_ROWS]
        random.Random(0).shuffle(rows)
    schema = json.loads((directory / "schema.json").read_bytes())
    return Dataset(schema, examples[:example_count], rows[:sample_size])


def build_extractor(dataset: Dataset, _server: ScriptedServer) -> ExtractFunction:
    extractor = Extractor(dataset.schema, MODEL, examples=dataset.examples, on_error="collect")
    return lambda text: extractor.invoke(text).json_data


def build_plain_prompt_peer(dataset: Dataset, _server: ScriptedServer) -> ExtractFunction:
    """Build a few-shot prompt whose reply is constrained to the JSON Schema."""
    turns = [
        (
            "system",
            f"Extract from the text. Reply in JSON that fits this schema: {json.dumps(dataset.schema)}",
        )
    ]
    for text, gold in dataset.examples:
        turns += [("user", text), ("assistant", json.dumps(gold, ensure_ascii=False))]
    grammar = f"start: {build_json_rule(dataset.schema)}"

    def extract_text(text: str) -> dict[str, Any]:
        try:
            return json.loads(MODEL.invoke([*turns, ("user", text)], grammar=grammar).text)
        except ValueError:
            return {}

    return extract_text


def build_langextract_peer(dataset: Dataset, server: ScriptedServer) -> ExtractFunction:
    """Configure LangExtract with its OpenAI provider on `server`, schema constraints and no chunking."""
    import langextract as lx

    def forward_request(request):
        grammar = f"start: {build_json_rule(request['response_format']['json_schema']['schema'])}"
        reply = MODEL.invoke(request["messages"], grammar=grammar)
        return says(reply.text, reply.response_metadata["finish_reason"])

    server.respond = forward_request
    key, field = next(iter(dataset.schema["properties"].items()))
    is_entity_list = field["type"] == "array"  # of {"text", "type"}, which is LangExtract's native format

    def convert_example(text: str, gold: dict[str, Any]) -> Any:
        if is_entity_list:
            pairs = [(entity["type"], entity["text"]) for entity in gold[key]]
        else:
            pairs = [(name, value) for name, value in gold.items() if value]
        pairs.sort(key=lambda pair: text.find(pair[1]))
        return lx.data.ExampleData(text, [lx.data.Extraction(*pair) for pair in pairs])

    properties = field["items"]["properties"] if is_entity_list else dataset.schema["properties"]
    field_descriptions = "\n".join(f"{name}: {node['description']}" for name, node in properties.items())
    instructions = f"{dataset.schema['description']}. Use exact text, in order of appearance."
    options = {
        "prompt_description": f"{instructions}\n{field_descriptions}",
        "examples": [convert_example(text, gold) for text, gold in dataset.examples],
        "config": lx.factory.ModelConfig("local", "openai", {"base_url": server.url, "api_key": "none"}),
        "max_char_buffer": 10_000,
        "prompt_validation_level": lx.prompt_validation.PromptValidationLevel.OFF,
        "show_progress": False,
    }

    def extract_text(text: str) -> dict[str, Any]:
        extractions = lx.extract(text, **options).extractions
        unique_pairs = dict.fromkeys((item.extraction_class, item.extraction_text) for item in extractions)
        if is_entity_list:
            return {key: [{"text": quote, "type": entity_type} for entity_type, quote in unique_pairs]}
        return dict(reversed(unique_pairs))  # keeps each field's first value

    return extract_text


SYSTEM_BUILDERS = {
    "ours": build_extractor,
    "plain": build_plain_prompt_peer,
    "LangExtract": build_langextract_peer,
}
PEERS = ("plain", "LangExtract")


@dataclass
class Measurement:
    scores: Scores
    seconds_per_document: float
    tokens_per_document: float

    def __str__(self) -> str:
        low, high = compute_interval(lambda rng: resample_f1(rng, self.scores.documents)[0])
        cost = f"{self.seconds_per_document:.1f} s, {self.tokens_per_document:.0f} tokens written"
        return f"F1 {self.scores.overall.f1:.2f} ({low:.2f} to {high:.2f}), {cost}"


def resample_f1(rng: random.Random, *system_tallies: list[Tally]) -> list[float]:
    """Return each system's F1 on the same bootstrap sample of the documents."""
    document_count = len(system_tallies[0])
    indexes = rng.choices(range(document_count), k=document_count)
    return [sum((tallies[index] for index in indexes), Tally()).f1 for tallies in system_tallies]


def measure_system(system: str, dataset: Dataset) -> Measurement:
    """Score and time `system` on `dataset`, excluding the one-time evaluation of the examples' prefix."""
    with ScriptedServer() as server:
        extract_text = SYSTEM_BUILDERS[system](dataset, server)

        def score_rows() -> Scores:
            scores = Scores()
            outputs = map_concurrently(extract_text, [row["text"] for row in dataset.rows])
            for row, output in zip(dataset.rows, outputs, strict=True):
                scores.add_document(row["text"], output, row["gold"])
            return scores

        def warm_up() -> None:
            for index in range(2):
                extract_text(f"{index}. {WARM_UP_TEXT}")

        scores, seconds, token_count = measure_run(score_rows, warm_up)
        return Measurement(scores, seconds / len(dataset.rows), token_count / len(dataset.rows))


def run_benchmark(data_dir: Path, sample_size: int = 40) -> Iterator[Row]:
    """Yield a row for each dataset, then the goals."""
    results = []
    for name, title in DATASET_TITLES.items():
        dataset = load_dataset(data_dir, name, "report", sample_size)
        result = {system: measure_system(system, dataset) for system in SYSTEM_BUILDERS}
        peer_cell = "; ".join(f"{peer}: {result[peer]}" for peer in PEERS)
        yield Row(f"{title}, {len(dataset.rows)} rows", result["ours"], peer_cell)
        results.append(result)
    yield from iter_goal_rows(results)


def iter_goal_rows(results: list[dict[str, Measurement]]) -> Iterator[Row]:
    """Compare our system with the most accurate peer and the fastest. `results` has an item per dataset."""
    f1, seconds = {}, {}
    for name in SYSTEM_BUILDERS:
        f1[name] = statistics.mean(result[name].scores.overall.f1 for result in results)
        seconds[name] = statistics.geometric_mean(result[name].seconds_per_document for result in results)
    best_peer, fastest_peer = max(PEERS, key=f1.get), min(PEERS, key=seconds.get)

    def resample_difference(rng: random.Random) -> float:
        f1_pairs = [
            resample_f1(rng, result["ours"].scores.documents, result[best_peer].scores.documents)
            for result in results
        ]
        return 100 * statistics.mean(our_f1 - peer_f1 for our_f1, peer_f1 in f1_pairs)

    difference = 100 * (f1["ours"] - f1[best_peer])
    low, high = compute_interval(resample_difference)
    yield Row(
        "Mean F1",
        f"{f1['ours']:.2f}, a lead of {difference:.0f} points ({low:.0f} to {high:.0f})",
        f"{best_peer}: {f1[best_peer]:.2f}",
        "10 points higher",
        difference >= 10,
    )
    yield Row(
        "Seconds a document, geometric mean",
        f"{seconds['ours']:.1f}, {seconds[fastest_peer] / seconds['ours']:.1f}x faster",
        f"{fastest_peer}: {seconds[fastest_peer]:.1f}",
        "2x faster",
        2 * seconds["ours"] <= seconds[fastest_peer],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--sample", type=int, default=40)
    parser.add_argument("--examples", type=int, default=8, help="the number of examples, up to 60")
    parser.add_argument("--split", choices=["report", "tune"], default="report")
    parser.add_argument("--sets", nargs="+", choices=DATASET_TITLES, default=list(DATASET_TITLES))
    parser.add_argument("--systems", nargs="+", choices=SYSTEM_BUILDERS, default=list(SYSTEM_BUILDERS))
    parser.add_argument("--misses", type=int, default=0, help="the number of worst documents to print")
    args = parser.parse_args()
    for name in args.sets:
        for system in args.systems:
            dataset = load_dataset(args.data_dir, name, args.split, args.sample, args.examples)
            measurement = measure_system(system, dataset)
            print(f"{name}, {system}: {measurement}", flush=True)
            for miss in measurement.scores.get_worst_misses(args.misses):
                print(f"  missed {miss.missed}\n  extra  {miss.extra}", flush=True)
