"""Recognises an error in plain text, and tells a tool's fault from its refusal."""

import re
from enum import StrEnum, auto

from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.lexicon import WORDING, fold


class Fault(StrEnum):
    """Why a call failed."""

    TIMEOUT = auto()
    OUTAGE = auto()
    UNKNOWN_TOOL = auto()
    MISSING_ARGUMENT = auto()
    WRONG_TYPE = auto()
    BAD_ARGUMENT = auto()
    NOT_FOUND = auto()
    REFUSED = auto()
    """By a rule of the business: too late, sold out, already done."""
    DECLINED = auto()
    """By a person or a guardrail."""
    REPORTED = auto()
    """The tool did its job, which was to find faults or to describe a failed thing."""
    OTHER = auto()


ARGUMENT_FAULTS = (Fault.MISSING_ARGUMENT, Fault.WRONG_TYPE, Fault.BAD_ARGUMENT)
SERVICE_FAULTS = (Fault.TIMEOUT, Fault.OUTAGE)
REFUSALS = (Fault.NOT_FOUND, Fault.REFUSED, Fault.DECLINED)

EXIT_CODE = "a non-zero exit code in its result"
FAILED_TESTS = "a count of failed tests in its result"
TRACEBACK = "a traceback in its result"

_EDGE_CHARS = 600
_LEAD_IN = re.compile(r"\W{0,4}")
_EXCEPTION = re.compile(r"[\w.]{0,80}[a-z](?:Error|Exception)\s*[:(]")
_EXIT_CODE = re.compile(r"\b(?:exit(?:ed with)?|return)[ _]?(?:code|status)\W{1,3}?(-?\d+)", re.I)
_LAST_LINE_RAISES = re.compile(r"\n[\w.]*(?:Error|Exception)\b[^\n]*\s*\Z")
_ERROR_PAGE = re.compile(
    r"(?:^title: |<title>)"
    r"(?:(?:http )?error [45]\d\d|[45]\d\d (?:error|forbidden|not found|bad gateway))[ .]*(?:$|<)",
    re.I | re.M,
)
_XML_FAULT = re.compile(r"<\w+:Body>\s*<\w+:Fault>|\A(?:<\?xml[^>]*>\s*)?<(?:error|fault)\b", re.I)
_LOG_LINE = re.compile(r"^\W?(?:INFO|DEBUG|WARN(?:ING)?)\b", re.M)

_FIRST_MATCH_DECIDES = (
    (TEXTS["unknown_tool"], Fault.UNKNOWN_TOOL),
    (TEXTS["approval_declined"], Fault.DECLINED),
    (TEXTS["missing_argument"], Fault.MISSING_ARGUMENT),
    (TEXTS["wrong_type"], Fault.WRONG_TYPE),
    (TEXTS["bad_argument"], Fault.BAD_ARGUMENT),
    (WORDING["declined"], Fault.DECLINED),
    (WORDING["timeout"], Fault.TIMEOUT),
    (WORDING["outage"], Fault.OUTAGE),
    (WORDING["crash"], Fault.OTHER),
    (WORDING["not_found"], Fault.NOT_FOUND),
    (WORDING["refusal"], Fault.REFUSED),
    (WORDING["no_access"], Fault.OUTAGE),
    (WORDING["unexplained_failure"], Fault.OTHER),
)


def error_signal(text: str) -> str | None:
    """Why this result reads as an error, if it does. A mere mention of errors further in is no sign."""
    head, tail = text[:_EDGE_CHARS], text[-_EDGE_CHARS:]
    if preamble := TEXTS["result_preamble"].match(head.lower()):
        head = head[preamble.end() :]
    for line in (head.partition("\n")[0], tail.rstrip().rpartition("\n")[2]):
        words = line.casefold() if len(line) < 100 else ""
        if ("code" in words or "status" in words) and (code := _EXIT_CODE.search(line)):
            return EXIT_CODE if code[1] != "0" else None
    if "fail" in (ending := tail.lower()) and TEXTS["tests_failed"].occurs_in(ending):
        return FAILED_TESTS
    if head.startswith("Traceback (most recent") or ('File "' in tail and _LAST_LINE_RAISES.search(tail)):
        return TRACEBACK
    if ("itle" in head and _ERROR_PAGE.search(head)) or (head.startswith("<") and _XML_FAULT.search(head)):
        return "an error page in its result"
    opening = head if head[:1].isalnum() else _LEAD_IN.sub("", head, count=1)
    folded = opening.lower()
    if (
        _EXCEPTION.match(opening)
        or WORDING["error_opening"].match(folded)
        or TEXTS["error_opening"].match(folded)
    ):
        return None if _LOG_LINE.search(head) else "an error message in its result"
    return None


def exception_named(text: str) -> str | None:
    """The class of the first exception that the text names, without its module."""
    head = text[:_EDGE_CHARS]
    found = _EXCEPTION.search(head) if "Error" in head or "Exception" in head else None
    return found[0].rstrip(":( ").rpartition(".")[2] if found else None


def classify(text: str) -> Fault | None:
    """The kind of fault that a text tells of. None where the wording gives no reason that we know."""
    text = TEXTS["tool_raised"].sub("", fold(text, _EDGE_CHARS))
    for entry, fault in _FIRST_MATCH_DECIDES:
        if entry.occurs_in(text):
            return fault
    return None
