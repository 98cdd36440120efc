"""`fnextract ask`: answer a question by calling tools."""

import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import FnExtractError
from .options import add_model_options, pause_garbage_collection
from .printing import escape_text, print_json

if TYPE_CHECKING:
    from ..calling import Caller
    from ..results import Call, Outcome
    from .saved_run import SavedRun

_PREVIEW_CHARS = 300


@click.command()
@click.argument("question", required=False)
@click.option(
    "--tools",
    "modules",
    multiple=True,
    metavar="MODULE",
    help="A module or .py file, for its public functions, or MODULE:NAME for one tool or list. Repeatable.",
)
@click.option("--openapi", metavar="SPEC", help="An OpenAPI file or URL.")
@click.option("--api-url", metavar="URL", help="The API's address, if not the one in the spec.")
@click.option(
    "--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="Sent to the API. Repeatable."
)
@click.option("--allow-writes", is_flag=True, help="Also offer the API's operations that change data.")
@click.option("--sql", metavar="URL", help="A database to read: a SQLAlchemy URL or a SQLite file.")
@click.option("--queries", type=click.Path(path_type=Path), help="A file of named queries for --sql.")
@click.option("--search", is_flag=True, help="Search the web with Tavily. Needs $TAVILY_API_KEY.")
@add_model_options
@click.option(
    "--style", type=click.Choice(["native", "python", "raven", "functions"]), help="How calls are written."
)
@click.option("--instructions", metavar="TEXT", help="More guidance for the model.")
@click.option("--max-rounds", type=click.IntRange(1), default=8, help="The maximum model turns. Default: 8.")
@click.option("--confirm", is_flag=True, help="Ask before each call.")
@click.option(
    "--interrupt-on", multiple=True, metavar="TOOL", help="Pause before this tool's calls. Repeatable."
)
@click.option(
    "--state",
    "state_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file that holds the run until it finishes. Without QUESTION, that run is resumed.",
)
@click.option(
    "--approve", "approved_ids", multiple=True, metavar="ID", help="Run this pending call. Repeatable."
)
@click.option(
    "--refuse", "refused_ids", multiple=True, metavar="ID", help="Refuse this pending call. Repeatable."
)
@click.option("--dry-run", is_flag=True, help="Show the proposed calls and run none.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole outcome as JSON.")
def answer_question(
    question: str | None,
    model: str | None,
    base_url: str | None,
    model_api_key: str | None,
    confirm: bool,
    interrupt_on: tuple[str, ...],
    state_path: Path | None,
    approved_ids: tuple[str, ...],
    refused_ids: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
    style: Any,
    instructions: str | None,
    max_rounds: int,
    **tool_options: Any,
) -> None:
    """Answer QUESTION by calling tools.

    The answer goes to standard output, and the calls to standard error. If the model needs to know more,
    a terminal prompts for your reply; otherwise its question is printed and the exit status is 1.
    """
    saved_run = None
    if state_path:
        from .saved_run import open_saved_run

        saved_run = click.get_current_context().with_resource(open_saved_run(state_path, interrupt_on))
        interrupt_on = saved_run.interrupt_on
    elif interrupt_on:
        raise click.UsageError("--interrupt-on needs --state FILE, to save the paused run.")
    decisions = dict.fromkeys(approved_ids, True) | dict.fromkeys(refused_ids, False)
    _check_question(question, saved_run, has_decisions=bool(decisions))
    with pause_garbage_collection(), redirect_stdout(sys.stderr):  # keeps tools' output out of the answer
        from ..calling import Caller
        from .builders import load_model, load_tools

        caller = Caller(
            load_tools(**tool_options),
            load_model(model, base_url, model_api_key),
            style=style,
            instructions=instructions,
            max_rounds=max_rounds,
            approve=_confirm_call if confirm else None,
            interrupt_on=interrupt_on or None,
        )
    input: Any = question
    if saved_run and saved_run.outcome is not None:
        input = caller.prepare_resumption(saved_run.outcome, decisions)
    if dry_run:
        _print_plan(caller.plan(input), as_json=as_json)
    else:
        _print_answer(caller, input, saved_run, as_json=as_json)


def _check_question(question: str | None, saved_run: "SavedRun | None", *, has_decisions: bool) -> None:
    """Require either a question or a saved run to resume."""
    if saved_run and saved_run.outcome is not None:
        if question is not None:
            raise click.UsageError(
                f"{saved_run.path} holds an unfinished run. Omit QUESTION to resume it, or delete the file."
            )
    elif has_decisions:
        raise click.UsageError("--approve and --refuse need --state with the file of an unfinished run.")
    elif not (question or "").strip():
        raise click.UsageError("The question is empty. Pass QUESTION, or --state with an unfinished run.")


