from dataclasses import replace
from itertools import combinations

import pytest
from playwright.sync_api import expect

from otel_paef.model.results import Edge
from otel_paef.model.vocabulary import Category, EdgeEvidence, StepType, StepVerdict
from tests.support.evaluations import CHAIN, evaluation, long_run, span_id, suite

expect.set_options(timeout=60_000)
AWKWARD = '</script><!--<b id="x">&amp; "\' {{7*7}} \u202e\x00 ' + "w" * 150


def address(run):
    return f"run?trace={run.trace_id}"


def fan_out(tools):
    run = evaluation(chain=[CHAIN[0], *[CHAIN[1]] * tools, CHAIN[-1]])
    first, *calls, answer = run.steps
    calls = [replace(call, depends_on=(Edge(first.span_id, EdgeEvidence.CALL_ID),)) for call in calls]
    answer = replace(answer, depends_on=tuple(Edge(call.span_id, EdgeEvidence.VALUE) for call in calls))
    return replace(run, steps=(first, *calls, answer))


def test_from_a_ranked_cause_to_its_runs_to_the_path_of_one(open_report):
    early = suite(2, failing=range(2), fails_at=1, category=Category.ERROR_RESPONSE)
    runs = [*suite(10, failing=range(4)), *early]
    page = open_report(runs, trace_url="http://localhost:16686")
    expect(page.locator("h1:visible")).to_have_text("6 of 12 runs failed")
    expect(page.locator("#propagated")).to_contain_text("10 of 16 failing steps")
    expect(page.locator(".causes a")).to_have_text(
        ["support fails at refund: timeout", "support fails at find_order: error response"]
    )

    page.locator(".causes a").last.click()
    expect(page.locator("#rows tr")).to_have_count(2)
    page.locator("#rows a").first.click()
    expect(page.locator(".node")).to_contain_text(["OK", "Root cause", "Propagated", "Propagated", "Symptom"])
    expect(page.locator(".path li")).to_have_count(4)
    widths = page.eval_on_selector_all(".dag .edge", "all => all.map(e => getComputedStyle(e).strokeWidth)")
    assert widths.count("3.5px") == len(widths) - 1 == 3
    expect(page.locator(".step")).to_contain_text("Step 1 went wrong.")
    expect(page.locator(".step")).to_contain_text("the tool call's id matches")
    link = f"http://localhost:16686/trace/{early[1].trace_id}?uiFind={span_id(1)}"
    expect(page.locator("#trace-link")).to_have_attribute("href", link)

    page.go_back()
    expect(page.locator("#rows tr:visible")).to_have_count(2)


def test_search_filters_and_pages(open_report):
    runs = [*suite(120, failing=range(7)), evaluation("odd", service="billing")]
    page = open_report(runs, "runs")
    status = page.locator("#matches")
    expect(status).to_have_text("1 to 50 of 121")
    page.click("#next-page")
    page.reload()
    expect(status).to_have_text("51 to 100 of 121")
    for query, found in (
        ("REFUND timeout", "1 to 7 of 7"),
        (runs[50].trace_id, "1 to 1 of 1"),
        (".*", "No run"),
    ):
        page.fill("#q", query)
        expect(status).to_contain_text(found)
    page.fill("#q", "")
    page.select_option("#verdict", "ok")
    expect(status).to_have_text("1 to 50 of 114")
    page.select_option("#service", "billing")
    expect(page.locator("#rows .id")).to_have_text(["odd"])


def test_the_keyboard_alone_reaches_every_view(open_report):
    page = open_report(suite(3, failing=[1, 2]))
    page.keyboard.press("/")
    page.keyboard.type("failed")
    for key in ["Tab"] * 5 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#run-view")).to_contain_text("case-2")
    page.keyboard.press("j")
    expect(page.locator("#run-view")).to_contain_text("case-1")
    for key in ["Tab"] * 4 + ["ArrowUp"]:
        page.keyboard.press(key)
    expect(page.locator(".step h2")).to_contain_text("3. asks for refund")
    page.keyboard.press("Escape")
    expect(page.locator("#rows a").last).to_be_focused()


