"""Placeholder strings, which denote an absent value and so need no evidence."""

import re

from .normalization import DASHES

_PLACEHOLDER = re.compile(
    r"\s*[<\[(]?(?:NA|na|(?i:n/a|n\.a|none|null|nil|tb[ad]|unknown|unspecified|unavailable|k\. ?a|н/д"
    r"|not[ _](?:applicable|available|found|given|known|listed|mentioned|provided|specified|stated))"
    rf"|不明|不详|[{DASHES}?]{{1,3}})\.?[>\])]?\s*"
)


def is_placeholder(value: object) -> bool:
    """Return whether `value` is a string such as "N/A" or "not specified"."""
    return isinstance(value, str) and bool(_PLACEHOLDER.fullmatch(value))
