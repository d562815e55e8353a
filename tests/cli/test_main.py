import subprocess
import sys
from importlib.metadata import version

from typer.testing import CliRunner

from otel_paef.cli import analyze
from otel_paef.cli.main import app


def run(*arguments):
    return CliRunner().invoke(app, arguments)


def test_version():
    assert run("--version").stdout == f"otel-paef {version('otel-paef')}\n"


def test_the_command_line_loads_no_heavy_library():
    script = "import sys, otel_paef.cli.main; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    heavy = {"aiohttp", "google.protobuf", "grpc", "jinja2", "networkx", "numpy", "pydantic", "scipy"}
    assert not heavy & set(loaded.split())


def test_a_missing_file_is_one_line(tmp_path):
    result = run("analyze", str(tmp_path / "absent\x1b[2J.json"))

    assert result.exit_code == 2
    assert result.stderr == f"Error: {tmp_path}/absent\\x1b[2J.json: No such file or directory\n"


def test_a_usage_error_exits_2():
    result = run("analyze")

    assert result.exit_code == 2
    assert "Missing argument" in result.stderr


def test_a_bug_is_one_line_without_its_message(monkeypatch):
    def crash(*_, **__):
        raise KeyError("a customer's prompt")

    monkeypatch.setattr(analyze, "settings_from", crash)

    result = run("analyze", "traces.json")

    assert result.exit_code == 2
    assert result.stderr.startswith("Error: a bug in otel-paef (KeyError in test_main.py")
    assert result.stderr.count("\n") == 1
    assert "prompt" not in result.stderr
