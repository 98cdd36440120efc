"""Runs each notebook in a real kernel, with the embedded model's recorded replies.

A cell's `expect` metadata lists what its output must contain for the prose around it to be true.
"""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests import recordings
from tests.recordings import RECORD_COMMAND, ROOT

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))

parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def write_replaying_command(directory):
    """Write an `fnextract` command that uses the recorded replies, for a notebook's shell cells."""
    program = f"{recordings.PATCH_ENGINE_SOURCE}; from langchain_fnextract.cli import main; main()"
    directory.mkdir()
    command_path = directory / "fnextract"
    command_path.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", program])} "$@"\n')
    command_path.chmod(0o755)


def execute_notebook(path, work_directory):
    shutil.copytree(ROOT / "examples", work_directory / "examples")
    (notebook_directory := work_directory / "notebooks").mkdir()
    notebook = nbformat.read(path, 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(recordings.PATCH_ENGINE_SOURCE + ";"))
    client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
    client.km = client.create_kernel_manager()
    client.km.transport, client.km.ip = "ipc", str(work_directory / "kernel")  # no open port
    write_replaying_command(work_directory / "bin")
    environment = {
        "IPYTHONDIR": str(work_directory / "ipython"),
        "PATH": f"{work_directory / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }
    with recordings.require_recordings(work_directory):
        client.execute(cwd=str(notebook_directory), env=os.environ | environment)
    del notebook.cells[0]
    notebook.metadata.language_info = {"name": "python"}
    for count, cell in enumerate(get_code_cells(notebook), 1):
        # Progress bars and the mock servers' request logs differ from run to run.
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for numbered in (cell, *(output for output in cell.outputs if "execution_count" in output)):
            numbered.execution_count = count
    return notebook


def rewrite_outputs(path, work_directory):
    notebook = execute_notebook(path, work_directory)
    nbformat.write(notebook, path)
    assert_expected_outputs(notebook, work_directory)


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def get_output_text(cell):
    return "".join(
        output.get("text") or output.get("data", {}).get("text/plain", "") for output in cell.outputs
    )


def assert_expected_outputs(notebook, *directories):
    paths = "|".join(
        re.escape(f"{notebook_directory}/")
        for notebook_directory in (ROOT, Path.home(), "site-packages", *directories)
    )
    for cell in get_code_cells(notebook):
        assert cell.execution_count, f"A cell was never run. Run: {RECORD_COMMAND}"
        assert not re.search(paths, str(cell.outputs)), f"This cell's output has a path:\n{cell.source}"
        for expected in cell.metadata.get("expect", []):
            assert expected in get_output_text(cell), (
                f"{cell.source}\n\nlacks {expected!r} in:\n{get_output_text(cell)}"
            )


@parametrize_notebooks
def test_committed_notebook_has_the_expected_outputs(path):
    notebook = nbformat.read(path, 4)
    assert_expected_outputs(notebook)
    assert sum('MODEL = "local"' in cell.source for cell in notebook.cells) == 1


@pytest.mark.heavy
@parametrize_notebooks
def test_notebook_reproduces_its_committed_outputs(path, tmp_path):
    committed, executed = (
        get_code_cells(nbformat.read(path, 4)),
        get_code_cells(execute_notebook(path, tmp_path)),
    )
    assert list(map(get_output_text, executed)) == list(map(get_output_text, committed)), (
        f"If this is right, run: {RECORD_COMMAND}"
    )
