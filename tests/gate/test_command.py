"""From the example's test suite, recorded by a real pytest run, through `otel-paef gate`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from otel_paef.core import stages
from tests.support.commands import command
from tests.support.judge import Raw, faults_last_step, grades, scripted_judge

EXAMPLE = Path(__file__).parents[2] / "examples" / "ci"


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("builds") / "ci")
    for name, prompt in (("baseline", ""), ("same", ""), ("worse", "terse")):
        suite = [sys.executable, "-m", "pytest", "-q", f"--paef-record={name}.jsonl"]
        subprocess.run(suite, cwd=folder, env=os.environ | {"PROMPT": prompt}, check=True, timeout=300)
    return {name: folder / f"{name}.jsonl" for name in ("baseline", "same", "worse")}


def gate(baseline, candidate, *options):
    return command("gate", "--baseline", baseline, "--candidate", candidate, *options)


def edited(source, folder, edit):
    path = folder / f"edited-{source.name}"
    path.write_text(edit(source.read_text()))
    return path


def test_an_unchanged_agent_passes(builds):
    result = gate(builds["baseline"], builds["same"])
    assert (result.exit_code, result.stdout.split(".")[0]) == (0, "Pass")
    assert "Compared 40 cases" in result.stdout


def test_a_worse_prompt_is_blocked_and_located(builds, tmp_path):
    markdown, junit = tmp_path / "gate.md", tmp_path / "gate.xml"
    result = gate(builds["baseline"], builds["worse"], "--markdown", markdown, "--junit", junit)
    assert result.exit_code == 1
    for text in (result.stdout, markdown.read_text(), junit.read_text()):
        assert "(PARAMGEN, missing_required, group g" in text
        assert "test_support_agent.py::test_order_status[A-" in text
        assert "Where is order" not in text


def test_runs_without_case_ids_pair_by_request(builds, tmp_path):
    def unnamed(name):
        return edited(builds[name], tmp_path, lambda text: text.replace("paef.hint.case", "other"))

    result = gate(unnamed("baseline"), unnamed("worse"))
    assert result.exit_code == 1
    assert "Compared 40 cases" in result.stdout


def test_only_accepted_builds_enter_the_history(builds, tmp_path):
    assert gate(builds["baseline"], builds["worse"], "--history", tmp_path).exit_code == 1
    assert list(tmp_path.iterdir()) == []
    assert gate(builds["baseline"], builds["same"], "--history", tmp_path).exit_code == 0
    [record] = tmp_path.iterdir()
    assert json.loads(record.read_text())["measures"]["failure_rate"] == 0
    assert "1 earlier build;" in gate(builds["baseline"], builds["worse"], "--history", tmp_path).stdout


@pytest.mark.parametrize(
    ("floor", "exit_code", "said"),
    [
        ("cascade=0.1", 0, "PAEF cascade"),
        ("cascade=0.99", 1, "its floor is 0.99"),
        ("explanation=0.5", 2, "needs paef.hint.attributions"),
        ("speed=0.5", 2, "not one of cascade"),
        ("cascade", 2, "NAME=SCORE"),
    ],
)
def test_floors(builds, floor, exit_code, said):
    result = gate(builds["worse"], builds["worse"], "--floor", floor)
    assert result.exit_code == exit_code
    assert said in result.output


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda text: "", "no spans"),
        (lambda text: "not a trace\n", "not a trace file"),
        (lambda text: text[:-200], "damaged in 1 place"),
        (lambda text: text.replace("gen_ai.", "other."), "no agent run"),
        (lambda text: text.replace(".messages", ".x").replace("tool.call.", "x."), "lost content"),
        (lambda text: "".join(li for li in text.splitlines(True) if "Sorry" not in li), "16 cases missing"),
    ],
)
def test_a_candidate_that_cannot_be_measured_exits_2(builds, tmp_path, edit, said):
    junit = tmp_path / "gate.xml"
    junit.write_text("left by an earlier job")
    source = builds["worse" if "missing" in said else "same"]
    result = gate(builds["baseline"], edited(source, tmp_path, edit), "--junit", junit)
    assert result.exit_code == 2
    assert said in result.output
    assert ElementTree.parse(junit).find(".//error") is not None


@pytest.mark.parametrize("debug", ["", "1"])
@pytest.mark.parametrize("broken", [(stages, "inspect"), ("otel_paef.cli.gating.decide",)])
def test_a_crash_is_not_a_regression(builds, monkeypatch, broken, debug):
    monkeypatch.setenv("PAEF_DEBUG", debug)
    monkeypatch.setattr(*broken, lambda *_: 1 / 0)
    assert gate(builds["baseline"], builds["same"]).exit_code == 2


def test_an_input_is_never_overwritten(builds):
    assert gate(builds["baseline"], builds["same"], "--junit", builds["same"]).exit_code == 2
    assert builds["same"].read_text().startswith("{")


def test_the_smoke_tier_stops_a_broken_build_before_the_judge(builds):
    smoke = ["--smoke", "*[A-10?3]", "--smoke", "*[A-10?6]"]
    with scripted_judge() as judge:
        result = gate(builds["baseline"], builds["worse"], *smoke, *judge.flags)
        alone = gate(builds["baseline"], builds["same"], *smoke, "--smoke-only", *judge.flags)
    assert (result.exit_code, alone.exit_code, judge.asked) == (1, 0, [])
    assert "pass rate is 0% on 8 cases" in result.stdout


@pytest.fixture
def first_cases(builds, tmp_path):
    def cut(text):
        return "".join(text.splitlines(True)[:8])

    return edited(builds["baseline"], tmp_path, cut), edited(builds["same"], tmp_path, cut)


def test_the_judge_finds_what_the_checks_cannot(first_cases, tmp_path):
    baseline, same = first_cases
    evasive = edited(same, tmp_path, lambda text: text.replace(" has shipped.", " exists."))

    def script(asked):
        return (
            faults_last_step(asked, "selective_omission")
            if " exists." in asked.raw_briefing
            else grades(asked)
        )

    assert gate(baseline, evasive).exit_code == 0
    with scripted_judge(script) as judge:
        result = gate(baseline, evasive, *judge.flags)
    assert result.exit_code == 1
    assert "(SYNTH, selective_omission, group g" in result.stdout


def test_a_judge_that_refuses_leaves_the_gate_undecided(first_cases):
    with scripted_judge(lambda asked: Raw(401)) as judge:
        result = gate(*first_cases, *judge.flags)
    assert result.exit_code == 2
    assert "The judge scored 0 of 8 runs" in result.stdout
