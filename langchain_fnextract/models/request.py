"""A request in a form that suits no provider in particular, and the store of its replies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from langchain_core.messages import AIMessage, BaseMessage

from ..errors import FnExtractError

# An estimate. A page is 800 to 2,500 tokens at OpenAI, Anthropic and Google.
PAGE_IMAGE_TOKENS = 2000


class DeferredRequestError(FnExtractError):
    """The request was queued for a batch. It ends the work that needs the reply, and no other."""


@dataclass(frozen=True)
class ResponseFormat:
    """A reply in JSON. `method` is "json_schema" to have `schema` enforced, or "json_mode"."""

    method: str
    name: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class Request:
    """`tools` are OpenAI tool dicts. `options` are further keywords for the model's `invoke`."""

    prompt: Sequence[BaseMessage] | str
    tools: Sequence[dict[str, Any]] = ()
    tool_choice: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    response_format: ResponseFormat | None = None
    example_message_count: int = 0
    """How many of the messages after the first are examples, which a provider may cache."""
    page_image_count: int = 0
    reply_keys: list[str] = field(default_factory=list, init=False, compare=False, repr=False)
    """The store's keys for the replies that this request got. They depend on the model that answered."""


class ReplyStore(Protocol):
    """Finished requests by key, so that none is paid for twice."""

    def get(self, key: str) -> AIMessage | None: ...
    def put(self, key: str, reply: AIMessage) -> None: ...
    def forget(self, key: str) -> None: ...
