"""OpenAI's and Anthropic's batch APIs, behind one interface. They raise their SDK's errors."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ..errors import ModelError

_MAX_READ_RETRIES = 5
_MAX_LISTED_BATCHES = 1000
_TRANSFER_TIMEOUT = 600.0
_STATUS_BY_ANTHROPIC_ERROR = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}


class BatchItem(NamedTuple):
    """The HTTP request that the model's client would have sent. `path` follows the base URL."""

    key: str
    path: str
    body: bytes
    headers: dict[str, str]


class BatchResponse(NamedTuple):
    """The HTTP response that an item would have got on its own."""

    status: int
    body: Any

    @classmethod
    def from_failure(cls, reason: str) -> "BatchResponse":
        """Return a server error for an item that was not processed."""
        return cls(503, {"error": {"message": f"The batch request was not processed: {reason}"}})


class RejectedBatchError(ModelError):
    """None of a batch was processed. `is_queue_full` says that the account may not queue so many tokens."""

    def __init__(self, message: str, *, is_queue_full: bool) -> None:
        super().__init__(message, fatal=True)
        self.is_queue_full = is_queue_full


class BatchApi(ABC):
    """The batch API of one model's provider."""

    max_item_count: int
    max_bytes = 100_000_000  # half of either provider's limit, since a batch is built in memory

    def __init__(self, sdk_client: Any) -> None:
        self.base_url = sdk_client.base_url
        self._client = sdk_client.with_options(max_retries=_MAX_READ_RETRIES, timeout=_TRANSFER_TIMEOUT)
        # A request whose response was lost may have created a batch, so the SDK must not repeat it.
        self._creating_client = self._client.with_options(max_retries=0)

    @abstractmethod
    def redirect_model(self, model: Any, http_client: Any) -> Any:
        """Return a copy of `model` that sends its requests through `http_client`."""

    @abstractmethod
    def prepare_batch(self, items: Sequence[BatchItem]) -> str:
        """Upload `items` if needed, unbilled. Return the reference for `create_batch` and `find_batches`."""

    @abstractmethod
    def create_batch(self, items: Sequence[BatchItem], reference: str) -> str:
        """Submit `items`, and return the batch's id."""

    @abstractmethod
    def find_batches(self, reference: str) -> list[str]:
        """Return the ids of the recent batches that `create_batch` may have created for `reference`."""

    @abstractmethod
    def fetch_responses(self, batch_id: str) -> Iterator[tuple[str, BatchResponse]] | None:
        """Return each item's key and response, or None if the batch has not ended."""


class OpenAIBatchApi(BatchApi):
    max_item_count = 50_000

    def __init__(self, model: Any) -> None:
        super().__init__(model.root_client)

    def redirect_model(self, model: Any, http_client: Any) -> Any:
        return model.model_copy(update={"root_client": self._client.with_options(http_client=http_client)})

    def prepare_batch(self, items: Sequence[BatchItem]) -> str:
        lines = (
            {
                "custom_id": item.key,
                "method": "POST",
                "url": f"/v1/{item.path}",
                "body": json.loads(item.body),
            }
            for item in items
        )
        content = b"".join(json.dumps(line, ensure_ascii=False).encode() + b"\n" for line in lines)
        return str(self._client.files.create(file=("requests.jsonl", content), purpose="batch").id)

    def create_batch(self, items: Sequence[BatchItem], reference: str) -> str:
        batch = self._creating_client.batches.create(
            input_file_id=reference, endpoint=f"/v1/{items[0].path}", completion_window="24h"
        )
        return str(batch.id)

    def find_batches(self, reference: str) -> list[str]:
        batches = islice(self._client.batches.list(limit=100), _MAX_LISTED_BATCHES)
        return list(islice((batch.id for batch in batches if batch.input_file_id == reference), 1))

    def fetch_responses(self, batch_id: str) -> Iterator[tuple[str, BatchResponse]] | None:
        batch = self._client.batches.retrieve(batch_id)
        if batch.status not in ("completed", "expired", "cancelled", "failed"):
            return None
        return self._iter_responses(batch)

    def _iter_responses(self, batch: Any) -> Iterator[tuple[str, BatchResponse]]:
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            for row in _parse_rows(self._client.files.content(file_id).content):
                if response := row.get("response"):
                    yield row["custom_id"], BatchResponse(response["status_code"], response["body"])
                else:
                    yield row["custom_id"], BatchResponse.from_failure(str(row.get("error")))
        if batch.status == "failed":
            errors = (batch.errors and batch.errors.data) or []
            is_queue_full = any(error.code == "token_limit_exceeded" for error in errors)
            reason = errors[0].message if errors else "No reason was given."
            raise RejectedBatchError(
                f"The batch {batch.id} was rejected: {reason}", is_queue_full=is_queue_full
            )


class AnthropicBatchApi(BatchApi):
    max_item_count = 100_000

    def __init__(self, model: Any) -> None:
        super().__init__(model._client)  # `model.client` holds only one that the user passed

    def redirect_model(self, model: Any, http_client: Any) -> Any:
        return model.model_copy(update={"client": self._client.with_options(http_client=http_client)})

    def prepare_batch(self, items: Sequence[BatchItem]) -> str:
        """Return the size, which is all that identifies a batch before its results do."""
        return str(len(items))

    def create_batch(self, items: Sequence[BatchItem], reference: str) -> str:
        requests = [{"custom_id": item.key, "params": json.loads(item.body)} for item in items]
        batch = self._creating_client.messages.batches.create(
            requests=requests, extra_headers=items[0].headers
        )
        return str(batch.id)

    def find_batches(self, reference: str) -> list[str]:
        batches = islice(self._client.messages.batches.list(limit=100), _MAX_LISTED_BATCHES)
        return [batch.id for batch in batches if sum(dict(batch.request_counts).values()) == int(reference)]

    def fetch_responses(self, batch_id: str) -> Iterator[tuple[str, BatchResponse]] | None:
        batch = self._client.messages.batches.retrieve(batch_id)
        if batch.processing_status != "ended":
            return None
        if batch.archived_at:
            return iter(())
        # The SDK's `results` sends the key to `results_url`, which behind a gateway is another server.
        content = self._client.get(f"/v1/messages/batches/{batch_id}/results", cast_to=bytes)
        return ((row["custom_id"], _convert_anthropic_result(row["result"])) for row in _parse_rows(content))


def _parse_rows(content: bytes) -> Iterator[Any]:
    """Parse JSON Lines from bytes, because text would also be split at a U+2028 in a reply."""
    return map(json.loads, filter(None, content.splitlines()))


def _convert_anthropic_result(result: dict[str, Any]) -> BatchResponse:
    if result["type"] == "succeeded":
        return BatchResponse(200, result["message"])
    if result["type"] == "errored":
        error_type = result["error"].get("error", result["error"]).get("type")
        return BatchResponse(_STATUS_BY_ANTHROPIC_ERROR.get(error_type, 500), result["error"])
    return BatchResponse.from_failure(result["type"])
