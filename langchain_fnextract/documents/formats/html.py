"""Render web pages and HTML mail as text."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...errors import import_extra
from ..document import Document
from ..inline import (
    CHECK_BOXES,
    PLAIN,
    SUBSCRIPT,
    SUPERSCRIPT,
    TextStyle,
    apply_style,
    format_list_number,
    join_runs,
    link_footnotes,
    parenthesize,
)
from ..limits import ExpansionBudget
from ..omissions import Omission, format_warnings
from ..tables import ColumnSpan, is_layout_table, render_table, to_dense_rows
from .html_styles import StyleResolver

_SKIPPED_TAGS = {"script", "style", "template", "datalist", "-comment", "ix:header"}
_PARAGRAPH_TAGS = (
    "p h1 h2 h3 h4 h5 h6 title table ul ol dl pre blockquote section article header footer nav aside main "
    "form hr figure address fieldset details"
)
_LINE_TAGS = "div li dt dd tr td th caption figcaption summary legend center option text"
_LINE_BREAK_COUNTS = dict.fromkeys(_PARAGRAPH_TAGS.split(), 2) | dict.fromkeys(_LINE_TAGS.split(), 1)
_SPACES = re.compile(r"[ \t\r\n\f\xa0]+")
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_LEAF_TAGS = {"table", "pre", "img", "canvas", "math", "select", "input", "a"}
_WRAPPER_TAGS = {"span", "p", "div", "font", "b", "i", "strong", "em"}
_PREFIX_TAG = "-prefix"
_NUMBERINGS = {
    "lower-alpha": "a",
    "upper-alpha": "A",
    "lower-latin": "a",
    "upper-latin": "A",
    "lower-roman": "i",
    "upper-roman": "I",
}
_MATH_SCRIPTS = {
    "msup": [SUPERSCRIPT],
    "msub": [SUBSCRIPT],
    "msubsup": [SUBSCRIPT, SUPERSCRIPT],
    "mover": [SUPERSCRIPT],
    "munder": [SUBSCRIPT],
    "munderover": [SUBSCRIPT, SUPERSCRIPT],
}
_REPEATED_NOTE_LABEL = re.compile(r"^(\[\^(\w+)\]: )(?:\2[.)] |\[\2\] ?|[⁰¹²³⁴⁵⁶⁷⁸⁹]+ ?)", re.MULTILINE)
_MAX_UNREPORTED_HIDDEN_LENGTH = 200  # most pages hide a few labels
_MAX_ICON_PIXELS = 48
_MAX_SPAN = 1000
_NESTED_TABLE_CELLS = 50  # reading a nested table takes about as long as building this many cells

_Fragment = tuple[str, str, TextStyle]  # a tag, its text and the style of that
_StyledNode = tuple[Any, TextStyle]


class _CellRange(NamedTuple):
    """A cell's half-open range of columns."""

    start: int
    end: int
    text: str


def parse_html(markup: str, budget: ExpansionBudget) -> Document:
    tree = import_extra("selectolax.lexbor", "documents").LexborHTMLParser(markup)
    renderer = _HtmlRenderer(tree, StyleResolver(tree, markup), budget)
    text = renderer.render_node(tree.root, PLAIN, in_cell=False)
    if renderer.hidden_length > min(_MAX_UNREPORTED_HIDDEN_LENGTH, len(text)):
        renderer.omissions.add(Omission.HIDDEN_TEXT)
    text = _REPEATED_NOTE_LABEL.sub(r"\1", text) if renderer.note_labels else link_footnotes(text)
    return Document(text, warnings=format_warnings(renderer.omissions, text))


