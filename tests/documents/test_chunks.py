from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_fnextract.documents import Chunk, Document, halve_chunk, split_into_chunks

HEADER = "| Name | Town |\n|---|---|\n"


def build_rows(start, stop):
    return "".join(f"| Person {index}. Esq | Town {index} |\n" for index in range(start, stop))


def split_text(text, size, **options):
    return [text[chunk.start : chunk.end] for chunk in split_into_chunks(Document(text), size, **options)]


def test_short_text_is_one_chunk_and_blank_text_none():
    assert split_into_chunks(Document("Hello."), 100) == [Chunk(0, 6)]
    assert split_into_chunks(Document(" \n" * 200), 100) == []


def test_sentences_are_not_cut_at_abbreviations():
    sentence = "We met Dr. Ada J. Byron at 12 St. Mary Ave. in the U.S. capital. "
    assert split_text(sentence * 3, 100, overlap=0) == [sentence] * 3


def test_chinese_text_is_split_at_sentence_ends():
    sentence = "东北电气发展股份有限公司，在本季度实现了盈利。"
    assert set(split_text(sentence * 12, 100, overlap=0)) == {sentence * 4}


def test_paragraph_end_is_preferred_to_later_sentence_end():
    first = "One two three. " * 5 + "End.\n\n"
    assert split_text(first + "Four five. " * 8, 100, overlap=0)[0] == first


def test_adjacent_chunks_share_whole_sentences():
    text = "".join(f"Sentence number {index} is here. " for index in range(100))
    for before, after in pairwise(split_into_chunks(Document(text), 400)):
        assert text[after.start : before.end].startswith("Sentence number")
        assert text[after.start : before.end].endswith("here. ")


@pytest.mark.parametrize("gap", ["", "\nPage 1 of 2\n\f\nReport\n\n"])
def test_every_chunk_of_a_table_gets_its_header(gap):
    text = (
        "Intro.\n\n" + HEADER + build_rows(0, 20) + gap + build_rows(20, 40) + "\n" + "Closing words. " * 30
    )
    chunks = split_into_chunks(Document(text), 150)
    for chunk in chunks + [half for parent in chunks for half in halve_chunk(Document(text), parent)]:
        prompt_text = chunk.header + text[chunk.start : chunk.end]
        if "Person" in prompt_text:
            assert prompt_text.count(HEADER) == 1
            assert all(line.count("|") in (0, 3) for line in prompt_text.split("\n"))
    assert chunks[-1].header == ""


def test_header_is_found_in_table_without_outer_pipes():
    text = "Name | Town\n:--- | ---:\n" + "Ada Lovelace | London\n" * 30
    assert split_into_chunks(Document(text), 200)[-1].header == "Name | Town\n:--- | ---:\n"


def test_a_row_or_short_sentence_is_not_halved():
    text = HEADER + build_rows(0, 1)
    assert halve_chunk(Document(text), Chunk(0, len(text))) == []
    assert halve_chunk(Document("Ada lives in London."), Chunk(0, 20)) == []


def test_halves_of_an_unpunctuated_line_overlap():
    text = "word " * 200
    first, second = halve_chunk(Document(text), Chunk(0, len(text)))
    assert first.start == 0 < second.start < first.end < second.end == len(text)


TEXT_FRAGMENTS = [
    "word ",
    "Dr. ",
    "End. ",
    "\n",
    "\n\n",
    "\f",
    "句。",
    "x" * 70,
    HEADER,
    build_rows(0, 3),
    " " * 50,
    "é",
    "|",
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=80).map("".join),
    st.integers(1, 300),
    st.none() | st.integers(0, 400),
)
def test_chunks_cover_the_text_and_halves_are_shorter(text, size, overlap):
    def get_covered_offsets(chunks):
        return {
            offset
            for chunk in chunks
            for offset in range(chunk.start, chunk.end)
            if not text[offset].isspace()
        }

    chunks = split_into_chunks(Document(text), size, overlap=overlap)
    assert get_covered_offsets(chunks) == get_covered_offsets([Chunk(0, len(text))])
    assert all(before.start < after.start and before.end < after.end for before, after in pairwise(chunks))
    for chunk in chunks:
        assert chunk.end - chunk.start <= (4 * size if HEADER in text or "|" in text else size)
        if halves := halve_chunk(Document(text), chunk):
            assert get_covered_offsets(halves) == get_covered_offsets([chunk])
            assert all(0 < half.end - half.start < chunk.end - chunk.start for half in halves)


@pytest.mark.parametrize(
    ("size", "overlap", "message"),
    [(0, None, "size must be an integer >= 1, got 0"), (9, -1, "overlap must be an integer >= 0, got -1")],
)
def test_invalid_size_or_overlap_raises(size, overlap, message):
    with pytest.raises(ValueError, match=message):
        split_into_chunks(Document("Hello."), size, overlap=overlap)
