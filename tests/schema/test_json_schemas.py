import copy
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from langchain_fnextract import SchemaError, to_openai_tool
from langchain_fnextract.schema import MAX_DEPTH, as_schema, render_python_source

STRING = {"type": "string"}
BFCL_DIRECTORY = Path(__file__).parents[3] / "shared/data/calls"


def make_object(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def list_issues(document, value):
    return [(issue.path, issue.missing) for issue in as_schema(document).check(value)[1]]


def test_values_and_formats_are_validated():
    row = make_object(["day"], day={"type": "string", "format": "date"}, n={"type": "integer", "minimum": 1})
    document = make_object(rows={"anyOf": [{"type": "array", "items": row}, {"type": "null"}]})
    assert list_issues(document, {"rows": [{"day": "2026-03-09"}, {"day": "2026-02-30"}, {"n": 0}]}) == [
        (("rows", 1, "day"), False),
        (("rows", 2, "day"), True),
        (("rows", 2, "n"), False),
    ]


def test_omitted_nullable_fields_are_filled_unless_optional_and_sparse():
    schema = as_schema(
        make_object(["a"], a={"type": ["string", "null"]}, b={"type": "string", "nullable": True}, c=STRING)
    )
    assert schema.mend({}) == {}
    assert schema.check({}) == ({"a": None, "b": None}, [])
    assert schema.check({}, sparse=True) == ({"a": None}, [])


def test_undeclared_keys_need_explicit_permission():
    assert list_issues(make_object(a=STRING), {"b": 1}) == [(("b",), False)]
    assert list_issues({**make_object(a=STRING), "additionalProperties": False}, {"b": 1}) == [
        (("b",), False)
    ]
    assert list_issues({**make_object(a=STRING), "additionalProperties": True}, {"b": 1}) == []
    assert list_issues({**make_object(a=STRING), "additionalProperties": STRING}, {"b": 1}) == [
        (("b",), False)
    ]
    assert list_issues(
        {**make_object(a=STRING), "patternProperties": {"^x": STRING}}, {"x1": "a", "b": 1}
    ) == [(("b",), False)]
    assert list_issues(make_object(a={"type": "object"}), {"a": {"b": 1}}) == []


def test_keys_in_all_of_or_a_condition_are_declared():
    base = {
        "$defs": {"Base": make_object(["a"], a=STRING)},
        "allOf": [{"$ref": "#/$defs/Base"}, make_object(b=STRING)],
    }
    assert list_issues(base, {"a": "x", "b": "y"}) == []
    assert list_issues(base, {"c": "x"}) == [(("c",), False), (("a",), True)]
    one_of = {**make_object(a=STRING), "oneOf": [make_object(["b"], b=STRING), make_object(["c"], c=STRING)]}
    assert list_issues(one_of, {"a": "x", "c": "y"}) == []
    assert list_issues(one_of, {"b": "x", "c": "y"}) == [((), False)]


def test_conflicting_all_of_constraints_both_apply():
    document = make_object(n={"allOf": [{"type": "integer", "minimum": 5}, {"minimum": 1}]})
    assert list_issues(document, {"n": 3}) == [(("n",), False)]


def test_informal_type_names_are_normalized():
    names = {
        "a": "float",
        "b": "int",
        "c": "tuple",
        "d": "any",
        "e": "str",
        "f": "list",
        "g": "bool",
        "h": "String",
    }
    document = {"type": "dict", "properties": {key: {"type": type_name} for key, type_name in names.items()}}
    original = copy.deepcopy(document)
    json_types = [node.get("type") for node in as_schema(document).json_schema["properties"].values()]
    assert json_types == ["number", "integer", "array", None, "string", "array", "boolean", "string"]
    assert document == original


def test_older_drafts_are_migrated():
    document = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "id": "urn:example:old",
        "definitions": {"n": {"type": "number", "minimum": 0, "exclusiveMinimum": True}},
        "properties": {
            "id": {"type": "string", "required": True},
            "pair": {
                "type": "array",
                "items": [{"$ref": "#/definitions/n"}, STRING],
                "additionalItems": False,
            },
        },
        "dependencies": {"pair": ["id"]},
    }
    assert list_issues(document, {"id": "a", "pair": [1, "b"]}) == []
    assert list_issues(document, {"id": "a", "pair": [0, "b"]}) == [(("pair", 0), False)]
    assert list_issues(document, {}) == [(("id",), True)]


def test_recursion_through_the_root_and_a_wrapped_root():
    tree = {
        "title": "Tree",
        **make_object(["name"], name=STRING, kids={"type": "array", "items": {"$ref": "#"}}),
    }
    assert list_issues(tree, {"name": "a", "kids": [{"name": "b", "kids": [{}]}]}) == [
        (("kids", 0, "kids", 0, "name"), True)
    ]
    nested = as_schema({"type": "array", "items": {"anyOf": [STRING, {"$ref": "#"}]}})
    assert nested.check(nested.mend(["a", ["b"]])) == (["a", ["b"]], [])


def test_validate_partial_keeps_valid_fields_and_items():
    row = make_object(["sku"], sku=STRING)
    schema = as_schema(
        make_object(
            ["id", "rows", "tags"], id=STRING, rows={"type": "array", "items": row}, tags={"type": "array"}
        )
    )
    assert schema.validate_partial({"id": 1.5, "rows": [{"sku": "a"}, {}], "x": 1}) == {
        "id": None,
        "rows": [{"sku": "a"}],
        "tags": [],
    }
    assert schema.validate_partial(None) == {"id": None, "rows": [], "tags": []}


