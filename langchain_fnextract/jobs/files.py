"""Replacing an output file: atomically, by one job at a time, and only if the job wrote it."""

import hashlib
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

from ..errors import DocumentError
from .journal import Journal

# Stored in place of a digest while a file is open for appending. It remains after a crash.
_IN_PROGRESS = ""


def get_partial_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.partial{path.suffix}")


def list_output_paths(path: Path) -> list[Path]:
    """Return every path that a job or a review may create for the output `path`."""
    paths = [path, get_partial_path(path)]
    return [*paths, *map(get_lock_path, paths), _get_temporary_path(path), *_list_review_paths(path)]


def _list_review_paths(path: Path) -> list[Path]:
    decisions_path = get_decisions_path(path)
    return [decisions_path, get_lock_path(decisions_path)]


def get_decisions_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.decisions{path.suffix}")


def get_lock_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


def _get_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.tmp")


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an `OSError` in the block as a `DocumentError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise DocumentError(
            f"Can't write {path}: {error.strerror or error}. Check the directory and its free space."
        ) from error


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on the name `path`. The operating system releases it after a crash."""
    from filelock import FileLock, Timeout  # slow to import, and unused by a job without outputs

    lock_path = get_lock_path(path)
    lock = FileLock(lock_path, blocking=False, thread_local=False)
    with translate_write_errors(path):
        try:
            lock.acquire()
        except Timeout:
            raise DocumentError(
                f"Another job is writing {path}. Wait for it, or name another output."
            ) from None
    try:
        yield
    finally:
        # Safe while the lock is held: filelock rejects a lock on a file that has been unlinked.
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


class OutputFile:
    """Written as `out.partial.jsonl`, and renamed to `out.jsonl` once every document is in it.

    The journal gets each digest before the file has that content. So after a crash at any point, the
    job can tell its own file from one that was edited.
    """

    def __init__(self, path: Path, journal: Journal) -> None:
        self.path = path
        self.partial_path = get_partial_path(path)
        self.partial_digest: str | None = None
        """The digest of the partial file, once this run has written results to it."""
        self._journal = journal
        self._temporary_path = _get_temporary_path(path)
        self._stream: io.FileIO | None = None
        self._hash = hashlib.sha256()

    def prepare_paths(self) -> Path | None:
        """Check that both names may be replaced. Return the new path of a partial file that was kept."""
        check_replaceable(self.path, self._journal)
        backup_path = None
        was_interrupted = _IN_PROGRESS in self._journal.get_digests(self.partial_path)
        if was_interrupted and not _is_replaceable(self.partial_path, self._journal):
            backup_path = self._back_up_file(self.partial_path)  # it holds an edit, or an incomplete write
        self._journal.remove_file(self.partial_path, _IN_PROGRESS)
        check_replaceable(self.partial_path, self._journal)
        self._temporary_path.unlink(missing_ok=True)
        return backup_path

    def append_bytes(self, data: bytes) -> None:
        """Add `data` to the partial file. If the write fails, the file keeps its previous content."""
        if self._stream is None:
            check_replaceable(self.partial_path, self._journal)
            self._journal.add_file(self.partial_path, _IN_PROGRESS)
            self._stream = self._create_file(self.partial_path)
        new_hash = self._hash.copy()
        new_hash.update(data)
        new_digest = new_hash.hexdigest()
        self._journal.add_file(self.partial_path, new_digest)
        previous_size = self._stream.tell()
        try:
            while data:
                data = data[self._stream.write(data) :]
        except BaseException:
            self._stream.truncate(previous_size)
            self._stream.seek(previous_size)
            raise
        previous_digest, self.partial_digest, self._hash = self.partial_digest, new_digest, new_hash
        if previous_digest:
            self._journal.remove_file(self.partial_path, previous_digest)

    @contextmanager
    def write_atomically(self) -> Iterator[IO[bytes]]:
        """Yield a file that becomes the partial file only if the block finishes."""
        try:
            with io.BufferedWriter(self._create_file(self._temporary_path)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            digest = compute_digest(self._temporary_path)
            check_replaceable(self.partial_path, self._journal)
            self._journal.add_file(self.partial_path, digest)
            self._temporary_path.replace(self.partial_path)
            self.partial_digest = digest
        finally:
            self._temporary_path.unlink(missing_ok=True)

    def close(self) -> None:
        """End appending, and flush the partial file to disk."""
        stream, self._stream = self._stream, None
        if stream is not None:
            with stream:
                os.fsync(stream.fileno())
            self._journal.remove_file(self.partial_path, _IN_PROGRESS)

    def publish_partial(self, *, keep_previous: bool) -> Path | None:
        """Rename the partial file to `path`. With `keep_previous`, return the earlier output's new path."""
        assert self.partial_digest is not None
        # Either file may have been saved by someone else during the run.
        if compute_digest(self.partial_path) != self.partial_digest:
            raise _build_conflict_error(self.partial_path, self._journal)
        check_replaceable(self.path, self._journal)
        if self.path.exists():
            _copy_permissions(self.path.stat(), self.partial_path)
        self._journal.add_file(self.path, self.partial_digest)
        backup_path = self._back_up_file(self.path) if keep_previous else None
        self.partial_path.replace(self.path)
        self.partial_digest = None
        return backup_path

    def _create_file(self, path: Path) -> io.FileIO:
        """Create `path` with the permissions of the output, or partial file, that it will replace."""
        previous_stat = next(
            (old_path.stat() for old_path in (self.path, self.partial_path) if old_path.exists()), None
        )
        path.unlink(missing_ok=True)
        mode = 0o600 if previous_stat else 0o666
        file = io.FileIO(path, "x", opener=lambda name, flags: os.open(name, flags, mode))
        if previous_stat:
            _copy_permissions(previous_stat, path)
        return file

    def _back_up_file(self, path: Path) -> Path:
        """Rename `path` to the first unused name such as `out.kept-1.jsonl`, and return that."""
        candidates = (self.path.with_stem(f"{self.path.stem}.kept-{number}") for number in count(1))
        backup_path = next(candidate for candidate in candidates if not os.path.lexists(candidate))
        if path.is_file():
            self._journal.add_file(backup_path, compute_digest(path))  # so that it is no input
        path.rename(backup_path)
        return backup_path


def _copy_permissions(source: os.stat_result, path: Path) -> None:
    """Give `path` the owner, group and mode of `source`, as far as this process is permitted."""
    mode = stat.S_IMODE(source.st_mode)
    if hasattr(os, "chown"):
        for owner, group in ((-1, source.st_gid), (source.st_uid, -1)):
            with suppress(OSError):  # only root may set any owner or group
                os.chown(path, owner, group)
        if path.stat().st_gid != source.st_gid:
            mode &= ~stat.S_IRWXG  # these bits were granted to another group
    with suppress(OSError):  # some file systems have no modes
        path.chmod(mode)


def check_replaceable(path: Path, journal: Journal | None) -> None:
    """Raise `DocumentError` unless `path` is absent, empty, or exactly as the job wrote it."""
    if not _is_replaceable(path, journal):
        raise _build_conflict_error(path, journal)


def _is_replaceable(path: Path, journal: Journal | None) -> bool:
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    return not path.stat().st_size or (journal is not None and is_written_by_job(path, journal))


def is_written_by_job(path: Path, journal: Journal) -> bool:
    """Return whether the regular file `path` has a content that the job wrote there."""
    digests = journal.get_digests(path)
    return bool(digests) and compute_digest(path) in digests


def _build_conflict_error(path: Path, journal: Journal | None) -> DocumentError:
    cause = "exists, and this job did not write it"
    if journal and journal.get_digests(path):
        cause = "was changed after the job wrote it"
    return DocumentError(f"{path} {cause}. Move it away, or name another output.")


def compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
