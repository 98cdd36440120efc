"""Table mapping converts cells in common conventions, and leaves unusual ones to the model."""

from datetime import date, datetime, time, timedelta

import pytest
from pydantic import BaseModel, create_model

from langchain_fnextract import Extractor
from tests.extraction.shipments import create_rows, format_header
from tests.server import fills

pytestmark = pytest.mark.heavy

NAMES = [row["Firm"] for row in create_rows(100)]
WORDS = [name.split()[0] for name in reversed(NAMES)]
TIMESTAMPS = [datetime(1995, 1, 1) + timedelta(hours=1993 * index, minutes=index) for index in range(100)]
AMOUNTS = [1000.25 + 997 * index for index in range(100)]


class Money(BaseModel):
    amount: float
    currency: str


def format_dates(date_format):
    return [(f"{item:{date_format}}", item.date().isoformat()) for item in TIMESTAMPS]


def replace_with_null(cells, special_cell, indexes):
    return [(special_cell, None) if index in indexes else (cell, cell) for index, cell in enumerate(cells)]


# The field's type, and each row's cell with the value that the model gives for it.
COLUMNS = {
    "compact date": (date, format_dates("%Y%m%d")),
    "two centuries": (date, format_dates("%m/%d/%y")),
    "timestamp": (datetime, [(f"{item:%d.%m.%Y %I:%M %p}", item.isoformat()) for item in TIMESTAMPS]),
    "time": (time, [(f"{item:%H:%M}", item.time().isoformat()) for item in TIMESTAMPS]),
    "French amount": (
        float,
        [(f"{item:,.2f} €".replace(",", "\u202f").replace(".", ","), item) for item in AMOUNTS],
    ),
    "part": (str, [*((f"{word}, TX", word) for word in WORDS[:-1]), ("Via Po, Rome, IT", "Rome")]),
    "parenthesis": (str, [(f"Depot ({word})", word) for word in WORDS]),
    "list": (list[str], [(f"{word}; Acme", [word, "Acme"]) for word in WORDS]),
    "blank nested record": (
        Money,
        [
            (f"{amount} EUR", {"amount": amount, "currency": "EUR"}) if index % 6 else ("", None)
            for index, amount in enumerate(AMOUNTS)
        ],
    ),
    "frequent text": (str, replace_with_null(WORDS, "Withheld", (62, 87))),
    "rare text": (str, replace_with_null(WORDS[:20] * 5, "Cancelled", (87,))),
    "one word": (str, replace_with_null(NAMES[::-1], "Same", (87,))),
}


@pytest.mark.parametrize("column_name", COLUMNS)
def test_a_column_gives_the_values_of_a_full_extraction(server, llm, column_name):
    value_type, cells = COLUMNS[column_name]
    records = {
        f"| {name} | Retail | {cell} |": {"name": name, "value": value}
        for name, (cell, value) in zip(NAMES, cells, strict=True)
    }

    def respond(request):
        if request.tool_names == ["MappingReview"]:
            return fills({"rule": "none", "fits_every_row": True})(request)
        items = [records[line] for line in request.text.splitlines() if line in records]
        return fills({"items": items})(request)

    server.respond = respond
    schema = create_model("Entry", name=(str, ...), value=(value_type | None, ...))
    text = "\n".join([format_header(["Name", "Group", "Value"]), *records])
    result = Extractor(list[schema], llm, infer_table_mapping=True).invoke(text)
    assert result.data == [schema(**record) for record in records.values()]
    assert result.usage.mapped_rows > 60
