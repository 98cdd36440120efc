"""Credentials are never disclosed, and no argument can alter another part of the request."""

import base64
import json
import logging
import traceback
from urllib.parse import quote

import pytest

from langchain_fnextract import InvalidArgumentsError, OpenAPIToolkit, ToolError, to_openai_tool
from tests.toolkits.loopback import DISCONNECT, Response, make_body, make_parameter, make_spec

SECRET = "s3cret/value+1"
BASIC = base64.b64encode(f"me:{SECRET}".encode()).decode()


def make_secured_spec(location="header", name="X-Key", **operation):
    schemes = {"key": {"type": "apiKey", "in": location, "name": name}}
    return make_spec(root={"components": {"securitySchemes": schemes}}, **operation)


CREDENTIALS = [
    (make_spec(), {"token": SECRET + "\n"}, "authorization", f"Bearer {SECRET}"),
    (make_spec(), {"basic": ("me", SECRET)}, "authorization", f"Basic {BASIC}"),
    (make_spec(), {"headers": {"Authorization": f"token {SECRET}"}}, "authorization", f"token {SECRET}"),
    (make_spec(), {"params": {"apikey": SECRET}}, None, f"/things?apikey={quote(SECRET, safe='')}"),
    (make_secured_spec(), {"api_key": SECRET}, "x-key", SECRET),
    (make_secured_spec("cookie", "sid"), {"api_key": {"key": SECRET}}, "cookie", f"sid={SECRET}"),
    (make_secured_spec("query", "k"), {"api_key": SECRET}, None, f"/things?k={quote(SECRET, safe='')}"),
]
parametrize_credentials = pytest.mark.parametrize(("spec", "options", "header", "expected"), CREDENTIALS)


@parametrize_credentials
def test_credential_is_sent_and_redacted(api, caplog, spec, options, header, expected):
    caplog.set_level(logging.DEBUG)
    toolkit = OpenAPIToolkit.from_spec(spec, base_url=api.url, max_retries=0, **options)
    (tool,) = toolkit.get_tools()
    outputs = [repr(toolkit), repr(tool), tool.model_dump(), tool.to_json(), to_openai_tool(tool)]
    echo = json.dumps({"sent": expected, "secret": SECRET}).replace("/", "\\/").encode()
    api.set_responses(Response(echo), Response(echo, 401), DISCONNECT)
    outputs.append(tool.invoke({"type": "tool_call", "id": "1", "name": "op", "args": {}}))
    for _ in range(2):
        with pytest.raises(ToolError) as exc_info:
            tool.invoke({})
        outputs.append(traceback.format_exception(exc_info.value))
    assert (api.last_request.headers[header] if header else api.last_request.target) == expected
    all_output = repr(outputs) + caplog.text
    assert "[redacted]" in all_output
    assert "s3cret" not in all_output
    assert BASIC not in all_output


@parametrize_credentials
@pytest.mark.parametrize("status", [302, 307])
def test_cross_origin_redirect_is_not_followed(
    api, other_host, make_tool, status, spec, options, header, expected
):
    api.set_responses(Response(b"", status, {"Location": f"{other_host.url}/file?k={SECRET}"}))
    message = make_tool(spec, **options).invoke({"type": "tool_call", "id": "1", "name": "op", "args": {}})
    assert f"{other_host.url}/file?k=[redacted]" in message.content
    assert "another host" in message.content
    assert other_host.requests == []


def test_credentials_in_base_url_are_sent_and_redacted(api):
    url = api.url.replace("//", f"//me:{quote(SECRET, safe='')}@") + "/bot-s3cret?key=s3cret2"
    toolkit = OpenAPIToolkit.from_spec(make_spec(), base_url=url, max_retries=0)
    api.set_responses(DISCONNECT)
    with pytest.raises(ToolError) as exc_info:
        toolkit.get_tools()[0].invoke({})
    assert (api.last_request.target, api.last_request.headers["authorization"]) == (
        "/bot-s3cret/things?key=s3cret2",
        f"Basic {BASIC}",
    )
    assert "s3cret" not in f"{exc_info.value}{toolkit!r}{toolkit.get_tools()}"


def test_non_secret_header_is_not_redacted_in_results(api, make_tool):
    api.set_responses(Response({"tenant": "acme", "version": "2022-11-28"}))
    tool = make_tool(make_spec(), headers={"X-Tenant": "acme", "X-Api-Version": "2022-11-28"})
    assert tool.call({}) == {"tenant": "acme", "version": "2022-11-28"}


def test_spec_download_sends_credentials_only_to_api_host(api, other_host, make_tool):
    for host in (api, other_host):
        host.set_responses(Response(make_spec()))
        make_tool(f"{host.url}/spec.json", token=SECRET)
    assert (api.last_request.headers["authorization"], other_host.last_request.headers["authorization"]) == (
        f"Bearer {SECRET}",
        None,
    )


@pytest.mark.parametrize(
    ("spec", "options", "cause"),
    [
        (make_spec(), {"api_key": SECRET}, "declares no API key"),
        (make_secured_spec(), {"api_key": {SECRET: SECRET}}, r"API keys are \['key'\]"),
        (make_spec(), {"token": ""}, "token must be a non-empty string"),
        (make_spec(), {"token": SECRET, "basic": ("me", SECRET)}, "one of them"),
        (make_spec(), {"headers": {"X-Key": f"{SECRET}\r\nX: y"}}, "one line"),
        (make_spec(), {"headers": {f"X-Key: {SECRET}": ""}}, "not a valid header name"),
    ],
)
def test_invalid_credentials_are_rejected_without_disclosure(make_tool, spec, options, cause):
    with pytest.raises(ToolError, match=cause) as exc_info:
        make_tool(spec, **options)
    assert "s3cret" not in str(exc_info.value)


