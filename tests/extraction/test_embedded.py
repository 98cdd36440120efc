"""The embedded model's prompts, grammars and warnings, with scripted replies."""

import datetime as dt
import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel

from langchain_fnextract import Extractor, Verbatim, extract
from langchain_fnextract.schema import parse_field_list
from tests.extraction.shapes import People, rows_of
from tests.scripted_engine import grammar_accepts

RELEVANT, UNSURE, IRRELEVANT = 5.0, -1.0, -6.0
PERSON = parse_field_list("name, town")
PERSONS = {"type": "array", "items": PERSON}


def test_a_verbatim_value_is_whole_words_of_the_text(engine):
    reply = '{"people": [{"name": "Petra Holm", "age": 31, "town": "Oban"}]}'
    engine.replies = [reply]
    result = extract("Petra\nHolm is 31, from Oban.", People)
    assert (rows_of(result), result.warnings) == ([("Petra Holm", 31, "Oban")], {})
    assert engine.accepts('{"people": []}')
    for original, invalid in [("Petra Holm", "Pet"), ("Petra Holm", "Ivo"), ("31", '"old"'), ("Oban", "")]:
        assert not engine.accepts(reply.replace(original, invalid))


def test_each_type_of_field(engine):
    class Line(BaseModel):
        code: str
        price: float
        paid: bool
        due: dt.date | None
        size: Literal["S", "M"]
        tags: list[str]
        count: int = 1

    line = {"code": "007", "price": 1.5, "paid": True, "due": "2026-03-09", "size": "M", "tags": ["a", "b c"]}
    engine.replies = [json.dumps({"items": [line | {"count": None}]})]
    assert extract("007 costs 1.5.", list[Line]).data == [Line(**line)]


def test_a_union_of_scalars_is_described_by_its_types(engine):
    class Result(BaseModel):
        rank: int | str | None

    engine.replies = ['{"rank": "DNS"}']
    assert extract("Ana: DNS.", Result).data.rank == "DNS"
    assert engine.prompts[0][-1][1].startswith('Format: {"rank": integer|string}\n')


def test_a_recursive_schema_with_quotes_and_other_scripts(engine):
    class Part(BaseModel):
        name: Annotated[str, Verbatim]
        note: str | None = None
        sizes: dict[str, int] | None = None
        parts: list["Part"] = []

    keel = {"name": "용골", "note": 'a "fin"', "sizes": {"m": 3}, "parts": []}
    hull = {"name": 'the "hull"', "note": None, "sizes": None, "parts": [keel]}
    engine.replies = [json.dumps(hull, ensure_ascii=False)]
    assert extract('On the "hull": 용골은 3 m, a "fin".', Part).data == Part(**hull)


def test_a_string_has_no_escapes_unless_the_text_needs_them(engine):
    engine.replies = ['{"name": null, "town": null}']
    extract("你好", PERSON)
    assert engine.accepts('{"name": "王", "town": null}')
    assert not engine.accepts(r'{"name": "\u738b", "town": null}')
    assert not engine.accepts(r'{"name": "\\", "town": null}')


def test_a_required_value_that_the_text_lacks_is_reported_and_not_invented(engine):
    class Pet(BaseModel):
        name: str
        age: int

    engine.replies = ['{"items": [{"name": "Rex", "age": null}]}', RELEVANT] * 2
    result = extract("Rex barks.", list[Pet], on_error="collect")
    assert [(problem.kind, problem.value) for problem in result.problems] == [
        ("rejected_record", {"name": "Rex"})
    ]


@pytest.mark.parametrize(
    ("second_record", "pointer", "reason"),
    [
        ('{"name": "Ivo", "town": "«V|0.5|O»igo"}]', "/1/town", "unsure of this value (probability 0.50)"),
        ('{"name": "Ivo", "town": «null|0.55|"V»}]', "/1/town", "unsure that the text lacks this value"),
        ('{"name": "Ivo", "town": "Vigo"«}]|0.55|},»', "", "unsure that this list is complete"),
    ],
)
def test_a_doubtful_token_gives_a_warning_at_its_value(engine, second_record, pointer, reason):
    engine.replies = ['{"items": [{"name": "Ana", "town": "Oban"}, ' + second_record + "}", RELEVANT]
    result = extract("Ana is from Oban, and Ivo from Vigo.", PERSONS)
    assert list(result.warnings) == [pointer] and reason in result.warnings[pointer]
    assert result.complete and not result.problems


