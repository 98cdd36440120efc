"""Resolve a model name to a GGUF file, which is prepared once and then cached."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from ..errors import ModelError, import_extra

BITS_PER_WEIGHT = {"Q4_0": 4.5, "Q4_1": 5.0, "Q5_0": 5.5, "Q5_1": 6.0, "Q8_0": 8.5, None: 16.0}
"""The supported values of `quantization`."""

_HUB_TIMEOUT_VARIABLES = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
_MAX_HUB_TIMEOUT = 86_400


def resolve_gguf_path(model: str, quantization: str | None) -> Path:
    """Return the GGUF file for a path, a hub id or `owner/repo/file.gguf`, preparing it if necessary."""
    path = Path(model).expanduser()
    if path.is_file():
        return path.absolute()
    if not path.is_dir() and not _is_hub_name(model):
        raise ModelError(
            f"There is no model at {model!r}. Give a directory, a GGUF file or a hub id.", fatal=True
        )
    gguf_path = _get_cache_directory() / _build_cache_name(model, quantization)
    if gguf_path.exists():
        return gguf_path
    try:
        gguf_path.parent.mkdir(parents=True, exist_ok=True)
        with import_extra("filelock", "local").FileLock(gguf_path.with_suffix(".lock")):
            if not gguf_path.exists():
                _run_preparation(model, quantization, gguf_path)
    except OSError as error:
        raise ModelError(
            f"Can't write the model cache at {gguf_path.parent}: {error}. "
            "Set FNEXTRACT_CACHE to another directory.",
            fatal=True,
        ) from error
    return gguf_path


def _is_hub_name(model: str) -> bool:
    if model.startswith(("/", ".", "~")):
        return False
    return model.count("/") >= 2 if model.endswith(".gguf") else model.count("/") <= 1


def _get_cache_directory() -> Path:
    directory = os.environ.get("FNEXTRACT_CACHE")
    return Path(directory or import_extra("platformdirs", "local").user_cache_dir("langchain-fnextract"))


def _build_cache_name(model: str, quantization: str | None) -> str:
    """Return a file name that changes with the model's name and with the files of a local directory."""
    path = Path(model).expanduser()
    files = sorted(path.resolve().iterdir()) if path.is_dir() else []
    state = [model, *((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files)]
    digest = hashlib.sha256(repr(state).encode()).hexdigest()[:10]
    if model.endswith(".gguf"):
        return f"{path.stem}-{digest}.gguf"
    return f"{path.name}-{quantization or 'F16'}-{digest}.gguf"


def _run_preparation(model: str, quantization: str | None, gguf_path: Path) -> None:
    """Run `preparation` in a child process, which frees its memory on exit and has its own environment."""
    environment = dict(os.environ)
    for name in _HUB_TIMEOUT_VARIABLES:
        # The hub's HTTP client raises OverflowError on a timeout above 2**31 milliseconds.
        if environment.get(name, "").strip().isdecimal():
            environment[name] = str(min(int(environment[name]), _MAX_HUB_TIMEOUT))
    command = [sys.executable, "-P", "-m", f"{__package__}.preparation", model, quantization or "", gguf_path]
    process = subprocess.run(
        list(map(str, command)),
        env=environment | {"PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    )
    if process.returncode:
        default_message = (
            f"Can't prepare the model {model!r}: the process ended with status {process.returncode}. "
            "Check that 4 GB of memory is free, and that the 'local' extra is installed."
        )
        raise ModelError(process.stdout.strip() or default_message, fatal=True)
