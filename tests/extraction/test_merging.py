import re
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, create_model

from langchain_fnextract import Extractor, Identity, ModelError, extract
from tests.extraction.reports import FILLER, Line
from tests.server import calls, error, fills

GAP = f"\n{FILLER * 60}\n"


def respond_by_phrase(*rules):
    """Return a responder that gives the value of the first rule whose phrase is in the text."""

    def respond(request):
        return fills(next((value for phrase, value in rules if phrase in request.text), {}))(request)

    return respond


@pytest.mark.parametrize(
    ("annotation", "passages", "values", "winner"),
    [
        (int, ("It runs for two years.", "The boiler has 6 months."), (24, 6), 0),
        (Literal["active", "terminated"], ("It was active.", "It has ended."), ("active", "terminated"), 1),
        (int, ("Rent is 900.", "Rent is amended to 950."), (900, 950), 1),
        (bool, ("This is the preamble.", "It costs a lot."), (False, True), 1),
    ],
)
def test_one_request_with_both_passages_settles_a_disagreement(
    server, llm, annotation, passages, values, winner
):
    rules = [(passage, {"term": value}) for passage, value in zip(passages, values, strict=True)]
    server.respond = respond_by_phrase(rules[winner], rules[1 - winner])
    extractor = Extractor(create_model("Lease", term=annotation), llm, chunk_size=600, instructions="Amend.")
    text = GAP.join(passages)
    result = extractor.invoke(text)
    assert result.data.term == values[winner] and not result.problems
    assert set(result.warnings) == set(result.unsupported)
    assert result.usage.requests == len(extractor.build_initial_requests(text)) + 1
    assert all(passage in server.requests[-1].text for passage in passages)
    assert "Amend." in server.requests[-1]["messages"][0]["content"]


class Lease(BaseModel):
    rent: int | None = None
    vendor: str | None = None
    has_deposit: bool = False


def extract_amended_lease(server, llm, decision):
    respond = respond_by_phrase(("900", {"rent": 900}), ("950", {"rent": 950}))
    server.respond = lambda request: (
        decision(request) if re.search("(?s)900.*950", request.text) else respond(request)
    )
    return extract(f"Rent is 900.{GAP}Rent is 950.", Lease, model=llm, chunk_size=600)


@pytest.mark.parametrize(
    "decision",
    [
        fills({}),
        fills({"rent": 925}),
        lambda _: error(400),
        lambda _: calls(("Lease", {"rent": 900}), ("Lease", {"rent": 950})),
    ],
    ids=["no value", "third value", "error", "both"],
)
def test_an_unsettled_disagreement_has_a_warning_at_its_pointer(server, llm, decision):
    result = extract_amended_lease(server, llm, decision)
    assert result.data.rent == 900 and "950" in result.warnings["/rent"] and result.complete
    assert [(problem.kind, problem.pointer) for problem in result.problems] == [("conflict", "/rent")]


def test_a_second_record_in_another_chunk_stays_a_conflict(server, llm):
    server.respond = respond_by_phrase(
        ("Acme", {"vendor": "Acme", "rent": 900}), ("Bolt", {"vendor": "Bolt", "rent": 950})
    )
    result = extract(f"Acme asks 900.{GAP}Bolt asks 950.", Lease, model=llm, chunk_size=600)
    assert {problem.pointer: problem.value for problem in result.problems} == {
        "/vendor": "Bolt",
        "/rent": 950,
    }


def test_a_billing_error_while_settling_keeps_the_partial_result(server, llm):
    with pytest.raises(ModelError) as raised:
        extract_amended_lease(server, llm, lambda _: error(429, code="insufficient_quota"))
    assert "/rent" in raised.value.partial.warnings


class Tenant(BaseModel):
    email: Annotated[str, Identity]
    rent: int


