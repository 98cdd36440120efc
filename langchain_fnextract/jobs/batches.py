"""Get a job's replies through a provider's batch API, in rounds, without paying for any twice.

A round extracts each unfinished document as far as the responses so far allow, and submits the requests
that it then lacks. So repairs, halved chunks and failed items each go in a later round.
"""

import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from ..errors import DocumentError, FnExtractError, ModelError
from ..models import Requester
from ..models.batch_apis import BatchApi, BatchItem, BatchResponse, RejectedBatchError
from ..models.batch_endpoint import BatchEndpoint
from ..models.failures import classify_error
from ..models.request import DeferredRequestError
from ..results import Extraction
from ..retry import TransientError, call_with_retries
from .journal import Journal
from .sources import JobInput

_MAX_RETRIES = 5
_INITIAL_POLL_SECONDS = 0.25
_MAX_POLL_SECONDS = 60.0
_ITEM_OVERHEAD_BYTES = 200
_STORED = BatchResponse(200, None)  # a success whose body is in the journal

ExtractAll = Callable[[Iterable[JobInput]], Iterable[tuple[JobInput, Extraction[Any]]]]


@dataclass
class _Submission:
    """A batch in the journal. It is stored before it is created, when `batch_id` is still None."""

    server: str
    reference: str
    keys: list[str]
    batch_id: str | None = None
    is_collected: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class BatchRunner:
    """The queue behind `endpoint`, which replaces the job's model."""

    def __init__(self, requester: Requester, api: BatchApi, journal: Journal) -> None:
        self.endpoint = BatchEndpoint(requester.resolve_route().endpoints[0], api, self)
        self.status = ""
        """What the runner is doing, for the progress bar."""
        self._api, self._journal = api, journal
        self._server = str(api.base_url.copy_with(userinfo=b""))
        self._lock = threading.Lock()
        self._items: list[BatchItem] = []
        self._item_bytes = 0
        self._round_keys: set[str] = set()
        self._read_keys: set[str] = set()
        self._submissions: list[_Submission] = []
        # Failures are not billed, so they are kept for this run only, and the next one sends them again.
        self._failures: dict[str, BatchResponse] = {}
        self._failure_counts: Counter[str] = Counter()
        self._max_item_count = api.max_item_count

    def get_response(self, key: str) -> BatchResponse | None:
        self._read_keys.add(key)
        body = self._journal.get_batch_response(key)
        return self._failures.get(key) if body is None else BatchResponse(200, body)

    def add_item(self, item: BatchItem) -> None:
        with self._lock:
            self._failures.pop(item.key, None)
            if item.key not in self._round_keys:
                self._round_keys.add(item.key)
                self._items.append(item)
                self._item_bytes += _measure_item(item)

    def run_rounds(self, scan_inputs: Callable[[], Iterable[JobInput]], extract_all: ExtractAll) -> None:
        """Submit and collect batches until every input can be extracted without another request."""
        self._load_submissions()
        finished_names: set[str] = set()
        while True:
            self._collect_batches()
            self.status = "preparing requests"
            previous_keys, self._round_keys = self._round_keys, set()
            self._read_keys -= previous_keys
            inputs = (job_input for job_input in scan_inputs() if job_input.name not in finished_names)
            finished_names.update(self._queue_requests(extract_all(inputs)))
            if not self._round_keys:
                self.status = ""
                return
            if previous_keys and previous_keys.isdisjoint(self._read_keys):
                raise DocumentError(
                    "The requests differ from one round to the next, so no batch can answer them. "
                    "Use examples and inputs that don't change, or omit --batch."
                )
            while self._items:
                self._submit_batch()

    def finish_job(self) -> None:
        """Delete the batches and the responses that were used, so that a rerun requests what failed."""
        self._journal.clear_batches(self._read_keys)

    def _queue_requests(self, results: Iterable[tuple[JobInput, Extraction[Any]]]) -> list[str]:
        """Consume `results`, submitting each batch that fills. Return the inputs that lack no reply."""
        finished_names = []
        for job_input, result in results:
            if not any(isinstance(problem.error, DeferredRequestError) for problem in result.problems):
                finished_names.append(job_input.name)
            while len(self._items) >= self._max_item_count or self._item_bytes >= self._api.max_bytes:
                self._submit_batch()
        return finished_names

    def _load_submissions(self) -> None:
        submissions = [_Submission(**fields) for fields in self._journal.list_batches()]
        self._submissions = [submission for submission in submissions if not submission.is_collected]
        for submission in self._submissions:
            if submission.server != self._server:
                raise DocumentError(
                    f"{self._journal.path} has an unfinished batch at {submission.server}. "
                    "Run the job with that model, or name another output."
                )

    def _submit_batch(self) -> None:
        if self._max_item_count < self._api.max_item_count:  # the account's queue holds only one
            self._collect_batches()
        items = self._take_items()
        self.status = f"submitting {len(items):,} requests"
        with self._translate_errors():
            submission = _Submission(
                self._server, self._api.prepare_batch(items), [item.key for item in items]
            )
        submission.batch_id = call_with_retries(partial(self._create_batch, items, submission))
        self._save_submission(submission)
        self._submissions.append(submission)

    def _take_items(self) -> list[BatchItem]:
        """Remove and return the first items, as many as fit in a batch."""
        with self._lock:
            count = size = 0
            for item in self._items[: self._max_item_count]:
                if count and size + _measure_item(item) > self._api.max_bytes:
                    break
                count, size = count + 1, size + _measure_item(item)
            items, self._items = self._items[:count], self._items[count:]
            self._item_bytes -= size
            return items

    def _create_batch(self, items: list[BatchItem], submission: _Submission) -> str:
        """Return the new batch's id. If an error leaves the outcome unknown, a rerun searches for it."""
        self._save_submission(submission)
        try:
            with self._translate_errors():
                return self._api.create_batch(items, submission.reference)
        except ModelError as error:
            if error.status and error.status < 500 and error.status != 408:
                self._journal.remove_batch(submission.id)
            if error.status == 429:
                raise TransientError(error, _MAX_RETRIES, error.retry_after) from error
            raise

    def _collect_batches(self) -> None:
        """Wait for each submitted batch, and store its responses."""
        while self._submissions:
            request_count = sum(len(submission.keys) for submission in self._submissions)
            self.status = f"waiting for {request_count:,} batched requests"
            self._collect_submission(self._submissions.pop(0))

    def _collect_submission(self, submission: _Submission) -> None:
        keys = set(submission.keys)
        try:
            with self._translate_errors():
                responses = self._store_responses(submission, keys)
        except RejectedBatchError as error:
            self._journal.remove_batch(submission.id)
            if not error.is_queue_full or len(keys) == 1:
                raise
            self._max_item_count = min(self._max_item_count, len(keys) // 2)
            return
        if submission.batch_id:
            self._record_failures(keys, responses)
        submission.is_collected, submission.keys = True, []
        if _STORED in responses.values():
            self._save_submission(submission)
        else:
            self._journal.remove_batch(submission.id)

    def _store_responses(self, submission: _Submission, keys: set[str]) -> dict[str, BatchResponse]:
        """Store the successful responses for `keys`, and return each failure or `_STORED`."""
        # A key is a digest of its request, so a response is valid whichever batch it is found in.
        batch_ids = (
            [submission.batch_id] if submission.batch_id else self._api.find_batches(submission.reference)
        )
        responses: dict[str, BatchResponse] = {}
        for batch_id in batch_ids:  # newest first
            for key, response in self._wait_for_responses(batch_id):
                if key not in keys or responses.get(key) == _STORED:
                    continue
                if response.status == 200:
                    self._journal.put_batch_response(key, response.body)
                responses[key] = _STORED if response.status == 200 else response
        return responses

    def _wait_for_responses(self, batch_id: str) -> Iterator[tuple[str, BatchResponse]]:
        delay = _INITIAL_POLL_SECONDS
        while (responses := self._api.fetch_responses(batch_id)) is None:
            time.sleep(delay)
            delay = min(delay * 1.5, _MAX_POLL_SECONDS)
        return responses

    def _record_failures(self, keys: set[str], responses: dict[str, BatchResponse]) -> None:
        """Keep each failure that is permanent or has had its retries. The next round submits the others."""
        for key in keys:
            response = responses.get(key) or BatchResponse.from_failure("it has no result")
            if response.status == 200:
                continue
            self._failure_counts[key] += 1
            is_transient = response.status in (408, 409, 429) or response.status >= 500
            if not is_transient or self._failure_counts[key] > _MAX_RETRIES:
                self._failures[key] = response

    def _save_submission(self, submission: _Submission) -> None:
        self._journal.put_batch(submission.id, asdict(submission))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except FnExtractError:
            raise
        except Exception as error:
            cause, _ = classify_error(error, self.endpoint.model)
            status, retry_after = getattr(cause, "status", None), getattr(cause, "retry_after", None)
            message = f"A request to the batch API failed. {cause}"
            if status in (404, 405):
                message += " The server may have no batch API, or the batch may belong to another key."
            raise ModelError(message, fatal=True, status=status, retry_after=retry_after) from error


def list_batched_keys(journal: Journal) -> set[str]:
    """Return the keys of the requests that are in a submitted batch, or have a response from one."""
    submitted_keys = (key for fields in journal.list_batches() for key in _Submission(**fields).keys)
    return {*submitted_keys, *journal.list_batch_response_keys()}


def _measure_item(item: BatchItem) -> int:
    return len(item.body) + _ITEM_OVERHEAD_BYTES
