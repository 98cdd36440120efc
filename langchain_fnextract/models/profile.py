"""What differs between models, resolved once for each."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLLM

from ..local import ChatLocal
from . import clients, prompt_cache, tool_binding
from .batch_apis import AnthropicBatchApi, BatchApi, OpenAIBatchApi
from .introspection import get_base_url, get_model_name, is_openai

DEFAULT_TIMEOUT = 180.0
# Mistral's API and chat templates, and Bedrock, refuse a user turn straight after a tool turn.
_NEEDS_CLOSING_REPLY = re.compile(
    r"(mi|mini|code|dev|magi|math)stral|[mp]ixtral|voxtral|bedrock", re.IGNORECASE
)
# LangChain's profiles omit this for some of them, and for all of them behind a gateway.
_REJECTS_FORCED_CALL = re.compile(r"claude-((opus|sonnet)-5[-.][56]|fable-5[-.][12]|mythos-5[-.]2)(?!\d)")


@dataclass(frozen=True, kw_only=True)
class ModelProfile:
    """A model's capabilities, and the defaults that suit it."""

    is_chat: bool = True
    supports_tools: bool = True
    """Whether the model's class has `bind_tools`."""
    prefers_tools: bool = True
    """Whether native tool calls are the default way to request structure."""
    prefers_json_schema: bool = False
    """Whether extraction uses a response schema instead, because the provider enforces only that."""
    supports_forced_call: bool = True
    bind_tools: Callable[..., Any] = tool_binding.bind_unchanged_tools
    """Binds tools in the provider's schema dialect."""
    closed_schema_methods: tuple[str, ...] = ()
    """The methods under which its client forbids undeclared keys, so that a dict could only be empty."""
    supports_references: bool = True
    """Whether its client sends a schema's `$defs`."""
    supports_legacy_functions: bool = True
    supports_response_format: bool = False
    """Whether it takes OpenAI's `response_format`."""
    supports_grammar: bool = False
    """Whether it takes a Lark grammar and gives log-probabilities, as the embedded strategies need."""
    supports_images: bool = False
    needs_closing_reply: bool = False
    """Whether an assistant turn must come between a tool result and the next user turn."""
    runs_in_process: bool = False
    """Whether its first request loads it, and its requests use this machine until they are cancelled."""

    requires_finish_reason: bool = False
    """Whether every finished reply has a finish reason. Some OpenAI-compatible servers send none."""

    get_client_updates: clients.ClientUpdater | None = None
    """Returns the fields that give the provider's client our timeout and switch off its retries."""
    client_enforces_timeout: bool = False
    timeout: float | None = DEFAULT_TIMEOUT
    max_retries: int | None = None
    """The retry count that the user set on the model, if any."""
    client_retries: bool = False
    """Whether its SDK retries in a way that we can't switch off, so that our retries would multiply."""
    max_concurrency: int | None = None

    max_input_tokens: int | None = None
    """The prompt's limit, or None if unknown. It may be the whole context window, which the reply shares."""
    max_output_tokens: int | None = None
    """The reply's limit: the one set on the model, else the provider's, or None if unknown."""
    truncates_prompt: bool = False
    """Whether the server drops what exceeds `num_ctx` without an error."""
    max_tools: int = 128
    max_tool_characters: int = 200_000
    max_result_size: int = 8000

    add_cache_mark: prompt_cache.MarkFunction | None = None
    """Marks a message as the end of what to cache, if the provider needs that."""
    price_provider: str | None = None
    """The provider's id in genai-prices, or None if the model has no price."""
    batch_api: Callable[[Any], BatchApi] | None = None


# By class name, so that no provider's package is imported.
_PROFILES_BY_CLASS = {
    "BaseChatOpenAI": ModelProfile(
        supports_response_format=True,
        get_client_updates=clients.get_openai_updates,
        client_enforces_timeout=True,
        price_provider="openai",
    ),
    "ChatAnthropic": ModelProfile(
        bind_tools=tool_binding.bind_unconditional_tools,
        closed_schema_methods=("json_schema", "json_mode"),
        supports_legacy_functions=False,
        requires_finish_reason=True,
        get_client_updates=clients.get_anthropic_updates,
        add_cache_mark=prompt_cache.add_cache_control,
        price_provider="anthropic",
        client_enforces_timeout=True,
    ),
    "ChatBedrockConverse": ModelProfile(
        bind_tools=tool_binding.bind_unconditional_tools,
        closed_schema_methods=("json_schema",),
        supports_legacy_functions=False,
        requires_finish_reason=True,
        get_client_updates=clients.get_bedrock_updates,
        add_cache_mark=prompt_cache.add_cache_point,
        price_provider="aws",
        client_enforces_timeout=True,
    ),
    "ChatGoogleGenerativeAI": ModelProfile(
        prefers_json_schema=True,
        bind_tools=tool_binding.bind_gemini_tools,
        requires_finish_reason=True,
        get_client_updates=clients.get_gemini_updates,
        price_provider="google",
    ),
    "ChatOllama": ModelProfile(
        prefers_json_schema=True,
        supports_forced_call=False,
        bind_tools=tool_binding.bind_flat_tools,
        supports_references=False,
        supports_legacy_functions=False,
        requires_finish_reason=True,
        truncates_prompt=True,
    ),
    "ChatMistralAI": ModelProfile(
        closed_schema_methods=("json_schema",),
        supports_legacy_functions=False,
        requires_finish_reason=True,
        get_client_updates=clients.get_mistral_updates,
        price_provider="mistral",
        client_enforces_timeout=True,
    ),
    "ChatGroq": ModelProfile(
        requires_finish_reason=True,
        get_client_updates=clients.get_groq_updates,
        price_provider="groq",
        client_enforces_timeout=True,
    ),
}
# Subclasses, such as those for Azure and Bedrock, reach other services.
_BATCH_APIS_BY_CLASS: dict[str, Callable[[Any], BatchApi]] = {
    "ChatOpenAI": OpenAIBatchApi,
    "ChatAnthropic": AnthropicBatchApi,
}


