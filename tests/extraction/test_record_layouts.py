"""The row checks apply to forms and to sentences in any script, and tell a total from a record."""

import random
import re
from typing import Annotated

import pytest
from pydantic import BaseModel

from langchain_fnextract import Identity, extract
from tests.extraction.test_model_errors import PLAIN_LINES, Line, create_lines, extract_reply, format_table
from tests.server import fills

pytestmark = pytest.mark.heavy

LATIN = (["ba", "de", "ki", "lo", "mu"], ["Oban", "Vigo", "Bari"])
LAYOUTS = {
    "form": ("Name: {name}\nTown: {town}\nCount: {count}\n\n", *LATIN),
    "bold form": ("- **Name:** {name}\n- **Town:** {town}\n- **Count:** {count}\n", *LATIN),
    "clauses": ("Name: {name}; Town: {town}; Count: {count}\n", *LATIN),
    "form table": (
        format_table("Field | Value", "Name | {name}", "Town | {town}", "Count | {count}") + "\n",
        *LATIN,
    ),
    "tabbed form": ("Name\t{name}\nTown\t{town}\nCount\t{count}\n\n", *LATIN),
    "chinese": ("{name}在{town}购买了{count}箱货物。", "张王李赵刘陈杨黄", ["北京", "上海", "广州"]),
    "hindi": (
        "{name} ने {town} में {count} डिब्बे खरीदे। ",
        ["का", "मी", "रो", "सु", "ना"],
        ["दिल्ली", "पुणे", "आगरा"],
    ),
}


class Order(BaseModel):
    name: str
    town: str | None = None
    count: int | None = None


def create_orders(layout_name):
    """Return a text and its eight orders."""
    template, syllables, towns = LAYOUTS[layout_name]
    generator = random.Random(0)
    orders = [
        {
            "name": "".join(generator.sample(syllables, 4)).title(),
            "town": towns[index % 3],
            "count": 40 + index,
        }
        for index in range(8)
    ]
    return "".join(template.format(**order) for order in orders), orders


@pytest.mark.parametrize("layout_name", LAYOUTS)
def test_only_wrong_values_have_a_warning(server, layout_name):
    text, orders = create_orders(layout_name)
    orders[1]["count"] = None
    orders[4]["town"] = orders[5]["town"]
    assert set(extract_reply(server, text, Order, orders).warnings) == {"/1/count", "/4/town"}


@pytest.mark.parametrize("layout_name", LAYOUTS)
def test_an_omitted_record_is_requested_again(server, llm, layout_name):
    text, orders = create_orders(layout_name)
    server.script(fills({"items": orders[:-1]}), fills({"items": orders[-1:]}))
    result = extract(text, list[Order], model=llm)
    assert (result.json_data, result.warnings, len(server.requests)) == (orders, {}, 2)


@pytest.mark.parametrize(
    ("lines", "town", "count"),
    [
        ("Town: Graz", "Graz", None),
        ("Count: 7", None, 7),
        ("Town: n/a\nCount: pending", None, None),
        ("Town:\nCount: 7", None, 7),
        ("Town: Graz\nTown: Linz\nCount: 7", "Graz", 7),
        ("Count: 7\nCity: Graz", "Graz", 7),
        ("Town: Graz\nCount: 6\nNote: the count is now 7", "Graz", 7),
    ],
)
def test_an_irregular_form_has_a_warning_only_where_it_contradicts_a_value(server, lines, town, count):
    text, orders = create_orders("form")
    text = f"Name: Ana\n{lines}\n\n{text}"
    result = extract_reply(server, text, Order, [{"name": "Ana", "town": town, "count": count}, *orders])
    assert list(result.warnings) == (["/0/count"] if "Count: 6" in lines else [])


class Party(BaseModel):
    town: str


class Bill(BaseModel):
    number: str | None = None
    seller: Party | None = None
    buyer: Party | None = None
    lines: list[Line] = []
    total: float | None = None
    currency: str | None = None


def read_bills(text):
    bills = []
    for label, value in re.findall(r"^(?:\| )?(\w+)(?::| \|) ([\w.-]+)", text, re.MULTILINE):
        if label == "Bill" or not bills:
            bills.append({"lines": []})
        if label == "Bill":
            bills[-1]["number"] = value
        elif label == "Town":
            bills[-1]["buyer" if "seller" in bills[-1] else "seller"] = {"town": value}
        elif label == "Total":
            bills[-1] |= {"total": float(value), "currency": "EUR"}
        elif label != "Item":
            bills[-1]["lines"].append({"item": label, "amount": float(value)})
    return bills


