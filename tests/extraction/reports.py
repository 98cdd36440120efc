"""Generated reports, and a model that reads them without error from its request alone."""

import random
import re

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import BaseModel

FILLER = "Nothing of note happened then. "


class Figure(BaseModel):
    item: str
    year: int
    amount: int
    section: str
    currency: str | None = None
    is_cancelled: bool


class Line(BaseModel):
    item: str
    count: int


class Shipment(BaseModel):
    code: str
    lines: list[Line]


class Invoice(BaseModel):
    number: str
    shipments: list[Shipment]
    total: int


class Visit(BaseModel):
    name: str
    town: str


class Report(BaseModel):
    figures: list[Figure]
    invoices: list[Invoice]
    visits: list[Visit]


def generate_report(seed):
    """Return a text with sections of tables, invoices and prose."""
    generator, ids = random.Random(seed), iter(range(3000, 9000))
    writers = [_write_table, _write_invoices, _write_prose, generator.choice([_write_table, _write_invoices])]
    generator.shuffle(writers)
    sections = [f"## Region{next(ids)}\n\n{write(generator, ids)}\n" for write in writers]
    return "# Report\n\n" + "".join(sections) + "[^1]: Cancelled.\n[^2]: Audited.\n"


def _write_table(generator, ids):
    text = (
        generator.choice(["", "Amounts in EUR\n\n", "(in CHF)\n"]) + "| Item | 2025 | 2024 |\n|---|---|---|\n"
    )
    for index in range(generator.randint(1, 20)):
        if index and generator.random() < 0.1:
            text += generator.choice(["| Item | 2023 | 2022 |\n", "| Item | 2021 | 2020 |\n"])
        mark = generator.choice(["", "", "", "[^1]", "[^2]"])
        text += f"| Part{next(ids)}{mark} | {generator.randint(1, 30)} | {generator.randint(31, 60)} |\n"
    return text


def _write_invoices(generator, ids):
    text = ""
    for _ in range(generator.randint(1, 3)):
        text += f"Invoice INV-{next(ids)}\n"
        for _ in range(generator.randint(1, 2)):
            text += f"Shipment S{next(ids)}\n"
            for _ in range(generator.choice([1, 4, 15])):
                text += f"- {generator.randint(1, 9)} x {generator.choice(['bolt', 'nut'])}{next(ids)}\n"
        text += f"Total: {next(ids)}\n\n"
    return text


def _write_prose(generator, ids):
    sentences = [
        f"Name{next(ids)} went to {generator.choice(['Oban', 'Vigo'])}. {FILLER * generator.randint(0, 3)}"
        for _ in range(generator.randint(1, 10))
    ]
    return "".join(sentences) + "\n"


def read_report(context, text):
    """Return the records in `text`. Lines and totals whose invoice is not shown are omitted."""
    report = {"figures": [], "invoices": [], "visits": []}
    section = currency = years = invoice = shipment = None
    has_footnote = "[^1]: Cancelled" in context + text
    lines = [(False, line) for line in context.splitlines()] + [(True, line) for line in text.splitlines()]
    for is_text, line in lines:
        if line.startswith("## "):
            section, currency, invoice = line[3:], None, None
        elif match := re.search(r"in (EUR|CHF)", line):
            currency = match[1]
        elif match := re.match(r"\| Item \| (\d+) \| (\d+)", line):
            years = match.groups()
        elif line.startswith("Invoice "):
            invoice, shipment = {"number": line[8:], "shipments": []}, None
        elif line.startswith("Shipment "):
            shipment = {"code": line[9:], "lines": []}
        if not is_text:
            continue
        if match := re.match(r"\| (Part\d+)(\S*) \| (\d+) \| (\d+)", line):
            common = {"item": match[1], "section": section, "currency": currency}
            common["is_cancelled"] = has_footnote and match[2] == "[^1]"
            for year, amount in zip(years, match.groups()[2:], strict=True):
                report["figures"].append({**common, "year": int(year), "amount": int(amount)})
        for name, town in re.findall(r"(Name\d+) went to (\w+)", line):
            report["visits"].append({"name": name, "town": town})
        if invoice and line.startswith(("Invoice ", "Shipment ", "- ", "Total: ")):
            _add_invoice_line(report["invoices"], invoice, shipment, line)
    return report


def _add_invoice_line(invoices, invoice, shipment, line):
    if invoice not in invoices:
        invoices.append(invoice)
    if line.startswith("Total: "):
        invoice["total"] = int(line[7:])
    elif shipment:
        if shipment not in invoice["shipments"]:
            invoice["shipments"].append(shipment)
        if match := re.match(r"- (\d) x (\w+)", line):
            shipment["lines"].append({"item": match[2], "count": int(match[1])})


class ReportReader(BaseChatModel):
    """Replies with `read_report`, in process, since a property test sends hundreds of requests."""

    @property
    def _llm_type(self):
        return "report-reader"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        *context, text = [message.text for message in messages if isinstance(message, HumanMessage)]
        call = {"name": "Report", "args": read_report("\n".join(context), text), "id": "call_0"}
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=[call]))])
