"""An endpoint whose requests go to a batch, and whose replies come from an earlier one.

The model's own client builds each request and parses each response, over a transport that does no I/O.
So a batch holds the same requests as a direct run, and gives the same replies and errors.
"""

import json
import threading
from typing import Any, Protocol

import httpx2
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig

from ..errors import DocumentError
from .batch_apis import BatchApi, BatchItem, BatchResponse
from .clients import configure_client
from .endpoint import Endpoint
from .introspection import describe_endpoint
from .request import DeferredRequestError, Request
from .requester import Requester

_FORWARDED_HEADERS = ("anthropic-beta",)


class BatchQueue(Protocol):
    def get_response(self, key: str) -> BatchResponse | None: ...
    def add_item(self, item: BatchItem) -> None: ...


def create_batch_api(requester: Requester) -> BatchApi:
    """Return the batch API of the requester's model, or raise if it has none."""
    endpoint, *fallbacks = requester.resolve_route().endpoints
    if endpoint.profile.batch_api is None:
        raise DocumentError(
            f"--batch needs ChatOpenAI or ChatAnthropic, but the {describe_endpoint(endpoint.model)} is a "
            f"{type(endpoint.model).__name__}. Omit --batch."
        )
    if fallbacks:
        raise DocumentError("--batch can't use a model's fallbacks. Pass one model, or omit --batch.")
    return endpoint.profile.batch_api(endpoint.model)


class BatchEndpoint(Endpoint):
    """Replaces `endpoint`, with the same keys. A request that `queue` can't answer is added to it."""

    def __init__(self, endpoint: Endpoint, api: BatchApi, queue: BatchQueue) -> None:
        super().__init__(endpoint.model, endpoint.options, endpoint.binding, None, is_retried=False)
        self.prices = self.prices.for_batches()
        self._queue, self._base_path = queue, api.base_url.path
        self._exchange = threading.local()
        self._unforced_keys: set[str] = set()
        model = api.redirect_model(
            self.model, httpx2.Client(transport=httpx2.MockTransport(self._handle_request))
        )
        model = model.model_copy(update={"cache": False, "rate_limiter": None, "disable_streaming": True})
        self.client = configure_client(model, self.timeout, self.profile.get_client_updates)

    def get_max_retries(self, max_retries: int | None, *, default: int) -> int:
        """Return 0, since the queue has already repeated a failed item."""
        return 0

    def _send_request(self, request: Request, config: RunnableConfig | None, is_forced: bool) -> AIMessage:
        key = self.compute_key(request)
        response = self._queue.get_response(key)
        if response and response.status != 200 and not is_forced and key not in self._unforced_keys:
            response = None  # the error may be about a forced call, which this request no longer has
        self._exchange.response, self._exchange.request = response, None
        if response:
            return super()._send_request(request, config, is_forced)
        self._queue.add_item(self._capture_item(key, request, is_forced))
        if not is_forced:
            self._unforced_keys.add(key)
        raise DeferredRequestError("The request is in no finished batch. Run the job again.")

    def _capture_item(self, key: str, request: Request, is_forced: bool) -> BatchItem:
        """Return the HTTP request that the client makes for `request`. No callback sees it."""
        client, prompt, options = self._prepare_call(self.client, request, None, is_forced)
        try:
            client.model_copy(update={"callbacks": None}).invoke(prompt, {"callbacks": []}, **options)
        except Exception:
            if self._exchange.request is None:
                raise
        http_request = self._exchange.request
        headers = {
            name: http_request.headers[name] for name in _FORWARDED_HEADERS if name in http_request.headers
        }
        return BatchItem(
            key, http_request.url.path.removeprefix(self._base_path), http_request.content, headers
        )

    def _handle_request(self, request: Any) -> Any:
        self._exchange.request = request
        status, body = self._exchange.response or BatchResponse(400, {})
        # Escaped, since a reply may hold a lone surrogate.
        return httpx2.Response(status, content=json.dumps(body), headers={"Content-Type": "application/json"})
