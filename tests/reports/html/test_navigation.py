"""The groups, the list and the address, in a browser. `open_either` tries the saved page and the live one."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from otel_paef.model.results import Cascade, Sign
from otel_paef.model.vocabulary import Category, ConversationSignal, StepType
from otel_paef.reports.html import page as page_module
from tests.support.evaluations import CHAIN, evaluation, suite, traffic

AWKWARD = '</script><!--<b id="x">&amp; "\' {{7*7}} \u202e\x00 ' + "w" * 150
BROKEN_WORDS = """() => {
  const texts = document.createTreeWalker(view, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/\\w+/g)) {
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


def bad_release():
    return [
        *suite(200, release="1.0"),
        *suite(60, range(0, 60, 2), release="1.1"),
        *suite(200, release="1.2"),
    ]


def tab(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page).to_have_title(f"{name} · otel-paef")


def test_from_a_group_to_the_release_that_it_came_with_and_to_one_of_its_runs(open_either):
    page = open_either(bad_release())
    expect(page.locator("h1")).to_have_text("30 of 460 runs failed")
    expect(page.locator("#propagated")).to_contain_text("30 of 60 failing steps")
    expect(page.locator("#groups .rates > span")).to_have_text(["1.00%", "1.150%", "1.20%"])
    expect(page.locator("#groups .blamed small")).to_have_text("1.1")
    expect(page.locator(".row.alert", has_text="more often since release 1.1")).to_contain_text(
        "in release 1.2"
    )

    page.locator("#groups .open").click()
    expect(page.locator(".chart .release")).to_have_text(["1.0", "1.1", "1.2"])
    page.locator("#releases").get_by_role("link", name="1.1").click()
    expect(page.locator("#release")).to_have_value("1.1")
    expect(page.locator("#matches")).to_have_text("30 of 30 runs")
    page.locator(".open").first.click()
    expect(page.locator(".step h2")).to_have_text("4. refund")


def test_no_group_is_folded_away_and_those_with_most_runs_come_first(open_report):
    chains = [[(StepType.EXEC, f"tool_{number}")] for number in range(22)]
    runs = [evaluation(fails_at=0, chain=chain) for chain in (*chains, chains[20], chains[20])]
    page = open_report([*runs, evaluation(fails_at=0)])
    expect(page.locator("#groups .row:visible")).to_have_count(23)
    expect(page.locator("#groups .open").first).to_contain_text("tool_20")


def test_a_link_holds_the_step_and_the_filters(open_either, open_page):
    page = open_either([*suite(6, failing=[1, 3]), evaluation("odd", fails_at=1, service="billing")], "runs")
    page.select_option("#verdict", "failed")
    expect(page.locator("#matches")).to_have_text("3 of 3 runs")
    page.select_option("#service", "shop")
    expect(page.locator("#matches")).to_have_text("2 of 2 runs")
    page.locator(".open").first.click()
    page.locator(".node").nth(1).click()
    expect(page).to_have_url(re.compile("step="))

    shared = open_page(*page.url.split("#"))
    expect(shared.locator(".step h2")).to_have_text("2. find_order")
    shared.click("#next-run")
    expect(shared.locator(".run-view")).to_contain_text("case-1")
    shared.get_by_role("link", name="← Runs").click()
    expect(shared.locator(".id")).to_have_text(["case-3", "case-1"])


def test_going_back_and_reloading_keep_the_row_and_the_scroll_position(open_either):
    page = open_either(suite(120), "runs")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#matches")).to_have_text("100 of 120 runs")
    row = page.locator(".open").nth(80)
    row.evaluate("row => row.scrollIntoView({block: 'center'})")
    scrolled = page.evaluate("scrollY")
    for leave in (page.go_back, lambda: page.keyboard.press("Escape")):
        row.click()
        expect(page.locator(".run-view")).to_contain_text("case-39")
        leave()
        expect(row).to_be_focused()
        assert page.evaluate("scrollY") == scrolled > 0
    page.reload()
    expect(row).to_be_in_viewport()


def test_an_unknown_name_or_id_in_the_address_is_named(open_either):
    page = open_either([evaluation()], "runs?service=gone&order=x&rows=-4")
    expect(page.locator(".note")).to_have_text("No run here has the service gone.")
    expect(page.locator("#matches")).to_have_text("No run matches.")
    page.select_option("#service", "shop")
    expect(page.locator("#matches")).to_have_text("1 of 1 run")
    expect(page.locator(".note")).to_have_count(0)
    for view, unknown in (("run?trace=", "e" * 32), ("group?group=", "g00000000000")):
        page.goto(f"{page.url.split('#')[0]}#{view}{unknown}")
        expect(page.locator(".lead")).to_contain_text(unknown)


def test_runs_are_filtered_by_tool_and_a_search_says_why_each_matches(open_either):
    other = evaluation("odd", chain=[CHAIN[0], (StepType.EXEC, "refund_status")])
    runs = [other, *suite(620, failing=range(7))]
    page = open_either(runs, "runs")
    status = page.locator("#matches")
    page.select_option("#tool", "refund")
    expect(status).to_have_text("50 of 620 runs")
    page.select_option("#tool", "")
    for query, found, why in (
        ("d_STATUS", "1 of 1 matching run", "Tool in step 2: refund_status"),
        ("refund timeout", "7 of 7 matching runs", "Failure: support fails at refund: timeout"),
        (runs[50].trace_id, "1 of 1 matching run", f"Trace: {runs[50].trace_id}"),
    ):
        page.fill("#q", query)
        expect(status).to_have_text(found)
        expect(page.locator(".reason").first).to_have_text(why)
    page.fill("#q", ".*")
    expect(status).to_have_text("No run matches.")


def test_a_conversation_shows_its_turns_and_the_turn_that_a_sign_points_to(open_either):
    first = evaluation("first", conversation="c1")
    second = evaluation(conversation="c1", signals=(Sign(ConversationSignal.OBJECTION, first.trace_id),))
    page = open_either([first, second, evaluation(conversation="c2")])
    page.get_by_role("link", name="1 conversation with signs of trouble").click()
    page.locator(".row", has_text="The user objects").locator(".open").click()
    expect(page.locator("h1")).to_have_text("A conversation of 2 turns")
    page.get_by_role("link", name="turn 1").click()
    expect(page.locator(".run-details")).to_contain_text("first")
    expect(page.locator(".turns")).to_contain_text("Turn 1 of 2")
    page.click("#next-run")
    expect(page.locator(".turns")).to_contain_text("Turn 2 of 2")
    page.get_by_role("link", name="← Conversation").click()
    expect(page.locator("h1")).to_have_text("A conversation of 2 turns")


def test_a_long_conversation_numbers_every_turn(open_either):
    turns = [evaluation(conversation="c1") for _ in range(250)]
    page = open_either(turns, f"run?trace={turns[229].trace_id}")
    page.get_by_role("link", name="Turn 230 of 250").click()
    expect(page.locator(".ordinal").last).to_have_text("250")
    if page.url.startswith("http"):
        expect(page.locator(".ordinal").first).to_have_text("51")
        page.get_by_role("button", name="Show earlier turns").click()
    expect(page.locator(".ordinal").first).to_have_text("1")


def test_the_short_id_of_a_list_opens_its_run(open_either):
    ids = ("abcdef12" + "1" * 24, "0" * 16 + "fedcba9876543210", "5" * 32, "5" * 31 + "6")
    page = open_either([evaluation(trace_id=each) for each in ids], "runs")
    expect(page.locator(".id")).to_have_text(["55555555", "55555555", "fedcba98", "abcdef12"])
    for short, title in (("abcdef12", "Run abcdef12"), ("FEDCBA98", "Run fedcba98"), ("55555555", "Runs")):
        page.goto(f"{page.url.split('#')[0]}#run?trace={short}")
        expect(page).to_have_title(f"{title} · otel-paef")
    expect(page.locator(".row")).to_have_count(2)


def test_a_search_from_a_run_keeps_the_filters(open_report):
    page = open_report(suite(5, failing=[1, 2]), "runs?verdict=failed&tool=refund")
    page.locator(".open").first.click()
    page.wait_for_selector(".run-view")
    page.keyboard.press("/")
    expect(page.locator("#q")).to_be_focused()
    expect(page.locator("#tool")).to_have_value("refund")
    expect(page.locator("#matches")).to_have_text("2 of 2 runs")


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (["2027.01.02-rc1", "2027.01.02-rc2", "2027.01.15-rc1"], ["…01.02-rc1", "…01.02-rc2", "…01.15-rc1"]),
        (["3f9a1c7" + "0" * 33, "b20e4d1" + "7" * 33, "1.4.0"], ["3f9a1c7", "b20e4d1", "1.4.0"]),
    ],
)
def test_long_release_names_are_told_apart_and_leave_the_rates_on_a_phone(open_report, names, shown):
    page = open_report([run for name in names for run in suite(3, [0], release=name)], width=360)
    expect(page.locator(".rates small")).to_have_text(shown)
    page.locator("#groups .open").click()
    for cell in page.locator("#releases td:visible").all() or [page.locator("#releases td").nth(2)]:
        assert cell.bounding_box()["x"] + cell.bounding_box()["width"] <= 360


