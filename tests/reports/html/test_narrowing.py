"""Filters, services and cohorts, and what the page says when there is nothing to show."""

import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from otel_paef.model.digest import digest_of
from otel_paef.model.results import Sign
from otel_paef.model.vocabulary import ConversationSignal
from otel_paef.otlp.wire import join_spans
from otel_paef.sidecar.settings import WebhookSettings
from otel_paef.store.editor import edit_history
from otel_paef.store.history import open_history
from otel_paef.store.rows import as_labelled
from otel_paef.store.run_queries import RunFilter, filters_passed
from otel_paef.testing import Agent
from otel_paef.testing.spans import ScriptedSpan
from tests.content.support import records
from tests.reports.html.conftest import running
from tests.support.commands import command
from tests.support.evaluations import evaluation, suite
from tests.support.observer import Observer
from tests.support.sidecar import embedded


def two_services():
    return [
        *suite(200, release="1.0"),
        *suite(60, range(30), release="1.1"),
        *suite(8, [0], service="billing"),
    ]


def ui_on(folder):
    return running("ui", "--data-dir", folder, "--listen", "127.0.0.1:0")


def test_a_saved_pages_filters_find_what_the_database_finds(tmp_path):
    sign = Sign(ConversationSignal.OBJECTION)
    runs = [
        *suite(4, failing=[0, 1], release="1.0", dimensions={"plan": "pro"}),
        evaluation(service="billing", agent="clerk", conversation="c1", signals=(sign,)),
        evaluation(unfinished=True, complete=False),
    ]
    with Observer(data_dir=tmp_path) as observer:
        observer.observe(*runs)
    with edit_history(tmp_path) as editor:
        editor.label(runs[0].trace_id, "good")
        editor.label(runs[2].trace_id, "bad")
    read = {"failed": lambda text: text == "true", "dimension": lambda text: tuple(text.split("="))}
    with open_history(tmp_path) as history:
        passed = {
            run.evaluation.trace_id: filters_passed(run, as_labelled(digest_of(run.evaluation), run.label))
            for run in history.runs().runs
        }
        for each in (filters := set().union(*passed.values())):
            name, _, value = each.partition("=")
            found = history.runs(RunFilter(**{name: read.get(name, str)(value)})).runs
            assert [run.evaluation.trace_id for run in found] == [t for t in passed if each in passed[t]], (
                each
            )
    assert len({each.partition("=")[0] for each in filters}) == 12


def test_the_tool_filter_finds_calls_that_were_rejected_or_only_claimed(open_page, tmp_path):
    tools = {"cancel_trip": {"required": ["trip"]}, "get_trip": {}}
    ran, rejected, claimed, other = agents = [Agent("Cancel my trip T-12.", tools=tools) for _ in range(4)]
    ran.call("cancel_trip", {"trip": "T-12"}, {"status": "cancelled"})
    rejected.tell(rejected.ask(("cancel_trip", {}))[1][0], "Error: missing required argument trip")
    other.call("get_trip", {"trip": "T-12"}, {"status": "flown"})
    for agent in agents:
        agent.say("I have cancelled your trip." if agent in (ran, claimed) else "I could not cancel it.")
    spans = join_spans([span for number, agent in enumerate(agents, 1) for span in records(agent, number)])
    (tmp_path / "runs.pb").write_bytes(spans)
    command("analyze", tmp_path / "runs.pb", "--html", tmp_path / "saved.html")
    with embedded(tmp_path / "data") as sidecar:
        sidecar.send(spans)
        sidecar.flush()
    with ui_on(tmp_path / "data") as live:
        for url in (live, (tmp_path / "saved.html").as_uri()):
            expect(open_page(url, "runs?tool=cancel_trip").locator("#matches")).to_have_text("3 of 3 runs")


