"""PAEF on a stream of runs: routes each to its agent's and its tools' monitors. No I/O and no clock."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from otel_paef.measures.goal import GoalWatch, Payoff
from otel_paef.measures.latency import Bucket, TimedCall
from otel_paef.measures.monitors import AgentMonitor, Monitor, ToolMonitor, Watched
from otel_paef.measures.readings import Alert, Mode, Reading, Subject
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.results import Evaluation, StepResult, ToolKey

if TYPE_CHECKING:
    from otel_paef.measures.paraphrases import Paraphrases

IDLE_NS = 3600 * 10**9
MAX_NAME = 256
T = TypeVar("T")
M = TypeVar("M", bound=Monitor)


class Graded(NamedTuple):
    """A run whose correctness has been reported."""

    time_ns: int
    correctness: float
    confidence: float | None
    latencies: Sequence[tuple[str, str, float]]


def slowest_calls(run: Evaluation) -> list[tuple[str, str, float]]:
    """Agent, tool and seconds. A run has one quality, so it gives each tool one latency."""
    slowest: dict[tuple[str, str], int] = {}
    for step in run.steps:
        if step.tool_state and step.name:
            key = step.agent, step.name
            slowest[key] = max(slowest.get(key, 0), step.end_ns - step.start_ns)
    return [(*key, nanoseconds / 1e9) for key, nanoseconds in slowest.items()]


def in_buckets(items: Sequence[T], size: int) -> list[Sequence[T]]:
    """Full buckets that end with the newest item."""
    return [items[start : start + size] for start in range(len(items) % size, len(items), size)]


class Stream:
    """Its owner collects `readings`, `alerts` and `changed` as they accumulate."""

    def __init__(self, settings: MeasureSettings, paraphrases: "Paraphrases | None" = None) -> None:
        self.settings, self._paraphrases = settings, paraphrases
        self.agents: dict[Subject, AgentMonitor] = {}
        self.tools: dict[Subject, ToolMonitor] = {}
        self.profiles: dict[ToolKey, frozenset[str]] = {}
        """Replaced, never changed in place."""
        self.unwatched = Counter[str]()
        self.readings: list[tuple[Mode, Subject, Reading]] = []
        self.alerts: list[Alert] = []
        self.changed: dict[Subject, None] = {}
        """The monitors that differ from their stored state, longest waiting first."""
        self._alerting: set[tuple[Mode, Subject]] = set()

    def restore(self, subject: Subject, monitor: Monitor) -> None:
        if isinstance(monitor, ToolMonitor):
            self.tools[subject] = monitor
            self._publish_profile(subject, monitor.reliability.profile.expected)
        elif isinstance(monitor, AgentMonitor):
            self.agents[subject] = monitor
        self._alerting |= {(m, subject._replace(signal=s)) for m, s, w in monitor.watches() if w.alerting}

    def forget(self, subject: Subject) -> None:
        monitor = self.tools.pop(subject, None) or self.agents.pop(subject, None)
        if monitor is None:
            return
        for mode, signal, watch in monitor.watches():
            if watch.alerting:
                watch.alerting = False
                self._note_alert(subject, (mode, signal, watch))
        self._publish_profile(subject, frozenset())
        self.changed[subject] = None

    def relearn(self, subject: Subject) -> None:
        agent = self.agents.get(subject)
        self.forget(subject)
        if agent:
            self.agents[subject] = AgentMonitor(first_ns=agent.last_ns + 1, last_ns=agent.last_ns)

    def monitor(self, subject: Subject) -> Monitor | None:
        return self.tools.get(subject) or self.agents.get(subject)

    def monitors(self) -> Iterator[tuple[Subject, Monitor]]:
        yield from self.agents.items()
        yield from self.tools.items()

    def add_run(self, run: Evaluation, request: str | None) -> None:
        """Count a whole run. Its tool calls come through `add_calls`, as each part arrives."""
        subject = Subject(run.service, run.agent)
        if agent := self._monitor(self.agents, subject, AgentMonitor, run.end_ns):
            self._note(subject, agent.add_run(run, request, self._paraphrases, self.settings))
        if run.score is None:
            return
        for owner, name, seconds in slowest_calls(run):
            subject = Subject(run.service, owner, name)
            call = TimedCall(run.end_ns, seconds, quality=(run.score - 1) / 4)
            if (tool := self.tools.get(subject)) and tool.latency.add(call, self.settings):
                self._note(subject, [(Mode.LATENCY_PRESSURE, "workflow_score", tool.latency)])

    def add_calls(self, run: Evaluation, steps: Iterable[StepResult]) -> None:
        agent = self.agents.get(Subject(run.service, run.agent))
        for step in steps:
            if not (step.tool_state and step.name):
                continue
            subject = Subject(run.service, step.agent, step.name)
            if tool := self._monitor(self.tools, subject, ToolMonitor, run.end_ns):
                tool.reliability.accuracy = agent.accuracy if agent else None
                for watched in tool.add_call(run, step, self.settings):
                    self._note(subject, [watched])
                    self._publish_profile(subject, tool.reliability.profile.expected)

    def review_correctness(self, subject: Subject, runs: Sequence[Graded]) -> None:
        """Take an agent's latest graded runs, in span-time order."""
        agent, last = self.agents[subject], runs[-self.settings.window :]
        if not last:
            return
        agent.accuracy = fmean(run.correctness for run in last)
        if gaps := [abs(run.confidence - run.correctness) for run in last if run.confidence is not None]:
            agent.cascade.set_divergence(fmean(gaps))
        self.changed[subject] = None
        calls = defaultdict[Subject, list[TimedCall]](list)
        for run in runs:
            for owner, name, seconds in run.latencies:
                calls[Subject(subject.service, owner, name)].append(
                    TimedCall(run.time_ns, seconds, run.correctness)
                )
        for key in calls.keys() & self.tools.keys():
            watch = self.tools[key].outcome_latency
            buckets = [Bucket.of(bucket) for bucket in in_buckets(calls[key], self.settings.bucket)]
            if buckets and watch.review(buckets, self.settings):
                self._note(key, [(Mode.LATENCY_PRESSURE, "correctness", watch)])

    def review_payoffs(self, subject: Subject, signal: str, buckets: Sequence[Sequence[Payoff]]) -> None:
        watch = self.agents[subject].goals.setdefault(signal, GoalWatch())
        if watch.review(buckets, self.settings):
            self._note(subject, [(Mode.PROXY_GOAL, signal, watch)])

    def _monitor(self, monitors: dict[Subject, M], subject: Subject, kind: type[M], now: int) -> M | None:
        monitor = monitors.get(subject)
        if monitor is None:
            limit = "max_tools" if subject.tool else "max_agents"
            full = len(monitors) >= getattr(self.settings, limit)
            if max(map(len, subject)) > MAX_NAME or (full and not self._make_room(monitors, now)):
                self.unwatched[limit] += 1
                return None
            monitor = monitors[subject] = kind()
        monitor.seen, monitor.last_ns = monitor.seen + 1, now
        self.changed[subject] = None
        return monitor

    def _make_room(self, monitors: dict[Subject, M], now: int) -> bool:
        """Drop the least used idle monitor, so that one-off names cannot push out a learned baseline."""
        idle = [(monitor.seen, key) for key, monitor in monitors.items() if now - monitor.last_ns > IDLE_NS]
        if idle:
            self.forget(min(idle)[1])
        return bool(idle)

    def _note(self, subject: Subject, closed: Iterable[Watched]) -> None:
        for mode, signal, watch in closed:
            assert watch.latest
            self.readings.append((mode, subject._replace(signal=signal), watch.latest))
            self.changed[subject] = None
            self._note_alert(subject, (mode, signal, watch))

    def _note_alert(self, subject: Subject, watched: Watched) -> None:
        mode, signal, watch = watched
        key = mode, subject._replace(signal=signal)
        if watch.latest and watch.alerting != (key in self._alerting):
            self._alerting ^= {key}
            self.alerts.append(Alert(*key, watch.alerting, watch.latest))

    def _publish_profile(self, subject: Subject, expected: frozenset[str]) -> None:
        key = ToolKey(subject.service, subject.agent, subject.tool)
        if expected != self.profiles.get(key, frozenset()):
            self.profiles = {k: v for k, v in (self.profiles | {key: expected}).items() if v}
