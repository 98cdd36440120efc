import pytest

from langchain_fnextract import read_document
from langchain_fnextract.errors import import_extra


@pytest.fixture
def read_file(tmp_path):
    def save_and_read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_document(tmp_path / name, **options)

    return save_and_read


@pytest.fixture
def without_ocr(monkeypatch):
    monkeypatch.setattr(
        "langchain_fnextract.documents.formats.ocr.load_engine", lambda: import_extra("absent", "ocr")
    )
