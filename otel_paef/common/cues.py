"""Finds a pattern's cues: plain texts, one of which is in every match.

Looking for a few cues is many times as quick as running the pattern, and most texts hold none.
"""

import math
import re
from collections.abc import Iterator

_PIECE = re.compile(
    r"(?P<atom>\\[AbBdDsSwWZnt]|\\N\{.*?\}|\\\w+|\\.|\[\^?\]?(?:\\.|[^\]])*\]|\((?:\?(?:[ms]?:)?)?|.)"
    r"(?P<repeat>(?:[?*+]|\{[\d,]+\})[?+]?)?",
    re.S,
)
_PLAIN_GROUPS = ("(", "(?:", "(?m:", "(?s:")
_ANYTHING = frozenset([""])


def cues_of(pattern: str) -> frozenset[str]:
    """The cues of a pattern without flags. Failing a better one, it has "", which is in every text."""
    return _of_alternatives(_PIECE.finditer(pattern))


def _of_alternatives(pieces: Iterator[re.Match[str]]) -> frozenset[str]:
    """Reads up to the end of the group, and takes the best cues of each alternative."""
    cues: frozenset[str] = frozenset()
    options, literal, repeat = [], "", None
    for piece in pieces:
        atom, repeat = piece.groups()
        if not repeat and _is_literal(atom):
            literal += atom[-1]
            continue
        if atom == ")":
            break
        options.append(frozenset([literal]))
        literal = ""
        if atom == "|":
            cues |= min(options, key=_cost)
            options = []
        elif atom.startswith("("):
            inside = _of_alternatives(pieces)
            options.append(inside if atom in _PLAIN_GROUPS else _ANYTHING)
    if repeat and atom == ")":
        return _ANYTHING  # the group may be left out
    return cues | min([*options, frozenset([literal])], key=_cost)


def _is_literal(atom: str) -> bool:
    return atom not in "()|.^$" if len(atom) == 1 else atom[0] == "\\" and not atom[1].isalnum()


def _cost(cues: frozenset[str]) -> float:
    """What it costs to search by these cues.

    Each cue is looked for, and the pattern is run when one is found, as a short one often is.
    """
    return sum(1 + 20_000 / 4 ** len(cue.encode()) for cue in cues) if all(cues) else math.inf
