"""The decisions file beside a job's output: a line of JSON for each decision, only ever appended to."""

import json
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import DocumentError
from ..results.decisions import Decision, Row
from ..results.serialized import format_json
from ..schema.scalars import parse_json_float
from .files import get_decisions_path, get_lock_path, translate_write_errors

VERSION = 1
# A text without an id is named by its number among the inputs, or by its line of JSON Lines.
_POSITIONAL_NAME = re.compile(r"[:#]\d+$")
_TARGET_KEYS = {"sha256", "data_sha256", "pointer", "anchors", "original"}
_KEYS_BY_ACTION = {
    "accept": _TARGET_KEYS,
    "edit": {*_TARGET_KEYS, "value"},
    "add": {*_TARGET_KEYS, "value", "position", "sequence"},
    "delete": _TARGET_KEYS,
    "dismiss": {"sha256", "original"},
    "check": {"sha256", "data_sha256"},
    "revert": set(),
    "undo": set(),
}


def get_file_signature(path: Path) -> tuple[int, int, int] | None:
    """Return what changes whenever the regular file `path` does, or None if there is no such file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_ino, status.st_mtime_ns, status.st_size) if stat.S_ISREG(status.st_mode) else None


def name_document(row: Row, name_counts: Counter[str]) -> str:
    """Return the row's source, numbered if it is absent or an earlier row had it too."""
    name = row.get("source") or "Text"
    name_counts[name] += 1
    return name if name_counts[name] == 1 else f"{name} #{name_counts[name]}"


class DecisionLog:
    """The decisions about the file `output`. Several processes may append to it."""

    def __init__(self, output: Path) -> None:
        self._output = output
        self.path = get_decisions_path(output)
        self.entries: dict[str, Decision] = {}
        self._active_by_name: defaultdict[str | None, list[Decision]] | None = None
        self.set_documents({})
        self._signature: tuple[int, int, int] | None = None
        self._valid_length = 0
        self.reload_if_changed()

    def reload_if_changed(self) -> None:
        signature = get_file_signature(self.path)
        if signature == self._signature:
            return
        try:
            data = self.path.read_bytes() if signature else b""
        except OSError as error:
            raise DocumentError(
                f"Can't read {self.path}: {error.strerror}. Check its permissions."
            ) from error
        entries, self._valid_length = self._parse_lines(data)
        self.entries.clear()
        self._active_by_name = None
        for entry in entries:
            self._index_entry(entry)
        self._signature = signature

    def set_documents(self, origins: dict[str, dict[str, str] | None]) -> None:
        """Record the `origin` of each document of the output, by name."""
        self._digests: dict[str, str | None] = {}
        self._names_by_origin: dict[str | None, list[str]] = {}  # by URI, and by digest
        for name, origin in origins.items():
            self._digests[name] = (origin or {}).get("sha256")
            for key in (origin or {}).values():
                self._names_by_origin.setdefault(key, []).append(name)
        self._active_by_name = None

    def find_document(self, decision: Decision) -> str | None:
        """Return the present name of the decision's document, which a rerun may have named differently."""
        old_name, digest = decision["source"], decision.get("sha256")
        names: list[str] = [old_name] if old_name in self._digests else []
        names += self._names_by_origin.get(decision.get("uri"), ())
        if unchanged_names := [name for name in names if self._digests[name] == digest]:
            return unchanged_names[0]
        new_names = self._names_by_origin.get(digest, [])
        if len(new_names) == 1 and (not names or _POSITIONAL_NAME.search(old_name)):
            return new_names[0]
        return names[0] if names else None

    def list_active(self, name: str | None) -> list[Decision]:
        """Return the decisions in force for a document or, for None, those whose document is gone."""
        if self._active_by_name is None:
            self._active_by_name = defaultdict(list)
            for entry in select_unsuperseded(list(self.entries.values())):
                if entry["action"] != "revert":
                    self._active_by_name[self.find_document(entry)].append(entry)
        return self._active_by_name[name]

    @contextmanager
    def lock_file(self) -> Iterator[None]:
        """Lock the file against other writers, and read what they have appended."""
        from filelock import FileLock  # slow to import

        with translate_write_errors(self.path), FileLock(get_lock_path(self.path)):
            self.reload_if_changed()
            yield

    def append_entry(self, entry: Decision) -> None:
        """Write `entry` durably. The caller holds the lock."""
        entry = {"version": VERSION, **entry}
        line = f"{format_json(entry)}\n".encode(errors="backslashreplace")
        mode = stat.S_IMODE(self._output.stat().st_mode) | stat.S_IWUSR  # it holds the output's values
        with open(self.path, "a+b", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.truncate(self._valid_length)
            file.seek(max(self._valid_length - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                line = b"\n" + line
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._index_entry(entry)
        self._valid_length += len(line)
        self._signature = get_file_signature(self.path)

    def _index_entry(self, entry: Decision) -> None:
        self.entries.setdefault(entry["id"], entry)  # two copies of the file may have been concatenated
        self._active_by_name = None

    def _parse_lines(self, data: bytes) -> tuple[list[Decision], int]:
        """Return the entries, and the length of `data` without a last line that a crash left incomplete."""
        entries: list[Decision] = []
        lines = data.splitlines(keepends=True)
        for line_number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                entry = json.loads(line.decode("utf-8-sig"), parse_float=parse_json_float)
            except ValueError:
                if _is_incomplete_entry(line):  # its decision was never reported as saved
                    return entries, len(data) - len(line)
                entry = None
            self._validate_entry(entry, line_number)
            entries.append(entry)
        return entries, len(data)

    def _validate_entry(self, entry: Any, line_number: int) -> None:
        entry = entry if isinstance(entry, dict) else {}
        version, keys = entry.get("version"), _KEYS_BY_ACTION.get(str(entry.get("action")))
        if isinstance(version, int) and version > VERSION:
            raise DocumentError(
                f"{self.path} has version {version} decisions, and this release reads up to {VERSION}. "
                "Upgrade langchain-fnextract."
            )
        if keys is None or not entry.keys() >= {"version", "id", "source", *keys}:
            raise DocumentError(
                f"{self.path}, line {line_number}, is not a review decision in UTF-8 JSON. "
                "Correct or delete that line."
            )


def _is_incomplete_entry(line: bytes) -> bool:
    """Return whether `line` is the start of an entry with no line end. A power failure may leave zeros."""
    start = b'{"version": '
    return not line.endswith((b"\n", b"\r")) and start.startswith(line.rstrip(b"\0")[: len(start)])


def select_unsuperseded(entries: list[Decision]) -> list[Decision]:
    """Return the entries that are neither undone nor replaced. An undo restores what its target replaced."""
    undone_ids = {key for entry in entries if entry["action"] == "undo" for key in entry.get("replaces", ())}
    entries = [entry for entry in entries if entry["action"] != "undo" and entry["id"] not in undone_ids]
    replaced_ids = {key for entry in entries for key in entry.get("replaces", ())}
    return [entry for entry in entries if entry["id"] not in replaced_ids]
