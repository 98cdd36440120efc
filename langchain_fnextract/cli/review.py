"""`fnextract review`: review and correct a job's output in a browser, or export the corrected data."""

import secrets
import tempfile
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from ..errors import import_extra
from .options import InvalidUsageError, pause_garbage_collection
from .printing import escape_line
from .serve import create_listener

if TYPE_CHECKING:
    from ..review.session import ReviewSession

_NEW_FILE = click.Path(dir_okay=False, path_type=Path)
_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("output", type=_EXISTING_FILE, metavar="OUT.jsonl")
@click.option(
    "-o",
    "--export",
    metavar="FILE|URL",
    help="Write the corrected data to a .jsonl, .csv, .xlsx, .parquet or .html file or a database, and exit.",
)
@click.option("--table", metavar="NAME", help="The database's main table. Default: records.")
@click.option(
    "--export-gold",
    "--export-examples",
    "gold",
    type=_NEW_FILE,
    help="Write the checked documents as JSON Lines for eval and --examples, and exit.",
)
@click.option("--force", is_flag=True, help="Let an export replace an existing file.")
@click.option("--schema", metavar="SCHEMA", help="As for extract. Default: the journal's JSON Schema.")
@click.option("--many", is_flag=True, help="The data is a list of such records.")
@click.option("--journal", type=_EXISTING_FILE, help="The job's journal. Default: beside the output.")
@click.option("--password", envvar="FNEXTRACT_PASSWORD", show_envvar=True, help="For protected PDFs.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the URL.")
def review_output(
    output: Path,
    export: str | None,
    table: str | None,
    gold: Path | None,
    force: bool,
    schema: str | None,
    many: bool,
    journal: Path | None,
    password: str | None,
    port: int,
    no_browser: bool,
) -> None:
    """Review and correct the JSON Lines output of a job, in a local web app.

    Each decision is saved at once in OUT.decisions.jsonl. The output itself is never changed.
    """
    if output.suffix.lower() in (".csv", ".xlsx", ".parquet", ".html"):
        raise InvalidUsageError(
            f"A review needs JSON Lines, got {output}. Run the job again with -o {output.stem}.jsonl; "
            "its journal has the replies."
        )
    with pause_garbage_collection():
        from ..review.session import ReviewSession
        from ..schema import as_schema

        user_schema = None
        if schema:
            from .builders import load_schema

            user_schema = as_schema(load_schema(schema, many=many))
        session = ReviewSession(output, user_schema, journal, password)
    if export or gold:
        _export_data(session, export, table, gold, force=force)
    else:
        _serve_app(session, port, opens_browser=not no_browser)


def _serve_app(session: "ReviewSession", port: int, *, opens_browser: bool) -> None:
    with pause_garbage_collection():
        uvicorn = import_extra("uvicorn", "review")
        import_extra("starlette", "review")
        from ..review.app import create_app

    token = secrets.token_urlsafe(24)
    with create_listener("127.0.0.1", port) as listener, suppress(KeyboardInterrupt):
        port = listener.getsockname()[1]
        url = f"http://127.0.0.1:{port}/{token}/"
        click.echo(url)
        click.echo(f"Decisions are saved in {session.log.path}. Press Ctrl-C to stop.", err=True)
        if opens_browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        app = create_app(session, token, port)
        config = uvicorn.Config(
            app, log_level="warning", ws="none", lifespan="off", timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])


def _export_data(
    session: "ReviewSession", target: str | None, table: str | None, gold: Path | None, *, force: bool
) -> None:
    from ..jobs.outputs import is_database_url
    from ..review.export import load_corrected_data, write_checked_documents, write_corrected_data

    url = target if target and is_database_url(target) else None
    export = Path(target) if target and not url else None
    if table and not url:
        raise InvalidUsageError("--table needs a database URL. Add -o sqlite:///out.sqlite.")
    if export and gold and export.resolve() == gold.resolve():
        raise InvalidUsageError(f"--export and --export-gold must be different files, got {export} twice.")
    for path in filter(None, (export, gold)):
        if path.resolve() in (session.output.resolve(), session.log.path.resolve()):
            raise InvalidUsageError(f"{path} is the job's output or its decisions. Name another file.")
        if path.exists() and not force:
            raise InvalidUsageError(f"{path} exists. Name another file, or add --force to replace it.")
    if url:
        _print_notices(load_corrected_data(session, url, table))
    if export:
        _write_atomically(export, partial(write_corrected_data, session, export), session.output)
    if gold:
        _write_atomically(gold, partial(write_checked_documents, session), session.output)


def _write_atomically(path: Path, write: Callable[[IO[bytes]], list[str]], output: Path) -> None:
    """Write `path` with the permissions of `output`, and print the notices that `write` returns."""
    from ..jobs.files import translate_write_errors

    with translate_write_errors(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as directory:
        temporary_path = Path(directory, path.name)
        with temporary_path.open("wb") as file:
            notices = write(file)
        temporary_path.chmod(output.stat().st_mode)
        temporary_path.replace(path)
    _print_notices([*notices, f"Wrote {path}."])


def _print_notices(notices: list[str]) -> None:
    for notice in notices:
        click.echo(escape_line(notice), err=True)
