"""Labels on the live page, over a slow connection too."""

import pytest
from playwright.sync_api import expect

from otel_paef.store.editor import edit_history
from otel_paef.store.history import open_history
from tests.support.evaluations import evaluation, span_id, suite

PRESSED = ".labels [aria-pressed=true]"


@pytest.fixture
def stored(tmp_path):
    def stored(run):
        with open_history(tmp_path) as history:
            return history.trace(run.trace_id)[0]

    return stored


def test_a_key_pressed_before_the_next_run_has_come_labels_nothing(serve, open_page, stored):
    older, newer = suite(2)
    page = open_page(serve([older, newer]), f"run?trace={newer.trace_id}")
    page.keyboard.press("g")
    expect(page.locator(PRESSED)).to_have_text("Good")
    held, is_slow = [], True
    page.route("**/api/page/runs*", lambda route: held.append(route) if is_slow else route.continue_())
    with page.expect_request("**/api/page/runs*"):
        page.keyboard.press("j")
        page.keyboard.press("b")
    expect(page.locator("#toast")).to_contain_text("still loading")
    page.wait_for_timeout(100)  # Playwright calls the route's handler only while it waits.
    is_slow = False
    held.pop().continue_()
    expect(page.locator(".run-details")).to_contain_text("case-0")
    assert [stored(run).label for run in (newer, older)] == ["good", None]


def test_a_run_opens_with_a_label_that_came_after_its_list(serve, open_page, tmp_path):
    run = evaluation()
    page = open_page(serve([run]), "runs")
    with edit_history(tmp_path) as editor:
        editor.label(run.trace_id, "bad", note="Too <b>curt</b>.")
    page.locator(".open").click()
    expect(page.locator(PRESSED)).to_have_text("Bad")
    expect(page.get_by_label("Note")).to_have_value("Too <b>curt</b>.")
    page.keyboard.press("Escape")
    expect(page.locator(".row")).to_contain_text("Labelled bad")


def test_a_double_click_sets_a_label_which_takes_a_note_and_a_step(serve, open_page, stored):
    run = evaluation()
    page = open_page(serve([run]), f"run?trace={run.trace_id}")
    page.get_by_role("button", name="Bad").dblclick(delay=100)
    page.get_by_label("Note").fill("It must ask before a refund.")
    page.get_by_label("Step at fault").select_option(label="4. refund")
    page.get_by_label("Note").press("Enter")
    page.get_by_role("link", name="Review").click()
    expect(page.locator("section", has_text="Missed failures")).to_contain_text(
        "It must ask before a refund."
    )
    found = stored(run)
    assert (found.label, found.note, found.labelled_root_causes) == (
        "bad",
        "It must ask before a refund.",
        (span_id(3),),
    )
    page.locator(".guideline").get_by_role("button", name="Reword").click()
    page.get_by_role("textbox", name="Guideline").fill("Refunds need a yes.")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".guideline")).to_contain_text("Refunds need a yes.")
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.locator(".guideline")).to_have_count(0)


def test_a_label_that_is_not_saved_is_not_shown(serve, open_page):
    run = evaluation()
    page = open_page(serve([run]), f"run?trace={run.trace_id}")
    page.route("**/label*", lambda route: route.abort())
    page.keyboard.press("g")
    expect(page.locator("#toast")).to_contain_text("does not answer")
    expect(page.locator(PRESSED)).to_have_count(0)


def test_review_keeps_its_place_over_a_reload(serve, open_page):
    page = open_page(serve([evaluation(f"r{n}", risk=1 - n / 100) for n in range(25)]), "review")
    for key in "jgjb":
        page.keyboard.press(key)
    expect(page.locator(PRESSED)).to_have_text(["Good", "Bad"])
    page.reload()
    expect(page.locator("#riskiest .open").nth(1)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".run-details")).to_contain_text("r1")
    page.reload()
    page.click("#next-run")
    expect(page.locator(".run-details")).to_contain_text("r2")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Show the next").click()
    expect(page.locator("#riskiest .id")).to_have_text([f"r{n}" for n in range(2, 22)])
