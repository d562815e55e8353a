"""What a tool's name says about it."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_READS = frozenset(
    re.findall(
        r"\w+",
        """browse calculate check count describe fetch find get inspect list load look lookup query read
        retrieval retrieve search show track view visit""",
    )
)
_CHANGES = frozenset(
    re.findall(
        r"\w+",
        """add apply approve assign book buy cancel change charge close confirm create delete deploy edit
        enrol enroll exchange extend grant insert issue make modify move notify pay place post publish
        purchase refund register remove renew reschedule reserve reset restart return revoke save schedule
        send set submit transfer update upgrade upload write""",
    )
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
