"""The serialization of each kind of parameter and body."""

import json
from email import message_from_bytes

import pytest

from langchain_fnextract import InvalidArgumentsError, OpenAPIToolkit, ToolError
from tests.toolkits.loopback import Response, make_body, make_parameter, make_spec

STRINGS = {"type": "array", "items": {"type": "string"}}
COLOR = {"type": "object", "properties": {"R": {"type": "integer"}, "G": {"type": "integer"}}}
VALUES = [({"type": "string"}, "S"), (STRINGS, ["S", "M"]), (COLOR, {"R": 1, "G": 2})]


@pytest.mark.parametrize(
    ("location", "style", "explode", "expected"),
    [
        ("query", None, None, ["v=S", "v=S&v=M", "R=1&G=2"]),
        ("query", None, False, ["v=S", "v=S,M", "v=R,1,G,2"]),
        ("query", "pipeDelimited", False, ["v=S", "v=S%7CM", "v=R%7C1%7CG%7C2"]),
        ("query", "pipeDelimited", True, ["v=S", "v=S&v=M", "R=1&G=2"]),
        ("query", "spaceDelimited", None, ["v=S", "v=S%20M", "v=R%201%20G%202"]),
        ("query", "deepObject", True, ["v=S", "v%5B%5D=S&v%5B%5D=M", "v%5BR%5D=1&v%5BG%5D=2"]),
        ("path", None, None, ["S", "S,M", "R,1,G,2"]),
        ("path", "simple", True, ["S", "S,M", "R=1,G=2"]),
        ("path", "label", False, [".S", ".S,M", ".R,1,G,2"]),
        ("path", "label", True, [".S", ".S.M", ".R=1.G=2"]),
        ("path", "matrix", False, [";v=S", ";v=S,M", ";v=R,1,G,2"]),
        ("path", "matrix", True, [";v=S", ";v=S;v=M", ";R=1;G=2"]),
        ("header", None, None, ["S", "S,M", "R,1,G,2"]),
        ("header", "simple", True, ["S", "S,M", "R=1,G=2"]),
        ("cookie", None, None, ["v=S", "v=S; v=M", "R=1; G=2"]),
        ("cookie", "form", False, ["v=S", "v=S,M", "v=R,1,G,2"]),
    ],
)
def test_parameter_styles_are_serialized(api, make_tools, location, style, explode, expected):
    style_fields = {
        key: value for key, value in {"style": style, "explode": explode}.items() if value is not None
    }
    paths = {
        f"/{index}/{'{v}' if location == 'path' else ''}": {
            "get": {"parameters": [make_parameter("v", location, schema, **style_fields)]}
        }
        for index, (schema, _) in enumerate(VALUES)
    }
    for tool, (_, value) in zip(
        make_tools({"openapi": "3.1.0", "paths": paths}).values(), VALUES, strict=True
    ):
        tool.call({"v": value})
    header_name = {"header": "v", "cookie": "cookie"}.get(location)
    actual = [
        request.headers[header_name] if header_name else request.target[3:].lstrip("?")
        for request in api.requests
    ]
    assert actual == expected


def test_array_in_path_is_comma_separated(api, make_tool):
    ids = make_parameter("ids", "path", {"type": "array", "items": {"type": "integer"}})
    make_tool(make_spec("/bins/{ids}", parameters=[ids])).invoke({"ids": [3, 4]})
    assert api.last_request.target == "/bins/3,4"


def test_scalars_are_serialized_and_escaped(api, make_tool):
    types = {"on": "boolean", "count": "int", "depth": "float", "text": "string", "unset": "string"}
    tool = make_tool(make_spec(parameters=[make_parameter(k, schema={"type": v}) for k, v in types.items()]))
    tool.invoke({"on": False, "count": 3.0, "depth": 0, "text": "a&b=c+d #여", "unset": None})
    assert api.last_request.target == "/things?on=false&count=3&depth=0&text=a%26b%3Dc%2Bd%20%23%EC%97%AC"


