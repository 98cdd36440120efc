import json
from typing import Annotated

import pytest
from pydantic import BaseModel, PositiveInt, model_validator

from langchain_fnextract import (
    Extractor,
    IncompleteExtractionError,
    ModelError,
    TruncatedError,
    Verbatim,
    extract,
)
from tests.extraction.shapes import People, Person, census, people, rows_of
from tests.server import Answer, calls, error, fills, says

TEXT = "Petra is 31 and lives in Oban. Ivo is 44 and lives in Vigo. Ana lives in Bari."
PETRA, IVO, ANA = ("Petra", 31, "Oban"), ("Ivo", 44, "Vigo"), ("Ana", None, "Bari")
INVALID_IVO = ("Ivo", "middle-aged", "Vigo")


def extract_partial_result(*args, **options):
    with pytest.raises(IncompleteExtractionError) as raised:
        extract(*args, **options)
    return raised.value.partial


def test_only_the_invalid_record_is_requested_again(server, llm):
    text, rows = census(50)
    server.script(
        fills(people(*rows[:20], (rows[20][0], "old", rows[20][2]), *rows[21:])), fills(people(rows[20]))
    )
    result = extract(text, People, model=llm)
    assert rows_of(result) == rows and result.usage.requests == 2
    *_, human, call, feedback = server.requests[1]["messages"]
    assert human == {"role": "user", "content": text}
    assert json.loads(call["tool_calls"][0]["function"]["arguments"]) == people(("Name0020", "old", "Bari"))
    assert feedback["role"] == "tool" and "/people/0/age" in feedback["content"]


@pytest.mark.parametrize("correction", [[IVO], [PETRA, IVO, ANA], [ANA, IVO], [("Petra", 31, None), IVO]])
def test_repeated_valid_records_are_not_duplicated(server, llm, correction):
    server.script(fills(people(PETRA, INVALID_IVO, ANA)), fills(people(*correction)))
    assert rows_of(extract(TEXT, People, model=llm)) == [PETRA, IVO, ANA]


@pytest.mark.parametrize("correction", [[INVALID_IVO], [], [PETRA]])
def test_an_uncorrected_record_is_rejected_and_the_others_are_kept(server, llm, correction):
    server.script(fills(people(PETRA, INVALID_IVO, ANA)))
    server.respond = fills(people(*correction))
    result = extract_partial_result(TEXT, People, model=llm)
    assert rows_of(result) == [PETRA, ANA] and result.evidence["/people/1/name"].text == "Ana"
    (problem,) = result.problems
    assert (problem.kind, problem.value) == ("rejected_record", people(INVALID_IVO)["people"][0])
    assert TEXT[problem.start : problem.end] == "Ivo is 44 and lives in Vigo"
    assert len(server.requests) == 3


def test_a_correction_may_equal_a_valid_record_with_other_spans(server, llm):
    text = "Ivo is 44 and lives in Vigo. Ivo is 44 and lives in Vigo."
    server.script(fills(people(IVO, INVALID_IVO)), fills(people(IVO)))
    assert rows_of(extract(text, People, model=llm)) == [IVO, IVO]


def test_a_verbatim_value_must_be_in_the_text(server, llm):
    server.script(fills(people(("Pétra K.", 31, "Oban"))), fills(people(PETRA)))
    assert rows_of(extract(TEXT, People, model=llm)) == [PETRA]
    assert "not in the text" in server.requests[1]["messages"][-1]["content"]


def test_a_record_copied_from_an_example_fails_and_may_be_withdrawn(server, llm):
    schema = {"type": "array", "items": {"properties": {"boat": {"type": "string"}}}}
    examples = [("The Osprey sailed.", [{"boat": "Osprey"}])]
    copied_reply = fills({"items": [{"boat": "Osprey"}]})
    server.script(copied_reply, fills({"items": []}))
    assert extract("It rained.", schema, model=llm, examples=examples).data == []
    server.respond = copied_reply
    result = extract_partial_result("It rained.", schema, model=llm, examples=examples)
    assert result.data == [] and "from an example" in result.problems[0].message


def test_a_single_field_is_repaired_alone(server, llm):
    server.script(fills({"name": "Petra", "age": "young", "town": "Oban"}), fills({"age": 31}))
    assert extract(TEXT, Person, model=llm).data == Person(name="Petra", age=31, town="Oban")


def test_a_missing_required_field_is_reported(server, llm):
    server.respond = fills({"age": 31})
    result = extract_partial_result(TEXT, Person, model=llm)
    assert result.data.age == 31 and [problem.kind for problem in result.problems] == ["invalid"]
    assert "/name" in result.problems[0].message


