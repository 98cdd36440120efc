"""`fnextract review` in Chromium."""

import io
import json
from contextlib import ExitStack

import pandas
import pytest
from pydantic import BaseModel

from tests.review.jobs import TEXT, Order, serve_review, start_review_command

pytestmark = pytest.mark.heavy

MARKUP = '<img src=x onerror="document.title=1"></script>'


@pytest.fixture
def open_tab(browser, job):
    """Yield a function that opens a tab on the job's review. No tab may have a script error."""
    errors = []
    with ExitStack() as stack:
        urls = []

        def open_page(url=None, width=1280):
            if not (url or urls):
                urls.append(stack.enter_context(serve_review(job.output)))
            page = stack.enter_context(browser.new_page(viewport={"width": width, "height": 700}))
            page.on("pageerror", errors.append)
            page.goto(url or urls[0])
            page.wait_for_selector("#source:not(:empty)", state="attached")
            press_keys(page)
            return page

        yield open_page
    assert errors == []


def press_keys(page, *keys):
    """Press `keys` without a pause, and wait for their results."""
    for key in keys:
        page.keyboard.press(key)
    page.wait_for_function("() => !app.pendingCount")


def list_queue(page):
    return page.locator("#queue .heading").all_text_contents()


def test_queue_leads_through_text_and_pdf_pages(job, open_tab):
    job.run_job()
    page = open_tab()
    assert list_queue(page) == ["count70", "count440"]
    assert page.text_content("#queue .selected .message") == "The value was not found in the text."
    assert page.text_content("#text") == TEXT
    press_keys(page, "j", "ArrowLeft")
    assert page.text_content("#page-number") == "Page 2 of 2"
    page.wait_for_selector(".sheet:not(.loading)")
    sheet, box = page.locator(".sheet img").bounding_box(), page.locator(".box.selected").bounding_box()
    assert (box["x"] - sheet["x"]) / sheet["width"] == pytest.approx(60 / 600, abs=0.01)
    assert (box["y"] + box["height"] - sheet["y"]) / sheet["height"] == pytest.approx(200 / 800, abs=0.01)
    page.click(".box[title='price: 2.15']")
    page.reload()
    assert page.text_content(".value.selected") == "2.15"
    page.fill("#search", "muller 1,250")
    page.wait_for_selector(".value:text-is('Bo Müller')")
    assert page.locator("#records tbody tr:not(.details)").count() == 1


def test_large_job_loads_only_the_documents_that_are_shown(job, open_tab):
    job.inputs = [{"id": f"d{index}", "text": f"Al N{index} ordered 7 at 2.50."} for index in range(300)]
    job.run_job()
    page = open_tab()
    press_keys(page, "j", "a", "j")
    assert page.text_content("#text") == "Al N3 ordered 7 at 2.50."
    urls = page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert 3 <= sum("/document?" in url for url in urls) < 20


def test_every_decision_by_keyboard_with_undo(job, open_tab):
    job.run_job()
    page = open_tab()
    press_keys(page, "e", "-", "1")
    assert "minimum of 0" in page.text_content(".field-error:not(:empty)")
    press_keys(page, "Escape", "t", "ArrowRight", "ArrowRight", "ArrowRight", "Enter", "a")
    assert (job.read_values("count"), job.read_result(1).warnings) == ([12, 7, 3], {})
    assert job.read_result().evidence["/1/count"].start == TEXT.index("7")
    assert "The queue is empty" in page.text_content("#queue")
    press_keys(page, "[", "d", "ArrowDown", "n")
    press_keys(page, "Alt+t", "ArrowDown", "Shift+ArrowRight", "Enter", "Tab", "2", "Enter")
    assert page.text_content("[aria-invalid=true] + small") == "This field is required."
    press_keys(page, "5", "Enter")
    assert job.read_values("name") == ["Bo Müller", "Cy Diaz", "Cy Diaz"]
    assert job.read_values("count") == [7, 2, 3]
    press_keys(page, "z", "z", "z")
    assert list_queue(page) == ["count440"]
    page.reload()
    page.wait_for_selector(".value.selected")
    press_keys(page, "z")
    assert (job.read_values("count"), page.text_content(".value.selected")) == ([12, 70, 3], "70")


