"""Estimating a job's requests and input tokens, without sending a request."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from ..documents import Document
from ..documents.page_images import adjust_for_vision
from ..errors import FnExtractError
from ..extraction import Extractor
from ..models import Request
from ..models.pricing import PriceList
from ..models.request import PAGE_IMAGE_TOKENS
from .batches import list_batched_keys
from .journal import Journal


@dataclass
class Estimate:
    """Counts of each chunk's first request. Repairs, retries and output tokens are not included.

    `reused` counts the requests that the journal or a submitted batch would answer.
    The other counts exclude them.
    `input_cost` is the price of `input_tokens` in US dollars without caching, or None if it is unknown.
    """

    documents: int = 0
    requests: int = 0
    input_tokens: int = 0
    reused: int = 0
    unreadable: list[str] = field(default_factory=list)
    input_cost: Decimal | None = None


def compute_estimate(
    documents: Iterable[Document | FnExtractError],
    extractor: Extractor[Any],
    journal: Journal | None,
    *,
    is_batch: bool,
) -> Estimate:
    """Count `documents`, each of which may be a read error, and their first requests."""
    estimate = Estimate()
    batched_keys = list_batched_keys(journal) if journal and is_batch else set()
    for request in _iter_requests(documents, extractor, estimate):
        route = extractor.requester.resolve_route()
        if journal and any(key in batched_keys or journal.get(key) for key in route.iter_keys(request)):
            estimate.reused += 1
        else:
            prices = route.endpoints[0].prices
            _add_request(estimate, request, prices.for_batches() if is_batch else prices)
    return estimate


def _iter_requests(
    documents: Iterable[Document | FnExtractError], extractor: Extractor[Any], estimate: Estimate
) -> Iterator[Request]:
    """Yield each document's first requests. `estimate` gets the document count and what is unreadable."""
    for document in documents:
        estimate.documents += 1
        if not isinstance(document, Document):
            estimate.unreadable.append(str(document))
            continue
        unread_ranges = adjust_for_vision(document).unread if extractor.vision else document.unread
        estimate.unreadable += [unread_range.message for unread_range in unread_ranges]
        if document.text.strip() or (extractor.vision and document.page_images):
            yield from extractor.iter_initial_requests(document)


def _add_request(estimate: Estimate, request: Request, prices: PriceList) -> None:
    token_count = _estimate_tokens(request)
    estimate.requests += 1
    estimate.input_tokens += token_count
    if (cost := prices.price_tokens(input_tokens=token_count)) is not None:
        estimate.input_cost = (estimate.input_cost or 0) + cost


def _estimate_tokens(request: Request) -> int:
    """Return a token for every four bytes of UTF-8. A real tokenizer would need a download for each model."""
    messages: list[Any] = [request.prompt]
    if not isinstance(request.prompt, str):
        messages = [(message.text, getattr(message, "tool_calls", "")) for message in request.prompt]
    payload = [
        messages,
        request.tools,
        request.response_format and request.response_format.schema,
        request.options.get("functions"),
    ]
    byte_count = len(json.dumps(payload, ensure_ascii=False, default=str).encode(errors="replace"))
    return byte_count // 4 + request.page_image_count * PAGE_IMAGE_TOKENS
