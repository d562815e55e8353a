import os
import re

from typer.testing import CliRunner

from otel_paef.cli.main import app


def test_the_demo_finds_both_root_causes_whatever_the_users_own_telemetry_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "10")

    result = CliRunner().invoke(app, ["demo", "--output", "demo.jsonl"])

    assert result.exit_code == 0, result.output
    assert re.findall(r"─ (\w+)\n", result.stdout) == ["OK", "RECOVERED", "FAILED", "FAILED"]
    assert re.findall(r"(\w+) +root cause +(\w+)", result.stdout) == [("ok", "tool"), ("ok", "model")]
    assert re.findall(r"ERROR +(\w+)", result.stdout) == ["recovered", "propagated"]
    assert "otel-paef serve" in result.stdout
    assert os.listdir() == ["demo.jsonl"]
    assert os.environ["OTEL_SDK_DISABLED"] == "true"
    assert "4 runs: 2 failed" in CliRunner().invoke(app, ["analyze", "demo.jsonl"]).stdout
