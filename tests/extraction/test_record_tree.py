"""Warnings follow their nodes through repair, merging and rejection, and no work is done twice."""

from typing import Annotated

import pytest
from pydantic import BaseModel, field_validator, model_validator

from langchain_fnextract import Identity, extract
from langchain_fnextract.records import grounding
from tests.server import fills

TEXT = "Ana is 31 in Oban. Ivo is 44 in Vigo."
ANA = '{"name": "Ana", "age": 31, "town": "Oban"}'
IVO = '{"name": "Ivo", "age": 44, "town": "Vigo"}'
INVALID_ANA = ANA.replace("31", "-31")


class Person(BaseModel):
    name: str
    age: int
    town: str | None = None

    @field_validator("age")
    @classmethod
    def require_positive_age(cls, age):  # unlike a constraint, this is not in the model's grammar
        assert age > 0
        return age


class Account(BaseModel):
    name: Annotated[str, Identity]
    town: str | None = None
    paid: bool | None = None


def format_items(*records):
    return '{"items": [' + ", ".join(records) + "]}"


def mark_doubtful(reply, token, alternative="X"):
    return reply.replace(token, f"«{token}|0.4|{alternative}»", 1)


@pytest.mark.parametrize(
    ("first_records", "second_records", "expected_pointer"),
    [
        ([mark_doubtful(INVALID_ANA, "O"), IVO], [ANA], "/0/town"),
        ([INVALID_ANA, IVO], [mark_doubtful(ANA, "O")], "/0/town"),
        ([INVALID_ANA, IVO], [mark_doubtful(IVO, "V"), ANA], "/1/town"),
        ([INVALID_ANA, mark_doubtful(IVO, "V")], [INVALID_ANA], "/0/town"),
        ([mark_doubtful(INVALID_ANA, "O"), IVO], [INVALID_ANA], ""),
    ],
    ids=["corrected record", "correction", "repeated record", "after a rejected record", "rejected record"],
)
def test_a_warning_survives_a_repair(engine, first_records, second_records, expected_pointer):
    engine.replies = [format_items(*first_records), format_items(*second_records)]
    assert list(extract(TEXT, list[Person], on_error="collect").warnings) == [expected_pointer]


def test_a_warning_on_a_duplicate_passes_to_the_kept_record(engine):
    engine.replies = [format_items(ANA, IVO, mark_doubtful(IVO, "V"))]
    result = extract(TEXT, list[Person])
    assert len(result.data) == 2 and list(result.warnings) == ["/1/town", "/1"]


@pytest.mark.parametrize(("second_town", "expected_pointers"), [("null", ["/0/town"]), ('"Oban"', [])])
def test_a_warning_on_an_absent_value_expires_if_another_chunk_has_it(engine, second_town, expected_pointers):
    reply = format_items('{"name": "Ana", "town": null, "paid": null}')
    engine.replies = [mark_doubtful(reply, "null", '"O'), reply.replace("null", second_town, 1)]
    text = f"Ana called. {'It rained all day. ' * 9}\n\n{'The sun came out. ' * 6}Ana is in Oban."
    result = extract(text, list[Account], chunk_size=220, max_concurrency=1)
    assert list(result.warnings) == expected_pointers


def test_a_warning_on_a_null_item_is_kept(engine):
    def save(weights: list[int | None]): ...

    engine.replies = ['{"weights": [«null|0.4|3», 4]}']
    assert list(extract("It weighs 4.", save).warnings) == ["/weights"]


def test_a_conflict_without_evidence_points_to_its_own_record(server, llm):
    accounts = [{"name": "Ana", "paid": True}, {"name": "Ivo", "paid": True}, {"name": "Ivo", "paid": False}]
    server.script(fills({"items": accounts}))
    result = extract("Ana paid. Ivo paid. Ivo did not.", list[Account], model=llm)
    assert [problem.pointer for problem in result.problems] == list(result.warnings) == ["/1/paid"]


def test_a_valid_reply_with_a_warning_is_aligned_and_validated_once(engine, monkeypatch):
    steps = []
    align_values = grounding.align_values

    def record_alignment(*args, **kwargs):
        steps.append("align")
        return align_values(*args, **kwargs)

    class CountedPerson(Person):
        @model_validator(mode="after")
        def record_validation(self):
            steps.append("validate")
            return self

    monkeypatch.setattr(grounding, "align_values", record_alignment)
    engine.replies = [format_items(mark_doubtful(ANA, "O"))]
    assert list(extract(TEXT, list[CountedPerson]).warnings) == ["/0/town"]
    assert steps == ["align", "validate"]
