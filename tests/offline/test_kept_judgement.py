"""What a judge said stands in the file commands, from the spans or the history, until one is asked again."""

import json

import pytest

from otel_paef.otlp.wire import join_spans
from otel_paef.testing import Agent
from otel_paef.testing.spans import TRACE_ID, ScriptedSpan
from tests.support.commands import command
from tests.support.judge import faults_last_step, grades, opinion, scripted_judge
from tests.support.sidecar import Serve
from tests.support.sink import eventually


def tracking(number=0):
    agent = Agent(f"Where is order A-1, of customer {number}?", tools={"track": {}})
    agent.call("track", {"order": "A-1"}, {"place": "Leeds"})
    agent.say("It is in Leeds.")
    return agent


def write(path, *agents):
    records = []
    for number, agent in enumerate(agents):
        trace_id = TRACE_ID[:-1] + bytes([TRACE_ID[-1] + number])
        for record in (span.record() for span in agent.spans):
            records.append(record._replace(trace_id=trace_id, data=record.data.replace(TRACE_ID, trace_id)))
    path.write_bytes(join_spans(records))
    return path


def judge_flags(judge):
    return "--judge-url", judge.url, "--judge-model", "scripted"


def judged(source, target, script, *options):
    with scripted_judge(script) as judge:
        return analyze(source, "--output", target, *judge_flags(judge), *options)


def analyze(*arguments):
    return json.loads(command("analyze", *arguments, "--json", exit_code=0).stdout)


def passes(asked):
    return opinion(0.1)


@pytest.mark.parametrize(
    ("script", "method", "verdict"),
    [
        (faults_last_step, "run", "failed"),
        (lambda asked: opinion(0.9, 1, 3, category="value_error"), "run", "failed"),
        (lambda asked: opinion(0.9, 3, 1), "run", "failed"),
        (lambda asked: opinion(0.9), "run", "failed"),
        (lambda asked: opinion(0.3, 1), "run", "ok"),
        (passes, "run", "ok"),
        (lambda asked: grades(asked, {"SYNTH.faithfulness": 1}, "fabrication"), "step", "failed"),
        (grades, "step", "ok"),
    ],
)
def test_analysing_judged_spans_again_changes_nothing(tmp_path, script, method, verdict):
    (tmp_path / "paef.yaml").write_text(f"judge: {{method: {method}}}")
    raw, once, twice = write(tmp_path / "raw.pb", tracking()), tmp_path / "1.jsonl", tmp_path / "2.jsonl"
    first = judged(raw, once, script, "--config", tmp_path / "paef.yaml")
    second = analyze(once, "--output", twice)
    assert first["runs"][0]["verdict"] == second["runs"][0]["verdict"] == verdict
    assert second["failures"] == first["failures"]
    assert twice.read_text() == once.read_text()


def test_a_judge_that_is_asked_again_has_the_last_word(tmp_path):
    judged(write(tmp_path / "raw.pb", tracking()), tmp_path / "failed.jsonl", faults_last_step)
    shown = command("show", TRACE_ID.hex(), tmp_path / "failed.jsonl", "--content").stdout
    assert "FAILED" in shown
    assert "It is in Leeds." in shown
    assert judged(tmp_path / "failed.jsonl", tmp_path / "passed.jsonl", passes)["totals"]["failed"] == 0
    assert analyze(tmp_path / "passed.jsonl")["totals"]["failed"] == 0


def failed_late():
    agent = tracking()
    reply = agent.spans[-1]
    reply.attributes["paef.step.verdict"], agent.root.attributes["paef.trace.verdict"] = "ok", "ok"
    on_step = {
        "paef.step.verdict": "root_cause",
        "paef.step.checks": "judge",
        "paef.step.score": 1.0,
        "paef.failure.check": "judge",
        "paef.failure.category": "fabrication",
    }
    on_run = {"paef.trace.verdict": "failed", "paef.trace.basis": "judge", "paef.judge.chance": 0.9}
    for name, parent, attributes in (("a" * 16, reply, on_step), ("b" * 16, agent.root, on_run)):
        agent.spans.append(
            ScriptedSpan(name, parent.id, attributes, parent.end, parent.end, name="paef.verdict")
        )
    return agent


def test_runs_that_failed_late_are_no_sample_of_the_others(tmp_path):
    """The judge passed the others as late, which left no sign on their spans."""
    late = write(tmp_path / "late.pb", failed_late(), *map(tracking, range(1, 10)))
    printed = analyze(late, "--output", tmp_path / "again.jsonl")
    assert printed["totals"]["failure_rate"]["value"] == 0.1
    assert [(group["runs"], group["agent_runs"]) for group in printed["failures"]] == [(1, 10)]
    assert "1 of 10 runs (10%)" in command("analyze", tmp_path / "again.jsonl").stdout


def test_a_late_verdict_counts(tmp_path):
    agent = failed_late()
    reply = agent.spans[-3]
    printed = analyze(write(tmp_path / "late.pb", agent), "--output", tmp_path / "again.jsonl")
    [run] = printed["runs"]
    assert (run["verdict"], run["root_cause"], len(run["steps"])) == ("failed", reply.id, 3)
    assert analyze(tmp_path / "again.jsonl")["totals"]["failed"] == 1
    judged(tmp_path / "late.pb", tmp_path / "passed.jsonl", passes)
    assert analyze(tmp_path / "passed.jsonl")["totals"]["failed"] == 0


def test_the_history_supplies_the_findings_for_a_file_without_them(tmp_path):
    raw, data = write(tmp_path / "raw.pb", tracking()), tmp_path / "data"
    with (
        scripted_judge(faults_last_step) as judge,
        Serve(data, *judge_flags(judge), "--settle", 0.1) as serve,
    ):
        serve.send(raw.read_bytes())
        eventually(lambda: "FAILED" in command("show", TRACE_ID.hex(), "--data-dir", data).stdout)
    assert "FAILED" in command("show", TRACE_ID.hex(), raw, "--content", "--data-dir", data).stdout
    assert analyze(raw, "--data-dir", data)["totals"]["failed"] == 1
    assert analyze(raw)["totals"]["failed"] == 0
    assert command("analyze", raw, "--data-dir", tmp_path / "none").exit_code == 2


def test_the_gate_counts_a_judges_findings_where_it_saw_both_builds(tmp_path):
    agents = [tracking(number) for number in range(10)]
    raw, good, bad = write(tmp_path / "raw.pb", *agents), tmp_path / "good.jsonl", tmp_path / "bad.jsonl"
    judged(raw, good, passes)
    judged(raw, bad, faults_last_step)
    assert command("gate", "--baseline", good, "--candidate", bad).exit_code == 1
    assert command("gate", "--baseline", good, "--candidate", raw).exit_code == 0
    lopsided = command("gate", "--baseline", raw, "--candidate", bad)
    assert lopsided.exit_code == 0
    assert "A judge failed the candidate in 10 cases" in lopsided.stdout


def test_calibrate_measures_the_kept_findings(tmp_path):
    judged(write(tmp_path / "raw.pb", tracking()), tmp_path / "failed.jsonl", faults_last_step)
    (tmp_path / "labels.jsonl").write_text(json.dumps({"trace_id": TRACE_ID.hex(), "failed": True}))
    result = command(
        "calibrate", tmp_path / "failed.jsonl", "--labels", tmp_path / "labels.jsonl", exit_code=0
    )
    assert "Rules and judge" in result.stdout
