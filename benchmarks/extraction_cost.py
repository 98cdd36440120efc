"""The library's own cost, against a scripted server in another process. It says nothing of accuracy.

python -m benchmarks.extraction_cost
"""

import json
import multiprocessing
import random
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from benchmarks.table import Row
from langchain_fnextract import Extractor
from tests.server import ScriptedServer, calls, says

SENTENCE = re.compile(r"(\w+ \w+) is (\d+) years old and has for a long time lived in (\w+)\.")
EXAMPLE = "Rosa Quill is 52 years old and has for a long time lived in Tromso."
FILLER_TEXT = "The committee met again that week, and the minutes record nothing else of note. "


class Person(BaseModel):
    name: str
    age: int
    city: str


class People(BaseModel):
    people: list[Person]


def parse_people(text: str) -> list[dict[str, Any]]:
    return [{"name": name, "age": int(age), "city": city} for name, age, city in SENTENCE.findall(text)]


def build_document(count: int, filler_count: int = 0) -> str:
    rng = random.Random(count)

    def generate_name() -> str:
        return "".join(rng.choice("bdfgklmnprstv") + rng.choice("aeiou") for _ in range(3)).title()

    return "\n\n".join(
        f"{generate_name()} {generate_name()} is {rng.randint(18, 90)} years old "
        f"and has for a long time lived in {generate_name()}. {FILLER_TEXT * filler_count}"
        for _ in range(count)
    )


def build_reply(request):
    """Return the correct records in the requested format. The model "invalid-age" first corrupts one."""
    if not request.get("tools"):
        people = parse_people(request.text.rpartition("Q: ")[2])
        rows = [
            {
                "person": person["name"],
                "person_attributes": {"age": str(person["age"]), "city": person["city"]},
            }
            for person in people
        ]
        return says(json.dumps({"extractions": rows}))
    source_text = next(
        message["content"]
        for message in reversed(request["messages"])
        if message["role"] == "user" and parse_people(message["content"])
    )
    people = parse_people(source_text)
    if request["model"] == "invalid-age":
        last_message = request["messages"][-1]
        if last_message["role"] == "user":
            people[17]["age"] = "unknown"
        elif "don't send it again" in last_message["content"]:
            people = people[17:18]
    return calls((request.tool_names[0], {"people": people}))


def get_message_text(message) -> str:
    """Return the text of `message` that counts as tokens, without IDs or the JSON envelope."""
    functions = (call["function"] for call in message.get("tool_calls") or ())
    return (message.get("content") or "") + "".join(f"{f['name']} {f['arguments']}" for f in functions)


def _run_server(pipe) -> None:
    """Send the server's URL through `pipe`, then the new prompts and replies on each request."""
    exchanges = []

    def record_exchange(request):
        answer = build_reply(request)
        prompts = "".join(map(get_message_text, request["messages"]))
        schema = json.dumps(request.get("tools") or request.get("response_format"))
        exchanges.append((prompts + schema, get_message_text(answer.message)))
        return answer

    with ScriptedServer(record_exchange, keep_requests=False) as server:
        pipe.send(server.url)
        while pipe.recv():
            pipe.send(exchanges)
            exchanges.clear()


@contextmanager
def start_scripted_server() -> Iterator[tuple[str, Callable[[], list[tuple[str, str]]]]]:
    parent_pipe, child_pipe = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=_run_server, args=(child_pipe,), daemon=True
    )
    process.start()

    def fetch_exchanges() -> list[tuple[str, str]]:
        parent_pipe.send(True)
        return parent_pipe.recv()

    try:
        yield parent_pipe.recv(), fetch_exchanges
    finally:
        process.terminate()


def create_langextract_runner(url: str) -> Callable[..., Any]:
    """Return a function that runs LangExtract. Its provider is built once, as its docs advise."""
    import langextract as lx

    example_extraction = lx.data.Extraction(
        "person", "Rosa Quill", attributes={"age": "52", "city": "Tromso"}
    )
    examples = [lx.data.ExampleData(EXAMPLE, [example_extraction])]
    config = lx.factory.ModelConfig("scripted", "openai", {"base_url": url, "api_key": "none"})
    model = lx.factory.create_model(config, examples=examples, use_schema_constraints=True)
    warnings.filterwarnings("ignore", message=".*use_schema_constraints")
    return lambda text, chunk_size: (
        lx.extract(
            text,
            "Extract each person with their age and city. Use exact text, in order of appearance.",
            examples,
            model=model,
            max_char_buffer=chunk_size,
            prompt_validation_level=lx.prompt_validation.PromptValidationLevel.OFF,
            show_progress=False,
        ).extractions
    )


