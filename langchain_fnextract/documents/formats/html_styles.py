"""Resolve the CSS properties that decide whether and how an HTML element's text appears."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ...errors import import_extra
from ..inline import PLAIN, TextStyle

Declarations = dict[str, str]

_PROPERTIES = "display|visibility|text-decoration|vertical-align|list-style"
_ZERO_FONT = re.compile(r"font(?:-size)?\s*:\s*[.0]+(?![.\d])")
_NESTED_SYNTAX = re.compile(r"[({]|/\*|content")  # inside which a semicolon ends no declaration
_ZERO_SIZE = re.compile(r"[.0]+(?![.\d])")
_RELATIVE_SIZE = re.compile(r"[.\d]+(?:%|e[mx]|ch)|inherit|unset|smaller|larger")
# These have a font size of their own, as a table has on a page without a doctype.
_FONT_RESETTING_TAGS = ("table", "input", "select", "textarea", "button", "img", "font")
_INVISIBILITY = {"hidden": True, "collapse": True, "visible": False, "initial": False}
_REPLACED_TAGS = ("img", "canvas", "input", "select", "math")
_SCRIPTS = {"sup": "superscript", "super": "superscript", "sub": "subscript"}
# `vertical-align` shifts only inline elements.
_UNSHIFTED_TAGS = ("td", "th", "tr", "tbody", "thead", "table", "p", "li")
_STRUCK_TAGS = ("s", "del", "strike")
_GROUP_RULES = ("media", "supports", "container", "layer")
_MAX_WIDTH_CONDITION = re.compile(r"\(\s*(?:max-(?:device-)?width\s*:|width\s*<=?)\s*(\d+)[.\d]*(px|r?em)")
_DESKTOP_PIXELS = 1280
_PIXELS_PER_EM = 16
_MAX_RULE_DEPTH = 10
_MAX_MATCH_COST = 2_000_000_000  # selectors times characters of markup; later selectors are ignored


class StyleResolver:
    """Applies the `<style>` elements and `style` attributes of `tree`, which is parsed from `markup`.

    A rule inside an at-rule such as `@media` can reveal an element but not hide one, because its condition
    is only estimated.
    """

    def __init__(self, tree: Any, markup: str) -> None:
        self._tree = tree
        self._css = import_extra("tinycss2", "documents")
        # Most rules set a font size, which matters only if one sets it to zero.
        self._property = re.compile(
            f"{_PROPERTIES}|font" if _ZERO_FONT.search(markup.lower()) else _PROPERTIES
        )
        self._has_external_sheet = tree.css_first('link[rel~="stylesheet" i]') is not None
        self._declarations_by_source: dict[str, Declarations] = {}
        self._declarations_by_node: dict[int, Declarations] = defaultdict(dict)
        self._apply_cascade(list(self._iter_rules(tree))[: _MAX_MATCH_COST // (len(markup) + 1)])
        # In document order. A hidden body is one that a script reveals.
        elements = tree.css("body *") if self._declarations_by_node else ()
        self._styled_elements = [node for node in elements if node.mem_id in self._declarations_by_node]

    def _apply_cascade(self, rules: list[tuple[str, Declarations]]) -> None:
        """Collect each element's declarations, from the weakest origin to the strongest."""
        tree, selector_error = self._tree, import_extra("selectolax.lexbor", "documents").SelectolaxError
        for node in tree.css('[hidden]:not([hidden="until-found" i])'):
            self._declarations_by_node[node.mem_id]["display"] = "none"
        for selector, declarations in sorted(rules, key=lambda rule: _estimate_specificity(rule[0])):
            try:
                nodes = tree.css(selector)
            except selector_error:  # a browser also ignores a selector that it doesn't know
                continue
            for node in nodes:
                self._declarations_by_node[node.mem_id] |= declarations
        for node in tree.css("[style]"):
            if declarations := self._parse_declarations(node.attrs.get("style") or ""):
                self._declarations_by_node[node.mem_id] |= declarations
        for declarations in self._declarations_by_node.values():
            declarations |= {name[:-1]: value for name, value in declarations.items() if name[-1] == "!"}

    def get_declarations(self, node: Any) -> Declarations:
        return self._declarations_by_node.get(node.mem_id, {})

    def find_text_styles(self) -> dict[int, TextStyle]:
        """Return the script and strikethrough of each element that sets one, by its `mem_id`."""
        styles = {}
        for node in (*self._tree.css("sup, sub, s, del, strike"), *self._styled_elements):
            tag, declarations = node.tag, self.get_declarations(node)
            alignment = "" if tag in _UNSHIFTED_TAGS else declarations.get("vertical-align", "")
            is_struck = tag in _STRUCK_TAGS or "line-through" in declarations.get("text-decoration", "")
            styles[node.mem_id] = TextStyle(_SCRIPTS.get(tag) or _SCRIPTS.get(alignment, ""), is_struck)
        return {node_id: style for node_id, style in styles.items() if style != PLAIN}

    def remove_hidden_nodes(self) -> int:
        """Remove what is not displayed from the tree, and return the length of its text."""
        hidden_nodes: list[Any] = []
        visited_ids: set[int] = set()
        for node in self._styled_elements:
            if node.mem_id not in visited_ids and self._is_hiding(node):
                hidden_nodes += self._iter_hidden_nodes(node, visited_ids)
        hidden_length = sum(len(node.text(strip=True)) for node in hidden_nodes)
        for node in hidden_nodes:
            node.decompose(recursive=False)
        return hidden_length

    def _is_hiding(self, node: Any) -> bool:
        declarations = self.get_declarations(node)
        return (
            declarations.get("display") == "none"
            or _INVISIBILITY.get(declarations.get("visibility", ""), False)
            or bool(_ZERO_SIZE.match(declarations.get("font", "")))
        )

    def _iter_hidden_nodes(self, root: Any, visited_ids: set[int]) -> Iterator[Any]:
        """Yield the nodes to remove below `root`, and add each element to `visited_ids`.

        `display: none` removes a subtree. A descendant can override `visibility` and a zero font size.
        """
        stack = [(root, False, False)]
        while stack:
            node, is_invisible, is_zero_size = stack.pop()
            if node.tag == "-text":
                if (is_invisible or is_zero_size) and node.text_content.strip():
                    yield node
                continue
            visited_ids.add(node.mem_id)
            declarations = self.get_declarations(node)
            is_invisible = _INVISIBILITY.get(declarations.get("visibility", ""), is_invisible)
            if declarations.get("display") == "none" or (is_invisible and node.tag in _REPLACED_TAGS):
                visited_ids.update(descendant.mem_id for descendant in node.traverse())
                yield node
            else:
                is_zero_size = self._has_zero_font_size(node, is_inherited=is_zero_size)
                stack += [(child, is_invisible, is_zero_size) for child in node.iter(include_text=True)]

    def _has_zero_font_size(self, node: Any, *, is_inherited: bool) -> bool:
        size = self.get_declarations(node).get("font")
        if size is None:  # a style sheet that is not fetched may set one
            return is_inherited and node.tag not in _FONT_RESETTING_TAGS and not self._has_external_sheet
        return bool(_ZERO_SIZE.match(size) or (is_inherited and _RELATIVE_SIZE.fullmatch(size)))

    def _iter_rules(self, tree: Any) -> Iterator[tuple[str, Declarations]]:
        for sheet in tree.css("style"):
            media = (sheet.attributes.get("media") or "all").lower()
            if _matches_desktop(media) and sheet.parent.tag != "noscript":
                yield from self._parse_rules(sheet.text(), depth=0 if media in ("all", "screen") else 1)

    def _parse_rules(self, source: Any, depth: int) -> Iterator[tuple[str, Declarations]]:
        """Yield each selector with its declarations. `depth` is the number of enclosing conditions."""
        for rule in self._css.parse_stylesheet(source, skip_comments=True):
            if rule.type == "qualified-rule":
                yield from self._split_rule(rule, is_conditional=depth > 0)
            elif depth < _MAX_RULE_DEPTH and self._is_active_group(rule):
                yield from self._parse_rules(rule.content, depth + 1)

    def _is_active_group(self, rule: Any) -> bool:
        is_group = rule.type == "at-rule" and rule.lower_at_keyword in _GROUP_RULES and bool(rule.content)
        return is_group and _matches_desktop(self._css.serialize(rule.prelude).lower())

    def _split_rule(self, rule: Any, *, is_conditional: bool) -> Iterator[tuple[str, Declarations]]:
        declarations = self._parse_declarations(self._css.serialize(rule.content))
        if is_conditional:
            declarations = {name: value for name, value in declarations.items() if _is_revealing(name, value)}
        if declarations:
            for selector in re.split(r",(?![^(]{0,200}\))", self._css.serialize(rule.prelude)):
                if selector.strip():
                    yield selector.strip(), declarations

    def _parse_declarations(self, source: str) -> Declarations:
        """Return the relevant values by property. An important one is under the name with a `!` appended."""
        if not self._property.search(source.lower()):
            return {}
        if source not in self._declarations_by_source:
            relevant_source = source
            if not _NESTED_SYNTAX.search(source):  # tinycss2 is slow, so give it only what matters
                relevant_source = ";".join(filter(self._property.search, source.lower().split(";")))
            self._declarations_by_source[source] = {
                match[0] + "!" * item.important: self._css.serialize(item.value).strip().lower()
                for item in self._css.parse_blocks_contents(relevant_source, skip_comments=True)
                if item.type == "declaration"
                and (match := self._property.match(item.lower_name))
                and item.lower_name[match.end() :] in ("", "-line", "-type", "-size")
            }
        return self._declarations_by_source[source]


def _matches_desktop(queries: str) -> bool:
    """Return whether one of the media `queries` is limited neither to print nor to a narrow screen."""
    for query in queries.split(","):
        widths = _MAX_WIDTH_CONDITION.findall(query)
        pixel_counts = [float(number) * (1 if unit == "px" else _PIXELS_PER_EM) for number, unit in widths]
        is_excluded = "print" in query.split() or any(count < _DESKTOP_PIXELS for count in pixel_counts)
        if not is_excluded or query.split()[:1] == ["not"]:
            return True
    return False


def _is_revealing(name: str, value: str) -> bool:
    if name.startswith("font"):
        return not _ZERO_SIZE.match(value)
    return name.startswith(("display", "visibility")) and value not in ("none", "hidden", "collapse")


def _estimate_specificity(selector: str) -> tuple[int, int, int]:
    selector = re.sub(r":where\([^()]*\)", "", selector)
    return selector.count("#"), len(re.findall(r"[.\[:]", selector)), len(selector.split())
