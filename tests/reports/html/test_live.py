"""What only `otel-paef ui` does."""

import socket
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import expect

from otel_paef.model.vocabulary import StepType
from otel_paef.store.history import GROUPS, open_history
from tests.reports.html.conftest import running
from tests.support.commands import command
from tests.support.evaluations import evaluation, suite
from tests.support.observer import Observer

TOKEN = "a-token-for-the-tests"


def fetch(url, **headers):
    try:
        with build_opener(ProxyHandler({})).open(Request(url, headers=headers)) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


def test_the_riskiest_runs_are_labelled_by_button_and_by_key(serve, open_page, tmp_path):
    mild, risky = evaluation("mild", risk=0.3), evaluation("risky", risk=0.9)
    page = open_page(serve([mild, risky, evaluation(fails_at=1, risk=0.99)]), "review")
    expect(page.locator("#riskiest .id")).to_have_text(["risky", "mild"])
    page.get_by_role("button", name="Bad").first.click()
    page.keyboard.press("j")
    page.keyboard.press("g")
    expect(page.locator("[aria-pressed=true]")).to_have_text(["Bad", "Good"])
    page.keyboard.press("u")
    expect(page.locator("[aria-pressed=true]")).to_have_text(["Bad"])
    with open_history(tmp_path) as history:
        assert [history.trace(run.trace_id)[0].label for run in (risky, mild)] == ["bad", None]

    page.reload()
    expect(page.locator("section", has_text="Missed failures").locator(".id")).to_have_text(["risky"])
    command("report", "--data-dir", tmp_path, "--html", tmp_path / "saved.html")
    saved = open_page((tmp_path / "saved.html").as_uri(), "review")
    expect(saved.locator(".row", has_text="Labelled bad").locator(".id")).to_have_text(["risky"])
    expect(saved.locator(".labels")).to_have_count(0)


def test_a_group_is_muted_and_unmuted_once_by_a_double_click(serve, open_page, tmp_path):
    page = open_page(serve(suite(3, failing=[1])))
    page.locator("#groups .open").click()
    for press, state, muted in (("Mute", "Muted", 1), ("Unmute", "New", 0)):
        page.get_by_role("button", name=press, exact=True).dblclick(delay=150)
        expect(page.locator("h1 + .meta .tag")).to_have_text(state)
        with open_history(tmp_path) as history:
            assert len(history.muted()) == muted
    expect(page.locator("#toast")).to_have_text("New runs can fail for it again.")


def test_it_reaches_the_runs_that_a_saved_page_leaves_out_and_narrows_the_period(serve, open_page):
    today = evaluation("today", start_ns=time.time_ns() - 10**11)
    page = open_page(serve([evaluation("oldest", start_ns=10**18), *suite(2050), today]), "runs?q=oldest")
    expect(page.locator(".id")).to_have_text(["oldest"])
    page.fill("#q", "")
    page.get_by_label("Period").select_option("1h")
    expect(page.locator(".id")).to_have_text(["today"])
    page.get_by_role("link", name="Failures").click()
    expect(page.locator("h1")).to_have_text("0 of 1 run failed")


def test_the_groups_past_the_first_page_are_shown_on_request(serve, open_page):
    chains = ([(StepType.EXEC, f"tool_{number}")] for number in range(GROUPS + 1))
    page = open_page(serve([evaluation(chain=chain, fails_at=0) for chain in chains]))
    expect(page.locator("#groups .open")).to_have_count(GROUPS)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#groups .open")).to_have_count(GROUPS + 1)
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()


def test_other_names_and_other_sites_are_refused(serve):
    url = serve([evaluation()])
    for path in ("", "about", "api/page/overview"):
        asked = ({}, {"Host": "shop.example"}, {"Origin": "http://shop.example"})
        assert [fetch(url + path, **headers)[0] for headers in asked] == [200, 403, 403]


def test_with_a_token_the_page_is_empty_until_it_is_given(serve, open_page, tmp_path):
    url = serve([evaluation()], PAEF_API_TOKEN=TOKEN)
    assert [fetch(url + path)[0] for path in ("", "about", "api/page/runs")] == [200, 401, 401]
    assert tmp_path.name not in fetch(url)[1]
    page = open_page(url)
    for given, shown in (("wrong", "That is not the token."), (f" {TOKEN} ", "0 of 1 run failed")):
        page.fill("#token", given)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(shown)


@pytest.mark.parametrize(
    ("listen", "cause"),
    [("0.0.0.0:0", "PAEF_API_TOKEN"), ("4320", "not HOST:PORT"), ("127.0.0.1:{taken}", "already in use")],
)
def test_it_says_why_it_cannot_listen(tmp_path, listen, cause):
    Observer(data_dir=tmp_path).close()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = command(
            "ui", "--data-dir", tmp_path, "--listen", listen.format(taken=taken.getsockname()[1])
        )
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_the_demo_ends_in_a_page_that_shows_its_bad_release(open_page, tmp_path):
    with running("demo", "--ui", TMPDIR=str(tmp_path)) as url:
        page = open_page(*url.split("#"))
        first = page.locator("#groups .row").first
        expect(first).to_contain_text("support invents order_id for track_order")
        expect(first.locator(".blamed small")).to_have_text("1.5.0")
        expect(page.locator("#groups")).to_contain_text("before it has tracked the orderOngoingYour rule")
    assert not list(tmp_path.iterdir())
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.locator("main")).to_contain_text("Is otel-paef ui still running?")
