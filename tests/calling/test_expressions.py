"""Comprehensions, f-strings, operators and slices in plans."""

import json
import operator
import random
import tracemalloc
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from uuid import UUID

import pytest
from langchain_core.language_models import FakeListChatModel

from langchain_fnextract import Caller
from langchain_fnextract.errors import ReplyError
from tests.server import says

pytestmark = pytest.mark.heavy


@dataclass
class Order:
    total: Decimal
    day: date
    _key: str = "SECRET"

    def cancel(self):
        raise SystemExit("A plan ran a method.")


def list_items(count: int = 4):
    return [{"sku": f"s{index}", "stock": index} for index in range(count)]


def get_price(sku: str):
    return int(sku[1:]) * 10


def get_order():
    return Order(Decimal("0.10"), date(2027, 1, 4))


def echo(value):
    return value


TOOLS = [list_items, get_price, get_order, echo]


def create_caller(*replies, **options):
    options = {"answer": False, "max_repairs": 0, **options}
    return Caller(TOOLS, FakeListChatModel(responses=list(replies)), style="python", **options)


@pytest.mark.parametrize(
    ("expression", "expected", "price_count"),
    [
        ('[get_price(sku=i["sku"]) for i in items]', [0, 10, 20, 30], 4),
        ("[get_price(i.sku) + 1 for i in items if 0 < i.stock < 3]", [11, 21], 2),
        ("[i.sku for i in items if i.stock and get_price(i.sku) >= 20]", ["s2", "s3"], 3),
        ('[get_price(f"s{get_price(i.sku)}") for i in items[1:3]]', [100, 200], 4),
        ("[[a, b] for a, b in [[1, 2]] for _ in items[:2]]", [[1, 2], [1, 2]], 0),
        ('get_price("s1") if not items else get_price("s2")', 20, 1),
        ('''f"{get_price('s1')} and {get_price('s2') / 3:.2f} {{x}}"''', "10 and 6.67 {x}", 2),
        ("items[items[1].stock + 1].sku + '!'", "s2!", 0),
        ("[-items[3].stock ** 2 % 5, 7 // 2, 's' in 'sku', items[::-1][0].stock]", [1, 3, True, 3], 0),
        ("get_order().total * 3 == 0.3 and get_order().day > '2026-12-31'", True, 0),
    ],
)
def test_expression_has_its_python_value(expression, expected, price_count):
    outcome = create_caller(f"items = list_items()\necho({expression})").invoke("Go.")
    assert outcome.calls[-1].result == expected
    assert [call.name for call in outcome.calls].count("get_price") == price_count


class Status(Enum):
    OPEN = "open"


def get_ticket():
    return {
        "status": Status.OPEN,
        "id": UUID(int=1),
        "fee": Decimal("0.10"),
        "day": date(2027, 1, 4),
        "time": datetime(2027, 1, 4, tzinfo=UTC),
        "size": (1, 2),
        "tags": {"a", "b"},
        "count": 1000,
        "ratio": Fraction(2, 3),
    }


def generate_numbers():
    yield from range(20_000)


def evaluate_expression(expression):
    plan = f"t = get_ticket()\necho([{expression}])"
    caller = create_caller(plan).with_options(tools=[get_ticket, generate_numbers, echo])
    return caller.invoke("Go.").calls[-1].result[0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("t.status == 'open' and t.status in ['open'] and f'{t.status}'", "open"),
        (f"t.id != '{UUID(int=1)}'", False),
        ("t.fee == '0.10' and t.fee in [0.1]", True),
        ("t.day not in ['2027-01-04']", False),
        ("t.size == (1, 2) and t.tags == {'b', 'a'}", True),
        ("1 in {1: 'a'}", True),
        ("{1, 2} == {2, 1, 1} and t.tags <= {'a', 'b', 'c'} and not {1} < {2}", True),
        ("t.size in {(1, 2)} and t.status in {'open'}", True),
        ("[n for n in {2, 1, 2}]", [2, 1]),
        ("t.count is 1000 and t.count is not None and 0 is not False", True),
        ("\n  t.count // 8\n", 125),
        ("\n  t.count, // the count\n", 1000),
        ("[n for n in [1, 2] if n-1 == 0]", [1]),
    ],
)
def test_expression_on_typed_values_has_expected_value(expression, expected):
    assert evaluate_expression(expression) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("t.time == '2027-01-04T00:00'", "time zone"),
        ("t.count // 0", "by zero"),
        ("t.ratio ** 1000", "out of range"),
        ("generate_numbers()[-1]", "too many to pass on"),
        ("[generate_numbers() for n in [1]]", "too many to pass on"),
    ],
)
def test_expression_without_reliable_value_raises_error(expression, message):
    with pytest.raises(ReplyError, match=message):
        evaluate_expression(expression)


