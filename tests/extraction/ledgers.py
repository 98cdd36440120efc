"""Generated ledgers, and a scripted model that reads only its request and can make seeded errors."""

import random
import re
from datetime import date, timedelta

from pydantic import BaseModel

from tests.server import calls

FORMATS = {
    "markdown": ("| {} | {} | {} | {} | {} | {} |", "|---|---|---|---|---|---|"),
    "csv": ("{};{};{};{};{};{}", None),
    "tsv": ("{}\t{}\t{}\t{}\t{}\t{}", None),
    "prose": ("On {1} the firm {0} of {3} booked {4} for {5} units, due {2}.", None),
}
_DATE, _NAME = r"(\d\d/\d\d/\d{4})", r"(\w+ Ltd)"
_CELLS = re.compile(rf"{_NAME}\W+{_DATE}\W+{_DATE}\W+(\w+)[ |;\t]+(\(?[\d,]*\d\)?)[ |;\t]+(\d+)")
_SENTENCE = re.compile(rf"On {_DATE} the firm {_NAME} of (\w+) booked (\S+) for (\d+) units, due {_DATE}")


class Entry(BaseModel):
    firm: str
    booked: date
    due: date
    town: str
    amount: int
    units: int | None = None


def create_ledger(row_count, format_name="markdown", seed=0, unit="dollars"):
    """Return a text with day-first dates, and amounts of which some are negative."""
    generator = random.Random(seed)
    template, delimiter_row = FORMATS[format_name]
    lines = [f"Ledger (amounts in {unit})", ""]
    if format_name != "prose":
        lines.append(template.format("Firm", "Booked", "Due", "Town", "Amount", "Units"))
    lines += [delimiter_row] if delimiter_row else []
    for _ in range(row_count):
        firm = "".join(generator.choice("bdklmrst") + generator.choice("aeiou") for _ in range(4)).title()
        booked = date(2026, 1, 1) + timedelta(generator.randrange(300))
        due = booked + timedelta(generator.randrange(10, 60))
        amount = f"{generator.randrange(100, 9000):,}"
        amount = f"({amount})" if generator.random() < 0.3 else amount
        town = generator.choice(["Oban", "Vigo", "Bari", "Graz"])
        cells = (
            f"{firm} Ltd",
            f"{booked:%d/%m/%Y}",
            f"{due:%d/%m/%Y}",
            town,
            amount,
            generator.randrange(1, 99),
        )
        lines.append(template.format(*cells))
    return "\n".join(lines) + "\n"


def read_entries(text, context=""):
    scale = 1000 if "in thousands" in text + context else 1
    rows = _CELLS.findall(text) or [
        (firm, booked, due, town, amount, units)
        for booked, firm, town, amount, units, due in _SENTENCE.findall(text)
    ]
    return [
        {
            "firm": firm,
            "booked": "-".join(reversed(booked.split("/"))),
            "due": "-".join(reversed(due.split("/"))),
            "town": town,
            "amount": int(amount.strip("()").replace(",", "")) * (-scale if "(" in amount else scale),
            "units": int(units),
        }
        for firm, booked, due, town, amount, units in rows
    ]


def create_responder(change_entries=lambda entries: entries):
    """Return a responder that reads each request without error, and then applies `change_entries`."""
    return lambda request: calls(
        (
            request.tool_names[0],
            {"items": change_entries(read_entries(request.text, str(request["messages"])))},
        )
    )


def _swap_day_and_month(entry, _):
    year, month, day = entry["booked"].split("-")
    return [entry | {"booked": f"{year}-{day}-{month}"}] if int(day) <= 12 else [entry]


# Each takes an entry and the next one, and returns what the model gives for the first.
ERRORS = {
    "omit_row": lambda entry, _: [],
    "omit_cell": lambda entry, _: [entry | {"units": None}],
    "duplicate": lambda entry, _: [entry, entry],
    "shift_row": lambda entry, following: [entry | {"units": following["units"]}],
    "swap_columns": lambda entry, _: [entry | {"booked": entry["due"], "due": entry["booked"]}],
    "sign": lambda entry, _: [entry | {"amount": -entry["amount"]}],
    "scale": lambda entry, _: [entry | {"amount": entry["amount"] // 1000}],
    "date_order": _swap_day_and_month,
    "invent": lambda entry, following: [entry, following | {"firm": "Acme Ltd", "units": entry["units"]}],
}


def inject_errors(entries, error_names):
    """Apply the error that `error_names` has for each entry's firm."""
    changed = []
    for entry, following in zip(entries, entries[1:] + entries[:1], strict=True):
        name = error_names.get(entry["firm"])
        changed += ERRORS[name](entry, following) if name else [entry]
    return changed
