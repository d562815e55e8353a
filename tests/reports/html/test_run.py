"""One run's view, in a browser."""

from dataclasses import replace
from itertools import combinations

import pytest
from playwright.sync_api import expect

from otel_paef.model.finding import Finding
from otel_paef.model.results import Edge
from otel_paef.model.vocabulary import Basis, Category, EdgeEvidence, StepType, StepVerdict
from tests.support.evaluations import CHAIN, evaluation, long_run, span_id

CUT_OFF = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent)"


def address(run):
    return f"run?trace={run.trace_id}"


def fan_out(tools):
    run = evaluation(chain=[CHAIN[0], *[CHAIN[1]] * tools, CHAIN[-1]])
    first, *calls, answer = run.steps
    calls = [replace(call, depends_on=(Edge(first.span_id, EdgeEvidence.CALL_ID),)) for call in calls]
    answer = replace(answer, depends_on=tuple(Edge(call.span_id, EdgeEvidence.VALUE) for call in calls))
    return replace(run, steps=(first, *calls, answer))


def with_step(run, index, **fields):
    return replace(
        run, steps=tuple(replace(s, **fields) if i == index else s for i, s in enumerate(run.steps))
    )


def test_the_path_leads_from_the_root_cause_to_the_symptom_and_on_to_the_backend(open_report):
    run = evaluation(fails_at=1)
    page = open_report([run], address(run), trace_url="http://localhost:16686")
    expect(page.locator(".node")).to_contain_text(["OK", "Root cause", "Propagated", "Propagated", "Symptom"])
    expect(page.locator(".path li")).to_have_count(4)
    expect(page.locator(".dag .edge.spread")).to_have_count(3)
    expect(page.locator(".step")).to_contain_text("Step 1 went wrong.")
    expect(page.locator(".step")).to_contain_text("the tool call's id matches")
    link = f"http://localhost:16686/trace/{run.trace_id}?uiFind={span_id(1)}"
    expect(page.locator("#trace-link")).to_have_attribute("href", link)


def test_a_long_run_opens_with_its_heading_and_its_root_cause_in_view(open_report):
    run = long_run()
    page = open_report([run], address(run))
    expect(page.locator(".node")).to_have_count(200)
    expect(page.locator(".dag .edge")).to_have_count(sum(len(step.depends_on) for step in run.steps))
    expect(page.locator(".node.root_cause")).to_be_in_viewport(ratio=1)
    expect(page.locator("h1")).to_be_in_viewport(ratio=1)
    page.get_by_label("Only failing steps").check()
    expect(page.locator(".node")).to_have_count(50)


