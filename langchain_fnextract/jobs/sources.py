"""A job's inputs, as a stream of documents that are still to be read."""

import os
import sqlite3
import stat
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..documents import Document
from ..documents.loader_pages import LoaderPages, group_loader_pages, join_loader_pages
from ..documents.text import parse_line, read_lines
from ..errors import DocumentError, truncate_repr

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "__macosx", ".ds_store", "__pycache__")
_RESULT_KEYS = {"source", "data", "evidence", "version"}


@dataclass(frozen=True)
class JobInput:
    """A document to read: a file, a text, a loader's pages or a read error.

    With `is_json_lines`, it is a file of documents.
    `location` is the absolute path of the directory that the file was found in, or of a named file.
    `file` is the regular file from which the document can be read again. `text_id` is a text's `id`.
    """

    name: str
    content: Path | str | Document | DocumentError
    is_json_lines: bool = False
    location: str | None = None
    file: Path | None = None
    text_id: str | None = None

    @property
    def path(self) -> Path | None:
        """The document's own file. Standard input and a line of JSON Lines have none."""
        return self.content if self.location and isinstance(self.content, Path) else None


class InputScan:
    """One pass over a job's inputs, which yields each document once, in order, under a distinct name.

    `is_job_file` matches the files that the job wrote, and `is_excluded` those that its caller excludes.
    Both get a resolved path. `notices` gets a sentence for each other file that is skipped.
    """

    def __init__(
        self,
        inputs: Iterable[Any],
        is_job_file: Callable[[Path], bool],
        is_excluded: Callable[[Path], bool],
        notices: list[str],
    ) -> None:
        self.roots: set[str] = set()
        """The resolved path of each file and directory that is named as an input."""
        self.empty_directories: list[Path] = []
        """The named directories that hold no documents."""
        self._notices = notices
        self._inputs = inputs
        self._is_job_file = is_job_file
        self._is_excluded = is_excluded
        self._populated_locations: set[str] = set()
        self._visited_directories: dict[Path, bool] = {}  # resolved path -> whether it has documents

    def is_missing(self, location: str) -> bool:
        """Return whether `location` is an input, or a directory below one, that had no document."""
        if location in self._populated_locations:
            return False
        if location in self.roots:
            return True
        path = Path(location)
        is_below_root = any(str(parent) in self.roots for parent in path.parents)
        return is_below_root and not os.path.isfile(path)  # noqa: PTH113 (Path.is_file may raise)

    def __iter__(self) -> Iterator[JobInput]:
        with closing(DiskCounter()) as self._file_counts, closing(DiskCounter()) as name_counts:
            for job_input in self._scan_inputs():
                name = job_input.name
                while (occurrence := name_counts.increment_count(name)) > 1:
                    name = f"{name} ({occurrence})"
                yield job_input if name == job_input.name else replace(job_input, name=name)

    def _scan_inputs(self) -> Iterator[JobInput]:
        """Yield every document, and a failed one for each empty directory unless there are no others."""
        reported_count, has_documents = 0, False
        for input_number, item in enumerate(group_loader_pages(self._inputs), 1):
            for job_input in self._scan_input(item, input_number):
                yield from map(_build_empty_directory_input, self.empty_directories[reported_count:])
                reported_count, has_documents = len(self.empty_directories), True
                yield job_input
        if has_documents:
            yield from map(_build_empty_directory_input, self.empty_directories[reported_count:])

    def _scan_input(self, item: Any, input_number: int) -> Iterator[JobInput]:
        if isinstance(item, JobInput):
            yield from expand_json_lines(item)
        elif isinstance(item, os.PathLike):
            yield from self._scan_root(Path(item))
        elif isinstance(item, Mapping):
            yield _parse_row(item, f"#{input_number}")
        elif isinstance(item, LoaderPages):
            yield _build_pages_input(item, f"#{input_number}")
        else:
            raise DocumentError(
                f"Input {input_number} is {truncate_repr(item)}. Give a file or directory as a Path, "
                'and a text as {"id": ..., "text": ...} or a LangChain Document.'
            )

    def _scan_root(self, path: Path) -> Iterator[JobInput]:
        real_path = Path(os.path.realpath(path))
        location = str(real_path)
        if self._is_job_file(real_path):
            return
        self.roots.add(location)
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises without permission)
            if (yield from self._scan_directory(path, real_path, ())) is False:
                self.empty_directories.append(path)
            return
        has_document = yield from self._scan_file(path, real_path, location)
        if has_document or self._is_excluded(real_path):
            self._populated_locations.add(location)

    def _scan_directory(
        self, directory: Path, location: Path, parents: tuple[Path, ...]
    ) -> Generator[JobInput, None, bool | None]:
        """Return whether `directory` has documents, or None if it can't be listed.

        `parents` are the resolved directories that the scan passed through to reach it.
        """
        real_directory = directory.resolve()
        has_documents = self._visited_directories.get(real_directory)
        if has_documents is None:
            try:
                names = sorted(os.listdir(directory))  # noqa: PTH208 (names take less memory than Paths)
            except OSError as error:
                yield _build_failed_input(directory, f"{error.strerror}. Check its permissions.")
                return None
            has_documents = False
            for name in names:
                has_documents |= yield from self._scan_entry(
                    directory / name, location, (*parents, real_directory)
                )
            self._visited_directories[real_directory] = has_documents
        elif has_documents:
            self._report_skipped(directory, f"{real_directory} is already an input")
        if has_documents:
            self._populated_locations.add(str(location))
        return has_documents

    def _scan_entry(
        self, path: Path, location: Path, parents: tuple[Path, ...]
    ) -> Generator[JobInput, None, bool]:
        """Scan one entry of the directory `parents[-1]`, and return whether it has documents."""
        if _is_system_name(path.name):
            return False
        is_link = os.path.islink(path)  # noqa: PTH114 (Path.is_symlink raises without permission)
        real_path = Path(os.path.realpath(path)) if is_link else parents[-1] / path.name
        if self._is_job_file(real_path):
            return False
        if path.name.startswith("."):
            self._report_skipped(path, "it is hidden. Name it as an input to read it")
            return False
        try:
            mode = path.stat().st_mode
        except OSError as error:
            yield _build_failed_input(path, f"{error.strerror}. Check the path.")
            return False
        if stat.S_ISDIR(mode):
            return (yield from self._scan_subdirectory(path, real_path, location, parents))
        if not stat.S_ISREG(mode):
            yield _build_failed_input(path, "it is not a regular file. Move it out of the directory.")
            return False
        if is_link and _is_scanned_below(real_path, parents[0]):
            self._report_skipped(path, f"{real_path} is already an input")
            return True
        return (yield from self._scan_file(path, real_path, str(location)))

    def _scan_subdirectory(
        self, path: Path, real_path: Path, location: Path, parents: tuple[Path, ...]
    ) -> Generator[JobInput, None, bool]:
        """Scan a directory, or a link to one, in `parents[-1]`, and return whether it has documents."""
        if os.path.islink(path) and any(parent.is_relative_to(real_path) for parent in parents):  # noqa: PTH114
            self._report_skipped(path, "it is a link to a directory that contains it")
            return False
        has_documents = yield from self._scan_directory(path, location / path.name, parents)
        if has_documents is False:
            self._report_skipped(path, "it holds no documents")
        return bool(has_documents)

    def _scan_file(self, path: Path, real_path: Path, location: str) -> Generator[JobInput, None, bool]:
        """Return whether the file is a document, or JSON Lines with at least one line."""
        if self._is_excluded(real_path):
            self._report_skipped(path, "the job uses it as its schema, examples or output")
            return False
        if self._file_counts.increment_count(str(real_path)) > 1:
            self._report_skipped(path, f"{real_path} is already an input")
            return os.path.lexists(real_path)
        is_json_lines = path.suffix.lower() in JSON_LINES_SUFFIXES
        file = path if os.path.isfile(real_path) else None  # noqa: PTH113 (Path.is_file may raise)
        job_input = JobInput(_to_encodable(str(path)), path, is_json_lines, location, file)
        is_readable = yield from expand_json_lines(job_input)
        return is_readable and os.access(path, os.R_OK)

    def _report_skipped(self, path: Path, reason: str) -> None:
        self._notices.append(_to_encodable(f"Skipped {path}: {reason}."))


