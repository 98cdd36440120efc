"""A job's output, its sources and its decisions, kept current while other processes change them."""

import hashlib
import secrets
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..documents import BoundingBox, Document, parse_document, render_page_image
from ..documents.formats.images import IMAGE_SIGNATURE
from ..documents.reading import read_document_bytes
from ..documents.text import read_lines
from ..errors import DocumentError, FnExtractError, truncate_repr
from ..jobs.decision_log import DecisionLog, get_file_signature, name_document, select_unsuperseded
from ..jobs.journal import Journal
from ..jobs.json_lines import parse_row
from ..jobs.origins import Source, SourceFinder, describe_schema
from ..jobs.reader import build_cache_key
from ..results.decisions import Decision, DocumentReview, Row, describe_decision
from ..results.review import build_summary, build_view, list_search_texts
from ..schema import Schema
from .editing import ConflictError, DecisionBuilder, EditRequest
from .validation import EditValidator, InvalidEditError

_PAGE_IMAGE_SIDE = 2200  # pixels, enough to zoom in on small type
_MAX_BOXED_LENGTH = 3000  # characters; a longer problem is only named by its pages
_MASK_CHARACTER = "*"


class UnknownDocumentError(DocumentError):
    """The output has no document of the requested name."""


@dataclass
class OutputEntry:
    """One line of the output. Its row is parsed again when needed, since rows take ten times the memory."""

    name: str
    line: str
    header: Row
    """The row's `source` and `origin`."""
    summary: dict[str, Any] = field(default_factory=dict)
    summary_key: tuple[Any, ...] = ()
    search_texts: tuple[tuple[Any, ...], list[str]] | None = None
    """The `summary_key` for which they were built, and the texts."""
    source: Source | None = None

    @property
    def uri(self) -> str | None:
        return (self.header["origin"] or {}).get("uri")