@pytest.mark.parametrize("width", [1280, 360])
def test_no_label_is_cut(open_report, width):
    tool = "look_up_the_customers_open_orders_by_postcode"
    run = evaluation(
        chain=[CHAIN[0], (StepType.EXEC, tool)] * 18, fails_at=27, category=Category.ERROR_RESPONSE
    )
    run = replace(run, steps=tuple(replace(s, iteration=i // 2) for i, s in enumerate(run.steps)))
    page = open_report([run], address(run), width)
    expect(page.locator(".node").nth(29)).to_contain_text(f"30. {tool}")
    expect(page.locator(".node.propagated .quiet")).to_contain_text([f"loop {n}" for n in range(15, 19)])
    assert page.eval_on_selector_all(".node, .node .title > *, .canvas, html", CUT_OFF) == []


def test_on_a_phone_the_panel_opens_on_request_beneath_its_step_and_closes(open_report):
    run = long_run(30, fails_at=20)
    page = open_report([run], address(run), 360)
    panel = page.locator(".step")
    expect(panel).to_be_hidden()
    page.locator(".path button").first.click()
    node = page.locator(".node.root_cause").bounding_box()
    assert 0 < node["y"] < node["y"] + node["height"] < panel.bounding_box()["y"]
    page.get_by_role("button", name="Close").click()
    expect(panel).to_be_hidden()


def test_the_heading_names_a_second_root_cause(open_report):
    run = evaluation(fails_at=3)
    run = with_step(
        run, 1, verdict=StepVerdict.ROOT_CAUSE, category=Category.ERROR_RESPONSE, evidence="Broke."
    )
    page = open_report([run], address(run))
    titles = ["support fails at refund: timeout", "support fails at find_order: error response"]
    expect(page.locator("h1 a")).to_have_text(titles)
    page.get_by_role("button", name="Another root cause").click()
    expect(page.locator(".step h2")).to_have_text("2. find_order")


def test_only_a_run_that_did_not_fail_shows_its_score(open_report):
    failed, sound = evaluation(fails_at=4, score=4.98), evaluation()
    page = open_report([failed, sound], address(sound))
    expect(page.locator(".run-details")).to_contain_text("5.0 of 5")
    page.keyboard.press("j")
    expect(page.locator("h1")).to_contain_text("Failed")
    expect(page.locator("main")).not_to_contain_text("5.0 of 5")


def test_evidence_names_steps_by_number(open_report):
    run = with_step(
        evaluation(fails_at=2), 2, evidence=f"Step {span_id(1)} broke `refund`, as did step {'e' * 16}."
    )
    page = open_report([run], address(run))
    expect(page.locator(".step")).to_contain_text("Step 2 broke refund, as did an earlier step.")
    page.locator("h1 a").click()
    expect(page.locator(".evidence")).to_contain_text("An earlier step broke refund")


@pytest.mark.parametrize(
    ("rule", "tags"), [("no_refunds", ["Your rule"]), ("judge", ["Judge"]), ("tool_failed", [])]
)
def test_it_says_who_found_the_fault_with_the_judges_chance_and_the_risk(open_report, rule, tags):
    run = evaluation(fails_at=3, basis=Basis.JUDGE, judge_chance=0.91, risk=0.62)
    run = with_step(run, 3, findings=(Finding(span_id(3), rule, 1, Category.TIMEOUT, run.steps[3].evidence),))
    page = open_report([run], address(run))
    expect(page.locator(".step .tag")).to_have_text(tags)
    expect(page.locator(".why-so")).to_have_text("Step 3 went wrong.")
    figures = page.locator(".run-details .facts")
    expect(figures).to_be_hidden()
    page.locator(".run-details summary").click()
    expect(figures).to_be_visible()
    expect(figures).to_contain_text("91% chance that it failedRisk62%")


@pytest.mark.parametrize(("width", "rows"), [(1280, 5), (360, 9)])
def test_parallel_steps_share_rows_and_never_overlap(open_report, width, rows):
    run = fan_out(7)
    page = open_report([run], address(run), width)
    boxes = [box.bounding_box() for box in page.locator(".node").all()]
    assert len({box["y"] for box in boxes}) == rows
    assert all(a["y"] != b["y"] or a["x"] + a["width"] < b["x"] for a, b in combinations(boxes, 2))
    assert all(box["x"] + box["width"] <= width for box in boxes)


def test_a_failure_is_drawn_where_it_spreads_without_an_edge(open_report):
    run = with_step(evaluation(fails_at=3), 4, depends_on=())
    expect(open_report([run], address(run)).locator(".dag .spread")).to_have_count(1)


def test_the_path_is_unbroken_where_a_sound_step_carries_the_failure(open_report):
    run = evaluation(fails_at=2)
    *sound, root, tool, answer = run.steps
    tool = replace(tool, verdict=StepVerdict.OK, source=None, root=None)
    run = replace(run, steps=(*sound, root, tool, replace(answer, source=root.span_id)))
    page = open_report([run], address(run))
    page.get_by_label("Only failing steps").check()
    expect(page.locator(".path li")).to_contain_text(["3. asks for refund", "4. refund", "5. answers"])
    expect(page.locator(".dag .spread")).to_have_count(2)
