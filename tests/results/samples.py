"""Sample results, built from invented texts by the real aligner."""

from langchain_fnextract import Evidence, Extraction
from langchain_fnextract.alignment import align_values
from langchain_fnextract.schema import format_pointer


def build_extraction(text, data, *, source=None, problems=(), has_pages=False):
    spans = align_values(text, data)
    evidence = {
        format_pointer(path): Evidence(
            start=span.start,
            end=span.end,
            text=text[span.start : span.end],
            exact=span.exact,
            page=text.count("\f", 0, span.start) + 1 if has_pages else None,
        )
        for path, span in spans.items()
        if span
    }
    unsupported = [format_pointer(path) for path, span in spans.items() if not span]
    return Extraction(
        source=source,
        data=data,
        evidence=evidence,
        unsupported=unsupported,
        problems=list(problems),
        text=text,
    )


def build_ledger(record_count):
    cities = ["Porto", "Tromsø", "Leeds", "Graz", "Lyon", "Turku", "Ghent"]
    records = [
        {
            "firm": f"Firm {index:05}",
            "city": cities[index % 7],
            "staff": index % 40 + 1,
            "day": f"2026-03-{index % 28 + 1:02}",
        }
        for index in range(record_count)
    ]
    text = "\n".join(" | ".join(map(str, record.values())) for record in records)
    return build_extraction(text, {"notices": records}, source="ledger.txt")
