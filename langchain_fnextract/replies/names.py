"""Resolution of the tool names that a model writes."""

import difflib
import re
from collections.abc import Mapping
from functools import cached_property

from ..errors import UnknownToolError, truncate_repr
from ..schema import Schema

_NAME_AFFIX = re.compile(r"^(?:functions?|tools?|default_api)[.:/]|:\d+$|<\|.*$|\(\)$")


def _fold_name(name: str) -> str:
    return re.sub(r"[-.]", "_", name).casefold()


class ToolNameResolver:
    """Maps the names in a reply to the keys of `tools`."""

    def __init__(self, tools: Mapping[str, Schema]) -> None:
        self.tools = tools

    @cached_property
    def _keys_by_folded_name(self) -> dict[str, set[str]]:
        index: dict[str, set[str]] = {}
        for key, schema in self.tools.items():
            for name in (key, schema.name):
                index.setdefault(_fold_name(name), set()).add(key)
        return index

    def resolve_name(self, raw_name: str) -> str | None:
        """Return the tool's key, or None. Ignores namespace, case and separators, but corrects no typo."""
        for name in (raw_name, _NAME_AFFIX.sub("", raw_name.strip())):
            if name in self.tools:
                return name
            keys = self._keys_by_folded_name.get(_fold_name(name), set())
            if len(keys) > 1:
                keys = {key for key in keys if self.tools[key].name == name}
            if len(keys) == 1:
                return next(iter(keys))
        return None

    def build_unknown_error(self, raw_name: str) -> UnknownToolError:
        """Return an error that lists the tools, or the closest ones if there are many."""
        names = list(self.tools)
        if len(names) > 12:
            names = difflib.get_close_matches(raw_name[:80], names, n=8, cutoff=0)
        return UnknownToolError(
            f"There is no tool {truncate_repr(raw_name)}. Call one of: {', '.join(names)}."
        )
