"""Keyword ranking of examples or tools against a query."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(rf"([{UNSPACED_SCRIPTS}]+)|((?:(?![{UNSPACED_SCRIPTS}])[^\W_])+)")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_MAX_STEMMED_LENGTH = 40


def split_terms(text: str) -> list[str]:
    """Return each word's English stem, and the unigrams and bigrams of scripts that have no spaces."""
    terms: list[str] = []
    text = _CAMEL_CASE_BOUNDARY.sub(" ", unicodedata.normalize("NFKC", text)).casefold()
    for characters, word in _TOKEN.findall(text):
        if word:
            # Numbers and ids have no stem, and would evict words from the cache.
            terms.append(_stem_word(word) if word.isalpha() and len(word) <= _MAX_STEMMED_LENGTH else word)
        else:
            terms += [*characters, *map("".join, pairwise(characters))]
    return terms


@lru_cache(maxsize=50_000)
def _stem_word(word: str) -> str:
    # Imported lazily, because it imports the stemmers of every language.
    import snowballstemmer  # type: ignore[import-untyped]

    # A stemmer has mutable state, so each call creates one instead of sharing it between threads.
    return str(snowballstemmer.stemmer("english").stemWord(word))


class Ranker:
    """BM25 over a fixed list of texts."""

    def __init__(self, texts: Iterable[str]) -> None:
        # Imported lazily, because it imports NumPy.
        from rank_bm25 import BM25Plus  # type: ignore[import-untyped]

        documents = [split_terms(text) or [""] for text in texts]
        # BM25Okapi gives a weight <= 0 to a term in half the texts, which is common with few texts.
        self._index = BM25Plus(documents, delta=0) if documents else None
        self._term_scores: dict[str, dict[int, float]] = {}

    def compute_scores(self, query: str) -> list[float]:
        """Return a score for each text, which is zero if it shares no term with `query`."""
        if self._index is None:
            return []
        terms = [term for term in dict.fromkeys(split_terms(query)) if term in self._index.idf]
        return list(self._index.get_scores(terms).tolist())

    def compute_term_scores(self, term: str) -> dict[int, float]:
        """Return the score of each text that contains `term`, by index."""
        if self._index is None or term not in self._index.idf:
            return {}
        if term not in self._term_scores:
            scores = self._index.get_scores([term]).tolist()
            self._term_scores[term] = {index: score for index, score in enumerate(scores) if score}
        return self._term_scores[term]

    def find_top_indexes(self, query: str, count: int) -> list[int]:
        """Return the indexes of the `count` best matches, best first. Ties keep their order."""
        scores = self.compute_scores(query)
        return sorted(range(len(scores)), key=lambda index: -scores[index])[: max(count, 0)]
