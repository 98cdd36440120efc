"""What a review needs besides a job's output: its schema, and its sources as they are now."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from ..errors import DocumentError
from ..results.decisions import Row
from ..schema import Schema
from .decision_log import get_file_signature
from .files import compute_digest
from .reader import compute_text_digest
from .sources import JSON_LINES_SUFFIXES, JobInput, expand_json_lines


def describe_schema(schema: Schema) -> dict[str, Any]:
    """Return the JSON Schema of an output's data, and the keys whose values the output conceals."""
    serializer = schema.serializer
    return {
        "json_schema": schema.output_json_schema,
        "excluded_keys": sorted(serializer.excluded_keys) if serializer else [],
        "masked_keys": sorted(serializer.masked_keys) if serializer else [],
    }


def resolve_uri(uri: str, output_directory: Path) -> Path:
    """Return the path for an origin's `uri`. `output_directory` must be resolved."""
    return Path(os.path.normpath(output_directory / os.fsdecode(unquote_to_bytes(uri))))


class Source(NamedTuple):
    """`digest` identifies the present content. With an `error`, `path` must not be displayed."""

    digest: str | None
    path: Path | None = None
    text: str | None = None
    error: str | None = None


class _FileContent(NamedTuple):
    signature: tuple[int, int, int]
    digest: str
    texts_by_digest: dict[str, str]


class SourceFinder:
    """Compares the files that the rows of `output` name with the digests that the job recorded."""

    def __init__(self, output: Path) -> None:
        self._directory = output.absolute().parent.resolve()
        self._contents: dict[Path, _FileContent] = {}

    def find_source(self, row: Row) -> Source:
        name, origin = row.get("source") or "", row.get("origin")
        if origin is None:  # an output of an earlier release
            paths = [path for path in (Path(name), self._directory / name) if get_file_signature(path)]
            return Source(None, paths[0]) if paths else Source(None, error=f"The source {name} is missing.")
        digest = origin["sha256"]
        if "uri" not in origin:
            return Source(digest)
        source = self._compare_file(resolve_uri(origin["uri"], self._directory), digest)
        if source.error:  # the output may have been moved away from its sources
            moved_source = self._compare_file(Path(name), digest)
            return source if moved_source.error else moved_source
        return source

    def _compare_file(self, path: Path, digest: str) -> Source:
        content = self._read_content(path)
        if content is None:
            return Source(digest, error=f"The source {path} is missing or unreadable. Restore it.")
        if digest in content.texts_by_digest:
            return Source(digest, text=content.texts_by_digest[digest])
        if digest == content.digest:
            return Source(digest, path)
        return Source(content.digest, error=f"The source {path} has changed. Run the job again.")

    def _read_content(self, path: Path) -> _FileContent | None:
        signature, content = get_file_signature(path), self._contents.get(path)
        if signature is None:
            return None
        if content and content.signature == signature:
            return content
        with suppress(OSError, DocumentError):
            job_input = JobInput(str(path), path, path.suffix.lower() in JSON_LINES_SUFFIXES)
            texts = [item.content for item in expand_json_lines(job_input) if isinstance(item.content, str)]
            texts_by_digest = {compute_text_digest(text): text for text in texts}
            content = self._contents[path] = _FileContent(signature, compute_digest(path), texts_by_digest)
            return content
        return None
