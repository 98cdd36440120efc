"""The label that precedes a field's value in every record of a list, such as "Invoice: " for its number."""

import re
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import chain, compress

from .evidence import Span
from .mentions import Mentions, Value
from .records import Path, Record, strip_indexes

_MAX_LABEL_LENGTH = 30
_LABEL = re.compile(r"[^\W\d_][^\d\n]*\Z")


def find_labeled_mentions(text: str, records: list[Record], mentions: Mentions) -> dict[Path, Mentions]:
    """Return, for each field whose distinct numbers share a label, only their mentions after that label.

    Other values are not filtered. They seldom occur by coincidence, and may have a label only in a summary.
    """
    field_values: defaultdict[Path, set[Value]] = defaultdict(set)
    for record in records:
        for path, value in zip(record.paths, record.values, strict=True):
            if isinstance(value, int | float | Decimal) or str(value).isdecimal():
                field_values[strip_indexes(path)].add(value)
    labeled_mentions = {}
    for field, values in field_values.items():
        if len(values) > 1 and (field_mentions := _filter_by_common_label(text, values, mentions)):
            labeled_mentions[field] = field_mentions
    return labeled_mentions


def _filter_by_common_label(text: str, values: set[Value], mentions: Mentions) -> Mentions:
    """Return the mentions after the rarest label that all `values` have. A frequent one is their items'."""
    labels = {value: [_get_label(text, span) for span in mentions[value]] for value in values}
    common_labels = set.intersection(*map(set, labels.values())) - {""}
    if not common_labels:
        return {}
    counts = Counter(chain(*labels.values()))
    min_count = min(counts[label] for label in common_labels)
    rarest_labels = {label for label in common_labels if counts[label] == min_count}
    return {
        value: list(compress(mentions[value], map(rarest_labels.__contains__, labels[value])))
        for value in values
    }


def _get_label(text: str, span: Span) -> str:
    """Return the words before `span` on its line, back to the previous digit."""
    match = _LABEL.search(text, max(span.start - _MAX_LABEL_LENGTH, 0), span.start)
    return match[0] if match else ""
