import io
from dataclasses import replace
from xml.etree import ElementTree

from markdown_it import MarkdownIt
from rich.console import Console

from otel_paef.gate.result import decide
from otel_paef.gate.settings import GateSettings
from otel_paef.reports.gate.junit import to_junit
from otel_paef.reports.gate.markdown import to_markdown
from otel_paef.reports.gate.terminal import print_decision
from otel_paef.reports.trace_link import link_template
from tests.support.evaluations import CHAIN, evaluation, span_id, suite

AWKWARD = "`<b>x</b>` [red]|[a](http://localhost) @all\n# \x1b[2J\x00\ud800"
WORSE = decide(suite(), suite(failing=range(70, 100)), GateSettings())


def terminal(decision):
    console = Console(file=io.StringIO(), width=80)
    print_decision(console, decision)
    return console.file.getvalue()


def test_every_format_names_the_step_the_category_and_a_trace():
    example = WORSE.culprits()[0].examples[0]
    for text in (terminal(WORSE), to_markdown(WORSE), to_junit(WORSE).decode()):
        assert "Failure rate went from 0% to 30%" in text
        assert f"(EXEC, timeout, group {WORSE.culprits()[0].group.id})" in text
        assert example.trace_id in text


def test_markdown_links_to_the_failing_span():
    trace_id = WORSE.culprits()[0].examples[0].trace_id
    page = MarkdownIt("js-default").render(to_markdown(WORSE, link_template("http://localhost:16686/")))
    assert f'href="http://localhost:16686/trace/{trace_id}?uiFind={span_id(3)}"' in page
    assert page.count("<tr>") == len(WORSE.comparisons) + 2


def test_junit_has_failures_for_a_regression_and_errors_when_undecided():
    def counts(decision):
        root = ElementTree.fromstring(to_junit(decision))
        found = [len(root.findall(f".//{tag}")) for tag in ("testcase", "failure", "error")]
        assert found == [int(root[0].get(name)) for name in ("tests", "failures", "errors")]
        return bool(found[1]), bool(found[2])

    assert counts(WORSE) == (True, False)
    assert counts(decide(suite(), [], GateSettings())) == (False, True)
    assert counts(decide(suite(), suite(98), GateSettings())) == (False, False)


def test_names_stay_text():
    chain = [(kind, AWKWARD) for kind, _ in CHAIN]
    candidate = [replace(run, case=AWKWARD + run.case) for run in suite(failing=range(100), chain=chain)]
    baseline = [evaluation(run.case) for run in candidate] + [evaluation(AWKWARD)]
    decision = decide(baseline, candidate, GateSettings())

    printed = terminal(decision)
    assert "[red]" in printed
    assert printed.replace("\n", "").isprintable()
    page = MarkdownIt().render(to_markdown(decision))
    assert "&lt;b&gt;" in page
    assert not any(tag in page for tag in ("<b>", "<a ", "<h1>"))
    assert "<b>x</b>" in ElementTree.fromstring(to_junit(decision)).find(".//failure").text
