"""What the measures say about a stream of runs: a reading for each window, and alerts."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple


class Mode(StrEnum):
    """PAEF's failure modes."""

    CASCADE = "FM-1"
    TOOL_DEGRADATION = "FM-2"
    COLLAPSE = "FM-3"
    INCONSISTENCY = "FM-4"
    DECOUPLING = "FM-5"
    LATENCY_PRESSURE = "FM-6"
    PROXY_GOAL = "FM-7"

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
class Alert:
    mode: Mode
    subject: Subject
    raised: bool
    """False when the alert cleared."""
    reading: Reading
    """The window at which it rose or cleared."""

    def __str__(self) -> str:
        verb = "raised" if self.raised else "cleared"
        return f"{self.mode} {self.mode.label} {verb} for {self.subject}: {self.reading.detail}"

    def to_json(self) -> dict[str, Any]:
        return {
            "mode": self.mode.value,
            "name": self.mode.label,
            "state": "raised" if self.raised else "cleared",
            **{name: value for name, value in self.subject._asdict().items() if value},
            "time": timestamp(self.reading.end_ns),
            "summary": self.reading.detail,
            "window": asdict(self.reading),
        }


def timestamp(nanoseconds: int) -> str:
    return datetime.fromtimestamp(nanoseconds // 10**9, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
