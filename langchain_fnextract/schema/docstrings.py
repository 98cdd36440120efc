"""Descriptions from Google, NumPy and Sphinx docstrings, and from `Annotated`."""

import inspect
import re
from itertools import pairwise
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import BaseModel
from typing_extensions import Doc

_HEADING = re.compile(
    r"(?:(?P<parameters>Args|Arguments|Parameters|Params|Attributes|Keyword Args)|[A-Z][\w ]*):\s*"
)
_ENTRY = re.compile(r"(?:[-*] +)?(?P<entry>\*{0,2}\w+ *(?:\(.*?\))? *:.*)")
_NOTES = ("note", "notes", "warning", "warnings")


def read_docstring(text: str | None) -> tuple[str, dict[str, str]]:
    """The description, and each parameter's or attribute's own."""
    if not text or not text.strip():
        return "", {}
    cleaned = inspect.cleandoc(text)
    rest, section = _parameter_sections(cleaned)
    try:
        parsed = docstring_parser.parse("\n" + rest)
        listed = [*parsed.params, *docstring_parser.google.parse(section).params]
    except (docstring_parser.ParseError, IndexError):
        return cleaned, {}
    parameters = {
        name.strip().lstrip("\\*"): " ".join(parameter.description.split())
        for parameter in listed
        if parameter.description
        for name in parameter.arg_name.split(",")
    }
    description = re.split(r"^(?:Returns|Raises|Yields):", parsed.description or "", flags=re.MULTILINE)[0]
    notes = [f"{m.args[0].title()}: {m.description}" for m in parsed.meta if m.args[0].lower() in _NOTES]
    description = re.sub(r"^(Note|Warning)s?:\s+", r"\1: ", description.strip(), flags=re.MULTILINE)
    return "\n\n".join([description, *notes]).strip(), parameters


def _parameter_sections(text: str) -> tuple[str, str]:
    """Split off Google-style parameters, indented as the parser wants them.

    People write them flush or bulleted, and a slip in any other section would lose them all.
    """
    rest: list[str] = []
    entries: list[str] = []
    margin: int | None = None  # the entries' indent, or -1 before the first, or None outside a section
    for previous, line in pairwise(["", *text.splitlines()]):
        words = line.strip()
        indent = len(line) - len(line.lstrip())
        heading = _HEADING.fullmatch(line)
        entry = None if heading else _ENTRY.fullmatch(words)
        if heading:
            margin = -1 if heading["parameters"] else None
        elif margin is not None and entry and (margin < 0 or indent == margin):
            margin = indent
            entries.append(f"    {entry['entry']}")
        elif words and margin is not None and 0 <= margin <= indent and (indent or previous):
            entries.append(f"        {words}")
        elif words:
            margin = None
        if margin is None:
            rest.append(line)
    return "\n".join(rest), "\n".join(["", "Args:", *entries]) if entries else ""


def own_docstring(cls: type) -> str | None:
    """A class's docstring, unless it is inherited or is the signature that `dataclass` puts there."""
    text = cls.__dict__.get("__doc__")
    return text if isinstance(text, str) and not text.startswith(f"{cls.__name__}(") else None


def annotated_description(hint: Any) -> str | None:
    """The text in `Annotated[int, "in metres"]`, also inside `| None` or `NotRequired`."""
    if get_origin(hint) is Annotated:
        for note in reversed(hint.__metadata__):
            if isinstance(note, str | Doc):
                return note if isinstance(note, str) else note.documentation
    members = [member for member in get_args(hint) if member is not type(None)]
    wraps_one = (len(members) == 1 and not isinstance(get_origin(hint), type)) or type(None) in get_args(hint)
    return annotated_description(members[0]) if wraps_one and members else None


def field_hints(cls: type) -> dict[str, Any]:
    if issubclass(cls, BaseModel):
        return {name: field.rebuild_annotation() for name, field in cls.model_fields.items()}
    try:
        return get_type_hints(cls, include_extras=True)
    except NameError:
        return dict(getattr(cls, "__annotations__", {}))
