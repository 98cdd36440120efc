"""The review page: its file, and its behaviour in Chromium."""

import io

import pytest

from langchain_fnextract import Extraction, Problem
from langchain_fnextract.results import review
from tests.results.samples import build_extraction, build_ledger

MARKUP = '</script><!--<script><img src=x onerror="document.title=1">&amp; /* script */ {digest}'


def build_people_result(source="people.txt"):
    text = "🎉🎉 Ann lives in New York City.\r\n" + "Filler.\n" * 200 + "Bo lives in Graz.\nSmudge"
    records = [{"name": "Ann", "city": "New York City", "state": "New York"}, {"name": "Bo", "city": "Lyon"}]
    problem = Problem(kind="failed_chunk", message="Cut off.", start=len(text) - 6, end=len(text))
    return build_extraction(text, {"people": records}, source=source, problems=[problem])


def test_each_document_is_written_before_the_next_is_read():
    file = io.StringIO()

    def iter_results():
        yield build_people_result("first.txt")
        assert "first.txt" in file.getvalue()
        yield build_people_result("second.txt")

    review.write_page(iter_results(), file)
    assert file.getvalue() == review.render_page(
        [build_people_result("first.txt"), build_people_result("second.txt")]
    )


def test_lone_surrogate_is_escaped():
    result = Extraction.model_construct(data={}, text="a\ud800b")
    assert b"a\\ud800b" in result.to_html().encode()


@pytest.fixture
def open_review(browser, tmp_path):
    """Yield a function that opens a page. On teardown, assert that no page logged or requested anything."""
    pages, errors = [], []

    def open_page(content, width=1100, **options):
        path = tmp_path / "review.html"
        path.write_text(content if isinstance(content, str) else review.render_page(content), "utf-8")
        page = browser.new_page(viewport={"width": width, "height": 600}, **options)
        pages.append(page)
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or errors.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []


def assert_in_viewport(locator):
    from playwright.sync_api import expect

    expect(locator).to_be_in_viewport()


def get_selection(page):
    """Return the text of the selected value in the table, and of its highlight in the document."""
    return page.text_content(".value.selected"), "".join(page.locator("mark.selected").all_text_contents())


