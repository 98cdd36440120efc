"""The embedded model's replies for the docs and notebooks, recorded once and replayed by the tests.

    python -m tests.recordings [PAGE_OR_NOTEBOOK...]

runs them all, runs the model only for requests that are not in recordings.jsonl, and rewrites the notebooks'
outputs. After a full run without failures, it deletes the unused recordings.
"""

import hashlib
import json
import os
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack, contextmanager
from datetime import date
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[1]
RECORDINGS_PATH = ROOT / "tests" / "recordings.jsonl"
RECORD_COMMAND = "python -m tests.recordings"
FIXED_DATE = date(2026, 3, 9)
REQUEST_LOG_FILENAME = "requests.log"

# These settings are environment variables, so that Jupyter kernels and shell commands inherit them.
RECORD_VARIABLE = "FNEXTRACT_TEST_RECORD"  # if set, a request without a recording runs the model
REQUEST_LOG_VARIABLE = "FNEXTRACT_TEST_REQUEST_LOG"  # the file to which each request's key is appended


def read_recordings():
    """Return the recordings by key."""
    if not RECORDINGS_PATH.exists():
        return {}
    lines = RECORDINGS_PATH.read_text(encoding="utf-8").splitlines()
    return {recording["key"]: recording for recording in map(json.loads, lines)}


def _read_request_keys(work_directory):
    return Path(work_directory, REQUEST_LOG_FILENAME).read_text().split()


def _format_line(recording):
    return json.dumps(recording) + "\n"


def _compact_token(token):
    """Return a token's logprobs without the unused fields and the negligible alternatives."""
    alternatives = [
        {"token": alternative["token"], "logprob": round(alternative["logprob"], 3)}
        for alternative in token["top_logprobs"]
        if alternative["logprob"] > -4 or alternative["token"] in ("Yes", "No")
    ]
    return {"token": token["token"], "logprob": round(token["logprob"], 3), "top_logprobs": alternatives}


class ReplayEngine:
    """A replacement for `engine.Engine` that replays recordings, and in record mode adds the missing ones."""

    def __init__(self, load_engine, model, quantization):
        self._load_engine, self._model_key = load_engine, (model, quantization)

    def generate_deltas(self, turns, grammar, cancelled, **options):
        from langchain_fnextract import ModelError
        from langchain_fnextract.local.engine import Delta

        key = hashlib.sha256(json.dumps([self._model_key, turns, grammar]).encode()).hexdigest()[:16]
        with Path(os.environ[REQUEST_LOG_VARIABLE]).open("a") as request_log:
            request_log.write(key + "\n")
        recording = read_recordings().get(key)
        if recording is None:
            if not os.environ.get(RECORD_VARIABLE):
                raise ModelError(f"Request {key} has no recorded reply. Run: {RECORD_COMMAND}", fatal=True)
            deltas = list(
                self._load_engine(*self._model_key).generate_deltas(turns, grammar, cancelled, **options)
            )
            reply = {
                **vars(deltas[-1]),
                "text": "".join(delta.text for delta in deltas),
                "logprobs": [_compact_token(token) for delta in deltas for token in delta.logprobs],
            }
            recording = {"key": key, "after": turns[-1][1][-80:], "reply": reply}
            # Append immediately, so that an interrupted run loses no recording.
            with RECORDINGS_PATH.open("a", encoding="utf-8") as file:
                file.write(_format_line(recording))
        yield Delta(**recording["reply"])


def patch_engine():
    """Replace the engine with `ReplayEngine` and fix the date. Return a context manager that reverts both."""
    from langchain_fnextract.local import engine
    from langchain_fnextract.prompts import texts

    load_real_engine, replay_engines = engine.load_engine, {}

    def load_replay_engine(*model_key):
        return replay_engines.setdefault(model_key, ReplayEngine(load_real_engine, *model_key))

    patches = ExitStack()
    patches.enter_context(mock.patch.object(texts, "get_today", lambda: FIXED_DATE))
    patches.enter_context(mock.patch.object(engine, "load_engine", load_replay_engine))
    return patches


PATCH_ENGINE_SOURCE = f"import runpy; runpy.run_path({__file__!r})['patch_engine']()"
"""Python source that calls `patch_engine` in another process."""


@contextmanager
def require_recordings(work_directory):
    """Fail if a request had no recording, even where the code under test caught that error."""
    log_path = Path(work_directory, REQUEST_LOG_FILENAME)
    log_path.touch()
    with mock.patch.dict(os.environ, {REQUEST_LOG_VARIABLE: str(log_path)}):
        try:
            yield
        finally:
            missing_keys = set(_read_request_keys(work_directory)) - read_recordings().keys()
            if missing_keys and not os.environ.get(RECORD_VARIABLE):
                raise AssertionError(
                    f"{len(missing_keys)} request(s) have no recording. "
                    f"With the 'local' extra, run: {RECORD_COMMAND}"
                ) from None


def _prune_recordings(used_keys):
    """Rewrite the recordings file with only `used_keys`, in the order of their first use."""
    recordings = read_recordings()
    lines = [_format_line(recordings[key]) for key in dict.fromkeys(used_keys) if key in recordings]
    RECORDINGS_PATH.write_text("".join(lines), encoding="utf-8")
    print(f"Kept {len(lines)} replies and dropped {len(recordings) - len(lines)}.")


def record_replies(filenames):
    """Run the named pages and notebooks, or all of them, and record the missing replies."""
    from tests import test_docs, test_notebooks

    # Notebooks run first, so that their kernels have exited before this process loads the model too.
    runners = dict.fromkeys(test_notebooks.NOTEBOOKS, test_notebooks.rewrite_outputs)
    runners |= dict.fromkeys(test_docs.PAGES, test_docs.run_page)
    paths = [Path(filename).resolve() for filename in filenames] or list(runners)
    if unknown_paths := [path for path in paths if path not in runners]:
        sys.exit(f"{unknown_paths[0]} is not README.md, a page in docs/ or a notebook in notebooks/.")
    for name in ("FNEXTRACT_MODEL", "FNEXTRACT_API_KEY", "OPENAI_API_KEY", "TAVILY_API_KEY"):
        os.environ.pop(name, None)
    os.environ |= {RECORD_VARIABLE: "1", "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}

    used_keys, failed_names = [], []
    for path in paths:
        start_time, initial_count = time.monotonic(), len(read_recordings())
        status = "ok"
        with tempfile.TemporaryDirectory() as work_directory:
            try:
                runners[path](path, Path(work_directory))
            except Exception:
                status = "FAILED"
                failed_names.append(path.name)
                traceback.print_exc(limit=-2)
            used_keys += _read_request_keys(work_directory)
        new_count = len(read_recordings()) - initial_count
        print(f"{path.name}: {status}, {new_count} new, {time.monotonic() - start_time:.0f} s", flush=True)
    if failed_names:
        sys.exit(
            f"Failed: {', '.join(failed_names)}. The new replies are kept. Fix these, and run this again."
        )
    if not filenames:
        _prune_recordings(used_keys)


if __name__ == "__main__":
    record_replies(sys.argv[1:])
