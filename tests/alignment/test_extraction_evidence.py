"""Evidence in an extraction, which depends on the whole document and not only on a value's chunk."""

import re
from datetime import date
from typing import Annotated

import pytest
from pydantic import BaseModel

from langchain_fnextract import Extractor, Verbatim
from tests.server import fills


class Payment(BaseModel):
    payee: str
    amount: float
    due: date


PAYMENTS = "Issued 25/03/2026. Summe 2.333,50 €.\n\n" + "".join(
    f"Payee{index:02} gets 1.2{index:02} € on 04/05/2026.\n" for index in range(12)
)


def reply_with_payments(convert):
    def respond(request):
        rows = re.findall(r"(Payee\d+) gets (\S+) € on (\S+)\.", request.text)
        items = [dict(zip(Payment.model_fields, convert(*row), strict=True)) for row in rows]
        return fills({"items": items})(request)

    return respond


@pytest.mark.parametrize("chunk_size", [200, 8000])
def test_quoted_strings_are_coerced_by_the_documents_conventions(server, llm, chunk_size):
    server.respond = reply_with_payments(lambda *row: row)
    result = Extractor(list[Payment], llm, chunk_size=chunk_size, max_repairs=0).invoke(PAYMENTS)
    assert [(item.amount, item.due) for item in result.data] == [
        (1200 + n, date(2026, 5, 4)) for n in range(12)
    ]
    assert result.warnings == {}


def test_misread_values_are_unsupported_in_every_chunk(server, llm):
    server.respond = reply_with_payments(lambda payee, amount, _: (payee, float(amount), "2026-04-05"))
    result = Extractor(list[Payment], llm, chunk_size=200).invoke(PAYMENTS)
    assert result.unsupported == [f"/{index}/{key}" for index in range(12) for key in ("amount", "due")]


def test_string_that_is_no_quote_keeps_its_decimal_point(server, llm):
    server.respond = fills({"payee": "Ann", "amount": "1.250", "due": "2026-05-04"})
    result = Extractor(Payment, llm).invoke("Ann: 1,250 kg zu 3,50 € am 4. Mai 2026")
    assert (result.data.amount, result.warnings) == (1.25, {})


def test_verbatim_number_may_be_the_end_of_a_range(server, llm):
    class Weight(BaseModel):
        minimum: Annotated[int, Verbatim]
        maximum: Annotated[int, Verbatim]

    server.script(fills({"minimum": 10, "maximum": 15}))
    result = Extractor(Weight, llm).invoke("It weighs 10-15 kg.")
    assert [evidence.text for evidence in result.evidence.values()] == ["10", "15"]


class Metric(BaseModel):
    name: str
    amount: int
    currency: str
    scale: int
    segment: str


@pytest.mark.parametrize("factor", [1, 1000])
@pytest.mark.parametrize("chunk_size", [200, 8000])
def test_symbols_and_notes_outside_the_chunk_are_evidence(server, llm, chunk_size, factor):
    def respond(request):
        items = [
            {"name": name, "amount": int(amount) * factor, "currency": "USD", "scale": 1000, "segment": "NA"}
            for name, amount in re.findall(r"(Line\d+) (\d+)", request.text)
        ]
        return fills({"items": items})(request)

    server.respond = respond
    text = "($ in thousands)\n" + "".join(f"Line{index:02} {300 + index}\n" for index in range(40))
    result = Extractor(list[Metric], llm, chunk_size=chunk_size).invoke(text)
    assert [item.amount for item in result.data] == [(300 + index) * factor for index in range(40)]
    assert result.warnings == {}
    assert [result.evidence[f"/39/{key}"].text for key in ("amount", "currency", "scale")] == [
        "339",
        "$",
        "in thousands",
    ]


def test_currency_symbol_is_no_verbatim_quote_of_its_code(server, llm):
    class Price(BaseModel):
        amount: int
        currency: Annotated[str, Verbatim]

    server.script(fills({"amount": 5, "currency": "USD"}), fills({"currency": "$"}))
    assert Extractor(Price, llm).invoke("Pay $5.").data.currency == "$"
