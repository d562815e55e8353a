"""Runs rules, each on its own, and turns their reports into findings."""

import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from otel_paef.assembly.calls import Call
from otel_paef.facts.run import Run
from otel_paef.model.finding import Finding
from otel_paef.model.step import Step
from otel_paef.rules.api import Report, Rule, Undecided

_EXCEPTION_CLASS = re.compile(r"[A-Z][A-Za-z]{0,40}(?:Error|Exception)")


def apply_rules(run: Run, rules: Iterable[Rule], disabled: Container[str]) -> tuple[list[Finding], list[str]]:
    """The findings, and the names of the rules that raised. Such a rule gives no finding."""
    findings: list[Finding] = []
    raised = []
    for rule in rules:
        try:
            if rule.name not in disabled:
                findings += apply_rule(run, rule)[0]
        except Exception:  # its message may quote content, so only the rule's name is kept
            raised.append(rule.name)
    return findings, raised


def apply_rule(run: Run, rule: Rule) -> tuple[list[Finding], list[Undecided]]:
    findings, doubts = [], []
    for report in rule.find(run):
        if isinstance(report, Undecided):
            doubts.append(report)
        else:
            findings.append(_finding(run, rule, report))
    return findings, doubts


def _finding(run: Run, rule: Rule, report: Report) -> Finding:
    problem, step, call = report.problem, report.step, report.call
    if problem not in rule.problems:
        raise ValueError("a rule may report only the problems that it declares")
    tool = call.name if call else report.tool
    is_real = call and report.argument and run.is_real_argument(call, report.argument)
    tool = tool if tool in run.real_tools or tool in rule.tools else ""
    argument = report.argument if is_real else ""
    rests_on = tuple(other.span_id for other in report.rests_on if run.position[other] < run.position[step])
    error = step.error or step.enclosing_error or run.ending.error
    exception = _EXCEPTION_CLASS.fullmatch(error.type.rpartition(".")[2]) if error else None
    fields = {
        "tool": f"`{tool}`" if tool else "a tool",
        "argument": f"`{argument}`" if argument else "an argument",
        "count": int(report.times),
        "earlier": f"step {rests_on[0]}" if rests_on else "an earlier step",
        "signal": run.assessments[call].signal if call else error.signal if error else "its finish reason",
        "exception": f"`{exception[0]}`" if exception else "an error",
    }
    evidence = problem.evidence.format_map(fields)
    return Finding(
        run.steps[run.position[step]].span_id,
        rule.name,
        float(report.score or problem.score),
        problem.category,
        evidence[0].upper() + evidence[1:],
        problem.title.format_map(fields),
        tool,
        argument,
        rests_on,
        report.impact or problem.impact,
        problem.scored_as,
        code=rule.code_of(problem),
    )


def _refuse(self: object, name: str, value: Any) -> NoReturn:
    raise AttributeError(f"a rule cannot set {name}: steps and calls are read-only")


_READ_ONLY = {
    kind: type(kind.__name__, (kind,), {"__slots__": (), "__setattr__": _refuse}) for kind in (Step, Call)
}


@contextmanager
def read_only(run: Run) -> Iterator[None]:
    """Guards the run against changes for a block.

    For users' rules; a test holds ours to it. Swapping the class is ten times as quick as copying.
    """
    groups = ((Step, run.steps), (Call, run.calls))
    for kind, items in groups:
        for item in items:
            item.__class__ = _READ_ONLY[kind]
    try:
        yield
    finally:
        for kind, items in groups:
            for item in items:
                object.__setattr__(item, "__class__", kind)
