"""JUnit XML, by which CI systems show a command's results with the tests."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from otel_paef.gate.comparisons import Status


class JUnitCase(NamedTuple):
    name: str
    status: Status
    message: str
    details: str = ""


def junit(name: str, cases: Sequence[JUnitCase]) -> bytes:
    totals = {
        "name": name,
        "tests": str(len(cases)),
        "failures": str(sum(case.status is Status.REGRESSION for case in cases)),
        "errors": str(sum(case.status is Status.UNDECIDED for case in cases)),
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals)
    for title, status, message, details in cases:
        case = SubElement(suite, "testcase", classname=name, name=title)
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
