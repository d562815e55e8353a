"""The decision as JUnit XML: a test case for each measure, so that CI systems show it with the tests."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from otel_paef.common.text import printable
from otel_paef.gate.comparisons import Status
from otel_paef.gate.result import GateResult
from otel_paef.reports.gate import wording
from otel_paef.reports.gate.terminal import culprit_lines

_SUITE = "otel-paef gate"


class _TestCase(NamedTuple):
    name: str
    status: Status
    message: str
    details: str = ""


def to_junit(decision: GateResult, trace_url: str | None = None) -> bytes:
    worse = "\n".join(culprit_lines(decision, trace_url))
    cases = [_coverage(decision)]
    if smoke := decision.smoke:
        cases.append(_TestCase("Smoke tier", smoke.status, wording.smoke_sentence(smoke), worse))
    for c in decision.comparisons:
        cases.append(_TestCase(c.measure.title, c.status, wording.comparison_sentence(c), worse))
    for floor in decision.floors:
        cases.append(_TestCase(f"PAEF {floor.dimension}", floor.status, wording.floor_sentence(floor), worse))
    return _document(cases)


def error_junit(message: str) -> bytes:
    return _document([_TestCase("Coverage", Status.UNDECIDED, printable(message))])


def _coverage(decision: GateResult) -> _TestCase:
    omissions = sorted(decision.omissions, key=lambda omission: -list(Status).index(omission.status))
    lines = [
        printable(line)
        for omission in omissions
        for line in (omission.text, *(f"  - {name}" for name in omission.names))
    ]
    if not omissions:
        return _TestCase("Coverage", Status.PASS, wording.scope(decision))
    return _TestCase("Coverage", omissions[0].status, lines[0], "\n".join(lines))


def _document(cases: Sequence[_TestCase]) -> bytes:
    totals = {
        "name": _SUITE,
        "tests": str(len(cases)),
        "failures": str(sum(case.status is Status.REGRESSION for case in cases)),
        "errors": str(sum(case.status is Status.UNDECIDED for case in cases)),
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals)
    for name, status, message, details in cases:
        case = SubElement(suite, "testcase", classname=_SUITE, name=name)
        if status is Status.PASS:
            SubElement(case, "system-out").text = message
        elif status is Status.WARNING:
            SubElement(case, "system-out").text = f"Warning: {message}\n{details}"
        else:
            tag = "failure" if status is Status.REGRESSION else "error"
            SubElement(case, tag, message=message, type=status.value).text = details
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
