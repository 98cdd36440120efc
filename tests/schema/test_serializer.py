import dataclasses
from typing import Any

import pydantic
import pytest
from pydantic import BaseModel, computed_field

from langchain_fnextract.schema import as_schema


class ModelLine(BaseModel):
    count: int

    @computed_field(alias="Share")
    @property
    def share(self) -> float:
        return 1 / self.count


def make_dataclass_line(decorator):
    @decorator
    class Line:
        count: int

        @computed_field(alias="Share")
        @property
        def share(self) -> float:
            return 1 / self.count

    return Line


PydanticLine = make_dataclass_line(pydantic.dataclasses.dataclass)
LINE_TYPES = [ModelLine, PydanticLine, make_dataclass_line(dataclasses.dataclass)]


@pytest.mark.parametrize(
    ("hint", "line_type"), [*((cls, cls) for cls in LINE_TYPES), (Any, ModelLine), (Any, PydanticLine)]
)
def test_failing_computed_field_is_omitted_and_reported(hint, line_type):
    value, errors = as_schema(list[hint]).serializer.serialize([line_type(count=2), line_type(count=0)])
    assert value == [{"count": 2, "Share": 0.5}, {"count": 0}]
    assert list(errors) == ["/1/Share"]
    assert "ZeroDivisionError" in errors["/1/Share"]


@pytest.mark.parametrize("line_type", LINE_TYPES)
def test_failure_inside_a_computed_value_is_omitted_and_reported(line_type):
    class Order(BaseModel):
        count: int

        @computed_field
        @property
        def total(self) -> line_type:
            return line_type(count=self.count)

    value, errors = as_schema(Order).serializer.serialize(Order(count=0))
    assert value == {"count": 0, "total": {"count": 0}}
    assert list(errors) == ["/total/Share"]
