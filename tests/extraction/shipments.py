"""Generated tables of shipments, and a scripted model that reads only its request."""

import random
import re
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from tests.server import calls

COLUMNS = ["Firm", "Sent", "Arrived", "Status", "Amount", "Note"]
STATES = {"Delivered": "done", "In transit": "open", "Lost": "lost"}


class Shipment(BaseModel):
    firm: str
    sent: date
    arrived: date
    state: Literal["done", "open", "lost"]
    is_done: bool
    amount: Decimal | None
    note: str | None = None
    region: str | None = None


def create_rows(row_count, seed=0, *, is_german=False):
    """Return the cells of regular rows by column. German rows have a decimal comma and the day first."""
    generator = random.Random(seed)
    date_format = "%d/%m/%Y" if is_german else "%m/%d/%Y"
    rows = []
    for _ in range(row_count):
        firm = "".join(generator.choice("bdklmrst") + generator.choice("aeiou") for _ in range(4)).title()
        sent = date(2026, 1, 1) + timedelta(generator.randrange(300))
        amount = f"{generator.randrange(100, 400_000) / 100:,.2f}"
        cells = [
            f"{firm} Ltd",
            f"{sent:{date_format}}",
            f"{sent + timedelta(generator.randrange(1, 30)):{date_format}}",
            generator.choice(["Delivered", "In transit"]),
            amount.translate(str.maketrans(",.", ".,")) if is_german else amount,
            "",
        ]
        rows.append(dict(zip(COLUMNS, cells, strict=True)))
    return rows


def format_header(columns=COLUMNS):
    return f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|"


def format_table(rows, columns=COLUMNS):
    """Return a Markdown table. A row that is a string is a line of its own."""
    lines = [
        row if isinstance(row, str) else f"| {' | '.join(row.get(name, '') for name in columns)} |"
        for row in rows
    ]
    return "\n".join([format_header(columns), *lines]) + "\n"


def read_shipments(text, context="", *, is_german=False):
    """Read the rows of `text`, with the region, unit and header that are in force."""
    shipments, columns, region, scale = [], COLUMNS, None, 1
    for index, line in enumerate(f"{context}\n{text}".split("\n")):
        is_in_text = index > context.count("\n")
        cells = [cell.strip() for cell in line.strip().strip("|").split("|")]
        row = dict(zip(columns, cells, strict=False))
        if match := re.search(r"Region (\w+)", line):
            region = match[1]
        elif match := re.search(r"Amounts in (\w+)", line):
            scale = 1000 if match[1] == "thousands" else 1
        elif "Firm" in cells:
            columns = cells
        elif is_in_text and len(cells) == len(columns) and row["Status"] in STATES:
            row["Firm"] = row["Firm"] or (shipments[-1]["firm"] if shipments else "")
            shipments.append(_read_row(row, scale, is_german) | {"region": region})
        elif is_in_text and shipments and row.get("Firm") == "and Sons":
            shipments[-1]["firm"] += " and Sons"
    return shipments


def _read_row(row, scale, is_german):
    def read_date(cell):
        first, second, year = cell.split("/")
        return f"{year}-{second}-{first}" if is_german else f"{year}-{first}-{second}"

    numeral = re.sub(r"[^\d,]" if is_german else r"[^\d.]", "", row["Amount"]).replace(",", ".")
    scale *= 1000 if row["Amount"].endswith("k") else -1 if "(" in row["Amount"] else 1
    return {
        "firm": row["Firm"].rstrip("*"),
        "sent": read_date(row["Sent"]),
        "arrived": read_date(row["Arrived"]),
        "state": STATES[row["Status"]],
        "is_done": row["Status"] == "Delivered",
        "amount": str(Decimal(numeral) * scale) if numeral else None,
        "note": row["Note"] or None,
    }


def create_responder(build_value=lambda shipments: {"items": shipments}, **options):
    """Return a responder that replies with `build_value` of the shipments in the request."""

    def respond(request):
        [name] = request.tool_names
        if name == "ExcludedLines":
            return calls((name, {"rule": "The schema.", "line_numbers": list(range(1, 200))}))
        if name == "MappingReview":
            return calls((name, {"rule": "none", "fits_every_row": True}))
        *context, _ = [message["content"] for message in request["messages"] if message["role"] == "user"]
        return calls((name, build_value(read_shipments(request.text, "\n".join(context), **options))))

    return respond


def _change_cell(column, template):
    return lambda row: [row | {column: template.format(row[column])}]


# Each takes a row, and returns the rows and lines that replace it.
IRREGULARITIES = {
    "negative amount": _change_cell("Amount", "({})"),
    "amount with a suffix": _change_cell("Amount", "{}k"),
    "placeholder": _change_cell("Amount", "n/a"),
    "blank amount": _change_cell("Amount", ""),
    "blank firm to fill down": _change_cell("Firm", ""),
    "footnote mark": _change_cell("Firm", "{}**"),
    "rare label": _change_cell("Status", "Lost"),
    "rare row to skip": _change_cell("Status", "Void"),
    "note": lambda row: [row | {"Note": f"Ask for {row['Firm'][:4]}"}],
    "duplicate": lambda row: [row, row],
    "wrapped cell": lambda row: [row, {"Firm": "and Sons"}],
    "subtotal": lambda row: [row, row | {"Firm": "Subtotal", "Status": "All"}],
    "group row": lambda row: [{"Firm": f"Region {row['Firm'][:6]}"}, row],
    "page break": lambda row: [row, "\f"],
    "page footer": lambda row: [row, "\nPrinted by the depot\n\f", format_header()],
    "repeated header": lambda row: [row, format_header().splitlines()[0]],
    "heading": lambda row: [row, f"\n## Region {row['Firm'][:6]}\n", format_header()],
}


def insert_irregularities(rows, names_by_index):
    return [
        new_row
        for index, row in enumerate(rows)
        for new_row in (IRREGULARITIES[names_by_index[index]](row) if index in names_by_index else [row])
    ]
