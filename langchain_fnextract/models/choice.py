"""Resolve a model's name to a LangChain model."""

import os
from typing import Any

from langchain_core.runnables import Runnable
from pydantic import SecretStr

from ..errors import ModelError, truncate_repr
from ..local import ChatLocal
from . import credentials
from .introspection import is_openai

Model = Runnable[Any, Any]

_NAME_HINT = "Name one as 'openai:NAME', 'local:HUB_ID_OR_PATH' or 'PROVIDER:NAME'."


def resolve_model(
    model: Model | str | None = None, *, base_url: str | None = None, api_key: str | None = None
) -> Model:
    """Return the model given, else the one that `FNEXTRACT_MODEL` names, else the embedded one.

    Args:
        model: A LangChain model, or a name such as "openai:NAME".
        base_url: The server to use instead of the provider's. It gets no credential from the environment.
        api_key: The key for that server, or for the provider.
    """
    if isinstance(model, Runnable):
        if base_url is not None or api_key is not None:
            raise ModelError(
                f"base_url and api_key apply to a model's name, got a {type(model).__name__}. "
                "Pass them to its constructor.",
                fatal=True,
            )
        return model
    if model is not None and not isinstance(model, str):
        raise ModelError(
            f"{truncate_repr(model)} is not a LangChain model or a name. {_NAME_HINT}", fatal=True
        )
    provider, name = parse_model_name(model)
    return _create_named_model(provider, name, base_url, api_key)


def _create_named_model(provider: str, name: str, base_url: str | None, api_key: str | None) -> Model:
    """Validate `base_url` and `api_key`, and return the model `name` of `provider`."""
    if provider == "local":
        if base_url is not None or api_key is not None:
            raise ModelError(
                "The embedded model takes no base URL or API key. "
                "Name the server's model too, as 'openai:NAME'.",
                fatal=True,
            )
        return ChatLocal(model=name) if name else ChatLocal()
    if not name:
        raise ModelError(f"Unknown model {provider!r}. {_NAME_HINT}", fatal=True)
    if api_key is not None:
        api_key = credentials.validate_api_key(api_key)
    if base_url is not None:
        _validate_base_url(base_url)
    if provider == "openai":
        return _create_openai_model(name, base_url, api_key)
    return _create_provider_model(provider, name, base_url, api_key)


def parse_model_name(model: str | None) -> tuple[str, str]:
    """Return the provider and the name in `model`, which defaults to `FNEXTRACT_MODEL`, then "local"."""
    spec = model or os.environ.get("FNEXTRACT_MODEL") or "local"
    provider, _, name = spec.strip().partition(":")
    return provider, name


def _validate_base_url(base_url: str) -> None:
    """Raise `ModelError` unless `base_url` is an HTTP URL.

    An empty one fails too: an unset shell variable must not select the provider's public endpoint.
    """
    if not base_url.startswith(("http://", "https://")):
        raise ModelError(f"The base URL {base_url!r} must start with http:// or https://.", fatal=True)


def _create_openai_model(name: str, base_url: str | None, api_key: str | None) -> Model:
    base_url = base_url or os.environ.get("OPENAI_API_BASE") or os.environ.get("OPENAI_BASE_URL") or None
    if base_url:
        _validate_base_url(base_url)
    is_provider_endpoint = credentials.is_provider_endpoint("openai", base_url)
    if is_provider_endpoint and not api_key:
        api_key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not api_key and not base_url:
        raise ModelError(
            f"The model 'openai:{name}' needs a key. Set OPENAI_API_KEY, or give your own server's base URL.",
            fatal=True,
        )
    from langchain_openai import ChatOpenAI

    secret = SecretStr(api_key or credentials.PLACEHOLDER_API_KEY)
    model = ChatOpenAI(model=name, base_url=base_url, api_key=secret)
    if not is_provider_endpoint:
        credentials.remove_openai_headers(model)
    return model


def _create_provider_model(provider: str, name: str, base_url: str | None, api_key: str | None) -> Model:
    try:
        from langchain.chat_models import init_chat_model
    except ImportError as error:
        raise ModelError(
            f"The provider {provider!r} is not built in. Use 'openai:NAME' or 'local:NAME', "
            f"or run: pip install langchain langchain-{provider.replace('_', '-')}",
            fatal=True,
        ) from error
    options = credentials.build_provider_options(provider, base_url, api_key)
    try:
        model: Model = init_chat_model(name, model_provider=provider, **options)
    except Exception as error:  # each provider's package has its own errors
        cause = " ".join(str(error).split())
        raise ModelError(
            f"Can't use the model '{provider}:{name}': {cause} {_NAME_HINT}", fatal=True
        ) from error
    credentials.require_options_applied(model, options)
    if api_key is None:
        credentials.reject_openai_key(model)
    if is_openai(model):
        credentials.remove_openai_headers(model)
    return model
