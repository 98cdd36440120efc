import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.testclient import TestClient
from langchain_core.runnables import RunnableLambda

from langchain_fnextract import SchemaError
from langchain_fnextract.serve import create_app
from tests.extraction.shapes import census, read_census

ECHO = {"echo": RunnableLambda(lambda value: value)}
REQUEST_OPTIONS = {"json": {"input": "Hi"}}


def test_api_key_is_required_on_every_route_except_health(serve_runnables):
    client = serve_runnables(ECHO, "s3cret\n")
    assert client.get("/health").json() == {"status": "ok"}
    for path in ("/", "/docs", "/openapi.json", "/echo/playground/", "/echo/input_schema", "/echo/health"):
        assert client.get(path).status_code == 401
    for authorization in (
        b"",
        b"s3cret",
        b"Bearer",
        b"Bearer s3cre",
        b"Bearer \xe9",
        b"Basic !",
        b"Token s3cret",
    ):
        response = client.post("/echo/invoke", **REQUEST_OPTIONS, headers={"Authorization": authorization})
        assert response.status_code == 401 and "Bearer" in response.headers["WWW-Authenticate"]
    headers = {"Authorization": "bearer s3cret", "Host": "api.example", "Origin": "https://app.example"}
    assert client.post("/echo/invoke", **REQUEST_OPTIONS, headers=headers).json()["output"] == "Hi"
    assert client.post("/echo/invoke", **REQUEST_OPTIONS, auth=("anyone", "s3cret")).status_code == 200
    cross_origin_headers = {"Origin": "https://app.example"}
    assert (
        client.post(
            "/echo/invoke", **REQUEST_OPTIONS, auth=("", "s3cret"), headers=cross_origin_headers
        ).status_code
        == 403
    )


def test_keyless_server_rejects_cross_origin_and_proxied_requests(serve_runnables):
    client = serve_runnables(ECHO)
    port = client.base_url.port
    for headers, status in [
        ({"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": f"[::1]:{port}"}, 200),
        ({"Host": f"site.example:{port}", "Origin": f"http://site.example:{port}"}, 403),
        ({"Host": "localhost.site.example"}, 403),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"X-Forwarded-For": "192.0.2.7"}, 403),
    ]:
        assert client.post("/echo/invoke", **REQUEST_OPTIONS, headers=headers).status_code == status, headers


async def test_keyless_app_rejects_a_non_loopback_server_address():
    # The transport is in-process, so this address only appears in the ASGI scope.
    transport = httpx.ASGITransport(create_app(ECHO))
    async with httpx.AsyncClient(transport=transport, base_url="http://192.0.2.1") as client:
        response = await client.post("/echo/invoke", **REQUEST_OPTIONS, headers={"Host": "localhost"})
    assert response.status_code == 403 and "API key" in response.json()["detail"]


def test_in_process_test_client_needs_no_api_key():
    assert TestClient(create_app(ECHO)).post("/echo/invoke", **REQUEST_OPTIONS).json()["output"] == "Hi"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"runnables": ECHO, "api_key": ""}, "api_key must be a non-empty string"),
        ({"runnables": {}}, "runnables must be a dict"),
        ({"runnables": {"a b": ECHO["echo"]}}, "route name must be ASCII"),
        ({"runnables": {"it": len}}, "must be an Extractor"),
        ({"runnables": ECHO, "max_concurrency": 0}, "max_concurrency must be an integer >= 1, got 0"),
    ],
)
def test_create_app_rejects_invalid_arguments(arguments, expected_message):
    with pytest.raises(SchemaError, match=expected_message):
        create_app(**arguments)


def test_oversized_request_or_batch_returns_413(serve_runnables):
    client = serve_runnables(ECHO, max_request_bytes=1000, max_batch=3)
    assert client.post("/echo/invoke", json={"input": "x" * 900}).status_code == 200
    assert client.post("/echo/invoke", json={"input": "x" * 1000}).status_code == 413
    chunked_body = iter([b'{"input": "', b"x" * 600, b"x" * 600, b'"}'])
    assert client.post("/echo/invoke", content=chunked_body).status_code == 413
    assert client.post("/echo/batch", json={"inputs": [1, 2, 3]}).json()["output"] == [1, 2, 3]
    assert client.post("/echo/batch", json={"inputs": [1, 2, 3, 4]}).status_code == 413


def test_full_queue_returns_503_and_admitted_requests_complete(serve_runnables):
    release, started_values = threading.Event(), []

    def wait_for_release(value):
        started_values.append(value)
        release.wait(20)
        return value

    client = serve_runnables({"slow": RunnableLambda(wait_for_release)}, max_concurrency=2, max_waiting=3)
    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(client.post, "/slow/invoke", json={"input": index}) for index in range(8)]
        while sum(future.done() for future in futures) < 3 or len(started_values) < 2:
            time.sleep(0.01)
        assert len(started_values) == 2 and client.get("/health").status_code == 200
        release.set()
    responses = [future.result() for future in futures]
    assert [response.headers["Retry-After"] for response in responses if response.status_code == 503] == [
        "1"
    ] * 3
    assert [
        response.json()["output"] == index for index, response in enumerate(responses) if response.is_success
    ] == [True] * 5


@pytest.mark.parametrize("route", ["invoke", "stream", "stream_log"])
def test_request_is_cancelled_when_the_client_disconnects(serve_runnables, route):
    cancelled = threading.Event()

    async def wait_forever(_):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    client = serve_runnables({"slow": RunnableLambda(wait_forever), **ECHO}, max_concurrency=1)
    client.post("/echo/invoke", **REQUEST_OPTIONS)
    with pytest.raises(httpx.ReadTimeout):
        client.post(f"/slow/{route}", **REQUEST_OPTIONS, timeout=httpx.Timeout(10, read=0.3))
    assert cancelled.wait(10)
    assert client.post("/echo/invoke", **REQUEST_OPTIONS).status_code == 200


def test_concurrent_clients_receive_their_own_responses(serve_runnables, extractor, server):
    server.respond = lambda request: read_census(request, delay=0.01)
    client = serve_runnables({"people": extractor.with_options(max_concurrency=3)})

    def extract_name(index):
        response = client.post("/people/invoke", json={"input": f"Name{index:04} is 30 and lives in Oban."})
        return response.json()["output"]["data"]["people"][0]["name"]

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(extract_name, range(40))) == [row[0] for row in census(40)[1]]
    assert server.peak_concurrency <= 3
