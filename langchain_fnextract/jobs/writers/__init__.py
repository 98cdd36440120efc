"""The output formats that are written once all results are known."""

from collections.abc import Callable, Iterable
from typing import IO, Any

from ...results import Extraction

ResultReader = Callable[[], Iterable[Extraction[Any]]]
"""Yields the redacted results from the start, each time it is called."""

Writer = Callable[[ResultReader, dict[str, Any], IO[bytes]], None]
"""Takes the results, the JSON Schema of their data, and the file."""
