import re
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AliasChoices, BaseModel, Field

from langchain_fnextract import Extractor, Identity, IncompleteExtractionError, ModelError, extract
from tests.extraction.shapes import People, census, people, read_census, rows_of
from tests.server import ScriptedServer, calls, error, fills, says

FILLER = "Nothing of note happened then. " * 8


def test_every_record_is_extracted_once_at_any_chunk_size():
    with ScriptedServer(read_census) as server:
        llm = server.llm()

        @settings(max_examples=12, derandomize=True, deadline=None, database=None)
        @given(st.integers(1, 40), st.integers(80, 700))
        def check_extraction(count, size):
            text, rows = census(count)
            result = extract(text, People, model=llm, chunk_size=size)
            assert rows_of(result) == rows and not result.problems
            for index, (name, _, _) in enumerate(rows):
                start = text.index(name)
                assert [
                    result.evidence[f"/people/{index}/{key}"].start - start for key in ("name", "age", "town")
                ] == [0, 12, 28]

        check_extraction()


def test_equal_records_with_different_spans_stay_separate(server, llm):
    class Item(BaseModel):
        item: str
        price: float

    def respond(request):
        matches = re.findall(r"\| (\w+) \| ([\d.]+) \|", request.text)
        return calls(
            (
                request.tool_names[0],
                {"items": [{"item": item, "price": float(price)} for item, price in matches]},
            )
        )

    server.respond = respond
    result = extract(
        "| Item | Price |\n|---|---|\n" + "| tea | 2.50 |\n" * 60,
        list[Item],
        model=llm,
        chunk_size=200,
    )
    assert len({evidence.start for evidence in result.evidence.values()}) == 120 and len(result.data) == 60
    assert all(request.text.startswith("| Item | Price |") for request in server.requests)


def test_equal_records_with_the_same_spans_are_merged(server, llm):
    server.script(calls(("People", people(("Ivo", 44), ("Ivo", 44)))))
    assert rows_of(extract("Ivo is 44.", People, model=llm)) == [("Ivo", 44, None)]


def test_a_record_across_a_chunk_boundary_is_merged(server, llm):
    class Resident(BaseModel):
        name: str
        street: str

    def respond(request):
        name, street = re.search("Marta Kowal", request.text), re.search("Old( Mill( Road)?)?", request.text)
        record = {"name": name[0], **({"street": street[0]} if street else {})} if name else None
        return calls((request.tool_names[0], {"items": [record] if record else []}))

    server.respond = respond
    for prefix_word_count in range(70, 80):
        text = "word " * prefix_word_count + "Marta Kowal of Old Mill Road " + "word " * 60
        result = extract(text, list[Resident], model=llm, chunk_size=400)
        assert result.data == [Resident(name="Marta Kowal", street="Old Mill Road")]
        assert result.evidence["/0/street"].start == text.index("Old")


def test_parallel_lists_stay_paired_over_chunks(server, llm):
    def save(names: list[str], ages: list[int]): ...

    def respond(request):
        matches = re.findall(r"(Name\d{4}) is (\d+)", request.text)
        return calls(
            ("save", {"names": [name for name, _ in matches], "ages": [int(age) for _, age in matches]})
        )

    server.respond = respond
    text, rows = census(30)
    data = extract(text, save, model=llm, chunk_size=200).data
    assert list(zip(data["names"], data["ages"], strict=True)) == [row[:2] for row in rows]


def test_distant_mentions_are_merged_by_identity(server, llm):
    class Boat(BaseModel):
        name: Annotated[str, Identity]
        port: str
        length: int

    def respond(request):
        boats = [{"name": "Osprey", "port": "Oban"}] * ("Oban" in request.text)
        boats += [{"name": "OSPREY", "length": 12}] * ("12 m" in request.text)
        return calls((request.tool_names[0], {"items": boats}))

    server.respond = respond
    extractor = Extractor(list[Boat], llm, chunk_size=200)
    text = f"Osprey lies in Oban. {FILLER * 2}OSPREY is 12 m long."
    result = extractor.invoke(text)
    assert result.data == [Boat(name="Osprey", port="Oban", length=12)] and not result.problems
    assert result.usage.requests == len(extractor.build_initial_requests(text))
    assert list(extractor.iter_records(text)) == result.data


class Invoice(BaseModel):
    number: str
    total: float


