"""The `--state` file of `fnextract ask`, which holds a run until it has finished."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from filelock import FileLock, Timeout

if TYPE_CHECKING:
    from ..results import Outcome


class SavedRun:
    """`outcome` is the JSON of the saved run, if any. `interrupt_on` includes the names saved with it."""

    def __init__(self, path: Path, interrupt_on: tuple[str, ...]) -> None:
        self.path, self.interrupt_on = path, interrupt_on
        self.outcome: dict[str, Any] | None = None
        if path.exists():
            try:
                data = json.loads(path.read_bytes())
                self.interrupt_on = tuple(dict.fromkeys([*data["interrupt_on"], *interrupt_on]))
                self.outcome = dict(data["outcome"])
            except (ValueError, LookupError, TypeError) as error:
                raise click.UsageError(f"{path} is not a saved run. Pass --state another file.") from error

    def save_outcome(self, outcome: "Outcome") -> None:
        """Replace the file atomically, or delete it if the run has finished."""
        if outcome.state is None:
            self.path.unlink(missing_ok=True)
            return
        with tempfile.NamedTemporaryFile("w", dir=self.path.parent, delete=False) as file:
            json.dump({"interrupt_on": self.interrupt_on, "outcome": outcome.to_json()}, file)
        Path(file.name).replace(self.path)


@contextmanager
def open_saved_run(path: Path, interrupt_on: tuple[str, ...]) -> Iterator[SavedRun]:
    """Lock `path` and yield its saved run, so that two commands can't both run an approved call."""
    try:
        lock = FileLock(f"{path}.lock").acquire(timeout=0)
    except Timeout as error:
        raise click.ClickException(f"Another command is using {path}. Wait for it to end.") from error
    except OSError as error:
        raise click.UsageError(f"Can't write {path}: {error.strerror}. Pass --state another file.") from error
    with lock:
        yield SavedRun(path, interrupt_on)
