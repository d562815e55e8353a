"""The judge's queue in a running sidecar."""

import json
import socket
import threading
import time
from collections import defaultdict

import pytest

from otel_paef.judge.settings import JudgeSettings
from tests.judge.test_conversations import blames_the_booking, booking
from tests.sidecar.traffic import agent_run, request, stored_items
from tests.support.chats import Chat
from tests.support.judge import HANG, Raw, faults_last_step, opinion, scripted_judge
from tests.support.sidecar import Serve, embedded
from tests.support.sink import attributes_of, eventually


def judging(folder, sink, judge, **settings):
    sections = {"judge": JudgeSettings(url=judge.url, model="scripted", **settings)}
    return embedded(folder, sink.http_url, sections=sections, settle=0)


def serving(folder, sink, judge, **settings):
    env = {f"PAEF_JUDGE_{name.upper()}": str(value) for name, value in settings.items()}
    return Serve(folder, "--export", sink.http_url, "--settle", 0.1, *judge.flags, env=env)


def orders(*traces, **options):
    return request(*(span for trace in traces for span in agent_run(trace, order=f"A-{trace:04}", **options)))


def root_causes(sink):
    """The trace and span numbers of each root cause, and whether a verdict span brought it."""
    found = (span for span in sink.spans if attributes_of(span).get("paef.step.verdict") == "root_cause")
    return {
        (int.from_bytes(span.trace_id), int.from_bytes(span.parent_span_id if late else span.span_id), late)
        for span in found
        for late in [span.name == "paef.verdict"]
    }


def stored(sidecar, trace):
    response = sidecar.request("GET", f"/api/v1/traces/{trace:032x}")
    return json.loads(response.data)["runs"][0] if response.status == 200 else defaultdict(str)


def judged(sidecar):
    return sidecar.metrics()("paef_judge_runs_total", outcome="judged")


def test_an_answer_after_the_deadline_is_paid_once_and_follows_as_a_verdict_span(tmp_path, sink, caplog):
    spans_have_left = threading.Event()

    def slow(asked):
        spans_have_left.wait(60)
        time.sleep(0.3)
        return faults_last_step(asked)

    with scripted_judge(slow) as judge, judging(tmp_path, sink, judge, deadline=0.2) as sidecar:
        sidecar.send(orders(1))
        assert attributes_of(sink.wait_for_spans(4)[-1])["paef.trace.verdict"] == "ok"
        spans_have_left.set()
        assert eventually(lambda: root_causes(sink)) == {(1, 4, True)}
        eventually(lambda: stored(sidecar, 1)["verdict"] == "failed")
        assert (len(judge.asked), sidecar.metrics()("paef_judge_requests_total")) == (1, 1)
    assert not stored_items(tmp_path)
    assert "longer than judge.deadline" in caplog.text


def test_kills_while_the_judge_is_out_lose_no_verdict_and_no_request_goes_uncounted(tmp_path, sink):
    with scripted_judge(lambda asked: HANG) as judge:
        for kills in range(3):
            with serving(tmp_path, sink, judge) as sidecar:
                if not kills:
                    sidecar.send(orders(1))
                eventually(lambda kills=kills: len(judge.asked) > kills)
                sidecar.process.kill()
        judge.script = faults_last_step
        with serving(tmp_path, sink, judge) as sidecar:
            assert {found[:2] for found in eventually(lambda: root_causes(sink))} == {(1, 4)}
            assert (stored(sidecar, 1)["basis"], judged(sidecar)) == ("judge", 1)
    assert all("paef.step.type" in attributes_of(span) for span in sink.spans[:3])
    minutes = json.loads((tmp_path / "judge-budget.json").read_text())["minutes"]
    assert sum(tokens for _, tokens in minutes) > 3 * 4096 + 1050


def test_restarts_do_not_renew_the_budget(tmp_path, sink):
    with scripted_judge(lambda asked: opinion(0.1)) as judge:
        for start in range(4):
            with judging(tmp_path, sink, judge, tokens_per_hour=8000, deadline=1) as sidecar:
                sidecar.send(orders(*range(3 * start + 1, 3 * start + 4)))
                sink.wait_for_spans(12 * (start + 1))
                eventually(lambda: judge.asked)
    assert len(judge.asked) <= 3


def test_a_run_that_the_rules_left_unknown_goes_first(tmp_path, sink):
    all_are_waiting = threading.Event()

    def script(asked):
        all_are_waiting.wait(60)
        return opinion(0.1)

    with scripted_judge(script) as judge, judging(tmp_path, sink, judge, concurrency=1) as sidecar:
        sidecar.send(orders(1))
        eventually(lambda: judge.asked)
        sidecar.send(orders(2, 3) + unclear_run(4))
        eventually(lambda: sidecar.metrics()("paef_judge_queued") == 4)
        all_are_waiting.set()
        eventually(lambda: judged(sidecar) == 4)
        assert eventually(lambda: stored(sidecar, 4)["verdict"]) == "unknown"
    assert ["A-0004" in asked.raw_briefing for asked in judge.asked] == [False, True, False, False]


