"""Keyword scores of tools for a question in everyday words."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ..schema import Schema
from ..schema.from_json import JsonSchema
from ..text.ranking import Ranker, split_terms
from ..text.synonyms import expand_query
from .abbreviation import get_summary, remove_links
from .registry import RegisteredTool

# The weights were tuned with benchmarks/tool_search.py.
_FIELD_WEIGHTS = (1.0, 0.4, 0.6)  # For the name and summary, the description, and the parameters.
_SYNONYM_WEIGHT = 0.7
_LENGTH_EXPONENT = 0.4
_DEPRECATED_WEIGHT = 0.5
_VALUE_WEIGHT = 0.5
_MAX_SCHEMA_DEPTH = 3

_DEPRECATED = re.compile(r"\bdeprecated\W*$|^\W*deprecated\b", re.I)
# A value in the question suggests the parameter that takes it.
_VALUE_PATTERNS = {
    "url": re.compile(r"https?://\S+"),
    "email": re.compile(r"(?<!\S)[^\s@]+@\S+"),
    "number id": re.compile(r"#\d+|\b\d+\b"),
    "owner path": re.compile(r"(?<!\S)[\w.-]+/\S+"),
    "file path": re.compile(r"(?<!\S)[\w-]+\.[a-z]{2,4}\b"),
}


class KeywordIndex:
    """BM25 over several fields of each tool, with synonyms, and a prior for general tools."""

    def __init__(self, tools: Sequence[RegisteredTool]) -> None:
        schemas = [tool.schema for tool in tools]
        descriptions = [remove_links(schema.description) for schema in schemas]
        titles = [f"{schema.name} {get_summary(schema.description)}" for schema in schemas]
        parameters = [" ".join(_collect_parameter_words(tool)) for tool in tools]
        self._rankers = [Ranker(texts) for texts in (titles, descriptions, parameters)]
        self.priors = list(map(_compute_prior, schemas))

    def compute_scores(self, query: str) -> list[float]:
        """Return a score for each tool, which is zero if nothing in `query` matches it."""
        scores = [0.0] * len(self.priors)
        for weights in _iter_concepts(query):
            # Only a concept's best term counts, so that a tool gains nothing from listing synonyms.
            best_scores: dict[int, float] = defaultdict(float)
            for term, weight in weights.items():
                for index, score in self._score_term(term).items():
                    best_scores[index] = max(best_scores[index], weight * score)
            for index, score in best_scores.items():
                scores[index] += score * self.priors[index]
        return scores

    def _score_term(self, term: str) -> dict[int, float]:
        scores: dict[int, float] = defaultdict(float)
        for ranker, weight in zip(self._rankers, _FIELD_WEIGHTS, strict=True):
            for index, score in ranker.compute_term_scores(term).items():
                scores[index] += weight * score
        return scores


def _iter_concepts(query: str) -> Iterator[dict[str, float]]:
    """Yield the weighted alternative terms for each word, phrase and kind of value in `query`."""
    for words, pattern in _VALUE_PATTERNS.items():
        if pattern.search(query):
            yield dict.fromkeys(split_terms(words), _VALUE_WEIGHT)
    for term, synonyms in expand_query(query):
        yield dict.fromkeys(synonyms, _SYNONYM_WEIGHT) | ({term: 1.0} if term else {})


def _collect_parameter_words(tool: RegisteredTool) -> set[str]:
    """Return the words of a tool's parameters without compiling its schema, which is slow for hundreds."""
    if isinstance(tool.schema, JsonSchema):
        return set(_iter_schema_words(tool.schema.original_json_schema, 0))
    return set(tool.tool.binding.signature.parameters) if tool.tool.binding else set()


def _iter_schema_words(node: Any, depth: int) -> Iterator[str]:
    """Yield the property names and choices in a JSON Schema, which has not been validated."""
    if not isinstance(node, dict) or depth > _MAX_SCHEMA_DEPTH:
        return
    if isinstance(choices := node.get("enum"), list):
        yield from map(str, choices)
    children = [node.get("items")]
    if isinstance(properties := node.get("properties"), dict):
        yield from map(str, properties)
        children += properties.values()
    if isinstance(branches := node.get("anyOf"), list):
        children += branches
    for child in children:
        yield from _iter_schema_words(child, depth + 1)


def _compute_prior(schema: Schema) -> float:
    """Return a weight that favours a short name, since each further word narrows what a tool is for."""
    prior: float = max(len(set(split_terms(schema.name))), 1) ** -_LENGTH_EXPONENT
    return prior * _DEPRECATED_WEIGHT if _DEPRECATED.search(schema.description) else prior
