import pytest
from langchain_core.messages import HumanMessage
from langchain_core.prompts import ChatPromptTemplate

from langchain_fnextract import DocumentError, Extractor, extraction_prompt
from tests.extraction.shapes import People, people, rows_of
from tests.server import fills, says


@pytest.fixture
def extractor(server, llm):
    server.respond = fills(people(("Ivo", 44)))
    return Extractor(People, llm)


def test_a_model_pipes_into_an_extractor(server, llm, extractor):
    server.script(says("Ivo is 44."))
    result = (llm | extractor).invoke("Who is how old?")
    assert rows_of(result) == [("Ivo", 44, None)] and result.text == "Ivo is 44."


def test_a_prompt_sends_its_other_messages_before_the_text(server, extractor):
    turns = [("system", "Ages are in years."), ("human", "Ready?"), ("ai", "Yes."), ("human", "{text}")]
    result = (ChatPromptTemplate(turns) | extractor).invoke({"text": "Ivo is 44."})
    system, *others = [message["content"] for message in server.requests[0]["messages"]]
    assert "Ages are in years." in system and others == ["Ready?", "Yes.", "Ivo is 44."]
    assert result.evidence["/people/0/age"].start == 7


def test_the_extraction_prompt_gives_the_same_request_as_its_instructions(server, extractor):
    (extraction_prompt("Be brief.") | extractor).invoke({"text": "Ivo is 44."})
    extractor.with_options(instructions="Be brief.").invoke("Ivo is 44.")
    assert server.requests[0] == server.requests[1]


def test_an_input_without_readable_text_raises(extractor):
    with pytest.raises(DocumentError, match="no human message"):
        (ChatPromptTemplate([("system", "Hello.")]) | extractor).invoke({})
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    with pytest.raises(DocumentError, match="'image'"):
        extractor.invoke(HumanMessage([{"type": "text", "text": "Ivo is 44."}, image]))


def test_a_string_that_names_a_file_warns_and_stays_text(server, extractor, tmp_path):
    path = tmp_path / "report.txt"
    path.write_text("Ivo is 44.", encoding="utf-8")
    server.script(fills(people()))
    with pytest.warns(UserWarning, match="Path"):
        assert extractor.invoke(str(path)).text == str(path)