class ReviewSession:
    """The review of the file `output`. Its methods are safe to call from several threads."""

    def __init__(
        self,
        output: Path,
        schema: Schema | None = None,
        journal: Path | None = None,
        password: str | None = None,
    ) -> None:
        self.output = output
        self._schema, self._password = schema, password
        self._journal_path = journal or output.with_suffix(".journal")
        self._lock = threading.RLock()
        self._journal_lock = threading.Lock()
        self._finder = SourceFinder(output)
        self._read_source = lru_cache(maxsize=16)(self._parse_source)
        self._signature: Any = ()
        self._entries: dict[str, OutputEntry] = {}
        self._validator: EditValidator | None = None
        self.log = DecisionLog(output)
        self._reload_if_changed()

    def get_state(self, *, checks_sources: bool) -> dict[str, Any]:
        """Return each document's summary. Reading every source is slow, so it needs `checks_sources`."""
        entries = self.list_entries()
        for entry in entries:
            if checks_sources or self.list_decisions(entry):
                entry.source = self._finder.find_source(entry.header)
        validator = self.get_validator()
        with self._lock:
            return {
                "title": self.output.name,
                "schema": validator and validator.json_schema,
                "notices": self.list_notices(),
                "documents": [self._get_summary(entry) for entry in entries],
            }

    def list_notices(self) -> list[str]:
        """Return a sentence about the decisions whose documents the output no longer has."""
        with self._lock:
            names = [decision["source"] for decision in self.log.list_active(None)]
        if not names:
            return []
        return [
            f"{self.log.path.name} keeps decisions about documents that are not in {self.output.name}: "
            f"{truncate_repr(sorted(set(names)), 300)}."
        ]

    def list_entries(self) -> list[OutputEntry]:
        with self._lock:
            self._reload_if_changed()
            return list(self._entries.values())

    def get_validator(self) -> EditValidator | None:
        """Return the validator, or None if no schema was passed and the journal has none or is in use."""
        if self._validator is None and self._schema:
            self._validator = EditValidator(describe_schema(self._schema), self._schema)
        if self._validator is None and (description := self._read_journal("get_schema", self.output)):
            self._validator = EditValidator(description)
        return self._validator

    def get_view(self, name: str) -> dict[str, Any]:
        """Return what the page displays of the document `name`."""
        entry = self._get_entry(name)
        review = self.load_review(entry)
        document, error = self.load_document(entry, review.row)
        view = build_view(review, document.text if document else "")
        page_count = 0
        if document and entry.source and entry.source.path and _has_page_images(entry.source.path):
            page_count = len(document.pages)
            for problem in view["problems"]:
                problem["boxes"] = _find_problem_boxes(problem, document)
        with self._lock:
            summary = self._get_summary(entry)
        check_id = review.check and review.check["id"]
        return view | {"summary": summary, "sourceError": error, "pageCount": page_count, "check": check_id}

    def render_page(self, name: str, page_number: int) -> bytes:
        entry = self._get_entry(name)
        document, error = self.load_document(entry, self.parse_entry(entry))
        path = entry.source and entry.source.path
        if not (document and path):
            raise DocumentError(error or f"{name} has no page images.")
        data = read_document_bytes(path, name)
        return render_page_image(data, name, page_number, password=self._password, max_side=_PAGE_IMAGE_SIDE)

    def iter_search_texts(self) -> Iterator[tuple[str, list[str]]]:
        for entry in self.list_entries():
            key = entry.summary_key
            if entry.search_texts is None or entry.search_texts[0] != key:
                entry.search_texts = key, list_search_texts(self.load_review(entry))
            yield entry.name, entry.search_texts[1]

    def make_decision(self, request: EditRequest) -> str | None:
        """Validate and save the decision, and return its id. A dry run only validates it."""
        entry = self._get_entry(request.name)
        document, _ = self.load_document(entry, self.parse_entry(entry))
        validator = self.get_validator()
        with self._lock, self.log.lock_file():
            entry = self._get_entry(request.name)
            review = self.load_review(entry)
            if request.revision != _compute_revision(entry, review.digest):
                raise ConflictError("The output or the source has changed since this document was loaded.")
            decision = DecisionBuilder(review, document, validator).build_decision(request)
            decision = self._label_decision(entry, decision | {"sha256": review.digest})
            if validator and decision["action"] in ("edit", "add", "delete"):
                self._validate_decision(entry, review, decision, validator)
            if request.is_dry_run:
                return None
            self.log.append_entry(decision)
        return str(decision["id"])

    def undo_decision(self, decision_id: str | None) -> dict[str, Any]:
        """Undo the decision `decision_id`, or else the latest one. Return its document and description."""
        with self._lock, self.log.lock_file():
            self._reload_if_changed()
            decisions = {item["id"]: item for item in select_unsuperseded(list(self.log.entries.values()))}
            if decision_id is None and not decisions:
                raise InvalidEditError({"": "There is nothing to undo."})
            decision = decisions.get(decision_id or next(reversed(decisions)))
            if decision is None:
                raise ConflictError("That decision was changed in another tab, so it was not undone.")
            undo = {"source": decision["source"], "action": "undo", "replaces": [decision["id"]]}
            self.log.append_entry(_stamp_entry(undo))
            name = self.log.find_document(decision)
        return {
            "name": name,
            "pointer": decision.get("pointer"),
            "description": describe_decision(decision),
        }

    def parse_entry(self, entry: OutputEntry) -> Row:
        return parse_row(entry.line, self.output, 1)

    def list_decisions(self, entry: OutputEntry) -> list[Decision]:
        with self._lock:
            return self.log.list_active(entry.name)

    def load_review(self, entry: OutputEntry) -> DocumentReview:
        source = entry.source = self._finder.find_source(entry.header)
        return DocumentReview(self.parse_entry(entry), self.list_decisions(entry), source.digest)

    def load_document(self, entry: OutputEntry, row: Row) -> tuple[Document | None, str | None]:
        """Return the document that the job read, or why it can't be displayed."""
        source = entry.source = self._finder.find_source(entry.header)
        if source.error:
            return None, source.error
        try:
            document = self._read_source(source, source.path and get_file_signature(source.path))
        except FnExtractError as error:
            return None, str(error)
        # Without a digest, only the evidence shows that the file is the one that the job read.
        if source.digest is None and not _matches_evidence(document.text, row):
            return None, f"The file {entry.name} doesn't match the output's evidence. Run the job again."
        return document, None

    def _parse_source(self, source: Source, _signature: Any) -> Document:
        if source.text is not None:
            return Document(source.text)
        key = build_cache_key(source.path, str(source.digest)) if source.path else source.digest
        if document := self._read_journal("get_document", key):
            return document  # type: ignore[no-any-return]
        if source.path is None:
            raise DocumentError(
                f"This document's text is only in the job's journal, and {self._journal_path} lacks it or "
                "is in use. Pass the journal with --journal."
            )
        name = str(source.path)
        return parse_document(read_document_bytes(source.path, name), name, password=self._password)

    def _read_journal(self, method: str, key: Any) -> Any:
        """Return a stored value, or None. The journal is closed at once, so that the job can run again."""
        if not self._journal_path.is_file():
            return None
        try:
            with self._journal_lock, Journal(self._journal_path) as journal:
                return getattr(journal, method)(key)
        except DocumentError:
            return None

    def _get_entry(self, name: str) -> OutputEntry:
        with self._lock:
            self._reload_if_changed()
            if name not in self._entries:
                raise UnknownDocumentError(f"{self.output.name} has no document {truncate_repr(name)}.")
            return self._entries[name]

    def _reload_if_changed(self) -> None:
        self.log.reload_if_changed()
        signature = get_file_signature(self.output)
        if signature == self._signature:
            return
        entries: dict[str, OutputEntry] = {}
        name_counts: Counter[str] = Counter()
        for line_number, line in read_lines(self.output):
            # A summary needs only a number's text.
            row = parse_row(_remove_evidence(line), self.output, line_number, parse_float=str)
            header = {key: row.get(key) for key in ("source", "origin")}
            entry = OutputEntry(name_document(row, name_counts), line, header)
            entries[entry.name] = entry
            _store_summary(entry, DocumentReview(row, (), (header["origin"] or {}).get("sha256")), [])
        self.log.set_documents({name: entry.header["origin"] for name, entry in entries.items()})
        self._entries, self._signature, self._validator = entries, signature, None

    def _get_summary(self, entry: OutputEntry) -> dict[str, Any]:
        """Return the summary, which is built again only if the entry's decisions have changed."""
        decisions = self.list_decisions(entry)
        digest = entry.source.digest if entry.source else (entry.header["origin"] or {}).get("sha256")
        if _build_summary_key(digest, decisions) != entry.summary_key:
            _store_summary(entry, DocumentReview(self.parse_entry(entry), decisions, digest), decisions)
        return entry.summary | {"sourceError": entry.source and entry.source.error}

    def _label_decision(self, entry: OutputEntry, decision: Decision) -> Decision:
        names = {"source": entry.name}
        if entry.uri and entry.source and entry.source.path:  # not JSON Lines, whose documents share a URI
            names["uri"] = entry.uri
        return _stamp_entry(names | decision)

    def _validate_decision(
        self, entry: OutputEntry, review: DocumentReview, decision: Decision, validator: EditValidator
    ) -> None:
        decisions = select_unsuperseded([*self.list_decisions(entry), decision])
        new_review = DocumentReview(review.row, decisions, review.digest)
        new_data, moves = new_review.build_data()
        pointer = next(key for key, item in new_review.applied.items() if item is decision)
        validator.validate_change(review.build_data()[0], new_data, moves.get(pointer))


