"""Downloading and converting a model, against a loopback hub that serves a tiny random Llama."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from langchain_fnextract import ChatLocal, ModelError

pytestmark = pytest.mark.heavy

COMMIT_HASH = "0" * 40


def build_model_files(**config_overrides):
    """Return the files of a one-layer Llama with a SentencePiece vocabulary, by name."""
    import numpy as np
    from safetensors.numpy import save

    special_tokens = ["<unk>", "<s>", "</s>"]
    tokens = [*special_tokens, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "H", "i"]
    config = {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "max_position_embeddings": 512,
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_attention_heads": 2,
        "rms_norm_eps": 1e-5,
        "vocab_size": len(tokens),
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    tokenizer = {
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "vocab": {token: token_id for token_id, token in enumerate(tokens)},
        },
        "added_tokens": [
            {"id": token_id, "content": token, "special": True}
            for token_id, token in enumerate(special_tokens)
        ],
    }
    shapes = {"model.embed_tokens": (len(tokens), 64), "model.norm": (64,)}
    shapes |= {f"model.layers.0.{name}_layernorm": (64,) for name in ("input", "post_attention")}
    shapes |= {f"model.layers.0.self_attn.{name}_proj": (64, 64) for name in "qkvo"}
    shapes |= {f"model.layers.0.mlp.{name}_proj": (64, 64) for name in ("gate", "up", "down")}
    rng = np.random.default_rng(0)
    weights = {
        f"{name}.weight": rng.normal(0, 0.1, shape).astype("float16") for name, shape in shapes.items()
    }
    return {
        "config.json": json.dumps(config | config_overrides).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": save(weights),
    }


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_headers()

    def do_GET(self):
        self.server.downloads.append(self.path.rpartition("/")[2])
        self.wfile.write(self.send_headers())

    def send_headers(self):
        """Send the status and headers for the requested file or listing, and return its body."""
        files, name = self.server.files, self.path.rpartition("/")[2]
        body = files.get(name, b"")
        if "/tree/" in self.path:
            body = json.dumps(
                [{"type": "file", "path": path, "size": 1, "oid": COMMIT_HASH} for path in files]
            ).encode()
        self.send_response(200 if body else 404)
        self.send_header("X-Error-Code", "" if body else "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT_HASH)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(self.server.declared_sizes.get(name, len(body))))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("FNEXTRACT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    return tmp_path / "cache"


@pytest.fixture
def hub(cache_directory, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.files, server.declared_sizes, server.downloads = {}, {}, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def generate_greeting(model, **options):
    return ChatLocal(model=str(model), **options).invoke("Hi", grammar='start: "Hi"').text


def list_large_files(directory):
    return [path for path in directory.rglob("*") if path.is_file() and path.stat().st_size > 10_000]


async def test_grammar_allows_space_before_punctuation(cache_directory, tmp_path):
    """llama.cpp drops such a space for the grammar, if the tokenizer is like the default model's."""
    special_tokens = ["<unk>", "<s>", "</s>"]
    tokens = [*special_tokens, *map(chr, range(0x21, 0x7F)), "Ġ", "Ċ", "Ġ,", "Ġ.", "Ġ?"]
    tokens += [f"unused{index}" for index in range(262 - len(tokens))]
    files = build_model_files()
    tokenizer = json.loads(files["tokenizer.json"]) | {"pre_tokenizer": {"type": "ByteLevel"}}
    tokenizer["model"] = {
        "type": "BPE",
        "vocab": {token: token_id for token_id, token in enumerate(tokens)},
        "merges": ["Ġ ,", "Ġ .", "Ġ ?"],
    }
    (tmp_path / "model").mkdir()
    for name, content in (files | {"tokenizer.json": json.dumps(tokenizer).encode()}).items():
        (tmp_path / "model" / name).write_bytes(content)
    model = ChatLocal(model=str(tmp_path / "model"), max_tokens=30)

    assert model.invoke("Hi", grammar='start: "ASP .NET , C ?"').text == "ASP .NET , C ?"
    reply = await model.ainvoke("Hi", grammar='%llguidance {}\nstart: "Oui ?"')
    assert reply.text == "Oui ?"


def test_download_is_logged_and_leaves_only_converted_file(hub, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
    environment = dict(os.environ)
    hub.files = build_model_files()
    assert generate_greeting("tests/converted") == "Hi"
    assert "Downloading tests/converted (0.0 GB)" in capfd.readouterr().err
    assert [path.suffix for path in list_large_files(tmp_path)] == [".gguf"]
    assert os.environ == environment


def test_gguf_file_loads_from_path_and_from_hub(hub, cache_directory):
    hub.files = build_model_files()
    generate_greeting("tests/source", quantization=None)
    [path] = cache_directory.glob("*.gguf")
    hub.files = {"tiny.gguf": path.read_bytes()}
    assert generate_greeting(path) == generate_greeting("tests/files/tiny.gguf") == "Hi"


def test_directory_with_llama_3_rope_scaling_is_converted_and_preserved(cache_directory, tmp_path):
    rope_scaling = {
        "rope_type": "llama3",
        "factor": 8,
        "low_freq_factor": 1,
        "high_freq_factor": 4,
        "original_max_position_embeddings": 64,
    }
    directory = tmp_path / "model"
    directory.mkdir()
    for name, content in build_model_files(rope_scaling=rope_scaling).items():
        (directory / name).write_bytes(content)
    assert generate_greeting(directory) == "Hi"
    assert (directory / "model.safetensors").exists()


def test_unsupported_architecture_is_rejected_before_weights_download(hub):
    hub.files = build_model_files(model_type="qwen3")
    with pytest.raises(ModelError, match=r"'qwen3'.*Name a GGUF file"):
        generate_greeting("tests/other")
    assert "model.safetensors" not in hub.downloads


def test_model_larger_than_free_disk_space_is_not_downloaded(hub):
    hub.files, hub.declared_sizes = build_model_files(), {"model.safetensors": 10**15}
    with pytest.raises(ModelError, match=r"needs \d+\.\d GB.*FNEXTRACT_CACHE"):
        generate_greeting("tests/huge")
    assert "model.safetensors" not in hub.downloads


def test_failed_conversion_deletes_downloaded_weights(hub, tmp_path):
    hub.files = build_model_files() | {"model.safetensors": b"not weights" * 2000}
    with pytest.raises(ModelError, match="Can't convert"):
        generate_greeting("tests/corrupt")
    assert list_large_files(tmp_path) == []


def test_unknown_model_error_states_cause(hub, tmp_path):
    with pytest.raises(ModelError, match="Check its name"):
        generate_greeting("tests/absent")
    with pytest.raises(ModelError, match="no model at"):
        generate_greeting(tmp_path / "absent.gguf")


def test_corrupt_gguf_file_raises_model_error(tmp_path):
    path = tmp_path / "corrupt.gguf"
    path.write_bytes(b"GGUF")
    with pytest.raises(ModelError, match="can't load"):
        generate_greeting(path)
