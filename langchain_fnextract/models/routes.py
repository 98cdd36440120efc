"""Resolve a wrapped model to its members, so that each gets a request in its own dialect."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.runnables.retry import RunnableRetry

from ..errors import ModelError
from .endpoint import Endpoint
from .request import Request


class MissingModelError(ModelError):
    """A configurable model has no default, and the config names none."""


@dataclass(frozen=True)
class _Scope:
    """What the enclosing wrappers apply to a model."""

    config: RunnableConfig | None
    options: Mapping[str, Any] = field(default_factory=dict)
    is_retried: bool = False
    binding: Any = None
    """The outermost of the bindings that directly enclose it."""


class Route:
    """A copy of a model's wrappers in which an `Endpoint` replaces each member.

    `runnable` takes a `Request`, so LangChain's own retries and fallbacks still decide who gets it.
    """

    def __init__(self, model: Any, config: RunnableConfig | None, timeout: float | None) -> None:
        self.endpoints: list[Endpoint] = []
        self.is_configurable = False
        self._timeout = timeout
        self.runnable = self._replace_members(model, _Scope(config))

    def iter_keys(self, request: Request) -> Iterator[str]:
        """Yield the key of each member's reply to `request`, in the order in which they are tried."""
        for endpoint in self.endpoints:
            with suppress(ModelError):  # a member that can't take the request has no reply to it
                yield endpoint.compute_key(request)

    def _replace_members(self, model: Any, scope: _Scope) -> Runnable[Request, AIMessage]:
        if isinstance(model, RunnableBindingBase):
            return self._replace_in_binding(model, scope)
        inner_scope = replace(scope, binding=None)
        if isinstance(model, RunnableWithFallbacks):
            first_runnable, *other_runnables = (
                self._replace_members(runnable, inner_scope) for runnable in model.runnables
            )
            return model.model_copy(update={"runnable": first_runnable, "fallbacks": other_runnables})
        if isinstance(model, DynamicRunnable) or type(model).__name__ == "_ConfigurableModel":
            self.is_configurable = True
            return self._replace_members(_apply_config(model, scope.config), inner_scope)
        if not isinstance(model, Endpoint):
            model = Endpoint(model, scope.options, scope.binding, self._timeout, is_retried=scope.is_retried)
        self.endpoints.append(model)
        endpoint: Endpoint = model
        return endpoint

    def _replace_in_binding(self, model: Any, scope: _Scope) -> Runnable[Request, AIMessage]:
        """Move the bound options to the members, since `bind_tools` would drop them."""
        is_retry = isinstance(model, RunnableRetry)
        inner_scope = _Scope(
            merge_configs(model.config, scope.config),
            {**model.kwargs, **scope.options},
            scope.is_retried or is_retry,
            scope.binding or model,
        )
        bound = self._replace_members(model.bound, inner_scope)
        if is_retry or model.config or model.config_factories:
            bound = model.model_copy(update={"bound": bound, "kwargs": {}})
        return bound


def _apply_config(model: Any, config: RunnableConfig | None) -> Any:
    """Return the model that `config` selects from a configurable one."""
    try:
        if isinstance(model, DynamicRunnable):
            selected_model, selected_config = model.prepare(config)
            # An alternative may hold further configurable models, which need the bound config too.
            if isinstance(selected_model, RunnableBindingBase | RunnableWithFallbacks) and model.config:
                return selected_model.with_config(configurable=selected_config["configurable"])
            return selected_model
        return model._model(config)  # init_chat_model's class has no public method for this
    except Exception as error:  # each provider's constructor has its own errors
        if isinstance(error, TypeError) and "'model'" in str(error):
            message = "The configurable model has no default. Name one in config['configurable']['model']."
            raise MissingModelError(message, fatal=True) from error
        raise ModelError(f"Can't create the configured model: {error}", fatal=True) from error
