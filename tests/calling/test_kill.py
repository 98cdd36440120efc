"""A ten-call plan whose process is ended with SIGKILL at each step, and resumed in a new process."""

import json
import multiprocessing
import os
import signal
import sqlite3
import threading
from contextlib import closing
from uuid import UUID

import pytest
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from langchain_fnextract import Caller
from tests.server import says

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")]

PLAN = "x = pay(0)\n" + "x = pay(x)\n" * 9
CONFIG = {"configurable": {"thread_id": "1"}}
MAX_PROCESS_COUNT = 100


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


class KillingSaver(SqliteSaver):
    """Kills its process as soon as it has committed one checkpoint, or one node's output."""

    write_lock = threading.Lock()

    def put(self, *args):
        with self.write_lock:
            super().put(*args)
            kill_process()

    def put_writes(self, config, writes, task_id, task_path=""):
        with self.write_lock:
            super().put_writes(config, writes, task_id, task_path)
            if task_id != str(UUID(int=0)):  # that id belongs to no node
                kill_process()


def create_caller(url, directory, kills_in_call):
    def pay(amount: int):
        marker = directory / f"started_{amount}"
        if kills_in_call and not marker.exists():
            marker.touch()
            kill_process()
        with (directory / "payments").open("a") as payments:
            print(amount, file=payments)
        return amount + 1

    return Caller([pay], ChatOpenAI(model="scripted", base_url=url, api_key="test"), style="python")


def run_graph(url, directory, kills_in_call):
    builder = StateGraph(MessagesState).add_node("caller", create_caller(url, directory, kills_in_call))
    saver_class = SqliteSaver if kills_in_call else KillingSaver
    with saver_class.from_conn_string(str(directory / "graph.sqlite")) as saver:
        graph = builder.add_edge(START, "caller").compile(saver)
        input = None if saver.get_tuple(CONFIG) else {"messages": ["Go."]}
        output = graph.invoke(input, CONFIG, durability="sync")
    (directory / "answer").write_text(output["messages"][-1].text)


def run_stream(url, directory, kills_in_call):
    caller = create_caller(url, directory, kills_in_call)
    with closing(sqlite3.connect(directory / "snapshots.sqlite", isolation_level=None)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS snapshots (json)")
        input = "Go."
        if row := database.execute("SELECT json FROM snapshots ORDER BY rowid DESC").fetchone():
            saved = json.loads(row[0])
            running_ids = [call["id"] for call in saved["calls"] if call["status"] == "running"]
            input = caller.prepare_resumption(saved, dict.fromkeys(running_ids, True))
        for outcome in caller.stream(input):
            database.execute("INSERT INTO snapshots VALUES (?)", [json.dumps(outcome.to_json())])
    (directory / "answer").write_text(outcome.answer)


def count_kills(function, *args):
    """Run `function` in one new process after another until it returns, and return the number killed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "langchain_fnextract.calling.graph_run", "openai.resources"])
    for kill_count in range(MAX_PROCESS_COUNT):
        process = context.Process(target=function, args=args, daemon=True)
        process.start()
        process.join(120)
        if process.exitcode != -signal.SIGKILL:
            assert process.exitcode == 0
            return kill_count
    pytest.fail(f"The run was unfinished after {MAX_PROCESS_COUNT} processes.")


@pytest.mark.parametrize(
    ("function", "kills_in_call", "min_kill_count"),
    [(run_graph, False, 22), (run_graph, True, 10), (run_stream, True, 10)],
    ids=["graph_after_each_write", "graph_in_each_call", "stream_in_each_call"],
)
def test_killed_run_completes_each_call_once(server, tmp_path, function, kills_in_call, min_kill_count):
    server.script(says(PLAN), says("Done."))
    assert count_kills(function, server.url, tmp_path, kills_in_call) >= min_kill_count
    assert (tmp_path / "payments").read_text().split() == list(map(str, range(10)))
    assert ((tmp_path / "answer").read_text(), len(server.requests)) == ("Done.", 2)
