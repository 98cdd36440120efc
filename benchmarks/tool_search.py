"""How often the first request offers the operation that an everyday question needs, and its size.

    python -m benchmarks.tool_search DATA_DIR [--embeddings]

DATA_DIR holds the specs in openapi/. The questions in tool_questions/ and their accepted operations are
model-written. A scripted loopback server receives each request and answers in words, so no operation runs.
`--embeddings` adds all-MiniLM-L6-v2, which it downloads from Hugging Face.
"""

import argparse
import json
from functools import cache
from pathlib import Path

from langchain_core.embeddings import Embeddings

from benchmarks.table import Row
from langchain_fnextract import Caller, OpenAPIToolkit
from langchain_fnextract.schema import to_tool_names
from tests.server import ScriptedServer, says

# Written without sight of the synonyms, the other questions or any search result. Tune nothing on these.
REPORT_SETS = {
    "github-held-out": "github.json",
    "okta-held-out": "okta.json",
    "superset-held-out": "superset.json",
}
TUNING_SETS = {
    "github": "github.json",
    "github-2": "github.json",
    "okta": "okta.json",
    "superset": "superset.json",
    "telegram-bot": "telegram-bot.json",
    "google-calendar": "google-calendar.yaml",
}
GOALS = {None: 0.8, 20: 0.5}  # The share of hits, by max_tools.


class MiniLMEmbeddings(Embeddings):
    def __init__(self):
        from huggingface_hub import hf_hub_download
        from onnxruntime import InferenceSession
        from tokenizers import Tokenizer

        repository = "Xenova/all-MiniLM-L6-v2"
        self._session = InferenceSession(hf_hub_download(repository, "onnx/model.onnx"))
        tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        self._embed_text = cache(self.embed_query)

    def embed_query(self, text):
        ids = list(self._tokenizer.encode(text).ids)
        inputs = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "token_type_ids": [[0] * len(ids)]}
        return self._session.run(None, inputs)[0][0].mean(axis=0).tolist()

    def embed_documents(self, texts):
        return list(map(self._embed_text, texts))


def load_questions(set_name, tools):
    """Return each question with the names of its accepted tools. A label is an operationId or a route."""
    names = {f"{tool.metadata['method']} {tool.metadata['path']}": tool.name for tool in tools}
    questions = []
    for line in (Path(__file__).parent / f"tool_questions/{set_name}.jsonl").read_text("utf-8").splitlines():
        row = json.loads(line)
        expected = {names.get(label) or to_tool_names([label])[0] for label in row["operations"]}
        if not expected <= set(names.values()):
            raise ValueError(f"{set_name} names an operation that its spec lacks: {row['operations']}")
        questions.append((row["question"], expected))
    return questions


def measure_requests(server, caller, questions):
    """Return the number of hits, and the size of the largest request in bytes."""
    hit_count = max_size = 0
    for question, expected in questions:
        caller.invoke(question)
        request = server.requests[-1]
        hit_count += not expected.isdisjoint(request.tool_names)
        max_size = max(max_size, len(json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode()))
    return hit_count, max_size


def run_benchmark(data_dir, sample=None, **options):
    """Yield a row for each question set and `max_tools`, from the first `sample` questions."""
    with ScriptedServer(lambda _: says("Done."), keep_requests=False) as server:
        for set_name, file_name in (REPORT_SETS | TUNING_SETS).items():
            spec = Path(data_dir, "openapi", file_name)
            tools = OpenAPIToolkit.from_spec(spec, base_url=server.url, allow_writes=True).get_tools()
            questions = load_questions(set_name, tools)[:sample]
            for max_tools, goal in GOALS.items():
                caller = Caller(tools, server.llm(), max_tools=max_tools, **options)
                hit_count, max_size = measure_requests(server, caller, questions)
                work = f"{set_name}, {len(tools)} operations, {max_tools=}"
                result = f"{hit_count} of {len(questions)}, {max_size / 1000:.0f} kB"
                yield Row(work, result, goal=f"{goal:.0%}", met=hit_count >= goal * len(questions))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_dir")
    parser.add_argument("--embeddings", action="store_true")
    args = parser.parse_args()
    caller_options = {"embeddings": MiniLMEmbeddings()} if args.embeddings else {}
    for table_row in run_benchmark(args.data_dir, **caller_options):
        print(table_row, flush=True)
