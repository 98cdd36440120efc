"""A result as the model sees it, and as JSON."""

import enum
import json
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from langchain_fnextract import Call, Caller, Outcome
from tests.server import calls, says

PRICES = pd.DataFrame(
    {"收盘": np.arange(5000.0)}, index=pd.date_range("2020-01-01", periods=5000, name="日期")
)
CYCLIC_LIST = []
CYCLIC_LIST.append(CYCLIC_LIST)


@pytest.fixture
def render_result(server, llm):
    """A function that returns the text that the model receives for a tool's result."""

    def call_tool(result, max_result_size):
        def get_result():
            """Return the result."""
            return result

        server.script(calls(("get_result", {})), says("Done."))
        Caller([get_result], llm, max_result_size=max_result_size).invoke("Get the result.")
        return server.requests[-1]["messages"][-1]["content"]

    return call_tool


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (Decimal("1.10"), "1.10"),
        ({date(2027, 1, 4): {1}, (1, 2): float("nan")}, {"2027-01-04": [1], "[1, 2]": None}),
        (enum.Enum("Colour", {"RED": "red"}).RED, "red"),
        (np.array([[1, 2]]), [[1, 2]]),
        (np.bool_(True), True),
        (PRICES.head(1), [{"日期": "2020-01-01T00:00:00", "收盘": 0.0}]),
        (pd.DataFrame([[1, pd.NaT]], columns=["a", "a"]), {"columns": ["a", "a"], "rows": [[1, None]]}),
        (pd.Series({"a": 1}), {"a": 1}),
        (b"\xff", "data:application/octet-stream;base64,/w=="),
        (CYCLIC_LIST, ["<list nested in itself, or too deeply>"]),
        (Ellipsis, "Ellipsis"),
    ],
)
def test_any_result_dumps_as_json(result, expected):
    outcome = Outcome(calls=[Call(name="f", args={"x": result}, result=result)])
    for data in (outcome.model_dump(), json.loads(outcome.model_dump_json())):
        assert data["calls"][0]["result"] == data["calls"][0]["args"]["x"] == expected


def test_figure_is_an_image_in_json_and_a_note_for_the_model(render_result):
    figure = Figure(figsize=(1, 1))
    assert Call(name="f", result=figure).model_dump()["result"].startswith("data:image/png;base64,iVBOR")
    assert "a figure" in render_result(figure, 100)


@pytest.mark.parametrize(
    "result",
    ["가" * 9000, ["가"] * 9000, {f"가{n}": n for n in range(9000)}, {"가": "가" * 9000}, PRICES],
    ids=type,
)
def test_long_result_is_truncated_with_a_note(render_result, result):
    text = render_result(result, 500)
    assert len(text) < 650
    assert "[cut: " in text
    assert "\\u" not in text


def test_long_table_keeps_both_ends_and_its_index(render_result):
    text = render_result(PRICES, 500)
    assert "日期,收盘\n2020-01-01,0.0" in text
    assert text.endswith("4999.0")
    assert render_result(PRICES.head(2), 500) == "日期,收盘\n2020-01-01,0.0\n2020-01-02,1.0"


def test_rendering_does_not_consume_an_iterator(render_result):
    numbers = iter([1, 2])
    render_result(numbers, 100)
    assert list(numbers) == [1, 2]
