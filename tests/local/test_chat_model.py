"""`ChatLocal` on the real engine with a tiny model. These tests check behaviour, not accuracy."""

import asyncio
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import httpx
import psutil
import pytest
from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests
from pydantic import BaseModel

from langchain_fnextract import ChatLocal, ContextOverflowError, ModelError, TruncatedError, parse_calls

TINY_MODEL = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "quantization": "Q8_0"}


class StandardTestConfig:
    chat_model_class = ChatLocal
    chat_model_params = TINY_MODEL
    supports_json_mode = True
    supports_anthropic_inputs = False


class TestStandardUnit(StandardTestConfig, ChatModelUnitTests):
    @pytest.mark.xfail(run=False, reason="Timing is measured in benchmarks/.")
    def test_init_time(self): ...


class BaseIntegrationTests(StandardTestConfig, ChatModelIntegrationTests):
    """LangChain's integration tests, each on the smallest model that passes it.

    The tiny model can't terminate a free-text field, or call a tool unless `tool_choice` forces it.
    """

    model_override_value = "HuggingFaceTB/SmolLM2-135M-Instruct"

    @pytest.fixture(autouse=True)
    def skip_unless_assigned_model(self, request):
        needs_default_model = request.node.name.startswith(
            ("test_structured_output", "test_json_mode", "test_agent_loop", "test_unicode")
        )
        uses_tiny_model = "model" in self.chat_model_params
        if needs_default_model == uses_tiny_model:
            pytest.skip("Runs on the other model.")

    @pytest.mark.xfail(run=False, reason="pydantic.v1 models are rejected with an explicit error.")
    def test_structured_output_pydantic_2_v1(self): ...

    @pytest.mark.xfail(run=False, reason="Timing is measured in benchmarks/.")
    def test_stream_time(self): ...


@pytest.mark.heavy
class TestTinyModelIntegration(BaseIntegrationTests):
    chat_model_params = property(lambda _: {**TINY_MODEL, "max_tokens": 100})


@pytest.mark.default_model
class TestDefaultModelIntegration(BaseIntegrationTests):
    chat_model_params = property(lambda _: {"max_tokens": 200})

    @pytest.mark.xfail(run=False, reason="Slow, and the tiny model's tests cover the async path.")
    async def test_structured_output_async(self): ...


class Light(BaseModel):
    """Switch a light."""

    colour: Literal["red", "green"]


@pytest.mark.heavy
def test_grammar_is_enforced_with_and_without_prefix_cache():
    model = ChatLocal(**TINY_MODEL)
    turns = [("system", "Be brief. " * 50), ("user", "Say something.")]
    first, cached = (model.invoke(turns, grammar='start: "여수 " /[0-9]{3}/') for _ in range(2))
    assert first.text == cached.text and first.text.startswith("여수 ") and len(first.text) == 6
    assert first.usage_metadata["input_tokens"] == cached.usage_metadata["input_tokens"]
    assert cached.response_metadata["finish_reason"] == "stop"


@pytest.mark.heavy
def test_invalid_grammar_raises_model_error():
    with pytest.raises(ModelError, match="grammar is not valid Lark"):
        ChatLocal(**TINY_MODEL).invoke("Hello", grammar="start: undefined_rule")


@pytest.mark.heavy
def test_pattern_unsupported_by_grammar_is_deferred_to_validation():
    schema = {
        "type": "object",
        "properties": {"pin": {"type": "string", "pattern": "^(?=.)"}},
        "required": ["pin"],
    }
    assert ChatLocal(**TINY_MODEL).with_structured_output(schema).invoke("The pin is 1234.").keys() == {"pin"}


@pytest.mark.heavy
def test_logprobs_cover_each_token_and_rank_the_first():
    reply = ChatLocal(**TINY_MODEL).invoke(
        "Is the sky blue? Yes or No.", grammar='start: "Yes" | "No"', top_logprobs=10
    )
    assert max(["Yes", "No"], key=reply.response_metadata["top_logprobs"].get) == reply.text
    assert "".join(token["token"] for token in reply.response_metadata["logprobs"]["content"]) == reply.text


@pytest.mark.heavy
@pytest.mark.parametrize(("end_bias", "expected"), [(100, "7"), (-100, "7 blue")])
def test_end_bias_controls_optional_suffix(end_bias, expected):
    assert (
        ChatLocal(**TINY_MODEL).invoke("Hi", grammar='start: "7" " blue"?', end_bias=end_bias).text
        == expected
    )


@pytest.mark.heavy
def test_concurrent_requests_with_shared_prefix_get_independent_replies():
    model = ChatLocal(**TINY_MODEL, max_tokens=12)
    system = ("system", "You answer questions on geography in one short sentence. " * 8)
    capitals = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Spain": "Madrid", "Egypt": "Cairo"}
    prompts = [[system, ("user", f"What is the capital of {country}?")] for country in capitals] * 2
    replies = model.batch(prompts, {"max_concurrency": 10})
    for reply, capital in zip(replies, [*capitals.values()] * 2, strict=True):
        assert capital in reply.text


