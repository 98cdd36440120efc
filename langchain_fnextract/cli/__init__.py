"""The `fnextract` command. Its modules import LangChain only once a command runs."""

import io
import sys
from typing import Any

import click

from ..errors import FnExtractError, MissingExtraError, SchemaError
from . import ask, evaluate, extract, review, serve
from .options import InvalidUsageError


class _CommandGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Run a command, and report an `FnExtractError` as one line."""
        try:
            return super().invoke(ctx)
        except FnExtractError as error:
            printable_text = "".join(char if char.isprintable() else " " for char in str(error))
            message = " ".join(printable_text.split())
            if isinstance(error, SchemaError | MissingExtraError):
                raise InvalidUsageError(message) from error
            raise click.ClickException(message) from error


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="langchain-fnextract")
def main() -> None:
    """Turn text into typed records with evidence, and questions into function calls."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may lack a result's characters


main.add_command(ask.answer_question, "ask")
main.add_command(evaluate.evaluate_extractor, "eval")
main.add_command(extract.extract_records, "extract")
main.add_command(review.review_output, "review")
main.add_command(serve.run_server, "serve")
