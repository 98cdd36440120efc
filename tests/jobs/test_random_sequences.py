"""Seeded random sequences of runs, kills, edits and failures lose no result and no user's file."""

import random
import shutil
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest

from langchain_fnextract import DocumentError, FnExtractError, Job, read_results
from tests.jobs import orders
from tests.server import error

pytestmark = pytest.mark.heavy

OUTPUT = Path("out/results.jsonl")
PARTIAL = Path("out/results.partial.jsonl")
DIRECTORIES = [Path("jan"), Path("feb")]


class Scenario:
    def __init__(self, seed, server, extractor):
        self.random = random.Random(seed)
        self.server, self.extractor = server, extractor
        self.numbers = count()
        self.inputs = {}  # path -> the number of its orders
        self.instructions = "Version 0."
        self.finished = set()  # (instructions, text) of each result that a job has yielded
        self.user_contents = []
        for directory in DIRECTORIES:
            self.write_input(directory)

    def write_input(self, directory=None):
        path = f"{directory or self.random.choice(DIRECTORIES)}/{self.random.choice('abc')}.txt"
        self.inputs[path] = next(self.numbers)
        orders.write_files({path: self.inputs[path]})

    def delete_input(self):
        if self.inputs:
            path = self.random.choice(sorted(self.inputs))
            del self.inputs[path]
            Path(path).unlink()

    def change_instructions(self):
        self.instructions = f"Version {self.random.randrange(3)}."

    def edit_output(self):
        path = self.random.choice([OUTPUT, PARTIAL, PARTIAL])
        if path.exists():
            with path.open("a") as file:
                file.write(f"note {next(self.numbers)}\n")
            with suppress(ValueError):  # the user's own edit supersedes an earlier one
                self.user_contents.remove(path.read_bytes().rpartition(b"note")[0])
            self.user_contents.append(path.read_bytes())

    def run_successfully(self):
        if self.execute_job(orders.build_reply):
            results = {result.source: result.data for result in read_results(OUTPUT) if result.complete}
            assert results == {path: orders.build_records(number) for path, number in self.inputs.items()}

    def fail_all_documents(self):
        self.execute_job(error(self.random.choice([400, 401])))

    def fail_one_document(self):
        marker = f"R{self.random.choice([0, *self.inputs.values()])}A"
        self.execute_job(
            lambda request: error(400) if marker in request.text else orders.build_reply(request)
        )

    def change_instructions_and_fail_one_document(self):
        self.instructions = f"Version {3 + next(self.numbers)}."
        self.fail_one_document()

    def kill_job(self):
        self.execute_job(orders.build_reply, kill_after=self.random.randint(1, 3))

    def execute_job(self, respond, kill_after=None):
        """Run the job, check what it did to the output, and return whether it finished."""
        previous_content = OUTPUT.read_bytes() if OUTPUT.exists() else None
        previous_sources = self.list_complete_sources()
        self.server.respond, self.server.requests = respond, []
        finished_before = set(self.finished)
        job = Job(self.extractor.with_options(instructions=self.instructions), DIRECTORIES, output=OUTPUT)
        has_finished = False
        try:
            has_finished = self.consume_results(job, kill_after)
        except DocumentError as refusal:
            self.resolve_refusal(str(refusal), previous_content)
            return False
        except FnExtractError:
            assert respond is not orders.build_reply
        finally:
            requested = {(self.instructions, request.text) for request in self.server.requests}
            assert not requested & finished_before
        if has_finished:
            sources = self.list_complete_sources()
            assert sources or not previous_sources
            assert {Path(path).parent for path in previous_sources} <= {
                Path(path).parent for path in self.inputs
            }
            if (previous_sources & self.inputs.keys()) - sources:
                assert previous_content in [path.read_bytes() for path in OUTPUT.parent.glob("*.kept-*")]
        else:
            assert (OUTPUT.read_bytes() if OUTPUT.exists() else None) == previous_content
        return has_finished

    def consume_results(self, job, kill_after):
        with closing(job.results()) as results:
            for result_count, result in enumerate(results, 1):
                if result.complete:
                    self.finished.add((self.instructions, result.text))
                if result_count == kill_after:
                    orders.copy_job_files(OUTPUT.parent, Path("snapshot"))
                    break
            else:
                return True
        shutil.rmtree(OUTPUT.parent)
        Path("snapshot").rename(OUTPUT.parent)
        return False

    def resolve_refusal(self, message, previous_content):
        assert (OUTPUT.read_bytes() if OUTPUT.exists() else None) == previous_content
        if "Move it away" in message:
            path = Path(message.split()[0])
            assert path.read_bytes() in self.user_contents
            path.rename(f"out/moved-{next(self.numbers)}")
        elif "no documents" in message:
            assert {Path(path).parent for path in self.inputs} != set(DIRECTORIES)
        else:
            assert "every document failed" in message and self.server.respond is not orders.build_reply

    def list_complete_sources(self):
        if not OUTPUT.exists() or OUTPUT.read_bytes() in self.user_contents:
            return set()
        return {result.source for result in read_results(OUTPUT) if result.complete}

    def check_user_files(self):
        contents = [path.read_bytes() for path in OUTPUT.parent.glob("*")]
        assert all(content in contents for content in self.user_contents)
        for path, number in self.inputs.items():
            assert Path(path).read_text(encoding="utf-8") == orders.build_text(number)


@pytest.mark.parametrize("seed", range(8))
def test_random_sequence_loses_nothing(seed, server, extractor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenario = Scenario(seed, server, extractor)
    steps = [
        scenario.run_successfully,
        scenario.run_successfully,
        scenario.kill_job,
        scenario.fail_all_documents,
        scenario.change_instructions,
    ]
    steps += [scenario.write_input, scenario.delete_input, scenario.edit_output]
    steps += [scenario.fail_one_document, scenario.change_instructions_and_fail_one_document]
    for _ in range(30):
        scenario.random.choice(steps)()
        scenario.check_user_files()

    for directory in DIRECTORIES:
        scenario.write_input(directory)
    for _ in range(3):  # up to two refusals, for an edited output and an edited partial file
        scenario.run_successfully()
    scenario.check_user_files()
    assert {result.source for result in read_results(OUTPUT)} == scenario.inputs.keys()
