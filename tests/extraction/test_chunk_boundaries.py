import random
import re

import pytest
from pydantic import BaseModel, create_model, model_validator

from langchain_fnextract import Extractor, extract
from tests.extraction.reports import FILLER, Line, Report, ReportReader, generate_report, read_report
from tests.extraction.test_context import get_context
from tests.server import error, fills


@pytest.mark.parametrize("seed", range(10))
def test_every_chunk_size_gives_the_same_records_without_warnings(seed):
    text = generate_report(seed)
    expected = Report.model_validate(read_report("", text))
    for chunk_size in (*random.Random(seed).sample(range(60, 900), 2), len(text)):
        result = extract(text, Report, model=ReportReader(), chunk_size=chunk_size)
        assert result.data == expected, chunk_size
        assert not result.warnings and not result.problems, chunk_size


class Invoice(BaseModel):
    number: str
    lines: list[Line]
    total: int

    @model_validator(mode="after")
    def check_total(self):
        assert sum(line.count for line in self.lines) == self.total
        return self


def build_invoices(introduction=""):
    invoices = []
    for index, line_count in enumerate([8, 60, 7]):
        lines = [Line(item=f"part{index}x{number}", count=number % 9 + 1) for number in range(line_count)]
        invoices.append(Invoice(number=f"INV-{index}", lines=lines, total=sum(line.count for line in lines)))
    text = "".join(
        f"Invoice {invoice.number}\n{introduction}"
        + "".join(f"{line.count} of {line.item}\n" for line in invoice.lines)
        + f"Total: {invoice.total}\n\n"
        for invoice in invoices
    )
    return text, invoices


def read_invoices(request, *, uses_context=True):
    numbers = re.findall(r"INV-\d", get_context(request))
    invoices = [{"number": numbers[-1] if numbers and uses_context else None, "lines": []}]
    for line in request.text.splitlines():
        if line.startswith("Invoice "):
            invoices.append({"number": line[8:], "lines": []})
        elif line.startswith("Total: "):
            invoices[-1]["total"] = int(line[7:])
        elif match := re.match(r"(\d) of (\w+)", line):
            invoices[-1]["lines"].append({"item": match[2], "count": int(match[1])})
    first = invoices[0]
    if not (first["lines"] or "total" in first) or (uses_context and not first["number"]):
        del invoices[0]
    items = [{key: value for key, value in invoice.items() if value is not None} for invoice in invoices]
    return fills({"items": items})(request)


@pytest.mark.parametrize("uses_context", [True, False])
@pytest.mark.parametrize("introduction", ["", f"{FILLER * 12}\n"], ids=["caption", "distant number"])
def test_an_invoice_over_several_chunks_is_one_record(server, llm, uses_context, introduction):
    server.respond = lambda request: read_invoices(request, uses_context=uses_context)
    text, invoices = build_invoices(introduction)
    extractor = Extractor(list[Invoice], llm, chunk_size=450)
    result = extractor.invoke(text)
    assert result.data == invoices and not result.warnings
    assert introduction or result.usage.requests == len(extractor.build_initial_requests(text))
    assert list(extractor.iter_records(text)) == invoices


def test_a_number_that_is_also_a_count_does_not_split_its_invoice(server, llm):
    server.respond = lambda request: read_invoices(request, uses_context=False)
    text = "Invoice 1\n2 of Tea\n2 of Jam\nTotal: 4\n\nInvoice 2\n2 of Rye\n2 of Oat\nTotal: 4\n"
    for chunk_size in range(30, 90, 10):
        result = extract(text, list[Invoice], model=llm, chunk_size=chunk_size)
        assert result.evidence["/1/number"].start > text.index("Invoice 2")
        assert [(invoice.number, len(invoice.lines)) for invoice in result.data] == [("1", 2), ("2", 2)]


async def test_a_failed_second_request_for_a_chunk_is_reported(server, llm):
    def respond(request):
        return (
            error(400)
            if "INV-1" in get_context(request) and "part1x40" in request.text
            else read_invoices(request)
        )

    server.respond = respond
    text, _ = build_invoices(f"{FILLER * 12}\n")
    result = await Extractor(list[Invoice], llm, chunk_size=450, on_error="collect").ainvoke(text)
    offset = text.index("part1x40")
    assert any(item.kind == "failed_chunk" and item.start <= offset < item.end for item in result.problems)


@pytest.mark.parametrize("is_required", [True, False])
def test_distant_fields_of_one_record_are_joined(server, llm, is_required):
    default = ... if is_required else None
    schema = create_model("Product", name=(str, default), price=(int, default))

    def respond(request):
        products = [{}]
        for label, value in re.findall(r"(Product|Price): (\w+)", request.text):
            if label == "Product":
                products.append({"name": value})
            else:
                products[-1]["price"] = int(value)
        return fills({"items": list(filter(None, products))})(request)

    server.respond = respond
    text = f"Product: Kiln\n{FILLER * 30}\nPrice: 900\nProduct: Loom\nPrice: 40\n"
    result = extract(text, list[schema], model=llm, chunk_size=300)
    assert result.json_data == [{"name": "Kiln", "price": 900}, {"name": "Loom", "price": 40}]
    assert not result.warnings


def test_a_plain_heading_that_the_context_lacks_is_sent_again(server, llm):
    class Crop(BaseModel):
        name: str
        farm: str | None

    def respond(request):
        farm = re.search("Hillside", get_context(request) + request.text)
        crops = [{"name": name, "farm": farm and farm[0]} for name in re.findall(r"Crop\d+", request.text)]
        return fills({"items": crops})(request)

    server.respond = respond
    text = f"All of these grow at Hillside.\n{FILLER * 3}\nCrops\n" + "".join(f"Crop{n}\n" for n in range(99))
    result = extract(f"{FILLER * 2}{text}", list[Crop], model=llm, chunk_size=300)
    assert result.data == [Crop(name=f"Crop{index}", farm="Hillside") for index in range(99)]


@pytest.mark.parametrize(
    "wrong_count", [lambda count: count + 1, lambda count: 7777], ids=["next", "invented"]
)
def test_a_row_that_is_read_two_ways_is_one_record(server, llm, wrong_count):
    def respond(request):
        matches = re.findall(r"\| (part\d+) \| (\d+)", request.text)
        lines = [{"item": item, "count": int(count)} for item, count in matches]
        if lines[0]["item"] != "part0":
            lines[0]["count"] = wrong_count(lines[0]["count"])
        return fills({"items": lines})(request)

    server.respond = respond
    text = "| Item | Count |\n|---|---|\n" + "".join(f"| part{n} | {n + 100} |\n" for n in range(60))
    result = extract(text, list[Line], model=llm, chunk_size=300)
    assert result.data == [Line(item=f"part{index}", count=index + 100) for index in range(60)]
    assert result.warnings and all(pointer.endswith("/count") for pointer in result.warnings)