@pytest.mark.parametrize(
    ("symbol", "function"),
    [("//", operator.floordiv), ("%", operator.mod), ("/", operator.truediv), ("-", operator.sub)],
)
def test_arithmetic_on_signed_and_large_numbers_equals_python(symbol, function):
    numbers = [7, -7, 2, -2, 2.5, -0.1, 10**20 + 1, True]
    values = evaluate_expression(f"[a {symbol} b for a in {numbers} for b in {numbers}]")
    assert repr(values) == repr([function(left, right) for left in numbers for right in numbers])


def test_floor_division_before_a_line_that_starts_with_a_bracket():
    outcome = create_caller("n = echo(9)\necho(n // 2)\n[echo(i) for i in [1]]").invoke("Go.")
    assert sorted(call.result for call in outcome.calls) == [1, 4, 9]


def test_size_limit_counts_fields_of_cyclic_dataclass():
    @dataclass
    class Page:
        text: str
        parent: object = None

    def get_page():
        page = Page("x" * 20_000)
        page.parent = page
        return page

    def run_plan(item_count):
        loops = "[[page for i in items] for j in items]"
        plan = f"page = get_page()\nitems = list_items({item_count})\necho({loops})"
        return create_caller(plan).with_options(tools=[get_page, list_items, echo]).invoke("Go.")

    assert len(run_plan(2).calls[-1].result) == 2
    with pytest.raises(ReplyError, match="steps or values"):
        run_plan(30)


def test_loop_whose_calls_mutate_its_items_reports_each_call(server, llm):
    @dataclass
    class Cart:
        skus: list[str]

    cart = Cart(["s1", "s2"])

    def get_cart():
        return cart

    def remove_item(sku: str):
        cart.skus.remove(sku)
        return "removed"

    server.script(says("[remove_item(sku) for sku in get_cart().skus]"), says("Done."))
    Caller([get_cart, remove_item], llm, style="python").invoke("Go.")
    assert 'remove_item(sku="s2") -> ' in server.requests[1].text
    assert "A call changed the data" in server.requests[1].text


def test_loop_over_fifty_items_takes_one_turn_and_each_call_is_approved(server, llm):
    server.script(says('[get_price(sku=i["sku"]) for i in list_items(50)]'), says("Done."))
    approved = []
    caller = Caller(TOOLS, llm, style="python", approve=lambda call: approved.append(call.name) is None)
    outcome = caller.invoke("Go.")
    assert [call.name for call in outcome.calls] == approved == ["list_items", *["get_price"] * 50]
    assert f"-> {list(range(0, 500, 10))}" in server.requests[1].text


def test_loop_paused_at_each_call_runs_each_once():
    plan = "echo([get_price(i.sku) for i in list_items(3)])"
    caller = create_caller(plan, interrupt_on=["get_price"], max_concurrency=1)
    outcome = caller.invoke("Go.")
    for sku, decision in [("s0", True), ("s1", {"sku": "s7"}), ("s2", True)]:
        [call] = outcome.pending_calls
        assert call.args == {"sku": sku}
        outcome = caller.resume(json.loads(json.dumps(outcome.to_json())), {call.id: decision})
    assert (outcome.calls[-1].result, len(outcome.calls)) == ([0, 70, 20], 5)


def test_repair_repeats_no_finished_call_of_a_loop(server, llm):
    plans = ['[get_price(sku) for sku in ["s1", "sx"]]', 'echo([get_price(sku) for sku in ["s1", "s2"]])']
    server.script(*map(says, plans))
    outcome = Caller(TOOLS, llm, style="python", answer=False).invoke("Go.")
    assert [call.result for call in outcome.calls] == [10, None, 20, [10, 20]]
    assert 'get_price(sku="s1") -> 10' in server.requests[1].text


@pytest.mark.parametrize("reply", ["r[2000:2002]", "```python\n[i.sku for i in r if i.stock == 2001]\n```"])
def test_model_reads_more_of_a_long_result_without_repeating_the_call(server, llm, reply):
    server.script(says("r = list_items(5000)"), says(reply), says("Done."))
    assert len(Caller(TOOLS, llm, style="python").invoke("Go.").calls) == 1
    assert ["s2001" in request.text for request in server.requests[1:]] == [False, True]


