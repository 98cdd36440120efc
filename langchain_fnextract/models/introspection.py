"""Read a LangChain model's name, endpoint and settings, whatever its class."""

import sys
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, SecretStr

# Settings that can't change a reply.
_INCIDENTAL_SETTINGS = {
    "max_retries",
    "request_timeout",
    "default_request_timeout",
    "timeout",
    "verbose",
    "tags",
    "metadata",
    "profile",
    "cache",
}
_BASE_URL_SETTINGS = ("anthropic_api_url", "endpoint_url", "endpoint", "groq_api_base")


def is_openai(model: object) -> bool:
    """Return whether `model` is a `BaseChatOpenAI`, without importing that slow module."""
    module = sys.modules.get("langchain_openai.chat_models.base")
    return module is not None and isinstance(model, module.BaseChatOpenAI)


def get_model_name(model: Any) -> str:
    return str(getattr(model, "model_name", None) or getattr(model, "model", None) or type(model).__name__)


def get_base_url(model: Any) -> str:
    """Return the URL of the model's server, or "" if it has none or uses its provider's default."""
    urls = (getattr(model, name, None) for name in _BASE_URL_SETTINGS)
    return _get_client_url(model) or next((url for url in urls if isinstance(url, str)), "")


def list_api_keys(model: Any) -> list[str]:
    """Return the secrets that `model` holds."""
    values = list(getattr(model, "__dict__", {}).values())
    keys = [value.get_secret_value() for value in values if isinstance(value, SecretStr)]
    keys.append(getattr(getattr(model, "root_client", None), "api_key", None) or "")
    headers = (getattr(model, "client_kwargs", None) or {}).get("headers") or {}
    keys.append(headers.get("Authorization", "").removeprefix("Bearer "))
    return [key for key in keys if key and isinstance(key, str)]


def describe_endpoint(model: Any) -> str:
    """Return the model's name and host for an error message. The rest of a URL may hold credentials."""
    host = urlsplit(get_base_url(model)).netloc.rpartition("@")[2]
    description = f"model {get_model_name(model)!r}"
    return f"{description} at {host}" if host else description


def get_identity(model: Any) -> list[Any]:
    """Return everything about `model` and the models that it wraps that may change a reply."""
    settings: dict[str, Any] = {}
    for name, value in model if isinstance(model, BaseModel) else ():
        if name in _INCIDENTAL_SETTINGS:
            continue
        if hasattr(value, "invoke"):
            settings[name] = get_identity(value)
        elif isinstance(value, str | int | float | list | tuple | dict):
            settings[name] = value
    return [type(model).__name__, _get_client_url(model), settings]


def _get_client_url(model: Any) -> str:
    client = getattr(model, "root_async_client", None)
    return str(getattr(client, "base_url", None) or getattr(model, "base_url", None) or "")
