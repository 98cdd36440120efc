"""Write the corrected data in an output format, or the checked documents as labelled examples."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ..errors import DocumentError
from ..jobs.json_lines import format_json_line
from ..jobs.origins import resolve_uri
from ..jobs.outputs import create_database_writer, get_writer, write_review_page
from ..results import Extraction
from ..results.serialized import MASK, format_json
from .session import OutputEntry, ReviewSession


def write_corrected_data(session: ReviewSession, path: Path, file: IO[bytes]) -> list[str]:
    """Write every document to `file` in the format of `path`'s suffix, and return the notices."""
    is_html = path.suffix.lower() == ".html"
    writer = write_review_page if is_html else get_writer(path)
    entries, stale_counts = session.list_entries(), {}
    validator = session.get_validator()
    if is_html and (validator is None or validator.excluded_keys or validator.masked_keys):
        raise DocumentError(
            "An HTML page holds the documents' text, in which secret fields can't be masked after the job. "
            "Export another format. If the schema has no secrets, pass it with --schema."
        )

    def iter_results() -> Iterator[Extraction[Any]]:
        for entry in entries:
            review = session.load_review(entry)
            stale_counts[entry.name] = len(review.stale)
            document = session.load_document(entry, review.row)[0] if is_html else None
            yield Extraction.from_json(review.build_row(), document.text if document else "")

    if writer is None:
        file.writelines(format_json_line(result).encode() for result in iter_results())
    else:
        writer(iter_results, validator.json_schema if validator else {}, file)
    return _list_notices(session, sum(stale_counts.values()))


def load_corrected_data(session: ReviewSession, url: str, table: str | None) -> list[str]:
    """Replace every document's rows in the database at `url`, and return the notices."""
    validator, stale_count = session.get_validator(), 0
    if validator is None:
        raise DocumentError("A database's tables need the job's schema. Pass --schema or --journal.")
    directory = session.output.absolute().parent.resolve()
    with create_database_writer(url, validator.json_schema, table) as writer:
        for entry in session.list_entries():
            review = session.load_review(entry)
            stale_count += len(review.stale)
            result = Extraction.from_json(review.build_row() | {"source": entry.name})
            path = entry.source.path if entry.source else None
            if path is None and entry.uri:  # JSON Lines, or a file that is missing or has changed
                path = resolve_uri(entry.uri, directory)
            writer.add_result(result, path, is_reviewed=bool(review.applied or review.check))
    return [*_list_notices(session, stale_count), *writer.list_notices(), f"Wrote {writer.url}."]


def _list_notices(session: ReviewSession, stale_count: int) -> list[str]:
    notices = session.list_notices()
    if stale_count:
        notices.append(f"Decisions that are queued again were not applied: {stale_count:,}.")
    return notices


def write_checked_documents(session: ReviewSession, file: IO[bytes]) -> list[str]:
    """Write a `{"text", "gold"}` line for each checked document, and return the notices."""
    notices, count = [], 0
    for entry in session.list_entries():
        if all(item["action"] != "check" for item in session.list_decisions(entry)):
            continue
        try:
            line = format_json(_build_gold_row(session, entry))
        except DocumentError as error:
            notices.append(f"Skipped {entry.name}: {error}")
            continue
        file.write(f"{line}\n".encode(errors="backslashreplace"))
        count += 1
    if not count:
        raise DocumentError(" ".join(notices) or "No document is checked. Press C on one in the review.")
    return notices


def _build_gold_row(session: ReviewSession, entry: OutputEntry) -> dict[str, Any]:
    review, validator = session.load_review(entry), session.get_validator()
    document, error = session.load_document(entry, review.row)
    if document is None:
        raise DocumentError(str(error))
    if not review.is_checked:
        raise DocumentError("It was checked, but has items in the queue again.")
    gold = review.build_data()[0]
    if MASK in format_json(gold) or (validator and validator.excluded_keys):
        raise DocumentError("The output lacks its secret and excluded values.")
    gold = validator.remove_computed_fields(gold) if validator else gold
    return {"source": entry.name, "text": document.text, "gold": gold}