@pytest.mark.heavy
class TestInChromium:
    def test_click_in_either_pane_selects_in_both(self, open_review):
        page = open_review([build_people_result()])
        assert page.text_content("#text") == build_people_result().text
        page.click(".value:text-is('Bo')")
        assert get_selection(page) == ("Bo", "Bo")
        assert_in_viewport(page.locator("mark.selected"))
        page.click("mark:text-is('Ann')")
        assert get_selection(page) == ("Ann", "Ann")

    def test_clicks_cycle_through_overlapping_values(self, open_review):
        page = open_review([build_people_result()])
        for expected in ("New York", "New York City", "New York"):
            page.click("mark.overlapping")
            assert get_selection(page) == (expected, expected)

    def test_filters_and_search(self, open_review):
        page = open_review([build_people_result()])
        page.click("[data-filter=unsupported]")
        assert page.locator(".value").all_text_contents() == ["Bo", "Lyon"]
        assert page.locator(".value.unsupported").all_text_contents() == ["Lyon"]
        page.click("[data-filter=problems]")
        assert page.locator(".value").count() == 5
        page.click("#problems button")
        assert page.text_content(".problem.selected") == "Smudge"
        assert_in_viewport(page.locator(".problem.selected"))
        page.keyboard.press("u")
        assert page.text_content(".value.selected") == "Lyon"
        page.click("[data-filter=unsupported]")
        page.click("mark:text-is('Ann')")  # its row is filtered out
        assert get_selection(page) == ("Ann", "Ann")
        assert page.get_attribute("[aria-pressed=true]", "data-filter") == "unsupported"
        page.click("[data-filter=all]")
        page.fill("#search", "york")
        assert (page.locator("tbody tr").count(), page.locator("#problems li").count()) == (1, 1)

    def test_search_covers_all_documents_columns_and_spellings(self, open_review):
        data = [{"city": "Zürich", "staff": 211522, "day": "2015-06-22"}, {"city": "Bern"}]
        page = open_review([build_people_result(), build_extraction("Zürich 211,522 06/22/2015\nBern", data)])
        for query in ("211,522", "06/22/2015", "zurich", "2015-06-22 ZÜRICH"):
            page.fill("#search", "Ann")
            page.fill("#search", query)
            assert page.locator(".value").all_text_contents() == ["Zürich", "211522", "2015-06-22"]
        page.fill("#search", "zurich bern")
        assert page.text_content("#records") == "Nothing matches the search."
        page.keyboard.press("Escape")
        page.keyboard.press("u")
        assert page.text_content(".value.selected") == "Lyon"
        page.fill("#search", "")
        page.focus("#document")
        page.keyboard.press("]")
        page.keyboard.press("u")
        page.reload()
        assert page.text_content(".value.selected") == "Lyon"

    def test_pages_tables_and_rejected_records(self, open_review):
        text = "Ann\n\f\n| Item | Cost |\n|---|---|\n| Oak \\| ash | 12 |\n\f\nSmudge"
        message = "{'item': 'Elm', 'cost': -1} was rejected. /0/items/1/cost: Too small."
        problems = [
            Problem(kind="failed_chunk", message=f"Characters 9 to {len(text)} were not read."),
            Problem(kind="rejected_record", message=message, value={"item": "Elm", "cost": -1}),
        ]
        data = [{"name": "Ann", "items": [{"item": "Oak", "cost": 12}]}]
        page = open_review([build_extraction(text, data, problems=problems, has_pages=True)])
        assert page.locator(".page-label").evaluate_all("n => n.map(m => m.dataset.page)") == ["1", "2", "3"]
        assert page.locator("#text :is(th, td)").all_text_contents() == ["Item", "Cost", "Oak \\| ash", "12"]
        assert page.locator(".details th.field").all_text_contents() == ["item", "cost"]
        assert page.locator("#problems button > bdi").all_text_contents() == [
            "The words on pages 2 to 3 were not read.",
            "This record is not valid. cost: Too small.",
        ]
        assert page.text_content("#records").count("Elm") == 1

    def test_keyboard_navigation(self, open_review):
        page = open_review([build_people_result()])
        for _ in range(
            10
        ):  # two header buttons, the text, the search box, four filters, the problem, the table
            page.keyboard.press("Tab")
        steps = [
            ("Enter", "Ann"),
            ("ArrowRight", "New York City"),
            ("ArrowDown", "Lyon"),
            ("ArrowLeft", "Bo"),
        ]
        for key, expected in [*steps, ("Home", "Ann"), ("u", "Lyon")]:
            page.keyboard.press(key)
            assert page.evaluate("document.activeElement.textContent") == get_selection(page)[0] == expected
        assert page.text_content("#status") == "city: The value was not found in the text."
        page.keyboard.type("/u")
        assert page.input_value("#search") == "u"

    def test_warnings_flag_their_values_and_show_their_reasons(self, open_review):
        data = [{"name": "Ann", "age": None}, {"name": "Bo"}, {"name": "Cy"}, {"name": "Di"}]
        result = build_extraction("Ann Bo Cy Di", data)
        result.warnings = {"/0/age": "No age.", "/1/name": MARKUP, "/3": "A repeat?", "": "Check all."}
        page = open_review([build_extraction("Al", ["Al"]), result], width=360)
        page.click("[data-filter=warnings]")
        assert page.locator(".value").all_text_contents() == ["Ann", "–", "Bo", "Di"]
        assert page.locator(".value.warned").all_text_contents() == ["–", "Bo"]
        assert page.locator(".reason").all_text_contents() == ["age: No age.", f"name: {MARKUP}", "A repeat?"]
        for expected in ("age: No age.", f"name: {MARKUP}", "Warning A repeat?", "Warning Check all."):
            page.keyboard.press("w")
            assert page.text_content("#status") == expected
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    def test_markup_is_escaped(self, open_review):
        problem = Problem(kind="invalid", message=MARKUP, value={MARKUP: MARKUP})
        result = build_extraction(
            f"a {MARKUP}", {MARKUP: [{MARKUP: MARKUP}], "b": []}, source=MARKUP, problems=[problem]
        )
        page = open_review([result])
        page.click(".value")
        assert page.get_attribute("#source", "title") == MARKUP
        for selector in ("mark", ".value", "th.field", "h3", "#problems bdi", "#status b"):
            assert page.text_content(selector) == MARKUP
        assert (page.title(), page.locator("img").count()) == ("Extraction review", 0)

    def test_many_documents(self, open_review):
        complete_results = [
            build_extraction(f"Cy {index}", [{"n": index}], source=f"{'long/' * 30}doc{index}.txt")
            for index in range(1200)
        ]
        page = open_review([*complete_results, build_people_result()], width=375)
        page.keyboard.press("]")
        assert page.text_content("#text") == "Cy 1"
        page.fill("#search", "doc1100")
        assert page.text_content("#text") == "Cy 1100"
        assert page.text_content("option:checked").startswith("doc1100.txt")
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.fill("#search", "")
        page.click("[data-filter=problems]")
        assert page.locator("option").all_text_contents() == ["people.txt · 1/1 · 2 to review"]

    def test_five_thousand_records(self, open_review):
        page = open_review([build_ledger(5000)])
        assert page.locator("tbody tr").count() == 200
        page.keyboard.press("ArrowDown")
        page.keyboard.press("End")
        assert get_selection(page) == ("Firm 04999", "Firm 04999")
        assert_in_viewport(page.locator("mark.selected"))
        page.locator("mark").nth(4 * 2600).dispatch_event("click")
        assert get_selection(page) == ("Firm 02600", "Firm 02600")
        assert_in_viewport(page.locator(".value.selected"))

    def test_right_to_left_text_in_a_dark_narrow_window(self, open_review):
        page = open_review(
            [build_extraction("أحمد في القاهرة\nAnn", [{"a": "أحمد", "b": "Ann"}])], 360, color_scheme="dark"
        )
        arabic, latin = (mark.bounding_box() for mark in page.locator("mark").all())
        assert latin["x"] < 40 and arabic["x"] > 250
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 24, 30)"
        assert_in_viewport(page.locator(".value").first)

    def test_empty_states_have_a_message(self, open_review):
        assert "no documents" in open_review([]).text_content("#records")
        assert "No records were found" in open_review(
            [build_extraction("Soup.", {"people": []})]
        ).text_content("#records")
        saved = open_review([Extraction.from_json(build_people_result().to_json())])
        saved.click(".value >> nth=0")
        assert saved.text_content("#text") == "This result holds no text."

    def test_notebook_iframes_are_isolated(self, open_review):
        iframe = build_people_result()._repr_html_()
        page = open_review(f"<meta charset=utf-8><p>Cell</p>{iframe}{iframe}")
        first, second = page.frames[1:]
        first.click(".value:text-is('Bo')")
        assert get_selection(first) == ("Bo", "Bo")
        assert second.locator(".selected").count() == 0
        assert page.evaluate("frames.length, document.querySelector('iframe').contentDocument") is None