def test_a_run_of_200_steps_is_unrolled_and_can_be_cut_down_to_its_failure(open_report):
    run = long_run()
    page = open_report([run], address(run))
    expect(page.locator(".node")).to_have_count(200)
    expect(page.locator(".dag .edge")).to_have_count(sum(len(step.depends_on) for step in run.steps))
    root_cause = page.locator(".node.root_cause")
    expect(root_cause).to_contain_text("loop 38")
    page.locator(".path button").first.click()
    expect(root_cause).to_be_in_viewport()
    page.get_by_label("Only failing steps").check()
    expect(page.locator(".node")).to_have_count(50)


@pytest.mark.parametrize(("width", "rows"), [(1280, 5), (360, 9)])
def test_parallel_steps_share_rows_and_never_overlap(open_report, width, rows):
    run = fan_out(7)
    page = open_report([run], address(run), width)
    boxes = [box.bounding_box() for box in page.locator(".node .box").all()]
    assert len({box["y"] for box in boxes}) == rows
    assert all(a["y"] != b["y"] or a["x"] + a["width"] < b["x"] for a, b in combinations(boxes, 2))
    assert all(box["x"] + box["width"] <= width for box in boxes)


def test_text_stays_text_and_fits_a_phone(open_report):
    run = evaluation(
        AWKWARD, fails_at=0, chain=[(StepType.EXEC, AWKWARD)] * 2, service=AWKWARD, summary=AWKWARD
    )
    run = replace(run, steps=tuple(replace(step, evidence=AWKWARD, agent=AWKWARD) for step in run.steps))
    page = open_report([run], width=360, source=AWKWARD, excerpts={(run.trace_id, span_id(0)): AWKWARD})
    for view, link in (
        ("#overview-view", "#runs-tab"),
        ("#runs-view", "#rows a"),
        ("#run-view pre", "#theme"),
    ):
        expect(page.locator(f"{view}:visible")).to_contain_text(AWKWARD.split("\u202e")[0] + r"\u202e")
        assert page.locator("#x").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.click(link)


def test_the_theme_follows_the_system_until_it_is_switched(open_report):
    page = open_report([])
    expect(page.locator("h1:visible")).to_have_text("No agent runs")
    body = page.locator("body")
    expect(body).to_have_css("background-color", "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(17, 20, 24)")
    page.click("#theme")
    expect(body).to_have_css("background-color", "rgb(246, 247, 249)")


@pytest.mark.parametrize("stale", ["run?trace=abc", "runs?cause=9&order=x&page=-4&q=abc"])
def test_an_address_from_another_report_shows_an_empty_list(open_report, stale):
    page = open_report([evaluation(trace_id="1" * 32)], stale)
    expect(page.locator("#matches")).to_have_text("No run matches.")


def test_the_path_is_unbroken_where_a_sound_step_carries_the_failure(open_report):
    run = evaluation(fails_at=2)
    *sound, root, tool, answer = run.steps
    tool = replace(tool, verdict=StepVerdict.OK, source=None, root=None)
    run = replace(run, steps=(*sound, root, tool, replace(answer, source=root.span_id)))
    page = open_report([run], address(run))
    page.get_by_label("Only failing steps").check()
    expect(page.locator(".path li")).to_contain_text(["3. asks for refund", "4. refund", "5. answers"])
    expect(page.locator(".dag .spread")).to_have_count(2)


def test_evidence_names_steps_by_number(open_report):
    run = evaluation(fails_at=1, summary=f"Step {span_id(1)} broke `refund`, not {'e' * 16}.")
    page = open_report([run], address(run))
    expect(page.locator("h1:visible")).to_contain_text(f"Step 2 broke refund, not {'e' * 16}.")
