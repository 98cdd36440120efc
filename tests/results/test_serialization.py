"""Pydantic's serialization holds in every output."""

import json
import pickle
import zipfile
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated

import jsonschema_rs
import pyarrow.parquet
import pytest
from pydantic import (
    BaseModel,
    Field,
    PlainSerializer,
    Secret,
    SecretStr,
    computed_field,
    field_serializer,
    model_serializer,
)

from langchain_fnextract import Extractor, IncompleteExtractionError, Job, read_results
from tests.server import calls, fills, says

PASSWORD, NOTE, CARD = "hunter2-Zoë", "pays late", "4111 1111 1111 1234"
TEXT = f"Ann: 3 at 19.90, password {PASSWORD}, {NOTE}, card {CARD}. Again: {PASSWORD}."
ACCOUNT = {"name": "Ann", "count": 3, "price": "19.90", "password": PASSWORD, "note": NOTE, "card": CARD}


class Account(BaseModel):
    name: str
    count: int
    price: Decimal
    password: SecretStr
    note: str = Field(exclude=True)
    card: str

    @computed_field
    @property
    def total(self) -> Decimal:
        return self.count * self.price

    @field_serializer("card")
    def mask_card(self, card):
        return f"****{card[-4:]}"


def extract_scripted(server, schema, arguments, text=TEXT, **options):
    server.respond = fills(arguments)
    return Extractor(schema, server.llm(), **{"on_error": "collect", **options}).invoke(text)


def render_outputs(result):
    json_text = json.dumps(result.to_json(), ensure_ascii=False)
    return f"{json_text} {result.model_dump_json()} {result.to_pandas().to_csv()} {result.to_html()}"


def list_leaks(output):
    return [value for value in ("hunter2", NOTE, "4111") if value in output]


def test_json_has_computed_fields_and_no_excluded_or_secret_value(server):
    result = extract_scripted(server, list[Account], {"items": [ACCOUNT]})
    row = result.to_json()
    assert row["data"] == result.json_data
    assert row["data"] == [
        {"name": "Ann", "count": 3, "price": 19.9, "password": "*" * 10, "card": "****1234", "total": 59.7}
    ]
    assert list(row["evidence"]) == ["/0/name", "/0/count", "/0/price", "/0/password", "/0/card"]
    assert list_leaks(render_outputs(result)) == []
    assert "hunter2" not in repr(result)
    assert result.to_pandas()["total"].tolist() == [Decimal("59.70")]


def test_attributes_keep_every_value(server):
    result = pickle.loads(pickle.dumps(extract_scripted(server, Account, ACCOUNT)))
    assert list_leaks(render_outputs(result)) == []
    assert (result.data.password.get_secret_value(), result.data.note, result.text) == (PASSWORD, NOTE, TEXT)
    assert (result.evidence["/password"].text, result.evidence["/note"].text) == (PASSWORD, NOTE)


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".xlsx", ".parquet"])
def test_job_outputs_follow_the_serialization(server, tmp_path, suffix):
    server.respond = fills({"items": [ACCOUNT, {**ACCOUNT, "count": "many", "password": "hunter2-other"}]})
    output, page = tmp_path / f"out{suffix}", tmp_path / "page.html"
    Job(Extractor(list[Account], server.llm()), {"text": TEXT}, output=output, html=page).run()
    if suffix == ".xlsx":
        with zipfile.ZipFile(output) as archive:
            content = b"".join(map(archive.read, archive.namelist())).decode()
    elif suffix == ".parquet":
        content = str(pyarrow.parquet.read_table(output).to_pylist())
    else:
        content = output.read_text(encoding="utf-8")
    for text in (content, page.read_text(encoding="utf-8")):
        assert (list_leaks(text), "59.70" in text, "rejected" in text) == ([], True, True)
    if suffix == ".jsonl":
        [problem] = next(read_results(output)).problems
        assert (problem.value["count"], problem.value["password"]) == ("many", "*" * 10)


@pytest.mark.parametrize("password", ["hunter2" + "x" * 300, "hunter2'\"\\"], ids=["truncated", "escaped"])
def test_rejected_record_reveals_no_secret(server, password):
    arguments = {"items": [{**ACCOUNT, "count": "many", "password": password}]}
    with pytest.raises(IncompleteExtractionError) as caught:
        extract_scripted(
            server,
            list[Account],
            arguments,
            text=f"{TEXT} {password}".replace(PASSWORD, ""),
            on_error="raise",
        )
    assert list_leaks(f"{caught.value} {render_outputs(caught.value.partial)}") == []


@pytest.mark.parametrize(
    "reply",
    [
        says(f"Ann's password is {PASSWORD}."),
        says(f"The password is {PASSWORD}. {'And so on. ' * 50}"),
        fills(f'{{"password": "{PASSWORD}" "name" = = "Ann"}}'),
    ],
    ids=["prose", "truncated", "malformed"],
)
def test_unreadable_reply_is_not_quoted(server, reply):
    server.respond = reply
    result = Extractor(Account, server.llm(), on_error="collect").invoke(TEXT)
    assert "hunter2" in result.problems[0].message
    message = result.to_json()["problems"][0]["message"]
    assert "were not fully read" in message and "hunter2" not in message


