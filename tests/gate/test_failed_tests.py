"""Tests that fail, recorded by a real pytest run, and the list of the cases that changed."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import yaml

from otel_paef.gate.result import decide
from otel_paef.gate.settings import GateSettings
from otel_paef.reports.gate.junit import to_junit
from otel_paef.reports.gate.markdown import to_markdown
from otel_paef.reports.gate.terminal import changed_case_lines
from tests.gate.test_command import EXAMPLE, gate
from tests.support.evaluations import suite

SUITE = """
import os, pytest
from support_agent import answer

BUILD = os.environ["BUILD"]

def fault(name):
    return BUILD == "all" or (BUILD == "some" and name)

@pytest.fixture
def database():
    assert not fault("setup")

@pytest.mark.parametrize("number", range(30))
def test_steady(paef_case, number):
    assert answer(f"Where is order A-{1000 + number}?") and not fault("")

def test_assertion(paef_case):
    assert answer("Where is order A-1001?") and not fault("assertion"), "SECRET"

def test_crash(paef_case):
    assert not fault("crash")
    answer("Where is order A-1002?")

def test_fixture(database, paef_case):
    answer("Where is order A-1003?")

def test_worker(paef_case):
    if BUILD == "some":
        os._exit(1)
    assert answer("Where is order A-1004?") and not fault("")

@pytest.mark.xfail(strict=False)
def test_expected(paef_case):
    if BUILD == "all":
        pytest.skip()
    assert answer("Where is order A-1005?") and not fault("expected")
"""


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    shutil.copy(EXAMPLE / "support_agent.py", folder)
    (folder / "test_suite.py").write_text(SUITE)
    for name, options in (("good", ()), ("some", ("-n", "1")), ("all", ())):
        run = [sys.executable, "-m", "pytest", "-q", "--tb=no", f"--paef-record={name}.jsonl", *options]
        subprocess.run(run, cwd=folder, env=os.environ | {"BUILD": name}, timeout=300)
    return {name: folder / f"{name}.jsonl" for name in ("good", "some", "all")}


@pytest.mark.parametrize(
    ("baseline", "candidate", "exit_code"), [("good", "all", 1), ("all", "all", 2), ("all", "good", 0)]
)
def test_a_build_whose_tests_all_fail_never_passes(builds, baseline, candidate, exit_code):
    assert gate(builds[baseline], builds[candidate]).exit_code == exit_code


def test_each_way_to_fail_a_test_breaks_its_case(builds):
    lines = [line.strip() for line in gate(builds["good"], builds["some"]).stdout.splitlines()]
    broken = {line.rpartition("::")[2]: lines[n + 1] for n, line in enumerate(lines) if "Broken:" in line}
    assert {name: cause.partition("  (")[0] for name, cause in broken.items()} == {
        "test_assertion": "its test failed",
        "test_crash": "its test failed before the agent ran",
        "test_fixture": "its test failed before the agent ran",
        "test_worker": "its test failed before the agent ran",
    }
    assert "SECRET" not in builds["some"].read_text()


def test_a_pass_lists_the_cases_that_changed_with_the_broken_ones_first():
    baseline, candidate = suite(failing=range(5)), suite(failing=(70, 80))
    decision = decide(baseline, candidate, GateSettings())
    assert decision.exit_code == 0
    expected = [f"Broken: {candidate[n].case}" for n in (70, 80)] + [
        f"Mended: {r.case}" for r in baseline[:5]
    ]
    for text in (
        "\n".join(changed_case_lines(decision, None)),
        to_markdown(decision),
        to_junit(decision).decode(),
    ):
        places = [text.replace("`", "").index(line) for line in expected]
        assert places == sorted(places)
    assert "though 2 cases got worse" in to_markdown(decision)


def test_a_case_with_several_trials_gives_its_counts():
    passing, failing = suite()[0], suite(failing=[0])[0]
    decision = decide([passing, replace(passing, trace_id="1" * 32)], [passing, failing], GateSettings())
    assert (
        next(changed_case_lines(decision, None))
        == f"Worse (1 of 2 runs fail, against 0 of 2): {passing.case}"
    )


def test_the_shipped_workflow_fails_with_the_candidates_tests(tmp_path):
    steps = yaml.safe_load((EXAMPLE / "github-actions.yml").read_text())["jobs"]["gate"]["steps"]
    statuses = []
    for build in ("baseline", "candidate"):
        python = tmp_path / build / "bin" / "python"
        python.parent.mkdir(parents=True)
        python.write_text("#!/bin/sh\nexit 1\n")
        python.chmod(0o755)
        [script] = [step["run"] for step in steps if step.get("name") == f"Record the {build}"]
        statuses.append(
            subprocess.run(["sh", "-ec", script], env=os.environ | {"RUNNER_TEMP": tmp_path}).returncode
        )
    assert statuses == [0, 1]