async def test_a_disagreement_within_an_identified_record_is_settled(server, llm):
    def respond(request):
        rents = dict(re.findall(r"(\w+) pays (\d+)", request.text))
        return fills({"items": [{"email": name, "rent": int(rent)} for name, rent in rents.items()]})(request)

    server.respond = respond
    text = f"Ana pays 700. Ivo pays 900.{GAP}Now Ivo pays 950."
    result = await Extractor(list[Tenant], llm, chunk_size=600).ainvoke(text)
    assert [tenant.rent for tenant in result.data] == [700, 950] and not result.warnings
    assert result.evidence["/1/rent"].text == "950"


@pytest.mark.parametrize("step", [1, -1])
def test_a_default_or_placeholder_has_no_vote(server, llm, step):
    server.respond = respond_by_phrase(
        ("N/A", {"vendor": "N/A", "has_deposit": False}), ("Acme", {"vendor": "Acme", "has_deposit": True})
    )
    text = GAP.join(["Notes: N/A", "Acme holds the deposit."][::step])
    extractor = Extractor(Lease, llm, chunk_size=600)
    result = extractor.invoke(text)
    assert result.data == Lease(vendor="Acme", has_deposit=True) and not result.warnings
    assert result.usage.requests == len(extractor.build_initial_requests(text))


@pytest.mark.parametrize("placeholder", ["N/A", "TBD", "nil", "not known"])
def test_a_placeholder_is_no_identity(server, llm, placeholder):
    server.script(fills({"items": [{"email": placeholder, "rent": rent} for rent in (700, 800, 900)]}))
    result = extract("One pays 700. One pays 800. One pays 900.", list[Tenant], model=llm)
    assert [tenant.rent for tenant in result.data] == [700, 800, 900]


@pytest.mark.parametrize(("quantity", "record_count"), [("Two", 2), ("2", 2), ("Some", 1)])
def test_equal_records_are_kept_if_the_text_counts_them(server, llm, quantity, record_count):
    server.script(fills({"items": [{"kind": "adult", "price": 12}] * 2}))
    schema = list[create_model("Ticket", kind=str, price=int)]
    result = extract(f"{quantity} adult tickets at $12 each.", schema, model=llm)
    assert len(result.data) == record_count
    assert list(result.warnings) == ["/0"] * (2 - record_count)


def test_a_second_value_is_set_aside_with_its_lists(server, llm):
    first = {"customer": "Gabriel", "lines": [{"item": "bumper", "count": 3}]}
    second = {"customer": "Bruce", "lines": [{"item": "armor", "count": 99}]}
    server.script(calls(("Estimate", first), ("Estimate", second)))
    schema = create_model("Estimate", customer=str, lines=list[Line])
    result = extract("Gabriel: 3 bumper. Bruce: 99 armor.", schema, model=llm)
    assert result.json_data == first and [problem.value for problem in result.problems] == [second]


@pytest.mark.parametrize(
    ("mention_count", "select_names", "expected_count", "warning_count"),
    [(2, set, 1, 0), (2, list, 6, 0), (1, list, 3, 2)],
    ids=["distinct", "every mention", "ambiguous"],
)
def test_a_value_that_several_chunks_name(
    server, llm, mention_count, select_names, expected_count, warning_count
):
    server.respond = lambda request: fills({"items": [*select_names(re.findall("737–8", request.text))]})(
        request
    )
    extractor = Extractor(list[str], llm, chunk_size=600)
    text = GAP.join(["It covers the 737–8. " * mention_count] * 3)
    result = extractor.invoke(text)
    assert result.data == ["737–8"] * expected_count and len(result.warnings) == warning_count
    assert list(extractor.iter_records(text)) == result.data


class Estimate(BaseModel):
    customer: str | None = None
    number: int | None = None
    lines: list[Line]


def build_estimate(heading, first_index):
    return f"{heading}\n" + "".join(f"{n} of part{n}\n" for n in range(first_index, first_index + 30))


