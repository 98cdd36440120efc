import re

import pytest
from pydantic import BaseModel

from langchain_fnextract import Extractor, extract
from tests.server import fills, says

HEADER = "| Item | 2025 | 2024 |\n|---|---|---|\n"


def get_context(request):
    """Return the user messages before the text."""
    return "\n".join([item["content"] for item in request["messages"] if item["role"] == "user"][:-1])


def build_rows(start, stop, marks=None):
    marks = marks or {}
    return "".join(
        f"| Part{index}{marks.get(index, '')} | {index + 300} | {index + 700} |\n"
        for index in range(start, stop)
    )


def get_last_context(text, llm, needle):
    """Return the context of the last chunk that contains `needle`."""
    requests = Extractor(list[Figure], llm, chunk_size=300).build_initial_requests(text)
    messages = [request.prompt for request in requests if needle in request.prompt[-1].text][-1]
    return "".join(message.text for message in messages[1:-1])


class Figure(BaseModel):
    item: str
    year: int
    amount: int
    section: str | None = None
    note: str | None = None


def read_figures(request):
    context = get_context(request)
    footnotes = dict(re.findall(r"^(\*\*|\[\^\d\]):? (\w+)", f"{context}\n{request.text}", re.M))
    section, scale, years, figures = None, 1, [], []
    for is_text, lines in [(False, context), (True, request.text)]:
        for line in lines.splitlines():
            if line.startswith("## "):
                section, scale = line[3:], 1
            elif "in thousands" in line:
                scale = 1000
            elif match := re.match(r"\| \w* ?\| (20\d\d) \| (20\d\d) \|", line):
                years = list(map(int, match.groups()))
            elif is_text and (match := re.match(r"\| (Part\d+)(\S*) \| (\d+) \| (\d+) \|", line)):
                common = {"item": match[1], "section": section, "note": footnotes.get(match[2])}
                for year, amount in zip(years, match.groups()[2:], strict=True):
                    figures.append({**common, "year": year, "amount": int(amount) * scale})
    return fills({"items": figures})(request)


@pytest.mark.parametrize(
    "text",
    [
        f"## North\n(in thousands)\n\n{HEADER}{build_rows(0, 40)}\n## South\n\n{HEADER}{build_rows(40, 80)}",
        f"{HEADER}{build_rows(0, 30)}| Item | 2023 | 2022 |\n{build_rows(30, 60)}",
        f"{HEADER}{build_rows(0, 30)}| | 2023 | 2022 |\n{build_rows(30, 60)}",
        f"{HEADER}{build_rows(0, 30)}| Earlier | 2023 | 2022 |\n{build_rows(30, 60)}",
        f"{HEADER}{build_rows(0, 30)}| Code | 2019 | 2023 |\n|---|---|---|\n{build_rows(30, 60)}",
        f"{HEADER}{build_rows(0, 60, {3: '**', 30: '[^2]', 57: '**'})}\n** Cancelled.\n[^2]: Estimated.\n",
    ],
    ids=["sections", "later header", "unlabelled header", "relabelled header", "second table", "footnotes"],
)
def test_chunks_give_the_same_records_as_one_request(server, llm, text):
    server.respond = read_figures
    expected = extract(text, list[Figure], model=llm)
    assert len(server.requests[0]["messages"]) == 2 and len(expected.data) >= 120
    result = extract(text, list[Figure], model=llm, chunk_size=400)
    assert result.data == expected.data and result.warnings == expected.warnings
    assert {key: item.text for key, item in result.evidence.items()} == {
        key: item.text for key, item in expected.evidence.items()
    }


def test_halves_get_context_and_its_evidence(server, llm):
    class Price(BaseModel):
        item: str
        currency: str | None

    def respond(request):
        if len(request.text) > 400:
            return says("{", finish_reason="length")
        currency = "EUR" if "in EUR" in get_context(request) + request.text else None
        items = [{"item": item, "currency": currency} for item in re.findall(r"Part\d+", request.text)]
        return fills({"items": items})(request)

    server.respond = respond
    text = "All prices in EUR\n" + "".join(f"Part{index} costs {index}.50\n" for index in range(60))
    result = extract(text, list[Price], model=llm)
    assert result.data == [Price(item=f"Part{index}", currency="EUR") for index in range(60)]
    assert result.evidence["/59/currency"].start == text.index("EUR") and not result.warnings