@pytest.mark.parametrize("seed", range(12))
def test_parent_number_is_not_aligned_to_an_equal_amount(server, llm, seed):
    generator, text = random.Random(seed), ""
    for number in range(1, 5):
        amounts = [generator.randrange(1, 5) for _ in range(3)]
        rows = [f"part | {amount}" for amount in amounts]
        text += f"Bill: {number}\n\n{format_table('Item | Amount', *rows)}\nTotal: {sum(amounts)} EUR\n\n"
    server.respond = lambda request: fills({"items": read_bills(request.text)})(request)
    result = extract(text, list[Bill], model=llm)
    assert (result.data, result.warnings) == ([Bill(**bill) for bill in read_bills(text)], {})
    starts = [result.evidence[f"/{index}/number"].start for index in range(4)]
    assert starts == [match.end() for match in re.finditer("Bill: ", text)]


def create_bills():
    """Return a text in which one total equals its only line, and another the previous total."""
    text = ""
    for index, line_count in enumerate([2, 3, 3, 1, 2, 2]):
        amounts = [100 * min(index, 4) + 11 + row for row in range(line_count)]
        text += f"Bill: B-{index}\nSeller\nTown: Oban\n" + ("Buyer\nTown: Vigo\n\n" if index else "\n")
        text += format_table("Item | Amount", *(f"part{amount} | {amount}.00" for amount in amounts))
        text += f"\nTotal: {sum(amounts)}.00 EUR\n\n"
    return text


@pytest.mark.parametrize("total", [None, 336], ids=["omitted", "previous"])
def test_a_wrong_value_below_the_items_has_a_warning(server, total):
    bills = read_bills(text := create_bills())
    bills[2]["total"] = total
    assert list(extract_reply(server, text, Bill, bills).warnings) == ["/2/total"]


@pytest.mark.parametrize("omitted", ["nothing", "first line", "last line", "bill"])
def test_a_recovered_row_joins_a_parent_with_values_above_and_below_it(server, llm, omitted):
    bills = read_bills(text := create_bills())
    if omitted == "bill":
        del bills[2]
    elif omitted != "nothing":
        del bills[2]["lines"][0 if omitted == "first line" else -1]
    server.script(fills({"items": bills}))
    server.respond = lambda request: fills({"items": read_bills(request.text)})(request)
    result = extract(text, list[Bill], model=llm)
    assert (result.data, result.warnings) == ([Bill(**bill) for bill in read_bills(text)], {})


@pytest.mark.parametrize("label", ["Total Energies", "Tax", "Gesamtschule", "Suma"])
def test_a_record_with_a_label_like_a_total_is_requested_again(server, llm, label):
    line = create_lines((label, 99))
    server.script(fills({"items": PLAIN_LINES}), fills({"items": line}))
    text = format_table("Item | Amount", "pear | 11", "plum | 12", f"{label} | 99", "fig | 13")
    assert extract(text, list[Line], model=llm).json_data == [*PLAIN_LINES[:2], *line, PLAIN_LINES[2]]


@pytest.mark.parametrize("rows", [["Итого | 23"], ["합계 | 23"], ["Suma | 23"], ["Tax | 2", "Totale | 25"]])
def test_a_total_between_records_causes_no_request(server, rows):
    text = format_table("Item | Amount", "pear | 11", "plum | 12", *rows, "fig | 13")
    assert extract_reply(server, text, Line, PLAIN_LINES).warnings == {}


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_reply_that_stops_after_two_rows_is_completed(server, llm, delimiter):
    server.script(fills({"items": PLAIN_LINES[:2]}), fills({"items": PLAIN_LINES[2:]}))
    text = "item,amount\npear,11\nplum,12\nfig,13\n".replace(",", delimiter)
    assert extract(text, list[Line], model=llm).json_data == PLAIN_LINES


