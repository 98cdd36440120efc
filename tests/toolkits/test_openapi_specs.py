"""Loading specs, including the malformed ones that APIs publish."""

import json
from pathlib import Path

import jsonschema_rs
import pytest
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_fnextract import InvalidArgumentsError, OpenAPIToolkit, ToolError, to_openai_tool
from tests.toolkits.loopback import Response, make_body, make_parameter, make_spec

PUBLISHED_SPECS = Path(__file__).parents[3] / "shared/data/openapi"
INDEX = json.loads((PUBLISHED_SPECS / "index.json").read_text()) if PUBLISHED_SPECS.is_dir() else []
TEXT = {"type": "string"}

YAML = """\
openapi: 3.0.0
paths:
  /things:
    get:
      operationId: op
      parameters:
        - name: on
          in: query
          schema: {enum: [on, no, yes, 2024-01-31, 12:30, 007, 1_000, =, é, 3, 1.5, true]}
      responses:
        200: {description: OK}
"""


def make_ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def make_post_spec(schema, **schemas):
    return make_spec(method="post", requestBody=make_body(schema), root={"components": {"schemas": schemas}})


def accepts_body(tool, body):
    return not tool.fn_schema.check({"body": body}, sparse=True)[1]


@pytest.mark.parametrize("entry", INDEX, ids=lambda entry: entry["file"])
def test_every_published_operation_is_a_valid_tool(make_tools, entry):
    tools = make_tools(PUBLISHED_SPECS / entry["file"])
    assert len(tools) == entry["operations"]
    for name, tool in tools.items():
        function = json.loads(json.dumps(to_openai_tool(tool)))["function"]
        assert function["name"] == name
        assert 0 < len(function["description"]) <= 1024
        jsonschema_rs.meta.validate(function["parameters"])


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_yaml_dates_and_legacy_booleans_stay_strings(make_tool, tmp_path, encoding, newline):
    (tmp_path / "spec.yml").write_text(YAML, encoding, newline=newline)
    choices = ["on", "no", "yes", "2024-01-31", "12:30", "007", "1_000", "=", "é", 3, 1.5, True]
    assert make_tool(tmp_path / "spec.yml").args == {"on": {"enum": choices}}


