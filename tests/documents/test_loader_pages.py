import re
from decimal import Decimal

import pytest
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.retrievers import BaseRetriever
from pydantic import BaseModel

from langchain_fnextract import DocumentError, Extraction, Extractor, Job
from langchain_fnextract.serve import connect, create_app
from tests.serve.apps import get_url, run_app
from tests.server import fills


class Person(BaseModel):
    name: str
    age: int


class People(BaseModel):
    people: list[Person]


def list_people(request):
    matches = re.findall(r"(\w+) is\s+(\d+)", request.text)
    return fills({"people": [{"name": name, "age": int(age)} for name, age in matches]})(request)


def create_page(text, source="a.pdf", **metadata):
    return Document(text, metadata={"source": source, **metadata})


def list_locations(result):
    return [(item.text, item.source, item.page) for item in result.evidence.values()]


PAGES = [create_page("Ada is", page=0), create_page("36. Bob is 41.", page=4)]
LOCATIONS = [("Ada", "a.pdf", 1), ("36", "a.pdf", 5), ("Bob", "a.pdf", 5), ("41", "a.pdf", 5)]


@pytest.fixture
def extractor(server, llm):
    server.respond = list_people
    return Extractor(People, llm)


@pytest.mark.parametrize("container", [list, tuple, iter])
async def test_pages_are_one_source(extractor, container):
    for result in extractor.invoke(container(PAGES)), await extractor.ainvoke(container(PAGES)):
        assert (result.source, list_locations(result), result.warnings) == ("a.pdf", LOCATIONS, {})
        assert list_locations(Extraction.from_json(result.to_json())) == LOCATIONS


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"page": 8, "page_label": "1"}, 9),
        ({"page": "2"}, 3),
        ({"page": 2.0}, 3),
        ({"page": Decimal(2)}, 3),
        ({"page_number": 2, "page": 2}, 2),
        ({"page_label": "7"}, 7),
        ({"page_label": "iv"}, None),
        ({"page": None}, None),
        ({"page": -1}, None),
        ({"page": True}, None),
    ],
)
def test_page_number_comes_from_the_metadata(extractor, metadata, expected):
    result = extractor.invoke([create_page("Staff", page=0), create_page("Ada is 36.", **metadata)])
    assert result.evidence["/people/0/name"].page == expected


def test_retrieved_pages_keep_their_sources(extractor):
    class Retriever(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [create_page("Ada is 36.", page=2), create_page("Bob is 41, or 42.", "b.pdf", page=0)]

    *_, result = (Retriever() | extractor).stream("staff")
    assert result.source == "a.pdf, b.pdf"
    assert result.to_pandas()[["_source", "_page"]].to_numpy().tolist() == [["a.pdf", 3], ["b.pdf", 1]]
    assert ("42", "b.pdf", 1) in list_locations(result.with_corrections({"/people/1/age": 42}))


def test_batch_gives_a_result_for_each_item(extractor):
    pages_result, page_result = extractor.batch([PAGES, PAGES[1]])
    assert (list_locations(pages_result), list_locations(page_result)) == (LOCATIONS, LOCATIONS[2:])


def test_blank_page_gives_a_warning(extractor):
    result = extractor.invoke([*PAGES, create_page(" ", page=4), create_page("\n", page=5)])
    assert result.complete
    assert result.warnings[""].startswith("In a.pdf: The loader gave no text on page 6.")


@pytest.mark.parametrize(
    "messages",
    [
        [SystemMessage("Adults only."), HumanMessage("Ada is 36.")],
        [("system", "Adults only."), {"role": "user", "content": "Ada is 36."}],
    ],
)
def test_list_of_messages_is_a_prompt(extractor, server, messages):
    assert extractor.invoke(messages).text == "Ada is 36."
    assert "Adults only." in server.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "is empty"),
        (["Ada is 36.", "Bob is 41."], "batch"),
        ([PAGES[0], HumanMessage("Bob is 41.")], "only Documents or only messages"),
        ([{"text": "Ada is 36."}], "batch"),
        ([{"page_content": 3}], "page_content is 3"),
        ([{"page_content": "a", "metadata": []}], "metadata is"),
    ],
)
def test_invalid_list_is_refused(extractor, server, items, message):
    with pytest.raises(DocumentError, match=message):
        extractor.invoke(items)
    assert not server.requests


def test_pages_can_be_sent_over_http(extractor):
    with run_app(create_app({"people": extractor})) as client:
        remote = connect(get_url(client, "/people"))
        assert list_locations(remote.invoke(PAGES)) == LOCATIONS
        assert list_locations(remote.invoke(PAGES[1])) == LOCATIONS[2:]


def test_job_joins_the_consecutive_pages_of_a_file(extractor, tmp_path):
    inputs = [
        *PAGES,
        create_page("Cy is 7.", page=0),  # the file starts again
        create_page("Di is 8.", "b.pdf", page=1),
        Document("Ed is 9.", id="note", metadata={"source": "b.pdf", "page": 2}),
        *(create_page(f"Flo is {row}.", "c.csv", row=row) for row in (1, 2)),
    ]
    results = Job(extractor, iter(inputs), output=tmp_path / "out.jsonl").results()
    assert [(result.source, [item.page for item in result.evidence.values()]) for result in results] == [
        ("a.pdf", [1, 5, 5, 5]),
        ("a.pdf (2)", [1, 1]),
        ("b.pdf", [2, 2]),
        ("note", [3, 3]),
        ("c.csv", [None, None]),
        ("c.csv (2)", [None, None]),
    ]


def test_error_for_only_blank_pages_names_the_cause(extractor):
    pages = [create_page("", page=0), create_page("\n", page=1)]
    with pytest.raises(DocumentError, match=r"a\.pdf is empty.*no text on pages 1, 2.*OCR"):
        extractor.invoke(pages)
    [result] = Job(extractor, pages).results()
    assert "no text on pages 1, 2" in result.problems[0].message