def test_decimal_marker_in_json_schema_coerces_to_number():
    schema = as_schema(make_object(fee={"type": "number", "x-decimal": True}))
    assert schema.check(schema.mend({"fee": "12.50"})) == ({"fee": 12.5}, [])


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"type": "strng"}, "/properties/a/type: 'strng' is not a type"),
        ({"type": "string", "pattern": "("}, "/properties/a/pattern"),
        ({"type": "integer", "minimum": "1"}, "/properties/a/minimum"),
        ({"type": "object", "required": "b"}, "/properties/a/required"),
        ({"type": "object", "properties": ["b"]}, "/properties/a/properties"),
        ({"anyOf": 3}, "/properties/a/anyOf"),
        ("string", "/properties/a"),
        ({"$ref": "#/$defs/Gone"}, "/properties/a to '#/$defs/Gone'"),
        ({"$ref": "#/properties/a"}, "as itself"),
        ({"$ref": "other.json#/b"}, "never fetched"),
        ({"enum": [object()]}, "not JSON"),
    ],
)
def test_invalid_schema_error_names_the_pointer_on_first_use(node, message):
    schema = as_schema(make_object(a=node))
    with pytest.raises(SchemaError) as raised:
        schema.build_parameters()
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_remote_reference_is_not_fetched(server):
    for keyword in ("$ref", "$dynamicRef"):
        with pytest.raises(SchemaError):
            as_schema(make_object(a={keyword: f"{server.url}/schema.json"})).check({})
    assert not server.requests


def make_nested_schema(levels):
    node, value = STRING, "x"
    for _ in range(levels - 1):
        node, value = make_object(a=node), {"a": value}
    return node, value


def test_depth_is_limited():
    document, value = make_nested_schema(MAX_DEPTH)
    assert as_schema(document).check(value) == (value, [])
    assert render_python_source({"f": as_schema(document)}).classes
    cyclic = make_object()
    cyclic["properties"]["a"] = cyclic
    for document in (make_nested_schema(MAX_DEPTH + 1)[0], make_nested_schema(100_000)[0], cyclic):
        with pytest.raises(SchemaError, match=f"more than {MAX_DEPTH} levels"):
            as_schema(document).build_parameters()


def test_shared_definitions_do_not_expand_exponentially():
    definitions = {"d0": STRING}
    for level in range(1, 25):
        child = {"$ref": f"#/$defs/d{level - 1}"}
        definitions[f"d{level}"] = make_object(a=child, b=child, c=child)
    schema = as_schema({"$ref": "#/$defs/d24", "$defs": definitions})
    assert len(json.dumps(schema.build_parameters())) < 1_000_000
    assert [issue.path for issue in schema.check({"c": {"b": {"a": 1}}})[1]] == [("c", "b", "a")]


@pytest.mark.skipif(not BFCL_DIRECTORY.exists(), reason="needs the BFCL specs")
def test_every_bfcl_spec_converts():
    files = [path for path in BFCL_DIRECTORY.glob("*.jsonl") if path.stem != "nested"]
    rows = [json.loads(line) for path in files for line in path.read_text(encoding="utf-8").splitlines()]
    for function in (function for row in rows for function in row["functions"]):
        parameters = to_openai_tool(function)["function"]["parameters"]
        assert list(parameters["properties"]) == list(function["parameters"]["properties"])


def test_python_objects_are_coerced_to_json_only_if_lossless():
    @dataclass
    class Stay:
        night: date

    schema = as_schema(make_object(stay=make_object(night=STRING), fee={"type": "number"}))
    assert schema.mend({"stay": Stay(date(2026, 3, 9)), "fee": Decimal("1.5")}) == {
        "stay": {"night": "2026-03-09"},
        "fee": 1.5,
    }
    assert "not JSON" in schema.check(schema.mend({"stay": {"night": object()}}))[1][0].message


def test_provider_tool_is_returned_unchanged():
    assert to_openai_tool({"type": "web_search"}) == {"type": "web_search"}


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_union_variant_does_not_accept_invalid_fields_of_another(keyword):
    nullable_string = {"type": ["string", "null"]}
    document = make_object(
        a={keyword: [make_object(["x"], x=nullable_string), make_object(["y"], y=nullable_string, z=STRING)]}
    )
    assert as_schema(document).check({"a": {"y": "1"}}) == ({"a": {"y": "1"}}, [])
    assert list_issues(document, {"a": {"y": 1.5}}) == [(("a", "y"), False)]
    assert list_issues(document, {"a": {"y": 1.5, "z": "ok"}}) == [(("a", "y"), False)]
    assert list_issues(document, {"a": {"y": "1", "q": 1}}) == [(("a", "q"), False)]


def test_a_condition_on_a_nullable_field_keeps_its_meaning():
    nullable_string = {"type": ["string", "null"]}
    document = {
        **make_object(a=nullable_string, b=STRING),
        "if": make_object(["a"], a=nullable_string),
        "then": {"required": ["b"]},
    }
    assert list_issues(document, {}) == []
    assert list_issues(document, {"a": "x"}) == [(("b",), True)]
