"""A job's totals, and the progress bar that shows them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from ..models import Usage
from ..models.usage import format_cost


@dataclass(frozen=True)
class Summary:
    """A job's totals. `usage` covers the requests that this run sent, and `reused` counts journal hits."""

    documents: int = 0
    failed: int = 0
    records: int = 0
    usage: Usage = field(default_factory=Usage)
    reused: int = 0
    warnings: int = 0

    @property
    def complete(self) -> bool:
        return not self.failed


@contextmanager
def show_progress(
    console: Console,
    total: int | None,
    get_summary: Callable[[], Summary],
    get_phase: Callable[[], str],
    *,
    after_first_reply: bool,
) -> Iterator[None]:
    """Show a progress bar during the block.

    While `get_phase` returns text, that replaces the document count and the time.
    `after_first_reply` delays it, so that the embedded model can first show its download progress.
    """
    start_time, replayed_count = time.monotonic(), 0

    def render_line() -> Table:
        nonlocal start_time, replayed_count
        summary, phase = get_summary(), get_phase()
        is_replaying = summary.reused and not summary.usage.requests
        if phase or is_replaying:  # either would distort the rate
            start_time, replayed_count = time.monotonic(), summary.documents
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(total, summary.documents, width=16, pulse=not summary.documents)
        status = _format_status(summary, total, time.monotonic() - start_time, replayed_count)
        line.add_row(bar, f"{phase}  {_format_usage(summary.usage)}" if phase else status)
        return line

    def start_display() -> None:
        while after_first_reply and not get_summary().usage.requests:
            if finished_event.wait(0.1):
                return
        live_display.start()

    finished_event = threading.Event()
    live_display = Live(console=console, get_renderable=render_line, transient=True, redirect_stdout=False)
    start_thread = threading.Thread(target=start_display, daemon=True)
    start_thread.start()
    try:
        yield
    finally:
        finished_event.set()
        start_thread.join()
        live_display.stop()


def _format_status(summary: Summary, total: int | None, elapsed_seconds: float, replayed_count: int) -> str:
    """Return the counts, and the remaining time if it can be estimated or else the elapsed time."""
    count = summary.documents
    documents = f"{count:,}/{total:,}" if total else f"{count:,}"
    failure_text = f"[red]{summary.failed:,} failed[/]" if summary.failed else "0 failed"
    duration = f"{timedelta(seconds=round(elapsed_seconds))} so far"
    if total and count > replayed_count:
        remaining_seconds = elapsed_seconds / (count - replayed_count) * max(total - count, 0)
        duration = f"{timedelta(seconds=round(remaining_seconds))} left"
    return f"{documents} documents  {_format_usage(summary.usage)}  {failure_text}  {duration}"


def _format_usage(usage: Usage) -> str:
    tokens = f"{usage.total_tokens:,} tokens"
    return tokens if usage.cost is None else f"{tokens}  {format_cost(usage.cost)}"