class _HtmlRenderer:
    """Renders one page, and collects the kinds of content that gave no text in `omissions`."""

    def __init__(self, tree: Any, styles: StyleResolver, budget: ExpansionBudget) -> None:
        self.omissions: set[Omission] = set()
        self._text_styles = styles.find_text_styles()
        self.hidden_length = styles.remove_hidden_nodes()
        self.note_labels: dict[int, str] = {}  # by the node of each reference
        self._prefixes: dict[int, str] = {}  # list numbers and footnote definitions, by node
        self._styles, self._budget = styles, budget
        self._spans = {
            cell.mem_id: (_parse_span(cell, "colspan"), _parse_span(cell, "rowspan"))
            for cell in tree.css("[colspan], [rowspan]")
        }
        for ordered_list in tree.css("ol"):
            self._number_items(ordered_list)
        self._link_notes(tree)

    def _number_items(self, ordered_list: Any) -> None:
        attributes = ordered_list.attributes
        list_style = self._styles.get_declarations(ordered_list).get("list-style", "")
        numbering = _NUMBERINGS.get(list_style, attributes.get("type") or "")
        items = [child for child in ordered_list.iter() if child.tag == "li"]
        step = -1 if "reversed" in attributes else 1
        number = _parse_integer(ordered_list, "start", len(items) if step < 0 else 1)
        for item in items if "none" not in list_style else ():
            number = _parse_integer(item, "value", number)
            self._prefixes[item.mem_id] = f"{format_list_number(number, numbering)}. "
            number += step

    def _link_notes(self, tree: Any) -> None:
        """Make a footnote of each superscript link whose target is a block of this page."""
        links = tree.css('sup > a[href^="#"], a[href^="#"]:has(> sup)')
        targets = {node.id: node for node in tree.css(":is(p, li, div, aside, dd)[id]")} if links else {}
        for link in links:
            label, target = link.text().strip(" \n[]()"), targets.get(link.attributes["href"][1:])
            if target is not None and re.fullmatch(r"\w{1,4}", label):
                self.note_labels[link.mem_id] = f"[^{label}]"
                self._prefixes[target.mem_id] = f"[^{label}]: "

    def render_node(self, root: Any, style: TextStyle, *, in_cell: bool) -> str:
        """Return the text of `root`, with whitespace collapsed and line breaks around its block elements."""
        runs: list[tuple[str, TextStyle]] = []
        line_break_count, prefix = 0, ""
        for tag, text, text_style in self._iter_fragments(root, style, in_cell=in_cell):
            if tag == _PREFIX_TAG:
                prefix = prefix + text if text else ""
                continue
            if tag == "br":
                line_break_count = min(line_break_count + 1, 2)
            line_break_count = max(line_break_count, _LINE_BREAK_COUNTS.get(tag, 0))
            if tag != "pre" and (line_break_count or not runs or runs[-1][0].endswith(" ")):
                text = text.lstrip(" ")
            if text:
                if line_break_count and runs:
                    runs[-1] = (runs[-1][0].rstrip(" ") + "\n" * line_break_count, runs[-1][1])
                runs += [(prefix, PLAIN), (text, text_style)] if prefix else [(text, text_style)]
                line_break_count, prefix = 0, ""
        return join_runs(runs).strip()

    def _render_cell(self, cell: Any, style: TextStyle) -> str:
        # The common case, for speed: one text, perhaps inside plain elements.
        node = cell.child
        while node is not None and node.next is None:
            if node.tag == "-text":
                return apply_style(_SPACES.sub(" ", node.text_content or "").strip(), style)
            if (
                node.tag not in _WRAPPER_TAGS
                or node.mem_id in self._text_styles
                or node.mem_id in self._prefixes
            ):
                break
            node = node.child
        return "" if node is None else self.render_node(cell, style, in_cell=True)

    def _iter_fragments(self, root: Any, style: TextStyle, *, in_cell: bool) -> Iterator[_Fragment]:
        """Yield each node's tag and own text, and a block element's tag again where it ends.

        A fragment with `_PREFIX_TAG` goes before the next text, and an empty one cancels that.
        """
        stack: list[Any] = [(root, style)]  # unclosed tags can nest deeper than the recursion limit
        while stack:
            node, style = stack.pop()
            if isinstance(node, str):
                yield node, "", style
                continue
            tag = node.tag
            if tag == "-text":
                yield tag, _SPACES.sub(" ", node.text_content or ""), style
                continue
            if tag in _SKIPPED_TAGS:
                continue
            style = self._apply_text_style(node, style)
            if tag in _LINE_BREAK_COUNTS:
                stack.append((tag, style))
            prefix = self._prefixes.get(node.mem_id)
            if tag in _HEADINGS and not in_cell:
                prefix = _HEADINGS[tag]
            if prefix:
                stack.append((_PREFIX_TAG, style))
                yield _PREFIX_TAG, prefix, PLAIN
            text = self._render_leaf(node, style, in_cell=in_cell) if tag in _LEAF_TAGS else None
            if text is None:
                stack += [(child, style) for child in node.iter(include_text=True)][::-1]
            if text or tag in _LINE_BREAK_COUNTS or tag == "br":
                yield tag, text or "", PLAIN

    def _apply_text_style(self, node: Any, parent_style: TextStyle) -> TextStyle:
        style = self._text_styles.get(node.mem_id)
        if style is None:
            return parent_style
        return TextStyle(style.script or parent_style.script, style.is_struck or parent_style.is_struck)

    def _render_leaf(self, node: Any, style: TextStyle, *, in_cell: bool) -> str | None:
        """Return the element's text, or None if its children are to be rendered."""
        tag = node.tag
        if tag == "table":
            if not in_cell:
                return self._render_table(node, style)
            self._budget.add_cells(_NESTED_TABLE_CELLS)  # each enclosing layout table reads it again
        elif tag == "pre":
            return self._render_preformatted(node, style)
        elif tag in ("img", "canvas"):
            return self._render_image(node)
        elif tag == "math":
            return apply_style(_render_mathml(node), style)
        elif tag == "select" and (selected_options := node.css("option[selected]")):
            return " " + ", ".join(option.text() for option in selected_options) + " "
        return _render_input(node.attributes) if tag == "input" else self.note_labels.get(node.mem_id)

    def _render_preformatted(self, root: Any, style: TextStyle) -> str:
        """Return the displayed text of a `pre` element, with its whitespace."""
        runs = []
        stack = [(root, style)]
        while stack:
            node, style = stack.pop()
            if node.tag in ("-text", "br"):
                runs.append(("\n" if node.tag == "br" else node.text_content or "", style))
            elif node.tag not in _SKIPPED_TAGS:
                style = self._apply_text_style(node, style)
                stack += [(child, style) for child in node.iter(include_text=True)][::-1]
        return join_runs(runs).strip("\n")

    def _render_image(self, node: Any) -> str:
        """Return the `alt` text. An image without that attribute is reported, unless it is an icon."""
        attributes = node.attributes
        is_icon = (
            min(_parse_integer(node, side, _MAX_ICON_PIXELS + 1) for side in ("width", "height"))
            <= _MAX_ICON_PIXELS
        )
        is_attachment = (attributes.get("src") or "").startswith("cid:")
        if "alt" not in attributes and not is_icon and not is_attachment:
            self.omissions.add(Omission.IMAGE)
        return f" {attributes['alt']} " if attributes.get("alt") else ""

    def _iter_rows(self, table: Any, style: TextStyle) -> Iterator[list[_StyledNode]]:
        """Yield the displayed cells of each row that has any."""
        for section in self._select_children((table, style), "thead", "tbody", "tfoot"):
            for row in self._select_children(section, "tr"):
                if cells := self._select_children(row, "td", "th"):
                    yield cells

    def _select_children(self, parent: _StyledNode, *tags: str) -> list[_StyledNode]:
        node, parent_style = parent
        return [
            (child, self._apply_text_style(child, parent_style)) for child in node.iter() if child.tag in tags
        ]

    def _render_table(self, table: Any, style: TextStyle) -> str | None:
        """Return the table's caption and Markdown rows, or None for a layout table."""
        cells = list(self._iter_rows(table, style))
        header_row_count = _count_header_rows(cells)
        if table.attributes.get("role") == "presentation":
            return None
        if not header_row_count and _contains_page_structure(table):
            return None
        grid, spans = self._build_grid(cells)
        rows = list(filter(None, to_dense_rows(grid, self._budget, spans, header_row_count)))
        if is_layout_table(rows):
            return None
        if len(rows) == 1 and not table.css_first("caption") and "\n" not in "".join(rows[0]):
            return "   ".join(rows[0])
        captions = [
            self.render_node(child, style, in_cell=True) for child in table.iter() if child.tag == "caption"
        ]
        header_row_count = sum(map(bool, grid[:header_row_count]))  # empty rows were dropped
        return "\n\n".join([*captions, render_table(rows, header_row_count or None)])

    def _build_grid(self, cells: list[list[_StyledNode]]) -> tuple[list[dict[int, str]], list[ColumnSpan]]:
        """Return each row's non-empty cells by column, with those that span it from above, and the spans."""
        ranges: list[list[_CellRange]] = [[] for _ in cells]
        for index, row in enumerate(cells):
            from_above = sorted(ranges[index], reverse=True)
            column = 0
            for cell, style in row:
                while from_above and from_above[-1].start <= column:
                    column = max(column, from_above.pop().end)
                text = self._render_cell(cell, style)
                column_count, row_count = self._spans.get(cell.mem_id, (1, 1))
                cell_range = _CellRange(column, column + column_count, text)
                spanned_rows = ranges[index : index + row_count]
                self._budget.add_cells(len(spanned_rows), text)
                for spanned_row in spanned_rows:
                    spanned_row.append(cell_range)
                column = cell_range.end
        grid = [{cell.start: cell.text for cell in row if cell.text} for row in ranges]
        return grid, _list_column_spans(ranges)


