"""What the measures say about a stream of runs: a reading for each window, and alerts."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from otel_paef.common.hashing import keyed_hash
from otel_paef.common.times import timestamp


class Mode(StrEnum):
    """What an alert can be about: PAEF's failure modes, and a rise in a failure group."""

    CASCADE = "FM-1"
    TOOL_DEGRADATION = "FM-2"
    COLLAPSE = "FM-3"
    INCONSISTENCY = "FM-4"
    DECOUPLING = "FM-5"
    LATENCY_PRESSURE = "FM-6"
    PROXY_GOAL = "FM-7"
    REGRESSION = "regression"

    @property
    def label(self) -> str:
        return _LABELS[self]


_LABELS = {
    Mode.CASCADE: "cascading errors",
    Mode.TOOL_DEGRADATION: "silent tool degradation",
    Mode.COLLAPSE: "distribution collapse",
    Mode.INCONSISTENCY: "consistency collapse",
    Mode.DECOUPLING: "explanation decoupling",
    Mode.LATENCY_PRESSURE: "latency pressure",
    Mode.PROXY_GOAL: "proxy goal convergence",
    Mode.REGRESSION: "regression",
}


class Subject(NamedTuple):
    """What is being watched."""

    service: str
    agent: str
    tool: str = ""
    signal: str = ""
    """Which input the measure read, where it has several, such as `tool_path` or `answer`."""

    def __str__(self) -> str:
        where = " / ".join(dict.fromkeys(filter(None, (self.service, self.agent, self.tool))))
        return f"{where} ({self.signal.replace('_', ' ')})" if self.signal else where


@dataclass(frozen=True, slots=True)
class Reading:
    """One window's result. Times are span times."""

    start_ns: int
    end_ns: int
    size: int
    score: float
    flagged: bool
    detail: str
    """The figures that matter, in a few words."""
    values: dict[str, float] = field(default_factory=dict)
    """The terms of the score. One that could not be measured is absent."""
    provisional: bool = False
    """The window is not full yet. Such a reading is never flagged."""


@dataclass(frozen=True, slots=True)
class Regression:
    """A failure group that has become more frequent."""

    group: str
    title: str
    release: str | None = None
    """The release that it came with, if the runs show one. Likewise `model`."""
    model: str | None = None
    is_new: bool = False
    """It rose from nothing."""
    trace_ids: tuple[str, ...] = ()
    """A few of the runs that raised the alert, newest first."""
    cleared_in: str | None = None
    """On the alert's clearing, the release that was running."""
    remedy: str | None = None
    """A named problem's."""

    def __str__(self) -> str:
        named = (("release", self.release), ("model", self.model))
        cause = " and ".join(f"{kind} {name}" for kind, name in named if name)
        return f"{self.title}, since {cause}" if cause else self.title


@dataclass(frozen=True, slots=True)
class Alert:
    """The rise or the clearing of an alert."""

    mode: Mode
    subject: Subject
    raised: bool
    """False when the alert cleared."""
    reading: Reading
    """The window at which it rose or cleared."""
    regression: Regression | None = None

    @property
    def key(self) -> str:
        """The same for an alert's rise and its clearing, and in every replica."""
        group = self.regression.group if self.regression else ""
        return keyed_hash(b"", "\0".join((self.mode, *self.subject, group)))

    def __str__(self) -> str:
        verb = "raised" if self.raised else "cleared"
        if self.regression:
            return f"regression {verb} for {self.subject}: {self.regression}: {self.reading.detail}"
        return f"{self.mode} {self.mode.label} {verb} for {self.subject}: {self.reading.detail}"

    def to_json(self) -> dict[str, Any]:
        return {
            "mode": self.mode.value,
            "name": self.mode.label,
            "state": "raised" if self.raised else "cleared",
            **{name: value for name, value in self.subject._asdict().items() if value},
            **(asdict(self.regression) if self.regression else {}),
            "time": timestamp(self.reading.end_ns),
            "summary": self.reading.detail,
            "window": asdict(self.reading),
        }