def test_comma_in_array_item_is_escaped(api, make_tool):
    make_tool(make_spec(parameters=[make_parameter("v", schema=STRINGS, explode=False)])).invoke(
        {"v": ["a,b", "c"]}
    )
    assert api.last_request.target == "/things?v=a%2Cb,c"


@pytest.mark.parametrize("false_text", ["false", "no", "False"])
def test_boolean_written_as_string_is_parsed(api, make_tool, false_text):
    parameters = [
        make_parameter("v", "Query", STRINGS, explode=false_text),
        make_parameter("w", required=false_text),
    ]
    make_tool(make_spec(parameters=parameters)).invoke({"v": ["a", "b"]})
    assert api.last_request.target == "/things?v=a,b"


def test_allow_reserved_and_json_content(api, make_tool):
    json_parameter = {"name": "q", "in": "query", "content": {"application/json": {"schema": COLOR}}}
    tool = make_tool(make_spec(parameters=[make_parameter("at", allowReserved=True), json_parameter]))
    tool.invoke({"at": "a/b:c&d", "q": {"R": 1}})
    assert api.last_request.target == "/things?at=a/b:c%26d&q=%7B%22R%22%3A1%7D"


def test_reserved_langchain_and_python_names_are_sent(api, make_tool):
    names = ["config", "args", "kwargs", "callbacks", "run_manager", "self", "from", "_id", "type", "page[n]"]
    make_tool(make_spec(parameters=[make_parameter(name) for name in names])).invoke(
        dict.fromkeys(names, "x")
    )
    assert api.last_request.target == "/things?" + "&".join(f"{n}=x" for n in [*names[:-1], "page%5Bn%5D"])


def test_unknown_argument_sends_no_request(api, make_tool):
    with pytest.raises(InvalidArgumentsError, match="limit"):
        make_tool(make_spec(parameters=[make_parameter("limit")])).invoke({"limt": "3"})
    with pytest.raises(InvalidArgumentsError, match="limit"):
        make_tool(make_spec()).invoke({"limit": "3"})
    assert api.requests == []


def test_same_name_in_path_and_body(api, make_tool):
    body = make_body({"type": "object", "properties": {"name": {"type": "string"}}})
    tool = make_tool(
        make_spec("/boats/{name}", "put", parameters=[make_parameter("name", "path")], requestBody=body)
    )
    tool.invoke({"name": "old", "body": {"name": "new"}})
    assert (api.last_request.method, api.last_request.target, api.last_request.body) == (
        "PUT",
        "/boats/old",
        b'{"name":"new"}',
    )


def test_duplicate_parameter_names_get_location_suffix(api, make_tool):
    parameters = [make_parameter("id"), make_parameter("id", "path"), make_parameter("body")]
    tool = make_tool(
        make_spec("/{id}", "post", parameters=parameters, requestBody=make_body({"type": "string"}))
    )
    tool.invoke({"id": "p", "id_query": "q", "body_query": "b", "body": "text"})
    assert (api.last_request.target, api.last_request.body) == ("/p?id=q&body=b", b'"text"')


def test_body_title_does_not_collide_with_parameter(api, make_tool):
    body = make_body({"title": "Rows", "type": "array", "items": {"type": "integer"}})
    tool = make_tool(make_spec("/scores", "post", parameters=[make_parameter("rows")], requestBody=body))
    tool.invoke({"rows": "all", "body": [1, 2]})
    assert (api.last_request.target, api.last_request.body) == ("/scores?rows=all", b"[1,2]")
    assert api.last_request.headers["content-type"] == "application/json"


@pytest.mark.parametrize("value", [[], 0, False, "", {}])
def test_empty_body_is_sent(api, make_tool, value):
    make_tool(make_spec(method="post", requestBody=make_body({}))).invoke({"body": value})
    assert api.last_request.body == json.dumps(value).encode()