def resolve_profile(model: Any) -> ModelProfile:
    """Return the profile of an unwrapped model, from its class, its settings and LangChain's `profile`."""
    if isinstance(model, ChatLocal):
        return ModelProfile(
            prefers_tools=False,
            supports_legacy_functions=False,
            supports_grammar=True,
            runs_in_process=True,
            timeout=None,  # max_tokens bounds a request
            max_concurrency=model.slot_count,  # another text would evict one that a follow-up question needs
            max_tools=10,
            max_tool_characters=8000,
            max_result_size=2000,
        )
    provider_profile = _get_provider_profile(model)
    is_chat = not isinstance(model, BaseLLM)
    supports_tools = getattr(type(model), "bind_tools", None) not in (None, BaseChatModel.bind_tools)
    declared_profile = getattr(model, "profile", None) or {}
    description = f"{type(model).__name__} {get_model_name(model)} {get_base_url(model)}"
    can_force_call = provider_profile.supports_forced_call and _supports_forced_call(model, declared_profile)
    accepts_cache_marks = _accepts_cache_marks(model, declared_profile)
    return replace(
        provider_profile,
        is_chat=is_chat,
        supports_tools=supports_tools,
        prefers_tools=supports_tools and declared_profile.get("tool_calling") is not False,
        supports_forced_call=can_force_call,
        supports_legacy_functions=is_chat and provider_profile.supports_legacy_functions,
        supports_images=is_chat and bool(declared_profile.get("image_inputs")),
        needs_closing_reply=bool(_NEEDS_CLOSING_REPLY.search(description)),
        timeout=_get_timeout(model),
        max_retries=model.max_retries if "max_retries" in getattr(model, "model_fields_set", ()) else None,
        add_cache_mark=provider_profile.add_cache_mark if accepts_cache_marks else None,
        price_provider=None if _is_self_hosted(model, declared_profile) else provider_profile.price_provider,
        batch_api=_BATCH_APIS_BY_CLASS.get(type(model).__name__),
        max_input_tokens=getattr(model, "num_ctx", None) or declared_profile.get("max_input_tokens"),
        max_output_tokens=_get_output_limit(model) or declared_profile.get("max_output_tokens"),
    )


def _get_provider_profile(model: Any) -> ModelProfile:
    for model_class in type(model).__mro__:
        if model_class.__name__ in _PROFILES_BY_CLASS:
            return _PROFILES_BY_CLASS[model_class.__name__]
    return ModelProfile(client_retries=bool(getattr(model, "max_retries", None)))


def _supports_forced_call(model: Any, declared_profile: dict[str, Any]) -> bool:
    if (bedrock_choices := getattr(model, "supports_tool_choice_values", None)) is not None:
        return "any" in bedrock_choices
    thinking = getattr(model, "thinking", None)
    if isinstance(thinking, dict) and thinking.get("type") in ("enabled", "adaptive"):
        return False
    if declared_profile.get("tool_choice") is False:
        return False
    return not _REJECTS_FORCED_CALL.search(get_model_name(model))


def _accepts_cache_marks(model: Any, declared_profile: dict[str, Any]) -> bool:
    """Return False for a Bedrock model that would reject a mark, or if the user set automatic caching."""
    if "cache_control" in (getattr(model, "model_kwargs", None) or {}):
        return False
    return not hasattr(model, "bedrock_client") or bool((declared_profile.get("cache") or {}).get("explicit"))


def _is_self_hosted(model: Any, declared_profile: dict[str, Any]) -> bool:
    """Return whether OpenAI's client has a model that it doesn't know, on a server without TLS."""
    is_known = bool(declared_profile.keys() - {"image_inputs"})  # users declare that key for vision
    return is_openai(model) and not is_known and get_base_url(model).startswith("http://")


def _get_timeout(model: Any) -> float:
    """Return the timeout that is set on `model`, under any provider's name for it, or else the default."""
    values = [
        getattr(model, name, None) for name in ("request_timeout", "default_request_timeout", "timeout")
    ]
    values.append((getattr(model, "client_kwargs", None) or {}).get("timeout"))
    values.append(getattr(getattr(model, "config", None), "read_timeout", None))
    return next((value for value in values if isinstance(value, int | float) and value > 0), DEFAULT_TIMEOUT)


def _get_output_limit(model: Any) -> int | None:
    """Return the limit on output tokens that is set on `model`. A negative one means no limit."""
    for name in ("max_tokens", "max_output_tokens", "num_predict"):
        if isinstance(limit := getattr(model, name, None), int) and limit > 0:
            return limit
    return None
