"""Table mapping: output tokens and CPU with a scripted model, and seconds with the embedded model.

    python -m benchmarks.table_mapping DATA_DIR [--part scripted|embedded] [--sample 5]

DATA_DIR holds documents/warn-report.pdf. The scripted model makes no errors, so its figures say nothing of
a real model's accuracy. The peers read `--sample` rows on the embedded model, and their time is extrapolated.
"""

import argparse
import csv
import json
import random
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchmarks.stored import StoredLocal, measure_run
from benchmarks.table import HEADER, Row
from langchain_fnextract import Extractor, read_document
from langchain_fnextract.jobs.meter import JobStoppedError, MeteredStore
from langchain_fnextract.local.grammar import build_json_rule
from tests.server import ScriptedServer, calls, says

EMBEDDED_ROW_COUNT = 300
EXAMPLE_COUNT = 4  # from which the embedded model writes each record as an array
MAX_EMBEDDED_TOKENS = 12_000  # stops a run in which no mapping is proven, which would take half an hour
MODEL = StoredLocal(max_tokens=1500)


class Notice(BaseModel):
    notice_date: date
    effective_date: date
    received_date: date
    company: str
    city: str
    employees: int
    action: str


class Order(BaseModel):
    order_id: str
    ordered: date
    customer: str
    status: str
    quantity: int
    amount: float
    note: str | None = None


def split_rows(text: str) -> Iterator[list[str]]:
    for line in text.splitlines():
        yield [cell.strip() for cell in line.strip().strip("|").split("|")]


def read_notices(text: str) -> list[dict[str, Any]]:
    notices = []
    for cells in split_rows(text):
        if len(cells) == 7 and cells[5].isdigit():
            dates = [f"{cell[6:]}-{cell[:2]}-{cell[3:5]}" for cell in cells[:3]]
            values = [*dates, cells[3], cells[4], int(cells[5]), cells[6]]
            notices.append(dict(zip(Notice.model_fields, values, strict=True)))
    return notices


def read_orders(text: str) -> list[dict[str, Any]]:
    orders = []
    for cells in split_rows(text):
        if cells[0].startswith("SO-"):
            amount = float(cells[5].strip("()$").replace(",", "")) * (-1 if "(" in cells[5] else 1)
            values = [*cells[:4], int(cells[4]), amount, cells[6] or None]
            orders.append(dict(zip(Order.model_fields, values, strict=True)))
    return orders


def write_sheet(path: Path, row_count: int) -> Path:
    """Write a CSV file of orders with refunds, a few notes and a total."""
    generator = random.Random(0)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["Order", "Date", "Customer", "Status", "Quantity", "Amount", "Note"])
        for index in range(row_count):
            name = "".join(generator.choice("bdklmrst") + generator.choice("aeiou") for _ in range(3)).title()
            amount = f"${generator.lognormvariate(5, 1.5):,.2f}"
            writer.writerow(
                [
                    f"SO-{100_000 + index}",
                    date(2026, 1, 1) + timedelta(generator.randrange(365)),
                    name + generator.choice([" Ltd", ", Inc.", " & Sons", " GmbH", "'s Bakery"]),
                    generator.choices(["Shipped", "Open", "Returned", "On hold"], [80, 15, 4, 1])[0],
                    generator.randrange(1, 500),
                    f"({amount})" if generator.random() < 0.05 else amount,
                    f"Call {name} first" if generator.random() < 0.02 else "",
                ]
            )
        writer.writerow(["Total", "", "", "", "", "$4,000,000.00", ""])
    return path


def create_scripted_extractor(server: ScriptedServer, schema: Any, read_records: Callable) -> Extractor:
    def respond(request):
        [name] = request.tool_names
        if name == "MappingReview":
            return calls((name, {"rule": "none", "fits_every_row": True}))
        return calls((name, {"items": read_records(request.text)}))

    server.respond = respond
    return Extractor(list[schema], server.llm(), infer_table_mapping=True)


