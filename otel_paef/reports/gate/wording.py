"""The sentences and table rows that all three formats share. They are plain text, not yet escaped."""

from typing import NamedTuple

from otel_paef.common.text import counted, percent
from otel_paef.gate.changed_cases import ChangedCase
from otel_paef.gate.comparisons import Comparison, Status
from otel_paef.gate.culprits import Culprit
from otel_paef.gate.failed_tests import FailedTestRun
from otel_paef.gate.floors import Floor
from otel_paef.gate.pairing import failed
from otel_paef.gate.result import GateResult
from otel_paef.gate.smoke import Smoke
from otel_paef.gate.statistics import MIN_HISTORY, RESAMPLES
from otel_paef.model.grouping import root_cause_groups

NAMES_SHOWN = 5
TITLES = {
    Status.PASS: "Pass",
    Status.WARNING: "Pass, with warnings",
    Status.REGRESSION: "Regression",
    Status.UNDECIDED: "Could not decide",
}


class ComparisonRow(NamedTuple):
    """One row of the gate's table, as text."""

    measure: str
    baseline: str
    candidate: str
    p: str
    limit: str
    status: Status


COLUMNS = ("Measure", "Baseline", "Candidate", "p (blocks under)", "Limit", "Result")


def reason(decision: GateResult) -> str:
    """One sentence on what settled the status."""
    status = decision.status
    if status is Status.PASS and not decision.has_baseline:
        return required_sentence(decision)
    if status is not Status.PASS and any(case.status is status for case in decision.required):
        return required_sentence(decision)
    if status is Status.PASS:
        worse = sum(change.rise > 0 for change in decision.changed_cases())
        though = f", though {counted(worse, 'case')} got worse" if worse else ""
        return f"The candidate is not measurably worse than the baseline{though}."
    reasons = []
    if status is Status.REGRESSION and decision.smoke and not decision.smoke.passed:
        reasons.append(smoke_sentence(decision.smoke))
    reasons += [comparison_sentence(c) for c in decision.comparisons if c.status is status]
    reasons += [omission.text for omission in decision.omissions if omission.status is status]
    reasons += [floor_sentence(floor) for floor in decision.floors if floor.status is status]
    return reasons[0]


def required_sentence(decision: GateResult) -> str:
    passing = sum(case.status is Status.PASS for case in decision.required)
    return f"{passing} of {counted(len(decision.required), 'required case')} passed."


def scope(decision: GateResult) -> str:
    if decision.required and not decision.has_baseline:
        return "There is no baseline to compare with."
    cases = decision.pairing.cases
    before, after = sum(len(case.baseline) for case in cases), sum(len(case.candidate) for case in cases)
    text = f"Compared {counted(len(cases), 'case')}: {before:,} baseline and {after:,} candidate runs."
    if decision.earlier_builds is not None:
        text += f" The history has {counted(decision.earlier_builds, 'earlier build')}"
        text += "." if decision.earlier_builds >= MIN_HISTORY else f"; it counts from {MIN_HISTORY}."
    return text


def rows(decision: GateResult) -> list[ComparisonRow]:
    table = []
    if required := decision.required:
        passing = sum(case.status is Status.PASS for case in required) / len(required)
        status = next(
            (s for s in (Status.REGRESSION, Status.UNDECIDED) if any(c.status is s for c in required)),
            Status.PASS,
        )
        title = f"Required pass rate ({counted(len(required), 'case')})"
        table.append(ComparisonRow(title, "", percent(passing), "", percent(1), status))
    if smoke := decision.smoke:
        title = f"Smoke pass rate ({counted(len(smoke.cases), 'case')})"
        table.append(
            ComparisonRow(title, "", percent(smoke.pass_rate), "", percent(smoke.floor), smoke.status)
        )
    for c in decision.comparisons:
        test = "" if c.p is None else f"{_p(c.p)} ({c.alpha:.2g})"
        limit = "" if c.history_limit is None else _value(c, c.history_limit)
        table.append(
            ComparisonRow(
                c.measure.title, _value(c, c.baseline), _value(c, c.candidate), test, limit, c.status
            )
        )
    for floor in decision.floors:
        score = "not measured" if floor.score is None else f"{floor.score:.3f}"
        table.append(
            ComparisonRow(f"PAEF {floor.dimension}", "", score, "", f"{floor.floor:g}", floor.status)
        )
    return table


def smoke_sentence(smoke: Smoke) -> str:
    return (
        f"The smoke tier's pass rate is {percent(smoke.pass_rate)} on {counted(len(smoke.cases), 'case')}; "
        f"its floor is {percent(smoke.floor)}."
    )


def comparison_sentence(c: Comparison) -> str:
    text = f"{c.measure.title} went from {_value(c, c.baseline)} to {_value(c, c.candidate)}"
    notes = [] if c.p is None else [f"p {'' if _p(c.p).startswith('<') else '= '}{_p(c.p)}"]
    if c.history_limit is not None:
        notes.append(f"the history's limit is {_value(c, c.history_limit)}")
    return f"{text} ({'; '.join(notes)})." if notes else f"{text}."


def floor_sentence(floor: Floor) -> str:
    if floor.score is None:
        return f"PAEF {floor.dimension} has a floor, but was not measured. It needs {floor.needs}."
    return f"PAEF {floor.dimension} is {floor.score:.3f}; its floor is {floor.floor:g}."


class CaseRow(NamedTuple):
    """One changed case, as text. A mended one has no cause and no trace."""

    change: str
    name: str
    cause: str = ""
    trace_id: str = ""
    span_id: str = ""


def case_row(changed: ChangedCase) -> CaseRow:
    case, rise = changed
    change = {1: "Broken", -1: "Mended"}.get(int(rise), "Worse" if rise > 0 else "Better")
    if len(case.baseline) + len(case.candidate) > 2:
        before, after = (
            f"{sum(map(failed, runs))} of {len(runs)}" for runs in (case.baseline, case.candidate)
        )
        change += f" ({after} runs fail, against {before})"
    if rise < 0:
        return CaseRow(change, case.name)
    run = next(filter(failed, case.candidate))
    causes = [group.title for span_id, group in root_cause_groups(run).items() if span_id == run.root_cause]
    if isinstance(run, FailedTestRun):
        causes.insert(0, "its test failed" if run.steps else "its test failed before the agent ran")
    return CaseRow(change, case.name, "; ".join(causes), run.trace_id, run.root_cause or run.top_span_id)


def culprit_name(culprit: Culprit) -> str:
    group = culprit.group
    place = "" if group.is_named else f"{group.step_type}, {group.category}, "
    return f"{group.title} ({place}group {group.id})"


def culprit_change(culprit: Culprit) -> str:
    role = "the root cause of failure" if culprit.root_cause else "lost points"
    return f"{role} in {percent(culprit.candidate)} of runs, against {percent(culprit.baseline)} before"


def _value(comparison: Comparison, value: float) -> str:
    return percent(value) if comparison.measure.is_rate else f"{value:.2f}"


def _p(p: float) -> str:
    return f"< {1 / RESAMPLES}" if p < 1 / RESAMPLES else f"{p:.2g}"
