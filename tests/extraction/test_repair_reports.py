"""A repair never hides what the text said."""

from typing import Literal

import pytest
from pydantic import BaseModel, Field, SecretStr, model_validator

from langchain_fnextract import extract
from tests.server import fills


class Price(BaseModel):
    currency: Literal["USD", "EUR"]
    amount: int = Field(le=100)


class Line(BaseModel):
    item: str
    qty: int | None = Field(default=None, ge=0)


class Bill(BaseModel):
    lines: list[Line]
    total: int

    @model_validator(mode="after")
    def check_total(self):
        assert sum(line.qty for line in self.lines) == self.total, "The lines must add up"
        return self


def list_conflicts(result):
    assert all(problem.message in result.warnings[problem.pointer] for problem in result.problems)
    return [(problem.pointer, problem.value) for problem in result.problems if problem.kind == "conflict"]


@pytest.mark.parametrize("text", ["It costs CHF 40.", "It costs 40 in Bern.", "It costs CHF 40, not EUR."])
def test_a_replaced_value_is_reported(server, llm, text):
    server.script(fills({"currency": "CHF", "amount": 40}), fills({"currency": "EUR"}))
    result = extract(text, Price, model=llm)
    assert list_conflicts(result) == [("/currency", "CHF")] and "CHF" in result.warnings["/currency"]


@pytest.mark.parametrize(
    ("first", "correction"),
    [
        ({"currency": "EUR (net)", "amount": 40}, {"currency": "EUR"}),
        ({"currency": "EUR", "amount": "about 40"}, {"amount": 40}),
        ({"currency": "EUR", "amount": 440}, {"amount": 40}),
    ],
)
def test_a_respelled_or_newly_supported_value_is_not_reported(server, llm, first, correction):
    server.script(fills(first), fills(correction))
    result = extract("It costs about 40 EUR (net).", Price, model=llm)
    assert (result.data, result.warnings) == (Price(currency="EUR", amount=40), {})


def test_a_value_dropped_from_a_record_is_reported(server, llm):
    first = [{"item": "tea", "qty": 2}, {"item": "jam", "qty": -3}]
    server.script(fills({"items": first}), fills({"items": [{"item": "jam", "qty": None}]}))
    assert list_conflicts(extract("Sold tea 2, jam -3.", list[Line], model=llm)) == [("/1/qty", -3)]


def test_a_record_dropped_to_satisfy_a_validator_is_reported(server, llm):
    lines = [{"item": "tea", "qty": 30}, {"item": "jam", "qty": 50}, {"item": "tip", "qty": 5}]
    server.script(fills({"lines": lines, "total": 80}), fills({"lines": lines[:2], "total": 80}))
    text = "| Item | Qty |\n|---|---|\n| tea | 30 |\n| jam | 50 |\n| tip | 5 |\n\nTotal 80"
    result = extract(text, Bill, model=llm)
    assert list_conflicts(result) == [("/lines", lines[2])] and len(result.problems) == 1
    assert len(server.requests) == 2


def test_a_replaced_secret_is_masked(server, llm):
    class Login(BaseModel):
        password: SecretStr = Field(min_length=8)

    server.script(fills({"password": "hunter"}), fills({"password": "swordfish"}))
    result = extract("It was hunter and is swordfish.", Login, model=llm)
    assert list_conflicts(result) == [("/password", "hunter")] and "hunter" not in str(result.to_json())


def test_a_changed_copy_of_a_valid_record_has_a_warning(server, llm):
    pear, plum, fig = {"item": "pear", "qty": 3}, {"item": "plum", "qty": 5}, {"item": "fig", "qty": 7}
    server.script(
        fills({"items": [pear, plum | {"qty": "five!"}]}), fills({"items": [pear | {"qty": 4}, plum, fig]})
    )
    result = extract("We sold pear: 3, in 4 days. Then 5 of plum, and fig (7).", list[Line], model=llm)
    assert result.json_data == [pear, plum, pear | {"qty": 4}, fig]
    assert list(result.warnings) == ["/2"] and "changed copy" in result.warnings["/2"]
