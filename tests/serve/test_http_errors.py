import json

import httpx
import pytest
from langchain_core.runnables import RunnableLambda
from langserve import RemoteRunnable

from langchain_fnextract import Caller
from langchain_fnextract.serve import connect
from tests.extraction.shapes import census, read_census
from tests.serve.apps import get_url
from tests.server import Answer, calls, error, says

SENSITIVE_MESSAGE = "Incorrect API key provided: sk-te****key, for org-private"


def ring_room(number: int) -> str:
    """Ring a room."""
    return f"rang {number}"


def assert_no_secrets(response, server):
    for secret in ("sk-te", "org-private", "Traceback", f":{server.server_port}"):
        assert secret not in json.dumps({**response.json(), "metadata": None})


def test_invalid_input_returns_422_with_the_cause(serve_runnables, extractor, llm, server):
    client = serve_runnables({"people": extractor, "hotel": Caller([ring_room], llm)})
    image_message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "photo.png"}}]}
    for name, body, expected_message in [
        ("people", "{", "not JSON"),
        ("people", b'{"input": "caf\xe9"}', "UTF-8"),
        ("people", "[" * 5000, "not JSON"),
        ("people", {"text": "Hm."}, 'no "input"'),
        ("people", {"input": "Hm.", "model": "openai:other"}, "unknown key 'model'"),
        ("people", {"input": 7}, "7"),
        ("people", {"input": " "}, "empty"),
        ("people", {"input": {"path": "report.pdf"}}, "unknown key 'path'"),
        ("people", {"input": {"text": "Hm.", "examples": [["a", {"people": 3}]]}}, "Example 1"),
        ("people", {"input": {"text": "Hm.", "examples": [image_message]}}, "text only"),
        ("hotel", {"input": [image_message]}, "text only"),
        ("hotel", {"input": {"messages": [["user", image_message["content"]]]}}, "text only"),
        ("hotel", {"input": [{"role": "wizard", "content": "Hm."}]}, "wizard"),
        ("hotel", {"input": []}, "empty"),
    ]:
        for route in ("invoke", "stream"):
            content = json.dumps(body) if isinstance(body, dict) else body
            response = client.post(f"/{name}/{route}", content=content)
            assert response.status_code == 422 and expected_message in response.json()["detail"], body
    assert client.post("/people/batch", json={"inputs": "Hm."}).status_code == 422
    assert not server.requests


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_body_with_a_byte_order_mark_is_decoded(serve_runnables, extractor, server, encoding):
    body = '{"input": "Café."}\r\n'.encode(encoding)
    assert serve_runnables({"people": extractor}).post("/people/invoke", content=body).status_code == 200
    assert server.requests[0].text == "Café."


def test_request_cannot_select_a_file_or_model(serve_runnables, extractor, server, tmp_path):
    (file := tmp_path / "private.txt").write_text("Private words.")
    config = {"configurable": {"model": "other"}}
    serve_runnables({"people": extractor}).post("/people/invoke", json={"input": str(file), "config": config})
    assert [(request.text, request["model"]) for request in server.requests] == [(str(file), "scripted")]


def test_provider_error_is_returned_redacted_without_retries(serve_runnables, extractor, llm, server, caplog):
    collecting_extractor = extractor.with_options(on_error="collect")
    client = serve_runnables(
        {"people": extractor, "all": collecting_extractor, "hotel": Caller([ring_room], llm)}
    )
    for reply, status, retry_after in [
        (error(429, SENSITIVE_MESSAGE, retry_after="17"), 429, "17"),
        (error(429, SENSITIVE_MESSAGE, retry_after=None), 429, "1"),
        (error(429, SENSITIVE_MESSAGE, "insufficient_quota"), 502, None),
        (error(401, SENSITIVE_MESSAGE), 502, None),
        (error(500, SENSITIVE_MESSAGE), 502, None),
    ]:
        server.respond = reply
        for route in ("people/invoke", "people/stream", "all/invoke", "hotel/invoke"):
            server.requests.clear()
            response = client.post(route, json={"input": "Hm."})
            assert (response.status_code, response.headers.get("Retry-After")) == (status, retry_after)
            assert len(server.requests) == 1
            assert_no_secrets(response, server)
    assert "org-private" in caplog.text


def test_malformed_reply_returns_502_without_the_provider_address(serve_runnables, extractor, server, llm):
    server.respond = Answer(body={"choices": []})
    client = serve_runnables({"people": extractor, "hotel": Caller([ring_room], llm)})
    for name in ("people", "hotel"):
        response = client.post(f"/{name}/invoke", json={"input": "Hm."})
        assert response.status_code == 502
        assert_no_secrets(response, server)


