"""Extractions whose size is a parameter. Each runs in the calling thread and checks its result."""

import random
import re
from typing import Annotated

from pydantic import BaseModel, create_model

from langchain_fnextract import Identity, extract
from tests.server import fills


class Line(BaseModel):
    item: str
    count: int


class Buyer(BaseModel):
    name: Annotated[str, Identity]
    lines: list[Line]


class Row(BaseModel):
    name: str | None = None
    town: str
    age: int


def extract_one_buyers_lines(server, size, *, repeat_buyer=False):
    def respond(request):
        matches = re.findall(r"Ann bought (\d+) of (\w+)\.", request.text)
        lines = [{"item": item, "count": int(count)} for count, item in matches]
        groups = [[line] for line in lines] if repeat_buyer else [lines]
        return fills({"items": [{"name": "Ann", "lines": group} for group in groups]})(request)

    server.respond = respond
    text = "\n".join(f"Ann bought {index % 9 + 1} of item{index}." for index in range(size))
    [buyer] = extract(text, list[Buyer], model=server.llm(), chunk_size=1000, max_concurrency=1).data
    assert [line.item for line in buyer.lines] == [f"item{index}" for index in range(size)]


def extract_one_buyer_on_every_line(server, size):
    extract_one_buyers_lines(server, size, repeat_buyer=True)


def build_rows(size):
    towns = ["Oban", "Vigo", "Bari"]
    return [{"name": f"Name{index}", "town": towns[index % 3], "age": 20 + index} for index in range(size)]


def run_repair(server, rows, first_reply, second_reply, schema=list[Row]):
    server.script(fills(first_reply), fills(second_reply))
    text = "\n".join(f"{row.get('name', 'One')} of {row['town']} is {row['age']}." for row in rows)
    return extract(text, schema, model=server.llm(), chunk_size=len(text), max_repairs=1, on_error="collect")


def invalidate_ages(rows):
    return [row | {"age": "unknown"} for row in rows]


def repair_every_record_in_random_order(server, size):
    rows = build_rows(size)
    corrections = random.Random(0).sample(rows, size)
    result = run_repair(server, rows, {"items": invalidate_ages(rows)}, {"items": corrections})
    assert result.json_data == rows


def repair_records_without_a_distinct_value(server, size):
    rows = [{"town": row["town"], "age": row["age"]} for row in build_rows(size)]
    result = run_repair(server, rows, {"items": invalidate_ages(rows)}, {"items": rows})
    assert [row.age for row in result.data] == [row["age"] for row in rows]


def repair_half_of_the_records_among_duplicates(server, size):
    rows = build_rows(size)
    first_reply = rows[: size // 2] + invalidate_ages(rows[size // 2 :])
    assert run_repair(server, rows, {"items": first_reply}, {"items": rows}).json_data == rows


def reject_every_record(server, size):
    rows = build_rows(size)
    result = run_repair(server, rows, *[{"items": invalidate_ages(rows)}] * 2)
    assert result.data == [] and len(result.problems) == size


def repair_every_inner_record(server, size):
    class Census(BaseModel):
        title: str
        rows: list[Row]

    rows = build_rows(size)
    first_reply = {"items": [{"title": "Oban", "rows": rows[:1] + invalidate_ages(rows[1:])}]}
    corrections = {"items": [{"title": "Oban", "rows": rows[1:]}]}
    assert run_repair(server, rows, first_reply, corrections, list[Census]).json_data[0]["rows"] == rows


def reject_every_item_of_parallel_lists(server, size):
    def save(names: list[str], ages: list[int]): ...

    rows = build_rows(size)
    reply = {"names": [row["name"] for row in rows], "ages": ["unknown"] * size}
    assert len(run_repair(server, rows, reply, reply, save).problems) == size


def repair_every_key_of_a_wide_schema(server, size):
    expected = {f"measurement_{index}": 1000 + index for index in range(size)}
    misspelt = {key.replace("measure", "mesure"): value for key, value in expected.items()}
    server.script(fills(misspelt), fills(expected))
    schema = create_model("Wide", **dict.fromkeys(expected, (int, ...)))
    text = " ".join(map(str, expected.values()))
    assert extract(text, schema, model=server.llm(), chunk_size=len(text)).json_data == expected
    assert "'mesurement_17'; did you mean 'measurement_17'?" in str(server.requests[-1])


def check_every_key_of_a_dict(server, size):
    server.script(fills({f"key{index}": index for index in range(2 * size)}))
    text = " ".join(f"key{index}: {index}" for index in range(size))
    assert len(extract(text, dict[str, int], model=server.llm(), chunk_size=len(text)).unsupported) == size


GROWTH_CASES = [
    extract_one_buyers_lines,
    extract_one_buyer_on_every_line,
    repair_every_record_in_random_order,
    repair_records_without_a_distinct_value,
    repair_half_of_the_records_among_duplicates,
    reject_every_record,
    repair_every_inner_record,
    reject_every_item_of_parallel_lists,
    repair_every_key_of_a_wide_schema,
    check_every_key_of_a_dict,
]