def test_an_undeclared_key_is_rejected_or_repaired(server, llm):
    class Optional(BaseModel):
        people: list[Person] = []

    undeclared_reply = fills({"humans": people(PETRA)["people"], "count": 1})
    server.respond = undeclared_reply
    assert [problem.kind for problem in extract_partial_result(TEXT, Optional, model=llm).problems] == [
        "rejected_record"
    ] * 2
    server.script(undeclared_reply, fills(people(PETRA)))
    assert rows_of(extract(TEXT, Optional, model=llm)) == [PETRA]


def test_records_move_from_an_undeclared_key_to_a_required_list(server, llm):
    server.script(fills({"humans": people(PETRA)["people"], "count": 1}), fills(people(PETRA)))
    assert rows_of(extract(TEXT, People, model=llm)) == [PETRA]


def test_a_correction_beside_an_undeclared_key_is_applied_once(server, llm):
    server.script(fills({**people(PETRA, INVALID_IVO), "count": 2}), fills(people(("Ivo", 44))))
    assert rows_of(extract(TEXT, People, model=llm)) == [PETRA, IVO]


@pytest.mark.parametrize(
    ("first_reply", "dropped_values"),
    [
        (fills({"name": "Petra", "years": 31}), [31]),
        (calls(("Person", {"name": "Petra"}), ("Person", "42")), []),
    ],
    ids=["undeclared key", "malformed call"],
)
def test_a_second_reply_that_contradicts_the_first_is_a_conflict(server, llm, first_reply, dropped_values):
    server.script(first_reply, fills({"name": "Ivo", "age": 44}))
    result = extract(TEXT, Person, model=llm)
    problem, *dropped = result.problems
    assert [other.value for other in dropped] == dropped_values
    assert (result.data.name, problem.kind, problem.value) == (
        "Petra",
        "conflict",
        {"name": "Ivo", "age": 44},
    )


def test_a_root_validator_error_requests_the_complete_value(server, llm):
    class Range(BaseModel):
        low: int
        high: int

        @model_validator(mode="after")
        def validate_order(self):
            assert self.low < self.high, "low must be below high"
            return self

    server.script(fills({"low": 44, "high": 31}), fills({"low": 31, "high": 44}))
    assert extract(TEXT, Range, model=llm).data == Range(low=31, high=44)
    assert "low must be below high" in server.requests[1]["messages"][-1]["content"]


def test_parallel_lists_stay_paired(server, llm):
    def save_people(names: list[str], ages: list[int]): ...

    server.respond = fills({"names": ["Petra", "Ana", "Ivo"], "ages": [31, "unknown", 44]})
    assert extract_partial_result(TEXT, save_people, model=llm).data == {
        "names": ["Petra", "Ivo"],
        "ages": [31, 44],
    }
    server.script(fills({"names": ["Petra", "Ivo"], "ages": [31, 31]}))
    assert extract("Petra and Ivo are 31.", save_people, model=llm).data["ages"] == [31, 31]


def test_a_prose_reply_is_retried_and_then_reported(server, llm):
    server.script(says("I am sorry."), fills(people(PETRA)))
    assert rows_of(extract(TEXT, People, model=llm)) == [PETRA]
    server.respond = says("I am sorry.")
    (problem,) = extract_partial_result(TEXT, People, model=llm).problems
    assert (problem.kind, problem.start, problem.end) == ("failed_chunk", 0, len(TEXT))
    assert "No call to People came back" in problem.message


def test_a_malformed_call_beside_a_valid_one_is_requested_again(server, llm):
    server.script(calls(("People", people(PETRA)), ("People", "42")), fills(people(PETRA, IVO)))
    assert rows_of(extract(TEXT, People, model=llm)) == [PETRA, IVO]


@pytest.mark.parametrize("reason", ["length", "tool_calls"])
@pytest.mark.parametrize("options", [{}, {"streaming": True}, {"use_responses_api": True}])
def test_a_truncated_reply_is_never_completed(server, reason, options):
    server.respond = calls(("People", '{"people": [{"name": "Pet'), finish_reason=reason)
    result = extract_partial_result("Petra is here.", People, model=server.llm(**options))
    assert result.data.people == [] and isinstance(result.problems[0].error, TruncatedError)


def test_a_truncated_structured_reply_counts_in_usage(server, llm):
    server.respond = says('{"people": [', finish_reason="length")
    result = extract_partial_result("Petra is here.", People, model=llm, method="json_schema")
    assert "cut off" in result.problems[0].message and result.usage.requests == 3


def test_a_refusal_is_not_retried(server, llm):
    server.respond = Answer({"role": "assistant", "content": None, "refusal": "No."})
    assert "refused" in extract_partial_result(TEXT, People, model=llm).problems[0].message
    assert len(server.requests) == 1


def test_valid_records_survive_a_failed_repair_request(server, llm):
    server.script(fills(people(PETRA, INVALID_IVO)))
    server.respond = error(500)
    assert rows_of(extract_partial_result(TEXT, People, model=llm)) == [PETRA]


