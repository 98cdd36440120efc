"""Currency symbols and unit notes as evidence, and the columns of equal cells."""

import pytest

from langchain_fnextract import locate
from langchain_fnextract.alignment import align_values
from tests.alignment.marked import assert_mentions


def align_to_quotes(text, records):
    return [span and text[span.start : span.end] for span in align_values(text, records).values()]


@pytest.mark.parametrize(
    ("text", "code", "expected_quote", "wrong_code"),
    [
        ("Pay $5", "USD", "$", "CAD"),
        ("Pay US$5", "usd", "US$", "EUR"),
        ("Pay R$ 5", "BRL", "R$", "USD"),
        ("Pay C$5", "CAD", "C$", "USD"),
        ("Pay 5 Australian dollars", "AUD", "Australian dollars", "USD"),
        ("Pay $5 CAD", "CAD", "CAD", "USD"),
        ("Prices in Canadian dollars.\nPay $5", "CAD", "$", "USD"),
        ("Pay 5 €", "EUR", "€", "GBP"),
        ("Pay 5 euros in Europe", "EUR", "euros", "USD"),
        ("Pay £5", "GBP", "£", "EUR"),
        ("5円です", "JPY", "円", "CNY"),
        ("5 руб.", "RUB", "руб", "UAH"),
    ],
)
def test_symbol_is_evidence_for_its_currency_only(text, code, expected_quote, wrong_code):
    assert align_to_quotes(text, {"amount": 5, "currency": code}) == ["5", expected_quote]
    assert locate(text, [wrong_code]) == [None]


def test_currency_is_the_one_beside_the_records_amount():
    text = "Tea $5\nMilk €6\nRice $7\nSalt 8"
    records = [{"price": price, "currency": "USD"} for price in (5, 6, 7, 8)]
    spans = align_values(text, records)
    starts = [span.start if (span := spans[index, "currency"]) else None for index in range(4)]
    assert starts == [text.index("$5"), None, text.index("$7"), text.index("$7")]


@pytest.mark.parametrize(
    ("marked_text", "value"),
    [
        ("(in thousands)\nSales ⟦1,200⟧", 1_200_000),
        ("(in thousands)\nSales ⟦1,200⟧", 1200),
        ("(in thousands)\nLoss ⟦(75)⟧", -75_000),
        ("(Dollars in millions)\nSales $⟦4.5⟧", 4_500_000.0),
        ("In thousands of U.S. dollars\nSales ⟦75⟧", "75000"),
        ("$'000\nSales ⟦75⟧", 75_000),
        ("Sales, £m\n⟦75⟧", 75_000_000),
        ("in Mio. €\nUmsatz ⟦7,5⟧", 7_500_000),
        ("TEUR\nUmsatz ⟦75⟧", 75_000),
        ("(en milliers d'euros)\nVentes ⟦75⟧", 75_000),
        ("Выручка, тыс. руб.\n⟦75⟧", 75_000),
        ("(単位：百万円)\n売上 ⟦75⟧", 75_000_000),
        ("(in millions, except shares in thousands)\nShares ⟦75⟧", 75_000),
        ("| Firm | Sales ($000) | Staff |\n| A | ⟦75⟧ | 75 |", 75_000),
        ("(in thousands)\nA 75\n(in millions)\nB ⟦75⟧", 75_000_000),
        ("(in thousands)\nA ⟦75⟧\n(in millions)\nB 75", 75_000),
        ("# Sales\n(in thousands)\n## North\nA ⟦75⟧\n# Staff\nB 75", 75_000),
        ("Sales ⟦75⟧\nCosts 30\n(in thousands)", 75_000),
        ("| A | ⟦75⟧ |\n| B | 3 |\n\nSource: Acme.\nAmounts in millions.\n\nThat is all.", 75_000_000),
        ("A;⟦75⟧\nB;3\n(in thousands)\n\nC;7\nD;4", 75_000),
        ("A;75\nB;3\n\n(in thousands)\n\nC;⟦75⟧\nD;4", 75_000),
        ("A;75\nB;3\n\n(in thousands)\n\nC;⟦75⟧\nD;4\n\n(in millions)", 75_000_000),
        ("A;⟦75⟧\nB;3\n\n(in thousands)\n\nC;75\nD;4\n\n(in millions)", 75_000),
        ("(in thousands)\nA;⟦75⟧\nB;3\nThe rest is in millions.", 75_000),
        ("A;75\nB;3\n# Costs\n(in thousands)", 75_000),
        ("A;75\nB;3\nThe costs were, in thousands:\nRent ⟦75⟧", 75_000),
        ("(in thousands)\nSales 1,200", 1_200_000_000),
        ("(in thousands)\nMargin 15%", 15_000),
        ("(in thousands)\nSales 3 million", 3_000_000_000),
        ("(in millions, except per share)\n| Income per share | 0.61 |", 610_000),
        ("Sold in thousands of shops at 75", 75_000),
        ("Distance in miles: 75", 75_000),
        ("Raised $5m, then 75", 75_000_000),
    ],
)
def test_unit_note_scales_the_numbers_that_it_applies_to(marked_text, value):
    assert_mentions(marked_text, value)


def test_unit_note_is_evidence_for_a_scale_field():
    text = "(in millions)\nSales 75\n(in thousands)\nShares 40\nStaff 9"
    records = [{"value": 75, "scale": 10**6}, {"value": 40, "scale": 10**6}, {"value": 9, "quantity": 1000}]
    assert align_to_quotes(text, records) == ["75", "in millions", "40", None, "9", None]


def test_scale_word_is_evidence_for_a_number_and_its_scale_field():
    text = "(in millions)\nDebt 1,000\nSales were $2.4 billion."
    records = [{"value": 2.4, "scale": 10**9}, {"name": "Debt", "scale": 10**9}]
    assert align_to_quotes(text, records) == ["2.4 billion", "2.4 billion", "Debt", None]


def test_placeholder_has_no_evidence_in_another_records_row():
    records = [{"name": "Ann", "email": "N/A"}, {"name": "Bo", "email": "N/A"}]
    assert align_to_quotes("Ann | N/A\nBo |", records) == ["Ann", "N/A", "Bo", None]


@pytest.mark.parametrize("delimiter", [" | ", "\t", ",", ";", "   "])
def test_field_keeps_its_column_where_cells_are_equal(delimiter):
    rows = [
        ("06/20/2015", "07/21/2015", "06/22/2015", "Acme"),
        ("06/23/2015", "06/25/2015", "06/25/2015", "Bolt"),
        ("06/26/2015", "06/26/2015", "06/26/2015", "Cord"),
        ("06/27/2015", "08/28/2015", "06/29/2015", "Dyne"),
    ]
    text = "\n".join(delimiter.join(row) for row in rows)
    columns = {"company": 3, "effective": 1, "notice": 0, "received": 2}
    spans = align_values(text, [{key: row[column] for key, column in columns.items()} for row in rows])
    for (_, key), span in spans.items():
        assert text[: span.start].rpartition("\n")[2].count(delimiter) == columns[key]


def test_records_of_one_row_keep_separate_cells():
    text = "| | 2026 | 2025 |\n| Sales | 5 | 5 |\n| Costs | 3 | 4 |"
    cells = [("Sales", 2026, 5), ("Sales", 2025, 5), ("Costs", 2026, 3)]
    spans = align_values(text, [{"name": name, "year": year, "value": value} for name, year, value in cells])
    assert spans[0, "value"] != spans[1, "value"]
