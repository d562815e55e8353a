"""`each_case` runs the whole agent on a file's cases, and `gate --must-fix` blocks unless they pass."""

import subprocess
import sys

import pytest

from otel_paef.cases.case_file import NotRecorded, RecordedError, read_cases
from tests.replay.shop import good, invents, write_cases, write_runs
from tests.support.commands import command
from tests.support.judge import opinion, scripted_judge

FAILURE, CONTROL = "failure-000000000001", "control-000000000002"


@pytest.fixture
def cases(tmp_path):
    return write_cases(tmp_path, [invents(), good("lamp")])


def gate(cases, runs, *flags, exit_code):
    candidate = write_runs(cases.with_name("candidate.jsonl"), runs)
    return command("gate", "--candidate", candidate, "--must-fix", cases, *flags, exit_code=exit_code).stdout


def test_a_build_that_passes_the_cases_is_let_through(cases):
    assert "Pass. 2 of 2 required cases passed." in gate(cases, [good(), good("lamp")], exit_code=0)


def test_a_case_that_fails_or_was_not_run_blocks_and_is_named(cases, tmp_path):
    printed = gate(
        cases, [invents()], "--markdown", tmp_path / "r.md", "--junit", tmp_path / "r.xml", exit_code=1
    )

    assert f"{FAILURE}: support invents `order_id` for `issue_refund`" in printed
    assert f"{CONTROL}: the candidate has no run of it" in printed
    assert all(FAILURE in (tmp_path / name).read_text() for name in ("r.md", "r.xml"))


def test_it_blocks_a_build_that_is_no_worse_than_its_baseline(cases):
    runs = [invents(), good("lamp"), *(good(f"item {letter}") for letter in "abcdefghijkl")]
    baseline = write_runs(cases.with_name("baseline.jsonl"), runs)

    command("gate", "--baseline", baseline, "--candidate", baseline, exit_code=0)
    assert "1 of 2 required cases passed" in gate(cases, runs, "--baseline", baseline, exit_code=1)


def test_a_problem_that_the_judge_found_needs_the_judge(tmp_path):
    with scripted_judge(lambda asked: opinion(0.95, 3)) as judge:
        cases = write_cases(tmp_path, [good()], *judge.flags)

    assert "has not read the new run" in gate(cases, [good()], exit_code=2)
    with scripted_judge(lambda asked: opinion(0.02)) as judge:
        gate(cases, [good()], *judge.flags, exit_code=0)


def test_a_case_answers_tools_from_its_record(cases):
    case = read_cases(cases).cases[0]

    assert case.answer("list_orders")["orders"][0]["order_id"] == "AB-1002"
    with pytest.raises(RecordedError, match="No such order"):
        case.answer("issue_refund", order_id="AB-7734")
    with pytest.raises(NotRecorded):
        case.answer("issue_refund", order_id="AB-1002")


def test_each_case_is_a_test_that_is_recorded_under_its_id(cases, tmp_path):
    (tmp_path / "test_agent.py").write_text(
        "from otel_paef.testing import each_case\n\n"
        "@each_case('cases.json')\ndef test_agent(case):\n    assert 'lamp' in case.request\n"
    )
    line = [sys.executable, "-m", "pytest", "-q", "--strict-markers", "--paef-record=candidate.jsonl"]

    ran = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    assert "1 failed, 1 passed" in ran.stdout
    result = command("gate", "--candidate", tmp_path / "candidate.jsonl", "--must-fix", cases, exit_code=1)
    assert f"{FAILURE}: its test failed" in result.stdout
