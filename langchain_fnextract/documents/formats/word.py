"""Parse DOCX files from their XML, because python-docx omits insertions, form fields and text boxes."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ..document import Document, Unread
from ..inline import (
    CHECK_BOXES,
    PLAIN,
    TextStyle,
    format_heading,
    format_list_number,
    join_runs,
    link_footnotes,
)
from ..limits import ExpansionBudget
from ..omissions import Omission, format_warnings
from ..symbol_fonts import decode_symbols
from ..tables import ColumnSpan, is_layout_table, render_table, to_dense_rows
from .office_graphics import render_chart, render_equation, render_paragraphs
from .office_xml import Package, Relationship, find_value, get_attribute, is_enabled
from .word_styles import ListCounter, Properties, StyleSheet, read_properties

_CHARACTERS_BY_TAG = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Deleted text, formatting, ruby guides, and the second copy of a text box that is kept for old readers.
_SKIPPED_TAGS = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "rt", "Fallback"}
_GRAPHIC_TAGS = ("txbxContent", "blip", "imagedata", "chart", "relIds", "OLEObject")
_NOTE_TYPES = {"footnoteReference": "footnote", "endnoteReference": "endnote"}
_MAX_COLUMN_SPAN = 64
_MAX_ICON_SIZE = 360_000  # one centimetre, in EMU
_MIN_SCRIPT_OFFSET = 6  # in half-points; a smaller shift only adjusts the alignment
_RAISED = "raised"  # the script of a shifted run, until its paragraph is known

Run = tuple[str, TextStyle]


def parse_docx(package: Package, name: str, budget: ExpansionBudget) -> Document:
    main_part = package.find_main_part()
    renderer = _WordRenderer(package, main_part, budget)
    body = renderer.render_part(main_part)
    notes = renderer.render_notes()
    headers = map(renderer.render_part, package.list_related_parts(main_part, "header"))
    footers = map(renderer.render_part, package.list_related_parts(main_part, "footer"))
    text = "\n\n".join(filter(None, dict.fromkeys([*headers, body, *notes, *footers])))
    unread_ranges = []
    if not body and package.list_related_parts(main_part, "image"):
        unread_ranges.append(Unread(f"{name} contains only images. Save it as a PDF, for OCR."))
    if package.list_related_parts(main_part, "aFChunk"):
        unread_ranges.append(Unread(f"{name} embeds another file. Open it in Word and save it again."))
    if package.parse_related_part(main_part, "comments").find(".//t") is not None:
        renderer.omissions.add(Omission.COMMENT)
    text = text if notes else link_footnotes(text)
    return Document(text, unread_ranges, warnings=format_warnings(renderer.omissions, text))


def _iter_elements(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the outermost descendants of `parent` that have one of `tags`."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in _SKIPPED_TAGS:
            yield from _iter_elements(child, *tags)


class _WordRenderer:
    """Renders the parts of one file, and collects the kinds of content that gave no text in `omissions`."""

    def __init__(self, package: Package, main_part: str, budget: ExpansionBudget) -> None:
        self.omissions: set[Omission] = set()
        self._package, self._main_part, self._budget = package, main_part, budget
        self._styles = StyleSheet(package.parse_related_part(main_part, "styles"))
        self._lists = ListCounter(package.parse_related_part(main_part, "numbering"))
        self._relationships: dict[str, Relationship] = {}
        self._graphic_texts: dict[str, str] = {}
        self._note_labels: dict[str, dict[str, str]] = {"footnote": {}, "endnote": {}}

    def render_part(self, part_name: str) -> str:
        self._relationships = self._package.read_relationships(part_name)
        return "\n\n".join(self._render_blocks(self._package.parse_part(part_name)))

    def render_notes(self) -> list[str]:
        """Return a Markdown definition for each footnote and endnote that the rendered text cites."""
        definitions = []
        for note_type, labels in self._note_labels.items():
            for part_name in self._package.list_related_parts(self._main_part, f"{note_type}s"):
                self._relationships = self._package.read_relationships(part_name)
                notes = {get_attribute(note, "id"): note for note in self._package.parse_part(part_name)}
                for note_id, label in list(labels.items()):
                    if note_id in notes:
                        text = " ".join(self._render_blocks(notes[note_id], in_cell=True))
                        definitions.append(f"[^{label}]: {text}")
        return definitions

    def _render_blocks(self, parent: Element, *, in_cell: bool = False) -> Iterator[str]:
        """Yield the text of each paragraph and table in `parent` that has any."""
        for block in _iter_elements(parent, "p", "tbl"):
            render_block = self._render_paragraph if block.tag == "p" else self._render_table
            if text := render_block(block, in_cell):
                yield text

    def _render_paragraph(self, paragraph: Element, in_cell: bool) -> str:
        direct_properties = read_properties(paragraph.find("pPr"))
        style_properties = self._styles.resolve_style(direct_properties.get("pStyle"))
        properties = style_properties | direct_properties
        text = self._render_runs(paragraph, style_properties)
        if not text and not _is_visible_when_empty(paragraph):
            return ""
        label = self._lists.count_item(properties)
        if label and (text or (in_cell and label != "-")):  # a table may number its rows in empty cells
            text = f"{label} {text}".rstrip()
        level = int(properties.get("outlineLvl") or 9) + 1
        return format_heading(text, level) if text and level < 10 and not in_cell else text

    def _render_runs(self, paragraph: Element, base_properties: Properties) -> str:
        runs: list[Run] = []
        for element in _iter_elements(paragraph, "r", "oMath"):
            if element.tag == "r":
                runs += self._iter_runs(element, base_properties)
            else:
                runs.append((_render_inline_equation(element, runs), PLAIN))
        return join_runs(_resolve_raised_runs(runs)).strip()

    def _iter_runs(self, run: Element, base_properties: Properties) -> Iterator[Run]:
        properties = base_properties
        if direct_properties := read_properties(run.find("rPr")):
            style_properties = self._styles.resolve_style(direct_properties.get("rStyle"))
            properties = base_properties | style_properties | direct_properties
        if is_enabled(properties.get("vanish")):
            if (run.findtext("t") or "").strip():
                self.omissions.add(Omission.HIDDEN_TEXT)
            return
        style = _get_text_style(properties) if properties else PLAIN
        for child in run:
            if child.tag == "t":
                text, font_name = child.text or "", properties.get("rFonts")
                yield decode_symbols(text, font_name) if font_name else text, style
            elif child.tag == "sym":
                character = chr(int(get_attribute(child, "char", "FFFD"), 16))
                yield decode_symbols(character, get_attribute(child, "font")), style
            elif child.tag not in _SKIPPED_TAGS:
                yield self._render_run_content(child), PLAIN

    def _render_run_content(self, element: Element) -> str:
        """Return the text of a run's child that is not literal text."""
        if element.tag in _CHARACTERS_BY_TAG:
            return _CHARACTERS_BY_TAG[element.tag]
        if note_type := _NOTE_TYPES.get(element.tag):
            return self._render_note_reference(note_type, get_attribute(element, "id"))
        if element.tag == "fldChar":
            return _render_form_field(element)
        if (emoji := element.find("Choice/symEx")) is not None:
            return chr(int(get_attribute(emoji, "char", "FFFD"), 16))
        if element.tag == "ruby":
            return "".join(text.text or "" for text in _iter_elements(element, "t"))
        texts = [
            self._render_graphic(graphic, element) for graphic in _iter_elements(element, *_GRAPHIC_TAGS)
        ]
        return "".join(f"\n\n{text}\n\n" for text in texts if text)

    def _render_note_reference(self, note_type: str, note_id: str) -> str:
        """Return the Markdown reference to a note. Notes are numbered in the order of their first use."""
        labels = self._note_labels[note_type]
        next_label = format_list_number(len(labels) + 1, "i" if note_type == "endnote" else "")
        return f"[^{labels.setdefault(note_id, next_label)}]"

    def _render_graphic(self, graphic: Element, drawing: Element) -> str:
        if graphic.tag == "txbxContent":
            return "\n\n".join(self._render_blocks(graphic))
        if graphic.tag in ("chart", "relIds"):
            link = self._relationships.get(get_attribute(graphic, "id") or get_attribute(graphic, "dm"))
            text = self._render_graphic_part(link) if link else ""
            if not text:
                self.omissions.add(Omission.CHART)
            return text
        if drawing.tag == "object":
            self.omissions.add(Omission.OBJECT)
        elif not _is_icon(drawing):
            self.omissions.add(Omission.IMAGE)
        return ""

    def _render_graphic_part(self, link: Relationship) -> str:
        if link.part_name not in self._graphic_texts:
            root = self._package.parse_part(link.part_name)
            text = render_paragraphs(root) if link.type == "diagramData" else render_chart(root, self._budget)
            self._graphic_texts[link.part_name] = text
        self._budget.add_cells(1, self._graphic_texts[link.part_name])  # one part can be shown many times
        return self._graphic_texts[link.part_name]

    def _render_table(self, table: Element, in_cell: bool) -> str:
        sparse_rows: list[dict[int, str]] = []
        spans: list[ColumnSpan] = []
        for row in _iter_elements(table, "tr"):
            if row.find("trPr/del") is None:
                self._append_row(row, sparse_rows, spans)
        rows = list(filter(None, to_dense_rows(sparse_rows, self._budget, spans)))
        if in_cell:
            return "; ".join(", ".join(filter(None, row)) for row in rows)
        if is_layout_table(rows):
            return "\n\n".join(cell for row in rows for cell in row if cell)
        return render_table(rows)

    def _append_row(self, row: Element, rows: list[dict[int, str]], spans: list[ColumnSpan]) -> None:
        """Append the row's non-empty cells by column. A vertically merged cell repeats the text above it."""
        cells = {}
        column = min(int(find_value(row, "trPr/gridBefore") or 0), _MAX_COLUMN_SPAN)
        for cell in _iter_elements(row, "tc"):
            properties = read_properties(cell.find("tcPr"))
            text = "\n".join(self._render_blocks(cell, in_cell=True))
            if rows and properties.get("vMerge") in ("", "continue"):
                text = text or rows[-1].get(column, "")
                self._budget.add_cells(1, text)
            end = column + min(int(properties.get("gridSpan") or 1), _MAX_COLUMN_SPAN)
            if text:
                cells[column] = text
                if end > column + 1:
                    spans.append(ColumnSpan(len(rows), column, end))
            column = end
        rows.append(cells)