def unclear_run(trace):
    """A lookup fails, and it is unclear whether that affected the reply."""
    chat = Chat(session="", first_trace=trace)
    chat.turn("Where is A-0004?", ("get_order", {"id": "A-0004"}, {"error": "no database"}), reply="Thanks.")
    return chat.request(1)


def test_runs_outlast_a_rate_limit_and_an_outage(tmp_path, sink):
    errors = [Raw(503)] * 3 + [Raw(429, headers={"retry-after": "0.3"})] * 3
    with (
        scripted_judge(lambda asked: errors.pop() if errors else faults_last_step(asked)) as judge,
        judging(tmp_path, sink, judge, retries=0) as sidecar,
    ):
        sidecar.send(orders(*range(1, 7)))
        eventually(lambda: len(root_causes(sink)) == 6)
        assert sidecar.metrics()("paef_judge_requests_total") == len(judge.asked) == 12


def test_a_run_that_waits_too_long_is_counted_and_erased(tmp_path, sink, caplog):
    with (
        scripted_judge(lambda asked: Raw(503)) as judge,
        judging(tmp_path, sink, judge, max_wait=1) as sidecar,
    ):
        sidecar.send(orders(1))
        sink.wait_for_spans(4)
        assert sidecar.metrics()("paef_judge_runs_total", outcome="deadline") == 1
    assert not stored_items(tmp_path)
    assert "judge.max_wait" in caplog.text


def test_a_conversation_is_judged_once_across_a_restart_and_again_when_it_goes_on(tmp_path, sink):
    chat = booking()
    with scripted_judge(blames_the_booking) as judge:
        with judging(tmp_path, sink, judge, conversation_idle=600) as sidecar:
            sidecar.send(chat.request(1, 2, 3))
            sink.wait_for_spans(8)
        assert not judge.asked
        with judging(tmp_path, sink, judge, conversation_idle=0.5) as sidecar:
            assert eventually(lambda: root_causes(sink)) == {(2, 2, True)}
            eventually(lambda: all(stored(sidecar, turn)["basis"] == "judge" for turn in (1, 2, 3)))
            assert [stored(sidecar, turn)["verdict"] for turn in (1, 2, 3)] == ["ok", "failed", "ok"]
        judge.script = lambda asked: opinion(0.1)
        with judging(tmp_path, sink, judge, conversation_idle=0.5) as sidecar:
            sidecar.send(chat.turn("Tuesday is fine after all.").request(4))
            eventually(lambda: stored(sidecar, 2)["verdict"] == "ok")
            assert judged(sidecar) == 1
    assert [asked.entries[-1]["step"] for asked in judge.asked] == [5, 6]


def test_a_replica_that_starts_while_the_history_is_down_judges(tmp_path, sink):
    pytest.importorskip("psycopg")
    with socket.socket() as deaf, scripted_judge(faults_last_step) as judge:
        deaf.bind(("127.0.0.1", 0))
        url = f"postgresql://paef@127.0.0.1:{deaf.getsockname()[1]}/history"
        env = {"PAEF_HISTORY_URL": url, "PAEF_HASH_KEY": "k" * 32}
        with Serve(tmp_path, "--export", sink.http_url, "--settle", 0.1, *judge.flags, env=env) as sidecar:
            sidecar.send(orders(1))
            assert eventually(lambda: root_causes(sink)) == {(1, 4, False)}


def test_replicas_share_one_budget(tmp_path, sink, postgres_url):
    env = {"PAEF_HISTORY_URL": postgres_url, "PAEF_HASH_KEY": "k" * 32, "PAEF_JUDGE_TOKENS_PER_HOUR": "6000"}
    with scripted_judge(lambda asked: opinion(0.1)) as judge:
        flags = "--export", sink.http_url, "--settle", 0.1, *judge.flags
        env["PAEF_JUDGE_DEADLINE"] = "2"
        with (
            Serve(tmp_path / "a", *flags, env=env) as first,
            Serve(tmp_path / "b", *flags, env=env) as second,
        ):
            first.send(orders(1))
            sink.wait_for_spans(4)
            eventually(lambda: judged(first))
            second.send(orders(2))
            sink.wait_for_spans(8)
            assert (len(judge.asked), second.metrics()("paef_judge_queued")) == (1, 1)
