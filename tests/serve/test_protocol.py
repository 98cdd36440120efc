"""LangServe's protocol, in `create_app` and in a user's own app with `add_routes`."""

from datetime import date
from decimal import Decimal
from typing import Annotated

import jsonschema_rs
import pandas
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langserve import RemoteRunnable
from pydantic import AfterValidator, BaseModel
from typing_extensions import TypedDict

from langchain_fnextract import Caller, Extraction, Extractor, Outcome
from langchain_fnextract.serve import add_error_handlers, connect, create_app
from tests.extraction.shapes import Person, census
from tests.serve.apps import create_langserve_app, get_url
from tests.server import calls, error, fills, says


@pytest.fixture(params=[create_app, create_langserve_app])
def serve_runnable(request, start_app):
    return lambda runnable, **other_runnables: start_app(request.param({"it": runnable, **other_runnables}))


def get_sales(shop: str) -> pandas.DataFrame:
    """Return a shop's sales."""
    return pandas.DataFrame({"day": [date(2026, 3, 1)], "sum": [Decimal("12.50")], "tip": [float("nan")]})


def call_sales_tool(request):
    has_tool_result = request["messages"][-1]["role"] == "tool"
    return says("It sold 12.50.") if has_tool_result else calls(("get_sales", {"shop": "Oban"}))


def test_remote_extraction_equals_the_local_result(serve_runnable, extractor):
    client, text = serve_runnable(extractor), census(12)[0]
    remote, local_result = RemoteRunnable(get_url(client, "it")), extractor.invoke(text).to_json()
    assert len(local_result["data"]["people"]) == 12
    assert remote.invoke(text) == remote.invoke({"text": text}) == local_result
    assert remote.batch([text, "Nobody."]) == [local_result, extractor.invoke("Nobody.").to_json()]
    snapshots = list(remote.stream(text))
    assert snapshots[-1] == local_result
    assert not snapshots[0]["complete"] and len(snapshots[0]["data"]["people"]) < 12

    output_schema = client.get("/it/output_schema").json()
    assert output_schema["properties"].keys() == local_result.keys()
    assert "age" in output_schema["properties"]["data"]["properties"]["people"]["items"]["properties"]
    jsonschema_rs.validate(output_schema, local_result)
    assert "text" in client.get("/it/input_schema").json()["properties"]
    assert {"/it/invoke", "/it/batch", "/it/stream"} <= client.get("/openapi.json").json()["paths"].keys()


async def test_log_and_event_streams_end_with_the_result(serve_runnable, extractor):
    remote, text = RemoteRunnable(get_url(serve_runnable(extractor), "it")), census(12)[0]
    local_result = extractor.invoke(text).to_json()
    patches = [patch async for patch in remote.astream_log(text)]
    assert sum(patches[1:], patches[0]).state["final_output"] == local_result
    events = [event async for event in remote.astream_events(text)]
    assert events[-1]["data"]["output"] == local_result


def test_remote_conversation_continues_and_serializes_a_dataframe(serve_runnable, server, llm):
    server.respond = call_sales_tool
    caller = Caller([get_sales], llm)
    client = serve_runnable(caller)
    remote = RemoteRunnable(get_url(client, "it"))
    outcome = remote.invoke("What did Oban sell?")
    assert outcome == caller.invoke("What did Oban sell?").to_json()
    assert outcome["calls"][0]["result"] == [{"day": "2026-03-01", "sum": "12.50", "tip": None}]
    assert list(remote.stream("What did Oban sell?"))[-1] == outcome
    assert client.get("/it/output_schema").json()["properties"].keys() == outcome.keys()
    assert client.get("/it/input_schema").status_code == 200

    next_outcome = remote.invoke([*outcome["messages"], HumanMessage("And now?")])
    assert len(next_outcome["messages"]) == 2 * len(outcome["messages"])


def test_dates_and_decimals_serialize_and_validators_run_once(serve_runnable, server, llm):
    class Bill(BaseModel):
        day: date
        total: Decimal
        cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]

    server.respond = fills({"day": "2026-03-01", "total": "0.12345678901234567890123", "cents": 3})
    output = (
        serve_runnable(Extractor(Bill, llm)).post("/it/invoke", json={"input": "A bill."}).json()["output"]
    )
    assert output["data"] == {"day": "2026-03-01", "total": "0.12345678901234567890123", "cents": 300}


