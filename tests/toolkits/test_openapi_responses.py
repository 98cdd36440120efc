"""Results, errors, retries and limits."""

import asyncio
import gzip

import pytest

from langchain_fnextract import ToolError
from tests.toolkits.loopback import DISCONNECT, Response, make_body, make_spec

CALL = {"type": "tool_call", "id": "1", "name": "op", "args": {}}


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (Response({"city": "여수"}), {"city": "여수"}),
        (Response(b'\xef\xbb\xbf{"a": 1}', headers={"Content-Type": "text/plain"}), {"a": 1}),
        (Response(b"caf\xe9", headers={"Content-Type": "text/plain; charset=latin-1"}), "café"),
        (Response(b"007", headers={"Content-Type": "text/plain"}), "007"),
        (Response(b"\x89PNG\x00", headers={"Content-Type": "image/png"}), b"\x89PNG\x00"),
        (Response(gzip.compress(b"[1]"), headers={"Content-Encoding": "gzip"}), [1]),
        (Response(b"", 204), {"status": 204}),
        (Response(b"", 201, {"Location": "/things/7"}), {"status": 201, "location": "/things/7"}),
    ],
)
def test_response_is_decoded_by_content_type(api, make_tool, response, expected):
    api.set_responses(response)
    assert make_tool(make_spec()).call({}) == expected


async def test_message_is_truncated_and_artifact_is_complete(api, make_tool):
    api.set_responses(Response(rows := [{"city": "여수", "n": n} for n in range(5000)]))
    tool = make_tool(make_spec(), max_chars=500)
    message = await tool.ainvoke(CALL)
    assert message.artifact == rows
    assert message.content.startswith('[{"city": "여수"')
    assert len(message.content) < 600
    assert "of 5000 items" in message.content
    assert tool.invoke({}) == message.content


def test_message_mentions_next_page(api, make_tool):
    api.set_responses(Response([1, 2], headers={"Link": '</things?page=2>; rel="next"'}))
    message = make_tool(make_spec()).invoke(CALL)
    assert (message.artifact, message.content) == (
        [1, 2],
        "This is one page, and more results are on the next.\n[1, 2]",
    )


def test_http_error_includes_remedy(api, make_tool):
    api.set_responses(Response({"message": "No such boat"}, 404))
    message = make_tool(make_spec()).invoke(CALL)
    assert message.status == "error"
    assert message.content == (
        'GET /things failed with HTTP 404 Not Found: {"message": "No such boat"} Check the names and ids.'
    )
    assert len(api.requests) == 1


def test_long_error_is_truncated(api, make_tool):
    api.set_responses(Response(b"wrong " * 100_000, 400))
    with pytest.raises(ToolError, match=r"\[cut\]") as exc_info:
        make_tool(make_spec()).call({})
    assert len(str(exc_info.value)) < 2000


@pytest.mark.parametrize("failure", [Response({}, 503), Response({}, 429, {"Retry-After": "0"}), DISCONNECT])
def test_only_safe_methods_are_retried(api, make_tool, failure):
    api.set_responses(failure, failure, Response("done"))
    assert make_tool(make_spec()).call({}) == "done"
    for method in ("post", "put", "patch", "delete"):
        api.requests.clear()
        api.set_responses(failure, Response())
        with pytest.raises(ToolError, match="may have been made" if failure is DISCONNECT else "HTTP"):
            make_tool(make_spec(method=method)).call({})
        assert len(api.requests) == 1


def test_retries_stop_at_max_retries(api, make_tool):
    api.set_responses(Response({}, 500))
    with pytest.raises(ToolError, match="HTTP 500"):
        make_tool(make_spec()).call({})
    assert len(api.requests) == 3


@pytest.mark.parametrize("delay", ["60", "3600"])
def test_retry_after_beyond_timeout_is_reported_without_retry(api, make_tool, delay):
    api.set_responses(Response({}, 429, {"Retry-After": delay}))
    with pytest.raises(ToolError, match=f"after {delay} s"):
        make_tool(make_spec()).call({})
    assert len(api.requests) == 1


def test_retry_after_above_policy_maximum_is_reported_without_retry(api, make_tool):
    api.set_responses(Response({}, 429, {"Retry-After": "121"}))
    with pytest.raises(ToolError, match="after 121 s"):
        make_tool(make_spec(), timeout=600).call({})
    assert len(api.requests) == 1


def test_retry_after_ms_takes_precedence(api, make_tool):
    api.set_responses(Response({}, 429, {"Retry-After": "3600", "Retry-After-Ms": "1"}), Response("done"))
    assert make_tool(make_spec()).call({}) == "done"


def make_slow_response(api, on_close=None):
    def write_slowly(handler):
        try:
            while not api.closing.wait(0.01):
                handler.wfile.write(b" ")
        finally:
            if on_close:
                on_close()

    return Response(write_slowly)


def test_timeout_covers_slow_response_body(api, make_tool):
    api.set_responses(make_slow_response(api))
    with pytest.raises(ToolError, match=r"no full answer .* 0.2 s"):
        make_tool(make_spec(), timeout=0.2).call({})


async def test_cancellation_closes_connection(api, make_tool):
    closed, loop = asyncio.Event(), asyncio.get_running_loop()
    api.set_responses(make_slow_response(api, lambda: loop.call_soon_threadsafe(closed.set)))
    task = asyncio.create_task(make_tool(make_spec()).ainvoke({}))
    while not api.requests:
        await asyncio.sleep(0.005)
    task.cancel()
    await asyncio.wait_for(closed.wait(), 10)
    assert task.cancelled()


def test_oversized_response_is_rejected(api, make_tool):
    def write_endlessly(handler):
        while True:
            handler.wfile.write(b"0" * 65536)

    gzip_bomb = Response(gzip.compress(b"0" * 2_000_000), headers={"Content-Encoding": "gzip"})
    api.set_responses(
        Response(write_endlessly), gzip_bomb, Response(b"", headers={"Content-Encoding": "gzip, gzip"})
    )
    tool = make_tool(make_spec(), max_response_bytes=100_000)
    for cause in ("limit of 100,000 bytes", "limit of 100,000 bytes", "compressed more than once"):
        with pytest.raises(ToolError, match=cause):
            tool.call({})


@pytest.mark.parametrize(
    ("status", "method", "body"), [(301, "POST", b"1"), (303, "GET", b""), (307, "POST", b"1")]
)
def test_same_origin_redirect_is_followed(api, make_tool, status, method, body):
    api.set_responses(Response(b"", status, {"Location": "/moved?k=key-1"}), Response("there"))
    tool = make_tool(
        make_spec(method="post", requestBody=make_body({})), token="t0ken", params={"k": "key-1"}
    )
    assert tool.call({"body": 1}) == "there"
    assert (api.last_request.method, api.last_request.target, api.last_request.body) == (
        method,
        "/moved?k=key-1",
        body,
    )
    assert api.last_request.headers["authorization"] == "Bearer t0ken"


def test_redirect_loop_raises(api, make_tool):
    api.set_responses(Response(b"", 302, {"Location": "/things"}))
    with pytest.raises(ToolError, match="more than 5 times"):
        make_tool(make_spec()).call({})


def test_tool_works_across_event_loops_and_stores_no_cookies(api, make_tool):
    api.set_responses(Response(1, headers={"Set-Cookie": "sid=1"}))
    tool = make_tool(make_spec())
    assert [asyncio.run(tool.acall({})), asyncio.run(tool.acall({})), tool.call({})] == [1, 1, 1]
    assert api.last_request.headers["cookie"] is None
