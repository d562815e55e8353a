"""The decision as JUnit XML: a test case for each measure, so that CI systems show it with the tests."""

from otel_paef.common.text import printable
from otel_paef.gate.comparisons import Status
from otel_paef.gate.result import GateResult
from otel_paef.reports.gate import wording
from otel_paef.reports.gate.terminal import changed_case_lines, culprit_lines
from otel_paef.reports.junit import JUnitCase, junit

_SUITE = "otel-paef gate"


def to_junit(decision: GateResult, trace_url: str | None = None) -> bytes:
    worse = "\n".join(culprit_lines(decision, trace_url))
    cases = [_coverage(decision)]
    cases += (JUnitCase(printable(c.id), c.status, printable(c.reason)) for c in decision.required)
    if smoke := decision.smoke:
        cases.append(JUnitCase("Smoke tier", smoke.status, wording.smoke_sentence(smoke), worse))
    for c in decision.comparisons:
        cases.append(JUnitCase(c.measure.title, c.status, wording.comparison_sentence(c), worse))
    for floor in decision.floors:
        cases.append(JUnitCase(f"PAEF {floor.dimension}", floor.status, wording.floor_sentence(floor), worse))
    if changed := "\n".join(changed_case_lines(decision, trace_url)):
        cases.append(JUnitCase("Cases that changed", Status.PASS, changed))
    return junit(_SUITE, cases)


def error_junit(message: str) -> bytes:
    return junit(_SUITE, [JUnitCase("Coverage", Status.UNDECIDED, printable(message))])


def _coverage(decision: GateResult) -> JUnitCase:
    omissions = sorted(decision.omissions, key=lambda omission: -list(Status).index(omission.status))
    lines = [
        printable(line)
        for omission in omissions
        for line in (omission.text, *(f"  - {name}" for name in omission.names))
    ]
    if not omissions:
        return JUnitCase("Coverage", Status.PASS, wording.scope(decision))
    return JUnitCase("Coverage", omissions[0].status, lines[0], "\n".join(lines))
