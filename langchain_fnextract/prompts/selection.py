"""Choose the strategy for a `method` or `style`, or the default for the model's profile."""

from ..errors import SchemaError, truncate_repr
from ..models import Requester
from ..records.fields import FieldIndex
from ..schema import Schema
from .embedded.plan_strategy import EmbeddedPlanStrategy
from .embedded.prompter import EmbeddedPrompter
from .extraction import ExtractionPrompter
from .json_mode import JsonModeStrategy, JsonSchemaStrategy
from .native import LegacyFunctionsStrategy, NativeStrategy
from .python import PythonStrategy, RavenStrategy
from .strategy import CallingStrategy, PromptStrategy

_STRATEGIES_BY_METHOD: dict[str, type[PromptStrategy]] = {
    "function_calling": NativeStrategy,
    "json_schema": JsonSchemaStrategy,
    "json_mode": JsonModeStrategy,
    "python": PythonStrategy,
    "raven": RavenStrategy,
}
_STRATEGIES_BY_STYLE: dict[str, type[CallingStrategy]] = {
    "native": NativeStrategy,
    "python": PythonStrategy,
    "raven": RavenStrategy,
    "functions": LegacyFunctionsStrategy,
}


def create_prompter(
    method: str | None, requester: Requester, schema: Schema, fields: FieldIndex, instructions: str | None
) -> ExtractionPrompter:
    """Return the prompter for an extractor's `method`."""
    if method is not None and method not in _STRATEGIES_BY_METHOD:
        raise SchemaError(f"Unknown method {method!r}. Use one of: {', '.join(_STRATEGIES_BY_METHOD)}.")
    if requester.profile.supports_grammar and method in (None, "json_schema", "json_mode"):
        return EmbeddedPrompter(JsonModeStrategy(requester), schema, fields, instructions)
    if method is None and requester.profile.prefers_json_schema:
        method = "json_schema"
    elif method is None:
        method = "function_calling" if requester.profile.prefers_tools else "python"
    return ExtractionPrompter(_STRATEGIES_BY_METHOD[method](requester), schema, fields, instructions)


def get_default_style(requester: Requester) -> str:
    return "native" if requester.profile.prefers_tools else "python"


def create_calling_strategy(style: str, requester: Requester) -> CallingStrategy:
    """Return the strategy for a caller's `style`."""
    if style not in _STRATEGIES_BY_STYLE:
        choices = ", ".join(_STRATEGIES_BY_STYLE)
        raise SchemaError(f"Unknown style {truncate_repr(style)}. Use one of: {choices}.")
    profile = requester.profile
    is_supported = {"native": profile.supports_tools, "functions": profile.supports_legacy_functions}
    if not is_supported.get(style, True):
        raise SchemaError(
            f"{type(requester.base_model).__name__} doesn't support style={style!r}. Use 'python'."
        )
    if style == "python" and profile.supports_grammar:
        return EmbeddedPlanStrategy(requester)
    return _STRATEGIES_BY_STYLE[style](requester)
