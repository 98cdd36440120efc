import sys

import pytest

from langchain_fnextract import ChatLocal, MissingExtraError, ModelError
from langchain_fnextract.models import resolve_model


def test_a_key_alone_never_chooses_a_hosted_model(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
    assert resolve_model() == ChatLocal()
    monkeypatch.setenv("FNEXTRACT_MODEL", "openai:llama3:8b")
    assert resolve_model().model_name == "llama3:8b"
    assert resolve_model("local:some/model").model == "some/model"


def test_a_custom_base_url_needs_no_key(server):
    assert resolve_model("openai:any", base_url=server.url).openai_api_base == server.url


@pytest.mark.parametrize(
    ("model", "base_url", "expected_message"),
    [
        ("gpt-5", None, "Unknown model 'gpt-5'"),
        ("nobody:model", None, "nobody"),
        ("openai:any", None, "Set OPENAI_API_KEY"),
        ("openai:any", "localhost:11434", "must start with http"),
        (None, "http://127.0.0.1/v1", "Name the server's model too"),
        (7, None, "not a LangChain model"),
    ],
)
def test_an_invalid_model_name_gives_the_remedy(model, base_url, expected_message):
    with pytest.raises(ModelError, match=expected_message):
        resolve_model(model, base_url=base_url)


@pytest.mark.heavy
def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(MissingExtraError, match=r"pip install 'langchain-fnextract\[local\]'"):
        ChatLocal(model="tests/never-loaded").invoke("Hi")
