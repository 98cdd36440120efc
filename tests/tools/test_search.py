"""Which tools a request offers when they don't all fit, and in how much detail."""

import json

import pytest
from langchain_core.embeddings import Embeddings
from pydantic import BaseModel

from langchain_fnextract import Caller, SchemaError, ToolError, as_tool
from tests.server import calls, says

DETAILS = "It is documented at length. " * 20


def make_tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties}
    return as_tool({"name": name, "description": description, "parameters": parameters})


def make_large_tools():
    size = {"type": "integer", "description": f"The size in [cm](https://example.com/units). {DETAILS}"}
    return [make_tool(f"op{index}", f"Handle topic{index}. {DETAILS}", size=size) for index in range(140)]


def get_definitions(request):
    return {tool["function"]["name"]: tool["function"] for tool in request["tools"]}


SHOP_TOOLS = [
    make_tool("get_weather", "What is the weather in a city, and how is it for you?"),
    make_tool("list_orders_old", "List orders. (GET /v1/orders, deprecated)"),
    make_tool("list_orders_for_archived_warehouse_region", "List orders."),
    make_tool("list_orders", "List orders."),
    make_tool("cancel_order", "Cancel an order."),
    make_tool("add_member", "Add a member."),
    make_tool("remove_member", "Remove a member."),
    make_tool("enable_alarm", "Enable an alarm."),
    make_tool("disable_alarm", "Disable an alarm."),
    make_tool("update_parcel", "Update a parcel.", speed={"enum": ["overnight", "economy"]}),
    make_tool("lookup_contact", "Look up a contact.", email={"type": "string"}),
]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Kick lee out of the club", "remove_member"),
        ("Turn the alarm off", "disable_alarm"),
        ("Call off my purchase", "cancel_order"),
        ("What is in the orders for you?", "list_orders"),
        ("I need it overnight", "update_parcel"),
        ("ann@example.com", "lookup_contact"),
    ],
)
def test_everyday_question_ranks_its_tool_first(server, llm, question, expected):
    server.script(says("Done."))
    Caller(SHOP_TOOLS, llm, max_tools=3).invoke(question)
    assert server.requests[0].tool_names == [expected, "ask_user", "search_tools"]


def test_later_tools_are_abbreviated_until_found_or_called(server, llm):
    server.script(
        calls(("search_tools", {"query": "op139"})),
        calls(("op30", {"size": "big"})),
        calls(("op30", {"size": 3})),
        says("Done."),
    )
    outcome = Caller(make_large_tools(), llm).invoke("Deal with topic77")
    assert outcome.calls[-1].result == {"size": 3}
    first, after_search, after_call, _ = map(get_definitions, server.requests)
    assert len(first) == 128
    assert len(json.dumps(server.requests[0])) < 55_000
    assert DETAILS.strip() in first["op77"]["description"]
    assert first["op30"]["description"] == "Handle topic30 [abbreviated]"
    assert first["op30"]["parameters"]["properties"]["size"]["description"] == "The size in cm"
    assert "[abbreviated]" in server.requests[0]["messages"][0]["content"]
    assert DETAILS.strip() in after_search["op139"]["description"]
    assert DETAILS.strip() in after_call["op30"]["description"]


@pytest.mark.parametrize(("tool_count", "max_tools"), [(60, None), (140, 20)])
def test_tools_that_fit_are_not_abbreviated(server, llm, tool_count, max_tools):
    server.script(says("Done."))
    Caller(make_large_tools()[:tool_count], llm, max_tools=max_tools).invoke("Deal with topic7")
    assert "abbreviated" not in json.dumps(server.requests[0])


class Crate(BaseModel):
    weight: int
    crates: list["Crate"] = []


@pytest.mark.parametrize("style", ["native", "python"])
def test_abbreviated_function_is_validated_in_full(server, llm, style):
    def weigh_crate(crate: Crate) -> int:
        return crate.weight

    fields = {f"field{index}": {"type": "string", "description": DETAILS} for index in range(60)}
    tools = [
        as_tool(weigh_crate, name="weigh", description=f"Weigh it. {DETAILS * 3}"),
        make_tool("form", "Fill it.", form={"type": "object", "properties": fields}),
        *make_large_tools()[:60],
    ]
    reply = calls(("weigh", {"crate": {"weight": "4"}}))
    server.script(reply if style == "native" else says("weigh(crate={'weight': '4'})"), says("Done."))
    question = " ".join(f"topic{index}" for index in range(20))
    assert Caller(tools, llm, style=style, max_tools=60).invoke(question).calls[0].result == 4
    request_text = json.dumps(server.requests[0])
    assert "Weigh it [abbreviated]" in request_text
    assert "(Fields: field0, field1, " in request_text


def test_field_omitted_from_abbreviation_is_validated(server, llm):
    fields = {f"field{index}": {"type": "integer", "maximum": 5} for index in range(60)}
    form = make_tool("form", f"Fill it. {DETAILS}", form={"type": "object", "properties": fields})
    server.script(calls(("form", {"form": {"field7": 6}})), says("Done."))
    question = " ".join(f"topic{index}" for index in range(20))
    outcome = Caller([form, *make_large_tools()], llm).invoke(question)
    assert "maximum" not in json.dumps(get_definitions(server.requests[0])["form"])
    assert "field7" in outcome.calls[0].error


class WordEmbeddings(Embeddings):
    """Has one dimension for each of two topics, in English and German."""

    def __init__(self):
        self.batch_count = 0

    def embed_query(self, text):
        topics = [("weather", "Wetter"), ("parcel", "Paket")]
        return [float(any(word in text for word in words)) for words in topics]

    def embed_documents(self, texts):
        self.batch_count += 1
        return list(map(self.embed_query, texts))


async def test_embeddings_rank_and_search_tools(server, llm):
    embeddings = WordEmbeddings()
    caller = Caller(SHOP_TOOLS, llm, max_tools=3, embeddings=embeddings)
    server.script(*[calls(("search_tools", {"query": "Wetter"})), says("Done.")] * 2, says("Done."))
    caller.invoke("Wo ist mein Paket?")
    await caller.ainvoke("Wo ist mein Paket?")
    caller.invoke("Remove a member")
    first_names = [request.tool_names[0] for request in server.requests]
    assert first_names == ["update_parcel", "get_weather"] * 2 + ["remove_member"]
    assert embeddings.batch_count == 1


def test_embeddings_are_unused_if_all_tools_fit(server, llm):
    embeddings = WordEmbeddings()
    server.script(says("Done."))
    Caller(SHOP_TOOLS, llm, embeddings=embeddings).invoke("Wo ist mein Paket?")
    assert embeddings.batch_count == 0


def test_invalid_embeddings_raise(llm):
    class EmptyEmbeddings(WordEmbeddings):
        def embed_documents(self, texts):
            return []

    with pytest.raises(SchemaError, match="embeddings must be"):
        Caller(SHOP_TOOLS, llm, embeddings="text-embedding-3-small")
    with pytest.raises(ToolError, match=r"embeddings failed.*expected 11 vectors") as exc_info:
        Caller(SHOP_TOOLS, llm, max_tools=3, embeddings=EmptyEmbeddings()).invoke("Hello")
    assert exc_info.value.partial.calls == []