def test_yaml_error_includes_line_number(make_tool, tmp_path):
    (tmp_path / "spec.yaml").write_text("openapi: 3.0.0\ninfo:\n  title: a\n  version: b: c\n")
    with pytest.raises(ToolError, match=r"spec.yaml is not valid .*not allowed .*line 4") as exc_info:
        make_tool(tmp_path / "spec.yaml")
    assert exc_info.value.__cause__ is not None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no 'openapi' or 'swagger' key"),
        ("[1]", "no 'openapi' or 'swagger' key"),
        ('{"swaggerVersion": "1.2"}', "no 'openapi' or 'swagger' key"),
        ("openapi: 4.0.0", "has version '4.0.0'"),
        ("<!DOCTYPE html><p>Docs", "a web page"),
        ("openapi: !!python/object/apply:builtins.len [[]]", "constructor"),
        ("a: " + "[" * 500, "levels deep"),
        ("".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9 * (n > 0)}]\n" for n in range(12)), "aliases expand"),
        (None, "No such file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_spec_is_rejected(make_tool, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "spec.yaml").write_text(content)
    with pytest.raises(ToolError, match=cause):
        make_tool(str(tmp_path / "spec.yaml"))


@pytest.mark.parametrize("version", ["3.0.0", "3.0.4", "3.1.0"])
def test_circular_ref_is_validated_recursively(make_tool, version):
    shelf = {
        "properties": {"label": TEXT, "above": {"allOf": [make_ref("Shelf")], "description": "Next up."}}
    }
    tool = make_tool(make_post_spec(make_ref("Shelf"), Shelf=shelf) | {"openapi": version})
    assert "Next up." in json.dumps(to_openai_tool(tool))
    assert accepts_body(tool, {"above": {"above": {"label": "top"}}})
    assert not accepts_body(tool, {"above": {"above": {"label": []}}})


def test_cyclic_schema_without_ref_is_accepted(make_tool):
    node = {"properties": {"name": TEXT}}
    node["properties"]["children"] = {"type": "array", "items": node}
    assert accepts_body(make_tool(make_post_spec(node)), {"children": [{"children": [{"name": "leaf"}]}]})


def test_exponential_refs_are_truncated_by_depth(api, make_tool):
    schemas = {f"S{n}": {"properties": {f"p{k}": make_ref(f"S{n + 1}") for k in range(9)}} for n in range(40)}
    tool = make_tool(make_post_spec(make_ref("S0"), **schemas, S40=TEXT))
    assert len(json.dumps(to_openai_tool(tool))) < 100_000
    deep = {"p0": {"p1": {"p2": {"p3": {"p4": {"p5": {}}}}}}}
    tool.call({"body": deep})
    assert json.loads(api.last_request.body) == deep


def test_all_of_is_merged_and_read_only_fields_are_omitted(make_tool):
    base = {"properties": {"id": {"readOnly": True}, "name": TEXT}, "required": ["id", "name"]}
    extension = {"properties": {"name": {"maxLength": 3}, "age": {"type": "int", "required": True}}}
    assert make_tool(make_post_spec({"allOf": [make_ref("Base"), extension]}, Base=base)).args["body"] == {
        "type": "object",
        "properties": {"name": {"type": "string", "maxLength": 3}, "age": {"type": "integer"}},
        "required": ["name", "age"],
    }


def test_all_of_overrides_inherited_subschemas_through_refs(make_tool):
    base = {"properties": {"kind": make_ref("Kind"), "tags": {"items": TEXT}}, "required": ["kind"]}
    cat = {"properties": {"kind": make_ref("CatKind"), "tags": {"items": {"maxLength": 3}}}}
    schemas = {"Base": base, "Kind": {"enum": ["cat", "dog"]}, "CatKind": {"enum": ["cat"]}}
    tool = make_tool(make_post_spec({"allOf": [make_ref("Base"), cat], "required": True}, **schemas))
    assert tool.args["body"] == {
        "type": "object",
        "properties": {
            "kind": {"enum": ["cat"]},
            "tags": {"type": "array", "items": TEXT | {"maxLength": 3}},
        },
        "required": ["kind"],
    }


def test_one_of_branches_can_extend_their_parent(make_tool):
    schemas = {
        "Pet": {"properties": {"name": TEXT}, "oneOf": [make_ref("Cat"), make_ref("Dog")]},
        "Cat": {
            "allOf": [
                make_ref("Pet"),
                {"properties": {"lives": {"type": "integer"}, "friend": make_ref("Pet")}},
            ]
        },
        "Dog": {"allOf": [make_ref("Pet"), {"properties": {"trick": TEXT}}]},
    }
    pet, cat = (
        make_tool(make_post_spec(make_ref("Pet"), **schemas)),
        make_tool(make_post_spec(make_ref("Cat"), **schemas)),
    )
    assert accepts_body(pet, {"name": "both branches fit"})
    assert accepts_body(pet, {"name": "Tom", "lives": 9, "friend": {"name": "Rex", "trick": "sit"}})
    assert accepts_body(cat, {"name": "Tom", "friend": {"lives": 9}})
    assert not accepts_body(cat, {"name": "Rex", "trick": "sit"})


def test_mutually_recursive_unions_terminate(make_tool):
    tool = make_tool(
        make_post_spec(
            make_ref("A"),
            A={"anyOf": [make_ref("B"), TEXT]},
            B={"anyOf": [make_ref("A"), {"type": "integer"}]},
        )
    )
    assert accepts_body(tool, "text")
    assert accepts_body(tool, 3)


@pytest.mark.parametrize(
    ("raw_schema", "expected"),
    [
        (
            {"type": "float", "minimum": 0, "exclusiveMinimum": True},
            {"type": "number", "exclusiveMinimum": 0},
        ),
        ({"type": "Integer", "default": "10", "maximum": "x"}, {"type": "integer", "default": 10}),
        ({"type": "number", "minimum": "-90"}, {"type": "number", "minimum": -90}),
        ({"type": "string", "enum": [1, True, "a", "a"]}, {"type": "string", "enum": ["1", "true", "a"]}),
        ({"type": "string", "pattern": "[", "enum": [], "example": "x"}, TEXT),
        ({"type": ["string", "null"], "const": "a"}, {"type": "string", "enum": ["a"]}),
        ({"type": "string", "format": "uri", "properties": {"a": TEXT}}, TEXT),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "array", "items": TEXT, "enum": ["a"]}, {"type": "array", "items": TEXT | {"enum": ["a"]}}),
        ({"type": "Timestamp", "description": "When."}, {"description": "When."}),
    ],
)
def test_malformed_keywords_are_coerced_or_dropped(make_tool, raw_schema, expected):
    assert make_tool(make_spec(parameters=[make_parameter("v", schema=raw_schema)])).args == {"v": expected}


