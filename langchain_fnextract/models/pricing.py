"""A model's list prices, from the data that genai-prices bundles. Nothing is fetched."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from decimal import Decimal
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage

from ..replies.messages import REJECTED_CALL_KEY
from .introspection import get_base_url, get_model_name
from .profile import ModelProfile
from .usage import Usage


class PriceList:
    """The prices of `model`, with the `options` that are bound to it."""

    def __init__(self, model: Any, options: Mapping[str, Any], profile: ModelProfile) -> None:
        self._model_name = str(options.get("model") or get_model_name(model)).removeprefix("models/")
        self._base_url, self._default_provider = get_base_url(model), profile.price_provider
        self._factor = Decimal(1)

    def for_batches(self) -> "PriceList":
        """Return half of these prices. genai-prices gives the full ones where it lists none for batches."""
        prices = copy(self)
        prices._factor = Decimal("0.5")
        return prices

    def price_reply(self, reply: AIMessage) -> Decimal | None:
        """Return the cost of the request that gave `reply`, or None if its price or usage is unknown."""
        if self._provider is None:
            return None
        metadata: Any = reply.usage_metadata or {}
        # LangChain gives a hit in its LLM cache this total.
        if metadata.get("total_cost") == 0 or REJECTED_CALL_KEY in reply.response_metadata:
            return Decimal()
        usage = Usage.from_reply(reply)
        if not usage.total_tokens:
            return None
        return self.price_tokens(
            _get_tier(reply.response_metadata),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cache_write_1h_tokens=metadata.get("input_token_details", {}).get("ephemeral_1h_input_tokens")
            or 0,
        )

    def price_tokens(self, tier: Mapping[str, str] | None = None, **token_counts: int) -> Decimal | None:
        """Return the cost of one request with genai-prices' `token_counts`, or None if it is unknown."""
        if self._provider is None:
            return None
        import genai_prices

        try:
            return (
                self._factor
                * genai_prices.calc_price(
                    genai_prices.Usage(**token_counts),
                    self._model_name,
                    provider_id=self._provider,
                    price_context=tier,
                ).total_price
            )
        except ValueError:  # the server's counts contradict each other
            return None

    @cached_property
    def _provider(self) -> str | None:
        """The base URL's provider, or else that of the model's class. None unless it lists the model."""
        if self._default_provider is None:
            return None
        from genai_prices.data_snapshot import get_snapshot

        snapshot, provider_id = get_snapshot(), self._default_provider
        with suppress(LookupError):
            provider_id = snapshot.find_provider(None, None, self._base_url).id
        try:
            snapshot.find_provider_model(self._model_name, None, provider_id, None)
        except LookupError:
            return None
        return provider_id


def _get_tier(response_metadata: Mapping[str, Any]) -> dict[str, str]:
    """Return the service tier and speed that a reply reports, which have prices of their own."""
    usage = response_metadata.get("usage")
    fields = {**response_metadata, **(usage if isinstance(usage, dict) else {})}
    return {key: fields[key] for key in ("service_tier", "speed") if isinstance(fields.get(key), str)}