def read_estimates(request):
    estimates = [{"lines": []}]
    for line in request.text.splitlines():
        if match := re.fullmatch(r"(\d+) of (\w+)", line):
            estimates[-1]["lines"].append({"item": match[2], "count": int(match[1])})
        elif match := re.fullmatch(r"For (\w+)(?:, (?:now )?no. (\d+))?", line):
            estimates.append({"customer": match[1], "number": match[2], "lines": []})
    return calls(*(("Estimate", estimate) for estimate in estimates))


@pytest.mark.parametrize("chunk_size", [150, 400, 700])
def test_the_items_of_a_second_record_in_other_chunks_are_set_aside(server, llm, chunk_size):
    server.respond = read_estimates
    text = build_estimate("For Gabriel, no. 701", 10) + build_estimate("For Bruce, no. 702", 40)
    extractor = Extractor(Estimate, llm, chunk_size=chunk_size)
    result = extractor.invoke(text)
    assert result.data.customer == "Gabriel" and result.complete
    assert [line.count for line in result.data.lines] == list(range(10, 40))
    discarded_text = str([problem.value for problem in result.problems if problem.kind == "conflict"])
    assert all(f"part{n}" in discarded_text for n in range(40, 70))
    assert list(extractor.iter_records(text))[-30:] == result.data.lines
    assert "part4" not in str(list(extractor.iter_records(text)))


@pytest.mark.parametrize(
    ("headings", "expected_pointers"),
    [
        (("For Gabriel", "For Bruce"), ["/lines"]),
        (("For Gabriel", "For Gabriel"), []),
        (("For Gabriel, no. 701", "For Gabriel, no. 702"), ["/lines"]),
        (("For Gabriel, no. 701", "For Gabriel, now no. 702"), []),
    ],
    ids=["other name", "same name", "other number", "amended number"],
)
def test_items_after_one_other_name_have_a_warning(server, llm, headings, expected_pointers):
    def respond(request):
        if request.text.count("For ") > 1:
            return fills({"customer": "Gabriel", "number": 702})(request)
        return read_estimates(request)

    server.respond = respond
    text = build_estimate(headings[0], 10) + build_estimate(headings[1], 40)
    result = extract(text, Estimate, model=llm, chunk_size=150)
    assert len(result.data.lines) == 60 and list(result.warnings) == expected_pointers


@pytest.mark.parametrize("chunk_size", [300, 600, 1000])
def test_the_pages_of_a_statement_with_running_totals_are_one_record(server, llm, chunk_size):
    def respond(request):
        lines = [{"item": item, "count": int(n)} for n, item in re.findall(r"(\d+) of (\w+)", request.text)]
        opening = re.findall(r"Brought forward (\S+)", request.text) or [None]
        closing = re.findall(r"Carried forward (\S+)", request.text) or [None]
        return fills({"opening": opening[0], "closing": closing[-1], "lines": lines})(request)

    server.respond = respond
    balance = (float | None, None)
    schema = create_model("Statement", opening=balance, closing=balance, lines=list[Line])
    text = "".join(
        build_estimate(f"Brought forward {page}00.50", 30 * page) + f"Carried forward {page + 1}00.50\n\f"
        for page in range(5, 9)
    )
    result = extract(text, schema, model=llm, chunk_size=chunk_size)
    assert (result.data.opening, result.data.closing, len(result.data.lines)) == (500.5, 900.5, 120)
    assert result.warnings == {}


def test_values_that_a_chunk_takes_from_its_items_start_no_second_record(server, llm):
    def respond(request):
        lines = [{"item": item, "count": int(n)} for n, item in re.findall(r"(\d+) of (\w+)", request.text)]
        heading = ("Gabriel", 701) if "Gabriel" in request.text else lines[-1].values()
        return fills(dict(zip(("customer", "number"), heading, strict=True), lines=lines))(request)

    server.respond = respond
    result = extract(build_estimate("For Gabriel, no. 701", 10), Estimate, model=llm, chunk_size=150)
    assert len(result.data.lines) == 30 and list(result.warnings) == ["/customer", "/number"]