def _get_text_style(properties: Properties) -> TextStyle:
    script = properties.get("vertAlign", "")
    offset = properties.get("position", "")
    if offset.isdecimal() and int(offset) >= _MIN_SCRIPT_OFFSET:
        script = script if script == "superscript" else _RAISED
    is_struck = is_enabled(properties.get("strike")) or is_enabled(properties.get("dstrike"))
    return TextStyle("" if script == "baseline" else script, is_struck)


def _resolve_raised_runs(runs: list[Run]) -> list[Run]:
    """Make raised runs superscripts, unless all of the paragraph is raised, which only aligns it."""
    if all(style.script != _RAISED for _, style in runs):
        return runs
    has_baseline_text = any(text.strip() and style.script != _RAISED for text, style in runs)
    script = "superscript" if has_baseline_text else ""
    return [
        (text, style._replace(script=script) if style.script == _RAISED else style) for text, style in runs
    ]


def _render_inline_equation(equation: Element, previous_runs: list[Run]) -> str:
    """Return the equation's text, with a space before it if it would otherwise continue a word or number."""
    text = render_equation(equation).strip()
    needs_space = previous_runs and previous_runs[-1][0][-1:].isalnum() and text[:1].isalnum()
    return f" {text}" if needs_space else text


def _is_visible_when_empty(paragraph: Element) -> bool:
    """Return whether the paragraph mark is neither deleted nor hidden, so that a list counts it."""
    mark = read_properties(paragraph.find("pPr/rPr"))
    return not (is_enabled(mark.get("vanish")) or "del" in mark or "moveFrom" in mark)


def _is_icon(drawing: Element) -> bool:
    extent = drawing.find(".//extent")
    return extent is not None and max(int(extent.get(side, 0)) for side in ("cx", "cy")) <= _MAX_ICON_SIZE


def _render_form_field(field: Element) -> str:
    """Return the state of a legacy check box or drop-down list, which no run holds."""
    if (box := field.find("ffData/checkBox")) is not None:
        state = find_value(box, "checked")
        return CHECK_BOXES[is_enabled(find_value(box, "default") if state is None else state)]
    if (choices := field.find("ffData/ddList")) is not None:
        index = int(find_value(choices, "result") or find_value(choices, "default") or 0)
        return "".join(
            get_attribute(entry, "val") for entry in choices.findall("listEntry")[index : index + 1]
        )
    return ""