def test_failures_alerts_and_health_are_narrowed_to_a_service(open_either):
    page = open_either(two_services())
    expect(page.locator(".row.alert").first.locator(".quiet")).to_contain_text("shop · Rose")
    page.get_by_label("Service").select_option("billing")
    expect(page.locator("h1")).to_have_text("1 of 8 runs failed")
    expect(page.locator("#groups .row")).to_have_count(1)
    expect(page.locator(".row.alert")).to_have_count(0)
    page.get_by_role("link", name="Health").click()
    expect(page.locator(".legend").first).to_contain_text("billing")
    expect(page.locator("main")).not_to_contain_text("shop")
    page.goto(page.url.partition("#")[0] + "?service=shop")
    expect(page.locator("h1")).to_have_text("30 of 260 runs failed")


def test_cohorts_are_compared_with_their_intervals_and_costs(open_either):
    def priced(run):
        first = replace(run.steps[0], model="gpt-4o", input_tokens=100_000, output_tokens=0)
        return replace(run, steps=(first, *run.steps[1:]))

    runs = [*suite(40, range(20), dimensions={"plan": "free"}), *suite(60, [0], dimensions={"plan": "pro"})]
    page = open_either(list(map(priced, runs)))
    expect(page.locator("#summary")).to_contain_text("failure rate is 21% (95% interval 14% to 30%)")
    expect(page.locator("#summary")).to_contain_text("failed runs spent $5.25")
    page.locator("#groups .open").click()
    expect(page.locator("#stands-out")).to_contain_text("plan free: 20 of 40 runs, against 1 of 60 others")
    page.get_by_role("link", name="Compare").click()
    rows = page.locator("section", has_text="By plan").locator(".cohort")
    expect(rows).to_contain_text(["free20 of 40 runs failed · $5.00", "pro1 of 60 runs failed"])
    rows.first.locator(".open").click()
    expect(page.locator("#matches")).to_have_text("20 of 20 runs")


def test_a_short_period_is_named_as_the_reason_for_an_empty_view(serve, open_page):
    quiet = evaluation(chain=[(evaluation().steps[-1].type, "m")], start_ns=time.time_ns() - 10**12)
    page = open_page(serve([*suite(60), quiet]), "health?since=1h")
    tools = page.locator(".measure", has_text="Do tools answer in full?")
    expect(tools).to_contain_text("Needs a longer period")
    page.goto(page.url.replace("1h", "1m"))
    page.get_by_role("link", name="Show all time").click()
    expect(tools.locator(".plot")).to_be_visible()


@pytest.mark.parametrize("view", ["overview", "runs"])
def test_the_empty_page_says_what_to_do_and_notices_spans_with_no_agent(open_timed, tmp_path, view):
    with embedded(tmp_path) as sidecar, ui_on(tmp_path) as url:
        page = open_timed(url, view)
        expect(page.locator(".advice")).to_contain_text("OTEL_EXPORTER_OTLP_ENDPOINT")
        sidecar.send(join_spans([ScriptedSpan("01" * 8, "", {"url.path": "/"}, 1, 2).record()]))
        sidecar.flush()
        for _ in range(60):
            if "otel-paef doctor" in page.locator("main").inner_text():
                break
            page.clock.fast_forward(30_000)
            page.wait_for_timeout(500)
        expect(page.locator("main")).to_contain_text("none is a model or tool call")


def test_the_sidecars_link_to_the_backend_reaches_the_page(open_page, tmp_path):
    with embedded(tmp_path, sections={"webhooks": WebhookSettings(trace_url="http://localhost:16686")}):
        pass
    with Observer(data_dir=tmp_path) as observer:
        observer.observe(run := evaluation())
    command("report", "--data-dir", tmp_path, "--html", tmp_path / "saved.html")
    with ui_on(tmp_path) as live:
        for url in (live, (tmp_path / "saved.html").as_uri()):
            href = open_page(url, f"run?trace={run.trace_id}").locator("#trace-link").get_attribute("href")
            assert href.startswith(f"http://localhost:16686/trace/{run.trace_id}")
