import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from pydantic import BaseModel, Field, SecretStr

from langchain_fnextract.cli import main
from tests.server import error, fills

GOLD = [
    {"text": "Ana lives in Old Town.", "gold": {"name": "Ana", "town": "Old Town"}},
    {"text": "Ivo has left Vigo.", "gold": {"name": "Ivo", "town": None}},
]


@pytest.fixture
def run_eval(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gold.jsonl").write_text("\n".join(map(json.dumps, GOLD)))

    def invoke_command(*options, charset="utf-8"):
        model_options = ["--model", "openai:scripted", "--base-url", server.url]
        return CliRunner(charset).invoke(
            main, ["eval", "gold.jsonl", "--schema", "name, town", *model_options, *options]
        )

    return invoke_command


def write_gold(gold, text="The values are 1, 2, 2 and 3."):
    Path("gold.jsonl").write_text(json.dumps({"text": text, "gold": gold}))


def build_reply(request):
    record = {"name": "ANA", "town": "OldTown"} if "Ana" in request.text else {"name": "Ivo", "town": "Vigo"}
    return fills(record)(request)


def test_report_has_field_scores_misses_and_usage(server, run_eval):
    server.respond = build_reply
    result = run_eval()
    assert result.exit_code == 0 and "F1 0.857 on 2 documents (0 incomplete). 2 requests" in result.stdout
    assert "Row 2: 'Ivo has left Vigo.'\n  extra  town: 'Vigo'" in result.stdout
    report = json.loads(run_eval("--json").stdout)
    assert report["fields"]["town"] == {
        "precision": 0.5,
        "recall": 1,
        "f1": 0.6667,
        "right": 1,
        "extra": 1,
        "missed": 0,
    }


@pytest.mark.parametrize(("options", "expected"), [([], b"\\uc5ec\\uc218"), (["--json"], "여수".encode())])
def test_report_is_printed_when_stdout_is_not_utf8(server, run_eval, options, expected):
    server.respond = fills({"name": "Ana", "town": "여수"})
    result = run_eval(*options, charset="cp1252")
    assert result.exit_code == 0 and expected in result.stdout_bytes


def test_failed_row_counts_as_missed(server, run_eval):
    server.respond = lambda request: build_reply(request) if "Ana" in request.text else error(400)
    result = run_eval("--json")
    assert result.exit_code == 1 and json.loads(result.stdout)["missed"] == 1 and "Row 2" in result.stderr


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--schema", "name"], "gold.jsonl, row 1 doesn't fit"),
        (["--schema", "absent.json"], "absent.json"),
        (["--schema", "absent.py:Person"], "no file 'absent.py'"),
        (["--schema", "json:Person"], "json has no 'Person'"),
        (["--schema", "name: colour"], "unknown type"),
        (["--model", "gpt"], "Unknown model"),
    ],
)
def test_usage_error_prints_one_line(server, run_eval, options, expected_message):
    result = run_eval(*options)
    assert (result.exit_code, result.stderr.count("\n"), server.requests) == (
        2,
        1,
        [],
    ) and expected_message in result.stderr


def test_each_list_item_is_scored_including_duplicates(server, run_eval):
    row_schema = {"properties": {"a": {"type": "number"}, "b": {"type": ["string", "null"]}}}
    schema = {"properties": {"rows": {"type": "array", "items": row_schema}}}
    Path("rows.json").write_text(json.dumps(schema))
    write_gold({"rows": [{"a": 2}, {"a": 4}]})
    server.respond = fills({"rows": [{"a": 2.0, "b": None}, {"a": 2}, {"a": 3}]})
    report = json.loads(run_eval("--schema", "rows.json", "--json").stdout)
    assert (report["right"], report["extra"], report["missed"]) == (1, 2, 1)


def test_many_preserves_schema_references(server, run_eval):
    part = {
        "title": "Part",
        "properties": {"size": {"$ref": "#/$defs/size"}, "parts": {"type": "array", "items": {"$ref": "#"}}},
        "$defs": {"size": {"type": "integer"}},
    }
    Path("part.json").write_text(json.dumps(part))
    parts = [{"size": 1, "parts": [{"size": 2}]}]
    write_gold(parts)
    server.respond = fills({"items": parts})
    assert json.loads(run_eval("--schema", "part.json", "--many", "--json").stdout)["f1"] == 1
    write_gold([{"parts": [{"size": "x"}]}])
    result = run_eval("--schema", "part.json", "--many")
    assert result.exit_code == 2 and "/0/parts/0/size" in result.stderr, result.stderr


def test_typed_field_is_not_parsed_as_a_module(server, run_eval):
    write_gold({"age": 3})
    server.respond = fills({"age": 3})
    assert run_eval("--schema", "age:int").exit_code == 0
    assert list(server.requests[0]["tools"][0]["function"]["parameters"]["properties"]) == ["age"]


class Login(BaseModel):
    name: str
    password: SecretStr
    pin: int = Field(exclude=True)


@pytest.mark.parametrize("is_list", [False, True])
@pytest.mark.parametrize("format_options", [[], ["--json"]])
def test_secrets_are_scored_but_not_shown(server, run_eval, is_list, format_options):
    gold = {"name": "Ana", "password": "hunter2", "pin": 987654}
    extracted = {"name": "Ana", "password": "swordfish", "pin": 456789}
    text = "Ana changed swordfish and 456789 to hunter2 and 987654."
    write_gold([gold] if is_list else gold, text)
    server.respond = fills({"items": [extracted]} if is_list else extracted)
    many_options = ["--many"] if is_list else []
    output = run_eval("--schema", f"{__name__}:Login", *many_options, *format_options).output
    assert "Ana changed ****" in output and "password" in output and "missed" in output
    assert not any(value in output for value in ("hunter2", "swordfish", "987654", "456789"))


def test_paired_records_are_scored_by_field_with_their_warnings(server, run_eval):
    gold = [{"name": "Ana", "town": "Oban"}, {"name": "Ivo", "town": "Vigo"}, {"name": "Eva", "town": "Bari"}]
    write_gold(gold, "Ana is from Oban; Ivo likes Vigo, as Eva does Bari.")
    server.respond = fills({"items": [{"name": "Ivo", "town": "Graz"}, gold[0]]})
    report = json.loads(run_eval("--many", "--json").stdout)
    counts = {name: (row["right"], row["extra"], row["missed"]) for name, row in report["fields"].items()}
    assert counts == {"items": (1, 1, 2), "items.name": (2, 0, 1), "items.town": (1, 1, 2)}
    assert report["warnings"] == {"errors": 2, "flagged_errors": 1, "correct": 3, "flagged_correct": 0}
    assert "Warnings flag 1 of 2 (50%) errors and 0 of 3 (0%) correct values." in run_eval("--many").stdout


def test_a_gold_row_can_name_a_file(server, run_eval):
    Path("gold.jsonl").write_text(json.dumps({"file": "ana.txt", "gold": GOLD[0]["gold"]}))
    server.respond = build_reply
    missing = run_eval()
    assert missing.exit_code and "ana.txt" in missing.stderr and not server.requests
    Path("ana.txt").write_text(GOLD[0]["text"])
    assert json.loads(run_eval("--json").stdout)["f1"] == 1 and server.requests[0].text == GOLD[0]["text"]
