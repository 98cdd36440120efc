"""Validators, aliases and malformed values, as an extraction meets them."""

import pickle
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    ValidationInfo,
    model_validator,
)

from langchain_fnextract import Extractor, ReplyError, SchemaError, parse_calls
from langchain_fnextract.schema import as_schema
from tests.server import fills, says

TEXT = "Tea costs 3. Milk costs 4. Rice costs 5."


class Item(BaseModel):
    name: str
    price: float
    extra: Any = None


ITEMS_JSON_SCHEMA = {
    "type": "array",
    "items": {"properties": {"name": {"type": "string"}, "price": {"type": "number"}, "extra": {}}},
}
MALFORMED_RECORDS = [
    '{"name": "Milk", "price": NaN}',
    '{"name": "Milk", "price": NaN,}',
    '{"name": "Milk", "price": -Infinity}',
    '{"name": "Milk", "price": 1e999}',
    '{"name": "Milk", "price": "1e999"}',
    '{"name": "Milk", "price": 4, "price": 40}',
    '{"name": "Milk", "name": "Cream", "price": 4}',
    '{"name": "Milk", "price": 4, "extra": {"sizes": [NaN]}}',
    '{"name": "Milk \\ud83d", "price": 4}',
]


def build_reply(record):
    return f'{{"items": [{{"name": "Tea", "price": 3}}, {record}, {{"name": "Rice", "price": 5}}]}}'


def get_quotes(result):
    return {pointer: evidence.text for pointer, evidence in result.evidence.items()}


@pytest.mark.parametrize("record", MALFORMED_RECORDS)
def test_malformed_record_is_repaired_alone(server, llm, record):
    server.script(fills(build_reply(record)), fills({"items": [{"name": "Milk", "price": 4, "extra": 4}]}))
    result = Extractor(list[Item], llm).invoke(TEXT)
    assert [(item.name, item.price) for item in result.data] == [("Tea", 3), ("Milk", 4), ("Rice", 5)]


@pytest.mark.parametrize("schema", [list[Item], ITEMS_JSON_SCHEMA], ids=["type", "JSON Schema"])
@pytest.mark.parametrize("record", MALFORMED_RECORDS)
def test_malformed_record_is_rejected_alone(server, llm, schema, record):
    server.script(fills(build_reply(record)))
    result = Extractor(schema, llm, max_repairs=0, on_error="collect").invoke(TEXT)
    assert [item["name"] for item in result.to_json()["data"]] == ["Tea", "Rice"]
    assert [problem.kind for problem in result.problems] == ["rejected_record"]


@pytest.mark.parametrize(
    ("method", "reply"),
    [
        ("json_mode", build_reply(MALFORMED_RECORDS[0])),
        ("python", 'ItemList([Item("Tea", 3), Item(name="Milk", price=4, price=40), Item("Rice", 5)])'),
    ],
)
def test_malformed_record_in_a_text_reply_is_rejected_alone(server, llm, method, reply):
    server.script(says(reply))
    result = Extractor(list[Item], llm, method=method, max_repairs=0, on_error="collect").invoke(TEXT)
    assert [item.name for item in result.data] == ["Tea", "Rice"]


@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "Item", "arguments": {"name": "Tea", "price": 3, "extra": [NaN]}}',
        '{"name": "Item", "name": "Other", "arguments": {"name": "Tea", "price": 3}}',
        '{"name": "Item", "arguments": {"price": 3}, "arguments": {"name": "Rice", "price": 5}}',
    ],
)
def test_malformed_value_fails_a_call(reply):
    with pytest.raises(ReplyError):
        parse_calls(reply, [Item])


@pytest.mark.parametrize("price", [float("nan"), float("inf"), 10**400], ids=["nan", "inf", "overflow"])
def test_example_with_a_non_finite_number_is_refused(llm, price):
    with pytest.raises(SchemaError, match="price"):
        Extractor(list[Item], llm, examples=[("Tea", [{"name": "Tea", "price": price}])])


def test_keys_that_collide_after_validation_are_an_issue():
    class Rooms(BaseModel):
        guests: dict[int, str]

    schema = as_schema(Rooms)
    _, [issue] = schema.check({"guests": {"7": "a", "07": "b"}})
    assert str(issue) == "/guests: The keys '7' and '07' both mean 7. Give it once"
    assert schema.check({"guests": {"7": "a", "07": "a"}}) == (Rooms(guests={7: "a"}), [])