def test_collect_returns_the_partial_result_of_the_error(server, llm):
    server.respond = fills(people(PETRA, INVALID_IVO))
    result = Extractor(People, llm, on_error="collect").invoke(TEXT)
    assert not result.complete and result == extract_partial_result(TEXT, People, model=llm)


def test_a_model_that_never_answers_is_a_model_error(server, llm):
    server.respond = error(503)
    with pytest.raises(ModelError, match="503"):
        extract(TEXT, People, model=llm)


class Line(BaseModel):
    item: str
    count: PositiveInt
    unit: str | None = None


class Order(BaseModel):
    code: str
    lines: list[Line]


def build_line(item, count, **extra_fields):
    return {"item": item, "count": count, **extra_fields}


def test_a_partial_correction_keeps_the_valid_fields_of_its_record(server, llm):
    def build_reply(*lines):
        return fills({"items": [{"code": "A1", "lines": list(lines)}]})

    server.script(
        build_reply(build_line("pens", 2), build_line("tea", -3, unit="kg")),
        build_reply(build_line("tea", 3)),
    )
    (order,) = extract("A1: 2 pens, 3 kg tea.", list[Order], model=llm).data
    assert order.lines == [Line(item="pens", count=2), Line(item="tea", count=3, unit="kg")]


@pytest.mark.parametrize("correction", [{"names": ["Ivo"], "ages": [44]}, {"ages": [44]}, {"ages": [31, 44]}])
def test_a_partial_correction_keeps_the_other_rows_of_parallel_lists(server, llm, correction):
    def save_people(names: list[str], ages: list[PositiveInt]): ...

    server.script(fills({"names": ["Petra", "Ivo"], "ages": [31, -44]}), fills(correction))
    assert extract(TEXT, save_people, model=llm).data == {"names": ["Petra", "Ivo"], "ages": [31, 44]}


def test_withdrawing_an_ungrounded_item_keeps_an_unrelated_list_of_equal_length(server, llm):
    def save_people(names: list[Annotated[str, Verbatim]], towns: list[str]): ...

    towns = ["Oban", "Vigo"]
    server.script(
        fills({"names": ["Petra", "Zed"], "towns": towns}), fills({"names": ["Petra"], "towns": towns})
    )
    assert extract(TEXT, save_people, model=llm).data == {"names": ["Petra"], "towns": towns}


def test_a_root_correction_keeps_the_lists_that_it_omits(server, llm):
    class Counted(People):
        count: int

        @model_validator(mode="after")
        def validate_count(self):
            assert self.count == len(self.people)
            return self

    server.script(fills({**people(PETRA, IVO), "count": 3}), fills({"count": 2}))
    assert rows_of(extract(TEXT, Counted, model=llm)) == [PETRA, IVO]


def test_a_record_may_be_corrected_into_two(server, llm):
    first = [build_line("pen", 2, unit="box"), build_line("tea and mug", -2, unit="box")]
    server.script(
        fills({"items": first}),
        fills({"items": [build_line(item, 2, unit="box") for item in ("tea", "mug")]}),
    )
    lines = extract("pen 2 box, tea 2 box, mug 2 box", list[Line], model=llm).data
    assert [record.item for record in lines] == ["pen", "tea", "mug"]


def test_a_repeated_valid_record_is_not_a_correction(server, llm):
    server.script(fills({"items": [build_line("tea", 2), build_line("tea", -3)]}))
    server.respond = fills({"items": [build_line("tea", 2)]})
    (problem,) = extract_partial_result("tea: 2, and later 3", list[Line], model=llm).problems
    assert problem.value == build_line("tea", -3)


def test_a_record_with_a_malformed_value_may_not_be_withdrawn(server, llm):
    schema = {"type": "array", "items": {"properties": {"on": {"type": "string", "format": "date"}}}}
    server.script(fills({"items": [{"on": "01/05/26"}]}))
    server.respond = fills({"items": []})
    assert extract_partial_result("Due 1 May 2026.", schema, model=llm).problems[0].value == {
        "on": "01/05/26"
    }


def test_a_withdrawn_single_value_with_evidence_is_a_conflict(server, llm):
    server.script(fills({"name": "Petra", "age": "young"}), fills({}))
    result = extract("Petra is young.", Person, model=llm)
    assert result.data.age is None and [(p.kind, p.value) for p in result.problems] == [("conflict", "young")]


def test_a_missing_required_list_is_reported(server, llm):
    server.respond = fills({"code": "A1"})
    assert "/lines" in extract_partial_result("A1: 2 pens.", Order, model=llm).problems[0].message


def test_a_conflict_does_not_hide_a_missing_required_field(server, llm):
    class Invoice(BaseModel):
        vendor: str
        total: int

    server.script(fills({"vendor": "Acme", "total": "about twelve"}))
    server.respond = fills({})
    result = extract_partial_result("Acme billed about twelve.", Invoice, model=llm)
    assert sorted(problem.kind for problem in result.problems) == ["conflict", "invalid"]