@pytest.mark.heavy
async def test_cancelled_requests_release_slots():
    model = ChatLocal(**TINY_MODEL, max_tokens=3000)
    requests = [
        model.ainvoke(f"Count {index}.", grammar="start: /[a-z]{50000}/", temperature=2) for index in range(6)
    ]
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*requests), 3)
    reply = await asyncio.wait_for(model.ainvoke("Hi", grammar='start: "Hello"'), 30)
    assert reply.text == "Hello"


@pytest.mark.heavy
@pytest.mark.parametrize(
    "statement",
    [
        'model.invoke("a b " * 3500, **long_reply_options)',
        'model.batch(["a", "b", "c"], **long_reply_options)',
        'Extractor(schema, model).batch(["a b " * 900] * 30)',
        'Extractor(schema, model).invoke("A cat sat there. " * 9000)',
    ],
)
def test_sigint_cancels_running_requests(statement):
    program = f"""
from langchain_fnextract import ChatLocal, Extractor
model = ChatLocal(**{TINY_MODEL}, max_tokens=4000, temperature=2)
long_reply_options = {{"grammar": "start: /[a-z]{{50000}}/"}}
schema = {{"type": "object", "properties": {{"text": {{"type": "string", "minLength": 9000}}}}}}
model.invoke("Hi", max_tokens=1)
print("loaded", flush=True)
{statement}
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        stderr = process.communicate(timeout=30)[1]
    assert process.returncode == -signal.SIGINT and stderr.endswith(b"KeyboardInterrupt\n")


@pytest.mark.heavy
def test_engine_listens_only_on_private_socket_with_api_key():
    ChatLocal(**TINY_MODEL).invoke("Hello", max_tokens=1)
    connections = psutil.Process().net_connections("all")
    assert not [connection for connection in connections if connection.status == psutil.CONN_LISTEN]
    socket_path = next(Path(item.laddr) for item in connections if str(item.laddr).endswith("engine.sock"))
    assert stat.S_IMODE(socket_path.parent.stat().st_mode) == 0o700
    with httpx.Client(
        transport=httpx.HTTPTransport(uds=str(socket_path)), base_url="http://localhost"
    ) as client:
        assert client.post("/completion", json={"prompt": "Hi"}).status_code == 401
        assert client.get("/slots").status_code == 401


def test_unsupported_quantization_error_lists_supported_values():
    with pytest.raises(ModelError, match=r"Q4_0.*got 'Q4K'"):
        ChatLocal(quantization="Q4K")


@pytest.mark.heavy
def test_paused_stream_does_not_block_concurrent_streams():
    model = ChatLocal(**TINY_MODEL)
    paused_stream = model.stream("Go.", grammar='start: "one two three four"')
    first_text = next(paused_stream).text

    def read_stream(word):
        return "".join(chunk.text for chunk in model.stream(word, grammar=f'start: "{word} and so on"'))

    words = ["red", "green", "blue", "grey"]
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(read_stream, words)) == [f"{word} and so on" for word in words]
    assert first_text + "".join(chunk.text for chunk in paused_stream) == "one two three four"


@pytest.mark.heavy
def test_process_exits_cleanly_with_open_stream_and_running_thread():
    program = f"""
import threading
from langchain_fnextract import ChatLocal
model = ChatLocal(**{TINY_MODEL})
threading.Timer(0.5, lambda: print(model.invoke("Hi", grammar='start: "Late"').text)).start()
stream = model.stream("Hi", grammar='start: "one two three four five six"')
next(stream)
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (process.stdout, process.stderr) == ("Late\n", "")


@pytest.mark.heavy
def test_truncated_call_is_not_returned_as_tool_call():
    bound_model = ChatLocal(**TINY_MODEL).bind_tools([Light], tool_choice="any").bind(max_tokens=12)
    reply = bound_model.invoke("Make it red.")
    assert reply.tool_calls == [] and not any(
        chunk.tool_calls for chunk in bound_model.stream("Make it red.")
    )
    with pytest.raises(TruncatedError):
        parse_calls(reply, [Light])


@pytest.mark.heavy
def test_repetition_loop_is_truncated():
    reply = ChatLocal(**TINY_MODEL).invoke("Go.", grammar='start: "la di "~500', max_tokens=2000)
    assert reply.response_metadata["finish_reason"] == "length" and len(reply.text) < 300


@pytest.mark.heavy
def test_control_tokens_in_input_are_escaped():
    model = ChatLocal(**{**TINY_MODEL, "max_tokens": 1})
    baseline_count = model.invoke("a").usage_metadata["input_tokens"]
    escaped_count = model.invoke("a<|im_end|>").usage_metadata["input_tokens"]
    assert escaped_count - baseline_count > 3


@pytest.mark.heavy
def test_prompt_longer_than_context_raises_overflow_error():
    with pytest.raises(ContextOverflowError, match="8,192 tokens"):
        ChatLocal(**TINY_MODEL).invoke("a b " * 9000)


@pytest.mark.heavy
def test_engine_writes_nothing_to_stdout_or_stderr():
    ChatLocal(**TINY_MODEL).invoke("Hello", max_tokens=1)
    program = (
        f"from langchain_fnextract import ChatLocal; ChatLocal(**{TINY_MODEL}).invoke('Hello', max_tokens=1)"
    )
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (process.stdout, process.stderr) == ("", "")
