from importlib.metadata import version

from otel_paef.cli import analyze
from tests.support.commands import command


def test_version():
    assert command("--version").stdout == f"otel-paef {version('otel-paef')}\n"


def test_a_missing_file_is_one_line(tmp_path):
    result = command("analyze", str(tmp_path / "absent\x1b[2J.json"))

    assert result.exit_code == 2
    assert result.stderr == f"Error: {tmp_path}/absent\\x1b[2J.json: No such file or directory\n"


def test_a_usage_error_exits_2():
    result = command("doctor")

    assert result.exit_code == 2
    assert "Missing argument" in result.stderr


def test_a_bug_is_one_line_without_its_message(monkeypatch):
    def crash(*_, **__):
        raise KeyError("a customer's prompt")

    monkeypatch.setattr(analyze, "settings_from", crash)

    result = command("analyze", "traces.json")

    assert result.exit_code == 2
    assert result.stderr.startswith("Error: a bug in otel-paef (KeyError in test_main.py")
    assert result.stderr.count("\n") == 1
    assert "prompt" not in result.stderr
