"""A decision applies to the value that it was made about, and to no other."""

import json
from typing import Literal

from pydantic import BaseModel, SecretStr, computed_field

from langchain_fnextract import read_results
from langchain_fnextract.schema import as_schema
from tests.review.jobs import TEXT

NEW_ORDER = {"/name": "Zoe Kim", "/count": "1", "/price": "2.50"}
ANY_RECORDS = {"type": "array", "items": {"type": "object"}}


def write_output(job, records, starts=None):
    """Write an output of `records`, with evidence at the offset that `starts` has for each pointer."""
    evidence = {
        pointer: {"start": start, "end": start + 1, "text": "x", "exact": True}
        for pointer, start in (starts or {}).items()
    }
    job.output.write_text(json.dumps({"source": "a.txt", "data": records, "evidence": evidence}))


def test_record_that_only_shares_a_heading_is_not_the_target(job, connect):
    def write_lines(*names):
        heading = {"vendor": "Acme", "date": "2026-03-09", "currency": "EUR", "buyer": "Al"}
        starts = {}
        for index, name in enumerate(names):
            starts |= {f"/{index}/{key}": offset for offset, key in enumerate(heading)}
            starts[f"/{index}/name"] = {"bolt": 10, "nut": 20}[name]
        write_output(job, [heading | {"name": name, "count": 5} for name in names], starts)

    write_lines("bolt", "nut")
    client = connect(schema=as_schema(ANY_RECORDS))
    client.post_decision("edit", "/0/count", "50")
    write_lines("nut")
    assert job.read_values("count") == [5] and len(client.list_stale_items()) == 1


def test_decision_survives_a_change_of_another_field(job, connect):
    job.run_job()
    connect().post_decision("edit", "/1/count", "7")
    job.run_job(lambda records: [record | {"due": "2026-03-09"} for record in records[::-1]])
    assert job.read_values("count") == [3, 7, 12]


def test_records_that_differ_only_in_a_nested_list_are_distinguished(job, connect):
    records = [{"name": "Al", "items": ["bolt", "nut"]}, {"name": "Al", "items": ["pin", "nut"]}]
    write_output(job, records)
    connect().post_decision("delete", "/0/items/1")
    write_output(job, records[::-1])
    assert job.read_values("items") == [["pin", "nut"], ["bolt"]]


def test_edit_does_not_recreate_an_object_that_became_null(job, connect):
    write_output(job, {"buyer": {"name": "Al", "city": None}})
    client = connect(schema=as_schema({"type": "object"}))
    client.post_decision("edit", "/buyer/city", "Graz")
    write_output(job, {"buyer": None})
    assert job.read_result().data == {"buyer": None} and len(client.list_stale_items()) == 1


def test_decisions_follow_a_moved_line_and_a_renamed_file(job, connect):
    corpus = job.directory / "corpus.jsonl"
    lines = [json.dumps({"text": f"{name} ordered 7 at 2.50."}) for name in ("Al Ng", "Jo Ek", "Mo Li")]
    corpus.write_text("\n".join(lines[1:]))
    job.inputs = [job.text_path, corpus]
    job.run_job()
    client = connect()
    client.post_decision("edit", "/1/count", "7")
    client.post_decision("edit", "/0/count", "8", index=1)
    client.post_decision("edit", "/0/count", "9", index=2)
    corpus.write_text("\n".join(lines))
    job.inputs[0] = job.text_path.rename(job.directory / "renamed.txt")
    job.run_job()
    counts = [[order["count"] for order in result.data] for result in read_results(job.output)]
    assert counts == [[12, 7, 3], [70], [8], [9]]
    assert client.http.post("undo").json()["name"] == client.get_summary(3)["name"]
    assert job.read_values("count", 3) == [70]


def test_added_records_keep_their_pointers_and_order(job, connect):
    job.run_job()
    client = connect()
    client.post_decision("add", "", NEW_ORDER)
    client.post_decision("add", "", NEW_ORDER | {"/name": "Yu Li"})
    client.post_decision("edit", "/3/count", "2")
    client.post_decision("edit", "/3/count", "4")
    orders = job.read_result().data[3:]
    assert [(order["name"], order["count"]) for order in orders] == [("Zoe Kim", 4), ("Yu Li", 1)]


def test_addition_to_a_record_that_another_tab_removed_is_refused(job, connect):
    write_output(job, [])
    client = connect(schema=as_schema(ANY_RECORDS))
    first_id = client.post_decision("add", "", {"/tags": "[1]"})["id"]
    client.post_decision("add", "", {"/tags": "[2]"})
    client.post_decision("delete", "/0")
    client.post_decision("add", "/0/tags", "3", previous=first_id, status=409)


def test_undo_in_another_tab_changes_no_accepted_value(job, connect):
    job.run_job()
    client = connect()
    client.post_decision("edit", "/1/count", "7")
    revert_id = client.post_decision("revert", "/1/count")["id"]
    client.post_decision("accept", "/1/count")
    client.http.post("undo", params={"id": revert_id})
    assert job.read_values("count") == [12, 70, 3] and len(client.list_stale_items()) == 1


def test_edited_value_of_a_deleted_record_is_deleted_too(job, connect):
    job.run_job()
    client = connect()
    edit_id = client.post_decision("edit", "/1/count", "7")["id"]
    client.post_decision("delete", "/1")
    client.post_decision("edit", "/1/count", "8", previous=edit_id, status=409)
    client.post_decision("revert", "/1/count")
    assert job.read_values("count") == [12, 7, 3]


def test_corrected_computed_field_can_be_accepted_and_a_selected_secret_stays_masked(job, connect):
    class Line(BaseModel):
        name: str
        count: int
        price: SecretStr

        @computed_field
        @property
        def pair_count(self) -> int:
            return self.count // 2

    job.schema = list[Line]
    job.run_job()
    client = connect()
    client.post_decision("edit", "/1/pair_count", "4")
    client.post_decision("edit", "/1/count", "8")
    client.post_decision("accept", "/1/pair_count")
    assert (job.read_result().warnings, job.read_values("pair_count")[1]) == ({}, 4)
    start = TEXT.index("19.90")
    texts = NEW_ORDER | {"/price": "19.90", "/pair_count": "0"}
    client.post_decision("add", "", texts, spans={"/price": [start, start + 5]})
    assert "19.90" not in client.http.get("export/jsonl").text


def test_unions_optional_objects_and_dicts_of_an_added_record(job, connect):
    class Cat(BaseModel):
        kind: Literal["cat"]
        tag: int

    class Dog(BaseModel):
        kind: Literal["dog"]
        tag: str

    class Owner(BaseModel):
        pet: Cat | Dog | None
        sizes: dict[str, int]

    write_output(job, [])
    client = connect(schema=as_schema(list[Owner]))
    client.post_decision("add", "", {"/pet/kind": "dog", "/pet/tag": "007", "/sizes": '{"a": 1, "b": 2}'})
    assert job.read_values("pet") == [{"kind": "dog", "tag": "007"}]
    client.post_decision("delete", "/0/sizes", status=422)
    client.post_decision("delete", "/0/pet")
    client.post_decision("delete", "/0/sizes/a")
    assert job.read_result().data == [{"pet": None, "sizes": {"b": 2}}]
