"""Recognition of the ordinary parameters in which a spec, such as Slack's, declares its bearer token."""

import re
from contextlib import suppress
from functools import cached_property

from ...errors import ToolError
from ...text.ranking import split_terms
from .bodies import FORM, MULTIPART
from .operations import Operation, list_operations
from .spec import Node, Spec, as_dict, as_list

_TOKEN_NAME = re.compile(r"(x-)?((access|api|o?auth|bearer)[_-]?)?token", re.I)
_EXPLICIT_DESCRIPTION = re.compile(r"(an? |the |your )?authentication token(\.|$)", re.I)
# Any further word in the first sentence may name another token: "Access token of the account to link".
_GENERIC_DESCRIPTION = re.compile(
    r"((an?|the|your|o?auth|2\.0|authentication|authorization|access|api|bearer|bot|user) )*token"
    r"( for (authentication|the current user))?(\.|$)",
    re.I,
)
# An operation with one of these words in its name or path may take a token as its subject.
_TOKEN_OPERATION_WORDS = """
token revoke introspect verify verification validate confirm reset invite invitation accept activate redeem
refresh exchange register unsubscribe login
"""


class TokenParameters:
    """Distinguishes the credential from a page, invitation or webhook token, which must never receive it."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    def is_credential(self, operation: Operation, name: str, location: str, description: str) -> bool:
        """Return whether the parameter `name` of `operation` takes the bearer token."""
        if location == "path" or not _TOKEN_NAME.fullmatch(name):
            return False
        is_explicit = bool(_EXPLICIT_DESCRIPTION.match(description))
        is_common = 2 * sum(name in names for names in self._names) > len(self._names)
        if set(split_terms(f"{operation.name} {operation.path}")) & set(split_terms(_TOKEN_OPERATION_WORDS)):
            return is_explicit and is_common
        return is_explicit or (is_common and bool(not description or _GENERIC_DESCRIPTION.match(description)))

    @cached_property
    def _names(self) -> list[set[str]]:
        """The names of each operation's parameters and form fields."""
        return [self._collect_names(operation) for operation in list_operations(self._spec)]

    def _collect_names(self, operation: Operation) -> set[str]:
        resolve_object = self._spec.resolve_object
        names: set[str] = set()
        with suppress(ToolError):  # A filter may exclude an operation whose $ref is broken.
            for owner in (operation.path_item, operation.raw):
                names |= {str(resolve_object(raw).get("name")) for raw in as_list(owner.get("parameters"))}
            content: Node = as_dict(resolve_object(operation.raw.get("requestBody")).get("content"))
            for media_type in (FORM, MULTIPART):
                schema = resolve_object(as_dict(content.get(media_type)).get("schema"))
                names.update(as_dict(schema.get("properties")))
        return names