def test_reserved_headers_are_not_arguments(api, make_tool):
    names = ["x-key", "Authorization", "Host", "Cookie", "X-HTTP-Method-Override", "X-Tenant", "X-Trace"]
    tool = make_tool(
        make_secured_spec(parameters=[make_parameter(name, "header") for name in names]),
        headers={"x-tenant": "a"},
    )
    assert list(tool.args) == ["X-Trace"]
    with pytest.raises(InvalidArgumentsError):
        tool.invoke({"Authorization": "Bearer other"})
    with pytest.raises(ToolError, match="one line"):
        tool.invoke({"X-Trace": "a\r\nAuthorization: Bearer other"})
    assert api.requests == []


@pytest.mark.parametrize("location", ["query", "cookie"])
def test_object_keys_cannot_override_credential(api, make_tool, location):
    spec = make_secured_spec(
        location, "sid", parameters=[make_parameter("filter", location, {"type": "object"})]
    )
    tool = make_tool(spec, api_key=SECRET)
    with pytest.raises(ToolError, match="may not set 'sid'"):
        tool.invoke({"filter": {"sid": "other"}})
    tool.invoke({"filter": {"a": "1; sid=other&sid=other"}})
    pairs = (
        api.last_request.headers["cookie"].split(";")
        if location == "cookie"
        else api.last_request.target[8:].split("&")
    )
    assert sorted(pair.partition("=")[0].strip() for pair in pairs) == ["a", "sid"]


@pytest.mark.parametrize(
    "value", ["", ".", "..", "../admin", "a/../../b", "..\\admin", "%2e%2e", "..;/a", "/"]
)
@pytest.mark.parametrize("allow_slashes", [False, True])
def test_path_traversal_is_rejected(api, make_tool, value, allow_slashes):
    tool = make_tool(make_spec("/boats/{name}/log"), allow_path_slashes=allow_slashes)
    with pytest.raises(ToolError, match="would escape its path segment"):
        tool.invoke({"name": value})
    assert api.requests == []


def test_slash_requires_spec_extension_or_option(api, make_tool):
    spec = make_spec("/files/{name}", parameters=[make_parameter("name", "path")])
    spec["paths"]["/files/{name}/key"] = {"get": {}}
    with pytest.raises(ToolError, match="allow_path_slashes"):
        make_tool(spec).invoke({"name": "a/b c"})
    escaping_tool = make_tool(spec, allow_path_slashes=True)
    spec["paths"]["/files/{name}"]["get"]["parameters"][0]["x-multi-segment"] = True
    for tool in (escaping_tool, make_tool(spec)):
        tool.invoke({"name": "a/b c"})
        with pytest.raises(ToolError, match=r"into /files/\{name\}/key"):
            tool.invoke({"name": "a/key"})
    assert [request.target for request in api.requests] == ["/files/a%2Fb%20c", "/files/a/b%20c"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("a?b#c", "a%3Fb%23c"),
        ("{name}", "%7Bname%7D"),
        ("v1..v2", "v1..v2"),
        ("@x:1", "%40x%3A1"),
    ],
)
def test_path_argument_is_escaped_as_one_segment(api, make_tool, value, expected):
    make_tool(make_spec("/boats/{name}/log", parameters=[make_parameter("name", "path")])).invoke(
        {"name": value}
    )
    assert api.last_request.target == f"/boats/{expected}/log"


def test_file_argument_is_never_read_from_disk(api, make_tool, tmp_path):
    (path := tmp_path / "private.txt").write_text("private words")
    body = make_body({"properties": {"file": {"type": "string", "format": "binary"}}}, "multipart/form-data")
    tool = make_tool(make_spec(method="post", requestBody=body))
    for file in (str(path), f"@{path}", path.as_uri(), {"filename": f'{path}"\r\nX: y', "content": ""}):
        tool.invoke({"body": {"file": file}})
        assert b"private words" not in api.last_request.body
    assert b'filename="private.txt%22%0D%0AX: y"' in api.last_request.body


def make_spec_with_ref(ref):
    return make_spec(parameters=[make_parameter("v", schema={"$ref": ref})])


def test_ref_outside_spec_directory_is_rejected(make_tool, tmp_path):
    (outside := tmp_path / "outside.json").write_text('{"type": "string"}')
    (directory := tmp_path / "out").mkdir()
    (directory / "link.json").symlink_to(outside)
    for ref in ("../outside.json", "%2e%2e/outside.json", str(outside), outside.as_uri(), "link.json"):
        (directory / "spec.json").write_text(json.dumps(make_spec_with_ref(ref)))
        with pytest.raises(ToolError, match="outside the spec's directory"):
            make_tool(directory / "spec.json")
    with pytest.raises(ToolError, match="given as a dict"):
        make_tool(make_spec_with_ref(str(outside)))


def test_ref_to_another_host_is_rejected(api, other_host, make_tool, tmp_path):
    (local := tmp_path / "spec.json").write_text(json.dumps(make_spec_with_ref(f"{other_host.url}/a.json")))
    with pytest.raises(ToolError, match="another host"):
        make_tool(local)
    for ref in (f"{other_host.url}/v1/a.json", local.as_uri(), "../a.json", "%2e%2e/a.json"):
        api.set_responses(Response(make_spec_with_ref(ref)))
        with pytest.raises(ToolError, match=r"another host|outside the spec's directory"):
            make_tool(f"{api.url}/v1/spec.json")
    api.set_responses(
        Response(make_spec_with_ref("a.json")), Response(b"", 302, {"Location": f"{other_host.url}/a.json"})
    )
    with pytest.raises(ToolError, match="another host"):
        make_tool(f"{api.url}/v1/spec.json")
    assert other_host.requests == []
