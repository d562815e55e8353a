import os
import re

from tests.support.commands import command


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
