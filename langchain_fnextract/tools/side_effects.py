"""Whether a tool's name suggests that it only reads."""

import re

_WORD_SEPARATOR = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_QUERY_VERB = re.compile(
    "get|list|find|search|read|fetch|look|lookup|check|show|view|count|describe|retrieve|is|has|current|latest"
)
# These make a query verb part of a write, as in get_or_create, check_out and list_for_sale.
_WRITE_MODIFIER = re.compile("and|or|then|for|in|out|off|new|next|replace|update|delete")
_STATE_NOUN = re.compile("account|balance|status|state|stock|inventory|level|total|price|size|history|info")


def is_query_name(tool_name: str) -> bool:
    """Return whether `tool_name` starts with a verb such as "get", or names a state such as "balance"."""
    words = [word.lower() for word in _WORD_SEPARATOR.split(tool_name) if word]
    if not words or any(map(_WRITE_MODIFIER.fullmatch, words)):
        return False
    return bool(_QUERY_VERB.fullmatch(words[0])) or all(map(_STATE_NOUN.fullmatch, words))
