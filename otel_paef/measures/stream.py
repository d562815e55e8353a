"""PAEF on a stream of runs: routes each to the monitors that it bears on. No I/O and no clock."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from otel_paef.measures.goal import GoalWatch, Payoff
from otel_paef.measures.latency import Bucket, TimedCall
from otel_paef.measures.monitors import AgentMonitor, Monitor, RunMonitor, ToolMonitor, Watched
from otel_paef.measures.occasions import MAX_NAME, Occasion, occasions_of
from otel_paef.measures.readings import Alert, Mode, Reading, Subject
from otel_paef.measures.regressions import Policy, RegressionUpdate
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.watch import Watch
from otel_paef.model.digest import Digest
from otel_paef.model.results import Evaluation, StepResult, ToolKey

if TYPE_CHECKING:
    from otel_paef.measures.paraphrases import Paraphrases

IDLE_RUNS = 10_000
"""A monitor is idle when the stream has taken this many runs without it."""
ALL_AGENTS = "(all agents)"
"""The agent in the subject of a service's monitor."""
_REQUEST_CHARACTERS = 2000
_LATE_NS = 300 * 10**9
"""A run may be this much older than the latest closed window, and still join the open one."""
T = TypeVar("T")
M = TypeVar("M", bound=Monitor)


class Graded(NamedTuple):
    """A run whose correctness has been reported."""

    time_ns: int
    correctness: float
    confidence: float | None
    latencies: Sequence[tuple[str, str, float]]


class Unwatched(NamedTuple):
    """Runs of an agent, or calls of a tool, that no window has."""

    subject: Subject
    observations: int
    last_ns: int


@dataclass(slots=True)
class News:
    """What a stream has to hand to its owner."""

    readings: list[tuple[Mode, Subject, Reading]] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    forgotten: list[Subject] = field(default_factory=list)
    unwatched: list[Unwatched] = field(default_factory=list)
    returned: dict[str, int] = field(default_factory=dict)
    """When groups that had stopped failed again."""

    def __bool__(self) -> bool:
        return bool(self.readings or self.alerts or self.forgotten or self.unwatched or self.returned)


def in_buckets(items: Sequence[T], size: int) -> list[Sequence[T]]:
    """Full buckets that end with the newest item."""
    return [items[start : start + size] for start in range(len(items) % size, len(items), size)]


def alert_subject(monitored: Subject) -> Subject:
    return monitored._replace(agent="") if monitored.agent == ALL_AGENTS else monitored


def paraphrases_for(settings: MeasureSettings) -> "Paraphrases | None":
    if not settings.embedding_model:
        return None
    from otel_paef.measures.paraphrases import Paraphrases, load_embedder

    return Paraphrases(load_embedder(settings.embedding_model), settings.paraphrase_similarity)


