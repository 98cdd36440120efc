"""The request path, as an extractor uses it: retries, timeouts, errors and stored replies."""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import ConfigurableField
from langchain_openai import ChatOpenAI

from langchain_fnextract import (
    Caller,
    ContextOverflowError,
    Extractor,
    IncompleteExtractionError,
    ModelError,
    ReplyError,
    create_extraction_chain,
    extract,
)
from tests.server import Answer, calls, error, says

GREETING = {"title": "Greeting", "type": "object", "properties": {"word": {"type": "string"}}}
HI = calls(("Greeting", {"word": "Hi"}))


@pytest.fixture(params=["sync", "async"])
def extract_word(request):
    def run_extractor(model, config=None, **options):
        extractor = Extractor(GREETING, model, max_repairs=0, **options)
        if request.param == "sync":
            return extractor.invoke("Hi", config).data["word"]
        return asyncio.run(extractor.ainvoke("Hi", config)).data["word"]

    return run_extractor


def test_rate_limits_and_server_errors_are_retried(server, llm, extract_word):
    server.script(error(429), error(503), HI)
    assert extract_word(llm) == "Hi"


@pytest.mark.parametrize(("status", "request_count"), [(429, 6), (500, 4), (400, 1)])
def test_retries_do_not_multiply_with_the_sdks(server, llm, extract_word, status, request_count):
    server.respond = error(status)
    with pytest.raises(ModelError) as raised:
        extract_word(llm)
    assert (raised.value.status, raised.value.fatal, len(server.requests)) == (status, False, request_count)
    assert llm.root_client.max_retries == 2  # the user's model is unchanged


def test_the_models_own_retry_count_is_kept(server, extract_word):
    server.respond = error(500)
    with pytest.raises(ModelError):
        extract_word(server.llm(max_retries=0))
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (error(401, "Incorrect API key: sk-test-key."), r"refused \(401\): Incorrect API key: \[key\]"),
        (error(429, code="insufficient_quota"), "out of credit"),
        (error(400, code="credit_balance_exhausted"), "out of credit"),
        (error(429, code="project_spend_limit_exceeded"), "out of credit"),
        (error(404, code="model_not_found"), "Check the model's name"),
    ],
)
def test_key_and_billing_errors_are_fatal_and_not_retried(
    server, llm, extract_word, response, expected_message
):
    server.respond = response
    with pytest.raises(ModelError, match=expected_message) as raised:
        extract_word(llm)
    assert raised.value.fatal and len(server.requests) == 1


@pytest.mark.parametrize("code", ["context_length_exceeded", "exceed_context_size_error"])
def test_a_context_overflow_has_its_own_error(server, llm, extract_word, code):
    server.respond = error(400, code=code)
    with pytest.raises(ContextOverflowError):
        extract_word(llm)


def test_retry_waits_for_retry_after(server, llm, extract_word):
    server.script(error(429, retry_after="0.1"), HI)
    extract_word(llm)
    assert server.requests[1].time - server.requests[0].time >= 0.1


def test_long_retry_after_is_raised(server, llm, extract_word):
    server.script(error(429, retry_after="3600"))
    with pytest.raises(ModelError) as raised:
        extract_word(llm)
    assert raised.value.retry_after == 3600


async def test_a_rate_limit_pauses_the_other_requests(server, llm):
    failed = asyncio.Event()

    class FailureHandler(BaseCallbackHandler):
        run_inline = True

        def on_llm_error(self, *_, **__):
            failed.set()

    server.script(error(429, retry_after="0.5"))
    server.respond = HI
    extractor = Extractor(GREETING, llm)
    first = asyncio.create_task(extractor.ainvoke("Hi", {"callbacks": [FailureHandler()]}))
    await failed.wait()
    await asyncio.sleep(0.1)
    await asyncio.gather(first, extractor.ainvoke("Hi"))
    assert min(request.time for request in server.requests[1:]) - server.requests[0].time >= 0.5


def test_there_is_a_timeout_by_default(server, llm, extract_word):
    server.script(HI)
    server.respond = says("Late", delay=5)
    extract_word(llm)
    assert server.requests[0].headers["x-stainless-read-timeout"] == "180.0"
    with pytest.raises(ModelError, match="time limit"):
        extract_word(llm, timeout=0.05, max_retries=0)


def test_the_timeout_holds_for_any_model():
    class SlowModel(FakeListChatModel):
        def _call(self, *args, **kwargs):
            time.sleep(2)

    with pytest.raises(ModelError, match="time limit"):
        extract("Hi", GREETING, model=SlowModel(responses=[""]), timeout=0.02, max_retries=0)


def test_a_refused_connection_is_fatal(extract_word):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match="Check that the server is running") as raised:
            extract_word(ChatOpenAI(model="any", base_url=url, api_key="none"), max_retries=0)
    assert raised.value.fatal


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("body", "error_class"),
    [
        ({"error": {"message": "Upstream failed."}}, ModelError),
        ({"choices": []}, ReplyError),
        ("<html>", ReplyError),
    ],
)
def test_a_success_status_without_a_reply_is_an_error(server, body, error_class, is_async):
    server.respond = Answer(body=body)
    chain = create_extraction_chain(server.llm(max_retries=0), GREETING)
    with pytest.raises(error_class):
        asyncio.run(chain.ainvoke("Hi")) if is_async else chain.invoke("Hi")


@pytest.mark.parametrize(
    "arguments", [{"word": "Hi"}, r'"{\"word\": \"Hi\"}"'], ids=["object", "encoded twice"]
)
def test_arguments_that_are_not_an_encoded_object_are_recovered(server, llm, extract_word, arguments):
    server.respond = calls(("Greeting", {}))
    server.respond.message["tool_calls"][0]["function"]["arguments"] = arguments
    assert extract_word(llm) == "Hi"


