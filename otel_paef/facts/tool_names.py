"""What a tool's name says about it."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_READS = frozenset(
    re.findall(
        r"\w+",
        """browse calculate check count describe fetch find get inspect last latest list load look lookup
        query read recent retrieval retrieve search show track view visit""",
    )
)
_CHANGES = frozenset(
    re.findall(
        r"\w+",
        """add apply approve assign book buy cancel change charge close confirm create delete deploy edit
        enrol enroll exchange extend freeze grant insert invite issue lock make merge modify move notify pay
        place post publish purchase reboot refund register remove renew reschedule reserve reset restart
        return revoke save schedule send set submit terminate transfer unlock update upgrade upload write""",
    )
)
_REPORTS_FAULTS = re.compile(
    r"^(?:validate|verify|test|diagnose)\b|\b(?:\w*lint|tests|logs|probe|ping|health\w*)\b"
    r"| (?:check|log|test|issue|incident|error|exception)s?$"
)
_CHECKERS = re.compile(
    r"\b(?:pytest|jest|vitest|mypy|\w*lint|(?:go|npm|cargo|make) test|journalctl)\b|\.log\b"
)


@lru_cache(maxsize=1024)
def words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name[:128]))


@lru_cache(maxsize=1024)
def verb_of(name: str) -> str | None:
    return next((word for word in words(name) if word in _READS or word in _CHANGES), None)


def changes_things(name: str) -> bool:
    return verb_of(name) in _CHANGES


def only_reads(name: str) -> bool:
    return verb_of(name) in _READS


def reports_faults(name: str) -> bool:
    """Linters, tests, probes and logs: an error in their result may be what was asked for."""
    return not changes_things(name) and _REPORTS_FAULTS.search(" ".join(words(name))) is not None


def runs_a_checker(arguments: object) -> bool:
    """The same, for a shell's command or a file's name."""
    texts = arguments.values() if isinstance(arguments, dict) else [arguments]
    return any(isinstance(text, str) and len(text) < 200 and _CHECKERS.search(text) for text in texts)