class Stream:
    """Feeds each run to the monitors of its agent and its tools.

    Its owner collects `news` and `changed` as they accumulate. `patience` is the seconds that it takes
    to learn that a run is unfinished.
    """

    def __init__(
        self, settings: MeasureSettings, paraphrases: "Paraphrases | None" = None, patience: float = 0.0
    ) -> None:
        self.settings, self._paraphrases = settings, paraphrases
        self._policy = Policy(settings.regression_significance, frozenset(), patience)
        self.services: dict[Subject, RunMonitor] = {}
        self.agents: dict[Subject, AgentMonitor] = {}
        self.tools: dict[Subject, ToolMonitor] = {}
        self.profiles: dict[ToolKey, frozenset[str]] = {}
        """Replaced, never changed in place."""
        self.unwatched = Counter(max_agents=0, max_tools=0)
        self.news = News()
        self.changed: dict[Subject, None] = {}
        """The monitors that differ from their stored state, longest waiting first."""
        self._alerting: set[tuple[Mode, Subject]] = set()
        self._position = 0

    @property
    def muted(self) -> frozenset[str]:
        return self._policy.muted

    def restore(self, subject: Subject, monitor: Monitor) -> None:
        if isinstance(monitor, ToolMonitor):
            self.tools[subject] = monitor
            self._publish_profile(subject, monitor.reliability.profile.expected)
        elif isinstance(monitor, AgentMonitor):
            self.agents[subject] = monitor
        elif isinstance(monitor, RunMonitor):
            self.services[subject] = monitor
        self._position = max(self._position, monitor.last_position)
        self._alerting |= {(m, subject._replace(signal=s)) for m, s, w in monitor.watches() if w.alerting}

    def forget(self, subject: Subject) -> None:
        monitor = self.monitor(subject)
        if monitor is None:
            return
        for monitors in (self.tools, self.agents, self.services):
            monitors.pop(subject, None)
        why = "its baseline was discarded"
        for mode, signal, watch in monitor.watches():
            if watch.alerting and watch.latest:
                watch.alerting, watch.latest = False, replace(watch.latest, detail=why)
                self._note_alert(mode, subject._replace(signal=signal), watch)
        if isinstance(monitor, RunMonitor):
            self._note_regressions(subject, monitor.groups.clear_all(why))
        self._publish_profile(subject, frozenset())
        self.changed.pop(subject, None)
        self.news.forgotten.append(subject)

    def mute(self, groups: frozenset[str]) -> None:
        """Sets the groups that raise no alert from now on."""
        unmuted, self._policy = self._policy.muted - groups, self._policy._replace(muted=groups)
        for agent in self.agents.values():
            if any(rate.group in unmuted for rate in agent.groups.rates.values()):
                agent.cascade.forget_baseline()
        for subject, monitor in self.run_monitors():
            self._note_regressions(subject, monitor.groups.mute(groups))

    def settle(self, now: float) -> None:
        """Lets the alerts of unfinished runs clear. Call it now and then, with the time by the clock."""
        for subject, service in self.services.items():
            self._note_regressions(subject, service.groups.settle(now, self._policy))

    def relearn(self, subject: Subject) -> None:
        agent = self.agents.get(subject)
        self.forget(subject)
        if agent:
            self.agents[subject] = AgentMonitor(agent.last_ns + 1, 0, agent.last_ns, self._position)
            self.changed[subject] = None

    def monitor(self, subject: Subject) -> Monitor | None:
        return self.tools.get(subject) or self.agents.get(subject) or self.services.get(subject)

    def changed_monitors(self) -> dict[Subject, Monitor | None]:
        """Those that differ from their stored state. A forgotten one is None."""
        return {each: self.monitor(each) for each in (*self.news.forgotten, *self.changed)}

    def monitors(self) -> Iterator[tuple[Subject, Monitor]]:
        yield from self.run_monitors()
        yield from self.tools.items()

    def run_monitors(self) -> Iterator[tuple[Subject, RunMonitor]]:
        yield from self.agents.items()
        yield from self.services.items()

    def alerts_up(self) -> Iterator[Alert]:
        for subject, monitor in self.monitors():
            for mode, signal, watch in monitor.watches():
                if watch.alerting and watch.latest:
                    yield Alert(mode, subject._replace(signal=signal), True, watch.latest)
        for subject, watched in self.run_monitors():
            for episode in watched.groups.alerts_up():
                yield Alert(
                    Mode.REGRESSION, alert_subject(subject), True, episode.reading, episode.regression
                )

    def add(self, digest: Digest, earlier: Digest | None = None, request: str | None = None) -> None:
        """Counts a run, or a later evaluation of one. That corrects the groups' rates, and no window."""
        run = digest.run
        known = {call.span_id for call in earlier.calls} if earlier else set()
        self._add_calls(run, [call for call in digest.calls if call.span_id not in known])
        self._add_to_groups(digest, earlier)
        if run.complete and not (earlier and earlier.run.complete):
            self._add_whole_run(digest, request)

    def _add_whole_run(self, digest: Digest, request: str | None) -> None:
        run = digest.run
        subject = Subject(run.service, run.agent)
        if agent := self.agents.get(subject):
            text = request and request[:_REQUEST_CHARACTERS]
            self._note(subject, agent.add_run(digest, text, self._paraphrases, self.settings))
        if run.score is None or not digest.calls:
            return
        for owner, name, seconds in digest.slowest_calls():
            subject = Subject(run.service, owner, name)
            call = TimedCall(run.end_ns, seconds, (run.score - 1) / 4)
            if (
                (tool := self.tools.get(subject))
                and run.end_ns >= tool.closed_ns
                and tool.latency.add(call, self.settings)
            ):
                self._note(subject, [(Mode.LATENCY_PRESSURE, "workflow_score", tool.latency)])

    def _add_calls(self, run: Evaluation, calls: Iterable[StepResult]) -> None:
        self._position += 1
        agent = self.agents.get(Subject(run.service, run.agent))
        for call in calls:
            subject = Subject(run.service, call.agent, call.name)
            if tool := self._monitor(self.tools, subject, ToolMonitor, run.end_ns):
                tool.reliability.accuracy = agent.accuracy if agent else None
                if tool.add_call(run, call, self.settings):
                    self._note(subject, [(Mode.TOOL_DEGRADATION, "", tool.reliability)])
                    self._publish_profile(subject, tool.reliability.profile.expected)

    def review_correctness(self, subject: Subject, runs: Sequence[Graded]) -> None:
        """Reviews an agent's latest graded runs, given in span-time order."""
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

    def _add_to_groups(self, digest: Digest, earlier: Digest | None) -> None:
        run = digest.run
        of_agent, of_service = occasions_of(digest)
        was_of_agent, was_of_service = occasions_of(earlier) if earlier else (None, None)
        subject = Subject(run.service, run.agent)
        if earlier and was_of_agent and earlier.run.agent != run.agent:
            if other := self.agents.get(former := Subject(earlier.run.service, earlier.run.agent)):
                self._note_regressions(former, other.groups.remove(was_of_agent))
                self.changed[former] = None
            was_of_agent = None
        if agent := self._monitor(self.agents, subject, AgentMonitor, run.end_ns):
            # A finding lowers its step's confidence, so a new check makes for more cascades.
            if any(map(agent.groups.traffic.is_new, of_agent.checks)):
                agent.cascade.forget_baseline()
            self._add_occasion(subject, agent, of_agent, was_of_agent)
        subject = Subject(run.service, ALL_AGENTS)
        if service := self._monitor(self.services, subject, RunMonitor, run.end_ns):
            self._add_occasion(subject, service, of_service, was_of_service)

    def _add_occasion(
        self, subject: Subject, monitor: RunMonitor, run: Occasion, earlier: Occasion | None
    ) -> None:
        for group, failure in run.failures.items():
            if monitor.groups.has_stopped(group, failure, run.time_ns):
                self.news.returned[group] = run.time_ns
        self._note_regressions(subject, monitor.groups.add(run, self._policy, earlier))

    def _note_regressions(self, subject: Subject, updates: Iterable[RegressionUpdate]) -> None:
        for raised, regression, reading in updates:
            self.news.alerts.append(
                Alert(Mode.REGRESSION, alert_subject(subject), raised, reading, regression)
            )
            self.changed[subject] = None

    def _monitor(self, monitors: dict[Subject, M], subject: Subject, kind: type[M], now: int) -> M | None:
        monitor = monitors.get(subject)
        if monitor is None:
            most = self.settings.max_tools if subject.tool else self.settings.max_agents
            if max(map(len, subject)) > MAX_NAME or (len(monitors) >= most and not self._make_room(monitors)):
                self._leave_out(Unwatched(Subject(*(name[:MAX_NAME] for name in subject)), 1, now))
                return None
            monitor = monitors[subject] = kind()
        monitor.seen, monitor.last_ns, monitor.last_position = monitor.seen + 1, now, self._position
        self.changed[subject] = None
        return monitor

    def _make_room(self, monitors: dict[Subject, M]) -> bool:
        """Drops a monitor, if one can be spared. Span times play no part, since any sender's can be wrong.

        Monitors that have yet to fill a window compete among themselves for a tenth of the places or more,
        so no number of one-off names pushes out a baseline while others like them can go.
        """
        idle_before = self._position - IDLE_RUNS
        young = [item for item in monitors.items() if item[1].seen < self.settings.window]
        spare = young
        if len(young) < len(monitors) / 10:
            spare = [item for item in monitors.items() if item[1].last_position < idle_before] or young
        if not spare:
            return False
        subject, monitor = min(
            spare,
            key=lambda item: (item[1].last_position >= idle_before, item[1].seen, item[1].last_position),
        )
        if monitor.last_position >= idle_before:
            self._leave_out(Unwatched(subject, monitor.seen, monitor.last_ns))
        self.forget(subject)
        return True

    def _leave_out(self, unwatched: Unwatched) -> None:
        if unwatched.subject.agent == ALL_AGENTS:
            return  # Its agents are reported.
        self.unwatched["max_tools" if unwatched.subject.tool else "max_agents"] += unwatched.observations
        self.news.unwatched.append(unwatched)

    def _note(self, subject: Subject, closed: Iterable[Watched]) -> None:
        for mode, signal, watch in closed:
            assert watch.latest
            with_signal = Subject(subject.service, subject.agent, subject.tool, signal)
            self.news.readings.append((mode, with_signal, watch.latest))
            self.changed[subject] = None
            if monitor := self.monitor(subject):
                has_cleared = (mode, with_signal) in self._alerting and not watch.alerting
                closed_ns = watch.latest.start_ns - (0 if has_cleared else _LATE_NS)
                monitor.closed_ns = max(monitor.closed_ns, closed_ns)
            self._note_alert(mode, with_signal, watch)

    def _note_alert(self, mode: Mode, subject: Subject, watch: Watch) -> None:
        if watch.latest and watch.alerting != ((mode, subject) in self._alerting):
            self._alerting ^= {(mode, subject)}
            self.news.alerts.append(Alert(mode, subject, watch.alerting, watch.latest))

    def _publish_profile(self, subject: Subject, expected: frozenset[str]) -> None:
        key = ToolKey(subject.service, subject.agent, subject.tool)
        if expected != self.profiles.get(key, frozenset()):
            self.profiles = {k: v for k, v in (self.profiles | {key: expected}).items() if v}
