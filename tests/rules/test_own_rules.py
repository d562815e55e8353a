"""The user's rules through the commands: loading, faults, warnings, metrics, and the shipped examples."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from otel_paef.cli.main import app
from otel_paef.common.errors import InputError
from otel_paef.config.loading import load_settings
from otel_paef.core import stages
from otel_paef.otlp.wire import join_spans
from otel_paef.rules.own.guard import SLOW_RUNS_BEFORE_REST
from otel_paef.testing import Agent
from otel_paef.testing.marks import KEY
from otel_paef.testing.spans import TRACE_ID
from tests.support import rules_page
from tests.support.sidecar import COMMAND, Serve
from tests.support.sink import eventually

ROOT = Path(__file__).parents[2]
MODULE = """\
import sys, time
from otel_paef.rules.api import Problem, rule

REFUNDS = Problem("refunds", "{tool} was called.")

@rule(REFUNDS, tools=["refund"])
def any_refund(run):
    yield from (REFUNDS.at(call.step, call) for call in run.calls)
"""
FAULTY = """
@rule(REFUNDS)
def faulty(run):
    yield REFUNDS.at(run.steps[0])
    {}
"""
FAULTY_CONFIG = """\
evaluation:
  rule_files: [rules.py]
  rules:
    small: {tool: refund, require: args.amont < 5}
  workflows:
    - {agent: DESK, steps: {refund: }}
