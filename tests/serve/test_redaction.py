"""The text of an unexpected exception is logged, and never sent to a client."""

from typing import Annotated

import httpx
import pytest
from langchain_core.example_selectors import BaseExampleSelector
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import ToolException, tool
from pydantic import AfterValidator, BaseModel, PlainSerializer

from langchain_fnextract import Caller, Extractor, Problem, ToolError
from langchain_fnextract.serve import add_error_handlers
from tests.extraction.shapes import census
from tests.serve.apps import create_langserve_app
from tests.server import calls, error, fills, says

pytestmark = pytest.mark.heavy

SECRET = "hunter2"
ROUTES = ["invoke", "batch", "stream", "stream_log", "stream_events"]


def raise_http_error(value=None):
    request = httpx.Request("GET", f"http://127.0.0.1/w?apikey={SECRET}")  # never sent
    httpx.Response(500, request=request).raise_for_status()


def get_weather(city: str) -> str:
    """Return a city's weather."""
    raise_http_error()


async def get_weather_async(city: str) -> str:
    """Return a city's weather."""
    raise_http_error()


def get_weather_validated(city: Annotated[str, AfterValidator(raise_http_error)]) -> str:
    """Return a city's weather."""


def get_weather_results(city: str) -> list:
    """Return results as `gather(return_exceptions=True)` does."""
    return ["Sunny", OSError(f"key {SECRET}")]


def call_then_echo(request):
    if request["messages"][-1]["role"] == "tool":
        return says(request["messages"][-1]["content"])
    return call_first_tool(request)


def call_first_tool(request):
    return calls((request.tool_names[0], {"city": "Oban"}))


def post_to_each_route(client, name, value, routes=ROUTES):
    bodies = [{"inputs": [value]} if route == "batch" else {"input": value} for route in routes]
    return [
        client.post(f"/{name}/{route}", json=body).text for route, body in zip(routes, bodies, strict=True)
    ]


def assert_redacted(responses, caplog, expected="see the server's log"):
    for response in responses:
        assert SECRET not in response and expected in response
    assert SECRET in caplog.text


@pytest.mark.parametrize(
    "function",
    [get_weather, get_weather_async, tool(get_weather), get_weather_validated, get_weather_results],
    ids=["sync", "async", "base_tool", "validator", "returned"],
)
def test_tool_exception_reaches_neither_client_nor_model(serve_runnables, server, llm, caplog, function):
    caller = Caller([function], llm)
    client = serve_runnables({"direct": caller, "nested": RunnableLambda(lambda text: caller.invoke(text))})
    for name in ("direct", "nested"):
        server.respond = call_then_echo
        assert_redacted(post_to_each_route(client, name, "Weather?"), caplog)
        server.respond = call_first_tool  # until the caller reaches max_rounds
        assert_redacted(post_to_each_route(client, name, "Weather?"), caplog, expected="rounds")
    assert SECRET not in str(server.requests)


def test_local_caller_receives_the_exception_text(serve_runnables, server, llm):
    server.respond = call_then_echo
    caller = Caller([get_weather], llm)
    assert SECRET not in serve_runnables({"it": caller}).post("/it/invoke", json={"input": "Weather?"}).text
    assert SECRET in caller.invoke("Weather?").calls[0].error


@pytest.mark.parametrize("error_type", [ToolError, ToolException])
def test_tool_error_message_reaches_the_client(serve_runnables, server, llm, error_type):
    def get_tide(city: str) -> str:
        """Return a city's tide."""
        raise error_type(f"{city} has no gauge.")

    server.respond = call_then_echo
    response = serve_runnables({"it": Caller([get_tide], llm)}).post("/it/invoke", json={"input": "Tide?"})
    assert response.json()["output"]["calls"][0]["error"].endswith("Oban has no gauge.")


def test_add_error_handlers_redacts_in_a_langserve_app(start_app, server, llm, caplog):
    server.respond = call_then_echo
    app = create_langserve_app({"it": Caller([get_weather], llm)})
    add_error_handlers(app)
    assert_redacted(post_to_each_route(start_app(app), "it", "Weather?", ROUTES[:4]), caplog)


def test_extraction_validator_exception_is_redacted(serve_runnables, server, llm, caplog):
    class Trip(BaseModel):
        city: Annotated[str, AfterValidator(raise_http_error)]

    server.respond = fills({"items": [{"city": "Oban"}]})
    client = serve_runnables({"it": Extractor(list[Trip], llm)})
    with_example = {"text": "Oban", "examples": [["Vigo", [{"city": "Vigo"}]]]}
    assert_redacted(post_to_each_route(client, "it", "Oban"), caplog)
    assert_redacted(post_to_each_route(client, "it", with_example), caplog)
    assert SECRET not in str(server.requests)


def test_provider_error_in_a_tool_result_is_redacted(serve_runnables, server, llm, extractor, caplog):
    def find_people(city: str):
        """Return the people in a city's census."""
        return extractor.with_options(on_error="collect").invoke(census(1)[0])

    def build_reply(request):
        return error(400, f"key {SECRET}") if request.tool_names == ["People"] else call_then_echo(request)

    server.respond = build_reply
    assert_redacted(
        post_to_each_route(serve_runnables({"it": Caller([find_people], llm)}), "it", "Who?"), caplog
    )


def test_chunk_exception_is_redacted_in_a_partial_result(serve_runnables, server, extractor, caplog):
    class FailingSelector(BaseExampleSelector):
        def add_example(self, example): ...

        def select_examples(self, variables):
            return raise_http_error() if "Name0011" in variables["text"] else []

    server.respond = error(401)
    client = serve_runnables({"it": extractor.with_options(examples=FailingSelector())})
    responses = [client.post("/it/invoke", json={"input": census(12)[0]}).text]
    assert_redacted(responses, caplog, expected="log")


def test_problem_with_any_exception_can_be_deep_copied():
    with pytest.raises(httpx.HTTPStatusError) as caught:
        raise_http_error()
    problem = Problem(kind="failed_chunk", message="Failed.", value=[1], error=caught.value)
    copied = problem.model_copy(deep=True)
    assert copied == problem and copied.value is not problem.value


def test_serializer_exception_ends_a_stream_with_an_error(serve_runnables, caplog):
    class Report(BaseModel):
        city: Annotated[str, PlainSerializer(raise_http_error)]

    client = serve_runnables({"it": RunnableLambda(lambda city: Report(city=city))})
    assert_redacted(post_to_each_route(client, "it", "Oban"), caplog, expected="The server failed")
