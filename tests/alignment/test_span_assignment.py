"""Assignment of one mention to evidence value."""

import random
from datetime import date
from decimal import Decimal
from itertools import product

import pytest

from langchain_fnextract import FnExtractError, locate
from langchain_fnextract.alignment import align_values


def align_to_lines(text, records):
    """Return the line index of evidence value of evidence record."""
    spans = align_values(text, records)
    return [
        [text.count("\n", 0, span.start) if (span := spans[index, key]) else None for key in record]
        for index, record in enumerate(records)
    ]


def align_to_starts(text, tree):
    return [span and span.start for span in align_values(text, tree).values()]


def test_only_searchable_values_get_an_entry():
    tree = {
        "a": "Ann",
        "b": True,
        "c": None,
        "d": " ",
        "e": [Decimal("2.5"), {"f": date(2026, 3, 9)}],
        "g": "Bo",
    }
    assert align_values("Ann, 2.50, 9 March 2026", tree) == {
        ("a",): (0, 3, True),
        ("e", 0): (5, 9, False),
        ("e", 1, "f"): (11, 23, False),
        ("g",): None,
    }


def test_same_row_is_preferred_to_exact_spelling_elsewhere():
    text = "Ann | Paris | 3\nBo | PARIS | three\nCy | Paris | 3"
    assert align_to_lines(text, [{"name": "Bo", "city": "Paris", "cats": 3}]) == [[1, 1, 1]]


def test_claimed_mention_in_same_sentence_is_preferred_to_next_sentence():
    text = "Ann and Bo live in Paris. Paris is big."
    assert align_to_starts(text, [{"n": "Ann", "c": "Paris"}, {"n": "Bo", "c": "Paris"}]) == [0, 19, 8, 19]


@pytest.mark.parametrize(
    "text", ["Ann is 30 and Bo is 30.", "30-year-old Ann and 30-year-old Bo", "Ann (30), Bo (30)"]
)
def test_value_is_aligned_within_its_clause(text):
    assert align_to_starts(text, [{"n": "Bo", "a": 30}])[1] == text.rindex("30")
    assert align_to_starts(text, [{"n": "Ann", "a": 30}])[1] == text.index("30")


def test_repeated_anchor_is_resolved_by_clause():
    text = "Ann has 3 cats, Bo has 2 dogs, Ann has 2 cats, Bo has 3 dogs"
    records = [("Ann", 2, "cats"), ("Bo", 3, "dogs"), ("Bo", 2, "dogs"), ("Ann", 3, "cats")]
    starts = align_to_starts(text, [dict(zip("abc", record, strict=True)) for record in records])
    assert starts == [31, 39, 41, 47, 54, 56, 16, 23, 25, 0, 8, 10]


def test_duplicate_records_get_successive_spans_and_then_share():
    tea = {"item": "tea", "count": 1}
    assert align_to_lines("TEA 1\nmilk 1\ntea 1", [tea] * 3) == [[0, 0], [2, 2], [0, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "tea | 1\ntea | 2\nmilk | 1",
        "We sold tea, 1 box. The tea was good.",
        "tea 1\n" + "Nothing else happened.\n" * 9 + "More tea?\n" + "No.\n" * 9 + "Page 1",
    ],
)
def test_unrelated_mentions_are_not_a_second_occurrence(text):
    first, second = align_to_lines(text, [{"item": "tea", "count": 1}] * 2)
    assert first == second == [0, 0]
    assert len(set(align_to_starts(text, [{"item": "tea", "count": 1}] * 2))) == 2


def test_duplicate_records_share_one_heading():
    record = {"city": "Paris", "item": "tea", "count": 1}
    assert align_to_lines("Paris\ntea 1\ntea 1", [record] * 2) == [[0, 1, 1], [0, 2, 2]]


def test_value_repeated_in_a_record_gets_distinct_spans():
    assert align_to_starts("tea | 1 | 5.00 | 5.00", [{"item": "tea", "n": 1, "price": 5.0, "sum": 5.0}]) == [
        0,
        6,
        10,
        17,
    ]


def test_child_records_are_aligned_in_parent_range():
    text = "Order A7\ntea 2\nmilk 1\nOrder B9\ntea 2\nmilk 1"
    items = [{"item": "tea", "n": 2}, {"item": "milk", "n": 1}]
    spans = align_values(text, [{"id": "B9", "items": items}, {"id": "A7", "items": items}])
    assert all((span.start > text.index("Order B9")) == (path[0] == 0) for path, span in spans.items())


def test_root_field_prefers_labeled_mention():
    text = "ACME\nclay 9.00\nSubtotal 9.00\nTotal (RM):\n9.00\nCash 9.00"
    assert align_values(text, {"shop": "ACME", "total": 9.0})["total",].start == text.index("9.00\nCash")


def test_root_field_does_not_claim_record_mentions():
    text = "ACME\nclay 9.00\n\nTo pay 9.00"
    spans = align_values(text, {"shop": "ACME", "sum": 9.0, "items": [{"item": "clay", "price": 9.0}]})
    assert (spans["items", 0, "price"].start, spans["sum",].start) == (10, 23)


