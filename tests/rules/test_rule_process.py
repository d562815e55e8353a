"""Python rules that block in compiled code, crash, or are slow on some runs, through the real commands."""

import json
import pickle
import subprocess
from pathlib import Path

import pytest

from otel_paef.config.loading import load_settings
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.otlp.wire import join_spans
from otel_paef.rules.engine import apply_rules
from otel_paef.rules.own.guard import RuleGuard
from otel_paef.rules.registry import BUILT_IN_RULES
from otel_paef.testing import Agent
from tests.support.sidecar import COMMAND, Serve
from tests.support.sink import eventually

CAPTURES = Path(__file__).parents[1] / "fixtures" / "captures"
MODULE = """\
import ctypes, os, time
from otel_paef.rules.api import Problem, rule

SEEN = Problem("refunds", "{{tool}} was called.")

def deadlock(library):
    mutex = ctypes.create_string_buffer(64)
    library.pthread_mutex_lock(mutex)
    library.pthread_mutex_lock(mutex)

@rule(SEEN)
def faulty(run):
    print("not JSON")
    if "bad" in run.request:
        {fault}
    yield SEEN.at(run.steps[0], score=4)

@rule(SEEN)
def sound(run):
    yield SEEN.at(run.steps[0], score=4)
"""
HOLDS_THE_GIL = "deadlock(ctypes.PyDLL(None))"


def write_config(folder, fault):
    (folder / "rules.py").write_text(MODULE.format(fault=fault))
    rules = "{small: {tool: refund, require: args.amount < 5}}"
    (folder / "paef.yaml").write_text(
        f"evaluation: {{rule_files: [rules.py], rule_timeout: 0.3, rules: {rules}}}"
    )
    return folder / "paef.yaml"


def runs(*requests):
    records = []
    for number, request in enumerate(requests, 1):
        agent = Agent(request)
        agent.call("refund", {"amount": 40}, "done")
        agent.say("Done.")
        for record in (span.record() for span in agent.spans):
            trace_id = number.to_bytes(16)
            records.append(
                record._replace(trace_id=trace_id, data=record.data.replace(record.trace_id, trace_id))
            )
    return join_spans(records)


def analyze(folder, fault, *requests):
    (folder / "runs.pb").write_bytes(runs(*requests))
    command = [*COMMAND, "analyze", folder / "runs.pb", "--json", "--config", write_config(folder, fault)]
    printed = subprocess.run(command, capture_output=True, text=True, timeout=120)
    counts = json.loads(printed.stdout)["rules"]
    return {rule: {k: n for k, n in found.items() if n} for rule, found in counts.items()}, printed.stderr


@pytest.mark.parametrize(
    ("fault", "outcome", "said"),
    [
        (HOLDS_THE_GIL, "slow", "was too slow in 1 run: it took over 0.3 s"),
        ("deadlock(ctypes.CDLL(None))", "slow", "was too slow in 1 run: it took over 0.3 s"),
        ("os._exit(1)", "raised", "raised in 1 run: it crashed its process"),
    ],
)
def test_a_blocked_rule_costs_only_its_own_finding_on_that_run(tmp_path, fault, outcome, said):
    counts, warnings = analyze(tmp_path, fault, "good", "bad", "good")
    assert counts == {"small": {"fired": 3}, "faulty": {"fired": 2, outcome: 1}, "sound": {"fired": 3}}
    assert f"Rule `faulty` {said}" in " ".join(warnings.split())


def test_a_rule_that_is_slow_on_some_runs_is_rested(tmp_path):
    counts, warnings = analyze(tmp_path, "time.sleep(60)", *["bad", "good"] * 5)
    assert (counts["faulty"], counts["sound"]) == ({"fired": 2, "slow": 8}, {"fired": 10})
    assert "in 5 runs: it is paused" in " ".join(warnings.split())


def test_a_rule_that_blocks_twice_is_rested(tmp_path):
    counts, _ = analyze(tmp_path, HOLDS_THE_GIL, "bad", "good", "bad", "good")
    assert (counts["faulty"], counts["sound"]) == ({"fired": 1, "slow": 3}, {"fired": 4})


def test_serve_names_a_blocked_rule_and_keeps_the_other_findings(tmp_path):
    with Serve(
        tmp_path / "data", "--config", write_config(tmp_path, HOLDS_THE_GIL), "--settle", 0.1
    ) as serve:
        serve.send(runs("bad", "good", "good"))
        eventually(lambda: serve.metrics()("paef_rule_runs_total", rule="sound", outcome="fired") == 3)
        assert serve.metrics()("paef_rule_runs_total", rule="small", outcome="fired") == 3
        eventually(lambda: "Rule `faulty` was too slow" in serve.output)


def test_a_run_reads_the_same_after_its_way_to_the_rules_process(monkeypatch):
    compared, apply = [], RuleGuard.apply

    def compare(guard, run, *rest):
        copy = pickle.loads(pickle.dumps(run))
        compared.append((apply_rules(copy, BUILT_IN_RULES, ()), apply_rules(run, BUILT_IN_RULES, ())))
        return apply(guard, run, *rest)

    monkeypatch.setattr(RuleGuard, "apply", compare)
    settings = load_settings(evaluation={"rules": {"own": {"tool": "none", "at_most": 0}}})
    with FileEvaluator(sorted(CAPTURES.glob("*.gz"))[::6], settings) as evaluator:
        assert [each.error for each in evaluator if each.error] == []
    assert any(findings for _, (findings, _) in compared)
    assert all(there == here for there, here in compared)
