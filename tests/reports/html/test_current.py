"""Every view of the live page stays current, or says how old it is."""

import re
import time
from urllib.parse import parse_qs

import pytest
from playwright.sync_api import expect

from otel_paef.model.results import Cascade
from tests.support.evaluations import evaluation, suite
from tests.support.observer import Observer

API = "**/api/**"


def lately(case=None, **fields):
    return evaluation(case, start_ns=time.time_ns() - 10**10, **fields)


@pytest.fixture
def store(tmp_path):
    def store(*runs):
        with Observer(data_dir=tmp_path) as observer:
            observer.observe(*runs)

    return store


def test_updates_go_on_while_the_period_has_focus(serve, open_timed, store):
    page = open_timed(serve([evaluation(), lately()]))
    page.get_by_label("Period").focus()
    page.get_by_label("Period").select_option("1h")
    expect(page.locator("h1")).to_have_text("0 of 1 run failed")
    store(lately(fails_at=1))
    page.clock.fast_forward(30_000)
    expect(page.locator("h1")).to_have_text("1 of 2 runs failed")
    expect(page.get_by_label("Period")).to_be_focused()


@pytest.mark.parametrize("status", [None, 503])
def test_a_failed_update_keeps_the_view_says_its_age_and_is_tried_again(serve, open_timed, store, status):
    page = open_timed(serve([evaluation()]))
    page.route(API, lambda r: r.fulfill(status=status, json={"error": "it is down"}) if status else r.abort())
    page.clock.fast_forward(190_000)
    expect(page.locator("#fault")).to_contain_text("last updated 3 min ago")
    expect(page.locator("h1")).to_have_text("0 of 1 run failed")
    store(evaluation(fails_at=1))
    page.unroute(API)
    expect(page.locator("h1")).to_have_text("1 of 2 runs failed")
    expect(page.locator("#fault")).to_be_empty()
    expect(page.locator("#age")).to_have_text("Live")


def test_every_view_takes_up_new_runs(serve, open_timed, store):
    common = {"fails_at": 1, "conversation": "c1", "release": "1.0"}
    first = evaluation(**common)
    page = open_timed(serve([first]))
    group = page.locator("#groups .open").get_attribute("href")
    views = [
        (group, "#matches", "2 of 2 runs"),
        ("#runs", "#matches", "3 of 3 runs"),
        ("#compare", ".cohort", "4 of 4 runs failed"),
        ("#conversation?conversation=c1&of=shop", "h1", "5 turns"),
        (f"#run?trace={first.trace_id}", ".turns", "Turn 1 of 6"),
        ("#health", ".dimension >> nth=0", "Learning"),
        ("#review", "#riskiest", "Risk 90%"),
    ]
    for address, part, text in views:
        title = page.title()
        page.evaluate("address => location.hash = address", address)
        expect(page).not_to_have_title(title)
        expect(page.locator(part)).not_to_contain_text(text)
        special = {"#health": {"cascade": Cascade(0.9, 0, False)}, "#review": {"risk": 0.9}}.get(address)
        store(evaluation(**special or common))
        page.clock.fast_forward(30_000)
        expect(page.locator(part)).to_contain_text(text)


def test_an_update_keeps_the_readers_row_in_its_place(serve, open_timed, store):
    page = open_timed(serve(suite(45)), "runs")
    row = page.locator(".row", has_text="case-15").locator(".open")
    row.focus()
    top = row.bounding_box()["y"]
    store(evaluation(), evaluation())
    page.clock.fast_forward(30_000)
    expect(page.locator("#matches")).to_have_text("47 of 47 runs")
    expect(row).to_be_focused()
    assert row.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_a_note_that_is_being_typed_is_left_alone_and_the_page_says_its_age(serve, open_timed):
    run = evaluation()
    page = open_timed(serve([run]), f"run?trace={run.trace_id}")
    page.keyboard.press("b")
    page.get_by_label("Note").fill("It should have")
    page.clock.fast_forward(130_000)
    expect(page.locator("#age")).to_have_text("2 min old")
    expect(page.get_by_label("Note")).to_have_value("It should have")


def test_a_filter_that_the_server_did_not_answer_shows_no_old_rows(serve, open_timed):
    page = open_timed(serve(suite(3, failing=[1])), "runs")
    page.route(API, lambda route: route.abort())
    page.select_option("#verdict", "failed")
    expect(page.locator("#matches")).to_contain_text("The server does not answer")
    expect(page.locator(".row")).to_have_count(0)
    page.unroute(API)
    page.clock.fast_forward(30_000)
    expect(page.locator(".id")).to_have_text(["case-1"])


def test_a_period_can_be_fixed_for_a_link(serve, open_timed, open_page, store):
    url = serve([evaluation(), lately()])
    page = open_timed(url, "overview?since=1h")
    page.get_by_label("Period").select_option("fixed")
    page.get_by_role("button", name="Show").click()
    expect(page).to_have_url(re.compile("until="))
    address = page.url.partition("#")[2]
    assert all(re.match(r"20\d\d-", value) for (value,) in parse_qs(address.partition("?")[2]).values())
    store(evaluation(start_ns=time.time_ns() + 10**10))
    expect(open_page(url, address).locator("h1")).to_have_text("0 of 1 run failed")
