"""Redaction of credentials from results, errors and logs."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

_MASK = "[redacted]"
_SHORT_LENGTH = 7


class Redactor:
    """Masks known secrets, since servers echo them in errors, links and debugging endpoints."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        variants: set[str] = set()
        for secret in filter(None, secrets):
            variants |= {secret, quote(secret), quote(secret, safe=""), quote_plus(secret)}
        # A short secret is masked only as a whole word, so that "key" doesn't match in "monkey".
        patterns = [
            re.escape(text) if len(text) > _SHORT_LENGTH else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
            for text in sorted(variants, key=len, reverse=True)
        ]
        self._pattern = re.compile("|".join(patterns)) if patterns else None

    def redact_text(self, text: str) -> str:
        return self._pattern.sub(_MASK, text) if self._pattern else text

    def redact_value(self, value: Any) -> Any:
        """Mask the secrets in bytes, or in the strings and keys of a JSON value."""
        if self._pattern is None:
            return value
        if isinstance(value, str):
            return self.redact_text(value)
        if isinstance(value, bytes):
            return self.redact_text(value.decode("latin-1")).encode("latin-1")
        if isinstance(value, list):
            return [self.redact_value(item) for item in value]
        if isinstance(value, dict):
            return {self.redact_text(key): self.redact_value(item) for key, item in value.items()}
        return value