def test_explicit_max_retries_is_kept(serve_runnables, extractor, server):
    server.script(error(429))
    client = serve_runnables({"people": extractor.with_options(max_retries=1)})
    assert client.post("/people/invoke", json={"input": "Hm."}).json()["output"]["complete"]


@pytest.mark.parametrize(
    "failed_reply", [says("Sorry."), error(500, SENSITIVE_MESSAGE), error(401, SENSITIVE_MESSAGE)]
)
def test_incomplete_extraction_returns_the_partial_result(serve_runnables, extractor, server, failed_reply):
    server.respond = lambda request: failed_reply if "Name0011" in str(request) else read_census(request)
    client, text = serve_runnables({"people": extractor.with_options(max_concurrency=1)}), census(12)[0]
    response = client.post("/people/invoke", json={"input": text})
    output = response.json()["output"]
    assert not output["complete"] and len(output["data"]["people"]) >= 8
    assert [(p["kind"], p["end"]) for p in output["problems"]] == [("failed_chunk", len(text))]
    assert_no_secrets(response, server)
    assert list(RemoteRunnable(get_url(client, "people")).stream(text))[-1] == output


def test_partial_extraction_inside_a_chain_returns_502(serve_runnables, extractor, server):
    server.respond = lambda request: (
        error(400, SENSITIVE_MESSAGE) if "Name0011" in request.text else read_census(request)
    )
    chain = extractor | (lambda result: result.text) | extractor
    client = serve_runnables(
        {"twice": chain, "wrapped": extractor.with_config(tags=["a"]).with_fallbacks([extractor])}
    )
    response = client.post("/twice/invoke", json={"input": census(12)[0]})
    assert response.status_code == 502 and response.json()["partial"]["complete"] is False
    assert_no_secrets(response, server)
    assert client.post("/wrapped/invoke", json={"input": census(12)[0]}).json()["output"]["data"]["people"]


def test_failed_item_does_not_fail_the_batch(serve_runnables, extractor, server, llm):
    server.respond = lambda request: (
        error(429, retry_after="3") if "Busy" in request.text else read_census(request)
    )
    client = serve_runnables({"people": extractor, "hotel": Caller([ring_room], llm)})
    inputs = [census(1)[0], 7, "Busy.", census(2)[0]]
    first, invalid, rate_limited, last = RemoteRunnable(get_url(client, "people")).batch(inputs)
    assert [len(item["data"]["people"]) for item in (first, last)] == [1, 2]
    assert invalid["error"]["status_code"] == 422
    assert (rate_limited["error"]["status_code"], rate_limited["error"]["retry_after"]) == (429, 3)
    assert invalid.keys() == rate_limited.keys() == {*first, "error"}
    results = connect(get_url(client, "people")).batch(inputs)
    assert [result.complete for result in results] == [True, False, False, True]

    server.respond = says("Hello.")
    successful, empty = connect(get_url(client, "hotel")).batch(["Hi.", ""])
    assert successful.answer == "Hello." and empty["error"]["status_code"] == 422


def test_calls_that_ran_before_a_failure_are_reported(serve_runnables, server, llm):
    client = serve_runnables({"hotel": Caller([ring_room], llm)})
    server.script(*[calls(("ring_room", {"number": 4})), error(429)] * 2)
    response = client.post("/hotel/invoke", json={"input": "Ring 4."})
    assert response.status_code == 429 and response.json()["partial"]["calls"][0]["result"] == "rang 4"

    snapshots = []
    with pytest.raises(httpx.HTTPStatusError, match="limiting the rate") as raised:
        snapshots.extend(RemoteRunnable(get_url(client, "hotel")).stream("Ring 4."))
    assert raised.value.response.status_code == 429 and snapshots[-1]["calls"][0]["result"] == "rang 4"


def test_unexpected_exception_returns_500_and_is_only_logged(serve_runnables, caplog):
    def raise_runtime_error(_):
        raise RuntimeError("password=hunter2")

    response = serve_runnables({"it": RunnableLambda(raise_runtime_error)}).post(
        "/it/invoke", json={"input": 1}
    )
    assert response.status_code == 500 and "hunter2" not in response.text and "hunter2" in caplog.text


def test_streams_do_not_expose_the_prompt(serve_runnables, extractor):
    client = serve_runnables({"people": extractor.with_options(instructions="House secret.")})
    for route in ("stream", "stream_log", "stream_events"):
        events = client.post(f"/people/{route}", json={"input": census(1)[0]}).text
        assert "Name0000" in events and "House secret" not in events
