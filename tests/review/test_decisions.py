"""Decisions through the review's HTTP interface: validation, reruns, the decisions file and exports."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pandas
import pytest
from click.testing import CliRunner
from pydantic import BaseModel, Field, SecretStr, computed_field, field_validator

from langchain_fnextract import DocumentError, read_results
from langchain_fnextract.cli import main
from langchain_fnextract.schema import as_schema
from tests.review.jobs import TEXT, Order

NEW_ORDER = {"/name": "Zoe Kim", "/count": "1", "/price": "$2.50"}


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_read_results_applies_decisions_and_the_output_stays(job, connect):
    original = job.run_job().output.read_bytes()
    client = connect()
    client.post_decision("edit", "/1/count", "7")
    client.post_decision("delete", "/0")
    client.post_decision("add", "", NEW_ORDER, position=2)
    client.post_decision("edit", "/3/due", "9 March 2026")
    result = job.read_result()
    assert [(order["name"], order["count"], order["due"]) for order in result.data] == [
        ("Bo Müller", 7, None),
        ("Zoe Kim", 1, "2026-03-09"),
        ("Cy Diaz", 3, None),
    ]
    assert (result.corrected, result.warnings, result.unsupported) == (["/0/count", "/1"], {}, [])
    assert result.evidence["/0/count"].start == TEXT.index("7")
    assert result.evidence["/2/name"].text == "Cy Diaz"
    assert job.output.read_bytes() == original
    assert next(read_results(job.output, apply_decisions=False)).data[1]["count"] == 70


def test_invalid_edits_are_refused(job, connect):
    job.run_job()
    client = connect()
    for pointer, text, expected in [
        ("/0/count", "-1", "minimum of 0"),
        ("/0/count", "many", "integer"),
        ("/0/name", " ", "required"),
        ("/0/price", "1.255", "2 decimal places"),
        ("/0/due", "2026-02-30", "date"),
        ("/9/count", "1", "no value at '/9'"),
    ]:
        assert expected in client.post_decision("edit", pointer, text, status=422)["error"]
    assert list(client.post_decision("add", "", {"/name": "Al", "/count": "1"}, status=422)["fields"]) == [
        "/price"
    ]
    assert not job.output.with_name("out.decisions.jsonl").exists()


def test_python_validators_computed_fields_and_secrets(job, connect):
    class Line(BaseModel):
        name: str
        count: int
        price: SecretStr
        sent: datetime | None = None
        note: str = Field("", exclude=True)

        @computed_field
        @property
        def pair_count(self) -> int:
            return self.count // 2

        @field_validator("count")
        @classmethod
        def reject_thirteen(cls, count):
            assert count != 13, "13 is not sold"
            return count

    job.schema = list[Line]
    job.run_job()
    client = connect(schema=as_schema(job.schema))
    assert "not sold" in client.post_decision("edit", "/1/count", "13", status=422)["error"]
    assert "secret" in client.post_decision("edit", "/1/price", "1", status=422)["error"]
    client.post_decision("edit", "/1/sent", "2026-03-09T10:30")
    client.post_decision("edit", "/1/count", "8")
    assert list(job.read_result().warnings) == ["/1/pair_count"]
    client.post_decision("edit", "/1/pair_count", "4")
    assert job.read_result().warnings == {}
    client.post_decision("edit", "/1/count", "10")
    assert list(job.read_result().warnings) == ["/1/pair_count"]
    assert "secret" in client.http.get("export/html").json()["error"]


def test_decisions_follow_their_records_in_a_rerun(job, connect):
    job.run_job()
    client = connect()
    client.post_decision("edit", "/1/count", "7")
    client.post_decision("delete", "/2")
    client.post_decision("add", "", NEW_ORDER)
    for seed in range(3):
        extra = {"name": "New One", "count": 70, "price": "9.99"}
        job.run_job(
            lambda records, seed=seed, extra=extra: random.Random(seed).sample(
                [*records, extra], len(records) + 1
            )
        )
        counts = {order["name"]: order["count"] for order in job.read_result().data}
        assert counts == {"Ann Lee": 12, "Bo Müller": 7, "New One": 70, "Zoe Kim": 1}
        assert client.list_stale_items() == []


@pytest.mark.parametrize(
    ("decision", "rewrite", "cause"),
    [
        (
            ("edit", "/1/count", "7"),
            lambda rows: [row | {"count": 71} for row in rows],
            "the value has changed",
        ),
        (("edit", "/1/count", "7"), lambda rows: rows[::2], "no longer in the output"),
        (("delete", "/0"), lambda rows: [row | {"count": 71} for row in rows], "the value has changed"),
        (
            ("add", "", NEW_ORDER),
            lambda rows: [*rows, {"name": "Zoe Kim", "count": 1, "price": 3}],
            "similar",
        ),
    ],
    ids=["value", "record gone", "deleted record", "added record"],
)
def test_decision_is_queued_again_if_its_target_changed(job, connect, decision, rewrite, cause):
    job.run_job()
    client = connect()
    client.post_decision(*decision)
    job.run_job(rewrite)
    [item] = client.list_stale_items()
    assert cause in item["message"]
    result = job.read_result()
    assert result.data == next(read_results(job.output, apply_decisions=False)).data
    assert item["message"] in " ".join(result.warnings.values())
    client.post_decision("discard", id=item["id"])
    assert client.list_stale_items() == []


def test_changed_and_missing_sources(job, connect):
    job.run_job()
    client = connect()
    client.post_decision("edit", "/1/count", "7")
    client.post_decision("edit", "/1/count", "44", index=1)
    job.text_path.write_text(f"Header\n{TEXT}", "utf-8")
    job.pdf_path.unlink()
    assert "has changed" in client.get_summary()["sourceError"] and client.get_view()["text"] == ""
    assert "missing" in client.get_summary(1)["sourceError"]
    assert (job.read_values("count"), job.read_values("count", 1)) == ([12, 70, 3], [5, 44])
    job.run_job()
    assert "b.pdf" in client.http.get("state").json()["notices"][0]
    [item] = client.list_stale_items()
    client.post_decision("reapply", id=item["id"])
    assert job.read_values("count") == [12, 7, 3]


def test_decisions_apply_after_a_rerun_names_the_file_by_another_path(job, connect, monkeypatch):
    job.run_job()
    connect().post_decision("edit", "/1/count", "7")
    monkeypatch.chdir(job.directory)
    job.inputs = [Path("docs")]
    job.run_job()
    assert (job.read_result().source, job.read_values("count")) == (str(Path("docs/a.txt")), [12, 7, 3])


def test_texts_from_json_lines_and_memory_are_found_again(job, connect):
    corpus = job.directory / "corpus.jsonl"
    corpus.write_text(json.dumps({"id": str(job.text_path), "text": "Al Ng ordered 1 at 2.50."}))
    job.inputs = [corpus, {"id": "memo", "text": "Jo Ek ordered 2 at 3.50."}]
    job.run_job()
    client = connect()
    assert [client.get_view(index)["text"][:5] for index in (0, 1)] == ["Al Ng", "Jo Ek"]


def test_decisions_file_after_a_crash_or_an_editor(job, connect):
    job.run_job()
    first, second = connect(), connect()
    first.post_decision("edit", "/0/count", "1")
    path = job.output.with_name("out.decisions.jsonl")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b'{"version": 1, "id')
    second.post_decision("edit", "/1/count", "2")
    first.post_decision("edit", "/2/count", "4")
    assert job.read_values("count") == [1, 2, 4]
    first.post_decision("edit", "/1/count", "9", previous=None, status=409)
    job.inputs = [job.directory]
    assert len(list(read_results(job.run_job().output))) == 2  # the decisions are no input
    for content, expected in [
        (b"oops", "line 1, is not a review decision"),
        (b'{"version": 2}\n', "Upgrade"),
    ]:
        path.write_bytes(content)
        with pytest.raises(DocumentError, match=expected):
            job.read_result()


def test_only_the_token_host_origin_and_sources_of_the_job_are_served(job, connect):
    job.run_job()
    private_path = job.directory / "private.txt"
    private_path.write_text("Private")
    client = connect()
    http, origin = client.http, str(client.http.base_url).rsplit("/", 2)[0]
    assert [http.get(f"{origin}{path}").status_code for path in ("/", "/state", "/wrong/state")] == [403] * 3
    for headers in ({"Host": "example.test"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        assert http.post("undo", headers=headers).status_code == 403
    assert http.get("document", params={"name": str(private_path)}).status_code == 404
    row = json.loads(job.output.read_text("utf-8").splitlines()[0]) | {"source": str(private_path)}
    rows = [row | {"origin": row["origin"] | {"uri": "private.txt"}}, row | {"origin": None}]
    job.output.write_text("\n".join(map(json.dumps, rows)))
    assert [client.get_view(index)["text"] for index in (0, 1)] == ["", ""]


@pytest.mark.heavy
def test_command_exports_every_format_and_gold_that_eval_reads(job, connect, server, monkeypatch):
    job.run_job()
    client = connect()
    client.post_decision("check", status=422)
    client.post_decision("edit", "/1/count", "7")
    client.post_decision("check")
    for suffix, read_table in [
        ("csv", pandas.read_csv),
        ("xlsx", pandas.read_excel),
        ("parquet", pandas.read_parquet),
    ]:
        path = job.directory / f"fixed.{suffix}"
        assert run_command("review", job.output, "-o", path).exit_code == 0
        assert list(read_table(path)["count"]) == [12, 7, 3, 5, 440]
    assert "--force" in run_command("review", job.output, "-o", path).output
    assert run_command("review", job.output, "-o", job.output, "--force").exit_code == 2
    fixed, gold = job.directory / "fixed.jsonl", job.directory / "gold.jsonl"
    assert run_command("review", job.output, "-o", fixed, "--export-gold", gold).exit_code == 0
    assert next(read_results(fixed)).corrected == ["/1/count"]
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
    options = [
        "--schema",
        f"{Order.__module__}:Order",
        "--many",
        "--model=openai:m",
        "--base-url",
        server.url,
    ]
    report = json.loads(run_command("eval", gold, "--examples", gold, "--json", *options).stdout)
    [(_, missed_order)] = report["misses"][0]["missed"]
    assert (report["documents"], missed_order["count"]) == (1, 7)
    database = job.directory / "fixed.sqlite"
    assert run_command("review", job.output, "-o", f"sqlite:///{database}").exit_code == 0
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("SELECT count FROM records WHERE name LIKE 'Bo %'").fetchall() == [(7,)]


def test_deleting_one_of_two_equal_records_is_not_applied_to_the_last_one(job, connect):
    job.text_path.write_text("Al Ng ordered 1 at 2.50.\n" * 2)
    job.run_job()
    client = connect()
    client.post_decision("delete", "/1")
    job.run_job(lambda records: records[:1])
    assert job.read_values("name") == ["Al Ng"] and len(client.list_stale_items()) == 1


def test_null_objects_nested_lists_and_failed_documents_can_be_filled_in(job, connect):
    class Buyer(BaseModel):
        name: str
        city: str

    class Invoice(BaseModel):
        number: str = Field(alias="no/id")
        buyer: Buyer | None = None
        paid: bool = False
        orders: list[Order]

    failure = {"kind": "unread", "message": "The scan is blurred."}
    job.output.write_text(json.dumps({"source": "scan.pdf", "data": None, "problems": [failure]}))
    assert "--schema" in connect().post_decision("edit", "/paid", "yes", status=422)["error"]
    client = connect(schema=as_schema(Invoice))
    client.post_decision("edit", "/no~1id", "007")
    client.post_decision("edit", "/paid", "yes")
    client.post_decision("edit", "/buyer", {"/name": "Al", "/city": ""}, status=422)
    client.post_decision("edit", "/buyer", {"/name": "None", "/city": "Graz"})
    client.post_decision("edit", "/buyer/city", "Linz")
    client.post_decision("add", "/orders", NEW_ORDER)
    client.post_decision("add", "/orders", NEW_ORDER | {"/count": "2"})
    client.post_decision("delete", "/orders/0")
    client.post_decision("dismiss", problem=0)
    result = job.read_result()
    assert result.complete and result.data == {
        "no/id": "007",
        "paid": True,
        "buyer": {"name": "None", "city": "Linz"},
        "orders": [{"name": "Zoe Kim", "count": 2, "price": 2.5, "due": None}],
    }


def test_version_1_output_opens(job, connect):
    job.output.write_bytes((Path(__file__).parents[1] / "jobs/version1/flagged.jsonl").read_bytes())
    client = connect()
    for item in client.get_summary()["items"]:
        client.post_decision(
            "dismiss" if "problem" in item else "accept", item.get("pointer", ""), problem=item.get("problem")
        )
    assert next(read_results(job.output, apply_decisions=False)).warnings
    assert job.read_result().warnings == {}
