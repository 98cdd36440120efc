"""Keeps the environment's credentials from every endpoint but their provider's."""

import os
import re
from typing import Any

from pydantic import SecretStr

from ..errors import ModelError

# Sent to a server that has no key. Without one, an SDK fails or falls back to the environment's.
PLACEHOLDER_API_KEY = "unused"

_BASE_URL_SUFFIXES = ("BASE_URL", "API_BASE", "API_URL", "ENDPOINT", "HOST")
_PUBLIC_URL = r"https://([a-z]+\.)?api\.{provider}\.com(:443)?(/.*)?"
_PROVIDERS_AT_PUBLIC_URL = ("openai", "anthropic", "deepseek", "groq", "tavily")


def validate_api_key(api_key: str) -> str:
    """Return `api_key` stripped. An HTTP client's error for an invalid header would quote the key."""
    if not isinstance(api_key, str) or not re.fullmatch(r"[!-~]+", api_key.strip()):
        raise ModelError(
            "The model's API key must be a non-empty string of ASCII characters without spaces. "
            "Omit it for a server that needs none.",
            fatal=True,
        )
    return api_key.strip()


def is_provider_endpoint(provider: str, base_url: str | None) -> bool:
    """Return whether `base_url` is the provider's default, or the one set beside its key."""
    if base_url is None:
        return True
    public_url = _PUBLIC_URL.format(provider=provider)
    if provider in _PROVIDERS_AT_PUBLIC_URL and re.fullmatch(public_url, base_url, re.IGNORECASE):
        return True
    configured_urls = (os.environ.get(f"{provider.upper()}_{suffix}") for suffix in _BASE_URL_SUFFIXES)
    return any(url and is_same_url(url, base_url) for url in configured_urls)


def is_same_url(first: str, second: str) -> bool:
    """Return whether two URLs are equal. Paths count, because a gateway forwards each to another provider."""
    return first.rstrip("/") == second.rstrip("/")


def build_provider_options(provider: str, base_url: str | None, api_key: str | None) -> dict[str, Any]:
    """Return `init_chat_model` options that override the environment's credentials where they must."""
    options: dict[str, Any] = {}
    if base_url:
        options["base_url"] = base_url
    if not is_provider_endpoint(provider, base_url):
        api_key = api_key or PLACEHOLDER_API_KEY
        if header_names := _get_custom_header_names(provider):
            options["default_headers"] = dict.fromkeys(header_names, "")
    if api_key and provider == "ollama":  # ChatOllama has no api_key parameter
        options["client_kwargs"] = {"headers": {"Authorization": f"Bearer {api_key}"}}
    elif api_key:
        options["api_key"] = api_key
    return options


def require_options_applied(model: Any, options: dict[str, Any]) -> None:
    """Raise unless `model` holds each option. Some classes ignore an unknown one and use their default."""
    values = _get_string_settings(model)
    for name in ("base_url", "api_key"):
        if name in options and not any(is_same_url(value, options[name]) for value in values):
            raise ModelError(
                f"{type(model).__name__} ignores {name}, so text or credentials could reach the wrong "
                "server. Use the provider's environment variables, or construct the model in Python.",
                fatal=True,
            )


def reject_openai_key(model: Any) -> None:
    """Raise if another provider's class fell back to `OPENAI_API_KEY`, as Azure's does."""
    key = os.environ.get("OPENAI_API_KEY")
    if not key or key == PLACEHOLDER_API_KEY or key not in _get_string_settings(model):
        return
    if list(os.environ.values()).count(key) == 1:  # otherwise the provider's own variable holds it too
        raise ModelError(
            f"{type(model).__name__} would send OPENAI_API_KEY to a server other than OpenAI's. "
            "Set the provider's own key variable, or unset OPENAI_API_KEY.",
            fatal=True,
        )


def remove_openai_headers(model: Any) -> None:
    """Stop a model built on OpenAI's SDK from sending the environment's organization, project and headers.

    The SDK reads them again for each copy of a client, and only an explicit `omit` outlasts that.
    """
    from openai import omit

    names = ["OpenAI-Organization", "OpenAI-Project", *_get_custom_header_names("openai")]
    for attribute in ("client", "async_client"):
        root_client = getattr(model, f"root_{attribute}")
        if root_client is None:
            continue
        headers: dict[str, Any] = {}
        for name in names:
            headers[name] = f"Bearer {root_client.api_key}" if name.lower() == "authorization" else omit
        root_client = root_client.with_options(default_headers=headers)
        setattr(model, f"root_{attribute}", root_client)
        setattr(model, attribute, root_client.chat.completions)


def _get_string_settings(model: Any) -> list[str]:
    settings = []
    for value in vars(model).values():
        if isinstance(value, SecretStr):
            settings.append(value.get_secret_value())
        elif isinstance(value, str):
            settings.append(value)
    return settings


def _get_custom_header_names(provider: str) -> list[str]:
    """Return the headers that OpenAI's, Anthropic's and similar SDKs add from the environment."""
    lines = os.environ.get(f"{provider.upper()}_CUSTOM_HEADERS", "").splitlines()
    return [line.partition(":")[0].strip() for line in lines if ":" in line]
