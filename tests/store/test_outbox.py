import time
from dataclasses import replace

from otel_paef.measures.readings import Mode
from otel_paef.model.vocabulary import ToolState, TraceVerdict
from otel_paef.store import outbox
from otel_paef.store.outbox import ANNOUNCEMENT, SCORE, Recipient
from otel_paef.store.report import LAST_NS
from tests.store.traffic import Traffic, mix, run
from tests.support.observer import Observer

WEBHOOK, BACKEND = Recipient("alerts", "webhook 1"), Recipient("scores", "phoenix")


def waiting(observer, recipient):
    return observer.in_outbox(lambda box: box.due(recipient, time.time(), LAST_NS, 1000))


def test_an_alert_of_paef_comes_with_runs_that_show_its_fault():
    with Observer(recipients=[WEBHOOK]) as observer:
        runs = mix(100, {}, 0) + mix(100, {"state": ToolState.PARTIAL}, 40)
        assert Traffic(observer).send(runs) == [(Mode.TOOL_DEGRADATION, True)]
        [item] = waiting(observer, WEBHOOK)
    examples = {example.trace_id for example in ANNOUNCEMENT.validate_json(item.message).examples}
    assert len(examples) == 3
    assert examples <= {each.trace_id for each in runs if each.steps[1].tool_state is ToolState.PARTIAL}


def test_a_later_evaluation_updates_the_runs_score_even_while_that_is_being_sent():
    whole = run()
    early = replace(whole, complete=False, verdict=TraceVerdict.UNKNOWN, steps=whole.steps[:1])
    with Observer(recipients=[BACKEND]) as observer:
        observer.observe(early)
        [being_sent] = waiting(observer, BACKEND)
        observer.observe(replace(whole, verdict=TraceVerdict.FAILED))
        assert len(waiting(observer, BACKEND)) == 1
        observer.in_outbox(lambda box: box.remove([being_sent]))
        [update] = waiting(observer, BACKEND)
    first, second = SCORE.validate_json(being_sent.message), SCORE.validate_json(update.message)
    assert (first.verdict, second.verdict) == ("unknown", "failed")
    assert (first.first_step, first.time_ns) == (second.first_step, second.time_ns)


def test_the_oldest_give_way_to_the_limits(monkeypatch):
    monkeypatch.setattr(outbox, "MAX_WAITING", 3)
    with Observer(recipients=[BACKEND]) as observer:
        Traffic(observer).send(mix(5, {}, 0))
        items = waiting(observer, BACKEND)
        assert observer.in_outbox(lambda box: box.expire(BACKEND, time.time())) == 2
        assert waiting(observer, BACKEND) == items[2:]
        assert observer.in_outbox(lambda box: box.expire(BACKEND, time.time() + outbox.KEPT_SECONDS)) == 3
