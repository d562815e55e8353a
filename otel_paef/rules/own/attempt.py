"""Applies one of the user's rules to one run, in this process, and says how that ended."""

import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from otel_paef.common.time_limit import time_limit
from otel_paef.facts.memory import Notes
from otel_paef.facts.run import Run
from otel_paef.model.finding import Finding
from otel_paef.model.rule_audit import RuleOutcome
from otel_paef.rules.api import Rule
from otel_paef.rules.engine import apply_rule, read_only


class Attempt(NamedTuple):
    """What one rule made of one run. A rule that did not finish leaves no finding and no note."""

    outcome: RuleOutcome
    reason: str = ""
    findings: Sequence[Finding] = ()
    notes: Notes | None = None
    stalls: int = 0
    """How often it made the run wait: for its time limit, and for a new process."""


class _OutOfTime(BaseException):
    """Ends a slow rule. It is no Exception, so that the rule's own `except Exception` does not swallow it."""


def attempt(run: Run, rule: Rule, seconds: float) -> Attempt:
    """Applies one rule to one run.

    The time limit is a signal, so it cannot end a rule that is blocked in compiled code.
    """
    earlier_notes, run.memory.notes = run.memory.notes, {}
    try:
        with read_only(run), time_limit(seconds, _OutOfTime):
            findings, doubts = apply_rule(run, rule)
    except _OutOfTime:
        return overrun(seconds)
    except (Exception, SystemExit) as error:
        return Attempt(RuleOutcome.RAISED, _locate(error, rule))
    finally:
        notes, run.memory.notes = run.memory.notes, earlier_notes
    if doubts and not findings:
        return Attempt(RuleOutcome.UNDECIDED, doubts[0].reason, notes=notes)
    return Attempt(RuleOutcome.FIRED if findings else RuleOutcome.QUIET, "", findings, notes)


def overrun(seconds: float) -> Attempt:
    return Attempt(RuleOutcome.SLOW, f"it took over {seconds:g} s (evaluation.rule_timeout)", stalls=1)


def _locate(error: BaseException, rule: Rule) -> str:
    """The error's class and the rule's own line. The message is left out, since it may quote content."""
    frames = traceback.extract_tb(error.__traceback__)
    file = getattr(getattr(rule.find, "__code__", None), "co_filename", None)
    frame = next((frame for frame in reversed(frames) if frame.filename == file), frames[-1])
    return f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"