def compare_tokens(title: str, path: Path, extractor: Extractor, min_ratio: int) -> Row:
    mapped, full = extractor.invoke(path), extractor.with_options(infer_table_mapping=False).invoke(path)
    ratio = full.usage.output_tokens / mapped.usage.output_tokens
    is_same = mapped.data == full.data
    return Row(
        f"Output tokens for {title}, {len(full.data):,} records; scripted model",
        f"{mapped.usage.output_tokens:,}, {ratio:.0f}x fewer; the model read {mapped.usage.model_rows} rows; "
        f"{'the same' if is_same else 'different'} records, {len(mapped.warnings)} warnings",
        f"A full extraction: {full.usage.output_tokens:,}",
        f"{min_ratio}x fewer, with the same records",
        is_same and ratio >= min_ratio,
    )


def measure_resources(extractor: Extractor, path: Path) -> str:
    start_time = time.process_time()
    extractor.invoke(path)
    seconds = time.process_time() - start_time
    tracemalloc.start()
    extractor.invoke(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds:.1f} s, {peak_bytes / 1e6:.0f} MB"


def iter_scripted_rows(report_path: Path) -> Iterator[Row]:
    with ScriptedServer(keep_requests=False) as server, tempfile.TemporaryDirectory() as directory:
        extractor = create_scripted_extractor(server, Notice, read_notices)
        yield compare_tokens(report_path.name, report_path, extractor, 10)
        extractor = create_scripted_extractor(server, Order, read_orders)
        path = Path(directory, "orders.csv")
        yield compare_tokens("a generated sheet", write_sheet(path, 10_000), extractor, 50)
        for count in (1000, 4000):  # Tracing memory is too slow for the whole sheet.
            write_sheet(path, count)
            full = measure_resources(extractor.with_options(infer_table_mapping=False), path)
            yield Row(
                f"CPU and peak memory for {count:,} rows of that sheet",
                measure_resources(extractor, path),
                f"A full extraction: {full}",
            )


Example = tuple[str, list[dict[str, Any]]]


def extract_with_plain_prompt(text: str, examples: list[Example]) -> list[dict[str, Any]]:
    """Send a few-shot prompt whose reply is constrained to the JSON Schema."""
    schema = {"type": "array", "items": Notice.model_json_schema()}
    turns = [("system", f"Extract from the text. Reply in JSON that fits this schema: {json.dumps(schema)}")]
    for example_text, notices in examples:
        turns += [("user", example_text), ("assistant", json.dumps(notices))]
    reply = MODEL.invoke([*turns, ("user", text)], grammar=f"start: {build_json_rule(schema)}")
    return json.loads(reply.text)


def extract_with_langextract(text: str, examples: list[Example]) -> list[dict[str, Any]]:
    """Run LangExtract's OpenAI provider on the same engine, with one extraction for each row."""
    import langextract as lx

    def forward_request(request):
        grammar = f"start: {build_json_rule(request['response_format']['json_schema']['schema'])}"
        reply = MODEL.invoke(request["messages"], grammar=grammar)
        return says(reply.text, reply.response_metadata["finish_reason"])

    def convert_notice(notice: dict[str, Any]) -> Any:
        attributes = {key: str(value) for key, value in notice.items() if key != "company"}
        return lx.data.Extraction("company", notice["company"], attributes=attributes)

    with ScriptedServer(forward_request) as server:
        document = lx.extract(
            text,
            prompt_description="Extract each row's company, with the other cells as attributes.",
            examples=[
                lx.data.ExampleData(source, list(map(convert_notice, gold))) for source, gold in examples
            ],
            config=lx.factory.ModelConfig("local", "openai", {"base_url": server.url, "api_key": "none"}),
            max_char_buffer=10_000,
            prompt_validation_level=lx.prompt_validation.PromptValidationLevel.OFF,
            show_progress=False,
        )
    return [{"company": item.extraction_text, **(item.attributes or {})} for item in document.extractions]


