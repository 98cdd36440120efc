import copy
import pickle
from datetime import date

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from langchain_fnextract import Extraction, Extractor, FnExtractError, SchemaError, extract
from tests.server import fills

TEXT = "The tea costs 12, not 5. The jam costs 7, since 2026-03-09."


class Product(BaseModel):
    name: str
    price: int = Field(ge=0)
    since: date | None = None


def check_prices(products):
    return {f"/{index}/price": "Too cheap." for index, product in enumerate(products) if product.price < 6}


@pytest.fixture
def result(server, llm):
    server.respond = fills({"items": [{"name": "tea", "price": 5}, {"name": "jam", "price": 70}]})
    return extract(TEXT, list[Product], model=llm, checks=[check_prices])


def test_a_check_adds_warnings_and_rejects_nothing(server, result):
    assert result.warnings == {"/1/price": "The value was not found in the text.", "/0/price": "Too cheap."}
    assert result.complete and len(result.data) == 2 and len(server.requests) == 1


@pytest.mark.parametrize(
    ("check", "expected"),
    [(lambda _: 1 / 0, "raised ZeroDivisionError"), (lambda _: {"price": "x"}, "must return")],
)
def test_a_broken_check_is_a_warning(server, llm, check, expected):
    server.script(fills({"name": "tea", "price": 12}))
    assert expected in extract(TEXT, Product, model=llm, checks=[check]).warnings[""]


def test_checks_must_be_a_list_of_functions(llm):
    with pytest.raises(SchemaError, match="checks must be a list"):
        Extractor(Product, llm, checks=check_prices)


def test_a_correction_is_validated_marked_and_aligned(result):
    corrected = result.with_corrections({"/0/price": "12", "/1/since": date(2026, 3, 9)})
    assert corrected.data[0].price == 12 and result.data[0].price == 5
    assert corrected.to_json()["corrected"] == ["/0/price", "/1/since"] and not result.corrected
    assert [corrected.evidence[pointer].text for pointer in corrected.corrected] == ["12", "2026-03-09"]
    assert list(corrected.warnings) == corrected.unsupported == ["/1/price"]


def test_a_value_can_be_confirmed_and_a_record_appended(result):
    corrected = result.with_corrections({"/1/price": 70}).with_corrections(
        {"/-": Product(name="oil", price=1)}
    )
    assert corrected.corrected == ["/1/price", "/2"] and corrected.unsupported == []
    assert corrected.warnings == {"/0/price": "Too cheap.", "/2/price": "Too cheap."}


@pytest.mark.parametrize(
    ("corrections", "expected"),
    [
        ({"/0/price": -1}, "/0/price"),
        ({"/5/price": 1}, "no value at"),
        ({"price": 1}, "JSON pointers"),
        ({"/0/cost": 1}, "cost"),
    ],
)
def test_an_invalid_correction_raises(result, corrections, expected):
    with pytest.raises(FnExtractError, match=expected):
        result.with_corrections(corrections)


def test_a_loaded_result_is_corrected_with_its_schema(result):
    assert copy.deepcopy(result).with_corrections({"/1/price": 7}).data[1].price == 7
    for loaded in (Extraction.from_json(result.to_json(), TEXT), pickle.loads(pickle.dumps(result))):
        with pytest.raises(SchemaError, match="schema="):
            loaded.with_corrections({"/1/price": 7})
        corrected = loaded.with_corrections({"/1/price": 7}, schema=list[Product])
        assert corrected.evidence["/1/price"].text == "7" and corrected.corrected == ["/1/price"]


def test_a_correction_does_not_convert_other_values_twice(server, llm):
    class CentPrice(Product):
        @field_validator("price")
        @classmethod
        def convert_to_cents(cls, price):
            return 100 * price

    server.script(fills({"name": "tea", "price": 12}))
    with pytest.raises(SchemaError, match="idempotent"):
        extract(TEXT, CentPrice, model=llm).with_corrections({"/name": "jam"})


def test_a_correction_keeps_secrets_masked(server, llm):
    class Login(BaseModel):
        user: str
        key: SecretStr

    server.script(fills({"user": "ana", "key": "swordfish"}))
    result = extract("ana has swordfish or marlinspike", Login, model=llm)
    assert result.with_corrections({"/user": "Ana"}).data.key.get_secret_value() == "swordfish"
    assert "marlinspike" not in str(result.with_corrections({"/key": "marlinspike"}).to_json())


def test_outputs_follow_a_mutation(result):
    result.data[0].price = 12
    row = result.to_json()
    assert row["data"][0]["price"] == result.json_data[0]["price"] == 12 and row["corrected"] == ["/0/price"]
    assert "/0/price" not in row["evidence"] and list(row["warnings"]) == ["/1/price"]


def test_evidence_and_warnings_move_with_their_record(result):
    del result.data[0]
    row = result.to_json()
    assert row["evidence"]["/0/name"]["text"] == "jam" and not row["corrected"]
    assert row["warnings"] == {"/0/price": "The value was not found in the text."}
