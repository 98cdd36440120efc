"""The command in a subprocess: kills, interrupts, write failures and Ray."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from langchain_fnextract import ChatLocal, Extractor, FnExtractError, Job
from langchain_fnextract.jobs.cluster import connect_cluster
from tests.documents.pdfs import build_pdf, draw_text
from tests.jobs import orders

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(sys.platform != "linux", reason="uses signals and /proc")]


def test_job_completes_after_request_failures_and_two_kills(server, output_path):
    model = server.respond = orders.FlakyModel(0.05, delay=0.005)
    corpus = orders.write_corpus(output_path.with_name("corpus.jsonl"), 300)
    assert orders.run_with_kills(server, model, corpus, output_path, [100, 200])[0] == 0
    assert orders.is_expected_output(output_path, 300)
    assert model.answered.total() - len(model.answered) <= 2 * 8


def test_ctrl_c_stores_in_flight_replies(server, output_path):
    model = server.respond = orders.FlakyModel(0, delay=0.1)
    command = server.url, orders.write_corpus(output_path.with_name("corpus.jsonl"), 100), "-o", output_path
    with orders.start_cli(*command, stderr=subprocess.PIPE, text=True) as process:
        orders.wait_until(lambda: len(model.answered) >= 30, process)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith("Run the same command again to resume.\n")
    assert (process.returncode, output_path.exists()) == (130, False)
    assert orders.start_cli(*command).wait() == 0
    assert orders.is_expected_output(output_path, 100)
    assert model.answered.total() == 100


def test_ctrl_c_while_a_workbook_is_written_names_no_invalid_file(server, output_path):
    server.respond, workbook = orders.build_reply, output_path.with_suffix(".xlsx")
    command = server.url, orders.write_corpus(output_path.with_name("corpus.jsonl"), 300), "-o", workbook
    with orders.start_cli(*command, stderr=subprocess.PIPE, text=True) as process:
        orders.wait_until(output_path.with_name(".out.xlsx.tmp").exists, process)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "Interrupted. Run the same command again to resume.\n"
    assert (process.returncode, list(output_path.parent.glob("*.xlsx*"))) == (130, [])


def test_writes_that_fail_stop_the_job_resumably(server, output_path):
    import resource

    model = server.respond = orders.FlakyModel(0)
    command = server.url, orders.write_corpus(output_path.with_name("corpus.jsonl"), 100), "-o", output_path
    with orders.start_cli(*command, stderr=subprocess.PIPE, text=True) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (400_000, 400_000))
        [message] = process.stderr.readlines()
    assert (process.returncode, "Free some" in message) == (1, True)
    assert orders.start_cli(*command).wait() == 0
    assert orders.is_expected_output(output_path, 100)
    assert model.answered.total() <= 100 + 8


def test_peak_memory_does_not_grow_with_document_count(server, output_path):
    server.respond, peaks = orders.build_reply, []
    for count in (150, 1500):
        corpus = orders.write_corpus(output_path.with_name("corpus.jsonl"), count)
        peaks.append(orders.wait_for_exit(orders.start_cli(server.url, corpus, "-o", output_path))[2])
        assert orders.is_expected_output(output_path, count)
    assert peaks[1] <= 1.2 * peaks[0]


def iter_descendants(pid):
    """Yield the id and command line of each descendant of the process `pid`."""
    for children_file in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in children_file.read_text().split():
                yield int(child), Path(f"/proc/{child}/cmdline").read_text()
                yield from iter_descendants(child)


def test_ray_gives_the_same_output_though_a_worker_is_killed(server, output_path):
    server.respond, directory = orders.build_reply, output_path.with_name("files")
    directory.mkdir()
    for number in range(16):
        lines = "".join(
            draw_text(50, 100 + 14 * index, line)
            for index, line in enumerate(orders.build_text(number).split("\n"))
        )
        (directory / f"{number:02}.pdf").write_bytes(build_pdf(lines, *[draw_text(50, 100, ".")] * 300))
    (directory / "bad.pdf").write_text("not a PDF")
    with orders.start_cli(
        server.url, directory, "-o", output_path, "--ray", env={"RAY_ADDRESS": "local"}
    ) as process:
        worker_pids = []

        def find_busy_workers():
            worker_pids[:] = [
                pid for pid, name in iter_descendants(process.pid) if name.startswith("ray::_parse_on_worker")
            ]
            return worker_pids

        orders.wait_until(find_busy_workers, process)
        # The API server would probe the cloud providers' metadata addresses.
        assert not any("dashboard/dashboard.py" in name for _, name in iter_descendants(process.pid))
        os.kill(worker_pids[0], signal.SIGKILL)
    ray_output, request_count = output_path.read_bytes(), len(server.requests)
    assert [row["data"] for row in orders.read_rows(output_path)] == [
        *map(orders.build_records, range(16)),
        None,
    ]
    assert orders.start_cli(server.url, directory, "-o", output_path).wait() == process.returncode == 1
    assert (output_path.read_bytes(), len(server.requests)) == (ray_output, request_count)


def test_the_embedded_model_on_a_running_cluster(output_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    model = ChatLocal(model="HuggingFaceTB/SmolLM2-135M-Instruct", quantization="Q8_0", max_tokens=60)
    schema = {"type": "object", "properties": {"ref": {"enum": ["R0A", "R1A", "R2A"]}}}
    extractor = Extractor(schema, model, max_concurrency=1)
    documents = [{"text": f"The ref is R{index}A."} for index in range(3)]
    with connect_cluster(True):
        results = Job(extractor, documents, output=output_path, ray=True).results()
        next(results)
        [host_pid] = [
            pid for pid, name in iter_descendants(os.getpid()) if name.startswith("ray::_EngineHost")
        ]
        os.kill(host_pid, signal.SIGKILL)
        assert [result.complete and result.usage.requests > 0 for result in results] == [True, True]
    ray_output = output_path.read_bytes()
    assert Job(extractor, documents, output=output_path).run().usage.requests == 0
    assert output_path.read_bytes() == ray_output


def test_unreachable_ray_address_is_rejected(extractor, output_path):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        job = Job(
            extractor,
            orders.build_documents(1),
            output=output_path,
            ray=f"127.0.0.1:{unused_socket.getsockname()[1]}",
        )
        with pytest.raises(FnExtractError, match=r"Can't use Ray .* refused"):
            job.run()


@pytest.mark.parametrize(
    ("address", "environment_address"), [(True, ""), (True, "local"), ("local", ""), ("auto", "local")]
)
def test_every_private_cluster_starts_without_the_api_server(
    extractor, monkeypatch, address, environment_address
):
    import ray
    from ray._private.node import Node

    original_start, init_calls = Node.start_api_server, []

    def record_init(init_address, **_):
        init_calls.append((init_address, Node.start_api_server is not original_start))
        raise RuntimeError("This test starts no cluster")

    monkeypatch.setattr(ray, "init", record_init)
    monkeypatch.setenv("RAY_ADDRESS", environment_address)
    with pytest.raises(FnExtractError, match="starts no cluster"):
        list(Job(extractor, orders.build_documents(1), ray=address).results())
    assert init_calls == [("local", True)]
    assert Node.start_api_server is original_start
