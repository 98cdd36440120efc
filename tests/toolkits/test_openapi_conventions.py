"""Conventions of published APIs that differ from a literal reading of their specs."""

import json
from decimal import Decimal
from urllib.parse import parse_qs

import pytest

from langchain_fnextract import Caller, InvalidArgumentsError, to_openai_tool
from tests.server import calls, says
from tests.toolkits.loopback import Response, make_body, make_parameter, make_spec

TEXT = {"type": "string"}
NUMBER = {"type": "number"}
FORM = "application/x-www-form-urlencoded"
TIMESTAMP = "1712345678.000200"


def make_object(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def make_ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def add_other_operations(spec):
    spec["paths"] |= {f"/other{index}": {"get": {}} for index in range(3)}
    return spec


@pytest.mark.parametrize("location", ["query", "header", "formData"])
@pytest.mark.parametrize("description", [None, "Authentication token. Requires scope: `chat:write`"])
def test_token_parameter_is_hidden_and_sent(api, make_tool, location, description):
    parameter = {"name": "token", "in": location, "required": True, "description": description, **TEXT}
    spec = make_spec(method="post", parameters=[parameter], root={"openapi": None, "swagger": "2.0"})
    if description:
        add_other_operations(spec)
    assert "token" in json.dumps(to_openai_tool(make_tool(spec)))
    tool = make_tool(spec, token="s3cret")
    assert "token" not in json.dumps(to_openai_tool(tool))
    tool.call({})
    request = api.last_request
    assert request.headers["authorization"] == "Bearer s3cret"
    sent = [request.target == "/things?token=s3cret", request.headers["token"], request.body]
    assert [bool(value) for value in sent] == [location == name for name in ("query", "header", "formData")]
    with pytest.raises(InvalidArgumentsError):
        tool.call({"body": {"token": "x"}} if location == "formData" else {"token": "x"})


def test_token_form_field_is_sent_with_other_fields(api, make_tool):
    body = make_body(make_object("token", "text", token=TEXT, text=TEXT), FORM)
    make_tool(make_spec(method="post", requestBody=body), token="s3cret").call({"body": {"text": "hi"}})
    assert parse_qs(api.last_request.body.decode()) == {"text": ["hi"], "token": ["s3cret"]}


def test_optional_token_parameter_is_sent_only_as_header(api, make_tool):
    tool = make_tool(make_spec(parameters=[make_parameter("access_token")]), token="s3cret")
    tool.call({})
    assert (tool.args, api.last_request.target) == ({}, "/things")


@pytest.mark.parametrize(
    "spec",
    [
        make_spec(parameters=[make_parameter("token", description="The token of the next page.")]),
        make_spec("/invitations/{token}"),
        add_other_operations(make_spec(parameters=[make_parameter("token", required=True)])),
        add_other_operations(
            make_spec(parameters=[make_parameter("token", description="Access token to revoke")])
        ),
    ],
)
def test_other_tokens_stay_arguments(api, make_tool, spec):
    make_tool(spec, token="s3cret").call({"token": "abc"})
    assert api.last_request.target.endswith("abc")


@pytest.mark.parametrize(
    ("path", "name", "location", "description"),
    [
        ("/revoke", "token", "query", None),
        ("/oauth/introspect", "token", "query", "The access token."),
        ("/password/reset", "token", "query", None),
        ("/invitations/accept", "token", "header", None),
        ("/things", "token", "query", "Pagination token returned by the API"),
        ("/things", "token", "query", "The token that was emailed to the user."),
        ("/things", "X-Token", "header", "Push token of the user's device"),
        ("/things", "access_token", "query", "Access token of the Dropbox account to link."),
    ],
)
def test_credential_is_not_sent_as_another_token(api, make_tool, path, name, location, description):
    parameter = make_parameter(name, location, required=True, description=description)
    make_tool(make_spec(path, parameters=[parameter]), token="s3cret").call({name: "abc"})
    request = api.last_request
    assert request.target.endswith("=abc") or request.headers[name] == "abc"


@pytest.mark.parametrize(
    ("name", "location", "description"),
    [
        ("auth_token", "query", "Your auth token."),
        ("token", "query", "Authorization token. It identifies the payment."),
        ("X-Token", "header", None),
        ("token", "query", None),
    ],
)
def test_token_of_one_operation_in_two_stays_an_argument(make_tool, name, location, description):
    spec = make_spec(parameters=[make_parameter(name, location, required=True, description=description)])
    spec["paths"]["/other"] = {"get": {}}
    assert list(make_tool(spec, token="s3cret").args) == [name]


def test_revocation_hides_token_that_authenticates_all_operations(make_tool):
    parameters = [make_parameter("token", required=True, description="Authentication token.")]
    spec = make_spec("/auth.revoke", parameters=parameters)
    spec["paths"]["/other"] = {"get": {"parameters": parameters}}
    assert make_tool(spec, token="s3cret").args == {}


@pytest.mark.parametrize("media_type", ["application/octet-stream", "image/png", "video/*", "message/cpim"])
def test_object_under_binary_media_type_is_sent_as_json(api, make_tool, media_type):
    schemas = {"File": make_object(name=TEXT, parent=make_ref("File"))}
    body = make_body(make_ref("File"), media_type)
    spec = make_spec(method="post", requestBody=body, root={"components": {"schemas": schemas}})
    make_tool(spec).call({"body": {"name": "notes"}})
    assert api.last_request.headers["content-type"] == "application/json"
    assert json.loads(api.last_request.body) == {"name": "notes"}


def test_date_time_is_sent_as_written(api, make_tool):
    body = make_body(make_object(start={"type": "string", "format": "date-time"}))
    tool = make_tool(make_spec(method="post", requestBody=body))
    for text in [
        "2026-03-09T09:00:00",
        "2026-03-09 09:00",
        "2026-03-09t09:00:00.5z",
        "2026-03-09T09:00:00+0100",
        "2016-12-31T23:59:60Z",
        "2017-01-01T05:29:60.5+05:30",
        "2016-12-31T15:59:60",
    ]:
        tool.call({"body": {"start": text}})
        assert json.loads(api.last_request.body) == {"start": text}
    invalid_leap_seconds = ["2016-12-31T22:59:60Z", "2026-03-09T09:00:60"]
    for text in ["tomorrow", "2026-02-30T09:00:00", "2026-03-09", *invalid_leap_seconds]:
        with pytest.raises(InvalidArgumentsError):
            tool.call({"body": {"start": text}})


@pytest.mark.parametrize("numeral", [TIMESTAMP, "0.12345678901234567890123", "0.00000010", "2.5", "7"])
def test_number_sent_as_text_keeps_every_digit(api, make_tool, numeral):
    parameters = [
        make_parameter("id", "path", NUMBER),
        make_parameter("all", schema={"type": "array", "items": NUMBER}),
        make_parameter("ts", "header", {"anyOf": [NUMBER, {"type": "null"}]}),
    ]
    body = make_body(make_object(ts=NUMBER), FORM)
    tool = make_tool(make_spec("/{id}", "post", parameters=parameters, requestBody=body))
    tool.call({"id": numeral, "all": [numeral], "ts": numeral, "body": {"ts": numeral}})
    request = api.last_request
    assert (request.target, request.headers["ts"]) == (f"/{numeral}?all={numeral}", numeral)
    assert request.body.decode() == f"ts={numeral}"


def test_nested_and_additional_form_fields_keep_every_digit(api, make_tool):
    schema = make_object(styled=make_object(ts=NUMBER), encoded=make_object(ts=NUMBER))
    encoding = {"styled": {"style": "deepObject"}, "encoded": {"contentType": "application/json"}}
    body = make_body(schema | {"additionalProperties": NUMBER}, FORM, encoding=encoding)
    fields = {"styled": {"ts": TIMESTAMP}, "encoded": {"ts": "2.50"}, "extra": TIMESTAMP}
    make_tool(make_spec(method="post", requestBody=body)).call({"body": fields})
    expected = {"styled[ts]": [TIMESTAMP], "encoded": ['{"ts":2.5}'], "extra": [TIMESTAMP]}
    assert parse_qs(api.last_request.body.decode()) == expected


def test_exact_number_is_validated_and_stays_a_number_in_json(api, make_tool):
    parameters = [make_parameter("ts", schema={"type": "number", "maximum": 5})]
    tool = make_tool(make_spec(method="post", parameters=parameters, requestBody=make_body(NUMBER)))
    assert tool.args["ts"] == {"type": "number", "maximum": 5}
    for text in ["5.10", "soon", "NaN"]:
        with pytest.raises(InvalidArgumentsError):
            tool.call({"ts": text, "body": 1})
    tool.call({"body": "2.50"})
    assert api.last_request.body == b"2.5"


def make_pet_spec(name, discriminator):
    schemas = {
        "Pet": make_object("kind", kind=TEXT, toy=make_object(name=TEXT)) | {"discriminator": discriminator},
        "Dog": {
            "allOf": [make_ref("Pet"), make_object("bark", bark={"type": "boolean"}, pal=make_ref("Pet"))]
        },
        "Puppy": {"allOf": [make_ref("Dog"), make_object(weeks=NUMBER, id=TEXT | {"readOnly": True})]},
        "Cat": {"allOf": [make_ref("Pet"), make_object(lives=NUMBER, toy=make_object(yarn=TEXT))]},
    }
    body = make_body(make_ref(name))
    return make_spec(method="post", requestBody=body, root={"components": {"schemas": schemas}})


@pytest.mark.parametrize(
    ("discriminator", "tag"),
    [
        ("kind", "Cat"),
        ({"propertyName": "kind"}, "Cat"),
        ({"propertyName": "kind", "mapping": {"feline": "#/components/schemas/Cat", "x": "Gone"}}, "feline"),
    ],
)
def test_subtype_fields_are_shown(api, make_tool, discriminator, tag):
    tool = make_tool(make_pet_spec("Pet", discriminator))
    fields = tool.tool_call_schema["properties"]["body"]["properties"]
    assert set(fields) == {"kind", "toy", "bark", "pal", "weeks", "lives"}
    assert fields["bark"] == {"type": "boolean", "description": "For kind 'Dog' or 'Puppy'."}
    assert repr(tag) in fields["kind"]["description"]
    pet = {"kind": "Dog", "bark": True, "toy": {"name": "a"}, "pal": {"kind": tag, "toy": {"yarn": "red"}}}
    tool.call({"body": pet})
    assert json.loads(api.last_request.body) == pet
    with pytest.raises(InvalidArgumentsError, match="bark"):
        tool.call({"body": {"kind": "Dog", "bark": "loud"}})


def test_subtype_omits_fields_of_its_siblings(make_tool):
    tool = make_tool(make_pet_spec("Dog", {"propertyName": "kind", "mapping": {"cat": "Cat"}}))
    assert set(tool.args["body"]["properties"]) == {"kind", "toy", "bark", "pal", "weeks"}


@pytest.mark.parametrize(
    ("default_types", "operation", "expected"),
    [
        (["application/vnd.shop+json"], {}, "application/vnd.shop+json"),
        (["text/csv", "application/xml"], {}, "text/csv, application/xml"),
        (["application/xml", "application/json"], {}, "application/json"),
        (["application/json"], {"produces": ["text/csv"]}, "text/csv"),
        (["text/csv"], {"produces": []}, "application/json"),
    ],
)
def test_produces_sets_accept(api, make_tool, default_types, operation, expected):
    make_tool(
        make_spec(root={"openapi": None, "swagger": "2.0", "produces": default_types}, **operation)
    ).call({})
    assert api.last_request.headers["accept"] == f"{expected}, */*;q=0.5"


@pytest.mark.parametrize(
    ("style", "reply"),
    [("native", calls(("op", f'{{"ts": {TIMESTAMP}}}'))), ("python", says(f"op(ts={TIMESTAMP})"))],
)
def test_number_literal_in_a_reply_keeps_every_digit(api, make_tool, server, llm, style, reply):
    tool = make_tool(make_spec(parameters=[make_parameter("ts", schema=NUMBER)]))
    server.script(reply, says("Done."))
    Caller([tool], llm, style=style).invoke("Get the thread.")
    assert api.last_request.target == f"/things?ts={TIMESTAMP}"


LONG_NUMERAL = "12345678901234567.891"


@pytest.mark.parametrize("numeral", [LONG_NUMERAL, "-0.1000000000000000000001", "99999999999999.99"])
@pytest.mark.parametrize("style", ["native", "python"])
def test_json_body_keeps_every_digit_across_a_pause(api, make_tool, server, llm, style, numeral):
    fields = {"total": NUMBER, "all": {"type": "array", "items": {"anyOf": [NUMBER, TEXT]}}, "free": {}}
    tool = make_tool(make_spec(method="post", requestBody=make_body(make_object(**fields))))
    body = f'{{"total":{numeral},"all":[{numeral},2.5],"free":{{"x":[{numeral}]}}}}'
    reply = calls(("op", f'{{"body": {body}}}')) if style == "native" else says(f"op(body={body})")
    server.script(reply, says("Done."))
    caller = Caller([tool], llm, style=style, interrupt_on=lambda call: call.args["body"]["total"] != 0)
    paused = json.loads(json.dumps(caller.invoke("Go.").to_json()))
    [call] = paused["pending_calls"]
    assert call["args"]["body"]["total"] == numeral
    caller.resume(paused, {call["id"]: True})
    assert api.last_request.body.decode() == body


@pytest.mark.parametrize("value", [LONG_NUMERAL, Decimal(LONG_NUMERAL)])
def test_string_or_decimal_is_sent_as_exact_json_number(api, make_tool, value):
    tool = make_tool(make_spec(method="post", requestBody=make_body(make_object(total=NUMBER))))
    tool.call({"body": {"total": value}})
    assert api.last_request.body.decode() == f'{{"total":{LONG_NUMERAL}}}'


def test_number_in_a_response_reaches_model_and_next_request_with_every_digit(api, make_tool, server, llm):
    api.set_responses(Response(f'{{"total": {LONG_NUMERAL}}}'.encode()))
    tool = make_tool(make_spec(method="post", requestBody=make_body({})))
    server.script(says("op(body=op(body={}))"), says("Done."))
    Caller([tool], llm, style="python").invoke("Go.")
    assert api.last_request.body.decode() == f'{{"total":{LONG_NUMERAL}}}'
    assert f'-> {{"total": "{LONG_NUMERAL}"}}' in server.requests[-1].text
