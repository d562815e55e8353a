import gzip
import json
import os
import subprocess
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_paef.cli import progress
from otel_paef.core import stages
from otel_paef.demo.scenarios import SCENARIOS
from otel_paef.otlp.json_codec import from_json
from otel_paef.otlp.wire import Signal
from tests.otlp.messages import request, span
from tests.support.commands import command
from tests.support.demo_traces import write
from tests.support.judge import faults_last_step, scripted_judge
from tests.support.sidecar import COMMAND

HEALTHY, RECOVERED, STALE, INVENTED = SCENARIOS


def spans_in(content):
    requests = (from_json(Signal.TRACES, line).request for line in content.splitlines())
    resources = (
        each for data in requests for each in ExportTraceServiceRequest.FromString(data).resource_spans
    )
    spans = [span for resource in resources for scope in resource.scope_spans for span in scope.spans]
    return sorted(spans, key=lambda span: span.span_id)


def analyze(*arguments, exit_code=0):
    return command("analyze", *arguments, exit_code=exit_code)


@pytest.fixture
def traces(tmp_path):
    return tmp_path / "traces.jsonl"


def test_a_folder_stands_for_its_files_and_those_of_its_subfolders(tmp_path):
    for folder in ("may/monday", ".git"):
        (tmp_path / folder).mkdir(parents=True)
    traces = tmp_path / "may/monday/traces.jsonl"
    write(traces, [STALE])
    (tmp_path / "may/loop").symlink_to(tmp_path)
    for name in (".hidden", ".git/config", "may/notes.txt"):
        (tmp_path / name).write_text("not a trace")

    output = analyze(tmp_path).output

    assert "1 failed" in output
    assert (output.count("Skipped"), "notes.txt" in output.replace("\n", "")) == (1, True)
    assert "one of the inputs" in analyze(tmp_path, "--output", traces, exit_code=2).output


def test_failed_runs_are_trees_and_the_others_are_counted(traces):
    healthy, recovered, stale, invented = write(traces, SCENARIOS)

    result = analyze(traces)

    assert [trace in result.stdout for trace in (healthy, recovered, stale, invented)] == [
        False,
        False,
        True,
        True,
    ]
    tree = result.stdout.split(invented)[-1].split("\n\n")[0]
    assert tree.index("root cause  3. asks for track_order") < tree.index("└── propagated  4. track_order")
    assert result.stdout.startswith("4 runs: 2 failed, 1 recovered, 1 ok\n")
    assert result.stdout.endswith("20 spans in 4 traces\n")
    assert "A-9034" not in result.stdout
    assert not result.stderr


@pytest.mark.parametrize(("name", "decompress"), [("out.jsonl", bytes), ("out.jsonl.gz", gzip.decompress)])
def test_output_holds_every_span_once_with_its_fields(traces, tmp_path, name, decompress):
    write(traces, SCENARIOS)
    other = tmp_path / "other.pb"
    other.write_bytes(request(span()).SerializeToString())

    result = analyze(traces, traces, other, "--output", tmp_path / name)

    untouched, *written = spans_in(decompress((tmp_path / name).read_bytes()))
    assert untouched == span()
    for before, after in zip(spans_in(traces.read_bytes()), written, strict=True):
        assert all(each.key.startswith("paef.") for each in after.attributes[len(before.attributes) :])
        assert len(after.attributes) > len(before.attributes)
        del after.attributes[len(before.attributes) :]
        assert after == before
    assert "1 of them with no agent step; 20 duplicate spans dropped" in result.stdout


@pytest.mark.parametrize("stage", ["inspect", "conclude"])
def test_an_evaluation_that_raises_leaves_its_spans_bare(traces, tmp_path, monkeypatch, stage):
    broken, _ = write(traces, [STALE, HEALTHY])
    real = getattr(stages, stage)

    def crash(trace, *rest, **options):
        if trace.trace_id.hex() == broken:
            raise KeyError("a customer's prompt")
        return real(trace, *rest, **options)

    monkeypatch.setattr(stages, stage, crash)

    result = analyze(traces, "--json", "--output", tmp_path / "out")

    pairs = zip(spans_in(traces.read_bytes()), spans_in((tmp_path / "out").read_bytes()), strict=True)
    assert all((before == after) == (before.trace_id.hex() == broken) for before, after in pairs)
    assert json.loads(result.stdout)["totals"]["evaluation_errors"] == 1
    assert f"trace {broken}: KeyError" in result.stderr
    assert "prompt" not in result.output


