"""Compares the names in the user's rules with those that runs have."""

from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase


def is_tool(name: str, declared: str) -> bool:
    """Whether a rule that says `declared` means this tool. `*` stands for any text."""
    return name == declared or ("*" in declared and fnmatchcase(name, declared))


def lookalike(declared: str, names: Iterable[str]) -> str | None:
    """The one of `names` that `declared` may be a misspelling of."""
    folded = {name.casefold(): name for name in sorted(names)}
    close = get_close_matches(declared.casefold(), folded, n=1, cutoff=0.8)
    return folded[close[0]] if close else None
