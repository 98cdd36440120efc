"""The grammar that `Caller` sends with a plan request to the embedded model."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import Field

from langchain_fnextract import Caller, ChatLocal
from tests.scripted_engine import grammar_accepts


@dataclass
class Part:
    name: str
    parts: "list[Part] | None" = None


def tide(port: str, days: Annotated[int, Field(ge=1, le=7)] = 1, unit: Literal["m", "ft"] = "m"): ...
def build(
    part: Part,
    at: tuple[float, float] | None = None,
    on: date | None = None,
    stock: dict[str, int] | None = None,
): ...
def ping(): ...
def note(anything): ...


@pytest.fixture
def accepts_plan(engine):
    def is_plan_accepted(plan, functions=(tide, build, ping, note)):
        engine.grammars.clear()
        engine.replies += ["no_suitable_function()", -5.0]
        Caller(list(functions), ChatLocal()).plan("Hello")
        return grammar_accepts(engine.grammars[0], plan + "\n")

    return is_plan_accepted


@pytest.mark.parametrize(
    "plan",
    [
        "ping()",
        'tide(port="여수")\ntide(unit=\'ft\', days=7, port="Oban")',
        'build(part=Part(name="a", parts=[Part(name="b"), {"name": "c"}]), at=(1, -2.5e3), on="2027-01-04")',
        'build(part={"name": "a"}, stock={"nuts": 3}, at=None)',
        'r1 = ping()\nping()\nr2 = tide(port=r1.ports[0]["name"])\nnote(anything=[r1, {"a": r2}, True])',
        "tide(port=tide(port=ping()).port)",
    ],
)
def test_valid_plan_is_accepted(accepts_plan, plan):
    assert accepts_plan(plan)


@pytest.mark.parametrize(
    "plan",
    [
        "tide()",
        "tide(days=2)",
        'tide(port="a", port="b")',
        'tide(prot="a")',
        "tide(port=1)",
        'tide(port="a", days=8)',
        'tide(port="a", unit="km")',
        'build(part=Part(name="a"), on="last month")',
        'build(part=Part(name="a"), stock={"nuts": "3"})',
        "build(part=Part())",
        "tide(port=r1)",
        "r1 = tide(port=r1)",
        "tide(port=ping().__class__)",
        "print(1)",
        "\n".join(["ping()"] * 11),
    ],
)
def test_invalid_plan_is_rejected(accepts_plan, plan):
    assert not accepts_plan(plan)


def test_single_tool_without_parameters_is_callable(accepts_plan):
    assert accepts_plan("ping()", [ping])


def test_attribute_access_on_scalar_result_is_rejected(accepts_plan):
    def double(number: float) -> float: ...

    assert accepts_plan("double(number=double(number=1))", [double])
    assert not accepts_plan("double(number=double(number=1).value)", [double])
