"""From a named problem to its reason, its prompt and its cases, on what a sidecar kept."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from otel_paef.content.settings import ContentSettings
from otel_paef.judge.settings import JudgeSettings
from tests.problems.support import REMEDY, RULE, TITLES, judge_with, trips
from tests.reports.html.conftest import running
from tests.support.judge import scripted_judge
from tests.support.sidecar import embedded


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    with scripted_judge(judge_with()) as judge:
        settings = JudgeSettings(url=judge.url, model="judge")
        with embedded(folder, sections={"judge": settings, "content": ContentSettings("7d")}) as sidecar:
            sidecar.send(trips("flown", "flown", "flown", "bags", "fine", "fine"))
            sidecar.flush()
    return folder


@pytest.fixture
def link(kept, tmp_path):
    """The page's address, and the part after `#` that holds the token."""
    shutil.copytree(kept, tmp_path / "data")
    with running("ui", "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0") as printed:
        yield printed.split("#")


def test_a_problem_leads_to_its_remedy_its_reason_and_what_was_said(link, open_page):
    page = open_page(*link)
    assert "token" not in page.url
    page.get_by_role("link", name=TITLES["flown"]).click()
    expect(page.locator(".remedy")).to_have_text("Try: " + REMEDY.replace("`", ""))
    reasons = page.locator("section", has_text="In the judge's words")
    expect(reasons).to_contain_text(RULE)
    reasons.locator(".open").first.click()
    expect(page.locator(".judged")).to_have_text(["The judge: Checked.", f"The instruction: {RULE}"])
    expect(page.locator(".entry.root_cause")).to_contain_text("1. asks for cancel")
    expect(page.locator(".entry").last).to_contain_text("It is cancelled.")


def test_without_the_token_nothing_that_was_said_is_shown_until_it_is_given(link, open_page):
    page = open_page(link[0], "runs?verdict=failed")
    page.locator(".open").first.click()
    expect(page.locator(".locked")).to_be_visible()
    assert "Please help me" not in page.content()
    page.fill("#token", "#".join(link))
    page.keyboard.press("Enter")
    expect(page.locator(".asked")).to_contain_text("Please help me")


def test_a_problem_is_renamed_merged_and_marked_as_fixed(link, open_page):
    page = open_page(*link)
    page.get_by_role("link", name=TITLES["bags"]).click()
    page.get_by_role("button", name="Rename").click()
    page.get_by_label("Title").fill(" ")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("title")
    page.get_by_label("Title").fill("Bills <b>free</b> bags")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("h1")).to_have_text("Bills <b>free</b> bags")

    page.get_by_role("button", name="Merge").click()
    page.get_by_label("The same as").select_option(index=1)
    page.get_by_role("dialog").get_by_role("button", name="Merge").click()
    expect(page.locator("h1")).to_have_text(TITLES["flown"])
    expect(page.locator("#matches")).to_have_text("4 of 4 runs")

    page.get_by_role("button", name="Fixed in").click()
    page.get_by_label("Fixed in release").fill("1.6.0")
    page.keyboard.press("Enter")
    expect(page.locator("h1 + .meta")).to_contain_text("Marked fixed in 1.6.0")
    page.get_by_role("button", name="Not fixed").click()
    expect(page.locator("h1 + .meta")).not_to_contain_text("Marked fixed")


def test_a_problem_is_copied_as_a_prompt_and_downloaded_as_cases(link, open_page):
    page = open_page(*link)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("link", name=TITLES["flown"]).click()
    page.get_by_role("button", name="Copy as prompt").click()
    expect(page.locator("#toast")).to_contain_text("Copied")
    prompt = page.evaluate("navigator.clipboard.readText()")
    assert all(part in prompt for part in (TITLES["flown"], REMEDY, "Please help me, flown"))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download cases").click()
    cases = json.loads(download.value.path().read_text(encoding="utf-8"))
    assert download.value.suggested_filename == f"cases-{cases['problem']['group']}.json"
    assert "Please help me, flown" in json.dumps(cases["cases"])
