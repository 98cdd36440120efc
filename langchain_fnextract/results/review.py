"""The review page: one front end for the read-only file, the Jupyter view and `fnextract review`."""

import base64
import hashlib
import html
import io
import json
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, TextIO

from .decisions import UNSUPPORTED_REASON, DocumentReview, Row
from .pointers import find_records, join_pointer
from .serialized import format_text

if TYPE_CHECKING:
    from .base import BaseExtraction

# With no "<" in the data, nothing in it can end its script element. Surrogates can't be encoded as UTF-8.
_UNSAFE_CHARACTER = re.compile("[<\ud800-\udfff]")
_SHARED_SCRIPTS = ("common.js", "model.js", "text.js", "records.js", "viewer.js")
_FILE_SCRIPTS = (*_SHARED_SCRIPTS, "file.js")
_APP_SCRIPTS = (*_SHARED_SCRIPTS, "pages.js", "editor.js", "app.js")


def render_page(extractions: Iterable["BaseExtraction"]) -> str:
    page = io.StringIO()
    write_page(extractions, page)
    return page.getvalue()


def write_page(extractions: Iterable["BaseExtraction"], file: TextIO) -> None:
    """Write the read-only page to a UTF-8 text file, holding one extraction at a time."""
    from .redaction import redact_result  # imports LangChain, which `fnextract review` starts without

    head, tail = _load_template(_FILE_SCRIPTS, "")
    file.write(head)
    for extraction in map(redact_result, extractions):
        review = DocumentReview(_to_row(extraction))
        file.write(_format_data_element("summary", build_summary(review) | {"name": extraction.source}))
        file.write(_format_data_element("document", build_view(review, extraction.text)))
    file.write(tail)


def render_iframe(extraction: "BaseExtraction") -> str:
    """Return the page in a sandboxed iframe, which isolates it from a notebook."""
    return (
        '<iframe title="Extraction review" sandbox="allow-scripts" '
        'style="width:100%;height:560px;border:1px solid #8884;border-radius:8px;resize:vertical" '
        f'srcdoc="{html.escape(render_page([extraction]))}"></iframe>'
    )


def render_app_page() -> str:
    """Return the page that edits, which loads its data from its own server."""
    return "".join(_load_template(_APP_SCRIPTS, "'self'"))


def build_summary(review: DocumentReview) -> dict[str, Any]:
    """Return a document's counts and queue items, which the page needs before it opens the document."""
    data = review.build_data()[0] if review.applied else review.data
    return {
        "records": len(find_records(data)),
        "found": len(review.evidence),
        "unsupported": len(review.open_unsupported),
        "warnings": len(review.open_warnings),
        "problems": len(review.open_problems),
        "items": review.list_queue_items(),
        "isChecked": review.is_checked,
    }


def build_view(review: DocumentReview, text: str) -> dict[str, Any]:
    """Return what the page displays of one document. Offsets count code points."""
    evidence = {}
    for pointer, item in review.collect_evidence().items():
        start, end = item["start"], item["end"]
        span = [start, end] if text[start:end] == item["text"] else [None, None]
        evidence[pointer] = [*span, item.get("page"), *item.get("bounding_boxes", ())]
    marks = {}
    for pointer, decision in review.applied.items():
        marks[pointer] = {key: decision.get(key) for key in ("id", "action", "position")}
        if decision["action"] == "edit":
            marks[pointer]["original"] = _format_scalars(decision["original"])
    problems = [
        {**problem, "index": index, "value": _format_scalars(problem.get("value"))}
        for index, problem in review.open_problems.items()
    ]
    return {
        "text": text,
        "data": _format_scalars(review.data),
        "evidence": evidence,
        "unsupported": review.row.get("unsupported", []),
        "warnings": review.open_warnings,
        "corrected": review.row.get("corrected", []),
        "problems": problems,
        "marks": marks,
    }


def list_search_texts(review: DocumentReview) -> list[str]:
    """Return each record's values and quotes as one text, and another for the values outside records."""
    evidence, record_pointers = (
        review.collect_evidence(),
        {pointer for pointer, _ in find_records(review.data)},
    )
    records: list[set[str]] = [set()]

    def collect_texts(value: Any, pointer: str, texts: set[str]) -> None:
        if pointer in record_pointers:
            records.append(texts := set())
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                collect_texts(item, join_pointer(pointer, key), texts)
        elif value is not None:
            texts.add(format_text(value))
            texts.add(evidence[pointer]["text"] if pointer in evidence else "")

    collect_texts(review.data, "", records[0])
    return ["\n".join(texts) for texts in records]


def _to_row(extraction: "BaseExtraction") -> Row:
    """Return the parts of `to_json()` that the page needs, in a fraction of its time."""
    return {
        "data": extraction.json_data,
        "evidence": {
            pointer: {"start": item.start, "end": item.end, "text": item.text, "page": item.page}
            for pointer, item in extraction.evidence.items()
        },
        "unsupported": extraction.unsupported,
        "warnings": dict.fromkeys(extraction.unsupported, UNSUPPORTED_REASON) | extraction.warnings,
        "corrected": extraction.corrected,
        "problems": [
            {key: value for key, value in problem if key != "error"} for problem in extraction.problems
        ],
    }


def _format_scalars(value: Any) -> Any:
    """Return `value` with each scalar as text, since JavaScript would round or reformat a number."""
    if isinstance(value, dict):
        return {str(key): _format_scalars(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_format_scalars, value))
    return None if value is None else format_text(value)


@cache
def _load_template(script_names: tuple[str, ...], allowed_source: str) -> tuple[str, str]:
    """Return the HTML before and after the documents' data. The page may load only from `allowed_source`."""
    directory = files(__package__) / "review_page"
    page, style, *scripts = (
        (directory / name).read_text("utf-8") for name in ("page.html", "page.css", *script_names)
    )
    script = "\n".join(scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = page.replace("{digest}", digest).replace("{source}", allowed_source)
    head, tail = page.replace("/* style */", style).split("<!-- documents -->")
    return head, tail.replace("/* script */", script)


def _format_data_element(class_name: str, value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    escaped = _UNSAFE_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return f'<script type="application/json" class="{class_name}">{escaped}</script>\n'
