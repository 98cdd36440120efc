"""Build and check llguidance's Lark grammars, which constrain the embedded model to valid replies."""

import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from ..errors import ModelError, import_extra

# With flexible whitespace, a small model can emit it until `max_tokens`. `lenient` skips the keywords that
# only validation can check.
_JSON_OPTIONS = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}
# Look-around, back-references and word boundaries, which llguidance rejects.
_UNSUPPORTED_REGEX = re.compile(r"\(\?<?[=!]|\(\?P=|\\[1-9bBZ]")


class GrammarViolationError(ModelError):
    """The engine produced a reply that its grammar forbids."""


def quote_literal(text: str) -> str:
    """Return `text` as a Lark string literal."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def build_json_rule(schema: Mapping[str, Any]) -> str:
    """Return the right-hand side of a rule that accepts the JSON values of this schema."""
    return "%json " + json.dumps({**_restrict_schema(schema), "x-guidance": _JSON_OPTIONS})


def prepare_grammar(grammar: str, *, forces_tokens: bool) -> str:
    """Return a Lark grammar in llama.cpp's form. Raise if it is invalid, since the engine would ignore it.

    With `forces_tokens`, a literal has only its usual tokens. Otherwise the model chooses how to split it.
    """
    grammar = f"%llguidance {json.dumps({} if forces_tokens else {'no_forcing': True})}\n{grammar}"
    if error := import_extra("llguidance", "local").LLMatcher.validate_grammar(grammar):
        raise ModelError(f"grammar is not valid Lark: {error.splitlines()[0]}", fatal=True)
    return grammar


def matches_grammar(text: str, grammar: str) -> bool:
    """Return whether `text` starts a match of `grammar`. llama.cpp drops a grammar that fails mid-reply."""
    matcher = import_extra("llguidance", "local").LLMatcher(_get_byte_tokenizer(), grammar, log_level=0)
    if matcher.is_error():  # it names special tokens, which only the model's own tokenizer has
        return True
    return bool(matcher.consume_tokens(list(text.encode())))


@cache
def _get_byte_tokenizer() -> Any:
    return import_extra("llguidance", "local").LLTokenizer("byte")


def _restrict_schema(node: Any) -> Any:
    """Return a copy of a schema node that forbids undeclared keys and control characters.

    Otherwise constrained decoding can emit keys until it reaches `max_tokens`.
    """
    if isinstance(node, list):
        return [_restrict_schema(item) for item in node]
    if not isinstance(node, Mapping):
        return node
    result = {key: item if key in ("enum", "const") else _restrict_schema(item) for key, item in node.items()}
    if result.get("type") == "object" and "properties" in result and "allOf" not in result:
        result.setdefault("additionalProperties", False)
    _set_pattern(result)
    return result


def _set_pattern(node: dict[str, Any]) -> None:
    """Remove an unsupported `pattern`, and forbid control characters in an unconstrained string."""
    if isinstance(node.get("pattern"), str) and _UNSUPPORTED_REGEX.search(node["pattern"]):
        del node["pattern"]  # validation checks it afterwards
    json_types = node.get("type")
    is_string = json_types == "string" or (isinstance(json_types, list) and "string" in json_types)
    if is_string and not node.keys() & {"pattern", "format", "enum", "const"}:
        # llguidance allows \u escapes only of control characters, which the model uses for non-Latin text.
        node["pattern"] = r"^[^\x00-\x1f\x7f]*$"