def create_paired_bills(bill_count=8):
    """Return a text in which each two successive bills have equal totals."""
    text = ""
    for index in range(bill_count):
        amounts = [100 * (index // 2) + 11 + index, 100 * (index // 2) + 50 - index, 7][: 2 + index // 2 % 2]
        text += f"Bill: B-{index}\nSeller\nTown: Oban\nBuyer\nTown: Vigo\n\n"
        rows = (f"part{index}x{row} | {amount}.00" for row, amount in enumerate(amounts))
        text += format_table("Item | Amount", *rows) + f"\nTotal: {sum(amounts)}.00 EUR\n\n"
    return text


@pytest.mark.parametrize(
    ("text", "chunk_size"),
    [(create_paired_bills(), 500), (create_bills(), 400), (create_paired_bills(12), 400)],
    ids=["context", "overlap", "cut heading"],
)
def test_equal_totals_of_successive_bills_each_have_their_own_evidence(server, llm, text, chunk_size):
    server.respond = lambda request: fills({"items": read_bills(request.text)})(request)
    result = extract(text, list[Bill], model=llm, chunk_size=chunk_size)
    assert (result.data, result.warnings) == ([Bill(**bill) for bill in read_bills(text)], {})
    starts = [result.evidence[f"/{index}/total"].start for index in range(len(result.data))]
    assert starts == [match.end() for match in re.finditer("Total: ", text)]


@pytest.mark.parametrize("index", [2, 4])
def test_a_recovered_bill_may_have_the_total_of_the_next(server, llm, index):
    bills = read_bills(text := create_paired_bills())
    server.script(fills({"items": bills[:index] + bills[index + 1 :]}))
    server.respond = lambda request: fills({"items": read_bills(request.text)})(request)
    result = extract(text, list[Bill], model=llm)
    assert (result.json_data, result.warnings) == (bills, {})


@pytest.mark.parametrize(("source", "row", "target"), [(2, 0, 1), (1, -1, 2), (3, 0, 2), (0, 1, 3)])
def test_a_line_under_another_parent_has_a_warning(server, source, row, target):
    bills = read_bills(text := create_bills())
    bills[target]["lines"].append(bills[source]["lines"].pop(row))
    pointer = f"/{target}/lines/{len(bills[target]['lines']) - 1}"
    assert list(extract_reply(server, text, Bill, bills).warnings) == [pointer]


@pytest.mark.parametrize("template", ["Bill {}\n\n{}\n", "{1}\nEnd of bill {0}\n\n"], ids=["above", "below"])
def test_a_parent_that_the_text_names_again_may_have_lines_in_both_sections(server, template):
    class IdentifiedBill(BaseModel):
        number: Annotated[str, Identity]
        lines: list[Line]

    sections = [("B-1", [11, 12, 13]), ("B-2", [21, 22, 23]), ("B-3", [31, 32, 33]), ("B-1", [14])]
    text, bills = "", {}
    for number, amounts in sections:
        text += template.format(number, format_table("Item | Amount", *(f"part{x} | {x}" for x in amounts)))
        bills.setdefault(number, []).extend(create_lines(*((f"part{x}", x) for x in amounts)))
    items = [{"number": number, "lines": lines} for number, lines in bills.items()]
    assert extract_reply(server, text, IdentifiedBill, items).warnings == {}


@pytest.mark.parametrize("key", ["seller", "buyer"])
@pytest.mark.parametrize("index", [1, 5])
def test_an_omitted_object_has_a_warning(server, key, index):
    bills = read_bills(text := create_bills())
    bills[index][key] = None
    assert list(extract_reply(server, text, Bill, bills).warnings) == [f"/{index}/{key}"]


@pytest.mark.parametrize("template", ["Bill {}\nShip to\n{}\n\n", "Ship to: {1}\nBill {0}\n\n"])
@pytest.mark.parametrize(("town", "pointers"), [("Graz", ["/1/buyer"]), ("n/a", []), ("", [])])
def test_an_absent_object_has_a_warning_only_if_the_text_states_it(server, template, town, pointers):
    towns = ["Oban", town, "Vigo", "Bari"]
    text = "".join(template.format(f"B-{index}", name) for index, name in enumerate(towns))
    bills = [{"number": f"B-{index}", "buyer": {"town": name}} for index, name in enumerate(towns)]
    bills[1]["buyer"] = None
    assert list(extract_reply(server, text, Bill, bills).warnings) == pointers


def test_an_omitted_object_has_a_warning_if_another_repeats_a_value_of_its_record(server):
    bills = read_bills(text := create_bills().replace("Vigo", "Oban", 1))
    bills[3]["buyer"] = None
    assert list(extract_reply(server, text, Bill, bills).warnings) == ["/3/buyer"]


def test_swapped_columns_of_a_space_aligned_table_have_warnings(server):
    _, orders = create_orders("form")
    orders[1]["name"], orders[2]["town"] = "Ana de Luca", "San Remo"
    text = "".join(
        "{name:14}{town:12}{count:>5}\n".format(**row) for row in [{key: key for key in orders[0]}, *orders]
    )
    orders[4] |= {"name": orders[4]["town"], "town": orders[4]["name"]}
    assert set(extract_reply(server, text, Order, orders).warnings) == {"/4/name", "/4/town"}


ORDER_ROWS = ["Ana | Oban | 41", "Ivo | Vigo | 42", "Eva | Bari | 43", "Max | Graz | 44"]
ORDER_TABLE = format_table("Name | Town | Count", *ORDER_ROWS)
ORDERS = [
    Order(**dict(zip(Order.model_fields, row.split(" | "), strict=True))).model_dump() for row in ORDER_ROWS
]


@pytest.mark.parametrize("delimiter", [" | ", ",", "\t", "   "])
@pytest.mark.parametrize("row", ["Zoe | 7", "Zoe | Linz | 7 | late"])
@pytest.mark.parametrize("is_omitted", [True, False])
def test_a_ragged_row_is_requested_again_only_if_omitted(server, llm, delimiter, row, is_omitted):
    rows = ["Name | Town | Count", *ORDER_ROWS[:2], row, *ORDER_ROWS[2:]]
    text = format_table(*rows) if "|" in delimiter else "\n".join(rows).replace(" | ", delimiter)
    order = {"name": "Zoe", "town": "Linz" if "Linz" in row else None, "count": 7}
    expected = [*ORDERS[:2], order, *ORDERS[2:]]
    server.script(fills({"items": ORDERS if is_omitted else expected}), fills({"items": [order]}))
    result = extract(text, list[Order], model=llm)
    assert (result.json_data, result.warnings, len(server.requests)) == (expected, {}, 1 + is_omitted)


LAST_ROWS = ["Zoe | Linz | 7", "Leo | Pisa | 8"]
CONTINUATIONS = {
    "data as header": "\n" + format_table(*LAST_ROWS),
    "blank header": "\n" + format_table(" | | ", *LAST_ROWS),
    "page number": "\nPage 2 of 2\n\n" + "".join(f"| {row} |\n" for row in LAST_ROWS),
    "abbreviated header": "\f" + format_table("NAME | Town (EU) | Cnt", *LAST_ROWS),
    "caption": "\nTable 1 (continued)\n\n" + format_table("Buyer | City | Units", *LAST_ROWS),
}


@pytest.mark.parametrize("name", CONTINUATIONS)
@pytest.mark.parametrize("is_omitted", [True, False])
def test_a_continuation_table_is_requested_again_only_if_omitted(server, llm, name, is_omitted):
    orders = [{"name": "Zoe", "town": "Linz", "count": 7}, {"name": "Leo", "town": "Pisa", "count": 8}]
    server.script(fills({"items": ORDERS if is_omitted else ORDERS + orders}), fills({"items": orders}))
    result = extract(ORDER_TABLE + CONTINUATIONS[name], list[Order], model=llm)
    assert (result.json_data, result.warnings, len(server.requests)) == (ORDERS + orders, {}, 1 + is_omitted)


@pytest.mark.parametrize(
    "suffix",
    [
        "| Shipping | 4 |\n",
        "\nHiring continued in May.\n\n" + format_table("Clerk | Office | Age", *LAST_ROWS),
        "\f" + format_table("Name | Town | Age", *LAST_ROWS),
        "\nCancelled\n\n" + format_table("Name | Town (EU) | Cnt", *LAST_ROWS),
        "\n" + format_table("Name | Region | 2025", *LAST_ROWS),
    ],
)
def test_a_trailer_or_another_table_causes_no_request(server, suffix):
    assert extract_reply(server, ORDER_TABLE + suffix, Order, ORDERS).warnings == {}


FRUITS = ["pear", "red plum", "fig", "lime", "kiwi"]


@pytest.mark.parametrize("marker", ["-", "•", "{}."])
@pytest.mark.parametrize("index", [0, 2, 4])
def test_an_omitted_item_of_a_bulleted_list_is_requested_again(server, llm, marker, index):
    text = "Fruit\n" + "".join(f"{marker.format(number)} {fruit}\n" for number, fruit in enumerate(FRUITS, 1))
    server.script(fills({"items": FRUITS[:index] + FRUITS[index + 1 :]}), fills({"items": [FRUITS[index]]}))
    result = extract(text, list[str], model=llm)
    assert (result.data, result.warnings) == (FRUITS, {})


@pytest.mark.parametrize(
    "suffix",
    ["\nTools\n- knife\n", "  - ripe only\n", "- Pear\n", "- Others:\n  - salt\n", "- n/a\n", "- Total: 5\n"],
)
def test_bullets_that_are_no_items_cause_no_request(server, suffix):
    text = "".join(f"- {fruit}\n" for fruit in FRUITS) + suffix
    assert extract_reply(server, text, str, FRUITS).warnings == {}
