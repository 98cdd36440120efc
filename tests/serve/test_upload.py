import io
from pathlib import Path

import docx

from tests.extraction.shapes import census

ENCRYPTED_PDF = Path(__file__).parents[1] / "documents" / "locked.pdf"


def build_docx(text):
    document, file = docx.Document(), io.BytesIO()
    document.add_paragraph(text)
    document.save(file)
    return file.getvalue()


def test_upload_is_parsed_by_content_and_named_without_directories(serve_runnables, extractor):
    client, text = serve_runnables({"people": extractor}), census(3)[0]
    local_result = extractor.invoke(text).to_json()
    for name, content in [("../a/list.txt", text.encode("utf-16")), ("list.docx", build_docx(text))]:
        output = client.post("/people/upload", files={"file": (name, content)}).json()["output"]
        assert output == {**local_result, "source": name.rpartition("/")[2]}


def test_encrypted_pdf_requires_its_password(serve_runnables, extractor):
    client, files = (
        serve_runnables({"people": extractor}),
        {"file": ("locked.pdf", ENCRYPTED_PDF.read_bytes())},
    )
    response = client.post("/people/upload", files=files)
    assert response.status_code == 422 and "password" in response.json()["detail"]
    response = client.post("/people/upload", files=files, data={"password": "sesame"})
    assert response.json()["output"]["complete"]


def test_invalid_upload_is_rejected_with_the_cause(serve_runnables, extractor, server):
    client = serve_runnables({"people": extractor}, max_request_bytes=50_000)
    for request, status, expected_message in [
        ({"json": {"file": "report.pdf"}}, 422, "curl -F"),
        ({"data": {"file": "report.pdf"}}, 422, "curl -F"),
        ({"files": {"file": ("a.pdf", b"%PDF-1.7 and no more")}}, 422, "a.pdf"),
        ({"files": {"file": ("a.txt", b"")}}, 422, "empty"),
        ({"files": [("file", ("a.txt", b"A")), ("file", ("b.txt", b"B"))]}, 422, "2 files"),
        ({"files": [("file", ("a.txt", b"A")), ("more", ("b.txt", b"B"))]}, 422, "2 files"),
        ({"files": {"file": ("a.txt", b"x" * 50_001)}}, 413, "50,000 bytes"),
        ({"files": {"file": ("a.docx", build_docx("word " * 11_000))}}, 413, "50,000 characters"),
    ]:
        response = client.post("/people/upload", **request)
        assert response.status_code == status and expected_message in response.json()["detail"], (
            expected_message
        )
    assert not server.requests
