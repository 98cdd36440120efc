"""Retries, fallbacks, bindings and configurable models: each member's dialect, and each reply's key."""

import asyncio

import pytest
from langchain.chat_models import init_chat_model
from langchain_core.runnables import ConfigurableField

from langchain_fnextract import Caller, Extractor, ModelError, extract
from tests.providers.provider_server import fill_schema
from tests.providers.schemas import ANA, EXAMPLES, TEXT, People
from tests.providers.wire_formats import API_KEY, HttpError, Reply

WRAPPERS = {
    "bare": lambda model: model,
    "bound": lambda model: model.bind(stop=["END"]).with_config(tags=["primary"]),
    "retrying": lambda model: model.with_retry(stop_after_attempt=2, wait_exponential_jitter=False),
}


class Store(dict):
    put = dict.__setitem__
    forget = dict.__delitem__


@pytest.fixture
def openai(start_server):
    server = start_server("openai")
    server.respond = fill_schema(ANA)
    return server


def list_model_names(server):
    return [request.body["model"] for request in server.requests]


@pytest.mark.parametrize("is_async", [False, True])
def test_with_retry_replaces_the_default_retries(openai, is_async):
    openai.script(HttpError(400), HttpError(400), fill_schema(ANA))
    openai.respond = HttpError(500)
    extractor = Extractor(People, openai.create_model().with_retry(wait_exponential_jitter=False))
    result = asyncio.run(extractor.ainvoke(TEXT)) if is_async else extractor.invoke(TEXT)
    assert result.data == People(**ANA)
    with pytest.raises(ModelError, match="Server error"):
        extractor.invoke(TEXT)
    assert len(openai.requests) == 6


@pytest.mark.heavy
@pytest.mark.parametrize("method", [None, "json_schema"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_fallback_gets_the_request_that_it_would_get_alone(server, start_server, wrapper, method):
    primary = start_server("anthropic")
    primary.respond, server.respond = HttpError(529), fill_schema(ANA)
    fallback = server.create_model()
    model = WRAPPERS[wrapper](primary.create_model()).with_fallbacks([fallback])
    assert extract(TEXT, People, model=model, method=method, examples=EXAMPLES).data == People(**ANA)
    extract(TEXT, People, model=fallback, method=method or "function_calling", examples=EXAMPLES)
    assert server.requests[0].body == server.requests[1].body
    assert len(primary.requests) == (2 if wrapper == "retrying" else 1)


def test_a_fallback_handles_only_its_exceptions(openai):
    from openai import RateLimitError

    fallbacks = [openai.create_model("fallback")]
    model = openai.create_model("primary").with_fallbacks(fallbacks, exceptions_to_handle=(RateLimitError,))
    openai.script(HttpError(429), fill_schema(ANA), HttpError(400))
    extract(TEXT, People, model=model)
    with pytest.raises(ModelError, match="'primary'"):
        extract(TEXT, People, model=model)
    assert list_model_names(openai) == ["primary", "fallback", "primary"]


def test_a_fallbacks_reply_is_stored_as_its_own(openai):
    primary, fallback, store = openai.create_model("primary"), openai.create_model("fallback"), Store()
    openai.script(HttpError(500))
    for model in (primary.with_fallbacks([fallback]), primary.with_fallbacks([fallback]), fallback, primary):
        extract(TEXT, People, model=model, store=store)
    assert list_model_names(openai) == ["primary", "fallback", "primary"]


def test_options_bound_around_fallbacks_reach_each_member_and_the_key(openai):
    model, store = openai.create_model().with_fallbacks([openai.create_model("fallback")]), Store()
    openai.script(HttpError(500))
    for seed in (1, 2):
        extract(TEXT, People, model=model.bind(seed=seed), store=store)
    assert [request.body["seed"] for request in openai.requests] == [1, 1, 2]


def test_a_model_without_a_default_is_named_by_the_config(openai):
    def get_fee(port: str) -> int:
        """Return a port's fee."""

    model = init_chat_model(model_provider="openai", base_url=f"{openai.url}/v1", api_key=API_KEY)
    config = {"configurable": {"model": "first"}}
    assert Extractor(People, model).invoke(TEXT, config).data == People(**ANA)
    openai.script(Reply("Hello."))
    assert Caller([get_fee], model).invoke("Hello.", config).answer == "Hello."
    assert "get_fee" in openai.requests[1].tools
    with pytest.raises(ModelError, match="no default") as raised:
        extract(TEXT, People, model=model)
    assert raised.value.fatal


@pytest.mark.parametrize("kind", ["init_chat_model", "fields", "alternatives"])
def test_a_reply_is_stored_under_the_configured_model(openai, kind):
    if kind == "init_chat_model":
        connection = {"base_url": f"{openai.url}/v1", "api_key": API_KEY}
        model = init_chat_model("first", model_provider="openai", configurable_fields=["model"], **connection)
    elif kind == "fields":
        model = openai.create_model("first").configurable_fields(model_name=ConfigurableField("model"))
    else:
        alternatives = {name: openai.create_model(name) for name in ("second", "third")}
        model = openai.create_model("first").configurable_alternatives(
            ConfigurableField("model"), **alternatives
        )
    store = Store()
    for _ in range(2):
        Extractor(People, model, store=store).invoke(TEXT)
        Extractor(People, model, store=store).invoke(TEXT, {"configurable": {"model": "second"}})
        Extractor(People, model.with_config(configurable={"model": "third"}), store=store).invoke(TEXT)
    assert list_model_names(openai) == ["first", "second", "third"]


def test_a_configured_models_unusable_reply_is_not_kept(openai):
    model, store = openai.create_model().configurable_fields(seed=ConfigurableField("seed")), Store()
    openai.respond = Reply("No.")
    result = Extractor(People, model, store=store, on_error="collect").invoke(
        TEXT, {"configurable": {"seed": 1}}
    )
    assert not result.complete and store == {}