def test_the_keyboard_alone_reaches_a_step_and_comes_back(open_report):
    page = open_report(suite(3, failing=[1, 2]))
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("#matches")).to_have_text("2 of 2 runs")
    page.keyboard.press("/")
    expect(page.locator("#q")).to_be_focused()
    page.keyboard.type("failed")
    page.keyboard.press("Enter")
    expect(page.locator(".open").first).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".run-view")).to_contain_text("case-2")
    page.keyboard.press("j")
    expect(page.locator(".run-view")).to_contain_text("case-1")
    page.keyboard.press("ArrowUp")
    expect(page.locator(".step h2")).to_have_text("3. asks for refund")
    page.keyboard.press("Escape")
    expect(page.locator(".open").last).to_be_focused()
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Search the runs")


def test_five_dimensions_are_five_cards_that_say_how_much_they_need(open_report):
    page = open_report([evaluation(cascade=Cascade(0.9, 0, False)) for _ in range(12)], "health")
    expect(page.locator(".dimension")).to_have_count(5)
    expect(page.locator(".dimension").first).to_contain_text("it takes 50 runs of an agent")
    expect(page.locator(".dimension").nth(2)).to_contain_text("Needs 100 runs of one agent")


def test_no_view_breaks_a_word_or_scrolls_sideways_on_a_phone(open_report):
    page = open_report([replace(run, release="2026.12.1-canary") for run in traffic(900)], width=360)
    for step in ("Health", "Compare", "Review", "Runs", "Failures", "#groups .open", ".row.run .open"):
        if step.isalpha():
            tab(page, step)
        else:
            page.locator(step).first.click()
            page.wait_for_selector(".toolbar + h1 >> nth=0" if "groups" in step else ".node")
        assert page.evaluate(BROKEN_WORDS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_text_stays_text_and_fits_a_phone(open_either):
    names = dict.fromkeys(("service", "summary", "release"), AWKWARD)
    run = evaluation(
        AWKWARD, fails_at=0, chain=[(StepType.EXEC, AWKWARD)] * 2, category=Category.TIMEOUT, **names
    )
    run = replace(run, steps=tuple(replace(step, evidence=AWKWARD, agent=AWKWARD) for step in run.steps))
    page = open_either([run], width=360)
    for shown, link in (("#groups", ".open"), ("#releases", ".open"), (".dag", ".node"), (".step", ".close")):
        expect(page.locator(shown)).to_contain_text(AWKWARD.split("\u202e")[0] + r"\u202e")
        assert page.locator("#x").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.locator(link).first.click()


def test_a_file_past_its_limit_says_so(open_report, monkeypatch):
    monkeypatch.setattr(page_module, "MAX_RUNS", 4)
    expect(open_report(suite(10), "runs").locator(".note")).to_contain_text("lists 4 of the 10 runs")


@pytest.mark.parametrize("view", ["overview", "runs", "review", "compare", "health"])
def test_the_theme_follows_the_system_until_it_is_switched(open_report, view):
    page = open_report([], view)
    body = page.locator("body")
    expect(body).to_have_css("background-color", "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(17, 20, 24)")
    page.click("#theme")
    expect(body).to_have_css("background-color", "rgb(246, 247, 249)")
