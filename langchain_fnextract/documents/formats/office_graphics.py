"""Render the equations, charts and diagrams of Office files as text."""

from xml.etree.ElementTree import Element

from ..inline import SUBSCRIPT, SUPERSCRIPT, apply_style, parenthesize
from ..limits import ExpansionBudget
from ..tables import render_table, to_dense_rows
from .number_formats import format_stored_number
from .office_xml import find_value

_SEPARATORS_BY_TAG = {"m": "; ", "mr": ", ", "eqArr": "; ", "oMathPara": "\n", "func": " "}
_SCRIPTS_BY_TAG = {"sup": SUPERSCRIPT, "sub": SUBSCRIPT, "lim": SUBSCRIPT, "deg": SUPERSCRIPT}


def render_equation(element: Element) -> str:
    """Return Office Math markup on one line, as in `x = (a+b)/2`."""
    tag = element.tag
    if tag == "t":
        return element.text or ""
    child_texts = [render_equation(child) for child in element if not child.tag.endswith(("Pr", "del"))]
    if tag in _SCRIPTS_BY_TAG:
        script = "".join(child_texts)
        return apply_style(script, _SCRIPTS_BY_TAG[tag])
    if tag == "f":
        fraction = "/".join(map(parenthesize, child_texts))
        return f" {fraction}"  # the space separates a mixed number's whole part
    if tag == "rad":
        return "".join(child_texts[:-1]) + "√" + parenthesize("".join(child_texts[-1:]))
    if tag == "d":
        separator = _get_operator(element, "sepChr", "|")
        return (
            _get_operator(element, "begChr", "(")
            + separator.join(child_texts)
            + _get_operator(element, "endChr", ")")
        )
    if tag == "nary":
        return (
            _get_operator(element, "chr", "∫") + "".join(child_texts[:-1]) + " " + "".join(child_texts[-1:])
        )
    if tag == "acc":
        return "".join(child_texts) + _get_operator(element, "chr", "\u0302")
    return _SEPARATORS_BY_TAG.get(tag, "").join(child_texts)


def _get_operator(element: Element, name: str, default: str) -> str:
    operator = find_value(element, f"{element.tag}Pr/{name}")
    return default if operator is None else operator


def render_paragraphs(root: Element) -> str:
    """Return the text of a diagram, shape or chart title, with one line for each paragraph."""
    lines = ("".join(text.text or "" for text in paragraph.iter("t")) for paragraph in root.iter("p"))
    return "\n".join(filter(None, lines))


def render_chart(root: Element, budget: ExpansionBudget) -> str:
    """Return the chart's titles and a table of its cached values, or "" if it has no such values."""
    header = {0: "Category"}
    rows: dict[tuple[int, str], dict[int, str]] = {}
    for column, series in enumerate(root.iter("ser"), 1):
        header[column] = series.findtext("tx//v") or f"Series {column}"
        categories = _read_points(series, "cat") or _read_points(series, "xVal")
        for index, value in (_read_points(series, "val") or _read_points(series, "yVal")).items():
            category = categories.get(index, str(index + 1))
            rows.setdefault((index, category), {0: category})[column] = value
    if not rows:
        return ""
    table = render_table(to_dense_rows([header, *rows.values()], budget), header_row_count=1)
    return "\n\n".join([*filter(None, map(render_paragraphs, root.iter("title"))), table])


def _read_points(series: Element, tag: str) -> dict[int, str]:
    """Return the text of each point by its index. The levels of a grouped category are joined."""
    number_format = series.findtext(f"{tag}//formatCode")
    points: dict[int, str] = {}
    for point in series.iterfind(f"{tag}//pt"):
        index, text = int(point.get("idx", 0)), point.findtext("v") or ""
        if number_format:
            text = format_stored_number(text, number_format)
        points[index] = f"{text} {points.get(index, '')}".strip()
    return points