class Point(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    width: int = Field(validation_alias=AliasChoices("x", "y"))
    label: str = Field(alias="Title")


@dataclass
class Line:
    length: Annotated[int, Field(validation_alias=AliasChoices("size", "extent"))]


@pytest.mark.parametrize("key", ["x", "y", "width"])
def test_keys_that_pydantic_accepts_need_no_repair(server, llm, key):
    server.script(fills({"items": [{key: 3, "label": "Tea"}, {"extent": 4}]}))
    result = Extractor(list[Line | Point], llm, max_repairs=0).invoke(TEXT)
    assert result.data == [Point(x=3, Title="Tea"), Line(4)]
    assert get_quotes(result) == {"/0/x": "3", "/0/Title": "Tea", "/1/size": "4"}


def test_two_aliases_of_one_field_are_an_issue():
    schema = as_schema(Point)
    _, [issue] = schema.check(schema.mend({"x": 3, "y": 4, "Title": "Tea"}))
    assert issue.path == ("y",)


def check_allowed(name: str, info: ValidationInfo) -> str:
    if name not in info.context["allowed"]:
        raise ValueError("Not allowed")
    return name


class AllowedItem(BaseModel):
    name: Annotated[str, AfterValidator(check_allowed)]


def test_validators_get_the_validation_context(server, llm):
    server.respond = fills({"items": [{"name": "Tea"}, {"name": "Milk"}]})
    extractor = Extractor(
        list[AllowedItem],
        llm,
        examples=[("Tea", [{"name": "Tea"}])],
        validation_context={"allowed": ["Tea", "Milk"]},
        max_repairs=0,
        on_error="collect",
    )
    assert [item.name for item in extractor.invoke(TEXT).data] == ["Tea", "Milk"]
    narrowed = extractor.with_options(validation_context={"allowed": ["Tea"]})
    assert [item.name for item in narrowed.invoke(TEXT).data] == ["Tea"]
    assert pickle.loads(pickle.dumps(narrowed.schema)).check({"items": [{"name": "Tea"}]})[1] == []


def test_reformatted_value_keeps_the_evidence_of_its_quote(server, llm):
    class Contact(BaseModel):
        site: HttpUrl
        phone: Annotated[str, AfterValidator(lambda phone: "+44" + phone[1:].replace(" ", ""))]

    server.script(fills({"site": "https://example.org", "phone": "020 7946 0958"}))
    result = Extractor(Contact, llm).invoke("See https://example.org or call 020 7946 0958.")
    assert get_quotes(result) == {"/site": "https://example.org", "/phone": "020 7946 0958"}
    assert (result.warnings, result.evidence["/phone"].exact) == ({}, False)


Rating = Annotated[int, AfterValidator(lambda rating: min(rating, 10))]


def test_invented_value_gains_no_evidence_from_a_validator(server, llm):
    class Review(BaseModel):
        rating: Rating
        maximum: int
        others: list[Rating]

    server.script(fills({"rating": 99, "maximum": 10, "others": [50, 7]}))
    result = Extractor(Review, llm).invoke("Rated 7 of 10")
    assert result.unsupported == ["/rating", "/others/0"]


def test_evidence_follows_values_that_validators_sort_filter_and_swap(server, llm):
    class Offer(BaseModel):
        name: Annotated[str, AfterValidator(str.upper)]
        price: Annotated[int, AfterValidator(lambda price: price * 100)]

    class Offers(BaseModel):
        low: int
        high: int
        offers: list[Offer]

        @model_validator(mode="after")
        def normalize(self):
            self.low, self.high = sorted([self.low, self.high])
            self.offers = sorted(self.offers[:1] + self.offers[2:], key=lambda offer: offer.name)
            return self

    offers = [{"name": "Tea", "price": 3}, {"name": "Milk", "price": 4}, {"name": "Rice", "price": 5}]
    server.script(fills({"low": 5, "high": 3, "offers": offers}))
    quotes = get_quotes(Extractor(Offers, llm).invoke(TEXT))
    assert list(quotes.values()) == ["3", "5", "Rice", "5", "Tea", "3"]
