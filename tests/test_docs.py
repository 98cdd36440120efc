"""Runs the code in README.md and docs/, a page at a time, with the embedded model's recorded replies.

That is every Python block, and every shell block that starts with `fnextract`. A block after the line
`<!-- needs a service -->` is only checked for its syntax, imports and options.
"""

import ast
import contextlib
import io
import re
import shlex
import shutil
import subprocess
import sys
import types
from dataclasses import dataclass
from unittest import mock

import pytest

from tests import recordings
from tests.recordings import ROOT

pytestmark = pytest.mark.heavy

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK_PATTERN = re.compile(
    r"^(<!-- needs a service -->\s*\n)?( *)```(\w*)\n(.*?)^\2```", re.MULTILINE | re.DOTALL
)
# Marked or not, a test must not start a server or a cluster, or name another host.
_SERVICE_PATTERN = re.compile(r"fnextract serve|--(model|base-url|search|ray)\b|://[^/]")


@dataclass
class CodeBlock:
    code: str
    line: int
    is_python: bool
    needs_service: bool


def iter_code_blocks(page):
    text = page.read_text(encoding="utf-8")
    for match in _BLOCK_PATTERN.finditer(text):
        marker, indent, language, code = match.groups()
        code, line = re.sub(f"(?m)^{indent}", "", code), text.count("\n", 0, match.start(4))
        if language == "console":  # commands follow a prompt, and the other lines are their output
            code = "".join(re.findall(r"(?m)^\$ ((?:.*\\\n)*.*\n)", code))
        if language == "python":
            yield CodeBlock(code, line, True, bool(marker))
        elif language in ("sh", "bash", "shell", "console") and code.startswith("fnextract"):
            yield CodeBlock(code, line, False, bool(marker or _SERVICE_PATTERN.search(code)))


def run_page(page, work_directory):
    shutil.copytree(ROOT / "examples", work_directory / "examples")
    module = types.ModuleType("page")
    with (
        recordings.require_recordings(work_directory),
        recordings.patch_engine(),
        contextlib.chdir(work_directory),
        contextlib.redirect_stdout(io.StringIO()),
        mock.patch.object(sys, "path", [str(work_directory), *sys.path]),
    ):
        sys.modules[module.__name__] = module  # where dataclasses and Pydantic look up annotations
        try:
            for block in iter_code_blocks(page):
                if block.is_python:
                    _run_python(block, page, vars(module))
                else:
                    _run_shell(block, page)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] in ("page", "examples")]:
                del sys.modules[name]


def _run_python(block, page, namespace):
    tree = ast.parse("\n" * block.line + block.code, str(page))
    if block.needs_service:
        package_imports = [
            node
            for node in tree.body
            if isinstance(node, ast.ImportFrom) and "fnextract" in (node.module or "")
        ]
        tree = ast.Module(package_imports, [])
    exec(compile(tree, str(page), "exec"), namespace)  # noqa: S102 - our own documentation


def _run_shell(block, page):
    location = f"{page.name}, line {block.line}"
    if block.needs_service:
        from langchain_fnextract.cli import main

        for name, arguments in re.findall(r"(?m)^fnextract (\w+)([^|#\n]*)", block.code.replace("\\\n", " ")):
            valid_options = {
                "--help",
                *(option for param in main.commands[name].params for option in param.opts),
            }
            assert set(re.findall(r"\s(--[\w-]+)", arguments)) <= valid_options, (
                f"{location}: an option is unknown"
            )
        return
    entry_point = "from langchain_fnextract.cli import main; main(prog_name='fnextract')"
    program = f"{recordings.PATCH_ENGINE_SOURCE}; {entry_point}"
    script = f'fnextract() {{ {shlex.join([sys.executable, "-c", program])} "$@"; }}\n{block.code}'
    process = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert process.returncode == 0, f"{location}: {process.stderr[-2000:]}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(iter_code_blocks(page))], ids=lambda page: page.name
)
def test_page_code_runs(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_point_to_existing_files(page):
    prose = re.sub(r"`[^`\n]*`", "", _BLOCK_PATTERN.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_missing_recording_is_reported_even_if_the_page_suppresses_the_error(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "```python\nimport contextlib\nfrom langchain_fnextract import ChatLocal\n"
        "with contextlib.suppress(Exception):\n    ChatLocal().invoke('Never asked.')\n```\n"
    )
    with pytest.raises(AssertionError, match=recordings.RECORD_COMMAND):
        run_page(page, tmp_path)
