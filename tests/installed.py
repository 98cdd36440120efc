"""A smoke test, which .ci/packaging runs in an environment that has the package and no extra."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from server import ScriptedServer, calls, fills, says

import langchain_fnextract
from langchain_fnextract import Caller

assert Path(langchain_fnextract.__file__).is_relative_to(sys.prefix), langchain_fnextract.__file__
for name in langchain_fnextract.__all__:
    getattr(langchain_fnextract, name)


def double_number(number: int) -> int:
    """Double a number."""
    return 2 * number


with tempfile.TemporaryDirectory() as name, ScriptedServer() as server:
    directory = Path(name)

    def run_command(*arguments, expected_status=0):
        command = [Path(sys.prefix, "bin", "fnextract"), *arguments]
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        assert process.returncode == expected_status and "Traceback" not in process.stderr, process.stderr
        return process

    (directory / "note.txt").write_text("Petra is 34 years old.")
    server.script(fills({"name": "Petra", "age": 34}))
    options = ["--schema", "name, age: int", "--model", "openai:scripted", "--base-url", server.url]
    run_command("extract", "note.txt", *options, "-o", "out.jsonl", "--html", "review.html")
    row = json.loads((directory / "out.jsonl").read_text())
    assert row["data"] == {"name": "Petra", "age": 34} and row["evidence"]["/age"]["start"] == 9, row
    assert "Petra" in (directory / "review.html").read_text(encoding="utf-8")

    server.script(calls(("double_number", {"number": 21})), says("42"))
    assert Caller([double_number], server.llm()).invoke("Twice 21?").calls[0].result == 42

    assert "extract" in run_command("--help").stdout
    assert "[serve]" in run_command("serve", "serve.toml", expected_status=2).stderr

print("The smoke test passed on Python", sys.version.split()[0])
