"""Table mapping in jobs and in the command, for each file format."""

import csv
import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from langchain_fnextract import Extractor, Job, ModelError
from langchain_fnextract.cli import main
from tests.documents.pdfs import build_pdf, draw_grid, draw_table
from tests.extraction.shipments import (
    COLUMNS,
    Shipment,
    create_responder,
    create_rows,
    format_table,
    read_shipments,
)
from tests.providers.batch_server import BatchServer
from tests.providers.provider_server import fill_schema
from tests.server import error, fills

ROWS = create_rows(110)
CELL_ROWS = [COLUMNS, *(list(row.values()) for row in ROWS)]
EXPECTED = [Shipment(**shipment) for shipment in read_shipments(format_table(ROWS))]


def write_csv(path):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(CELL_ROWS)


def write_html(path):
    rows = "".join(f"<tr><td>{'</td><td>'.join(cells)}</td></tr>" for cells in CELL_ROWS)
    path.write_text(f"<h1>Shipments</h1><table>{rows}</table>")


def write_xlsx(path):
    workbook = pytest.importorskip("openpyxl").Workbook()
    for cells in CELL_ROWS:
        workbook.active.append(cells)
    workbook.save(path)


def write_docx(path):
    document = pytest.importorskip("docx").Document()
    table = document.add_table(0, len(COLUMNS))
    for cells in CELL_ROWS:
        for cell, text in zip(table.add_row().cells, cells, strict=True):
            cell.text = text
    document.save(path)


def write_pdf(path):
    """Write four pages, of which only the first has the header."""
    edges = [40, 140, 230, 320, 410, 490, 560]
    pages = []
    for start in range(0, len(CELL_ROWS), 30):
        rows = CELL_ROWS[start : start + 30]
        grid = draw_grid(edges, [89 + 14 * index for index in range(len(rows) + 1)])
        pages.append(grid + draw_table(rows, [edge + 3 for edge in edges[:-1]]))
    path.write_bytes(build_pdf(*pages))


@pytest.fixture
def arguments(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.respond = create_responder()
    write_csv(tmp_path / "a.csv")
    schema = f"{Shipment.__module__}:Shipment"
    return [
        "extract",
        "a.csv",
        "--schema",
        schema,
        "--many",
        "--model=openai:scripted",
        "--base-url",
        server.url,
    ]


@pytest.mark.heavy
@pytest.mark.parametrize("write_file", [write_csv, write_html, write_xlsx, write_docx, write_pdf])
def test_each_format_is_mapped(server, llm, tmp_path, write_file):
    server.respond = create_responder()
    write_file(path := tmp_path / f"a.{write_file.__name__.removeprefix('write_')}")
    result = Extractor(list[Shipment], llm, infer_table_mapping=True).invoke(path)
    assert result.data == EXPECTED and not result.warnings and result.usage.mapped_rows > 85


def test_a_job_resumes_between_two_samples(server, llm, tmp_path):
    write_csv(tmp_path / "a.csv")
    extractor = Extractor(list[Shipment], llm, infer_table_mapping=True)
    job = Job(extractor, tmp_path / "a.csv", output=tmp_path / "out.jsonl")
    server.respond = create_responder()
    server.script(server.respond, error(401))
    with pytest.raises(ModelError):
        job.run()
    [result] = job.results()
    assert result.data == EXPECTED and job.summary.reused == 1
    assert (job.summary.usage.mapped_rows, job.summary.usage.model_rows) == (
        result.usage.mapped_rows,
        110 - result.usage.mapped_rows,
    )


@pytest.mark.heavy
def test_a_batch_job_takes_a_round_for_each_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("langchain_fnextract.jobs.batches._INITIAL_POLL_SECONDS", 0.001)
    write_csv(tmp_path / "a.csv")
    with BatchServer("openai") as server:
        server.respond = lambda request: fill_schema(
            {"items": read_shipments(json.loads(request.json)["messages"][-1]["content"])}
        )(request)
        extractor = Extractor(list[Shipment], server.create_model(), infer_table_mapping=True)
        [result] = Job(extractor, tmp_path / "a.csv", output=tmp_path / "out.jsonl", batch=True).results()
    assert result.data == EXPECTED and result.usage.mapped_rows > 85
    assert len(server.batches) == server.billed_bodies.total() == 4


def test_the_command_suggests_the_option_and_reports_the_rows(arguments, tmp_path):
    assert "--infer-table-mapping" in CliRunner().invoke(main, [*arguments, "--dry-run"]).stderr
    assert "--infer-table-mapping" in CliRunner().invoke(main, arguments).stderr
    stderr = CliRunner().invoke(main, [*arguments, "--infer-table-mapping", "-o", "out.jsonl"]).stderr
    mapped_count = json.loads((tmp_path / "out.jsonl").read_text())["usage"]["mapped_rows"]
    assert f"Mapped {mapped_count} of 110 table rows" in stderr and "--infer-table-mapping" not in stderr


@pytest.mark.heavy
def test_the_command_says_why_a_table_was_not_mapped(arguments, server):
    respond, objection = server.respond, fills({"rule": "No banks.", "fits_every_row": False})
    server.respond = lambda request: (objection if "MappingReview" in request.tool_names else respond)(
        request
    )
    stderr = CliRunner().invoke(main, [*arguments, "--infer-table-mapping"]).stderr
    assert "A table was not mapped. The model says" in stderr


@pytest.mark.heavy
def test_another_process_chooses_the_same_samples(arguments, server, pytestconfig):
    program = [sys.executable, "-c", "from langchain_fnextract.cli import main; main()"]
    request_counts = []
    for hash_seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": str(pytestconfig.rootpath)}
        command = [*program, *arguments, "--infer-table-mapping", "-o", "out.jsonl"]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        request_counts.append(len(server.requests))
    assert request_counts[0] == request_counts[1] > 0
