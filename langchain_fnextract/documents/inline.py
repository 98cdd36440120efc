"""Write the character formatting that changes a text's meaning: scripts, strikethrough and footnote marks."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

_SUPERSCRIPTS = str.maketrans("0123456789+-−–=()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾")
_SUBSCRIPTS = str.maketrans("0123456789+-−–=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎")
_FROM_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_NUMERIC_SCRIPT = re.compile(r"[0-9+\-−–=(), ]+")
# Ordinal and abbreviation endings, symbols, bracketed citations and small print can't be taken for digits.
_UNAMBIGUOUS_SCRIPT = re.compile(r"(?is)st|nd|rd|th|[eè]re?|re|[eè]?me|lle|tm|[ºª]|\W*|\[.*\]|\D.{20,}")
_MARK = "[⁰¹²³⁴⁵⁶⁷⁸⁹]{1,3}"
_NOTE_DEFINITION = re.compile(rf"^({_MARK})(?:[ \t]+(?=\w)|(?=[A-Z][a-z]{{2}}))", re.MULTILINE)
_NOTE_REFERENCE = re.compile(rf"(?<=[^\s⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽]){_MARK}(?![\w⁺⁻⁾])")
_EXPONENT_BASE = re.compile(
    r"(?<![\w.,])(?:10|\d|[^\W\d])\Z|(?<![^\W\d])(?:[kcdmµμn]?m|ft|in|yd|mi)\Z|(?:\d|\W\w)\)\Z"
)

CHECK_BOXES = {False: "☐", True: "☒"}


class TextStyle(NamedTuple):
    """`script` is "superscript" or "subscript" for text off the baseline."""

    script: str = ""
    is_struck: bool = False


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


PLAIN = TextStyle()
SUPERSCRIPT = TextStyle("superscript")
SUBSCRIPT = TextStyle("subscript")


def apply_style(text: str, style: TextStyle) -> str:
    """Return `text` with `style` written into it. Surrounding whitespace stays outside the markup."""
    if style == PLAIN or not (content := text.strip()):
        return text
    if "\n" in content:
        return "\n".join(apply_style(line, style) for line in text.split("\n"))
    styled_text = content
    if style.script == "superscript":
        styled_text = _format_script(content, _SUPERSCRIPTS, "^")
    elif style.script == "subscript":
        styled_text = _format_script(content, _SUBSCRIPTS, "_")
    return text.replace(content, f"~~{styled_text}~~" if style.is_struck else styled_text, 1)


def _format_script(text: str, characters: dict[int, int], operator: str) -> str:
    if _NUMERIC_SCRIPT.fullmatch(text):
        return text.translate(characters)
    if _UNAMBIGUOUS_SCRIPT.fullmatch(text):
        return text
    return operator + text if text.isalpha() else f"{operator}({text})"


def join_runs(runs: Iterable[tuple[str, TextStyle]]) -> str:
    """Concatenate styled runs. Consecutive runs of one style share their markup."""
    fragments: list[str] = []
    for style, group in groupby(filter(itemgetter(0), runs), key=itemgetter(1)):
        fragments.append(apply_style("".join(map(itemgetter(0), group)), style))
    return "".join(fragments)


def link_footnotes(text: str) -> str:
    """Rewrite superscript numbers as Markdown footnotes, where a line starts with the same number."""
    return apply_edits(text, find_footnote_edits(text))


def find_footnote_edits(text: str) -> list[Edit]:
    """Return the edits of `link_footnotes`, in order.

    A likely exponent, as in 10² or m², is kept, and so is a number that several lines define.
    """
    definitions = [] if text.isascii() else list(_NOTE_DEFINITION.finditer(text))
    if not definitions:
        return []
    counts = Counter(match[1] for match in definitions)
    references = [
        match
        for match in _NOTE_REFERENCE.finditer(text)
        if counts[match[0]] == 1 and not _EXPONENT_BASE.search(text, max(match.start() - 3, 0), match.start())
    ]
    labels = {match[0]: f"[^{match[0].translate(_FROM_SUPERSCRIPTS)}]" for match in references}
    edits = [Edit(*match.span(), labels[match[0]]) for match in references]
    edits += [Edit(*match.span(), f"{labels[match[1]]}: ") for match in definitions if match[1] in labels]
    return sorted(edits)


def apply_edits(text: str, edits: list[Edit]) -> str:
    fragments, offset = [], 0
    for start, end, replacement in edits:
        fragments += [text[offset:start], replacement]
        offset = end
    return "".join(fragments) + text[offset:]


def parenthesize(text: str) -> str:
    """Return an operand of a fraction or root, in parentheses unless it is one number or symbol."""
    text = text.strip()
    return text if text.replace(".", "").isdecimal() or len(text) == 1 else f"({text})"


def format_heading(text: str, level: int) -> str:
    return f"{'#' * min(level, 6)} {' '.join(text.split())}"


def format_list_number(number: int, numbering: str) -> str:
    """Return `number` in a numbering that is named as in HTML: "a", "A", "i", "I", or else decimal."""
    if numbering not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return str(number)
    if numbering in "aA":
        label = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        label = "m" * (number // 1000)
        for digit, letters in zip(f"{number % 1000:03}", ("cdm", "xlc", "ivx"), strict=True):
            one_symbol, five_symbol, ten_symbol = tuple(letters)
            quotient, remainder = divmod(int(digit), 5)
            if remainder == 4:
                label += one_symbol + (ten_symbol if quotient else five_symbol)
            else:
                label += five_symbol * quotient + one_symbol * remainder
    return label.upper() if numbering.isupper() else label
