import re
from itertools import count

from otel_paef.judge.settings import JudgeSettings
from otel_paef.otlp.wire import Signal
from tests.sidecar.traffic import agent_run, request, span
from tests.support.judge import HANG, faults_last_step, scripted_judge
from tests.support.sidecar import embedded
from tests.support.sink import attributes_of, eventually


def judging(tmp_path, sink, judge, **settings):
    sections = {"judge": JudgeSettings(url=judge.url, model="scripted", **settings)}
    return embedded(tmp_path, sink.http_url, sections=sections, settle=0, stop_timeout=60)


def test_a_judges_finding_reaches_the_spans_the_events_and_the_metrics(tmp_path, sink):
    with (
        scripted_judge(faults_last_step) as judge,
        judging(tmp_path, sink, judge, events=True, deadline=60) as sidecar,
    ):
        sidecar.send(request(*agent_run(1)))
        sidecar.flush()
        assert sidecar.metrics()("paef_judge_runs_total", outcome="judged") == 1
        sidecar.flush()  # A second save must not count the tokens again.
        assert sidecar.request("GET", "/api/v1/totals").json()["spent"]["judge"]["tokens"] == 1050
    answer, root = map(attributes_of, sink.spans[2:])
    assert (answer["paef.step.verdict"], root["paef.trace.basis"]) == ("root_cause", "judge")
    assert b"gen_ai.evaluation.result" in sink.requests(Signal.LOGS)[0].body


def test_a_muted_verdict_of_the_judge_fails_no_event(tmp_path, sink):
    with (
        scripted_judge(faults_last_step) as judge,
        judging(tmp_path, sink, judge, events=True, deadline=60) as sidecar,
    ):

        def labels(trace):
            sidecar.send(request(*agent_run(trace)))
            sidecar.flush()
            return set(re.findall(rb"\x04(fail|pass)", sink.requests(Signal.LOGS)[-1].body))

        assert labels(1) == {b"fail"}
        group = attributes_of(sink.spans[2])["paef.failure.group"]
        assert sidecar.request("PUT", f"/api/v1/groups/{group}/mute").status == 200
        traces = count(2)
        eventually(lambda: labels(next(traces)) == {b"pass"})


def test_a_silent_judge_holds_spans_only_until_the_deadline(tmp_path, sink):
    with scripted_judge(lambda _: HANG) as judge, judging(tmp_path, sink, judge, deadline=0.3) as sidecar:
        sidecar.send(request(*agent_run(1, fails=True)))
        root = attributes_of(sink.wait_for_spans(4)[-1])
        assert sidecar.metrics()("paef_judge_queued") == 1
    assert (root["paef.trace.verdict"], root["paef.trace.basis"]) == ("failed", "content")


def test_runs_that_wait_for_the_judge_block_neither_other_traces_nor_a_stop(tmp_path, sink):
    with scripted_judge(lambda _: HANG) as judge, judging(tmp_path, sink, judge, deadline=600) as sidecar:
        sidecar.send(request(*(step for trace in range(1, 6) for step in agent_run(trace))))
        eventually(lambda: judge.asked)
        sidecar.send(request(span(9)))
        assert sink.wait_for_spans(1) == [span(9)]
    assert len(sink.spans) == 21


def test_other_spans_that_are_released_with_a_run_do_not_wait_for_its_judge(tmp_path, sink):
    with scripted_judge(lambda _: HANG) as judge, judging(tmp_path, sink, judge, deadline=600) as sidecar:
        sidecar.send(request(span(8), *agent_run(1), span(9)))
        assert sink.wait_for_spans(2) == [span(8), span(9)]
    assert len(sink.spans) == 6


def test_a_run_that_is_not_selected_is_counted_and_sent_on(tmp_path, sink):
    with scripted_judge() as judge, judging(tmp_path, sink, judge, runs="suspects") as sidecar:
        sidecar.send(request(*agent_run(1), *agent_run(2, fails=True)))
        sidecar.flush()
        metrics = sidecar.metrics()
    assert [metrics("paef_judge_runs_total", outcome=name) for name in ("not_selected", "judged")] == [1, 1]
    assert (len(sink.spans), len(judge.asked)) == (8, 1)
