"""What happens between acknowledgement and export: copies, restarts and faults of evaluation."""

import asyncio
import sys

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from otel_paef.core.run_state import Silence
from otel_paef.otlp.wire import Signal, split_spans
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.chunks import span_chunks
from otel_paef.sidecar.spool.records import DueTrace, Top, Trigger
from otel_paef.sidecar.spool.spool import Spool
from tests.sidecar.traffic import agent_run, annotations, ids, request, span
from tests.support.sidecar import embedded
from tests.support.sink import Answer, Sink, eventually


def test_identical_copies_are_dropped_before_and_after_release_and_across_a_restart(tmp_path, sink):
    run = agent_run(1)
    with embedded(tmp_path, sink.http_url, settle=600) as sidecar:
        for body in (request(*run[:2]), request(*run), request(*agent_run(2))):
            sidecar.send(body)
        sidecar.flush()
        sidecar.send(request(*run))
        sidecar.flush()
    assert annotations(sink.spans, 1) == annotations(sink.spans, 2)
    with embedded(tmp_path, sink.http_url) as sidecar:
        sidecar.send(request(*run))
        run[1].name = "a changed copy"
        sidecar.send(request(run[1]))
        sidecar.flush()
        metrics = sidecar.metrics()
    assert [span.name for span in sink.spans[8:]] == ["a changed copy"]
    assert metrics("paef_spans_dropped_total", reason="duplicate") == 10
    assert metrics("paef_spans_exported_total") == 9


def test_a_late_span_is_evaluated_with_what_went_before_a_restart(tmp_path, sink):
    ask, tool, answer, root = agent_run(1, fails=True)
    with embedded(tmp_path, sink.http_url, settle=0) as sidecar:
        sidecar.send(request(ask, tool, root))
        sink.wait_for_spans(3)
    with embedded(tmp_path, sink.http_url, settle=0.05) as sidecar:
        sidecar.send(request(answer))
        late = eventually(lambda: annotations(sink.spans, 1).get(4))
    assert tool.span_id.hex() in late["paef.step.depends_on"]


def test_half_a_trace_is_marked_incomplete_names_no_root_cause_and_is_counted(tmp_path, sink):
    with embedded(tmp_path, sink.http_url, settle=0.05, max_quiet=0.1) as sidecar:
        sidecar.send(request(*agent_run(1, fails=True)[:2], *agent_run(2)))
        half = annotations(sink.wait_for_spans(6), 1).values()
        sidecar.flush()
        metrics = sidecar.metrics()
    assert [found["paef.trace.complete"] for found in half if "paef.trace.complete" in found] == [False]
    assert "root_cause" not in [found.get("paef.step.verdict") for found in half]
    assert metrics("paef_traces_evaluated_total", complete="false") == 1
    assert metrics("paef_traces_evaluated_total") == 2


def test_lost_context_is_counted_and_hinted_at(tmp_path, sink, caplog):
    with embedded(tmp_path, sink.http_url) as sidecar:
        sidecar.send(request(*agent_run(9)))
        sidecar.flush()
        assert sidecar.metrics()("paef_traces_broken_context_total") == 0
        for trace, step in enumerate(agent_run(1)[:3], start=1):
            step.trace_id, step.parent_span_id = trace.to_bytes(16), b""
            sidecar.send(request(step))
        sidecar.flush()
        assert sidecar.metrics()("paef_traces_broken_context_total") >= 1
    assert caplog.text.count("loses its trace context") == 1


def test_a_trace_of_50_000_spans_leaves_early_beside_a_normal_one(tmp_path, sink):
    with embedded(tmp_path, sink.http_url, settle=600) as sidecar:
        sidecar.send(request(*agent_run(2)[:2]))
        for start in range(2, 50_002, 10_000):
            sidecar.send(request(*(span(1, number, parent=1) for number in range(start, start + 10_000))))
        eventually(lambda: sidecar.metrics()("paef_spans_exported_total") >= 30_000)
        sidecar.send(request(*agent_run(2)[2:]))
        sidecar.flush()
        assert sidecar.metrics()("paef_traces_released_total", rule="size") >= 1
    spans = sink.spans
    assert len(set(ids(spans))) == len(spans) == 50_004
    assert annotations(spans, 2)[1]["paef.trace.complete"] is True


