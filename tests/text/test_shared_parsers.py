"""Coercion and alignment use the same parsers, but coercion accepts only unambiguous text."""

from datetime import date

import pytest

from langchain_fnextract import locate
from langchain_fnextract.schema import as_schema


def coerce_value(annotation, text):
    def save(value: annotation): ...

    return as_schema(save).mend({"value": text})["value"]


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (date, "9. März 2026", "2026-03-09"),
        (date, "1er août 2026", "2026-08-01"),
        (date, "9 de marzo de 2026", "2026-03-09"),
        (date, "9 марта 2026", "2026-03-09"),
        (date, "ninth of March, 2026", "2026-03-09"),
        (date, "09MAR2026", "2026-03-09"),
        (date, "令和8年3月9日", "2026-03-09"),
        (date, "2026. 3. 9.", "2026-03-09"),
        (date, "25.12.2024", "2024-12-25"),
        (date, "03/03/2024", "2024-03-03"),
        (int, "٤٥", 45),
        (float, "1'250.50", 1250.5),
        (float, "₽1 250,50", 1250.5),
    ],
)
def test_unambiguous_text_is_coerced_and_located(annotation, text, expected):
    assert coerce_value(annotation, text) == expected
    assert locate(text, [expected])[0] is not None


@pytest.mark.parametrize(
    "text", ["2026 / 3 / 9", "2026年3月9", "2026-3-9 00:00", "MARCH-9-2026", "9-Mar.-2026"]
)
def test_date_field_accepts_loose_separators(text):
    assert coerce_value(date, text) == "2026-03-09"


@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [
        (date, "01.02.2024", "2024-02-01"),
        (date, "9. März 26", "2026-03-09"),
        (date, "29 Feb 00", "2000-02-29"),
        (date, "9–12 March 2026", "2026-03-09"),
        (date, "März 2026", "2026-03"),
        (date, "before 9 March 2026", "2026-03-09"),
        (date, "9. listopada 2026", "2026-11-09"),
        (date, "115年3月9日", "0115-03-09"),
        (date, "20260309", "2026-03-09"),
        (float, "1,500", 1500),
        (int, "1.500", 1500),
        (float, "50¢", 50),
        (float, "(32)", -32),
    ],
)
def test_ambiguous_text_is_located_but_not_coerced(annotation, text, value):
    assert coerce_value(annotation, text) == text
    assert locate(text, [value])[0] is not None