def test_bound_options_survive_tools(server, llm, extract_word):
    server.respond = HI
    extract_word(llm.bind(seed=7))
    assert server.requests[0]["seed"] == 7 and server.requests[0].tool_names == ["Greeting"]


def test_a_fallback_model_answers(server, extract_word):
    server.respond = lambda request: HI if request["model"] == "fallback" else error(500)
    assert extract_word(server.llm(max_retries=0).with_fallbacks([server.llm("fallback")])) == "Hi"


def test_callbacks_tags_and_the_cache_are_passed_through(server):
    class StartHandler(BaseCallbackHandler):
        tags = ()

        def on_chat_model_start(self, serialized, messages, *, tags, parent_run_id, **kwargs):
            self.tags, self.parent_run_id = tags, parent_run_id

    server.respond = HI
    llm, handler = server.llm(cache=InMemoryCache()), StartHandler()
    first = Extractor(GREETING, llm).invoke("Hi", {"callbacks": [handler], "tags": ["census"]})
    assert "census" in handler.tags and handler.parent_run_id is not None
    assert extract("Hi", GREETING, model=llm).data == first.data and len(server.requests) == 1


def test_a_cached_reply_keeps_the_text_of_its_arguments(server):
    server.respond = calls(("Greeting", '{"word": "Hi", "word": "Bye"}'))
    chain = create_extraction_chain(server.llm(cache=InMemoryCache()), GREETING)
    for _ in range(2):
        with pytest.raises(ReplyError, match="twice"):
            chain.invoke("Hi")
    assert len(server.requests) == 1


@pytest.mark.parametrize("method", ["function_calling", "json_mode"])
def test_raw_arguments_are_kept_by_each_method(server, llm, extract_word, method):
    server.respond = calls(("Greeting", '{"word": "Hi", "word": "Bye"}'))
    with pytest.raises(IncompleteExtractionError, match="twice"):
        extract_word(llm, method=method)


def test_raw_arguments_are_kept_with_a_client_from_the_user(server, extract_word):
    server.respond = calls(("Greeting", '{"word": "Hi", "word": "Bye"}'))
    model = server.llm(
        client=openai.OpenAI(base_url=server.url, api_key="none").chat.completions,
        async_client=openai.AsyncOpenAI(base_url=server.url, api_key="none").chat.completions,
    )
    with pytest.raises(IncompleteExtractionError, match="twice"):
        extract_word(model)


def test_callbacks_see_a_call_whose_arguments_are_not_an_object(server, llm):
    invalid_calls = []

    class EndHandler(BaseCallbackHandler):
        def on_llm_end(self, response, **_):
            invalid_calls.extend(response.generations[0][0].message.invalid_tool_calls)

    server.script(calls(("Greeting", "[1]")), HI)
    Extractor(GREETING, llm).invoke("Hi", {"callbacks": [EndHandler()]})
    assert [(call["name"], call["args"]) for call in invalid_calls] == [("Greeting", "Not an object: [1]")]


def test_an_async_approver_leaves_the_current_event_loop_set(server, llm):
    def ping():
        """Return a greeting."""
        return "Hi"

    async def approve(call):
        return True

    def invoke_with_loop():
        with closing(asyncio.new_event_loop()) as loop:
            asyncio.set_event_loop(loop)
            Caller([ping], llm, approve=approve).invoke("Ping.")
            return asyncio.get_event_loop() is loop

    server.script(calls(("ping", {})), says("Hi"))
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(invoke_with_loop).result()


def test_a_stored_reply_is_keyed_by_anything_that_may_change_it(server):
    class Store(dict):
        put = dict.__setitem__

    server.respond = HI
    store = Store()
    other_endpoint = ChatOpenAI(model="scripted", base_url=server.url + "2", api_key="none")
    models = [
        server.llm(),
        server.llm("other"),
        server.llm(temperature=0.5),
        server.llm().bind(seed=1),
        other_endpoint,
    ]
    for model in models:
        extract("Hi", GREETING, model=model, store=store)
    extract("Hi again", GREETING, model=server.llm(), store=store)
    extract("Hi", GREETING | {"description": "Another tool."}, model=server.llm(), store=store)
    assert len(store) == len(server.requests) == 7
    extract("Hi", GREETING, model=server.llm(timeout=5, max_retries=1), store=store)
    assert len(server.requests) == 7


def test_wrapped_models_keep_their_tools_and_do_not_multiply_retries(server, extract_word):
    server.respond = error(500)
    with pytest.raises(ModelError):
        extract_word(server.llm().with_fallbacks([server.llm("fallback")]))
    assert len(server.requests) == 8
    server.respond = HI
    configurable = server.llm().configurable_fields(seed=ConfigurableField("seed"))
    extract_word(configurable, {"configurable": {"seed": 3}})
    assert (server.requests[-1]["seed"], server.requests[-1].tool_names) == (3, ["Greeting"])


@pytest.mark.parametrize(
    ("name", "needs_closing_reply"), [("codestral-2", True), ("gpt-australiaeast", False)]
)
def test_only_mistral_families_get_a_closing_reply(server, name, needs_closing_reply):
    server.respond = HI
    extract("Hi", GREETING, model=server.llm(name), examples=[("Hello", {"word": "Hello"})])
    assert (server.requests[0]["messages"][-2]["role"] == "assistant") == needs_closing_reply


def test_a_model_whose_profile_lacks_tool_calling_writes_python(server, extract_word):
    server.respond = says('Greeting(word="Hi")')
    assert extract_word(server.llm(profile={"tool_calling": False})) == "Hi"
    assert server.requests[0].tool_names == []
