"""The calls of a parsed reply, the references between them, and their formatting as Python."""

import hashlib
import json
import keyword
import string
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from ..errors import ReplyError
from ..schema import Path
from ..schema.scalars import FloatLiteral

EXPRESSION = "<expression>"
"""The name of a plan's call that computes a value. Its arguments are the `source` and its `variables`."""

_ALPHABET = string.ascii_letters + string.digits


@dataclass(eq=False)
class RawCall:
    """A call with decoded but unvalidated arguments. `name` is a known tool unless `error` is set."""

    name: str
    args: Any
    id: str = ""
    error: ReplyError | None = None


CallT = TypeVar("CallT", default=RawCall)


@dataclass(frozen=True)
class Ref(Generic[CallT]):
    """A reference in a plan to the result of an earlier call, or to its subtree at `path`.

    `call` is a `RawCall` in a reply, and the call's id in a run's state, which must be serializable.
    """

    call: CallT = field(repr=False)  # The repr of shared calls would grow exponentially.
    path: tuple[str | int, ...] = ()


@dataclass
class Reply:
    """The prose, the calls (each after those it depends on), and the variables that a plan assigned."""

    text: str
    calls: list[RawCall]
    variables: dict[str, Any] = field(default_factory=dict)


def make_call_id(*seed: object) -> str:
    """Return an id derived from `seed`: nine letters and digits, which every provider accepts."""
    digest = hashlib.blake2b(ascii(seed).encode(), digest_size=9).digest()
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in digest)


def format_call(name: str, args: Mapping[str, Any]) -> str:
    """Return a call in Python syntax that parses back to the same JSON arguments."""
    arguments = (
        f"{key}={format_value(value)}"
        if key.isidentifier() and not keyword.iskeyword(key)
        else f"**{format_value({key: value})}"
        for key, value in args.items()
    )
    return f"{name}({', '.join(arguments)})"


def format_value(value: Any) -> str:
    """Return a JSON value as a Python literal."""
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{format_value(k)}: {format_value(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(format_value, value)) + "]"
    return value.text if isinstance(value, FloatLiteral) else repr(value)


@dataclass(frozen=True)
class Pending:
    """In a proposed call, an argument that is known only once the call `id` has run."""

    id: str
    name: str
    path: Path = ()

    def __repr__(self) -> str:
        return f"{self.name}(...)" + "".join(f"[{format_value(segment)}]" for segment in self.path)


def iter_references(value: Any, path: Path = ()) -> Iterator[tuple[Path, Ref]]:
    """Yield each reference in `value`, with its path."""
    if isinstance(value, Ref):
        yield path, value
    elif isinstance(value, dict | list):
        for segment, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iter_references(item, (*path, segment))


def replace_references(value: Any, replace: Callable[[Ref[Any]], Any]) -> Any:
    """Return a copy of `value` with `replace` applied to each reference."""
    if isinstance(value, dict):
        return {key: replace_references(item, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [replace_references(item, replace) for item in value]
    return replace(value) if isinstance(value, Ref) else value
