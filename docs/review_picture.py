"""Make docs/review.png from an invented invoice and a scripted model: `python -m docs.review_picture`."""

import tempfile
from contextlib import chdir
from datetime import date
from decimal import Decimal
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from pydantic import BaseModel

from langchain_fnextract import Extractor, Job
from tests.chromium import launch_chromium
from tests.review.jobs import serve_review
from tests.server import ScriptedServer, calls

PICTURE_PATH = Path(__file__).resolve().with_name("review.png")
WIDTH, HEIGHT = 460, 600  # points
NAVY, GREY = "#16324f", "#66707c"
CUSTOMERS = {"2041": "Petra Lindqvist", "2042": "Tomas Okafor", "2043": "Ines Moreau"}
LINES = [
    ("Oak stair tread", 12, "84.50"),
    ("Brass hinge", 14, "6.20"),
    ("Sash window, restored", 2, "1250.00"),
    ("Pine skirting board", 9, "18.00"),
    ("Cedar shelf", 3, "45.00"),
    ("Door closer", 4, "32.75"),
]
TOTAL = sum(quantity * Decimal(price) for _, quantity, price in LINES)


class Line(BaseModel):
    item: str
    quantity: int
    unit_price: Decimal


class Invoice(BaseModel):
    number: str
    issued: date
    customer: str
    total: Decimal
    lines: list[Line]


def write_invoice(path, number):
    figure = Figure((WIDTH / 72, HEIGHT / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(HEIGHT, 0))
    axes.axis("off")

    def draw_text(x, y, text, size=10.5, **style):
        axes.text(x, y, text, size=size, parse_math=False, **style)

    axes.add_patch(Rectangle((0, 0), WIDTH, 84, color=NAVY))
    draw_text(32, 42, "Harbour & Hill Joinery", 19, color="white", weight="bold")
    draw_text(32, 62, "Quay Road, Oban", color="#c5d5e6")
    draw_text(32, 126, f"Invoice INV-{number}", 15, weight="bold", color=NAVY)
    draw_text(32, 148, "Issued 9 March 2026")
    draw_text(32, 166, f"Billed to {CUSTOMERS[number]}")
    rows = [
        (item, str(count), f"{Decimal(price):,}", f"{count * Decimal(price):,}")
        for item, count, price in LINES
    ]
    for index, row in enumerate([("Item", "Qty", "Unit price", "Amount"), *rows]):
        y, style = 214 + 28 * index, {} if index else {"weight": "bold", "color": NAVY}
        for x, text in zip((32, 250, 340, 428), row, strict=True):
            draw_text(x, y, text, ha="left" if x == 32 else "right", **style)
        axes.plot((32, 428), (y + 10, y + 10), color="#d5dae0" if index else NAVY, linewidth=0.7)
    draw_text(428, 426, f"Total due £{TOTAL:,}", 13, ha="right", weight="bold", color=NAVY)
    draw_text(32, 490, "Payment is due within thirty days. Thank you for your custom.", 9.5, color=GREY)
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(path)


def build_reply(request):
    """Return the invoice's values, with some mistakes for the queue."""
    number = next(number for number in CUSTOMERS if number in request.text)
    lines = [{"item": item, "quantity": count, "unit_price": price} for item, count, price in LINES]
    invoice = {"number": f"INV-{number}", "issued": "2026-03-09", "customer": CUSTOMERS[number]}
    invoice |= {"total": str(TOTAL), "lines": lines}
    if number == "2041":
        lines[2]["unit_price"] = "1520.00"
    elif number == "2042":
        invoice["issued"] = "2026-09-03"
        del lines[3]
    else:
        invoice["total"] = "4209.80"
    return calls((request.tool_names[0], invoice))


def make_picture():
    Path("invoices").mkdir()
    for number in CUSTOMERS:
        write_invoice(f"invoices/invoice-{number}.pdf", number)
    with ScriptedServer(build_reply) as server:
        Job(Extractor(Invoice, server.llm()), Path("invoices"), output="invoices.jsonl").run()
    with serve_review(Path("invoices.jsonl")) as url, launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 720}, device_scale_factor=1.25)
        page.goto(url)
        page.wait_for_selector(".sheet:not(.loading) .band")
        page.screenshot(path=PICTURE_PATH)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        make_picture()
