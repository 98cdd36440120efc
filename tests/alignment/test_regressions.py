import json
from pathlib import Path

import pytest

from langchain_fnextract import locate

CASES = [json.loads(line) for line in Path(__file__).with_name("spans.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['id']} {case['kind']}")
def test_locate_returns_expected_spans(case):
    results = locate(case["text"], case["values"])
    assert [evidence and [evidence.start, evidence.end] for evidence in results] == case["expect"]
    for value, evidence in zip(case["values"], results, strict=True):
        if evidence:
            assert evidence.text == case["text"][evidence.start : evidence.end]
            assert evidence.exact == (evidence.text == value)
