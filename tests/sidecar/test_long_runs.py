"""A run whose spans must leave before it ends is still evaluated whole: over sockets, and across kills."""

import sqlite3
import time
from contextlib import closing

import pytest

from benchmarks.long_runs import as_they_ended, marks_of, when_cut
from otel_paef.annotation.verdict_spans import VERDICT_SPAN
from otel_paef.config.loading import Settings
from otel_paef.judge.settings import JudgeSettings
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.otlp.records import PARENT_IS_REMOTE
from otel_paef.otlp.trace_store import TraceStore
from otel_paef.otlp.wire import Signal, join_groups, join_spans, split_spans
from otel_paef.testing import Agent
from tests.sidecar.traffic import SECOND, START, agent_run, annotations, ids, request, span, stored_items
from tests.support.judge import faults_last_step, scripted_judge
from tests.support.recordings import CAPTURES
from tests.support.sidecar import Serve, embedded
from tests.support.sink import attributes_of, eventually

FIRST = (1).to_bytes(16)
CUTS = {
    "age": {"max_age": 0.05, "max_hold": 600},
    "size": {"max_part_spans": 2},
    "quiet": {"max_quiet": 0.1},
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


def marks(spans, trace_id=FIRST):
    return marks_of(split_spans(request(*(s for s in spans if s.trace_id == trace_id))).spans)


def verdict_spans(spans):
    return {int.from_bytes(s.parent_span_id): s for s in spans if s.name == VERDICT_SPAN}


def verdicts(sidecar):
    return [(run.verdict, run.unfinished, run.revision) for run in sidecar.evaluations]


@pytest.mark.parametrize("rule", CUTS)
def test_recorded_runs_are_marked_as_when_whole_though_cut_and_the_sidecar_is_killed(
    tmp_path, sink, recorded, rule
):
    env = {f"PAEF_SERVE_{name.upper()}": str(value) for name, value in CUTS[rule].items()}
    env |= {"PAEF_SERVE_SETTLE": "0.1", "PAEF_MEASURES_PROFILE_CALLS": "100000"}
    first = [span for trace in recorded for span in trace.spans[:-2]]
    logs = [(origin, [log.data]) for t in recorded for origin, log in zip(t.log_origins, t.logs, strict=True)]
    whole = {trace.trace_id: marks_of(when_cut(trace, ())) for trace in recorded}
    with Serve(tmp_path, "--export", sink.http_url, env=env) as sidecar:
        sidecar.send(join_groups(logs), Signal.LOGS)
        sidecar.send(join_spans(first))
        eventually(lambda: len(sink.spans) > len(first) / 2)
        eventually(lambda: not sidecar.metrics()("paef_spans_held", stage="queued"))
    with Serve(tmp_path, "--export", sink.http_url, env=env) as sidecar:
        sidecar.send(join_spans([span for trace in recorded for span in trace.spans[-2:]]))
        eventually(lambda: {trace_id: marks(sink.spans, trace_id) for trace_id in whole} == whole)
        assert sidecar.metrics()("paef_verdict_spans_total") > 0
    originals = [span for span in sink.spans if span.name != VERDICT_SPAN]
    assert len(set(ids(originals))) == sum(len(trace.spans) for trace in recorded)


def test_early_spans_say_what_is_certain_and_a_verdict_span_brings_the_rest(tmp_path, sink):
    run = agent_run(1, fails=True)
    with embedded(tmp_path / "data", sink.http_url, **CUTS["age"], settle=0) as sidecar:
        sidecar.send(request(*run[:2]))
        early = annotations(sink.wait_for_spans(2), 1)[3]
        sidecar.send(request(*run, *agent_run(2, fails=True)))
        sidecar.flush()
        assert sidecar.metrics()("paef_spans_dropped_total", reason="duplicate") == 2
    assert (early["paef.step.type"], early["paef.tool.state"]) == ("EXEC", "failed")
    assert "paef.step.verdict" not in early
    ((parent, late),) = verdict_spans(sink.spans).items()
    assert (parent, attributes_of(late)) == (3, annotations(sink.spans, 2)[3])
    assert late.start_time_unix_nano == late.end_time_unix_nano
    assert verdicts(sidecar) == [("failed", False, 0)] * 2
    assert stored_items(tmp_path / "data") == 0

    (tmp_path / "exported.pb").write_bytes(request(*sink.spans))
    with FileEvaluator([tmp_path / "exported.pb"], Settings()) as traces:
        assert [len(trace.result.evaluation.steps) for trace in traces] == [3, 3]


def test_a_silent_run_is_unfinished_and_is_corrected_when_it_goes_on(tmp_path, sink):
    run = agent_run(1)
    with embedded(tmp_path, sink.http_url, max_quiet=0.2, settle=0) as sidecar:
        sidecar.send(request(*run[:2]))
        assert annotations(sink.wait_for_spans(2), 1)[2]["paef.trace.complete"] is False
        sidecar.send(request(*run[2:]))
        sidecar.flush()
    assert verdicts(sidecar) == [("unknown", True, 0), ("ok", False, 1)]
    assert sidecar.evaluations[1].replaces(sidecar.evaluations[0])
    assert len(sink.spans) == 4


def test_a_run_without_an_answer_is_evaluated_again_only_if_it_goes_on(tmp_path, sink):
    ended, going_on = agent_run(1), agent_run(2)
    ended[0].name = "fault:repeat"
    ended.pop(2)
    answer = going_on.pop(2)
    worker = "tests.sidecar.faulty_worker"
    with embedded(tmp_path, sink.http_url, worker_module=worker, max_quiet=3, settle=0.05) as sidecar:
        sidecar.send(request(*ended, *going_on))
        sink.wait_for_spans(6)
        assert sidecar.metrics()("paef_spool_kept_bytes")
        sidecar.send(request(answer))
        eventually(lambda: not sidecar.metrics()("paef_spool_kept_bytes"))
        assert not sidecar.metrics()("paef_evaluation_errors_total")
    runs = sorted((int(run.trace_id, 16), run.revision, len(run.steps)) for run in sidecar.evaluations)
    assert runs == [(1, 0, 2), (2, 0, 2), (2, 1, 3)]
    assert stored_items(tmp_path) == 0


def test_a_run_that_left_for_its_age_becomes_unfinished_after_a_restart_and_is_erased_at_the_limit(
    tmp_path, sink
):
    with embedded(tmp_path, sink.http_url, **CUTS["age"]) as sidecar:
        sidecar.send(request(*agent_run(1, fails=True)[:3]))
        sink.wait_for_spans(3)
    assert (sidecar.evaluations, stored_items(tmp_path)) == ([], 1)
    with closing(sqlite3.connect(tmp_path / "spool.db")) as db, db:
        db.execute("UPDATE kept_runs SET last = last - 300, due_at = due_at - 300")
    with embedded(tmp_path, sink.http_url, max_hold=4, settle=0) as sidecar:
        eventually(lambda: sidecar.evaluations)
        eventually(lambda: not sidecar.metrics()("paef_spool_kept_bytes"))
    assert [run.unfinished for run in sidecar.evaluations] == [True]
    assert marks(sink.spans).verdict == sidecar.evaluations[0].verdict


@pytest.mark.parametrize("limit", ["max_quiet", "max_age"])
def test_a_restart_does_not_start_the_wait_again(tmp_path, sink, limit):
    with embedded(tmp_path, sink.http_url, **{limit: 3600}) as sidecar:
        sidecar.send(request(*agent_run(1)[:2]))
    with closing(sqlite3.connect(tmp_path / "spool.db")) as db, db:
        db.execute("UPDATE chunks SET at = ?", (time.time() - 3600,))
    with embedded(tmp_path, sink.http_url, **{"max_quiet": 9999, "max_age": 9999, limit: 3600}):
        assert len(sink.wait_for_spans(2)) == 2


@pytest.mark.parametrize("limit", [{"max_hold": 0}, {"max_hold_bytes": 10}], ids=["too long", "too large"])
def test_past_the_limits_a_run_is_unknown_and_no_model_call_is_blamed(tmp_path, sink, limit):
    run = agent_run(1, fails=True)
    with embedded(tmp_path, sink.http_url, **CUTS["age"] | limit, settle=0) as sidecar:
        sidecar.send(request(*run[:2]))
        sink.wait_for_spans(2)
        sidecar.send(request(*run[2:]))
        sidecar.flush()
    assert marks(sink.spans) == ("unknown", frozenset())
    assert verdicts(sidecar) == [("unknown", False, 0), ("unknown", False, 1)]
    assert stored_items(tmp_path) == 0


def test_kept_runs_fill_a_quarter_of_the_spool_and_the_oldest_give_way(tmp_path, sink):
    with embedded(tmp_path, sink.http_url, **CUTS["age"], max_spool_bytes=1 << 20, settle=0) as sidecar:
        for first in range(1, 100, 10):
            sidecar.send(request(*(s for trace in range(first, first + 10) for s in agent_run(trace)[:2])))
            eventually(lambda: not sidecar.metrics()("paef_spans_held"))
        eventually(lambda: sidecar.metrics()("paef_spool_kept_bytes") <= 1 << 18)
        sidecar.send(request(*agent_run(1)[2:], *agent_run(100)[2:]))
        eventually(lambda: marks(sink.spans, (100).to_bytes(16)).verdict == "ok")
    assert marks(sink.spans).verdict == "unknown"


def test_a_run_in_a_task_that_outlasts_its_request_is_evaluated_when_it_falls_quiet(tmp_path, sink):
    *steps, _ = agent_run(1, fails=True)
    with embedded(tmp_path, sink.http_url, settle=0, max_quiet=2) as sidecar:
        for count, sent in (1, [span(1, name="POST /tasks")]), (3, steps[:2]), (4, steps[2:]):
            sidecar.send(request(*sent))
            sink.wait_for_spans(count)
        eventually(lambda: marks(sink.spans).verdict == "failed")
    assert verdict_spans(sink.spans).keys() == {1, 3, 4}
    assert (sidecar.evaluations[-1].complete, sidecar.evaluations[-1].unfinished) == (True, False)


def test_a_late_step_gets_no_verdict_of_its_own_and_a_second_run_does(tmp_path, sink):
    def moved(spans, by, parent):
        for each in spans:
            each.span_id = (int.from_bytes(each.span_id) + by).to_bytes(8)
            each.parent_span_id = (by + 1).to_bytes(8)
        spans[-1].parent_span_id, spans[-1].flags = parent.to_bytes(8), PARENT_IS_REMOTE
        spans[-1].end_time_unix_nano = START + 9 * SECOND
        return spans

    with embedded(tmp_path, sink.http_url) as sidecar:
        for spans in (
            agent_run(1),
            moved(agent_run(1), 10, parent=3),
            moved(agent_run(1, True), 20, parent=99),
        ):
            sidecar.send(request(*spans))
            sidecar.flush()
    found = annotations(sink.spans, 1)
    assert [found[top].get("paef.trace.verdict") for top in (1, 11, 21)] == ["ok", None, "failed"]
    assert found[13]["paef.step.type"] == "EXEC"
    assert verdicts(sidecar) == [("ok", False, 0), ("failed", False, 0)]


def test_a_drain_gives_a_kept_run_its_verdict(tmp_path, sink):
    with embedded(tmp_path, sink.http_url, **CUTS["age"], drain_on_stop=True, stop_timeout=60) as sidecar:
        sidecar.send(request(*agent_run(1, fails=True)[:2]))
        sink.wait_for_spans(2)
    assert [attributes_of(s)["paef.trace.verdict"] for s in verdict_spans(sink.spans).values()] == ["unknown"]


def test_the_judge_reads_a_long_run_once_and_whole(tmp_path, sink):
    agent = Agent()
    for room in ("blue", "green", "amber"):
        agent.call("get_room", {"name": room}, {"seats": 8})
    answer = agent.say("Each seats 8.")
    with scripted_judge(faults_last_step) as judge:
        sections = {"judge": JudgeSettings(url=judge.url, model="scripted", deadline=60)}
        with embedded(tmp_path, sink.http_url, sections=sections, **CUTS["age"], settle=0) as sidecar:
            sidecar.send(join_spans([span.record() for span in agent.spans[1:-1]]))
            sink.wait_for_spans(6)
            sidecar.send(join_spans([answer.record(), agent.root.record()]))
            found = eventually(lambda: marks(sink.spans, answer.record().trace_id).root_causes)
    assert (len(judge.asked), [step for step, _ in found]) == (1, [answer.id])
    assert {len(run.steps) for run in sidecar.evaluations} == {7}
