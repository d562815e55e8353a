import os
import re
import sys

from otel_paef.demo.run import record_releases
from tests.support.commands import command, printed


def test_the_demo_finds_both_root_causes_whatever_the_users_own_telemetry_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "10")

    result = command("demo", "--output", "demo.jsonl", exit_code=0)
    assert re.findall(r"─ (\w+)\n", result.stdout) == ["OK", "RECOVERED", "FAILED", "FAILED"]
    assert re.findall(r"(\w+) +root cause +(\w+)", result.stdout) == [("ok", "tool"), ("ok", "model")]
    assert re.findall(r"ERROR +(\w+)", result.stdout) == ["recovered", "propagated"]
    assert "otel-paef serve" in result.stdout
    assert os.listdir() == ["demo.jsonl"]
    assert os.environ["OTEL_SDK_DISABLED"] == "true"
    assert "4 runs: 2 failed" in command("analyze", "demo.jsonl").stdout


def test_the_demos_traffic_has_a_named_problem_with_its_reason_and_needs_no_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    record_releases(tmp_path)
    [problem] = [each for each in printed("report", "--data-dir", tmp_path)["failures"] if each["named"]]
    shown = command("show", problem["trace_ids"][0], "--content", "--data-dir", tmp_path).stdout
    assert "Refunds orders that were already delivered" in shown
    assert "judge is a script" in " ".join(shown.split())