"""


def refunding():
    agent = Agent("Refund SECRET.")
    agent.call("refund", {"amount": 40}, "done")
    agent.say("Done.")
    return agent


def body(agent):
    return join_spans(span.record() for span in agent.spans)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def faulty_config(write):
    write("rules.py", MODULE + FAULTY.format("raise KeyError(run.request)"))
    return write("paef.yaml", FAULTY_CONFIG)


@pytest.fixture
def traces(tmp_path):
    (tmp_path / "traces.pb").write_bytes(body(refunding()))
    return str(tmp_path / "traces.pb")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("require: args.amount <", "Syntax error"),
        ("require: args.amount > 0 and args.amount < 5", "write `&&` for `and`"),
        ("require: args.confirmed == True", "write `true` for `True`"),
        ("require: args.amount = 5", "write `==` for `=`"),
        ("require: arg.note != 'this or that'", "the variables are args"),
        ("after: verify", "expected its keys, as in `{tool: NAME}`"),
        ("require: arg.amount < 5", "undeclared reference to 'arg.amount'"),
        ("never: args.path.startswith('a')", "undeclared reference to 'startswith'"),
        ("never: args.path.matches('(')", "regular expression"),
        ("never: tool + 's'", "true or false"),
        ("after: {tool: verify, where: result.ok ==}", "after.where"),
        ("after: {tool: verify, were: result.ok}", "did you mean where"),
        ("requires: args.ok", "did you mean require"),
        ("given: {args: {tool: get}}", "cannot be the name"),
        ("severity: fatal", "'fail', 'weak' or 'note'"),
    ],
)
def test_a_rule_that_does_not_compile_names_its_line(write, line, cause):
    config = write(
        "paef.yaml", f"evaluation:\n  rules:\n    own:\n      tool: t\n      {line}\n      at_most: 1"
    )
    with pytest.raises(InputError, match=rf"paef\.yaml, line 5: .*{cause}"):
        load_settings(config)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (MODULE + "def (", r"rules\.py, line 9"),
        (MODULE + "import no_such_module", r"rules\.py, line 9: ModuleNotFoundError"),
        (MODULE + "@rule\ndef bare(run): pass", r"rules\.py, line 9: TypeError: write @rule\(PROBLEM"),
        (MODULE.replace("{tool}", "{amount}"), r"rules\.py, line 4: ValueError"),
        (MODULE.replace("any_refund", "cut_off"), "already a rule named cut_off"),
        ("x = 1", "holds no rule"),
    ],
)
def test_a_python_file_that_does_not_load_names_its_line(write, source, cause):
    with pytest.raises(InputError, match=cause):
        load_settings(evaluation={"rule_files": [write("rules.py", source)]})


def test_a_worker_runs_the_file_as_it_was_at_start_up(write):
    settings = load_settings(evaluation={"rule_files": [write("rules.py", MODULE)]}).evaluation
    write("rules.py", "def (")
    assert [rule.name for rule in pickle.loads(pickle.dumps(settings)).rulebook.rules] == ["any_refund"]


def test_an_installed_package_brings_its_rules(write, tmp_path, traces, monkeypatch):
    write("shop_rules.py", MODULE)
    (tmp_path / "shop-1.dist-info").mkdir()
    write("shop-1.dist-info/METADATA", "Name: shop\nVersion: 1\n")
    write("shop-1.dist-info/entry_points.txt", "[otel_paef.rules]\nshop = shop_rules\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    printed = subprocess.run([*COMMAND, "analyze", traces, "--json"], capture_output=True, check=True)
    assert json.loads(printed.stdout)["rules"]["any_refund"]["fired"] == 1

    write("shop_rules.py", MODULE + "1 / 0")
    printed = subprocess.run([*COMMAND, "analyze", traces], capture_output=True, text=True)
    assert printed.returncode == 2
    assert "shop_rules.py, line 9: ZeroDivisionError" in printed.stderr


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("raise KeyError(run.request)", "KeyError in rules.py, line 13"),
        ("sys.exit(1)", "SystemExit in rules.py, line 13"),
        ("time.sleep(60)", "it took over 0.5 s (evaluation.rule_timeout)"),
    ],
)
def test_a_faulty_rule_costs_only_its_own_findings(write, fault, reason):
    options = {"rule_files": [write("rules.py", MODULE + FAULTY.format(fault))], "rule_timeout": 0.5}
    marks = refunding().evaluate(strict=False, **options)
    assert (marks.fired, marks.errors) == ({"any_refund"}, {"faulty": reason})
    assert marks.evaluation.rule_errors == ("faulty",)


def test_a_rule_that_raises_fails_the_users_test(faulty_config):
    with pytest.raises(AssertionError, match="rule faulty: KeyError"):
        refunding().evaluate(faulty_config)
    assert refunding().evaluate(faulty_config, disabled_checks=["faulty"]).fired == {"any_refund"}


def test_a_rule_that_stays_slow_is_rested(write):
    file = write("rules.py", MODULE + FAULTY.format("time.sleep(60)"))
    only = {"rule_files": [file], "rule_timeout": 0.01, "disabled_checks": ["any_refund"]}
    context = stages.Context(load_settings(evaluation=only).evaluation, KEY)
    part = stages.Trace(TRACE_ID, [span.record() for span in refunding().spans])
    audits = [stages.evaluate(part, context).evaluation.rule_audit for _ in range(SLOW_RUNS_BEFORE_REST + 1)]
    assert ["paused" in audit.results[0].reason for audit in audits[-2:]] == [False, True]


WARNINGS = (
    "A workflow names the agent `DESK`, which was not seen in 1 run. Did you mean `desk`?",
    "there is no field `amont`",
    "KeyError in rules.py, line 13",
)


def test_analyze_counts_and_warns(faulty_config, traces):
    result = CliRunner().invoke(app, ["analyze", traces, "--config", str(faulty_config), "--json"])
    printed = json.loads(result.stdout)
    assert printed["rules"]["faulty"]["raised"] == printed["rules"]["small"]["undecided"] == 1
    assert printed["unseen_names"] == [{"rule": "workflow", "kind": "agent", "name": "DESK"}]
    assert "any_refund" in [step.get("check") for step in printed["runs"][0]["steps"]]
    assert all(warning in result.stderr for warning in WARNINGS)
    assert "SECRET" not in result.output


def test_serve_counts_and_warns(faulty_config, tmp_path):
    with Serve(tmp_path / "data", "--config", faulty_config, "--settle", 0.1) as serve:
        serve.send(body(refunding()))
        eventually(lambda: all(warning in serve.output for warning in WARNINGS))
        metrics = serve.metrics()
        assert metrics("paef_rule_runs_total", rule="any_refund", outcome="fired") == 1
        assert metrics("paef_rule_runs_total", rule="faulty", outcome="raised") == 1
        assert metrics("paef_rule_unseen") == metrics("paef_rule_unseen", kind="agent") == 1
        assert "SECRET" not in serve.output


@pytest.mark.parametrize(
    ("severity", "score", "verdict"),
    [("", 5, "ok"), ("severity: weak", 3, "ok"), ("severity: fail", 2, "failed")],
)
def test_a_departure_is_a_finding_that_counts_only_when_asked_to(write, severity, score, verdict):
    config = write(
        "paef.yaml", f"evaluation: {{workflows: [{{steps: {{look: {{optional: true}}}}, {severity}}}]}}"
    )
    marks = refunding().evaluate(config)
    tool = marks.evaluation.steps[1]
    assert (tool.score, marks.verdict) == (score, verdict)
    assert [(found.rule, found.evidence) for found in tool.findings] == [
        ("workflow", "The workflow does not list `refund`.")
    ]


def test_nothing_heavy_is_imported_unless_it_is_needed():
    script = """
import sys, otel_paef.testing.plugin
assert "otel_paef.core" not in sys.modules and "google.protobuf" not in sys.modules
from otel_paef.testing import Agent
agent = Agent()
agent.say("Hello.")
assert agent.evaluate().verdict == "ok" and "cel_expr_python" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_page_of_rules_is_current():
    assert rules_page.PAGE.read_text("utf-8") == rules_page.render(), (
        "run: python -m tests.support.rules_page"
    )


def test_the_manuals_examples_work(write, tmp_path, monkeypatch):
    blocks = (ROOT / "docs" / "own-rules.md").read_text(encoding="utf-8").split("```")[1::2]
    settings, module, test = (block.partition("\n")[2] for block in blocks[:3])
    write("paef.yaml", settings)
    monkeypatch.chdir(tmp_path)
    exec(test + "test_a_refund_needs_a_verified_customer()", {})

    agent = Agent()
    agent.call("edit_file", {"path": "a.py"}, "Edited.")
    agent.say("Done.")
    assert agent.evaluate(rule_files=[write("rules.py", module)]).fired == {"edit_before_reading"}
