"""Parse ODT, ODP and RTF files with anydoc, whose document model is rendered through HTML.

anydoc gives scripts and hidden text as ordinary text, so the caller first encloses them in markers.
"""

import html
import re
from collections.abc import Iterator
from typing import Any

from ...errors import DocumentError, import_extra
from ..document import Document
from ..inline import CHECK_BOXES, format_list_number
from ..limits import ExpansionBudget
from ..omissions import Omission, format_warnings
from .html import parse_html
from .office_xml import build_password_error

# Private-use characters, which the conversion passes through as text.
START_MARKERS = {"superscript": "\uf8f0", "subscript": "\uf8f1", "hidden": "\uf8f2"}
END_MARKER = "\uf8f3"

_MARKED_TEXT = re.compile("([\uf8f0-\uf8f2])([^\uf8f0-\uf8f3]*)\uf8f3")
_TAGS_BY_MARKER = {"\uf8f0": "sup", "\uf8f1": "sub"}
_NUMBERINGS = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
_EMPTY_BULLET = re.compile(r"<p>- \s*(?:</?s>\s*)*</p>")


def parse_marked_file(
    data: bytes, name: str, file_format: str, budget: ExpansionBudget, omissions: set[Omission]
) -> Document:
    """Parse an "odt", "odp" or "rtf" file whose scripts and hidden text are enclosed in markers."""
    model = load_model(data, name, file_format)
    omissions = omissions | list_omissions(model)

    def replace_markers(match: re.Match[str]) -> str:
        if tag := _TAGS_BY_MARKER.get(match[1]):
            return f"<{tag}>{match[2]}</{tag}>"
        omissions.add(Omission.HIDDEN_TEXT)
        return "".join(re.findall("<[^>]*>", match[2]))

    markup = render_blocks(model.blocks)
    for note in model.notes:
        markup += prefix_paragraph(f"{_format_note_reference(note.id)}:", render_blocks(note.blocks))
    labels = {_format_note_reference(note.id): f"[^{number}]" for number, note in enumerate(model.notes, 1)}
    markup = re.sub("<note [^>]*>", lambda tag: labels.get(tag[0], ""), markup)
    markup = re.sub("[\uf8f0-\uf8f3]", "", _MARKED_TEXT.sub(replace_markers, markup))
    text = parse_html(_EMPTY_BULLET.sub("", markup), budget).text
    return Document(text, warnings=format_warnings(omissions, text))


def load_model(data: bytes, name: str, file_format: str) -> Any:
    anydoc = import_extra("anydoc", "documents")
    try:
        return anydoc.to_document(data, file_format)
    except anydoc.EncryptedError as error:
        raise build_password_error(name) from error
    except anydoc.ResourceLimitError as error:
        raise DocumentError(f"{name} exceeds the limit {error.limit}. Save it as DOCX or PDF.") from error


def list_omissions(model: Any) -> set[Omission]:
    return {
        Omission.IMAGE if asset.media_type.startswith("image/") else Omission.OBJECT for asset in model.assets
    }


def format_item_label(number: int, marker: str) -> str:
    """Return the label of item `number` in a list whose `marker` is, for example, "lower_alpha"."""
    return "-" if marker == "bullet" else format_list_number(number, _NUMBERINGS.get(marker, "")) + "."


def extract_characters(markup: str) -> str:
    """Return the text of `markup` without whitespace."""
    return "".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def _iter_labelled_items(source: Any) -> Iterator[tuple[str, Any]]:
    for number, item in enumerate(source.items, source.start):
        yield html.escape(item.marker_label or format_item_label(number, source.marker)), item


def iter_list_items(blocks: list[Any]) -> Iterator[tuple[str, str]]:
    """Yield the label and first paragraph of each list item in `blocks`, in document order."""
    for block in blocks:
        if block.kind == "list":
            for label, item in _iter_labelled_items(block.list):
                yield label, render_blocks(item.blocks[:1])
                yield from iter_list_items(item.blocks)


def iter_paragraphs(blocks: list[Any]) -> Iterator[str]:
    """Yield the inline markup of each paragraph and heading in `blocks`, in document order."""
    for block in blocks:
        if block.kind in ("paragraph", "heading"):
            yield _render_inlines(block.content)
        elif block.kind == "list":
            for item in block.list.items:
                yield from iter_paragraphs(item.blocks)
        elif block.kind == "table":
            for cell in (slot.cell for row in block.table.grid for slot in row if slot.cell):
                yield from iter_paragraphs(cell.blocks)


def prefix_paragraph(prefix: str, markup: str) -> str:
    return re.sub("<(p|h[1-6])>", lambda tag: f"{tag[0]}{prefix} ", markup, count=1)


def render_blocks(blocks: list[Any]) -> str:
    return "".join(_render_block(block) for block in blocks)


def _render_block(block: Any) -> str:
    if block.kind in ("paragraph", "heading"):
        tag = f"h{block.level}" if block.kind == "heading" else "p"
        return f"<{tag}>{_render_inlines(block.content)}</{tag}>"
    if block.kind == "list":
        items = _iter_labelled_items(block.list)
        return "".join(prefix_paragraph(label, render_blocks(item.blocks)) for label, item in items)
    if block.kind == "table":
        return _render_table(block.table)
    if block.blocks:
        return render_blocks(block.blocks)
    return f"<p>{html.escape(block.text or '')}</p>"


def _render_table(table: Any) -> str:
    rows = ("".join(_render_cell(slot.cell) for slot in row if slot.cell) for row in table.grid)
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def _render_cell(cell: Any) -> str:
    return f"<td rowspan={cell.row_span} colspan={cell.col_span}>{render_blocks(cell.blocks)}</td>"


def _format_note_reference(note_id: str) -> str:
    """Return a placeholder tag, which is replaced once the notes are numbered."""
    return f"<note {html.escape(note_id)}>"


def _render_inlines(inlines: list[Any]) -> str:
    fragments = []
    for inline in inlines:
        if inline.kind == "link":
            fragments.append(_render_inlines(inline.content))
        elif inline.kind == "note_ref":
            fragments.append(_format_note_reference(inline.note_id))
        elif inline.kind == "checkbox":
            fragments.append(CHECK_BOXES[inline.checked] + " ")
        elif inline.kind == "line_break":
            fragments.append("<br>")
        else:
            text = html.escape(inline.text or "")
            fragments.append(f"<s>{text}</s>" if inline.style and inline.style.strike else text)
    return "".join(fragments)