def test_free_form_objects_accept_any_key(make_tool):
    assert accepts_body(make_tool(make_post_spec({"type": "object"})), {"any": 1})
    assert accepts_body(make_tool(make_post_spec({"type": "object", "properties": {}})), {"any": 1})
    assert accepts_body(
        make_tool(make_post_spec({"properties": {"a": TEXT}, "additionalProperties": True})), {"any": 1}
    )


def test_discriminated_base_type_accepts_subtype_fields(make_tool):
    tool = make_tool(
        make_post_spec({"properties": {"kind": TEXT}, "discriminator": {"propertyName": "kind"}})
    )
    assert accepts_body(tool, {"kind": "Cat", "lives": 9})


def test_fields_can_have_keyword_names(make_tool):
    names = ["$ref", "properties", "type", "required", "title"]
    tool = make_tool(make_post_spec({"properties": dict.fromkeys(names, TEXT)}))
    assert accepts_body(tool, dict.fromkeys(names, "x"))
    assert convert_to_openai_tool(tool)["function"]["name"] == "op"


def test_dangling_schema_ref_warns_and_accepts_any_value(make_tool):
    with pytest.warns(UserWarning, match="Gone"):
        assert accepts_body(make_tool(make_post_spec(make_ref("Gone"))), {"any": 1})


def test_dangling_parameter_ref_raises(make_tool):
    with pytest.raises(ToolError, match="parameters/gone"):
        make_tool(make_spec(parameters=[{"$ref": "#/components/parameters/gone"}]))


def test_relative_file_refs_are_resolved(make_tool, tmp_path):
    (tmp_path / "my parts").mkdir()
    (tmp_path / "my parts/boat.yaml").write_text(
        "Boat: {properties: {name: {$ref: '#/Name'}, size: {$ref: '../size.json'}}}\nName: {type: string}"
    )
    (tmp_path / "size.json").write_text('{"type": "integer"}')
    (tmp_path / "spec.json").write_text(json.dumps(make_post_spec({"$ref": "my parts/boat.yaml#/Boat"})))
    tool = make_tool(tmp_path / "spec.json")
    assert tool.args["body"]["properties"] == {"name": TEXT, "size": {"type": "integer"}}
    with pytest.raises(InvalidArgumentsError):
        tool.call({"body": {"size": "large"}})


def test_relative_url_refs_are_resolved(api, make_tool):
    api.set_responses(Response(make_post_spec({"$ref": "parts/name.json"})), Response(TEXT))
    assert make_tool(f"{api.url}/v1/spec.json").args == {"body": TEXT}
    assert api.last_request.target == "/v1/parts/name.json"


SHOP = {
    "openapi": "3.1.0",
    "paths": {
        "/pets": {"get": {"operationId": "list", "tags": ["pets"]}, "post": {"operationId": "pets/add"}},
        "/pets/{id}": {"get": {"tags": ["pets"]}, "head": {}, "delete": {"operationId": "list"}},
        "/orders": {"get": {"operationId": "list", "tags": ["store"]}},
    },
}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["list", "get_pets_id", "head_pets_id", "list_3"]),
        ({"allow_writes": True}, ["list", "pets_add", "get_pets_id", "head_pets_id", "list_2", "list_3"]),
        ({"tags": "store"}, ["list_3"]),
        ({"operations": ["pets/add", "head_*"], "allow_writes": True}, ["pets_add", "head_pets_id"]),
        ({"paths": ["/pets/*"], "tags": ["pets"]}, ["get_pets_id"]),
    ],
)
def test_filters_select_operations_with_stable_names(api, options, names):
    assert [
        tool.name for tool in OpenAPIToolkit.from_spec(SHOP, base_url=api.url, **options).get_tools()
    ] == names


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tags": ["pet"]}, r"no tag 'pet'. The nearest are \['pets'"),
        ({"operations": ["pets/add"]}, "allow_writes=True"),
        ({"tags": "store", "paths": "/pets"}, "fewer filters"),
        ({"timeout": 0}, r"timeout must be > 0 .* got 0"),
        ({"base_url": "localhost:80"}, "base_url must be an HTTP URL"),
    ],
)
def test_invalid_options_are_rejected(api, options, cause):
    with pytest.raises(ToolError, match=cause):
        OpenAPIToolkit.from_spec(SHOP, **{"base_url": api.url, **options})


def test_write_only_spec_warns_without_allow_writes(make_tools):
    with pytest.warns(UserWarning, match="allow_writes"):
        assert make_tools(make_spec(method="post"), allow_writes=False) == {}
