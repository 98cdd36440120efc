"""A document's warnings reach the result."""

import json

from langchain_fnextract import Extractor, Job, extract
from langchain_fnextract.jobs import reader
from tests.documents.pdfs import build_pdf, draw_image, draw_text
from tests.server import fills

SCHEMA = {"title": "Person", "type": "object", "properties": {"name": {"type": "string"}}}
WARNINGS = {"": "Images on page 1 were not read. Check them for values."}
PDF = build_pdf(draw_text(50, 300, "Ada signed.") + draw_image(50, 400, 200) + " " * 5000)


def test_result_with_document_warning_is_complete(tmp_path, server, llm):
    (tmp_path / "a.pdf").write_bytes(PDF)
    server.script(fills({"name": "Ada"}))
    result = extract(tmp_path / "a.pdf", SCHEMA, model=llm)
    assert (result.warnings, result.complete) == (WARNINGS, True)


def test_resumed_job_keeps_warnings_of_cached_document(tmp_path, server, llm, monkeypatch):
    monkeypatch.setattr(reader, "_MIN_CACHED_SECONDS", 0)
    (tmp_path / "a.pdf").write_bytes(PDF)
    server.script(fills({"name": "Ada"}))
    output_path = tmp_path / "out.jsonl"
    for _ in range(2):
        Job(Extractor(SCHEMA, model=llm), [tmp_path / "a.pdf"], output=output_path).run()
        assert json.loads(output_path.read_text())["warnings"] == WARNINGS
        output_path.unlink()
        monkeypatch.setattr("langchain_fnextract.documents.formats.pdf.parse_pdf", None)