def test_patch_sends_only_explicit_nulls(api, make_tool):
    fields = {
        "owner": {"type": "string", "nullable": True, "default": "me"},
        "state": {"type": "string", "enum": ["open"], "nullable": True},
        "colour": COLOR | {"nullable": True},
        "due": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
        "note": {"type": "string", "nullable": True},
        "size": {"type": "integer", "default": 5},
    }
    cleared = dict.fromkeys(["owner", "state", "colour", "due"])
    make_tool(make_spec(method="patch", requestBody=make_body({"properties": fields}))).invoke(
        {"body": cleared}
    )
    assert json.loads(api.last_request.body) == cleared


def test_form_body_uses_field_encodings(api, make_tool):
    fields = {"q": {"type": "string"}, "tags": STRINGS, "csv": STRINGS, "deep": COLOR, "plain": COLOR}
    encoding = {"csv": {"explode": False}, "deep": {"style": "deepObject", "explode": True}}
    body = make_body({"properties": fields}, "application/x-www-form-urlencoded", encoding=encoding)
    values = {"q": "a&b", "tags": ["x", "y"], "csv": ["x", "y"], "deep": {"R": 1}, "plain": {"R": 1}}
    make_tool(make_spec(method="post", requestBody=body)).invoke({"body": values})
    assert api.last_request.body == b"q=a%26b&tags=x&tags=y&csv=x,y&deep%5BR%5D=1&plain=%7B%22R%22%3A1%7D"


def parse_multipart(request):
    message = message_from_bytes(
        f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode() + request.body
    )
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part.get_payload(decode=True),
        )
        for part in message.get_payload()
    ]


def test_multipart_without_file_stays_multipart(api, make_tool):
    body = make_body({"properties": {"tags": STRINGS, "colour": COLOR}}, "multipart/form-data")
    make_tool(make_spec(method="post", requestBody=body)).invoke(
        {"body": {"tags": ["x", "y"], "colour": {"R": 1}}}
    )
    assert parse_multipart(api.last_request) == [
        ("tags", None, b"x"),
        ("tags", None, b"y"),
        ("colour", None, b'{"R":1}'),
    ]


def test_text_and_binary_bodies(api, make_tool):
    make_tool(make_spec(method="post", requestBody=make_body({"type": "string"}, "text/plain"))).invoke(
        {"body": "é"}
    )
    assert (api.last_request.headers["content-type"], api.last_request.body) == ("text/plain", "é".encode())
    upload = make_tool(make_spec(method="post", requestBody=make_body({}, "image/png")))
    upload.invoke({"body": {"content": "AP8=", "base64": True}})
    assert api.last_request.body == b"\x00\xff"


def make_swagger_spec(parameters, **operation):
    paths = {"/things": {"post": {"operationId": "op", "parameters": parameters, **operation}}}
    return {"swagger": "2.0", "paths": paths}


@pytest.mark.parametrize(
    ("collection", "expected"),
    [(None, "v=S,M"), ("ssv", "v=S%20M"), ("tsv", "v=S%09M"), ("pipes", "v=S%7CM"), ("multi", "v=S&v=M")],
)
def test_swagger_collection_formats(api, make_tool, collection, expected):
    declared = STRINGS | {"name": "v"} | ({"collectionFormat": collection} if collection else {})
    tool = make_tool(make_swagger_spec([declared | {"in": "query"}, declared | {"in": "formData"}]))
    tool.invoke({"v": ["S", "M"], "body": {"v": ["S", "M"]}})
    assert (api.last_request.target, api.last_request.body) == (f"/things?{expected}", expected.encode())