def test_list_recursive_and_same_title_schemas_are_served(serve_runnable, server, llm):
    class Part(BaseModel):
        title: str
        parts: list["Part"] = []

    tree = {"title": "boat", "parts": [{"title": "oar", "parts": []}]}
    same_title_schema = {"title": "Part", "type": "object", "properties": {"spans": {"type": "array"}}}
    rows = [{"name": "oar", "age": None, "town": None}]
    client = serve_runnable(
        Extractor(Part, llm), same_title=Extractor(same_title_schema, llm), rows=Extractor(list[Person], llm)
    )
    for name, reply, data in [
        ("it", tree, tree),
        ("same_title", {"spans": ["oar"]}, {"spans": ["oar"]}),
        ("rows", {"items": rows}, rows),
    ]:
        server.respond = fills(reply)
        output = client.post(f"/{name}/invoke", json={"input": "A boat has an oar."}).json()["output"]
        assert output["data"] == data and output["complete"]
        jsonschema_rs.validate(client.get(f"/{name}/output_schema").json(), output)


def test_request_may_include_examples(serve_runnable, extractor, server):
    example = ["Ada is 36.", {"people": [{"name": "Ada", "age": 36}]}]
    response = serve_runnable(extractor).post(
        "/it/invoke", json={"input": {"text": "Hm.", "examples": [example]}}
    )
    assert response.json()["output"]["data"] == {"people": []}
    assert server.requests[0]["messages"][1]["content"] == "Ada is 36."


def test_add_error_handlers_sets_statuses_in_a_langserve_app(start_app, extractor, server):
    app = create_langserve_app({"it": extractor.with_options(max_retries=0)})
    add_error_handlers(app)
    client = start_app(app)
    server.script(error(429, retry_after="7"))
    response = client.post("/it/invoke", json={"input": "Hm."})
    assert (response.status_code, response.headers["Retry-After"]) == (429, "7")
    assert client.post("/it/invoke", json={"input": " "}).status_code == 422


def test_connect_keeps_a_record_that_looks_like_a_message(serve_runnable, server, llm):
    class Turn(BaseModel):
        type: str
        content: str

    turn = {"type": "human", "content": "Hello"}
    server.respond = fills({"items": [turn]})
    remote = connect(get_url(serve_runnable(Extractor(list[Turn], llm)), "it"))
    for result in (remote.invoke("human: Hello"), *remote.batch(["human: Hello"])):
        assert isinstance(result, Extraction) and result.data == [turn]
        assert result.evidence["/0/content"].start == 7


def test_connect_pipes_only_the_last_snapshot(serve_runnables, extractor, server, llm):
    client = serve_runnables({"people": extractor, "shop": Caller([get_sales], llm)}, "s3cret")
    text = census(12)[0]
    [piped] = (connect(get_url(client, "people"), "s3cret") | (lambda result: result.to_json())).stream(text)
    assert piped == extractor.invoke(text).to_json()

    server.respond = call_sales_tool
    [outcome] = (connect(get_url(client, "shop"), "s3cret") | (lambda outcome: outcome)).stream("Sales?")
    assert isinstance(outcome, Outcome) and [call.status for call in outcome.calls] == ["done"]


def test_chain_with_a_pydantic_input_is_served(serve_runnables):
    class Trip(BaseModel):
        day: date

    def get_weekday(trip):
        return {"items": [trip["day"].strftime("%A")], "spans": [10**30]}

    client = serve_runnables({"it": RunnableLambda(get_weekday).with_types(input_type=Trip)})
    assert client.get("/it/input_schema").json()["required"] == ["day"]
    response = client.post("/it/invoke", json={"input": {"day": "2026-03-01"}})
    assert response.json()["output"] == {"items": ["Sunday"], "spans": [10**30]}
    response = client.post("/it/invoke", json={"input": {"day": "soon"}})
    assert response.status_code == 422 and "input/day is 'soon'" in response.json()["detail"]


def test_inferred_input_schema_drops_no_keys(serve_runnables, extractor):
    class Letter(TypedDict):
        body: str

    def get_body(letter: Letter) -> str:
        return letter["body"]

    chain = RunnableParallel(
        extraction=RunnableLambda(get_body) | extractor, sender=lambda letter: dict(letter)["by"]
    )
    remote = connect(get_url(serve_runnables({"it": chain}), "it"))
    output = remote.invoke({"body": census(1)[0], "by": "Ada"})
    assert output["sender"] == "Ada" and output["extraction"].data["people"][0]["name"] == "Name0000"


def test_stream_preserves_unicode_line_separators(serve_runnables, server, llm):
    name = "Ада\u2028Ли\x85"
    server.respond = says(name + "!")
    remote = RemoteRunnable(get_url(serve_runnables({"it": Caller([get_sales], llm)}), "it"))
    assert list(remote.stream("Who?"))[-1]["answer"] == name + "!"
