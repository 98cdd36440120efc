import json

import jsonschema
import pytest
from pydantic import BaseModel

from langchain_fnextract import Extractor
from tests.extraction.reports import FILLER, Line
from tests.server import says

LARGE_PROFILE = {"max_input_tokens": 1_000_000, "max_output_tokens": 32_000}
PROSE = FILLER * 2000
TABLE = "| Item | Count |\n|---|---|\n" + "".join(f"| part{index} | 7 |\n" for index in range(3000))


class Order(BaseModel):
    number: str
    lines: list[Line]


@pytest.mark.parametrize(
    ("schema", "text", "options", "min_size", "max_size"),
    [
        (Order, PROSE, {"profile": LARGE_PROFILE}, len(PROSE), len(PROSE)),
        (Line, TABLE, {"profile": LARGE_PROFILE}, len(TABLE), len(TABLE)),
        (Order, TABLE, {"profile": LARGE_PROFILE}, 12_000, 16_100),
        (list[Line], PROSE, {"profile": LARGE_PROFILE}, 12_000, 16_000),
        (list[Line], PROSE, {"profile": LARGE_PROFILE, "max_tokens": 1000}, 500, 1000),
        (Order, PROSE, {"profile": {"max_input_tokens": 4096}}, 4000, 8000),
        (Order, "什么也没有发生。" * 2000, {"profile": {"max_input_tokens": 4096}}, 1000, 2700),
        (Order, PROSE, {}, 6000, 8000),
        (list[Line], PROSE, {"max_tokens": 50_000}, 6000, 8000),
    ],
    ids=["record", "no list", "long table", "list", "max_tokens", "small", "Chinese", "none", "output only"],
)
def test_chunk_size_follows_the_profile(server, schema, text, options, min_size, max_size):
    requests = Extractor(schema, server.llm(**options)).build_initial_requests(text)
    assert min_size <= max(len(request.prompt[-1].text) for request in requests) <= max_size


def test_an_explicit_chunk_size_overrides_the_profile(server):
    extractor = Extractor(Order, server.llm(profile=LARGE_PROFILE), chunk_size=40_000)
    assert len(extractor.build_initial_requests(PROSE)) == 2


@pytest.mark.parametrize("method", ["function_calling", "json_schema"])
def test_a_large_schema_keeps_its_definitions_shared(server, llm, method):
    fields = {f"value{index}": {"type": "integer", "description": FILLER} for index in range(10)}
    schema = {
        "title": "Filing",
        "type": "object",
        "$defs": {"Metric": {"type": "object", "properties": fields}},
        "properties": {
            f"metric{n}": {"$ref": "#/$defs/Metric", "description": f"No. {n}"} for n in range(30)
        },
    }
    server.respond = lambda _: says('{"metric3": {"value1": 12}}')
    assert Extractor(schema, llm, method=method).invoke("It is 12.").data == {"metric3": {"value1": 12}}
    [request] = server.requests
    if method == "json_schema":
        assert request["response_format"]["json_schema"]["strict"]
        assert len(json.dumps(request)) < 4 * len(json.dumps(schema))
        return
    parameters = request["tools"][0]["function"]["parameters"]
    assert len(json.dumps(parameters)) < 1.1 * len(json.dumps(schema))
    assert parameters["properties"]["metric7"]["description"] == "No. 7"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"metric7": {"value1": "twelve"}}, parameters)
