"""Real pytest runs, in their own processes, that find the plugin through its entry point."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from textwrap import dedent

import pytest

SUITE = """
    import asyncio, threading
    import pytest
    from opentelemetry import logs, trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    tracer = trace.get_tracer("app")
    late = []

    def work(name, **attributes):
        tracer.start_span(name, attributes=attributes).end()

    @pytest.fixture(scope="session", autouse=True)
    def span_around_the_session():
        with TracerProvider().get_tracer("ci").start_as_current_span("session"):
            yield

    def test_logs(paef_case):
        with tracer.start_as_current_span("chat"):
            logs.get_logger("app").emit(event_name="gen_ai.user.message", body={"content": "hello"})
            logs.get_logger("app").emit(body="the application's own line")
            late.append(tracer.start_span("late"))

    @pytest.mark.parametrize("number", [1])
    def test_own_provider(paef_case, number):
        exporter, provider = InMemorySpanExporter(), TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        provider.get_tracer("app").start_span("own").end()
        assert [dict(span.attributes) for span in exporter.get_finished_spans()] == [{}]
        while late:
            late.pop().end()

    def test_renamed(paef_case):
        paef_case.id, paef_case.reference = "refund", "It is refunded."
        thread = threading.Thread(target=work, args=["thread"])
        thread.start()
        thread.join()
        work("hinted", **{"paef.hint.case": "mine"})

    def test_failing(paef_case):
        asyncio.run(asyncio.to_thread(work, "before the failure"))
        raise RuntimeError

    def test_silent(paef_case):
        pass

    def test_not_a_case():
        work("unrelated")
"""


def run_pytest(folder, *arguments):
    (folder / "test_suite.py").write_text(dedent(SUITE))
    command = [sys.executable, "-m", "pytest", "-q", "-W", "error", "--tb=line", *arguments]
    environment = os.environ | {"PYTEST_ADDOPTS": ""}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


def cases_by_span(path):
    found = defaultdict(list)
    for line in path.read_text().splitlines():
        for resource in json.loads(line).get("resourceSpans", ()):
            for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
                hints = {each["key"]: each["value"]["stringValue"] for each in span["attributes"]}
                found[span["name"]].append((hints["paef.hint.case"], span["traceId"]))
    return found


@pytest.mark.parametrize(("options", "trials"), [((), 1), (("--paef-trials=2", "-n", "2"), 2)])
def test_each_test_is_recorded_as_a_case(tmp_path, options, trials):
    path = tmp_path / "runs.jsonl"
    path.write_text("left by an earlier run\n")
    done = run_pytest(tmp_path, "--paef-record=runs.jsonl", *options)
    assert f"{trials} failed, {4 * trials + 1} passed" in done.stdout
    assert f"tests that ended no span: {trials}, first test_suite.py::test_silent" in done.stdout

    spans = cases_by_span(path)
    late = spans.pop("late", [])
    assert {name: [case for case, _ in found] for name, found in spans.items()} == {
        "chat": ["test_suite.py::test_logs"] * trials,
        "own": ["test_suite.py::test_own_provider[1]"] * trials,
        "thread": ["refund"] * trials,
        "hinted": ["mine"] * trials,
        "before the failure": ["test_suite.py::test_failing"] * trials,
        "failed test": ["test_suite.py::test_failing"] * trials,
    }
    assert len({trace_id for found in spans.values() for _, trace_id in found}) == 6 * trials
    if trials == 1:  # workers may not run the two tests in one process
        assert late == spans["chat"]
    text = path.read_text()
    assert "hello" in text
    assert "It is refunded." in text
    assert "own line" not in text


def test_without_the_option_nothing_heavy_is_imported(tmp_path):
    (tmp_path / "test_light.py").write_text(
        "import sys\n"
        "def test_light(paef_case):\n"
        "    assert not {'opentelemetry', 'numpy', 'pydantic'} & set(sys.modules)\n"
    )
    assert "1 passed" in run_pytest(tmp_path, "-p", "no:hypothesispytest", "test_light.py").stdout


def test_a_test_file_taken_for_the_output_is_not_overwritten(tmp_path):
    done = run_pytest(tmp_path, "--paef-record", "test_suite.py")
    assert (done.returncode, "must end in .jsonl" in done.stderr) == (pytest.ExitCode.USAGE_ERROR, True)
    assert (tmp_path / "test_suite.py").read_text() == dedent(SUITE)


def test_only_an_earlier_recording_is_replaced(tmp_path):
    path = tmp_path / "runs.jsonl"
    run_pytest(tmp_path, "--paef-record=runs.jsonl", "-k", "logs")
    run_pytest(tmp_path, "--paef-record=runs.jsonl", "-k", "renamed")
    assert set(cases_by_span(path)) == {"thread", "hinted"}
    path.write_text(other := path.read_text().replace("paef.hint.case", "case"))
    assert "not a recording of tests" in run_pytest(tmp_path, "--paef-record=runs.jsonl").stderr
    assert path.read_text() == other


def test_ctrl_c_leaves_the_earlier_recording(tmp_path):
    (tmp_path / "runs.jsonl").write_text("earlier\n")
    (tmp_path / "test_then_stop.py").write_text("def test_stop():\n    raise KeyboardInterrupt\n")
    done = run_pytest(tmp_path, "--paef-record=runs.jsonl")
    assert "runs.jsonl is unchanged" in done.stdout
    assert (tmp_path / "runs.jsonl").read_text() == "earlier\n"
    assert not list(tmp_path.glob(".paef-*"))


LATE_SET_UP = """
    from opentelemetry import logs, trace
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    tracer = trace.get_tracer("app")

    def test_sets_up_its_telemetry(paef_case):
        tracer.start_span("before").end()
        exporter, tracers, loggers = InMemorySpanExporter(), TracerProvider(), LoggerProvider()
        tracers.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(tracers)
        logs.set_logger_provider(loggers)
        tracer.start_span("after").end()
        assert [span.name for span in exporter.get_finished_spans()] == ["after"]
        assert logs.get_logger_provider() is loggers
"""


def test_an_application_can_set_its_global_providers_while_it_is_recorded(tmp_path):
    (tmp_path / "test_late.py").write_text(dedent(LATE_SET_UP))
    assert "1 passed" in run_pytest(tmp_path, "--paef-record=runs.jsonl", "test_late.py").stdout
    assert set(cases_by_span(tmp_path / "runs.jsonl")) == {"before", "after"}
