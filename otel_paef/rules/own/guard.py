"""Runs the user's rules so that one that raises or is slow costs only its own findings."""

import time
import traceback
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from otel_paef.common.time_limit import time_limit
from otel_paef.facts.run import Run
from otel_paef.model.finding import Finding
from otel_paef.model.rule_audit import RuleAudit, RuleOutcome, RuleResult
from otel_paef.rules.api import Rule
from otel_paef.rules.engine import apply_rule, read_only

SLOW_RUNS_BEFORE_REST = 3
REST_SECONDS = 60


class _OutOfTime(BaseException):
    """Not an Exception, so that a rule's own `except Exception` does not swallow it."""


class RuleGuard:
    """Applies the user's rules to a run, each under a time limit.

    A rule that is slow on several runs in a row is rested, or it would hold up every trace.
    """

    def __init__(self) -> None:
        self._slow_runs: Counter[str] = Counter()
        self._resting_until: dict[str, float] = {}

    def apply(self, run: Run, rules: Iterable[Rule], seconds: float) -> tuple[list[Finding], RuleAudit]:
        findings: list[Finding] = []
        results = []
        with read_only(run):
            for rule in rules:
                found, outcome, reason = self._apply(run, rule, seconds)
                findings += found
                results.append(RuleResult(rule.name, outcome, reason))
        return findings, RuleAudit(tuple(results), frozenset(run.real_tools))

    def _apply(self, run: Run, rule: Rule, seconds: float) -> tuple[list[Finding], RuleOutcome, str]:
        if time.monotonic() < self._resting_until.get(rule.name, 0):
            return [], RuleOutcome.SLOW, f"it is rested for {REST_SECONDS} s after slow runs"
        try:
            with time_limit(seconds, _OutOfTime):
                findings, doubts = apply_rule(run, rule)
        except _OutOfTime:
            self._slow_runs[rule.name] += 1
            if self._slow_runs[rule.name] >= SLOW_RUNS_BEFORE_REST:
                self._resting_until[rule.name] = time.monotonic() + REST_SECONDS
            return [], RuleOutcome.SLOW, f"it took over {seconds:g} s (evaluation.rule_timeout)"
        except (Exception, SystemExit) as error:
            return [], RuleOutcome.RAISED, _locate(error, rule)
        del self._slow_runs[rule.name]
        if findings or not doubts:
            return findings, RuleOutcome.FIRED if findings else RuleOutcome.QUIET, ""
        return [], RuleOutcome.UNDECIDED, doubts[0].reason


def _locate(error: BaseException, rule: Rule) -> str:
    """The error's class and the rule's own line. The message is left out, since it may quote content."""
    frames = traceback.extract_tb(error.__traceback__)
    file = getattr(getattr(rule.find, "__code__", None), "co_filename", None)
    frame = next((frame for frame in reversed(frames) if frame.filename == file), frames[-1])
    return f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"