def create_invoice_responder(fallback_total):
    def respond(request):
        number, total = re.search(r"INV-\d+", request.text), re.search(r"Total: ([\d.]+\d)", request.text)
        invoice = {
            "number": number[0] if number else None,
            "total": float(total[1]) if total else fallback_total,
        }
        return calls(("Invoice", {key: value for key, value in invoice.items() if value}))

    return respond


@pytest.mark.parametrize("fallback_total", [None, 99.0])
def test_merging_prefers_a_single_value_with_evidence(server, llm, fallback_total):
    server.respond = create_invoice_responder(fallback_total)
    result = extract(f"INV-7. {FILLER * 2}Total: 12.50. {FILLER}", Invoice, model=llm, chunk_size=200)
    assert result.data == Invoice(number="INV-7", total=12.5) and not result.problems
    assert server.requests[0]["tools"][0]["function"]["parameters"]["required"] == []


def test_a_conflict_is_reported_with_both_spans(server, llm):
    respond = create_invoice_responder(None)
    server.respond = lambda request: (fills({}) if request.text.count("Total") > 1 else respond)(request)
    text = f"INV-7. Total: 12.50. {FILLER * 2}Total: 15.75."
    result = extract(text, Invoice, model=llm, chunk_size=200)
    (problem,) = result.problems
    assert result.data.total == 12.5 and result.complete
    assert (problem.kind, problem.value, text[problem.start : problem.end]) == ("conflict", 15.75, "15.75")
    assert "characters 14 to 19" in problem.message


def test_a_required_value_that_no_chunk_has_is_reported(server, llm):
    server.respond = create_invoice_responder(None)
    with pytest.raises(IncompleteExtractionError, match="/total"):
        extract(f"INV-7. {FILLER * 2}", Invoice, model=llm, chunk_size=200)


@pytest.mark.parametrize(
    "overflow_response",
    [says("{", finish_reason="length"), error(400, "Too long.", "context_length_exceeded")],
)
def test_a_chunk_that_exceeds_a_token_limit_is_split(server, llm, overflow_response):
    server.respond = lambda request: overflow_response if len(request.text) > 300 else read_census(request)
    text, rows = census(40)
    assert rows_of(extract(text, People, model=llm)) == rows


@pytest.mark.parametrize("failure", [says("Sorry."), calls(("People", '{"people": [}}')), error(500)])
def test_a_failed_chunk_is_reported_and_the_others_kept(server, llm, failure):
    server.respond = lambda request: failure if "Name0015" in request.text else read_census(request)
    text, rows = census(30)
    result = extract(text, People, model=llm, chunk_size=400, on_error="collect")
    assert {problem.kind for problem in result.problems} == {"failed_chunk"}
    lost = [row for row in rows if row not in rows_of(result)]
    assert rows[15] in lost and len(lost) < 12
    for name, _, _ in lost:
        assert any(problem.start <= text.index(name) < problem.end for problem in result.problems)


def test_a_rate_limit_loses_no_finished_work(server, llm):
    server.script(*[read_census] * 8, error(429))
    server.respond = read_census
    text, rows = census(50)
    result = extract(text, People, model=llm, chunk_size=200)
    assert rows_of(result) == rows and len(server.requests) == result.usage.requests + 1


def test_a_billing_error_stops_the_run_and_keeps_finished_chunks(server, llm):
    server.script(read_census)
    server.respond = error(429, code="insufficient_quota")
    text, rows = census(50)
    with pytest.raises(ModelError, match="credit") as raised:
        extract(text, People, model=llm, chunk_size=200, max_concurrency=1, on_error="collect")
    assert rows_of(raised.value.partial) == rows[:5] and len(server.requests) == 2


def test_snapshots_grow_and_records_are_yielded_once(server, llm):
    server.respond = read_census
    text, rows = census(30)
    extractor = Extractor(People, llm, chunk_size=300)
    *early, last = extractor.stream(text)
    assert last == extractor.invoke(text) and len(early) >= 3
    assert all(
        rows_of(snapshot) == rows[: len(rows_of(snapshot))] and not snapshot.complete for snapshot in early
    )
    assert list(extractor.iter_records(text)) == last.data.people


def test_records_are_yielded_before_the_last_chunk(server, llm):
    server.respond = read_census
    first = next(Extractor(People, llm, chunk_size=300, max_concurrency=1).iter_records(census(60)[0]))
    assert first.name == "Name0000" and len(server.requests) == 1


