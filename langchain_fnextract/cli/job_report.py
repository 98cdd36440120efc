"""Prints what `fnextract extract` reports: a job's estimate, results, failures and totals."""

import sys
from contextlib import closing
from decimal import Decimal
from typing import Any

import click
from rich.console import Console

from ..errors import DocumentError, FnExtractError
from ..jobs import Job
from ..jobs.json_lines import format_json_line
from ..models.usage import format_cost
from ..results import Extraction
from ..results.redaction import redact_result
from .printing import escape_line

_MAX_PRINTED_FAILURES = 20
_MAX_PRINTED_NOTICES = 20


def _print_notices(job: Job) -> None:
    for notice in job.notices[:_MAX_PRINTED_NOTICES]:
        click.echo(escape_line(notice), err=True)
    if len(job.notices) > _MAX_PRINTED_NOTICES:
        click.echo(f"Skipped {len(job.notices) - _MAX_PRINTED_NOTICES:,} more.", err=True)


def print_estimate(job: Job) -> bool:
    """Print the estimated requests and tokens, and return whether every input is readable."""
    estimate = job.estimate()
    _print_notices(job)
    for message in estimate.unreadable:
        click.echo(escape_line(message), err=True)
    text = (
        f"{format_count(estimate.documents, 'document')}: {format_count(estimate.requests, 'request')} "
        f"and about {estimate.input_tokens:,} input tokens{_describe_cost(estimate.input_cost)}, "
        "before replies and repairs."
    )
    if estimate.reused:
        text += f" The journal answers {format_count(estimate.reused, 'more request')}."
    click.echo(f"{text} Nothing was sent.")
    return not estimate.unreadable


def run_job(job: Job, output_format: str | None) -> None:
    """Run `job` and print its results. If it stops early, tell the user how to resume."""
    try:
        try:
            _print_results(job, output_format)
        finally:
            _print_notices(job)
    except KeyboardInterrupt:
        click.echo(f"Interrupted.{_describe_resume(job)}", err=True)
        raise
    except OSError as error:
        if isinstance(error, BrokenPipeError):  # click exits silently, as a pipe into `head` expects
            raise
        raise DocumentError(f"Can't print the results: {error.strerror}. Check the free space.") from error
    except FnExtractError as error:
        names_partial_output = any(str(path) in str(error) for path in job.partial_outputs)
        if error.partial is not None and not names_partial_output:
            error.args = (f"{error}{_describe_resume(job)}",)
        raise


def print_summary(job: Job) -> None:
    summary, usage = job.summary, job.summary.usage
    if usage.unmapped_reason:
        click.echo(f"A table was not mapped. {usage.unmapped_reason}", err=True)
    if not (job.output_names or sys.stderr.isatty()):
        return
    text = format_count(summary.documents, "document")
    if summary.failed:
        text += f", {summary.failed:,} failed"
    text += f", {format_count(summary.records, 'record')}"
    if summary.warnings:
        text += f", {format_count(summary.warnings, 'warning')}"
    text += f". {format_count(usage.requests, 'request')} with {usage.total_tokens:,} tokens"
    text += _describe_cost(usage.cost)
    if summary.reused:
        text += f", {summary.reused:,} more from the journal"
    if row_count := usage.mapped_rows + usage.model_rows:
        text += f". Mapped {usage.mapped_rows:,} of {format_count(row_count, 'table row')}"
    if job.output_names:
        text += f". Wrote {' and '.join(job.output_names)}"
    click.echo(f"{text}.", err=True)


def _print_results(job: Job, output_format: str | None) -> None:
    """Print each result to standard output, and the first failures to standard error."""
    stderr = Console(stderr=True)
    # On one terminal, results must go through the progress bar's console to appear above the bar.
    console = stderr if stderr.is_terminal and sys.stdout.isatty() else Console()
    are_problems_visible = output_format == "table" and sys.stdout.isatty()
    with closing(job.results(progress=stderr if stderr.is_terminal else False)) as results:
        for result in results:
            if output_format:
                _print_result(result, output_format, console)
            if not (result.complete or are_problems_visible) and job.summary.failed <= _MAX_PRINTED_FAILURES:
                stderr.out(_describe_failure(result), style="red", highlight=False)


def _print_result(result: Extraction[Any], output_format: str, console: Console) -> None:
    if output_format == "table":
        from .display import print_extraction  # a pipe needs none of its imports

        print_extraction(result, console)
    elif console.stderr:
        console.out(format_json_line(result), end="", highlight=False)
    else:
        click.echo(format_json_line(result).encode(), nl=False)


def _describe_failure(result: Extraction[Any]) -> str:
    message = next(problem.message for problem in redact_result(result).problems if problem.is_failure)
    return escape_line(message if str(result.source) in message else f"{result.source}: {message}")


def _describe_cost(cost: Decimal | None) -> str:
    return "" if cost is None else f" ({format_cost(cost)})"


def _describe_resume(job: Job) -> str:
    if job.journal is None:
        return " With -o or --journal, a job can resume." if job.summary.usage.requests else ""
    partial_note = f" The results so far are in {job.partial_outputs[0]}." if job.partial_outputs else ""
    return f"{partial_note} Run the same command again to resume."


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
