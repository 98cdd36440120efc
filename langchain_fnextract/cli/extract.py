"""`fnextract extract`: extract records from documents."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from ..errors import DocumentError
from .options import InvalidUsageError, add_extraction_options, pause_garbage_collection

_FILE_PATH = click.Path(dir_okay=False, path_type=Path)
_INTERRUPTED_EXIT_STATUS = 130


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@add_extraction_options
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False),  # a `Path` would drop one of a URL's slashes
    metavar="FILE|URL",
    help="Write a .jsonl, .csv, .xlsx or .parquet file, or load a sqlite:/// or postgresql:// database.",
)
@click.option("--table", metavar="NAME", help="The database's main table. Default: records.")
@click.option("--html", type=_FILE_PATH, help="Write a page on which to review each value in its document.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "jsonl"]),
    help="What to print. Default: a table on a terminal, JSON Lines in a pipe, nothing with -o.",
)
@click.option("--journal", type=_FILE_PATH, help="The file to resume from. Default: named after the output.")
@click.option("--max-tokens", type=click.IntRange(1), help="Stop once this run has used so many tokens.")
@click.option("--max-cost", type=float, metavar="USD", help="Stop once this run has cost so many US dollars.")
@click.option("--batch", is_flag=True, help="Use OpenAI's or Anthropic's batch API: half price, but slow.")
@click.option("--dry-run", is_flag=True, help="Estimate the requests, tokens and cost, and send nothing.")
@click.option("--fail-on-warnings", is_flag=True, help="Exit with status 1 if a result has a warning.")
@click.option(
    "--password", envvar="FNEXTRACT_PASSWORD", show_envvar=True, help="For password-protected PDFs."
)
@click.option(
    "--ray",
    is_flag=False,
    flag_value="",
    metavar="[ADDRESS]",
    help="Read files and run the embedded model on Ray. Default: a private cluster on this machine.",
)
def extract_records(
    inputs: tuple[str, ...],
    output: str | None,
    table: str | None,
    html: Path | None,
    output_format: str | None,
    journal: Path | None,
    max_tokens: int | None,
    max_cost: float | None,
    batch: bool,
    dry_run: bool,
    fail_on_warnings: bool,
    password: str | None,
    ray: str | None,
    **options: Any,
) -> None:
    """Extract records from files, directories, JSON Lines of {"id", "text"}, or - for standard input.

    With -o, running the same command again resumes it. The exit status is 0 when all is complete,
    1 when something failed, and 2 for a usage error.
    """
    _validate_paths(inputs, ray)
    with pause_garbage_collection():
        from ..jobs import Job
        from .builders import build_extractor
        from .job_report import format_count, print_estimate, print_summary, run_job

        extractor = build_extractor(**options)
    with _exit_on_interrupt(), ExitStack() as stack:
        try:
            job = Job(
                extractor,
                _resolve_inputs(inputs, stack),
                output=output,
                table=table,
                html=html,
                journal=journal,
                max_tokens=max_tokens,
                max_cost=max_cost,
                batch=batch,
                password=password,
                ray=ray or ray is not None,
                exclude=_list_excluded_files(options["schema"], options["examples"]),
            )
        except DocumentError as error:
            raise InvalidUsageError(str(error)) from error
        if dry_run:
            is_complete = print_estimate(job)
        else:
            run_job(job, output_format or _get_default_format(output))
            print_summary(job)
            is_complete = job.summary.complete
            if fail_on_warnings and job.summary.warnings:
                click.echo(f"--fail-on-warnings: {format_count(job.summary.warnings, 'warning')}.", err=True)
                is_complete = False
    sys.exit(0 if is_complete else 1)


def _validate_paths(inputs: Sequence[str], ray_address: str | None) -> None:
    """Reject mistyped paths before the slow imports."""
    if ray_address and os.path.lexists(ray_address):
        raise InvalidUsageError(
            f"--ray got the path {ray_address!r} as its address. Put --ray after the inputs."
        )
    if not any(name == "-" or os.path.lexists(name) for name in inputs):
        raise DocumentError(f"There is no file or directory {inputs[0]!r}. Check the path, or pipe to -.")


def _get_default_format(output: str | None) -> str | None:
    if output:
        return None
    return "table" if sys.stdout.isatty() else "jsonl"


def _resolve_inputs(names: Sequence[str], stack: ExitStack) -> list[Any]:
    """Return the job's inputs. Standard input is copied to a temporary file, which `stack` deletes."""
    from ..jobs.sources import JobInput, is_json_lines_file

    inputs: list[Any] = []
    for name in dict.fromkeys(names):
        if name != "-":
            inputs.append(Path(name))
            continue
        if sys.stdin.isatty():
            click.echo("Type the text, then press Ctrl-D.", err=True)
        stdin_copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "stdin"
        with stdin_copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        inputs.append(JobInput("<stdin>", stdin_copy, is_json_lines=is_json_lines_file(stdin_copy)))
    return inputs


def _list_excluded_files(schema: str, examples: Path | None) -> list[Path | int]:
    """Return the files that options name, and the descriptors of standard output and standard error."""
    files: list[Path | int] = [*_list_schema_modules(schema)]
    if schema.lower().endswith(".json") or os.sep in schema:
        files.append(Path(schema))
    if examples:
        files.append(examples)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # a replaced stream may have no descriptor
            if stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
                files.append(stream.fileno())
    return files


def _list_schema_modules(schema: str) -> list[Path]:
    """Return the Python file that `--schema` names, and the imported files in or below its directory."""
    module_name = schema.rpartition(":")[0]
    schema_file = getattr(sys.modules.get(module_name), "__file__", None) or module_name
    if not schema_file.endswith(".py"):
        return []
    directory = f"{Path(schema_file).resolve().parent}{os.sep}"
    module_files = [
        str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())
    ]
    return [Path(schema_file), *(Path(file) for file in module_files if file.startswith(directory))]


@contextmanager
def _exit_on_interrupt() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        # A normal exit would wait for the job's abandoned requests.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(_INTERRUPTED_EXIT_STATUS)
