"""A finished job on generated orders, and a client of its review."""

import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import date
from decimal import Decimal

import httpx
import uvicorn
from pydantic import BaseModel, Field

from langchain_fnextract import Extractor, Job, read_results
from langchain_fnextract.cli.serve import create_listener
from langchain_fnextract.review.app import create_app
from langchain_fnextract.review.session import ReviewSession
from tests.documents import pdfs
from tests.server import calls

TOKEN = "test-token"
TEXT = "🎉 Ann Lee ordered 12 at 19.90.\nBo Müller ordered 7 at 1,250.50.\nCy Diaz ordered 3 at 4.25.\n"
PDF_LINES = ["Di Roy ordered 5 at 8.75.", "Ed Fox ordered 44 at 2.15."]
_ORDER = re.compile(r"(\w+ \w+) ordered (\d+) at ([\d,]+\.\d+)")


class Order(BaseModel):
    name: str
    count: int = Field(ge=0)
    price: Decimal = Field(decimal_places=2)
    due: date | None = None


class OrdersJob:
    """`rewrite` changes the model's records. By default two counts are wrong."""

    def __init__(self, directory, server):
        self.directory, self.server, self.output = directory, server, directory / "out.jsonl"
        self.text_path, self.pdf_path = directory / "docs" / "a.txt", directory / "docs" / "b.pdf"
        self.text_path.parent.mkdir()
        self.text_path.write_text(TEXT, "utf-8")
        self.pdf_path.write_bytes(pdfs.build_pdf(*(pdfs.draw_text(60, 200, line, 14) for line in PDF_LINES)))
        self.inputs, self.schema, self.run_count = [directory / "docs"], list[Order], 0

    def run_job(self, rewrite=lambda records: records):
        def respond(request):
            records = [
                {
                    "name": name,
                    "count": {"7": 70, "44": 440}.get(count, int(count)),
                    "price": price.replace(",", ""),
                }
                for name, count, price in _ORDER.findall(request.text)
            ]
            return calls((request.tool_names[0], {"items": rewrite(records)}))

        self.server.respond = respond
        self.run_count += 1  # other instructions, so that the journal has no reply
        extractor = Extractor(
            self.schema, self.server.llm(), instructions=f"Run {self.run_count}.", max_repairs=0
        )
        Job(extractor, self.inputs, output=self.output).run()
        return self

    def read_result(self, index=0):
        return list(read_results(self.output))[index]

    def read_values(self, field, index=0):
        return [record[field] for record in self.read_result(index).data]


@contextmanager
def serve_review(output, **options):
    """Yield the URL of a review that runs in a thread."""
    with create_listener("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        app = create_app(ReviewSession(output, **options), TOKEN, port)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{port}/{TOKEN}/"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


@contextmanager
def start_review_command(*arguments):
    """Yield the URL that `fnextract review` prints, and kill it afterwards."""
    program = "from langchain_fnextract.cli import main; main()"
    command = [sys.executable, "-c", program, "review", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


class ReviewClient:
    """Sends the requests that the page sends."""

    def __init__(self, url):
        self.http = httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)

    def get_summary(self, index=0):
        return self.http.get("state").json()["documents"][index]

    def get_view(self, index=0):
        return self.http.get("document", params={"name": self.get_summary(index)["name"]}).json()

    def post_decision(self, action, pointer="", text=None, *, index=0, status=200, **details):
        view = self.get_view(index)
        marks = [mark for key, mark in view["marks"].items() if f"{pointer}/".startswith(f"{key}/")]
        request = {key: view["summary"][key] for key in ("name", "revision")}
        request |= {"action": action, "pointer": pointer, "previous": marks[-1]["id"] if marks else None}
        if text is not None:
            request["texts"] = text if isinstance(text, dict) else {"": text}
        response = self.http.post("decisions", json=request | details)
        assert response.status_code == status, response.text
        return response.json()

    def list_stale_items(self, index=0):
        return [item for item in self.get_summary(index)["items"] if item["kind"] == "stale"]
