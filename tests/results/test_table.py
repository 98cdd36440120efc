"""Rows and columns of results that have no schema, so that the data decides."""

import json

from langchain_fnextract import Extraction, Problem, to_pandas
from tests.results.samples import build_extraction


def list_rows(*results):
    frame = to_pandas(results).astype(object)
    return frame.where(frame.notna(), None).to_dict("records")


def get_fields(row):
    return {name: value for name, value in row.items() if not name.startswith("_") and value is not None}


def test_row_has_record_fields_root_fields_and_metadata():
    data = {
        "firm": {"name": "Acme"},
        "people": [
            {"name": "Ann", "home": {"city": "Graz"}, "tags": ["red", "née"]},
            {"name": "Bo", "home": None, "tags": []},
        ],
    }
    first, second = list_rows(
        build_extraction("Acme\fAnn, Graz, red\fBo", data, source="a.pdf", has_pages=True)
    )
    assert first == {
        "_source": "a.pdf",
        "_page": 2,
        "firm.name": "Acme",
        "name": "Ann",
        "home.city": "Graz",
        "tags": '["red", "née"]',
        "_unsupported": "tags",
        "_warnings": None,
        "_problems": None,
    }
    assert (second["_page"], second["_unsupported"]) == (3, None)
    assert get_fields(second) == {"firm.name": "Acme", "name": "Bo", "tags": "[]"}


def test_row_page_is_the_most_frequent_page_of_its_values():
    (row,) = list_rows(
        build_extraction("Graz\fAnn 30", [{"city": "Graz", "name": "Ann", "age": 30}], has_pages=True)
    )
    assert row["_page"] == 2
    (row,) = list_rows(build_extraction("Ann\f30", [{"name": "Ann", "age": 30}], has_pages=True))
    assert row["_page"] == 1


def test_one_object_is_one_row():
    data = {"total": 9, "a/b~": "gone", "tags": ["x"], "none": []}
    (row,) = list_rows(build_extraction("x\fTotal 9", data, has_pages=True))
    assert get_fields(row) == {"total": 9, "a/b~": "gone", "tags": '["x"]'}
    assert row["_unsupported"] == "a/b~"


def test_list_column_names_the_list_of_each_row():
    data = {"people": [{"name": "Ann"}], "pets": [{"name": "Rex"}], "cars": []}
    rows = list_rows(build_extraction("Ann Rex", data))
    assert [(row["_list"], row["name"]) for row in rows] == [("people", "Ann"), ("pets", "Rex")]


def test_colliding_column_names_get_a_prefix():
    data = {
        "name": "a",
        "_source": "b",
        "x.y": "c",
        "x": {"y": "d"},
        "items": [{"name": "e", "_page": "f"}, "g"],
    }
    first, second = list_rows(build_extraction("", data, source="file"))
    assert first["_source"] == "file"
    assert get_fields(first) == {
        "name": "a",
        "._source": "b",
        "x.y": "c",
        ".x.y": "d",
        "items.name": "e",
        "items._page": "f",
    }
    assert second["value"] == "g"


def test_document_without_records_gets_a_row_with_its_problems():
    problems = [Problem(kind="failed_chunk", message=f"m{index}") for index in range(7)]
    (row,) = list_rows(build_extraction("", {"people": []}, source="a", problems=problems))
    assert row == {
        "_source": "a",
        "_page": None,
        "_unsupported": None,
        "_warnings": None,
        "_problems": "m0 | m1 | m2 | m3 | m4 | and 2 more",
    }
    assert get_fields(list_rows(Extraction(data=None))[0]) == {}


def test_each_warning_is_on_the_rows_that_it_concerns():
    result = build_extraction("", {"firm": "Acme", "people": [{"tags": ["x"]} for _ in range(11)]})
    result.warnings = {"": "Root.", "/firm": "Firm.", "/people/1": "Record.", "/people/10/tags/0": "Tag."}
    warnings = [row["_warnings"] for row in list_rows(result)]
    assert warnings[:2] == ["Root. | firm: Firm.", "Root. | firm: Firm. | Record."]
    assert warnings[10] == "Root. | firm: Firm. | tags.0: Tag."


def test_many_shared_warnings_are_listed_in_full_once():
    result = build_extraction("", {"names": list("abcdefg"), "people": [{"age": 1}, {"age": 2}]})
    result.warnings = {f"/names/{index}": "Check." for index in range(7)}
    first, second = (row["_warnings"].split(" | ") for row in list_rows(result))
    assert (len(first), second[4:]) == (7, ["names.4: Check.", "and 2 more"])


def test_a_saved_result_gives_the_same_rows():
    result = build_extraction("Ann", {"items": [{"name": "Ann", "age": 3}]})
    assert list_rows(Extraction.from_json(json.loads(json.dumps(result.to_json())))) == list_rows(result)


def test_a_frame_keeps_types_and_digits():
    records = [
        {"id": 2**60 + 1, "huge": 10**30, "price": 1, "zip": "007", "mixed": "a", "ok": True},
        {"id": None, "huge": 1, "price": 2.5, "zip": None, "mixed": 1, "ok": None},
    ]
    frame = build_extraction("", records).to_pandas()
    assert frame.iloc[0].to_dict().items() >= records[0].items()
    dtypes = [str(frame[name].dtype) for name in records[0]]
    assert dtypes == ["Int64", "object", "Float64", "string", "object", "boolean"]
    assert list(to_pandas([]).columns) == ["_source", "_page", "_unsupported", "_warnings", "_problems"]
