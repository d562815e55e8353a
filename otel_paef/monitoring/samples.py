"""The monitors' state as metric samples."""

from collections.abc import Iterator

from otel_paef.annotation import measure_metrics as metrics
from otel_paef.annotation.metrics import Metric, Sample
from otel_paef.measures.monitors import AgentMonitor
from otel_paef.measures.readings import Mode
from otel_paef.measures.stream import Stream, alert_subject
from otel_paef.model.vocabulary import ToolState
from otel_paef.store.writer import HistoryWriter

_BOOLEANS = {True: "true", False: "false"}


def history_samples(writer: HistoryWriter) -> list[Sample]:
    return [
        (metrics.OUTCOMES, {}, writer.outcomes_accepted),
        (metrics.HISTORY_RESETS, {}, writer.resets),
        (metrics.HISTORY_WAITING, {}, writer.waiting()),
    ]


def collect(stream: Stream) -> list[Sample]:
    samples: list[Sample] = []
    for metric, values, amount in _values(stream):
        labels = {name: value for name, value in zip(metric.labels, values, strict=True) if value}
        samples.append((metric, labels, amount))
    return samples


def _values(stream: Stream) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
    for limit, amount in stream.unwatched.items():
        yield metrics.UNWATCHED, (limit,), amount
    for subject, monitor in stream.monitors():
        for mode, signal, watch in monitor.watches():
            if (reading := watch.latest) and (watch.alerting or not reading.provisional):
                labels = (mode.value, *subject[:3], signal)
                yield metrics.SCORE, labels, reading.score
                yield metrics.FLAGGED, labels, int(reading.flagged)
                yield metrics.ALERT, (*labels, "", ""), int(watch.alerting)
                yield from ((metrics.TERM, (*labels, term), value) for term, value in reading.values.items())
    for subject, tool in stream.tools.items():
        # Zeros too: Prometheus sees no increase in a counter's first sample.
        for state in ToolState:
            yield metrics.TOOL_CALLS, (*subject[:3], state.value), tool.calls[state]
    for subject, agent in stream.agents.items():
        yield from ((metric, (*subject[:2], *rest), amount) for metric, rest, amount in _counters(agent))
    for subject, watched in stream.run_monitors():
        for rise in (episode.regression for episode in watched.groups.alerts_up()):
            about = *alert_subject(subject), rise.group, rise.release or ""
            yield metrics.ALERT, (Mode.REGRESSION.value, *about), 1


def _counters(agent: AgentMonitor) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
    for verdict, runs in agent.verdicts.items():
        yield metrics.RUNS, (str(verdict),), runs
    groups = dict.fromkeys(rate.group for rate in agent.groups.rates.values())
    yield from (
        (metrics.GROUP_CHECKED, (group,), share) for group, share in agent.groups.checked_shares().items()
    )
    for name, release in agent.groups.releases.items():
        yield metrics.RELEASE_RUNS, (name,), release.runs_seen
        yield from ((metrics.GROUP_RUNS, (name, group), release.failures_seen[group]) for group in groups)
    if agent.cascades:
        yield metrics.CASCADE_SCORES, (), agent.cascade_scores
        yield from ((metrics.CASCADES, (word,), agent.cascades[flag]) for flag, word in _BOOLEANS.items())
    if agent.explanations:
        yield metrics.EXPLANATION_SCORES, (), agent.explanation_scores
        yield from (
            (metrics.EXPLANATIONS, (word,), agent.explanations[flag]) for flag, word in _BOOLEANS.items()
        )
    for signal, slots in agent.outputs.items():
        yield from ((metrics.OUTPUTS, (signal, str(slot)), runs) for slot, runs in slots.items())
    for signal, pairs in agent.pairs.items():
        if pairs:
            yield from ((metrics.PAIRS, (signal, word), pairs[flag]) for flag, word in _BOOLEANS.items())
