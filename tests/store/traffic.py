"""Streams of ready-made evaluations for an observer."""

from dataclasses import replace

from otel_paef.model.vocabulary import StepType, ToolState
from otel_paef.store.observer import Observer
from otel_paef.store.outcomes import Outcome
from tests.support.evaluations import evaluation

FIELDS = frozenset({"price", "stock"})


def run(state=ToolState.SUCCESS, filled=FIELDS, seconds=0.1, tool="lookup", category=None, **fields):
    made = evaluation(chain=((StepType.TOOLSEL, "model"), (StepType.EXEC, tool)), **fields)
    select, call = made.steps
    call = replace(
        call, tool_state=state, filled_fields=frozenset(filled), end_ns=call.start_ns + int(seconds * 1e9)
    )
    return replace(made, category=category, steps=(replace(select, confidence=0.9), call))


def mix(total, special, count):
    """`total` runs, of which `count`, evenly spread, have the fields `special`."""
    return [run(**special) if i * count % total < count else run() for i in range(total)]


def samples_of(observer, metric):
    return [sample for sample in observer.samples() if sample[0] is metric]


class Traffic:
    def __init__(self, observer=None):
        self.observer = observer or Observer()
        self.alerts = []

    def send(self, runs):
        """Returns (mode, raised) for each alert that these runs moved."""
        alerts = [alert for made in runs for alert in self.observer.observe(made)]
        return self._note(alerts + self.observer.tick())

    def report(self, runs, values):
        self.observer.add_outcomes([Outcome(r.trace_id, **v) for r, v in zip(runs, values, strict=True)])
        return self._note(self.observer.tick())

    def measure(self, mode):
        report = self.observer.report(0)
        return next(m for d in report.dimensions for m in d.measures if m.mode == mode)

    def latest(self, mode, signal=None):
        series = self.measure(mode).series
        return next(s for s in series if signal in (None, s.subject.signal)).readings[-1]

    def _note(self, alerts):
        self.alerts += alerts
        return [(alert.mode, alert.raised) for alert in alerts]
