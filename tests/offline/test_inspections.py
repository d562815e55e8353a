"""Traces that are inspected ahead of their turn give what they give one by one."""

import os
from concurrent.futures import wait

import pytest

from otel_paef.config.loading import load_settings
from otel_paef.core import stages
from otel_paef.offline import inspections
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.testing import Agent
from otel_paef.testing.spans import SECOND
from tests.offline.test_kept_judgement import write

RULE = "evaluation: {rules: {verified: {tool: refund, after: {tool: verify}}}}"


def run(number):
    """Lookups teach a profile, which the last ones break. Every third run is a conversation's turn."""
    agent = Agent(f"Where is order {number}?")
    if number % 3:
        agent.call(
            "look_up", {"order": number}, {"state": "sent"} | ({"day": "Monday"} if number < 70 else {})
        )
    else:
        agent.root.attributes["gen_ai.conversation.id"] = f"conversation {number // 12}"
        agent.call("verify" if number % 24 == 3 else "refund", {}, "done")
    agent.say("That is all.")
    for span in agent.spans:
        span.start, span.end = span.start + number * 60 * SECOND, span.end + number * 60 * SECOND
    return agent


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Returns the results, and how many inspections this process made."""
    traces, inspect, inspected = write(tmp_path / "runs.pb", *map(run, range(80))), stages.inspect, []
    monkeypatch.setattr(stages, "inspect", lambda *given: inspected.append(given) or inspect(*given))
    monkeypatch.setattr(inspections, "SPANS_FOR_A_CHILD", 1)
    monkeypatch.setattr(inspections, "BATCH_WEIGHT", 100_000)

    def evaluate(cores, config=RULE, loses_its_child=False, **flags):
        monkeypatch.setattr(inspections, "spare_cores", lambda: cores - 1)
        (tmp_path / "paef.yaml").write_text(config)
        settings = load_settings(
            tmp_path / "paef.yaml", measures={"window": 10, "profile_calls": 20}, **flags
        )
        inspected.clear()
        with FileEvaluator([traces], settings, key=b"key", for_learning=True) as evaluator:
            drafters = list(evaluator._inspections._drafters)
            wait([drafter._set_up for drafter in drafters])
            if loses_its_child:
                os.kill(drafters[0].child._process.pid, 9)
            results = [each.result for each in evaluator]
        assert not any(drafter.child.is_running for drafter in drafters)
        return results, len(inspected), len(drafters)

    return evaluate


def test_children_change_no_result(evaluate):
    alone, inspected, children = evaluate(cores=1)
    assert (inspected, children) == (80, 0)
    steps = [step for result in alone for step in result.evaluation.steps]
    assert "partial" in {step.tool_state for step in steps}
    assert len({result.evaluation.rule_audit.results for result in alone}) > 1

    shared, _, children = evaluate(cores=3)
    assert (shared, children) == (alone, 2)


def test_a_child_that_dies_costs_no_result(evaluate):
    assert evaluate(cores=2, loses_its_child=True)[0] == evaluate(cores=1)[0]


def test_a_judges_first_pass_spares_the_second_its_inspections(evaluate, tmp_path):
    judge = {"model": "large", "requests_file": tmp_path / "requests.jsonl"}
    assert evaluate(cores=1, judge=judge) == evaluate(cores=1)


def test_python_rules_see_every_run_in_one_process(evaluate, tmp_path):
    (tmp_path / "own.py").write_text(
        "from otel_paef.rules.api import Problem, rule\n"
        "@rule(Problem('is odd', 'It is odd.'))\n"
        "def odd(run):\n"
        "    return []\n"
    )
    assert evaluate(cores=2, config="evaluation: {rule_files: [own.py]}")[1:] == (80, 0)