@pytest.mark.parametrize(
    "note",
    [
        "(In millions, except per share data)",
        "$ in thousands",
        "($000s)",
        "All amounts are stated in US dollars.",
        "All times are UTC.",
        "Angaben in Tsd. Euro",
        "(en milliers d'euros)",
        "（単位：百万円）",
        "Currency: CHF",
    ],
)
def test_a_unit_note_reaches_distant_chunks(llm, note):
    text = f"{note}\n\n{'Nothing of note happened then. ' * 30}\n\nResults\n{HEADER}{build_rows(0, 40)}"
    assert note in get_last_context(text, llm, "Part39")


@pytest.mark.parametrize(
    "notes", [("(in thousands)", "(in millions)"), ("All prices in EUR.", "All prices in CHF.")]
)
def test_a_note_below_its_table_reaches_the_chunks_of_that_table(llm, notes):
    text = f"{HEADER}{build_rows(0, 40)}\n{notes[0]}\n\n{HEADER}{build_rows(40, 80)}\n{notes[1]}\n"
    for needle, note, other_note in [("Part10", *notes), ("Part60", *reversed(notes))]:
        context = get_last_context(text, llm, needle)
        assert note in context and other_note not in context


def test_a_note_below_its_table_is_evidence_in_every_chunk(server, llm):
    def respond(request):
        scale = 1000 if "in thousands" in get_context(request) + request.text else 1
        rows = re.findall(r"(Part\d+) \| (\d+)", request.text)
        figures = [{"item": item, "year": 2025, "amount": int(amount) * scale} for item, amount in rows]
        return fills({"items": figures})(request)

    server.respond = respond
    result = extract(f"{HEADER}{build_rows(0, 40)}\n(in thousands)", list[Figure], model=llm, chunk_size=300)
    assert [figure.amount for figure in result.data] == list(range(300_000, 340_000, 1000))
    assert not result.warnings


def test_a_footnote_may_follow_a_label(llm):
    text = f"{HEADER}{build_rows(0, 40, {5: '†'})}\nNote: † Withdrawn.\n"
    assert "Withdrawn" in get_last_context(text, llm, "Part5†")


def test_context_has_only_the_headings_and_notes_in_force(llm):
    text = (
        f"# Report\nAmounts in EUR\n## North\n(in thousands)\n{HEADER}{build_rows(0, 20)}\n"
        f"## South\n### Retail\n{HEADER}| Assets | | |\n{build_rows(20, 60)}\n† Not cited.\n"
    )
    context = get_last_context(text, llm, "Part45")
    assert all(part in context for part in ("# Report", "Amounts in EUR", "## South", "### Retail", "Assets"))
    assert not any(part in context for part in ("North", "thousands", "Part", "Not cited"))


def test_a_note_in_the_first_header_outlasts_a_later_header(llm):
    header = HEADER.replace("Item", "(in thousands)")
    text = f"{header}{build_rows(0, 20)}| | 2023 | 2022 |\n{build_rows(20, 60)}"
    context = get_last_context(text, llm, "Part59")
    assert "(in thousands)" in context and "2025" not in context


def test_a_reused_mark_gets_the_next_footnote(llm):
    text = "".join(
        f"{HEADER}{build_rows(start, start + 40, {start + 15: '*'})}\n* {note}\n\n"
        for start, note in [(0, "Audited."), (40, "Estimated.")]
    )
    context = get_last_context(text, llm, "Part55*")
    assert "Estimated" in context and "Audited" not in context


def test_amounts_that_resemble_years_are_not_a_header(llm):
    rows = "".join(f"| Part{index} | {2001 + index} | {2000 + index} |\n" for index in range(60))
    requests = Extractor(list[Figure], llm, chunk_size=300).build_initial_requests(HEADER + rows)
    assert all(request.prompt[-1].text.startswith(HEADER) for request in requests)


def test_a_record_from_the_context_is_not_a_second_record(server, llm):
    def respond(request):
        return fills({"items": re.findall("Oban", get_context(request) + request.text)})(request)

    server.respond = respond
    result = extract(
        f"# Oban\n{'Nothing of note happened then. ' * 30}", list[str], model=llm, chunk_size=300
    )
    assert result.data == ["Oban"] and not result.warnings
