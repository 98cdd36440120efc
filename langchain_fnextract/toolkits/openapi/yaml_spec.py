"""A parser for YAML 1.2, which OpenAPI requires: dates, `on`, `no` and `12:30` stay strings."""

import re
from typing import Any

import yaml

_BaseLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MAX_DEPTH = 200
_MAX_EXPANSION_RATIO = 50
_TAG_PREFIX = "tag:yaml.org,2002:"
_FLOAT_PATTERN = r"[-+]?(?:\.[0-9]+|(?:0|[1-9][0-9]*)(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]{1,2})?"


class _Loader(_BaseLoader):  # type: ignore[misc]
    yaml_implicit_resolvers: dict[str, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        # Keys are always strings, as in JSON, including `200`, `true` and `null`.
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(value, deep) for key, value in node.value}


for _name, _pattern, _first_chars in [
    ("null", r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    ("bool", r"true|True|TRUE|false|False|FALSE", list("tTfF")),
    # A leading zero marks a code, such as 007, which YAML 1.1 would read as octal.
    ("int", r"[-+]?(?:0|[1-9][0-9]*)", list("-+0123456789")),
    ("float", _FLOAT_PATTERN, list("-+.0123456789")),
    ("merge", r"<<", ["<"]),
]:
    _Loader.add_implicit_resolver(_TAG_PREFIX + _name, re.compile(rf"(?:{_pattern})\Z"), _first_chars)


def parse_yaml(text: str) -> Any:
    """Return the document in `text`. Raise `ValueError` with the line number if it is invalid."""
    try:
        _check_size(text)
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).replace('in "<unicode string>", ', "at ").split())) from error


def _check_size(text: str) -> None:
    """Reject deep nesting, which overflows the C parser's stack, and exponential expansion of aliases."""
    max_count = 100_000 + _MAX_EXPANSION_RATIO * len(text)
    anchor_sizes: dict[str | None, int] = {}
    stack: list[tuple[str | None, int]] = []
    event_count = 0
    for event in yaml.parse(text, _Loader):
        event_count += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append((event.anchor, event_count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = stack.pop()
            anchor_sizes[anchor] = event_count - start_count
        if len(stack) > _MAX_DEPTH:
            raise ValueError(f"it nests more than {_MAX_DEPTH} levels deep")
        if event_count > max_count:
            raise ValueError(f"its aliases expand to more than {max_count:,} values")
