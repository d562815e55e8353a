"""Which checks looked at a run, as one short text that many runs share.

The text is a list of words. `name@version` is a check, and its version changes with the settings that bear on
it. `*` stands for all of `STANDARD_RULES`, and `-name` takes one of them out again.
"""

from collections.abc import Mapping
from functools import lru_cache

from otel_paef.model.fingerprints import STANDARD_RULES

_STANDARD = "*"
UNRECORDED = "unrecorded"
"""The checks of a run that was stored before history format 3."""
FROM_VERDICT_SPAN = "late"
"""The judge's version where its answer was read back from a verdict span.

A late answer that changes no verdict leaves no span, so other runs may have passed without a sign of it.
"""


def write_checks(versions: Mapping[str, str]) -> str:
    """One text for the checks' versions, given by name. The standard rules all have the same one."""
    words = [f"{name}@{version}" for name, version in versions.items() if name not in STANDARD_RULES]
    if standard := STANDARD_RULES & versions.keys():
        words += [
            f"{_STANDARD}@{versions[min(standard)]}",
            *(f"-{name}" for name in STANDARD_RULES - standard),
        ]
    return " ".join(sorted(words))


@lru_cache(maxsize=1024)
def read_checks(text: str) -> Mapping[str, str]:
    """Each check's version by its name."""
    versions: dict[str, str] = {}
    for word in text.split():
        name, _, version = word.partition("@")
        if word == UNRECORDED or name == _STANDARD:
            versions |= dict.fromkeys(STANDARD_RULES, version)
        elif name.startswith("-"):
            del versions[name[1:]]
        else:
            versions[name] = version
    return versions