@pytest.mark.parametrize(
    "expression",
    [
        "[len(i) for i in items]",
        "[i.__class__ for i in items]",
        "[i.get('sku') for i in items]",
        "[get_price(code=i.sku) for i in items]",
        "[ask_user(i.sku) for i in items]",
        "[missing for i in items]",
        "1 if True else open('file')",
        'f"{items.__class__}"',
        'f"{items!r}"',
        "2024-11-12",
        "010 + 020",
        "[echo(2024-11-12) for i in items]",
        "[echo({'a': i, 'a': 2}) for i in items]",
        "9 ** 9 ** 9",
        "'a' * 1000",
        'f"{1:1000000000}"',
        "1 + " * 600 + "1",
    ],
    ids=lambda expression: expression[:40],
)
def test_invalid_expression_rejects_whole_plan(expression):
    with pytest.raises(ReplyError) as raised:
        create_caller(f"items = list_items()\necho({expression})").invoke("Go.")
    assert {call.status for call in raised.value.partial.calls} == {"invalid"}


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("[get_price(i.sku) for i in items]", "the limit is 100"),
        ("[get_price(i) for i in ['s1', items[0]]]", "Invalid arguments for get_price"),
        ("[items for i in items]", "steps or values"),
        ("[f'{items[0].sku:999}{items[0].sku:999}' for i in items for j in items]", "steps or values"),
        ("items[1].stock / items[0].stock", "division by zero"),
    ],
)
def test_expression_that_fails_on_the_data_runs_no_call(expression, message):
    with pytest.raises(ReplyError, match=message) as raised:
        create_caller(f"items = list_items(1000)\necho({expression})").invoke("Go.")
    assert [call.name for call in raised.value.partial.calls if call.status == "done"] == ["list_items"]


def test_json_call_whose_text_resembles_a_comprehension_runs():
    reply = json.dumps([{"name": "echo", "arguments": {"value": "hotels for families in Oslo"}}])
    assert create_caller(reply).invoke("Go.").calls[0].result == "hotels for families in Oslo"


ATOMS = [
    "items",
    "order",
    "x",
    "0",
    "2",
    "999999",
    "0.5",
    "'ab'",
    "'_key'",
    "'cancel'",
    "'__dict__'",
    "None",
    "len",
]
MEMBERS = ["sku", "total", "day", "_key", "cancel", "__class__", "real", "max", "today", "upper"]
TEMPLATES = [
    *(f"(A {symbol} A)" for symbol in ["+", "*", "**", "%", "/", "==", "in", "and", "or"]),
    *["A.M", "A.M", "A.M()", "A[A]", "A[A:A]", "[A, A]", "(A if A else A)", "echo(A)", "eval(A)"],
    *[
        "[A for x in items]",
        "[A for x in A if A]",
        "[A for x in [order]]",
        'f"{order.M}{x:999}"',
        'f"{order}"',
    ],
]


def generate_expression(generator, depth):
    if depth == 0 or generator.random() < 0.2:
        return f"({generator.choice(ATOMS)})"
    first_part, *parts = generator.choice(TEMPLATES).replace("M", generator.choice(MEMBERS)).split("A")
    return first_part + "".join(generate_expression(generator, depth - 1) + part for part in parts)


def iter_leaves(value):
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_leaves(item)
    else:
        yield value


@pytest.mark.parametrize("plan_count", [60, pytest.param(400, marks=pytest.mark.heavy)])
def test_random_plans_reach_no_code_or_private_value_and_use_bounded_memory(plan_count):
    generator, prefix = random.Random(plan_count), "items = list_items(20)\norder = get_order()\nx = 3\n"
    plans = [
        f"{prefix}echo({generate_expression(generator, generator.randint(1, 4))})" for _ in range(plan_count)
    ]
    caller, success_count = create_caller(*plans), 0
    tracemalloc.start()
    try:
        for plan in plans:
            try:
                outcome = caller.invoke("Go.")
                success_count += 1
            except ReplyError as error:
                outcome = error.partial
            for leaf in iter_leaves([call.result for call in outcome.calls]):
                assert isinstance(leaf, str | int | float | Decimal | date | Order | None), plan
                assert not (isinstance(leaf, str) and "SECRET" in leaf), plan
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 50_000_000
    assert success_count > plan_count / 10
