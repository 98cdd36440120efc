"""Select the examples for the embedded model's fixed prefix, and find the fields that are quotes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate

from ...alignment import Span, find_mentions
from ...records.paths import to_field_path
from ...records.tree import Leaf, iter_leaves
from ...schema import Path
from ...text.ranking import split_terms
from ..examples import Example

# The engine evaluates a fixed prefix once in each process, at about 20 tokens a second on two cores.
_MAX_PREFIX_TOKENS = 1400
# Approximates one token of the model's tokenizer. Non-Latin scripts take one for each byte.
_TOKEN = re.compile(rb"[A-Z]?[a-z]{1,8}|[A-Z]{1,3}|[^ ]")
_TEMPLATE_TOKEN_COUNT = 16
_MAX_EXAMPLE_COUNT = 32
_MAX_CANDIDATE_COUNT = 500
_MAX_TEXT_LENGTH = 400
_MIN_QUOTED_FRACTION = 0.7


def find_quoted_paths(pool: Sequence[Example]) -> set[Path]:
    """Return the fields whose values are mostly quotes from their example's text."""
    value_counts: Counter[Path] = Counter()
    quote_counts: Counter[Path] = Counter()
    for example in pool:
        for path, leaf in iter_leaves(example.tree):
            field_path = to_field_path(path)
            value_counts[field_path] += 1
            if type(leaf.value) is str and _is_quote(leaf.value, example.text):
                quote_counts[field_path] += 1
    return {
        path for path, count in value_counts.items() if quote_counts[path] >= _MIN_QUOTED_FRACTION * count
    }


def _is_quote(value: str, text: str) -> bool:
    return " ".join(value.split()) in " ".join(text.split())


def abridge_text(example: Example) -> str:
    """Return an example's text. A long text is reduced to the lines around the example's values."""
    values = [
        (path, leaf) for path, leaf in iter_leaves(example.tree) if leaf.quote or not leaf.has_weak_span
    ]
    if len(example.text) <= _MAX_TEXT_LENGTH or not all(leaf.span for _, leaf in values):
        return example.text
    spans = [_find_labelled_mention(example.text, path, leaf) for path, leaf in values]
    return _select_context_lines(example.text, spans) or example.text[:_MAX_TEXT_LENGTH]


def _select_context_lines(text: str, spans: Sequence[Span]) -> str:
    """Return the lines of `text` that are within two lines of one of `spans`."""
    lines = re.findall(r".*\n|.+", text)
    selected_indexes: set[int] = set()
    for index, (line, end) in enumerate(zip(lines, accumulate(map(len, lines)), strict=True)):
        if any(span.start < end and end - len(line) < span.end for span in spans):
            selected_indexes.update(range(index - 2, index + 3))
    return "".join(line for index, line in enumerate(lines) if index in selected_indexes).strip()


def _find_labelled_mention(text: str, path: Path, leaf: Leaf) -> Span:
    """Return the last mention that follows its field's name, as in "Total: 5.00", or else the leaf's span."""
    assert leaf.span
    name_terms = set() if leaf.quote or int in map(type, path) else set(split_terms(str(path[-1])))
    labelled_spans = [
        span
        for span in find_mentions(text, leaf.value)
        if name_terms & set(split_terms(text[max(span.start - 30, 0) : span.start]))
    ]
    return labelled_spans[-1] if labelled_spans else leaf.span


def select_fixed_examples(pool: Sequence[Example], format_reply: Callable[[Example], str]) -> list[Example]:
    """Return the examples that fit the prefix, preferring short ones with rare fields, labels and values."""
    token_counts = {
        example: _estimate_token_count(f"{abridge_text(example)} {format_reply(example)}")
        for example in pool[:_MAX_CANDIDATE_COUNT]
    }
    if len(pool) <= _MAX_EXAMPLE_COUNT and sum(token_counts.values()) <= _MAX_PREFIX_TOKENS:
        return list(pool)
    features = {example: _list_features(example) for example in token_counts}
    coverage_counts: Counter[object] = Counter()
    selection: list[Example] = []
    remaining_budget = _MAX_PREFIX_TOKENS

    def score_example(example: Example) -> float:
        novelty = 1.0
        if example.quotes:
            novelty = len(example.quotes - coverage_counts.keys()) / len(example.quotes)
        rarity = sum((1 + coverage_counts[feature]) ** -1.5 for feature in features[example])
        return float(rarity * novelty / token_counts[example] ** 0.5)

    while len(selection) < _MAX_EXAMPLE_COUNT:
        candidates = [
            example
            for example in token_counts
            if example not in selection and token_counts[example] <= remaining_budget
        ]
        if not candidates:
            break
        best_example = max(candidates, key=score_example)
        selection.append(best_example)
        coverage_counts.update(features[best_example] | best_example.quotes)
        remaining_budget -= token_counts[best_example]
    return selection[::-1] or [min(token_counts, key=token_counts.__getitem__)]


def _estimate_token_count(text: str) -> int:
    return len(_TOKEN.findall(text.encode(errors="replace"))) + _TEMPLATE_TOKEN_COUNT


def _list_features(example: Example) -> set[object]:
    """Return the filled fields, with the values that aren't quotes. An empty example has the feature `()`."""
    features = {
        (to_field_path(path), None if leaf.span and not leaf.has_weak_span else leaf.value)
        for path, leaf in iter_leaves(example.tree)
    }
    return set(features) or {()}