def test_one_backend_down_does_not_hold_up_the_other_and_catches_up_after_a_restart(tmp_path, sink):
    with Sink(lambda _: Answer(401)) as down:
        with embedded(tmp_path, down.http_url, sink.grpc_url, settle=0) as sidecar:
            sidecar.send(request(*agent_run(1)))
            sink.wait_for_spans(4)
            eventually(lambda: sidecar.metrics()("paef_backend_up", backend=down.http_url) == 0)
            assert sidecar.metrics()("paef_spans_held", backend=down.http_url, stage="queued") == 4
        down.script = None
        with embedded(tmp_path, down.http_url, sink.grpc_url) as sidecar:
            sidecar.flush()
        assert down.spans == sink.spans
    assert len(sink.spans) == 4


FAULTS = {"raise": "exception", "die": "crash", "stall": "timeout", "hang": "timeout", "hoard": "exception"}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_trace_that_breaks_evaluation_goes_out_bare_and_its_neighbours_do_not(
    tmp_path, sink, caplog, fault
):
    if fault == "hoard" and sys.platform != "linux":
        pytest.skip("only Linux enforces the memory limit")
    bad = agent_run(2)
    bad[0].name = f"fault:{fault}"
    worker = "tests.sidecar.faulty_worker"
    with embedded(tmp_path, sink.http_url, worker_module=worker, evaluation_timeout=1) as sidecar:
        sidecar.send(request(*agent_run(1), *bad, *agent_run(3)))
        sidecar.flush()
        metrics = sidecar.metrics()
    assert [span for span in sink.spans if span.trace_id == bad[0].trace_id] == bad
    assert annotations(sink.spans, 1)[1]["paef.trace.verdict"] == "ok"
    assert annotations(sink.spans, 3)[1]["paef.trace.verdict"] == "ok"
    assert metrics("paef_evaluation_errors_total", reason=FAULTS[fault]) == 1
    assert metrics("paef_evaluation_errors_total") == 1
    assert bad[0].trace_id.hex() in caplog.text
    assert "A-1007" not in caplog.text


def test_each_slow_trace_of_a_job_has_its_own_time_limit(tmp_path, sink):
    runs = [agent_run(trace) for trace in range(1, 6)]
    runs[1][0].name = runs[3][0].name = "fault:stall"
    worker = "tests.sidecar.faulty_worker"
    with embedded(tmp_path, sink.http_url, worker_module=worker, evaluation_timeout=1) as sidecar:
        sidecar.send(request(*(span for run in runs for span in run)))
        sidecar.flush()
        assert sidecar.metrics()("paef_evaluation_errors_total", reason="timeout") == 2
    assert sorted(int(run.trace_id, 16) for run in sidecar.evaluations) == [1, 3, 5]
    assert len(sink.spans) == 20


def test_deaths_of_the_sidecar_cost_a_trace_its_verdict_only_if_it_was_alone_at_the_last(tmp_path, sink):
    async def begin_evaluations():
        spool = Spool(tmp_path / "spool.db", {sink.http_url: ""}, ServeSettings())
        for trace, deaths, alone in ((1, 5, False), (2, 2, True)):
            (chunk,) = span_chunks(split_spans(request(*agent_run(trace))).spans, 1 << 20, 99)
            ((ref, *_),) = await spool.accept([chunk])
            due = DueTrace(trace.to_bytes(16), [ref], Trigger.SETTLED, Silence.SETTLED, Top.ROOT)
            for _ in range(deaths):
                await spool.load([due])
            if alone:
                await spool.note_last_attempt(due)
        await spool.close()

    asyncio.run(begin_evaluations())
    with embedded(tmp_path, sink.http_url) as sidecar:
        sidecar.flush()
    assert all(annotations(sink.spans, 1).values())
    assert annotations(sink.spans, 2) == {1: {}, 2: {}, 3: {}, 4: {}}


@pytest.mark.parametrize(("drain", "exported"), [(False, 0), (True, 2)])
def test_open_traces_stay_in_the_spool_at_a_stop_unless_it_drains(tmp_path, sink, drain, exported):
    with embedded(tmp_path, sink.http_url, drain_on_stop=drain, stop_timeout=60) as sidecar:
        sidecar.send(request(*agent_run(1)[:2]))
    assert len(sink.spans) == exported


def test_our_own_metrics_can_go_to_the_backend(tmp_path, sink):
    with embedded(tmp_path, sink.grpc_url, export_metrics=True, metrics_interval=0.1):
        received = eventually(lambda: sink.requests(Signal.METRICS))[0]
    (resource,) = ExportMetricsServiceRequest.FromString(received.body).resource_metrics
    assert "paef.spans.accepted" in [metric.name for metric in resource.scope_metrics[0].metrics]
