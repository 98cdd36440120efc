"""The toolkits in Caller, in LangChain's agent and on the command line."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from langchain.agents import create_agent

from langchain_fnextract import Caller, OpenAPIToolkit, SQLToolkit, WebSearch
from langchain_fnextract.cli import main
from tests.server import calls, says
from tests.toolkits.loopback import Response

EXAMPLES = Path(__file__).parents[2] / "examples"
PUBLISHED_SPECS = Path(__file__).parents[3] / "shared/data/openapi"
SHOP = str(EXAMPLES / "shop.sqlite")
MAX_PRICE_QUERY = "SELECT name FROM products ORDER BY price DESC LIMIT 1"
HITS = Response({"results": [{"title": "Tides", "url": "https://example.org/tides", "content": "At noon."}]})
needs_published_specs = pytest.mark.skipif(not PUBLISHED_SPECS.is_dir(), reason="needs the published specs")


@pytest.fixture(scope="module")
def weather_url():
    return runpy.run_path(str(EXAMPLES / "weather_server.py"))["start"]()


def get_last_result(server):
    return server.requests[-1]["messages"][-1]["content"]


def test_query_rows_survive_serialized_pause(server, llm):
    def order(name: str):
        return f"Ordered {name}"

    caller = Caller(
        [SQLToolkit.from_url(SHOP), order], llm, style="python", answer=False, interrupt_on=["order"]
    )
    server.script(says(f"rows = query_db({MAX_PRICE_QUERY!r})\norder(order(rows[0].name) + rows[0].name)"))
    outcome = caller.invoke("Order the most expensive product.")
    while outcome.pending_calls:
        outcome = caller.resume(
            json.loads(json.dumps(outcome.to_json())), {outcome.pending_calls[0].id: True}
        )
    assert outcome.calls[-1].result == "Ordered Ordered Ridge TentRidge Tent"


def test_model_retries_failed_query(server, llm):
    invalid_call = calls(("query_db", {"query": "SELECT title FROM products"}))
    server.script(invalid_call, calls(("query_db", {"query": MAX_PRICE_QUERY})), says("The Ridge Tent."))
    outcome = Caller([SQLToolkit.from_url(SHOP)], llm).invoke("Which product costs the most?")
    assert "no such column: title" in json.dumps(server.requests[1]["messages"])
    assert outcome.calls[1].result == [{"name": "Ridge Tent"}]
    assert get_last_result(server) == 'name\n"Ridge Tent"'
    assert json.loads(outcome.model_dump_json())["calls"][1]["result"] == [{"name": "Ridge Tent"}]


async def test_plan_passes_result_between_operations(server, llm, weather_url):
    plan = 'p = find_place(name="Oslo")\nget_forecast(latitude=p.latitude, longitude=p.longitude)'
    server.script(says(plan))
    toolkit = OpenAPIToolkit.from_spec(EXAMPLES / "weather.yaml", base_url=weather_url)
    outcome = await Caller([toolkit], llm, style="python", answer=False).ainvoke("Weather in Oslo?")
    assert outcome.calls[1].result["latitude"] == 59.91
    assert outcome.calls[1].result["current"]["wind_speed_10m"] == 23.0


def test_answer_cites_search_result_urls(api, server, llm):
    api.set_responses(HITS)
    server.script(calls(("web_search", {"query": "tides"})), says("At noon."))
    assert "https://example.org/tides" in Caller([WebSearch("key", api.url)], llm).invoke("High tide?").answer


@needs_published_specs
@pytest.mark.parametrize("style", ["native", "python"])
def test_caller_accepts_entire_github_spec(api, server, llm, style):
    arguments = {"owner": "o", "repo": "r", "per_page": 5}
    python_reply = says('repos_list_releases(owner="o", repo="r", per_page=5)')
    server.script(
        calls(("repos_list-releases", arguments)) if style == "native" else python_reply, says("None.")
    )
    toolkit = OpenAPIToolkit.from_spec(PUBLISHED_SPECS / "github.json", base_url=api.url, allow_writes=True)
    Caller([toolkit], llm, style=style).invoke("List the last five releases of the repository o/r.")
    assert api.last_request.target == "/repos/o/r/releases?per_page=5"
    assert len(server.requests[0].tool_names) <= 128
    assert "List releases" in json.dumps(server.requests[0])


def test_tools_run_in_langchain_agent(api, server, llm, weather_url):
    api.set_responses(HITS)
    tools = [
        *SQLToolkit.from_url(SHOP).get_tools(),
        *OpenAPIToolkit.from_spec(EXAMPLES / "weather.yaml", base_url=weather_url).get_tools(),
        WebSearch("key", api.url),
    ]
    tool_calls = [
        ("query_db", {"query": MAX_PRICE_QUERY}),
        ("find_place", {"name": "Atlantis"}),
        ("web_search", {"query": "x"}),
    ]
    server.script(calls(*tool_calls), says("Done."))
    rows, place, pages = create_agent(llm, tools).invoke({"messages": ["Go."]})["messages"][2:5]
    assert rows.artifact == [{"name": "Ridge Tent"}]
    assert (place.status, "No place is named Atlantis" in place.content) == ("error", True)
    assert pages.artifact.urls == ["https://example.org/tides"]


def test_ask_command_uses_all_toolkits(api, server, weather_url):
    api.set_responses(HITS)
    tool_calls = [
        ("cheapest_products", {"count": 1}),
        ("find_place", {"name": "Oslo"}),
        ("web_search", {"query": "x"}),
    ]
    server.script(calls(*tool_calls), says("See https://example.org/tides"))
    arguments = [
        *["ask", "Go.", "--model", "openai:scripted", "--base-url", server.url, "--search"],
        *["--sql", f"sqlite:///{SHOP}", "--queries", str(EXAMPLES / "shop_queries.toml")],
        *["--openapi", str(EXAMPLES / "weather.yaml"), "--api-url", weather_url],
    ]
    env = {"TAVILY_API_KEY": "key", "TAVILY_BASE_URL": api.url, "OPENAI_API_KEY": "key"}
    result = CliRunner().invoke(main, arguments, env=env)
    assert (result.exit_code, result.stdout) == (0, "See https://example.org/tides\n")
    assert all(text in result.stderr for text in ("Trail Map Case", "59.91", "Tides"))


@pytest.mark.heavy
def test_missing_extra_is_named_in_error(api):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["sqlalchemy", "sqlglot", "tavily"]))
from langchain_fnextract import FnExtractError, SQLToolkit, WebSearch
for factory in (lambda: SQLToolkit.from_url({SHOP!r}), lambda: WebSearch("key", {api.url!r})):
    try:
        factory()
    except FnExtractError as error:
        print(error)
"""
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "langchain-fnextract[sql]" in output
    assert "langchain-fnextract[search]" in output


@pytest.mark.default_model
def test_embedded_model_answers_from_example_database():
    assert "Ridge Tent" in Caller([SQLToolkit.from_url(SHOP)]).invoke("Which product costs the most?").answer
