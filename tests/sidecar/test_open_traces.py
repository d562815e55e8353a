"""The release rules, on a simulated clock and with the default settings unless a test says otherwise."""

from itertools import count

from otel_paef.core.run_state import Silence
from otel_paef.otlp.records import PARENT_IS_REMOTE
from otel_paef.otlp.wire import split_spans
from otel_paef.sidecar.schedule.open_traces import LARGE_BYTES, LARGE_SPANS, OpenTraces, SizeClass
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.chunks import span_chunks
from otel_paef.sidecar.spool.records import ChunkRef, Past, Reminder, Top, Trigger
from tests.sidecar.traffic import request, span


class Rules:
    def __init__(self, index_bytes=1 << 30, started=0, **settings):
        self.settings = ServeSettings(**settings)
        self.traces = OpenTraces(self.settings, started, index_bytes)
        self._numbers = count(1)

    def add(self, now, *spans, gone=Top.NONE):
        records = split_spans(request(*spans)).spans
        for summary, _ in span_chunks(records, self.settings.max_part_bytes, self.settings.max_part_spans):
            ref = ChunkRef(next(self._numbers), summary.spans, summary.size)
            self.traces.add([(ref, summary, Past(gone), now)])

    def due(self, now):
        return [release for size_class in SizeClass for release in self.traces.due(now, size_class)]

    def release(self, now):
        released = []
        while due := self.due(now):
            for release in due:
                self.traces.done(release)
            released += due
        return released

    def at(self, now):
        return [(int.from_bytes(r.trace_id), r.trigger, numbers(r), not r.silence) for r in self.release(now)]


def numbers(release):
    return [chunk.id for chunk in release.chunks]


def test_a_trace_with_its_root_leaves_when_it_has_settled():
    rules = Rules()
    rules.add(0, span(1))
    rules.add(5, span(1, 2, parent=1))
    assert rules.at(11.9) == []
    assert rules.at(12) == [(1, Trigger.SETTLED, [1, 2], False)]
    assert len(rules.traces) == 0


def test_four_silent_minutes_before_the_root_do_not_split_a_trace():
    rules = Rules()
    rules.add(0, span(1, 2, parent=1))
    assert rules.at(239) == []
    rules.add(240, span(1))
    assert rules.at(247) == [(1, Trigger.SETTLED, [1, 2], False)]


def test_orphans_are_not_waited_for_for_ever():
    rules = Rules()
    rules.add(0, span(1, 2, parent=9))
    assert rules.at(299) == []
    assert rules.at(300) == [(1, Trigger.QUIET, [1], False)]


def test_a_run_under_a_remote_parent_leaves_after_thirty_seconds():
    rules = Rules()
    rules.add(0, span(1, 3, parent=2))
    rules.add(1, span(1, 2, parent=9, flags=PARENT_IS_REMOTE))
    assert rules.at(30) == []
    (release,) = rules.release(31)
    assert (release.trigger, release.top) == (Trigger.REMOTE, Top.REMOTE)


def test_a_tool_servers_span_does_not_end_a_run_that_is_still_going():
    rules = Rules()
    rules.add(0, span(1, 3, parent=2, flags=PARENT_IS_REMOTE))
    rules.add(1, span(1, 2, parent=1))
    assert rules.at(200) == []
    (release,) = rules.release(301)
    assert (release.trigger, release.top) == (Trigger.QUIET, Top.NONE)


def test_a_conversation_of_hours_leaves_every_ten_minutes_and_each_chunk_once():
    rules = Rules()
    released = []
    for minute in range(180):
        rules.add(minute * 60, span(1, minute + 2, parent=1))
        released += rules.at(minute * 60)
    rules.add(180 * 60, span(1))
    released += rules.at(180 * 60 + 7)
    assert {(rule, more) for _, rule, _, more in released[:-1]} == {(Trigger.AGE, True)}
    assert released[-1][1::2] == (Trigger.SETTLED, False)
    assert max(len(chunks) for _, _, chunks, _ in released) == 11
    assert [chunk for _, _, chunks, _ in released for chunk in chunks] == list(range(1, 182))


def test_age_counts_while_other_traces_keep_coming_due():
    rules = Rules()
    released = []
    for second in range(0, 620, 10):
        rules.add(second, span(1, second + 2, parent=1))
        rules.add(second, span(second + 2))
        released += rules.at(second)
    assert [rule for trace, rule, _, _ in released if trace == 1] == [Trigger.AGE]


def test_late_spans_leave_after_the_settle_time_once_the_root_has_gone():
    rules = Rules()
    rules.add(0, span(1, 2, parent=1), gone=Top.ROOT)
    assert rules.at(7) == [(1, Trigger.SETTLED, [1], False)]


def test_a_span_that_comes_during_evaluation_waits_for_that_job_and_learns_of_its_root():
    rules = Rules()
    rules.add(0, span(1))
    (first,) = rules.due(7)
    rules.add(8, span(1, 2, parent=1))
    rules.traces.flush()
    assert rules.due(9) == []
    rules.traces.done(first)
    (late,) = rules.due(9)
    assert (numbers(late), late.top) == ([2], Top.ROOT)


