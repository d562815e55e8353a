"""Traces with no agent share their storage and skip the workers, and small traces pass large ones."""

import asyncio
from contextlib import closing

import psutil

from otel_paef.otlp.wire import join_spans, split_spans
from otel_paef.sidecar.schedule.open_traces import LARGE_SPANS
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.chunks import MAX_BUNDLE_TRACES, bundled_summaries, by_trace, chunks_and_bundles
from otel_paef.sidecar.spool.loaded import PlainTraces, pass_on
from otel_paef.sidecar.spool.packing import pack, unpack_spans
from otel_paef.sidecar.workers.jobs import Job, Lessons, Setup
from otel_paef.sidecar.workers.pool import Pool
from otel_paef.verdicts.settings import EvaluationSettings
from tests.sidecar.traffic import agent_run, annotations, ids, request, span, stored_items
from tests.support.sidecar import embedded
from tests.support.sink import eventually

FAULTY = "tests.sidecar.faulty_worker"


def cut(*spans, may_bundle=lambda _: True):
    records = split_spans(request(*spans)).spans
    return chunks_and_bundles(records, by_trace(records), 1 << 20, 99, may_bundle)


def test_only_short_plain_traces_are_bundled():
    plain = [span(trace) for trace in range(1, MAX_BUNDLE_TRACES + 4)]
    chunks, bundles = cut(*agent_run(1000), *plain, may_bundle=lambda trace_id: trace_id != (1).to_bytes(16))
    assert [int.from_bytes(chunk.summary.trace_id) for chunk in chunks] == [1000, 1]
    assert [len(bundle.summaries) for bundle in bundles] == [MAX_BUNDLE_TRACES, 2]
    summaries = [chunk.summary for chunk in chunks] + [
        each for bundle in bundles for each in bundle.summaries
    ]
    assert sum(summary.spans for summary in summaries) == len(plain) + 4


def test_a_bundles_bytes_give_back_its_summaries():
    _, (bundle,) = cut(span(3, 2, 1), span(1, attributes={"session.id": "a"}), span(3, 4, 2), span(2))
    assert bundled_summaries(bundle.packed) == bundle.summaries
    assert [(o.spans, bool(o.turn), o.parent_ids) for o in bundle.summaries] == [
        (1, True, b""),
        (1, False, b""),
        (2, False, (1).to_bytes(8)),
    ]


def test_plain_traces_meet_no_worker_and_their_copies_are_dropped(tmp_path, sink):
    spans = [span(trace, name="fault:raise") for trace in (1, 2, 3)]
    with embedded(tmp_path, sink.http_url, worker_module=FAULTY) as sidecar:
        for copies in (2, 1):
            for _ in range(copies):
                sidecar.send(request(*spans))
            sidecar.flush()
        metrics = sidecar.metrics()
    assert sorted(sink.spans, key=lambda span: span.trace_id) == spans
    assert metrics("paef_evaluation_errors_total") == 0
    assert metrics("paef_spans_dropped_total", reason="duplicate") == 6
    assert stored_items(tmp_path) == 0


def test_a_bundle_outlasts_a_restart_and_is_erased_with_its_last_trace(tmp_path, sink):
    with embedded(tmp_path, sink.http_url, settle=0) as sidecar:
        sidecar.send(request(span(1), span(2, 2, parent=1), span(3)))
        eventually(lambda: len(sink.spans) == 2)
    assert stored_items(tmp_path) == 1
    with embedded(tmp_path, sink.http_url) as sidecar:
        sidecar.flush()
    assert ids(sink.spans) == [(1, 1), (2, 2), (3, 1)]
    assert stored_items(tmp_path) == 0


