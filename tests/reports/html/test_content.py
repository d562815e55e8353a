"""Content on request, in the page and in the terminal."""

import pytest
from playwright.sync_api import expect

from otel_paef.demo.scenarios import SCENARIOS, Scenario, track
from otel_paef.otlp.wire import join_spans
from otel_paef.testing import Agent
from tests.content.support import records, trace_id
from tests.support.commands import command
from tests.support.demo_traces import write

*_, INVENTED = SCENARIOS
LONG_LOG = Scenario(
    "",
    "Where is\xa0A-1042? <b id=x>\x1b[31m",
    (
        track(
            "A-1042",
            {"log": "Asking\xa0the\\xa0carrier. " * 300, "error": "carrier is down", "id": "q" * 900},
        ),
    ),
    "It is on its way.",
)
UNSOURCED = Scenario("", "Where is A-1042?", (track("A-1042", {"sent": True}),), "Its parcel is ZX-77341-Q.")


@pytest.fixture
def traces(tmp_path):
    return tmp_path / "traces.jsonl", write(tmp_path / "traces.jsonl", [INVENTED, LONG_LOG, UNSOURCED])


@pytest.fixture
def report(traces, tmp_path):
    command("analyze", traces[0], "--html", tmp_path / "report.html", "--html-content")
    return (tmp_path / "report.html").as_uri()


def test_the_page_shows_the_request_the_arguments_the_value_and_the_error(open_page, report, traces):
    page = open_page(report, f"run?trace={traces[1][0]}")
    expect(page.locator(".asked")).to_contain_text(INVENTED.question)
    expect(page.locator(".entry.root_cause .cited")).to_have_text("A-9034")
    expect(page.locator(".entry").last).to_contain_text(INVENTED.reply)
    page.get_by_role("button", name="Graph").click()
    page.locator(".node.root_cause").click()
    expect(page.locator(".step .cited")).to_have_text("A-9034")
    expect(page.locator(".step mark")).to_have_text("A-9034")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".step pre")).to_contain_text(["OrderNotFoundError: no such order", '"A-9034"'])

    page.goto(f"{report}#run?show=graph&trace={traces[1][2]}")
    page.locator(".node").last.click()
    expect(page.locator(".step .cited")).to_have_text("ZX-77341-Q")


def test_an_error_deep_in_a_long_result_is_kept_and_spaces_are_spaces(open_page, report, traces):
    page = open_page(report, f"run?show=graph&trace={traces[1][1]}")
    expect(page.locator(".step mark")).to_contain_text("carrier is down")
    expect(page.locator(".step")).to_contain_text("characters left out")
    expect(page.locator(".step")).to_contain_text("Asking the carrier.")
    expect(page.locator(".asked")).to_contain_text(r"Where is A-1042? <b id=x>\x1b[31m")
    expect(page.locator("main")).not_to_contain_text("xa0")
    expect(page.locator(".step")).to_contain_text("failed, according to an error field in its result")


def test_a_rejected_call_shows_its_tool_and_its_error_and_the_request_has_no_wrapper(open_page, tmp_path):
    agent = Agent("New task:\nCancel my trip.", tools={"cancel": {"required": ["trip"]}})
    agent.user("New task:\nCancel my trip.")
    _, (request,) = agent.ask(("cancel", {}))
    agent.tell(request, "Error: missing required argument trip")
    agent.say("It is cancelled.")
    (tmp_path / "run.pb").write_bytes(join_spans(records(agent, 1)))
    command("analyze", tmp_path / "run.pb", "--html", tmp_path / "report.html", "--html-content")
    page = open_page((tmp_path / "report.html").as_uri(), f"run?show=graph&trace={trace_id(1)}")
    expect(page.locator(".asked")).to_have_text("The user asked: Cancel my trip.")
    page.locator(".node").first.click()
    expect(page.locator(".step h2")).to_have_text("1. asks for cancel")
    expect(page.locator(".step")).to_contain_text("Error: missing required argument trip")
    page.get_by_role("button", name="Transcript").click()
    expect(page.locator(".speech.user p")).to_have_text(["Cancel my trip."])


def test_a_saved_page_copies_a_group_as_a_prompt(open_page, report):
    page = open_page(report)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("link", name="invents order_id").click()
    page.get_by_role("button", name="Copy as prompt").click()
    expect(page.locator("#toast")).to_contain_text("Copied")
    assert "A-9034" in page.evaluate("navigator.clipboard.readText()")


def test_a_run_that_only_mentions_a_word_is_found_on_request(open_page, report):
    page = open_page(report, "runs?q=parcel")
    expect(page.locator("#matches")).to_have_text("No run matches.")
    page.get_by_label("Search content too").check()
    expect(page.locator(".reason")).to_contain_text(["Content in step 3:"])


def test_the_terminal_shows_the_same_on_request(traces):
    path, (invented, long_log, _) = traces
    for arguments in (("analyze", path), ("show", invented, path)):
        assert "A-9034" not in command(*arguments).stdout
        shown = command(*arguments, "--content").stdout
        assert f"User: {INVENTED.question}" in shown
        assert "Value of order_id: A-9034" in shown
        assert "Error: OrderNotFoundError: no such order" in shown
    shown = command("show", long_log, path, "--content").stdout
    assert 'In its result: "error": "carrier is down"' in shown
    assert ("\x1b" in shown, "xa0" in shown) == (False, False)


def test_content_is_refused_where_there_is_none(traces):
    assert "holds no content" in command("analyze", traces[0], "--content", "--json").stderr
