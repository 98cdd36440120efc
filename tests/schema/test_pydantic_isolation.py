"""A schema transforms Pydantic's validation and serialization without modifying the user's classes."""

import pydantic
import pytest
from pydantic import BaseModel, Field, computed_field, field_validator

from langchain_fnextract.schema import as_schema


class ModelRow(BaseModel):
    code: str = Field(validation_alias="sku", serialization_alias="id")

    @field_validator("code")
    @classmethod
    def look_up_code(cls, code):
        return {"a": "A"}[code]


@pydantic.dataclasses.dataclass
class DataclassRow:
    code: str = Field(validation_alias="sku", serialization_alias="id")

    @field_validator("code")
    @classmethod
    def look_up_code(cls, code):
        return {"a": "A"}[code]


@pytest.mark.parametrize("row_type", [ModelRow, DataclassRow])
def test_transformations_apply_inside_nested_classes(row_type):
    schema = as_schema(list[row_type])
    _, (issue,) = schema.check({"items": [{"sku": "b"}]})
    assert issue.path == ("items", 0, "sku")
    rows, _ = schema.check({"items": [{"sku": "a"}]})
    assert type(rows[0]) is row_type
    assert schema.serializer.serialize(rows) == ([{"sku": "A"}], {})


def test_user_core_schema_is_not_modified():
    class Order(BaseModel):
        first: ModelRow
        last: ModelRow

        @computed_field
        @property
        def latest(self) -> ModelRow:
            return self.last

    original = repr(pydantic.TypeAdapter(Order).core_schema)
    schema = as_schema(Order)
    order = schema.validate_partial({"first": {"sku": "b"}, "last": {"sku": "a"}})
    assert schema.serializer.serialize(order)[0]["latest"] == {"sku": "A"}
    assert repr(pydantic.TypeAdapter(Order).core_schema) == original
    with pytest.raises(KeyError):
        ModelRow(sku="b")