class DiskCounter:
    """Counts strings in a temporary SQLite database, so that memory doesn't grow with their number."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE items (item BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID")

    def increment_count(self, item: str) -> int:
        """Add 1 to the count of `item`, and return the new count."""
        key = (item.encode(errors="surrogatepass"),)
        if self._database.execute("INSERT OR IGNORE INTO items VALUES (?, 1)", key).rowcount:
            return 1
        self._database.execute("UPDATE items SET count = count + 1 WHERE item = ?", key)
        return self.get_count(item)

    def get_count(self, item: str) -> int:
        key = (item.encode(errors="surrogatepass"),)
        row = self._database.execute("SELECT count FROM items WHERE item = ?", key).fetchone()
        return int(row[0]) if row else 0

    def close(self) -> None:
        self._database.close()


def _is_system_name(name: str) -> bool:
    """Return whether `name` is an Office lock file, or a file or directory that the system creates."""
    return name.startswith("~$") or name.lower() in _SYSTEM_NAMES


def _is_scanned_below(path: Path, root: Path) -> bool:
    """Return whether a scan of the directory `root` reaches `path` without following a link."""
    if not path.is_relative_to(root):
        return False
    names = path.relative_to(root).parts
    return not any(name.startswith(".") or _is_system_name(name) for name in names)


def describe_empty_directory(directory: Path) -> str:
    return _to_encodable(f"{directory} holds no documents, hidden files aside. Check the path.")


def _build_empty_directory_input(directory: Path) -> JobInput:
    return JobInput(_to_encodable(str(directory)), DocumentError(describe_empty_directory(directory)))


def _build_failed_input(path: Path, cause: str) -> JobInput:
    name = _to_encodable(str(path))
    return JobInput(name, DocumentError(f"Can't read {name}: {cause}"))


def is_json_lines_file(path: Path) -> bool:
    """Return whether the first line of `path` is a JSON object with an `id` and a `text`."""
    try:
        with closing(read_lines(path)) as lines:
            row = parse_line(next(lines, (0, ""))[1], "", 0)
    except DocumentError:
        return False
    return isinstance(row, dict) and isinstance(row.get("text"), str) and "id" in row


def expand_json_lines(job_input: JobInput) -> Generator[JobInput, None, bool]:
    """Yield `job_input`, or each document of its JSON Lines. Return False if that file fails as a whole."""
    if not job_input.is_json_lines or not isinstance(job_input.content, Path):
        yield job_input
        return True
    name, line_number = job_input.name, 0
    try:
        for line_number, line in read_lines(job_input.content):
            position = f"{name}:{line_number}"
            try:
                row = parse_line(line, name, line_number)
            except DocumentError as error:  # a malformed line fails alone
                yield JobInput(position, error, file=job_input.file)
                continue
            # Through a pipe such as `| tee out.jsonl`, a job could otherwise read its own rows forever.
            if isinstance(row, dict) and row.keys() >= _RESULT_KEYS and "text" not in row:
                raise DocumentError(
                    f"{name} is a job's output from line {line_number} on, not documents. "
                    "Move it out of the inputs."
                )
            yield _parse_row(row, position, job_input.location, job_input.file)
        if not line_number:
            raise DocumentError(f'{name} is empty. Give it one {{"id", "text"}} a line.')
    except DocumentError as error:
        yield JobInput(name, error, file=job_input.path)
        return False
    return True


def _parse_row(row: Any, position: str, location: str | None = None, file: Path | None = None) -> JobInput:
    """Return the input for an `{"id", "text"}` row. Without an id, its name is `position`."""
    row_id = row.get("id") if isinstance(row, Mapping) else None
    text_id = None if row_id in (None, "") else _to_encodable(str(row_id))
    name = text_id or position
    if isinstance(row, Mapping) and isinstance(row.get("text"), str):
        return JobInput(name, _to_encodable(row["text"]), location=location, file=file, text_id=text_id)
    error = DocumentError(f'{position} is {truncate_repr(row)}. Write {{"id": ..., "text": "..."}}.')
    return JobInput(name, error, location=location, file=file, text_id=text_id)


def _build_pages_input(pages: LoaderPages, position: str) -> JobInput:
    """Return the input for a loader's pages. Without an id or a source, its name is `position`."""
    name = pages[0].id or pages[0].metadata.get("source")
    document = join_loader_pages(
        [page.model_copy(update={"page_content": _to_encodable(page.page_content)}) for page in pages]
    )
    # The job's name for the input, which is distinct, identifies its rows.
    document = replace(document, sources=[], warnings=list(map(_to_encodable, document.warnings)))
    return replace(_parse_row({"id": name, "text": ""}, position), content=document)


def _to_encodable(text: str) -> str:
    """Replace lone surrogates, as in a file name in another encoding, which can't be sent or written."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
