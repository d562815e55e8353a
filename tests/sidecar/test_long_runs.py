"""A run that leaves in parts keeps its root cause: through real sockets, and across a restart."""

import pytest

from benchmarks.long_runs import as_they_ended, in_parts, marks_of
from otel_paef.judge.settings import JudgeSettings
from otel_paef.otlp.trace_store import TraceStore
from otel_paef.otlp.wire import Signal, join_groups, join_spans
from otel_paef.testing import Agent
from tests.sidecar.traffic import agent_run, ids, request
from tests.support.judge import faults_last_step, scripted_judge
from tests.support.recordings import CAPTURES
from tests.support.sidecar import Serve, embedded
from tests.support.sink import attributes_of, eventually

CUTS = {
    "age": {"max_age": 0.05, "max_hold": 600},
    "size": {"max_part_spans": 2},
}


@pytest.fixture(scope="module")
def recorded():
    """Good and failed runs of two stacks, one of which keeps its content in log records."""
    store = TraceStore()
    for stack in ("langgraph_openinference", "openai_v2_logs"):
        store.read(CAPTURES / f"{stack}.otlp.jsonl.gz")
    traces = list(map(as_they_ended, store))
    store.close()
    return traces


def released(sidecar, rule):
    return sidecar.metrics()("paef_traces_released_total", rule=rule)


def root_causes(spans):
    return {
        span.span_id.hex() for span in spans if attributes_of(span).get("paef.step.verdict") == "root_cause"
    }


@pytest.mark.parametrize("rule", CUTS)
def test_recorded_runs_are_marked_as_when_whole_though_cut_and_the_sidecar_is_killed(
    tmp_path, sink, recorded, rule
):
    env = {f"PAEF_SERVE_{name.upper()}": str(value) for name, value in CUTS[rule].items()}
    env |= {"PAEF_SERVE_SETTLE": "0.1", "PAEF_MEASURES_PROFILE_CALLS": "100000"}
    first = [span for trace in recorded for span in trace.spans[:-2]]
    logs = [(origin, [log.data]) for t in recorded for origin, log in zip(t.log_origins, t.logs, strict=True)]
    with Serve(tmp_path, "--export", sink.http_url, env=env) as sidecar:
        sidecar.send(join_groups(logs), Signal.LOGS)
        sidecar.send(join_spans(first))
        eventually(lambda: sink.spans and released(sidecar, rule) >= len(recorded))
        eventually(lambda: not sidecar.metrics()("paef_spans_held", stage="queued"))
        assert sidecar.metrics()("paef_spans_held", stage="open")
    with Serve(tmp_path, "--export", sink.http_url, env=env) as sidecar:
        sidecar.send(join_spans([span for trace in recorded for span in trace.spans[-2:]]))
        eventually(lambda: not sidecar.metrics()("paef_spans_held"))
        exported = sidecar.metrics()("paef_spans_exported_total")

    assert exported == len(set(ids(sink.spans))) == sum(len(trace.spans) for trace in recorded)
    whole = {trace.trace_id: marks_of(in_parts(trace, (), 0)) for trace in recorded}
    assert (
        root_causes(sink.spans) == {span for marks in whole.values() for span in marks.root_causes} != set()
    )
    verdicts = {
        s.trace_id: attributes_of(s)["paef.trace.verdict"] for s in sink.spans if not s.parent_span_id
    }
    assert verdicts == {trace_id: marks.verdict for trace_id, marks in whole.items()}


def test_a_copy_of_a_held_span_is_dropped_and_each_span_leaves_once(tmp_path, sink):
    run = agent_run(1, fails=True)
    with embedded(tmp_path, sink.http_url, **CUTS["age"]) as sidecar:
        sidecar.send(request(*run[:2]))
        eventually(lambda: released(sidecar, "age"))
        sidecar.send(request(*run))
        sidecar.flush()
        assert sidecar.metrics()("paef_spans_dropped_total", reason="duplicate") == 2
    assert (ids(sink.spans), root_causes(sink.spans)) == (ids(run), {run[1].span_id.hex()})


@pytest.mark.parametrize(
    "settings",
    [{"max_age": 0.02}, {"max_quiet": 0.02, "settle": 0}, {**CUTS["age"], "max_hold_bytes": 10}],
    ids=["too long", "silent", "too large"],
)
def test_undecided_spans_leave_as_unknown_when_they_cannot_wait(tmp_path, sink, settings):
    with embedded(tmp_path, sink.http_url, **settings) as sidecar:
        sidecar.send(request(*agent_run(1, fails=True)[:2]))
        spans = sink.wait_for_spans(2)
    assert [attributes_of(span)["paef.step.verdict"] for span in spans] == ["ok", "unknown"]


def test_decided_spans_leave_at_the_cut_and_a_drain_takes_the_rest(tmp_path, sink):
    agent = Agent()
    sound = agent.call("get_room", {}, {"seats": 8})
    failed = agent.call("book_room", {}, error="503")
    with embedded(tmp_path, sink.http_url, **CUTS["age"], drain_on_stop=True, stop_timeout=60) as sidecar:
        sidecar.send(join_spans([span.record() for span in (*sound, *failed)]))
        assert [span.span_id.hex() for span in sink.wait_for_spans(2)] == [span.id for span in sound]
    assert len(sink.spans) == 4


def test_the_judge_reads_a_long_run_once_and_whole(tmp_path, sink):
    agent = Agent()
    for room in ("blue", "green", "amber"):
        agent.call("get_room", {"name": room}, {"seats": 8})
    answer = agent.say("Each seats 8.")
    with scripted_judge(faults_last_step) as judge:
        sections = {"judge": JudgeSettings(url=judge.url, model="scripted", deadline=60)}
        with embedded(tmp_path, sink.http_url, sections=sections, **CUTS["age"]) as sidecar:
            sidecar.send(join_spans([span.record() for span in agent.spans[1:-1]]))
            eventually(lambda: released(sidecar, "age"))
            sidecar.send(join_spans([answer.record(), agent.root.record()]))
            sidecar.flush()
    assert (len(judge.asked), root_causes(sink.spans)) == (1, {answer.id})
    assert [len(run.steps) for run in sidecar.evaluations] == [7]