def measure_cpu_ms(implementations: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Return each implementation's CPU milliseconds per run: the median of 15 interleaved rounds of 20."""
    rounds: dict[str, list[float]] = {name: [] for name in implementations}
    for _ in range(15):
        for name, run in implementations.items():
            start_time = time.process_time()
            for _ in range(20):
                run()
            rounds[name].append((time.process_time() - start_time) * 50)
    return {name: statistics.median(times) for name, times in rounds.items()}


class TokenUsage(NamedTuple):
    input_tokens: int
    output_tokens: int
    requests: int

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens

    def __str__(self) -> str:
        return (
            f"{self.total:,} ({self.input_tokens:,} in, {self.output_tokens:,} out, {self.requests} requests)"
        )


def count_tokens(texts: Iterable[str]) -> int:
    """Count the tokens in `texts` with SmolLM2's tokenizer."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").compile()
    return sum(len(tokenizer.encode(text, add_special_tokens=False)) for text in texts)


def run_benchmark(data_dir: Path | None = None, sample: int | None = None) -> list[Row]:
    import instructor
    from openai import OpenAI

    with start_scripted_server() as (url, fetch_exchanges):
        llm = ChatOpenAI(model="scripted", base_url=url, api_key="none")
        run_langextract = create_langextract_runner(url)
        text = build_document(20)
        extractor = Extractor(People, llm)
        structured = llm.with_structured_output(People, method="function_calling")
        tool_model = llm.bind_tools([People])
        assert len(extractor.invoke(text).evidence) == 60 and len(run_langextract(text, 8000)) == 20
        cpu_ms = measure_cpu_ms(
            {
                "ours": lambda: extractor.invoke(text),
                "LangExtract": lambda: run_langextract(text, 8000),
                "structured": lambda: structured.invoke(text),
                "bind_tools": lambda: tool_model.invoke(text),
            }
        )

        def measure_tokens(run: Callable[[], list[Any]], expected: int) -> TokenUsage:
            fetch_exchanges()
            assert len(run()) == expected
            prompts, replies = zip(*fetch_exchanges(), strict=True)
            return TokenUsage(count_tokens(prompts), count_tokens(replies), len(prompts))

        report = build_document(250, filler_count=7)  # 50 pages of 3,200 characters, with five people on each
        few_shot_extractor = Extractor(People, llm, examples=[(EXAMPLE, {"people": parse_people(EXAMPLE)})])
        default_usage = measure_tokens(lambda: few_shot_extractor.invoke(report).data.people, 250)
        large_chunk_usage = measure_tokens(
            lambda: few_shot_extractor.with_options(chunk_size=12_000).invoke(report).data.people, 250
        )
        peer_default_usage, peer_same_size_usage = (
            measure_tokens(lambda chunk_size=chunk_size: run_langextract(report, chunk_size), 250)
            for chunk_size in (1000, 8000)
        )

        repair_text = build_document(50)
        Extractor(People, ChatOpenAI(model="invalid-age", base_url=url, api_key="none")).invoke(repair_text)
        repair_tokens = count_tokens([fetch_exchanges()[-1][1]])
        instructor.from_openai(OpenAI(base_url=url, api_key="none")).chat.completions.create(
            model="invalid-age",
            response_model=People,
            messages=[{"role": "user", "content": repair_text}],
            max_retries=2,
        )
        peer_repair_tokens = count_tokens([fetch_exchanges()[-1][1]])

    work, our_cpu = "CPU for 20 records, with evidence", f"{cpu_ms['ours']:.1f} ms"
    return [
        Row(
            work,
            our_cpu,
            f"LangExtract {cpu_ms['LangExtract']:.1f} ms",
            "4x faster",
            4 * cpu_ms["ours"] <= cpu_ms["LangExtract"],
        ),
        Row(
            work,
            our_cpu,
            f"`with_structured_output` {cpu_ms['structured']:.1f} ms; "
            f"bare `bind_tools` {cpu_ms['bind_tools']:.1f} ms",
            "no slower",
            cpu_ms["ours"] <= cpu_ms["structured"],
        ),
        Row(
            f"Tokens in and out for 50 pages, which are {count_tokens([report]):,} themselves",
            default_usage,
            f"LangExtract, in its chunks of 1,000 characters: {peer_default_usage}",
            "half",
            2 * default_usage.total <= peer_default_usage.total,
        ),
        Row("The same, with `chunk_size=12_000`", large_chunk_usage),
        Row(
            "The same, by default",
            default_usage,
            f"LangExtract, in chunks as large as ours: {peer_same_size_usage}",
        ),
        Row(
            "Output tokens to repair 1 record of 50",
            str(repair_tokens),
            f"instructor {peer_repair_tokens:,}",
            "a tenth",
            10 * repair_tokens <= peer_repair_tokens,
        ),
    ]


if __name__ == "__main__":
    print(*run_benchmark(), sep="\n")
