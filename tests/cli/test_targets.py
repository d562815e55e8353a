"""An output appears whole or not at all, and never in place of recorded traces."""

import gzip

import pytest

from otel_paef.cli import analysis
from otel_paef.common.compression import zstd
from otel_paef.otlp.json_codec import to_json
from otel_paef.otlp.wire import Signal
from tests.cli.test_analyze import HEALTHY, STALE, analyze
from tests.otlp.messages import request, span
from tests.support.commands import command
from tests.support.demo_traces import record, write

FORMS = {
    "protobuf": bytes,
    "json": lambda data: to_json(Signal.TRACES, data),
    "gzip after a bad line": lambda data: gzip.compress(b"noise\n" + to_json(Signal.TRACES, data)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "line",
    [
        "analyze --html a b",
        "analyze --output a b",
        "report --html a",
        "demo --output a",
        "gate --baseline b --candidate b --markdown a",
        "gate --baseline b --candidate b --junit a",
    ],
)
def test_recorded_traces_are_not_replaced(tmp_path, monkeypatch, line, form):
    monkeypatch.chdir(tmp_path)
    recorded = FORMS[form](record([HEALTHY], "shop")[1].SerializeToString())
    (tmp_path / "a").write_bytes(recorded)
    write(tmp_path / "b", [STALE])
    result = command(*line.split())
    assert (result.exit_code, "will not write a: it is a trace file" in result.stderr) == (2, True)
    assert (tmp_path / "a").read_bytes() == recorded


@pytest.mark.parametrize("has_runs", [True, False])
def test_a_command_replaces_its_own_earlier_outputs(tmp_path, has_runs):
    traces, enriched = tmp_path / "traces", tmp_path / "out.gz"
    write(traces, [STALE]) if has_runs else traces.write_bytes(request(span(1)).SerializeToString())
    for _ in range(2):
        analyze(traces, "--output", enriched, "--html", tmp_path / "page")
    assert "it is a trace file" in analyze(traces, "--html", enriched, exit_code=2).stderr


@pytest.mark.parametrize("flag", ["--html", "--output"])
@pytest.mark.parametrize(
    "form",
    [bytes, lambda data: data[:-50], lambda data: to_json(Signal.TRACES, data)[:-50], zstd.compress],
    ids=["a copy of the input", "cut protobuf", "cut JSON", "zstd"],
)
def test_a_copied_or_unreadable_recording_is_not_replaced(tmp_path, flag, form):
    recorded = record([HEALTHY], "shop")[1].SerializeToString()
    (tmp_path / "a").write_bytes(form(recorded))
    (tmp_path / "b").write_bytes(recorded)
    assert "it is a trace file" in analyze(flag, tmp_path / "a", tmp_path / "b", exit_code=2).stderr


def test_recorded_traces_with_no_agent_are_not_taken_for_an_earlier_output(tmp_path):
    recorded = request(span(1)).SerializeToString()
    (tmp_path / "a").write_bytes(recorded)
    write(tmp_path / "b", [STALE])
    assert "it is a trace file" in analyze("--output", tmp_path / "a", tmp_path / "b", exit_code=2).stderr
    assert (tmp_path / "a").read_bytes() == recorded


def test_ctrl_c_leaves_the_earlier_output(tmp_path, monkeypatch):
    def interrupted(*_):
        yield b"part"
        raise KeyboardInterrupt

    monkeypatch.setattr(analysis, "_lines", interrupted)
    write(tmp_path / "traces", [STALE])
    (tmp_path / "out").write_text("earlier")
    analyze(tmp_path / "traces", "--output", tmp_path / "out", exit_code=130)
    assert (tmp_path / "out").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "traces"]