def test_an_endless_trace_leaves_early_and_its_neighbour_is_not_affected():
    rules = Rules(max_part_spans=100)
    rules.add(0, span(2, 2, parent=1))
    rules.add(0, *(span(1, number, parent=1) for number in range(2, 152)))
    assert rules.at(0) == [(1, Trigger.SIZE, [2, 3], True)]
    rules.add(1, span(1))
    rules.add(2, span(2))
    assert rules.at(9) == [(1, Trigger.SETTLED, [4], False), (2, Trigger.SETTLED, [1, 5], False)]


def test_a_worker_gets_no_more_of_a_trace_than_may_be_kept_and_a_span_above_that_still_leaves():
    rules = Rules(max_part_bytes=1000, max_hold_bytes=2000)
    rules.add(0, span(1, 2, parent=1, name="x" * 600))
    assert rules.at(0) == []
    rules.add(0, span(1, 3, parent=1, name="x" * 5000))
    assert rules.at(0) == [(1, Trigger.SIZE, [1], True), (1, Trigger.SIZE, [2], True)]


def test_a_crowded_index_releases_its_oldest_traces_and_fills_only_if_nothing_is_released():
    rules = Rules(index_bytes=100_000)
    released = []
    for trace in range(1, 501):
        rules.add(trace / 100, span(trace, 2, parent=1))
        released += rules.at(trace / 100)
        assert not rules.traces.full
    assert released[0] == (1, Trigger.PRESSURE, [1], True)
    assert len(rules.traces) < 100
    for trace in range(501, 601):
        rules.add(6, span(trace, 2, parent=1))
    assert rules.traces.full


def test_a_root_that_comes_just_before_the_age_limit_has_not_settled():
    rules = Rules(max_quiet=900)
    rules.add(0, span(1, 2, parent=1))
    rules.add(599, span(1))
    assert [(due.top, due.silence) for due in rules.due(600)] == [(Top.ROOT, Silence.NONE)]


def test_after_a_restart_senders_get_time_to_finish_a_trace_and_silence_goes_on_counting():
    rules = Rules(started=400)
    rules.add(50, span(1, 2, parent=1))
    rules.add(390, span(2))
    assert rules.at(400) == [(1, Trigger.QUIET, [1], False)]
    assert rules.at(407) == [(2, Trigger.SETTLED, [2], False)]


def test_a_span_that_comes_while_its_trace_is_due_lets_it_settle_again():
    rules = Rules()
    rules.add(0, span(1))
    assert rules.traces.due(7, SizeClass.LARGE) == []
    rules.add(8, span(1, 2, parent=1))
    assert (rules.at(14), rules.at(15)) == ([], [(1, Trigger.SETTLED, [1, 2], False)])


def test_a_kept_run_is_due_at_its_reminder_unless_new_spans_wait_and_it_is_not_evicted():
    def remind(trace, is_evicted):
        rules.traces.remind([Reminder(trace.to_bytes(16), Past(Top.NONE, 2 * LARGE_BYTES), 0, is_evicted)])
        return [(numbers(due), due.silence) for due in rules.traces.due(300, SizeClass.LARGE)]

    rules = Rules()
    rules.add(299, span(2, 2, parent=1))
    assert remind(1, False) == [([], Silence.QUIET)]
    assert (remind(1, False), remind(2, False)) == ([], [])
    assert remind(2, True) == [([1], Silence.NONE)]


def test_a_turn_waits_for_an_earlier_one_that_is_arriving_and_not_for_one_that_lost_its_root():
    for last_of_earlier, leaves_at in (0, 7), (5, 12):
        rules = Rules()
        rules.add(0, span(2, 3, attributes={"session.id": "a"}))
        rules.add(last_of_earlier, span(1, 2, parent=1, attributes={"session.id": "a"}))
        assert rules.at(leaves_at - 0.1) == []
        assert rules.at(leaves_at) == [(2, Trigger.SETTLED, [1], False)]


def test_plain_small_and_large_traces_are_handed_out_apart_and_turns_keep_their_order():
    def turn(trace, spans):
        root = span(trace, trace, attributes={"session.id": "chat"})
        return root, *(span(trace, 10 + number, trace) for number in range(spans - 1))

    def hand_out(size_class):
        releases = rules.traces.due(1000, size_class)
        for release in releases:
            rules.traces.done(release)
        return [int.from_bytes(release.trace_id) for release in releases]

    rules = Rules()
    for spans in (turn(3, 1), turn(2, LARGE_SPANS + 1), turn(1, LARGE_SPANS), [span(4)]):
        rules.add(0, *spans)
    assert hand_out(SizeClass.LARGE) == []
    assert hand_out(SizeClass.PLAIN) == [4]
    assert hand_out(SizeClass.SMALL) == [1]
    assert hand_out(SizeClass.SMALL) == []
    assert hand_out(SizeClass.LARGE) == [2]
    assert hand_out(SizeClass.SMALL) == [3]


def test_a_due_plain_trace_changes_its_queue_when_an_agents_span_joins_it():
    rules = Rules()
    rules.add(0, span(1))
    assert rules.traces.due(7, SizeClass.SMALL) == []
    rules.add(7, span(1, 2, 1, {"gen_ai.operation.name": "chat"}))
    assert rules.traces.due(14, SizeClass.PLAIN) == []
    (release,) = rules.traces.due(14, SizeClass.SMALL)
    assert (numbers(release), release.is_plain) == ([1, 2], False)
