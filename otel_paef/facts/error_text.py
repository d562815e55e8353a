"""Recognises an error in plain text, and says whose fault it is."""

import re
from enum import Enum, auto


class Fault(Enum):
    TIMEOUT = auto()
    OUTAGE = auto()
    UNKNOWN_TOOL = auto()
    MISSING_ARGUMENT = auto()
    WRONG_TYPE = auto()
    BAD_ARGUMENT = auto()
    NOT_FOUND = auto()
    OTHER = auto()


ARGUMENT_FAULTS = (Fault.MISSING_ARGUMENT, Fault.WRONG_TYPE, Fault.BAD_ARGUMENT)
SERVICE_FAULTS = (Fault.TIMEOUT, Fault.OUTAGE)

EXIT_CODE = "a non-zero exit code in its result"
FAILED_TESTS = "a count of failed tests in its result"
TRACEBACK = "a traceback in its result"

_EDGE_CHARS = 600
_OPENS_AS_ERROR = re.compile(
    r"""\W{0,4}(?:
      (?:\w+\ ){0,2}(?:error|exception|failure|failed|fatal|err)(?:\ \(?\d+\)?)?\s*(?:[:!\]]|-\ |$)
    | error\ (?:in|while|when|during|occurred|code|from\ server|\d{3})\b
    | error\ (?!handling|budget|logging|reporting|tracking)\w+ing\b
    | (?-i:[\w.]*[a-z](?:Error|Exception))\s*[:(]
    | (?:an?|the)\ (?:\w+\ )?(?:error|exception)\ (?:has\ )?occurred
    | (?:failed|unable)\ to\b
    | could\ ?n[o']t\ (?:connect|reach|complete|process|fetch|load|open|read|parse)
    | (?:\w+\ ){0,2}(?:tool|function|call|request|execution|command|operation)
      \ (?:\S+\ )?(?:failed|timed\ out)
    | [45]\d\d:?\ (?:bad|unauthori|forbidden|not\ found|too\ many|internal|service|gateway|client|server)
    | http\ (?:error\ )?[45]\d\d\b | \d+\ validation\ errors?\b
    | unknown\ (?:tool|function) | invalid\ (?:input|arguments?|parameters?)\b
    | \w+\.errors\.\w+\) | ora-\d{5}: | [^\n]{1,80}:\ command\ not\ found
    | (?:not\ authenticated|unauthori[sz]ed|forbidden)\W*\Z
    | (?:permission|access)\ denied | service\ (?:\w+\ )?unavailable | rate\ limit\ (?:exceeded|reached)
    )""",
    re.I | re.X,
)
_PREAMBLE = re.compile(r"(?:\s*(?:call id:[^\n]*|observation:|execution logs:))*\s*", re.I)
_EXIT_CODE = re.compile(r"\b(?:exit(?:ed with)?|return)[ _]?(?:code|status)\W{1,3}?(-?\d+)", re.I)
_LAST_LINE_RAISES = re.compile(r"\n[\w.]*(?:Error|Exception)\b[^\n]*\s*\Z")
_ERROR_PAGE = re.compile(
    r"(?:^title: |<title>)"
    r"(?:(?:http )?error [45]\d\d|[45]\d\d (?:error|forbidden|not found|bad gateway))[ .]*(?:$|<)",
    re.I | re.M,
)
_XML_FAULT = re.compile(r"<\w+:Body>\s*<\w+:Fault>|\A(?:<\?xml[^>]*>\s*)?<(?:error|fault)\b", re.I)
_TESTS_FAILED = re.compile(r"\b[1-9]\d* failed, \d+ passed\b")
_LOG_LINE = re.compile(r"^\W?(?:INFO|DEBUG|WARN(?:ING)?)\b", re.M)

