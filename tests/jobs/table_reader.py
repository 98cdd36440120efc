"""A scripted model that extracts a table's rows correctly, but only those below the table's header."""

import json

from tests.server import calls


def build_schema(names):
    record = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}
    return {"type": "array", "items": record}


def build_responder(headings, names, max_reply_length=None):
    """Return a responder that truncates each reply to `max_reply_length` characters."""

    def respond(request):
        records, has_header = [], False
        for line in request.text.split("\n"):
            cells = [cell.strip() for cell in line.strip()[1:-1].split("|")]
            if cells == headings:
                has_header = True
            elif has_header and len(cells) == len(headings) and set(line) - set("|- "):
                records.append(dict(zip(names, cells, strict=True)))
        reply = json.dumps({"items": records})
        finish_reason = "length" if max_reply_length and len(reply) > max_reply_length else "tool_calls"
        return calls((request.tool_names[0], reply[:max_reply_length]), finish_reason=finish_reason)

    return respond


def list_rows_with_pages(result):
    """Return a tuple for each record: the set of its values' pages, then its values."""
    return [
        (
            {getattr(result.evidence.get(f"{pointer}/{name}"), "page", None) for name in record},
            *record.values(),
        )
        for pointer, record in result.records()
    ]
