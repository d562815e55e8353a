"""What the judge can learn from one labelled run. But for the person's own note, it holds no content."""

from typing import NamedTuple

from otel_paef.model.checks import read_checks
from otel_paef.model.digest import Digest, fails_by_rule
from otel_paef.model.finding import JUDGE, SOUND
from otel_paef.model.results import StepResult
from otel_paef.model.vocabulary import TraceVerdict

_NAMED_TOOLS = 5
_NAME_CHARS = 64


class Correction(NamedTuple):
    """A label, and what the checks made of its run. It may also confirm them."""

    trace_id: str
    is_bad: bool
    """By the label."""
    was_failed: bool
    """By the checks."""
    by_rule: bool
    """A rule failed the run, so the judge had no say."""
    chance: float | None
    reader: str
    """`JudgeSettings.reader` of the judge that gave the chance."""
    fault: str
    """The title of the judge's main finding, even if it passed the run."""
    problem: str
    """The id of that finding's named problem."""
    place: str
    """Where the label says that the run went wrong, or else which tools a judged run called."""
    note: str = ""


def correction_of(digest: Digest, is_bad: bool, root_causes: frozenset[str] = frozenset()) -> Correction:
    run = digest.run
    blamed = [step for step in run.steps if step.span_id in root_causes]
    main_first = sorted(blamed or run.steps, key=lambda step: step.span_id != (run.root_cause or run.suspect))
    doubts = (f for step in main_first for f in step.findings if f.rule == JUDGE and f.score < SOUND)
    doubt = next(doubts, None)
    return Correction(
        run.trace_id,
        is_bad,
        run.verdict is TraceVerdict.FAILED,
        any(map(fails_by_rule, run.steps)),
        run.judge_chance,
        read_checks(run.checks).get(JUDGE, "").partition(".")[0],
        doubt.title if doubt else "",
        doubt.code if doubt else "",
        _place_of(blamed[0]) if blamed else _course_of(digest),
    )


def _place_of(step: StepResult) -> str:
    if step.tool_state and step.name:
        return f"went wrong at `{step.name[:_NAME_CHARS]}`"
    return f"went wrong at a step of the type {step.type}"


def _course_of(digest: Digest) -> str:
    if not digest.is_judged:
        return ""
    tools = ", ".join(f"`{name[:_NAME_CHARS]}`" for name in digest.tools[:_NAMED_TOOLS])
    return f"called {tools}" if tools else "called no tool"