def _build_summary_key(digest: str | None, decisions: list[Decision]) -> tuple[Any, ...]:
    return digest, *(decision["id"] for decision in decisions)


def _store_summary(entry: OutputEntry, review: DocumentReview, decisions: list[Decision]) -> None:
    entry.summary_key = _build_summary_key(review.digest, decisions)
    entry.summary = build_summary(review) | {
        "name": entry.name,
        "revision": _compute_revision(entry, review.digest),
        "decisions": hashlib.sha256(repr(entry.summary_key).encode()).hexdigest()[:16],
    }


def _remove_evidence(line: str) -> str:
    """Return an output's line with empty evidence, which is most of its length and not needed for a summary.

    A string can't contain these delimiters, since its quotes are escaped. A reformatted line is unchanged.
    """
    end = line.find('}}, "unsupported": [')
    start = line.rfind(', "evidence": {"/', 0, max(end, 0))
    return line if start < 0 else f'{line[:start]}, "evidence": {{{line[end + 1 :]}'


def _stamp_entry(entry: Decision) -> Decision:
    return {"id": secrets.token_hex(8), "time": datetime.now(UTC).isoformat(timespec="seconds"), **entry}


def _compute_revision(entry: OutputEntry, source_digest: str | None) -> str:
    return f"{hash(entry.line):x}-{source_digest}"


def _find_problem_boxes(problem: dict[str, Any], document: Document) -> tuple[BoundingBox, ...]:
    start, end = problem.get("start"), problem.get("end")
    if start is None or end is None or end - start > _MAX_BOXED_LENGTH:
        return ()
    return document.find_bounding_boxes(start, end)


def _has_page_images(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1024)
    return (
        head.lstrip().startswith(b"%PDF-")
        or path.suffix.lower() == ".pdf"
        or bool(IMAGE_SIGNATURE.match(head))
    )


def _matches_evidence(text: str, row: Row) -> bool:
    quotes = [item for item in row.get("evidence", {}).values() if _MASK_CHARACTER not in item["text"]]
    return bool(quotes) and all(text[item["start"] : item["end"]] == item["text"] for item in quotes)
