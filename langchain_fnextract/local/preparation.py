"""The child process that downloads a model and converts it to a GGUF file.

Its arguments are the model, the quantization and the output path. Progress goes to standard error, and
an error message to standard output.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import RemoteEntryNotFoundError, RepositoryNotFoundError
from safetensors import SafetensorError

from ..errors import ModelError
from .conversion import convert_to_gguf, read_config
from .weights import BITS_PER_WEIGHT

_SOURCE_PATTERNS = ("*config.json", "tokenizer.json", "chat_template.jinja", "model*.safetensors")
_SOURCE_BITS_PER_WEIGHT = 16
_SIZE_MARGIN = 1.15  # embeddings keep more bits than the other tensors


def prepare_model(model: str, quantization: str | None, output_path: Path) -> None:
    """Create `output_path` atomically. An interrupted run keeps the files that it has downloaded."""
    download_directory = output_path.with_suffix(".download")
    local_directory = Path(model).expanduser()
    if local_directory.is_dir():
        _convert_atomically(model, local_directory, output_path, quantization)
    elif model.endswith(".gguf"):
        _download_gguf(model, download_directory, output_path)
        shutil.rmtree(download_directory, ignore_errors=True)
    else:
        source_directory = _download_safetensors(model, download_directory, quantization)
        try:
            _convert_atomically(model, source_directory, output_path, quantization)
        except (ModelError, OSError):
            shutil.rmtree(download_directory, ignore_errors=True)
            raise
        shutil.rmtree(download_directory, ignore_errors=True)


def _download_gguf(model: str, download_directory: Path, output_path: Path) -> None:
    owner, name, filename = model.split("/", 2)
    repository = f"{owner}/{name}"
    with _translate_hub_errors(model):
        file = huggingface_hub.hf_hub_download(repository, filename, dry_run=True)
        _announce_download(model, download_directory, file.file_size or 0, 0)
        path = huggingface_hub.hf_hub_download(repository, filename, local_dir=download_directory)
    Path(path).replace(output_path)


def _download_safetensors(model: str, download_directory: Path, quantization: str | None) -> Path:
    """Return a directory with the source files: the Hugging Face cache if it has them all."""
    if cached_directory := _find_cached_snapshot(model):
        return cached_directory
    with _translate_hub_errors(model):
        config_path = huggingface_hub.hf_hub_download(model, "config.json", local_dir=download_directory)
    with _translate_conversion_errors(model):
        read_config(Path(config_path))  # reject an unsupported architecture before the weights download
    with _translate_hub_errors(model):
        files = [
            huggingface_hub.hf_hub_download(model, filename, local_dir=download_directory, dry_run=True)
            for filename in huggingface_hub.list_repo_files(model)
            if "/" not in filename and any(fnmatch(filename, pattern) for pattern in _SOURCE_PATTERNS)
        ]
        source_size = sum(file.file_size or 0 for file in files)
        download_size = sum(file.file_size or 0 for file in files if file.will_download)
        gguf_size = _estimate_gguf_size(source_size, quantization)
        _announce_download(model, download_directory, download_size, gguf_size)
        for file in files:
            huggingface_hub.hf_hub_download(
                model, file.filename, revision=file.commit_hash, local_dir=download_directory
            )
    return download_directory


def _find_cached_snapshot(model: str) -> Path | None:
    config_path = huggingface_hub.try_to_load_from_cache(model, "config.json")
    if not isinstance(config_path, str):
        return None
    directory = Path(config_path).parent
    shards = [path.stem for path in directory.glob("model*.safetensors")]
    has_all_shards = shards == ["model"] or any(stem.endswith(f"-of-{len(shards):05}") for stem in shards)
    has_tokenizer = all((directory / name).exists() for name in ("tokenizer.json", "tokenizer_config.json"))
    return directory if has_all_shards and has_tokenizer else None


def _convert_atomically(
    model: str, source_directory: Path, output_path: Path, quantization: str | None
) -> None:
    source_size = sum(path.stat().st_size for path in source_directory.glob("model*.safetensors"))
    _require_disk_space(model, output_path.parent, _estimate_gguf_size(source_size, quantization))
    print(f"Converting {model} for llama.cpp, once.", file=sys.stderr)
    temporary_path = output_path.with_suffix(".tmp")
    try:
        with _translate_conversion_errors(model):
            convert_to_gguf(source_directory, temporary_path, quantization)
        temporary_path.replace(output_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _estimate_gguf_size(source_size: int, quantization: str | None) -> int:
    return int(source_size * BITS_PER_WEIGHT[quantization] / _SOURCE_BITS_PER_WEIGHT * _SIZE_MARGIN)


def _announce_download(model: str, download_directory: Path, download_size: int, gguf_size: int) -> None:
    _require_disk_space(model, download_directory.parent, download_size + gguf_size)
    print(f"Downloading {model} ({download_size / 1e9:.1f} GB), once.", file=sys.stderr)


def _require_disk_space(model: str, directory: Path, byte_count: int) -> None:
    free_bytes = shutil.disk_usage(directory).free
    if free_bytes < byte_count:
        raise ModelError(
            f"Preparing the model {model!r} needs {byte_count / 1e9:.1f} GB, but {directory} has "
            f"{free_bytes / 1e9:.1f} GB free. Free some space, or set FNEXTRACT_CACHE to another directory."
        )


@contextmanager
def _translate_hub_errors(model: str) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # the hub's client propagates the exceptions of several libraries
        remedy = "Check the connection, and run again."
        if isinstance(error, RepositoryNotFoundError | RemoteEntryNotFoundError):
            remedy = "Check its name, and set HF_TOKEN if it is private or gated."
        raise ModelError(f"Can't download the model {model!r}: {_summarize_error(error)} {remedy}") from error


@contextmanager
def _translate_conversion_errors(model: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, FileNotFoundError, SafetensorError) as error:
        cause = error if isinstance(error, ValueError) else _summarize_error(error)
        raise ModelError(
            f"Can't convert the model {model!r}: {cause}. "
            "Name a GGUF file instead, as a path or as 'owner/repo/file.gguf'."
        ) from error


def _summarize_error(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def main() -> int:
    model, quantization, output_path = sys.argv[1:]
    try:
        prepare_model(model, quantization or None, Path(output_path))
    except ModelError as error:
        print(error)
    except OSError as error:
        print(f"Can't prepare the model {model!r}: {error}. Check the free space and FNEXTRACT_CACHE.")
    except KeyboardInterrupt:
        pass  # the parent process got the same signal, and reports it
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