def test_an_agents_plain_spans_belong_to_its_run_whichever_arrives_first(tmp_path, sink):
    def halves(trace):
        *steps, agent = agent_run(trace)
        agent.parent_span_id = (9).to_bytes(8)
        return [*steps, agent], [span(trace, 9, name="GET /chat"), span(trace, 8, 3, name="SELECT")]

    (agent_1, plain_1), (agent_2, plain_2), (agent_3, plain_3) = map(halves, (1, 2, 3))
    with embedded(tmp_path, sink.http_url) as sidecar:
        sidecar.send(request(*agent_1, *plain_1, *agent_2, *plain_3, span(4)))
        sidecar.send(request(*plain_2, *agent_3, span(5)))
        sidecar.flush()
    together = annotations(sink.spans, 1)
    assert together[9]["paef.trace.verdict"] == "ok"
    assert annotations(sink.spans, 2) == annotations(sink.spans, 3) == together
    assert len(sink.spans) == 20


def test_a_plain_root_that_comes_after_its_agents_steps_gets_the_verdict(tmp_path, sink):
    with embedded(tmp_path, sink.http_url) as sidecar:
        for spans in (agent_run(1)[:-1], [span(1), span(2)]):
            sidecar.send(request(*spans))
            sidecar.flush()
    assert "paef.trace.verdict" in annotations(sink.spans, 1)[1]
    assert annotations(sink.spans, 2) == {1: {}}


def test_small_traces_leave_while_large_ones_are_evaluated(tmp_path, sink):
    def large(trace):
        details = [span(trace, 10 + number, 1, name="fault:stall") for number in range(LARGE_SPANS)]
        return request(*agent_run(trace), *details)

    settings = {"settle": 0, "evaluation_timeout": 100, "stop_timeout": 0.1}
    with embedded(tmp_path, sink.http_url, worker_module=FAULTY, **settings) as sidecar:
        for body in (large(1), large(2), request(*agent_run(3), span(4))):
            sidecar.send(body)
        eventually(lambda: len(sink.spans) == 5)
    assert annotations(sink.spans, 3)[1]["paef.trace.verdict"] == "ok"


def test_plain_traces_leave_while_every_worker_is_busy(tmp_path, sink):
    settings = {"settle": 0, "evaluation_timeout": 100, "stop_timeout": 0.1}
    with embedded(tmp_path, sink.http_url, worker_module=FAULTY, **settings) as sidecar:
        for trace in (1, 2, 3):
            sidecar.send(request(*agent_run(trace), span(trace, 9, 1, name="fault:stall"), span(trace + 10)))
            eventually(lambda trace=trace: len(sink.spans) == trace)
    assert ids(sink.spans) == [(11, 1), (12, 1), (13, 1)]


def test_a_worker_starts_for_a_job_and_ends_when_idle():
    def children():
        return len(psutil.Process().children()) - others

    async def scenario():
        with closing(Pool(Setup(EvaluationSettings(), ServeSettings(workers=2), b"key"))) as pool:
            for _ in range(2):
                assert children() == 0
                await pool.call("evaluate", Lessons({}, frozenset(), ()), Job([], {}, 0))
                pool.retire_if_idle()
                assert children() == 1
                pool.retire_if_idle(0)

    others = len(psutil.Process().children())
    asyncio.run(scenario())


def test_plain_spans_leave_in_batches_that_fit_whatever_their_encoding():
    first, second = span(1, name="x" * 900), span(2, name="y" * 900)
    records = split_spans(request(first, second, span(3))).spans
    # Of an id that is given twice, the last counts.
    records[1] = records[1]._replace(data=span(9, 9).SerializeToString() + records[1].data)
    due = {first.trace_id, second.trace_id}
    parts = PlainTraces(dict.fromkeys(sorted(due), (b"", None)), [(pack(join_spans(records)), due)] * 2)
    remainders, batches = pass_on(parts, 1500)
    assert [unpack_spans(batch.packed) for batch in batches] == [records[:1], records[1:2]]
    assert [(len(left.seen), left.duplicates) for left in remainders.values()] == [(12, 1)] * 2
