"""What is remembered of a run between two evaluations. It holds no content."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

import orjson

VERSION = 3
MAX_RUN_SPANS = 50_000
"""A run with more is not kept for a later evaluation."""


class Silence(IntEnum):
    """How long a trace has had no new span."""

    NONE = 0
    SETTLED = 1
    """Long enough, if its root has come."""
    QUIET = 2
    """So long that a run without its root counts as unfinished."""
    FLUSHED = 3
    """Nothing more may come, since the sidecar is being emptied."""


@dataclass  # without slots, which orjson is slow to read
class RunState:
    revision: int = 0
    """That of the run's next evaluation."""
    evaluated: str = ""
    """A digest of what the latest one was made from."""
    step_verdicts: dict[str, str] = field(default_factory=dict)
    """By span id, what the backend has been told of each failing step."""
    run_verdict: str = ""
    """Likewise, of the run."""
    corrections: int = 0
    """How many times verdict spans have been sent."""
    lacks_spans: bool = False
    """Whether some of the run's spans have left and were not kept."""
    earlier_steps: list[str] = field(default_factory=list)
    """The span ids of the steps and agents of the trace's finished runs."""
    offered_spans: int = 0
    """How many spans the run had when it was offered to the judge."""
    offered_whole: bool = False

    @property
    def is_first_run(self) -> bool:
        """Whether every agent's step that the trace has had is at hand."""
        return not (self.earlier_steps or self.lacks_spans)

    def without_spans(self) -> "RunState":
        """The state of a run that goes on without the spans that it has had."""
        return RunState(
            self.revision,
            run_verdict=self.run_verdict,
            corrections=self.corrections,
            lacks_spans=True,
            earlier_steps=self.earlier_steps,
        )

    def dump(self) -> bytes:
        return orjson.dumps({"version": VERSION, **{name: v for name, v in vars(self).items() if v}})

    @classmethod
    def load(cls, data: bytes | None) -> Self:
        if not data:
            return cls()
        try:
            stored = orjson.loads(data)
            if stored.pop("version") == VERSION:
                return cls(**stored)
            # Versions 1 and 2 summed up the steps that had left, whose spans were not kept.
            if stored["root_has_gone"]:
                return cls(earlier_steps=[i for s in stored["steps"] for i in (s["id"], s["place"][0]) if i])
        except (ValueError, TypeError, KeyError):
            pass  # It is damaged.
        return cls(revision=1, lacks_spans=True)
