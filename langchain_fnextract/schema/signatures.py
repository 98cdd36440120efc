"""Introspection of a callable's parameters, and conversion of named values to its arguments."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from ..errors import SchemaError
from .docstrings import get_class_docstring, parse_docstring

RESOLUTION_ERRORS = (NameError, SyntaxError, AttributeError, TypeError)
_INJECTIONS_BY_CLASS_NAME = {
    "RunnableConfig": "config",
    "InjectedToolCallId": "call_id",
    "InjectedToolArg": "argument",
    "_DirectlyInjectedToolArg": "argument",
    "BaseRunManager": "run_manager",
    "BaseCallbackManager": "callbacks",
}


class Signature:
    """The signature and documentation of a function, method, partial, class or callable object."""

    def __init__(self, function: Callable[..., Any]) -> None:
        target, self.bound_names = _unwrap_callable(function)
        implementation, docstrings = _find_implementation(target)
        definition = target if inspect.isroutine(target) or inspect.isclass(target) else type(target)
        self.name: str = getattr(function, "__name__", None) or definition.__name__
        self.is_async = inspect.iscoroutinefunction(implementation) or inspect.iscoroutinefunction(function)
        if isinstance(function, functools.partial):
            docstrings.insert(0, vars(function).get("__doc__"))
        self.description = ""
        self.parameter_descriptions: dict[str, str] = {}
        for description, parameter_descriptions in map(parse_docstring, reversed(docstrings)):
            self.description = description or self.description
            self.parameter_descriptions |= parameter_descriptions
        try:
            signature = inspect.signature(function)
        except (ValueError, TypeError) as error:
            raise SchemaError(f"{self.name!r} has no readable signature. Wrap it in a function.") from error
        # The model must not see or change what a partial has bound, such as an API key or a connection.
        self.parameters = {
            name: p for name, p in signature.parameters.items() if name not in self.bound_names
        }
        self._implementation = inspect.unwrap(implementation)
        self._return_annotation = target if inspect.isclass(target) else signature.return_annotation

    @property
    def return_type(self) -> Any:
        """The return annotation, as a string if it can't be resolved, or None."""
        if self._return_annotation is Parameter.empty:
            return None
        try:
            return self._resolve_annotation(self._return_annotation)
        except RESOLUTION_ERRORS:
            return self._return_annotation

    def resolve_hint(self, parameter: Parameter) -> Any:
        """Return the type of `parameter`. Raises `NameError` for an undefined forward reference."""
        if parameter.annotation is Parameter.empty:
            return Any
        return self._resolve_annotation(parameter.annotation)

    def _resolve_annotation(self, annotation: Any) -> Any:
        namespace = SimpleNamespace(__annotations__={"hint": annotation})
        global_names = getattr(self._implementation, "__globals__", {})
        return get_type_hints(namespace, global_names, self._local_types, include_extras=True)["hint"]

    @functools.cached_property
    def _local_types(self) -> dict[str, Any]:
        """The types in a nested function's enclosing scope, if that scope is still on the call stack."""
        scope_name = getattr(self._implementation, "__qualname__", "").rpartition(".<locals>")[0]
        frame = inspect.currentframe() if scope_name else None
        while frame and frame.f_code.co_qualname != scope_name:
            frame = frame.f_back
        variables = frame.f_locals if frame else {}
        return {
            name: value for name, value in variables.items() if isinstance(value, type) or get_origin(value)
        }

    @functools.cached_property
    def injected_hints(self) -> dict[str, Any]:
        """The parameters that LangChain or LangGraph supplies, with their types."""
        hints = {}
        for name, parameter in self.parameters.items():
            with suppress(NameError):
                hints[name] = self.resolve_hint(parameter)
        return {name: hint for name, hint in hints.items() if get_injection(hint)}

    def split_arguments(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Return `values` as positional and keyword arguments. An omitted parameter keeps its default."""
        keywords = dict(values)
        variadic_args = ()
        for name, parameter in self.parameters.items():
            if parameter.kind is Parameter.VAR_POSITIONAL:
                variadic_args = keywords.pop(name, ())
        positional_args = []
        for name, parameter in self.parameters.items():
            precedes_variadic = variadic_args and parameter.kind is Parameter.POSITIONAL_OR_KEYWORD
            if parameter.kind is Parameter.POSITIONAL_ONLY or precedes_variadic:
                if name not in keywords and parameter.default is Parameter.empty:
                    break  # The call raises a TypeError that names the missing argument.
                positional_args.append(keywords.pop(name, parameter.default))
        return [*positional_args, *variadic_args], keywords

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_local_types"}


def _unwrap_callable(function: Any) -> tuple[Any, frozenset[str]]:
    """Return the callable inside any partials and wrapper objects, and the keywords that they bind."""
    bound_names: set[str] = set()
    while isinstance(function, functools.partial):
        bound_names.update(function.keywords)
        function = function.func
    if not inspect.isroutine(function) and not inspect.isclass(function) and hasattr(function, "__wrapped__"):
        function = inspect.unwrap(function)  # Such as `functools.cache`.
    return function, frozenset(bound_names)


def _find_implementation(target: Any) -> tuple[Any, list[str | None]]:
    """Return the function that a call to `target` runs, and the docstrings in order of precedence."""
    if inspect.isroutine(target):
        return target, [inspect.getdoc(target)]
    cls = target if inspect.isclass(target) else type(target)
    method = cls.__init__ if cls is target else cls.__call__
    docstrings = [get_class_docstring(cls), inspect.getdoc(method) if inspect.isfunction(method) else None]
    return method, docstrings if cls is target else docstrings[::-1]


def get_injection(hint: Any) -> str | None:
    """Return what is injected for this type: "config", "call_id", "run_manager", "callbacks" or "argument".

    Only the type decides, so an ordinary parameter may be named `config` or `callbacks`.
    """
    if "langchain_core" not in sys.modules:
        return None
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    injections = [_match_injection(origin)]
    if origin is Annotated:
        injections = [*map(_match_injection, hint.__metadata__), get_injection(arguments[0])]
    elif type(None) in arguments:
        injections += map(get_injection, arguments)
    return next(filter(None, injections), None)


def _match_injection(marker: Any) -> str | None:
    """Return the injection that a LangChain class, or an instance of one, denotes."""
    cls = marker if isinstance(marker, type) else type(marker)
    names = {base.__name__ for base in cls.__mro__ if base.__module__.startswith("langchain_core.")}
    return next((injection for name, injection in _INJECTIONS_BY_CLASS_NAME.items() if name in names), None)
