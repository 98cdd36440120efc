"""Pausing and resuming a served caller."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from langchain_fnextract import Caller
from langchain_fnextract.serve import connect
from tests.server import calls, error, says


@pytest.fixture
def payments():
    return []


@pytest.fixture
def caller(server, llm, payments):
    def pay(amount: int):
        payments.append(amount)

    server.script(calls(("pay", {"amount": 10})))
    server.respond = says("Paid.")
    return Caller([pay], llm, interrupt_on=["pay"])


def pause_run(client):
    output = client.post("/bank/invoke", json={"input": "Pay."}).json()["output"]
    assert (output["answer"], output["pending_calls"][0]["args"]) == (None, {"amount": 10})
    return {"state": output["state"], "decisions": {"call_0": True}}


def test_token_works_once_in_another_app_with_same_database(
    server, serve_runnables, caller, payments, tmp_path
):
    other_caller = caller.with_options(model=server.llm(http_async_client=httpx.AsyncClient()))
    path = tmp_path / "runs.sqlite"
    clients = [
        serve_runnables({"bank": runnable}, state_database=path) for runnable in (caller, other_caller)
    ]
    body = {"input": pause_run(clients[0])}
    with ThreadPoolExecutor(4) as pool:
        statuses = pool.map(lambda _: clients[1].post("/bank/invoke", json=body).status_code, range(4))
    assert (sorted(statuses), payments) == ([200, 409, 409, 409], [10])


def test_client_cannot_supply_state_and_invalid_request_keeps_token(
    server, serve_runnables, caller, payments
):
    local_state = caller.invoke("Pay.").to_json()["state"]
    server.script(calls(("pay", {"amount": 10})))
    client = serve_runnables({"bank": caller, "other": caller})
    input = pause_run(client)
    for name, changes, status in [
        ("bank", {"state": local_state}, 422),
        ("bank", {"state": input["state"] + "x"}, 409),
        ("bank", {"pending_calls": []}, 422),
        ("bank", {"decisions": {"call_0": 1}}, 422),
        ("bank", {"decisions": {"call_0": {"amount": "much"}}}, 422),
        ("other", {}, 409),
    ]:
        assert client.post(f"/{name}/invoke", json={"input": input | changes}).status_code == status
    assert payments == []
    assert client.post("/bank/invoke", json={"input": input}).json()["output"]["answer"] == "Paid."


def test_streamed_run_pauses_and_resumes(serve_runnables, caller, payments):
    remote = connect(str(serve_runnables({"bank": caller}).base_url.join("/bank")))
    *_, paused = remote.stream("Pay.")
    *snapshots, outcome = remote.stream(
        {"state": paused.state, "decisions": {paused.pending_calls[0].id: True}}
    )
    assert ({snapshot.state for snapshot in snapshots}, outcome.answer, payments) == ({None}, "Paid.", [10])


def test_model_failure_after_approved_call_gives_new_token(server, serve_runnables, caller, payments):
    client = serve_runnables({"bank": caller})
    server.script(error(401))
    token = client.post("/bank/invoke", json={"input": pause_run(client)}).json()["partial"]["state"]
    output = client.post("/bank/invoke", json={"input": {"state": token}}).json()["output"]
    assert (output["answer"], payments) == ("Paid.", [10])


def test_retry_wrapper_does_not_repeat_approved_call(server, serve_runnables, caller, payments):
    client = serve_runnables({"bank": caller.with_retry(stop_after_attempt=2, wait_exponential_jitter=False)})
    server.script(error(401))
    assert client.post("/bank/invoke", json={"input": pause_run(client)}).is_error
    assert payments == [10]


def test_approver_failure_after_decision_gives_new_token(serve_runnables, caller, payments):
    errors = [ConnectionError("SECRET")]

    def approve(call):
        if errors:
            raise errors.pop()
        return True

    client = serve_runnables({"bank": caller.with_options(approve=approve)})
    response = client.post("/bank/invoke", json={"input": pause_run(client)})
    assert (response.status_code, "SECRET" in response.text, payments) == (500, False, [])
    client.post("/bank/invoke", json={"input": {"state": response.json()["partial"]["state"]}})
    assert payments == [10]
