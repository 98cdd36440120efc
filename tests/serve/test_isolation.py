"""A slow or large request delays no other client."""

import json
import select
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Annotated

import pytest
from langchain_core.runnables import RunnableGenerator, RunnableLambda
from pydantic import AfterValidator, BaseModel

from langchain_fnextract import Caller, Extractor
from tests.extraction.shapes import people
from tests.server import fills

ECHO = RunnableLambda(lambda value: value)


@pytest.fixture
def open_request():
    """A function that sends the headers of a POST and `body`, and returns the open socket."""
    with ExitStack() as stack:

        def send_request(client, path, body, content_length=None):
            connection = stack.enter_context(
                socket.create_connection(("127.0.0.1", client.base_url.port), 10)
            )
            head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {content_length or len(body)}"
            connection.sendall(f"{head}\r\n\r\n".encode() + body)
            return connection

        send_request.close_all = stack.close
        yield send_request


def assert_echo_responds(client):
    assert client.post("/echo/invoke", json={"input": "Hi"}, timeout=10).json()["output"] == "Hi"


def test_incomplete_bodies_hold_no_slot(serve_runnables, open_request):
    client = serve_runnables({"echo": ECHO}, max_concurrency=2, max_waiting=0)
    connections = [open_request(client, "/echo/invoke", b'{"input": ', 14) for _ in range(64)]
    assert_echo_responds(client)
    connections[0].sendall(b'"A"}')
    assert connections[0].recv(12) == b"HTTP/1.1 200"
    open_request.close_all()


def test_incomplete_bodies_use_little_memory(serve_runnables, open_request):
    client, body = serve_runnables({"echo": ECHO}), b" " * 8_000_000
    assert_echo_responds(client)
    tracemalloc.start()
    try:
        for _ in range(12):
            open_request(client, "/echo/invoke", body, len(body) + 1)
        assert_echo_responds(client)
        assert tracemalloc.get_traced_memory()[0] < len(body)
    finally:
        tracemalloc.stop()
        open_request.close_all()


def test_spooled_bodies_are_bounded_and_their_space_is_reused(serve_runnables, open_request):
    client = serve_runnables({"echo": ECHO}, max_concurrency=1, max_waiting=0, max_request_bytes=300_000)
    large_body = {"input": "x" * 200_000}
    for _ in range(3):
        assert client.post("/echo/invoke", json=large_body).json()["output"] == large_body["input"]
    connections = [open_request(client, "/echo/invoke", b" " * 200_000, 200_001) for _ in range(2)]
    readable_connections, _, _ = select.select(connections, [], [], 10)
    assert readable_connections[0].recv(12) == b"HTTP/1.1 503"
    assert_echo_responds(client)
    open_request.close_all()


def test_client_that_stops_reading_releases_its_slot(serve_runnables, open_request):
    started = threading.Event()

    async def generate_forever(_):
        started.set()
        while True:
            yield "x" * 1_000_000

    client = serve_runnables(
        {"echo": ECHO, "endless": RunnableGenerator(generate_forever)}, max_concurrency=1
    )
    open_request(client, "/endless/stream", b'{"input": 1}')
    assert started.wait(10)
    assert_echo_responds(client)
    open_request.close_all()


def test_slow_sync_steps_do_not_exhaust_the_threads(serve_runnables):
    request_count = 40  # more than asyncio's largest default pool
    barrier = threading.Barrier(request_count, timeout=10)
    client = serve_runnables({"slow": RunnableLambda(lambda _: barrier.wait())})
    with ThreadPoolExecutor(request_count) as pool:
        responses = pool.map(lambda _: client.post("/slow/invoke", json={"input": 1}), range(request_count))
        assert sorted(response.json()["output"] for response in responses) == list(range(request_count))


@pytest.mark.parametrize("route", ["invoke", "stream"])
@pytest.mark.parametrize(
    "large_input",
    [{"text": "Ada", "examples": [["Ada", [{"name": "Ada"}]]]}, "Ada rows. " * 5000],
    ids=["examples", "text"],
)
def test_large_extraction_does_not_block_the_event_loop(serve_runnables, server, llm, route, large_input):
    statuses = []

    def request_health(name):
        statuses.append(client.get("/health", timeout=3).status_code)
        return name

    class Person(BaseModel):
        name: Annotated[str, AfterValidator(request_health)]

    server.respond = fills({"items": [{"name": "Ada"}]})
    client = serve_runnables({"people": Extractor(list[Person], llm)})
    response = client.post(f"/people/{route}", json={"input": large_input})
    assert '"complete": true' in response.text and set(statuses) == {200}


def test_too_many_examples_or_messages_return_413(serve_runnables, extractor, llm, server):
    def get_time() -> str:
        """Return the time."""

    client = serve_runnables({"people": extractor, "clock": Caller([get_time], llm), "echo": ECHO})
    example, block = ["Ada is 36.", people(("Ada", 36))], {"type": "text", "text": "Hi."}
    for name, value in [
        ("people", {"text": "Hm.", "examples": [example] * 20_000}),
        ("clock", ["Hi."] * 1001),
        ("clock", {"messages": [{"role": "user", "content": [block] * 1001}]}),
    ]:
        response = client.post(f"/{name}/invoke", content=json.dumps({"input": value}))
        assert response.status_code == 413 and "max_messages" in response.json()["detail"]
    assert not server.requests
    assert client.post("/echo/invoke", json={"input": ["Hi."] * 1001}).status_code == 200
    input_at_limit = {"text": "Hm.", "examples": [example] * 1000}
    assert client.post("/people/invoke", json={"input": input_at_limit}).status_code == 200
