"""Similarity of tools to a query, by the user's `Embeddings`."""

import threading
from collections.abc import Sequence
from typing import Any

from langchain_core.embeddings import Embeddings

from ..errors import ToolError

_MAX_TEXT_CHARACTERS = 1000  # Within the token limit of common embedding models.


class EmbeddingIndex:
    """Embeds `texts` once, at the first query."""

    def __init__(self, embeddings: Embeddings, texts: Sequence[str]) -> None:
        self._embeddings, self._texts = embeddings, texts
        self._lock = threading.Lock()
        self._vectors: Any = None

    def compute_similarities(self, query: str) -> list[float]:
        """Return the cosine similarity of each text to `query`. This blocks on the embedding model."""
        try:
            with self._lock:
                if self._vectors is None:
                    texts = [text[:_MAX_TEXT_CHARACTERS] for text in self._texts]
                    self._vectors = _normalize_vectors(self._embeddings.embed_documents(texts), len(texts))
            [vector] = _normalize_vectors([self._embeddings.embed_query(query[:_MAX_TEXT_CHARACTERS])], 1)
            return list((self._vectors @ vector).tolist())
        except Exception as error:
            raise ToolError(
                f"embeddings failed in tool search: {type(error).__name__}: {error}. "
                "Check the embedding model, or omit embeddings to search by keywords."
            ) from error


def _normalize_vectors(vectors: list[list[float]], expected_count: int) -> Any:
    import numpy  # Imported lazily, because most runs don't need it.

    matrix = numpy.array(vectors, dtype=float)
    if matrix.ndim != 2 or len(matrix) != expected_count or not numpy.isfinite(matrix).all():
        raise ValueError(f"expected {expected_count} vectors of finite numbers, got the shape {matrix.shape}")
    return matrix / numpy.linalg.norm(matrix, axis=1, keepdims=True).clip(min=1e-12)
