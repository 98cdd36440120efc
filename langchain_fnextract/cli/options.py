"""The options, error type and start-up helper that several commands share."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class InvalidUsageError(click.ClickException):
    """Exits with status 2 as `click.UsageError` does, but prints only one line."""

    exit_code = 2


def _read_api_key(context: click.Context, parameter: click.Parameter, variable: str | None) -> str | None:
    """Return the variable's value. A key given as an argument would show in the process list."""
    if variable is None:
        return None
    if not os.environ.get(variable):
        # The argument is not quoted, in case it is the key itself.
        raise click.UsageError(
            "--model-api-key-env must name an environment variable that is set. Export the key, "
            "and pass the variable's name without a $."
        )
    return os.environ[variable]


def _combine_options(*options: Decorator) -> Decorator:
    """Return one decorator that adds `options` to a command, in order."""
    return lambda command: reduce(lambda function, option: option(function), reversed(options), command)


add_model_options = _combine_options(
    click.option(
        "--model",
        metavar="NAME",
        help="openai:NAME, local:HUB_ID_OR_PATH or PROVIDER:NAME. "
        "Default: $FNEXTRACT_MODEL, or else the embedded model.",
    ),
    click.option("--base-url", metavar="URL", help="An OpenAI-compatible server, such as Ollama or vLLM."),
    click.option(
        "--model-api-key-env",
        "model_api_key",
        metavar="VARIABLE",
        callback=_read_api_key,
        help="The environment variable that holds that server's key. It never gets $OPENAI_API_KEY "
        "unless you name it here.",
    ),
)

add_extraction_options = _combine_options(
    click.option(
        "--schema",
        required=True,
        metavar="SCHEMA",
        help='A JSON Schema file, module:Class, file.py:Class, or fields such as "name, age: int".',
    ),
    click.option("--many", is_flag=True, help="Extract a list of such records."),
    click.option("--examples", type=click.Path(path_type=Path), help='JSON Lines of {"text", "gold"}.'),
    click.option("--instructions", metavar="TEXT", help="More guidance for the model."),
    add_model_options,
    click.option("--verifier", metavar="NAME", help="A model for a second extraction, to compare with."),
    click.option("--vision", is_flag=True, help="Send the page images of PDFs and scans beside the text."),
    click.option(
        "--force-vision", is_flag=True, help="As --vision, for a model that LangChain has no profile for."
    ),
    click.option(
        "--infer-table-mapping",
        is_flag=True,
        help="Have the model read a sample of a long table's rows, and code extract the rows like them.",
    ),
    click.option("--concurrency", type=click.IntRange(1), default=8, help="Requests at once. Default: 8."),
    click.option("--chunk-size", type=click.IntRange(1), help="Characters to read in one request."),
)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the collector during imports, then freeze their objects, which live until the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
