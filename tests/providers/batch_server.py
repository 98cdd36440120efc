"""A loopback server with OpenAI's or Anthropic's batch API, which records the requests that it bills."""

import json
import re
import threading
from collections import Counter

from tests.providers.provider_server import ProviderServer
from tests.providers.wire_formats import HttpError, require


class BatchServer(ProviderServer):
    """A batch is processed when it is created, and ends once it has been polled.

    `choose_failure` returns "expired" or "errored" for an item that is not to be processed.
    `on_event` gets "receive" before a batch is created, and "create" or "poll" before the response is sent.
    It may raise an `HttpError`.
    """

    def __init__(self, provider):
        super().__init__(provider)
        self.batches, self.files = {}, {}
        self.billed_bodies = Counter()
        self.choose_failure = lambda body: None
        self.on_event = lambda event: None
        self.max_queued_count = None
        self.results_origin = self.url
        self._batch_lock = threading.Lock()

    def handle_http_request(self, method, path, headers, data):
        match = re.fullmatch(r"/v1/(?:messages/)?(batches|files)(?:/([\w-]+))?(/\w+)?(?:\?.*)?", path)
        if not match:
            return super().handle_http_request(method, path, headers, data)
        collection, name, suffix = match.groups()
        try:
            with self._batch_lock:
                if suffix:
                    return 200, self.files[name]
                if collection == "files":
                    return 200, self._upload_file(data)
                if method == "POST":
                    return 200, self._create_batch(json.loads(data))
                if name:
                    return 200, self._poll_batch(name)
                return 200, {"data": [*reversed(self.batches.values())], "has_more": False}
        except HttpError as error:
            return error.status, self.wire_format.format_error(error)

    def _upload_file(self, data):
        file_id = f"file-{len(self.files)}"
        self.files[file_id] = b"\n".join(line for line in data.splitlines() if line.startswith(b"{"))
        return {"id": file_id}

    def _create_batch(self, fields):
        self.on_event("receive")
        batch_id = f"batch_{len(self.batches)}"
        if self.provider == "openai":
            rows = [json.loads(line) for line in self.files[fields["input_file_id"]].splitlines()]
            require(
                {row["url"] for row in rows} == {fields["endpoint"], "/v1/chat/completions"}, "Wrong url."
            )
        else:
            rows = fields.pop("requests")
        require(len({row["custom_id"] for row in rows}) == len(rows), "Duplicate custom_id.")
        require(all(re.fullmatch(r"[\w-]{1,64}", row["custom_id"]) for row in rows), "Invalid custom_id.")
        batch = {**fields, "id": batch_id, "status": "in_progress", "processing_status": "in_progress"}
        counts = {"processing": len(rows), "succeeded": 0, "errored": 0, "canceled": 0, "expired": 0}
        self.batches[batch_id] = batch | {"request_counts": counts}
        if self.max_queued_count and len(rows) > self.max_queued_count:
            errors = [{"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}]
            self.batches[batch_id] |= {"status": "failed", "errors": {"data": errors}}
        else:
            self._process_rows(batch_id, rows)
        self.on_event("create")
        return self.batches[batch_id]

    def _process_rows(self, batch_id, rows):
        lines_by_file = {batch_id: [], f"{batch_id}-errors": []}
        for row in reversed(rows):
            body = row.get("body") or row["params"]
            status, response = None, None
            if (failure := self.choose_failure(body)) is None:
                status, response = self.answer_request(body, "")
            elif failure == "errored":
                status, response = (
                    500,
                    {"type": "error", "error": {"type": "api_error", "message": "Failed."}},
                )
            self.billed_bodies[json.dumps(body)] += status == 200
            file_id = f"{batch_id}-errors" if self.provider == "openai" and status != 200 else batch_id
            line = {"custom_id": row["custom_id"], **self._format_result(status, response)}
            lines_by_file[file_id].append(json.dumps(line, ensure_ascii=False) + "\n")
        self.files |= {file_id: "".join(lines).encode() for file_id, lines in lines_by_file.items()}

    def _format_result(self, status, response):
        if self.provider == "openai" and status:
            return {"response": {"status_code": status, "body": response}, "error": None}
        if self.provider == "openai":
            return {"response": None, "error": {"code": "batch_expired", "message": "Expired."}}
        if status == 200:
            return {"result": {"type": "succeeded", "message": response}}
        return {"result": {"type": "errored", "error": response} if status else {"type": "expired"}}

    def _poll_batch(self, batch_id):
        self.on_event("poll")
        batch = self.batches[batch_id]
        if batch["status"] == "in_progress":
            self.batches[batch_id] = batch | {
                "status": "completed",
                "output_file_id": batch_id,
                "error_file_id": f"{batch_id}-errors",
                "processing_status": "ended",
                "results_url": f"{self.results_origin}/v1/messages/batches/{batch_id}/results",
            }
        return batch
