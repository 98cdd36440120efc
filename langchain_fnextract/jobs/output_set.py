"""Everything that one job writes: its output files, its database and its journal."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..documents.text import StrPath
from ..errors import DocumentError
from ..results import Extraction
from ..schema import Schema
from .coverage import Coverage, describe_loss
from .files import (
    check_replaceable,
    get_partial_path,
    is_written_by_job,
    list_output_paths,
    lock_output,
    translate_write_errors,
)
from .journal import Journal, get_reserve_path
from .origins import describe_schema
from .outputs import Output, create_database_writer, get_writer, is_database_url, write_review_page
from .progress import Summary
from .sources import InputScan, JobInput
from .writers import Writer


class OutputSet:
    """The outputs that `Job`'s arguments name. Nothing is created before `open_all`."""

    def __init__(
        self, schema: Schema, output: Any, table: str | None, html: StrPath | None, journal: StrPath | None
    ) -> None:
        self._schema = schema
        self._targets: list[tuple[Path, Writer | None]] = []
        self._database = None
        if output is not None and is_database_url(output):
            self._database = create_database_writer(output, schema.output_json_schema, table)
        elif table is not None:
            raise DocumentError("--table needs a database URL as the output. Add -o sqlite:///out.sqlite.")
        elif output is not None:
            self._targets.append((Path(output), get_writer(Path(output))))
        if html is not None:
            self._targets.append((Path(html), write_review_page))
        self.journal_path = Path(journal) if journal else self._get_default_journal()
        self._reserved_paths = self._resolve_reserved_paths()
        self._files: list[Output] = []

    @property
    def names(self) -> list[str]:
        names = [str(self._database.url)] if self._database else []
        return names + [str(path) for path, _ in self._targets]

    @property
    def directory(self) -> Path:
        """The directory that a result's origin is relative to."""
        return (self._targets[0][0].parent if self._targets else Path()).resolve()

    @property
    def partial_paths(self) -> list[Path]:
        return [output.file.partial_path for output in self._files if output.file.partial_digest]

    def check_input(self, path: os.PathLike[str]) -> None:
        """Raise `DocumentError` if the job would write to its input `path`."""
        if Path(os.path.realpath(path)) in self._reserved_paths:
            raise DocumentError(f"{path} is both an input and an output. Name another output.")

    def is_job_file(self, journal: Journal | None, earlier_paths: set[Path], path: Path) -> bool:
        """Return whether the job writes the resolved `path`, or it is an unchanged one of `earlier_paths`."""
        if path in self._reserved_paths:
            return True
        if journal and path in earlier_paths:
            with suppress(OSError):  # an unreadable file is reported as an input
                return path.is_file() and is_written_by_job(path, journal)
        return False

    @contextmanager
    def open_all(self, notices: list[str]) -> Iterator[Journal | None]:
        """Lock and open the outputs, and yield the journal. `notices` gets a sentence for what is kept."""
        self._files, self._notices = [], notices
        if self.journal_path is None:
            yield None
            return
        with ExitStack() as stack:
            for path, _ in self._targets:
                with translate_write_errors(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(lock_output(path))
                    stack.enter_context(lock_output(get_partial_path(path)))
                    if not self.journal_path.exists():
                        check_replaceable(path, None)  # before a journal is left beside someone else's file
            if self._database:
                stack.callback(self._add_database_notices)
                stack.enter_context(self._database)
            self._journal = stack.enter_context(Journal(self.journal_path))
            for path, writer in self._targets:
                output = Output(path, writer, self._journal, self._schema.output_json_schema)
                self._files.append(stack.enter_context(closing(output)))
                with translate_write_errors(path):
                    backup_path = output.file.prepare_paths()
                if backup_path:
                    notices.append(
                        f"{output.file.partial_path} may have been edited, so it is kept as {backup_path}."
                    )
            yield self._journal

    def add_result(self, result: Extraction[Any], job_input: JobInput, *, is_next_ready: bool) -> None:
        """Write the redacted `result`. With `is_next_ready`, it shares the next one's transaction."""
        if self._database:
            # A pipe such as /dev/fd/63 was read, but its path doesn't identify it.
            path = job_input.file if result.origin else job_input.file or job_input.path
            self._database.add_result(result, path)
            if not is_next_ready:
                self._database.commit_results()
        for output in self._files:
            output.add_result(result)

    def save_partial_files(self) -> None:
        """Write the results so far, after an error has stopped the job."""
        for output in self._files:
            with suppress(DocumentError):  # the first error is the one to report
                output.write_partial()

    def publish_files(self, coverage: Coverage, scan: InputScan, summary: Summary) -> None:
        """Replace all the files. If one would lose results, replace none, and raise with `summary`."""
        for output in self._files:
            output.write_partial()
        for output in self._files:
            if loss := describe_loss(output.previous_coverage, coverage, scan):
                raise DocumentError(
                    f"{output.file.path} was not replaced, because {loss}. This run's results are in "
                    f"{output.file.partial_path}. Fix the cause, or delete {output.file.path} and rerun.",
                    partial=summary,
                )
        for output in self._files:
            if backup_path := output.publish_file(coverage):
                self._notices.insert(
                    0,
                    f"The earlier {output.file.path} is kept as {backup_path}, because documents that it has "
                    "results for failed in this run.",
                )
        if self._files:
            self._journal.put_schema(self._files[0].file.path, describe_schema(self._schema))

    def _get_default_journal(self) -> Path | None:
        if self._database:
            return self._database.url.default_journal
        if not self._targets:
            return None
        first_path, _ = self._targets[0]
        return first_path.parent / f"{first_path.stem}.journal"

    def _resolve_reserved_paths(self) -> set[Path]:
        """Return the resolved paths that this job writes, whatever they hold now."""
        paths = [path for target, _ in self._targets for path in list_output_paths(target)]
        if self._database:
            paths += self._database.url.list_files()
        if self.journal_path:
            paths += [Path(f"{self.journal_path}{suffix}") for suffix in ("", "-wal", "-journal")]
            paths.append(get_reserve_path(self.journal_path))
        path_counts = Counter(path.resolve() for path in paths)
        for path, count in path_counts.items():
            if count > 1:
                raise DocumentError(
                    f"output, html and journal must be different files, but they share a name: {path}."
                )
        return set(path_counts)

    def _add_database_notices(self) -> None:
        if self._database:
            self._notices[:0] = self._database.list_notices()
