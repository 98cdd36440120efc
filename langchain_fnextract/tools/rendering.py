"""Renders a tool's Python result as the bounded text that the model sees."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from ..results import Extraction
from ..results.decisions import UNSUPPORTED_REASON
from ..results.json_values import is_dataframe, move_index_to_columns, to_json_value
from .iterators import TruncatedItems, has_truncated_items

_MIN_ITEM_CHARS = 400


def render_result(result: Any, max_chars: int) -> str:
    """Return `result` as text of about `max_chars` characters at most, with a note on any truncation."""
    try:
        text = _render_value(result, max_chars)
    except Exception as error:  # The call has run, so a broken __str__ must not lose its result.
        return f"<a {type(result).__name__} that can't be shown: {type(error).__name__}>"
    if isinstance(result, TruncatedItems):
        return f"{text}\n[cut: the tool yields more than these {len(result)} items]"
    if "\n[cut: " not in text and has_truncated_items(result):
        return f"{text}\n[cut: a list in this result has more items]"
    return text


def _render_value(result: Any, max_chars: int) -> str:
    if _holds_extraction(result):
        pairs = result.items() if isinstance(result, dict) else enumerate(result)
        item_chars = max(max_chars // len(result), _MIN_ITEM_CHARS)
        items = (f"{_to_json_text(key)}: {render_result(item, item_chars)}" for key, item in pairs)
        return _render_items(items, len(result), "{}", max_chars * 5 // 4)
    if hasattr(type(result), "for_model"):
        return _truncate_text(result.for_model(), max_chars)
    if isinstance(result, Extraction):
        return _render_extraction(result, max_chars)
    if isinstance(result, str):
        return _truncate_text(to_json_value(str(result)), max_chars) or '""'
    if is_dataframe(result):
        return _render_table(move_index_to_columns(result), max_chars)
    if isinstance(result, list | tuple) and not hasattr(result, "_asdict"):
        return _render_items(map(_to_json_text, result), len(result), "[]", max_chars)
    if isinstance(result, Mapping) and len(result) > max_chars // 4:
        entries = (_to_json_text({key: value})[1:-1] for key, value in result.items())
        return _render_items(entries, len(result), "{}", max_chars)
    return _truncate_text(_to_json_text(result), max_chars)


def _to_json_text(value: Any) -> str:
    return json.dumps(to_json_value(value, media=False), ensure_ascii=False)


def _holds_extraction(result: Any) -> bool:
    items = result.values() if isinstance(result, dict) else result
    return isinstance(result, dict | list | tuple) and any(
        issubclass(item_type, Extraction) for item_type in set(map(type, items))
    )


def _render_extraction(extraction: Extraction[Any], max_chars: int) -> str:
    """Return what is missing or doubtful, and then the data, so that truncation never hides the former."""
    fields = extraction.to_json()
    problems = [problem["message"] for problem in fields["problems"]]
    warnings = dict.fromkeys(fields["unsupported"], UNSUPPORTED_REASON) | fields["warnings"]
    lines = [] if fields["complete"] else ["The extraction is incomplete."]
    if problems:
        lines.append(f"Problems: {render_result(problems, max_chars // 4)}")
    if warnings:
        items = [f"{pointer}: {reason}" for pointer, reason in warnings.items()]
        lines.append(f"Doubtful values, by JSON pointer: {render_result(items, max_chars // 4)}")
    remaining_chars = max(max_chars - sum(map(len, lines)), max_chars // 4)
    return "\n".join([*lines, f"data: {render_result(fields['data'], remaining_chars)}"])


def _truncate_text(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    return f"{text[:max_chars]}…\n[cut: only the first {max_chars} of {len(text)} characters are shown]"


def _render_items(items: Iterable[str], item_count: int, brackets: str, max_chars: int) -> str:
    """Return the leading `items` that fit in `max_chars`, and at least one, between `brackets`."""
    rendered_items: list[str] = []
    size = 0
    for item in items:
        size += len(item) + 2
        if size > max_chars and rendered_items:
            break
        rendered_items.append(_truncate_text(item, max_chars))
    text = brackets[0] + ", ".join(rendered_items) + brackets[1]
    if len(rendered_items) == item_count:
        return text
    return f"{text}\n[cut: only the first {len(rendered_items)} of {item_count} items are shown]"


def _render_table(table: Any, max_chars: int) -> str:
    """Return `table` as CSV. A long one keeps both ends, which hold a series' first and latest values."""
    row_count = min(len(table), max(2, max_chars // (2 * len(table.columns) or 1)))
    while True:
        if row_count == len(table):
            text = table.to_csv(index=False, lineterminator="\n")
        else:
            head, tail = table.head(row_count - row_count // 2), table.tail(row_count // 2)
            text = (
                f"[cut: only the first {len(head)} and last {len(tail)} of {len(table)} rows are shown]\n"
                + head.to_csv(index=False, lineterminator="\n")
                + "…\n"
                + tail.to_csv(index=False, header=False, lineterminator="\n")
            )
        if len(text) <= max_chars or row_count <= 2:
            return _truncate_text(text.rstrip("\n"), max_chars)
        row_count = max(2, min(row_count - 1, row_count * max_chars // len(text)))