@pytest.mark.parametrize("pins", [("81", "73"), ("hunter2", "hunter3")])
def test_conflict_reveals_neither_secret(server, pins):
    class Login(BaseModel):
        pin: Secret[str]

    def respond(request):
        matches = [pin for pin in pins if pin in request.text]
        return calls((request.tool_names[0], {"pin": matches[0]} if len(matches) == 1 else {}))

    server.respond = respond
    text = f"The PIN is {pins[0]}.\n\n{'Filler. ' * 40}\n\nThe PIN is {pins[1]}."
    result = Extractor(Login, server.llm(), chunk_size=200).invoke(text)
    row = result.to_json()
    messages = f"{row['warnings']['/pin']} {row['problems'][0]['message']} {row['problems'][0]['value']}"
    assert [pin for pin in pins if pin in messages] == []


def test_secrets_are_masked_in_dataclasses_containers_and_functions(server):
    @dataclass
    class Vault:
        keys: dict[str, list[SecretStr]]

    def store_vault(vault: Vault, backup: SecretStr | None = None):
        """Store a vault."""

    result = extract_scripted(server, store_vault, {"vault": {"keys": {"Ann": [PASSWORD]}}, "backup": NOTE})
    assert result.json_data == {"vault": {"keys": {"Ann": ["*" * 10]}}, "backup": "*" * 10}
    assert list_leaks(render_outputs(result).replace(CARD, "")) == []


def test_invented_secret_keeps_its_warning_and_an_excluded_value_loses_it(server):
    result = extract_scripted(server, Account, {**ACCOUNT, "password": "invented", "note": "made up"})
    row = result.to_json()
    assert (row["unsupported"], list(row["warnings"])) == (["/password"], ["/password"])
    assert list(result.warnings) == ["/password", "/note"]


def test_reformatted_and_moved_values_keep_their_evidence(server):
    class Visit(BaseModel):
        name: str = Field(validation_alias="Name", serialization_alias="other")
        day: Annotated[date, PlainSerializer(lambda day: day.strftime("%d %B %Y"))]
        tags: set[str]
        city: str

        @model_serializer(mode="wrap")
        def nest_city(self, handler):
            fields = handler(self)
            return {"address": {"city": fields.pop("city")}, **fields}

    arguments = {"Name": "Ann", "day": "2026-03-09", "tags": ["red", "blue", "green"], "city": "Lyon"}
    result = extract_scripted(server, Visit, arguments, text="Ann, 2026-03-09: red, blue, green")
    row = result.to_json()
    assert {pointer: evidence["text"] for pointer, evidence in row["evidence"].items()} == {
        "/Name": "Ann",
        "/day": "2026-03-09",
        "/tags/0": "blue",
        "/tags/1": "green",
        "/tags/2": "red",
    }
    assert (row["data"]["tags"], list(row["warnings"])) == (["blue", "green", "red"], ["/address/city"])
    assert result.to_pandas()["day"].tolist() == ["09 March 2026"]


def test_failing_computed_field_is_omitted_with_a_warning(server):
    class Line(BaseModel):
        count: int
        password: SecretStr

        @computed_field
        @property
        def share(self) -> float:
            return 1 / self.count

    lines = [{"count": count, "password": PASSWORD} for count in (2, 0)]
    result = extract_scripted(server, list[Line], {"items": lines}, text=f"2 {PASSWORD}\n0 {PASSWORD}")
    assert [line.get("share") for line in result.json_data] == [0.5, None]
    assert "ZeroDivisionError" in result.to_json()["warnings"]["/1"]
    assert list_leaks(render_outputs(result)) == []


def test_partial_result_is_serialized_without_its_failing_parts(server):
    result = extract_scripted(
        server, Account, {"name": "Ann", "password": PASSWORD, "note": NOTE}, text=TEXT[:50]
    )
    assert (result.complete, result.warnings) == (False, {})
    assert result.json_data == {
        "name": "Ann",
        "count": None,
        "price": None,
        "password": "*" * 10,
        "card": None,
    }
    assert list_leaks(render_outputs(result)) == []


def test_output_schema_describes_the_serialized_result(server):
    result = extract_scripted(
        server, list[Account], {"items": [{**ACCOUNT, "price": "0.12345678901234567890123"}]}
    )
    output_schema = Extractor(list[Account], server.llm()).get_output_jsonschema()
    jsonschema_rs.validate(output_schema, result.to_json())
    assert output_schema["properties"].keys() == result.to_json().keys() >= {"warnings"}
    assert output_schema["properties"]["data"]["items"]["properties"].keys() == result.json_data[0].keys()