def test_swagger_body_and_file(api, make_tool):
    make_tool(make_swagger_spec([{"name": "pet", "in": "body", "schema": COLOR}])).invoke({"body": {"R": 1}})
    assert api.last_request.body == b'{"R":1}'
    upload = make_tool(
        make_swagger_spec([{"name": "photo", "in": "formData", "type": "file", "required": True}])
    )
    upload.invoke({"body": {"photo": "pixels"}})
    assert parse_multipart(api.last_request) == [("photo", "photo", b"pixels")]
    with pytest.raises(InvalidArgumentsError, match="photo"):
        upload.invoke({"body": {}})


@pytest.mark.parametrize(
    ("path", "expected"),
    [("/a#variant", "/a?q=1"), ("/a?force=true", "/a?force=true&q=1"), ("/a/", "/a/?q=1")],
)
def test_paths_with_fragment_or_query(api, make_tool, path, expected):
    make_tool(make_spec(path, parameters=[make_parameter("q")])).invoke({"q": "1"})
    assert api.last_request.target == expected


def test_undeclared_path_parameter_is_added(api, make_tool):
    make_tool(make_spec("/boats/{id}.json")).invoke({"id": 7})
    assert api.last_request.target == "/boats/7.json"


def test_operation_overrides_path_item_parameters(api, make_tool):
    spec = make_spec(parameters=[make_parameter("v", schema=STRINGS, explode=False)])
    spec["paths"]["/things"]["parameters"] = [make_parameter("v"), make_parameter("shared")]
    make_tool(spec).invoke({"v": ["a", "b"], "shared": "c"})
    assert api.last_request.target == "/things?v=a,b&shared=c"


def test_server_variables_are_substituted_and_validated(api, make_tool):
    variables = {"port": {"default": api.url.rpartition(":")[2]}, "version": {"default": "v1"}}
    spec = make_spec(
        root={"servers": [{"url": "http://127.0.0.1:{port}/{version}/", "variables": variables}]}
    )
    make_tool(spec, base_url=None).invoke({})
    make_tool(spec, base_url=None, server_variables={"version": "v2"}).invoke({})
    assert [request.target for request in api.requests] == ["/v1/things", "/v2/things"]
    with pytest.raises(ToolError, match=r"server_variables has the unknown name 'verison'.*version"):
        make_tool(spec, server_variables={"verison": "v2"})


def test_operation_server_overrides_root_and_base_url_overrides_both(api, other_host, make_tool):
    spec = make_spec(
        servers=[{"url": f"{other_host.url}/own"}], root={"servers": [{"url": f"{api.url}/root"}]}
    )
    make_tool(spec, base_url=None).invoke({})
    make_tool(spec, base_url=f"{api.url}/given/").invoke({})
    assert (other_host.last_request.target, api.last_request.target) == ("/own/things", "/given/things")


def test_swagger_host_and_base_path(api, make_tool):
    spec = make_swagger_spec([]) | {
        "host": api.url.removeprefix("http://"),
        "basePath": "/v2",
        "schemes": ["http"],
    }
    make_tool(spec, base_url=None).invoke({})
    assert api.last_request.target == "/v2/things"


@pytest.mark.parametrize(
    ("server", "expected"), [("/v3", "/v3/things"), ("v3", "/docs/v3/things"), (None, "/things")]
)
def test_relative_server_resolves_against_spec_url(api, server, expected):
    api.set_responses(Response(make_spec(root={"servers": [{"url": server}]} if server else {})), Response())
    OpenAPIToolkit.from_spec(f"{api.url}/docs/openapi.json").get_tools()[0].invoke({})
    assert api.last_request.target == expected


def test_relative_server_in_local_spec_requires_base_url(api, make_tool):
    spec = make_spec(root={"servers": [{"url": "/v3"}]})
    make_tool(spec).invoke({})
    make_tool(spec, base_url=f"{api.url}/v3").invoke({})
    assert [request.target for request in api.requests] == ["/v3/things", "/v3/things"]
    with pytest.raises(ToolError, match="Pass base_url"):
        make_tool(spec, base_url=None).invoke({})
