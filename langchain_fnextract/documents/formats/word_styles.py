"""Resolve a DOCX file's styles and automatic list numbers."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from ..inline import format_list_number
from ..symbol_fonts import decode_symbols
from .office_xml import find_value, get_attribute, is_enabled

Properties = dict[str, str]

_NUMBERINGS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_HEADING_NAME = re.compile(r"heading ?([1-9])|title", re.IGNORECASE)
_MAX_STYLE_DEPTH = 20


def read_properties(group: Element | None) -> Properties:
    """Return the values in a `pPr` or `rPr` element by tag. `rFonts` gives the font's name."""
    properties: Properties = {}
    for child in () if group is None else group:
        if child.tag == "numPr":
            properties |= read_properties(child)
        elif child.tag != "rFonts":
            properties[child.tag] = get_attribute(child, "val")
        elif font_name := get_attribute(child, "ascii") or get_attribute(child, "asciiTheme"):
            properties[child.tag] = font_name
    return properties


class StyleSheet:
    def __init__(self, root: Element) -> None:
        self._styles = {get_attribute(style, "styleId"): style for style in root.iterfind("style")}
        self._resolved: dict[str | None, Properties] = {None: {}}

    def resolve_style(self, style_id: str | None, depth: int = 0) -> Properties:
        """Return the style's paragraph and run properties, with those that it inherits."""
        if style_id in self._resolved or depth > _MAX_STYLE_DEPTH:
            return self._resolved.get(style_id, {})
        style = self._styles.get(style_id or "", Element("style"))
        properties = dict(self.resolve_style(find_value(style, "basedOn"), depth + 1))
        if heading := _HEADING_NAME.fullmatch(find_value(style, "name") or style_id or ""):
            properties["outlineLvl"] = str(int(heading[1] or 1) - 1)
        properties |= read_properties(style.find("pPr")) | read_properties(style.find("rPr"))
        self._resolved[style_id] = properties
        return properties


class ListCounter:
    """Counts list items in document order. `root` is the numbering part."""

    def __init__(self, root: Element) -> None:
        definitions = {get_attribute(item, "abstractNumId"): item for item in root.iterfind("abstractNum")}
        linked_ids = {find_value(item, "styleLink"): key for key, item in definitions.items()}
        self._definition_ids: dict[str, str] = {}
        self._levels: dict[str, dict[int, Element]] = {}
        self._pending_starts: dict[tuple[str, int], int] = {}
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        for instance in root.iterfind("num"):
            list_id, definition_id = get_attribute(instance, "numId"), find_value(instance, "abstractNumId")
            if definition_id in definitions:
                if style_id := find_value(definitions[definition_id], "numStyleLink"):
                    definition_id = linked_ids.get(style_id, definition_id)
                self._definition_ids[list_id] = definition_id
                self._add_levels(list_id, instance, definitions[definition_id])

    def _add_levels(self, list_id: str, instance: Element, definition: Element) -> None:
        levels = [*definition.findall("lvl")[:9], *instance.iterfind("lvlOverride/lvl")]
        self._levels[list_id] = {int(get_attribute(level, "ilvl", "0")): level for level in levels}
        for override in instance.iterfind("lvlOverride"):
            if start := find_value(override, "startOverride"):
                self._pending_starts[list_id, int(get_attribute(override, "ilvl", "0"))] = int(start)

    def count_item(self, properties: Properties) -> str:
        """Count the paragraph that has `properties`, and return its label, or "" if it is in no list."""
        list_id = properties.get("numId", "0")
        if list_id == "0":
            return ""
        levels = self._levels.get(list_id, {})
        depth = _find_depth(properties, levels)
        if depth not in levels:
            return "-"
        counts = self._counts[self._definition_ids[list_id]]
        for outer_depth in levels.keys() & range(depth):
            counts.setdefault(outer_depth, _get_start(levels[outer_depth]))
        next_number = counts[depth] + 1 if depth in counts else _get_start(levels[depth])
        counts[depth] = self._pending_starts.pop((list_id, depth), next_number)
        for inner_depth, level in levels.items():
            if depth < min(inner_depth, int(find_value(level, "lvlRestart") or inner_depth)):
                counts.pop(inner_depth, None)
        return _format_label(levels, depth, counts)


def _find_depth(properties: Properties, levels: dict[int, Element]) -> int:
    """Return the paragraph's own list level, or else the level that names its style."""
    if properties.get("ilvl"):
        return int(properties["ilvl"])
    style_id = properties.get("pStyle", "")
    return next((depth for depth, level in levels.items() if find_value(level, "pStyle") == style_id), 0)


def _get_start(level: Element) -> int:
    return int(find_value(level, "start") or 1)


def _format_label(levels: dict[int, Element], depth: int, counts: dict[int, int]) -> str:
    level = levels[depth]
    template = (find_value(level, "lvlText") or "")[:100]
    if find_value(level, "numFmt") == "bullet":
        bullet = decode_symbols(template, read_properties(level.find("rPr")).get("rFonts", ""))
        return bullet if bullet in ("☐", "☑", "☒") else "-"

    def format_number(placeholder: re.Match[str]) -> str:
        index = int(placeholder[1]) - 1
        number_format = find_value(levels.get(index, level), "numFmt") or ""
        if number_format == "none":
            return ""
        numbering = "" if is_enabled(find_value(level, "isLgl")) else _NUMBERINGS.get(number_format, "")
        label = format_list_number(counts.get(index, 1), numbering)
        return label.zfill(2) if number_format == "decimalZero" else label

    return re.sub(r"%([1-9])", format_number, template).strip()
