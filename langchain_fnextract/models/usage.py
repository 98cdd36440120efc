"""The requests and tokens that a run used, and their cost."""

from decimal import Decimal
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage

# The key in a reply's `response_metadata` for its cost, as text so that a store keeps every digit.
COST_KEY = "cost_usd"


class Usage(BaseModel):
    """Requests that the model answered, and their tokens as the provider counted them.

    `input_tokens` includes those read from and written to the provider's cache.
    `cost` is in US dollars at list prices, or None if there was no request or one has no known price.
    With `infer_table_mapping`, `mapped_rows` and `model_rows` count the table rows that code and the model
    read, and `unmapped_reason` says why the model read all of a table. They are serialized only if set.
    """

    model_config = ConfigDict(frozen=True)

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: Decimal | None = None
    mapped_rows: int = Field(default=0, exclude_if=lambda count: not count)
    model_rows: int = Field(default=0, exclude_if=lambda count: not count)
    unmapped_reason: str | None = Field(default=None, exclude_if=lambda reason: not reason)

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @classmethod
    def from_reply(cls, reply: "AIMessage") -> "Usage":
        metadata = reply.usage_metadata
        if not metadata:
            return cls(requests=1)
        details: Any = metadata.get("input_token_details") or _get_raw_cache_counts(reply)
        # OpenAI's client prefixes a service tier, and Anthropic's splits writes by their lifetime.
        write_suffixes = ("cache_creation", "_5m_input_tokens", "_1h_input_tokens")
        return cls(
            requests=1,
            input_tokens=metadata["input_tokens"],
            output_tokens=metadata["output_tokens"],
            cache_read_tokens=sum(count or 0 for key, count in details.items() if key.endswith("cache_read")),
            cache_write_tokens=sum(
                count or 0 for key, count in details.items() if key.endswith(write_suffixes)
            ),
            cost=reply.response_metadata.get(COST_KEY),
        )

    def __add__(self, other: "Usage") -> "Usage":
        costs = [usage.cost for usage in (self, other) if usage.requests]
        known_costs = [cost for cost in costs if cost is not None]
        return Usage(
            requests=self.requests + other.requests,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            cost=sum(known_costs, Decimal()) if costs and known_costs == costs else None,
            mapped_rows=self.mapped_rows + other.mapped_rows,
            model_rows=self.model_rows + other.model_rows,
            unmapped_reason=self.unmapped_reason or other.unmapped_reason,
        )


def _get_raw_cache_counts(reply: "AIMessage") -> dict[str, Any]:
    """Return the cache token counts in OpenAI's usage format, which some clients don't convert."""
    usage = reply.response_metadata.get("token_usage")
    details = usage.get("prompt_tokens_details") if isinstance(usage, dict) else None
    if not isinstance(details, dict):
        return {}
    return {"cache_read": details.get("cached_tokens"), "cache_creation": details.get("cache_write_tokens")}


def format_cost(cost: Decimal) -> str:
    """Return `cost` in dollars and cents, or with two significant digits if it is below ten cents."""
    decimal_places = max(2, 1 - cost.adjusted()) if cost else 2
    return f"${cost:,.{decimal_places}f}"