def test_every_decision_by_mouse_in_a_narrow_window(job, open_tab):
    job.run_job(lambda records: [*records, {"name": "Al Ng", "count": -1, "price": 2}])
    page = open_tab(width=375)
    page.click("#actions >> text=Add record")  # the rejected one
    page.get_by_label("count").fill("1")
    page.click("#editor .primary")
    page.wait_for_selector("tr.add")
    page.click("text=Mark as resolved")
    page.wait_for_selector(".value.selected:text-is('70')")
    page.click(".value:text-is('Ann Lee')")
    page.locator("mark:text-is('Cy Diaz')").select_text()
    page.click("text=Use “Cy Diaz”")
    page.wait_for_selector("#status:has-text('The model gave “Ann Lee”')")
    page.click(".value:text-is('70')")
    page.click("text=Delete record")
    press_keys(page)
    assert sorted(job.read_values("name")) == ["Al Ng", "Cy Diaz", "Cy Diaz"] and job.read_result().complete
    page.click("#undo")
    page.wait_for_selector("#toast:has-text('Undone')")
    assert "Bo Müller" in job.read_values("name")
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_optional_object_and_dict_entries_by_keyboard(job, open_tab):
    class Buyer(BaseModel):
        city: str

    class Sale(Order):
        buyer: Buyer | None = None
        sizes: dict[str, int]

    job.schema = list[Sale]
    job.run_job(lambda records: [records[0] | {"buyer": {"city": "Atlantis"}, "sizes": {"ghost": 88}}])
    page = open_tab()
    page.click(".value:text-is('Atlantis')")
    press_keys(page, "o")
    page.click(".value:text-is('88')")
    press_keys(page, "n", "a", "/", "b")
    press_keys(page, "Tab", "3", "Enter", "d")
    result = job.read_result()
    assert (result.data[0]["buyer"], result.data[0]["sizes"]) == (None, {"a/b": 3})
    assert result.unsupported == [] and "/0/buyer" in result.corrected
    press_keys(page, "[")
    page.click(".value.deleted:text-is('Atlantis')")
    press_keys(page, "r")
    assert job.read_values("buyer") == [{"city": "Atlantis"}]


def test_two_tabs_lose_no_decision(job, open_tab):
    job.run_job()
    first, second = open_tab(), open_tab()
    press_keys(second, "e", "8")
    press_keys(first, "e", "7", "Enter")
    press_keys(second, "Enter")
    assert "another tab. It is now “7”" in second.text_content(".field-error")
    assert (job.read_values("count"), second.input_value("#editor input")) == ([12, 7, 3], "8")
    press_keys(second, "Enter")
    press_keys(first, "[", "e", "X", "Enter")
    assert (job.read_values("count"), job.read_values("name")[0]) == ([12, 8, 3], "X")


def test_decisions_survive_a_kill_and_a_rerun(job, open_tab):
    job.run_job()
    with start_review_command(job.output) as url:
        assert url.startswith("http://127.0.0.1:")
        page = open_tab(url)
        press_keys(page, "e", "7", "Enter", "e", "4", "4", "Enter")
    press_keys(page, "d")
    assert "can't be reached" in page.text_content("#banner")
    assert page.text_content("#save-state") == "Not saved"
    page = open_tab()
    job.run_job(
        lambda records: [row | {"count": 441} if row["count"] == 440 else row for row in records[::-1]]
    )
    page.wait_for_selector("#queue .stale")
    assert (job.read_values("count"), job.read_values("count", 1)) == ([3, 7, 12], [441, 5])
    page.click("#queue .stale")
    page.click("text=Apply again")
    page.wait_for_selector("text=The queue is empty")
    assert job.read_values("count", 1) == [44, 5]
    job.pdf_path.unlink()
    assert "is missing" in page.text_content("#queue .notice")


def test_export_downloads_corrected_data_and_checked_documents(job, open_tab):
    job.run_job()
    page = open_tab()
    press_keys(page, "e", "7", "Enter", "[", "c", "x")
    contents = {}
    for export_format in ("jsonl", "csv", "xlsx", "parquet", "html", "gold"):
        with page.expect_download() as download:
            page.click(f"[data-format={export_format}]")
        contents[export_format] = download.value.path().read_bytes()
    assert "Bo Müller,7,1250.50".encode() in contents["csv"] and b"Ed Fox ordered" in contents["html"]
    assert json.loads(contents["jsonl"].splitlines()[0])["data"][1]["count"] == 7
    assert pandas.read_excel(io.BytesIO(contents["xlsx"]))["count"][1] == 7
    assert pandas.read_parquet(io.BytesIO(contents["parquet"]))["count"][1] == 7
    row = json.loads(contents["gold"])
    assert (row["text"], row["gold"][1]["count"]) == (TEXT, 7)


def test_markup_stays_text_and_other_pages_get_nothing(job, open_tab):
    job.inputs = [{"id": MARKUP, "text": f"{MARKUP} Al Ng ordered 1 at 2.50."}]
    job.run_job(lambda records: [records[0] | {"name": f"{MARKUP} invented words here"}])
    page = open_tab()
    url = page.url.partition("#")[0]
    assert MARKUP in page.text_content("#text") and page.get_attribute("#queue h3", "title") == MARKUP
    assert (page.title(), page.locator("img").count()) == ("out.jsonl · Review", 0)
    press_keys(page, "ArrowDown", "e", "A", "Enter")
    page.goto(job.text_path.as_uri())
    page.evaluate("url => fetch(url, {method: 'POST', mode: 'no-cors'}).catch(() => {})", f"{url}undo")
    assert job.read_values("name") == ["A"]
    assert page.goto(url.rsplit("/", 2)[0]).status == 403
