"""The flows in examples/, on the embedded model and against the scripted server."""

import pandas as pd
import pytest
from matplotlib.colors import to_rgba

from examples import drawing, harbour, products, shares
from langchain_fnextract import Caller, ChatLocal
from tests.server import says

SHAPES = [drawing.draw_circle, drawing.draw_square]


@pytest.fixture(params=["scripted", pytest.param("embedded", marks=pytest.mark.default_model)])
def run_question(request, server):
    """`scripted_reply` is the reply that the server sends. The embedded model has to write its own."""

    def run_question(tools, question, scripted_reply):
        server.script(says(scripted_reply))
        model = ChatLocal() if request.param == "embedded" else server.llm()
        return Caller(tools, model, style="python", answer=False).invoke(question)

    return run_question


def get_fill_colors(outcome):
    return [call.result.axes[0].patches[0].get_facecolor() for call in outcome.calls]


def test_plot_points_receives_computed_values(run_question):
    outcome = run_question(
        [drawing.plot_points], "Plot y = 10x for x = 1, 2 and 3.", "plot_points([1, 2, 3], [10, 20, 30])"
    )
    assert outcome.calls[0].result.axes[0].lines[0].get_xydata().tolist() == [[1, 10], [2, 20], [3, 30]]


def test_two_calls_in_one_reply_draw_separate_figures(run_question):
    outcome = run_question(
        SHAPES, "Draw a red circle and a blue square.", 'draw_circle("red")\ndraw_square("blue")'
    )
    assert get_fill_colors(outcome) == [to_rgba("red"), to_rgba("blue")]


def test_matching_tool_is_selected(run_question):
    outcome = run_question(SHAPES, "Draw a green square.", 'draw_square("green")')
    assert ([call.name for call in outcome.calls], get_fill_colors(outcome)) == (
        ["draw_square"],
        [to_rgba("green")],
    )


def test_unrelated_request_makes_no_call(run_question):
    outcome = run_question(SHAPES, "Book me a flight to Paris.", "I can only draw.")
    assert outcome.answer
    assert not outcome.calls


def test_calls_nest_three_levels_deep(run_question):
    outcome = run_question(
        [harbour.ship_of, harbour.home_port, harbour.harbour_fee],
        "What is the harbour fee at the home port of Ida Berg's ship?",
        'harbour_fee(home_port(ship_of("Ida Berg")))',
    )
    assert [call.result for call in outcome.calls if call.status == "done"] == ["Maren", "Oban", 42]


def test_chinese_question_returns_share_prices(run_question):
    question = "查询股票 600519 从 2024-03-01 到 2024-03-08 的股价"
    [call] = run_question(
        [shares.share_prices], question, 'share_prices("600519", "2024-03-01", "2024-03-08")'
    ).calls
    assert list(call.result.index) == list(pd.bdate_range("2024-03-01", "2024-03-08"))


def test_missing_dates_are_asked_for(run_question):
    outcome = run_question([shares.share_prices], "查询股票 600519 的股价", 'ask_user("请问起止日期？")')
    assert outcome.question
    assert not outcome.calls


def test_korean_question_finds_products(run_question):
    [call] = run_question(
        [products.search_products], "노트북 상품을 찾아줘", 'search_products("노트북")'
    ).calls
    assert [product.name for product in call.result] == ["가벼운 노트북 14인치", "게이밍 노트북 16인치"]


@pytest.mark.heavy
def test_grammar_constrains_smallest_model_to_valid_calls():
    model = ChatLocal(model="HuggingFaceTB/SmolLM2-135M-Instruct", quantization=None)
    caller = Caller([drawing.draw_circle], model, max_repairs=0)
    calls = caller.plan([("user", "Draw something."), ("ai", "Which shape?"), ("user", "A teal circle.")])
    assert calls
    assert {call.name for call in calls} <= {"draw_circle", "ask_user"}
