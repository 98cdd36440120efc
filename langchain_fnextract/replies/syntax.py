"""Python syntax as models write it -> an `ast` tree. Nothing is compiled or run.

Each name, string and number is replaced by a placeholder before `ast` parses the text. That allows `from=`,
`user-id=`, `true` and a raw line break in a string, keeps every digit, and stops `"a" "b"` from merging.
"""

import ast
import keyword
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ..errors import InvalidArgumentsError, TruncatedError, truncate_repr
from ..schema.malformed import build_unique_dict
from ..schema.scalars import parse_json_float

MAX_DEPTH = 64

_STRING = (
    r"(?<!\w)[rRuUfFbB]?(?:"
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"""'
    r"|'''(?:[^'\\]++|\\.|'(?!''))*+'''"
    r'|"(?!"")(?:[^"\\]++|\\.)*+"'
    r"|'(?!'')(?:[^'\\]++|\\.)*+')"
)
_COMMENT = r"\#[^\n]*|(?<=[\s,{\[])//(?! ?[\w.]+[)\]}])[^\n]*(?=\n\s*[\"'}\]{\[])"
_STRUCTURE = re.compile(
    rf"{_STRING}|{_COMMENT}|(?P<unclosed>(?<!\w)[rRuUfFbB]?[\"'])|(?P<open>[(\[{{])|(?P<close>[)\]}}])"
    r"|(?P<stop>\n|```|<[/|｜]|<bot_end>)",
    re.DOTALL,
)
_NUMBER_OR_NAME = (
    r"|(?P<number>(?:[0-9][0-9_]*+\.?+[0-9]*+|(?<![\w)\]])\.[0-9]++)(?:[eE][-+]?[0-9]+)?(?!\w))"
    r"|(?P<name>[\w$]++(?:(?:-\w++){1,8}(?=\(|\s*=(?!=)))?)"
)
_ATOM = re.compile(rf"(?P<string>{_STRING})|(?P<comment>{_COMMENT}){_NUMBER_OR_NAME}", re.DOTALL)
_PYTHON_ATOM = re.compile(rf"(?P<string>{_STRING})|(?P<comment>\#[^\n]*){_NUMBER_OR_NAME}", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_CONTROL_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_CONSTANTS = {"True": True, "true": True, "False": False, "false": False, "None": None, "null": None}
_ASSIGNMENT = re.compile(r"\s*=(?!=)")


def build_truncation_error(text: str) -> TruncatedError:
    return TruncatedError(
        f"The reply stops midway, at {text[-60:]!r}. Raise the model's output limit, or ask for less at once."
    )


def build_depth_error() -> InvalidArgumentsError:
    return InvalidArgumentsError(f"A value is nested more than {MAX_DEPTH} levels deep. Send a flatter one.")


def find_expression_end(text: str, start: int, *, to_line_end: bool = False) -> int:
    """Return the end offset of the first bracketed group at or after `start`.

    If there is none, or with `to_line_end`, return the end offset of the logical line.
    """
    depth = 0
    for token in _STRUCTURE.finditer(text, start):
        if token.lastgroup == "unclosed":
            raise build_truncation_error(text)
        if token.lastgroup == "open":
            depth += 1
            if depth > MAX_DEPTH:
                raise build_depth_error()
        elif token.lastgroup == "close":
            depth -= 1
            if depth <= 0 and not to_line_end:
                return token.end()
        elif token.lastgroup == "stop" and depth <= 0:
            return token.start()
    if depth > 0:
        raise build_truncation_error(text)
    return len(text)


def _parse_number(digits: str) -> int | float | str:
    digits = digits.replace("_", "")
    if not digits.lstrip("-").isdigit():
        return parse_json_float(digits)
    # 007 may be a code rather than a number, and int() refuses thousands of digits.
    return digits if re.match(r"-?0\d", digits) or len(digits) > 4000 else int(digits)


def _is_f_string(token: str) -> bool:
    return token[0] in "fF" and "{" in token


@lru_cache(maxsize=64)
def _parse_f_string(token: str) -> "list[str | tuple[ParsedCode, str]]":
    """Return the literal texts of an f-string, and the expression and format of each of its fields."""
    error = InvalidArgumentsError(
        f"{truncate_repr(token)} is not allowed. Write fields as {{name}} or {{name:.2f}}."
    )
    try:
        node: Any = ast.parse(token.replace("\n", "\\n"), mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        raise error from None
    fields: list[str | tuple[ParsedCode, str]] = []
    for part in node.values:
        if isinstance(part, ast.Constant):
            fields.append(str(part.value))
            continue
        spec_parts = part.format_spec.values if part.format_spec else []
        if part.conversion not in (-1, ord("s")) or not all(isinstance(p, ast.Constant) for p in spec_parts):
            raise error
        fields.append((ParsedCode(ast.unparse(part.value)), "".join(p.value for p in spec_parts)))
    return fields


def _parse_string(token: str, *, is_json: bool) -> str:
    """Return the value of a string literal."""
    if token[0] in "bB":
        raise InvalidArgumentsError(f"{truncate_repr(token)} is not allowed. Write a plain string.")
    literal = token.lstrip("rRuUfF")
    quote_length = 3 if literal[:3] in ('"""', "'''") else 1
    body = literal[quote_length:-quote_length]
    return body if token[0] in "rR" or "\\" not in body else _unescape_string(body, is_json)


def _unescape_string(body: str, is_json: bool) -> str:
    ambiguous_codes = set()

    def replace_escape(match: re.Match[str]) -> str:
        code = match[1]
        if len(code) > 1:
            return chr(int(code[1:], 16))
        if code in "\\'\"" or (is_json and code == "/"):
            return code
        ambiguous_codes.add(code)
        return _CONTROL_ESCAPES.get(code, match[0])

    text = _ESCAPE.sub(replace_escape, body)
    # In "C:\docs\new", the invalid escape \d shows that \n may not be a line break.
    if ambiguous_codes & _CONTROL_ESCAPES.keys() and ambiguous_codes - _CONTROL_ESCAPES.keys():
        raise InvalidArgumentsError(
            f"The backslashes in {truncate_repr(body)} are ambiguous. Write each one as \\\\."
        )
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


class ParsedCode:
    """Python or JSON text as `ast` statements, in which the `id` of each `ast.Name` is a placeholder."""

    def __init__(self, text: str, *, is_json: bool = False) -> None:
        self._is_json = is_json
        self._atoms: dict[str, re.Match[str]] = {}
        # In Python, `//` starts a comment only if the text is invalid with it as floor division.
        for pattern in (_PYTHON_ATOM, _ATOM) if "//" in text and not is_json else (_ATOM,):
            source = pattern.sub(self._mask_atom, text).strip()
            if source.endswith(":"):
                source += " pass"
            with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                self.statements = ast.parse(source).body
                return
        raise InvalidArgumentsError(
            f"{truncate_repr(text.strip(), 160)} is not valid {'JSON' if is_json else 'Python'}. "
            "Check its quotes, commas and brackets."
        )

    def _mask_atom(self, atom: re.Match[str]) -> str:
        if atom.lastgroup == "comment":
            return ""
        if keyword.iskeyword(atom[0]) and atom[0] not in _CONSTANTS and not self._is_json:
            is_attribute = atom.string[atom.start() - 1 : atom.start()] == "."
            if not is_attribute and not _ASSIGNMENT.match(atom.string, atom.end()):
                return atom[0]
        placeholder = f"_{len(self._atoms)}_"
        self._atoms[placeholder] = atom
        return placeholder

    def unmask_text(self, masked_text: str) -> str:
        """Return `masked_text` with each placeholder replaced by its original text."""
        return re.sub(r"_\d+_", lambda match: self._atoms[match[0]][0], masked_text)

    def get_name(self, node: ast.AST) -> str | None:
        """Return the simple or dotted name that `node` denotes, or None for any other expression."""
        parts = []
        while isinstance(node, ast.Attribute):
            parts.append(node.attr)
            node = node.value
        atom = self._get_atom(node)
        if atom is None or atom.lastgroup != "name" or atom[0] in _CONSTANTS:
            return None
        return ".".join([atom[0], *map(self.unmask_text, reversed(parts))])

    def get_expression(self) -> ast.expr:
        """Return the one expression that the text consists of."""
        match self.statements:
            case [ast.Expr(value=node)]:
                return node
        raise InvalidArgumentsError("The text is not one expression. Write each on a line of its own.")

    def get_atom_length(self, node: ast.AST) -> int:
        """Return the length of the name, string or number at the placeholder `node`, or else 0."""
        atom = self._get_atom(node)
        return atom.end() - atom.start() if atom else 0

    def is_f_string(self, node: ast.AST) -> bool:
        atom = self._get_atom(node)
        return atom is not None and atom.lastgroup == "string" and _is_f_string(atom[0])

    def parse_f_string(self, node: ast.Name) -> "list[str | tuple[ParsedCode, str]]":
        """Return the parts of the f-string `node`, or none if it is not one."""
        return _parse_f_string(self._atoms[node.id][0]) if self.is_f_string(node) else []

    def describe_node(self, node: ast.AST) -> str:
        """Return the source of `node`, quoted and truncated for an error message."""
        try:
            return truncate_repr(self.unmask_text(ast.unparse(node)))
        except RecursionError:
            return "A very long expression"

    def parse_literal(self, node: ast.expr, fallback: Callable[[ast.expr], Any]) -> Any:
        """Return the JSON value of a literal. `fallback` is called for each node that is not a literal."""
        if atom := self._get_atom(node):
            return self._parse_atom(atom, node, fallback)
        match node:
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                if (atom := self._get_atom(node.operand)) and atom.lastgroup == "number":
                    # "+4420..." may be a phone number, so it stays a string for the schema to coerce.
                    return f"+{atom[0]}" if isinstance(node.op, ast.UAdd) else _parse_number(f"-{atom[0]}")
            case ast.List() | ast.Tuple() | ast.Set() if not (self._is_json and isinstance(node, ast.Set)):
                return [self.parse_literal(item, fallback) for item in node.elts]
            case ast.Dict() if all(node.keys):
                pairs = zip(filter(None, node.keys), node.values, strict=True)
                return build_unique_dict(
                    [(self._parse_key(k, fallback), self.parse_literal(v, fallback)) for k, v in pairs]
                )
        return fallback(node)

    def _get_atom(self, node: ast.AST) -> re.Match[str] | None:
        """Return the name, string or number that `node` is the placeholder for, if any."""
        return self._atoms.get(node.id) if isinstance(node, ast.Name) else None

    def _parse_atom(self, atom: re.Match[str], node: ast.expr, fallback: Callable[[ast.expr], Any]) -> Any:
        token = atom[0]
        if atom.lastgroup == "string" and not _is_f_string(token):
            return _parse_string(token, is_json=self._is_json)
        if atom.lastgroup == "number":
            return _parse_number(token)
        if token in _CONSTANTS:
            return _CONSTANTS[token]
        return float(token) if self._is_json and token in ("NaN", "Infinity") else fallback(node)

    def _parse_key(self, node: ast.expr, fallback: Callable[[ast.expr], Any]) -> str:
        if self._is_json and (name := self.get_name(node)):  # An unquoted key.
            return name
        key = self.parse_literal(node, fallback)
        if isinstance(key, bool) or not isinstance(key, str | int | float):
            raise InvalidArgumentsError(f"{self.describe_node(node)} can't be a key. Use a string.")
        return str(key)