def test_another_spelling_of_the_same_value_is_no_doubt(engine):
    engine.replies = ['{"name": "«An|0.4|A»a«",|0.3|"}» "town": "Oban"}', RELEVANT]
    assert extract("Ana is from Oban.", PERSON).warnings == {}


def test_a_warning_follows_its_record_into_the_merged_list(engine):
    engine.replies = [
        '{"items": [{"name": "Ana", "town": "Oban"}]}',
        RELEVANT,
        '{"items": [{"name": "Ivo", "town": "«V|0.5|O»igo"}]}',
        RELEVANT,
    ]
    text = f"Ana is from Oban. {'It rained all day. ' * 9}\n\n{'The sun came out. ' * 6}Ivo is from Vigo."
    result = extract(text, PERSONS, chunk_size=220, max_concurrency=1)
    assert list(result.warnings) == ["/1/town"]


@pytest.mark.parametrize(
    ("schema", "reply"),
    [
        (PERSON, '{"name": "Danube", "town": null}'),
        (PERSONS, '{"items": [{"name": "Danube", "town": null}]}'),
    ],
)
def test_an_unrelated_text_gives_no_record(engine, schema, reply):
    engine.replies = [reply, IRRELEVANT]
    result = extract("The Danube is long.", schema)
    assert (result.records(), result.warnings, result.complete, result.usage.requests) == ([], {}, True, 2)


def test_a_record_withdrawn_on_an_unsure_answer_is_a_conflict(engine):
    engine.replies = ['{"name": "«Dan|0.5|The»ube", "town": null}', UNSURE]
    result = extract("The Danube is long.", PERSON)
    [problem] = result.problems
    assert (result.records(), problem.kind, problem.value["name"]) == ([], "conflict", "Danube")
    assert result.warnings == {"": problem.message}


def test_a_confident_record_stands_on_an_unsure_answer(engine):
    engine.replies = ['{"name": "Ana", "town": null}', UNSURE]
    result = extract("Ana waved.", PERSON)
    assert (result.data["name"], result.warnings) == ("Ana", {})


def test_a_warning_on_a_repeated_boolean_stays_with_its_record(engine):
    engine.replies = [
        '{"items": [{"name": "Ana", "paid": true}, {"name": "Ivo", "paid": «true|0.51|false»}]}'
    ]
    schema = {"type": "array", "items": parse_field_list("name, paid: bool")}
    assert list(extract("Ana paid. Ivo may have.", schema).warnings) == ["/1/paid"]


@pytest.mark.parametrize(
    ("reply", "pointers"),
    [
        ('{"town": "Oban", "size": «12|0.55|120»}', ["/size"]),
        ('{"town": "Gda«ń|0.3|\\u»sk", "size": 12}', []),
    ],
    ids=["a longer number", "an escape"],
)
def test_which_alternative_tokens_are_another_value(engine, reply, pointers):
    engine.replies = [reply]
    assert list(extract("Oban, Gdańsk: 12, 120.", parse_field_list("town, size: int")).warnings) == pointers


@pytest.mark.parametrize(("answer", "pointers"), [(RELEVANT, [""]), (IRRELEVANT, [])])
def test_a_doubtful_empty_list_has_a_warning_if_the_text_is_relevant(engine, answer, pointers):
    engine.replies = ['{"items": «[]|0.4|[{»}', answer]
    assert list(extract("Ana is from Oban.", PERSONS).warnings) == pointers


def test_the_relevance_question_names_the_filled_fields_of_a_wide_schema(engine):
    values = {f"field_{index}": None for index in range(20)} | {"iban": "DE44"}
    engine.replies = [json.dumps(values)]
    extract("Pay to DE44.", parse_field_list(", ".join(values)))
    assert "iban" in engine.prompts[-1][-1][1].partition("Does the text")[2]


def test_nullable_items_defaulted_records_and_repeated_field_names(engine):
    class Part(BaseModel):
        code: str

    class Box(BaseModel, extra="allow"):
        items: list[Part]
        weights: list[int | None]
        lid: Part = Part(code="none")

    engine.replies = ['{"items": [{"items": [{"code": "A1"}], "weights": [null, 4], "lid": {"code": null}}]}']
    assert extract("A1 weighs 4.", list[Box]).data == [Box(items=[Part(code="A1")], weights=[None, 4])]
    assert '"items": [{"code": string}, ...]' in engine.prompts[0][-1][1]