@pytest.mark.parametrize("flag", ["--output", "--html"])
def test_an_input_is_never_overwritten(traces, tmp_path, flag):
    write(traces, [HEALTHY])
    before = traces.read_bytes()
    os.link(traces, tmp_path / "alias")

    assert "one of the inputs" in analyze(traces, flag, tmp_path / "alias", exit_code=2).stderr
    assert traces.read_bytes() == before


def test_a_bad_input_leaves_an_earlier_output_alone(traces, tmp_path):
    traces.write_text("name,duration\n")
    (tmp_path / "out").write_text("earlier")

    assert "not a trace file" in analyze(traces, "--output", tmp_path / "out", exit_code=2).stderr
    assert (tmp_path / "out").read_text() == "earlier"


def test_an_empty_file_is_an_error_only_when_alone(traces, tmp_path):
    write(traces, [HEALTHY])
    (tmp_path / "empty").touch()

    assert "found no spans" in analyze(tmp_path / "empty", exit_code=2).stderr
    assert "1 run" in analyze(tmp_path / "empty", traces).stdout


def test_json_is_one_object_even_with_a_cut_line(traces):
    (trace_id,) = write(traces, [STALE])
    traces.write_bytes(traces.read_bytes() + traces.read_bytes()[:100])

    result = analyze(traces, "--json")

    report = json.loads(result.stdout)
    assert (report["totals"]["failed"], report["alerts"]) == (1, [])
    assert report["problems"] == [{"file": str(traces), "place": "line 2", "cause": "JSON that is cut off"}]
    (run,) = report["runs"]
    assert run["trace_id"] == trace_id
    assert [step["name"] for step in run["steps"] if step["span_id"] == run["root_cause"]] == ["track_order"]
    assert "line 2: JSON that is cut off" in result.stderr


def test_a_tool_that_degrades_raises_an_alert(traces):
    write(traces, [HEALTHY] * 150 + [STALE] * 100)

    assert "FM-2" in [alert["mode"] for alert in json.loads(analyze(traces, "--json").stdout)["alerts"]]
    assert "up  FM-2 silent tool degradation in" in analyze(traces).stdout


def test_names_from_traces_stay_text(traces):
    write(traces, [STALE], service="[red]:smile:\x1b[2J\n\u202e")

    assert "[red]:smile:\\x1b[2J\\n\\u202e" in analyze(traces).stdout


def test_the_judge_can_fail_a_run_that_the_checks_pass(traces):
    write(traces, [HEALTHY] * 3)

    with scripted_judge(faults_last_step) as judge:
        report = json.loads(analyze(traces, "--json", *judge.flags).stdout)

    assert [(run["verdict"], run["basis"]) for run in report["runs"]] == [("failed", "judge")] * 3


def test_the_html_report_has_content_only_on_request(traces, tmp_path):
    (trace_id,) = write(traces, [INVENTED])

    analyze(traces, "--html", tmp_path / "plain.html")
    analyze(traces, "--html", tmp_path / "full.html", "--html-content")

    plain, full = ((tmp_path / name).read_text(encoding="utf-8") for name in ("plain.html", "full.html"))
    assert trace_id in plain
    assert ("A-9034" in plain, "A-9034" in full) == (False, True)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_terminals_only(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")

    with progress.progress_bar() as update:
        if update:
            update("Reading", 1, 2)

    assert ("Reading" in capsys.readouterr().err) == is_terminal


def test_a_pipe_in_and_an_ascii_terminal_out(traces):
    write(traces, [STALE], service="café")
    line = [*COMMAND, "analyze", "/dev/stdin"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}

    done = subprocess.run(line, input=traces.read_bytes(), env=environment, capture_output=True, check=True)

    assert b"caf\\xe9" in done.stdout
