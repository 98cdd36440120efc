"""Ordinary model errors are corrected or flagged, and correct replies cause no warning or request."""

import asyncio
import random
import re
import uuid
from collections import Counter
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, SecretStr, create_model

from langchain_fnextract import Extractor, Identity, ModelError, extract
from tests.extraction.ledgers import (
    ERRORS,
    FORMATS,
    Entry,
    create_ledger,
    create_responder,
    inject_errors,
    read_entries,
)
from tests.server import calls, error, fills, says

pytestmark = pytest.mark.heavy


class Line(BaseModel):
    item: str
    amount: float | None = None


class Invoice(BaseModel):
    number: str
    lines: list[Line]


def format_table(*rows):
    lines = [f"| {row} |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * (rows[0].count("|") + 1), *lines[1:]]) + "\n"


def create_lines(*pairs):
    return [{"item": item, "amount": amount} for item, amount in pairs]


def extract_reply(server, text, schema, items):
    server.script(fills({"items": items}))
    result = extract(text, list[schema], model=server.llm())
    assert len(server.requests) == 1
    return result


def score_errors(result, expected, error_names):
    """Count the errors that are corrected or flagged, and the flagged values that are correct."""
    counts = Counter(errors=len(error_names), values=6 * len(expected))
    missed_firms = set(error_names) - {entry["firm"] for entry in result.json_data}
    omitted_text = "".join(result.text[p.start : p.end] for p in result.problems if p.kind == "omission")
    counts["missed"] = sum(firm not in omitted_text for firm in missed_firms)
    remaining = {entry["firm"]: entry for entry in expected}
    for index, entry in enumerate(result.json_data):
        correct = remaining.pop(entry["firm"], None)
        flagged = {key for key in entry if {f"/{index}", f"/{index}/{key}"} & result.warnings.keys()}
        if correct is None:
            counts["missed"] += not flagged
        else:
            wrong = {key for key in entry if entry[key] != correct[key]}
            counts["missed"] += bool(wrong - flagged)
            counts["false_alarms"] += len(flagged - wrong)
    return counts


def run_seeded_errors(server, format_name, seed, chunk_size):
    text = create_ledger(120, format_name, seed, "thousands")
    expected = read_entries(text)
    firms = random.Random(seed).sample([entry["firm"] for entry in expected], 2 * len(ERRORS))
    error_names = dict(zip(firms, [*ERRORS] * 2, strict=True))
    server.respond = create_responder(lambda entries: inject_errors(entries, error_names))
    result = extract(text, list[Entry], model=server.llm(), chunk_size=chunk_size)
    return score_errors(result, expected, error_names)


@pytest.mark.parametrize("format_name", FORMATS)
def test_seeded_errors_are_corrected_or_flagged(server, format_name):
    counts = run_seeded_errors(server, format_name, 1, 20_000) + run_seeded_errors(
        server, format_name, 2, 2500
    )
    assert counts["missed"] <= 0.05 * counts["errors"] and counts["false_alarms"] <= 0.02 * counts["values"]


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_correct_reply_causes_no_warning_or_request(server, llm, format_name):
    text = create_ledger(40, format_name)
    server.respond = create_responder()
    result = extract(text, list[Entry], model=llm)
    assert result.json_data == read_entries(text) and len(result.data) == 40
    assert (result.warnings, result.problems, len(server.requests)) == ({}, [], 1)


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize(
    "drop_entries",
    [
        lambda entries: [item for index, item in enumerate(entries) if index % 10 != 9],
        lambda entries: entries[:12],
    ],
    ids=["every_tenth", "stops_early"],
)
def test_omitted_rows_are_requested_again(server, llm, format_name, drop_entries):
    text = create_ledger(50, format_name)
    server.respond = create_responder(drop_entries)
    result = extract(text, list[Entry], model=llm)
    assert result.json_data == read_entries(text) and (result.warnings, result.problems) == ({}, [])
    assert result.usage.requests == len(server.requests) and "in dollars" in server.requests[1].text
    assert result.data[0].firm not in server.requests[1].text
    assert [result.evidence[f"/{index}/firm"].start for index in range(50)] == [
        text.index(entry.firm) for entry in result.data
    ]


@pytest.mark.parametrize("method", ["invoke", "ainvoke", "iter_records"])
def test_a_chunk_with_an_empty_reply_is_requested_again(server, llm, method):
    text = create_ledger(60)
    server.script(create_responder(), fills({"items": []}))
    server.respond = create_responder()
    output = getattr(Extractor(list[Entry], llm, chunk_size=1500, max_concurrency=1), method)(text)
    firms = [entry["firm"] for entry in read_entries(text)]
    if method == "iter_records":
        assert sorted(entry.firm for entry in output) == sorted(firms)
    else:
        result = asyncio.run(output) if method == "ainvoke" else output
        assert [entry.firm for entry in result.data] == firms and not result.problems


@pytest.mark.parametrize("failure", [fills({"items": []}), error(400), fills({"items": [{"firm": "?"}]})])
def test_a_row_that_never_gives_a_record_is_an_omission(server, llm, failure):
    text = create_ledger(6)
    server.script(create_responder(lambda entries: entries[:2] + entries[3:]))
    server.respond = failure
    result = extract(text, list[Entry], model=llm)
    [problem] = result.problems
    assert (problem.kind, problem.pointer) == ("omission", "")
    assert text[problem.start : problem.end] == text.splitlines()[6]
    assert result.warnings == {"": problem.message} and len(result.data) == 5


@pytest.mark.parametrize(
    "field",
    [(Literal["line"], "line"), (int | None, Field(None, ge=1)), (str, Field("", description="Digits only"))],
)
def test_a_field_constraint_does_not_hide_an_omission(server, llm, field):
    text = format_table("Item | Amount", "pear | 1", "soap | 2", "plum | 3")
    server.script(fills({"items": create_lines(("pear", 1), ("plum", 3))}))
    server.respond = fills({"items": []})
    result = extract(text, list[create_model("Row", __base__=Line, code=field)], model=llm)
    assert [(item.kind, text[item.start : item.end]) for item in result.problems] == [
        ("omission", "| soap | 2 |")
    ]


def test_max_repairs_of_zero_reports_omissions_without_a_request(server, llm):
    server.script(create_responder(lambda entries: entries[1:]))
    result = extract(create_ledger(6), list[Entry], model=llm, max_repairs=0)
    assert [problem.kind for problem in result.problems] == ["omission"] and len(server.requests) == 1


def test_a_fatal_error_in_recovery_is_raised_with_the_partial_result(server, llm):
    server.script(create_responder(lambda entries: entries[1:]), error(401))
    with pytest.raises(ModelError) as raised:
        extract(create_ledger(6), list[Entry], model=llm)
    assert len(raised.value.partial.data) == 5 and raised.value.partial.problems[0].kind == "omission"


def test_the_model_says_which_rows_are_excluded(server, llm):
    text = format_table("Item | Amount", "pear | 1", "soap | 2", "plum | 3", "fig | 4", "lime | 5")
    server.script(
        fills({"items": create_lines(("pear", 1), ("plum", 3), ("lime", 5))}),
        fills({"rule": "Soap is no fruit.", "line_numbers": [1]}),
        fills({"items": []}),
    )
    result = extract(text, list[Line], model=llm, instructions="List the fruit.")
    assert [text[problem.start : problem.end] for problem in result.problems] == ["| fig | 4 |"]
    assert "[1] | soap | 2 |\n[2] | fig | 4 |" in server.requests[1].text
    assert "soap" not in server.requests[2].text


def test_rows_that_the_schema_name_excludes_cause_no_warning(server, llm):
    class Fruit(Line):
        pass

    server.script(
        fills({"items": create_lines(("pear", 1), ("plum", 3))}),
        fills({"items": []}),
        fills({"rule": "Soap is no fruit.", "line_numbers": [1]}),
    )
    result = extract(
        format_table("Item | Amount", "pear | 1", "soap | 2", "plum | 3"), list[Fruit], model=llm
    )
    assert (result.warnings, result.problems, len(server.requests)) == ({}, [], 3)


def test_a_recovered_row_that_a_validator_rejects_is_an_omission(server, llm):
    class Basket(BaseModel):
        lines: list[Line] = Field(max_length=2)

    server.script(fills({"lines": create_lines(("pear", 1), ("plum", 3))}), says("Who knows."))
    server.respond = fills({"lines": create_lines(("soap", 2))})
    result = extract(format_table("Item | Amount", "pear | 1", "soap | 2", "plum | 3"), Basket, model=llm)
    assert [(problem.kind, problem.pointer) for problem in result.problems] == [("omission", "/lines")]
    assert len(result.data.lines) == 2


class ObanEntry(Entry):
    """Only the entries from Oban."""


@pytest.mark.parametrize(("schema", "instructions"), [(Entry, "Keep Oban."), (ObanEntry, None)])
@pytest.mark.parametrize("unusable_count", [0, 1])
def test_filtered_rows_cause_no_warning(server, llm, schema, instructions, unusable_count):
    read_oban = create_responder(lambda entries: [item for item in entries if item["town"] == "Oban"])

    def respond(request):
        if request.tool_names != ["ExcludedLines"]:
            return read_oban(request)
        if len(server.requests) <= 1 + unusable_count:
            return says("Let me think.")
        numbers = re.findall(r"^\[(\d+)\] (?!.*Oban)", request.text, re.MULTILINE)
        return fills({"rule": "Other towns.", "line_numbers": list(map(int, numbers))})(request)

    server.respond = respond
    result = extract(create_ledger(40), list[schema], model=llm, instructions=instructions)
    assert {entry.town for entry in result.data} == {"Oban"} and (result.warnings, result.problems) == (
        {},
        [],
    )


@pytest.mark.parametrize("answer", [says("Who knows."), error(400)])
def test_instructions_do_not_hide_a_row_that_the_model_declines_twice(server, llm, answer):
    text = format_table("Item | Amount", "pear | 1", "soap | 2", "plum | 3")
    server.script(
        fills({"items": create_lines(("pear", 1), ("plum", 3))}), answer, fills({"items": []}), answer
    )
    result = extract(text, list[Line], model=llm, instructions="Use lower case.")
    assert [(item.kind, text[item.start : item.end]) for item in result.problems] == [
        ("omission", "| soap | 2 |")
    ]


def test_recovered_lines_and_invoices_join_their_parents(server, llm):
    invoices = [
        {
            "number": f"INV-{number}",
            "lines": create_lines(*((f"part{number}{i}", 10 * number + i) for i in range(4))),
        }
        for number in (1, 2, 3)
    ]
    text = "\n".join(
        f"Invoice {invoice['number']}\n\n"
        + format_table("Item | Amount", *(f"{line['item']} | {line['amount']}" for line in invoice["lines"]))
        for invoice in invoices
    )

    def read_invoices(request):
        sections = re.findall(r"Invoice (\S+)([^I]*Item[^I]*)", request.text)
        items = [
            {"number": number, "lines": create_lines(*re.findall(r"(part\d+) \| (\d+)", body))}
            for number, body in sections
        ]
        return fills({"items": items})(request)

    server.script(
        fills({"items": [invoices[0], invoices[2] | {"lines": invoices[2]["lines"][1:]}]}), read_invoices
    )
    result = extract(text, list[Invoice], model=llm)
    assert result.json_data == invoices and (result.warnings, result.problems) == ({}, [])


class EntryWithId(Entry):
    entry_id: str = Field(default_factory=lambda: uuid.uuid4().hex)


class EntryWithConstantRepr(Entry):
    def __repr__(self):
        return "Entry"


@pytest.mark.parametrize("schema", [EntryWithId, EntryWithConstantRepr])
def test_iter_records_yields_each_record_once_whatever_its_repr(server, llm, schema):
    text = create_ledger(30)
    server.script(create_responder(lambda entries: entries[:1] + entries[2:]))
    server.respond = create_responder()
    records = Extractor(list[schema], llm, chunk_size=900, max_concurrency=1).iter_records(text)
    assert sorted(record.firm for record in records) == sorted(entry["firm"] for entry in read_entries(text))


def test_iter_records_yields_an_invoice_once_with_its_recovered_line(server, llm):
    invoices = [
        {"number": f"INV-{n}", "lines": create_lines(*((f"part{n}{i}", 10 * n + i) for i in range(4)))}
        for n in range(1, 10)
    ]
    text = "\n".join(
        f"Invoice {invoice['number']}\n\n"
        + format_table("Item | Amount", *(f"{line['item']} | {line['amount']}" for line in invoice["lines"]))
        for invoice in invoices
    )

    def read_invoices(request):
        is_recovery = "gave no record" in str(request["messages"])
        body_text = request.text if is_recovery else request.text.replace("part11", "")
        items = [
            {"number": number, "lines": create_lines(*re.findall(r"(part\d+) \| (\d+)", body))}
            for number, body in re.findall(r"Invoice (\S+)([^I]*Item[^I]*)", body_text)
        ]
        return fills({"items": items})(request)

    server.respond = read_invoices
    records = Extractor(list[Invoice], llm, chunk_size=500).iter_records(text)
    assert [record.model_dump() for record in records] == invoices


@pytest.mark.parametrize("repeated_number", ["INV-2", "unknown"])
def test_an_invoice_that_is_recovered_from_several_replies_is_one_record(server, llm, repeated_number):
    first, second = (
        {"number": f"INV-{n}", "lines": create_lines(*((f"part{n}{i}", 10 * n + i) for i in range(4)))}
        for n in (1, 2)
    )
    text = "\n".join(
        f"Invoice {invoice['number']}\n\n"
        + format_table("Item | Amount", *(f"{line['item']} | {line['amount']}" for line in invoice["lines"]))
        for invoice in (first, second)
    )
    parts = [second | {"lines": lines} for lines in (second["lines"][:2], second["lines"][2:])]
    parts[1]["number"] = repeated_number
    server.script(*(fills({"items": [invoice]}) for invoice in [first, *parts]))
    result = extract(text, list[Invoice], model=llm)
    assert result.json_data == [first, second] and (result.warnings, result.problems) == ({}, [])


def test_an_omitted_block_of_lines_is_requested_again(server, llm):
    lines = create_lines(("pear", 11), ("plum", 12), ("fig", 13), ("lime", 14), ("kiwi", 15))
    text = "\n".join(f"Item: {line['item']}\nAmount: {line['amount']}\n" for line in lines)
    server.script(fills({"items": lines[:2] + lines[3:]}), fills({"items": lines[2:3]}))
    assert extract(text, list[Line], model=llm).json_data == lines
    assert "Item: fig\nAmount: 13" in server.requests[1].text


PLAIN_LINES = create_lines(("pear", 11), ("plum", 12), ("fig", 13))


@pytest.mark.parametrize(
    "text",
    [
        format_table("Item | Amount", "pear | 11", "plum | 12", "Total fruit | 23", "fig | 13", "Tax | 2"),
        format_table(
            "Item | Qty | Amount", "pear | 1 | 11", "plum | 2 | 12", "fig | 1 | 13", "Shipping | | 4"
        ),
        format_table("Item | Amount", "Fruit | ", "pear | 11", "Item | Amount", "plum | 12", "fig | 13"),
        format_table("Item | Amount", "pear | 11", "plum | 12", "fig | 13")
        + "\n"
        + format_table("Day | Visits", "Mon | 7"),
        format_table(
            "Item | 2025 | 2024", "pear | 11 | 1", "plum | 12 | 2", "Item | 2024 | 2025", "fig | 3 | 13"
        ),
        format_table("Item | In | Out", "pear | 11 | ", "plum | 12 | ", "fig | | 13"),
        format_table(
            "Item | Shop | Amount", "pear | A | 11", "plum | A | 12", "pear | B | 11", "fig | B | 13"
        ),
        format_table("Item | pear | plum | fig", "Amount | 11 | 12 | 13", "Total | 1 | 2 | 3"),
        format_table(
            "Item | Note | Bin | Amount",
            "pear | | | 11",
            "Aisle | 4 | East | 2",
            "plum | | | 12",
            "fig | | | 13",
        ),
        "pear 11\nplum 12\nfig 13\nTOTAL 36\nCASH 40\nCHANGE 4",
    ],
)
def test_rows_that_are_no_records_cause_no_warning_or_request(server, text):
    assert extract_reply(server, text, Line, PLAIN_LINES).warnings == {}


def test_a_header_inside_a_table_causes_no_warning_or_request(server):
    class Swimmer(BaseModel):
        name: str
        club: str
        rank: int

    rows = ["1 | Ana | Oban | ", "2 | Ivo | Vigo | ", "Rank | Swimmer | Club | ", "1 | Eva | Bari | "]
    items = [
        {"name": name, "club": club, "rank": rank}
        for rank, name, club in [(1, "Ana", "Oban"), (2, "Ivo", "Vigo"), (1, "Eva", "Bari")]
    ]
    assert (
        extract_reply(server, format_table("Rank | Name | Club | Note", *rows), Swimmer, items).warnings == {}
    )


def test_a_table_that_several_lists_select_from_causes_no_request(server, llm):
    class Statement(BaseModel):
        income: list[Line]
        costs: list[Line]

    text = format_table("Item | Amount", "sales | 11", "fees | 12", "margin | 13", "rent | 14", "wages | 15")
    income, costs = create_lines(("sales", 11), ("fees", 12)), create_lines(("rent", 14), ("wages", 15))
    server.script(fills({"income": income, "costs": costs}))
    assert extract(text, Statement, model=llm).warnings == {} and len(server.requests) == 1


@pytest.mark.parametrize("amounts", [[11, 12, 13, 21, 32], [11, 12, 13, 21, 31]])
def test_a_list_that_selects_cells_by_label_causes_no_request(server, llm, amounts):
    class Statement(BaseModel):
        sales: list[Line]
        costs: list[Line]

    tables = [
        ("Item | 2025 | 2024 | 2023", "pear | 11 | 12 | 13"),
        ("Part | Q1 | Q2", "plum | 21 | 22", "margin | 5 | 6", "fig | 31 | 32"),
        ("Cost | Amount", "rent | 14"),
    ]
    items = {1: "pear", 2: "plum", 3: "fig"}
    sales = create_lines(*((items[amount // 10], amount) for amount in amounts))
    server.script(fills({"sales": sales, "costs": create_lines(("rent", 14))}))
    text = "\n".join(format_table(*rows) for rows in tables)
    assert extract(text, Statement, model=llm).warnings == {} and len(server.requests) == 1


def test_a_repeated_reply_adds_no_duplicate(server, llm):
    server.respond = fills({"items": PLAIN_LINES})
    text = format_table("Item | Amount", "pear | 11", "plum | 12", "fig | 13", "lime | 12")
    result = extract(text, list[Line], model=llm)
    assert result.json_data == PLAIN_LINES and [problem.kind for problem in result.problems] == ["omission"]


class Product(BaseModel):
    item: Annotated[str, Identity]
    amount: float | None = None
    stock: int | None = None


@pytest.mark.parametrize(
    ("correction", "expected_pointers"),
    [
        ({}, []),
        ({"amount": 16}, []),
        ({"amount": 19}, []),
        ({"amount": 13}, ["/1/amount"]),
        ({"amount": None}, ["/1/amount"]),
        ({"amount": 52, "stock": 12}, ["/1/amount", "/1/stock"]),
    ],
    ids=["own row", "later row", "prose", "other row", "omitted", "swapped"],
)
def test_a_value_of_an_identified_record_may_be_from_any_of_its_rows(server, correction, expected_pointers):
    names = ["pear", "plum", "fig", "lime", "kiwi"]
    items = [{"item": name, "amount": 11 + index, "stock": 51 + index} for index, name in enumerate(names)]
    rows = ["{item} | {amount} | {stock}".format(**item) for item in items]
    text = format_table("Item | Amount | Stock", *rows, "Plum | 16 | ") + "\nThe plum now costs 19."
    items[1] |= correction
    assert sorted(extract_reply(server, text, Product, items).warnings) == expected_pointers


def test_rows_of_one_identity_cause_no_warning_or_request(server):
    text = format_table("Item | Amount", "pear | 11", "plum | 12", "Pear | ", "fig | 13", "plum | 12")
    assert extract_reply(server, text, Product, PLAIN_LINES).warnings == {}


@pytest.mark.parametrize(
    ("cells", "amounts", "expected_pointers"),
    [
        (["11", "12", "13", "14"], [11, 13, 13, 14], ["/1/amount"]),
        (["11", "12", "13", "14"], [11, None, 13, 14], ["/1/amount"]),
        (["11", "n/a", "13", "", "pending"], [11, None, 13, None, None], []),
        (["11", "", "13", "", "15", ""], [11, 13, 13, None, 15, None], ["/1/amount"]),
        (["11", "", "13", "14", "15"], [11, 11, 13, 14, 15], []),
        (["(1,200)", "(75)", "(30)", "40"], [1200, -75, -30, 40], ["/0/amount"]),
        (["(1,200)", "(75)", "40"], [1200, -75, 40], ["/0/amount"]),
        (["1,200", "340", "75"], [1_200_000, 340_000, 75], ["/2/amount"]),
        (["1,200", "340", "75"], [1200, 340, 75], []),
        (["1,200", "340", "0.75"], [1_200_000, 340_000, 0.75], []),
    ],
)
def test_a_value_unlike_its_column_has_a_warning(server, cells, amounts, expected_pointers):
    items = ["pear", "plum", "fig", "lime", "kiwi", "date"]
    text = "In thousands\n\n" + format_table(
        "Item | Amount", *map(" | ".join, zip(items, cells, strict=False))
    )
    result = extract_reply(server, text, Line, create_lines(*zip(items, amounts, strict=False)))
    assert list(result.warnings) == expected_pointers


def test_a_date_order_that_the_column_contradicts_has_a_warning(server):
    class Event(BaseModel):
        day: date

    text = format_table("Event | Day", "a | 25/03/2026", "b | 04/05/2026", "c | 30/05/2026")
    days = [{"day": day} for day in ("2026-03-25", "2026-04-05", "2026-05-30")]
    server.respond = fills({"items": days})
    assert list(extract(text, list[Event], model=server.llm()).warnings) == ["/1/day"]


def test_a_number_from_another_block_of_lines_has_a_warning(server):
    lines = create_lines(("pear", 11), ("plum", 12), ("fig", 13), ("lime", 14), ("kiwi", 15))
    text = "\n".join(f"Item: {line['item']}\nAmount: {line['amount']}\n" for line in lines)
    lines[1]["amount"] = 13
    assert list(extract_reply(server, text, Line, lines).warnings) == ["/1/amount"]


def test_a_warning_does_not_quote_an_omitted_secret(server):
    class Account(BaseModel):
        user: str
        key: SecretStr | None = None

    text = format_table("User | Key", "ana | swordfish", "ivo | marlinspike", "eva | tunafish")
    items = [{"user": "ana", "key": "swordfish"}, {"user": "ivo"}, {"user": "eva", "key": "tunafish"}]
    result = extract_reply(server, text, Account, items)
    assert list(result.warnings) == ["/1/key"] and "marlinspike" not in str(result.to_json())


class Parcel(BaseModel):
    kind: Literal["parcel"] = "parcel"
    name: str
    insured: bool = False
    speed: Literal["standard", "express"] = "standard"


def test_a_value_that_is_only_a_default_has_a_warning(server, llm):
    server.script(calls(("Parcel", {"name": "Kiln"})), calls(("Parcel", {"name": "Kiln", "insured": False})))
    assert list(extract("Send the Kiln.", Parcel, model=llm).warnings) == ["/insured", "/speed"]
    assert list(extract("Send the Kiln.", Parcel, model=llm).warnings) == ["/speed"]


def test_defaults_have_no_warning_where_the_model_states_only_the_exceptions(server):
    items = [{"name": name, "speed": "standard"} for name in ("Kiln", "Lathe", "Anvil", "Forge")]
    items[0]["insured"] = True
    assert extract_reply(server, "Kiln (insured), Lathe, Anvil and Forge.", Parcel, items).warnings == {}


def test_a_model_that_gives_one_row_per_reply_is_not_asked_for_each_row(server, llm):
    def reply_with_first_row(request):
        match = re.search(r"\| (P\d+) \| (\d+) \|", request.text)
        return fills({"items": [{"part": match[1], "count": int(match[2])}] if match else []})(request)

    server.respond = reply_with_first_row
    rows = "".join(f"| P{index} | {index + 500} |\n" for index in range(200))
    schema = {"type": "array", "items": {"properties": {"part": {}, "count": {}}}}
    result = Extractor(schema, llm).invoke(f"| Part | Count |\n|---|---|\n{rows}")
    assert len(server.requests) == 3 and len(result.data) == 3
    assert [problem.kind for problem in result.problems] == ["omission"]
