"""Parse DOC, PPT and PPTX files with office-oxide, whose document model is rendered through HTML.

Its own HTML is not used, because that includes hidden slides and doesn't number the slides.
"""

import html
from collections import Counter, defaultdict, deque
from typing import Any
from xml.dom import minidom

from ...errors import import_extra
from .. import limits
from ..document import PAGE_BREAK, Document, join_documents
from ..limits import ExpansionBudget
from ..omissions import Omission, format_page_warnings, format_warnings
from .anydoc import (
    extract_characters,
    format_item_label,
    iter_list_items,
    iter_paragraphs,
    list_omissions,
    load_model,
    prefix_paragraph,
    render_blocks,
)
from .html import parse_html
from .office_xml import Package, is_enabled

Node = dict[str, Any]

_TAGS_BY_ALIGNMENT = {"superscript": "sup", "subscript": "sub"}


def parse_pptx(package: Package, data: bytes, name: str, budget: ExpansionBudget) -> Document:
    """Parse the slides without their hidden shapes, which office-oxide gives as visible ones."""
    slide_parts = package.list_related_parts(package.find_main_part(), "slide")
    limits.check_limit(name, len(slide_parts), limits.MAX_PAGES, "slides")
    replacements = {}
    for part_name in slide_parts:
        if markup := _remove_hidden_shapes(package.read_part(part_name)):
            replacements[part_name] = markup
    document = parse_slides(
        package.build_archive(replacements) if replacements else data, name, "pptx", budget
    )
    if replacements:
        document.warnings.append(Omission.HIDDEN_TEXT.format_warning())
    return document


def _remove_hidden_shapes(markup: bytes) -> bytes | None:
    """Return the slide without its hidden shapes and groups, or None if it has none."""
    if b"hidden=" not in markup:
        return None
    slide: Any = minidom.parseString(markup)  # unlike ElementTree, it keeps the namespace prefixes
    shapes = [
        properties.parentNode.parentNode
        for properties in slide.getElementsByTagNameNS("*", "cNvPr")
        if is_enabled(properties.getAttribute("hidden") or None)
    ]
    for shape in shapes:
        shape.parentNode.removeChild(shape)
    return slide.toxml("utf-8") if shapes else None


def parse_slides(data: bytes, name: str, file_format: str, budget: ExpansionBudget) -> Document:
    """Return a page for each slide of a "pptx" or "ppt" file. That of a hidden slide is empty."""
    slides = _load_sections(data, file_format)
    limits.check_limit(name, len(slides), limits.MAX_PAGES, "slides")
    pages, omissions_by_page = [], []
    for number, slide in enumerate(slides, 1):
        writer, markup = _HtmlWriter(), ""
        if slide.get("hidden"):
            writer.omissions.add(Omission.HIDDEN_TEXT)
        else:
            markup = writer.write_nodes(slide["elements"] + slide.get("speaker_notes", []))
        pages.append(Document(parse_html(markup, budget).text, pages=[(0, number)]))
        omissions_by_page.append(writer.omissions)
    document = join_documents(pages, PAGE_BREAK)
    document.warnings.extend(format_page_warnings(omissions_by_page))
    return document


def parse_doc(data: bytes, name: str, budget: ExpansionBudget) -> Document:
    """Return office-oxide's text, with the list labels, styles and omissions that only anydoc finds."""
    model = load_model(data, name, "doc")
    writer = _HtmlWriter()
    for label, paragraph in iter_list_items(model.blocks):
        writer.list_labels[extract_characters(paragraph)].append(label)
    for paragraph in iter_paragraphs(model.blocks):
        writer.styled_paragraphs[extract_characters(paragraph)].append(paragraph)
    fragments, body_characters = [], Counter[str]()
    for section in _load_sections(data, "doc"):
        body = writer.write_nodes(section["elements"])
        body_characters.update(extract_characters(body))
        fragments += [writer.write_margins(section, "header"), body, writer.write_margins(section, "footer")]
    # anydoc's text includes the hidden text, which office-oxide omits.
    missing_characters = Counter(extract_characters(render_blocks(model.blocks))) - body_characters
    if any(map(str.isalnum, missing_characters)):
        writer.omissions.add(Omission.HIDDEN_TEXT)
    text = parse_html("".join(fragments), budget).text
    return Document(text, warnings=format_warnings(writer.omissions | list_omissions(model), text))


def _load_sections(data: bytes, file_format: str) -> list[Node]:
    with import_extra("office_oxide", "documents").Document.from_bytes(data, file_format) as source:
        return list(source.to_ir()["sections"])


class _HtmlWriter:
    """Writes office-oxide's nodes as HTML, with replacements that are keyed by the characters of their text.

    `list_labels` replace the nodes' labels. `styled_paragraphs` have the strikethrough that a style gives.
    """

    def __init__(self) -> None:
        self.omissions: set[Omission] = set()
        self.list_labels: dict[str, deque[str]] = defaultdict(deque)
        self.styled_paragraphs: dict[str, deque[str]] = defaultdict(deque)

    def write_nodes(self, nodes: list[Node]) -> str:
        return "".join(map(self._write_node, nodes))

    def write_margins(self, section: Node, key_suffix: str) -> str:
        """Return the section's page headers or footers, as `key_suffix` selects."""
        return self.write_nodes([node for key, node in section.items() if key.endswith(key_suffix)])

    def _write_node(self, node: Node) -> str:
        node_type = node.get("type")
        if node_type == "text":
            return _write_text(node)
        if node_type == "line_break":
            return "<br>"
        if node_type == "list":
            return self._write_list(node)
        if node_type == "table":
            return self._write_table(node)
        if node_type == "image":
            self.omissions.add(Omission.IMAGE)
        content = node.get("content", [])
        markup = html.escape(content) if isinstance(content, str) else self.write_nodes(content)
        if node_type in ("paragraph", "heading", "code_block"):
            tag = f"h{node['level']}" if node_type == "heading" else "p"
            return f"<{tag}>{self._apply_strikethrough(markup)}</{tag}>"
        return markup

    def _write_table(self, node: Node) -> str:
        rows = ("".join(map(self._write_cell, row["cells"])) for row in node["rows"])
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"

    def _apply_strikethrough(self, markup: str) -> str:
        """Return the styled copy of the paragraph `markup`, if it has strikethrough and loses no script."""
        copies = self.styled_paragraphs.get(extract_characters(markup)) if self.styled_paragraphs else None
        styled_markup = copies.popleft() if copies else ""
        has_script = "<sup>" in markup or "<sub>" in markup
        return styled_markup if "<s>" in styled_markup and not has_script else markup

    def _write_cell(self, cell: Node) -> str:
        return f"<td rowspan={cell['row_span']} colspan={cell['col_span']}>{self._write_node(cell)}</td>"

    def _write_list(self, node: Node) -> str:
        fragments = []
        marker = node.get("style", "decimal") if node.get("ordered") else "bullet"
        for number, item in enumerate(node["items"], node.get("start_number", 1)):
            markup = self._write_node(item)
            labels = self.list_labels.get(extract_characters(markup))
            fragments.append(
                prefix_paragraph(labels.popleft() if labels else format_item_label(number, marker), markup)
            )
            if item.get("nested"):
                fragments.append(self._write_list(item["nested"]))
        return "".join(fragments)


def _write_text(node: Node) -> str:
    markup = html.escape(node["text"]).replace("\n", "<br>")
    if tag := _TAGS_BY_ALIGNMENT.get(node.get("vertical_align", "")):
        markup = f"<{tag}>{markup}</{tag}>"
    return f"<s>{markup}</s>" if node.get("strikethrough") else markup
