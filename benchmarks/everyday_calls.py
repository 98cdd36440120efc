"""Model-written requests for the embedded model's `Caller`: nested calls, missing values and other languages.

python -m benchmarks.everyday_calls
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.calling_accuracy import FIXED_DATE_PATCH, MODEL
from benchmarks.table import Row
from examples import harbour, products, shares
from langchain_fnextract import Caller, FnExtractError


def get_share_price(company: str, day: str) -> float:
    """查询一家公司某一天的股价。

    Args:
        company: 公司名称
        day: 日期，YYYY-MM-DD
    """
    return {"贵州茅台": 1700.0}[company]


def add(a: float, b: float) -> float:
    """Add two numbers."""
    return a + b


def subtract(a: float, b: float) -> float:
    """Subtract b from a."""
    return a - b


def divide(a: float, b: float) -> float:
    """Divide a by b."""
    return a / b


def book_room(guest: str, nights: int) -> str:
    """Book a hotel room."""
    return f"{guest}: {nights}"


def get_tide(port: str) -> float:
    """The height of today's high water at a port, in metres."""
    return {"Oban": 3.9, "Leith": 5.4}[port]


class Case(NamedTuple):
    tools: list
    question: str
    expected: object


ASKS_USER = "asks"  # the result of a run that ends with a question to the user
HARBOUR_TOOLS = [harbour.ship_of, harbour.home_port, harbour.harbour_fee]
CASES = [
    Case(HARBOUR_TOOLS, "What is the harbour fee at the home port of Ida Berg's ship?", 42),
    Case([add, subtract, divide], "Add 3 and 4, subtract the sum from 20, then divide 52 by that.", 4),
    Case([add, subtract, divide], "What is 90 divided by (12 minus the sum of 1 and 2)?", 10),
    Case([shares.share_prices], "查询股票 600519 的股价", ASKS_USER),
    Case([get_share_price], "查一下A股贵州茅台2024年3月1日的股价", 1700),
    Case([get_share_price], "帮我查一下A股2024年3月1日的股价", ASKS_USER),
    Case([products.search_products], "무선 마우스 있어?", products.search_products("무선 마우스")),
    Case([get_tide], "How high is the water today at Oban and at Leith?", 5.4),
    Case([book_room], "Book a room for Ivo.", ASKS_USER),
    Case([book_room], "김민수 이름으로 일주일 예약해 줘", "김민수: 7"),
    Case([get_share_price], "贵州茅台昨天的股价是多少？", 1700),
]


def run_case(case: Case) -> object:
    """Return the last call's result, or else the answer, `ASKS_USER` or the error that was raised."""
    try:
        outcome = Caller(case.tools, MODEL, answer=False, max_repairs=0).invoke(case.question)
    except FnExtractError as error:
        return error
    if outcome.question:
        return ASKS_USER
    return outcome.calls[-1].result if outcome.calls else outcome.answer


def _is_equal(result: object, expected: object) -> bool:
    return isinstance(result, str | int | float | list) and result == expected


def run_benchmark(_data_dir: Path | None = None) -> Iterator[Row]:
    with FIXED_DATE_PATCH, ThreadPoolExecutor(MODEL.slot_count) as executor:
        results = list(executor.map(run_case, CASES))
    misses = [
        f"{case.question} -> {result}"
        for case, result in zip(CASES, results, strict=True)
        if not _is_equal(result, case.expected)
    ]
    yield Row(f"Everyday requests right, of {len(CASES)}", len(CASES) - len(misses), "; ".join(misses))


if __name__ == "__main__":
    print(*run_benchmark())
