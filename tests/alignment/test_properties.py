"""Invariants of alignment, tested on seeded random inputs."""

import random
import re
import unicodedata
from datetime import date
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_fnextract import locate
from langchain_fnextract.alignment import align_values, find_mentions, string_search
from langchain_fnextract.alignment.span_assignment import SpanAssigner
from langchain_fnextract.text import numbers

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def build_string_strategy(tokens, size=12):
    return st.lists(st.sampled_from(tokens), max_size=size).map("".join)


WORDS = ["Ann", "Müller", "Straße", "office", "São", "Việt", "Οδός", "Москва", "north", "Élan"]
EDGE_CASE_TOKENS = [
    *" \n\t\r\f-–−,.'’\"|/:%$€()_&@#\0\u00ad\u0301\u200d\u00a0\ud800",
    *"0159½²１万十年月ﬃßİ가ำ🎉",
    "Ann",
    "ann",
]
EDGE_CASE_TOKENS += [
    "March",
    "pm",
    "one",
    "and",
    "hundred",
    "half a",
    "minus ",
    "million",
    "e",
    "k",
    "2026",
    "000",
]
NUMERIC_TOKENS = [
    *"  \n.,-–|($€%)/:",
    "1",
    "25",
    "000",
    "3.50",
    "a",
    "No.",
    "RM",
    "kr",
    "Rs.",
    "minus",
    "million",
    "euros",
]
NUMERIC_TOKENS += ["percent", "USD", "is ", " of", "m", "\u00a0", "e"]


@seeded
@given(
    build_string_strategy(EDGE_CASE_TOKENS, 25),
    st.lists(
        build_string_strategy(EDGE_CASE_TOKENS, 3)
        | st.integers(-20, 20)
        | st.floats()
        | st.dates()
        | st.times()
    ),
)
def test_spans_are_within_text_for_any_input(text, values):
    for value, evidence in zip(values, locate(text, values), strict=True):
        spans = find_mentions(text, value)
        assert (evidence is None) == (not spans)
        if evidence:
            assert (evidence.start, evidence.end, evidence.exact) in spans
            assert 0 <= evidence.start < evidence.end <= len(text)


@seeded
@given(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=4),
    st.sampled_from([str.upper, str.lower, str.title, lambda text: text.replace("ffi", "ﬃ")]),
    st.sampled_from(["NFC", "NFD"]),
    st.sampled_from([" ", "  ", "\n", "\r\n", "\u00a0", "\t", " | "]),
    st.sampled_from(["", "🎉 ", "ßﬃİ: ", "東京", "("]),
)
def test_phrase_matches_in_any_case_normal_form_and_spacing(words, case, form, space, prefix):
    quote = unicodedata.normalize(form, case(space.join(words)))
    (evidence,) = locate(f"{prefix}{quote}. Done", [" ".join(words)])
    assert (evidence.start, evidence.text) == (len(prefix), quote)


@seeded
@given(st.lists(st.sampled_from([*WORDS, "4800", "12.5"]), min_size=2, max_size=5, unique=True), st.data())
def test_changed_or_deleted_character_does_not_match(words, data):
    text = " ".join(words)
    index = data.draw(st.sampled_from([index for index, char in enumerate(text) if char.isalnum()]))
    assert (
        find_mentions(text, text[:index] + data.draw(st.sampled_from(["q", "7", ""])) + text[index + 1 :])
        == []
    )


@seeded
@given(
    st.integers(-(10**11), 10**11),
    st.sampled_from([",.", ".,", "\u202f,", "'."]),
    st.sampled_from(["", "$", "EUR "]),
)
def test_amount_matches_and_its_digit_groups_do_not(cents, separators, currency):
    amount = Decimal(cents).scaleb(-2)
    formatted = f"{amount:,.2f}".translate(str.maketrans(",.", separators))
    text = f"Paid {currency}{formatted} today."
    assert [text[span.start : span.end] for span in find_mentions(text, float(amount))] == [formatted]
    for other_value in {
        -amount,
        amount * 100,
        amount + Decimal("0.01"),
        *map(int, re.findall(r"\d+", formatted)),
    } - {amount}:
        assert find_mentions(text, other_value) == []


@seeded
@given(
    st.dates(date(1950, 1, 1), date(2049, 12, 30)),
    st.sampled_from(
        [
            "{0:%d %B %Y}",
            "{0:%b} {0.day}, {0:%Y}",
            "{0:%d.%m.%Y}",
            "{0:%m/%d/%y}",
            "{0.year}年{0.month}月{0.day}日",
        ]
    ),
)
def test_date_matches_and_next_day_does_not(day, template):
    formatted = template.format(day)
    assert find_mentions(f"On {formatted}, then", day) == [(3, 3 + len(formatted), False)]
    assert find_mentions(f"On {formatted}, then", date.fromordinal(day.toordinal() + 1)) == []


def test_number_fast_path_equals_general_path(monkeypatch):
    rng = random.Random(0)
    texts = ["".join(rng.choices(NUMERIC_TOKENS, k=7)) for _ in range(10000)]
    fast_results = [set(numbers.find_numbers(text)) for text in texts]
    monkeypatch.setattr(numbers, "_DIGIT_RUN", re.compile(r"[0-9]+(?:[.,'’][0-9]+)*"))
    for text, expected in zip(texts, fast_results, strict=True):
        assert set(numbers.find_numbers(text)) == expected, text


def test_string_fast_paths_equal_general_path(monkeypatch):
    rng = random.Random(0)
    texts = ["".join(rng.choices([*EDGE_CASE_TOKENS, *["Ann", "ann", " "] * 9], k=6)) for _ in range(5000)]
    values = ["Ann", "ann", "Ann ann"]
    fast_results = [string_search.find_strings(text, values) for text in texts]
    monkeypatch.setattr(string_search, "_LETTERS", frozenset())
    monkeypatch.setattr(string_search, "_AUTOMATON_MIN_NEEDLE_COUNT", 0)
    monkeypatch.setattr(string_search, "_AUTOMATON_MIN_TEXT_LENGTH", 0)
    for text, expected in zip(texts, fast_results, strict=True):
        assert string_search.find_strings(text, values) == expected, text


def test_unique_assignment_fast_path_equals_search(monkeypatch):
    rng = random.Random(0)
    cases = []
    for _ in range(100):
        people = [
            {"name": name, "age": rng.randint(1, 4), "city": rng.choice(["Graz", "Lyon"])} for name in WORDS
        ]
        text = " ".join("Then {name}, {age}, left {city}.".format(**person) for person in people)
        cases.append((text, rng.sample(people, 7)))
    fast_results = [align_values(*case) for case in cases]
    monkeypatch.setattr(SpanAssigner, "_find_unique_assignment", lambda self, values: None)
    assert [align_values(*case) for case in cases] == fast_results