BOOKING = parse_field_list("guests, place, when, dish, note")
BOOKINGS = [(f"At Inn{n} for {n}.", {"guests": str(n), "place": f"Inn{n}"}) for n in range(1, 60)]


def test_sparse_examples_omit_absent_fields_and_share_one_prefix(engine):
    engine.replies = ['{"place": "Inn7", "guests": "2"}', "{}"]
    extractor = Extractor(BOOKING, examples=BOOKINGS)
    assert (
        extractor.invoke("At Inn7 for 2.").records()[0][1].items() >= {"place": "Inn7", "guests": "2"}.items()
    )
    assert not engine.accepts('{"place": "Inn7", "place": "2"}') and not engine.accepts('{"place": "Oban"}')
    assert extractor.invoke("Hello.").records() == []
    first, second = engine.prompts
    assert first[:-1] == second[:-1] and len(first) < 2 * len(BOOKINGS)
    assert ("assistant", '{"place": "Inn1", "guests": "1"}') in first


def test_with_examples_flat_records_are_rows_and_warnings_name_their_fields(engine):
    examples = [(f"Name{n} is from Town{n}.", [{"name": f"Name{n}", "town": f"Town{n}"}]) for n in range(4)]
    engine.replies = ['{"items": [["Ana", "Oban"], ["Ivo", "«V|0.5|O»igo"]]}']
    result = extract("Ana is from Oban, and Ivo from Vigo.", PERSONS, examples=examples)
    assert result.data == [{"name": "Ana", "town": "Oban"}, {"name": "Ivo", "town": "Vigo"}]
    assert list(result.warnings) == ["/1/town"]
    assert ("assistant", '{"items": [["Name0", "Town0"]]}') in engine.prompts[0]


def test_a_long_example_is_cut_to_the_lines_around_its_values(engine):
    lines = [f"line number {n}" for n in range(100)]
    engine.replies = ['{"people": []}']
    extract(
        "Rain.",
        People,
        examples=[("\n".join([*lines[:50], "Ivo", *lines[50:]]), {"people": [{"name": "Ivo"}]})],
    )
    expected = "Text: line number 48\nline number 49\nIvo\nline number 50\nline number 51"
    assert engine.prompts[0][-3][1].endswith(expected)


def test_a_later_chunk_gets_a_short_context_that_it_may_quote(engine):
    class Sale(BaseModel):
        region: Annotated[str, Verbatim]
        amount: int

    rows = "".join(f"Part{index},{index + 10}\n" for index in range(20))
    text = f"## North\n{'A line of the caption' * 3}.\n" + "Another one\n\n- and more, " * 40
    text += f"\n(in thousands)\nItem,Amount\n{rows}"
    extractor = Extractor(list[Sale], chunk_size=150)
    first, *_, last = extractor.build_initial_requests(text)
    assert last.prompt[:-3] == first.prompt[:-1]
    context = last.prompt[-3].text
    assert (
        all(part in context for part in ("## North", "(in thousands)", "Item,Amount")) and len(context) < 350
    )
    assert grammar_accepts(last.options["grammar"], '{"items": [{"region": "North", "amount": 29000}]}')


@pytest.mark.parametrize(
    ("instructions", "answers", "omitted_rows"),
    [
        ("Only Oban.", [RELEVANT, RELEVANT], []),
        ("Only Oban.", [RELEVANT, IRRELEVANT], ["| Eva | Bari |"]),
        (None, [], ["| Ivo | Vigo |", "| Eva | Bari |"]),
    ],
)
def test_a_declined_row_is_an_omission_unless_the_model_says_it_is_excluded(
    engine, instructions, answers, omitted_rows
):
    text = "| Name | Town |\n|---|---|\n| Ivo | Vigo |\n| Ana | Oban |\n| Eva | Bari |\n| Uma | Oban |\n"
    items = [{"name": name, "town": "Oban"} for name in ("Ana", "Uma")]
    engine.replies = [json.dumps({"items": items}), '{"items": []}', *answers]
    result = extract(text, PERSONS, instructions=instructions)
    assert [text[problem.start : problem.end] for problem in result.problems] == omitted_rows
    assert result.usage.requests == 2 + len(answers)
    assert not answers or "Only Oban.\\nRow: | Name | Town |\\n| Eva | Bari |" in str(engine.prompts[-1])
