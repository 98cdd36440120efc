"""Alignment of values to spans of a text. There is no fuzzy matching: a near match gets no span."""

from collections.abc import Iterable
from typing import Any

from ..errors import InputTypeError, truncate_repr
from ..text.conventions import Conventions
from ..text.placeholders import is_placeholder
from .evidence import ContextSpan, Evidence, Span
from .implied import IMPLIED_VALUES, ImpliedValueAligner
from .mentions import MentionIndex, Mentions
from .records import Path, collect_records, to_searchable_value
from .span_assignment import SpanAssigner
from .table_cells import drop_foreign_placeholders, move_to_field_columns

__all__ = ["ContextSpan", "Evidence", "Span", "align_values", "find_absent", "find_mentions", "locate"]


def align_values(
    text: str, tree: Any, conventions: Conventions | None = None, shift: int = 0
) -> dict[Path, Span | None]:
    """Return a span, or None, for each string, number, date and time in nested dicts and lists.

    Each dict in a list is a record. Its repeated values get the mentions that are nearest each other.
    If `text` is an excerpt, `conventions` are its document's, where its offsets are greater by `shift`.
    """
    records = collect_records(tree)
    index = MentionIndex(text, conventions, shift)
    mentions = index.find_mentions({value: None for record in records for value in record.values})
    assigner = SpanAssigner(text, records, mentions)
    spans = assigner.assign_spans()
    # The slower searches are only for the records that the faster ones did not align.
    if extended := index.extend_mentions({value: mentions[value] for value in assigner.uncertain_values}):
        mentions |= extended
        assigner = SpanAssigner(text, records, mentions)
        spans = assigner.assign_spans()
    move_to_field_columns(text, assigner.ambiguous_records, mentions, spans)
    if any(map(is_placeholder, assigner.uncertain_values)):
        drop_foreign_placeholders(assigner.segments, records, spans)
    if not IMPLIED_VALUES.isdisjoint(mentions):
        aligner = ImpliedValueAligner(index, assigner.segments)
        for record in records:
            aligner.align_record(record, spans)
    return spans


def find_mentions(text: str, value: object) -> list[Span]:
    """Return every span of `text` that matches `value`, in order."""
    searchable = to_searchable_value(value)
    if searchable is None:
        return []
    index = MentionIndex(text)
    mentions = index.find_mentions([searchable])
    return (mentions | index.extend_mentions(mentions))[searchable]


def find_absent(text: str, values: Iterable[str]) -> set[str]:
    """Return the non-blank strings in `values` that have no mention in `text`."""
    index = MentionIndex(text)
    mentions = index.find_mentions({value: None for value in values if value.strip()})
    absent: Mentions = {value: [] for value, spans in mentions.items() if not spans}
    return set(map(str, absent.keys() - index.extend_mentions(absent).keys()))


def locate(text: str, values: Iterable[object]) -> list[Evidence | None]:
    """Return the evidence in `text` for each of `values`, or None where there is none.

    A value prefers a mention that is not assigned to another value.
    """
    if not isinstance(text, str):
        raise InputTypeError(
            f"locate(): text must be a str, got {type(text).__name__}. Pass the document's text."
        )
    if isinstance(values, str | bytes) or not (
        isinstance(values, Iterable) or hasattr(values, "__getitem__")
    ):
        raise InputTypeError(
            f"locate(): values must be a list, got {truncate_repr(values)}. Write locate(text, [value])."
        )
    leaves = [to_searchable_value(value) for value in values]
    evidence: list[Evidence | None] = [None] * len(leaves)
    for (index,), span in align_values(text, leaves).items():
        if span:
            start, end, exact = span
            evidence[int(index)] = Evidence(
                start=start, end=end, text=text[start:end], page=None, exact=exact
            )
    return evidence
