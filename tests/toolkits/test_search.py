"""Tavily's real client, against a loopback server that follows its protocol."""

import json

import pytest

from langchain_fnextract import InvalidArgumentsError, ToolError, WebSearch, to_openai_tool
from tests.toolkits.loopback import DISCONNECT, Response

KEY = "tvly-test-s3cret"
QUERY = {"query": "tides in 여수"}


def make_results(*urls):
    results = [
        {"title": f"Page {n}", "url": url, "content": "High\ntide.", "score": 0.5}
        for n, url in enumerate(urls)
    ]
    return Response({"query": "", "results": results, "response_time": 0.1})


def make_error(status, text="Slow down.", **headers):
    return Response({"detail": {"error": text}}, status, headers)


@pytest.fixture
def make_search(api):
    return lambda **options: WebSearch(KEY, api.url, **options)


@pytest.mark.parametrize("key", [None, "", " \n"])
def test_missing_api_key_raises_before_any_request(api, key):
    with pytest.raises(ToolError, match="TAVILY_API_KEY"):
        WebSearch(key, api.url)
    assert api.requests == []


def test_custom_base_url_gets_no_environment_credentials(api, monkeypatch):
    for name in ("TAVILY_API_KEY", "TAVILY_PROJECT", "TAVILY_ORG_ID"):
        monkeypatch.setenv(name, "ambient")
    with pytest.raises(ToolError, match="Pass api_key with base_url"):
        WebSearch(base_url=api.url)
    api.set_responses(make_results("https://example.org/a"))
    WebSearch(KEY, api.url).invoke(QUERY)
    assert "ambient" not in api.last_request.headers.values()


async def test_results_include_title_and_url(api, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    monkeypatch.setenv("TAVILY_BASE_URL", api.url)
    search = WebSearch(base_url=api.url, options={"topic": "news"})
    api.set_responses(make_results("https://example.org/a"))
    message = search.invoke({"type": "tool_call", "id": "1", "name": "web_search", "args": QUERY})
    assert (api.last_request.target, api.last_request.headers["authorization"]) == (
        "/search",
        f"Bearer {KEY}",
    )
    assert json.loads(api.last_request.body) == QUERY | {"max_results": 5, "topic": "news"}
    assert message.content.endswith("\n[1] Page 0\nURL: https://example.org/a\nHigh tide.")
    assert message.artifact == [
        {"title": "Page 0", "url": "https://example.org/a", "content": "High\ntide.", "score": 0.5}
    ]
    assert await search.ainvoke(QUERY | {"max_results": 2}) == message.content
    assert json.loads(api.last_request.body)["max_results"] == 2
    assert "s3cret" not in f"{search!r}{search.model_dump()}{search.to_json()}"


def test_arguments_have_scalar_types(make_search):
    parameters = to_openai_tool(make_search())["function"]["parameters"]
    assert {name: schema["type"] for name, schema in parameters["properties"].items()} == {
        "query": "string",
        "max_results": "integer",
    }
    assert parameters["required"] == ["query"]


def test_truncation_preserves_every_url(api, make_search):
    hits = [{"title": None, "url": f"https://example.org/{n}", "content": "word " * 5000} for n in range(20)]
    api.set_responses(Response({"results": hits}))
    text = make_search().invoke(QUERY | {"max_results": 20})
    assert len(text) < 6000
    assert all(f"URL: {hit['url']}\n" in text for hit in hits)


def test_empty_results_are_not_an_error(api, make_search):
    api.set_responses(make_results())
    message = make_search().invoke({"type": "tool_call", "id": "1", "name": "web_search", "args": QUERY})
    assert (message.status, message.artifact) == ("success", [])
    assert "nothing was found" in message.content


def test_domains_are_filtered_on_client(api, make_search):
    kept = ["https://example.org/a", "https://Docs.Example.org:8443/", "https://example.com/blog/1"]
    dropped = [
        "https://example.net/example.org",
        "https://badexample.org/",
        "https://example.org.example.net/",
        "https://example.org@example.net/",
        "https://ads.example.org/",
        "https://example.com/blogger",
    ]
    api.set_responses(make_results(*dropped, *kept))
    search = make_search(
        include_domains=["example.org", "example.com/blog"], exclude_domains="ads.example.org"
    )
    assert search.call(QUERY).urls == kept
    assert json.loads(api.last_request.body)["exclude_domains"] == ["ads.example.org"]


@pytest.mark.parametrize(
    ("status", "attempt_count"), [(400, 1), (401, 1), (403, 1), (432, 1), (433, 1), (429, 3), (500, 3)]
)
async def test_http_error_raises_tool_error_with_detail(api, make_search, status, attempt_count):
    api.set_responses(make_error(status, f"Trouble with {KEY} here"))
    expected = rf"HTTP {status}: Trouble with \[redacted\] here"
    with pytest.raises(ToolError, match=expected):
        make_search().invoke(QUERY)
    with pytest.raises(ToolError, match=expected):
        await make_search().ainvoke(QUERY)
    assert len(api.requests) == 2 * attempt_count


@pytest.mark.parametrize(
    "failure", [make_error(429, **{"Retry-After": "0"}), Response(b"<h1>Down", 502), DISCONNECT]
)
def test_transient_failure_is_retried(api, make_search, failure):
    api.set_responses(failure, make_results("https://example.org/"))
    assert make_search().call(QUERY).urls == ["https://example.org/"]


@pytest.mark.parametrize(
    "body", [b"<html>", {"error": "x"}, {"results": None}, {"results": [{"title": "No URL"}]}]
)
def test_malformed_response_raises(api, make_search, body):
    api.set_responses(Response(body))
    with pytest.raises(ToolError, match="not a list of results"):
        make_search().invoke(QUERY)


def test_retry_after_beyond_timeout_is_reported_without_retry(api, make_search):
    api.set_responses(make_error(429, **{"Retry-After": "60"}))
    with pytest.raises(ToolError, match="HTTP 429: Slow down"):
        make_search().invoke(QUERY)
    assert len(api.requests) == 1


def test_timeout_raises_tool_error(api, make_search):
    api.set_responses(Response(lambda _: api.closing.wait()))
    with pytest.raises(ToolError, match=r"no answer came in 0.2 s"):
        make_search(timeout=0.2).invoke(QUERY)


@pytest.mark.parametrize("arguments", [{"query": "x" * 401}, {"query": " "}, QUERY | {"max_results": 21}])
def test_argument_limits_are_validated_before_request(api, make_search, arguments):
    with pytest.raises((InvalidArgumentsError, ToolError), match=r"400|blank|20"):
        make_search().invoke(arguments)
    assert api.requests == []