@pytest.mark.parametrize("method_name", ["batch", "abatch", "abatch_as_completed"])
@pytest.mark.parametrize(("max_concurrency", "config"), [(3, {}), (8, {"max_concurrency": 3})])
async def test_concurrency_is_bounded_over_documents_and_chunks(
    server, llm, method_name, max_concurrency, config
):
    server.respond = lambda request: read_census(request, delay=0.02)
    texts = [census(count)[0] for count in range(10, 15)]
    outcome = getattr(Extractor(People, llm, chunk_size=150, max_concurrency=max_concurrency), method_name)(
        texts, config
    )
    if method_name == "abatch_as_completed":
        outcome = [result for _, result in sorted([pair async for pair in outcome], key=lambda pair: pair[0])]
    results = await outcome if method_name == "abatch" else outcome
    assert [len(result.data.people) for result in results] == [10, 11, 12, 13, 14]
    assert 1 < server.peak_concurrency <= 3


def test_parallel_rows_merge_though_a_column_has_no_evidence(server, llm):
    def save(names: list[str], present: list[bool]): ...

    def respond(request):
        names = re.findall(r"Name\d{4}", request.text)
        return calls(("save", {"names": names, "present": [True] * len(names)}))

    server.respond = respond
    text, rows = census(12)
    assert extract(text, save, model=llm, chunk_size=120).data == {
        "names": [row[0] for row in rows],
        "present": [True] * 12,
    }


def test_items_without_spans_merge_only_in_the_overlap_with_a_conflict(server, llm):
    def save(moods: list[Literal["glad", "sad"]]): ...

    server.respond = lambda request: calls(("save", {"moods": ["glad"] * request.text.count(".")}))
    result = extract(census(12)[0], save, model=llm, chunk_size=160)
    assert len(result.data["moods"]) == 12 and {problem.kind for problem in result.problems} == {"conflict"}


class Payer(BaseModel):
    name: Annotated[str, Identity]
    payments: list[int] = []


def test_identity_keeps_equal_inner_items_with_different_spans(server, llm):
    server.script(fills({"items": [{"name": "Ann", "payments": [50]}] * 2}))
    assert extract("Ann paid 50 in May. Ann paid 50 in June.", list[Payer], model=llm).data[0].payments == [
        50,
        50,
    ]


def test_the_identity_of_an_inner_object_does_not_merge_outer_records(server, llm):
    class Sale(BaseModel):
        buyer: Payer
        item: str

    server.script(fills({"items": [{"buyer": {"name": "Ann"}, "item": item} for item in ("pens", "mugs")]}))
    assert len(extract("Ann bought pens. Ann bought mugs.", list[Sale], model=llm).data) == 2


def test_two_different_objects_are_never_mixed(server, llm):
    class Address(BaseModel):
        street: str
        flat: int | None = None

    class Letter(BaseModel):
        to: Address | None

    def respond(request):
        address = {"street": "Elm St"} if "Elm" in request.text else {"street": "Oak Rd", "flat": 4}
        return calls(("Letter", {"to": address} if len(re.findall("Elm|Oak", request.text)) == 1 else {}))

    server.respond = respond
    result = extract(f"To Elm St today. {FILLER * 2}Or Oak Rd flat 4.", Letter, model=llm, chunk_size=200)
    assert result.data.to == Address(street="Elm St") and result.problems[0].value == {
        "street": "Oak Rd",
        "flat": 4,
    }


def test_iter_records_yields_the_same_records_as_the_result(server, llm):
    class Aliased(BaseModel):
        payers: list[Payer] = Field(validation_alias=AliasChoices("who", "whom"))

    server.script(fills({"who": [{"name": "Ann"}]}), fills({"name": "Ann", "payments": [50]}))
    assert list(Extractor(Aliased, llm).iter_records("Ann")) == [Payer(name="Ann")]
    assert list(Extractor(Payer, llm).iter_records("Ann paid 50.")) == [Payer(name="Ann", payments=[50])]


def test_a_default_has_no_evidence(server, llm):
    class Item(BaseModel):
        item: str
        count: int = 1

    server.script(fills({"item": "Pens"}))
    assert extract("Page 1. Pens.", Item, model=llm).unsupported == ["/count"]
