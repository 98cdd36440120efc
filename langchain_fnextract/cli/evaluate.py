"""`fnextract eval`: score a model and its settings on labelled texts."""

from pathlib import Path
from typing import Any

import click

from .options import add_extraction_options, pause_garbage_collection
from .printing import print_json


@click.command()
@click.argument("gold", type=click.Path(path_type=Path))
@add_extraction_options
@click.option("--limit", type=click.IntRange(1), help="Score only this many rows, from the top.")
@click.option("--misses", type=click.IntRange(0), default=5, help="The worst rows to show. Default: 5.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def evaluate_extractor(gold: Path, limit: int | None, misses: int, as_json: bool, **options: Any) -> None:
    """Score extraction against GOLD, a JSON Lines file of {"text", "gold"} or {"file", "gold"}."""
    with pause_garbage_collection():
        from .builders import build_extractor, load_labelled_documents
        from .evaluation import Evaluation

        rows = load_labelled_documents(gold, limit, vision=options["vision"] or options["force_vision"])
        extractor = build_extractor(**options, on_error="collect")
    evaluation = Evaluation(extractor, rows, gold)
    evaluation.score_rows()
    if as_json:
        print_json(evaluation.to_json(misses))
    else:
        evaluation.print_report(misses)
    if evaluation.incomplete_count:
        raise SystemExit(1)