def score_cells(notices: list[dict[str, Any]], text: str) -> float:
    """Return the fraction of correct cells. Records are paired by index, so a missing one costs the rest."""
    expected = read_notices(text)
    correct_count = sum(
        str(notice.get(key)) == str(value)
        for notice, expected_notice in zip(notices, expected, strict=False)
        for key, value in expected_notice.items()
    )
    return correct_count / (max(len(notices), len(expected)) * len(Notice.model_fields))


def iter_embedded_rows(report_path: Path, sample_size: int) -> Iterator[Row]:
    """Time each system after a warm-up on one row, which evaluates the prefix with the examples."""
    document = read_document(report_path)
    table = document.tables[0]
    lines = [document.text[row.start : row.end] for row in table.rows]
    text = table.header_text + "".join(lines[:EMBEDDED_ROW_COUNT])
    sample_text = table.header_text + "".join(lines[: EMBEDDED_ROW_COUNT : EMBEDDED_ROW_COUNT // sample_size])
    warm_up_text, *example_texts = (table.header_text + line for line in lines[-1::-40][: EXAMPLE_COUNT + 1])
    examples = [(example_text, read_notices(example_text)) for example_text in example_texts]
    # The peers get the same rows as one example, whose shorter prefix only shortens their warm-up.
    joined_text = table.header_text + "".join(item.removeprefix(table.header_text) for item in example_texts)
    peer_examples = [(joined_text, read_notices(joined_text))]

    extractor = Extractor(
        list[Notice], MODEL, examples=examples, infer_table_mapping=True, on_error="collect"
    )
    title = f"Seconds for {EMBEDDED_ROW_COUNT} rows of {report_path.name}; embedded model"
    goal = "10x faster, with 99% of cells right"
    try:
        result, seconds, token_count = measure_run(
            lambda: extractor.with_options(store=MeteredStore(None, MAX_EMBEDDED_TOKENS)).invoke(text),
            lambda: extractor.invoke(warm_up_text),
        )
    except JobStoppedError:
        yield Row(
            title,
            f"Stopped at {MAX_EMBEDDED_TOKENS:,} tokens, far more than a mapping takes",
            "",
            goal,
            False,
        )
        return
    accuracy = score_cells(result.json_data, text)
    peer_cells, peer_seconds = [], []
    for name, extract_text in {
        "plain": extract_with_plain_prompt,
        "LangExtract": extract_with_langextract,
    }.items():
        notices, sample_seconds, _ = measure_run(
            partial(extract_text, sample_text, peer_examples),
            partial(extract_text, warm_up_text, peer_examples),
        )
        row_count = len(read_notices(sample_text))
        peer_seconds.append(sample_seconds * EMBEDDED_ROW_COUNT / row_count)
        peer_cells.append(
            f"{name}: {peer_seconds[-1]:,.0f} s, extrapolated from {row_count} rows "
            f"with {score_cells(notices, sample_text):.0%} of cells right"
        )
    ratio = min(peer_seconds) / seconds
    yield Row(
        title,
        f"{seconds:.0f} s, {ratio:.1f}x faster, with {accuracy:.1%} of cells right; "
        f"the model read {result.usage.model_rows} rows and wrote {token_count:,} tokens",
        "; ".join(peer_cells),
        goal,
        ratio >= 10 and accuracy >= 0.99,
    )


def run_benchmark(data_dir: Path, sample_size: int = 5, part: str | None = None) -> Iterator[Row]:
    report_path = Path(data_dir) / "documents" / "warn-report.pdf"
    if part != "embedded":
        yield from iter_scripted_rows(report_path)
    if part != "scripted":
        yield from iter_embedded_rows(report_path, sample_size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--part", choices=["scripted", "embedded"])
    parser.add_argument("--sample", type=int, default=5, help="the rows that each peer reads")
    args = parser.parse_args()
    print(HEADER)
    for row in run_benchmark(args.data_dir, args.sample, args.part):
        print(row, flush=True)
