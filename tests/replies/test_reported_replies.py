import json
from pathlib import Path

import pytest

from langchain_fnextract import errors, parse_calls

CASES = [
    json.loads(line) for line in Path(__file__).with_name("replies.jsonl").read_text("utf-8").splitlines()
]
ERRORS = {
    "truncated": errors.TruncatedError,
    "refusal": errors.RefusalError,
    "unknown_tool": errors.UnknownToolError,
    "invalid_arguments": errors.InvalidArgumentsError,
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['id']} {case['kind']}")
def test_reported_reply_gives_expected_calls_or_error(case):
    choice = {"message": case["message"], "finish_reason": case["finish_reason"]}
    if "error" in case["expect"]:
        with pytest.raises(ERRORS[case["expect"]["error"]]):
            parse_calls(choice, case["tools"])
        return
    calls = parse_calls(choice, case["tools"])
    assert [{"name": call["name"], "args": call["args"]} for call in calls] == case["expect"]["calls"]
    assert len({call["id"] for call in calls} - {"", None}) == len(calls)