def test_value_prefers_mention_outside_longer_value():
    york, new_york = locate("From New York to York, and New York again", ["York", "New York"])
    assert (york.start, new_york.text) == (17, "New York")
    assert [evidence.start for evidence in locate("In New York", ["York", "New York"])] == [7, 3]


def test_locate_prefers_sentence_of_previous_value():
    assert locate("Pump A: 5 bar. Pump B: 5 bar.", ["Pump B", "5 bar"])[1].start == 23


@pytest.mark.parametrize(
    ("text", "values"), [("Ann", "Ann"), (b"Ann", ["Ann"]), (None, []), ("5", 5), ("Ann", None)]
)
def test_locate_rejects_invalid_argument_types(text, values):
    with pytest.raises(TypeError, match="locate") as raised:
        locate(text, values)
    assert isinstance(raised.value, FnExtractError)


def test_locate_returns_none_for_signaling_nan():
    assert locate("sNaN", [Decimal("sNaN")]) == [None]


@pytest.mark.parametrize("clause", ["Gen. Lind left Oslo on Mar. 9", "Dr. Lind left Oslo, i.e. in May"])
def test_abbreviation_does_not_end_a_sentence(clause):
    text = f"We had 4 ships. {clause} with 4 ships."
    assert align_to_starts(text, [{"city": "Oslo", "ships": 4}])[1] == text.rindex("4")


@pytest.mark.parametrize("terminator", [" m.", "…", "।", "؟", ".»"])
def test_terminator_ends_a_sentence(terminator):
    text = f"Ann has 4{terminator} Bo, the baker, has 4{terminator}"
    assert align_to_starts(text, [{"name": "Bo", "count": 4}])[1] == text.rindex("4")


ROW_TEMPLATES = {
    "pipes": "| {city} | {day} | {count} |\n",
    "csv": "{city},{day},{count}\n",
    "spaces": "{day} {city} {count}\n",
    "sentences": "On {day} we sent {count} crates to {city}. ",
    "clauses": "{city}, {day}, {count}; ",
    "blocks": "City: {city}\nDay: {day}\nCount: {count}\n\n",
    "lines": "City: {city}\nDay: {day}\nCount: {count}\n",
    "lines in another order": "Count: {count}\nCity: {city}\nDay: {day}\n",
}


def generate_records(rng, size):
    cities = ["Porto", "Leeds", "San Jose", "Jose", "Graz"]
    return [
        {"city": rng.choice(cities), "day": f"2026-03-0{rng.randint(1, 4)}", "count": rng.randint(1, 5)}
        for _ in range(size)
    ]


def get_row_indexes(spans, row_texts, count):
    """Return, for evidence record, the indexes of the rows that contain its spans."""
    row_by_offset = [index for index, row_text in enumerate(row_texts) for _ in row_text]
    return [
        {row_by_offset[spans[index, key].start] for key in ("city", "day", "count")} for index in range(count)
    ]


# For a subset of the records, with no blank line between blocks and another field order,
# a block is indistinguishable from the end of one block and the start of the next.
UNAMBIGUOUS_CASES = sorted(
    set(product(ROW_TEMPLATES, ["same", "shuffled", "some"])) - {("lines in another order", "some")}
)


@pytest.mark.parametrize(("layout", "order"), UNAMBIGUOUS_CASES)
@pytest.mark.parametrize("size", [4, 15, 60, 400])
def test_every_value_is_aligned_in_its_row(layout, order, size):
    for seed in range(400 // size // 4 + 1):
        rng = random.Random(seed)
        records = generate_records(rng, size)
        row_texts = [ROW_TEMPLATES[layout].format(**record) for record in records]
        input_records = {"same": records, "shuffled": rng.sample(records, size), "some": records[::3]}[order]
        rows = get_row_indexes(align_values("".join(row_texts), input_records), row_texts, len(input_records))
        assert all(len(row) == 1 for row in rows), seed
        assert [records[min(row)] for row in rows] == input_records
        assert len(set(map(min, rows))) == len(input_records)
        if order == "same":
            assert rows == [{index} for index in range(size)]


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("unique", [False, True])
def test_rows_share_the_heading_above_them(shuffled, unique):
    for seed in range(20):
        rng = random.Random(seed)
        text, records, expected = [], [], []
        for _ in range(6):
            heading = len(text)
            text.append(city := rng.choice(["Porto", "Leeds", "Graz"]))
            for _ in range(rng.randint(3, 15)):
                item = f"Part P{len(text)}" if unique else rng.choice(["tea", "rye", "oats"])
                records.append({"item": item, "count": rng.randint(1, 3), "city": city})
                expected.append([len(text), len(text), heading])
                text.append("{item} | {count}".format(**records[-1]))
        input_records = rng.sample(records, len(records)) if shuffled else records
        assert sorted(align_to_lines("\n".join(text), input_records)) == expected, seed
