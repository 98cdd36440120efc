"""A real FastAPI app, called through the spec that it generates."""

import socket
import threading
from datetime import date
from enum import StrEnum
from typing import Annotated, Literal

import pytest
import uvicorn
from fastapi import Cookie, Depends, FastAPI, Form, Header, HTTPException, Query, UploadFile
from fastapi.security import APIKeyHeader
from pydantic import BaseModel, Field

from langchain_fnextract import InvalidArgumentsError, OpenAPIToolkit, ToolError

app = FastAPI(generate_unique_id_function=lambda route: route.name)


class Size(StrEnum):
    small = "S"
    medium = "M"


class Shelf(BaseModel):
    label: str
    above: "Shelf | None" = None


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: list[str]


class BoatUpdate(BaseModel):
    owner: str | None = "nobody"
    note: str | None = None
    stock: dict[str, int] = {}
    pet: Annotated[Cat | Dog, Field(discriminator="kind")] | None = None


@app.get("/boats/{name}")
def find_boat(
    name: str,
    sizes: Annotated[list[Size] | None, Query()] = None,
    since: date | None = None,
    afloat: bool = True,
    x_trace: Annotated[str | None, Header()] = None,
    theme: Annotated[str | None, Cookie()] = None,
):
    return [name, sizes, since, afloat, x_trace, theme]


@app.get("/boats/{name}/key")
def get_boat_key(name: str, key: Annotated[str, Depends(APIKeyHeader(name="X-Key"))]):
    if key != "open-sesame":
        raise HTTPException(403, "Wrong key")
    return name


@app.patch("/boats/{name}")
def update_boat(name: str, update: BoatUpdate):
    return update.model_dump(exclude_unset=True)


@app.post("/shelves")
def create_shelf(shelf: Shelf):
    return shelf


@app.post("/scores")
def sum_scores(scores: list[int]):
    if not scores:
        raise HTTPException(422, "Give at least one score")
    return sum(scores)


@app.post("/signups")
def sign_up(name: Annotated[str, Form()], days: Annotated[list[int], Form()]):
    return [name, days]


@app.post("/uploads")
def upload_files(
    files: list[UploadFile], tags: Annotated[list[str], Form()], cover: UploadFile | None = None
):
    return [[(file.filename, file.file.read().decode()) for file in [*files, cover] if file], tags]


@pytest.fixture(scope="module")
def tools():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/openapi.json"
        toolkit = OpenAPIToolkit.from_spec(url, allow_writes=True, api_key="open-sesame")
        yield {tool.name: tool for tool in toolkit.get_tools()}
        server.should_exit = True
        thread.join()


CASES = [
    ("find_boat", {"name": "Ægir 100%?"}, ["Ægir 100%?", None, None, True, None, None]),
    (
        "find_boat",
        {
            "name": "a",
            "sizes": ["S", "M"],
            "since": "2026-02-01",
            "afloat": False,
            "x-trace": "t",
            "theme": "x==",
        },
        ["a", ["S", "M"], "2026-02-01", False, "t", "x=="],
    ),
    ("get_boat_key", {"name": "a"}, "a"),
    ("update_boat", {"name": "a", "body": {"owner": None}}, {"owner": None}),
    ("update_boat", {"name": "a", "body": {"stock": {"oars": 2}}}, {"stock": {"oars": 2}}),
    (
        "update_boat",
        {"name": "a", "body": {"pet": {"kind": "dog", "tricks": ["sit"]}}},
        {"pet": {"kind": "dog", "tricks": ["sit"]}},
    ),
    (
        "create_shelf",
        {"body": {"label": "a", "above": {"label": "b", "above": {"label": "c"}}}},
        {"label": "a", "above": {"label": "b", "above": {"label": "c", "above": None}}},
    ),
    ("sum_scores", {"body": [1, 2]}, 3),
    ("sign_up", {"body": {"name": "여수 & co", "days": [1, 2]}}, ["여수 & co", [1, 2]]),
    (
        "upload_files",
        {
            "body": {
                "files": ["one", {"filename": "b.txt", "content": "two"}],
                "tags": ["x", "y"],
                "cover": "c",
            }
        },
        [[["files", "one"], ["b.txt", "two"], ["cover", "c"]], ["x", "y"]],
    ),
]


@pytest.mark.parametrize(("name", "arguments", "expected"), CASES)
async def test_app_receives_arguments_unchanged(tools, name, arguments, expected):
    assert tools[name].call(arguments) == expected  # sync, inside a running loop
    assert await tools[name].acall(arguments) == expected


def test_optional_parameter_has_no_null_type(tools):
    assert tools["find_boat"].args["sizes"] == {
        "type": "array",
        "items": {"type": "string", "enum": ["S", "M"]},
    }


def test_recursive_body_is_validated_at_every_depth(tools):
    with pytest.raises(InvalidArgumentsError, match="above/above/label"):
        tools["create_shelf"].call({"body": {"label": "a", "above": {"label": "b", "above": {}}}})


def test_error_includes_server_detail(tools):
    with pytest.raises(ToolError, match=r"POST /scores failed with HTTP 422 .*at least one score"):
        tools["sum_scores"].call({"body": []})


def test_slash_in_path_argument_is_rejected(tools):
    # This server decodes %2F before it routes.
    with pytest.raises(ToolError, match="without a slash"):
        tools["find_boat"].call({"name": "a/key"})