def _print_plan(calls: list["Call"], *, as_json: bool) -> None:
    if as_json:
        print_json([call.model_dump(mode="json") for call in calls])
    else:
        click.echo("\n".join(map(_format_call_line, calls)) or "No call.")


def _print_answer(caller: "Caller", input: Any, saved_run: "SavedRun | None", *, as_json: bool) -> None:
    """Run `caller` and print its outcome. Raise if it ends in a pause, a question or a failed call."""
    try:
        with redirect_stdout(sys.stderr):
            outcome = _run_conversation(
                caller, input, saved_run, interactive=sys.stdin.isatty() and not as_json
            )
    except FnExtractError as error:
        if saved_run and error.partial is not None and error.partial.calls:
            saved_run.save_outcome(error.partial)
        if as_json and error.partial is not None:
            print_json(error.partial.to_json())
        raise
    if as_json:
        print_json(outcome.to_json())
    elif not outcome.pending_calls:
        click.echo(escape_text(outcome.answer or outcome.question or ""))
    _raise_if_unanswered(outcome)


def _raise_if_unanswered(outcome: "Outcome") -> None:
    """Raise `ClickException` if `outcome` ends in a pause, a question or a failed call."""
    if outcome.pending_calls:
        lines = [f"  {escape_text(call.id)}  {_format_call_line(call)}" for call in outcome.pending_calls]
        summary = (
            "The run is paused. Repeat the command without QUESTION, and with --approve ID or --refuse ID:"
        )
        raise click.ClickException("\n".join([summary, *lines]))
    if outcome.question:
        raise click.ClickException("The model needs to know more. Ask again with that detail.")
    if outcome.calls and outcome.calls[-1].exception is not None:
        raise click.ClickException(f"The last call failed: {escape_text(str(outcome.calls[-1].error))}")


def _run_conversation(
    caller: "Caller", input: Any, saved_run: "SavedRun | None", *, interactive: bool
) -> "Outcome":
    """Print each call as it starts and ends. If `interactive`, prompt for replies to model questions."""
    earlier_calls = saved_run.outcome["calls"] if saved_run and saved_run.outcome else []
    printed_statuses = {index: call["status"] for index, call in enumerate(earlier_calls)}
    while True:
        for outcome in caller.stream(input):
            if saved_run:
                saved_run.save_outcome(outcome)
            _print_status_changes(outcome, printed_statuses)
        if not (outcome.question and interactive):
            return outcome
        reply = click.prompt(escape_text(outcome.question), prompt_suffix=" ", err=True)
        input, printed_statuses = [*outcome.messages, reply], {}


def _print_status_changes(outcome: "Outcome", printed_statuses: dict[int, str]) -> None:
    """Print the calls that started or ended since `printed_statuses`, and update that."""
    for index, call in enumerate(outcome.calls):
        if index not in printed_statuses:
            click.secho(f"→ {_format_call_line(call)}", err=True, bold=True)
        if call.status not in ("proposed", "running", printed_statuses.get(index)):
            _print_call_result(call)
        printed_statuses[index] = call.status


def _print_call_result(call: "Call") -> None:
    if call.status == "pending":
        click.secho(escape_text(f"? {call.name}: {call.error or 'It needs a decision.'}"), err=True)
        return
    text = " ".join((call.error or _preview_result(call.result)).split())
    if call.error:
        click.secho(escape_text(f"✗ {call.name}: {text}"), err=True, fg="red")
    else:
        click.secho(escape_text(f"← {call.name}: {text}"), err=True, dim=True)


def _preview_result(result: Any) -> str:
    """Return the start of `result` as text. A figure is saved to a temporary file instead."""
    from ..tools.rendering import render_result

    if not hasattr(type(result), "savefig"):
        return render_result(result, _PREVIEW_CHARS)
    with tempfile.NamedTemporaryFile(prefix="figure-", suffix=".png", delete=False) as image_file:
        result.savefig(image_file, format="png")
    return f"a figure, saved as {image_file.name}"


def _confirm_call(call: "Call") -> bool:
    return click.confirm(f"Run {_format_call_line(call)}?", err=True)


def _format_call_line(call: "Call") -> str:
    from ..replies import format_call

    return escape_text(format_call(call.name, call.args))