def _render_mathml(node: Any) -> str:
    """Return MathML on one line, as in `x = (a+b)/2`."""
    if node.tag.startswith("annotation"):
        return ""
    child_texts = [_render_mathml(child) for child in node.iter() if child.tag != "-comment"]
    if not child_texts:
        return str(node.text(strip=True))
    if node.tag == "mfrac":
        return " " + "/".join(map(parenthesize, child_texts))
    if node.tag in ("msqrt", "mroot"):
        degree = apply_style(child_texts.pop(), SUPERSCRIPT) if node.tag == "mroot" else ""
        return f"{degree}√{parenthesize(''.join(child_texts))}"
    styles = (PLAIN, *_MATH_SCRIPTS.get(node.tag, ()))
    separator = {"mtable": "; ", "mtr": ", "}.get(node.tag, "")
    return separator.join([*map(apply_style, child_texts, styles), *child_texts[len(styles) :]])


def _render_input(attributes: dict[str, str | None]) -> str:
    input_type = (attributes.get("type") or "").lower()
    if input_type in ("checkbox", "radio"):
        return CHECK_BOXES["checked" in attributes] + " "
    return "" if input_type in ("hidden", "password") else f" {attributes.get('value') or ''} "


def _parse_integer(node: Any, attribute: str, default: int) -> int:
    match = re.fullmatch(r"\s*(-?\d{1,9})(?:px)?\s*", node.attributes.get(attribute) or "")
    return int(match[1]) if match else default


def _parse_span(cell: Any, attribute: str) -> int:
    return min(max(_parse_integer(cell, attribute, 1), 1), _MAX_SPAN)


def _count_header_rows(cells: list[list[_StyledNode]]) -> int:
    """Count the rows before the first `td` cell, or return 0 if there is no such cell."""
    return next((index for index, row in enumerate(cells) if any(cell.tag == "td" for cell, _ in row)), 0)


def _contains_page_structure(table: Any) -> bool:
    """Return whether a row of `table` holds another table or a top-level heading."""
    return any(child.css_first("table, h1, h2") for child in table.iter() if child.tag != "caption")


def _list_column_spans(ranges: list[list[_CellRange]]) -> list[ColumnSpan]:
    """Return the non-empty cells of each row in `ranges` that span several columns."""
    return [
        ColumnSpan(index, start, end)
        for index, row_ranges in enumerate(ranges)
        for start, end, text in row_ranges
        if text and end > start + 1
    ]
