"""Runs the user's rules so that one that raises, crashes or is slow costs only its own findings."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from otel_paef.facts.run import Run
from otel_paef.model.finding import Finding
from otel_paef.model.rule_audit import RuleAudit, RuleOutcome, RuleResult
from otel_paef.rules.api import Rule
from otel_paef.rules.own.attempt import Attempt, attempt
from otel_paef.rules.own.process import RuleProcess
from otel_paef.rules.own.python import PythonRules

SLOW_RUNS_BEFORE_REST = 3
REST_SECONDS = 60
_RESTING = Attempt(RuleOutcome.SLOW, f"it is paused for {REST_SECONDS} s after delaying several runs")


class RuleGuard:
    """Applies the user's rules to a run, each under a time limit.

    A rule that holds up several runs within a minute is rested, or it would hold up every trace.
    """

    def __init__(self, python_rules: PythonRules, their_names: Collection[str]) -> None:
        self._python_rules = python_rules
        self._process, self._isolated = RuleProcess(python_rules), their_names
        self._stalls: defaultdict[str, list[float]] = defaultdict(list)
        self._resting_until: dict[str, float] = {}

    def stay_in_process(self) -> None:
        """Runs Python rules here, where a test's debugger, patches and coverage reach them."""
        self._python_rules.warm_up()
        self._isolated = ()

    def apply(self, run: Run, rules: Sequence[Rule], seconds: float) -> tuple[list[Finding], RuleAudit]:
        now = time.monotonic()
        attempts = {rule.name: _RESTING for rule in rules if now < self._resting_until.get(rule.name, 0)}
        isolated = [rule.name for rule in rules if rule.name in self._isolated and rule.name not in attempts]
        attempts |= self._process.attempts(run, isolated, seconds)
        findings: list[Finding] = []
        results = []
        for rule in rules:
            made = attempts.get(rule.name) or attempt(run, rule, seconds)
            for _ in range(made.stalls):
                self._note_stall(rule.name)
            findings += made.findings
            for span_id, notes in (made.notes or {}).items():
                run.memory.notes.setdefault(span_id, Counter()).update(notes)
            results.append(RuleResult(rule.name, made.outcome, made.reason))
        return findings, RuleAudit(tuple(results), frozenset(run.real_tools))

    def _note_stall(self, name: str) -> None:
        now = time.monotonic()
        stalls = [*(then for then in self._stalls[name] if now - then < REST_SECONDS), now]
        if len(stalls) >= SLOW_RUNS_BEFORE_REST:
            self._resting_until[name] = now + REST_SECONDS
            # The rest does not age them, so one more stall soon after it starts the next rest.
            stalls = [then + REST_SECONDS for then in stalls[-SLOW_RUNS_BEFORE_REST:]]
        self._stalls[name] = stalls
