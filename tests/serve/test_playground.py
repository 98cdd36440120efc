"""Our playground, and LangServe's in a user's own app, in headless Chromium."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.runnables import RunnableLambda
from pydantic import BaseModel

from langchain_fnextract import Caller
from langchain_fnextract.serve import create_app
from tests.extraction.shapes import census, people
from tests.serve.apps import create_langserve_app, get_url
from tests.server import calls, error, says

pytestmark = pytest.mark.heavy


@pytest.fixture
def open_playground(browser):
    """A function that opens the playground of "it". Teardown asserts that no other server was contacted."""
    pages, external_urls = [], []

    def open_page(client, **options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(15_000)
        base_url = get_url(client, "/")
        page.on(
            "request", lambda request: request.url.startswith(base_url) or external_urls.append(request.url)
        )
        page.goto(get_url(client, "it/playground/"))
        return page

    yield open_page
    for page in pages:
        page.close()
    assert external_urls == []


@pytest.fixture
def submit_form(open_playground):
    return lambda client, text, **options: submit_text(open_playground(client, **options), text)


def submit_text(page, text):
    page.locator("textarea").first.fill(text)
    page.get_by_role("button", name="Reset").wait_for()  # LangServe's form has taken the text
    page.get_by_role("button", name="Start").click()
    return page


def assert_only_error_shown(page, expected):
    assert expected in page.get_by_role("alert").inner_text()
    assert "Name0000" not in page.locator("section").text_content()


def ring_room(number: int) -> str:
    """Ring a room."""
    return f"rang {number}"


@pytest.mark.parametrize("make_app", [create_app, create_langserve_app])
def test_extractor_playground_shows_the_result_and_keeps_examples(
    start_app, submit_form, extractor, server, make_app
):
    extractor_with_examples = extractor.with_options(examples=[("Ada is 36.", people(("Ada", 36)))])
    page = submit_form(start_app(make_app({"it": extractor_with_examples})), census(12)[0])
    output_text = page.get_by_text('"complete": true').first.inner_text()
    assert output_text.count('"name": "Name00') == 12 and "pending" not in output_text
    assert server.requests[0]["messages"][1]["content"] == "Ada is 36."


@pytest.mark.parametrize("make_app", [create_app, create_langserve_app])
def test_caller_playground_shows_calls_and_escapes_markup(start_app, submit_form, server, llm, make_app):
    server.script(calls(("ring_room", {"number": 4})), says("<b>Done</b>"))
    page = submit_form(start_app(make_app({"it": Caller([ring_room], llm)})), "Ring room 4.")
    output_text = page.get_by_text('"answer": "<b>Done</b>"').first.inner_text()
    assert output_text.count('"status"') == 1 and '"result": "rang 4"' in output_text


def test_browser_can_send_the_api_key_as_a_password(serve_runnables, submit_form, extractor):
    client = serve_runnables({"it": extractor}, "s3cret")
    page = submit_form(client, census(1)[0], http_credentials={"username": "", "password": "s3cret"})
    assert "Name0000" in page.get_by_text('"complete": true').first.inner_text()


def test_provider_error_is_shown(serve_runnables, submit_form, extractor, server):
    server.respond = error(429)
    page = submit_form(serve_runnables({"it": extractor}), "Hm.")
    assert "Try again later" in page.get_by_text("limiting the rate").first.inner_text()


def test_rejected_input_replaces_the_previous_output_with_its_error(
    serve_runnables, open_playground, extractor
):
    page = open_playground(serve_runnables({"it": extractor}, max_request_bytes=1000))
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "photo.png"}}]}
    for text, examples, expected in [
        ("Hm. " * 300, "", "over 1,000 bytes"),
        ("Hm.", json.dumps([image]), "Send text only"),
        ("Hm.", "[[", "Examples is not valid JSON"),
        (" ", "", "is empty"),
    ]:
        page.get_by_label("Examples").fill("")
        submit_text(page, census(1)[0]).get_by_text("Finished.").wait_for()
        assert "Name0000" in page.inner_text("pre") and page.get_by_role("alert").count() == 0
        page.get_by_label("Examples").fill(examples)
        assert_only_error_shown(submit_text(page, text), expected)


def test_full_queue_and_connection_errors_are_shown(serve_runnables, submit_form, extractor):
    started, release = threading.Event(), threading.Event()
    slow = RunnableLambda(lambda _: started.set() or release.wait(20))
    client = serve_runnables({"it": extractor, "slow": slow}, max_concurrency=1, max_waiting=0)
    page = submit_form(client, census(1)[0])
    page.get_by_text("Finished.").wait_for()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(client.post, "/slow/invoke", json={"input": 1})
        assert started.wait(10)
        assert_only_error_shown(submit_text(page, "Hm."), "The server is full")
        release.set()
    page.context.set_offline(True)
    assert_only_error_shown(submit_text(page, "Hm."), "The request failed")


def test_page_has_a_title_and_labelled_fields(serve_runnables, open_playground, extractor, llm):
    for runnable, labels in [(extractor, ["Text", "Examples"]), (Caller([ring_room], llm), ["Question"])]:
        page = open_playground(serve_runnables({"it": runnable}), viewport={"width": 375, "height": 600})
        assert page.title() == "it · Playground" and page.inner_text("h1") == "it Playground"
        assert page.locator("label").all_inner_texts() == labels
        assert all(page.get_by_role("textbox", name=label).is_visible() for label in labels)
        assert page.get_by_role("button").all_inner_texts() == ["Start", "Reset"]  # and no Share
        assert page.get_by_role("alert").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_chain_form_has_schema_fields_and_preserves_large_integers(serve_runnables, open_playground):
    class Order(BaseModel):
        customer_name: str
        count: int

    page = open_playground(
        serve_runnables({"it": RunnableLambda(lambda order: order).with_types(input_type=Order)})
    )
    page.get_by_label("Count").fill(str(10**30 + 1))
    submit_text(page, "<b>Ada</b>").get_by_text("Finished.").wait_for()
    assert json.loads(page.inner_text("pre")) == {"customer_name": "<b>Ada</b>", "count": 10**30 + 1}
    page.get_by_role("button", name="Reset").click()
    assert page.locator("pre").is_hidden() and page.get_by_label("Customer name").input_value() == ""
