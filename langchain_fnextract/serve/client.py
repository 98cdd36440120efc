"""A `RemoteRunnable` whose results are `Extraction`s and `Outcome`s, as local ones are."""

from typing import Any

from langserve import RemoteRunnable
from langserve.serialization import WellKnownLCSerializer

from ..results import Extraction, Outcome

_EXTRACTION_KEYS = {"data", "evidence", "unsupported", "problems", "usage"}
_OUTCOME_KEYS = {"answer", "question", "calls", "messages", "usage"}


class _ResultSerializer(WellKnownLCSerializer):
    def loadd(self, obj: Any) -> Any:
        if isinstance(obj, list):
            return [self.loadd(item) for item in obj]
        if not isinstance(obj, dict):
            return obj
        if obj.keys() >= _EXTRACTION_KEYS:
            return Extraction.from_json(obj)
        if obj.keys() >= _OUTCOME_KEYS:
            # Outcome has no field for a batch item's error, so a failed item would look successful.
            return obj if "error" in obj else Outcome.model_validate(obj)
        return super().loadd({key: self.loadd(item) for key, item in obj.items()})


def connect(url: str, api_key: str | None = None, **options: Any) -> "RemoteRunnable[Any, Any]":
    """Return a client for a service URL, such as `http://127.0.0.1:8000/people`.

    A plain `RemoteRunnable` returns dicts. It mistakes a record like `{"type": "human", "content": ...}`
    for a message, and concatenates a stream's snapshots when they are piped. This one does neither.
    `options` are passed to `RemoteRunnable`.
    """
    if api_key:
        options["headers"] = {"Authorization": f"Bearer {api_key}", **options.get("headers", {})}
    return RemoteRunnable(url, serializer=_ResultSerializer(), **options)