_FAULTS = tuple(
    (fault, re.compile(pattern))
    for fault, pattern in (
        (
            Fault.UNKNOWN_TOOL,
            r"unknown (?:tool|function)|not a valid tool|(?:no such|unavailable) ?(?:tool|function)"
            r"|\b(?:tool|function) ?(?:\S+ )?(?:is |was )?(?:not ?found|not registered|does ?n[o']t exist)"
            r"|not among the .{0,20}allowed tools",
        ),
        (
            Fault.MISSING_ARGUMENT,
            r"field required|missing (?:\d+ |a )?(?:required|mandatory|argument|parameter)"
            r"|(?:argument|parameter|field|property) \S+ is (?:required|missing)"
            r"|is a required (?:property|field)|mandatory input param|received undefined"
            r"|mandatory .{0,40}not (?:supplied|provided|given)",
        ),
        (
            Fault.WRONG_TYPE,
            r"should be a valid|invalid_type|is not of type|has type \S+ but should"
            r"|cannot convert|an integer is required|not supported between instances"
            r"|unsupported (?:operand )?type|could not convert string"
            r"|invalid literal for|cannot be converted to"
            r"|must be (?:an? |of type )(?:valid )?(?:int|float|number|str|bool|list|array|object|dict)",
        ),
        (
            Fault.BAD_ARGUMENT,
            r"validation ?error|invalid (?:tool )?(?:input|argument|param|json)|unexpected keyword argument"
            r"|invalid (?:\w+ )?format"
            r"|argument pars\w+ failed|is not in the tool's input schema",
        ),
        (Fault.TIMEOUT, r"timed? ?out|deadline.exceeded|\b504\b"),
        (
            Fault.OUTAGE,
            r"unavailable|unreachable|connect(?:ion)? ?(?:error|refused|reset)|rate.?limit|overloaded"
            r"|internal (?:server )?error|(?<![\w-])(?:429|50[023])\b|\bis down\b|unauthori[sz]ed|forbidden",
        ),
        (
            Fault.NOT_FOUND,
            r"not.?found|no such|does ?n[o']t exist|unknown (?!error)\w+"
            r"|\bno \w+ (?:\w+ )?(?:found|with|matches)|\b404\b|lookuperror|keyerror",
        ),
    )
)


def error_signal(text: str) -> str | None:
    """Why this result reads as an error, if it does. A mere mention of errors further in is no sign."""
    head, tail = text[:_EDGE_CHARS], text[-_EDGE_CHARS:]
    if preamble := _PREAMBLE.match(head):
        head = head[preamble.end() :]
    last_line = tail.rstrip().rpartition("\n")[2]
    for line in (head.partition("\n")[0], last_line):
        if len(line) < 100 and (code := _EXIT_CODE.search(line)):
            return EXIT_CODE if code[1] != "0" else None
    if len(last_line) < 100 and _TESTS_FAILED.search(last_line):
        return FAILED_TESTS
    if head.startswith("Traceback (most recent") or ('File "' in tail and _LAST_LINE_RAISES.search(tail)):
        return TRACEBACK
    if ("itle" in head and _ERROR_PAGE.search(head)) or (head.startswith("<") and _XML_FAULT.search(head)):
        return "an error page as its result"
    if _OPENS_AS_ERROR.match(head) and not _LOG_LINE.search(head):
        return "an error message as its result"
    return None


def is_failed_dispatch(text: str, tool: str) -> bool:
    """The KeyError of a table of tools that lacks this name."""
    return bool(tool) and text.strip().removeprefix("KeyError:").strip(" '\"") == tool


def classify(text: str, tool: str = "") -> Fault:
    if is_failed_dispatch(text, tool):
        return Fault.UNKNOWN_TOOL
    if len(text) > 2 * _EDGE_CHARS:
        text = f"{text[:_EDGE_CHARS]}\n{text[-_EDGE_CHARS:]}"
    text = text.lower()  # several times faster than patterns that ignore case
    return next((fault for fault, pattern in _FAULTS if pattern.search(text)), Fault.OTHER)
